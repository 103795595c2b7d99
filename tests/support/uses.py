"""Ordinary uses of an array, one to a line, run on NumPy's arrays and on handles.

Each line runs on ready and on pending handles, off and on an event loop, and counts by its worst outcome:

right    NumPy's result, and the inputs end as NumPy's do. Or both raise.
refused  It raises, at the call or on waiting, where NumPy does not.
wrong    Another result, a lost write, or no error where NumPy raises.

A line that is not right says so in a comment. ``python -m tests.support.uses [GROUP ...]`` prints the lines that have
a worse outcome than they say, and fails if there are any.
"""

import ast
import asyncio
import collections
import functools
import importlib.util
import logging
import sys
import threading
import types
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import asyncexec as ae
from tests.support import use_names
from tests.support.use_names import INPUTS

SETTINGS = [(state, place) for place in ("script", "loop") for state in ("ready", "pending")]
RANKS = ["right", "refused", "wrong"]
FOLDER = Path(__file__).parents[1] / "ecosystem" / "uses"
OPTIONAL = ("torch", "numba")
PENDING_SECONDS = 0.003
NAMES = dict(vars(use_names))


@functools.cache
def compiled(line):
    """The line's inputs, and the code of a function of them that gives the value of its last expression."""
    body = ast.parse(line).body
    names = sorted({node.id for node in ast.walk(ast.Module(body, [])) if type(node) is ast.Name} & set(INPUTS))
    if type(body[-1]) is ast.Expr:
        body[-1] = ast.Return(body[-1].value)
    module = ast.parse(f"def case({', '.join(names)}): pass")
    module.body[0].body = body
    return names, compile(ast.fix_missing_locations(module), "<case>", "exec")


def outline(item):
    """Nested tuples, with arrays at the leaves. A handle counts as what it resolves to."""
    cls = type(item)
    if cls is ae.Handle:
        return outline(item.resolve())
    if issubclass(cls, pd.DataFrame):
        return "frame", outline(item.columns), outline([item.iloc[:, n] for n in range(item.shape[1])])
    if issubclass(cls, pd.Series):
        return "series", str(item.dtype), outline(item.index), outline(item.to_numpy())
    if issubclass(cls, pd.Index | pd.api.extensions.ExtensionArray):
        return "index", str(item.dtype), outline(item.to_numpy())
    if issubclass(cls, xr.DataArray):
        return "xarray", item.dims, outline(item.values)
    if cls.__name__ == "Tensor":
        return "tensor", outline(item.numpy())
    if issubclass(cls, np.ma.MaskedArray):
        return "masked", outline(np.ma.getmaskarray(item)), outline(item.filled(0))
    if issubclass(cls, np.ndarray) and item.dtype == object:
        return "objects", outline(item.tolist())
    if issubclass(cls, np.ndarray | np.generic | bool | int | float | complex | str):
        return np.array(item) if np.ndim(item) else np.array(np.array(item)[()])
    if issubclass(cls, dict):
        return "dict", outline(list(item.items()))
    if issubclass(cls, set):
        return "set", *sorted(map(outline, item))
    if issubclass(cls, list | tuple):
        return "sequence", *map(outline, item)
    return repr(item)


def same(one, other):
    if type(one) is not type(other):
        return False
    if type(one) is tuple:
        return len(one) == len(other) and all(map(same, one, other))
    if type(one) is not np.ndarray:
        return one == other
    if (one.shape, one.dtype) != (other.shape, other.dtype):
        return False
    return np.allclose(one, other, 1e-9, 1e-12, True) if one.dtype.kind in "fc" else one.tobytes() == other.tobytes()


def run(line, state, place, thread):
    """The outline of the result and the inputs, or the exception. No `try` of this file surrounds the line."""
    names, code = compiled(line)
    traced = ae.function if state else lambda function: function

    def varies(function, argument):
        function = traced(function)
        return function(argument).tolist() != function(argument).tolist()

    plain = types.SimpleNamespace(**{name: a.copy() for name, a in INPUTS.items() if f"plain.{name}" in line})
    scope = {**NAMES, "plain": plain, "traced": traced, "varies": varies}
    exec(code, scope)
    released = threading.Event()

    def hold(a):
        released.wait(PENDING_SECONDS)
        released.set()
        return a.copy()

    def call():
        wrap = {None: np.array, "ready": ae.asarray, "pending": ae.op(hold, infer=lambda a: a)}[state]
        given = [wrap(INPUTS[name]) for name in names]
        return scope["case"](*given), given

    async def on_loop():
        return call()

    future = thread.submit(call) if place == "script" else thread.submit(asyncio.run, on_loop())
    try:
        future.exception()
        released.set()
        return outline(future.result())
    except Exception as error:
        return error


def verdict(got, expected):
    """The rank, and a note."""
    if isinstance(got, Exception):
        return "right" if isinstance(expected, Exception) else "refused", f"{type(got).__name__}: {got}"
    is_right = not isinstance(expected, Exception) and same(got, expected)
    return "right" if is_right else "wrong", f"{got!r} for {expected!r}"


def surprises(lines, counts, thread):
    for line in lines:
        expected = run(line, None, "script", thread)
        verdicts = {setting: verdict(run(line, *setting, thread), expected) for setting in SETTINGS}
        setting, (rank, note) = max(verdicts.items(), key=lambda entry: RANKS.index(entry[1][0]))
        counts[rank] += 1
        if RANKS.index(rank) > RANKS.index(line.partition("  # ")[2].partition(":")[0] or "right"):
            yield f"{rank}: {line}\n    {' '.join(setting)}: {' '.join(note.split())[:200]}"


def main(groups):
    logging.disable()
    warnings.simplefilter("ignore")
    missing = [library for library in OPTIONAL if importlib.util.find_spec(library) is None]
    counts, status = collections.Counter(), 0
    with ThreadPoolExecutor(1) as thread:
        for group in groups or sorted(path.stem for path in FOLDER.glob("*.txt")):
            text = (FOLDER / f"{group}.txt").read_text()
            for library in OPTIONAL:
                if library not in missing and (library == group or library in text):
                    NAMES.update(use_names.optional(library))
            lines = [line for line in text.splitlines() if not any(name in group + line for name in missing)]
            for surprise in surprises(lines, counts, thread):
                print(surprise, flush=True)
                status = 1
    print(", ".join(f"{counts[rank]} {rank}" for rank in RANKS))
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
