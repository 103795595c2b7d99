"""The docs' Python blocks run, their links lead somewhere, and their list of the functions that wait is right."""

import re

import pytest
from numpy.testing.overrides import get_overridable_numpy_array_functions

from asyncexec._ops.table import OPS
from tests.support.processes import ROOT, run_python

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", list(filter(python_blocks, PAGES)), ids=lambda page: page.name)
def test_python_blocks_run(page, tmp_path, monkeypatch):
    """The blocks of one page share a namespace, and run in order."""
    script = tmp_path / "page.py"
    script.write_text("\n\n".join(python_blocks(page)), encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    result = run_python(script)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


def test_the_functions_listed_as_waiting_are_those_that_the_table_lacks():
    section = prose(ROOT / "docs" / "numpy.md").partition("## Functions that give no handle")[2].partition("#")[0]
    listed = set(re.findall(r"`(\w+)`", "".join(re.findall(r"^\|[^|]*\|(.*)", section, re.MULTILINE))))
    packages = ("numpy", "numpy.fft", "numpy.lib.scimath", "numpy.lib.stride_tricks", "numpy.linalg")
    table = {(getattr(function, "__module__", None), function.__name__) for function in OPS}
    overridable = {(function.__module__, function.__name__) for function in get_overridable_numpy_array_functions()}
    assert listed == {name for module, name in overridable - table if module in packages}
