"""What is fused, and the corners of Python's meaning that random statements seldom reach."""

import asyncio
import gc
import sys
import threading
import types
import warnings
import weakref

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.support.harness import assert_same_under_jit
from tests.support.marks import needs_block_loop

pytestmark = needs_block_loop
RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(2, 260, 260))
INDEX = RNG.integers(260, size=(260, 260))
SCALE = 2.0
FUSED, TRAPS = [], []


@pytest.fixture(autouse=True)
def on_numpys_loops(use_executor):
    use_executor([Cpu(2)], jit=False)


def fused(summary, *arguments):
    return lambda function: FUSED.append(pytest.param(function, summary, arguments, id=function.__name__)) or function


def trap(*arguments):
    return lambda function: TRAPS.append(pytest.param(function, arguments, id=function.__name__)) or function


def gelu(x, scale=0.8):
    return 0.5 * x * (1 + np.tanh(scale * x))


@fused("4 ops in 1 pass", A, B)
def a_run_of_assignments(a, b):
    total = a + b
    scaled = total * SCALE
    scaled -= a
    return scaled / 3


@fused("3 ops in 1 pass", A, B)
def a_write_to_a_slice(a, b):
    b[1:-1] += 0.5 * (a[2:] - a[:-2])


@fused("5 ops in 1 pass", A)
def row_reductions(a):
    exponentials = np.exp(a - a.max(axis=-1, keepdims=True))
    return exponentials / np.sum(exponentials, axis=1, keepdims=True)


@fused("in 1 pass", A)
def a_masked_assignment_flags_only_what_it_selects(a):
    a[a > 0] = np.log(a[a > 0]) * 2


@fused("6 ops in 1 pass", A, B)
def a_helper_after_a_product(a, b):
    return gelu(a @ b + 1)


@fused("3 ops in 1 pass", A.T, B.T)
def fortran_order(a, b):
    return a * 2 + b * b


@fused("3 ops in 1 pass", A)
def a_cast_to_bytes(a):
    return np.clip(a * 255, 0, 255).astype(np.uint8)


@fused("5 ops in 4 passes", A, INDEX)
def rolls_and_gathers(a, index):
    return np.roll(a, 1, axis=0) - np.roll(a, -1, axis=1) + a[index, index]


@fused("2 ops in 2 passes", A.reshape(130, 130, 4))
def a_sum_before_short_rows(a):
    return (a * a).sum(axis=1)


@fused("in 1 pass", A, np.round(B))
def a_ufunc_with_out_and_where(a, b):
    np.divide(a + 1, b, out=a, where=b != 0)


@fused("3 ops in 1 pass", types.SimpleNamespace(weights=A, rate=0.1), {"step": B})
def attributes_and_items(model, table):
    model.weights -= model.rate * (table["step"] + 1)


@pytest.mark.parametrize(("function", "summary", "arguments"), FUSED)
def test_what_is_fused(function, summary, arguments):
    assert_same_under_jit(function, *arguments)
    assert summary in ae.jit(function, wait=True).explain()


@trap(A)
def a_name_is_there_for_locals(a):
    first = a * 2
    second = first * first + 1
    return locals()


def look_up(name):
    return sys._getframe(1).f_locals[name]


@trap(A)
def a_name_is_there_for_a_function_that_is_told_it(a):
    first = a * 2
    second = first * first + 1
    return look_up("first") + second


@trap(A)
def a_name_is_there_for_a_closure(a):
    def peek():
        return first

    first = a * 2
    second = first * first + 1
    return peek(), second


@trap(A)
def a_name_is_there_for_the_next_turn(a):
    total = 0
    for turn in range(3):
        if turn:
            total = total + first  # noqa: F821
        first = a * turn
        a = first * first + 1
    return total


@trap(A, False)
def an_unbound_name_raises_after_the_earlier_writes(a, is_bound):
    if is_bound:
        other = a
    a += a * 2 + 1
    return np.log(a) * 2 + other


@trap(A)
def an_empty_cell_raises_after_the_earlier_writes(a):
    def inner():
        a[...] = a * 2 + 1
        return a * 2 + later

    inner()
    later = 1


@trap(A)
def a_call_rebinds_what_the_statement_has_loaded(a):
    holder, scale = types.SimpleNamespace(x=a), 2

    def rebind():
        nonlocal scale
        holder.x, scale = a * 0, scale + 1
        return a

    holder.x += scale * rebind() * a + scale
    return holder.x


class Counted:
    reads = 0

    @property
    def x(self):
        self.reads += 1
        return A * self.reads


@trap()
def a_property_runs_once_for_each_read():
    counted = Counted()
    return counted.x * 2 + counted.x * counted.x, counted.reads


@trap(A)
def two_names_share_an_update_but_equal_values_do_not(a):
    first = same = a * 2
    second = a * 2
    same += 1
    return first, second, first is same


@trap(A, np.zeros((260, 260), np.uint8))
def a_float_that_does_not_fit_is_numpys_to_cast(a, out):
    out[...] = a * 200 + 1
    return (a * 1e30 + 1).astype(np.int32)


@trap(A)
def a_read_only_target_raises(a):
    a.flags.writeable = False
    a[1:] = a[:-1] * 2 + 1


