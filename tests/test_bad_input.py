"""Input that is far past any real use gets a quick and clear refusal, under a cap on memory and time."""

import struct
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.support.harness import isolated, on_linux, spare_memory


def end_of_directory(size):
    return struct.pack("<4s4H2LH", b"PK\5\6", 0, 0, 1, 1, size, 0, 0)


@on_linux
@isolated
def test_restore_refuses_a_huge_directory_without_parsing_it():
    variables, declared = {"v": ae.Variable(0)}, 3 * 2**30
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "huge.npz")
        ae.sync.save(path, variables)
        with path.open("wb") as file:
            file.seek(declared)
            file.write(end_of_directory(declared))
        with spare_memory(300), pytest.raises(ae.CheckpointError, match="directory claims"):
            ae.sync.restore(path, variables)
        directory = (b"PK\1\2" + bytes(42)) * 300_000
        path.write_bytes(directory + end_of_directory(len(directory)))
        with spare_memory(300), pytest.raises(ae.CheckpointError, match="over 100,001 entries"):
            ae.sync.restore(path, variables)


def test_restore_takes_one_variable_from_among_thousands(executor, tmp_path):
    np.savez(tmp_path / "many.npz", v=7)
    with zipfile.ZipFile(tmp_path / "many.npz", "a") as archive:
        for number in range(5000):
            archive.writestr(f"layer {number}.npy", b"")
    variable = ae.Variable(0)
    ae.sync.restore(tmp_path / "many.npz", {"v": variable})
    assert int(variable) == 7


@on_linux
@isolated
def test_shared_or_deep_lists_are_taken_or_refused_quickly():
    shared, deep = [ae.asarray(1.0)], ae.asarray(1.0)
    for _ in range(40):
        shared = [shared, shared]
    for _ in range(100_000):
        deep = [deep]
    with spare_memory(1000):
        assert int(ae.submit(len, shared)) == 2
        for function in (ae.asarray, np.concatenate, lambda nested: ae.submit(len, nested)):
            with pytest.raises(ValueError):
                function(deep)


def test_asarray_refuses_a_list_nested_deeper_than_numpy_allows(executor):
    nested = ae.asarray(1.0)
    for _ in range(100):
        nested = [nested]
    with pytest.raises(ValueError):
        ae.asarray(nested)


@pytest.mark.parametrize(
    "use",
    [
        lambda name: ae.op(abs, name=name),
        lambda name: ae.Graph().add(name, "Add"),
        lambda name: ae.Graph().add("sum", name),
        ae.DeviceSpec.from_string,
        lambda name: ae.save("unused.npz", {name: ae.Variable(0)}),
    ],
)
def test_a_huge_name_is_refused_in_a_short_message(executor, use):
    with pytest.raises(ValueError, match="name") as refusal:
        use("x" * 10**7)
    assert len(str(refusal.value)) < 200


def test_a_huge_number_of_workers_is_refused():
    with pytest.raises(ValueError, match="at most 4096"):
        Cpu(10**9)
