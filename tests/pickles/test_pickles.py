"""Pickles that a release wrote load in every later one."""

import pickle
from pathlib import Path

import numpy as np

import asyncexec as ae
from tests.support.checks import assert_same_bits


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
