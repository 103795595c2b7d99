"""What holds for every traced function, pure or not: arguments, results, captures, variables and writes."""

import collections
import contextlib
import copy
import dataclasses
import functools
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Emulated
from tests.support.checks import assert_same_bits
from tests.support.marks import needs_prompt_frees

X = np.linspace(-1, 1, 6).reshape(2, 3)
Pair = collections.namedtuple("Pair", "left right")

pytestmark = pytest.mark.usefixtures("executor")


@pytest.fixture(params=["recorded", "pure"])
def function(request):
    return functools.partial(ae.function, pure=request.param == "pure")


def test_nested_arguments_and_results(function, any_mode):
    @function
    def f(tree, *, scale):
        total = tree["a"][0] * scale + tree["pair"].right
        return {"total": total, "more": [Pair(total, tree["pair"].left), None, "text", 3, np.arange(2)]}

    for x in (X, X + 1):
        result = f({"a": [ae.asarray(x)], "pair": Pair(x * 2, x * 3)}, scale=2)
        assert_same_bits(result["total"], x * 2 + x * 3)
        pair, *constants, array = result["more"]
        assert type(pair) is Pair and pair.left is result["total"] and constants == [None, "text", 3]
        assert_same_bits(pair.right, x * 2)
        assert_same_bits(array, np.arange(2))


def test_an_array_argument_is_a_snapshot(function, stall):
    x = X.copy()
    result = function(np.add)(stall(X), x)
    x[:] = 0
    stall.release()
    assert_same_bits(result, X + X)


def test_a_call_on_a_pending_input_is_one_node_and_never_waits(function, executor, stall):
    @function
    def f(x):
        for _ in range(500):
            x = x + 1
        return x, x.sum()

    pending = stall()
    with ae.no_blocking():
        result, _ = f(pending)
        assert (result.shape, result.dtype, result.device) == ((4,), np.float64, executor.devices[0])
    assert executor.stats().submitted == 2 and result.node_id > pending.node_id
    stall.release()
    assert_same_bits(result, np.full(4, 501.0))


def test_what_cannot_be_traced_is_refused(function):
    async def waits(x):
        return await x

    with pytest.raises(TypeError, match="waits is async def"):
        function(waits)
    with pytest.raises(TypeError, match="takes a function"):
        function(3)
    with pytest.raises(TypeError, match="is a generator"):
        function(lambda: (yield))


def test_methods_are_traced_for_each_instance():
    class Layer:
        def __init__(self, bias):
            self.bias = ae.asarray(bias)

        @ae.function
        def apply(self, x):
            """Adds the bias."""
            return x + self.bias

    for bias in (1.0, 2.0):
        assert_same_bits(Layer(bias).apply(X), X + bias)
    assert Layer(0).apply.__doc__ == "Adds the bias." and "x" in Layer(0).apply.graph(X)


def test_a_copy_or_a_pickle_works_and_leaves_the_traces_behind(function):
    f = function(np.negative)
    f(X)
    for twin in (copy.deepcopy(f), pickle.loads(pickle.dumps(f))):
        assert_same_bits(twin(X), -X)
    assert copy.deepcopy(doubled) is doubled


@ae.function
def doubled(x):
    return x * 2


def test_a_captured_handle_may_be_pending(function, stall):
    weight = stall(X)
    f = function(lambda x: x * weight)
    first = f(X)
    stall.release()
    assert_same_bits(first, X * X)
    assert_same_bits(f(X + 1), (X + 1) * X)


def test_a_write_to_a_captured_handle_shows_in_later_calls_only(function):
    expected, weight = X.copy(), ae.asarray(X)
    row = weight[1]
    whole, viewed = function(lambda: weight * 2), function(lambda: row * 2)
    results = []
    for number in range(10):
        results += [(whole(), expected * 2), (viewed(), expected[1] * 2)]
        if number % 2:
            assert_same_bits(row, expected[1])
        weight += 1
        expected += 1
    for result, wanted in results:
        assert_same_bits(result, wanted)


