"""Valid calls of every op on tiny arrays: the table's functions, NumPy's ufuncs, operators, methods and indexing.

A call is a function and its arguments, in which arrays stand for handles, as in ``sweeps``.
"""

import functools
import warnings

import numpy as np

from tests.support import sweeps
from tests.support.grids import GRIDS

_rng = np.random.default_rng(0)
NAMES = {
    "a": _rng.uniform(0.1, 0.9, (4, 4)),
    "b": _rng.uniform(1, 3, (4, 4)),
    "v": _rng.uniform(0.1, 0.9, 4),
    "c": _rng.uniform(1, 2, 4) + 1j,
    "i": np.array([2, 0, 3, 0]),
    "j": np.array([1, 2, 3, 1]),
    "m": np.array([True, False, True, True]),
    "s": sweeps.Scalar(np.array(0.75)),
    "u": sweeps.Scalar(np.array(2.5)),
    "k": sweeps.Scalar(np.array(2)),
}
_BINARY = ["+", "-", "*", "/", "//", "%", "**"]
_BITWISE = ["&", "|", "^", "<<", ">>"]
_REDUCTIONS = ["sum", "prod", "max", "min", "mean", "var", "std", "any", "all", "argmax", "argmin", "cumsum", "cumprod"]
# The last part of a line is its value. Whatever it writes to is among its arguments, and can be written again.
LINES = [
    *(f"{x} {sign} {y}" for sign in _BINARY for x, y in ("ab", "av", "a2", "3b", "as", "su")),
    *(f"{x} {sign} {y}" for sign in _BITWISE for x, y in ("ij", "i1", "kj")),
    *(f"{x} {sign} {y}" for sign in ("<", "<=", ">", ">=", "==", "!=") for x, y in ("ab", "as", "su")),
    *(f"a {sign}= {y}; a" for sign in ("+", "-", "*", "/") for y in ("b", "2", "a.T", "b * 2 + 1")),
    *(f"i {sign}= j; i" for sign in _BITWISE),
    *(f"a.{name}({axis})" for name in _REDUCTIONS for axis in ("", "axis=1")),
    *("-a", "+a", "abs(c)", "~m", "-s", "a @ b", "a @ v", "v @ v", "a * 2 + b / 3 - v"),
    *("a.T", "a.mT", "c.real", "c.imag", "c.conj()"),
    *("a.ravel()", "a.T.ravel()", "a.flatten()", "a.copy()", "s.copy()", "a.squeeze()", "a.diagonal()", "a.trace()"),
    *("a.dot(v)", "a.round(2)", "i.nonzero()", "v.argsort()", "v.argpartition(1)", "v.repeat(2)", "v.take(i)"),
    *("a.reshape(-1)", "a.T.reshape(-1)", "a.astype('f4')", "s.astype(int)", "a.view('i8')", "v.compress(m)"),
    *("a.reshape(2, 8)", "a.swapaxes(0, 1)", "a.transpose(1, 0)", "a.clip(0.2, 0.5)", "divmod(b, a)", "divmod(7, j)"),
    *("a[1]", "a[1, 2]", "a[1:, ::2]", "a[..., None]", "a[k]", "a[i]", "a[i, j]", "a[:, i]", "a[[0, 2]]", "v[::-1]"),
    *("v[m]", "a[m]", "a[:, m]", "a[a > 0.5]", "a[m, 1]"),
    *(f"a[{key}] = {value}; a" for key in ("1", "1:", "i", "m", "k", ":, 0") for value in ("v", "0.5", "s")),
    *("a[1, 2] = s; a", "a[1:] += b[:3]; a", "a[i] += 1; a", "a[a > 0.5] = 0; a", "a[1:] = a[:3] * 2 + 1; a"),
    *("a.fill(3); a", "a.sort(); a", "v.partition(1); v", "v.put(i, j); v"),
    *("np.add(a, b, out=a)", "np.sqrt(b, out=a)", "np.add(a, v, dtype='f4')", "np.multiply(v, [1, 2, 3, 4])"),
    *("np.sum(a, axis=0, out=v)", "np.matmul(a, b, out=b)", "np.add(v, 1, out=v, where=m)", "np.where(m)"),
    "np.maximum(a, 0.5, out=a)",
    *("np.stack([s, u])", "np.concatenate([v, [s, u]])", "np.dot(v, [s, u, s, u])", "np.sum(a, initial=s)"),
]


def line_call(line, numpy=np):
    """A function for the line, and its arguments."""
    *statements, value = line.split("; ")
    names = [name for name in compile(line, line, "exec").co_names if name in NAMES]
    body = "; ".join([*statements, f"return {value}"])
    exec(f"def call({', '.join(names)}): {body}", scope := {"np": numpy})
    return scope["call"], tuple(NAMES[name] for name in names), {}


def ufunc_call(ufunc):
    for names in ("ab", "ij", "av", "va", "ai", "vv"):
        args = tuple(NAMES[name] for name in names[: ufunc.nin])
        try:
            with np.errstate(all="ignore"):
                ufunc(*args)
        except (TypeError, ValueError):
            continue
        return ufunc, args, {}
    return ufunc, (np.array(["2020-01-01", "NaT"], "M8[D]"),), {}


def _is_ordinary(args, kwargs, result):
    """Of numbers only, none of them in an empty array."""
    found = [np.asarray(item) for item in sweeps.flat(result)]
    sweeps.converted((args, kwargs), lambda array: found.append(array) or array)
    return all(array.size and array.dtype.kind in "biufc" for array in found)


def function_calls(function, count):
    """That many calls from each of its grids, ordinary ones first."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        for grid in GRIDS[function]:
            valid = list(sweeps.valid_calls(grid[0], [grid], 4 + 4 * count))
            for args, kwargs, _ in sorted(valid, key=lambda call: not _is_ordinary(*call))[:count]:
                yield grid[0], args, kwargs


def cases(count):
    """By name, a function that gives the calls."""
    ufuncs = {item for item in vars(np).values() if isinstance(item, np.ufunc)}
    return {
        **{line: lambda line=line: [line_call(line)] for line in LINES},
        **{ufunc.__name__: lambda ufunc=ufunc: [ufunc_call(ufunc)] for ufunc in sorted(ufuncs, key=repr)},
        **{
            sweeps.name_of(each): functools.cache(lambda each=each: list(function_calls(each, count))) for each in GRIDS
        },
    }
