import asyncio
import inspect
import itertools
import json
import threading
import time
import weakref
from xml.etree import ElementTree

import numpy as np
import pytest

import asyncexec as ae
from asyncexec._runtime.records import NodeRecord as Trace
from asyncexec.devices import Cpu, Emulated
from tests.support.placement import recorded

SVG = "{http://www.w3.org/2000/svg}"


def names(profile):
    return sorted(stats["node_name"] for _, stats in recorded(profile))


def chrome_events(profile, folder):
    profile.save(folder / "trace.json")
    events = json.loads((folder / "trace.json").read_text())["traceEvents"]
    threads = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    return [event | {"worker": threads[event["tid"]]} for event in events if event["ph"] == "X"]


def svg_texts(profile, tag="text"):
    return [element.text for element in ElementTree.fromstring(profile._repr_svg_().encode()).iter(SVG + tag)]


@pytest.fixture
def with_copies(use_executor):
    executor = use_executor([Cpu(2), Emulated(), Emulated()])
    x = ae.asarray(np.ones((16, 16)))
    with ae.profile() as profile:
        line = inspect.currentframe().f_lineno
        y = x @ x
        y.resolve()
    return executor, profile, x, y, line


def test_run_metadata(with_copies):
    executor, profile, x, y, _ = with_copies
    metadata = json.loads(json.dumps(profile.run_metadata()))
    assert list(metadata) == ["step_stats"] and list(metadata["step_stats"]) == ["dev_stats"]
    assert [(entry["device"], len(entry)) for entry in metadata["step_stats"]["dev_stats"]] == [
        (device.name, 2) for device in executor.devices
    ]
    nodes = recorded(profile)
    assert [(device, stats["timeline_label"]) for device, stats in nodes] == [
        ("CPU:0", f"n{y.node_id - 1} = _Send(n{x.node_id})"),
        ("GPU:0", f"n{y.node_id} = matmul(n{y.node_id - 1}, n{y.node_id - 1})"),
        ("GPU:0", f"n{y.node_id + 1} = _Send(n{y.node_id})"),
    ]
    end = (time.time() - 600) * 1e6
    for _, stats in nodes:
        assert {key: type(value) for key, value in stats.items()} == {
            "node_name": str,
            "all_start_micros": int,
            "op_end_rel_micros": int,
            "all_end_rel_micros": int,
            "timeline_label": str,
        }
        assert end <= stats["all_start_micros"] <= (time.time() + 1) * 1e6
        end = stats["all_start_micros"] + stats["all_end_rel_micros"]


def test_the_table_says_which_line_caused_which_copy(with_copies):
    _, profile, _, _, line = with_copies
    rows = [row.split() for row in str(profile).splitlines()]
    assert rows[1][:3] == ["matmul", "GPU:0", "1"] and rows[1][-3:] == ["100.0%", "0", "0"]
    assert sorted(row[:5] for row in rows[4:]) == [
        [f"{__file__}:{line + 1}", "CPU:0", "GPU:0", "1", "2,048"],
        [f"{__file__}:{line + 2}", "GPU:0", "CPU:0", "1", "2,048"],
    ]


async def test_the_copy_for_an_await_names_that_line(use_executor):
    use_executor([Emulated()])
    x = ae.asarray([1], device="GPU:0")
    with ae.profile() as profile:
        _, line = await x, inspect.currentframe().f_lineno
    assert f"{__file__}:{line} " in str(profile)


def test_chrome_trace(with_copies, tmp_path):
    events = sorted(chrome_events(with_copies[1], tmp_path), key=lambda event: event["ts"])
    assert [(event["name"], event["worker"], event["args"].get("to")) for event in events] == [
        ("_Send", "GPU:0 copies #0", "GPU:0"),
        ("matmul", "GPU:0 #0", None),
        ("_Send", "GPU:0 copies #0", "CPU:0"),
    ]


def test_the_picture_has_a_lane_for_each_worker(with_copies, tmp_path):
    profile = with_copies[1]
    workers = ["CPU:0 #0", "CPU:0 #1", "GPU:0 #0", "GPU:0 copies #0", "GPU:1 #0", "GPU:1 copies #0"]
    assert svg_texts(profile)[:6] == workers
    assert sorted(title.split(":")[0] for title in svg_texts(profile, "title")) == ["_Send", "_Send", "matmul"]
    profile.save(str(tmp_path / "picture.SVG"))
    assert (tmp_path / "picture.SVG").read_text() == profile._repr_svg_()
    with pytest.raises(ValueError, match=r"\.json .* or \.svg"):
        profile.save(tmp_path / "picture.png")
    assert not (tmp_path / "picture.png").exists()


def test_every_mode_records_the_same_nodes(any_mode):
    x = ae.asarray(np.ones(3))
    with ae.profile() as profile:
        y = np.tanh(x + 1)
        y += 1
        y[::2].sum().resolve()
    assert [name for name in names(profile) if name in ("add", "tanh", "sum")] == ["add", "add", "sum", "tanh"]
    assert len(names(profile)) == any_mode.stats().completed


