"""Running nodes: the threads around the scheduler, and waiting for what they compute.

An ``executor`` is the public face of a ``runtime``. Callers ``enqueue`` a ``plan`` with its operands. The workers of a
``pool`` take ready nodes, alone (``kernel_call``), fused (``fused_run``) or in ``batches``, and the ``coordinator``
keeps the scheduler moving while all of them are busy. Each of the ``waits`` is written once, as a generator, which
``suspend`` drives for a thread, for asyncio or for trio.

Guarantees:

- Callers only append to the scheduler's inbox, and the main thread never takes the runtime's lock. So Ctrl-C cannot
  leave a transition half done.
- A worker never waits for an input, and waiters are woken outside every lock.
- Whoever holds the call lock never waits for a node.
"""
