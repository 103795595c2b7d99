"""Every function of the op table gives NumPy's shape, dtype and bits without waiting, or NumPy's exception type."""

import collections
import os
import pkgutil

import numpy as np
import pytest

from asyncexec._ops import families
from asyncexec._ops.table import FAMILIES, OPS
from asyncexec.array_api import fft
from tests.support import sweeps
from tests.support.checks import assert_same_bits
from tests.support.grids import GRIDS

# NumPy never hands these over, since they take no array.
WITHOUT_ARRAYS = (np.fft.fftfreq, np.fft.rfftfreq)
# Operators and the methods of arrays have tests of their own.
FUNCTIONS = [
    function
    for function in OPS
    if getattr(function, "__objclass__", None) is not np.ndarray
    and getattr(function, "__module__", None) not in ("_operator", "builtins")
]


@pytest.mark.parametrize(
    "function", sorted(set(FUNCTIONS) - set(WITHOUT_ARRAYS), key=sweeps.name_of), ids=sweeps.name_of
)
def test_a_function_of_the_table(function, monkeypatch):
    assert function in GRIDS, "add a grid for it to tests/support/grids.py"
    monkeypatch.setattr(sweeps, "CALLS", int(os.environ.get("ASYNCEXEC_SWEEP_CALLS", 25)))
    for call, choices, options in GRIDS[function]:
        sweeps.sweep(call, *choices, **options)


@pytest.mark.parametrize("function", WITHOUT_ARRAYS, ids=sweeps.name_of)
def test_a_function_without_arrays(function, executor):
    for length in (1, 4, 7):
        assert_same_bits(getattr(fft, function.__name__)(length, d=0.5), function(length, d=0.5))


def test_every_family_is_listed_and_no_two_claim_one_entry():
    assert len(FAMILIES) == len(list(pkgutil.iter_modules(families.__path__)))
    claims = collections.Counter(key for family in FAMILIES for key in family.ops)
    assert [key for key, count in claims.items() if count > 1] == []
