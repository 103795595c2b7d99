"""What a handle stands for, and how a call of an op becomes a result or a node.

A handle's state (``state``) is a view on a ``storage``, which holds one buffer as a series of versions. An ``op`` is
the record of something that users call. ``dispatch`` gives each call one of three routes:

- Now. ``ready`` calls NumPy on the storage's buffer. What it declines is planned (``planner``), and ``inline`` still
  runs it on the caller if the plan finds it cheap.
- Deferred. It becomes a step in one of the ``formulas``.
- Queued. ``apply`` makes a node of its plan. ``views`` and ``writes`` do so for ops that share or change memory.

Guarantees:

- The route changes no bit of a result, and an op sees its operands as they were at its call.
- A buffer is never written while a resolved array, a kernel or a formula can still read it.
- Nothing here knows any particular op, or any method of ``Handle``.
"""
