"""A function's text counts only if it is the code that runs."""

import ast
import importlib.util
import linecache
import warnings

import numpy as np
import pytest

import asyncexec as ae
from tests.support.marks import needs_native_loops

pytestmark = [needs_native_loops, pytest.mark.usefixtures("executor")]
TEXT = """import math
def total(a):
    "Caf\xe9"
    result = 0.0
    for item in a:
        result += math.sqrt(item) * 2
    return result
"""


def load(path):
    spec = importlib.util.spec_from_file_location("module", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        f"# coding: latin-1\n{TEXT}".encode("latin-1"),
        TEXT.replace("    ", "\t").rstrip().encode(),
        f"from __future__ import annotations\n\f\n{TEXT}".encode(),
    ],
    ids=["clean", "windows", "latin-1", "tabs", "form feed"],
)
def test_a_file_compiles_however_it_was_saved(tmp_path, data):
    (tmp_path / "module.py").write_bytes(data)
    total = ae.jit(load(tmp_path / "module.py").total, wait=True)
    assert total(np.full(5, 4.0)) == 20
    assert "loop compiled" in total.explain()


def test_a_file_that_was_edited_after_its_import_is_not_trusted(tmp_path):
    (tmp_path / "module.py").write_text(TEXT, "utf-8")
    module = load(tmp_path / "module.py")
    (tmp_path / "module.py").write_text(TEXT.replace("* 2", "* 3"), "utf-8")
    total = ae.jit(module.total, wait=True)
    assert total(np.full(5, 4.0)) == 20
    assert "is not the code that runs" in total.explain()


def test_a_notebook_cell_counts(monkeypatch):
    monkeypatch.setitem(linecache.cache, "<cell>", (len(TEXT), None, TEXT.splitlines(keepends=True), "<cell>"))
    names = {}
    for statement in ast.parse(TEXT).body:
        exec(compile(ast.Module([statement], []), "<cell>", "exec"), names)
    total = ae.jit(names["total"], wait=True)
    assert total(np.full(5, 4.0)) == 20
    assert "loop compiled" in total.explain()


def test_odd_syntax_is_not_warned_of_again(tmp_path):
    (tmp_path / "module.py").write_text(TEXT + "PATTERN = '\\d' is 1\n", "utf-8")
    with warnings.catch_warnings(action="ignore"):
        module = load(tmp_path / "module.py")
    with warnings.catch_warnings(record=True, action="always") as caught:
        total = ae.jit(module.total, wait=True)
        total(np.ones(3))
    assert not caught and "loop compiled" in total.explain()


def test_lambdas_on_one_line_are_told_apart():
    def apply(a, change):
        for i in range(len(a)):
            a[i] = change(a[i])
        return a.tolist()

    compiled, changes = ae.jit(apply, wait=True), [lambda x: x + 1, lambda x: x * 5, (lambda x: lambda x: -x)(0)]
    assert [compiled(np.ones(2), change) for change in changes] == [[2, 2], [5, 5], [-1, -1]]
    assert compiled.explain().endswith("loop compiled")
