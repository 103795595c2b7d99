"""Which route an op takes, and one corpus of calls through every route."""

import contextlib
import warnings

import numpy as np
import pytest

import asyncexec as ae
import asyncexec.numpy
from asyncexec._array.dispatch import Route, forced_route
from asyncexec.devices import Cpu
from tests.support import corpus, sweeps
from tests.support.checks import assert_same_bits
from tests.support.marks import FREE_THREADED, needs_block_loop
from tests.support.stall import Stall

CASES = corpus.cases(2)
needs_ready_path = pytest.mark.skipif(FREE_THREADED, reason="the ready path counts on the interpreter lock")


def padded(array):
    """A larger array, of which ``inner`` gives the same elements again."""
    larger = np.zeros([2 * length + 1 for length in array.shape] or [3], array.dtype)
    larger[inner_key(array.shape)] = array
    return larger


def inner_key(shape):
    return tuple(slice(1, None, 2) for _ in shape) or (1, ...)


class Call:
    """A call of the corpus, whose arrays are whole or are strided views. Its outcome is its results and its arrays."""

    def __init__(self, function, args, kwargs, as_views):
        self.function, self.arguments, self.as_views = function, (args, kwargs), as_views
        self.arrays = []
        sweeps.converted(self.arguments, lambda array: self.arrays.append(array) or array)
        self.bases = [padded(array) if as_views else array for array in self.arrays]

    def operands(self, bases):
        pairs = zip(bases, self.arrays, strict=True)
        return [base[inner_key(array.shape)] if self.as_views else base for base, array in pairs]

    def on(self, operands):
        given = iter(operands)
        args, kwargs = sweeps.converted(self.arguments, lambda array: next(given))
        return sweeps.flat(self.function(*args, **kwargs))

    def outcome(self, bases):
        return [*self.on(self.operands(bases)), *bases]

    def handles(self):
        return list(map(ae.asarray, self.bases))


def check(outcome, expected, context):
    assert len(outcome) == len(expected), context
    for found, wanted in zip(outcome, expected, strict=True):
        assert_same_bits(found, wanted, context)
        if isinstance(found, ae.Handle) and not found.shape:
            assert found._type().scalar == (type(wanted) is not np.ndarray), f"{context}: scalar or 0-d array"


@contextlib.contextmanager
def stalled():
    (stall := Stall())()
    try:
        yield
    finally:
        stall.release()


def on_pending(call):
    """None if the call needs the values of its arguments."""
    with forced_route(ae.current_executor()._runtime, Route.QUEUED), stalled():
        bases = [handle.copy("K") for handle in call.handles()]
        with contextlib.suppress(ae.WouldBlockError), ae.no_blocking():
            return call.outcome(bases)


@pytest.fixture(scope="module")
def one_worker():
    executor = ae.Executor([Cpu(1)])
    yield executor
    executor.close()


@pytest.fixture
def quietly(one_worker):
    """Not by ``warnings.catch_warnings``, inside which nothing is deferred."""
    warnings.simplefilter("ignore")
    with one_worker.activate(), np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("name", CASES)
def test_every_route_gives_numpys_outcome(name, one_worker, quietly):
    for function, args, kwargs in CASES[name]():
        for as_views in (False, True):
            call = Call(function, args, kwargs, as_views)
            context = f"{name} on {'views of ' * as_views}{[(x.dtype, x.shape) for x in call.arrays]}, {kwargs}"
            expected = call.outcome([base.copy("K") for base in call.bases])
            for route in Route:
                with forced_route(one_worker._runtime, route):
                    check(call.outcome(call.handles()), expected, f"{context}, {route.name}")
            if (outcome := on_pending(call)) is None:
                continue  # nor can it be traced
            check(outcome, expected, f"{context}, pending")
            traced = ae.function(lambda bases, call=call: call.outcome([base.copy("K") for base in bases]))
            check(traced(call.handles()), expected, f"{context}, traced")
            if writes_nothing(call):
                results = ae.function(call.on)(call.operands(call.handles()))
                check(results, expected[: len(results)], f"{context}, traced from its operands")


def writes_nothing(call):
    bases = [base.copy("K") for base in call.bases]
    for base in bases:
        base.flags.writeable = False
    try:
        call.outcome(bases)
    except ValueError:
        return False
    return True


@pytest.fixture(scope="module")
def two_devices():
    executor = ae.Executor([Cpu(1), Cpu(1)])
    yield executor
    executor.close()


