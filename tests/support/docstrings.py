"""Running the examples in NumPy's docstrings twice, with ``np`` bound to NumPy and to ``asyncexec.numpy``.

``python -m tests.support.docstrings`` prints every statement whose outcome differs.
"""

import ast
import contextlib
import doctest
import io
import re
import tempfile
import warnings
from typing import NamedTuple

import numpy as np

import asyncexec as ae
import asyncexec.numpy as anp
from tests.support.checks import assert_same_bits
from tests.support.imports import builtins_with_numpy_as

# Plots and timings; the clock, entropy and addresses; memory whose contents NumPy leaves open; long Python loops.
UNREPEATABLE = re.compile(
    r"plt\b|matplotlib|timeit"
    r"|'now'|'today'|(PCG64|SeedSequence)\(\)|mk[sd]temp|ctypes|__array_interface__|\bid\(|seterrcall"
    r"|\bempty|np\.(nd|rec)array\(|overwrite_input"
    r"|range\(500\)|(?<![.\w])sum\(|random\(\(10000, 100\)\)"
)
ONLY_LOOKS = re.compile(r"[^=]*\.(flags|base|strides)\b[^=]*$")
# These take minutes, print reports, or change the process for good.
LEFT_OUT = {
    "shares_memory",
    "info",
    "show_config",
    "show_runtime",
    "test",
    "get_include",
    "seterrcall",
    "setbufsize",
    "ndarray",
}


class Difference(NamedTuple):
    owner: str
    statement: str
    is_loud: bool  # an error or a warning
    detail: str


def documented():
    """Each name with the statements of its examples."""
    owners = {"": np, "linalg.": np.linalg, "fft.": np.fft, "random.": np.random, "emath.": np.emath}
    owners |= {"random.Generator.": np.random.Generator, "ndarray.": np.ndarray}
    for prefix, owner in owners.items():
        for name in sorted(getattr(owner, "__all__", None) or dir(owner)):
            item = getattr(owner, name)
            if name[0] != "_" and name not in LEFT_OUT and not isinstance(item, type(np) | int | float | str | dict):
                with contextlib.suppress(ValueError):  # badly indented
                    if examples := doctest.DocTestParser().get_examples(item.__doc__ or ""):
                        yield prefix + name, [example.source for example in examples]


class Side:
    def __init__(self, module):
        self.names = {"np": module, "__builtins__": builtins_with_numpy_as(module)}
        self.legacy_state = np.random.RandomState(0).get_state()

    def run(self, source):
        """The statement's value or error, and its warnings' classes."""
        source = source.replace("default_rng()", "default_rng(0)")
        np.random.set_state(self.legacy_state)
        with warnings.catch_warnings(record=True) as caught, contextlib.redirect_stdout(io.StringIO()) as printed:
            warnings.simplefilter("always")
            try:
                tree = ast.parse(source)
                is_expression = len(tree.body) == 1 and isinstance(tree.body[0], ast.Expr)
                outcome = plain((eval if is_expression else exec)(source, self.names))
                self.variables = {name: plain(item) for name, item in self.names.items() if name[0] != "_"}
            except Exception as error:
                outcome = error
        self.legacy_state = np.random.get_state()
        return outcome, printed.getvalue(), {item.category for item in caught}


def plain(item):
    if isinstance(item, ae.Handle):
        return item.resolve()
    if type(item) is np.ndarray and item.dtype == object and item.ndim:
        return plain(item.tolist())
    return [plain(entry) for entry in item] if isinstance(item, list | tuple) else item


def assert_alike(actual, expected):
    """Values only: of other objects, such as iterators, nothing can be told."""
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_alike(*pair)
    elif isinstance(expected, np.ndarray | np.generic | int | float | complex | str | bytes | type(None)):
        if np.asarray(expected).dtype.kind in "USOV":
            assert repr(np.asarray(actual).tolist()) == repr(np.asarray(expected).tolist()), (actual, expected)
        else:
            assert_same_bits(actual, expected)


def compare(owner, statements):
    """For each statement a Difference or None. It stops where a difference may have changed the variables."""
    ours, theirs = Side(anp), Side(np)
    has_warned = False
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), np.printoptions(), np.errstate():
        for source in statements:
            if UNREPEATABLE.search(source):
                continue
            settings = np.geterr()
            expected, their_text, their_warnings = theirs.run(source)
            np.seterr(**settings)
            actual, our_text, our_warnings = ours.run(source)
            has_warned |= bool(our_warnings - their_warnings)
            if isinstance(expected, Exception) or isinstance(actual, Exception):
                if not (isinstance(expected, Exception) and isinstance(actual, Exception)):
                    yield Difference(owner, source, isinstance(actual, Exception), f"{actual!r} for {expected!r}")
                    if not ONLY_LOOKS.match(source):
                        return
                else:
                    yield None
                continue
            try:
                assert_alike(actual, expected)
                for name, item in theirs.variables.items():
                    assert_alike(ours.variables[name], item)
                assert our_text == their_text or "<Handle" in our_text, (our_text, their_text)
            except (AssertionError, TypeError, ValueError) as error:
                yield Difference(owner, source, has_warned, " ".join(str(error).split()))
                return
            yield None


def compare_all():
    return [outcome for owner, statements in documented() for outcome in compare(owner, statements)]


if __name__ == "__main__":
    outcomes = compare_all()
    for difference in filter(None, outcomes):
        print("loud  " if difference.is_loud else "SILENT", difference.owner, difference.statement.strip(), sep=" | ")
        print("      ", difference.detail[:200])
    print(len(outcomes), "statements compared,", sum(map(bool, outcomes)), "differ")
