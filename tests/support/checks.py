"""Comparing results with NumPy's, and looking inside an executor."""

import threading

import numpy as np

import asyncexec as ae
from asyncexec._fusion.compiler import COMPILER
from asyncexec._scheduler.invariants import validate
from asyncexec._scheduler.node import SET_ASIDE


def assert_same_bits(actual, expected, context=""):
    """Shape, dtype and every bit, a NaN's payload aside."""
    if isinstance(actual, ae.Handle):
        assert (actual.shape, actual.dtype) == (np.shape(expected), np.asarray(expected).dtype), context
        actual = actual.resolve()
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), context
    if actual.dtype.kind not in "fc":
        np.testing.assert_array_equal(actual, expected, err_msg=str(context))
        return
    for part in (np.real, np.imag) if actual.dtype.kind == "c" else (np.real,):
        one, other = part(actual), part(expected)
        same = ((one == other) & (np.signbit(one) == np.signbit(other))) | (np.isnan(one) & np.isnan(other))
        assert same.all(), f"{context}: {one[~same][:5]} != {other[~same][:5]}"


def lasting_threads():
    """The compiler's thread belongs to the process, so closing an executor does not wait for it to end."""
    COMPILER.wait()
    return set(threading.enumerate())


def check_invariants(executor):
    runtime = executor._runtime

    def check():
        try:
            validate(runtime.scheduler)
        except AssertionError as error:
            return error

    if error := runtime.call(check):
        raise error


def is_set_aside(handle):
    """Unlike ``done``, this does not resume it."""
    value = handle._current()
    cell = value.pending_cell()
    return cell is not None and value.type.runtime.call(lambda: bool(cell.node) and cell.node.state == SET_ASIDE)


def fused_runs(profile):
    """The op names of each fused run."""
    runs = {}
    for record in sorted(profile._recording.ran(), key=lambda record: record.node_id):
        if record.how:
            runs.setdefault(record.first_of_run, []).append(record.name)
    return list(runs.values())
