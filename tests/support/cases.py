"""Helpers for the cases that put storage, requests and whole processes under stress."""

import ast
import contextlib
import gc
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
import tracemalloc

import numpy as np
import pytest

import asyncexec as ae

MB = 2**20
WORKERS = 2
PRELUDE = """
import asyncio, gc, os, signal, sys, threading, time
import numpy as np
import asyncexec as ae
from asyncexec.devices import Cpu

def report(value):
    print(repr(value), flush=True)
    os._exit(0)

def outcome(call):
    try:
        return call()
    except BaseException as error:
        return type(error).__name__
"""
CLUSTER = """
from distributed import Client, LocalCluster
from asyncexec.devices import dask_workers

def on_cluster(case):
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", protocol="tcp://", scheduler_port=0,
            dashboard_address=None, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
        ae.Executor(dask_workers(client)) as executor,
    ):
        print(repr(case(client, *executor.devices[-2:])), flush=True)
"""


class RequestError(Exception):
    pass


def script(source, prelude="", seconds=60):
    """Run source in a new interpreter, and give the value on the last line that it prints."""
    command = [sys.executable, "-c", PRELUDE + prelude + textwrap.dedent(source)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as process:
        try:
            out, err = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            pytest.fail(f"still running after {seconds} s:\n{process.communicate()[1][-2000:]}")
    assert process.returncode == 0, err[-2000:]
    return ast.literal_eval(out.splitlines()[-1])


def same_spec(x):
    return ae.ArraySpec(x.shape, x.dtype)


@contextlib.contextmanager
def stalled(value):
    """A handle of known shape whose kernel has started, and does not return until the block ends."""
    started, gate = threading.Event(), threading.Event()

    @ae.op(infer=same_spec)
    def hold(x):
        started.set()
        gate.wait(60)
        return x.copy()

    try:
        handle = [hold(ae.asarray(value))]
        assert started.wait(30)
        yield handle.pop()
    finally:
        gate.set()


@contextlib.contextmanager
def busy_workers(count=WORKERS):
    """No worker takes anything new until the block ends."""
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(stalled(np.zeros(1)))
        yield


def counted(calls):
    """An op that adds one, and notes each run of its kernel."""

    @ae.op(infer=same_spec)
    def add_one(x):
        calls.append(1)
        return x + 1

    return add_one


@contextlib.contextmanager
def traced_memory():
    tracemalloc.start()
    try:
        yield
    finally:
        tracemalloc.stop()


def soon(condition, seconds=20):
    """Whether the condition comes true, once garbage is collected and other threads have let go."""
    deadline = time.monotonic() + seconds
    while True:
        gc.collect()
        if condition() or time.monotonic() > deadline:
            return condition()
        time.sleep(0.02)


def growth(work, n):
    """The processor time of work(10 * n) over that of work(n): about 10 if it is linear, and 100 if quadratic."""

    def seconds(size):
        gc.collect()
        gc.disable()
        try:
            start = time.process_time()
            work(size)
            return time.process_time() - start
        finally:
            gc.enable()

    small = sorted(seconds(n) for _ in range(3))[1]
    return seconds(10 * n) / small
