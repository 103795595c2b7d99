import numpy as np
import pytest

import asyncexec as ae
from tests.support.sweeps import ABSENT, AXES, NUMBERS, OTHERS, arrays, sweep

ANY = arrays(dtypes=NUMBERS + OTHERS)


@pytest.mark.parametrize("function", [np.cumulative_sum, np.cumulative_prod])
def test_running_totals(function):
    sweep(function, ANY, axis=AXES, dtype=[ABSENT, ABSENT, "f4", "i1"], include_initial=[ABSENT, True])


def test_diff():
    sweep(np.diff, ANY, [0, 1, 2, 7, -1], axis=AXES)
    ends = [ABSENT, 0, 1.5, *arrays([(), (2,), (3, 1), (1, 3)], ["i1", "f4"])]
    sweep(np.diff, arrays(), n=[ABSENT, 3], axis=[ABSENT, 0], prepend=ends, append=ends)


def test_no_differences_of_a_variable_are_its_value_at_the_call(executor):
    variable = ae.Variable(np.ones(2))
    result = np.diff(variable, 0)
    variable.assign(np.zeros(2))
    assert result.resolve().tolist() == [1, 1]
