# Compiled, these wrappers have no frames, so NumPy's warnings name the user's line and not theirs.
