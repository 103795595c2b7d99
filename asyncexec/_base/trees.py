"""The one walker of nested containers: tuples, lists, dicts, their subclasses, and dataclasses.

``find`` and ``replace`` look for objects of given classes. They visit a shared container once, so their time is in
proportion to the number of objects, and they allow cycles. ``fold`` visits every *position*, for callers to whom the
two entries of ``(x, x)`` differ. It refuses cycles, and sharing that would multiply its work. Code that
walks the nested lists of an array by itself, for speed, calls ``check_nest`` first.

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
# How many entries ``fold`` may visit again, because their container stands in several places.
MAX_REPEATS = 100_000
# How often a walk of an array's nested lists may enter one again. Each row of ``[[0, 0]] * n`` counts.
MAX_VISITS = 2**25

Kinds = type | tuple[type, ...]
IsLeaf = Callable[[Any], bool] | None
# The indices, keys and attributes that lead to a leaf.
Path = tuple[Any, ...]
Combine = Callable[[Any, list[Any], list[Any]], Any]

_BUILT_IN = (tuple, list, dict)
_NESTS = frozenset({tuple, list})
_are_containers: dict[type, bool] = {}


class _Attribute(str):
    """A step of a path that names a dataclass's attribute, and not a dict's key."""

    __slots__ = ()


def is_container(cls: type) -> bool:
    answer = _are_containers.get(cls)
    if answer is None:
        if len(_are_containers) > 256:
            _are_containers.clear()
        answer = _are_containers[cls] = issubclass(cls, _BUILT_IN) or hasattr(cls, "__dataclass_fields__")
    return answer


def is_dataclass(item: Any) -> bool:
    """Unlike the standard library's, it is false for the class itself."""
    return hasattr(type(item), "__dataclass_fields__")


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


def replace(
    tree: Any,
    kinds: Kinds,
    change: Callable[[Any], Any],
    is_leaf: IsLeaf = None,
    *,
    copy_all: bool = False,
    made: list[Any] | None = None,
) -> Any:
    """``tree`` with ``change(item)`` in place of each instance of ``kinds``, from left to right.

    ``change`` is called once for each object, and what was shared stays shared. A container with nothing to replace in
    it stays the same object, however deep it is, unless ``copy_all``. ``made`` gets an ``(old, new)`` pair for each
    object that is replaced or copied.

    Raises:
        ValueError: An instance lies in more than ``MAX_DEPTH`` containers.
    """
    is_open = not issubclass(type(tree), kinds) and _opens(tree, is_leaf)
    replacement = _Replacement(kinds, change, _holders(tree, kinds, is_leaf, copy_all) if is_open else set())
    result = replacement.of(tree, 0)
    if made is not None:
        made += replacement.made.values()
    return result


def fold(leaf: Callable[[Path, Any], Any], combine: Combine, tree: Any, is_leaf: IsLeaf = None) -> Any:
    """``leaf(path, item)`` at each position, from left to right, and ``combine(container, steps, results)`` above.

    Raises:
        ValueError: The tree is deeper than ``MAX_DEPTH``, holds itself, or repeats more than ``MAX_REPEATS`` entries.
    """
    return _Fold(leaf, combine, is_leaf).of(tree, ())


def check_nest(item: Any) -> None:
    """Refuse lists and tuples that a walk of every position would not finish. Each one is visited once.

    Rows may be shared, as in ``[[0] * 1000] * 1000``, which NumPy takes: the limit is on how often one is entered.

    Raises:
        ValueError: They are deeper than ``MAX_DEPTH``, hold themselves, or repeat more than ``MAX_VISITS`` times.
    """
    if type(item) is list or type(item) is tuple:
        sizes: dict[int, int] = {}
        if _nest_size(item, sizes, 0) - len(sizes) > MAX_VISITS:
            raise ValueError(f"shared lists and tuples may repeat {MAX_VISITS:,} times, and these repeat more")


def map_with_paths(change: Callable[[Path, Any], Any], tree: Any, is_leaf: IsLeaf = None) -> Any:
    """New containers of the same types, with ``change(path, leaf)`` at each position. It raises as ``fold`` does."""
    return fold(change, _rebuilt, tree, is_leaf)


def leaves_by_path(tree: Any, is_leaf: IsLeaf = None) -> dict[Path, Any]:
    found: dict[Path, Any] = {}
    fold(found.__setitem__, lambda container, steps, results: None, tree, is_leaf)
    return found


def label(name: str, path: Path) -> str:
    """The expression that gives the leaf at ``path`` of a tree called ``name``, as in ``state[0].weights``."""
    return name + "".join(f".{key}" if type(key) is _Attribute else f"[{key!r}]" for key in path)


