import numpy as np
import pytest

import asyncexec as ae
from tests.support.sweeps import ABSENT, FLOATS, SHAPES, arrays, sweep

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
