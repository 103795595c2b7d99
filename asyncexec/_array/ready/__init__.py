"""The ready path: a cheap op on computed host arrays is NumPy's own call, and a wrapper for its result.

There is no plan and no node. Each function can decline a call, and the op's ``enqueue`` then takes it. A read that
raises is declined too, since only a plan knows whether its error belongs at the call or on waiting. A write that
raises has done what NumPy does, so its error comes at once.

Readers announce themselves to nobody. They compare their operands' versions before and after, and decline if another
thread has written meanwhile. Writers hold the call lock. Both count on the interpreter lock, so free-threaded Python
has no ready path.
"""