def test_writes_to_its_own_arrays_show_through_views(function, any_mode):
    def code(x, asarray):
        total = asarray(np.zeros((2, 3)))
        flat, before = total.reshape(-1), total + 0
        total += x
        flat[::2] *= 3
        y = x.copy()
        np.add(y.T, 1, out=y.T)
        return total, flat, before, y

    f = function(code)
    for x in (X, X + 1, X):
        for result, expected in zip(f(x, ae.asarray), code(x, np.asarray), strict=True):
            assert_same_bits(result, expected)


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    "write",
    [lambda x: x.__iadd__(1), lambda x: x.T[0].__setitem__(0, 1), lambda x: np.sin(x, out=x), lambda x: x.sort()],
)
def test_writing_to_an_argument_or_a_captured_handle_is_refused(function, write, nested):
    x = ae.asarray(X)
    f = function(write)
    with pytest.raises(TypeError, match=r"writes to an argument.*copy\(\)"):
        function(lambda x: f(x + 1))(x) if nested else f(x)
    with pytest.raises(TypeError, match=r"made outside it.*Variable"):
        function(lambda: write(x))()
    assert_same_bits(x, X)


@pytest.mark.parametrize(
    "wait",
    [ae.Handle.resolve, np.asarray, str, ae.sync.gather, lambda x: bool(x.any()), lambda x: x[x > 0].shape],
)
def test_waiting_for_a_traced_value_is_refused(function, wait, caplog):
    with pytest.raises(TypeError, match=r"traced value.*ae\.cond"):
        function(lambda x: wait(x + 1))(X)
    gc.collect()
    assert not caplog.records


def test_shapes_that_the_data_decide(function):
    f = function(lambda x: x[x > 0] * 2)
    for x in (X, X + 5):
        assert_same_bits(f(f(x)), x[x > 0] * 4)


def test_variables_are_read_and_assigned_at_each_call_in_order(function, any_mode):
    total = ae.Variable(np.zeros(3))

    def step(x, other):
        before = total.read()
        total.assign_add(x)
        other.assign(total * 2)
        return before

    f, other = function(step), ae.Variable(np.zeros(3))
    first = f(np.ones(3), other)
    total.assign_add(10)
    second = f(np.ones(3), other)
    assert [handle.tolist()[0] for handle in (first, second, total.read(), other.read())] == [0, 11, 12, 24]


def test_a_call_is_atomic_across_threads(function):
    counter = ae.Variable(0)
    f = function(lambda: counter.assign(counter + 1))
    with ThreadPoolExecutor(4) as pool:
        handles = list(pool.map(lambda _: f(), range(200)))
    assert sorted(handle.item() for handle in handles) == list(range(1, 201))


def test_a_failed_assignment_leaves_the_variable_and_the_others_go_on(function):
    variable = ae.Variable(0.0)

    @function
    def f(x, index):
        variable.assign_add(1)
        failed = variable.assign_add(x[index].sum())
        variable.assign_add(10)
        return failed

    with pytest.raises(IndexError):
        f(X, np.array([7])).resolve()
    assert float(variable) == 11


def test_it_runs_on_the_executor_of_its_variables(function, make_executor):
    with make_executor().activate():
        theirs = ae.Variable(1.0)
    ours = ae.Variable(2.0)
    assert_same_bits(function(lambda x: x + theirs)(X), X + 1)
    with pytest.raises(ValueError, match="two executors"):
        function(lambda: ours + 1 + theirs)()


def test_one_function_serves_one_executor_after_another(function, make_executor):
    weight = ae.asarray(X)
    f = function(lambda x: x + weight)
    for _ in range(2):
        with make_executor() as executor:
            result = f(X)
        assert executor.stats().completed > 0
        assert_same_bits(result, X + X)
    with executor.activate(), pytest.raises(ae.ExecutorClosedError):
        f(X)


def test_own_ops_run_at_each_call_even_if_unused(function, any_mode):
    seen = []

    @ae.op(infer=lambda x, *, scale: (x, x), outputs=("a", "b"), pure=True)
    def both(x, *, scale):
        return x * scale, -x

    async def later(x):
        return x + 1

    @function
    def f(x):
        with ae.device("CPU:0"):
            ae.submit(lambda x: seen.append((x[0, 0], ae.current_device())) or 0, x)
        a, b = both(x, scale=2)
        return ae.submit(later, a + b)

    assert_same_bits(f(X), X * 2 + -X + 1)
    f(X + 1)
    ae.sync.drain()
    assert sorted(seen) == [(-1, any_mode.devices[0].name), (0, any_mode.devices[0].name)]


