"""The formulas that are timed, written once for any array library ``xp``."""

import numpy as np

ADDS = 5000


def dependent_adds(xp, x):
    y = x
    for _ in range(ADDS):
        y = y + x
    return y


def sixteen_ops(xp, a, b):
    gelu = 0.5 * a * (1 + xp.tanh(0.7978845608 * (a + 0.044715 * a * a * a)))
    return gelu * b + (a - b) * (a + b) / 3 - b


def exp_and_log(xp, a, b):
    return xp.log(1 + xp.exp(a)) * xp.exp(-b * b) + xp.log(a * a + b * b + 1)


def norm_then_softmax(xp, x):
    centred = x - xp.mean(x, axis=-1, keepdims=True)
    y = centred / xp.sqrt(xp.mean(centred * centred, axis=-1, keepdims=True) + 1e-5)
    e = xp.exp(y - xp.max(y, axis=-1, keepdims=True))
    return e / xp.sum(e, axis=-1, keepdims=True)


def normal(count, shape, dtype):
    numbers = np.random.default_rng(0)
    return [numbers.standard_normal(shape, dtype) for _ in range(count)]


# Name, formula, a function that makes its inputs.
SMALL = (f"{ADDS:,} dependent adds on 16 float32", dependent_adds, lambda: normal(1, 16, np.float32))
SIXTEEN = ("Sixteen elementwise ops on 4M float32", sixteen_ops, lambda: normal(2, 4_000_000, np.float32))
EXP_LOG = ("A formula heavy in exp and log, on 2M float64", exp_and_log, lambda: normal(2, 2_000_000, np.float64))
ROWS = ("Layer norm then softmax, 8192 by 1024 float32", norm_then_softmax, lambda: normal(1, (8192, 1024), np.float32))
