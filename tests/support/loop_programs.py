"""Random programs with loops, to compare under ``ae.jit`` with themselves.

``python -m tests.support.loop_programs FIRST_SEED COUNT`` runs many, and says how many really ran natively. Most are
one short loop, which seldom meets an error before its end. Most run as drafts, which take less time to compile.
"""

import linecache
import math
import random
import sys
import traceback
import types
import warnings
from unittest import mock

import numpy as np

import asyncexec as ae
from asyncexec._fusion.machine_code import compile_loops
from asyncexec._jit.loops import unit
from asyncexec._jit.loops.sites import LoopSite

FLAVOURS = {
    "float": ["f8", "f8", "f8", "f4"],
    "mixed": ["f8", "f4", "i8", "i4", "u1", "?", "q"],
    "whole": ["i8", "i8", "i4", "u1", "i1", "u2", "u4", "u8", "i2"],
    "complex": ["c16", "c16", "c8", "f8"],
}
SPECIAL = [0.0, -0.0, math.inf, -math.inf, math.nan, 1e308, 3e38, 5e-324, 1e-40]
HEADER = "import itertools, math\nimport numpy as np\nclass State: pass\n"
HELPERS = {
    "clamp(": "def clamp(x, low=-2, *, high=3):\n if x < low:\n  return low\n return high if x > high else x\n",
    "bump(": "def bump(v, k, x):\n v[k] += x\n return v[k - 1]\n",
    "total(": "def total(v):\n result = 0\n for item in v:\n  result += item\n return result\n",
    "pair(": "def pair(x, y):\n return y, x\n",
    "half(": "RATE = 0.75\nhalf = lambda x: x * RATE\n",
    "note(": "class State:\n def note(self, x):\n  self.count += 1\n  self.seen.append(x)\n  return self.count\n",
}

