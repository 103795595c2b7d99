import asyncio
import io
import os
import pickle
import threading
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest

import asyncexec as ae
from asyncexec._state import npz_reader as reading
from asyncexec.devices import Cpu, Emulated
from tests.support.checks import assert_same_bits
from tests.support.placement import short

MATRIX = np.arange(12.0).reshape(3, 4)
ARRAYS = {
    "c": MATRIX,
    "fortran": np.asfortranarray(MATRIX),
    "strided": MATRIX[::2, ::-1],
    "big-endian": MATRIX.astype(">c8"),
    "little-endian": MATRIX.astype("<i2"),
    "0-d": np.array(2.5, "f2"),
    "empty": np.empty((0, 3), "u1"),
    "several pieces": np.arange(300_001),
    "odd floats": np.array([np.nan, -0.0, np.inf]),
    "text": np.array(["é", "日本語", ""], ">U3"),
    "bytes": np.array([b"a\0b", b""]),
    "dates": np.array(["2020-01-01", "NaT"], "M8[s]"),
    "record": np.array([(1, [2.5, 3])], [("é", ">i4"), ("名", "<f8", 2)]),
    "aligned record": np.array([(1, 2)], np.dtype("u1,f8", align=True)),
    "wide record": np.ones(1, [(f"field {number}", "u1") for number in range(1000)]),
    "layer/0/poids accentués": np.array([True]),
    "../up": np.array([1]),
    "c.npy": np.array([2]),
    "": np.array([3]),
}


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def header(text, version=1):
    return b"\x93NUMPY" + bytes([version, 0]) + len(text).to_bytes(2 if version == 1 else 4, "little") + text.encode()


def claim(shape, descr="<f8"):
    return header(repr({"descr": descr, "fortran_order": False, "shape": shape}))


def write_entries(path, bad, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.writestr("good.npy", npy(np.ones(2)))
        archive.writestr("bad.npy", bad)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


@pytest.fixture
def variables(executor):
    return {"good": ae.Variable(np.zeros(2)), "bad": ae.Variable(np.zeros(3))}


def unchanged(variables):
    return not any(variable.read().resolve().any() for variable in variables.values())


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize("order", ["<", ">"])
@pytest.mark.parametrize("savez", [np.savez, np.savez_compressed])
def test_it_reads_what_numpy_writes(executor, path, savez, order):
    savez(path, **ARRAYS, extra=np.array([{"a pickle": "that is never opened"}]))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("notes.txt", "no array")
    expected = {name: array.astype(array.dtype.newbyteorder(order)) for name, array in ARRAYS.items()}
    variables = {name: ae.Variable(np.zeros(array.shape, array.dtype)) for name, array in expected.items()}
    ae.sync.restore(path, variables)
    for name, variable in variables.items():
        assert_same_bits(variable.read(), expected[name], name)
    assert variables["fortran"].read().resolve().flags.f_contiguous


def test_a_file_from_the_first_release_opens(executor):
    expected = {"layer/weights": np.asfortranarray(MATRIX, "f4"), "step": np.array(7), "étiquettes": np.array(["oui"])}
    variables = {name: ae.Variable(np.zeros_like(array)) for name, array in expected.items()}
    ae.sync.restore(Path(__file__).with_name("version_0_1.npz"), variables)
    for name, variable in variables.items():
        assert_same_bits(variable.read(), expected[name], name)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("execution", ["auto", "blocking"])
@pytest.mark.parametrize("policy", list(ae.DevicePolicy))
async def test_each_value_goes_to_its_variables_device(use_executor, path, policy, execution):
    use_executor([Cpu(1), Cpu(1), Emulated()], policy=policy, execution=execution)
    devices = ["CPU:0", "CPU:1", "GPU:0"]
    variables = {device: ae.Variable(np.zeros(2), device=device) for device in devices}
    variables["text"] = ae.Variable("a", device="CPU:1")
    np.savez(path, text="b", **{device: np.full(2, number + 1.0) for number, device in enumerate(devices)})
    with ae.device("TPU:0"), ae.no_blocking():
        await ae.restore(path, variables)
        await ae.save(path, variables)
    reads = [variable.read() for variable in variables.values()]
    assert [short(read.device) for read in reads] == [*devices, "CPU:1"]
    assert [read.tolist() for read in reads] == [[1, 1], [2, 2], [3, 3], "b"]


BAD_ENTRIES = {
    "shape": (npy(np.ones((3, 1))), r"float64\[3, 1\], but the variable is float64\[3\]"),
    "broadcastable shape": (npy(np.ones(())), r"float64\[\]"),
    "dtype": (npy(np.ones(3, "f4")), "float32"),
    "dtype of the same size": (npy(np.ones(3, "i8")), "int64"),
    "pickle": (claim((3,), "|O") + pickle.dumps([1, 2, 3]), "pickle"),
    "bare pickle": (pickle.dumps(np.ones(3)), "magic"),
    "huge shape": (claim((2**60,)), "1152921504606846976"),
    "huge dtype": (claim((3,), "|V2000000000"), "V2000000000"),
    "negative shape": (claim((-3,)) + bytes(24), "-3"),
    "huge header": (b"\x93NUMPY\x02\x00\xff\xff\xff\xff" + bytes(2**23), "4294967295 bytes long"),
    "nested header": (header("(" * 9000), ""),
    "deep header": (header("-" * 9000 + "1"), ""),
    "code in the header": (header("__import__('os').getpid()"), "malformed"),
    "unknown format": (header("{}", version=9), "9.0"),
    "short data": (npy(np.ones(3))[:-1], "23 bytes"),
    "excess data": (npy(np.ones(3)) + bytes(2**23), "takes 24"),
    "nothing": (b"", "magic"),
}


@pytest.mark.parametrize("case", BAD_ENTRIES)
def test_a_bad_entry_is_refused_by_name_before_any_data_are_read(variables, path, monkeypatch, case):
    content, text = BAD_ENTRIES[case]
    write_entries(path, content)
    monkeypatch.setattr(reading, "_read_data", lambda *arguments: pytest.fail("data were read"))
    tracemalloc.start()
    try:
        with pytest.raises(ae.CheckpointError, match=f"'bad' from .*model.npz.*{text}"):
            ae.sync.restore(path, variables)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()
    assert unchanged(variables)


def test_an_unbounded_compression_method_is_refused(variables, path):
    write_entries(path, npy(np.ones(3)), zipfile.ZIP_BZIP2)
    with pytest.raises(ae.CheckpointError, match="compressed in a way"):
        ae.sync.restore(path, variables)


def test_a_missing_name(variables, path):
    np.savez(path, good=np.ones(2), Bad=np.ones(3))
    with pytest.raises(ae.CheckpointError, match=r"restore 'bad' from .* holds only: 'Bad', 'good'"):
        ae.sync.restore(path, variables)
    assert unchanged(variables)


@pytest.mark.parametrize("content", [b"", pickle.dumps({"good": np.ones(2)}), npy(np.ones(2))], ids=len)
def test_a_file_that_is_no_archive(variables, path, content):
    path.write_bytes(content)
    with pytest.raises(ae.CheckpointError, match=r"model.npz.*no \.npz file"):
        ae.sync.restore(path, variables)


def test_a_path_that_is_no_file(variables, path):
    with pytest.raises(FileNotFoundError, match=r"model.npz"):
        ae.sync.restore(path, variables)
    getattr(os, "mkfifo", os.mkdir)(path)  # opening a pipe would wait for ever
    with pytest.raises(ae.CheckpointError, match="not a regular file"):
        ae.sync.restore(path, variables)


@pytest.mark.parametrize("savez", [np.savez, np.savez_compressed])
def test_any_truncation_or_changed_byte_is_refused_or_harmless(variables, path, savez):
    savez(path, good=np.ones(2), bad=np.arange(1.0, 4))
    whole = path.read_bytes()
    for length in range(0, len(whole), 3):
        path.write_bytes(whole[:length])
        with pytest.raises(ae.CheckpointError, match=r"model.npz"):
            ae.sync.restore(path, variables)
    assert unchanged(variables)
    refused = 0
    for position in range(len(whole)):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x81]) + whole[position + 1 :])
        try:
            ae.sync.restore(path, variables)
        except ae.CheckpointError:
            refused += 1
            assert unchanged(variables)
        else:
            assert [variable.read().tolist() for variable in variables.values()] == [[1, 1], [1, 2, 3]]
            for variable in variables.values():
                variable.assign(0)
    assert refused > len(whole) / 2


