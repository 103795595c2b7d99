"""Which file a checkpoint goes to, and what it can hold, on every platform."""

import asyncio
import os
import types
import zipfile

import numpy as np
import pytest

import asyncexec as ae
from tests.support.cases import stalled

pytestmark = pytest.mark.usefixtures("executor")


def test_the_latest_save_wins_however_its_path_is_spelt(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    async def main():
        old, new = ae.Variable(np.zeros(2)), ae.Variable(np.full(2, 2.0))
        with stalled(np.ones(2)) as slow:
            old.assign(slow)
            first = asyncio.ensure_future(ae.save("m.npz", {"v": old}))
            second = asyncio.ensure_future(ae.save("./m.npz", {"v": new}))
            await asyncio.wait([second], timeout=2)
        await asyncio.wait_for(asyncio.gather(first, second), 5)

    asyncio.run(main())
    with np.load("m.npz") as saved:
        assert saved["v"].tolist() == [2, 2]


def test_save_refuses_a_path_that_ends_in_a_slash(tmp_path):
    with pytest.raises((OSError, ae.CheckpointError)):
        ae.sync.save(f"{tmp_path}/checkpoints/", {"weights": ae.Variable(np.ones(2))})
    assert not list(tmp_path.iterdir())


def test_a_bfloat16_variable_is_restored_unless_save_refused_it(tmp_path):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    values, path = np.array([0.5, -2, 3], bfloat16), tmp_path / "model.npz"
    try:
        ae.sync.save(path, {"weights": ae.Variable(values)})
    except ae.CheckpointError:
        assert not path.exists()
        return
    restored = ae.Variable(np.zeros(3, bfloat16))
    ae.sync.restore(path, {"weights": restored})
    assert restored.dtype == bfloat16 and restored.read().tobytes() == values.tobytes()


async def test_the_latest_save_wins_through_a_link_and_spares_other_files(tmp_path, stall):
    (tmp_path / "link").symlink_to(tmp_path)
    old = ae.Variable(np.zeros(4))
    old.assign(stall())
    slow = [ae.save(tmp_path / "link" / name, {"v": old}) for name in ("m.npz", "other.npz")]
    await ae.save(tmp_path / "m.npz", {"v": ae.Variable(np.full(4, 2.0))})
    stall.release()
    await asyncio.gather(*slow)
    for name, expected in (("m.npz", 2), ("other.npz", 1)):
        with np.load(tmp_path / name) as saved:
            assert saved["v"].tolist() == [expected] * 4


def test_a_foreign_dtype_inside_a_record_is_refused(tmp_path):
    record = np.dtype([("a", "i4"), ("b", pytest.importorskip("ml_dtypes").bfloat16, (2,))])
    with pytest.raises(ae.CheckpointError, match="bfloat16"):
        ae.sync.save(tmp_path / "m.npz", {"v": ae.Variable(np.zeros(2, record))})


def test_names_keep_their_backslashes_where_that_separates_paths(tmp_path, monkeypatch):
    path, variables = str(tmp_path / "m.npz"), {"a\\b": ae.Variable(1), "a/b": ae.Variable(2)}
    restored = {name: ae.Variable(0) for name in variables}
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "os", types.SimpleNamespace(**{**vars(os), "sep": "\\", "altsep": "/"}))
        ae.sync.save(path, variables)
        ae.sync.restore(path, restored)
    assert [int(variable) for variable in restored.values()] == [1, 2]


def test_a_save_waits_for_a_file_that_windows_reports_in_use(tmp_path, monkeypatch):
    in_use = PermissionError(13, "The process cannot access the file")
    in_use.winerror = 32
    errors, replace = [in_use] * 2, os.replace

    def replace_later(source, target):
        if errors:
            raise errors.pop()
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_later)
    ae.sync.save(tmp_path / "m.npz", {"v": ae.Variable(1)})
    assert (os.listdir(tmp_path), errors) == (["m.npz"], [])


@pytest.mark.parametrize("names", [["a", "a.npy"], ["a.npy", "a"], ["a.npy"], ["a", "a.npy.npy"], ["", ".npy"]])
def test_two_names_never_shadow_each_other_in_np_load(tmp_path, names):
    path, numbers = tmp_path / "model.npz", {name: number for number, name in enumerate(names, 1)}
    ae.sync.save(path, {name: ae.Variable(number) for name, number in numbers.items()})
    with np.load(path) as file:
        assert dict(file) == numbers
    variables = {name: ae.Variable(0) for name in names}
    ae.sync.restore(path, variables)
    assert {name: int(variable) for name, variable in variables.items()} == numbers


def test_names_that_np_load_cannot_tell_apart_are_refused(tmp_path):
    with pytest.raises(ae.CheckpointError, match="mix them up"):
        ae.sync.save(tmp_path / "model.npz", {"a.npy": ae.Variable(1), "a.npy.npy": ae.Variable(2)})
