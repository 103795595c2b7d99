"""Seeded random programs that run on arrays and on handles alike."""

import operator
import random

import numpy as np

from asyncexec._base.thresholds import MIN_FUSED_ELEMENTS

DTYPES = ["f4", "f4", "f4", "f8", "f8", "f2", "i4", "i8", "u1", "?", "c8", ">f4"]
SMALL_SHAPES = [(), (7,), (5, 6), (3, 4, 5), (0, 3), (40, 40)]
LARGE_SHAPES = [
    (MIN_FUSED_ELEMENTS - 1,),
    (MIN_FUSED_ELEMENTS + 3,),
    (MIN_FUSED_ELEMENTS // 100 + 50, 131),
    (400, 400),
    (MIN_FUSED_ELEMENTS // 2, 3),
    (3, 70_001),
    (5, 211, 257),
    (2, 1, 3, 150, 300),
]

UNARY = [operator.neg, abs, np.tanh, np.exp, np.log, np.sqrt, np.sin, np.square, np.floor, np.isnan, np.sign]
BINARY = [
    *(operator.add, operator.sub, operator.mul, operator.truediv) * 2,
    *(operator.floordiv, operator.mod, operator.lt, operator.eq, operator.and_, operator.pow),
    *(np.maximum, np.minimum, np.fmax, np.arctan2, np.hypot, np.power, np.logical_or, np.copysign),
]
SCALARS = [0, 1, 2, 3, -1, 0.5, 2.0, -0.0, 1e30, True, np.float32(1.5), np.float64(2), np.int8(3)]
REDUCTIONS = [np.sum, np.mean, np.max, np.min, np.var, np.std, np.argmax, np.any, np.prod]


def random_input(rng, shape):
    """An array that broadcasts to ``shape``, in one of several layouts."""
    if rng.random() < 0.3:
        shape = tuple(rng.choice([1, length]) for length in shape[rng.randint(0, len(shape)) :])
    dtype = np.dtype(rng.choice(DTYPES))
    numbers = np.random.default_rng(rng.getrandbits(32))
    data = numbers.normal(0, 3, shape)
    if dtype.kind == "c":
        data = data + 1j * numbers.normal(0, 3, shape)
    array = np.array(np.abs(data) if dtype.kind == "u" else data > 0 if dtype.kind == "b" else data).astype(dtype)
    if dtype.kind == "f" and array.size > 4:
        array.reshape(-1)[numbers.integers(array.size, size=4)] = [np.nan, np.inf, 0.0, -0.0]
    return np.array(array, order=rng.choice("CCCF"))


def random_step(rng, shapes):
    """A function of the list of values so far, whose shapes are given."""
    i, j, k = (max(rng.randrange(len(shapes)), rng.randrange(len(shapes))) for _ in range(3))
    ndim = len(shapes[i])
    axis = rng.choice([-1, -1, -1, 0, None]) if ndim else None
    unary, binary, scalar, reduce = map(rng.choice, (UNARY, BINARY, SCALARS, REDUCTIONS))
    dtype, keepdims = rng.choice(DTYPES[:-2]), rng.random() < 0.8
    steps = [
        (5, lambda v: unary(v[i])),
        (8, lambda v: binary(v[i], v[j])),
        (3, lambda v: binary(v[i], scalar)),
        (2, lambda v: binary(scalar, v[i])),
        (3, lambda v: reduce(v[i], axis=axis, keepdims=keepdims)),
        (1, lambda v: np.where(v[k] > 0, v[i], v[j])),
        (1, lambda v: np.abs(v[i]).astype(dtype)),
        (0.5, lambda v: v[i].T),
        (0.5, lambda v: v[i][..., ::-1]),
        (0.5, lambda v: v[i][::2]),
        (0.3, lambda v: v[i].reshape(-1)),
        (0.3, lambda v: np.sort(v[i], axis=axis)),
        (0.3, lambda v: np.concatenate([v[i], v[j]], axis=axis)),
        (0.3, lambda v: v[i][:8] @ v[j][:8].mT),
        (0.3, lambda v: np.take(v[i], [0, -1, 0], axis=axis)),
    ]
    return rng.choices([step for _, step in steps], [weight for weight, _ in steps])[0]


def random_program(seed, large, length=14):
    """Inputs, steps, NumPy's value of each, and the positions of the values to keep."""
    rng = random.Random(seed)
    shape = rng.choice(LARGE_SHAPES if large else SMALL_SHAPES)
    values = [random_input(rng, shape) for _ in range(3)]
    inputs, steps = list(values), []
    while len(steps) < length:
        step = random_step(rng, [np.shape(value) for value in values])
        try:
            # Broadcasting a vector against a column could make a matrix of billions.
            if any(np.size(value) > 2**12 for value in values) and not _stays_small(step, values):
                continue
            with np.errstate(all="ignore"):
                values.append(step(values))
        except (TypeError, ValueError, IndexError, OverflowError, AttributeError):
            continue
        steps.append(step)
    kept = {len(values) - 1, *rng.sample(range(len(values)), 3)}
    return inputs, steps, values, sorted(kept)


def _stays_small(step, values):
    used = []

    class Recorder(list):
        def __getitem__(self, position):
            used.append(np.shape(values[position]))
            return np.ones((1,) * len(used[-1]))

    with np.errstate(all="ignore"):
        step(Recorder())
    try:
        return np.prod(np.broadcast_shapes(*used)) <= 2**20
    except ValueError:
        return max(map(np.prod, used)) <= 2**19
