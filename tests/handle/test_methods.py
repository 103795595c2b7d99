import numpy as np
import pytest

from tests.support.twins import run_twice

CALLS = """
    all(0) any(axis=1,keepdims=True) argmax() argmin(1) argpartition(1) argsort(0) astype("f4") clip(2) clip(max=3)
    clip(1,4) conj() conjugate() copy("F") cumprod(1) cumsum() diagonal(1) dot(x.T) fill(7) flatten("F") max(0) mean()
    min(1) nonzero() partition(1,0) prod(0,"f4") put([0,1],9) ravel() repeat(2,1) reshape(4,-1) reshape([12]) round(1)
    ravel().searchsorted(2) sort() sort(0) squeeze() std(1,ddof=1) sum((0,1)) swapaxes(0,1) take([1],1) trace()
    transpose() transpose(1,0) transpose((1,0)) var() view("i4") T mT real imag
""".split()  # noqa: SIM905


@pytest.mark.parametrize("call", CALLS)
def test_a_method_gives_what_an_arrays_gives_without_waiting(executor, stall, call):
    array = np.random.default_rng(0).normal(2, 2, (3, 4))
    run_twice(eval(f"lambda x: x.{call}"), array, start=stall, then=stall.release)
