"""Released names cannot be taken back, so the docs and the package must agree on them. Each has a docstring."""

import doctest
import enum
import importlib.metadata
import inspect
import pkgutil
import re

import numpy as np
import pytest

import asyncexec as ae
from tests.support.processes import ROOT, run_script

INDEX = " ".join(re.findall(r"`([^`]+)`", (ROOT / "docs/api.md").read_text()))
MODULES = [ae, ae.sync, ae.devices, ae.asgi]
NOT_MADE_BY_USERS = (BaseException, enum.Enum, ae.Handle, ae.Op)
REFERENCE = re.findall(r"^::: (.*)", (ROOT / "docs/reference.md").read_text(), re.MULTILINE)


def public(obj):
    return {name for name in dir(obj) if not name.startswith("_")}


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_a_module_shows_only_what_the_index_names(module):
    assert public(module) - {"array_api", "asgi", "numpy"} == set(module.__all__)
    assert not {name for name in module.__all__ if not re.search(rf"\b{name}\b", INDEX)}


def test_a_class_shows_only_what_the_index_names(executor):
    instances = [executor, executor.devices[0], ae.Variable(1), ae.op(lambda x: x), ae.DeviceSpec()]
    instances += [ae.devices.Cpu(), ae.devices.Emulated(), ae.Graph(), ae.function(lambda: 0)]
    instances += [ae.request(), ae.sync.request(), ae.stream(iter, ()), ae.batched(list), ae.group()]
    names = set().union(*map(public, instances), public(ae.Handle) - public(np.ndarray))
    assert not {name for name in names if not re.search(rf"\b{name}\b", INDEX)}


def test_each_figure_of_stats_is_described(executor):
    stats = executor.stats()
    for figures in stats, *stats.devices.values():
        assert public(figures) == set(re.findall(r"^ +(\w+): ", figures.__doc__, re.MULTILINE))


def test_the_reference_has_every_public_name():
    paths = {f"{module.__name__}.{name}" for module in MODULES for name in module.__all__}
    assert paths - set(REFERENCE) == {"asyncexec.devices", "asyncexec.sync"}


def with_members(path):
    """The object, and if it is a class, the public methods and properties that it has from this package."""
    owner = pkgutil.resolve_name(path)
    yield path, owner
    for base in getattr(owner, "__mro__", ()):
        if base.__module__.startswith("asyncexec"):
            for name in public(base) & set(vars(base)) - set(inspect.get_annotations(base)):
                member = inspect.getattr_static(owner, name)
                if inspect.isroutine(member) or inspect.isdatadescriptor(member):
                    yield f"{path}.{name}", getattr(owner, name)


@pytest.mark.parametrize("path", REFERENCE)
def test_docstrings_describe_every_member_and_parameter(path):
    for name, item in with_members(path):
        assert item.__doc__, f"{name} has no docstring"
        is_made_by_users = inspect.isclass(item) and "._" not in name and not issubclass(item, NOT_MADE_BY_USERS)
        if (inspect.isroutine(item) or is_made_by_users) and "``numpy.ndarray." not in item.__doc__:
            described = set(re.findall(r"^ +\**(\w+):", item.__doc__, re.MULTILINE))
            assert set(inspect.signature(item).parameters) - {"self"} <= described, name


EXAMPLES = {name: item.__doc__ for path in REFERENCE for name, item in with_members(path) if ">>>" in str(item.__doc__)}


@pytest.mark.parametrize("name", sorted(EXAMPLES))
def test_the_examples_in_docstrings_are_right(name, executor):
    test = doctest.DocTestParser().get_doctest(EXAMPLES[name], {"__name__": "__main__"}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted and not failed


def test_the_version_is_the_installed_one():
    assert ae.__version__ == importlib.metadata.version("asyncexec")


def test_importing_starts_no_thread_and_loads_nothing_heavy():
    code = "import sys, threading, asyncexec; print(threading.active_count(), *sys.modules)"
    threads, *modules = run_script(code).stdout.split()
    assert threads == "1"
    assert not {"anyio", "cupy", "distributed", "scipy", "threadpoolctl", "torch", "trio"} & set(modules)
