import pytest

from asyncexec._fusion import compiler, program


@pytest.fixture
def native():
    if program.Kernel is None:
        pytest.skip("needs the compiled block loop")


@pytest.fixture(params=["inner loops", "ufunc calls"])
def driver(request, monkeypatch):
    """Chooses how the programs that the test makes are run."""
    if request.param == "ufunc calls":
        monkeypatch.setattr(program, "Kernel", None)
        monkeypatch.setattr("asyncexec._fusion.ufunc_driver.BLOCK_BYTES", 2**15)
    else:
        request.getfixturevalue("native")
    return request.param


@pytest.fixture
def jit(native, monkeypatch):
    """Programs ask for their code on their first run."""
    pytest.importorskip("llvmlite")
    monkeypatch.setattr(compiler, "WORK_TO_PAY", 0)
    monkeypatch.setattr(compiler, "RUNS_TO_RECUR", 0)
    yield
    compiler.COMPILER.wait()
