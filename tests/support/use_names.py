"""The names that the lines in ``tests/ecosystem/uses`` can use."""

# ruff: noqa: F401

import array
import bisect
import collections
import contextlib
import copy
import csv
import ctypes
import dataclasses
import datetime
import decimal
import fractions
import functools
import hashlib
import heapq
import io
import itertools
import json
import math
import numbers
import operator
import os
import pickle
import random
import sqlite3
import statistics
import struct
import types
import warnings
import zlib

import numpy as np
import numpy.lib.recfunctions as rfn
import pandas as pd
import xarray as xr
from matplotlib import cbook, colormaps, colors, dates
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy.polynomial import chebyshev, polynomial
from PIL import Image
from scipy import fft, integrate, interpolate, linalg, ndimage, optimize, signal, sparse, spatial, special, stats
from sklearn import (
    cluster,
    decomposition,
    linear_model,
    metrics,
    model_selection,
    neighbors,
    preprocessing,
    tree,
    utils,
)

import asyncexec as ae

# The names that become handles. `plain` holds the same arrays, and they stay NumPy's.
INPUTS = {
    "x": np.array([3.0, 1.0, 2.0, 5.0, 4.0, 1.5]),
    "y": np.array([0.5, 1.0, 2.0, 2.5, 4.0, 6.0]),
    "z": np.zeros(6),
    "gaps": np.array([1.0, np.nan, 2.0, np.nan, 3.0, 1.0]),
    "i": np.array([2, 0, 1, 2, 0, 1]),
    "k": np.array([2, 0, 1]),
    "far": np.array([0, 9]),
    "b": np.array([False, False, True, True, False, True]),
    "m": np.arange(18.0).reshape(6, 3) ** 1.5 % 7,
    "q": np.array([[4.0, 1.0, 0.5], [1.0, 3.0, 0.2], [0.5, 0.2, 2.0]]),
    "singular": np.ones((3, 3)),
    "u": np.arange(16, dtype=np.uint8).reshape(4, 4) * 9,
    "days": np.arange("2024-01-01", "2024-01-07", dtype="M8[D]").astype("M8[s]"),
    "words": np.array(["b", "a", "cc", "a", "b", "a"]),
    "rec": np.array([(1, 2.0), (3, 4.0), (5, 6.0)], [("n", "i8"), ("v", "f8")]),
    "big": np.linspace(0.0, 1.0, 300_000),
}


class Tagged(np.ndarray):
    pass


@dataclasses.dataclass(frozen=True)
class Point:
    first: object
    second: object


def unpacked(item):
    match item:
        case [first, second]:
            return first, second
    return "no sequence"


def frame():
    return pd.DataFrame({"a": [1.0, 2.0, 3.0, 4.0, 5.0, 6.0], "g": [0, 1, 0, 1, 2, 2], "w": np.arange(6.0) / 2})


def axes():
    return Figure().add_subplot()


def rng():
    return np.random.default_rng(0)


def resolved(a):
    return a.resolve() if type(a) is ae.Handle else a


describe = functools.singledispatch(lambda item: "other")
describe.register(np.ndarray, lambda item: "array")
describe.register(float, lambda item: "float")


def matched(item):
    match item:
        case float():
            return "float"
        case np.ndarray():
            return "array"
    return "other"


def inverse(matrix):
    try:
        return np.linalg.inv(matrix)
    except np.linalg.LinAlgError:
        return np.linalg.pinv(matrix)


def is_positive_definite(matrix):
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def is_invertible(matrix):
    try:
        _ = np.linalg.inv(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def is_suppressed(matrix):
    with contextlib.suppress(np.linalg.LinAlgError):
        np.linalg.inv(matrix)
        return False
    return True


def is_suppressed_and_named(matrix):
    with contextlib.suppress(np.linalg.LinAlgError):
        _ = np.linalg.inv(matrix)
        return False
    return True


def succeeds(action):
    try:
        action()
    except (ValueError, IndexError, ArithmeticError, RuntimeWarning):
        return False
    return True


def with_warnings_as_errors(function, argument):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return function(argument)


def with_variable(name, function, argument):
    os.environ[name] = "set"
    try:
        return function(argument)
    finally:
        del os.environ[name]


def closure(rate):
    def change(new):
        nonlocal rate
        rate = new

    return lambda v: v * rate, change


def optional(library):
    """The names that need a library which the tests do not require."""
    if library == "torch":
        import torch

        return {"torch": torch}
    import numba

    return {
        "jit_sum": numba.njit(lambda a: a.sum()),
        "jit_fill": numba.njit(lambda a: a.fill(9)),
        "jit_twice": numba.njit(lambda number: 2 * number),
    }
