import numpy as np

import asyncexec as ae


def test_shapes_and_dtypes_are_told_without_waiting(executor, stall):
    array = np.ones((2, 3), np.complex64)
    x = stall(array)
    questions = [
        np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj, np.common_type, np.result_type,
        lambda x: np.size(x, axis=1), lambda x: np.result_type(x, 1.0, "i8"), lambda x: np.can_cast(x, "f8"),
        lambda x: np.can_cast(x, "f8", casting="unsafe"), lambda x: np.shape(a=x),
    ]  # fmt: skip
    with ae.no_blocking():
        assert [ask(x) for ask in questions] == [ask(array) for ask in questions]


def test_a_dtype_is_told_while_the_shape_is_open(executor, stall):
    x = stall(np.ones(3, np.float32))
    with ae.no_blocking():
        assert np.result_type(x[x > 0], 1.0) == np.float32
    stall.release()
    assert np.shape(x[x > 0]) == (3,)
