import pytest

from asyncexec.devices import Cpu, Emulated


@pytest.fixture
def four_devices(use_executor):
    """Makes the default executor one with CPU:0, CPU:1, GPU:0 and GPU:1."""
    return lambda **options: use_executor([Cpu(2), Cpu(1), Emulated(), Emulated()], **options)
