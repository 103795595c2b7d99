"""The state of one unit while its text is written: its variables, its frame, and the paths through a statement."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from . import native
from .inputs import Inputs, Step
from .ir import Builder
from .values import UNKNOWN, Compound, Unsupported, Value, Walk

_WORK_BETWEEN_POLLS = 8192


class Variable:
    """It has stack slots for each type that it takes.

    One that Python can see is also written through to the frame, with a tag that says its type. So leaving costs
    nothing more, wherever it happens.
    """

    def __init__(self, is_visible: bool, step: Step | None = None) -> None:
        self.is_visible, self.step = is_visible, step
        self.initial: Any = None  # its type until it is assigned
        self.slots: dict[Any, list[str]] = {}
        self.areas: dict[Any, int] = {}  # offsets into the frame
        self.tag = -1


# The type of each variable that has been assigned, and is live, on one path.
Types = dict[Variable, Any]


class Path(NamedTuple):
    block: str
    types: Types
    value: Any


class Fork(NamedTuple):
    """The result of an operation whose type the data decide. The rest is compiled once for each path."""

    paths: list[Path]


class Inline(NamedTuple):
    """The result of an operation that is a call of a function of ``prelude``."""

    function: Any
    arguments: Sequence[Value]


class Lowering(Builder):
    def __init__(self, arguments: tuple[Any, ...], is_constant: Callable[[Any], bool], item_types: dict[Any, Any]):
        super().__init__()
        self.item_types = item_types  # for each origin of lists, an ordered set
        self.inputs = Inputs(arguments, is_constant, item_types)
        self.read_origins: dict[Any, int] = {}  # how many types of item there were at the first read
        self.tags: dict[Any, int] = {}  # for the types of items
        self.types: Types = {}
        self.frame_words = 0
        self.roots: list[int] = []
        self.stores: dict[tuple[Any, int], int] = {}  # a tag for each type and offset
        self.kept: list[Any] = []  # what the code points to
        self.is_logged = False  # whether a write may have to be taken back
        self.has_logged = self.has_inner_polls = False  # in the present statement
        self.reasons: list[str] = []
        self.moved: set[str] = set()  # registers whose value may be an object that Python has already
        self._places: dict[Step, Variable] = {}
        # Polls inside calls count apart, or they could take the turn of those between statements, which can write back.
        self.work, *self._limits = (self.slot("i64") for _ in range(3))
        self.store("i64", "0", self.work)
        for limit in self._limits:
            self.store("i64", str(_WORK_BETWEEN_POLLS), limit)

    # The frame.

    def reserve(self, fields: Sequence[str]) -> int:
        start = self.frame_words
        self.roots += [start + position for position, field in enumerate(fields) if field == "block"]
        self.frame_words += len(fields)
        return start

    def frame_at(self, offset: int) -> str:
        return self.offset("%frame", 8 * offset)

    @contextlib.contextmanager
    def logging(self, is_needed: bool) -> Iterator[None]:
        before = self.is_logged
        self.is_logged |= is_needed
        try:
            yield
        finally:
            self.is_logged = before

    def remember(self, address: str, size: int) -> None:
        """Before a write."""
        if self.is_logged:
            self.has_logged = True
            self.checked_call("remember", f"ptr {address}", f"i64 {size}")

    def logging_argument(self) -> str:
        """For a helper that writes."""
        self.has_logged |= self.is_logged
        return f"i64 {int(self.is_logged)}"

    def charge(self, work: str | int) -> None:
        self.store("i64", self.add(self.load("i64", self.work), str(work)), self.work)

    def new_identity(self) -> str:
        """An even number that differs for each time and place. It costs nothing where it is not kept."""
        return self.add(self.mul(self.load("i64", self.work), str(2**20)), str(2 * next(self._names)))

    def poll(self, is_in_call: bool) -> None:
        work, limit = self.load("i64", self.work), self._limits[is_in_call]
        self.has_inner_polls |= is_in_call
        with self.unless(self.compare("slt", work, self.load("i64", limit))):
            self.store("i64", self.add(work, str(_WORK_BETWEEN_POLLS)), limit)
            self.checked_call("poll")

    # Variables.

    def input(self, step: Step) -> Value:
        """What a step loads, as it was at the entry."""
        if step.item is native.MISSING:
            raise Unsupported(f"`{step.key}` is missing, or is no plain value")
        if step.type is None:
            step.type = self.inputs.type_of(step.item, (step.operation, step.owner, step.key))
            step.offset = self.reserve(step.type.fields)
        with self.inside(self.entry):
            return self.as_moved(Value(step.type, self.load_words(step.type.fields, self.frame_at(step.offset))))

    def initialise(self, variable: Variable, value: Value) -> None:
        with self.inside(self.entry):
            self._fill_slots(variable, value)

    def place(self, step: Step) -> Variable:
        """The variable for a global, a cell, an attribute or an entry of a dictionary."""
        if step not in self._places:
            variable = Variable(is_visible=True, step=step)
            if step.item is not native.MISSING or step.operation != "contents":  # a cell may be filled later
                value = self.input(step)
                variable.initial = value.type
                self.initialise(variable, value)
            self._places[step] = variable
        return self._places[step]

    def read(self, variable: Variable) -> Value:
        kind = self.types.get(variable, variable.initial)
        if kind is None:
            raise Unsupported("a variable may have no value")
        return self.as_moved(Value(kind, tuple(map(self.load, kind.fields, variable.slots[kind]))))

    def as_moved(self, value: Value) -> Value:
        self.moved.update(value.regs)
        return value

    def require_no_known_nan(self, value: Value) -> None:
        """Before Python gets a new object for it. A list or a set finds a NaN only by its identity."""
        for field, register in zip(value.type.fields, value.regs, strict=True):
            if field in ("float", "double") and register in self.moved:
                self.require(self.emit(f"fcmp ord {field} {register}, 0.0"))

    def area(self, variable: Variable, kind: Any) -> int:
        if kind not in variable.areas:
            variable.areas[kind] = self.reserve(kind.fields)
        return variable.areas[kind]

    def write(self, variable: Variable, value: Value, is_tagged: bool = True) -> None:
        kind, step = value.type, variable.step
        if variable.is_visible:
            check_visible(kind)
            self.require_no_known_nan(value)
        is_attribute = step is not None and step.operation == "attribute"
        if step and is_attribute and self.inputs.peek(step.operation, step.owner, step.key, True) is native.MISSING:
            raise Unsupported(f"assigning `{step.key}` runs code")
        if variable.is_visible or "block" in kind.fields:
            self._write_through(variable, value, is_tagged)
        self._fill_slots(variable, value)
        self.types = {**self.types, variable: kind}
        if kind == variable.initial:
            del self.types[variable]

    def _write_through(self, variable: Variable, value: Value, is_tagged: bool) -> None:
        kind = value.type
        offset, count = self.area(variable, kind), len(kind.fields)
        if variable.is_visible and is_tagged:
            if variable.tag < 0:
                variable.tag = self.reserve(["i64"])
            if variable.step is not None:
                variable.step.tag = variable.tag
            for start, length in [(variable.tag, 1), *((offset + at, min(2, count - at)) for at in range(0, count, 2))]:
                if self.is_logged:
                    self.remember(self.frame_at(start), 8 * length)
            tag = self.stores.setdefault((kind, offset), len(self.stores) + 1)
            self.store("i64", str(tag), self.frame_at(variable.tag))
        for position, (field, register) in enumerate(zip(kind.fields, value.regs, strict=True)):
            if field == "block":
                self.store("i64", "1", register)  # it is captured
            if field == "block" or variable.is_visible:
                self.store_words([field], [register], self.frame_at(offset + position))

    def _fill_slots(self, variable: Variable, value: Value) -> None:
        fields = value.type.fields
        if value.type not in variable.slots:
            variable.slots[value.type] = list(map(self.slot, fields))
        for field, register, slot in zip(fields, value.regs, variable.slots[value.type], strict=True):
            self.store(field, register, slot)

    # Paths.

    def here(self, value: Any) -> Path:
        return Path(self.block, self.types, value)

    def resume(self, path: Path) -> Any:
        self.block, self.types = path.block, path.types
        return path.value

    def split(self, condition: str) -> tuple[list[Path], list[Path]]:
        """The path if it is true, and the one if it is false. There is none for what cannot be."""
        if condition in ("true", "false"):
            return ([self.here(None)], []) if condition == "true" else ([], [self.here(None)])
        yes, no = self.branch(condition)
        return [Path(yes, self.types, None)], [Path(no, self.types, None)]

    def merged(self, paths: list[Path]) -> list[Path]:
        """One path for each set of types."""
        groups: dict[Any, list[Path]] = {}
        for path in paths:
            groups.setdefault((path.value.type, frozenset(path.types.items())), []).append(path)
        return [group[0] if len(group) == 1 else self._join_paths(group) for group in groups.values()]

    def _join_paths(self, paths: list[Path]) -> Path:
        variable, joined, first = Variable(is_visible=False), self.new_block(), paths[0].value
        for path in paths:
            self._fill_slots(variable, self.resume(path))
            self.jump(joined)
        self.block = joined
        if first.known is not UNKNOWN and not first.regs[1:] and all(path.value == first for path in paths):
            return self.here(first)
        registers = tuple(map(self.load, first.type.fields, variable.slots[first.type]))
        return self.here(self.as_moved(Value(first.type, registers)))


def check_visible(kind: Any) -> None:
    """Refuses what could not be handed to Python."""
    if isinstance(kind, Compound | Walk):
        if isinstance(kind, Compound) and kind.cls is not tuple:
            raise Unsupported(f"it keeps a {kind}")
        for part in kind.parts:
            check_visible(part)
