"""Built-in and NumPy functions, written in the Python that is compiled. They are inlined, and never called.

Each does its arithmetic in the order of the original. A failed ``assert`` leaves to the original. Only the functions
whose names begin with ``put`` write to what they are given.
"""

from __future__ import annotations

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


def variance(a: Any, ddof: int) -> Any:
    assert a.ndim == 1 and a.dtype.kind == "f" and isinstance(ddof, int) and len(a) > ddof
    deviations = a - mean(a, None)
    return a.dtype.type((deviations * deviations).sum() / np.intp(len(a) - ddof))


def deviation(a: Any, ddof: int) -> Any:
    return np.sqrt(variance(a, ddof))


def norm(a: Any) -> Any:
    assert a.dtype.kind != "c"
    flat = a.copy() if a.ndim == 1 else a.ravel()
    if a.dtype.kind != "f":
        flat = flat.astype(np.float64)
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


def position_in_list(items: Any, find: Any) -> Any:
    return find(np.array(items))