# In a template S is a scalar, V a vector of n, M a matrix of n by n, I an index, and B a test.
ANY = {
    "S": "(S + S)|(S - S)|(S * S)|(S * S)|(-S)|abs(S)|V[I]|M[I, I]|M[I][I]|(S if B else S)|V.sum()|np.sum(M)|(V @ V)"
    "|np.dot(V, V)|np.dot(a[:I], b[:I])|(P[I, :i] @ Q[:i, I])|total(V)|pair(S, S)[0]|xs[I]|xs[-1]|len(xs)"
    "|state.level|o['k']|(S or S)|(S and S)|bump(W, I, S)|state.note(S)|sum(V)|np.trace(M)|np.prod(V)"
    "|(S, S, S)[i % 3]|S ** 2|np.square(S)|sum(x * S for x in V)|np.abs(S)|V[::I - 1].size|a[I:I].sum()|+S"
    "|np.add(S, S)|np.multiply(S, S)|np.sum([S, S])|np.sum([x for x in V])|np.count_nonzero(V != S)|V[I].item()"
    "|sum(xs[I:])|np.diff(V).sum()|np.append(V, S)[I + 1]|np.vstack((V, V))[1, I]|np.hstack([V, V])[-I]"
    "|M[i:, :I].sum()|M[1:, 1:].prod()|M[::2, 1::2].sum()",
    "V": "(V + V)|(V - V)|(V * V)|(V * S)|(S + V)|(S - V)|(-V)|M[I]|M[:, I]|V[::-1]|(M @ V)|(V @ M)|np.dot(M, V)"
    "|V.dot(M)|M.sum(axis=0)|M.sum(1)|V.copy()|np.where(V != S, V, S)|np.flip(V)|V[order]|np.zeros_like(V)"
    "|np.abs(V)|np.full(n, S)|np.array([x + S for x in V])|(V + a[:1])|np.ones(n)|np.arange(n)"
    "|np.concatenate((a[i:], a[:i]))|M.ravel()[:n]|np.dot(V[:, None], b[:1])|M[I, ...]|V.astype(complex).real"
    "|np.square(V)|M.prod(axis=-1)|np.roll(V, i - 2)|np.append(a[:i], a[i:])|np.array(list(V))|V[[x for x in order]]",
    "M": "(M + M)|(M - M)|(M * M)|(M * S)|(M + V)|(M * V[:, None])|M.T|(M @ M)|np.dot(M, M)|np.outer(V, V)|M[::-1]"
    "|M.copy()|np.eye(n)|np.array(M)|(P.T @ P)|np.dot(P, P.T)|np.dot(V[:, None], V[None, :])|M[order]"
    "|np.zeros_like(M)|M[:, ::-1]|np.where(M == M, M, S)|np.abs(M)|(M - M.sum(axis=1, keepdims=True))"
    "|np.dot(P[:, :1], Q[:1, :1]) * M|np.diag(V)|np.array([x * V for x in a])",
    "B": "S == S|S != S|S|not S|(B and B)|(B or B)|i % 2|V.any()|(V == V).all()|i in (1, 3)|t is None|(i, 1) == (2, 1)"
    "|np.array_equal(V, V)",
}
ORDERED = {
    "S": "max(S, S)|min(S, S, S)|clamp(S)|V.max()|np.min(M)|(S // S)|(S % S)|np.argmax(V)|V.argmin()|max(V)|min(xs)"
    "|int(S)|(B)|np.maximum(S, S)|V[V > S].sum()|np.sign(S)|divmod(S, 3)[1]|np.clip(S, 0, 2)|np.argmin([S, S])"
    "|max([S, S])|np.where(V > S)[0].sum()|np.max([x for x in V])|M[:-1, 1:].max()|np.median(V)|np.median(M[:3, I:])"
    "|np.median([S, S])",
    "V": "np.maximum(V, S)|np.minimum(V, V)|(V % S)|(V // S)|M.max(axis=0)|M.min(axis=1)|V ** 2|np.clip(V, 0, S)"
    "|(V * (V > V))|np.where(V > S, V, V)|V ** (i % 4)|M.argmin(axis=0)|np.argmax(M, -1)|np.sort(V)"
    "|M.T.max(axis=0)|M.T.sum(axis=1)",
    "M": "np.maximum(M, V)|M ** 2|(M % 3)|np.where(M < M, S, M)",
    "B": "S < S|S <= S|S > S|S >= S|S < S < S|(V < S).any()",
}
INEXACT = {
    "S": "(S / S)|half(S)|np.exp(S)|np.sqrt(S)|np.tanh(S)|(S * 0.1)",
    "V": "(V / S)|(V / V)|np.exp(V)|np.sin(V)|np.sqrt(np.abs(V))",
    "M": "(M / S)|np.cos(M)|np.exp(M * 0.01)",
}
REAL = {
    "S": "math.sqrt(abs(S))|math.exp(S)|math.sin(S)|math.log(abs(S) + 1)|math.floor(S)|round(S)|float(S)|abs(S) ** 0.3"
    "|S ** S|V.mean()|np.mean(M)|V.std()|np.var(V, ddof=1)|np.linalg.norm(V)|np.linalg.norm(M)|np.float32(S)"
    "|math.atan2(S, S)|np.linalg.det(M)|np.arctan2(S, S)|np.log(S)|math.pow(S, 2)|math.copysign(S, 1.5)|S ** -1"
    "|np.power(S, S)|math.pi|math.radians(S)|math.tanh(S)|math.ceil(S)|np.floor(S)|np.int32(S)|math.log(S, 2)"
    "|math.fmod(S, S)|np.hypot(S, S)|np.linalg.norm(V, 1)|np.linalg.norm(V, np.inf)|np.linalg.norm(V, ord=2)|M.var()"
    "|np.mean([S, S, S])|np.linalg.norm([S, S])|np.round(S)|np.round(S, 2)|M[1:, :-1].mean()|M[:-1, 1:].std()",
    "V": "V ** 0.5|np.abs(V) ** 1.7|V ** -1|M.mean(axis=0)|np.cumsum(V)|np.linalg.solve(M, V)|V.astype(np.float32)"
    "|np.log(V)|V.astype(int)|np.floor(V)|np.abs(V) ** S|np.mean(M, axis=1)|M.std(axis=0)|np.var(M, 1, ddof=1)"
    "|np.linalg.norm(M, axis=1)|np.linalg.norm(M - V, 1, 0)|V.round()|np.around(V, decimals=3)|M.T.std(axis=1)",
    "M": "np.linalg.inv(M)|np.linalg.solve(M, M)|np.linalg.cholesky(P @ P.T + np.eye(n))|M.astype(float)|np.tanh(M)"
    "|np.round(M)|M.round(1)",
    "B": "math.isnan(S)|math.isfinite(S)|np.isinf(S)|np.isnan(V).any()|np.allclose(V, V)|np.allclose(V, V, atol=0.9)",
}
WHOLE = {
    "S": "(S & S)|(S ^ S)|(S << (i % 9))|(S >> I)|(~S)|(S * 1103515245 + 12345) % 2147483648|S ** (i % 5)|(S / S)",
    "V": "(V & V)|(V ^ S)|(V >> 1)|(~V)|(V << 2)",
}
COMPLEX = {
    "S": "S.real|S.imag|S.conjugate()|(S * 1j)|complex(i, 0.5)|(0.5j + S)",
    "V": "V.real|V.conj()|(V * 1j)",
}
TABLES = {
    "float": [ANY, ORDERED, INEXACT, REAL],
    "mixed": [ANY, ORDERED, INEXACT, REAL],
    "whole": [ANY, ORDERED, WHOLE],
    "complex": [ANY, INEXACT, COMPLEX],
}
LEAVES = {
    "S": "s|t|s|t|i|2|1|3|a[i]|b[I]|P[i, I]|Q[I, i]",
    "V": "a|b|v|P[i]|Q[:, i]",
    "M": "P|Q|m",
    "W": "a|b|v|P[i]|Q[:, I]",
    "I": "i|i|i|0|-1|i - 1|n - 1 - i|order[i]|i // 2",
    "B": "i % 3 == 0|s != t",
}
STATEMENTS = (
    "s = S|t = S|s += S|t -= S|s *= S|s, t = S, S|W[I] = S|W[I] += S|P[I, I] = S|Q[I, I] *= S|v = V|m = M"
    "|W[:] = V|P[I] = V|Q[:, I] += V|v += V|v *= S|m -= M|P[...] = M|a[1:] = a[:-1]|a[1:] += b[:-1]"
    "|b[:i] -= S * a[:i]|a[I], b[I] = S, S|a, b = b, a|out.append(S)|out.append(V)|out.append((i, S))"
    "|out.append(M)|xs.append(S)|xs[I] = S|xs[I] += S|state.level = S|state.level += S|state.row = V"
    "|state.row += S|o['k'] = S|out += [S, S]|out.append([S, i])|rows[i % 2].append(S)|W.fill(S)|W[V == S] = S"
    "|s = t = S|assert B or i < 5|bump(W, I, S)|W[I:I] = S|P[:, i] = P[i]|a[i + 1] = S"
    "|v = np.array([S, S] * 1)[0] + v|out.append(np.array([[S, S], [S, 1]]))|out.append(str(i))|m = m.T"
    "|s, (t, k) = S, pair(i, S)|out.append(np.array([V, V]))|W[order] = V|W[order[:i]] = S"
    "|W[order // 2] += S|k = S; out.append([k + x for x in a])|out.append(xs[I:I])"
    "|out.append(np.nonzero(V == S))|out.append(np.stack([V, V]))"
)
LOOPS = (
    "for i in range(n):|for i in range(n):|for i in range(n - 1, -1, -1):|for i in order:"
    "|for i, s in enumerate(V):|for i, (s, t) in enumerate(zip(a, xs[:n])):|for i in reversed(range(n)):"
    "|for i, v in enumerate(P):|for i, t in zip(range(n), reversed(b)):|for i in [0, n - 1, 0]:"
    "|for i in range(i, n, 2):|for k, i in np.ndindex(P[:2].shape):|for i, t in itertools.product(range(n), (S, 1)):"
    "|for k, (_, i, _) in enumerate(np.ndindex(2, min(n, 3), min(I, 2))):|for i, k in np.ndindex(*P[:, :2].shape):"
    "|for k, i in itertools.product(range(min(n, 3)), repeat=2):"
)


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.flavour = self.random.choice(["float", "float", "mixed", "whole", "complex"])
        self.is_short, self.is_draft = self.random.random() < 0.8, self.random.random() < 0.85
        self.options = {kind: [] for kind in "SVMB"}
        for table in TABLES[self.flavour]:
            for kind, text in table.items():
                self.options[kind] += text.split("|")

    def fill(self, template, depth):
        """Each capital that stands alone is a hole."""
        text = ""
        for at, letter in enumerate(template):
            is_alone = not (template[at - 1 : at].isalnum() or template[at + 1 : at + 2].isalnum())
            if letter not in LEAVES or not is_alone:
                text += letter
            elif letter in self.options and self.random.random() < depth / 2.2:
                text += f"({self.fill(self.random.choice(self.options[letter]), depth - 1)})"
            else:
                text += f"({self.fill(self.random.choice(LEAVES[letter].split('|')), 0)})"
        return text

    def block(self, depth, count):
        lines = []
        for _ in range(count):
            draw = 1 if self.is_short else self.random.random()
            if draw < 0.1 and depth < 2:
                lines += self.loop(depth + 1)
            elif draw < 0.22 and depth < 3:
                lines += [self.fill("if B:", 2), *self.indented(depth + 1, 1)]
                if self.random.random() < 0.4:
                    lines += ["else:", *self.indented(depth + 1, 1)]
            elif draw < 0.27:
                lines += [self.fill("if B:", 1), " " + self.random.choice(["break", "continue", "return s, v"])]
            else:
                lines.append(self.fill(self.random.choice(STATEMENTS.split("|")), 2))
        return lines

    def indented(self, depth, count):
        return [" " + line for line in self.block(depth, count)]

    def loop(self, depth):
        count = 1 if self.is_short else self.random.randint(1, 3)
        if self.random.random() < 0.15:
            name = f"w{depth}"
            head = [f"{name} = n", f"while {name} > 0:", f" {name} -= 1", f" i = {name}"]
        else:
            head = [self.fill(self.random.choice(LOOPS.split("|")), 1)]
        tail = ["else:", " out.append(i)"] if self.random.random() < 0.1 else []
        return [*head, *self.indented(depth, count), *tail]

    def source(self):
        lines = ["v, m, i, k = b.copy(), P.copy(), 0, 0", *self.loop(0), "return s, t, v, m, i, k, v is a, v.base is P"]
        text = "def run(n, s, t, a, b, P, Q, order, xs, out, rows, state, o):\n " + "\n ".join(lines) + "\n"
        return HEADER + "".join(helper for call, helper in HELPERS.items() if call in text) + text


