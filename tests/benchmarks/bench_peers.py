"""The same formulas in other libraries, where they are installed. None of them promises NumPy's bits."""

import importlib
import os
import types
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.benchmarks.timing import Row, show, take_turns
from tests.benchmarks.workloads import EXP_LOG, ROWS, SIXTEEN, SMALL

# Several of these libraries leave threads spinning after a call, which would slow whoever comes next.
PAUSE_SECONDS = 0.15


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


def installed_peers():
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    peers = {}
    makers = {"torch": torch_peers, "jax": jax_peers, "tensorflow": tensorflow_peers, "mlx.core": mlx_peers}
    for module, make in (makers | {"numexpr": lambda library: {"NumExpr": NumExpr(library)}}).items():
        try:
            peers |= make(importlib.import_module(module))
        except ImportError:
            continue
    return peers


def run():
    peers = {"NumPy": Peer(np, np.asarray, np.asarray), "asyncexec": Peer(np, ae.asarray, ae.Handle.resolve)}
    others = installed_peers()
    with ae.Executor([Cpu()]):
        for name, formula, inputs in (SMALL, SIXTEEN, EXP_LOG, ROWS):
            arrays = inputs()
            # Compiling 5,000 adds into one would time the compiler, not the cost of a call.
            chosen = {n: peer for n, peer in (peers | others).items() if peer.eager or formula is not SMALL[1]}
            sides = {n: side for n, peer in chosen.items() if (side := peer.side(formula, arrays))}
            for side in sides.values():
                np.testing.assert_allclose(side(), sides["NumPy"](), rtol=1e-3, atol=1e-4)
            t = take_turns(sides, rounds=11, pause=PAUSE_SECONDS)
            rival = min((n for n in t if n == "NumPy" or (n in others and others[n].eager)), key=t.get)
            target = 1 if formula is SIXTEEN[1] else None
            unit = f"times the speed of the best eager peer ({rival})"
            yield Row(name, t[rival] / t["asyncexec"], unit, show(t), at_least=target, seconds=t)
