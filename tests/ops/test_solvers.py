import numpy as np
import pytest

import asyncexec as ae
from tests.support.sweeps import ABSENT, FLOATS, SHAPES, arrays, sweep


def regular(array):
    """Not singular, whichever way it is folded into a matrix."""
    return np.random.default_rng(0).normal(0, 99, array.shape).astype(array.dtype)


MATRICES = [regular(x) for x in arrays([*SHAPES, (0, 0), (3, 0), (0, 3, 3), (4, 1, 3, 3)], FLOATS)]
MATRICES.append(np.eye(3, dtype=np.float16))


def test_solve():
    square = [x for x in MATRICES if x.ndim < 2 or x.shape[-1] == x.shape[-2]]
    sweep(np.linalg.solve, square, [*MATRICES, [1, 2, 3]])
    sweep(np.linalg.solve, MATRICES, [[1, 2, 3]])


def test_inv_and_powers():
    sweep(np.linalg.inv, MATRICES)
    sweep(np.linalg.matrix_power, MATRICES, [0, 1, 2, 5, -1, -3, 1.5])


def test_the_first_power_is_the_matrix_itself(executor):
    x = ae.asarray(np.eye(2))
    np.linalg.matrix_power(x, 1)[0, 1] = 3
    assert x.tolist() == [[1, 3], [0, 1]]


def test_pinv():
    tolerances = [ABSENT, ABSENT, None, 0.3, np.array(0.3), np.array([0.1, 0.5])]
    sweep(np.linalg.pinv, MATRICES, rcond=tolerances, rtol=tolerances)
    sweep(np.linalg.pinv, MATRICES, hermitian=[True])


def test_lstsq():
    sweep(np.linalg.lstsq, [*MATRICES, np.ones((5, 3))], MATRICES[:-1], rcond=[ABSENT, 0.3], data_shaped=True)


def test_tensor_equations():
    tensors = [regular(x) for x in arrays([(6, 2, 3), (2, 3, 6), (2, 3, 2, 3), (4, 4), (3, 4)], ["f4", "c16"])]
    sweep(np.linalg.tensorinv, tensors, ind=[ABSENT, 1, 0])
    sweep(np.linalg.tensorsolve, tensors, arrays([(6,), (2, 3), (4,)], ["f8"]), axes=[ABSENT, (0,), (5,)])


def test_a_singular_matrix_raises_on_waiting(executor):
    result = np.linalg.solve(ae.asarray(np.zeros((2, 2))), [1, 2])
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        result.resolve()
