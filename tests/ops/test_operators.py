import fractions
import operator

import numpy as np
import pytest
from scipy import sparse

import asyncexec as ae
from tests.support import sweeps
from tests.support.checks import assert_same_bits
from tests.support.sweeps import NUMBERS, Plain, arrays, sweep

ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and_", "or_", "xor", "lshift", "rshift"]
BINARY = [divmod, *(getattr(operator, name) for name in (*ARITHMETIC, "lt", "le", "gt", "ge", "eq", "ne"))]
SOME = arrays([(), (3,), (3, 3)], NUMBERS)
OTHERS = [2, 300, 0.5, 1j, True, np.float32(2), Plain(np.arange(3)), range(3)]


@pytest.fixture(autouse=True)
def few_calls(monkeypatch):
    monkeypatch.setattr(sweeps, "CALLS", max(20, sweeps.CALLS // 4))


@pytest.mark.parametrize("function", BINARY, ids=lambda function: function.__name__)
def test_binary(function):
    sweep(function, SOME, SOME + OTHERS * 3)
    sweep(function, OTHERS, SOME)


@pytest.mark.parametrize("name", [*ARITHMETIC, "matmul"])
def test_in_place(name):
    def update(target, other):
        target = np.copy(target)
        assert getattr(operator, "i" + name.rstrip("_"))(target, other) is target
        return target

    matrices = [x for x in SOME if x.ndim == 2]
    sweep(update, matrices, matrices if name == "matmul" else SOME + OTHERS * 3)


@pytest.mark.parametrize("function", [operator.neg, operator.pos, abs, operator.invert])
def test_unary(function):
    sweep(function, SOME)


def test_python_values_beside_a_scalar(any_mode):
    count, total = ae.asarray([1, 1]).sum(), ae.asarray([1.0, 1.0]).sum()
    assert [0] * count == count * [0] == [0, 0]
    assert_same_bits((1j + total) * np.ones(1, "f4"), np.array([2 + 1j]))


def test_python_objects_are_compared_as_numpy_compares_them(executor):
    x = ae.asarray([1, 2])
    assert operator.eq(x, None).tolist() == [False, False]
    assert (x * fractions.Fraction(1, 2)).tolist() == [fractions.Fraction(1, 2), 1]
    with pytest.raises(TypeError):
        x + object()


def test_a_sparse_matrix_takes_the_operator(executor):
    array, matrix = np.arange(4.0).reshape(2, 2), sparse.csr_array(np.eye(2)[::-1])
    assert_same_bits(ae.asarray(array) @ matrix, array @ matrix)
    assert_same_bits(matrix @ ae.asarray(array), matrix @ array)
