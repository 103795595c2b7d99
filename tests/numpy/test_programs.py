"""Idioms of real programs that count on an array's type or memory give the same with only the import changed."""

import numpy as np
import pytest

import asyncexec as ae
import asyncexec.numpy as xnp

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")

TAGGED = """
class Tagged(np.ndarray):
    def __new__(cls, data, tag=None):
        made = np.asarray(data).view(cls)
        made.tag = tag
        return made

    def __array_finalize__(self, source):
        self.tag = getattr(source, "tag", None)

x, t = np.arange(1.0, 7).reshape(2, 3), Tagged([1.0, 2.0, 3.0], "metres")
"""
# Each leaves its ``result``.
PROGRAMS = [
    "result = t, t[1:], t * 2, t.sum(), t.copy()",
    "result = t + x, x + t, x @ t, x[0] * t[1], x > t",
    "result = np.sqrt(t), np.add(x, t), np.sum(t, keepdims=True), np.sort(t), np.clip(t, x[0, 1], 9)",
    "result = np.asarray(t), np.array(t), np.asanyarray(t), np.array(t, subok=True), np.zeros_like(t), np.copy(t)",
    "result = np.concatenate([t, x[0]]), np.where(x > 2, t, 0), np.dot(x, t), np.stack([t, t])",
    "t += x[0]; x *= t; result = t, x",
    "u = Tagged(x, 'shared'); u[0] = 0; x[1] += 1; result = u, x",
    "result = x.view(Tagged), x.view(dtype='i8', type=Tagged), x.view(np.ndarray), t.view(np.ndarray)",
    "result = np.ndarray.__new__(Tagged, (2,), float, bytes(16)), np.ndarray((2,), 'u1', buffer=b'ab')",
    "y = np.ndarray((2, 3)); y[:] = x; result = y",
    "result = [isinstance(each, np.ndarray) for each in (x, t, x.sum(), x[0], x[0, 0], x[x > 1], [1])]",
    "result = issubclass(Tagged, np.ndarray), np.ndarray[tuple[int], np.dtype].__origin__ is np.ndarray",
    "result = np.isscalar(x.sum()), np.isscalar(x), np.isscalar(np.array(1)), np.isfortran(x.T), np.isfortran(x)",
    "m = np.asmatrix(x); m[0, 0] = 9; result = m * m.T, x",
    "m = np.matrix(x); result = m * x.T, x.T * m",
    "r = np.zeros(2, 'f8,i4').view(np.recarray); r.f0[:] = x[:, 0]; result = r.f0",
    "m = np.ma.masked_less(x, 3, copy=False); m += 1; result = m.sum(), m.filled(0), x",
    "with np.nditer(x, op_flags=['readwrite']) as items:\n    for item in items: item[...] *= 2\nresult = x",
    "result = list(np.ndenumerate(x))[4][1], np.broadcast(x, t).shape",
    "w = np.lib.stride_tricks.as_strided(x, (4, 3), (x.strides[1],) * 2); x[1, 0] = 0; w[0, 0] = 7; result = w, x",
    "result = np.lib.stride_tricks.as_strided(x[0, :1], (6,), (x.itemsize,)), x.T.strides, x[:, ::2].flags.contiguous",
    "result = np.polynomial.Polynomial(x[0])(t), np.polynomial.chebyshev.chebval(x[0], x)",
    "result = np.vectorize(lambda v: v + 1)(x), np.frompyfunc(abs, 1, 1)(x), np.char.upper(np.array(['a']))",
]


def described(item):
    if isinstance(item, ae.Handle):
        item = item.resolve()
    if isinstance(item, tuple | list):
        return [*map(described, item)]
    return type(item).__name__, getattr(item, "tag", None), np.asarray(item).dtype, np.asarray(item).tolist()


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_gives_what_it_gives_on_numpy(any_mode, program):
    ours, theirs = {"np": xnp}, {"np": np}
    for names in (theirs, ours):
        exec(TAGGED + program, names)
    assert described(ours["result"]) == described(theirs["result"])
