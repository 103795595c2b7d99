"""A user's program passes both type checkers, and the stubs say what the functions take and give."""

import ast
import functools
import re
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import asyncexec as ae
from tests.support import stubs, sweeps
from tests.support.checks import assert_same_bits
from tests.support.grids import GRIDS
from tests.support.processes import ROOT, run_python

PROGRAM = Path(__file__).with_name("program.py")
FUNCTIONS = {
    f"{file}.{name}".removeprefix("__init__."): (file, name)
    for file, (ours, theirs) in stubs.MODULES.items()
    for name in theirs.__all__
    if getattr(ours, name) is not (original := getattr(theirs, name)) and callable(original) and original in GRIDS
}


def assert_succeeds(result):
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_program_runs():
    assert_succeeds(run_python(PROGRAM))


@pytest.mark.timeout(600)
def test_strict_mypy_accepts_the_program():
    pytest.importorskip("mypy")
    options = ["--config-file", ROOT / "pyproject.toml", "--follow-imports", "silent"]
    assert_succeeds(run_python("-m", "mypy", *options, PROGRAM, timeout=600, MYPYPATH=str(ROOT)))


def test_strict_pyright_accepts_the_program():
    pytest.importorskip("pyright")
    assert_succeeds(run_python("-m", "pyright", "-p", PROGRAM.parent, "--pythonpath", sys.executable))


@pytest.mark.parametrize("file", stubs.MODULES)
def test_the_stubs_have_the_names_and_signatures_of_the_functions(file):
    pytest.importorskip("ruff")
    text = (stubs.FOLDER / f"{file}.pyi").read_text()
    if f"for NumPy {stubs.VERSION}." not in text:
        pytest.skip("the stubs were written for another version of NumPy")
    assert text == stubs.stub(file), "run python -m tests.support.stubs"


@functools.cache
def definitions(file):
    return ast.parse((stubs.FOLDER / f"{file}.pyi").read_text()).body


def fits(result, annotation):
    if annotation.startswith("_t."):
        [record] = [each for each in definitions("_signatures") if getattr(each, "name", "") == annotation[3:]]
        return getattr(result, "_fields", None) == tuple(field.target.id for field in record.body)
    if match := re.fullmatch(r"(tuple|list)\[(.*)\]", annotation):
        entries = match[2].removesuffix(", ...").split(", ")
        if type(result).__name__ != match[1]:
            return False
        entries *= len(result) if len(entries) == 1 else 1
        return len(entries) == len(result) and all(map(fits, result, entries))
    return annotation == "Any" or (annotation == "Handle" and type(result) is ae.Handle)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_function_gives_what_its_stub_says_and_numpys_bits(executor, monkeypatch, function):
    file, name = FUNCTIONS[function]
    ours, theirs = (getattr(module, name) for module in stubs.MODULES[file])
    declared = [ast.unparse(each.returns) for each in definitions(file) if getattr(each, "name", "") == name]
    monkeypatch.setattr(sweeps, "CALLS", 6)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for args, kwargs, expected in sweeps.valid_calls(theirs, GRIDS[theirs]):
            handles, arrays = (sweeps.converted((args, kwargs), convert) for convert in (ae.asarray, np.copy))
            result = ours(*handles[0], **handles[1])
            assert any(fits(result, annotation) for annotation in declared), (result, declared)
            for pair in zip(sweeps.flat(ours(*arrays[0], **arrays[1])), sweeps.flat(expected), strict=True):
                assert_same_bits(*pair)
