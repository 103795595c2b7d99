"""Fused programs: lists of array instructions, run block by block with NumPy's bits. Start at ``program``."""
