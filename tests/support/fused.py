"""Fused programs for tests: made from formulas or at random, and evaluated by one NumPy call for each instruction."""

import contextlib
import operator
import threading

import numpy as np

from asyncexec._fusion.compiler import COMPILER
from asyncexec._fusion.program import (
    CAST,
    CLIP,
    MAX,
    MEAN,
    MIN,
    POW,
    ROUND,
    STD,
    SUM,
    VAR,
    WHERE,
    Control,
    Instruction,
    Program,
    Team,
    complaints,
    power_options,
    supports,
)

DTYPES = [np.dtype(char) for char in "?bBhHiIlL" + "fd" * 7]
UFUNCS = sorted({u for u in vars(np).values() if isinstance(u, np.ufunc) and u.nout == 1 and not u.signature}, key=str)
ARITHMETIC = [np.add, np.subtract, np.multiply, np.divide, np.sqrt, np.negative, np.absolute, np.square, np.reciprocal]
REDUCTIONS = {SUM: np.sum, MAX: np.max, MIN: np.min, MEAN: np.mean, VAR: np.var, STD: np.std}
NUMBERS = [0, 1, 2, -1, 3, 100, 300, 2**40, 0.5, -0.0, 2.0, 1 / 3, -1.5, 1e30, 1e-30, np.inf, np.nan, True]


def type_of(value):
    return type(value) if type(value) in (int, float, bool) else value.dtype


def call(function, operands, dtype, options):
    if function is CAST:
        return (
            np.array(operands[0], dtype) if type(operands[0]) in (int, float) else np.array(operands[0]).astype(dtype)
        )
    if function is WHERE:
        return np.where(*operands)
    if function is CLIP:
        bounds = iter(operands[1:])
        return np.clip(operands[0], *(next(bounds) if present else None for present in options))
    if function is POW:
        return operator.pow(np.asarray(operands[0]), operands[1])
    if function is ROUND:
        return np.round(operands[0], *options)
    if function in REDUCTIONS:
        return REDUCTIONS[function](operands[0], axis=-1, keepdims=True, **({"ddof": options[0]} if options else {}))
    return function(*operands)


class Recording:
    """Evaluates instructions as they are added. ``messages`` has NumPy's floating-point complaints."""

    def __init__(self, inputs):
        self.inputs, self.values, self.instructions, self.messages = list(inputs), list(inputs), [], set()

    def write(self, text):
        self._heard.add((len(self.instructions), text.removeprefix("Warning: ").strip()))

    def add(self, function, *registers, dtype=None, options=()):
        """The new register, or None if the instruction cannot be fused."""
        operands, self._heard = [self.values[register] for register in registers], set()
        with np.errstate(all="log", call=self):
            value = np.asarray(call(function, operands, dtype, options))
        if not supports(function, list(map(type_of, operands)), value.dtype, options):
            return None
        self.messages |= self._heard
        self.instructions.append(Instruction(function, registers, value.dtype, options))
        self.values.append(value)
        return len(self.values) - 1

    def program(self, outputs=None):
        return Program(list(map(type_of, self.inputs)), self.instructions, outputs or [len(self.values) - 1])


class Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, calls, *call):
        self.calls, self.call = calls, call
        calls.append(self)

    def _apply(self, function, *operands):
        return Symbol(self.calls, function, [x if isinstance(x, Symbol) else Symbol(self.calls, x) for x in operands])

    def __array_ufunc__(self, ufunc, method, *operands):
        return self._apply(ufunc, *operands)

    def __array_function__(self, function, types, operands, keywords):
        return self._apply({np.where: WHERE, **{f: name for name, f in REDUCTIONS.items()}}[function], *operands)


def record(formula, *arguments):
    """The formula's own constants become further inputs. Its reductions are over rows, and keep their axis."""
    symbols = []
    formula(*[Symbol(symbols, argument) for argument in arguments])
    inputs = [symbol for symbol in symbols if len(symbol.call) == 1]
    recording = Recording([symbol.call[0] for symbol in inputs])
    registers = {id(symbol): register for register, symbol in enumerate(inputs)}
    for symbol in symbols:
        if id(symbol) not in registers:
            function, operands = symbol.call
            registers[id(symbol)] = recording.add(function, *(registers[id(operand)] for operand in operands))
    return recording


def run_generated(program, *arguments, **options):
    """With the fixture ``jit``. A run that is stopped from the start asks for the code, and touches nothing."""
    stopped = Control()
    stopped.stop()
    program.run(*arguments, control=stopped, jit=True)
    COMPILER.wait()
    return program.run(*arguments, **options, jit=True)


def messages(run):
    return {(at, text) for at, name, flags in run.flags for _, text in complaints(flags, name)}


def same_bits(actual, expected):
    """Which NaN an operation gives depends on where the array is cut, so NaNs only have to be in the same places."""
    if actual.dtype != expected.dtype or actual.shape != expected.shape:
        return False
    if actual.dtype.kind == "f":
        actual, expected = (np.where(np.isnan(x), np.nan, x) for x in (actual, expected))
    return actual.tobytes() == expected.tobytes()


