"""The modules that pickles of version 0.1 name."""

import sys

from .._handle import creation
from . import variable


def register_old_modules() -> None:
    """Pickle imports ``asyncexec`` first, and then finds these without looking for their files."""
    for name, module in (("asyncexec._arrays.creation", creation), ("asyncexec._variables.variable", variable)):
        sys.modules[name] = module
        sys.modules[name.rpartition(".")[0]] = sys.modules[str(module.__package__)]
