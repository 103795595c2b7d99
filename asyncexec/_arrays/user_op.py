"""Users' own ops."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, overload

import numpy as np

from .._dispatch.apply import apply
from .._dispatch.keys import Canonical, snapshot_attribute
from .._dispatch.planner import spec_of
from .._placement.memory_types import MemoryType, Resource, memory_type
from .._vocabulary.array_spec import ArraySpec, Result
from .._vocabulary.device_spec import checked_device_type
from .._vocabulary.op_def import CustomKernel, OpDef
from .array import Array, operand
from .handle import Handle, wrap
from .submit import is_async

F = TypeVar("F", bound=Callable[..., Any])

# For each input or output: the length of its list, or None for a single array.
Layout = tuple[int | None, ...]


class _Kernel(NamedTuple):
    function: Callable[..., Any]
    host_memory: frozenset[str]


class Op:
    """An op made by ``op``. Calling it enqueues a node."""

    def __init__(
        self,
        fn: Callable[..., Any],
        name: str | None,
        outputs: Sequence[str],
        infer: Callable[..., Any] | None,
        pure: bool,
    ) -> None:
        functools.update_wrapper(self, fn, updated=())
        self._name = str(getattr(fn, "__name__", "op") if name is None else name)
        self._signature = inspect.signature(fn)
        parameters = self._signature.parameters.values()
        self._inputs = tuple(p.name for p in parameters if p.kind <= p.VAR_POSITIONAL)
        self._outputs = (outputs,) if isinstance(outputs, str) else tuple(outputs)
        names = self._inputs + self._outputs
        if not self._outputs or len(set(names)) < len(names):
            raise ValueError(f"{self._name} needs at least one output, and distinct names: it has {names}")
        self._infer = infer
        self._pure = pure
        self._kernels = {"CPU": _Kernel(fn, frozenset())}
        self._defs: dict[Any, OpDef] = {}

    def kernel(self, device_type: str, *, host_memory: Iterable[str] = ()) -> Callable[[F], F]:
        """Register the kernel for a device type. ``host_memory`` names inputs and outputs that stay on the host."""
        device_type = checked_device_type(device_type)
        on_host = frozenset([host_memory] if isinstance(host_memory, str) else host_memory)
        if unknown := sorted(on_host.difference(self._inputs, self._outputs)):
            raise ValueError(
                f"host_memory names {unknown}, but the inputs of {self._name} are {list(self._inputs)} "
                f"and its outputs are {list(self._outputs)}"
            )

        def register(function: F) -> F:
            if is_async(function) and device_type != "CPU":
                raise TypeError(f"only a CPU kernel may be async def, and this one is for {device_type}")
            self._kernels[device_type] = _Kernel(function, on_host)
            self._defs = {}
            return function

        return register

    def memory_types(
        self,
        device_type: str,
        dtypes: Mapping[str, Any],
        *,
        input_hostmem: Iterable[int] = (),
        output_hostmem: Iterable[int] = (),
    ) -> tuple[list[MemoryType], list[MemoryType]]:
        """The memory types of the flattened inputs and outputs, given a dtype or a list of them for each name."""
        kernel = self._kernels.get(checked_device_type(device_type))
        if set(dtypes) != {*self._inputs, *self._outputs}:
            raise ValueError(f"dtypes must name exactly {[*self._inputs, *self._outputs]}, not {list(dtypes)}")

        def flat(names: Sequence[str], forced: set[int]) -> list[MemoryType]:
            listed = (
                (name, dtypes[name] if isinstance(dtypes[name], list | tuple) else [dtypes[name]]) for name in names
            )
            pairs = [(name, dtype) for name, entries in listed for dtype in entries]
            return [
                memory_type(
                    dtype if isinstance(dtype, Resource) else np.dtype(dtype),
                    named=position in forced or (kernel is not None and name in kernel.host_memory),
                    has_kernel=kernel is not None,
                )
                for position, (name, dtype) in enumerate(pairs)
            ]

        return flat(self._inputs, set(input_hostmem)), flat(self._outputs, set(output_hostmem))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self._name}(): {error}") from None
        bound.apply_defaults()
        attrs = snapshot_attribute(bound.kwargs)
        if any(isinstance(attribute, Array) for attribute in attrs.values()):
            raise TypeError(f"{self._name}(): keyword-only parameters are attributes, and cannot be handles")
        layout = tuple(len(given) if _is_list_of_arrays(given) else None for given in bound.args)
        objects = _flatten(bound.args, layout)
        operands = [None if obj is None else operand(obj, objects) for obj in objects]
        results, out_layout = self._infer_results(operands, layout, attrs)
        resources = tuple(i for i, obj in enumerate(objects) if isinstance(obj, Array) and not isinstance(obj, Handle))
        values = apply(self._def(layout, out_layout, resources), [*operands, attrs], {"results": Canonical(results)})
        handles = _group([wrap(value) for value in values], out_layout)
        return handles[0] if len(self._outputs) == 1 else tuple(handles)

    def _infer_results(self, operands: list[Any], layout: Layout, attrs: dict[str, Any]) -> tuple[list[Result], Layout]:
        singles: Layout = (None,) * len(self._outputs)
        if self._infer is None:
            return [(None, None)] * len(singles), singles
        specs = [spec and ArraySpec(spec.shape, spec.dtype) for spec in map(spec_of, operands)]
        known = all(spec is None or (spec.shape is not None and spec.dtype is not None) for spec in specs)
        try:
            inferred = self._infer(*_group(specs, layout), **attrs)
        except Exception:
            if known:
                raise
            return [(None, None)] * len(singles), singles
        entries = _by_output(inferred, self._name, self._outputs, "infer")
        out_layout = tuple(len(entry) if isinstance(entry, list | tuple) else None for entry in entries)
        results = _flatten(entries, out_layout)
        if not all(isinstance(result, ArraySpec) for result in results):
            raise TypeError(f"infer of {self._name} must give an ArraySpec, or a list of them, for each output")
        # What infer makes of an unknown shape or dtype cannot be trusted. It still tells which outputs are lists.
        return [(result.shape, result.dtype) if known else (None, None) for result in results], out_layout

    def _def(self, layout: Layout, out_layout: Layout, resources: tuple[int, ...]) -> OpDef:
        key = (layout, out_layout, resources)
        if (found := self._defs.get(key)) is None:
            names = self._inputs + self._inputs[-1:] * (len(layout) - len(self._inputs))  # for *args
            custom = {
                device_type: CustomKernel(
                    _Adapter(kernel.function, self._name, self._outputs, layout, out_layout).callable(),
                    # Of a resource only the reference is on the host. Its value stays on its device.
                    _positions(names, layout, kernel.host_memory).difference(resources),
                    _positions(self._outputs, out_layout, kernel.host_memory),
                    is_async(kernel.function),
                )
                for device_type, kernel in self._kernels.items()
            }
            found = self._defs[key] = OpDef(
                self._name,
                custom["CPU"].run,
                _given_results,
                sum(1 if length is None else length for length in out_layout),
                _given_results,
                scalar_result=False,
                anchors=resources,
                pure=self._pure,
                custom=custom,
            )
        return found

    def __repr__(self) -> str:
        return f"<Op {self._name}>"


class _Adapter(NamedTuple):
    """Calls a user's kernel on flat operands, of which the last is the attributes, and flattens its results."""

    function: Callable[..., Any]
    name: str
    outputs: tuple[str, ...]
    layout: Layout
    out_layout: Layout

    def callable(self) -> Callable[..., Any]:
        return self._run_async if is_async(self.function) else self._run

    def _run(self, *operands: Any) -> list[Any]:
        return self._flat(self.function(*_group(operands, self.layout), **operands[-1]))

    async def _run_async(self, *operands: Any) -> list[Any]:
        results = self._flat(await self.function(*_group(operands, self.layout), **operands[-1]))
        return [await result if isinstance(result, Handle) else result for result in results]

    def _flat(self, result: Any) -> list[Any]:
        entries = _by_output(result, self.name, self.outputs, "the kernel")
        for output, entry, length in zip(self.outputs, entries, self.out_layout, strict=True):
            if length is not None and (not isinstance(entry, list | tuple) or len(entry) != length):
                raise ValueError(f"infer of {self.name} promised a list of {length} arrays for {output!r}")
        return _flatten(entries, self.out_layout)


