"""A user's program, which strict mypy and pyright must accept, and which runs.

Each ``type: ignore`` marks a mistake that both must find, since both report a comment that is not needed.
"""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, assert_type

from numpy.typing import NDArray

import asyncexec as ae
import asyncexec.numpy as np
from asyncexec import Handle
from asyncexec.numpy.linalg import norm

Array = NDArray[Any]


def softmax(x: np.ndarray) -> np.ndarray:
    weights = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


@dataclass
class Moments:
    mean: Handle
    spread: Handle


@ae.function
def moments(x: Handle, ddof: int = 0) -> Moments:
    return Moments(x.mean(), np.std(x, ddof=ddof))


@ae.op
def doubled(x: Array) -> Array:
    return x * 2


@ae.op(outputs=("low", "high"))
def extremes(x: Array) -> tuple[Array, Array]:
    return x.min(axis=0), x.max(axis=0)


@ae.batched
def lengths(words: list[str]) -> list[int]:
    return [len(word) for word in words]


class Index:
    def __init__(self) -> None:
        self.table = np.eye(3, dtype=np.float32)

    @ae.batched(max_batch_size=8)
    def search(self, queries: list[Handle]) -> Handle:
        return np.stack(queries) @ self.table.T

    @ae.function
    def project(self, x: Handle) -> Handle:
        return x @ self.table


def best(x: Handle, count: int) -> tuple[Handle, Handle]:
    order = np.argsort(x, axis=None)[:count]
    return order, x.ravel()[order]


def rows(x: Handle) -> Iterator[Handle]:
    yield from x


async def functions(x: Handle) -> None:
    array = assert_type(await np.tanh(x), Array)
    assert_type(np.tanh(array), Handle)
    flat: Array = np.ravel(array)
    assert flat.base is not None
    assert_type(np.reshape(x, (-1, 1)), Handle)
    assert_type(np.add.reduce(x, axis=0), Handle)
    assert_type(np.divmod(x, 2), tuple[Handle, Handle])
    assert_type(np.where(x > 0), tuple[Handle, ...])
    assert_type(np.where(x > 0, x, 0.0), Handle)
    assert_type(np.histogram(x, bins=4), tuple[Handle, Handle])
    assert_type(np.split(x, 3), list[Handle])
    assert_type(np.unique(x), Handle)
    assert_type(np.unique_counts(x).counts, Handle)
    assert_type(np.linalg.svd(x).Vh, Handle)
    assert_type(norm(x, axis=1), Handle)
    assert_type(np.fft.rfft(x, n=4), Handle)
    assert_type(np.einsum("ij,jk", x, x), Handle)
    assert_type(np.concatenate([x, array], axis=1), Handle)
    assert_type(np.r_[0, x[0]], Handle)
    assert_type(np.clip(x, None, 1), Handle)
    assert_type(np.linspace(0, np.pi, 5), Handle)
    assert_type(np.shape(x)[0], int)
    scale: float = np.sqrt(2.0)
    with np.errstate(divide="ignore"):
        assert np.allclose(softmax(x * scale).sum(), 3)
    assert isinstance(x, np.ndarray)


async def methods(x: Handle) -> None:
    y = np.zeros((3, 3), np.float64)
    y[0] = 1
    y += 2 * x**2 @ x.T
    assert_type(y.astype(np.int32).reshape(-1).cumsum(), Handle)
    assert_type(y.shape, tuple[int, ...])
    assert_type(y.resolve(), Array)
    assert_type(await ae.gather(x, y), list[Array])
    async with ae.borrow(y) as array:
        assert_type(array, Array)


async def decorators(x: Handle) -> None:
    assert_type(moments(x, ddof=1).spread, Handle)
    assert_type(Index().project(x), Handle)
    assert_type(await doubled(x), Array)
    assert_type(extremes(x), tuple[Handle, Handle])
    assert_type(await lengths("word"), int)
    assert_type(await Index().search(x[0]), Array)
    assert_type(await ae.to_thread(best, x, count=2), tuple[Array, Array])
    assert_type(await ae.to_thread(len, x), int)
    async with ae.request(timeout=60), ae.stream(rows, x) as stream:
        async for row in stream:
            assert_type(row, Array)


async def mistakes(x: Handle) -> None:
    np.sum(x, axes=0)  # type: ignore
    np.zeros("three")  # type: ignore
    np.maximum(x)  # type: ignore
    np.no_such_function(x)  # type: ignore
    np.random.default_rng(0).normal(shape=3)  # type: ignore
    x.no_such_method()  # type: ignore
    moments(x, ddof="one")  # type: ignore
    await ae.to_thread(best, x)  # type: ignore
    await lengths(3)  # type: ignore


async def main() -> None:
    rng: np.random.Generator = np.random.default_rng(0)
    x = assert_type(rng.normal(size=(3, 3)), Handle)
    for part in (functions, methods, decorators):
        await part(x)


if __name__ == "__main__":
    asyncio.run(main())