@pytest.mark.parametrize("name", CASES)
def test_the_ready_path_tells_placement_what_a_plan_would(name, two_devices, quietly):
    """Whether a result is pinned, and whether its shape is known, decide where the ops on it run."""

    def facts(call, pinned_first, request):
        bases = call.handles()
        bases[:pinned_first] = [ae.asarray(base, device="CPU:0") for base in call.bases[:pinned_first]]
        with ae.device(request):
            types = [found._type() for found in call.on(bases) if isinstance(found, ae.Handle)]
        return [(each.pinned, each.known) for each in types]

    with two_devices.activate():
        call = Call(*CASES[name]()[0], as_views=False)
        for situation in ((1, None), (0, "CPU:0")):
            with forced_route(two_devices._runtime, Route.PLANNED):
                planned = facts(call, *situation)
            assert facts(call, *situation) == planned, situation


def takes_no_node(executor, work):
    """With the only worker held, and a caller that must not block."""
    with stalled(), ae.no_blocking():
        work()
        return executor.stats().pending_nodes == 1


def planned_anything(executor, work):
    executor._runtime.plans.clear()
    work()
    return bool(executor._runtime.plans)


CHEAP_CALLS = ["v[m]", "np.linalg.inv(a)", "np.unique(i)", "np.array([s, u])", "np.histogram(a)", "np.fft.fft(a)"]
CHEAP_CALLS += ["np.einsum('ij,j', a, v)", "np.copyto(a, b)", "np.sum(a, axis=0, out=v)", "np.eye(3)"]


@needs_ready_path
@pytest.mark.parametrize("device", [None, "CPU:0"])
@pytest.mark.parametrize("line", CHEAP_CALLS)
def test_a_cheap_op_on_ready_data_needs_no_plan(executor, line, device):
    function, args, _ = corpus.line_call(line, asyncexec.numpy)
    handles = sweeps.converted(args, lambda array: ae.asarray(array, device=device))
    assert not planned_anything(executor, lambda: function(*handles))
    with forced_route(executor._runtime, Route.PLANNED):
        assert planned_anything(executor, lambda: function(*handles))


@needs_ready_path
def test_a_shape_that_a_worker_has_found_needs_no_plan_later(executor, stall):
    x = stall(np.arange(4.0))
    picked = x[x > 1]
    stall.release()
    ae.sync.wait(picked)
    assert not planned_anything(executor, lambda: np.sort(picked))


# Tiny operands, and much work.
COSTLY_CALLS = ["np.tile(a, (200, 200))", "np.repeat(v, 10**5)", "np.pad(a, 500)", "np.fft.fft(v, 2**16)"]
COSTLY_CALLS += ["np.zeros_like(a, shape=(999, 999))", "np.diag(v, 999)", "np.linspace(s, u, 10**6)", "np.eye(999)"]
COSTLY_CALLS += ["np.resize(a, 10**6)", "np.arange(0, 1, 1e-6)", "np.histogram(a, 10**6)", "np.vander(v, 10**5)"]
COSTLY_CALLS += ["np.outer(np.ones(999), np.ones(999))", "np.linalg.norm(np.ones((99, 99)), 2)"]
COSTLY_CALLS += ["np.take(np.ones((2, 999)), np.zeros(999, int), axis=0)", "np.ones((999, 1)) + np.ones(999)"]


@pytest.mark.parametrize("line", COSTLY_CALLS)
def test_a_costly_op_leaves_an_event_loop_free(use_executor, line):
    executor = use_executor([Cpu(1)])
    function, args, _ = corpus.line_call(line, asyncexec.numpy)
    handles, kept = sweeps.converted(args, ae.asarray), []
    assert takes_no_node(executor, lambda: kept.append(handles[0] + 1 if handles else None))
    assert not takes_no_node(executor, lambda: kept.append(function(*handles)))


@needs_ready_path
@needs_block_loop
@pytest.mark.parametrize("route", Route)
def test_the_switch_forces_the_route(use_executor, route):
    executor = use_executor([Cpu(1)])
    x = ae.asarray(np.ones(4))
    with stalled(), forced_route(executor._runtime, route):
        executor._runtime.plans.clear()
        y = x + x
        found = y._storage.formula is not None, bool(executor._runtime.plans), not y.done()
    assert found == (route == Route.DEFERRED, route in (Route.PLANNED, Route.QUEUED), route == Route.QUEUED)
