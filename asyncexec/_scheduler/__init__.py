"""The state machine of nodes: no threads, clocks or NumPy, so that tests can drive it one step at a time.

    NEW ─► WAITING ─► READY ─► RUNNING ─► ENDED
              ▲▼        ▼       ▲▼ (only in a fused run, which pauses)
              └──── SET_ASIDE ───┘

Users hold *values*. Nodes hold *cells*, which refer to values weakly, so the scheduler hears when nobody can reach a
result. A node is *pending* while it is waiting, ready or running.

It guarantees that:

- Every admitted node ends exactly once, and its outputs are settled before their waiters wake.
- No pending node waits for one that is set aside: whatever needs such a node resumes it, with all that it depends on.
- A node sees its inputs as they were at its call. A write waits for earlier readers, or else its kernel copies.
- Cancelling a group destroys no state, and a write that cannot be made leaves its target's data as they were.
- Nothing recurses, since a chain may have millions of nodes, and no user's code runs during a transition.

``invariants.validate`` spells out what holds between any two transitions.
"""
