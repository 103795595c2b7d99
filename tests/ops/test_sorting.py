import numpy as np
import pytest

import asyncexec as ae
from tests.support.sweeps import ABSENT, AXES, MANY_AXES, OTHERS, arrays, sweep

ANY = arrays(dtypes=["?", "i1", "f4", "c16", "U3"])


def test_positions_of_nonzero_elements():
    sweep(np.nonzero, ANY, data_shaped=True, rank_waits=True)
    sweep(np.where, ANY, data_shaped=True, rank_waits=True)
    sweep(np.flatnonzero, ANY, data_shaped=True)
    sweep(np.argwhere, ANY, data_shaped=True)


def test_positions_index_without_waiting(executor, stall):
    x = stall(np.array([[0.0, 2.0], [3.0, 0.0]]))
    with ae.no_blocking():
        rows, columns = np.nonzero(x)
        picked = x[rows, columns]
        assert rows.dtype == np.intp
    stall.release()
    assert picked.tolist() == [2, 3]


def test_count_nonzero():
    sweep(np.count_nonzero, ANY, axis=MANY_AXES, keepdims=[ABSENT, True])


def test_searchsorted():
    tables = [np.sort(table) for table in arrays([(0,), (5,), (2, 3)], ["i8", "f4", "u1"])] + [np.array(1)]
    keys = [*arrays([(), (0,), (2, 3)], ["i8", "f8"]), 2, 2.5, -1, [1, 4]]
    sorters = [ABSENT, None, np.arange(5), [0, 1, 2, 3, 4], np.arange(4), np.ones(5)]
    sweep(np.searchsorted, tables, keys, side=[ABSENT, "right", "up"], sorter=sorters)


def test_take_along_axis():
    indices = [index % 3 for index in arrays([(), (4,), (0,), (3, 2), (1, 5), (3, 1), (2, 3, 1)], ["i8", "u1"])]
    indices.append(np.zeros(3))
    sweep(
        np.take_along_axis, arrays([(3,), (3, 3), (3, 5), (5, 3), (0, 3), (3, 3, 4)], ["f4", "U3"]), indices, axis=AXES
    )


def test_an_index_out_of_range_fails_on_waiting(executor):
    result = np.take_along_axis(ae.asarray([1, 2]), ae.asarray([2]), 0)
    with pytest.raises(IndexError, match="out of bounds"):
        result.resolve()


ELEMENTS = [*arrays(dtypes=["?", "i1", "f4", "c16", *OTHERS]), np.array([np.nan, 1, np.nan, -0.0, 0.0])]
FLAG = [ABSENT, True]


def test_unique():
    flags = {"return_index": FLAG, "return_inverse": FLAG, "return_counts": FLAG, "equal_nan": [ABSENT, False]}
    sweep(np.unique, ELEMENTS, axis=AXES, data_shaped=True, **flags)


@pytest.mark.parametrize("function", [np.unique_values, np.unique_counts, np.unique_inverse, np.unique_all])
def test_the_standards_unique(function):
    sweep(function, ELEMENTS, data_shaped=True)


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
