"""Every kind of backend, for the tests and the benchmark that run on each."""

import contextlib
import functools
import logging
import os
from dataclasses import dataclass
from unittest import mock

import numpy as np

import asyncexec as ae
from asyncexec.devices import Cuda


@functools.cache
def why_no_gpu():
    """None if there is one."""
    try:
        Cuda()
    except ae.DeviceError as error:
        return str(error)


@contextlib.contextmanager
def loopback_cluster(workers=2):
    """A client of worker processes that listen on 127.0.0.1 alone."""
    from distributed import Client, LocalCluster

    # A cluster writes its workers' thread limits into this process's environment.
    with mock.patch.dict(os.environ):
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            protocol="tcp://",
            scheduler_port=0,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        )
        with cluster, Client(cluster, set_as_default=False) as client:
            yield client


@dataclass
class Rig:
    """An executor with two devices of one backend beside the host. What they cannot do falls to the host."""

    name: str
    executor: ae.Executor

    @property
    def device(self):
        return self.executor.devices[1]

    @property
    def other(self):
        return self.executor.devices[2]

    @property
    def detours(self):
        """How many kernels the device claimed, and then left to NumPy."""
        return getattr(self.executor._runtime.homes[1].driver, "detours", 0)

    def put(self, array):
        return ae.asarray(array, device=self.device)


# Relative and absolute, by the bytes of a real number. Integers and booleans are exact.
TOLERANCES = {2: 1e-2, 4: 1e-4, 8: 1e-10}


def assert_close(actual, expected, context=""):
    """NumPy's shape and dtype, known at the call too, and its values within ``TOLERANCES``."""
    if isinstance(expected, tuple | list):
        for one, other in zip(actual, expected, strict=True):
            assert_close(one, other, context)
        return
    expected = np.asarray(expected)
    array = actual.resolve() if isinstance(actual, ae.Handle) else np.asarray(actual)
    assert (array.shape, array.dtype) == (np.shape(actual), actual.dtype) == (expected.shape, expected.dtype), context
    if expected.dtype.kind in "fc":
        tolerance = TOLERANCES[expected.real.itemsize]
        np.testing.assert_allclose(array, expected, rtol=tolerance, atol=tolerance, err_msg=str(context))
    else:
        np.testing.assert_array_equal(array, expected, err_msg=str(context))
