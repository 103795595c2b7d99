"""Random functions of statements on large arrays, and everything that a caller can observe of them."""

import itertools
import traceback
import types
import warnings

import numpy as np

from tests.support.fused import pick, random_values

# NumPy reuses temporaries from 256 KiB.
SHAPES = [
    (40, 40), (90, 100), (3000, 3), (2, 4500), (190, 190), (120, 300), (21, 20, 20), (30, 1, 300), (60, 70, 2), (9000,),
    (40_000,),
]  # fmt: skip
DTYPES = [np.dtype(char) for char in "dddddfffllihB?"]
NUMBERS = [
    "0", "1", "2", "-1", "3", "0.5", "2.0", "-1.5", "0.25", "1e30", "1e-30", "300", "True", "p", "q", "box.k", "G",
]  # fmt: skip
UNARY = [
    "-{}", "abs({})", "~{}", "{} ** 2", "{} ** 0.5", "{} ** 3", "{} ** -1", "{} ** p", "np.power({}, 2)", "{}.copy()",
]  # fmt: skip
UNARY += [f"np.{name}({{}})" for name in ("sqrt", "exp", "log", "tanh", "floor", "isnan", "sign", "asarray", "round")]
UNARY += [f"{{}}.astype({name})" for name in ("np.float32", "float", "int", "'u1'", "bool", "np.float64, copy=False")]
UNARY += [
    "np.clip({}, -1, 2)", "np.clip({}, 0, 255).astype(np.uint8)", "{}.clip(p, None)", "np.round({}, 2)", "relu({})",
    "scaled({})", "box.layer({})", "box({})",
]  # fmt: skip
UNARY += [
    "np.sort({})", "noisy({})", "same({})", "np.roll({}, 1, axis=0)", "np.roll({}, -3, -1)",
    "np.roll({}, (q, 1), (1, 0))",
]  # fmt: skip
UNARY += ["{}[::-1]", "{}[...]", "{}.T.T", "({} if p > 0 else a)", "{}[order]", "{}[rows, columns]", "({} * 1j).imag"]
BINARY = [f"{{}} {sign} {{}}" for sign in ["+", "-", "*", "/"] * 6 + ["//", "%", "<", ">=", "==", "&", "|", "**", ">>"]]
BINARY += ["np.maximum({}, {})", "np.hypot({}, {})", "np.where({} > 0, {}, 1)", "blend({}, {})", "scaled({}, by={})"]
BINARY += ["{}\n        * {}", "np.fmax({}, {})"]
REDUCTIONS = ["np.sum({}, {})", "{}.sum({})", "{}.max({})", "np.min({}, {})", "{}.mean({})", "np.var({}, {})"]
REDUCTIONS += ["{}.std({})", "np.linalg.norm({}, {})"]
UPDATES = ["+=", "-=", "*=", "/=", "+=", "*=", "**=", "&=", "//="]

PRELUDE = """
import numpy as np

G = 1.5
log = []

def relu(x):
    return np.maximum(x, 0)

def same(x):
    return x

def scaled(x, by=2, *, shift=0.5):
    if by is None:
        return x
    y = x * by
    y = y + shift
    y /= G
    return y

def blend(x, y):
    low, high = np.minimum(x, y), np.maximum(x, y)
    high = high * 1.0
    high[high > 1] = 1
    return low * 0.5 + high

def noisy(x):
    global G
    G += 0.25
    log.append(np.shape(x))
    if len(log) % 3 == 0 and type(x) is np.ndarray and x.flags.writeable:
        x[...] = x[::-1]
    return x

class Box:
    k = 3

    def layer(self, x):
        return 1 / (1 + np.exp(-x * self.k))

    def __call__(self, x):
        return np.where(x >= 0, x, self.__slope * x)

    __slope = 0.1
"""
PARAMETERS = "a, b, c, row, column, box, table, p, q, order, rows, columns"


