"""One request's work."""

from __future__ import annotations

from collections.abc import Iterator


class Group:
    __slots__ = ("cancelled", "open", "parent", "priority")

    def __init__(self, parent: Group | None, priority: float) -> None:
        self.parent = parent
        self.priority = priority
        self.open = True
        self.cancelled = False

    def lineage(self) -> Iterator[Group]:
        """This group and those around it, innermost first."""
        group: Group | None = self
        while group is not None:
            yield group
            group = group.parent

    def innermost_open(self) -> Group | None:
        return self if self.open else next((group for group in self.lineage() if group.open), None)

    def passes_to(self, outer: Group) -> bool:
        """Whether ``outer`` owns this group's nodes: a group that has closed leaves them to the one around it."""
        return next((group for group in self.lineage() if group is outer or group.open), None) is outer
