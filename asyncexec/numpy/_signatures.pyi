"""The types that the generated stubs beside this one are written in."""

from collections.abc import Sequence
from typing import Any, Generic, Literal, NamedTuple, SupportsIndex, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._handle.handle import Handle

Axes: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Order: TypeAlias = Literal["K", "A", "C", "F"] | None
Out: TypeAlias = Handle | np.ndarray[Any, Any] | None

_Result_co = TypeVar("_Result_co", covariant=True)

class Ufunc:
    __name__: str
    nin: int
    nout: int
    nargs: int
    ntypes: int
    types: list[str]
    identity: Any
    signature: str | None

    def resolve_dtypes(self, dtypes: tuple[Any, ...], /, **options: Any) -> tuple[np.dtype[Any], ...]: ...

# Numbers alone give NumPy's scalars.
class UnaryUfunc(Ufunc, Generic[_Result_co]):
    @overload
    def __call__(self, x: complex, /, *, dtype: DTypeLike | None = ...) -> Any: ...
    @overload
    def __call__(
        self,
        x: ArrayLike,
        /,
        out: Out | tuple[Out, ...] = ...,
        *,
        where: ArrayLike = ...,
        casting: str = ...,
        order: Order = ...,
        dtype: DTypeLike | None = ...,
        subok: bool = ...,
        signature: Any = ...,
    ) -> _Result_co: ...
    def at(self, a: Out, indices: Any, /) -> None: ...

class BinaryUfunc(Ufunc, Generic[_Result_co]):
    @overload
    def __call__(self, x1: complex, x2: complex, /, *, dtype: DTypeLike | None = ...) -> Any: ...
    @overload
    def __call__(
        self,
        x1: ArrayLike,
        x2: ArrayLike,
        /,
        out: Out | tuple[Out, ...] = ...,
        *,
        where: ArrayLike = ...,
        casting: str = ...,
        order: Order = ...,
        dtype: DTypeLike | None = ...,
        subok: bool = ...,
        signature: Any = ...,
        axes: Any = ...,
        axis: SupportsIndex = ...,
        keepdims: bool = ...,
    ) -> _Result_co: ...
    def reduce(
        self,
        array: ArrayLike,
        axis: Axes | None = ...,
        dtype: DTypeLike | None = ...,
        out: Out = ...,
        keepdims: bool = ...,
        initial: Any = ...,
        where: ArrayLike = ...,
    ) -> Handle: ...
    def accumulate(
        self, array: ArrayLike, axis: SupportsIndex = ..., dtype: DTypeLike | None = ..., out: Out = ...
    ) -> Handle: ...
    def reduceat(
        self,
        array: ArrayLike,
        indices: ArrayLike,
        axis: SupportsIndex = ...,
        dtype: DTypeLike | None = ...,
        out: Out = ...,
    ) -> Handle: ...
    def outer(self, a: ArrayLike, b: ArrayLike, /, **options: Any) -> _Result_co: ...
    def at(self, a: Out, indices: Any, b: ArrayLike, /) -> None: ...

class IndexTrick(Generic[_Result_co]):
    def __getitem__(self, key: Any, /) -> _Result_co: ...

class EigResult(NamedTuple):
    eigenvalues: Handle
    eigenvectors: Handle

class QRResult(NamedTuple):
    Q: Handle
    R: Handle

class SlogdetResult(NamedTuple):
    sign: Handle
    logabsdet: Handle

class SVDResult(NamedTuple):
    U: Handle
    S: Handle
    Vh: Handle

class UniqueAllResult(NamedTuple):
    values: Handle
    indices: Handle
    inverse_indices: Handle
    counts: Handle

class UniqueCountsResult(NamedTuple):
    values: Handle
    counts: Handle

class UniqueInverseResult(NamedTuple):
    values: Handle
    inverse_indices: Handle