def arguments(seed, flavour, state_class):
    rng, choose = np.random.default_rng(seed), random.Random(seed).choice
    n, is_special = choose([1, 2, 2, 3, 4, 5, 7, 9, 17, 33]), rng.random() < 0.25

    def array(*shape):
        dtype, layout = np.dtype(choose(FLAVOURS[flavour])), choose("CCCCFSR")
        full = [length * 2 if layout == "S" else length for length in shape]
        values = rng.normal(size=full) * 2 if dtype.kind in "fc" else rng.integers(0, choose([2, 9, 120]), full)
        if dtype.kind == "c":
            values = values + 1j * rng.normal(size=full)
        elif dtype.kind == "i":
            values -= 3
        if is_special and dtype.kind in "fc":
            values.flat[rng.integers(values.size)] = choose(SPECIAL)
        with np.errstate(all="ignore"):
            values = values.astype(dtype, order="F" if layout == "F" else "C")
        if is_special and dtype.kind in "iu":
            values.flat[rng.integers(values.size)] = choose([np.iinfo(dtype).min, np.iinfo(dtype).max])
        return values[(slice(None, None, {"S": 2, "R": -1}.get(layout)),) * len(shape)]

    def scalar():
        value = array(3)[0]
        return value.item() if rng.random() < 0.5 else value

    state = state_class()
    vars(state).update(level=scalar(), count=0, seen=[], row=array(n))
    arrays = array(n), array(n), array(n, n), array(n, n), rng.permutation(n)
    return n, scalar(), scalar(), *arrays, [scalar() for _ in range(n)], [], [[], []], state, {"k": scalar()}


