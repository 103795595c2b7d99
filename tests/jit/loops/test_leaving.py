"""Native code leaves before what it cannot do, and Python goes on as if it had run everything."""

import ctypes
import itertools
import math
import mmap
import sys
import types

import numpy as np
import pytest

import asyncexec as ae
from tests.support.jit import explained
from tests.support.marks import needs_native_loops

pytestmark = [needs_native_loops, pytest.mark.usefixtures("executor")]
ROW = np.random.default_rng(2).normal(size=40)
CASES = []


def case(*arguments):
    return lambda function: CASES.append(pytest.param(function, arguments, id=function.__name__)) or function


@case(ROW)
def from_deep_inside_a_nest(a):
    seen = []
    for i in range(5):
        j = 0
        while j < 4:
            j += 1
            for k, item in enumerate(a[:6]):
                if (i + j + k) % 7 == 0:
                    seen.append(f"{i} {j} {k}")
                    if k == 3:
                        break
                    continue
                a[k] = item + 1
            else:
                seen.append(str(j) if i == 2 else j)
        else:
            seen.append(repr(i) if i == 3 else i)
    return seen, i, j, k


def spoil(a, state, i):
    a[i] = 5
    a[:3] += 1
    state.count += 1
    state.items.append(i)
    state.items[0] += 1
    return a[i + 1]


@case(ROW, types.SimpleNamespace(count=0, items=[0]))
def a_callees_writes_happen_once(a, state):
    for i in range(len(a)):
        a[0] += spoil(a, state, i)


@case(ROW)
def the_first_of_two_targets_is_written_once(a):
    total = 0.0
    try:
        for i in range(len(a)):
            total, a[i], a[i + 1] = total + 1, a[i] + 1, 2
    except IndexError:
        return total


@case(ROW, [])
def an_append_inside_an_expression_happens_once(a, out):
    for i in range(len(a)):
        a[i] = out.append(i) or a[i + 1]


def fill(a, value):
    for i in range(len(a)):
        a[i] += value


@case(np.zeros(70_000))
def a_callee_that_writes_more_than_the_log_holds(a):
    for turn in range(3):
        fill(a[: 70_000 if turn == 1 else 10], turn)


@case(ROW)
def a_variable_that_is_never_assigned_stays_unbound(a):
    for item in a:
        if item > 100:
            found = item
    return found


@case(ROW, [1.0] * 70 + ["2", None] + [3] * 70)
def an_item_of_another_type(a, items):
    for item in items:
        a[0] += item


@case(ROW)
def math_raises_its_own_errors(a):
    for item in a:
        a[0] = math.sqrt(item + 1.5)


@case(np.array([[[2.0, 1], [1, 2]], [[1, 2], [2, 4]]]))
def a_singular_matrix_raises_whatever_is_ignored(stack):
    with np.errstate(all="ignore"):
        for matrix in stack:
            matrix[...] = np.linalg.inv(matrix)


@case(np.arange(12.0))
def an_overlapping_vector_is_copied_as_numpy_does(a):
    for i in range(1, 3):
        a[: 6 * i : i] = a[:6]


@case(ROW, [1.0, math.nan, 2.0])
def a_nan_keeps_its_identity(a, items):
    marked, copied, count, last = [], [], 0, 0.0
    for item in a:
        marked.append(item if item > 0 else math.nan)
    for item in items:
        copied.append(item)
    for position in range(2):
        count, last = count + 1, items[position]
    return marked.count(math.nan), copied == items, last is items[1], count


def test_a_shared_dictionary_loses_no_write():
    def work(owner, entries):
        for _ in range(5):
            owner.x += 1
            entries["x"] *= 2
        return owner.x

    compiled = ae.jit(work, wait=True)
    assert compiled(types.SimpleNamespace(x=1), {"x": 1}) == 6
    owner = types.SimpleNamespace(x=1)
    assert compiled(owner, vars(owner)) == 94


def two_names(first, second, items, alias):
    for _ in range(5):
        first.value += 1
        second.value *= 2
        items.append(len(alias))


@pytest.mark.parametrize(("function", "arguments"), CASES)
def test_it_does_what_the_plain_function_does(function, arguments):
    assert "loop compiled" in (text := explained(function, *arguments)) or "too often" in text, text


@pytest.mark.parametrize("order", [(False, True), (True, False)])
def test_two_arguments_may_turn_out_to_be_one_object(order):
    for is_same in order:
        first, items = types.SimpleNamespace(value=1), []
        second, alias = (first, items) if is_same else (types.SimpleNamespace(value=1), [])
        assert "loop compiled" in explained(two_names, first, second, items, alias)


class Counted:
    def __init__(self):
        self.reads = 0

    def __repr__(self):
        return str(vars(self))

    @property
    def value(self):
        self.reads += 1
        return self.reads