def attributes_of(record: Any) -> dict[str, Any]:
    """What a dataclass stores, fields or not. No property runs, since one may load its value from a database."""
    cls = type(record)
    slots = (name for name in cls.__dataclass_fields__ if type(getattr(cls, name, None)) is MemberDescriptorType)
    return {name: getattr(record, name) for name in slots if hasattr(record, name)} | getattr(record, "__dict__", {})


def _too_deep() -> ValueError:
    return ValueError(f"tuples, lists, dicts and dataclasses may be nested {MAX_DEPTH} deep, and these go deeper")


def _nest_size(nest: Any, sizes: dict[int, int], depth: int) -> int:
    """How many lists and tuples it stands for, itself included."""
    if depth == MAX_DEPTH:
        raise ValueError(f"the input is nested too deeply: its lists go over {MAX_DEPTH} deep, or one contains itself")
    size = 1
    if not _NESTS.isdisjoint(map(type, nest)):
        for entry in nest:
            if type(entry) in _NESTS:
                size += sizes.get(id(entry)) or _nest_size(entry, sizes, depth + 1)
    sizes[id(nest)] = size
    return size


class _Replacement:
    def __init__(self, kinds: Kinds, change: Callable[[Any], Any], holders: set[int]) -> None:
        self._kinds, self._change, self._holders = kinds, change, holders
        self.made: dict[int, tuple[Any, Any]] = {}  # by the id of the old object: it, and the new one

    def of(self, item: Any, depth: int) -> Any:
        key, made = id(item), self.made
        if key in made:
            return made[key][1]
        if issubclass(type(item), self._kinds):
            new = self._change(item)
        elif key not in self._holders:
            return item
        elif depth == MAX_DEPTH:
            raise _too_deep()
        elif issubclass(type(item), tuple):
            new = _tuple_like(item, [self.of(entry, depth + 1) for entry in item])
        else:
            new = item.copy() if type(item) is list or type(item) is dict else copy.copy(item)
            made[key] = item, new  # before its entries, which may lead back to it
            for step, entry in zip(_steps(item), list(_entries(item)), strict=True):
                if (changed := self.of(entry, depth + 1)) is not entry:
                    _set(new, step, changed)
        return made.setdefault(key, (item, new))[1]


class _Fold:
    def __init__(self, leaf: Callable[[Path, Any], Any], combine: Combine, is_leaf: IsLeaf) -> None:
        self._leaf, self._combine, self._is_leaf = leaf, combine, is_leaf
        self._seen: set[int] = set()
        self._repeats = 0

    def of(self, item: Any, path: Path) -> Any:
        if not _opens(item, self._is_leaf):
            return self._leaf(path, item)
        if len(path) == MAX_DEPTH:
            raise _too_deep()
        steps = _steps(item)
        if id(item) in self._seen:
            self._repeats += len(steps)
            if self._repeats > MAX_REPEATS:
                raise ValueError(f"shared containers may repeat {MAX_REPEATS:,} entries, and these repeat more")
        self._seen.add(id(item))
        results = [self.of(entry, (*path, step)) for step, entry in zip(steps, _entries(item), strict=True)]
        return self._combine(item, steps, results)


def _rebuilt(container: Any, steps: list[Any], entries: list[Any]) -> Any:
    if type(container) is list:
        return entries
    if issubclass(type(container), tuple):
        return _tuple_like(container, entries)
    twin = copy.copy(container)  # a constructor would check or convert what may be only a stand-in
    for step, entry in zip(steps, entries, strict=True):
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


def _steps(container: Any) -> list[Any]:
    """The index, key or attribute that leads to each entry."""
    if issubclass(type(container), dict):
        return list(container)
    if issubclass(type(container), _BUILT_IN):
        return list(range(len(container)))
    return list(map(_Attribute, attributes_of(container)))


def _set(container: Any, step: Any, entry: Any) -> None:
    if type(step) is _Attribute:
        object.__setattr__(container, str(step), entry)  # the dataclass may be frozen
    else:
        container[step] = entry


def _tuple_like(model: tuple[Any, ...], entries: Iterable[Any]) -> tuple[Any, ...]:
    if type(model) is tuple:
        return tuple(entries)
    twin = tuple.__new__(type(model), entries)  # a subclass's own constructor may take anything
    if hasattr(model, "__dict__"):
        vars(twin).update(vars(model))
    return twin


def _holders(root: Any, kinds: Kinds, is_leaf: IsLeaf, takes_all: bool) -> set[int]:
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
    if takes_all:
        return set(parents)
    holders = set()
    while found:
        if (key := found.pop()) not in holders:
            holders.add(key)
            found += parents[key]
    return holders
