"""The four rules that give an op its device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .._base.array_spec import DType
from .._base.device_spec import HOST, Device, DeviceSpec, short_name
from .._base.errors import PlacementError


class Input(NamedTuple):
    device: Device
    memory: Device
    pinned: bool
    nbytes: int  # zero if unknown
    dtype: DType | None  # None if the data decide
    is_anchor: bool  # a variable's resource, a view's base or a write's target


def choose_device(
    op_name: str,
    devices: Sequence[Device],
    has_kernel: Callable[[Device], bool],
    inputs: Sequence[Input],
    request: DeviceSpec | None,
    soft: bool,
) -> tuple[Device, bool]:
    """The op's device, and whether its results are pinned there."""
    if anchors := [item for item in inputs if item.is_anchor]:
        return _anchored(op_name, anchors, devices, has_kernel)
    dtypes = [item.dtype for item in inputs]
    if request is not None and (requested := find_requested(op_name, dtypes, devices, has_kernel, request, soft)):
        return requested, True
    for item in inputs:
        if item.dtype is None and has_kernel(item.device):
            return item.device, item.pinned
    pinned = {item.device for item in inputs if item.pinned}
    if len(pinned) == 1 and has_kernel(device := pinned.pop()):
        return device, True
    holders = {item.memory for item in inputs}
    candidates = [device for device in devices if (is_local(device) or device in holders) and has_kernel(device)]
    if not candidates:
        raise PlacementError(f"{op_name} has no kernel on any local device. {_listing(devices, has_kernel)}")

    def merit(device: Device) -> tuple[bool, int]:
        return device.device_type != "CPU", sum(item.nbytes for item in inputs if item.memory == device)

    return max(candidates, key=merit), False  # of equals, max gives the first


def find_requested(
    op_name: str,
    dtypes: Sequence[DType | None],
    devices: Sequence[Device],
    has_kernel: Callable[[Device], bool],
    request: DeviceSpec,
    soft: bool,
) -> Device | None:
    """The requested device, or None if soft placement sets the request aside."""
    name = request.to_string()
    device = next((device for device in devices if device.name == name), None)
    if device is not None and has_kernel(device):
        return device
    if soft:
        return None
    given = ", ".join(dict.fromkeys(str(dtype) for dtype in dtypes if dtype is not None))
    call = f"this call on {given}" if given else "this call"
    problem = "there is no such device" if device is None else f"it has no kernel there for {call}"
    raise PlacementError(
        f"{op_name} is requested on {short_name(name)}, but {problem}. {_listing(devices, has_kernel)}\n"
        "Request another device, or make the Executor with soft_placement=True."
    )


def is_local(device: Device) -> bool:
    return device.name.startswith(f"/job:{HOST.job}/")


def _anchored(
    op_name: str, anchors: Sequence[Input], devices: Sequence[Device], has_kernel: Callable[[Device], bool]
) -> tuple[Device, bool]:
    device = anchors[0].device
    for other in anchors:
        if other.device != device:
            raise PlacementError(
                f"{op_name} is given variables on {short_name(device.name)} and on {short_name(other.device.name)}, "
                "and must run on the device of each. Pass one of them as variable.read()."
            )
    if not has_kernel(device):
        # Text may belong to an accelerator, but its memory is the host's, and only there can it be viewed.
        if anchors[0].memory != device and has_kernel(anchors[0].memory):
            return anchors[0].memory, anchors[0].pinned
        raise PlacementError(
            f"{op_name} must run on {short_name(device.name)}, where its variable or base array is, "
            f"but has no kernel there. {_listing(devices, has_kernel)}"
        )
    return device, anchors[0].pinned


def _listing(devices: Sequence[Device], has_kernel: Callable[[Device], bool]) -> str:
    names = (short_name(device.name) + ("" if has_kernel(device) else " (no kernel)") for device in devices)
    return f"The devices are: {', '.join(names)}."
