import numpy as np
import pytest

import asyncexec as ae
from tests.support import sweeps
from tests.support.checks import assert_same_bits
from tests.support.sweeps import ABSENT, NUMBERS, arrays, sweep
from tests.support.twins import run_twice

UFUNCS = sorted({item for item in vars(np).values() if isinstance(item, np.ufunc)}, key=lambda ufunc: ufunc.__name__)
SOME = arrays([(), (3,), (2, 3), (0, 3)], [*NUMBERS, "m8[s]", "M8[D]"])


@pytest.fixture(autouse=True)
def few_calls(monkeypatch):
    monkeypatch.setattr(sweeps, "CALLS", max(12, sweeps.CALLS // 8))


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_every_ufunc(ufunc):
    if ufunc.signature is None:
        others = [*SOME, 2, 300, 0.5, 1j, True, np.float32(2), [1, 2, 3]]
    else:
        others = arrays(dtypes=["?", "i1", "f4", "c16"])
    sweep(ufunc, SOME if ufunc.signature is None else others, *[others] * (ufunc.nin - 1))


def test_lengths_that_do_not_broadcast():
    sweep(np.add, arrays(dtypes=["f4"]), arrays(dtypes=["f4"]))


def test_options():
    options = {"dtype": [ABSENT, "f4", "i2"], "casting": [ABSENT, "unsafe", "no"], "order": [ABSENT, "F"]}
    sweep(np.add, SOME, SOME, **options)


def test_out_and_where(any_mode):
    def program(x, y):
        assert np.multiply(x[0], 2, out=y) is y
        np.add(x, y, y, where=x > 2)
        np.negative(x, out=x, where=[1, 0, 1])
        np.matmul(x[:, :2], x, out=x)

    run_twice(program, np.arange(6).reshape(2, 3), np.zeros((2, 3), "f4"))


def test_a_negative_power_of_integers(executor):
    x = ae.asarray(np.ones(300_000, int))
    with pytest.raises(ValueError, match="negative"):
        x**-1
    with pytest.raises(ValueError, match="negative"):
        ((x + 1) ** np.int64(-1) + 1).resolve()
    assert_same_bits(x, np.ones(300_000, int))
