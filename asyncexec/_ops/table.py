"""The one list of what is in the op table."""

from .._array.table import FUNCTIONS, MEMBERS, OPERATORS
from .families import (
    assembling,
    creation,
    general,
    in_place,
    indexing,
    linalg,
    pointwise,
    products,
    reductions,
    shapes,
    signals,
    sorting,
    ufuncs,
)

FAMILIES = (
    assembling.FAMILY,
    creation.FAMILY,
    general.FAMILY,
    in_place.FAMILY,
    indexing.FAMILY,
    linalg.FAMILY,
    pointwise.FAMILY,
    products.FAMILY,
    reductions.FAMILY,
    shapes.FAMILY,
    signals.FAMILY,
    sorting.FAMILY,
    ufuncs.FAMILY,
)


def fill_table() -> None:
    for family in FAMILIES:
        FUNCTIONS.update(family.functions)
        MEMBERS.update(family.members)
        OPERATORS.update(family.operators)
