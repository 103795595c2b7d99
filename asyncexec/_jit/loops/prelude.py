"""Built-in and NumPy functions, written in the Python that is compiled. They are inlined, and never called.

Each does its arithmetic in the order of the original. A failed ``assert`` leaves to the original. Only the functions
whose names begin with ``put`` write to what they are given.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np


def smallest(items: Any) -> Any:
    best = items[0]
    for position in range(1, len(items)):
        item = items[position]
        if item < best:
            best = item
    return best


def largest(items: Any) -> Any:
    best = items[0]
    for position in range(1, len(items)):
        item = items[position]
        if item > best:
            best = item
    return best


def total(items: Any, result: Any, is_compensated: bool) -> Any:
    for item in items:
        assert isinstance(item, (int, float, complex, np.number, np.bool_))
        result = result + item
        # From 3.12 Python keeps the rounding errors of a sum of its own floats.
        assert not (is_compensated and isinstance(result, (float, complex)) and not isinstance(result, np.number))
    return result


def any_item(items: Any) -> bool:
    for item in items:
        if item:
            return True
    return False


def all_items(items: Any) -> bool:
    for item in items:
        if not item:
            return False
    return True


def contains(items: Any, wanted: Any) -> bool:
    assert wanted == wanted  # Python would find a NaN by its identity
    for item in items:
        if item == wanted:
            return True
    return False


def repeated(items: Any, count: int) -> Any:
    result = []
    for _ in range(count):
        for item in items:
            result.append(item)
    return result


def put_items(items: Any, more: Any) -> None:
    for position in range(len(more)):
        items.append(more[position])


def array_of(items: Any, dtype: Any) -> Any:
    assert len(items)
    result = np.empty(len(items), dtype)
    for position, item in enumerate(items):
        result[position] = item
    return result


def array_of_rows(rows: Any, dtype: Any) -> Any:
    assert len(rows) and len(rows[0])
    result = np.empty((len(rows), len(rows[0])), dtype)
    for position, row in enumerate(rows):
        assert len(row) == result.shape[1]
        result[position] = row
    return result


def counted(numbers: range, dtype: Any) -> Any:
    result = np.empty(len(numbers), dtype)
    for position, number in enumerate(numbers):
        result[position] = number
    return result


def identity(order: int, dtype: Any) -> Any:
    result = np.zeros((order, order), dtype)
    for position in range(order):
        result[position, position] = 1
    return result


def take(a: Any, indices: Any) -> Any:
    assert a.ndim <= 2 and indices.ndim == 1
    result = np.empty((len(indices),) + a.shape[1:], a.dtype)  # noqa: RUF005
    for position, index in enumerate(indices):
        result[position] = a[index]
    return result


def take_listed(a: Any, items: Any) -> Any:
    indices = np.array(items)
    assert indices.dtype.kind == "i"
    return take(a, indices)


def compress(a: Any, mask: Any) -> Any:
    assert a.ndim <= 2 and len(mask) == len(a)
    if mask.ndim == 2:
        assert mask.shape[1] == a.shape[1]
        a, mask = a.ravel(), mask.ravel()
    assert mask.ndim == 1
    result = np.empty((mask.sum(),) + a.shape[1:], a.dtype)  # noqa: RUF005
    count = 0
    for position in range(len(mask)):
        if mask[position]:
            result[count] = a[position]
            count += 1
    return result


def put_where(a: Any, mask: Any, number: Any) -> None:
    assert a.ndim == mask.ndim == 1 and len(mask) == len(a)
    item, mask = np.full(1, number, a.dtype)[0], mask.copy()
    for position in range(len(mask)):
        if mask[position]:
            a[position] = item


def position_of_least(a: Any) -> Any:
    assert a.dtype.kind != "c"
    best, found = a[0], 0
    for position in range(1, len(a)):
        if best == best and not a[position] >= best:  # the first NaN wins
            best, found = a[position], position
    return np.intp(found)


def position_of_greatest(a: Any) -> Any:
    assert a.dtype.kind != "c"
    best, found = a[0], 0
    for position in range(1, len(a)):
        if best == best and not a[position] <= best:
            best, found = a[position], position
    return np.intp(found)


def mean(a: Any, axis: Any) -> Any:
    assert a.dtype.kind != "c" and a.size
    if a.dtype.kind != "f":
        assert a.ndim == 1 and a.size <= 8192  # NumPy casts that many at a time
        a = a.astype(np.float64)
    sums = a.sum(axis)
    quotient = sums / np.intp(a.size if axis is None else a.shape[axis])
    return quotient.astype(a.dtype) if isinstance(quotient, np.ndarray) else a.dtype.type(quotient)


def variance(a: Any, axis: Any, ddof: int) -> Any:
    count = a.size if axis is None else a.shape[axis]
    assert a.dtype.kind == "f" and isinstance(ddof, int) and count > ddof
    deviations = a - (a.sum(axis, keepdims=True) / np.intp(count)).astype(a.dtype)
    quotient = (deviations * deviations).sum(axis) / np.intp(count - ddof)
    return quotient.astype(a.dtype) if isinstance(quotient, np.ndarray) else a.dtype.type(quotient)


def deviation(a: Any, axis: Any, ddof: int) -> Any:
    return np.sqrt(variance(a, axis, ddof))


def norm(a: Any, order: Any, axis: Any) -> Any:
    assert a.dtype.kind != "c"
    if a.dtype.kind != "f":
        a = a.astype(np.float64)
    if order is not None:
        assert a.ndim == 1 or axis is not None
        if order == 1:
            return np.abs(a).sum(axis)
        if order == np.inf:
            return np.abs(a).max(axis)
        assert order == 2
    if axis is not None:
        return np.sqrt((a * a).sum(axis))
    flat = a.copy() if a.ndim == 1 else a.ravel()
    return np.sqrt(flat.dot(flat))


def outer(a: Any, b: Any) -> Any:
    return a.flatten()[:, None] * b.flatten()[None, :]


def running_sum(a: Any) -> Any:
    assert a.ndim == 1 and (a.dtype.kind == "f" or a.dtype.type is np.int64)
    result = a.copy()
    for position in range(1, len(a)):
        result[position] += result[position - 1]
    return result


def cross(a: Any, b: Any) -> Any:
    assert a.ndim == b.ndim == 1 and len(a) == len(b) == 3 and a.dtype.type is b.dtype.type and a.dtype.kind == "f"
    return np.array([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]])


def rounded_to(a: Any, scale: float) -> Any:
    return np.rint(a * scale) / scale


def in_order(a: Any, longest: int) -> Any:
    """Only where every sort gives the same, so with no NaN and no negative zero."""
    assert a.ndim == 1 and a.dtype.kind != "b" and a.dtype.kind != "c" and len(a) <= longest
    result = a.copy()
    for position in range(len(a)):
        item = result[position]
        assert item == item and (item != 0 or math.copysign(1.0, item) > 0)
        while position > 0 and result[position - 1] > item:
            result[position] = result[position - 1]
            position -= 1
        result[position] = item
    return result


def median(a: Any) -> Any:
    assert a.size
    return mean(in_order(a.flatten(), 128)[(a.size - 1) // 2 : a.size // 2 + 1], None)


def of_list(items: Any, function: Any) -> Any:
    return function(np.array(items))


def positions_along(a: Any, axis: int, find: Any) -> Any:
    assert a.ndim == 2 and a.size and -2 <= axis < 2
    rows = a if axis % 2 else a.T
    result = np.empty(len(rows), np.intp)
    for position in range(len(rows)):
        result[position] = find(rows[position])
    return result


def count_true(a: Any) -> Any:
    assert a.dtype.kind == "b"
    return np.intp(a.sum())


def true_positions(mask: Any) -> Any:
    assert mask.ndim == 1 and mask.dtype.kind == "b" and mask.any()
    result = np.empty((mask.sum(), 1), np.intp)
    count = 0
    for position in range(len(mask)):
        if mask[position]:
            result[count, 0] = position
            count += 1
    return (result[:, 0],)


def are_equal(a: Any, b: Any) -> bool:
    return a.shape == b.shape and bool((a == b).all())


def are_close(a: Any, b: Any, rtol: float, atol: float) -> bool:
    assert a.dtype.type is b.dtype.type and a.dtype.kind == "f" and np.isfinite(b).all()
    assert isinstance(rtol, (int, float)) and isinstance(atol, (int, float)) and 0 <= rtol <= 1 and 0 <= atol <= 1
    return bool((np.abs(a - b) <= atol + rtol * np.abs(b)).all())


def differences(a: Any) -> Any:
    assert a.ndim == 1 and a.dtype.kind != "b" and len(a) > 1
    return a[1:] - a[:-1]


def rolled(a: Any, shift: int) -> Any:
    assert a.ndim == 1 and len(a) and isinstance(shift, int)
    result = np.empty(len(a), a.dtype)
    start = shift % len(a)
    result[start:] = a[: len(a) - start]
    result[:start] = a[len(a) - start :]
    return result.reshape(len(a))


def diagonal_matrix(a: Any) -> Any:
    assert a.ndim == 1 and len(a)
    result = np.zeros((len(a), len(a)), a.dtype)
    for position in range(len(a)):
        result[position, position] = a[position]
    return result


def put_at(a: Any, indices: Any, items: Any) -> None:
    assert a.ndim == indices.ndim == 1
    indices, items = indices.copy(), items.copy()
    assert items.ndim == 1 and items.dtype.type is a.dtype.type and len(items) == len(indices)
    for position in range(len(indices)):
        a[indices[position]] = items[position]


def put_number_at(a: Any, indices: Any, number: Any) -> None:
    put_at(a, indices, np.full(len(indices), number, a.dtype))


def list_of(items: Any) -> Any:
    result = []
    for item in items:
        result.append(item)
    return result


def part_of_list(items: Any, start: Any, stop: Any) -> Any:
    count = len(items)
    first = 0 if start is None else max(int(start) + count, 0) if start < 0 else int(start)
    end = count if stop is None else int(stop) + count if stop < 0 else min(int(stop), count)
    result = []
    for position in range(first, end):
        result.append(items[position])
    return result
