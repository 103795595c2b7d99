"""It reads bytecode, so this file must pass on every version of Python that the package supports."""

import asyncio
import contextlib
import functools
import os
import types
from contextlib import suppress

import pytest

from asyncexec._base import exception_handlers
from asyncexec._base.exception_handlers import is_caught, is_discarded

errors = types.SimpleNamespace(inner=types.SimpleNamespace(Missing=IndexError), both=(KeyError, IndexError))
INSTALLED = os.path.join(os.sep, "venv", "site-packages", "library.py")


def answers(source, question, filename="<program>"):
    """What ``question`` gives at each ``op()`` of a function's body, also once the interpreter has specialised it."""
    found = []
    own = {"question": question, "found": found}
    # The op's own frames do not count, so these must pass for the package's.
    own_file = exception_handlers.__file__
    exec(compile("def op(*args): found.append(question())", own_file, "exec"), own)
    names = {"op": own["op"], "errors": errors, "contextlib": contextlib, "suppress": suppress, "asyncio": asyncio}
    kind = "async def" if "await" in source or "async " in source else "def"
    body = "".join(f"    {line}\n" for line in source.split("\n"))
    exec(compile(f"{kind} program(given=IndexError):\n{body}", filename, "exec"), names)
    for _ in range(100):
        result = names["program"]()
        if kind != "def":
            with suppress(StopIteration):
                while True:
                    result.send(None)
    return set(found)


catches_index_error = functools.partial(is_caught, [IndexError])


CAUGHT = [
    "try: op()\nexcept IndexError: pass",
    "try: op()\nexcept LookupError as error: print(error)",
    "try: op()\nexcept Exception: pass",
    "try: op()\nexcept: pass",
    "try: op()\nexcept (KeyError, IndexError): pass",
    "try: op()\nexcept KeyError: pass\nexcept OSError as error: raise\nexcept IndexError: pass",
    "try: op()\nexcept KeyError: pass\nexcept: pass",
    "try: op()\nexcept errors.inner.Missing: pass",
    "try: op()\nexcept errors.both: pass",
    "try: op()\nexcept given: pass",
    "other = KeyError\ntry: op()\nexcept (other, given): pass",
    "try: op()\nexcept type(given()): pass",
    "try: op()\nexcept* IndexError: pass",
    "try: op()\nexcept* KeyError: pass\nexcept* IndexError: pass",
    "try: return op()\nexcept IndexError: pass\nfinally: given = None",
    "try:\n try: op()\n finally: given = None\nexcept IndexError: pass",
    "try:\n try: op()\n except KeyError: pass\nexcept IndexError: pass",
    "try:\n try: {}[0]\n except KeyError as error: op()\nexcept IndexError: pass",
    "try:\n with contextlib.nullcontext(): op()\nexcept IndexError: pass",
    "try: [op() for _ in 'a']\nexcept IndexError: pass",
    "try: list(op() for _ in 'a')\nexcept IndexError: pass",
    "try: sorted('a', key=lambda item: op())\nexcept IndexError: pass",
    "with suppress(IndexError): op()",
    "with contextlib.suppress(KeyError, errors.inner.Missing): op()",
    "with suppress(*errors.both): op()",
    "with contextlib.nullcontext(), suppress(given), contextlib.nullcontext() as other: op()",
    "quiet = suppress(IndexError)\nwith quiet: op()",
    "await asyncio.sleep(0)\ntry: op()\nexcept IndexError: await asyncio.sleep(0)",
    "try:\n"
    + " given = given\n" * 300
    + " op()\nexcept KeyError:\n"
    + " given = 1\n" * 300
    + "except IndexError: pass",
]
NOT_CAUGHT = [
    "op()",
    "try: op()\nexcept KeyError: pass",
    "try: op()\nexcept* KeyError: pass",
    "try: op()\nfinally: given = None",
    "try: op()\nfinally: print(end='')",
    "try: op()\nfinally:\n try: print(end='')\n except IndexError: pass",
    "try: print(end='')\nexcept IndexError: pass\nelse: op()",
    "try: {}[0]\nexcept LookupError: op()",
    "with suppress(KeyError): op()",
    "with suppress(): op()",
    "with contextlib.nullcontext(IndexError): op()",
    "with suppress(IndexError): pass\nop()",
    "try:\n op()\n await asyncio.sleep(0)\nexcept IndexError: pass",
    "try:\n async with contextlib.nullcontext(): op()\nexcept IndexError: pass",
    "with suppress(IndexError):\n op()\n await asyncio.sleep(0)",
]


@pytest.mark.parametrize("source", CAUGHT, ids=range(len(CAUGHT)))
def test_a_handler_that_would_catch_the_error_is_found(source):
    assert answers(source, catches_index_error) == {True}


@pytest.mark.parametrize("source", NOT_CAUGHT, ids=range(len(NOT_CAUGHT)))
def test_no_other_handler_counts(source):
    assert answers(source, catches_index_error) == {False}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("try: op()\nexcept Exception: pass", True),
        ("try: (lambda: op())()\nexcept Exception: pass", False),
        ("with suppress(BaseException): (lambda: op())()", False),
        ("try: (lambda: op())()\nexcept LookupError: pass", True),
    ],
)
def test_a_wide_handler_in_an_installed_package_counts_only_in_the_ops_own_function(source, expected):
    assert answers(source, catches_index_error, INSTALLED) == {expected}


def test_a_handler_around_the_event_loop_does_not_count():
    async def main():
        return is_caught([IndexError])

    with suppress(IndexError):
        assert not asyncio.run(main())


def test_reading_a_handler_runs_no_code_of_the_program():
    class Lazy:
        def __getattribute__(self, name):
            raise AssertionError(name)

    lazy = Lazy()
    try:
        assert is_caught([IndexError])
    except lazy.Error:
        pytest.fail("nothing was raised")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("op()", True),
        ("_ = op()", True),
        ("op() if given else None\nprint(end='')\nprint(end='')", True),
        ("unused = op()\nother = 1\nreturn other", True),
        ("(lambda: op())()", True),
        ("next(map(op, 'a'))", True),
        ("kept = op()\nreturn kept", False),
        ("kept = op(); other = given; return other, kept", False),
        ("kept = op()\ndel kept", False),
        ("kept = op()\nreturn lambda: kept", False),
        ("kept = op()\nreturn locals()", False),
        ("[].append(op())", False),
        ("errors.last = op()", False),
        ("return op()", False),
    ],
)
def test_a_result_that_nothing_reads_is_discarded(source, expected):
    assert answers(source, is_discarded) == {expected}
