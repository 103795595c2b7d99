"""How a translation declines a call."""


class UnsupportedError(Exception):
    """The library cannot give NumPy's result for this call."""


def require(condition: object) -> None:
    if not condition:
        raise UnsupportedError
