"""cond and while_loop: results, errors and graphs."""

import collections

import numpy as np
import pytest

import asyncexec as ae
from tests.support.checks import assert_same_bits

X = np.linspace(1, 2, 4)

pytestmark = pytest.mark.usefixtures("executor")


@pytest.fixture(params=["outside", "inside"])
def where(request):
    """Decorates code, so that it runs outside a traced function or inside one."""
    return ae.function if request.param == "inside" else lambda code: code


def test_only_the_branch_taken_runs(any_mode, where):
    ran = []

    def branch(name, sign):
        return lambda x: (ae.submit(lambda: ran.append(name) or 0), x * sign)[1]

    f = where(lambda pred, x: ae.cond(pred, branch("true", 1), branch("false", -1), x))
    assert_same_bits(f(ae.asarray(True), X), X)
    ae.sync.drain()
    assert_same_bits(f(np.array(False), X), -X)
    ae.sync.drain()
    assert ran == ["true", "false"]


def test_neither_waits(stall, where):
    pending = stall(X)
    with ae.no_blocking():
        x = where(lambda x: ae.cond(x.sum() > 0, np.square, np.negative, x))(pending)
        y = where(lambda x: ae.while_loop(lambda x: x.sum() < 100, lambda x: x * 2, x))(x)
    assert y.shape == (4,) and not y.done()
    stall.release()
    assert_same_bits(y, X**2 * 16)


def test_a_failure_that_only_the_other_branch_needs_does_no_harm():
    failed = ae.asarray(X)[np.array([9, 9, 9, 9])]
    assert_same_bits(ae.cond(True, lambda x: x + 1, lambda x: failed, X), X + 1)
    with pytest.raises(IndexError):
        ae.cond(failed.sum() > 0, lambda: X, lambda: X).resolve()


def test_trees_whose_dicts_differ_in_order(where):
    f = where(lambda p: ae.cond(p, lambda: {"a": X, "b": (1, None)}, lambda: {"b": (2, None), "a": -X}))
    result = f(np.array(False))
    assert (result["a"].tolist(), result["b"][0].item(), result["b"][1]) == ((-X).tolist(), 2, None)
    state = ae.while_loop(lambda s: s["i"] < 3, lambda s: {"x": s["x"] * 2, "i": s["i"] + 1}, {"i": 0, "x": X})
    assert_same_bits(state["x"], X * 8)


@pytest.mark.parametrize("turns", [0, 1, 2000])
def test_a_loop_is_traced_twice_however_long_it_runs(any_mode, turns):
    traces = []

    def body(state):
        traces.append(1)
        count, x = state
        count += 1  # a scalar, so this rebinds as it does in NumPy
        return count, x + 1

    count, x = ae.while_loop(lambda state: state[0] < turns, body, (0, np.zeros(2)))
    assert (count.item(), x.tolist(), len(traces)) == (turns, [turns, turns], 2)


def test_a_loop_indexes_and_writes_with_its_counter(any_mode, where):
    def body(state):
        i, x = state
        x = x.copy()
        x[i] += x[i - 1]
        return i + 1, x

    x = ae.asarray(X)
    assert_same_bits(where(lambda x: ae.while_loop(lambda s: s[0] < 4, body, (1, x))[1])(x), np.cumsum(X))
    assert_same_bits(x, X)