def test_damage_late_in_a_large_entry_is_found(executor, path):
    variables = {"w": ae.Variable(np.zeros(2**18 + 5))}
    np.savez(path, w=np.ones(2**18 + 5))
    content = bytearray(path.read_bytes())
    content[-1000] ^= 1
    path.write_bytes(content)
    with pytest.raises(ae.CheckpointError, match=r"'w'.*CRC"):
        ae.sync.restore(path, variables)
    assert unchanged(variables)


def test_a_device_that_runs_out_of_memory_changes_no_variable(use_executor, path):
    use_executor([Emulated(memory_bytes=1500)])
    variables = {"small": ae.Variable(np.zeros(2)), "large": ae.Variable(np.zeros(128))}
    np.savez(path, small=np.ones(2), large=np.ones(128))
    with pytest.raises(MemoryError):
        ae.sync.restore(path, variables)
    assert unchanged(variables)


def test_one_closed_executor_changes_no_variable(variables, make_executor, path):
    with make_executor():
        closed = ae.Variable(np.zeros(3))
    np.savez(path, good=np.ones(2), closed=np.ones(3))
    with pytest.raises(ae.ExecutorClosedError):
        ae.sync.restore(path, {"good": variables["good"], "closed": closed})
    assert unchanged(variables)


async def test_it_follows_earlier_assignments_and_waits_for_no_worker_or_room(use_executor, stall, path):
    use_executor([Cpu(1)], max_pending_nodes=3)
    v = ae.Variable(np.zeros(4))
    earlier = v.assign(stall())
    np.savez(path, v=np.full(4, 7.0))
    with pytest.raises(KeyError), ae.group(), ae.no_blocking():
        await ae.restore(path, {"v": v})
        raise KeyError
    stall.release()
    await ae.drain()
    assert (earlier.tolist(), v.read().tolist()) == ([1] * 4, [7] * 4)


async def test_the_loop_runs_meanwhile_and_a_cancelled_restore_changes_nothing(variables, path, stall, monkeypatch):
    read_data = reading._read_data
    monkeypatch.setattr(reading, "_read_data", lambda *arguments: read_data(*stall.kernel(arguments)))
    np.savez(path, good=np.ones(2), bad=np.ones(3))
    task = asyncio.create_task(ae.restore(path, variables))
    assert await asyncio.to_thread(stall.started.wait, 30)
    [thread] = [thread for thread in threading.enumerate() if thread.name == "asyncexec checkpoint"]
    task.cancel()
    await asyncio.wait([task])
    stall.release()
    thread.join(30)
    assert task.cancelled() and unchanged(variables)