def random_arguments(seed, module, stretch=0):
    """``stretch`` gives other lengths and other numbers, of the same kinds."""
    rng = np.random.default_rng([seed, 1])
    shape = tuple(length + stretch * (length > 1) for length in pick(rng, SHAPES))
    usual, is_special, usual_order = pick(rng, DTYPES[:8]), rng.random() < 0.3, pick(rng, "CCCCF")
    values = np.random.default_rng([seed, 2, stretch])

    def array(shape):
        dtype = usual if rng.random() < 0.8 else pick(rng, DTYPES)
        margin, order = pick(rng, [0, 0, 0, 1]), usual_order if rng.random() < 0.92 else "F"
        whole = random_values(values, tuple(length + margin for length in shape), dtype, is_special)
        return np.array(whole, order=order)[(slice(margin, None),) * len(shape)]

    a, b, c, box = array(shape), array(shape), array(shape), module.Box()
    box.w, c = array(shape), pick(rng, [c, c, c, c, a, a[...]])
    row, column = array(shape[-1:]), array((*shape[:-1], 1))
    p, q = pick(rng, [0.5, 2, 1.25, np.float32(3), np.float64(-2), np.int64(2)]) + stretch, 2 + stretch
    indices = [values.integers(-length, length, shape) for length in (shape[0], shape[-1])]
    return [a, b, c, row, column, box, {"x": array(shape)}, p, q, values.permutation(shape[0]), *indices]


class Writer:
    """It runs each statement as it writes it, so that most of those that it keeps make sense."""

    def __init__(self, seed):
        self.rng = np.random.default_rng([seed, 0])
        module = types.ModuleType("scratch")
        exec(PRELUDE, vars(module))
        self.names = vars(module) | dict(zip(PARAMETERS.split(", "), random_arguments(seed, module), strict=True))
        self.arrays = ["a", "b", "c"]
        self.fresh = (f"v{number}" for number in itertools.count())

    def pick(self, choices):
        return pick(self.rng, choices)

    def array(self):
        draw = self.rng.random()
        if draw < 0.15:
            return self.pick(["row", "column", "box.w", "table['x']", "a.T", "np.outer(column[:, 0], row)"])
        return self.arrays[-1] if draw < 0.45 else self.pick(self.arrays)

    def expression(self, depth, leaf):
        draw = self.rng.random()
        if not depth or draw < 0.1:
            return leaf()
        first = self.expression(depth - 1, leaf)
        if draw < 0.33:
            return f"({self.pick(UNARY).format(first)})"
        if draw < 0.4:
            axis = self.pick(["-1", "-1", "1", "0", "(0, 1)", "-2"])
            options = f"axis={axis}" + self.pick([", keepdims=True"] * 3 + [""])
            return f"({leaf()} - {self.pick(REDUCTIONS).format(first, options)})"
        second = self.pick(NUMBERS) if draw < 0.6 else self.expression(depth - 1, leaf)
        return f"({self.pick(BINARY).format(*self.rng.permutation([first, second]))})"

    def statement(self):
        """With the names that it binds."""
        draw, depth = self.rng.random(), self.pick([1, 2, 2, 3])
        value, old, sign = self.expression(depth, self.array), self.pick(self.arrays), self.pick(UPDATES)
        if draw < 0.4:
            return f"{(name := next(self.fresh))} = {value}", [name]
        if draw < 0.5:
            return f"{old} = {value}", []
        if draw < 0.55:
            names = next(self.fresh), next(self.fresh)
            return self.pick(["{}, {} = {}, {}", "{} = {} = {}"]).format(*names, value, self.array()), names
        if draw < 0.68:
            return f"{self.pick([old, old, old, 'box.w', 'table[chr(120)]', f'{old}[...]'])} {sign} {value}", []
        if draw < 0.73:
            return f"{self.pick(['box.w', f'{old}[:]', f'{old}[order]', 'table[chr(120)]'])} = {value}", []
        if draw < 0.85:
            keys = self.pick([["1:-1", ":-2", "2:"], ["..., 1:", "..., :-1"], [":q", "-q:"], ["::2"], ["0", "-1"]])
            value = self.expression(depth, lambda: f"{self.pick(self.arrays)}[{self.pick(keys)}]")
            return f"{old}[{self.pick(keys)}] {self.pick(['=', '=', sign])} {value}", []
        if draw < 0.88:
            out = self.pick(
                [old, f"out={old}", f"out={old}, where={self.pick(['b > 0', 'column < 1', f'{old} != 0'])}"]
            )
            call = self.pick(["np.divide({}, b, {})", "np.exp({}, {})", "np.subtract(2, {}, {})"]).format(value, out)
            return self.pick([call, f"{old} = {call}", f"{old} = {call} * 2"]), []
        if draw < 0.97:
            mask = self.pick([f"{old} > 0", "b < 1", "a > 7", f"{self.pick(self.arrays)} != 0", self.arrays[-1]])
            value = self.expression(depth - 1, lambda: f"{self.pick(self.arrays)}[{mask}]")
            return f"{old}[{mask}] {self.pick(['=', '=', sign])} {self.pick([value, value, self.pick(NUMBERS)])}", []
        return f"log.append({self.pick([value, f'{old}[b > 0]', f'{value}.sum(axis=0)'])})", []

    def block(self, count):
        lines = []
        while len(lines) < count:
            text, names = self.statement()
            try:
                with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                    exec(text, self.names)
            except Exception:
                if self.rng.random() > 0.02:
                    continue
            lines.append(text)
            self.arrays += [name for name in names if np.shape(self.names.get(name)) == np.shape(self.names["a"])]
        return lines

    def source(self):
        first, second = self.block(self.pick([0, 1, 2])), self.block(self.pick([1, 2, 4, 6]))
        mode = self.pick(["'ignore'", "'raise'", "'warn'", "'ignore', invalid='raise'"])
        kept = ", ".join(self.pick(self.arrays) for _ in range(self.pick([1, 1, 3])))
        opening, closing = self.pick(
            [("if q:", [])] * 4
            + [("for _ in range(2):", []), (f"with np.errstate(all={mode}):", [])]
            + [("try:", ["except Exception:", "    return sorted(locals().items())"])]
        )
        lines = [*first, opening, *(f"    {line}" for line in second), *closing]
        lines.append(f"return {self.arrays[-1]}, {kept}, {self.expression(2, self.array)}")
        return f"{PRELUDE}\ndef function({PARAMETERS}):\n" + "".join(f"    {line}\n" for line in lines)


