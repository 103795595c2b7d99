"""The tutorial's files work as the page says, in an empty folder."""

import re

import pytest

from tests.support.marks import needs_native_loops
from tests.support.processes import ROOT, run_python

PAGE = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r'^```python title="(.*?)"\n(.*?)^```', PAGE, re.DOTALL | re.MULTILINE))


@needs_native_loops
@pytest.mark.parametrize(
    ("arguments", "output"),
    [
        (["before.py"], "The caller gave up"),
        (["compiled.py"], r"Second call .* \[1000, 2000\]"),
        (["after.py"], "The caller gave up .*\nThe work stopped"),
        (["-m", "pytest", "-q"], "3 passed"),
    ],
)
def test_each_step_runs(tmp_path, monkeypatch, arguments, output):
    for name, code in FILES.items():
        (tmp_path / name).write_text(code, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    result = run_python(*arguments)
    assert result.returncode == 0 and re.search(output, result.stdout), result.stdout + result.stderr