def test_an_error_names_its_line_and_fails_only_what_depends_on_it(function):
    def code(x, index):
        return x[index] + 1, x * 2

    bad, good = function(code)(X, np.array([9]))
    with pytest.raises(IndexError) as caught:
        bad.resolve()
    assert f"{__file__}:{code.__code__.co_firstlineno + 1}" in caught.value.__notes__[0]
    assert_same_bits(good, X * 2)
    bad, good = function(lambda x, y: (x + 1, y + 1))(bad, good)
    assert_same_bits(good, X * 2 + 1)
    with pytest.raises(IndexError):
        bad.resolve()


def test_blocking_execution_raises_at_the_call(function, use_executor):
    use_executor(execution="blocking")

    @function
    def f(x):
        ae.submit(lambda x: 1 // 0, x)

    with pytest.raises(ZeroDivisionError):
        f(X)


def test_the_errstate_of_the_call_and_of_the_function_both_apply(function):
    @function
    def f(x):
        with np.errstate(divide="ignore"):
            return 1 / x, np.sqrt(x - 1)

    plain = function(lambda x: 1 / x)
    for mode in ("ignore", "raise") * 2:
        with np.errstate(all=mode):
            inverse, *others = *f(np.zeros(2)), plain(np.zeros(2))
        assert_same_bits(inverse, np.full(2, np.inf))
        for handle in others:
            assert isinstance(handle.future().exception(30), FloatingPointError) == (mode == "raise")


@needs_prompt_frees
def test_a_trace_keeps_no_argument_or_result(function, no_gc):
    f = function(lambda x: x + 1)
    x = ae.asarray(X)
    result = f(x)
    ae.sync.drain()
    arrays = [weakref.ref(handle.resolve().base.base) for handle in (x, result)]
    del x, result
    ae.current_executor().stats()
    assert [array() for array in arrays] == [None, None]


def test_a_nested_function_joins_the_outer_trace(function):
    inner = function(lambda x: (np.sin(x), x[0]))

    def code(x, inner):
        own = x + 1
        sine, row = inner(own)
        row[0] = 0
        return sine + own

    outer = function(lambda x: code(x, inner))
    assert_same_bits(outer(X), code(X, inner.__wrapped__))
    assert "sin" in {node.op for node in outer.graph(X)}


VIEWS = {
    "itself": lambda x: x,
    "slice": lambda x: x[1:],
    "row": lambda x: x[1],
    "transpose": lambda x: x.T,
    "reversed columns": lambda x: x[:, ::-1][:1],
    "reshape": lambda x: x.reshape(-1),
    "reshape that copies": lambda x: x.T.reshape(-1),
    "computed row": lambda x: x[x[:, 0].argmax()],
    "element": lambda x: x[1, 1],
}
each_view = pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)


@each_view
@pytest.mark.parametrize("is_pending", [False, True])
def test_a_view_as_an_argument(function, stall, view, is_pending):
    double = function(lambda x: x * 2)
    results = [double(view(stall(x) if is_pending else ae.asarray(x))) for x in (X, X + 1)]
    stall.release()
    for result, x in zip(results, (X, X + 1), strict=True):
        assert_same_bits(result, view(x) * 2)


@each_view
@pytest.mark.parametrize("base", ["argument", "view of an argument", "captured", "another result", "constant"])
def test_results_share_memory_as_in_numpy(function, any_mode, view, base):
    def outcomes(decorate, asarray):
        captured = asarray(X.copy())

        @decorate
        def f(x):
            own = x + 1 if base == "another result" else asarray(X.copy())
            source = {"argument": x, "view of an argument": x, "captured": captured}.get(base, own)
            return source, view(source)

        for _ in range(2):
            whole = asarray(np.vstack([X, X]) if base == "view of an argument" else X.copy())
            source, part = f(whole[:2] if base == "view of an argument" else whole)
            part += 10
            source *= 2
            yield from (np.array(array) for array in (whole, captured, source, part))

    for result, expected in zip(outcomes(function, ae.asarray), outcomes(lambda f: f, np.asarray), strict=True):
        assert_same_bits(result, expected)


@pytest.mark.parametrize("view", ["itself", "slice", "transpose", "reshape", "computed row"])
def test_a_write_that_would_not_reach_a_numpy_argument_raises(function, view):
    result = function(VIEWS[view])(X)
    with pytest.raises(ValueError, match="read-only"):
        result[...] = 0
    assert_same_bits(result, VIEWS[view](X))


