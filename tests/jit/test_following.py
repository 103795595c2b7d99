"""Calls are followed into the user's own code, so that one decorator is enough."""

import functools
import gc
import importlib

import numpy as np
import pytest

import asyncexec as ae
from asyncexec._jit.following import CallSite
from asyncexec._jit.uninterrupted import read_stacks
from tests.support.jit import explained
from tests.support.marks import needs_native_loops
from tests.support.processes import run_python

pytestmark = [needs_native_loops, pytest.mark.usefixtures("executor")]
TEXT = """
def total(a):
    result = 0
    for item in a:
        result += item
    return result
def entry(a):
    return total(a)
"""


def in_function(a, step=1):
    for i in range(len(a)):
        a[i] += step


class Owner:
    def __init__(self, a):
        for i in range(len(a)):
            a[i] += 2

    def method(self, a):
        for i in range(len(a)):
            a[i] += 3

    @classmethod
    def of_class(cls, a):
        for i in range(len(a)):
            a[i] += 4

    def __call__(self, a):
        for i in range(len(a)):
            a[i] += 5


def test_every_kind_of_call_is_followed():
    def work(a):
        def nested():
            for i in range(len(a)):
                a[i] *= 2

        owner = Owner(a)
        [functools.partial(in_function, step=k)(a) for k in range(2)]
        owner.method(a), Owner.of_class(a), owner(a), (lambda: nested())()

    assert explained(work, np.zeros(4)).count("loop compiled") == 6


def test_installed_packages_are_left_alone_but_for_the_functions_own(tmp_path, monkeypatch):
    folder = tmp_path / "site-packages" / "installed_for_jit"
    folder.mkdir(parents=True)
    (folder / "__init__.py").write_text(TEXT)
    monkeypatch.syspath_prepend(folder.parent)
    package = importlib.import_module(folder.name)
    assert "loop" not in explained(lambda a: package.entry(a), np.ones(3))
    compiled = ae.jit(package.entry, wait=True)
    assert compiled(np.ones(3)) == 3 and "loop compiled" in compiled.explain()


def test_a_callee_is_compiled_while_its_first_call_runs(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("""
import threading, time
import numpy as np
import asyncexec as ae

def watch(a):
    while "loop compiled" not in main.explain():
        time.sleep(0.01)
    a[1] = 1

@ae.jit
def main(a):
    threading.Thread(target=watch, args=(a,)).start()
    for _ in range(2):
        simulate(a)

def simulate(a):
    while not a[1]:
        a[0] += 1

main(np.zeros(2))
""")
    result = run_python(script)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_decorated_function_recurses_as_deep_as_it_did():
    @ae.jit
    def depth(n):
        return n and depth(n - 1) + 1

    assert depth(800) == 800


def test_short_calls_that_gain_nothing_are_soon_not_followed():
    def key(word):
        return word.lower()

    def count(words):
        return [key(word) for word in words]

    compiled = ae.jit(count, wait=True)
    [site] = [site for site in compiled._twin.sites if isinstance(site, CallSite)]
    # On a busy machine a trial can seem to have had long calls, and the sampler begins others.
    assert any(compiled(["A"] * 100) == ["a"] * 100 and not site.on for _ in range(50))


@needs_native_loops
def test_no_collection_starts_while_stacks_are_read():
    """One could let another thread pop the frame that is being read, which crashes Python 3.11."""
    phases, thresholds = [], gc.get_threshold()

    def note(phase, _):
        phases.append(phase)

    def descend(depth):
        if depth:
            return descend(depth - 1)
        before = len(phases)
        stacks = read_stacks(200)
        return len(phases) - before, max(map(len, stacks))

    gc.collect()
    gc.callbacks.append(note)
    gc.set_threshold(10)
    try:
        collections, frames = descend(150)
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(note)
    assert frames > 150 and collections <= 2  # one may start and stop just afterwards
    assert gc.isenabled()