def _given_results(*specs: Any, results: Sequence[Result]) -> Sequence[Result]:
    return results


def _is_list_of_arrays(given: Any) -> bool:
    """``[x, y]`` is a list of arrays, and ``[0, 1]`` is one array."""
    return isinstance(given, list | tuple) and (not given or any(isinstance(x, Array | np.ndarray) for x in given))


def _by_output(result: Any, name: str, outputs: tuple[str, ...], who: str) -> Sequence[Any]:
    if len(outputs) == 1:
        return [result]
    if not isinstance(result, list | tuple) or len(result) != len(outputs):
        raise ValueError(f"{name} has the outputs {outputs}, so {who} must give a tuple of {len(outputs)}")
    return result


def _flatten(entries: Sequence[Any], layout: Layout) -> list[Any]:
    return [x for entry, length in zip(entries, layout, strict=True) for x in ([entry] if length is None else entry)]


def _group(flat: Iterable[Any], layout: Layout) -> list[Any]:
    items = iter(flat)
    return [next(items) if length is None else [next(items) for _ in range(length)] for length in layout]


def _positions(names: Sequence[str], layout: Layout, chosen: frozenset[str]) -> frozenset[int]:
    owners = [name for name, length in zip(names, layout, strict=False) for _ in range(1 if length is None else length)]
    return frozenset(position for position, name in enumerate(owners) if name in chosen)


@overload
def op(
    fn: Callable[..., Any],
    *,
    name: str | None = None,
    outputs: Sequence[str] = ("out",),
    infer: Callable[..., Any] | None = None,
    pure: bool = False,
) -> Op: ...
@overload
def op(
    fn: None = None,
    *,
    name: str | None = None,
    outputs: Sequence[str] = ("out",),
    infer: Callable[..., Any] | None = None,
    pure: bool = False,
) -> Callable[[Callable[..., Any]], Op]: ...
def op(
    fn: Callable[..., Any] | None = None,
    *,
    name: str | None = None,
    outputs: Sequence[str] = ("out",),
    infer: Callable[..., Any] | None = None,
    pure: bool = False,
) -> Op | Callable[[Callable[..., Any]], Op]:
    """Make an op of ``fn``, which is its CPU kernel.

    Positional parameters are inputs (an array, or a list of arrays), and keyword-only ones are attributes. ``infer``
    takes the same arguments, with an ArraySpec for each array, and gives the outputs' specs. The work of a ``pure``
    op is dropped if nobody can reach its result.
    """
    if fn is None:
        return lambda function: Op(function, name, outputs, infer, pure)
    return Op(fn, name, outputs, infer, pure)