@trap(A)
def a_method_on_another_line_raises_there(a):
    # fmt: off
    return ((a * 2 + 1)
            .reshape(int((a * a + 1).sum())))
    # fmt: on


@pytest.mark.parametrize(("function", "arguments"), TRAPS)
def test_the_meaning_stays_pythons(function, arguments):
    assert_same_under_jit(function, *arguments)


def update(a, b):
    a += np.log(b) * 2


def test_a_warning_that_is_an_error_leaves_the_target_alone():
    fast, a = ae.jit(update, wait=True), A.copy()
    fast(A.copy(), abs(B))
    with (
        warnings.catch_warnings(action="error"),
        pytest.raises(RuntimeWarning, match="invalid value encountered in log"),
    ):
        fast(a, B)
    assert np.array_equal(a, A)


def test_a_warning_comes_once_for_its_line_and_the_statement_stays_fused():
    def twice_the_log(a):
        return np.log(a) * 2 + 1

    fast = ae.jit(twice_the_log, wait=True)
    with warnings.catch_warnings(record=True, action="default") as caught:
        fast(A), fast(A), twice_the_log(A)
    assert [warning.lineno for warning in caught] == [twice_the_log.__code__.co_firstlineno + 1]
    assert "fused" in fast.explain()


def test_globals_functions_and_kinds_of_argument_are_read_at_each_call(monkeypatch):
    def formula(a, b):
        return gelu(a) * SCALE + b

    fast = ae.jit(formula, wait=True)
    changes = [
        ("SCALE", 2.0),
        ("SCALE", 3),
        ("SCALE", B),
        ("gelu", np.exp),
        ("gelu", lambda x: x[:1]),
        ("gelu", np.sort),
    ]
    for name, value in changes:
        monkeypatch.setitem(globals(), name, value)
        for a, b in (A, B), (A.astype("f"), 1), (A.T, B.T), (ae.asarray(A), B):
            actual, expected = np.asarray(fast(a, b)), np.asarray(formula(a, b))
            assert (actual.tobytes(), actual.strides) == (expected.tobytes(), expected.strides)


def test_one_plan_serves_every_length():
    def formula(a):
        return np.sqrt(a * a + 1) * a - a / 2

    fast = ae.jit(formula, wait=True)
    for length in range(2000, 2100):
        assert np.array_equal(fast(A.flat[:length]), formula(A.flat[:length]))
    [hook] = fast._twin.sites[0]._hooks
    assert len(hook.descriptions()) == 1


def test_a_site_on_small_arrays_goes_off():
    def formula(a):
        return a * a + a * 2

    fast = ae.jit(formula, wait=True)
    for _ in range(200):
        fast(A[0])
    assert "fused" not in fast.explain()
    assert any(not fast._twin.sites[0].on for _ in range(200) if fast(A[0]) is not None)


def test_a_plan_keeps_no_argument_alive():
    model = Counted()
    model.weights, model.rate = A.copy(), 0.5
    references = [weakref.ref(model), weakref.ref(model.weights)]
    ae.jit(attributes_and_items, wait=True)(model, {"step": B})
    del model
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_fusion_can_be_turned_off(use_executor):
    def formula(a):
        return a * a + a * 2

    use_executor(fuse=False)
    fast = ae.jit(formula, wait=True)
    assert np.array_equal(fast(A), formula(A))
    assert "fused" not in fast.explain()


def test_results_come_from_the_pool_and_outlive_the_executor():
    with ae.Executor([Cpu(2)]):
        ordered, zeros = ae.jit(lambda: (np.sort(A), np.zeros(A.shape)))()
    assert [get_handler_name(), get_handler_name(ordered)] == ["default_allocator", "asyncexec_pool"]
    gc.collect()
    assert np.array_equal(ordered, np.sort(A))
    assert not zeros.any()


def test_zeros_from_the_pool_are_cleared():
    @ae.jit
    def reuse():
        np.ones(A.shape)
        return np.zeros(A.shape)

    assert not reuse().any()


async def test_a_cancelled_call_stops_at_a_fused_statement():
    entered, cancelled, ended, reached = threading.Event(), threading.Event(), threading.Event(), []

    @ae.jit(wait=True)
    def work(a):
        try:
            entered.set()
            cancelled.wait()
            reached.append(a * a + a * 2)
        finally:
            reached.append((a * a - a * 2).shape)
            ended.set()

    call = asyncio.ensure_future(ae.to_thread(work, A))
    await asyncio.to_thread(entered.wait)
    call.cancel()
    await asyncio.wait([call])
    cancelled.set()
    await asyncio.to_thread(ended.wait)
    assert reached == [A.shape]


async def test_workers_are_left_alone_while_other_calls_have_the_cores():
    pool, large = ae.current_executor()._runtime.host.pool, np.ones(2**20)
    offers, team = [], pool.team

    class Watched:
        def __getattr__(self, name):
            offers.append(name)
            return getattr(team, name)

    pool.team = Watched()
    formula, together = ae.jit(lambda a: np.exp(a) * a + a, wait=True), threading.Barrier(2)

    def beside_another():
        together.wait()
        formula(large)
        together.wait()

    await asyncio.gather(ae.to_thread(beside_another), ae.to_thread(beside_another))
    assert "slots" not in offers
    await ae.to_thread(formula, large)
    assert "slots" in offers
