"""Views whose layout is not known: on a device, in a trace, or of an array that its kernel has yet to lay out.

Such a view keeps its path from the storage. On the host it drops that, and becomes a NumPy view, once the data exist.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.interruptions import raise_if_foreign
from .._base.ndarrays import is_plain
from .._base.op_def import OpDef
from .._runtime.plan import ArrayType
from .._scheduler.node import Value
from .accessors import WHOLE, Slot, StepAccessor, StridedAccessor, ViewStep, WholeAccessor
from .apply import apply
from .keys import Canonical
from .linear_views import folded
from .storage import Storage

if TYPE_CHECKING:
    import cython
else:
    from .._base import directives as cython

# Each use of a view takes all its steps, so this many in a row are folded into one.
_FOLDED_STEPS = 32


@cython.trashcan(True)
@cython.cclass
class LazyView:
    """The call lock guards it."""

    __slots__ = ("depth", "is_pure", "parent", "step", "storage", "storages", "strided", "type", "writable")

    def __init__(
        self,
        array_type: ArrayType,
        storage: Storage | None,
        parent: LazyView | None = None,
        step: ViewStep | None = None,
        writable: bool = True,
    ) -> None:
        self.type = array_type
        self.parent = parent
        self.step = step
        self.depth: int = 0 if parent is None else parent.depth + 1
        # A base has one. So has an undecided step, whose own counts if the step turns out to copy.
        self.storage = storage
        # All whose writes may show in it, the base first.
        self.storages: tuple[Storage, ...] = () if parent is None else parent.storages
        if storage is not None:
            self.storages += (storage,)
        # Its steps take no time and need no other array, so each of its readers can take them for itself.
        self.is_pure: bool = array_type.known and array_type.in_host_memory and not array_type.scalar
        if parent is not None and step is not None:
            self.is_pure = self.is_pure and parent.is_pure and step.is_pure()
        # A copy can be written even if its source cannot.
        self.writable: bool = writable and (parent is None or parent.writable or storage is not None)
        # Once the layout is known: the view on ``storage``, or None for all of it. There is then no parent.
        self.strided: StridedAccessor | None = None

    def lineage(self) -> list[LazyView]:
        """The paths from the base to this one."""
        paths = []
        path: LazyView | None = self
        while path is not None:
            paths.append(path)
            path = path.parent
        paths.reverse()
        return paths

    def shortened(self) -> LazyView:
        """The same pure view, with fewer steps if it has many."""
        if self.depth % _FOLDED_STEPS:
            return self
        paths = self.lineage()[-_FOLDED_STEPS - 1 :]
        source = paths[0].type
        step = folded([path.step for path in paths[1:]], source.shape, source.dtype)  # type: ignore[arg-type, misc]
        return self if step is None else LazyView(self.type, None, paths[0], step, self.writable)

    def detach_if_copy(self) -> None:
        """Let go of the source if the last step has turned out to copy, even where no step can be taken for good."""
        parent, step = self.parent, self.step
        if parent is None or step is None or step.aliases is None or self.storage is None:
            return
        lineage = parent.lineage()
        operands: list[Any] = [storage.value for storage in storages_of(lineage)]
        accessor = accessor_along(lineage, operands)
        count = len(operands)
        operands += step.extras
        for position in range(len(operands)):
            value = operands[position]
            if value is None and position < count:
                return
            if type(value) is Value:
                if value.data is None or not value.type.in_host_memory:
                    return
                operands[position] = value.data
        try:
            if step.aliases(accessor.follow(operands), *operands[count:], **step.attrs):
                return
        except Exception as error:
            raise_if_foreign(error)
            return  # the node that takes this step reports it
        self.storages, self.parent, self.step, self.is_pure = (self.storage,), None, None, False

    def may_settle(self) -> bool:
        base = self.storages[0]
        return base.root is not None or base.refresh()

    def settle(self) -> bool:
        """Take the steps if the data are there, and forget them. True if the path has no steps left."""
        for path in self.lineage()[1:]:
            if not path._take_step():
                break
        return self.parent is None

    def _take_step(self) -> bool:
        parent, step = self.parent, self.step
        assert parent is not None and parent.storage is not None and step is not None
        source = parent.storage
        if source.root is None and not source.refresh():
            return False
        extras = []
        for extra in step.extras:
            if type(extra) is Value and (extra.data is None or not extra.type.in_host_memory):
                return False
            extras.append(extra.data if type(extra) is Value else extra)
        root = source.root
        array = root if parent.strided is None else parent.strided.follow((root,))
        try:
            if step.aliases is None or step.aliases(array, *extras, **step.attrs):
                is_writable = self.writable and parent.writable
                view = numpy_view(array, step, extras, is_writable) if self.type.known else None
                if view is None or self.type.scalar:
                    return False
                self.storage, self.strided, self.writable = (
                    source,
                    StridedAccessor(view, root, self.type),
                    view.flags.writeable,
                )
        except Exception as error:
            raise_if_foreign(error)
            return False  # the node that takes this step reports it
        assert self.storage is not None
        self.storages, self.parent, self.step = (self.storage,), None, None
        self.is_pure = self.strided is not None
        return True


def numpy_view(array: Any, step: ViewStep, extras: Any, writable: bool) -> Any:
    """Take a step that does not copy. None if what it gives is no plain view."""
    view = step.op.kernel(array, *extras, **step.attrs)
    if not is_plain(view) or (view.size and not np.may_share_memory(view, array)):
        return None
    view = view.view()  # it may be the array itself
    if not writable:
        view.flags.writeable = False
    return view


def storages_of(lineage: list[LazyView]) -> list[Storage]:
    return [path.storage for path in lineage if path.storage is not None]


def accessor_along(lineage: list[LazyView], operands: list[Any]) -> StepAccessor | StridedAccessor | WholeAccessor:
    """The accessor to the last path. The values that its steps need are added to ``operands``."""
    strided = lineage[0].strided
    if len(lineage) == 1:
        return WHOLE if strided is None else strided
    steps = [path.step for path in lineage if path.step is not None]
    for position, step in enumerate(steps):
        if Value in map(type, step.extras):
            extras = []
            for extra in step.extras:
                if type(extra) is Value:
                    operands.append(extra)
                    extra = Slot(len(operands) - 1)
                extras.append(extra)
            steps[position] = step._replace(extras=tuple(extras))
    return StepAccessor(steps if strided is None else [ViewStep(_LAY_OVER, (strided,), {}), *steps])


def derive(
    accessor: StepAccessor | StridedAccessor | WholeAccessor, operands: list[Any], roots: int, array_type: ArrayType
) -> Value:
    """A node that gives a view, for those who need it as a value of its own."""
    attrs = {"result": Canonical((array_type.shape, array_type.dtype))}
    return apply(_view_op(roots, array_type.scalar), [*operands, accessor], attrs)[0]


def _follow(*operands: Any, result: Any) -> Any:
    return operands[-1].follow(operands)


def _given_result(*specs: Any, result: Any) -> Any:
    return tuple(result)


_LAY_OVER = OpDef("view", lambda array, strided: strided.follow((array,)), _given_result)


@functools.cache
def _view_op(roots: int, scalar: bool) -> OpDef:
    return OpDef(
        "view",
        _follow,
        _given_result,
        infer_partly=_given_result,
        cost=0,
        scalar_result=scalar,
        drops_axes=True,
        anchors=tuple(range(roots)),
        is_view=roots == 1,
        restates=True,
    )
