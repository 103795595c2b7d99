"""What a unit reads from Python's objects. Each read is a step, which every entry repeats and checks."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import native
from .values import NUMBERS, Array, Compound, Const, List, Object, Range, Walk

_SAMPLED_ITEMS = 64  # from each end of a list
_PLACES = {"attribute", "item", "contents"}
MAX_DEPTH = 4  # of containers
MAX_ITEM_FIELDS = 63  # each has a bit in a word


@dataclass(eq=False)
class Step:
    operation: str
    owner: int
    key: Any
    index: int
    item: Any
    type: Any = None  # None if it is only there to load others from, or is missing
    offset: int = 0
    tag: int = -1  # the offset of its variable's tag, if it is written


class Inputs:
    """The objects that it holds are examples: another entry may bring others of the same types."""

    def __init__(self, arguments: tuple[Any, ...], is_constant: Callable[[Any], bool], item_types: dict[Any, Any]):
        self.objects: list[Any] = [arguments]
        self.steps: dict[tuple[str, int, Any], Step] = {}
        self.same: set[tuple[int, int]] = set()
        self._is_constant, self._item_types = is_constant, item_types
        self._owners: dict[int, int] = {}  # an index for the id of each

    def _index_of(self, item: Any) -> int:
        self.objects.append(item)
        return len(self.objects) - 1

    def step(self, operation: str, owner: int, key: Any = None) -> Step:
        """Two routes to one owner must share their variables, or a write through one would not be seen by the other."""
        first = self._owners.setdefault(id(self.objects[owner]), owner)
        if first != owner:
            self.same.add((first, owner))
        if (operation, first, key) not in self.steps:
            item = self.peek(operation, first, key)
            self.steps[operation, first, key] = Step(operation, first, key, self._index_of(item), item)
        return self.steps[operation, first, key]

    def peek(self, operation: str, owner: int, key: Any, is_written: bool = False) -> Any:
        return native.load(native.LOADS.index(operation), self.objects[owner], key, is_written)

    def distinct(self) -> list[tuple[int, int]]:
        """The owners that must not turn out to share their variables."""
        return [
            (a.owner, b.owner)
            for a, b in itertools.combinations(self.steps.values(), 2)
            if max(a.tag, b.tag) >= 0 and a.key == b.key and {a.operation, b.operation} <= _PLACES
        ]

    def type_of(self, item: Any, origin: Any, depth: int = 0, is_in_list: bool = False) -> Any:
        """``origin`` names its place. In a list, an object that native code cannot hold gives None."""
        cls = type(item)
        if cls in (np.ndarray, int, range, tuple) and not native.is_native(item):
            pass
        elif cls in NUMBERS:
            return NUMBERS[cls]
        elif cls is np.ndarray:
            is_packed = item.strides[-1] == item.itemsize or is_in_list
            return Array(NUMBERS[item.dtype.type], item.ndim, item.flags.writeable, is_packed)
        elif cls is range:
            return Range()
        elif cls is native.Cursor and not is_in_list:
            parts = [self.type_of(part, (origin, at), depth) for at, part in enumerate(item.parts)]
            return Walk(native.WALK_KINDS[item.kind], tuple(parts))
        elif cls is tuple and depth < MAX_DEPTH:
            parts = [self.type_of(part, (origin, at), depth + 1, is_in_list) for at, part in enumerate(item)]
            return None if None in parts else Compound(tuple, tuple(parts))
        elif cls is list and depth < MAX_DEPTH:
            known, ends = self._item_types.setdefault(origin, {}), _SAMPLED_ITEMS >> 2 * depth
            for part in item[:ends] + item[-ends:]:
                kind = self.type_of(part, (origin, "item"), depth + 1, is_in_list=True)
                if kind is not None and len(kind.fields) <= MAX_ITEM_FIELDS:
                    known[kind] = None
            return List(origin)
        elif self._is_constant(item) and not (is_in_list and cls is str):
            return Const(item)
        return None if is_in_list else Object(self._index_of(item), cls)
