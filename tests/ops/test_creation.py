import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu, Emulated
from tests.support.checks import assert_same_bits
from tests.support.sweeps import ABSENT, NUMBERS, OTHERS, arrays, sweep

NEW_SHAPES = [(), 0, 3, (2, 3), [1, 0, 2], -1, 2.5, (2**40, 2**40), (1,) * 65]
DTYPES = [ABSENT, None, int, "f4", "c8", "U2", str, "M8[D]", "i2,f4", "no dtype"]
FILLS = [
    0,
    2.5,
    True,
    300,
    -1,
    1j,
    np.nan,
    "abc",
    np.float32(2),
    [1, 2, 3],
    *arrays([(), (3,), (1, 1, 3), (2,)], ["f4"]),
]


def like_a_handle(function):
    """NumPy's own function on arrays, and its counterpart where ``like`` is a handle."""

    def call(like, *args, **kwargs):
        return function(*args, like=like, **kwargs)

    return call


@pytest.mark.parametrize("function", [np.zeros, np.ones])
def test_constant_arrays(function):
    sweep(like_a_handle(function), [np.ones(1)], NEW_SHAPES, dtype=DTYPES, order=[ABSENT, "F", "Z"])


def test_full():
    dtypes = [ABSENT, "i1", "u1", "f4", "c8", "U2"]
    sweep(like_a_handle(np.full), [np.ones(1)], NEW_SHAPES, FILLS, dtype=dtypes, order=[ABSENT, "F"])


@pytest.mark.parametrize("function", [np.zeros_like, np.ones_like])
def test_like(function):
    sweep(function, arrays(dtypes=NUMBERS + OTHERS), dtype=DTYPES, shape=[ABSENT, ABSENT, (2, 2), -1])


def test_full_like():
    sweep(np.full_like, arrays(), FILLS, dtype=[ABSENT, "u1", "f4"], shape=[ABSENT, ABSENT, (2, 3)])


def test_empty_has_the_shape_and_dtype(any_mode):
    x = ae.asarray(np.ones((2, 3), np.float32))
    for result in (np.empty((2, 3), "f4", like=x), np.empty_like(x)):
        assert (result.shape, result.dtype) == (result.resolve().shape, result.resolve().dtype) == ((2, 3), np.float32)


def test_like_keeps_the_layout_of_a_pending_prototype(executor, stall):
    result = np.ones_like(stall(np.ones((3, 4))).T)
    stall.release()
    assert result.resolve().flags.f_contiguous


def test_each_call_makes_an_array_of_its_own(any_mode):
    like = ae.asarray(0)
    first, second = np.zeros(3, like=like), np.zeros(3, like=like)
    first[0] = 1
    assert_same_bits(second, np.zeros(3))


def test_an_array_fill_value_is_a_snapshot(use_executor, stall):
    use_executor([Cpu(1)], execution="queued")
    like = stall()
    fills = np.array(1.0), np.ones(2)
    results = [np.full(2, fill, like=like) for fill in fills]
    for fill in fills:
        fill[...] = 5
    stall.release()
    for result in results:
        assert_same_bits(result, np.ones(2))


def test_like_stays_beside_its_prototype_unless_a_device_is_requested(use_executor):
    executor = use_executor([Cpu(1), Cpu(1), Emulated()], policy="explicit")
    host, other, gpu = executor.devices
    x = ae.asarray(np.ones((3, 4), order="F"))
    assert np.zeros_like(x).device == host
    assert np.zeros_like(x.to_device(gpu)).device == gpu
    assert np.zeros_like(x.to_device(gpu), device="cpu").device == host
    assert np.zeros_like(x, device=other).resolve().flags.f_contiguous
    ae.sync.drain()
    copies = executor.stats().copies
    with ae.device(gpu):
        result = np.full_like(x, 2)
    ae.sync.wait(result)
    assert (result.device, executor.stats().copies) == (gpu, copies)
    assert_same_bits(result, np.full((3, 4), 2.0))


ENDS = [0, 1, -3, 10, 200, 0.1, 7.3, np.float32(2.5), np.int8(100), True, np.nan, np.inf, 1e30]


def test_arange():
    def arange(like, *args, **kwargs):
        return np.arange(*args, like=like, **kwargs)

    small = ENDS[:-1]
    dtypes = [ABSENT, "i1", "u1", "f4", "c8", "?"]
    sweep(arange, [np.ones(1)], small, small, [None, 1, -1, 3, 0.1, -0.7, 0, np.float32(0.3)], dtype=dtypes)
    sweep(arange, [np.ones(1)], [*ENDS, 4 + 4j, np.timedelta64(3, "s")], dtype=dtypes)
    sweep(arange, [np.ones(1)], [np.datetime64("2020-01-01"), "2020-01"], ["2020-03"], dtype=["M8[D]"])
    sweep(arange, [np.ones(1)], [2**62, 2**63 - 9], [2**63 - 1], [2**59, 2**60 + 1])


def test_linspace():
    ends = arrays([(), (3,), (2, 1), (2,)], ["i8", "f4"]) + arrays([()], ["c16"])
    options = {"endpoint": [ABSENT, False], "dtype": [ABSENT, "i4", "f4"], "axis": [ABSENT, -1, 1]}
    sweep(np.linspace, ends, [*ends, 1, 2.5, [1, 2, 3]], [0, 1, 2, 7, -1, 2.0], retstep=[False, True], **options)


def test_eye_and_identity():
    like = [np.ones(1)]
    options = {"M": [ABSENT, 0, 4, -1], "k": [ABSENT, 1, -7], "dtype": [ABSENT, "i1", None], "order": [ABSENT, "F"]}
    sweep(lambda like, n, **kw: np.eye(n, like=like, **kw), like, [0, 1, 3, -1, 2.0], **options)
    sweep(lambda like, n, **kw: np.identity(n, like=like, **kw), like, [0, 3, -1], dtype=[ABSENT, "?"])


def test_meshgrid():
    vectors = arrays([(), (0,), (3,), (2, 2)], ["i8", "f4"])
    options = {"copy": [ABSENT, False], "sparse": [ABSENT, True], "indexing": [ABSENT, "ij", "yx"]}
    sweep(np.meshgrid, vectors, **options)
    sweep(np.meshgrid, vectors, [*vectors, [1, 2]], [*vectors, 4], **options)


def test_meshgrid_without_a_copy_gives_views(any_mode):
    x = ae.asarray([1.0, 2.0])
    viewed, copied = np.meshgrid(x, [0, 0, 0], copy=False)[0], np.meshgrid(x, [0, 0, 0])[0]
    x[0] = 9
    assert (viewed.tolist(), copied.tolist()) == ([[9, 2]] * 3, [[1, 2]] * 3)
