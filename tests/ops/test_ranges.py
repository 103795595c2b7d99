import numpy as np

import asyncexec as ae
from tests.support.sweeps import ABSENT, arrays, sweep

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