def test_it_records_what_was_enqueued_meanwhile_by_anyone_when_that_ends(executor, make_executor, stall):
    before = np.sin(stall())
    with ae.profile() as outer:
        during = np.cos(before)
        with ae.profile() as inner:
            thread = threading.Thread(target=lambda: np.exp(ae.asarray(1.0)))
            thread.start()
            thread.join()
        with make_executor():
            np.log(ae.asarray(1.0))
    after = np.tan(during)
    assert names(outer) == ["exp"]
    stall.release()
    after.resolve()
    assert (names(outer), names(inner)) == (["cos", "exp"], ["exp"])


def test_nodes_that_fail_show_and_those_that_never_ran_are_counted(executor):
    with ae.profile() as profile, pytest.raises(ZeroDivisionError):
        (ae.submit(lambda: 1 // 0) + 1).resolve()
    assert names(profile) == ["submit"]
    assert "Failed: 1." in str(profile) and "after a failure): 1." in str(profile)
    assert "failed" in svg_texts(profile)


def test_an_empty_profile(executor, tmp_path):
    with ae.profile() as profile:
        pass
    assert (recorded(profile), chrome_events(profile, tmp_path)) == ([], [])
    assert str(profile) == "No ops ran.\n\nNo copies." and "No nodes ran." in svg_texts(profile)


def test_names_from_users_are_escaped(executor, tmp_path):
    name = '</text><script>alert("&é")</script>\0\x1b[2J\udc80\ufffe\n]]>'
    code = compile("ae.op(lambda: 1, name=name)().resolve()", "<a & b>.py", "exec")
    with ae.profile() as profile:
        exec(code, {"ae": ae, "name": name})
    profile.save(tmp_path / "picture.svg")
    assert not list(ElementTree.parse(tmp_path / "picture.svg").iter(SVG + "script"))
    [title] = svg_texts(profile, "title")
    assert title.startswith(name[:35] + r"\x00\x1b") and "line: <a & b>.py:1" in title
    assert [event["name"] for event in chrome_events(profile, tmp_path)] == names(profile) == [name]
    assert "<" not in (tmp_path / "trace.json").read_text()
    assert all(line.isprintable() for line in str(profile).split("\n")) and str(profile).count("\n") == 3


def test_kernels_that_overlap_get_rows_of_their_own(executor, tmp_path):
    meeting = asyncio.Barrier(3)
    with ae.profile() as profile:
        ae.sync.wait(*(ae.submit(meeting.wait) for _ in range(3)), timeout=30)
    workers = sorted(event["worker"] for event in chrome_events(profile, tmp_path))
    assert workers == ["CPU:0 async", "CPU:0 async (2)", "CPU:0 async (3)"]


def test_a_fused_run_shows_each_op_and_each_worker(executor, make_stall, tmp_path):
    for _ in range(50):  # the second worker may come too late
        stall = make_stall()
        x = stall(np.ones(4_000_000))
        with ae.profile() as profile:
            y = np.tanh(x + 1) * 2
        stall.release()
        ae.sync.wait(y)
        events = chrome_events(profile, tmp_path)
        if len(events) > 3:
            break
    assert [row.split()[-2] for row in str(profile).splitlines()[1:4]] == ["1", "1", "1"]
    assert names(profile) == ["add", "multiply", "tanh"]
    assert {event["name"] for event in events} == {"add", "multiply", "tanh", "fused blocks"}
    assert {event["worker"] for event in events} == {"CPU:0 #0", "CPU:0 #1"}
    for one, other in itertools.pairwise(events):
        assert one["tid"] != other["tid"] or one["ts"] + one["dur"] <= other["ts"]


def test_the_picture_stays_small_however_many_nodes_ran(executor):
    x = ae.asarray(1.0)
    with ae.profile() as profile:
        for _ in range(20_000):
            x = x + 1
    assert len(recorded(profile)) == 20_000
    assert 1 < len(svg_texts(profile, "title")) <= 1600


def test_it_costs_nothing_when_off(use_executor, monkeypatch):
    executor = use_executor([Emulated()])
    with pytest.raises(KeyError), ae.profile():
        raise KeyError
    made = []
    monkeypatch.setattr(Trace, "__init__", lambda *fields: made.append(fields))
    assert ((ae.asarray([1], device="CPU:0") + 1).to_device("GPU:0") + 1).tolist() == [3]
    assert made == [] and executor._runtime.runs_inline


def test_it_keeps_no_array_alive(executor, no_gc):
    with ae.profile() as profile:
        result = weakref.ref((ae.asarray(np.ones(100_000)) + 1).resolve().base)
    executor.stats()
    assert (result(), names(profile)) == (None, ["add"])
