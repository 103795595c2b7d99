"""What is particular to Dask, on real worker processes."""

import os
import pickle
import signal
import threading
import time
import warnings

import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu, dask_workers
from tests.support.backends import assert_close, loopback_cluster
from tests.support.cases import CLUSTER, script
from tests.support.checks import assert_same_bits

distributed = pytest.importorskip("distributed")

PATIENCE = 30


@pytest.fixture
def remote(make_rig):
    return make_rig("dask", soft_placement=False)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def process_of(device):
    with ae.device(device):
        return int(ae.op(lambda: np.array(os.getpid()), name="getpid")())


def tasks_run(client, name):
    """How many tasks of that function the workers have run so far."""
    prefix = client.cluster.scheduler.task_prefixes.get(name)
    return 0 if prefix is None else prefix.state_counts["memory"]


def test_each_worker_is_a_device(remote):
    names = [device.name for device in remote.executor.devices[1:]]
    assert names == [f"/job:worker/replica:0/task:{task}/device:CPU:0" for task in range(2)]
    assert len({process_of(device) for device in remote.executor.devices}) == 3
    assert (ae.asarray([1]) + 1).device == remote.executor.devices[0]


def test_what_is_no_client_is_refused():
    with pytest.raises(TypeError, match=r"distributed\.Client"):
        dask_workers("tcp://127.0.0.1:8786")


def test_a_pending_chain_goes_as_one_task(remote, client, stall):
    before = tasks_run(client, "run_steps")
    x = stall().to_device(remote.device)
    for _ in range(500):
        x = np.negative(x) * -1
        x += 1
    stall.release()
    assert_same_bits(x, np.full(4, 501.0))
    assert tasks_run(client, "run_steps") == before + 1


def test_values_go_from_worker_to_worker(remote, client, monkeypatch):
    x = remote.put(np.arange(1e5)) + 1
    with monkeypatch.context() as patch:
        patch.delattr("asyncexec._devices.remote.driver.DaskDriver.download")
        y = x.to_device(remote.other) * 2
        ae.sync.wait(y)
    assert_same_bits(y, (np.arange(1e5) + 1) * 2)


def test_values_are_released_one_by_one_with_their_handles(remote, client, stall, no_gc):
    def megabytes():
        return sum(task.nbytes for task in list(client.cluster.scheduler.tasks.values()) if task.who_has) // 10**6

    eventually(lambda: megabytes() == 0)
    x = stall(np.ones(125_000)).to_device(remote.device) + 1
    y, z = x * 2, x * 3
    stall.release()
    ae.sync.wait(y, z)
    eventually(lambda: megabytes() == 3)
    del x, z
    eventually(lambda: megabytes() == 1)
    assert_same_bits(y, np.full(125_000, 4.0))
    del y
    eventually(lambda: megabytes() == 0)


def test_a_long_loop_leaves_the_scheduler_little_to_remember(remote, client, monkeypatch):
    monkeypatch.setattr("asyncexec._devices.remote.driver._MAX_LINEAGE", 3)
    before = set(client.cluster.scheduler.tasks)
    x = remote.put(np.zeros(2))
    for _ in range(20):
        ae.sync.wait(x := x + 1)
    eventually(lambda: len(client.cluster.scheduler.tasks.keys() - before) <= 10)
    assert_same_bits(x, np.full(2, 20.0))


def test_a_function_that_cannot_be_pickled_fails_only_its_handles(remote, stall):
    lock = threading.Lock()
    x = stall().to_device(remote.device) + 1
    bad, good = ae.op(lambda x: x * lock.locked(), name="locked")(x) + 1, x * 2
    stall.release()
    with pytest.raises(pickle.PicklingError, match=r"locked cannot be sent.*_thread\.lock"):
        bad.resolve()
    assert_same_bits(good, np.full(4, 4.0))


def test_errors_show_where_on_the_worker_they_were_raised(remote):
    def fail(x):
        raise LookupError("no such row")

    def fail_oddly(x):
        raise LookupError(threading.Lock())

    with pytest.raises(LookupError, match="no such row") as raised:
        ae.op(fail)(remote.put([1])).resolve()
    assert "in fail" in str(raised.value.__cause__)
    with pytest.raises(RuntimeError, match="LookupError"):
        ae.op(fail_oddly)(remote.put([1])).resolve()


@pytest.mark.parametrize("mode", ["warn", "call", "log", "print", "ignore"])
def test_floating_point_errors_are_handled_as_numpy_does(remote, mode, capfd):
    class Handler(list):
        write = list.append

        def __call__(self, *details):
            self.append(details)

    def reports(x):
        with warnings.catch_warnings(record=True, action="default") as caught, np.errstate(all=mode, call=Handler()):
            for _ in range(2):
                np.asarray(x / 0)
                np.asarray(np.log(x))
            return (
                np.geterrcall(),
                [(str(each.message), each.filename, each.lineno) for each in caught],
                capfd.readouterr(),
            )

    x = np.array([0.0, 1.0])
    assert reports(remote.put(x)) == reports(x)


