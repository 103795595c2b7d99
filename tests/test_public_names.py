"""Released names cannot be taken back, so the reference and the package must agree on them."""

import importlib.metadata
import re

import pytest

import asyncexec as ae
from tests.support.processes import ROOT, run_script

REFERENCE = " ".join(re.findall(r"`([^`]+)`", (ROOT / "docs/api.md").read_text()))


def public(obj):
    return {name for name in dir(obj) if not name.startswith("_")}


@pytest.mark.parametrize("module", [ae, ae.sync, ae.devices, ae.asgi], ids=lambda module: module.__name__)
def test_a_module_shows_only_what_the_reference_names(module):
    assert public(module) - {"array_api", "asgi", "numpy"} == set(module.__all__)
    assert not {name for name in module.__all__ if not re.search(rf"\b{name}\b", REFERENCE)}


def test_a_class_shows_only_what_the_reference_names(executor):
    instances = [executor, executor.devices[0], executor.stats(), ae.Variable(1), ae.op(lambda x: x), ae.DeviceSpec()]
    instances += [ae.devices.Cpu(), ae.devices.Emulated(), ae.Graph(), ae.function(lambda: 0)]
    instances += [ae.request(), ae.sync.request(), ae.stream(iter, ()), ae.batched(list), ae.group()]
    names = set().union(*map(public, instances))
    assert not {name for name in names if not re.search(rf"\b{name}\b", REFERENCE)}


def test_the_version_is_the_installed_one():
    assert ae.__version__ == importlib.metadata.version("asyncexec")


def test_importing_starts_no_thread_and_loads_nothing_heavy():
    code = "import sys, threading, asyncexec; print(threading.active_count(), *sys.modules)"
    threads, *modules = run_script(code).stdout.split()
    assert threads == "1"
    assert not {"anyio", "cupy", "distributed", "scipy", "threadpoolctl", "torch", "trio"} & set(modules)
