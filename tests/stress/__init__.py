"""Concurrency stress tests. They are quick by default: set ASYNCEXEC_STRESS=100 to run them 100 times as long.

With ASYNCEXEC_STRESS_NODES, test_many_clients.py goes on until it has run that many nodes.
"""

import os

SCALE = int(os.environ.get("ASYNCEXEC_STRESS", "1"))
NODES = int(float(os.environ.get("ASYNCEXEC_STRESS_NODES", "0")))
TIMEOUT = 120 * SCALE
