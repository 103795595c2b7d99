"""Users' own ops."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar, overload

import numpy as np

from .._array.apply import apply
from .._array.array import Array, holds_arrays, operand
from .._array.keys import Canonical, snapshot_attribute
from .._array.planner import spec_of
from .._base.array_spec import ArraySpec, DType, Result, is_string
from .._base.device_spec import checked_device_type
from .._base.names import checked_name
from .._base.op_def import CustomKernel, OpDef
from .._placement.memory_types import MemoryType, Resource, memory_type
from .handle import Handle, wrap
from .submit import is_async
from .user_kernel import Adapter, Contract, Layout, flatten, regroup

F = TypeVar("F", bound=Callable[..., Any])
if TYPE_CHECKING:
    import typing_extensions

    # With a default, so that a bare ``Op`` is a whole annotation.
    _Results_co = typing_extensions.TypeVar("_Results_co", covariant=True, default=Any)
else:
    _Results_co = TypeVar("_Results_co", covariant=True)


class _Kernel(NamedTuple):
    function: Callable[..., Any]
    host_memory: frozenset[str]


class _Form(NamedTuple):
    """All of a call that its OpDef depends on. Positions count the flattened inputs or outputs."""

    layout: Layout
    out_layout: Layout
    settled: bool
    resources: tuple[int, ...]
    string_inputs: frozenset[int]
    string_outputs: frozenset[int]


class Op(Generic[_Results_co]):
    """An op of your own, as ``op`` makes it. Calling it enqueues a node, and gives a handle for each output."""

    def __init__(
        self,
        fn: Callable[..., Any],
        name: str | None,
        outputs: Sequence[str],
        infer: Callable[..., Any] | None,
        pure: bool,
    ) -> None:
        if not callable(fn):
            hint = f" To name it, write op(name={fn!r})." if isinstance(fn, str) else ""
            raise TypeError(f"op() takes a function, not {type(fn).__name__}.{hint}")
        if infer is not None and not callable(infer):
            raise TypeError(f"infer must be a function that gives an ArraySpec, not {type(infer).__name__}")
        functools.update_wrapper(self, fn, updated=())
        self._name = checked_name("an op's name", str(getattr(fn, "__name__", "op") if name is None else name))
        self._signature = inspect.signature(fn)
        parameters = self._signature.parameters.values()
        self._inputs = tuple(p.name for p in parameters if p.kind <= p.VAR_POSITIONAL)
        self._outputs = (outputs,) if isinstance(outputs, str) else tuple(outputs)
        names = self._inputs + self._outputs
        if not self._outputs or len(set(names)) < len(names):
            raise ValueError(f"{self._name} needs at least one output, and distinct names: it has {names}")
        self._contract = Contract(self._name, self._outputs, infer)
        self._pure = pure
        self._kernels = {"CPU": _Kernel(fn, frozenset())}
        self._defs: dict[_Form, OpDef] = {}

    def kernel(self, device_type: str, *, host_memory: Iterable[str] = ()) -> Callable[[F], F]:
        """Give a decorator that registers this op's kernel for a type of device.

        The kernel has the parameters of the op's own function, and gets and gives that device's arrays.

        Args:
            device_type: The type, such as ``"GPU"``.
            host_memory: The names of the inputs and outputs that stay on the host, as NumPy arrays.

        Raises:
            ValueError: ``host_memory`` names something that is no input or output.
            TypeError: The kernel is an ``async def``, which only a CPU kernel may be.
        """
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
        """Say in which memory each input and output would be on a type of device.

        Args:
            device_type: The type, such as ``"GPU"``.
            dtypes: For the name of each input and output, a dtype or a list of them. ``ae.resource`` stands for a
                variable.
            input_hostmem: The positions of further inputs that are to be on the host, with lists flattened.
            output_hostmem: The same for outputs.

        Returns:
            Two flat lists of ``MemoryType``, for the inputs and for the outputs.

        Raises:
            ValueError: ``dtypes`` does not name exactly the inputs and outputs.
        """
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
                    _as_dtype(dtype),
                    named=position in forced or (kernel is not None and name in kernel.host_memory),
                    has_kernel=kernel is not None,
                )
                for position, (name, dtype) in enumerate(pairs)
            ]

        return flat(self._inputs, set(input_hostmem)), flat(self._outputs, set(output_hostmem))

    def __call__(self, /, *args: Any, **kwargs: Any) -> _Results_co:
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self._name}(): {error}") from None
        bound.apply_defaults()
        attrs = snapshot_attribute(bound.kwargs)
        if holds_arrays(list(attrs.values())):
            raise TypeError(f"{self._name}(): keyword-only parameters are attributes, and cannot be handles")
        layout = tuple(len(given) if _is_list_of_arrays(given) else None for given in bound.args)
        objects = flatten(bound.args, layout)
        operands = [None if obj is None else operand(obj, objects) for obj in objects]
        specs = [spec and ArraySpec(spec.shape, spec.dtype) for spec in map(spec_of, operands)]
        results, out_layout, settled = self._contract.promise(specs, layout, attrs)
        form = _Form(
            layout,
            out_layout,
            settled,
            tuple(i for i, obj in enumerate(objects) if isinstance(obj, Array) and not isinstance(obj, Handle)),
            frozenset(i for i, spec in enumerate(specs) if spec and is_string(spec.dtype)),
            frozenset(i for i, (_, dtype) in enumerate(results) if is_string(dtype)),
        )
        values = apply(self._def(form), [*operands, attrs], {"results": Canonical(results)})
        handles = regroup([wrap(value) for value in values], out_layout)
        return handles[0] if len(self._outputs) == 1 else tuple(handles)  # type: ignore[return-value]

    def _def(self, form: _Form) -> OpDef:
        defs = self._defs  # ``kernel`` replaces it, and a definition made meanwhile must not land in the new one
        if (found := defs.get(form)) is None:
            custom = {device_type: self._custom(kernel, form) for device_type, kernel in self._kernels.copy().items()}
            found = defs[form] = OpDef(
                self._name,
                custom["CPU"].run,
                _given_results,
                sum(1 if length is None else length for length in form.out_layout),
                _given_results,
                scalar_result=False,
                anchors=form.resources,
                pure=self._pure,
                custom=custom,
                owner=weakref.ref(self),
            )
        return found

    def _custom(self, kernel: _Kernel, form: _Form) -> CustomKernel:
        adapter = Adapter(kernel.function, self._contract, form.layout, form.out_layout, form.settled)
        names = self._inputs + self._inputs[-1:] * (len(form.layout) - len(self._inputs))  # for *args
        return CustomKernel(
            adapter.run_async if is_async(kernel.function) else adapter.run,
            # Of a resource only the reference is on the host. Its value stays on its device.
            _positions(names, form.layout, kernel.host_memory).difference(form.resources) | form.string_inputs,
            _positions(self._outputs, form.out_layout, kernel.host_memory) | form.string_outputs,
            is_async(kernel.function),
        )

    def __repr__(self) -> str:
        return f"<Op {self._name}>"


def _as_dtype(dtype: Any) -> DType | Resource:
    # np.dtype takes the class StringDType for the object dtype.
    return dtype if isinstance(dtype, Resource) else np.dtype("T" if dtype is np.dtypes.StringDType else dtype)


def _given_results(*specs: Any, results: Sequence[Result]) -> Sequence[Result]:
    return results


def _is_list_of_arrays(given: Any) -> bool:
    """``[x, y]`` is a list of arrays, and ``[0, 1]`` is one array."""
    return isinstance(given, list | tuple) and (not given or any(isinstance(x, Array | np.ndarray) for x in given))


def _positions(names: Sequence[str], layout: Layout, chosen: frozenset[str]) -> frozenset[int]:
    owners = [name for name, length in zip(names, layout, strict=False) for _ in range(1 if length is None else length)]
    return frozenset(position for position, name in enumerate(owners) if name in chosen)


@overload
def op(
    fn: Callable[..., Any],
    *,
    name: str | None = None,
    outputs: tuple[str] = ...,
    infer: Callable[..., Any] | None = None,
    pure: bool = False,
) -> Op[Handle]: ...
@overload
def op(
    fn: Callable[..., Any],
    *,
    name: str | None = None,
    outputs: tuple[str, str],
    infer: Callable[..., Any] | None = None,
    pure: bool = False,
) -> Op[tuple[Handle, Handle]]: ...
@overload
def op(
    fn: Callable[..., Any],
    *,
    name: str | None = None,
    outputs: Sequence[str],
    infer: Callable[..., Any] | None = None,
    pure: bool = False,
) -> Op[Any]: ...
@overload
def op(
    fn: None = None,
    *,
    name: str | None = None,
    outputs: tuple[str] = ...,
    infer: Callable[..., Any] | None = None,
    pure: bool = False,
) -> Callable[[Callable[..., Any]], Op[Handle]]: ...
@overload
def op(
    fn: None = None,
    *,
    name: str | None = None,
    outputs: tuple[str, str],
    infer: Callable[..., Any] | None = None,
    pure: bool = False,
) -> Callable[[Callable[..., Any]], Op[tuple[Handle, Handle]]]: ...
@overload
def op(
    fn: None = None,
    *,
    name: str | None = None,
    outputs: Sequence[str],
    infer: Callable[..., Any] | None = None,
    pure: bool = False,
) -> Callable[[Callable[..., Any]], Op[Any]]: ...
def op(
    fn: Callable[..., Any] | None = None,
    *,
    name: str | None = None,
    outputs: Sequence[str] = ("out",),
    infer: Callable[..., Any] | None = None,
    pure: bool = False,
) -> Any:
    """Make an op of a function on NumPy arrays. Use it as a decorator, with or without options.

    Unlike ``submit``, an op can say its result's shape in advance, and can have kernels for other devices.

    Args:
        fn: The kernel for the CPU. Its positional parameters are inputs, each an array or a list of arrays, and its
            keyword-only ones are attributes, which cannot be handles.
        name: The name in errors and profiles. By default it is the function's.
        outputs: The names of the outputs. With several, a call gives a tuple of handles.
        infer: A function that takes the same arguments, with an ``ArraySpec`` for each array, and gives one for each
            output, or a list of them for an output that is a list. A result that contradicts it fails the node.
        pure: Whether ``fn`` has no side effects. Its work is then dropped if nobody can reach the result, and is set
            aside by a cancellation.

    Returns:
        An ``Op``.

    Raises:
        TypeError: ``fn`` or ``infer`` is not callable.
        ValueError: There is no output, or two inputs or outputs have the same name.

    Examples:
        >>> import numpy as np, asyncexec as ae
        >>> @ae.op(infer=lambda x, *, width: ae.ArraySpec(x.shape, np.float64), pure=True)
        ... def smooth(x, *, width):
        ...     return np.convolve(x, np.ones(width) / width, mode="same")
        >>> smooth(ae.asarray([2.0, 4.0, 6.0]), width=2).resolve()
        array([1., 3., 5.])
    """
    if fn is None:
        return lambda function: Op(function, name, outputs, infer, pure)
    return Op(fn, name, outputs, infer, pure)
