"""Recording what ran where, and showing it as tables, a picture or a trace.

The runtime keeps a record of each node only while a ``profile`` is open. The ready path is off meanwhile, so that
every op has a record. Records hold no arrays.
"""
