"""``profile``, and the ``Profile`` that it gives."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from .._base.files import is_special, replace_file
from .._placement.managers import decorate
from .._placement.scope import current_scope
from .._runtime.executor import current_runtime
from .exports import chrome_trace, run_metadata
from .picture import timeline_svg
from .recording import Recording
from .tables import summary

F = TypeVar("F", bound=Callable[..., Any])

SUFFIXES = (".json", ".svg")


class Profile:
    """The nodes that were enqueued while it was open. Each shows once it has ended, even if that is later."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    def run_metadata(self) -> dict[str, Any]:
        """A dict in the JSON form of TensorFlow's ``RunMetadata``. A copy is a ``_Send`` on its source device."""
        return run_metadata(self._recording)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a Chrome trace for Perfetto, or a picture of the timeline.

        Args:
            path: A name that ends in ``.json`` for the trace, or in ``.svg`` for the picture. An existing file is
                replaced whole or not at all.

        Raises:
            ValueError: The name has another suffix.
            OSError: The file cannot be written.
        """
        text = chrome_trace(self._recording) if checked_suffix(path) == ".json" else self._repr_svg_()
        name, data = os.fsdecode(path), text.encode()
        if is_special(name):
            Path(name).write_bytes(data)
        else:
            replace_file(name, lambda file: file.write(data))

    def _repr_svg_(self) -> str:
        return timeline_svg(self._recording)

    def __str__(self) -> str:
        return summary(self._recording)

    def __repr__(self) -> str:
        return f"<Profile of {len(self._recording.traces)} nodes>"


def checked_suffix(path: str | os.PathLike[str]) -> str:
    suffix = os.path.splitext(os.fsdecode(path))[1].lower()
    if suffix not in SUFFIXES:
        raise ValueError(f"a profile is saved as .json (a Chrome trace) or .svg (a picture), not {os.fspath(path)!r}")
    return suffix


class ProfileScope:
    """A context manager that gives a ``Profile``, and a decorator that records one for each call."""

    def __enter__(self) -> Profile:
        self._runtime, self._recording = current_runtime(current_scope()), Recording()
        try:
            self._recording.attach(self._runtime)
            return Profile(self._recording)
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *details: object) -> None:
        self._recording.detach(self._runtime)

    def __call__(self, function: F) -> F:
        return decorate(function, ProfileScope)


def profile() -> ProfileScope:
    """Record the ops, requests and calls that any task or thread starts on the current executor during a ``with``
    block.

    Returns:
        A context manager that gives a ``Profile``. Print that for a table, or save it as a timeline.

    Examples:
        >>> import numpy as np, asyncexec as ae
        >>> with ae.profile() as profile:
        ...     ordered = np.sort(ae.asarray([3, 1, 2])).resolve()
        >>> "sort" in str(profile)
        True
    """
    return ProfileScope()
