# Compiled, these wrappers have no frames, so NumPy's warnings name the user's line and not theirs.
from .._array.ready.functions cimport call
