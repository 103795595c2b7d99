import threading

import numpy as np
import pytest
import threadpoolctl

import asyncexec as ae
from asyncexec._runtime import blas
from tests.support.checks import assert_same_bits


def test_concurrent_products_have_numpys_bits(executor):
    matrices = np.random.default_rng(0).normal(size=(6, 400, 400))
    handles = [ae.asarray(matrix) for matrix in matrices]
    for product, matrix in zip([h @ h.T for h in handles], matrices, strict=True):
        assert_same_bits(product, matrix @ matrix.T)


@pytest.mark.parametrize(("threads", "waits"), [(2, True), (1, False)])
def test_large_products_take_turns_unless_blas_has_one_thread(executor, threads, waits):
    large, small = ae.asarray(np.ones((400, 400))), ae.asarray(np.ones((100, 100)))
    with threadpoolctl.threadpool_limits(threads, "blas"):
        if any(library.num_threads != threads for library in blas._libraries()) or not blas._libraries():
            pytest.skip("the thread count of this BLAS cannot be set")
        with blas._turn:
            product, finished = large @ large, threading.Event()
            product.future().add_done_callback(lambda _: finished.set())
            assert (small @ small).resolve(30)[0, 0] == 100
            assert finished.wait(0.2 if waits else 30) is not waits
        assert product.resolve()[0, 0] == 400
