"""The one list of what is in the op table."""

from .families import (
    assembling,
    conversions,
    creation,
    general,
    in_place,
    indexing,
    linalg,
    operators,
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
    conversions.FAMILY,
    creation.FAMILY,
    general.FAMILY,
    in_place.FAMILY,
    indexing.FAMILY,
    linalg.FAMILY,
    operators.FAMILY,
    pointwise.FAMILY,
    products.FAMILY,
    reductions.FAMILY,
    shapes.FAMILY,
    signals.FAMILY,
    sorting.FAMILY,
    ufuncs.FAMILY,
)

# By what the user calls. Ufuncs are too many to list, and ``op_of_ufunc`` makes their records on demand.
OPS = {function: op for family in FAMILIES for function, op in family.ops.items()}
