"""What every backend must do besides computing: copies, errors, memory, users' ops, variables and closing."""

import threading

import numpy as np
import pytest

import asyncexec as ae
from tests.support.backends import assert_close
from tests.support.checks import assert_same_bits, check_invariants

CUBE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
ARRAYS = {
    "scalar": np.array(3.5),
    "empty": np.empty((0, 3), np.int32),
    "fortran": np.asfortranarray(CUBE),
    "turned": CUBE.transpose(1, 2, 0),
    "extremes": np.array([np.finfo("f8").max, np.finfo("f8").tiny, -0.0, np.nan, 1 + 2**-52]),
    "integers": np.array([2**63 - 1, -(2**63)]),
    "mask": CUBE > 5,
    "complex": CUBE * 1j,
    "several chunks": np.arange(2_500_001, dtype=np.int32),
}


@pytest.mark.parametrize("array", ARRAYS.values(), ids=ARRAYS)
def test_copies_keep_every_bit_and_the_layout(rig, array):
    there = rig.put(array)
    beyond = there.to_device(rig.other)
    assert (there.device, beyond.device) == (rig.device, rig.other)
    for handle in (there, beyond, beyond.to_device("CPU:0")):
        assert_same_bits(handle, array)
        assert not array.size or handle.resolve().strides == array.strides


def test_views_are_copied_between_devices(rig):
    there = rig.put(CUBE)
    for view in (lambda x: x[1], lambda x: x[:, 1, ::-2], lambda x: np.broadcast_to(x[0, 0], (2, 4))):
        assert_same_bits(view(there).to_device(rig.other), view(CUBE))


def test_a_chain_crosses_devices(rig):
    x = rig.put(CUBE) + 1
    with ae.device(rig.other):
        y = x * 2
    with ae.device("CPU:0"):
        z = y - x
    assert_close(z, CUBE + 1)
    check_invariants(rig.executor)


def test_text_stays_in_host_memory(rig):
    words = np.array(["a", "bc"])
    with ae.device(rig.device):
        assert_same_bits(np.concatenate([ae.asarray(words), words]), np.concatenate([words, words]))
        assert_same_bits(rig.put(CUBE).astype("U5"), CUBE.astype("U5"))


@pytest.mark.parametrize(
    "pick",
    [lambda x, i: x[i], lambda x, i: np.take(x, i, axis=0), lambda x, i: x[0, i - 10], lambda x, i: x[i.max()]],
)
def test_a_bad_index_fails_only_its_dependents(rig, stall, pick):
    x = rig.put(CUBE) + stall()
    bad = pick(x, rig.put([0, 5]))
    dependent, sibling = bad + 1, x * 2
    stall.release()
    with pytest.raises(IndexError, match="out of bounds") as raised:
        dependent.resolve()
    assert "test_devices.py" in raised.value.__notes__[-1]
    assert_close(sibling, (CUBE + np.ones(4)) * 2)


def test_a_write_at_a_bad_index_fails(rig):
    x = rig.put(CUBE) + 1
    with pytest.raises(IndexError, match="index 2 is out of bounds"):
        x[rig.put([0, 2])] = 0
    with pytest.raises(ValueError, match=r"cannot assign|broadcast|shape"):
        x[x > 1] = x[0, 0, :2]
    assert x.tolist() == (CUBE + 1).tolist()


def test_a_write_that_could_not_wait_leaves_its_error_until_all_is_assigned(rig):
    x = rig.put(CUBE) + 1
    with ae.no_blocking():
        x[rig.put([0, 2]) + 0] = 0
    with pytest.raises(IndexError, match="index 2 is out of bounds"):
        x.resolve()
    x[...] = 3
    assert (x.resolve() == 3).all()


@pytest.mark.parametrize("solve", [np.linalg.inv, np.linalg.cholesky, lambda x: np.linalg.solve(x, x)])
@pytest.mark.parametrize("shape", [(3, 3), (2, 3, 3)])
def test_a_singular_matrix_raises_numpys_error(rig, solve, shape):
    result = solve(rig.put(np.ones(shape)))
    assert result.device == rig.device
    with pytest.raises(np.linalg.LinAlgError):
        result.resolve()


def test_shapes_that_the_data_decide_are_checked(rig):
    x = rig.put(np.arange(5.0))
    with pytest.raises(ValueError, match="broadcast"):
        (x[x > 1] + x[x > 2]).resolve()


def test_errstate_at_the_call_applies(rig):
    with np.errstate(divide="raise"):
        result = 1 / rig.put(CUBE)
    with pytest.raises(FloatingPointError):
        result.resolve()


