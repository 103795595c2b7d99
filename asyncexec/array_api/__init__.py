"""The namespace of the Array API standard, on handles.

Each function also takes what NumPy's takes: NumPy arrays and lists, and NumPy's further arguments.
"""

import numpy as _np

from . import fft as fft
from . import linalg as linalg
from ._departures import argsort as argsort
from ._departures import asarray as asarray
from ._departures import clip as clip
from ._departures import diff as diff
from ._departures import finfo as finfo
from ._departures import from_dlpack as from_dlpack
from ._departures import iinfo as iinfo
from ._departures import sort as sort
from ._departures import unique_values as unique_values
from ._info import __array_namespace_info__ as __array_namespace_info__
from ._lifting import adopt_functions as _adopt_functions
from ._lifting import from_table as _from_table
from ._lifting import lift as _lift
from ._lifting import lift_ufunc as _ufunc

__array_api_version__ = "2025.12"

e, inf, nan, newaxis, pi = _np.e, _np.inf, _np.nan, _np.newaxis, _np.pi

# The same objects as in NumPy's namespace. Instances of np.dtype would not do: that of float64 equals None.
bool = _np.bool
int8 = _np.int8
int16 = _np.int16
int32 = _np.int32
int64 = _np.int64
uint8 = _np.uint8
uint16 = _np.uint16
uint32 = _np.uint32
uint64 = _np.uint64
float32 = _np.float32
float64 = _np.float64
complex64 = _np.complex64
complex128 = _np.complex128

# Creation functions
arange = _from_table(_np.arange)
empty = _from_table(_np.empty)
empty_like = _lift(_np.empty_like)
eye = _from_table(_np.eye)
full = _from_table(_np.full)
full_like = _lift(_np.full_like)
linspace = _from_table(_np.linspace)
meshgrid = _from_table(_np.meshgrid)
ones = _from_table(_np.ones)
ones_like = _lift(_np.ones_like)
tril = _lift(_np.tril)
triu = _lift(_np.triu)
zeros = _from_table(_np.zeros)
zeros_like = _lift(_np.zeros_like)

# Data type functions
astype = _lift(_np.astype)
can_cast = _np.can_cast
isdtype = _np.isdtype
result_type = _np.result_type

# Elementwise functions
abs = _ufunc(_np.abs)
acos = _ufunc(_np.acos)
acosh = _ufunc(_np.acosh)
add = _ufunc(_np.add)
asin = _ufunc(_np.asin)
asinh = _ufunc(_np.asinh)
atan = _ufunc(_np.atan)
atan2 = _ufunc(_np.atan2)
atanh = _ufunc(_np.atanh)
bitwise_and = _ufunc(_np.bitwise_and)
bitwise_invert = _ufunc(_np.bitwise_invert)
bitwise_left_shift = _ufunc(_np.bitwise_left_shift)
bitwise_or = _ufunc(_np.bitwise_or)
bitwise_right_shift = _ufunc(_np.bitwise_right_shift)
bitwise_xor = _ufunc(_np.bitwise_xor)
ceil = _ufunc(_np.ceil)
conj = _ufunc(_np.conj)
copysign = _ufunc(_np.copysign)
cos = _ufunc(_np.cos)
cosh = _ufunc(_np.cosh)
divide = _ufunc(_np.divide)
equal = _ufunc(_np.equal)
exp = _ufunc(_np.exp)
expm1 = _ufunc(_np.expm1)
floor = _ufunc(_np.floor)
floor_divide = _ufunc(_np.floor_divide)
greater = _ufunc(_np.greater)
greater_equal = _ufunc(_np.greater_equal)
hypot = _ufunc(_np.hypot)
imag = _lift(_np.imag)
isfinite = _ufunc(_np.isfinite)
isinf = _ufunc(_np.isinf)
isnan = _ufunc(_np.isnan)
less = _ufunc(_np.less)
less_equal = _ufunc(_np.less_equal)
log = _ufunc(_np.log)
log10 = _ufunc(_np.log10)
log1p = _ufunc(_np.log1p)
log2 = _ufunc(_np.log2)
logaddexp = _ufunc(_np.logaddexp)
logical_and = _ufunc(_np.logical_and)
logical_not = _ufunc(_np.logical_not)
logical_or = _ufunc(_np.logical_or)
logical_xor = _ufunc(_np.logical_xor)
maximum = _ufunc(_np.maximum)
minimum = _ufunc(_np.minimum)
multiply = _ufunc(_np.multiply)
negative = _ufunc(_np.negative)
nextafter = _ufunc(_np.nextafter)
not_equal = _ufunc(_np.not_equal)
positive = _ufunc(_np.positive)
pow = _ufunc(_np.pow)
real = _lift(_np.real)
reciprocal = _ufunc(_np.reciprocal)
remainder = _ufunc(_np.remainder)
round = _lift(_np.round)
sign = _ufunc(_np.sign)
signbit = _ufunc(_np.signbit)
sin = _ufunc(_np.sin)
sinh = _ufunc(_np.sinh)
sqrt = _ufunc(_np.sqrt)
square = _ufunc(_np.square)
subtract = _ufunc(_np.subtract)
tan = _ufunc(_np.tan)
tanh = _ufunc(_np.tanh)
trunc = _ufunc(_np.trunc)

