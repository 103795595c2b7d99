"""The default number of workers, against control groups laid out as Linux shows them."""

import math

import pytest

import asyncexec as ae
from asyncexec._devices import cores
from asyncexec.devices import Cpu

V2 = "30 23 0:26 {root} {top} rw,nosuid shared:4 - cgroup2 cgroup2 rw"
V1 = "35 25 0:31 {root} {top} rw - cgroup cgroup rw,cpu,cpuacct"


def v1_files(folder, quota):
    return {f"{folder}cpu.cfs_quota_us": f"{quota}\n", f"{folder}cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("mount", "root", "groups", "files", "quota"),
    [
        (V2, "/", "0::/", {"cpu.max": "150000 100000\n"}, 1.5),
        (V2, "/", "0::/", {"cpu.max": "max 100000\n"}, math.inf),
        (V2, "/", "0::/pod/app", {"pod/cpu.max": "200000 100000", "pod/app/cpu.max": "max 100000"}, 2),
        (V2, "/", "0::/pod/app", {"pod/cpu.max": "400000 100000", "pod/app/cpu.max": "25000 50000"}, 0.5),
        (V2, "/", "0::/pod/app", {"pod/other/cpu.max": "100000 100000"}, math.inf),
        (V1, "/docker/a", "5:cpuset:/\n4:cpu,cpuacct:/docker/a\n0::/", v1_files("", 300000), 3),
        (V1, "/docker/a", "4:cpu,cpuacct:/", v1_files("", 300000), 3),
        (V1, "/", "4:cpu,cpuacct:/pod/app", v1_files("pod/", 200000) | v1_files("pod/app/", -1), 2),
        (V1, "/", "4:cpu,cpuacct:/", v1_files("", -1), math.inf),
        ("", "/", "", {}, math.inf),
    ],
)
def test_the_quota_is_the_least_of_the_groups_around_the_process(tmp_path, mount, root, groups, files, quota):
    top = tmp_path / "control groups"
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)
    (tmp_path / "cgroup").write_text(groups)
    line = mount.format(root=root, top=str(top).replace(" ", r"\040"))
    (tmp_path / "mountinfo").write_text(f"22 1 8:1 / / rw - ext4 /dev/root rw\n{line}\n")
    assert cores.cpu_quota(tmp_path) == quota


@pytest.mark.parametrize(
    ("variable", "quota", "workers"), [("", math.inf, 4), ("", 9, 4), ("", 2.5, 3), ("", 0.1, 1), ("7", 1, 7)]
)
def test_workers_follow_the_variable_or_else_the_cores_and_the_quota(monkeypatch, variable, quota, workers):
    monkeypatch.setenv("ASYNCEXEC_NUM_THREADS", variable)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1, 2, 3}, raising=False)
    monkeypatch.setattr(cores, "cpu_quota", lambda: quota)
    with ae.Executor([Cpu(), Cpu(5)]) as executor:
        assert [home.pool.capacity for home in executor._runtime.homes] == [workers, 5]


@pytest.mark.parametrize("text", ["0", "-1", "1.5", "many"])
def test_a_bad_value_of_the_variable_is_named(monkeypatch, text):
    monkeypatch.setenv("ASYNCEXEC_NUM_THREADS", text)
    with pytest.raises(ValueError, match="ASYNCEXEC_NUM_THREADS"):
        ae.Executor()
