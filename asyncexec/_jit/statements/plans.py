"""What is left of ``plans.pyx`` uncompiled: there is no block loop either, so no statement gets a hook."""

from __future__ import annotations

from typing import Any

CALL, CALL_CHECKED, FAIL, PACK, ITEM, ROUTINE, LAUNCH, WATCH_MASK = range(8)
HAS_TYPE, HAS_SIGNATURE, IS, EQUALS, HAS_TRUTH = range(8, 13)
WHOLE, KEPT_AXIS, DROPPED_AXIS = range(3)
FAILED = object()

# The compiled module's classes and functions.
Hook: Any = None
Launch: Any = None
Plan: Any = None
attempt: Any = None
call_method_of: Any = None
load_cell: Any = None
load_global: Any = None
plain_attribute: Any = None
signature_of: Any = None