def outline(item, seen):
    """All that a program can tell of a value, but for a NaN's sign and payload."""
    if isinstance(item, np.ndarray) and item.dtype == object:  # its bytes are addresses
        return item.shape, outline(item.tolist(), seen)
    if isinstance(item, np.ndarray | np.generic | float | complex):
        array = np.asarray(item)
        parts = np.stack([array.real, array.imag]) if array.dtype.kind == "c" else array
        data = np.where(parts != parts, parts.dtype.type(7), parts).tobytes(), (parts != parts).tobytes()
        if not isinstance(item, np.ndarray):
            return type(item), data
        order = [step for step, length in zip(item.strides, item.shape, strict=True) if length > 1 and item.size]
        identity = seen.setdefault(id(item), len(seen))
        return item.dtype.char, item.shape, order, data, item.flags.writeable, identity
    if isinstance(item, list | tuple):
        return type(item), [outline(part, seen) for part in item]
    if isinstance(item, dict) or hasattr(item, "seen"):
        return outline(list((item if isinstance(item, dict) else vars(item)).items()), seen)
    return type(item), item


def outcome(function, given, errstate):
    with warnings.catch_warnings(record=True) as caught, np.errstate(all=errstate, under="ignore"):
        warnings.simplefilter("always")
        try:
            result = function(*given)
        except Exception as error:
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "<program" in frame.filename]
            result = type(error), str(error), [(frame.name, frame.lineno) for frame in frames]
    return outline([result, given], {}), [(each.category, str(each.message), each.lineno) for each in caught]


