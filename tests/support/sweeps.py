"""Comparing a NumPy function on handles with the same call on arrays, over a grid of good and bad arguments."""

import itertools
import math
import os
import random
import warnings

import numpy as np

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.support.checks import assert_same_bits
from tests.support.stall import Stall

# Calls drawn from each grid. Raise it for a deeper search.
CALLS = int(os.environ.get("ASYNCEXEC_SWEEP_CALLS", "80"))

ABSENT = object()  # among a keyword's choices: leave it out

NUMBERS = ("?", "i1", "u8", "i8", "f2", "f4", "f8", "c8", "c16")
FLOATS = ("f4", "f8", "c8", "c16", "i8")
OTHERS = ("U3", "M8[D]", "m8[s]")
SHAPES = ((), (0,), (1,), (3,), (5,), (0, 3), (1, 1), (3, 3), (3, 5), (5, 3), (2, 3, 3), (2, 0, 3), (2, 3, 4))
AXES = (ABSENT, None, 0, 1, -1, -2, 3)
MANY_AXES = (*AXES, (0, 1), (-1, 0), (0, 0), ())


def arrays(shapes=SHAPES, dtypes=NUMBERS):
    """Arrays with repeated elements and zeros, a third of them in Fortran's order."""
    rng = np.random.default_rng(0)
    made = []
    for shape, dtype in itertools.product(shapes, map(np.dtype, dtypes)):
        data = rng.integers(0, 6, shape)
        if dtype.kind in "fc":
            data = np.where(rng.random(shape) < 0.2, 0, rng.normal(0, 30, shape).round(rng.choice([-1, 3])))
        if dtype.kind == "c":
            data = data + 1j * rng.normal(size=shape)
        made.append(np.array(data, order=rng.choice(list("CCF"))).astype(dtype))
    return made


class Plain:
    """An argument that stays a NumPy array."""

    def __init__(self, array):
        self.array = array

    def __repr__(self):
        return f"Plain({self.array!r})"


class Scalar:
    """A 0-d array that is passed as a NumPy scalar, or as the handle for one."""

    def __init__(self, array):
        self.array = array


def _with_scalars(choices):
    # Not strings: NumPy narrows a string scalar's dtype to fit its text, and a handle keeps the array's.
    numbers = [each for each in choices if type(each) is np.ndarray and not each.ndim and each.dtype.kind != "U"]
    return [*choices, *map(Scalar, numbers)]


def name_of(function):
    return f"{getattr(function, '__module__', 'ufunc')}.{function.__name__}".removeprefix("numpy.")


def sweep(function, *choices, late=(), data_shaped=False, rank_waits=False, **named_choices):
    """Each argument is a sequence of choices, in which arrays stand for handles.

    Calls must not wait, and must give NumPy's results or raise its exception type. Only errors of the ``late`` types
    may come on waiting instead, and only a ``data_shaped`` function may leave a shape or dtype open. One whose number
    of results follows from its input's shape has ``rank_waits``.
    """
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        calls = _draw(function, choices, named_choices)
        assert calls, "no call of the grid is valid"
        with ae.Executor([Cpu(1)]):
            _compare(_call_all(function, calls, ae.asarray), late)
            if not rank_waits:
                _compare(_call_all(function, calls, lambda array: ae.submit(np.copy, array)), Exception, exact=False)
        with ae.Executor([Cpu(1)], execution="queued"):
            (stall := Stall())()
            try:
                outcomes = _call_all(function, calls, lambda array: ae.asarray(array).copy("K"), not data_shaped)
            finally:
                stall.release()
            _compare(outcomes, late)


def valid_calls(function, grids, count=None):
    """The arguments and NumPy's result, for those of the grids that call ``function`` itself."""
    for call, choices, options in grids:
        named = {name: item for name, item in options.items() if name not in ("late", "data_shaped", "rank_waits")}
        if call is function:
            yield from (each for each in _draw(call, choices, named, count) if not isinstance(each[2], Exception))


