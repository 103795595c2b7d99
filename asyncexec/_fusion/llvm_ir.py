"""LLVM's text for a loop that does several exact steps on each element, with the values in between in registers.

Floating-point operations are the constrained intrinsics. Ordinary ones would give the same bits, but LLVM may drop
one whose result is not selected, and its flags with it. Where one is constrained, LLVM requires that all are.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from .._base.array_spec import DType
from .steps import CONVERT, LOOP, SELECT, Step

# On a narrower CPU it becomes several registers, which unrolls the loop.
VECTOR_BYTES = 64

_STRICT = 'metadata !"fpexcept.strict"'
_ROUNDED = f'metadata !"round.tonearest", {_STRICT}'
# Maximum and minimum are missing since the sign of NumPy's zero depends on the CPU.
OPERATIONS: dict[str, dict[np.ufunc, str]] = {
    "f": {
        np.add: "fadd", np.subtract: "fsub", np.multiply: "fmul", np.divide: "fdiv", np.sqrt: "sqrt",
        np.square: "fmul", np.reciprocal: "fdiv", np.negative: "fneg", np.absolute: "fabs",
    },
    **dict.fromkeys("iu", {  # noqa: RUF024
        np.add: "add", np.subtract: "sub", np.multiply: "mul", np.square: "mul",
        np.bitwise_and: "and", np.bitwise_or: "or", np.bitwise_xor: "xor",
    }),
    "b": {
        np.bitwise_and: "and", np.bitwise_or: "or", np.bitwise_xor: "xor", np.invert: "not",
        np.logical_and: "and", np.logical_or: "or", np.logical_xor: "xor", np.logical_not: "not",
    },
}  # fmt: skip
COMPARISONS: dict[np.ufunc, dict[str, str]] = {
    np.equal: {"f": "oeq", "i": "eq", "u": "eq"},
    np.not_equal: {"f": "une", "i": "ne", "u": "ne"},
    np.less: {"f": "olt", "i": "slt", "u": "ult"},
    np.less_equal: {"f": "ole", "i": "sle", "u": "ule"},
    np.greater: {"f": "ogt", "i": "sgt", "u": "ugt"},
    np.greater_equal: {"f": "oge", "i": "sge", "u": "uge"},
}


def is_exact(step: Step, dtypes: Sequence[DType]) -> bool:
    """Whether its result is defined bit for bit, so that generated code can give NumPy's."""
    if step.kind != LOOP:
        truncates = dtypes[step.operands[0]].kind == "f" and dtypes[step.results[0]].kind in "iu"
        return step.kind == SELECT or (step.kind == CONVERT and not truncates)
    dtype = dtypes[step.operands[0]]
    if any(dtypes[value] != dtype for value in step.operands):
        return False
    return step.function in OPERATIONS[dtype.kind] or dtype.kind in COMPARISONS.get(step.function, ())


