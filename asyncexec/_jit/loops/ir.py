"""Writes the text of one LLVM function. Variables are stack slots, which LLVM turns into registers."""

from __future__ import annotations

import contextlib
import functools
import itertools
import operator
from collections.abc import Iterable, Iterator

from . import native
from .values import Unsupported

_MAX_LINES = 30_000  # about a second of compiling
_LIKELY = '!prof !{!"branch_weights", i32 2000, i32 1}'
_FOLDS = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_TESTS = {"eq": operator.eq, "ne": operator.ne, "slt": operator.lt, "sle": operator.le, "sgt": operator.gt}
_TESTS["sge"] = operator.ge


def in_register(field: str) -> str:
    return "ptr" if field == "block" else field


def _is_number(register: str) -> bool:
    return register.lstrip("-").isdigit()


class Builder:
    """A block that nobody ends goes to its exit, so a pass may raise ``Unsupported`` at any moment."""

    def __init__(self) -> None:
        self._names = itertools.count()
        self._exits: dict[str, str] = {}
        self._ended: set[str] = set()
        self._slots: list[str] = []
        self._declarations: set[str] = set()
        self._size = 0
        self.blocks: dict[str, list[str]] = {}
        self.exit = ""  # where the present statement goes if it must leave
        self.block = self.entry = self.new_block()

    def new_block(self) -> str:
        label = f"b{next(self._names)}"
        self.blocks[label], self._exits[label] = [], self.exit
        return label

    def start(self, label: str) -> None:
        self.block, self._exits[label] = label, self.exit

    @contextlib.contextmanager
    def inside(self, label: str) -> Iterator[None]:
        """For adding to a block that is not ended yet."""
        present, self.block = self.block, label
        try:
            yield
        finally:
            self.block = present

    def do(self, text: str) -> None:
        self._size += 1
        self.blocks[self.block].append(text)

    def check_size(self) -> None:
        if self._size > _MAX_LINES:
            raise Unsupported("the loop is too large")

    def emit(self, text: str) -> str:
        name = f"%v{next(self._names)}"
        self.do(f"{name} = {text}")
        return name

    def end(self, text: str) -> None:
        assert self.block not in self._ended
        self.do(text)
        self._ended.add(self.block)

    def jump(self, label: str) -> None:
        self.end(f"br label %{label}")

    def branch(self, condition: str, is_likely: bool = False) -> tuple[str, str]:
        """Gives new blocks for true and for false."""
        yes, no = self.new_block(), self.new_block()
        self.end(f"br i1 {condition}, label %{yes}, label %{no}" + (f", {_LIKELY}" if is_likely else ""))
        return yes, no

    def require(self, *conditions: str) -> None:
        """Leave unless all hold."""
        if (condition := self.all(conditions)) != "true":
            self.block, _ = self.branch(condition, is_likely=True)

    @contextlib.contextmanager
    def unless(self, condition: str) -> Iterator[None]:
        """For a rare case."""
        after, self.block = self.branch(condition, is_likely=True)
        yield
        self.jump(after)
        self.block = after

    @contextlib.contextmanager
    def counting(self, start: str, stop: str, step: int = 1) -> Iterator[str]:
        counter, head = self.slot("i64"), self.new_block()
        self.store("i64", start, counter)
        self.jump(head)
        self.block = head
        index = self.load("i64", counter)
        self.block, after = self.branch(self.compare("slt", index, stop))
        yield index
        self.store("i64", self.add(index, str(step)), counter)
        self.jump(head)
        self.block = after

    # Memory.

    def slot(self, kind: str) -> str:
        name = f"%s{next(self._names)}"
        self._slots.append(f"{name} = alloca {in_register(kind)}, align 16")
        return name

    def load(self, kind: str, address: str) -> str:
        return self.emit(f"load {in_register(kind)}, ptr {address}, align 1")

    def store(self, kind: str, register: str, address: str) -> None:
        self.do(f"store {in_register(kind)} {register}, ptr {address}, align 1")

    def offset(self, address: str, count: str | int) -> str:
        return address if str(count) == "0" else self.emit(f"getelementptr i8, ptr {address}, i64 {count}")

    def load_words(self, fields: Iterable[str], address: str) -> tuple[str, ...]:
        """Each field lies at the start of a word, and a truth value is a byte."""
        loaded = []
        for position, field in enumerate(fields):
            register = self.load("i8" if field == "i1" else field, self.offset(address, 8 * position))
            loaded.append(self.emit(f"icmp ne i8 {register}, 0") if field == "i1" else register)
        return tuple(loaded)

    def store_words(self, fields: Iterable[str], registers: Iterable[str], address: str) -> None:
        for position, (field, register) in enumerate(zip(fields, registers, strict=True)):
            if field == "i1":
                field, register = "i8", self.emit(f"zext i1 {register} to i8")
            self.store(field, register, self.offset(address, 8 * position))

    def words(self, fields: Iterable[str], registers: Iterable[str]) -> str:
        """The address of a temporary array of them, which helpers may read up to four words of."""
        fields = list(fields)
        address = self.slot(f"[{max(len(fields), 4)} x i64]")
        self.store_words(fields, registers, address)
        return address

    # Arithmetic on indices, which cannot overflow.

    def _index_op(self, name: str, a: str, b: str) -> str:
        if _is_number(a) and _is_number(b):
            return str(_FOLDS[name](int(a), int(b)))
        neutral = "1" if name == "mul" else "0"
        if b == neutral or (a == neutral and name != "sub"):
            return a if b == neutral else b
        return "0" if name == "mul" and "0" in (a, b) else self.emit(f"{name} i64 {a}, {b}")

    def add(self, a: str, b: str) -> str:
        return self._index_op("add", a, b)

    def sub(self, a: str, b: str) -> str:
        return self._index_op("sub", a, b)

    def mul(self, a: str, b: str) -> str:
        return self._index_op("mul", a, b)

    def product(self, factors: Iterable[str]) -> str:
        return functools.reduce(self.mul, factors, "1")

    def absolute(self, a: str) -> str:
        return self.select(self.compare("slt", a, "0"), self.sub("0", a), a)

    def compare(self, test: str, a: str, b: str, kind: str = "i64") -> str:
        if test in _TESTS and (a == b or (_is_number(a) and _is_number(b))):
            return str(_TESTS[test](*((0, 0) if a == b else (int(a), int(b))))).lower()
        return self.emit(f"icmp {test} {kind} {a}, {b}")

    def select(self, condition: str, a: str, b: str, kind: str = "i64") -> str:
        if condition in ("true", "false") or a == b:
            return b if condition == "false" else a
        return self.emit(f"select i1 {condition}, {in_register(kind)} {a}, {in_register(kind)} {b}")

    def _join(self, name: str, neutral: str, conditions: Iterable[str]) -> str:
        left = [condition for condition in conditions if condition != neutral]
        if decided := [condition for condition in left if condition in ("true", "false")]:
            return decided[0]
        return functools.reduce(lambda a, b: self.emit(f"{name} i1 {a}, {b}"), left) if left else neutral

    def all(self, conditions: Iterable[str]) -> str:
        return self._join("and", "true", conditions)

    def any(self, conditions: Iterable[str]) -> str:
        return self._join("or", "false", conditions)

    def negate(self, condition: str) -> str:
        return {"true": "false", "false": "true"}.get(condition) or self.emit(f"xor i1 {condition}, true")

    # Calls.

    def intrinsic(self, name: str, kind: str, *registers: str, result: str = "") -> str:
        lanes, _, scalar = kind.strip("<>").rpartition(" x ")
        suffix = (f"v{lanes}" if lanes else "") + {"float": "f32", "double": "f64"}.get(scalar, scalar)
        function = f"{result or kind} @llvm.{name}.{suffix}"
        self._declarations.add(f"declare {function}({', '.join([kind] * len(registers))})")
        return self.emit(f"call {function}({', '.join(f'{kind} {register}' for register in registers)})")

    def call(self, name: str, result: str, *arguments: str) -> str:
        """Of a function of ``native``'s. Each argument begins with its type."""
        return self.emit(f"call {result} inttoptr (i64 {native.ADDRESSES[name]} to ptr)({', '.join(arguments)})")

    def checked_call(self, name: str, *arguments: str) -> None:
        self.require(self.compare("ne", self.call(name, "i64", "ptr %run", *arguments), "0"))

    def text(self, name: str) -> str:
        lines = [f"define i64 @{name}(ptr %run, ptr %frame) nounwind {{"]
        for label, block in self.blocks.items():
            lines += [f"{label}:", *(self._slots if label == self.entry else ()), *block]
            if label not in self._ended:
                lines.append(f"br label %{self._exits[label]}")
        return "\n".join([*lines, "}", *sorted(self._declarations)])
