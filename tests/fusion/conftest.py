import pytest

from asyncexec._fusion import compiler, program


@pytest.fixture
def native():
    if program.Kernel is None:
        pytest.skip("needs the compiled block loop")


@pytest.fixture
def jit(native, monkeypatch):
    """Programs ask for their code on their first run."""
    pytest.importorskip("llvmlite")
    monkeypatch.setattr(compiler, "WORK_TO_PAY", 0)
    monkeypatch.setattr(compiler, "RUNS_TO_RECUR", 0)
    yield
    compiler.COMPILER.wait()
