"""Every Python block in the docs runs. The blocks of one page share a namespace, and run in order."""

import re

import pytest

from tests.support.processes import ROOT, run_python

PAGES = [
    page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))] if "```python" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_python_blocks_run(page, tmp_path, monkeypatch):
    script = tmp_path / "page.py"
    script.write_text("\n\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)))
    monkeypatch.chdir(tmp_path)
    result = run_python(script)
    assert result.returncode == 0, result.stderr
