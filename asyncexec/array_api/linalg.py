"""The standard's linear algebra extension."""

import typing as _typing

import numpy as _np

from ._lifting import adopt_functions as _adopt_functions
from ._lifting import as_array as _as_array
from ._lifting import lift as _lift

cholesky = _lift(_np.linalg.cholesky)
cross = _lift(_np.linalg.cross)
det = _lift(_np.linalg.det)
diagonal = _lift(_np.linalg.diagonal)
eigh = _lift(_np.linalg.eigh)
eigvalsh = _lift(_np.linalg.eigvalsh)
inv = _lift(_np.linalg.inv)
matmul = _lift(_np.linalg.matmul)
matrix_norm = _lift(_np.linalg.matrix_norm)
matrix_power = _lift(_np.linalg.matrix_power)
matrix_rank = _lift(_np.linalg.matrix_rank)
matrix_transpose = _lift(_np.linalg.matrix_transpose)
outer = _lift(_np.linalg.outer)
qr = _lift(_np.linalg.qr)
slogdet = _lift(_np.linalg.slogdet)
solve = _lift(_np.linalg.solve)
svd = _lift(_np.linalg.svd)
svdvals = _lift(_np.linalg.svdvals)
tensordot = _lift(_np.linalg.tensordot)
trace = _lift(_np.linalg.trace)
vecdot = _lift(_np.linalg.vecdot)
vector_norm = _lift(_np.linalg.vector_norm)


def _complex_dtype(x: _typing.Any) -> _typing.Any:
    return _np.complex64 if x.dtype in (_np.float32, _np.complex64) else _np.complex128


def eig(x: _typing.Any, /) -> _typing.Any:
    """Eigenvalues and eigenvectors. Unlike NumPy's, they are complex even if every imaginary part is zero."""
    result = _np.linalg.eig(x := _as_array(x))
    return type(result)(*(part.astype(_complex_dtype(x)) for part in result))


def eigvals(x: _typing.Any, /) -> _typing.Any:
    """Eigenvalues. Unlike NumPy's, they are complex even if every imaginary part is zero."""
    return _np.linalg.eigvals(x := _as_array(x)).astype(_complex_dtype(x))


def pinv(x: _typing.Any, /, *, rtol: _typing.Any = None, **options: _typing.Any) -> _typing.Any:
    """The pseudo-inverse. The default tolerance is the standard's, which grows with the matrix."""
    if rtol is not None or "rcond" not in options:
        options["rtol"] = rtol
    return _np.linalg.pinv(_as_array(x), **options)


_adopt_functions(globals())
