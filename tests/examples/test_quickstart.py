from tests.support.marks import needs_native_loops
from tests.support.processes import ROOT, run_python


@needs_native_loops
def test_the_quick_start_runs():
    result = run_python(ROOT / "docs/examples/quickstart.py")
    assert (result.returncode, result.stderr) == (0, "")
    assert "The same bits: True" in result.stdout
    assert "loop compiled" in result.stdout
