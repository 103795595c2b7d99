"""Every module of NumPy's can be imported under ``asyncexec.numpy``."""

import importlib

import pytest

from tests.support.processes import run_script

NAMES = """
    char ctypeslib dtypes exceptions lib lib.array_utils lib.format lib.mixins lib.npyio lib.recfunctions lib.scimath
    lib.stride_tricks ma ma.core ma.extras polynomial polynomial.chebyshev polynomial.polynomial random.bit_generator
    random.mtrand rec strings testing typing _core.multiarray
"""


@pytest.mark.parametrize("name", NAMES.split())
def test_a_module_is_numpys_own(name):
    module = importlib.import_module(f"asyncexec.numpy.{name}")
    assert module is importlib.import_module(f"numpy.{name}") and module.__spec__.name == f"numpy.{name}"


@pytest.mark.parametrize("name", ["absent", "lib.absent", "linalg.absent"])
def test_a_module_that_numpy_lacks_is_not_found(name):
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module(f"asyncexec.numpy.{name}")


def test_each_form_of_import_works_in_a_fresh_process():
    script = """
        from asyncexec.numpy.lib.stride_tricks import sliding_window_view
        from asyncexec.numpy.typing import NDArray
        from asyncexec.numpy.linalg import norm
        from asyncexec.numpy import matlib
        import asyncexec.numpy.polynomial.polynomial as poly
        import asyncexec.numpy.ma
        import asyncexec.numpy as np

        windows = sliding_window_view(np.arange(3), 2)
        print(windows.tolist(), type(norm(windows)).__name__, int(poly.polyval(2, [1, 1])), np.ma.masked)
    """
    assert run_script(script).stdout == "[[0, 1], [1, 2]] Handle 3 --\n"
