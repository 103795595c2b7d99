"""Functions with no op of their own. ``test_table.py`` compares their results with NumPy's."""

import fractions

import numpy as np
import pytest
from numpy.testing.overrides import get_overridable_numpy_array_functions

import asyncexec as ae
from asyncexec._ops.table import OPS
from asyncexec.devices import Cpu, Emulated
from tests.support.checks import assert_same_bits

VECTOR = np.array([3.0, 1.5, 2.25, 1.5])
# They give a Python value, write a file, or share the memory of a buffer.
WAITING = (
    "allclose array2string array_equal array_equiv array_repr array_str einsum_path frombuffer may_share_memory "
    "min_scalar_type save savetxt savez savez_compressed shares_memory"
)
WAITING += "".join(f" {name}" for name in ("minmax", "top_k") if hasattr(np, name))  # newer than our oldest NumPy


def test_every_overridable_function_gives_handles_or_is_known_to_wait():
    packages = ("numpy", "numpy.fft", "numpy.lib.scimath", "numpy.lib.stride_tricks", "numpy.linalg")
    known = {(function.__module__, function.__name__) for function in OPS if hasattr(function, "__module__")}
    overridable = {(function.__module__, function.__name__) for function in get_overridable_numpy_array_functions()}
    assert {name for module, name in overridable - known if module in packages} == set(WAITING.split())


def test_a_call_is_one_node(use_executor, stall):
    executor = use_executor()
    x = stall(VECTOR)
    with ae.no_blocking():
        counts, edges = np.histogram(x, 3)
    assert counts.node_id == edges.node_id and executor.stats().pending_nodes == 2
    assert (counts.shape, edges.shape) == ((3,), (4,))


def test_a_shape_that_needs_no_input_is_known_whatever_that_is(executor, stall):
    x = stall(VECTOR)
    with ae.no_blocking():
        assert np.histogram(x[x > 2], 5)[0].shape == (5,)


def test_arguments_are_taken_as_of_the_call(executor, stall):
    positions, values = [1], np.array([7.0])
    result = np.insert(stall(VECTOR), positions, values)
    positions[0] = values[0] = 0
    stall.release()
    assert_same_bits(result, np.insert(VECTOR, 1, 7))


def test_a_callback_that_reads_a_variable_runs_at_the_call(use_executor):
    use_executor(execution="queued")
    x, factor, results = ae.asarray(VECTOR), [0], []
    for factor[0] in range(3):
        results.append(np.apply_along_axis(lambda row: row * factor[0], 0, x))
    assert_same_bits(np.array(results), np.outer(range(3), VECTOR))


def test_a_callback_that_draws_random_numbers_runs_at_the_call(executor, stall):
    with ae.no_blocking(), pytest.raises(ae.WouldBlockError):
        np.apply_along_axis(lambda row: np.random.permutation(row), 0, stall(VECTOR))


def test_a_callback_cannot_change_its_operand(any_mode):
    x = ae.asarray(VECTOR)
    with pytest.raises(ValueError, match="read-only"):
        np.apply_along_axis(lambda row: row.sort(), 0, x).resolve()
    assert_same_bits(x, VECTOR)


def test_an_argument_that_numpy_gives_back_is_given_back(executor):
    bins = ae.asarray([0.0, 2.0, 4.0])
    assert np.histogram(ae.asarray(VECTOR), bins)[1] is bins


@pytest.mark.parametrize(
    "view",
    [
        np.trim_zeros,
        np.real_if_close,
        lambda x: np.rollaxis(x[None], 1),
        lambda x: np.ix_(x, [0])[0],
        lambda x: np.ascontiguousarray(x, like=x),
        lambda x: np.ascontiguousarray(x[::2], like=x),
    ],
)
def test_writes_show_where_they_do_in_numpy(any_mode, view):
    expected = np.array([0, 1, 2, 0j])
    x = ae.asarray(expected)
    ours, theirs = view(x), view(expected)
    for base, viewed in ((x, ours), (expected, theirs)):
        viewed += 1
        base[:2] = 5j, 0
    assert_same_bits(x, expected)
    assert_same_bits(ours, theirs)


def test_other_objects_are_left_to_numpy(executor):
    x = ae.asarray([1, 2])
    assert np.polyval([fractions.Fraction(1, 3), 0], x).tolist() == [fractions.Fraction(n, 3) for n in (1, 2)]
    assert np.polyadd(np.poly1d([1, 0]), x) == np.poly1d([2, 2])


def test_it_runs_on_a_device_and_in_a_trace(use_executor):
    use_executor([Cpu(2), Emulated()])
    with ae.device("GPU:0"):
        slope = ae.function(lambda x: np.gradient(x, 0.5))(VECTOR)
    assert slope.device.device_type == "GPU"
    assert_same_bits(slope, np.gradient(VECTOR, 0.5))
