"""State that outlives a call: variables, and their checkpoints.

A ``variable`` names a value on one device. An assignment is a node (``ops``, ``partial_updates``), followed by one that
keeps the old value if the first has failed. So assignments take effect in call order, and a failed one loses nothing.
``checkpoints`` are NumPy's ``.npz`` files, and each replaces the old file whole or not at all.
"""