def load(text, name):
    """A module whose source can be found."""
    linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    module = types.ModuleType("program")
    with warnings.catch_warnings(action="ignore"):
        exec(compile(text, name, "exec"), vars(module))
    return module


def native_work(function):
    """What native code has done for a function under jit, in turns of its loops."""
    sites = [site for site in function._twin.sites if isinstance(site, LoopSite)]
    return sum(site.gate.saved / site._outline.weight for site in sites)


def check(seed):
    """Gives whether native code did the work of a turn or more."""
    writer, name = Writer(seed), f"<program {seed}>"
    text = writer.source()
    module = load(text, name)
    compiled, errstate = ae.jit(module.run, wait=True), writer.random.choice(["warn"] * 4 + ["ignore", "raise"])

    def outcome_of(function):
        return outcome(function, arguments(seed, writer.flavour, module.State), errstate)

    def compile_either_way(*given, simplifies, is_draft):
        return compile_loops(*given, simplifies, writer.is_draft)

    try:
        with mock.patch.object(unit, "compile_loops", compile_either_way):
            expected, got = outcome_of(module.run), outcome_of(compiled)
        if got != expected:  # a ufunc's first call on a type of scalar takes another path in NumPy, with other bits
            expected = outcome_of(module.run)
        explanation = compiled.explain()
        assert got == expected and "failed" not in explanation, f"seed {seed}\n{text[len(HEADER) :]}\n{explanation}"
    finally:
        del linecache.cache[name]
    return native_work(compiled) >= 1


def main(first, count):
    native = wrong = 0
    for seed in range(first, first + count):
        try:
            native += check(seed)
        except AssertionError as error:
            wrong += 1
            print(error, flush=True)
    print(f"{count} programs from seed {first}: {native} ran natively, {wrong} differ")
    return wrong > 0 or native < count / 3


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
