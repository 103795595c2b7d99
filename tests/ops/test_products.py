import numpy as np
import pytest

import asyncexec as ae
from tests.support.sweeps import ABSENT, arrays, sweep

SOME = arrays(dtypes=["i1", "f4", "c16"])


@pytest.mark.parametrize("function", [np.tensordot, np.linalg.tensordot])
def test_tensordot(function):
    matrices = [array for array in SOME if array.ndim >= 2]
    sweep(function, matrices, matrices, axes=[ABSENT, ([0, 1], [1, 0]), ([0], [0, 1]), ([-1, -2], [0, 1])])
    sweep(function, SOME, SOME, axes=[0, 1, (0, 0), (-1, 1), ([], [])])


@pytest.mark.parametrize("function", [np.linalg.vecdot, np.linalg.cross])
def test_products_of_vectors(function):
    sweep(function, SOME, [*SOME, [1, 2, 3]], axis=[ABSENT, 0, -2])


@pytest.mark.parametrize("function", [np.linalg.matmul, np.linalg.outer])
def test_products(function):
    sweep(function, SOME, [*SOME, [1, 2, 3]])


def test_multi_dot():
    some = arrays([(3,), (3, 3), (3, 5), (5, 3), (2, 3, 3)], ["f4"])
    sweep(np.linalg.multi_dot, [[a, b, c] for a in some for b in some for c in some] + [some[:1]])


def test_diagonals():
    sweep(np.linalg.matrix_transpose, SOME)
    sweep(np.linalg.diagonal, SOME, offset=[ABSENT, 1, -9])
    sweep(np.linalg.trace, SOME, offset=[ABSENT, 1, -9], dtype=[ABSENT, "c8"])


def test_a_diagonal_is_a_read_only_view(any_mode):
    x = ae.asarray(np.eye(2))
    diagonal = np.linalg.diagonal(x)
    x[1, 1] = 5
    assert diagonal.tolist() == [1, 5]
    with pytest.raises(ValueError, match="read-only"):
        diagonal[0] = 0
