import operator

import numpy as np

from tests.support.sweeps import Plain, arrays, sweep

SOME = arrays([(), (3,), (3, 5), (0, 3), (2, 3, 4)], ["i1", "f4"])
ROWS, COLUMNS = np.array([1, 0, -1]), np.array([[0], [1]])
ENTRIES = [0, -1, 7, np.int8(1), None, ..., slice(None), slice(1, None), slice(None, None, -2), slice(5, 1)]
ENTRIES += [[0, 0], [], ROWS, COLUMNS, Plain(ROWS), np.array(1)]
MASKS = [True, np.False_, [True, False, True], np.array([True, False]), Plain(np.eye(3, 5, dtype=bool))]
BAD = [1.5, "name", [0.5], np.ones(2), slice(0, 1, 0), slice(0.5, None), (..., ...), {}]
KEYS = [(), *ENTRIES, *((a, b) for a in ENTRIES for b in ENTRIES), *((ROWS, b, 0) for b in ENTRIES)]
MASKED_KEYS = [*MASKS, *((a, b) for a in MASKS for b in ENTRIES[:8]), *((..., mask) for mask in MASKS)]


def assigned(target, key, value):
    target = np.copy(target)
    target[key] = value
    return target


def test_reading():
    sweep(operator.getitem, SOME, KEYS, late=IndexError)
    sweep(operator.getitem, SOME, MASKED_KEYS, late=IndexError, data_shaped=True)
    sweep(operator.getitem, SOME[2:3], [0, *BAD])


def test_writing():
    filled = [x for x in SOME if x.size]
    values = [2, 1.5, True, np.float64(3), *arrays([(), (3,), (5,), (2, 1)], ["f8"]), [1, 2, 3]]
    sweep(assigned, filled, KEYS, values, late=(IndexError, ValueError))
    sweep(assigned, filled, MASKED_KEYS, values[:5], late=IndexError)


def test_flat():
    def read(x, key):
        return x.flat[key]

    def write(x, key, value):
        x = np.copy(x).T
        x.flat[key] = value
        return x

    keys = [0, -1, 99, slice(None, None, 2), ..., [0, 2], ROWS]
    sweep(read, SOME[2:6], keys)
    sweep(write, SOME[2:6], keys[3:], [7, [1, 2], np.arange(3)])
    sweep(write, SOME[2:6], keys[:3], [7])
    sweep(lambda x: list(x.T.flat), SOME[2:6], rank_waits=True)
