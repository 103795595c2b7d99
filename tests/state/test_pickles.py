"""Pickles that a release wrote load in every later one."""

import pickle
from pathlib import Path

import numpy as np

import asyncexec as ae
from tests.support.checks import assert_same_bits
from tests.support.processes import run_script


def load(name):
    return pickle.loads((Path(__file__).parent / name).read_bytes())


def test_a_handle_of_version_0_1_loads(executor):
    handle = load("handle_0_1.pickle")
    assert type(handle) is ae.Handle
    assert_same_bits(handle, np.arange(6, dtype="f4").reshape(2, 3).T)


def test_a_variable_of_version_0_1_loads(executor):
    variable = load("variable_0_1.pickle")
    assert type(variable) is ae.Variable
    assert_same_bits(variable.assign_add(1), np.array([2, 3, 4], "i2"))


def test_a_fresh_process_loads_them():
    paths = sorted(map(str, Path(__file__).parent.glob("*.pickle")))
    for path, name in zip(paths, ["Handle", "Variable"], strict=True):
        assert (
            run_script(f"import pickle; print(type(pickle.load(open({path!r}, 'rb'))).__name__)").stdout == name + "\n"
        )


def test_new_pickles_name_only_public_paths(executor):
    for item in (ae.asarray([1.0]), ae.Variable([1.0])):
        assert b"asyncexec._" not in pickle.dumps(item)
