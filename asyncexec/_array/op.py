"""The record of an op: all that the library knows about one NumPy function, method, ufunc or operator.

``_ops`` makes the records, each beside its kernels. The ready path, ``Handle``, ``Variable`` and the namespaces read
them, and keep no lists of their own.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from .._base.op_def import OpDef
from .._base.scalars import OPERATORS
from .formulas import Operations

Function = Callable[..., Any]

# The kinds of op: it gives new arrays, it gives views of its arguments, or it changes its first argument.
COMPUTE, VIEW, WRITE = range(3)

# What it takes: arrays; a sequence of them, which must not be stacked into one; only sizes and fill values, as
# ``np.zeros`` does; an array to imitate; or anything that ``np.array`` can convert.
ARRAYS, SEQUENCE, SIZES, PROTOTYPE, ANYTHING = range(5)

# How the work grows with the operands: as their broadcast size, as the square of that, as the product of their sizes,
# or as in ``np.dot`` and ``np.matmul``.
LINEAR, SQUARE, OUTER, DOT, MATMUL = range(5)

# What an argument means to the ready path: nothing special; a count that multiplies the work; the result's dtype;
# an array to write to; or a request that only a plan can honour, unless it is None or False.
ORDINARY, SIZE, DTYPE, OUT, PLANNED = range(5)
_ROLES = {"dtype": DTYPE, "out": OUT} | dict.fromkeys(("device", "like", "overwrite_input", "writeable"), PLANNED)


class Op:
    """An op's record. It does not change once made.

    Args:
        function: What the user calls: NumPy's function, method or ufunc, or Python's operator.
        kind: ``COMPUTE``, ``VIEW`` or ``WRITE``.
        enqueue: Takes the function's arguments, checks them, and plans its kernels. It gives NotImplemented for
            arguments that it cannot take, and NumPy is then called on the awaited data.
        kernel: The op's main kernel, from which ``weight`` and ``fuses`` take their defaults.
        takes: The sort of its first arguments, which tells the namespaces how to turn them into handles.
        aliases: For a ``COMPUTE`` op. Takes the arguments, and tells whether it would view or change one of them.
        growth: With ``weight``, the cost of one element in additions, this bounds the cost of a call without planning
            it. A weight of 0 means that the first argument's elements are not read.
        sized: The parameters whose values multiply the work, such as the ``reps`` of ``np.tile``.
        needs_plan: Takes the arguments, and tells those for which the bound, or the kind, does not hold.
        fuses: Whether workers can run it block by block, and share it.
        data_decide: Whether the data may decide a result's shape or dtype.
        is_query: Whether it gives a Python value that follows from shapes and dtypes, as ``np.ndim`` does.
        run: What the ready path calls in place of ``function``.
    """

    def __init__(
        self,
        function: Any,
        kind: int,
        enqueue: Function,
        *,
        kernel: OpDef | None = None,
        takes: int = ARRAYS,
        aliases: Function | None = None,
        growth: int = LINEAR,
        weight: float | None = None,
        sized: str = "",
        needs_plan: Function | None = None,
        fuses: bool | None = None,
        data_decide: bool = False,
        is_query: bool = False,
        run: Function | None = None,
    ) -> None:
        if weight is None:
            weight = 1 if kernel is None or callable(kernel.cost) else kernel.cost
        self.function = function
        self.name: str = function.__name__ if kernel is None else kernel.name
        self.kind = kind
        self.enqueue = enqueue
        self.kernel = kernel
        self.takes = takes
        self.aliases = aliases
        self.growth = growth
        self.weight = weight
        self.needs_plan = needs_plan
        self.fuses = kernel is not None and kernel.fusion is not None if fuses is None else fuses
        self.data_decide = data_decide
        self.is_query = is_query
        # NumPy's function calls this once it has found no argument that overrides it.
        self.run: Function = run or getattr(function, "_implementation", function)
        self.roles = _ROLES | dict.fromkeys(sized.split(), SIZE)
        self.positional_roles: tuple[int, ...] | None = None

        # For an operator, or a ufunc of one or two operands and one result.
        self.is_simple = False
        self.scalar_code = OPERATORS.index(function) if function in OPERATORS else 0
        self.loop: Any = None  # the ufunc whose inner loop does the same
        self.operations: Operations | None = None  # if it can be a step of a formula
        self.square: Op | None = None  # what NumPy calls for ``x ** 2`` on floats

    def find_positional_roles(self) -> tuple[int, ...]:
        """Signatures are read on first use, since reading all would slow the import."""
        self.positional_roles = tuple([self.roles.get(name, ORDINARY) for name in positional_names(self.function)])
        return self.positional_roles

    def __repr__(self) -> str:
        return f"<op {self.name}>"


def positional_names(function: Any) -> tuple[str, ...]:
    """The parameters that may be given by position."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # np.fromstring has no signature
        return ()
    return tuple([each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD])
