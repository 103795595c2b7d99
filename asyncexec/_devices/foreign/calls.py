"""One NumPy call of a kernel, and the table of ways to make such calls on another library."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ..._base import trees
from ..._base.array_spec import DType
from .layout import Order, Resident
from .library import Library


class NumpyCall(NamedTuple):
    """What a translation may know besides the call's arguments."""

    library: Library
    function: Any
    dtypes: tuple[DType, ...]  # of NumPy's results
    order: Order | None  # of the first result, unless that is C order

    @property
    def xp(self) -> Any:
        return self.library.xp

    @property
    def dtype(self) -> DType:
        return self.dtypes[0]


# translation(call, *args, **kwargs) takes NumPy's arguments, with a Resident for each array. It raises if it cannot
# serve them, and touches no data. What it gives makes the call, and returns the library's array or arrays.
Compute = Callable[[], Any]
Translation = Callable[..., Compute]


class Table(dict[Any, Translation]):
    """Translations, by NumPy function."""

    def translates(self, *functions: Any) -> Callable[[Translation], Translation]:
        def register(translation: Translation) -> Translation:
            self.update(dict.fromkeys(functions, translation))
            return translation

        return register


def residents_in(item: Any) -> list[Resident]:
    """One for each position, since a call on the same array twice is planned as any other."""
    return [leaf for leaf in trees.leaves_by_path(item).values() if type(leaf) is Resident]
