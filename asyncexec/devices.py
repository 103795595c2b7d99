"""The backends that an ``Executor`` can be given."""

from ._backends.cpu import Cpu
from ._backends.emulated import Emulated

__all__ = ["Cpu", "Emulated"]
