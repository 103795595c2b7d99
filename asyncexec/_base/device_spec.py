"""Device names, in TensorFlow's grammar."""

from __future__ import annotations

import functools
import re
from dataclasses import astuple, dataclass
from typing import Any

from .names import checked_name

_SHORT_TYPES = frozenset({"CPU", "GPU", "TPU", "EPU", "CUSTOM"})
_FIELD_WORDS = frozenset({"job", "replica", "task", "device"})
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_JOB = re.compile(r"[^\s:/,]+")
_NUMBER = re.compile(r"[0-9]+")


@dataclass(frozen=True)
class DeviceSpec:
    """A full or partial device name, in TensorFlow's grammar. A field that is None is left open.

    Attributes:
        job: The name of a group of processes, such as ``"localhost"`` or ``"worker"``.
        replica: The number of the job's replica.
        task: The number of the process within its job.
        device_type: The type, such as ``"CPU"`` or ``"GPU"``.
        device_index: The device's number among those of its type.

    Raises:
        ValueError: A name has characters that the grammar forbids, or a number is not an integer of at least 0.

    Examples:
        >>> import asyncexec as ae
        >>> ae.DeviceSpec(job="worker", task=1).merge("GPU:0").to_string()
        '/job:worker/task:1/device:GPU:0'
    """

    job: str | None = None
    replica: int | None = None
    task: int | None = None
    device_type: str | None = None
    device_index: int | None = None

    def __post_init__(self) -> None:
        for field, pattern in (("job", _JOB), ("device_type", _NAME)):
            name = getattr(self, field)
            if name is not None and not (isinstance(name, str) and pattern.fullmatch(name)):
                raise ValueError(f"{name!r} cannot be the {field} of a device name")
        for field in ("replica", "task", "device_index"):
            number = getattr(self, field)
            if number is not None:
                if not _NUMBER.fullmatch(str(number)):
                    raise ValueError(f"the {field} of a device name is an integer of at least 0, not {number!r}")
                object.__setattr__(self, field, int(number))
        if self.device_type in ("cpu", "gpu"):
            object.__setattr__(self, "device_type", self.device_type.upper())

    @classmethod
    def from_string(cls, text: str) -> DeviceSpec:
        """Parse a device name.

        Args:
            text: A name such as ``"GPU:0"`` or ``"/job:worker/task:1/device:CPU:0"``.

        Raises:
            TypeError: ``text`` is not a string.
            ValueError: It is not a device name.
        """
        if not isinstance(text, str):
            raise TypeError(f"a device name is a string such as 'GPU:0', not {text!r}")
        return _parse(text)

    def to_string(self) -> str:
        """Give the name in its canonical form, which is also what ``str`` gives."""
        fields = (("job", self.job), ("replica", self.replica), ("task", self.task))
        text = "".join(f"/{name}:{value}" for name, value in fields if value is not None)
        if self.device_type is not None:
            text += f"/device:{self.device_type}:{'*' if self.device_index is None else self.device_index}"
        return text

    def merge(self, inner: DeviceLike) -> DeviceSpec:
        """Give a new spec that has the fields which ``inner`` sets, and this one's for the rest.

        Args:
            inner: A ``DeviceSpec``, a ``Device`` or a name.
        """
        return _merge(self, as_device_spec(inner))

    def __str__(self) -> str:
        return self.to_string()


@dataclass(frozen=True, repr=False)
class Device:
    """One device of an executor, as ``Executor.devices`` and ``Handle.device`` give it.

    Wherever a device is asked for, a ``Device``, a ``DeviceSpec`` or a string will do.

    Attributes:
        name: Its full name, which is also what ``str`` gives.
        device_type: Its type, such as ``"CPU"`` or ``"GPU"``.
        index: Its number among the devices of that type, in the order in which the executor was given them.
    """

    name: str
    device_type: str
    index: int

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<Device {self.name}>"


DeviceLike = Device | DeviceSpec | str

HOST = DeviceSpec("localhost", 0, 0, "CPU", 0)


def as_device_spec(device: DeviceLike) -> DeviceSpec:
    if isinstance(device, DeviceSpec):
        return device
    if isinstance(device, Device | str):
        return _parse(str(device))
    raise TypeError(f"a device is a Device, a DeviceSpec or a string such as 'GPU:0', not {device!r}")


def short_name(name: str) -> str:
    """``GPU:0`` for a local device, and the full name for a remote one."""
    return name.removeprefix("/job:localhost/replica:0/task:0/device:")


def checked_device_type(device_type: str) -> str:
    if not isinstance(device_type, str) or not _NAME.fullmatch(device_type):
        raise ValueError(f"a device type is a name such as 'GPU', not {device_type!r}")
    return device_type.upper() if device_type.upper() in _SHORT_TYPES else device_type


@functools.lru_cache(maxsize=1024)
def _merge(outer: DeviceSpec, inner: DeviceSpec) -> DeviceSpec:
    pairs = zip(astuple(outer), astuple(inner), strict=True)
    return DeviceSpec(*(old if new is None else new for old, new in pairs))


@functools.lru_cache(maxsize=1024)
def _parse(text: str) -> DeviceSpec:
    fields: dict[str, Any] = {}
    for part in filter(None, checked_name("a device name", text).split("/")):
        found = _parse_part(part)
        if found is None:
            raise ValueError(f"{text!r} is not a device name: cannot read {part!r}. {_hint(part)}")
        if repeated := sorted(found.keys() & fields.keys()):
            raise ValueError(f"{text!r} is not a device name: it gives {repeated[0]} twice.")
        fields |= found
    return DeviceSpec(**fields)


def _parse_part(part: str) -> dict[str, Any] | None:
    match part.split(":"):
        case ["job", job] if _JOB.fullmatch(job):
            return {"job": job}
        case ["replica" | "task" as field, number] if _NUMBER.fullmatch(number):
            return {field: int(number)}
        case ["device", device_type, *index] if _NAME.fullmatch(device_type):
            return _parse_device(device_type, index)
        case [device_type, *index] if device_type.upper() in _SHORT_TYPES:
            return _parse_device(device_type.upper(), index)
    return None


def _parse_device(device_type: str, index: list[str]) -> dict[str, Any] | None:
    if index in ([], ["*"]):
        return {"device_type": device_type}
    if len(index) == 1 and _NUMBER.fullmatch(index[0]):
        return {"device_type": device_type, "device_index": int(index[0])}
    return None


def _hint(part: str) -> str:
    if cuda := re.fullmatch(r"cuda(?::([0-9]+))?", part, re.IGNORECASE):
        return f"CUDA devices have the type GPU: write 'GPU:{cuda[1] or 0}'."
    if (other := re.fullmatch(r"([A-Za-z]\w*):([0-9]+)", part)) and other[1].lower() not in _FIELD_WORDS:
        return f"Only {', '.join(sorted(_SHORT_TYPES))} have a short form: write '/device:{part}'."
    return "Names look like 'CPU:0', 'GPU:1', '/device:NPU:0' or '/job:worker/task:1'."