@contextlib.contextmanager
def assisted(workers=2):
    """A team whose other workers keep assisting."""
    team, done = Team(workers), threading.Event()

    def work():
        while not done.is_set():
            team.assist()

    threads = [threading.Thread(target=work) for _ in range(workers - 1)]
    for thread in threads:
        thread.start()
    try:
        yield team
    finally:
        done.set()
        team.recall()
        for thread in threads:
            thread.join()


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_values(rng, shape, dtype, special):
    if dtype.kind == "f":
        values, limits = np.array(rng.standard_normal(shape) * 3, dtype), np.finfo(dtype)
        odd = [0.0, -0.0, np.inf, -np.inf, np.nan, limits.max, limits.min, limits.tiny, limits.smallest_subnormal, 1]
    elif dtype.kind == "b":
        return np.array(rng.random(shape) < 0.5)
    else:
        values, limits = np.array(rng.integers(-9, 60, shape)).astype(dtype), np.iinfo(dtype)
        odd = [0, 1, limits.max, limits.min, limits.max - 1]
    if special:
        chosen = rng.random(shape) < pick(rng, [0.3, 2 / max(values.size, 4)])
        values = np.where(chosen, rng.choice(np.array(odd, dtype), shape), values)
    return values


def random_layout(rng, values):
    """The same values, sliced out of a larger array, with the axes in any order and at any address."""
    if not values.ndim or rng.random() < 0.4:
        return values.copy()
    order = rng.permutation(values.ndim) if rng.random() < 0.25 else np.arange(values.ndim)
    cuts = [(rng.integers(3), pick(rng, [1, 1, 1, 1, 2, 3]), values.shape[axis]) for axis in order]
    shape = [2 * start + step * length for start, step, length in cuts]
    memory = np.zeros(np.prod(shape) * values.itemsize + 1, np.uint8)
    whole = np.ndarray(shape, values.dtype, memory, offset=int(rng.random() < 0.15))
    view = whole[tuple(slice(start, start + step * n, step) for start, step, n in cuts)].transpose(np.argsort(order))
    view[...] = values
    return view


def random_domain(rng):
    lengths = [1, 2, 3, 5, 8, 17, 24, 38, 64, 129, 348, 1024, 1537, 5000, 20_001]
    while True:
        domain = tuple(pick(rng, lengths) for _ in range(pick(rng, [0, 1, 1, 2, 2, 2, 2, 3, 3, 4])))
        if np.prod(domain, dtype=float) <= 60_000:
            return domain


def random_inputs(rng, domain):
    special, usual = rng.random() < 0.5, pick(rng, DTYPES)
    inputs = []
    if domain and rng.random() < 0.3:  # a stencil
        whole = random_values(rng, [length + 2 for length in domain], usual, special)
        for _ in range(rng.integers(1, 5)):
            inputs.append(whole[tuple(slice(at := rng.integers(3), at + length) for length in domain)])
    while not inputs or (len(inputs) < 6 and rng.random() < 0.6):
        dtype, shape = usual if rng.random() < 0.7 else pick(rng, DTYPES), domain
        if inputs and rng.random() < 0.3:
            inputs.append(pick(rng, NUMBERS) if rng.random() < 0.7 else random_values(rng, (), dtype, special)[()])
            continue
        if inputs and rng.random() < 0.4:
            shape = tuple(pick(rng, [1, length]) for length in domain)[rng.integers(2) :]
        inputs.append(random_layout(rng, random_values(rng, shape, dtype, special)))
    return inputs


def add_random_instruction(rng, recording, domain):
    values = recording.values
    scalars = [register for register, value in enumerate(recording.inputs) if not np.ndim(value)]

    def any_register():
        return len(values) - 1 if rng.random() < 0.4 else int(rng.integers(len(values)))

    first, draw = any_register(), rng.random()
    if draw < 0.7:
        ufunc = pick(rng, ARITHMETIC if draw < 0.45 else UFUNCS)
        recording.add(ufunc, first, *(any_register() for _ in range(ufunc.nin - 1)))
    elif draw < 0.76:
        recording.add(CAST, first, dtype=pick(rng, DTYPES))
    elif draw < 0.84:
        if rng.random() < 0.7:
            first = recording.add(pick(rng, [np.less, np.greater_equal, np.not_equal]), first, any_register()) or first
        recording.add(WHERE, first, any_register(), any_register())
    elif draw < 0.87 and scalars:
        present = pick(rng, [(True, True), (True, False), (False, True)])
        recording.add(CLIP, first, *(pick(rng, scalars) for _ in range(sum(present))), options=present)
    elif draw < 0.9 and scalars:
        exponent = pick(rng, scalars)
        recording.add(POW, first, exponent, options=power_options(values[exponent]))
    elif draw < 0.92:
        recording.add(ROUND, first, options=pick(rng, [(), (2,), (-1,)]))
    elif len(domain) > 1 and domain[-1] > 1 and np.shape(values[first]) == domain:
        function = pick(rng, list(REDUCTIONS))
        recording.add(function, first, options=(1,) if function in (VAR, STD) and rng.random() < 0.5 else ())


def random_recording(rng, domain):
    recording = Recording(random_inputs(rng, domain))
    wanted = pick(rng, [1, 2, 3, 6, 12])
    while len(recording.instructions) < wanted:
        with contextlib.suppress(TypeError, OverflowError, ValueError):  # NumPy refuses it
            add_random_instruction(rng, recording, domain)
    return recording
