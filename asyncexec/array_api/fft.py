"""The standard's Fourier transform extension."""

import typing as _typing

import numpy as _np

from .._ops.families.creation import on_device as _on_device
from ._lifting import adopt_functions as _adopt_functions
from ._lifting import from_table as _from_table
from ._lifting import lift as _lift

fft = _lift(_np.fft.fft)
fftn = _lift(_np.fft.fftn)
fftshift = _lift(_np.fft.fftshift)
hfft = _lift(_np.fft.hfft)
ifft = _lift(_np.fft.ifft)
ifftn = _lift(_np.fft.ifftn)
ifftshift = _lift(_np.fft.ifftshift)
ihfft = _lift(_np.fft.ihfft)
irfft = _lift(_np.fft.irfft)
irfftn = _lift(_np.fft.irfftn)
rfft = _lift(_np.fft.rfft)
rfftn = _lift(_np.fft.rfftn)


def _with_dtype(function: _typing.Any) -> _typing.Callable[..., _typing.Any]:
    in_float64 = _from_table(function)

    def frequencies(n: int, /, d: float = 1.0, *, dtype: _typing.Any = None, device: _typing.Any = None) -> _typing.Any:
        with _on_device(device):
            result = in_float64(n, d)
            return result if dtype is None else result.astype(dtype, copy=False)

    frequencies.__doc__ = in_float64.__doc__
    return frequencies


fftfreq = _with_dtype(_np.fft.fftfreq)
rfftfreq = _with_dtype(_np.fft.rfftfreq)


_adopt_functions(globals())