# Indexing functions
take = _lift(_np.take)
take_along_axis = _lift(_np.take_along_axis)

# Linear algebra functions
matmul = _ufunc(_np.matmul)
matrix_transpose = _lift(_np.matrix_transpose)
tensordot = _lift(_np.tensordot)
vecdot = linalg.vecdot

# Manipulation functions
broadcast_arrays = _from_table(_np.broadcast_arrays)
broadcast_shapes = _np.broadcast_shapes
broadcast_to = _lift(_np.broadcast_to)
concat = _from_table(_np.concat)
expand_dims = _lift(_np.expand_dims)
flip = _lift(_np.flip)
moveaxis = _lift(_np.moveaxis)
permute_dims = _lift(_np.permute_dims)
repeat = _lift(_np.repeat)
reshape = _lift(_np.reshape)
roll = _lift(_np.roll)
squeeze = _lift(_np.squeeze)
stack = _from_table(_np.stack)
tile = _lift(_np.tile)
unstack = _lift(_np.unstack)

# Searching functions
argmax = _lift(_np.argmax)
argmin = _lift(_np.argmin)
count_nonzero = _lift(_np.count_nonzero)
nonzero = _lift(_np.nonzero)
searchsorted = _lift(_np.searchsorted)
where = _lift(_np.where)

# Set functions
isin = _lift(_np.isin)
unique_all = _lift(_np.unique_all)
unique_counts = _lift(_np.unique_counts)
unique_inverse = _lift(_np.unique_inverse)

# Statistical functions
cumulative_prod = _lift(_np.cumulative_prod)
cumulative_sum = _lift(_np.cumulative_sum)
max = _lift(_np.max)
mean = _lift(_np.mean)
min = _lift(_np.min)
prod = _lift(_np.prod)
std = _lift(_np.std)
sum = _lift(_np.sum)
var = _lift(_np.var)

# Utility functions
all = _lift(_np.all)
any = _lift(_np.any)


# Not in the standard, but SciPy's RBFInterpolator calls it.
diag = _lift(_np.diag)
# Nor are these, which xarray calls.
cross = _lift(_np.cross)
cumprod = _lift(_np.cumprod)
cumsum = _lift(_np.cumsum)
einsum = _from_table(_np.einsum)
gradient = _lift(_np.gradient)
lib = _np.lib
median = _lift(_np.median)
pad = _lift(_np.pad)
quantile = _lift(_np.quantile)
transpose = _lift(_np.transpose)

_adopt_functions(globals())