def test_running_out_of_memory_fails_one_node(rig):
    column = rig.put(np.ones((2**16, 1, 1), np.float32))
    with pytest.raises(MemoryError):
        ae.sync.wait(np.where(column > 0, column.reshape(1, -1, 1), column.reshape(1, 1, -1)))
    assert_close(column.sum(), np.float32(2**16))


def test_a_users_kernel_runs_on_the_devices_own_arrays(rig):
    @ae.op(outputs=("scaled", "count"), infer=lambda x, times, *, shift: (x, times))
    def scale(x, times, *, shift):
        return x * int(times) + shift, times + 1

    @scale.kernel("GPU", host_memory=["times", "count"])
    def _(x, times, *, shift):
        assert type(times) is np.ndarray
        assert isinstance(x, np.ndarray) == (rig.name == "emulated")
        return x * int(times) + shift, times + 1

    with ae.device(rig.device):
        scaled, count = scale(rig.put(CUBE).T, np.array(3), shift=1)
    assert scaled.device == rig.device
    assert_close([scaled + 1, count], [CUBE.T * 3 + 2, np.array(4)])


@pytest.mark.parametrize(("kernel", "error"), [(lambda x: {}["key"], KeyError), (lambda x: x[0, ...], ValueError)])
def test_a_users_kernel_that_raises_or_contradicts_infer(rig, kernel, error):
    op = ae.op(kernel, infer=lambda x: x)
    op.kernel("GPU")(kernel)
    with pytest.raises(error):
        (op(rig.put(CUBE)) + 1).resolve()


def test_a_users_kernel_never_runs_after_a_failure(rig, stall, tmp_path):
    def note(x):
        (tmp_path / "ran").touch()
        return x

    op = ae.op(note, infer=lambda x: x)
    op.kernel("GPU")(note)
    result = op((rig.put(CUBE) + stall())[rig.put([9])])
    stall.release()
    with pytest.raises(IndexError):
        result.resolve()
    assert not (tmp_path / "ran").exists()


def test_variables(rig):
    variable = ae.Variable(CUBE, device=rig.device)
    before = variable.read()
    variable.assign_add(1)
    failed = variable.assign(rig.put(CUBE)[rig.put([0, 7])])
    variable.assign_sub(rig.put(CUBE[0]))
    after = variable.read()
    variable.assign(2)
    with pytest.raises(IndexError):
        failed.resolve()
    assert_close([before, after, variable.read()], [CUBE, CUBE + 1 - CUBE[0], np.full_like(CUBE, 2)])
    assert (variable.device, rig.detours) == (rig.device, 0)


def test_a_write_never_reaches_an_earlier_result(rig, stall):
    x = rig.put(np.zeros(4)) + stall()
    seen = []
    for _ in range(5):
        seen += [x * 1, x.copy(), +x, x.astype("f8"), np.einsum("i->i", x).copy()]
        x += 1
    stall.release()
    assert_close(seen, [np.full(4, 1.0 + step // 5) for step in range(25)])


def test_threads_share_the_device(rig):
    results = {}

    def work(number):
        x = rig.put(np.full(1000, float(number)))
        for _ in range(30):
            x = x + 1
        results[number] = x.to_device(rig.other).sum().resolve()

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {number: 1000.0 * (number + 30) for number in range(4)}


def test_closing_finishes_the_work_and_leaves_results(rig):
    result = rig.put(CUBE) * 2
    rig.executor.close()
    assert not any(thread.is_alive() for thread in rig.executor._runtime.service.own_threads())
    assert_close(result, CUBE * 2)
    with pytest.raises(ae.ExecutorClosedError):
        result + 1


def test_part_of_a_variable_is_updated_on_its_device(rig):
    plain = np.arange(12.0).reshape(4, 3)
    variable = ae.Variable(plain, device=rig.device)
    before = variable.read()
    variable.assign_at(1, [7.0, 8.0, 9.0])
    variable.assign_at(([0, 3], slice(1, None)), -1)
    with pytest.raises(IndexError):
        variable.assign_at([0, 4], 5).resolve()
    variable.assign_add_at([2, 2, 0], 0.5)
    variable.assign_add_at((3, 0), 1).resolve()
    assert variable.read().tolist() == [[0.5, -0.5, -0.5], [7, 8, 9], [7, 8, 9], [10, -1, -1]]
    assert (variable.device, before.tolist()) == (rig.device, plain.tolist())
