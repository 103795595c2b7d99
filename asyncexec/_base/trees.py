"""The one walker of nested containers: tuples, lists, dicts, their subclasses, and dataclasses.

``find`` and ``replace`` look for objects of given classes. They visit a shared container once, so their time is in
proportion to the number of objects, and they allow cycles. ``map_with_paths`` visits every *position*, for callers to
whom the two entries of ``(x, x)`` differ. It refuses cycles, and sharing that would multiply its work.

No function changes the tree that it is given. Objects are classed by ``type``, since a handle passes ``isinstance``
for a NumPy array. ``is_leaf`` names the containers that a caller wants left closed.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterable
from types import MemberDescriptorType
from typing import Any

# How many containers may lie around an object that is to be replaced. NumPy allows 64 dimensions.
MAX_DEPTH = 128
# How many entries ``map_with_paths`` may visit again, because their container stands in several places.
MAX_REPEATS = 100_000

Kinds = type | tuple[type, ...]
IsLeaf = Callable[[Any], bool] | None
# The indices, keys and attributes that lead to a leaf.
Path = tuple[Any, ...]

_BUILT_IN = (tuple, list, dict)


class _Attribute(str):
    """A step of a path that names a dataclass's attribute, and not a dict's key."""

    __slots__ = ()


def is_container(cls: type) -> bool:
    return issubclass(cls, _BUILT_IN) or hasattr(cls, "__dataclass_fields__")


def find(tree: Any, kinds: Kinds, is_leaf: IsLeaf = None) -> list[Any]:
    """The instances of ``kinds`` in ``tree``, each once, from left to right. Any depth is allowed."""
    found, seen, stack = [], {}, [tree]
    while stack:
        item = stack.pop()
        if id(item) in seen:
            continue
        seen[id(item)] = item
        if issubclass(type(item), kinds):
            found.append(item)
        elif _opens(item, is_leaf):
            entries = _entries(item)
            wanted = {cls for cls in set(map(type, entries)) if issubclass(cls, kinds) or is_container(cls)}
            if wanted:  # else a long list of numbers has been passed over at C's speed
                stack += reversed([entry for entry in entries if type(entry) in wanted])
    return found


def replace(tree: Any, kinds: Kinds, change: Callable[[Any], Any], is_leaf: IsLeaf = None) -> Any:
    """``tree`` with ``change(item)`` in place of each instance of ``kinds``, from left to right.

    ``change`` is called once for each object, and what was shared stays shared. A container with nothing to replace in
    it stays the same object, however deep it is.

    Raises:
        ValueError: An instance lies in more than ``MAX_DEPTH`` containers.
    """
    if issubclass(type(tree), kinds):
        return change(tree)
    if not _opens(tree, is_leaf):
        return tree
    return _Replacement(kinds, change, _holders(tree, kinds, is_leaf)).of(tree, 0)


def map_with_paths(change: Callable[[Path, Any], Any], tree: Any, is_leaf: IsLeaf = None) -> Any:
    """New containers of the same types, with ``change(path, leaf)`` at each position, from left to right.

    Raises:
        ValueError: The tree is deeper than ``MAX_DEPTH``, holds itself, or repeats more than ``MAX_REPEATS`` entries.
    """
    return _Mapping(change, is_leaf).of(tree, ())


def leaves_by_path(tree: Any, is_leaf: IsLeaf = None) -> dict[Path, Any]:
    found: dict[Path, Any] = {}
    _Mapping(found.__setitem__, is_leaf, builds=False).of(tree, ())
    return found


def label(name: str, path: Path) -> str:
    """The expression that gives the leaf at ``path`` of a tree called ``name``, as in ``state[0].weights``."""
    return name + "".join(f".{key}" if type(key) is _Attribute else f"[{key!r}]" for key in path)


def attributes_of(record: Any) -> dict[str, Any]:
    """What a dataclass stores, fields or not. No property runs, since one may load its value from a database."""
    cls = type(record)
    slots = (name for name in cls.__dataclass_fields__ if type(getattr(cls, name, None)) is MemberDescriptorType)
    return {name: getattr(record, name) for name in slots if hasattr(record, name)} | getattr(record, "__dict__", {})


def too_deep() -> ValueError:
    return ValueError(f"tuples, lists, dicts and dataclasses may be nested {MAX_DEPTH} deep, and these go deeper")


class _Replacement:
    def __init__(self, kinds: Kinds, change: Callable[[Any], Any], holders: set[int]) -> None:
        self._kinds, self._change, self._holders = kinds, change, holders
        self._made: dict[int, Any] = {}

    def of(self, item: Any, depth: int) -> Any:
        key, made = id(item), self._made
        if key in made:
            return made[key]
        if issubclass(type(item), self._kinds):
            return made.setdefault(key, self._change(item))
        if key not in self._holders:
            return item
        if depth == MAX_DEPTH:
            raise too_deep()
        if issubclass(type(item), tuple):
            return made.setdefault(key, _tuple_like(item, [self.of(entry, depth + 1) for entry in item]))
        twin = made[key] = copy.copy(item)  # known before its entries, which may lead back to it
        for step, entry in _steps(item):
            if (new := self.of(entry, depth + 1)) is not entry:
                _set(twin, step, new)
        return twin


class _Mapping:
    def __init__(self, change: Callable[[Path, Any], Any], is_leaf: IsLeaf, builds: bool = True) -> None:
        self._change, self._is_leaf, self._builds = change, is_leaf, builds
        self._seen: set[int] = set()
        self._repeats = 0

    def of(self, item: Any, path: Path) -> Any:
        if not _opens(item, self._is_leaf):
            return self._change(path, item)
        if len(path) == MAX_DEPTH:
            raise too_deep()
        steps = _steps(item)
        if id(item) in self._seen:
            self._repeats += len(steps)
            if self._repeats > MAX_REPEATS:
                raise ValueError(f"shared containers may repeat {MAX_REPEATS:,} entries, and these repeat more")
        self._seen.add(id(item))
        entries = [self.of(entry, (*path, step)) for step, entry in steps]
        if not self._builds:
            return None
        if type(item) is list:
            return entries
        if issubclass(type(item), tuple):
            return _tuple_like(item, entries)
        twin = copy.copy(item)  # a constructor would check or convert what may be only a stand-in
        for (step, _), entry in zip(steps, entries, strict=True):
            _set(twin, step, entry)
        return twin


def _opens(item: Any, is_leaf: IsLeaf) -> bool:
    return is_container(type(item)) and not (is_leaf is not None and is_leaf(item))


def _entries(container: Any) -> Collection[Any]:
    entries: Collection[Any] = container
    if issubclass(type(container), dict):
        entries = container.values()
    elif not issubclass(type(container), _BUILT_IN):
        entries = attributes_of(container).values()
    return entries


def _steps(container: Any) -> list[tuple[Any, Any]]:
    """Each entry, after the index, key or attribute that leads to it."""
    if issubclass(type(container), dict):
        return list(container.items())
    if issubclass(type(container), _BUILT_IN):
        return list(enumerate(container))
    return [(_Attribute(name), entry) for name, entry in attributes_of(container).items()]


def _set(container: Any, step: Any, entry: Any) -> None:
    if type(step) is _Attribute:
        object.__setattr__(container, str(step), entry)  # the dataclass may be frozen
    else:
        container[step] = entry


def _tuple_like(model: tuple[Any, ...], entries: Iterable[Any]) -> tuple[Any, ...]:
    twin = tuple.__new__(type(model), entries)  # a subclass's own constructor may take anything
    if hasattr(model, "__dict__"):
        vars(twin).update(vars(model))
    return twin


def _holders(root: Any, kinds: Kinds, is_leaf: IsLeaf) -> set[int]:
    """The ids of the containers from which an instance of ``kinds`` can be reached, even through a cycle."""
    parents: dict[int, list[int]] = {id(root): []}
    found, containers = [], [root]
    for container in containers:  # grows as it goes
        entries, nested = _entries(container), set()
        for cls in set(map(type, entries)):  # a long list of numbers is passed over at C's speed
            if issubclass(cls, kinds):
                found.append(id(container))
            elif is_container(cls):
                nested.add(cls)
        for entry in entries if nested else ():
            if type(entry) in nested and not (is_leaf is not None and is_leaf(entry)):
                if id(entry) not in parents:
                    containers.append(entry)
                parents.setdefault(id(entry), []).append(id(container))
    holders = set()
    while found:
        if (key := found.pop()) not in holders:
            holders.add(key)
            found += parents[key]
    return holders
