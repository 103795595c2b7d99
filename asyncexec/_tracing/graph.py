"""A graph of named nodes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from .._base.device_spec import Device, DeviceLike, DeviceSpec, short_name
from .._base.names import checked_name

_CONTROL_FLOW = frozenset({"Switch", "Merge", "Enter", "LoopCond", "NextIteration", "Exit"})
_COLOURS = ("#dbe9f6", "#fde3c5", "#d8f0d2", "#eadcf3", "#fbd9d9", "#f6f1c1")


@dataclass(slots=True, eq=False)
class GraphNode:
    """One node of a ``Graph``.

    Attributes:
        name: Its name, which is unique in the graph.
        op: The name of its op.
        inputs: The names of the nodes that it depends on. One that starts with ``^`` is a control edge.
        requested_device: The device that was asked for, or ``""``.
        assigned_device: The device that it was given, or ``""``.
    """

    name: str
    op: str
    inputs: tuple[str, ...]
    requested_device: str
    assigned_device: str


class Graph:
    """A graph of ops, to look at or to place. A traced function's ``graph()`` gives one, and ``Graph()`` an empty one.

    ``graph[name]`` gives a node, and iteration gives the nodes in the order in which they were added.
    """

    def __init__(self) -> None:
        self._nodes: dict[str, GraphNode] = {}

    def add(
        self,
        name: str,
        op: str,
        inputs: Iterable[str] = (),
        *,
        requested_device: DeviceLike = "",
        assigned_device: DeviceLike = "",
    ) -> GraphNode:
        """Add a node, and give it.

        Args:
            name: A name that no other node has.
            op: The name of its op.
            inputs: The names of the nodes that it depends on, which may be added later. ``"^name"`` is a control edge.
            requested_device: The device that is asked for.
            assigned_device: The device that it has been given.

        Raises:
            ValueError: The name is empty, starts with ``^``, or is taken.
            TypeError: A name is not a string, or ``inputs`` is one string and not a list.
        """
        if not isinstance(name, str) or not isinstance(op, str):
            raise TypeError(f"a node's name and op are strings, not {name!r} and {op!r}")
        checked_name("a node's name", name)
        checked_name("an op's name", op)
        if not name or name.startswith("^"):
            raise ValueError(f"{name!r} cannot name a node: a name is not empty, and '^' marks a control edge")
        if name in self._nodes:
            raise ValueError(f"the graph already has a node named {name!r}")
        if isinstance(inputs, str):
            raise TypeError(f"the inputs of {name!r} are a list of names: write [{inputs!r}]")
        names = tuple(inputs)
        for given in names:
            if not isinstance(given, str):
                raise TypeError(f"the inputs of {name!r} are names of nodes, not {given!r}")
        node = self._nodes[name] = GraphNode(name, op, names, _text(requested_device), _text(assigned_device))
        return node

    def __getitem__(self, name: str) -> GraphNode:
        try:
            return self._nodes[name]
        except KeyError:
            raise KeyError(f"the graph has no node named {name!r}") from None

    def __iter__(self) -> Iterator[GraphNode]:
        return iter(self._nodes.values())

    def __len__(self) -> int:
        return len(self._nodes)

    def __contains__(self, item: object) -> bool:
        return self._nodes.get(item.name) is item if isinstance(item, GraphNode) else item in self._nodes

    def __repr__(self) -> str:
        return f"<Graph of {len(self._nodes)} nodes>"

    def to_dot(self) -> str:
        """The graph in Graphviz's language, with a colour for each device and dashed control edges."""
        check_edges(self)
        lines = ["digraph {", '  node [shape=box, style=filled, fontname="Helvetica", fontsize=11];']
        colours = {"": "white"}
        for node in self:
            device = device_of(node)
            colour = colours.setdefault(device, _COLOURS[(len(colours) - 1) % len(_COLOURS)])
            label = _quoted("\n".join(filter(None, dict.fromkeys((node.name, node.op, short_name(device))))))
            style = ', style="filled,rounded,bold"' if node.op in _CONTROL_FLOW else ""
            lines.append(f'  {_quoted(node.name)} [label={label}, fillcolor="{colour}"{style}];')
        for node in self:
            for source in node.inputs:
                style = " [style=dashed]" if source.startswith("^") else ""
                lines.append(f"  {_quoted(source.removeprefix('^'))} -> {_quoted(node.name)}{style};")
        return "\n".join([*lines, "}", ""])


def device_of(node: GraphNode) -> str:
    return node.assigned_device or node.requested_device


def check_edges(graph: Graph) -> None:
    for node in graph:
        for source in node.inputs:
            if source.removeprefix("^") not in graph:
                raise ValueError(f"node {node.name!r} has the input {source!r}, but the graph has no such node")


def _text(device: DeviceLike) -> str:
    if not isinstance(device, str | Device | DeviceSpec):
        raise TypeError(f"a device is a Device, a DeviceSpec or a string such as 'GPU:0', not {device!r}")
    return str(device)


# Graphviz expands entities and backslashes, and passes control characters on to SVG, which does not allow them.
_ESCAPES = {code: chr(0x2400 + code) for code in range(32)} | str.maketrans(
    {"\\": "\\\\", '"': '\\"', "\n": "\\n", "&": "&amp;"}
)


def _quoted(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'
