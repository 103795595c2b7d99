"""The docs' Python blocks run, their links lead somewhere, and their list of functions is the op table's."""

import re

import pytest

from asyncexec._array.table import FUNCTIONS
from tests.support.processes import ROOT, run_python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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


def test_the_listed_functions_are_those_of_the_table():
    sections = re.findall(r"^### (numpy\S*)\n([^#]*)", prose(ROOT / "docs" / "numpy.md"), re.MULTILINE)
    listed = {f"{module}.{name}" for module, text in sections for name in re.findall(r"`(\w+)`", text)}
    table = {f"{getattr(function, '__module__', 'numpy.ufunc')}.{function.__name__}" for function in FUNCTIONS}
    # NumPy never hands these two over, since they take no array.
    assert listed == table - {"numpy.fft.fftfreq", "numpy.fft.rfftfreq"}
