import numpy as np
import pytest

import asyncexec as ae
from tests.support.sweeps import ABSENT, FLOATS, MANY_AXES, SHAPES, arrays, sweep

MATRICES = arrays([*SHAPES, (0, 0), (3, 0), (0, 3, 3)], FLOATS) + arrays([(3, 3)], ["f2"])
FLAG = [ABSENT, False, True]


def test_cholesky():
    definite = [x @ x.mT.conj() + np.eye(x.shape[-2], dtype=x.dtype) for x in MATRICES if x.ndim > 1]
    sweep(np.linalg.cholesky, definite + arrays([(3,), (3, 5)], ["f8"]), upper=FLAG)


@pytest.mark.parametrize("function", [np.linalg.det, np.linalg.slogdet, np.linalg.svdvals])
def test_functions_of_one_matrix(function):
    sweep(function, MATRICES)


@pytest.mark.parametrize("function", [np.linalg.eigh, np.linalg.eigvalsh])
def test_hermitian_eigenvalues(function):
    sweep(function, MATRICES, UPLO=[ABSENT, "U", "X"])


@pytest.mark.parametrize("function", [np.linalg.eig, np.linalg.eigvals])
def test_eigenvalues(function):
    sweep(function, [*MATRICES, np.array([[0.0, -1.0], [1.0, 0.0]])], data_shaped=True)
    sweep(function, [x for x in MATRICES if x.dtype.kind == "c"])


def test_qr():
    sweep(np.linalg.qr, MATRICES, mode=[ABSENT, "complete", "r", "raw", "other"])


def test_svd():
    sweep(np.linalg.svd, MATRICES, full_matrices=FLAG, compute_uv=FLAG, hermitian=FLAG)


def test_a_failed_factorization_raises_on_waiting(executor):
    result = np.linalg.cholesky(ae.asarray(-np.eye(2)))
    with pytest.raises(np.linalg.LinAlgError, match="positive definite") as caught:
        result.resolve()
    assert "linalg.cholesky" in caught.value.__notes__[0]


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


def regular(array):
    """Not singular, whichever way it is folded into a matrix."""
    return np.random.default_rng(0).normal(0, 99, array.shape).astype(array.dtype)


SYSTEMS = [regular(x) for x in arrays([*SHAPES, (0, 0), (3, 0), (0, 3, 3), (4, 1, 3, 3)], FLOATS)]
SYSTEMS.append(np.eye(3, dtype=np.float16))


def test_solve():
    square = [x for x in SYSTEMS if x.ndim < 2 or x.shape[-1] == x.shape[-2]]
    sweep(np.linalg.solve, square, [*SYSTEMS, [1, 2, 3]])
    sweep(np.linalg.solve, SYSTEMS, [[1, 2, 3]])


def test_inv_and_powers():
    sweep(np.linalg.inv, SYSTEMS)
    sweep(np.linalg.matrix_power, SYSTEMS, [0, 1, 2, 5, -1, -3, 1.5])


def test_the_first_power_is_the_matrix_itself(executor):
    x = ae.asarray(np.eye(2))
    np.linalg.matrix_power(x, 1)[0, 1] = 3
    assert x.tolist() == [[1, 3], [0, 1]]


def test_pinv():
    tolerances = [ABSENT, ABSENT, None, 0.3, np.array(0.3), np.array([0.1, 0.5])]
    sweep(np.linalg.pinv, SYSTEMS, rcond=tolerances, rtol=tolerances)
    sweep(np.linalg.pinv, SYSTEMS, hermitian=[True])


def test_lstsq():
    sweep(np.linalg.lstsq, [*SYSTEMS, np.ones((5, 3))], SYSTEMS[:-1], rcond=[ABSENT, 0.3], data_shaped=True)


def test_tensor_equations():
    tensors = [regular(x) for x in arrays([(6, 2, 3), (2, 3, 6), (2, 3, 2, 3), (4, 4), (3, 4)], ["f4", "c16"])]
    sweep(np.linalg.tensorinv, tensors, ind=[ABSENT, 1, 0])
    sweep(np.linalg.tensorsolve, tensors, arrays([(6,), (2, 3), (4,)], ["f8"]), axes=[ABSENT, (0,), (5,)])


def test_a_singular_matrix_raises_on_waiting(executor):
    result = np.linalg.solve(ae.asarray(np.zeros((2, 2))), [1, 2])
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        result.resolve()
