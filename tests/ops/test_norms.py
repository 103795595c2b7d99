import numpy as np
import pytest

from tests.support.sweeps import ABSENT, FLOATS, MANY_AXES, arrays, sweep

SOME = arrays(dtypes=FLOATS) + arrays([(3,), (3, 3)], ["f2", "?"])
ORDERS = [ABSENT, None, 0, 1, 2, -1, -2, 3.5, np.inf, -np.inf, "fro", "nuc", "other"]
KEEP = [ABSENT, True]


@pytest.mark.parametrize("function", [np.linalg.norm, np.linalg.vector_norm])
def test_norms_along_axes(function):
    sweep(function, SOME, ord=ORDERS, axis=MANY_AXES, keepdims=KEEP)


def test_matrix_norm():
    sweep(np.linalg.matrix_norm, SOME, ord=ORDERS, keepdims=KEEP)


def test_matrix_rank():
    tolerances = [ABSENT, ABSENT, None, 0.3, np.array(20.0), np.array([0.1, 0.5])]
    sweep(np.linalg.matrix_rank, SOME, tol=tolerances, rtol=tolerances, hermitian=[ABSENT, True])


def test_cond():
    sweep(np.linalg.cond, [np.eye(2)], p=ORDERS)
    sweep(np.linalg.cond, SOME, p=[ABSENT, 1, -2, np.inf, "fro", "nuc"], late=np.linalg.LinAlgError)
