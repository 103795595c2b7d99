"""Fused programs: lists of array instructions, run block by block with NumPy's bits.

Pending nodes, formulas and the statements of ``jit`` all describe their work to a ``builder.Builder``, which finds
the ``program.Program`` in the one cache. ``steps`` lowers its instructions to steps on one dtype each, and holds the
rules on what may be fused. ``block_loop`` walks the steps over blocks that stay in cache, without the interpreter
lock, while the idle workers of a ``team`` steal blocks. A step is one of NumPy's own inner loops (``loops``), or
generated code for a stretch of exact steps (``stretches``, ``llvm_ir``, ``compiler``).

A run gives the bits and the floating-point flags of one NumPy call for each instruction, or is refused before it has
touched anything. Uncompiled, or where NumPy's loops cannot be reached, no instruction is supported, so ops run unfused.
"""
