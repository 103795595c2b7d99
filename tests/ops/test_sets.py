import numpy as np
import pytest

import asyncexec as ae
from tests.support.sweeps import ABSENT, AXES, OTHERS, arrays, sweep

ANY = [*arrays(dtypes=["?", "i1", "f4", "c16", *OTHERS]), np.array([np.nan, 1, np.nan, -0.0, 0.0])]
FLAG = [ABSENT, True]


def test_unique():
    flags = {"return_index": FLAG, "return_inverse": FLAG, "return_counts": FLAG, "equal_nan": [ABSENT, False]}
    sweep(np.unique, ANY, axis=AXES, data_shaped=True, **flags)


@pytest.mark.parametrize("function", [np.unique_values, np.unique_counts, np.unique_inverse, np.unique_all])
def test_the_standards_unique(function):
    sweep(function, ANY, data_shaped=True)


def test_all_but_the_number_of_distinct_elements_is_known_at_once(executor, stall):
    x = stall(np.ones((2, 3), np.float32))
    with ae.no_blocking():
        values, inverse = np.unique_inverse(x)
        assert (values.dtype, inverse.shape, inverse.dtype) == (np.float32, (2, 3), np.intp)
        with pytest.raises(ae.WouldBlockError):
            len(values)


def test_isin():
    some = arrays([(), (0,), (5,), (2, 3)], ["i1", "u8", "f4"])
    sweep(np.isin, some, [*some, 1, 300, [0, 2.0]], invert=FLAG, kind=[ABSENT, "sort", "table", "guess"])
    sweep(np.isin, [3, -1, [0, 1]], some)
