"""Fuses array statements."""

from __future__ import annotations

import ast

from ..sites import Context


def hook_statements(run: list[ast.stmt], context: Context) -> list[ast.stmt]:
    return run
