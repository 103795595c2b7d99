"""``Handle``, and the public functions that make, take and wait for handles.

The class is built in layers, one to a file: ``conversions``, ``operators``, ``methods`` and ``handle``. Its state lies
below the ops, in ``_array``. A member tries the ready path with its op's record, and else goes through ``protocols``,
which gives other libraries' arrays their turn and has the op enqueued. A call that no op takes waits, and is made by
NumPy (``fallback``).

A member that gives a handle does not wait for data, unless the data decide an error that its caller is ready to catch.
One that gives anything else may wait, and inside ``no_blocking`` it raises instead.
"""
