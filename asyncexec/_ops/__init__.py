"""The ops. Each has one record (``_array.op.Op``), in the file of its family, beside its kernels.

``family`` has the three constructors of records, and ``table`` gathers what they have made. The other modules build
the commonest forms: ``definitions`` an op whose kernel is NumPy's function, ``one_node`` one that takes any arguments,
``elementwise`` and ``gufuncs`` those of ufuncs, and ``outputs`` a call with ``out``.

Every kernel is NumPy's own code, so results have NumPy's bits. Shapes and dtypes come from rules, and from NumPy's
answers on small dummies (``inference``), so an op raises at the call whatever its operands' types decide. Ops take and
give ``HandleState``, and call one another directly, never through ``Handle``.
"""
