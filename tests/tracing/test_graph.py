"""Graph and propagate_devices."""

import json
import random
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

import asyncexec as ae
from tests.support.processes import ROOT

CASES = json.loads((ROOT / "tests/conformance/propagation.json").read_text())["cases"]


def is_tpu(name):
    spec = ae.DeviceSpec.from_string(name)
    return spec.device_type == "TPU" and spec.device_index is not None


DEVICE_FILTERS = {"tpu": is_tpu, "nonempty": None, "any": lambda name: True}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_propagation_conforms_in_any_order(case):
    rng, nodes, ops = random.Random(0), case["nodes"], case["node_filter_ops"]
    for order in [nodes, nodes[::-1], *(rng.sample(nodes, len(nodes)) for _ in range(20))]:
        graph = ae.Graph()
        for node in order:
            devices = {"requested_device": node["requested"], "assigned_device": node["assigned"]}
            graph.add(node["name"], node["op"], node["inputs"], **devices)
        node_filter = None if ops is None else lambda node: node.op in ops
        ae.propagate_devices(graph, node_filter, DEVICE_FILTERS[case["device_filter"]])
        found = {node.name: {"assigned": node.assigned_device, "requested": node.requested_device} for node in graph}
        assert found == case["expected"]


def test_each_node_of_a_long_chain_and_a_wide_join_is_judged_once():
    count, graph = 100_000, ae.Graph()
    graph.add("join", "AddN", map(str, range(count)))
    for number in reversed(range(1, count)):
        graph.add(str(number), "Identity", [str(number - 1)])
    graph.add("0", "Placeholder", assigned_device="GPU:0")
    nodes, names = [], []
    ae.propagate_devices(graph, lambda node: not nodes.append(node), lambda name: not names.append(name))
    assert {node.assigned_device for node in graph} == {"GPU:0"}
    assert len(nodes) == len(names) == count


def test_nodes_keep_their_fields_and_their_order(executor):
    graph = ae.Graph()
    graph.add("b", "Neg", ["a", "^a"], requested_device="GPU:0")
    graph.add("a", "Placeholder", assigned_device=executor.devices[0])
    b = graph["b"]
    assert (b.name, b.op, b.inputs, b.requested_device, b.assigned_device) == ("b", "Neg", ("a", "^a"), "GPU:0", "")
    assert graph["a"].assigned_device == executor.devices[0].name
    assert [node.name for node in graph] == ["b", "a"]
    assert len(graph) == 2 and "a" in graph and b in graph and "c" not in graph
    with pytest.raises(KeyError, match="no node named 'c'"):
        graph["c"]


@pytest.mark.parametrize("edge", ["ghost", "^ghost"])
def test_an_edge_to_a_missing_node_is_named_and_nothing_changes(edge):
    graph = ae.Graph()
    graph.add("a", "Placeholder", assigned_device="GPU:0")
    graph.add("b", "Neg", ["a"])
    graph.add("c", "Neg", ["b", edge], assigned_device="GPU:0")
    for use in (ae.propagate_devices, ae.Graph.to_dot):
        with pytest.raises(ValueError, match=r"node 'c' has the input '\^?ghost'"):
            use(graph)
    assert graph["b"].assigned_device == ""


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        (("a", "Neg"), {}, ValueError, "already has a node named 'a'"),
        (("^b", "Neg"), {}, ValueError, "control edge"),
        (("", "Neg"), {}, ValueError, "not empty"),
        (("b", abs), {}, TypeError, "strings"),
        (("b", "Neg", "a"), {}, TypeError, r"write \['a'\]"),
        (("b", "Neg", [0]), {}, TypeError, "names of nodes"),
        (("b", "Neg"), {"assigned_device": 0}, TypeError, "a device is"),
    ],
)
def test_a_bad_node_is_refused(arguments, options, error, message):
    graph = ae.Graph()
    graph.add("a", "Placeholder")
    with pytest.raises(error, match=message):
        graph.add(*arguments, **options)
    assert len(graph) == 1


def test_dot_quotes_names_and_dashes_control_edges():
    graph = ae.Graph()
    graph.add('a"\\', "Placeholder", assigned_device="GPU:0")
    graph.add("b", "Neg", ['a"\\', '^a"\\'])
    lines = graph.to_dot().splitlines()
    assert r'  "a\"\\" -> "b";' in lines
    assert r'  "a\"\\" -> "b" [style=dashed];' in lines
    assert any(r'label="a\"\\\nPlaceholder\nGPU:0"' in line for line in lines)


@pytest.mark.parametrize(
    ("ignored", "op"),
    [("LoopCond", "RefSwitch"), ("LoopCond", "_SwitchN"), ("Enter", "RefMerge"), ("RefEnter", "Merge")],
)
def test_variants_of_switch_merge_and_enter_follow_the_loops_body(ignored, op):
    graph = ae.Graph()
    graph.add("ignored", ignored, assigned_device="CPU:0")
    graph.add("body", "Add", assigned_device="GPU:0")
    graph.add("node", op, ["body", "ignored"])
    ae.propagate_devices(graph)
    assert graph["node"].assigned_device == "GPU:0"


@pytest.mark.skipif(shutil.which("dot") is None, reason="needs Graphviz")
@pytest.mark.parametrize("name", ["&lt;R&foo;", "<b>x</b>", 'a" [x=y]; "b', "\\N\\l", "end\\", "{a|b}", "nul\0"])
def test_graphviz_draws_a_name_as_it_is(name):
    graph = ae.Graph()
    graph.add(name, "Add")
    svg = subprocess.run(["dot", "-Tsvg"], input=graph.to_dot().encode(), capture_output=True, check=True, timeout=60)
    texts = ElementTree.fromstring(svg.stdout).iter("{http://www.w3.org/2000/svg}text")
    assert [text.text for text in texts] == [name.replace("\0", "\u2400"), "Add"]
