"""Running one program on arrays and on handles."""

import numpy as np

import asyncexec as ae
from tests.support.checks import assert_same_bits


def run_twice(program, *arrays, start=ae.asarray, then=lambda: None):
    """``program`` gives an array or a sequence of them. They, and its inputs afterwards, must equal NumPy's."""
    copies = [np.copy(array) for array in arrays]
    expected = program(*copies)
    handles = list(map(start, arrays))
    with ae.no_blocking() if ae.current_executor()._runtime.settings.execution != "blocking" else ae.device(None):
        actual = program(*handles)
    then()
    if not isinstance(expected, tuple | list):
        actual, expected = ([], []) if expected is None else ([actual], [expected])
    for position, (handle, array) in enumerate(zip([*actual, *handles], [*expected, *copies], strict=True)):
        assert isinstance(handle, ae.Handle), position
        assert_same_bits(handle, array, position)
