"""What a program refuses, how a run is stopped and paused, and how a team shares it."""

import datetime
import functools
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from asyncexec._fusion import loops
from asyncexec._fusion.program import CAST, MAX_ROW, SUM, TRUNCATE, Control, Instruction, Program, Team, supports
from tests.fusion.special_values import KINDS, special_values
from tests.support.fused import Recording, assisted, messages, record, same_bits
from tests.support.processes import run_script

pytestmark = pytest.mark.usefixtures("native")
F8 = np.dtype(np.float64)
X = np.linspace(1, 2, 48).reshape(6, 8)
LARGE = np.linspace(1, 2, 2**20)


def start(formula, *arguments, out=None, **options):
    """The run, its output, and NumPy's result."""
    recording = record(formula, *arguments)
    expected = recording.values[-1]
    out = np.zeros(expected.shape, expected.dtype) if out is None else out
    domain = np.broadcast_shapes(*map(np.shape, arguments))
    return recording.program().run(domain, recording.inputs, [out], **options), out, expected


def row_sums(x):
    return np.sum(x, axis=-1, keepdims=True)


REFUSED = {
    "an empty domain": (np.sqrt, X[:0]),
    "a negative stride": (np.exp, X[:, ::-1]),
    "a number too large for float32": (lambda x: x * 1e300, X.astype(np.float32)),
    "a number too large for the integers compared": (lambda x: x < 300, X.astype(np.int8)),
    "an array of exponents": (np.power, X, X),
    "a sum in Fortran order": (row_sums, np.asfortranarray(X)),
    "a sum of strided rows": (row_sums, X[:, ::2]),
    "a sum of a vector": (row_sums, X[0]),
    "a sum of long rows": (row_sums, np.ones((2, MAX_ROW + 1))),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_could_change_bits_is_refused_untouched(case):
    run, out, _ = start(*REFUSED[case])
    assert run is None
    assert not out.any()


def test_an_output_must_be_writable_and_apart_from_itself():
    assert start(np.sqrt, X, out=np.broadcast_to(X.copy(), X.shape))[0] is None
    assert start(np.sqrt, X, out=np.lib.stride_tricks.as_strided(np.zeros(48), X.shape, (8, 8)))[0] is None


@pytest.mark.parametrize(
    ("function", "types", "dtype"),
    [
        (np.multiply, [np.dtype(complex)] * 2, np.dtype(complex)),
        (np.fmax, [F8, F8], F8),
        (np.add, [F8.newbyteorder(), F8], F8),
        (np.add, [F8, F8], np.dtype(np.float32)),
        (CAST, [F8], np.dtype(np.int32)),
        (SUM, [np.dtype(np.float32)], F8),
    ],
)
def test_instructions_that_cannot_keep_bits_are_not_supported(function, types, dtype):
    assert not supports(function, types, dtype)


def test_wrong_arguments_raise():
    program = Program([F8, float], [Instruction(np.add, (0, 1), F8)], [2])
    out = np.empty_like(X)
    for error, words, inputs, outputs in [
        (ValueError, "takes 2 inputs", [X], [out]),
        (TypeError, "input 0", [X.astype(np.float32), 1.0], [out]),
        (TypeError, "input 1", [X, 1], [out]),
        (ValueError, "does not broadcast", [X[:, :5], 1.0], [out]),
        (ValueError, "does not broadcast", [X[None], 1.0], [out]),
        (TypeError, "output 0", [X, 1.0], [out.astype(np.float32)]),
        (ValueError, "neither the shape", [X, 1.0], [out[:3]]),
        (ValueError, "its register has more", [X, 1.0], [out[:, :1]]),
    ]:
        with pytest.raises(error, match=words):
            program.run(X.shape, inputs, outputs)


CHANGED_NUMPYS = {
    "it raises": divmod,  # from C, as NumPy would: it does not take three arguments
    "it gives another capsule": lambda resolve, ufunc, dtypes: (dtypes, datetime.datetime_CAPI),
    "it gives no loop": lambda resolve, ufunc, dtypes: ufunc._resolve_dtypes_and_context(dtypes),
    "it gives a wrong loop": lambda resolve, ufunc, dtypes: resolve(np.add if ufunc is np.subtract else ufunc, dtypes),
}


@pytest.mark.parametrize("change", CHANGED_NUMPYS)
def test_a_numpy_whose_loops_cannot_be_reached_supports_no_ufunc(monkeypatch, change):
    monkeypatch.setattr(loops, "_resolve", functools.partial(CHANGED_NUMPYS[change], loops._resolve))
    monkeypatch.setattr(loops, "are_reachable", loops.are_reachable.__wrapped__)
    assert not supports(np.exp, [F8], F8)


def test_ops_are_left_to_a_numpy_whose_loops_cannot_be_reached():
    run_script("""
        import numpy as np
        import asyncexec as ae
        from asyncexec._fusion import direct, loops

        loops._resolve = None
        loops.are_reachable.cache_clear()
        assert direct.call_small(np.hypot, np.ones(3), np.ones(3)) is None
        for x in np.linspace(1, 2, 50_000), np.linspace(1, 2, 2_000_000):
            assert np.array_equal(np.exp(ae.asarray(x) * 2 + 1), np.exp(x * 2 + 1))
    """)


@pytest.mark.parametrize("gap", [1.0, 0.0, np.nan, 1e308])
@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("inner_zero", [False, True])
def test_what_lies_between_short_rows_is_neither_changed_nor_reported(gap, in_place, inner_zero):
    x = np.full((7, 90, 40), gap)
    inner = x[:, :, 1:-1]
    inner[...] = LARGE[: inner.size].reshape(inner.shape)
    inner[3, 50, 5] *= not inner_zero
    recording = record(lambda x: 1 / (x * 4.0) + x, inner)
    whole = x if in_place else x.copy()
    expected = x.copy()
    expected[:, :, 1:-1] = recording.values[-1]
    run = recording.program().run(inner.shape, recording.inputs, [whole[:, :, 1:-1]])
    assert same_bits(whole, expected)
    assert messages(run) == recording.messages
    assert bool(run.flags) == inner_zero


@pytest.mark.parametrize("shape", [(2**20,), (1024, 1024), (4, 2**18)])
def test_a_long_program_on_arrays_that_outgrow_the_cache(shape):
    def horner(x):
        return functools.reduce(lambda total, _: total * x + 0.5, range(6), x)

    _, out, expected = start(horner, LARGE.reshape(shape)[..., 1:])
    assert same_bits(out, expected)


@pytest.mark.parametrize("source", KINDS, ids=str)
def test_every_cast_on_special_values(source):
    values = np.tile(special_values(source), 9)
    for x, domain in (values, values.shape), (values[::2, None], (len(values[::2]), 3)):
        recording = Recording([x])
        registers = [register for dtype in KINDS if (register := recording.add(CAST, 0, dtype=dtype))]
        outputs = [np.empty(domain, recording.values[register].dtype) for register in registers]
        run = recording.program(registers).run(domain, [x], outputs)
        assert messages(run) == recording.messages
        for register, output in zip(registers, outputs, strict=True):
            assert same_bits(output, np.broadcast_to(recording.values[register], domain))


@pytest.mark.parametrize("source", ["f", "d"])
@pytest.mark.parametrize("target", "bBhHiIlL")
def test_a_truncation_gives_numpys_integers_or_raises(source, target):
    source, target, limits = np.dtype(source), np.dtype(target), np.iinfo(target)
    program = Program([source], [Instruction(TRUNCATE, (0,), target)], [1])
    edges = [edge + step for edge in (float(limits.min), float(limits.max), 0) for step in (-1, -0.9, 0, 0.9, 1)]
    fitting = 0
    for value in np.array([*edges, 99.5, np.nan, np.inf, -np.inf], source):
        x, out = np.full(70, value), np.empty(70, target)
        try:
            assert not program.run(x.shape, [x], [out]).flags
        except OverflowError:
            assert not 0 <= value < 128
        else:
            assert out.tolist() == [int(value)] * 70 == x.astype(target).tolist()
            fitting += 1
    assert fitting >= 5


def test_where_converts_signalling_nans_in_silence():
    x = special_values(np.dtype(np.float32))
    run, out, expected = start(np.where, x, x, np.ones(len(x)))
    assert same_bits(out, expected)
    assert not run.flags


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_arrays_whose_axes_are_all_in_another_order(order):
    x = LARGE[: 30 * 40 * 50].reshape(30, 40, 50).transpose(order)[1:, None, :, :-1]
    _, out, expected = start(lambda x, y: np.exp(x) * y + x, x, x[:1], out=np.zeros_like(x))
    assert same_bits(out, expected)


def test_a_stopped_control_starts_nothing():
    control = Control()
    control.stop()
    run, out, _ = start(np.sqrt, LARGE, control=control)
    assert (run.stopped, run.paused, run.wrote, out.any()) == (True, False, False, False)
    with pytest.raises(RuntimeError, match="only a paused run"):
        run.resume()


@pytest.mark.parametrize("request_", ["stop", "pause"])
def test_a_run_notices_its_control_part_way(request_):
    control = Control()
    run, out, expected = start(np.sqrt, LARGE, team=Team(2), control=control, notify=getattr(control, request_))
    assert (run.stopped, run.paused) == (request_ == "stop", request_ == "pause")
    assert np.count_nonzero(out) < out.size / 8
    while run.paused:
        run.resume()
    assert same_bits(out, expected) == (request_ == "pause")


def test_an_overlapping_write_that_stops_early_leaves_its_target_alone():
    x, control = LARGE.copy(), Control(pause_after=1e-9)
    run, _, _ = start(np.add, x[:-2], x[2:], out=x[1:-1], control=control)
    control.stop()
    run.resume()
    assert run.stopped
    assert not run.wrote
    assert same_bits(x, LARGE)


def test_a_woken_worker_can_do_all_of_a_run():
    team, out, seen = Team(2), np.zeros_like(LARGE), []

    def notify():
        with ThreadPoolExecutor(1) as worker:
            seen.extend([worker.submit(team.assist).result(), out.all()])

    _, _, expected = start(np.sqrt, LARGE, out=out, team=team, notify=notify)
    assert seen == [False, True]  # it left by itself, with everything done
    assert same_bits(out, expected)


def test_a_small_run_wakes_nobody():
    calls = []
    start(np.sqrt, X, team=Team(2), notify=lambda: calls.append(1))
    assert not calls


def test_an_error_from_notifying_withdraws_the_run():
    team, out = Team(2), np.zeros_like(LARGE)
    with pytest.raises(ZeroDivisionError):
        start(np.sqrt, LARGE, out=out, team=team, notify=lambda: 1 / 0)
    assert not team.assist()
    assert not out.any()


def test_a_recall_is_never_lost():
    team = Team(2, spin_seconds=1000)
    team.recall()
    assert team.assist()
    worker = threading.Thread(target=lambda: team.assist() and team.assist(), daemon=True)
    worker.start()
    while not team.assistants:
        pass
    team.recall()
    worker.join()
    assert not team.assistants


def test_many_leaders_share_one_program_and_one_team():
    program = record(lambda x, y: np.sqrt(x * y + x), X, X).program()

    def lead(number):
        x = LARGE[number : number + 70_000]
        for _ in range(10):
            out = np.zeros_like(x)
            program.run(x.shape, [x, x], [out], team)
            assert same_bits(out, np.sqrt(x * x + x))

    with assisted(4) as team, ThreadPoolExecutor(12) as leaders:
        list(leaders.map(lead, range(12)))