class _Body:
    """Writes the instructions for ``lanes`` elements. A single element is a vector of one."""

    def __init__(self, lines: list[str], declarations: set[str], dtypes: Sequence[DType], lanes: int) -> None:
        self._lines, self._declarations, self._dtypes, self._lanes = lines, declarations, dtypes, lanes
        self._mask = f"<{lanes} x i1>"
        self.rows: dict[int, str] = {}  # by value: the address of the present row
        self._names: dict[int, str] = {}  # by value

    def _emit(self, text: str) -> str:
        name = f"%t{len(self._lines)}"
        self._lines.append(f"{name} = {text}")
        return name

    def _type(self, dtype: DType) -> str:
        return f"<{self._lanes} x {_element(dtype)}>"

    def _typed(self, value: int) -> str:
        return f"{self._type(self._dtypes[value])} {self._names[value]}"

    def _splat(self, dtype: DType, scalar: str) -> str:
        vector = self._type(dtype)
        first = self._emit(f"insertelement {vector} poison, {_element(dtype)} {scalar}, i32 0")
        return self._emit(f"shufflevector {vector} {first}, {vector} poison, <{self._lanes} x i32> zeroinitializer")

    def _intrinsic(self, name: str, overloads: Sequence[DType], result: str, arguments: list[str], tail: str) -> str:
        name = "@llvm." + name + "".join(f".v{self._lanes}{_mangled(dtype)}" for dtype in overloads)
        types = [self._type(overloads[-1])] * len(arguments)
        self._declarations.add(f"declare {result} {name}({', '.join(types + ['metadata'] * tail.count('metadata'))})")
        typed = [f"{kind} {argument}" for kind, argument in zip(types, arguments, strict=True)]
        return self._emit(f"call {result} {name}({', '.join([*typed, tail] if tail else typed)}) strictfp")

    def _compare(self, predicate: str, dtype: DType, a: str, b: str) -> str:
        if dtype.kind != "f":
            return self._emit(f"icmp {predicate} {self._type(dtype)} {a}, {b}")
        tail = f'metadata !"{predicate}", {_STRICT}'
        return self._intrinsic("experimental.constrained.fcmp", [dtype], self._mask, [a, b], tail)

    def _truth(self, value: int, is_true: bool = True) -> str:
        dtype = self._dtypes[value]
        predicate = COMPARISONS[np.not_equal if is_true else np.equal]["f" if dtype.kind == "f" else "u"]
        return self._compare(predicate, dtype, self._names[value], "zeroinitializer")

    def _as_bool(self, mask: str) -> str:
        return self._emit(f"zext {self._mask} {mask} to <{self._lanes} x i8>")

    def _convert(self, value: int, target: DType) -> str:
        source, name, to = self._dtypes[value], self._names[value], self._type(target)
        if source == target:
            return name
        if "b" in (source.kind, target.kind):
            name = self._as_bool(self._truth(value))
        if target.kind == "b":
            return name
        wider = target.itemsize > source.itemsize
        if source.kind == "f":
            operation, tail = ("fpext", _STRICT) if wider else ("fptrunc", _ROUNDED)
        elif target.kind == "f":
            operation, tail = "sitofp" if source.kind == "i" else "uitofp", _ROUNDED
        elif target.itemsize == source.itemsize:
            return name
        else:
            operation = "trunc" if not wider else "sext" if source.kind == "i" else "zext"
            return self._emit(f"{operation} {self._type(source)} {name} to {to}")
        return self._intrinsic(f"experimental.constrained.{operation}", [target, source], to, [name], tail)

    def _call(self, ufunc: np.ufunc, values: Sequence[int]) -> str:
        dtype = self._dtypes[values[0]]
        vector, names = self._type(dtype), [self._names[value] for value in values]
        if ufunc in COMPARISONS:
            return self._as_bool(self._compare(COMPARISONS[ufunc][dtype.kind], dtype, *names))
        operation = OPERATIONS[dtype.kind][ufunc]
        if ufunc is np.square:
            names *= 2
        elif ufunc is np.reciprocal:
            names.insert(0, self._splat(dtype, "1.0"))
        if operation == "not":
            return self._as_bool(self._truth(values[0], is_true=False))
        if dtype.kind == "b":  # any byte but 0 is true
            return self._as_bool(self._emit(f"{operation} {self._mask} {', '.join(map(self._truth, values))}"))
        if dtype.kind != "f" or operation == "fneg":
            return self._emit(f"{operation} {vector} {', '.join(names)}")
        if operation == "fabs":
            return self._intrinsic(operation, [dtype], vector, names, "")
        return self._intrinsic(f"experimental.constrained.{operation}", [dtype], vector, names, _ROUNDED)

    def _address(self, value: int, column: str) -> str:
        return self._emit(f"getelementptr {_element(self._dtypes[value])}, ptr {self.rows[value]}, i64 {column}")

    def broadcast(self, value: int) -> None:
        dtype = self._dtypes[value]
        scalar = self._emit(f"load {_element(dtype)}, ptr {self.rows[value]}, align 1")
        self._names[value] = self._splat(dtype, scalar)

    def compute(self, step: Step, column: str) -> None:
        for value in step.operands:
            if value not in self._names:
                address = self._address(value, column)
                self._names[value] = self._emit(f"load {self._type(self._dtypes[value])}, ptr {address}, align 1")
        if step.kind == CONVERT:
            name = self._convert(step.operands[0], self._dtypes[step.results[0]])
        elif step.kind == SELECT:
            condition, x, y = step.operands
            name = self._emit(f"select {self._mask} {self._truth(condition)}, {self._typed(x)}, {self._typed(y)}")
        else:
            name = self._call(step.function, step.operands)
        self._names[step.results[0]] = name

    def store(self, value: int, column: str) -> None:
        self._lines.append(f"store {self._typed(value)}, ptr {self._address(value, column)}, align 1")


