"""The pass that lets a twin follow its calls into other twins."""

from __future__ import annotations

import ast
import builtins
import itertools
import sys
from types import BuiltinFunctionType, ModuleType
from typing import Any

import numpy as np

from .following import CallSite
from .reach import is_in_reach
from .sites import Context
from .syntax import SCOPES, changed, expression
from .walking import replace


def hook_calls(node: Any, context: Context) -> Any:
    """Each outermost call ``f(x)`` in a node, or a list of them, becomes ``K.follow(f)(x) if K.on else f(x)``."""

    def hooked(call: ast.Call) -> Any:
        if not _may_be_users(call, context):
            return replace(call, ast.Call, hooked, SCOPES)  # nested functions get twins of their own
        site = context.site(CallSite([call]))
        return expression("A if K.on else B", call, A=_followed(call, site, context), K=site, B=call)

    return replace([node], ast.Call, hooked, SCOPES)[0]


def _followed(call: ast.Call, site: ast.expr, context: Context) -> Any:
    result = replace(call, ast.Call, lambda inner: _followed(inner, site, context), SCOPES)
    if _may_be_users(call, context):
        return changed(result, func=expression("K.follow(F)", call, K=site, F=result.func))
    return result


def _may_be_users(node: Any, context: Context) -> bool:
    """Judged by the globals as they are now. If they change, a call is at worst not followed."""
    if type(node) is not ast.Call or hasattr(node, "is_hook") or context.is_hook(node.func):
        return False
    root = node.func
    while isinstance(root, ast.Attribute):
        root = root.value
    if not isinstance(root, ast.Name) or root.id in context.locals or root.id in context.code.co_freevars:
        return True
    if root.id not in context.namespace:
        return root.id not in vars(builtins)
    value = context.namespace[root.id]
    if type(value) is ModuleType:
        path = vars(value).get("__file__")
        return is_in_reach(path) if path else value.__name__ not in sys.builtin_module_names
    return value is not itertools.product and type(value) not in (BuiltinFunctionType, np.ufunc, type(np.sum))
