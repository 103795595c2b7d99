"""The op table: one file for each family, which defines its ops and the functions and methods that reach them."""

import importlib
import pkgutil

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
