import numpy as np
import pytest

from tests.support.sweeps import ABSENT, FLOATS, MANY_AXES, arrays, sweep

SOME = arrays(dtypes=(*FLOATS, "f2"))
# Along an empty axis, NumPy's inverse real transforms give whatever was in the memory.
FILLED = [array for array in SOME if array.size]
NORMS = [ABSENT, ABSENT, "ortho", "forward", "other"]


def inputs_for(name):
    return FILLED if name.startswith(("irfft", "hfft")) else SOME


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_along_one_axis(name):
    sweep(
        getattr(np.fft, name),
        inputs_for(name),
        n=[ABSENT, ABSENT, 1, 2, 7, 0, 2.5],
        axis=[ABSENT, 0, -2, 3],
        norm=NORMS,
    )


@pytest.mark.parametrize("name", [name + ending for name in ("fft", "ifft", "rfft", "irfft") for ending in "2n"])
def test_along_several_axes(name):
    lengths = [ABSENT, ABSENT, (4,), (2, 7), (-1, 3), [5, -1], (0, 2), (None, 4), (3, None)]
    axes = [ABSENT, None, (0,), (1, 0), [-1, 0], (0, 0), (0, 3)]
    sweep(getattr(np.fft, name), inputs_for(name), s=lengths, axes=axes, norm=NORMS)


@pytest.mark.parametrize("function", [np.fft.fftshift, np.fft.ifftshift])
def test_shifts(function):
    sweep(function, SOME, axes=MANY_AXES)
