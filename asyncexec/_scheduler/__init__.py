"""The state machine: nodes, ready queues and the budget. No threads, clocks or NumPy."""
