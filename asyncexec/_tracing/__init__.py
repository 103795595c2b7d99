"""Traced functions, control flow and graphs.

While code is traced, a ``Tracer`` takes the runtime's place. Each op is planned by the eager rules and noted as a step
on *symbols*, and the code gets a *stand-in*: a value with a type and no data. The steps then run as one node, in stages
(``replay``), with the same bits as the eager calls.

==================  ====================================================================================================
``recording``       A plain traced call. The code runs each time, on its real arguments. Every stand-in that is still
                    alive afterwards becomes an output of the node, whether it was returned or stored somewhere.
``traces``          A call with ``pure=True``. The code runs once for each key (``signatures``, ``trace_cache``), and
                    each call builds its results from a template.
``control_flow``    ``cond`` and ``while_loop``, whose callables have tracers of their own.
==================  ====================================================================================================

Guarantees: a call never waits for data; its reads and assignments of variables are one atomic step; and a stand-in
that never gets data raises on any use.
"""
