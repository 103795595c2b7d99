"""The pass that lets a twin follow its calls into other twins."""

from __future__ import annotations

import ast
import builtins
import sys
from types import BuiltinFunctionType, ModuleType
from typing import Any

import numpy as np

from .following import CallSite
from .reach import is_in_reach
from .sites import Context
from .syntax import SCOPES, changed, expression


def hook_calls(node: Any, context: Context) -> Any:
    """Each outermost call ``f(x)`` in a node, or a list of them, becomes ``K.follow(f)(x) if K.on else f(x)``."""
    if _may_be_users(node, context):
        site = context.site(CallSite([node]))
        return expression("A if K.on else B", node, A=_followed(node, site, context), K=site, B=node)
    return _with_children(node, lambda child: hook_calls(child, context))


def _followed(node: Any, site: ast.expr, context: Context) -> Any:
    result = _with_children(node, lambda child: _followed(child, site, context))
    if _may_be_users(node, context):
        return changed(result, func=expression("K.follow(F)", node, K=site, F=result.func))
    return result


def _with_children(node: Any, change: Any) -> Any:
    """The node itself if nothing in it changes. Nested functions get twins of their own."""
    if type(node) is list:
        items = [change(item) for item in node]
        return node if all(new is old for new, old in zip(items, node, strict=True)) else items
    if not isinstance(node, ast.AST) or isinstance(node, SCOPES):
        return node
    fields = {name: new for name, old in ast.iter_fields(node) if (new := change(old)) is not old}
    return changed(node, **fields) if fields else node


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
    return type(value) not in (BuiltinFunctionType, np.ufunc, type(np.sum))