def _arrays_in(value):
    if isinstance(value, dict) or type(value).__name__ == "Box":
        value = list((value if isinstance(value, dict) else vars(value)).values())
    return [leaf for item in value for leaf in _arrays_in(item)] if isinstance(value, list | tuple) else [value]


def _outline(value):
    if not isinstance(value, np.ndarray | np.generic):
        return repr(value)
    strides = [stride for stride, length in zip(value.strides, value.shape, strict=True) if length > 1]
    whole = value.base if isinstance(value.base, np.ndarray) and value.base.dtype.kind != "c" else value
    data = [np.where(part != part, part.dtype.type(7), part).tobytes() for part in (value, whole)]
    return (
        type(value),
        value.dtype.char,
        value.shape,
        strides,
        value.flags.owndata,
        value.flags.writeable,
        hash(tuple(data)),
    )


def observe(function, module, arguments, action):
    """Its results or its error, what became of its arguments, which of all those are one, and its warnings in order."""
    module.G, module.log = 1.5, []
    with warnings.catch_warnings(record=True, action=action) as caught:
        try:
            result = function(*arguments)
        except Exception as error:
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == module.__file__]
            result = repr(error), [frame.lineno for frame in frames]
    values = _arrays_in([result, arguments, module.log])
    arrays = [value for value in values if isinstance(value, np.ndarray)]
    sharing = [(x is y, np.may_share_memory(x, y)) for x, y in itertools.combinations(arrays, 2)]
    heard = [(warning.category, str(warning.message), warning.filename, warning.lineno) for warning in caught]
    return {"values": list(map(_outline, values)), "sharing": sharing, "warnings": heard}
