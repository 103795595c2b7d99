import pytest

from asyncexec.devices import ArrayApi, Cpu, Cuda, Emulated, dask_workers
from tests.support.backends import Rig, loopback_cluster, why_no_gpu


@pytest.fixture(scope="package")
def client():
    pytest.importorskip("distributed")
    with loopback_cluster() as client:
        yield client


@pytest.fixture
def make_rig(request, use_executor):
    def backends(name):
        match name:
            case "cpu":
                return [Cpu(1), Cpu(1)]
            case "emulated":
                return [Emulated(), Emulated()]
            case "strict":
                xp = pytest.importorskip("array_api_strict")
                return [ArrayApi(xp, xp.Device("device1")), ArrayApi(xp, xp.Device("device2"))]
            case "torch" | "torch_cuda":
                pytest.importorskip("array_api_compat")
                torch = pytest.importorskip("torch")
                if name == "torch_cuda" and not torch.cuda.is_available():
                    pytest.skip("PyTorch finds no GPU")
                return [ArrayApi(torch, "cpu" if name == "torch" else "cuda")] * 2
            case "cuda":
                if reason := why_no_gpu():
                    pytest.skip(reason)
                return [Cuda(), Cuda()]
            case "dask":
                return dask_workers(request.getfixturevalue("client"))

    def make(name, **options):
        return Rig(name, use_executor([Cpu(2), *backends(name)], **{"soft_placement": True, **options}))

    return make


@pytest.fixture(params=["cpu", "emulated", "strict", "torch", "torch_cuda", "cuda", "dask"])
def rig(request, make_rig):
    return make_rig(request.param)
