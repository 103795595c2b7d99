import asyncio
import errno
import os
import sys
import threading

import numpy as np
import pytest
import trio

import asyncexec as ae
from asyncexec._state import npz_writer as writing
from tests.support.checks import assert_same_bits
from tests.support.processes import run_python, run_script

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files and signals")


@pytest.fixture
def path(tmp_path):
    """A checkpoint from earlier, in which w is [1]."""
    np.savez(tmp_path / "model.npz", w=[1])
    return tmp_path / "model.npz"


@pytest.fixture
def stalled_write(stall, monkeypatch):
    """The first save stops just before it writes its data."""
    write = writing._write_archive

    def write_later(*arguments):
        monkeypatch.setattr(writing, "_write_archive", write)
        write(*stall.kernel(arguments))

    monkeypatch.setattr(writing, "_write_archive", write_later)
    return stall


def contents(path):
    with np.load(path) as file:
        return {name: file[name].tolist() for name in file}


def join_checkpoint_threads():
    for thread in threading.enumerate():
        if thread.name == "asyncexec checkpoint":
            thread.join(30)


def test_numpy_reads_what_it_writes(any_mode, path):
    arrays = {
        "file": np.asfortranarray(np.arange(6, dtype=">f4").reshape(2, 3)),
        "allow_pickle": np.array(True),
        "a/é": np.array(["ü", ""]),
        "empty": np.empty((2, 0)),
        "large": np.arange(300_003, dtype=">f8").reshape(3, -1),
        "large fortran": np.asfortranarray(np.arange(300_003).reshape(3, -1)),
        "large dates": np.arange(140_000).astype("M8[s]"),
        "large text": np.arange(50_000).astype("U6"),
    }
    variables = {name: ae.Variable(array) for name, array in arrays.items()}
    variables["view"], arrays["view"] = ae.Variable(ae.asarray(np.arange(9))[::-2]), np.arange(9)[::-2]
    ae.sync.save(path, variables)
    with np.load(path) as file:
        assert list(file) == list(arrays)
        for name, array in arrays.items():
            assert_same_bits(file[name], array, name)
    assert os.listdir(path.parent) == [path.name]


async def test_variables_and_path_are_as_of_the_call(executor, path, stall, monkeypatch):
    variables = {"w": ae.Variable(np.zeros(4))}
    variables["w"].assign(stall())
    monkeypatch.chdir(path.parent)
    saving = ae.save("plain name", variables)
    monkeypatch.undo()
    variables.pop("w").assign(9)
    stall.release()
    await saving
    assert contents(path.with_name("plain name")) == {"w": [1] * 4}


def test_under_trio(executor, path):
    v, w = ae.Variable([2]), ae.Variable([0])

    async def main():
        await ae.save(path, {"w": v})
        await ae.restore(path, {"w": w})

    trio.run(main)
    assert w.read().tolist() == [2]


def test_after_close_and_at_exit(path):
    run_script(f"""
        import atexit
        import asyncexec as ae
        with ae.Executor([ae.devices.Emulated()]):
            v = ae.Variable([2])
            v.assign_add(1)
        atexit.register(ae.sync.save, {str(path)!r}, {{"w": v}})
    """)
    assert contents(path) == {"w": [3]}


async def test_after_a_close_that_cancelled_assignments(executor, path, stall):
    v = ae.Variable(np.zeros(4))
    await v.assign_add(2)
    cancelled = v.assign_add(stall())
    closing = asyncio.create_task(executor.aclose(cancel=True))
    with pytest.raises(ae.NodeCancelledError):
        await cancelled
    stall.release()
    await closing
    await ae.save(path, {"w": v})
    assert contents(path) == {"w": [2] * 4}


