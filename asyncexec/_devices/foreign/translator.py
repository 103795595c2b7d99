"""A library, with its table of translations."""

from __future__ import annotations

from typing import Any

import numpy as np

from .calls import Compute, NumpyCall, Table
from .elementwise import translate_ufunc
from .library import Library
from .unsupported import UnsupportedError


class Translator(Library):
    table: Table

    def knows(self, function: Any) -> bool:
        return isinstance(function, np.ufunc) or function in self.table

    def translate(self, call: NumpyCall, args: Any, options: dict[str, Any]) -> Compute:
        translation = self.table.get(call.function, translate_ufunc)
        try:
            return translation(call, *args, **options)
        except (TypeError, AttributeError):  # it takes no such argument, or the library has no such function
            raise UnsupportedError from None
