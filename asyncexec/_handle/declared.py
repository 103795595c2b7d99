"""``Lookalike`` as type checkers see it. With its ``__getattr__`` they would accept any name on a handle."""

from typing import ClassVar

from . import lookalike


class Lookalike(lookalike.Lookalike):
    __getattr__: ClassVar[None]  # type: ignore[assignment, misc]
