"""The same formulas in other libraries, where they are installed. None of them promises NumPy's bits."""

import importlib.util
import os
import types
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import asyncexec as ae
from tests.benchmarks.chart import Chart, draw_peers
from tests.benchmarks.memory import in_fresh_process
from tests.benchmarks.timing import Row, take_turns
from tests.benchmarks.workloads import EXP_LOG, ROWS, SIXTEEN, SMALL

# Several of these libraries leave threads spinning after a call, which would slow whoever comes next.
PAUSE_SECONDS = 0.05
WORKLOADS = (SMALL, SIXTEEN, EXP_LOG, ROWS)


@dataclass
class Peer:
    xp: object
    convert: Callable
    finish: Callable
    compile: Callable = lambda function: function
    eager: bool = True

    def side(self, formula, arrays):
        inputs = [self.convert(array) for array in arrays]
        function = self.compile(lambda *inputs: formula(self.xp, *inputs))
        return lambda: self.finish(function(*inputs))


def namespace(library, **replacements):
    return types.SimpleNamespace(**{name: getattr(library, name) for name in ("tanh", "exp", "sqrt")}, **replacements)


def torch_peers(torch):
    xp = namespace(torch, log=torch.log, mean=torch.mean, sum=torch.sum, max=torch.amax)
    return {"PyTorch": Peer(xp, torch.from_numpy, torch.Tensor.numpy)}


def jax_peers(jax):
    jax.config.update("jax_enable_x64", True)
    xp = jax.numpy
    return {"JAX": Peer(xp, xp.asarray, np.asarray), "jax.jit": Peer(xp, xp.asarray, np.asarray, jax.jit, eager=False)}


def tensorflow_peers(tf):
    tf.config.experimental.set_synchronous_execution(False)
    xp = namespace(tf, log=tf.math.log, mean=tf.reduce_mean, sum=tf.reduce_sum, max=tf.reduce_max)
    return {"TensorFlow": Peer(xp, tf.constant, np.asarray)}


def mlx_peers(mx):
    def convert(array):
        return mx.array(array, dtype=mx.float64 if array.dtype == np.float64 else mx.float32)

    return {"MLX": Peer(mx, convert, lambda result: mx.eval(result) or np.asarray(result))}


class NumExpr:
    """It has a language of its own, without reductions along rows."""

    eager = False

    def __init__(self, library):
        self.library = library

    def side(self, formula, arrays):
        if formula is SIXTEEN[1]:
            text = "h * a * (1 + tanh(c * (a + k * a * a * a))) * b + (a - b) * (a + b) / 3 - b"
        elif formula is EXP_LOG[1]:
            text = "log(1 + exp(a)) * exp(-b * b) + log(a * a + b * b + 1)"
        else:
            return None
        names = dict(zip("abhck", [*arrays, *np.float32([0.5, 0.7978845608, 0.044715])], strict=True))
        return lambda: self.library.evaluate(text, names)


class Numba:
    """With ``parallel=True``, which fuses array expressions. It has no reductions that keep their axis."""

    eager = False

    def __init__(self, library):
        self.library = library

    def side(self, formula, arrays):
        compiled = self.library.njit(parallel=True)(formula)
        on_numpy = self.library.njit(lambda a, b: compiled(np, a, b))  # a module cannot be passed from Python
        return None if formula is ROWS[1] else lambda: on_numpy(*arrays)


def our_peers(_):
    return {
        "asyncexec, jit": Peer(np, np.asarray, np.asarray, ae.jit(wait=True)),
        "asyncexec, handles": Peer(np, ae.asarray, ae.Handle.resolve),
    }


MAKERS = {
    "asyncexec": our_peers,
    "torch": torch_peers,
    "jax": jax_peers,
    "tensorflow": tensorflow_peers,
    "mlx.core": mlx_peers,
    "numba": lambda library: {"Numba": Numba(library)},
    "numexpr": lambda library: {"NumExpr": NumExpr(library)},
}


def speeds_of(module, workload):
    """Of one library's peers, over NumPy's in the same process."""
    _, formula, inputs = WORKLOADS[workload]
    arrays = inputs()
    expected, speeds = formula(np, *arrays), {}
    for name, peer in MAKERS[module](importlib.import_module(module)).items():
        # Compiling 5,000 adds into one would time the compiler, not the cost of a call.
        if not peer.eager and formula is SMALL[1]:
            continue
        if side := peer.side(formula, arrays):
            np.testing.assert_allclose(side(), expected, rtol=1e-3, atol=1e-4)
            t = take_turns({"NumPy": lambda: formula(np, *arrays), name: side}, rounds=15, pause=PAUSE_SECONDS)
            speeds[name] = t["NumPy"] / t[name]
    return speeds


def run():
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    installed = [module for module in MAKERS if importlib.util.find_spec(module.partition(".")[0])]
    panels = {}
    for workload, (name, _, _) in enumerate(WORKLOADS):
        panels[name] = speeds = {"NumPy": 1}
        for module in installed:  # each in a process of its own, since they slow one another
            speeds |= in_fresh_process(speeds_of, module, workload)
        detail = ", ".join(f"{peer} {speed:.3g}" for peer, speed in speeds.items())
        yield Row(name, speeds["asyncexec, jit"], "times NumPy's speed", detail)
    yield Chart("peers", draw_peers(panels))