def _element(dtype: DType) -> str:
    return f"i{8 * dtype.itemsize}" if dtype.kind != "f" else "float" if dtype.itemsize == 4 else "double"


def _mangled(dtype: DType) -> str:
    return f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"


def module_text(stretches: Mapping[str, Step], dtypes: Sequence[DType], varying: Collection[int]) -> str:
    """A function of each name."""
    declarations: set[str] = set()
    functions = [_loop_text(name, stretch, dtypes, varying, declarations) for name, stretch in stretches.items()]
    return "\n".join([*functions, *sorted(declarations)])


def _loop_text(
    name: str, stretch: Step, dtypes: Sequence[DType], varying: Collection[int], declarations: set[str]
) -> str:
    """A ``GeneratedLoop`` of records.pxi, for the steps in ``stretch.function``. It adds to ``declarations``.

    Values in ``varying`` are contiguous along a row, and the others are constant along it. No result may lie on an
    operand: the last vector of a row ends at the row's end, and so does some elements for a second time.
    """
    steps: Sequence[Step] = stretch.function
    arguments = (*stretch.operands, *stretch.results)
    lanes = VECTOR_BYTES // max(dtypes[value].itemsize for step in steps for value in (*step.operands, *step.results))
    lines = [f"define void @{name}(ptr %views, i64 %rows, i64 %columns) nounwind strictfp {{", "entry:"]
    for position, value in enumerate(arguments):
        for field, (label, kind) in enumerate((("data", "ptr"), ("pitch", "i64"))):
            view = f"getelementptr {{ptr, i64, i64}}, ptr %views, i64 {position}, i32 {field}"
            lines += [f"%at.{label}{value} = {view}", f"%{label}{value} = load {kind}, ptr %at.{label}{value}"]
    lines += [f"%is.long = icmp sge i64 %columns, {lanes}", "br i1 %is.long, label %long, label %short"]
    for loop, width in (("long", lanes), ("short", 1)):
        body, row = _Body(lines, declarations, dtypes, width), f"%{loop}.row"
        lines += [f"{loop}:", f"{row} = phi i64 [0, %entry], [{row}.next, %{loop}.end]"]
        for value in arguments:
            body.rows[value] = f"{row}{value}"
            lines.append(f"{row}{value} = phi ptr [%data{value}, %entry], [{row}{value}.next, %{loop}.end]")
        for value in stretch.operands:
            if value not in varying:
                body.broadcast(value)
        lines += [
            f"%{loop}.last = sub i64 %columns, {width}",
            f"br label %{loop}.body",
            f"{loop}.body:",
            f"%{loop}.at = phi i64 [0, %{loop}], [%{loop}.next, %{loop}.body]",
            f"%{loop}.more = icmp slt i64 %{loop}.at, %{loop}.last",
            f"%{loop}.column = select i1 %{loop}.more, i64 %{loop}.at, i64 %{loop}.last",
        ]
        for step in steps:
            body.compute(step, f"%{loop}.column")
        for value in stretch.results:
            body.store(value, f"%{loop}.column")
        lines += [
            f"%{loop}.next = add i64 %{loop}.at, {width}",
            f"br i1 %{loop}.more, label %{loop}.body, label %{loop}.end",
            f"{loop}.end:",
            *(f"{row}{value}.next = getelementptr i8, ptr {row}{value}, i64 %pitch{value}" for value in arguments),
            f"{row}.next = add i64 {row}, 1",
            f"%{loop}.again = icmp slt i64 {row}.next, %rows",
            f"br i1 %{loop}.again, label %{loop}, label %done",
        ]
    return "\n".join([*lines, "done:", "ret void", "}"])
