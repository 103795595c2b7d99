"""Builds a unit: has its text written and compiled, and describes its frame to ``native``."""

from __future__ import annotations

import ast
import weakref
from typing import Any

from ..._base.thresholds import MOST_TIME_IN_PYTHON
from ..._fusion.machine_code import compile_loops
from . import native
from .control import Outermost
from .expressions import is_constant
from .flow import index_name, walk_name
from .inputs import Step
from .lists import tag_of
from .lowering import Lowering
from .outline import Outline
from .scopes import Scope
from .values import INT, Array, Compound, Const, List, Number, Object, Range, whole

_MOST_PASSES = 4
_FAILED_CHECK = "it met an error, a warning, an integer of over 64 bits, or an array that is large or oddly laid out"


class Unit(native.Unit):
    def __init__(self, outline: Outline, reasons: dict[int, str]) -> None:
        self._outline, self._reasons = outline, reasons
        self.exits: dict[int, int] = {}
        self.kept: list[Any] = []
        self.text = ""  # until its final code exists

    def compile(self, is_draft: bool) -> None:
        """A draft stays in memory beside the final code, since a thread may still be inside it."""
        [code] = compile_loops(self.text, ["loop"], simplifies=True, is_draft=is_draft)
        self.kept.append(code)
        self.set_code(code.address)
        self.text = self.text if is_draft else ""

    def _at(self, point: int) -> str:
        return f"{self._outline.quote(point)}, since {self._reasons.get(point, _FAILED_CHECK)}"

    def notes(self) -> list[str]:
        """Where it has left to Python for good reasons or bad, other than to end the loop."""
        nodes = self._outline.flow.nodes
        ends = (ast.Break, ast.Return, ast.For, ast.While)
        return [
            self._at(point)
            for point in list(self.exits)
            if point in self._reasons or not isinstance(nodes[point], ends)
        ]

    def why_left(self, point: int) -> str:
        if point < 0:
            return "it runs under jit=False, a watch on underflow, or another allocator, buffer size or float mode"
        if not self.has_code:
            return (
                f"Python must run {self._at(min(self._reasons))}" if self._reasons else "it never takes a second turn"
            )
        return f"it left too often, at {notes[0]}" if (notes := self.notes()) else "it has too few turns to gain"


def build_unit(outline: Outline, arguments: tuple[Any, ...], may_generate: bool, is_draft: bool) -> Unit | None:
    """For the types of ``arguments``, which the gate got. None if it would have code, but none may be generated."""
    item_types: dict[Any, Any] = {}
    for _ in range(_MOST_PASSES):
        u = Lowering(arguments, is_constant, item_types)
        body = _lower(u, outline)
        if all(len(item_types.get(origin, ())) == count for origin, count in u.read_origins.items()):
            break
    unit = Unit(outline, body.reasons)
    _describe(unit, u, body.scope, outline)
    owners = [native.namespace_of(u.inputs.objects[index]) for pair in unit.distinct for index in pair]
    if any(first is second for first, second in zip(owners[::2], owners[1::2], strict=True)):
        unit.distinct, body.takes_turns = (), False
        body.reasons[outline.points[0]] = "two of its objects share one `__dict__`"
    if not body.takes_turns or outline.share_of_time(body.reasons.keys() - body.compiled) > MOST_TIME_IN_PYTHON:
        return unit
    if not may_generate:
        return None
    unit.text, unit.kept = u.text("loop"), u.kept
    unit.compile(is_draft)
    return unit


def _lower(u: Lowering, outline: Outline) -> Outermost:
    turn, is_for = outline.points[-1], isinstance(outline.loop, ast.For)
    function, *values = (u.input(u.inputs.step("argument", 0, at)) for at in range(len(u.inputs.objects[0])))
    scope = Scope(u, outline.source, function.type, outline.locals, None)
    body = Outermost(u, scope, outline.flow, outline.live)
    given = dict(zip([walk_name(turn)] * is_for + outline.inputs, values, strict=True))
    if is_for:
        given[index_name(turn)] = whole(u.load("i64", u.frame_at(u.area(scope.local(index_name(turn)), INT))))
    for name, value in given.items():
        u.initialise(scope.local(name), value)
        u.types[scope.local(name)] = value.type
    first = u.block = u.new_block()
    body.compile(outline.points[0])
    with u.inside(u.entry):  # last, since the statements add their inputs to it
        u.jump(first)
    return body


def _describe(unit: Unit, u: Lowering, scope: Scope, outline: Outline) -> None:
    flow, turn = outline.flow, outline.points[-1]
    unit.steps = tuple(
        native.Step(step.operation, step.owner, step.key, step.index, _guard(u, step), step.offset, step.tag)
        for step in u.inputs.steps.values()
    )
    unit.same, unit.distinct = tuple(u.inputs.same), tuple(u.inputs.distinct())
    unit.stores = tuple((_form(u, kind, reads=False), offset) for kind, offset in u.stores)
    unit.tag_forms = tuple(_form(u, kind, reads=False) for kind in u.tags)
    unit.outputs = tuple(scope.local(name).tag for name in outline.outputs)
    unit.cursors = tuple(
        (
            *(flow.first[loop], flow.turn[loop], flow.last[loop]),
            scope.local(walk_name(flow.turn[loop])).tag,
            u.area(scope.local(index_name(flow.turn[loop])), INT),
        )
        for loop in outline.inner_loops
    )
    unit.index_offset = u.area(scope.local(index_name(turn)), INT) if isinstance(outline.loop, ast.For) else -1
    unit.exhausted, unit.frame_words, unit.object_count = turn + 1, u.frame_words, len(u.inputs.objects)
    unit.set_roots(u.roots, [sum((field == "block") << at for at, field in enumerate(kind.fields)) for kind in u.tags])


def _guard(u: Lowering, step: Step) -> Any:
    if step.type is not None:
        return _form(u, step.type, reads=True)
    if step.item is native.MISSING:
        return native.Form("absent")
    return native.Form("any", value=weakref.ref(step.item) if step.operation == "code" else None)


def _form(u: Lowering, kind: Any, reads: bool) -> Any:
    """With ``reads`` it serves for reading a list's items too."""
    width = len(kind.fields)
    if isinstance(kind, Number):
        return native.Form("number", width, kind.cls, None if kind.is_python else kind.dtype)
    if isinstance(kind, Array):
        return native.Form("array", width, None, kind.item.dtype, kind.ndim, kind.is_writable)
    if isinstance(kind, Const):
        return native.Form("constant", value=kind.item)
    if isinstance(kind, Object):
        return native.Form("object", value=weakref.ref(kind.cls), index=kind.index)
    if isinstance(kind, Range):
        return native.Form("range", width)
    if isinstance(kind, List):
        is_read = reads and kind.origin in u.read_origins
        items = [(tag_of(u, item), _form(u, item, reads)) for item in u.item_types.get(kind.origin, ()) if is_read]
        return native.Form("list", width, flag=is_read, parts=items)
    parts = [_form(u, part, reads) for part in kind.parts]
    if isinstance(kind, Compound):
        return native.Form("tuple", width, parts=parts)
    return native.Form("walk", width, flag=native.WALK_KINDS.index(kind.kind), parts=parts)
