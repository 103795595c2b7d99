"""Replacing the arrays inside tuples, lists and dicts."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from typing import Any

from .._handle.handle import Handle

_CONTAINERS = (tuple, list, dict)


def resolved(result: Any) -> Any:
    """``result``, with each handle in it as ``await`` would give it."""
    return replace_leaves(result, (Handle,), Handle.resolve)


def replace_leaves(root: Any, kinds: tuple[type, ...], replace: Callable[[Any], Any]) -> Any:
    """``root`` is never changed, and a container with nothing to replace in it stays the same object."""
    if not isinstance(root, _CONTAINERS):
        return replace(root) if isinstance(root, kinds) else root
    holders = _holders(root, kinds)
    rebuilt: dict[int, Any] = {}

    def rebuild(item: Any) -> Any:
        if id(item) in rebuilt:
            return rebuilt[id(item)]
        if isinstance(item, kinds):
            return rebuilt.setdefault(id(item), replace(item))
        if id(item) not in holders:
            return item
        if isinstance(item, tuple):
            return rebuilt.setdefault(id(item), _tuple_like(item, [rebuild(entry) for entry in item]))
        twin = rebuilt[id(item)] = copy.copy(item)
        for key, entry in list(item.items() if isinstance(item, dict) else enumerate(item)):
            twin[key] = rebuild(entry)
        return twin

    try:
        return rebuild(root)
    finally:
        rebuilt.clear()  # ``rebuild`` refers to itself, so only the collector would free the arrays


def _tuple_like(model: tuple[Any, ...], entries: list[Any]) -> tuple[Any, ...]:
    twin = tuple.__new__(type(model), entries)  # a subclass's own constructor may take anything
    if hasattr(model, "__dict__"):
        vars(twin).update(vars(model))
    return twin


def _holders(root: Any, kinds: tuple[type, ...]) -> set[int]:
    """The ids of the containers from which an object of one of ``kinds`` can be reached, even through a cycle."""
    parents: dict[int, list[int]] = {id(root): []}
    found, containers = [], [root]
    for container in containers:  # grows as it goes
        entries: Iterable[Any] = container.values() if isinstance(container, dict) else container
        types = set(map(type, entries))  # a long list of numbers is passed over at C's speed
        if any(issubclass(cls, kinds) for cls in types):
            found.append(id(container))
        if any(issubclass(cls, _CONTAINERS) for cls in types):
            for entry in entries:
                if isinstance(entry, _CONTAINERS):
                    if id(entry) not in parents:
                        containers.append(entry)
                    parents.setdefault(id(entry), []).append(id(container))
    holders = set()
    while found:
        if (key := found.pop()) not in holders:
            holders.add(key)
            found += parents[key]
    return holders
