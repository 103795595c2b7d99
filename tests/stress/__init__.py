"""Concurrency stress tests. They are quick by default: set ASYNCEXEC_STRESS=100 to run them 100 times as long."""

import os

SCALE = int(os.environ.get("ASYNCEXEC_STRESS", "1"))
TIMEOUT = 120 * SCALE
