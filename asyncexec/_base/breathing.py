"""Compiled code never gives up the interpreter lock by itself, so its long loops call this, which is not compiled."""

BREATH_SECONDS = 0.001


def breathe() -> None:
    """On entering a Python function, the interpreter hands its lock to a thread that has asked for it."""
