"""Whole requests: functions and generators off the event loop, admission, and batches.

A *call* is one run of a user's function on a thread of the executor: a ``to_thread``, a step of a stream, or a batch.
It is no node. As a node it would count against the limits that its own ops wait for.

``threads``, ``streams``, ``batching`` and ``requests`` hold the public functions. ``calls`` is one call's life, and
``slots`` decides which calls begin and which give way. ``call_pool`` drives both on the runtime's cache of threads.
``batch_queue`` forms batches, and ``forecast`` refuses the requests that would be late.

Guarantees:

* The calls that have begun are a small multiple of the workers, so a burst costs neither threads nor memory. Yet calls
  that wait for one another, by any means, do not deadlock below a stated number of threads.
* Callers never take the pool's lock. They leave a message in its inbox, and the pool's own threads and the coordinator
  make every change. So Ctrl-C cannot cut a change in two, and an event loop never waits for that lock.
* A call is cancelled by whoever awaits it, or by closing the executor, and never by a group. So shielding works.
* Each error is raised to a caller or logged, and a call that has ended holds no argument and no context.
"""
