"""The calls that may take the ready path, and what each costs."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from .ready import FORMS, Rule, ufunc_rule

EACH, OUTER, DOT, MATMUL, JOIN, VIEW = FORMS


@functools.lru_cache(maxsize=1024)
def rule_of_ufunc(ufunc: np.ufunc) -> Rule | None:
    is_simple = ufunc.nout == 1 and ufunc.nin <= 2 and (ufunc.signature is None or ufunc is np.matmul)
    return ufunc_rule(ufunc) if is_simple and not "".join(ufunc.types[:1]).endswith("O") else None


# NumPy's commonest, to find without a call.
UFUNC_RULES: dict[Any, Rule | None] = {
    ufunc: rule_of_ufunc(ufunc) for ufunc in (np.add, np.subtract, np.multiply, np.divide, np.sqrt)
}

SCAN, ROW_SCAN, SPREAD, SORT = Rule(EACH), Rule(EACH, fuses=True), Rule(EACH, 4, fuses=True), Rule(EACH, 16)
COPY, SHAPED, PRODUCT = Rule(EACH, fuses=True), Rule(VIEW), Rule(DOT, arrays=2)
CHOICE = Rule(EACH, 2, arrays=3, fuses=True)
UFUNC_METHODS = {"reduce": Rule(EACH, 2), "accumulate": Rule(EACH, 4), "outer": Rule(OUTER, 2, arrays=2)}

_FUNCTIONS_BY_RULE: list[tuple[Rule, tuple[Any, ...]]] = [
    (ROW_SCAN, (np.sum, np.max, np.amax, np.min, np.amin, np.mean)),
    (SCAN, (np.prod, np.any, np.all, np.argmax, np.argmin, np.count_nonzero, np.trace)),
    (SPREAD, (np.var, np.std, np.round, np.around)),
    (Rule(EACH, 4), (np.cumsum, np.cumprod, np.roll)),
    (Rule(EACH, 2, most=1), (np.linalg.norm,)),
    (SORT, (np.sort, np.argsort)),
    (COPY, (np.copy,)),
    (Rule(EACH, most=4), (np.empty_like, np.zeros_like, np.ones_like)),
    (CHOICE, (np.where, np.clip)),
    (PRODUCT, (np.dot, np.inner)),
    (Rule(EACH, arrays=2), (np.vdot,)),
    (Rule(OUTER, arrays=2), (np.outer,)),
    (Rule(JOIN), (np.concatenate, np.stack, np.hstack, np.vstack)),
    (SHAPED, (np.transpose, np.matrix_transpose, np.swapaxes, np.moveaxis, np.flip, np.squeeze, np.expand_dims)),
]
# Each with what it calls once it has found no argument that overrides it.
FUNCTION_RULES = {
    function: (rule, function.__wrapped__) for rule, functions in _FUNCTIONS_BY_RULE for function in functions
}
