import operator

import numpy as np
import pytest

from asyncexec._fusion.direct import call_small, update_small
from tests.support.fused import NUMBERS, UFUNCS, pick, random_layout, random_values, same_bits


def test_it_gives_numpys_result_or_none(native):
    rng, answered = np.random.default_rng(0), 0
    for _ in range(5000):
        ufunc, dtype = pick(rng, UFUNCS), np.dtype(pick(rng, "ddffli"))
        shape, special = pick(rng, [(1,), (16,), (37,), (3, 5), (1, 4), (5, 19), (3, 40), (0,), ()]), rng.random() < 0.3
        operands = [random_layout(rng, random_values(rng, shape, dtype, special)) for _ in range(ufunc.nin)]
        if ufunc.nin == 2 and rng.random() < 0.5:
            operands[rng.integers(2)] = pick(rng, [*NUMBERS, 2**63, 1e300, np.float32(3), np.float64(0.1), np.int64(2)])
        result = call_small(ufunc, *[*operands, None][:2])
        if result is not None:
            answered += 1
            with np.errstate(all="raise"):
                expected = ufunc(*operands)
            assert type(result) is type(expected)
            assert same_bits(result, expected), (ufunc, operands)
            assert (result.strides, result.flags) == (expected.strides, expected.flags)
    assert answered > 750


@pytest.mark.parametrize("other", [np.ones(16, np.float32), 2, 0.1, np.float32(3)])
def test_ordinary_calls_are_answered(native, other):
    x = np.arange(1, 17, dtype=np.float32)
    np.add(x, x)  # clears the flags of earlier tests
    assert same_bits(call_small(np.subtract, x, other), x - other)
    assert same_bits(call_small(np.divide, other, x), other / x)


@pytest.mark.parametrize("ufunc", [np.divide, np.maximum, np.less])
def test_a_flag_in_any_row_of_a_sliced_matrix_is_noticed(native, ufunc):
    whole = np.arange(1.0, 121).reshape(4, 30)
    x, y = whole[1:, 2:], whole[:-1, :-2].copy()
    np.add(x, x)  # clears the flags of earlier tests
    assert same_bits(call_small(ufunc, x, y), ufunc(x, y))
    y[0, 3] = 0
    assert call_small(np.divide, x, y) is None
    assert call_small(np.log, y[:, :20], None) is None


def test_subclasses_and_other_shapes_are_left_to_numpy():
    x = np.ones(4)
    for other in np.ma.ones(4), np.ones(5), np.ones((1, 4)), [1.0] * 4, None:
        assert call_small(np.add, x, other) is None


def test_scalars_give_numpys_result_or_none(native):
    rng, answered = np.random.default_rng(0), 0
    for _ in range(3000):
        ufunc = pick(rng, [np.add, np.subtract, np.multiply, np.divide, np.sqrt, np.square, np.exp, np.less])
        operands = [random_values(rng, (1,), np.dtype(pick(rng, "ddfl")), True)[0] for _ in range(ufunc.nin)]
        if ufunc.nin == 2 and rng.random() < 0.5:
            operands[rng.integers(2)] = pick(rng, [*NUMBERS, 2**63, 1e300])
        if (result := call_small(ufunc, *[*operands, None][:2])) is not None:
            answered += 1
            with np.errstate(all="raise"):
                expected = ufunc(*operands)
            assert type(result) is type(expected)
            assert same_bits(np.asarray(result), np.asarray(expected)), (ufunc, operands)
    assert answered > 300


def test_an_update_is_numpys_or_changes_nothing(native):
    rng, answered = np.random.default_rng(0), 0
    keys = [np.s_[:8], np.s_[1:9], np.s_[:16:2], np.s_[8:0:-1], np.s_[3:4]]
    for _ in range(3000):
        action = pick(rng, [operator.iadd, operator.isub, operator.imul, operator.itruediv])
        array = random_values(rng, (16,), np.dtype(pick(rng, "ddfl")), rng.random() < 0.3)
        expected, key, other = array.copy(), pick(rng, keys), pick(rng, [*keys, *NUMBERS])
        if update_small(action, array[key], array[other] if type(other) is slice else other):
            answered += 1
            with np.errstate(all="raise"):
                action(expected[key], expected[other] if type(other) is slice else other)
        assert same_bits(array, expected)
    assert answered > 500
