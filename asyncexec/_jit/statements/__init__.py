"""Fuses the array statements of a twin, and gives plain arrays.

When the twin is made, ``splitting`` cuts a run of statements into pieces, and ``hooks`` puts a hook before each piece
that may be an op on arrays. ``variables`` tells which names need no value afterwards.

When a hot hook meets arguments of a new kind, ``tracing`` follows its piece and the next ones with the real values, and
goes into small functions of the user's. It computes no array: ``recording`` notes the ops, whose meaning is in
``functions``. That gives a *plan*: steps that load attributes, take views and do scalar arithmetic, guards on all that
they assume, and runs of fused programs. A plan depends on dtypes, ranks and layouts, but not on lengths or on values.
``plans`` carries it out in compiled code.

A plan runs no code of the user's, and changes nothing until its last step, which may be the write that ends a
statement. So if a guard fails or anything raises, it is dropped, and Python evaluates the piece as it stands. Only the
warnings of ufuncs are repeated from a run's flags, at the ops' own lines, and only if no filter makes them errors.
"""

from .hooks import hook_statements
from .pooling import Pooling

__all__ = ["Pooling", "hook_statements"]
