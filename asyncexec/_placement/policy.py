"""Whether an input may be copied to where a kernel expects it."""

from __future__ import annotations

import enum

from .._base.array_spec import DType, Shape, describe
from .._base.device_spec import Device, short_name
from .._base.errors import PlacementError
from .memory_types import is_int32


class DevicePolicy(enum.IntEnum):
    """What to do with an input that is on another device than its op.

    Wherever a policy is asked for, its name will do, in upper or lower case.

    Attributes:
        EXPLICIT: Raise ``PlacementError`` at the call.
        WARN: Copy the input, and give a ``PlacementWarning``.
        SILENT: Copy the input. This is the default.
        SILENT_FOR_INT32: Copy an int32 input, and refuse any other.
    """

    EXPLICIT = 0
    WARN = 1
    SILENT = 2
    SILENT_FOR_INT32 = 3


def as_policy(policy: DevicePolicy | str | int) -> DevicePolicy:
    try:
        return DevicePolicy[policy.upper()] if isinstance(policy, str) else DevicePolicy(policy)
    except (KeyError, ValueError):
        names = ", ".join(repr(member.name.lower()) for member in DevicePolicy)
        raise ValueError(f"{policy!r} is not a device policy. The policies are {names}.") from None


def judge_copy(
    policy: DevicePolicy,
    op_name: str,
    op_device: Device,
    index: int,
    spec: tuple[Shape | None, DType | None],
    source: Device,
    target: Device,
) -> str | None:
    """Raise if the copy is refused. Give the text of a warning if one is due."""
    if policy is DevicePolicy.SILENT or (policy is DevicePolicy.SILENT_FOR_INT32 and is_int32(spec[1])):
        return None
    goal = short_name(target.name)
    expects = "" if target == op_device else f" and expects this input on {goal}"
    facts = (
        f"{op_name} runs on {short_name(op_device.name)}{expects}, "
        f"but input {index} ({describe(*spec)}) is on {short_name(source.name)}"
    )
    if policy is DevicePolicy.WARN:
        return f'{facts}, so it is copied. Copy it with x.to_device("{goal}") to make that explicit.'
    raise PlacementError(
        f"{facts} and the device policy is {policy.name}.\n"
        f'Copy it with x.to_device("{goal}"), or allow copies with ae.device_policy("silent").'
    )
