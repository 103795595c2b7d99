"""The twin's copy of a loop."""

from __future__ import annotations

import ast
from typing import Any


def hook_nest(loop: ast.stmt, rewriter: Any) -> list[ast.stmt]:
    return [rewriter.in_python(loop)]