def test_dates_and_records_live_on_a_worker(remote):
    for array in (np.array(["2024-02-28"], "M8[D]"), np.array([(1, 2.5)], "i4,f8"), np.arange(3, dtype=">f4")):
        for given in (array, array[0, ...]):
            assert_same_bits(remote.put(given).copy(), given)


def test_a_killed_worker_and_then_a_lost_scheduler(use_executor, tmp_path):
    def note(x):
        with (tmp_path / "runs").open("a") as runs:
            runs.write("x")
        return x

    def hang(x):
        (tmp_path / str(os.getpid())).touch()
        time.sleep(PATIENCE)
        return x

    with loopback_cluster() as client:
        _, doomed, survivor = use_executor([Cpu(1), *dask_workers(client)]).devices
        processes = process_of(doomed), process_of(survivor)
        alive = ae.asarray(np.ones(3), device=survivor)
        held = ae.op(note)(alive).to_device(doomed)
        running = ae.op(hang, infer=lambda x: x)(held)
        dependents = [running + 1, running.to_device(survivor) + 1]
        eventually((tmp_path / str(processes[0])).exists)
        os.kill(processes[0], signal.SIGKILL)
        for handle in (running, *dependents, held, held + 1, ae.asarray([1], device=doomed)):
            with pytest.raises(ae.DeviceError, match=r"worker at tcp://127\.0\.0\.1:\d+ is lost"):
                handle.resolve(timeout=10)
        assert_close(alive + 1, np.full(3, 2.0))
        assert (tmp_path / "runs").read_text() == "x"  # Dask did not make the lost value again

        client.wait_for_workers(2)  # Dask replaces the worker, and a cluster cannot close in the middle of that
        running = ae.op(hang)(alive)
        eventually((tmp_path / str(processes[1])).exists)
        client.cluster.shutdown_scheduler = False  # or closing the cluster would keep trying to reach it
        client.loop.add_callback(client.cluster.scheduler.close)
        for handle in (running, alive + 1):
            with pytest.raises(ae.DeviceError, match="lost"):
                handle.resolve(timeout=15)
        assert_close(ae.asarray([1]) + 1, np.array([2]))


def test_a_value_stays_on_its_dask_worker_when_the_memory_manager_runs():
    pytest.importorskip("distributed")
    megabytes_on_the_first_worker = script(
        prelude=CLUSTER,
        source="""
        def imbalance(dask_scheduler):
            used = [worker.memory.optimistic for worker in dask_scheduler.workers.values()]
            return max(used) - min(used)

        def case(client, here, there):
            ballast = ae.asarray(np.ones(2**23), device=here)  # the manager takes from the fuller worker
            x = ae.asarray(np.ones(2**20), device=here)
            ae.sync.wait(ballast, x, timeout=5)
            deadline = time.monotonic() + 3
            while client.run_on_scheduler(imbalance) < 48 * 2**20 and time.monotonic() < deadline:
                time.sleep(0.05)
            copy = x.to_device(there)
            ae.sync.wait(copy, timeout=5)
            for _ in range(5):
                client.amm.run_once()
                time.sleep(0.1)
            sizes = client.nbytes(summary=False)
            return max(sum(sizes.get(key, 0) for key in keys) // 2**20 for keys in client.has_what().values())

        on_cluster(case)
    """,
    )
    assert megabytes_on_the_first_worker >= 64 + 8


def test_a_runtime_warning_on_a_dask_worker_reaches_the_program():
    pytest.importorskip("distributed")
    assert "RuntimeWarning" in script(
        prelude=CLUSTER,
        source="""
        import warnings

        def case(client, here, there):
            x = ae.asarray(np.full(4, np.nan), device=here)
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                np.nanmax(x).resolve(5)
            return [warning.category.__name__ for warning in caught]

        on_cluster(case)
    """,
    )


def test_every_warning_of_a_kernel_keeps_its_type_and_obeys_the_programs_filters(remote):
    class CoarseWarning(UserWarning):
        pass

    coarse = ae.op(lambda x: warnings.warn("too coarse", CoarseWarning, stacklevel=1) or x, name="coarse")
    x = remote.put(np.ones(2))
    with pytest.warns(CoarseWarning, match="too coarse"):
        coarse(x).resolve()
    with warnings.catch_warnings(action="error"), pytest.raises(CoarseWarning):
        coarse(x).resolve()
