"""A kernel that waits until the test lets it go."""

import threading

import numpy as np

import asyncexec as ae

PATIENCE = 30


class Stall:
    def __init__(self):
        self.started = threading.Event()
        self._released = threading.Event()

    def kernel(self, x):
        self.started.set()
        assert self._released.wait(PATIENCE), "the test never released its stall"
        return x

    def __call__(self, x=None, wait=True):
        """A pending handle for ``x``, of known shape and dtype. With ``wait``, its kernel holds a worker on return."""
        handle = ae.op(self.kernel, name="stall", infer=lambda x: x)(np.ones(4) if x is None else x)
        assert not wait or self.started.wait(PATIENCE)
        return handle

    def release(self):
        self._released.set()