def test_a_new_array_among_the_results_can_be_written(function):
    f = function(lambda x: (x + 0, (x + 0).T, np.ones(2)))
    for _ in range(2):
        for result, expected in zip(f(X), (X, X.T, np.ones(2)), strict=True):
            result += 1
            assert_same_bits(result, expected + 1)


def test_a_move_to_a_variables_executor_does_not_run_the_code_again(function, make_executor):
    with make_executor([Emulated()]).activate():
        theirs = ae.Variable(np.ones(3), device="GPU:0")
    runs = []

    @function
    def f(x):
        runs.append(1)
        y = ae.cond(x.sum() > 1, lambda: x, lambda: x * 2)[0]
        return ae.cond(y[0] > 0, lambda: y, lambda: y + 1 + theirs)

    assert_same_bits(f(X), X[0] * 2 + 1 + 1)
    assert runs == [1]


@dataclasses.dataclass
class Line:
    slope: object
    offset: object


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class State:
    turns: object
    line: Line


@dataclasses.dataclass
class Derived:
    value: object

    def __post_init__(self):
        self.twice = self.value * 2


def test_dataclasses_as_results_and_arguments(function):
    f = function(lambda x: (State(3, Line(x * 2, x + 1)), Derived(x), x.device))
    step = function(lambda line: Line(line.slope * 2, line.offset))
    for x in (X, X + 1):
        state, derived, device = f(x)
        assert (type(state), state.turns, type(state.line), device) == (State, 3, Line, derived.value.device)
        line = step(step(state.line))
        for result, expected in [(line.slope, x * 8), (line.offset, x + 1), (derived.twice, x * 2)]:
            assert_same_bits(result, expected)
    assert "line.slope" in step.graph(line)


def test_loops_and_branches_carry_dataclasses():
    def turn(state):
        line = ae.cond(state.turns == 1, lambda line: Line(line.offset, line.slope), lambda line: line, state.line)
        return State(state.turns + 1, Line(line.slope * 2, line.offset))

    last = ae.while_loop(lambda state: state.turns < 3, turn, State(0, Line(np.array([1, 2]), np.array([10, 20]))))
    assert (last.turns.item(), last.line.slope.tolist(), last.line.offset.tolist()) == (3, [40, 80], [2, 4])
    with pytest.raises(TypeError, match="must keep its form"):
        ae.while_loop(lambda line: line.slope < 3, lambda line: State(line.slope, line.offset), Line(0, 0))
    with pytest.raises(TypeError, match=r"state\.offset is int64"):
        ae.while_loop(lambda line: line.slope < 3, lambda line: Line(line.slope, 0.5), Line(0, 0))


def test_arguments_that_are_nested_without_end_are_refused_quickly(function):
    shared = deep = [X]
    for _ in range(200):
        deep = [deep]
    for _ in range(40):
        shared = [shared, shared]
    with pytest.raises(ValueError, match="nested 128 deep"):
        function(len)(deep)
    with pytest.raises(ValueError, match="may repeat"):
        function(len).graph(shared)


def is_positive_definite(matrix):
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def test_an_except_around_the_call_catches_an_error_that_the_data_decide(function, any_mode):
    inverse = function(lambda x: np.linalg.inv(x) * 2)
    for _ in range(2):
        try:
            result = inverse(np.ones((2, 2)))
        except np.linalg.LinAlgError:
            result = None
        assert result is None


@pytest.mark.parametrize("in_a_branch", [False, True])
def test_an_except_inside_never_gives_the_wrong_answer(function, any_mode, in_a_branch):
    f = function(
        lambda x: ae.cond(True, is_positive_definite, lambda x: False, x) if in_a_branch else is_positive_definite(x)
    )
    assert f(np.eye(2))
    with pytest.raises(np.linalg.LinAlgError):
        print(f(-np.eye(2)))


def test_a_handler_around_one_call_makes_no_later_call_wait(function, stall):
    f = function(lambda x: np.linalg.inv(x) * 2)
    with contextlib.suppress(np.linalg.LinAlgError):
        f(np.eye(2))
    result = f(stall(np.eye(2)))
    assert not result.done()
    stall.release()
    assert_same_bits(result, np.eye(2) * 2)
