"""The one recipe that running its page only defines."""

import re

from tests.support.processes import ROOT, run_python


def test_the_recipe_for_pytest_asyncio_passes(tmp_path):
    section = (ROOT / "docs/recipes.md").read_text(encoding="utf-8").partition("## pytest-asyncio")[2]
    module = tmp_path / "test_recipe.py"
    module.write_text(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1], encoding="utf-8")
    result = run_python("-m", "pytest", "-q", "-p", "no:cacheprovider", module)
    assert "2 passed" in result.stdout, result.stdout
