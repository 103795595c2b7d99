"""The values of each dtype on which loops are likeliest to differ."""

import numpy as np

from tests.support.fused import DTYPES

KINDS = list(dict.fromkeys(DTYPES))


def special_values(dtype):
    if dtype.kind == "b":
        return np.array([0, 1, 2, 255], np.uint8).view(bool)
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        return np.array([0, 1, 2, 100, limits.min, limits.max, limits.max - 1, limits.max // 2 + 2], dtype)
    limits = np.finfo(dtype)
    positive = np.array([0, 1, 1 / 3, 3e30, np.inf, np.nan, limits.max, limits.tiny, limits.smallest_subnormal], dtype)
    signalling = (positive[4:5].view(f"u{dtype.itemsize}") + 1).view(dtype)  # the NaN next to infinity
    return np.concatenate([positive, -positive, signalling])
