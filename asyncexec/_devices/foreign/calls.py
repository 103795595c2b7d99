"""One NumPy call of a kernel, and the table of ways to make such calls on another library."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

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


def map_nested(change: Callable[[Any], Any], cls: type, item: Any) -> Any:
    """Change the instances of ``cls`` in nested tuples, lists and dicts."""
    if type(item) is cls:
        return change(item)
    if type(item) is tuple or type(item) is list:
        return type(item)([map_nested(change, cls, entry) for entry in item])
    if type(item) is dict:
        return {name: map_nested(change, cls, entry) for name, entry in item.items()}
    return item


def residents_in(item: Any) -> Iterator[Resident]:
    if type(item) is Resident:
        yield item
    elif type(item) in (tuple, list, dict):
        for entry in item.values() if type(item) is dict else item:
            yield from residents_in(entry)
