"""What ``ae.jit`` gives can stand wherever the function stood."""

import copy
import functools
import inspect
import pickle
import sys
import traceback
import warnings

import numpy as np
import pytest

import asyncexec as ae
from tests.support.harness import assert_same_under_jit
from tests.support.marks import needs_native_loops

pytestmark = pytest.mark.usefixtures("executor")


@ae.jit
def scale(x: float, /, by: float = 2, *more: int, shift: float = 0, **options: int) -> float:
    """Its docstring."""
    return x * by + shift + sum(more) + len(options)


class Model:
    def __init__(self, count=3):
        self.__total = 0
        for turn in range(count):
            self.__total += turn

    @ae.jit(wait=True)
    def total(self):
        return self.__total, __class__.__name__

    @ae.jit
    @classmethod
    def name(cls):
        return cls.__name__

    @staticmethod
    @ae.jit
    def twice(x):
        return 2 * x

    def __call__(self, a):
        for i in range(len(a)):
            a[i] += self.__total
        return a


def test_it_keeps_the_signature_and_the_names():
    assert inspect.signature(scale) == inspect.signature(scale.__wrapped__)
    assert (scale.__name__, scale.__doc__, scale.__module__) == ("scale", "Its docstring.", __name__)
    assert scale(3, 4, 5, shift=1, self=0) == 19
    with pytest.raises(TypeError, match=r"scale\(\) missing 1 required"):
        scale()


def test_it_takes_methods_and_other_callables():
    assert (Model().total(), Model.total(Model(4))) == ((3, "Model"), (6, "Model"))
    assert (Model.name(), Model().twice(2)) == ("Model", 4)
    assert ae.jit(Model, wait=True)(5).total()[0] == 10
    assert ae.jit(Model(), wait=True)(np.zeros(2)).tolist() == [3, 3]
    assert ae.jit(functools.partial(scale, by=5))(2) == 10
    assert ae.jit(np.add)(1, 2) == 3


def test_a_generator_function_stays_one():
    @ae.jit(wait=True)
    def sums(rows):
        for row in rows:
            total = 0
            for item in row:
                total += item
            if (yield total):
                return

    assert inspect.isgeneratorfunction(sums)
    assert list(sums(np.arange(6).reshape(2, 3))) == [3, 12]
    values = sums(np.ones((5, 2)))
    assert next(values) == 2
    with pytest.raises(StopIteration):
        values.send(True)


def test_what_it_cannot_take_is_a_type_error_that_says_what_to_do():
    async def handler(): ...

    async def values():
        yield

    for function in (handler, values, functools.partial(handler)):
        with pytest.raises(TypeError, match="to_thread"):
            ae.jit(function)
    with pytest.raises(TypeError, match="not ndarray"):
        ae.jit(np.ones(2))


def test_it_can_be_pickled_and_copied():
    assert pickle.loads(pickle.dumps(scale)) is scale is copy.deepcopy(scale)
    data = pickle.dumps(ae.jit(functools.partial(np.add, 1)))
    assert pickle.loads(data)(2) == 3
    assert b"_jit" not in data


def test_a_function_that_is_changed_in_place_runs_its_new_code():
    def first(x=1):
        return x

    compiled = ae.jit(first)
    first.__defaults__ = (5,)
    assert compiled() == 5
    first.__code__ = (lambda x: -x).__code__
    assert compiled() == -5


def test_locals_are_the_originals_in_their_order():
    def work(a):
        for i in range(3):
            zero, row = i, a[i]
            also = row * 2
        return locals()

    def inside(a):
        for _item in a:
            names = sorted(locals())
        return names

    assert_same_under_jit(work, np.eye(3))
    assert_same_under_jit(inside, np.eye(3))


def test_nested_functions_and_classes_keep_their_names():
    def work():
        class Inner:
            def method(self): ...

        return Inner.__qualname__, Inner.method.__qualname__, [(lambda: 0).__qualname__ for _ in (x for x in "a")]

    assert_same_under_jit(work)


def test_a_loop_lets_go_of_its_iterator_when_python_would():
    def work():
        events = []

        def values():
            try:
                yield from range(5)
            finally:
                events.append("closed")

        for _ in range(2):
            for _ in enumerate(values()):
                break
            events.append("after")
        return events

    assert_same_under_jit(work)


def test_other_iterables_and_shadowed_built_ins_behave_as_ever():
    def work(a, enumerate):
        shared, growing, out = iter(a), [1], []
        for first, second in zip(shared, shared):  # noqa: B905
            out.append(first - second)
        for item in growing:
            if item < 9:
                growing.append(item + 1)
        for item in enumerate(a):
            out.append(item)
        for pair in zip(a, growing, strict=True):
            out.append(pair)
        return out

    assert_same_under_jit(work, np.arange(6.0), reversed)


def test_a_traceback_has_the_users_frames():
    def inner(a):
        for i in range(9):
            a[i] = 0

    def outer(a):
        return [inner(row) for row in a]

    def frames(function):
        with pytest.raises(IndexError) as caught:
            function(np.ones((2, 3)))
        found = traceback.extract_tb(caught.value.__traceback__)[1:]
        return [(each.name, each.lineno, each.colno, each.end_colno) for each in found if each.filename == __file__]

    assert frames(ae.jit(outer, wait=True)) == frames(outer)


@needs_native_loops
def test_it_adds_no_frame():
    def deprecated():
        warnings.warn("old", stacklevel=2)

    with pytest.warns(UserWarning) as caught:
        ae.jit(deprecated)()
    assert caught[0].filename == __file__


def test_a_debugger_sees_the_original():
    def work(a):
        for item in a:
            a[0] += item

    def lines(function):
        seen, previous = [], sys.gettrace()

        def trace(frame, event, _):
            if frame.f_code is work.__code__:
                seen.append((event, frame.f_lineno))
                return trace

        sys.settrace(trace)
        try:
            function(np.ones(3))
        finally:
            sys.settrace(previous)
        return seen

    assert lines(ae.jit(work, wait=True)) == lines(work) != []