def test_collatz_nests_a_branch_in_a_loop_in_a_loop(any_mode, where):
    def steps_of(n):
        def turn(s):
            return ae.cond(s[0] % 2 == 0, lambda n: n // 2, lambda n: 3 * n + 1, s[0]), s[1] + 1

        return ae.while_loop(lambda s: s[0] != 1, turn, (n, 0))[1]

    f = where(lambda top: ae.while_loop(lambda s: s[0] <= top, lambda s: (s[0] + 1, s[1] + steps_of(s[0])), (1, 0)))
    assert f(np.array(7))[1].item() == sum([0, 1, 7, 2, 5, 8, 16])


def test_variables_in_branches_bodies_and_tests(any_mode, where):
    tests, evens, step = ae.Variable(0), ae.Variable(0), ae.Variable(1)

    def goes_on(i):
        tests.assign_add(1)
        return i < 5

    def body(i):
        ae.cond(i % 2 == 0, lambda: evens.assign_add(1), evens.read)
        return i + step

    f = where(lambda: (ae.while_loop(goes_on, body, 0), evens.read())[1])
    first = f()
    step.assign(2)
    assert (first.item(), f().item(), int(tests)) == (3, 6, 6 + 4)


def test_variables_alone_may_be_the_state(any_mode, where):
    count, odds = ae.Variable(0), ae.Variable(0)

    def add_one(variable):
        variable.assign_add(1)

    def body(state):
        ae.cond(count % 2 == 1, add_one, lambda variable: None, odds)
        add_one(count)

    assert where(lambda: ae.while_loop(lambda state: count < 7, body, None))() is None
    assert (int(count), int(odds)) == (7, 3)


def test_a_failing_turn_ends_the_loop_and_earlier_assignments_stay(where):
    turns, table = ae.Variable(0), ae.asarray(np.arange(1, 4))
    body = lambda i: (turns.assign_add(1), table[i])[1]  # noqa: E731
    with pytest.raises(IndexError) as caught:
        where(lambda: ae.while_loop(lambda i: i < 10, body, 0))().resolve()
    assert f"{__file__}:{body.__code__.co_firstlineno}" in caught.value.__notes__[0]
    assert int(turns) == 4


def test_impure_ops_run_turn_by_turn(where):
    seen = []

    def body(i):
        ae.submit(lambda i: seen.append(int(i)) or 0, i)
        return i + 1

    where(lambda: ae.while_loop(lambda i: i < 50, body, 0))()
    ae.sync.drain()
    assert seen == list(range(50))


def test_predicates_and_results_that_the_data_decide():
    assert ae.while_loop(lambda i: ae.submit(lambda i: i < 3, i), lambda i: i + 1, 0).item() == 3
    assert_same_bits(ae.cond(False, lambda x: x, lambda x: x[x > 1.5], X), X[X > 1.5])
    with pytest.raises(TypeError, match=r"predicate of cond must be a boolean scalar, but it is bool\[2\]"):
        ae.cond(ae.submit(lambda: [True, False]), lambda: X, lambda: X).resolve()


@pytest.mark.parametrize(
    ("pred", "message"),
    [(X > 0, r"bool\[4\]\. Reduce"), (np.array([True]), r"bool\[1\]"), (1, r"int64\[\]\. Compare"), (None, "NoneType")],
)
def test_a_predicate_must_be_a_boolean_scalar(pred, message):
    with pytest.raises(TypeError, match=f"predicate of cond must be a boolean scalar.*{message}"):
        ae.cond(pred, lambda: X, lambda: X)
    with pytest.raises(TypeError, match=f"cond_fn must be a boolean scalar.*{message}"):
        ae.while_loop(lambda x: pred, lambda x: x, X)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda s: {"x": (s["x"][0][:2],)}, r"\['x'\]\[0\] is float64\[4\] and .*\['x'\]\[0\] is float64\[2\]"),
        (lambda s: {"x": (s["x"][0] > 0,)}, r"\['x'\]\[0\] is float64\[4\] and .*\['x'\]\[0\] is bool\[4\]"),
        (lambda s: {"x": list(s["x"])}, r"is \{'x': \(\*,\)\} and .* is \{'x': \[\*\]\}"),
        (lambda s: None, "is None"),
        (lambda s: {"x": ("text",)}, r"\['x'\]\[0\] must be an array or a number"),
    ],
)
def test_branches_and_states_that_differ_are_named(other, message):
    with pytest.raises(TypeError, match=message):
        ae.cond(True, lambda s: s, other, {"x": (X,)})
    with pytest.raises(TypeError, match=message):
        ae.while_loop(lambda s: False, other, {"x": (X,)})


def test_other_mistakes_are_named():
    with pytest.raises(TypeError, match=r"state is int64\[\] and body_fn\(\) is float64\[\]\. Give a scalar its dtype"):
        ae.while_loop(lambda s: s < 3, lambda s: s + 0.5, 0)
    with pytest.raises(TypeError, match=r"body_fn\(\) is float64\[\?\]"):
        ae.while_loop(lambda x: x.any(), lambda x: x[x > 1], X)
    with pytest.raises(TypeError, match="false_fn of cond must be a function"):
        ae.cond(True, abs, X, X)
    with pytest.raises(TypeError, match="body_fn of while_loop writes to an argument"):
        ae.while_loop(lambda x: x.any(), lambda x: x.__imul__(2), X)

    @ae.function
    def f(x):
        own = x + 1
        ae.cond(x.any(), lambda: own.__imul__(2), lambda: own)

    with pytest.raises(TypeError, match="true_fn of cond writes to an array that was made outside it"):
        f(X)


def test_a_branch_reads_a_view_that_a_write_has_outdated(where):
    def code(x):
        own = ae.asarray(x) + 0
        tail = own[2:]
        own += 1
        return ae.cond(own.any(), lambda: tail * 2, lambda: tail) + tail

    assert_same_bits(where(code)(X), (X[2:] + 1) * 2 + (X[2:] + 1))


def edges(graph):
    return collections.Counter((graph[source].op, node.op) for node in graph for source in node.inputs)


def test_the_graph_of_a_branch():
    graph = ae.function(lambda p, x: ae.cond(p, np.sin, np.cos, x)).graph(np.array(True), X)
    assert graph["Switch"].inputs == ("x", "p")
    assert edges(graph) == {
        ("Placeholder", "Switch"): 2,
        **{edge: 1 for op in ("sin", "cos") for edge in [("Switch", op), (op, "Merge")]},
        ("Merge", "_Retval"): 1,
    }


def test_the_graph_of_a_loop(executor):
    graph = ae.function(lambda x: ae.while_loop(np.any, np.sin, x)).graph(X)
    assert {node.name: node.inputs for node in graph} == {
        "x": (),
        "Enter": ("x",),
        "Merge": ("Enter", "NextIteration"),
        "any": ("Merge",),
        "LoopCond": ("any",),
        "Switch": ("Merge", "LoopCond"),
        "sin": ("Switch",),
        "NextIteration": ("sin",),
        "Exit": ("Switch",),
        "result": ("Exit",),
    }
    assert executor.stats().submitted == 0
