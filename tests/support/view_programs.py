"""Seeded random programs of views and writes, which run on arrays and on handles alike."""

import operator
import random
import warnings

import numpy as np

SHAPES = [(12,), (4, 6), (6, 6), (2, 3, 4), (4, 1, 6), (2, 2, 3, 2)]
UPDATES = [operator.iadd, operator.isub, operator.imul]


def _slice(rng, length):
    bound = [None, None, *range(-length, length + 1)]
    return slice(rng.choice(bound), rng.choice([None, *bound]), rng.choice([None, None, 1, 2, -1, -2]))


def _basic_key(rng, shape):
    key = []
    for length in shape[: rng.randint(0, len(shape)) or len(shape)]:
        key += [None] * (rng.random() < 0.1)
        key.append(rng.randrange(-length, length) if length and rng.random() < 0.4 else _slice(rng, length))
    return (*key, ...) if rng.random() < 0.2 else tuple(key)


def _other_shape(rng, size):
    shape = []
    for _ in range(rng.randint(0, 2)):
        shape.append(rng.choice([n for n in range(1, size + 1) if size % n == 0] or [1]))
        size //= shape[-1]
    return (*shape, rng.choice([size, -1]))


def _assign(target, key, value):
    target[key] = value


def _update_item(target, key, update, value):
    target[key] = update(target[key], value)


def _random_step(rng, values):
    """A function of the list of values so far. It gives a new value, or None after a write."""
    count = len(values)
    i, j = max(rng.randrange(count), rng.randrange(count)), rng.randrange(count)
    shape, size = np.shape(values[i]), np.size(values[i])
    twin = rng.choice([k for k in range(count) if np.shape(values[k]) == shape])
    key, other_shape = _basic_key(rng, shape), _other_shape(rng, size)
    axes, order, any_order = rng.sample(range(len(shape)), len(shape)), rng.choice("CCFA"), rng.choice("CFAK")
    number, update, axis = rng.randint(-9, 9), rng.choice(UPDATES), rng.choice(axes or [0])
    rows = [rng.randrange(shape[0]) for _ in range(3)] if shape and shape[0] else []
    elements = [tuple(rng.randrange(length or 1) for length in shape) for _ in range(3)]
    fresh = np.arange(size).reshape(shape) + 100

    def first_where(v):
        return np.argsort(v[j].ravel()[v[j].ravel() > -(10**9)], stable=True)[0] % shape[0]

    makes = [
        (6, lambda v: v[i][key]),
        (2, lambda v: v[i].T),
        (2, lambda v: v[i].transpose(axes)),
        (5, lambda v: v[i].reshape(other_shape, order=order)),
        (2, lambda v: v[i].ravel(any_order)),
        (1, lambda v: np.squeeze(v[i])),
        (1, lambda v: np.expand_dims(v[i], axis)),
        (1, lambda v: np.moveaxis(v[i], axis, 0)),
        (1, lambda v: v[i].astype(v[i].dtype, order=any_order, copy=False)),
        (1, lambda v: v[i].copy(any_order)),
        (1, lambda v: v[i].flatten()),
        # Until its shape is known, a 0-d array is taken for an array with axes, whose sums are no scalars.
        (1 * bool(shape), lambda v: v[i] + v[twin]),
        (1, lambda v: v[i][rows]),
        (2, lambda v: v[i][v[twin] % 3 > 0]),
        (1, lambda v: v[i][v[twin].max(axis=tuple(range(1, len(shape)))) % 3 > 0]),
        (1, lambda v: v[i].sum(axis=axis)),
        (1, lambda v: v[i][np.argmax(v[j]) % shape[0]]),
        (1, lambda v: v[i][first_where(v)]),
        (3, lambda v: update(v[i], number)),
        (3, lambda v: update(v[i], v[twin])),
        (1, lambda v: update(v[i], v[j])),
        (1, lambda v: update(v[i], v[i][::-1])),
        (1, lambda v: update(v[i], v[i].T)),
    ]
    writes = [
        (4, lambda v: _assign(v[i], key, number)),
        (2, lambda v: _assign(v[i], ..., fresh)),
        (3, lambda v: [_assign(v[i], element, number + n) for n, element in enumerate(elements)]),
        (2, lambda v: _assign(v[i], ..., v[twin])),
        (1, lambda v: _assign(v[i], key, v[twin][key])),
        (1, lambda v: _assign(v[i], slice(1, None), v[i][:-1])),
        (1, lambda v: _assign(v[i], rows, number)),
        (2, lambda v: _assign(v[i], v[twin] % 2 > 0, number)),
        (1, lambda v: _assign(v[i], np.argmin(v[j]) % shape[0], number)),
        (2, lambda v: _update_item(v[i], key, update, number)),
        (1, lambda v: _update_item(v[i], v[twin] % 2 > 0, update, number)),
        (1, lambda v: _update_item(v[i][1:], ..., update, v[i][:-1])),
        (2, lambda v: np.add(v[twin], v[i], out=v[i])),
        (1, lambda v: np.negative(v[twin], out=v[i], where=v[twin] % 2 > 0)),
        (1, lambda v: np.sum(v[twin][None] + 1, axis=0, out=v[i])),
        (1, lambda v: v[i].sort(axis)),
        (1, lambda v: np.copyto(v[i], v[twin] + 1, where=v[i] % 2 > 0)),
        (1, lambda v: np.add.at(v[i], rows, number)),
        (1, lambda v: np.put(v[i], [0, -1], [number, 77])),
    ]
    # Writing into a scalar is an error in NumPy, and allowed on a handle as the Array API standard requires.
    steps = makes + writes * isinstance(values[i], np.ndarray)
    step = rng.choices([step for _, step in steps], [weight for weight, _ in steps])[0]
    return step if any(step is made for _, made in makes) else lambda v: (step(v), None)[1]


def run_steps(steps, values):
    for step in steps:
        if (result := step(values)) is not None:
            values.append(result)
    return values


def random_view_program(seed, length=25):
    """Inputs, steps, and NumPy's values at the end."""
    rng = random.Random(seed)
    shape = rng.choice(SHAPES)
    numbers = np.random.default_rng(seed)
    inputs = [np.array(numbers.integers(-50, 50, shape), order=rng.choice("CCF")) for _ in range(2)]
    steps = []

    def replay():
        return run_steps(steps, [array.copy("K") for array in inputs])

    values = replay()
    while len(steps) < length:
        step = _random_step(rng, values)
        try:
            with warnings.catch_warnings(action="error"):
                run_steps([step], values)
        except (TypeError, ValueError, IndexError, RuntimeWarning):
            values = replay()
        else:
            steps.append(step)
    return inputs, steps, values