async def test_the_loop_runs_meanwhile_and_a_slow_save_never_replaces_a_newer_one(executor, path, stalled_write):
    v = ae.Variable([2])
    slow = asyncio.create_task(ae.save(path, {"w": v}))
    assert await asyncio.to_thread(stalled_write.started.wait, 30)
    assert contents(path) == {"w": [1]}
    v.assign(3)
    await ae.save(path, {"w": v})
    stalled_write.release()
    await slow
    assert (contents(path), os.listdir(path.parent)) == ({"w": [3]}, [path.name])


def test_a_save_that_times_out_leaves_the_previous_file(executor, path, stalled_write):
    with pytest.raises(TimeoutError, match="checkpoint"):
        ae.sync.save(path, {"w": ae.Variable([2])}, timeout=0.01)
    stalled_write.release()
    join_checkpoint_threads()
    assert (contents(path), os.listdir(path.parent)) == ({"w": [1]}, [path.name])


@posix_only
def test_a_save_that_is_killed_midway_leaves_the_previous_file(path):
    script = f"""if True:
        import os, signal, zipfile
        import numpy as np
        import asyncexec as ae
        write = zipfile._ZipWriteFile.write
        def write_and_die(self, data):
            write(self, data)
            if len(data) > 1000:
                os.kill(os.getpid(), signal.SIGKILL)
        zipfile._ZipWriteFile.write = write_and_die
        ae.sync.save({str(path)!r}, {{"w": ae.Variable(np.ones(100_000)), "b": ae.Variable(1)}})
    """
    assert run_python("-c", script).returncode == -9
    [partial] = path.parent.glob(".asyncexec-*.tmp")
    assert partial.stat().st_size > 1000
    assert contents(path) == {"w": [1]}


@posix_only
def test_a_save_that_runs_out_of_space_leaves_the_previous_file(path):
    result = run_script(f"""
        import resource
        import numpy as np
        import asyncexec as ae
        variables = {{"w": ae.Variable(np.ones(10_000))}}
        for limit in (0, 100, 50_000, 80_200):  # up to the archive's directory, which comes last
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
            try:
                ae.sync.save({str(path)!r}, variables)
            except OSError as error:
                print(error.errno, error.filename)
    """)
    assert (result.stdout, result.stderr) == (f"{errno.EFBIG} {path}\n" * 4, "")
    assert (contents(path), os.listdir(path.parent)) == ({"w": [1]}, [path.name])


def test_a_full_disk_that_shows_only_on_sync(executor, path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*model.npz"):
        ae.sync.save(path, {"w": ae.Variable([2])})
    assert (contents(path), os.listdir(path.parent)) == ({"w": [1]}, [path.name])


@posix_only
def test_links_and_permissions_are_kept(executor, path):
    link = path.with_name("latest.npz")
    link.symlink_to(path)
    path.chmod(0o600)
    ae.sync.save(link, {"w": ae.Variable([2])})
    assert (link.is_symlink(), contents(path), path.stat().st_mode & 0o777) == (True, {"w": [2]}, 0o600)


def test_paths_that_cannot_be_written(executor, path):
    with pytest.raises(FileNotFoundError, match=r"nowhere.model.npz"):
        ae.sync.save(path.parent / "nowhere" / path.name, {})
    with pytest.raises(ae.CheckpointError, match="not a regular file"):
        ae.sync.save(path.parent, {})


@pytest.mark.parametrize("function", [ae.save, ae.restore, ae.sync.save, ae.sync.restore])
def test_mistakes_are_named_at_the_call(executor, path, function):
    v = ae.Variable([2])
    for variables, text in [([v], "not list"), ({0: v}, "the key 0"), ({"w": v.read()}, "'w' has Handle")]:
        with pytest.raises(TypeError, match=text):
            function(path, variables)
    for name in ("a\0b", "\udc80", "x" * 70_000):
        with pytest.raises(ae.CheckpointError, match="cannot hold that name"):
            function(path, {name: v})
    with pytest.raises(ae.CheckpointError, match=r"'words'.*only as a pickle"):
        function(path, {"words": ae.Variable(np.array(["a"], "T"))})
    assert contents(path) == {"w": [1]}