class Rounding(Counted):
    value = 0

    def __setattr__(self, name, value):
        vars(self)[name] = round(value)


def test_an_attribute_that_runs_code_is_left_to_python():
    def read(owner):
        total = 0
        for _ in range(5):
            total += owner.value
        return total

    def write(owner):
        for _ in range(5):
            owner.value += 0.6

    assert "is no plain value" in explained(read, Counted())
    assert "runs code" in explained(write, Rounding())


def test_arrays_that_native_code_cannot_take_go_their_usual_way():
    def double(a):
        for i in range(len(a)):
            a[i] += a[i - 1]

    unaligned = np.zeros(81, np.uint8)[1:].view(float)
    for array in (ROW.astype(">f8"), ROW.astype("f2"), ROW.astype(object), np.ma.masked_less(ROW, 0), unaligned, ROW):
        explained(double, array)
    frozen = np.broadcast_to(1.0, 5)
    with pytest.raises(ValueError, match="read-only"):
        ae.jit(double, wait=True)(frozen)
    handle = ae.asarray(np.ones(4))
    ae.jit(double, wait=True)(handle)
    assert handle.tolist() == [2, 3, 4, 5]


def test_underflow_is_reported_if_the_user_asks():
    def shrink(a):
        for i in range(len(a)):
            a[i] *= 1e-300

    compiled = ae.jit(shrink, wait=True)
    compiled(np.full(5, 1e-300))
    with np.errstate(under="raise"), pytest.raises(FloatingPointError):
        compiled(np.full(5, 1e-300))


def guarded(count, at_end):
    """An array that touches a page which cannot be read or written."""
    size = mmap.PAGESIZE
    pages = mmap.mmap(-1, 3 * size)
    start = ctypes.addressof(ctypes.c_char.from_buffer(pages))
    for page in (0, 2):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(start + page * size), size, 0) == 0
    array = np.frombuffer(pages, float, count, 2 * size - 8 * count if at_end else size)
    array[:] = np.arange(count) + 1
    return array


def probe(a, low, high, step):
    total, picks = 0.0, np.array([low, high])
    for _ in range(2):
        part = a[low:high:step]
        part += part[::-1] * 0.5 + 1
        total += part.sum() + part @ part + np.dot(part, part) + np.sqrt(part[::-1].copy()).sum()
        a[low:high] = 1
        a[high] = a[low]
        total += a[picks].sum()
    return total


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize("count", [1, 5, 11])
def test_nothing_outside_an_array_is_touched(count, at_end):
    def outcome(function, array, *ends):
        try:
            return function(array, *ends), array.tolist()
        except IndexError:
            return array.tolist()

    compiled, array = ae.jit(probe, wait=True), guarded(count, at_end)
    ends = (-(2**63), -count - 1, -count, -1, 0, 1, count - 1, count, 2**63 - 1)
    for arguments in [(low, high, step) for low in ends for high in ends for step in (1, -1, 3, -4, 2**62)]:
        expected = outcome(probe, array.copy(), *arguments)
        assert outcome(compiled, array, *arguments) == expected
    assert "loop compiled" in compiled.explain()


def test_a_sum_follows_numpys_buffer_size():
    def sums(a):
        out = np.empty(8)
        for i in range(8):
            out[i] = a[i:, 1:].sum()
        return out

    a = np.random.default_rng(0).normal(size=(40, 40))
    usual = sums(a)
    assert "loop compiled" in explained(sums, a)
    with np.errstate():
        np.setbufsize(64)
        assert sums(a).tobytes() != usual.tobytes()
        assert ae.jit(sums, wait=True)(a).tobytes() == sums(a).tobytes()


@pytest.mark.parametrize("mistake", range(7))
def test_a_wrong_call_of_an_iterator_gets_pythons_own_message(mistake):
    def walk(mistake, items):
        if mistake == 0:
            for _ in reversed(enumerate(items, start=1)):
                pass
        elif mistake == 1:
            for _ in reversed(zip(items, reversed(items), strict=False)):
                pass
        elif mistake == 2:
            for _ in enumerate(items, np.ndindex(2)):
                pass
        elif mistake == 3:
            for _ in np.ndindex(itertools.product(*[(1,), (2,)])):
                pass
        elif mistake == 4:
            for _ in np.ndindex(*mistake):
                pass
        elif mistake == 5:
            for _ in itertools.product((1, 2), repeat=-1):
                pass
        else:
            for _ in zip(*np.ndindex(2), reversed(enumerate(items)), strict=True):
                pass

    with pytest.raises((TypeError, ValueError)) as expected:
        walk(mistake, [1, 2])
    with pytest.raises(expected.type) as got:
        ae.jit(walk, wait=True)(mistake, [1, 2])
    assert str(got.value) == str(expected.value)
