"""Giving the nodes of a graph the device on which their inputs agree."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from itertools import product

from .graph import Graph, GraphNode, check_edges, device_of

# From source op to consumer op. A loop's state follows its body, wherever its predicate and its first value are.
_IGNORED_EDGES = frozenset(
    {
        *product(["LoopCond"], ["Switch", "RefSwitch", "_SwitchN"]),
        *product(["Enter", "RefEnter"], ["Merge", "RefMerge", "_XlaMerge"]),
    }
)


def propagate_devices(
    graph: Graph,
    node_filter: Callable[[GraphNode], object] | None = None,
    device_filter: Callable[[str], object] | None = None,
) -> None:
    """Give each node that has no device the one that all its data inputs have, in place, until nothing changes.

    Args:
        graph: The graph to change.
        node_filter: A function of a node that says whether it may change. By default all may.
        device_filter: A function of a device's name that says whether it may spread. By default all may.

    Raises:
        TypeError: ``graph`` is not a ``Graph``.
        ValueError: An input names no node.
    """
    if not isinstance(graph, Graph):
        raise TypeError(f"propagate_devices takes a Graph, not {type(graph).__name__}")
    check_edges(graph)
    accepts = bool if device_filter is None else device_filter
    placed = [node for node in graph if device_of(node)]
    sources: dict[GraphNode, list[GraphNode]] = {}
    consumers: defaultdict[GraphNode, list[GraphNode]] = defaultdict(list)
    for node in graph:
        if not device_of(node) and (node_filter is None or node_filter(node)):
            inputs = (graph[name] for name in node.inputs if not name.startswith("^"))
            sources[node] = [source for source in inputs if (source.op, node.op) not in _IGNORED_EDGES]
            for source in sources[node]:
                consumers[source].append(node)
    # A device never changes once set, so each node is judged once, when its last input has one.
    unplaced_inputs = {node: len(inputs) for node, inputs in sources.items()}
    while placed:
        for node in consumers.pop(placed.pop(), ()):
            unplaced_inputs[node] -= 1
            if unplaced_inputs[node]:
                continue
            first = sources[node][0]
            name = device_of(first)
            if all(device_of(other) == name for other in sources[node]) and accepts(name):
                node.requested_device, node.assigned_device = first.requested_device, first.assigned_device
                placed.append(node)