def _draw(function, choices, named_choices, count=None):
    """Valid calls, and refused ones that differ from those in one argument: of two faults, either may be reported."""
    grid = [_with_scalars(each) for each in (*choices, *named_choices.values())]
    lengths = list(map(len, grid))
    rng, count = random.Random(0), count or CALLS

    def outcome(point):
        picked = [each[i] for each, i in zip(grid, point, strict=True)]
        args = tuple(picked[: len(choices)])
        kwargs = {k: v for k, v in zip(named_choices, picked[len(choices) :], strict=True) if v is not ABSENT}
        try:
            return args, kwargs, function(*converted(args, np.copy), **converted(kwargs, np.copy))
        except Exception as error:
            return args, kwargs, error

    calls = {}
    for number in rng.sample(range(math.prod(lengths)), min(math.prod(lengths), 50 * max(count, 25))):
        point = list(np.unravel_index(number, lengths))
        if len(calls) < count and not isinstance((call := outcome(point))[2], Exception):
            calls[tuple(point)] = call
            for _ in range(3):
                changed = rng.randrange(len(grid))
                near = (*point[:changed], rng.randrange(lengths[changed]), *point[changed + 1 :])
                if isinstance((call := outcome(near))[2], Exception):
                    calls[near] = call
    return list(calls.values())


def converted(item, convert, as_scalar=lambda array: array[()]):
    if type(item) in (list, tuple):
        return type(item)(converted(each, convert, as_scalar) for each in item)
    if type(item) is dict:
        return {name: converted(each, convert, as_scalar) for name, each in item.items()}
    if type(item) is Plain:
        return item.array
    if type(item) is Scalar:
        return as_scalar(convert(item.array))
    return convert(item) if type(item) is np.ndarray else item


def _call_all(function, calls, convert, read_specs=False):
    outcomes = []
    for args, kwargs, expected in calls:
        given = converted((args, kwargs), convert)
        try:
            with ae.no_blocking():
                result = function(*given[0], **given[1])
                for handle in flat(result) if read_specs else ():
                    _ = np.shape(handle), np.result_type(handle)
        except Exception as error:
            result = error
        described = converted((args, kwargs), lambda array: f"{array.dtype}{list(array.shape)}", "scalar {}".format)
        outcomes.append((f"{function.__name__}{described}", result, expected))
    return outcomes


def flat(result):
    return list(result) if isinstance(result, tuple | list) else [result]


def _compare(outcomes, late, exact=True):
    for context, result, expected in outcomes:
        if isinstance(expected, Exception):
            _compare_errors(context, result, expected, late, exact)
            continue
        if isinstance(result, Exception):
            raise AssertionError(f"{context} raised {result!r}") from result
        assert not isinstance(expected, tuple | list) or type(result) is type(expected), context
        for handle, array in zip(flat(result), flat(expected), strict=True):
            if type(array) is float:
                assert_same_bits(handle, array, context)
                continue
            assert isinstance(handle, ae.Handle), context
            assert_same_bits(handle, array, context)
            if exact and handle.shape == ():
                assert _is_scalar(handle) == (not isinstance(array, np.ndarray)), f"{context}: scalar or 0-d array"


def _is_scalar(handle):
    return handle._type().scalar


def _compare_errors(context, result, expected, late, exact):
    if not isinstance(result, Exception) and isinstance(expected, late):
        try:
            ae.sync.wait(*flat(result))
        except Exception as error:
            result = error
    wanted = type(expected) if exact else Exception
    # NumPy has private subclasses, such as UFuncTypeError.
    wanted = next(cls for cls in wanted.__mro__ if not cls.__module__.startswith("numpy._"))
    assert isinstance(result, wanted), f"{context} gave {result!r}, but NumPy raises {expected!r}"
    assert not isinstance(result, ae.WouldBlockError), context
