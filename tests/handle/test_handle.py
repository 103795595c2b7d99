import copy
import io
import operator
import pickle
from pathlib import Path

import numpy as np
import pytest

import asyncexec as ae
from tests.support.checks import assert_same_bits

MATRIX = np.arange(6.0).reshape(2, 3)
# They change an array's size, flags or byte order in place, or expose its memory.
ABSENT_MEMBERS = {"base", "byteswap", "ctypes", "data", "dump", "dumps", "getfield", "resize"}
ABSENT_MEMBERS |= {"setfield", "setflags", "tostring", "itemset", "newbyteorder", "ptp"}


def test_a_handle_has_the_members_of_ndarray_and_no_others_but_its_own():
    def public(cls):
        return {name for name in dir(cls) if not name.startswith("_")}

    own = {"backing_device", "cancel", "done", "future", "node_id", "resolve", "to_numpy"}
    assert public(ae.Handle) == (public(np.ndarray) - ABSENT_MEMBERS) | own


def test_every_member_is_declared_for_type_checkers():
    folder = Path(ae.__file__).parent
    source = "".join(path.read_text() for name in ("_array", "_handle") for path in (folder / name).glob("*.py"))
    source += (folder / "_base" / "ndarrays.py").read_text()  # the base class that refuses to be a buffer

    class Bare:
        annotated: int

    members = sorted(set(dir(ae.Handle)) - set(dir(Bare)) - {"__annotations__", "__pyx_vtable__"})
    assert [name for name in members if name not in source] == []


def test_facts_about_a_pending_handle_do_not_wait(executor, stall):
    x = stall(MATRIX)
    with ae.no_blocking():
        assert (x.shape, x.ndim, x.size, x.dtype, x.itemsize, x.nbytes, len(x)) == ((2, 3), 2, 6, "f8", 8, 48, 2)
        assert repr(x) == f"<Handle n{x.node_id} float64[2, 3] on CPU:0, pending>"
        assert [row.shape for row in x] == [row.shape for row in reversed(x)] == [(3,), (3,)]
        assert x.device == x.backing_device == executor.devices[0]
        assert {x: 1}[x] == 1
        assert not x.done()
        with pytest.raises(TypeError, match="integer scalar"):
            operator.index(x)


@pytest.mark.parametrize(
    "convert",
    [np.asarray, float, int, bool, complex, str, pickle.dumps, np.from_dlpack, ae.Handle.item, ae.Handle.tolist],
)
def test_conversions_wait(executor, stall, convert):
    x = stall(MATRIX).sum()
    with ae.no_blocking(), pytest.raises(ae.WouldBlockError):
        convert(x)


def test_a_shape_that_the_data_decide_waits_but_later_ops_do_not(executor, stall):
    x = stall(MATRIX)
    with ae.no_blocking():
        picked = np.sort(x[x > 1] * 2)[::-1]
        total = picked.sum()
        assert (picked.dtype, total.shape) == ("f8", ())
        with pytest.raises(ae.WouldBlockError, match="data decide"):
            _ = picked.shape
    stall.release()
    assert (picked.shape, float(total)) == ((4,), 28)


def test_conversions_give_what_an_array_gives(any_mode):
    x = ae.asarray(MATRIX) + 0
    one = x[1, 1]
    assert (float(one), int(one), bool(one), complex(one), round(one / 3, 2)) == (4.0, 4, True, 4 + 0j, 1.33)
    assert (f"{one:.1f}", str(one), str(x)) == ("4.0", "4.0", str(MATRIX))
    assert (x.tolist(), x.item(4), x.T.tobytes()) == (MATRIX.tolist(), 4.0, MATRIX.T.tobytes())
    assert "abcdef"[x.argmax()] == "f"
    assert 3 in x
    assert one in x
    assert 9 not in x
    assert_same_bits(np.array([one, x[0, 1]]), np.array([4.0, 1.0]))
    with pytest.raises(ValueError, match="ambiguous"):
        bool(x)
    for refuse in (len, iter, operator.index):
        with pytest.raises(TypeError):
            refuse(one)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_duplicate_is_an_independent_handle(any_mode, duplicate):
    x = ae.asarray(MATRIX).T
    twin = duplicate(x)
    twin[0] = 9
    assert isinstance(twin, ae.Handle)
    assert_same_bits(x, MATRIX.T)
    assert_same_bits(twin[1:], MATRIX.T[1:])


def test_files(executor, tmp_path):
    x = ae.asarray(MATRIX)
    np.save(file := io.BytesIO(), x)
    assert_same_bits(np.load(io.BytesIO(file.getvalue())), MATRIX)
    x.tofile(tmp_path / "raw")
    assert_same_bits(np.fromfile(tmp_path / "raw"), MATRIX.ravel())


def test_a_handle_is_not_made_directly():
    with pytest.raises(TypeError, match="asarray"):
        ae.Handle()


def test_to_numpy_gives_a_writable_copy(executor):
    x = ae.asarray(MATRIX)
    array = x.to_numpy()
    assert_same_bits(array, MATRIX)
    array[0] = -1
    assert_same_bits(x, MATRIX)


def test_a_notebook_shows_the_values_once_they_are_ready_and_never_waits(executor, stall):
    class Printer(io.StringIO):
        text = io.StringIO.write

    def shown(handle):
        with ae.no_blocking():
            handle._repr_pretty_(printer := Printer(), False)
        return printer.getvalue()

    result = stall(MATRIX) + 1
    row = result[1]
    assert shown(result) == repr(result) and shown(row).endswith("pending>")
    stall.release()
    ae.sync.wait(result)
    assert shown(result) == f"{result!r}\n{MATRIX + 1!r}"
    assert shown(row).endswith("array([4., 5., 6.])") and shown(result[0, 0]).endswith("array(1.)")
