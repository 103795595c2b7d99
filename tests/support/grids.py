"""For each function of the op table, grids of good and bad arguments to ``sweep``."""

import functools
import tempfile
from collections import defaultdict

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.support.sweeps import ABSENT, AXES, MANY_AXES, NUMBERS, OTHERS, SHAPES, Plain, arrays

GRIDS = defaultdict(list)


def grid(names, *choices, through=None, **options):
    """``through(function, *args, **kwargs)`` makes the call, where the bare function would not give arrays."""
    for name in names.split() if isinstance(names, str) else [names]:
        function = functools.reduce(getattr, name.split("."), np) if isinstance(name, str) else name
        call = function if through is None else functools.partial(through, function)
        if through is not None:
            call.__name__ = function.__name__
        GRIDS[function].append((call, choices, options))


def on_a_copy(function, target, *args, **kwargs):
    target = np.copy(target)
    function(target, *args, **kwargs)
    return target


def into(function, out, *args, **kwargs):
    result = function(*args, out=(out := np.copy(out)), **kwargs)
    return out if isinstance(result, np.generic) else result  # for a scalar, NumPy gives the element of ``out``


def as_fill(function, *args, **kwargs):
    """For a function that gives a fact about an array."""
    return np.full_like(args[0], len(str(function(*args, **kwargs))), dtype=int, shape=(1,))


def with_nans(array):
    if array.dtype.kind in "fc":
        array = np.where(np.random.default_rng(array.size).random(array.shape) < 0.3, np.nan, array)
    return array


ANY = arrays(dtypes=NUMBERS + OTHERS)
NUMERIC = arrays()
FEW = arrays(dtypes=["i1", "f4", "c16"])
REAL = arrays(dtypes=["i8", "f4", "f8"])
GAPPED = [*map(with_nans, NUMERIC), *arrays(dtypes=["m8[s]"])]
MASKS = arrays(dtypes=["?"])
INDICES = [x % 2 for x in arrays(dtypes=["i8"])] + arrays([(3,)], ["f4"])
OUTS = arrays(dtypes=["i8", "f4", "c16"])
OPERANDS = [*FEW, *arrays([(3,)], ["?", "u8", "f2"]), 2, 1.5, [1, 2, 3]]
FLAG = [ABSENT, True]
DTYPE = [ABSENT, ABSENT, "f8", "i2"]
ORDER = [ABSENT, "F", "A", "K", "Z"]
LISTS = [[a, b] for a in FEW for b in (*FEW[::4], 1.5, [1, 2, 3])] + [(a, a, a) for a in ANY]

# Copies, views and shapes
grid("copy ravel", ANY, order=ORDER)
grid(
    "astype",
    arrays(dtypes=["?", "i1", "u8", "m8[s]"]),
    ["f4", "i2", "?", "U4", str, "c8", "none"],
    copy=[ABSENT, False],
)
grid("reshape", ANY, [-1, (), (3, -1), (1, 3), (3, 5), [6, 4], (-1, -1), (0, 7), 1.5], order=ORDER)
grid("transpose", FEW, axes=[ABSENT, (1, 0), (2, 0, 1), (0, 0), [-1]])
grid("matrix_transpose atleast_1d atleast_2d atleast_3d", ANY)
grid("swapaxes moveaxis", FEW, [0, -1, 2, 5], [0, 1, -3])
grid("squeeze", FEW, axis=MANY_AXES)
grid("expand_dims", FEW, MANY_AXES[2:])
grid("rot90", FEW, k=[ABSENT, 0, 2, -1], axes=[ABSENT, (1, 2), (0, 0)])
grid(sliding_window_view, FEW, [2, (2, 2), 4, -1], axis=AXES)
grid("diagonal", FEW, offset=[ABSENT, 1, -4], axis1=[ABSENT, -1, 3], axis2=[ABSENT, 0])
grid("trace", NUMERIC, offset=[ABSENT, 1, -4], axis1=[ABSENT, -1, 3], axis2=[ABSENT, 0], dtype=DTYPE)
grid("diag", ANY, k=[ABSENT, 2, -1, 0.5])

# Joining, splitting and padding
grid("concatenate", LISTS, axis=AXES)
grid("concatenate", [(x, x) for x in FEW], dtype=DTYPE, casting=[ABSENT, "no"])
grid("concatenate", OUTS, LISTS[::7], axis=AXES, through=into)
grid("hstack vstack", LISTS, dtype=[ABSENT, "c16"])
grid("hstack vstack", [(x, x) for x in FEW], dtype=DTYPE, casting=[ABSENT, "no"])
grid("dstack column_stack", LISTS)
grid("array", LISTS, through=lambda function, entries: np.copy(np.where(entries[0] == entries[0], entries, entries)))
grid("append", FEW, OPERANDS, axis=AXES)
CUTS = [1, 2, 3, 0, [], [1], [2, 1, 7], [-1], [0.5]]
grid("split array_split", FEW, CUTS, axis=AXES[:1] + AXES[2:])
grid("hsplit vsplit dsplit", FEW, CUTS)
WIDTHS = [0, 2, (1, 2), [(0, 3)], ((1, 0), (0, 2)), -1, 1.5, [[1], [2], [3]]]
grid("pad", ANY, WIDTHS, mode=[ABSENT, "edge", "reflect", "wrap", "mean", "linear_ramp", "other"])
grid("pad", FEW, WIDTHS, constant_values=[7, (1, 2), [1, 2, 3]])

# Reductions and scans
grid("sum prod mean nansum nanprod nanmean", GAPPED, axis=MANY_AXES, dtype=DTYPE, keepdims=FLAG)
grid("max min amax amin any all ptp", [*ANY, *GAPPED], axis=MANY_AXES, keepdims=FLAG)
grid("median", [x for x in (*ANY, *GAPPED) if x.size and x.ndim], axis=MANY_AXES, keepdims=FLAG)
grid("median", [x for x in GAPPED if not x.size], axis=AXES, keepdims=FLAG)
grid("nanmedian", [x for x in GAPPED if x.size and x.ndim], axis=MANY_AXES, keepdims=FLAG)
grid("nanmax nanmin", GAPPED, axis=MANY_AXES, keepdims=FLAG)
grid("argmax argmin", ANY, axis=MANY_AXES, keepdims=FLAG)
grid("nanargmax nanargmin", NUMERIC, axis=MANY_AXES, keepdims=FLAG)
grid("var std nanvar nanstd", GAPPED, axis=MANY_AXES, ddof=[ABSENT, 1, 9], keepdims=FLAG)
grid("sum max nansum", FEW, axis=AXES, initial=[ABSENT, 3, None], where=[ABSENT, False, *MASKS, *INDICES[:2]])
grid("mean any var", FEW, axis=AXES, where=MASKS)
grid("sum max mean argmax any median", OUTS, FEW, axis=AXES, through=into)
# NumPy 2.4 crashes if the out of a scan has the wrong number of axes.
grid("cumsum", *[[x for x in OUTS if x.ndim == 1 and x.size > 1]] * 2, through=into)
grid("cumsum cumprod nancumsum nancumprod", GAPPED, axis=MANY_AXES, dtype=DTYPE)
SHARES = [0, 1, 0.3, np.float32(0.5), [0.1, 0.9], [[0.5], [1]], 200, Plain(np.array([0, 1])), np.array([0.2, 0.4])]
METHODS = [ABSENT, ABSENT, "lower", "midpoint", "other"]
FILLED = [x for x in GAPPED if x.size and x.ndim]
grid("quantile percentile", FILLED, SHARES, axis=MANY_AXES, method=METHODS, keepdims=FLAG)
grid("nanquantile nanpercentile", FILLED, SHARES[:4], axis=MANY_AXES, method=METHODS, data_shaped=True)
grid("nanquantile nanpercentile", [x for x in FILLED if x.dtype == "f8"], SHARES, axis=AXES, keepdims=FLAG)
WEIGHTS = [ABSENT, *(abs(x) + 1 for x in REAL)]
grid("average", [x for x in NUMERIC if x.size], axis=MANY_AXES, weights=WEIGHTS, returned=FLAG, late=ZeroDivisionError)
TABLES = [x for x in FEW if x.size]
grid("cov", TABLES, [None, *TABLES[::2]], rowvar=[ABSENT, False], bias=FLAG, ddof=[ABSENT, 0, 0.5])
grid("corrcoef", TABLES, [None, *TABLES[::2]], rowvar=[ABSENT, False], dtype=[ABSENT, "c16"])

# Sorting, picking and counting
grid("sort argsort", ANY, axis=AXES, kind=[ABSENT, "stable", "other"])
grid("partition argpartition", ANY, [0, 2, -1, 4, [0, 1], 1.5], axis=AXES)
grid("where", MASKS + FEW[:9], OPERANDS, [*OPERANDS, *arrays([(3,)], OTHERS)])
grid("take", FEW, [0, -1, 7, [0, 0], [], *INDICES], axis=AXES, mode=[ABSENT, "wrap", "other"], late=IndexError)
grid("bincount", arrays(dtypes=["?", "i1", "f4"]), [None, *REAL], minlength=[ABSENT, 9, -1], data_shaped=True)
grid("digitize", NUMERIC, [[0, 2, 40], [3, 1], [], [[1]], np.array([-1.0, 1.0])], right=FLAG)

# Products and signals
grid("dot inner vdot outer kron", [*FEW, *MASKS], OPERANDS)
PLANES = arrays([(3, 3), (3, 5), (5, 3)], ["f4", "f8"])
grid("dot", PLANES, PLANES, PLANES, through=into, late=ValueError)
grid("outer", PLANES, *[arrays([(3,), (5,)], ["i8", "f8"])] * 2, through=into)
SPATIAL = arrays([(), (3,), (5,), (3, 3), (5, 3), (3, 5), (4, 1, 3)], ["i1", "f4", "c8"])
grid("cross", SPATIAL, SPATIAL, axis=AXES, axisc=[ABSENT, 0, 4])
ONE_TERM = ["i", "ii", "ii->i", "ij->ji", "ij->", "...", "...i->i...", "ij->ii", "iij", "i->j", "Ba", "i$", ""]
grid("einsum", ONE_TERM, [x for x in FEW if x.size], optimize=FLAG)
TWO_TERMS = ["i,i", "i,j", "ij,jk", "ij,ij->i", "...j,...j", "bij,bjk->bik", "i...,i...->...", ",ij", "ij, kj -> ik"]
grid("einsum", TWO_TERMS, FEW, OPERANDS, optimize=FLAG, dtype=[ABSENT, ABSENT, "c16"])
grid("einsum", FEW, [[0, 1], [..., 30], [60]], FEW, [[1, 27], [30], [0]])
grid("einsum", FEW, [[0, 1], [1, ...]], FEW, [[1, 2], [1]], [[0], [2, 0], [...], []])
grid("interp", [*REAL, 0.5], [np.arange(3), np.arange(5.0), [], [[1]]], FEW, left=[ABSENT, 9], period=[ABSENT, 2, 0])
grid("convolve correlate", [*FEW, *MASKS], OPERANDS, mode=[ABSENT, "full", "same", "valid", "other"])
grid("isclose", GAPPED, OPERANDS, rtol=[ABSENT, 0.5, np.ones(3)], equal_nan=FLAG)
grid("nan_to_num", GAPPED, nan=[ABSENT, 7])
grid("nan_to_num", GAPPED, copy=[False], through=on_a_copy)

# Writes
SOURCES = [*OPERANDS, 300, "x"]
grid("copyto", FEW, SOURCES, casting=[ABSENT, "safe"], where=[ABSENT, ABSENT, *MASKS], through=on_a_copy)
grid(
    "put", FEW, [0, [0, -1], 99, *INDICES], SOURCES, mode=[ABSENT, "clip", "other"], through=on_a_copy, late=IndexError
)
grid("putmask", FEW, MASKS, [2, 1.5, [1, 2, 3], *arrays(dtypes=["i1"])], through=on_a_copy)
grid("put_along_axis", FEW, [x for x in INDICES if x.size], SOURCES, [0, -1, 3], through=on_a_copy, late=IndexError)
grid("fill_diagonal", FEW, SOURCES, wrap=FLAG, through=on_a_copy)


# The methods of ufuncs
def of_ufunc(method, ufunc, *args, **kwargs):
    return getattr(ufunc, method.__name__)(*args, **kwargs)


UFUNCS = [np.add, np.subtract, np.maximum, np.logical_or, np.bitwise_and, np.hypot]
grid("ufunc.reduce", UFUNCS, NUMERIC, axis=MANY_AXES, dtype=DTYPE, keepdims=FLAG, through=of_ufunc)
grid("ufunc.reduce", UFUNCS, FEW, axis=AXES, initial=[ABSENT, 1], where=[ABSENT, *MASKS], through=of_ufunc)
grid("ufunc.accumulate", UFUNCS, NUMERIC, axis=MANY_AXES, dtype=DTYPE, through=of_ufunc)
grid("ufunc.reduceat", UFUNCS, FEW, [[0], [0, 2, 1], [], *INDICES], axis=AXES, through=of_ufunc, late=IndexError)
grid("ufunc.outer", UFUNCS, NUMERIC, OPERANDS, dtype=DTYPE, through=of_ufunc)
grid(
    "ufunc.at",
    UFUNCS,
    [x for x in FEW if min(x.shape, default=2) > 1],
    [0, 7, [0, 0, -1], slice(1, None), (0, [1, 1]), *INDICES],
    OPERANDS,
    through=lambda method, ufunc, *args: on_a_copy(ufunc.at, *args),
    late=IndexError,
)


# The counterparts of the Array API standard. Their families' tests sweep wider grids.
def like(function, prototype, *args, **kwargs):
    return function(*args, like=prototype, **kwargs)


def zeroed(function, *args):
    return np.zeros_like(function(*args))


ONE = [np.ones(1)]
SQUARES = [x + 200 * np.eye(3, dtype=x.dtype) for x in arrays([(3, 3), (2, 3, 3)], ["f4", "f8", "c16"])]
MATRICES = SQUARES + arrays([(3,), (3, 5)], ["f8"]) + arrays([(3, 3)], ["f2"])
grid("zeros ones eye identity", ONE, [0, 3, -1, 1.5], dtype=DTYPE, through=like)
grid("arange", ONE, [0, 3, -1, 1.5], dtype=DTYPE, through=like)
grid("full", ONE, [3, (2, 3), -1], [1, 2.5, [1, 2]], through=like)
grid("empty", ONE, [3, (2, 3), -1], through=lambda function, *args: np.zeros_like(like(function, *args)))
grid("empty_like", ANY, through=zeroed)
grid("zeros_like ones_like fliplr flipud tril triu real imag", ANY)
grid("full_like", FEW, [1, 2.5, [1, 2, 3]])
grid("linspace", REAL, [1, *REAL], [0, 4, -1])
grid("meshgrid", FEW, FEW)
grid("broadcast_arrays", FEW, FEW, rank_waits=True)
grid("broadcast_to", FEW, [*SHAPES, -1])
grid("stack", LISTS, axis=AXES)
grid("unstack", FEW, rank_waits=True)
grid("nonzero", ANY, rank_waits=True, data_shaped=True)
grid("flatnonzero argwhere unique unique_all unique_counts unique_inverse", FEW, data_shaped=True)
grid("unique_values", FEW, through=lambda function, x: np.sort(function(x)), data_shaped=True)
grid("flip count_nonzero", ANY, axis=MANY_AXES)
grid("cumulative_sum cumulative_prod diff", NUMERIC, axis=AXES)
grid("roll repeat tile round around", FEW, [0, 2])
grid("searchsorted isin", FEW, OPERANDS)
grid("clip", REAL, [None, 0, *REAL], [2, *REAL])
grid("take_along_axis", FEW, INDICES, [0, -1, 3], late=IndexError)
grid("tensordot linalg.tensordot", FEW, FEW, axes=[0, 1])
grid("shape ndim size result_type common_type iscomplexobj isrealobj", FEW, through=as_fill, rank_waits=True)
grid("can_cast", FEW, ["f4", "i8"], through=as_fill, rank_waits=True)
grid("linalg.cholesky linalg.det linalg.slogdet linalg.eigh linalg.eigvalsh linalg.inv linalg.pinv", MATRICES)
grid("linalg.qr linalg.svd linalg.svdvals linalg.matrix_rank linalg.cond linalg.matrix_norm", MATRICES)
grid("linalg.diagonal linalg.trace linalg.matrix_transpose linalg.norm linalg.vector_norm", FEW)
grid("linalg.eig linalg.eigvals", MATRICES, data_shaped=True)
grid("linalg.matrix_power", MATRICES, [0, 2, -1, 0.5])
grid("linalg.solve linalg.matmul linalg.vecdot linalg.cross linalg.outer", MATRICES, MATRICES)
grid("linalg.lstsq", MATRICES, MATRICES, data_shaped=True)
grid("linalg.tensorinv", MATRICES, ind=[1, 0])
grid("linalg.tensorsolve", MATRICES, arrays([(3,)], ["f8"]))
grid("linalg.multi_dot", [[a, b, a] for a in MATRICES for b in MATRICES])
SIGNALS = arrays([(4,), (3, 5), (2, 3, 4)], ["i8", "f4", "c16"])
grid("fft.fft fft.ifft fft.rfft fft.irfft fft.hfft fft.ihfft", SIGNALS, axis=[ABSENT, 0, 2])
grid("fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2 fft.fftn fft.ifftn fft.rfftn fft.irfftn", SIGNALS)
grid("fft.fftshift fft.ifftshift", SIGNALS, axes=[ABSENT, 0, 2])


# The general case. Its rules raise what shapes decide, and leave the subtler errors to the kernel.
def general(names, *choices, **options):
    grid(names, *choices, **{"late": Exception, **options})


def flattened(function, *args, **kwargs):
    counts, edges = function(*args, **kwargs)
    assert type(edges) is list
    return counts, *edges


def from_text(function, prototype):
    with tempfile.TemporaryFile() as file:
        file.write(b"1 2 3")
        file.seek(0)
        source = "1 2 3" if function is np.fromstring else file
        return like(function, prototype, source, **{"sep": " "} if function.__name__.startswith("from") else {})


VECTORS = arrays([(0,), (1,), (3,), (5,), (9,)], ["i1", "i8", "f4", "f8", "c16"])
SAMPLES = arrays([(0,), (9,), (3, 3)], ["i1", "i8", "f4", "f8"])
DAYS = [*arrays(dtypes=["M8[D]"]), "2020-01-04", ["2020-01-04", "2020-01-06", "2020-01-07"]]
POSITIONS = [0, -1, 7, [], [1], [0, 2, 0], [-1, 2], slice(1, None), slice(1, 2), [True, False, True], *INDICES[:5]]
CHOICES = [np.asarray(x) for x in INDICES[:-1]]
BINS = [ABSENT, 3, 0, [0, 1, 4], Plain(np.array([0.5, 2.0])), np.array([0, 2, 3, 9], "f4")]
general("angle", NUMERIC, deg=FLAG)
general("i0 sinc fix isposinf isneginf iscomplex isreal sort_complex", NUMERIC)
general("fix", OUTS[10:12], REAL[9:12], through=into)
general("unwrap", REAL, axis=AXES, period=[ABSENT, 4], discont=[ABSENT, 1.0])
general("datetime_as_string", arrays(SHAPES[1:], ["M8[D]", "M8[s]", "f4"]), unit=[ABSENT, "ms", "auto", "none"])
general("emath.sqrt emath.log emath.log2 emath.log10 emath.arccos emath.arcsin emath.arctanh", FEW, data_shaped=True)
general("emath.logn emath.power", FEW, OPERANDS, data_shaped=True)
general("is_busday", DAYS[:-2], weekmask=[ABSENT, "0000011", "x"], holidays=[ABSENT, DAYS[3]])
general("busday_count", DAYS[:-2], DAYS)
general("busday_offset", DAYS[:-2], [2, *CHOICES], roll=[ABSENT, "forward"])
general("choose", CHOICES, LISTS[:200], mode=[ABSENT, "clip", "none"])
general("choose", CHOICES, FEW[3:], rank_waits=True)
general("choose", OUTS[9:12], CHOICES[3:4], [[1, 2]], through=into)
general("select", [[a, b] for a in MASKS for b in MASKS[:5]], LISTS[:200], default=[ABSENT, 1.5, *FEW[:12]])
general("compress", [[True, False], [0, 1, 1], [], [[1]]], ANY, axis=AXES)
general("compress extract", MASKS, FEW, data_shaped=True)
general("extract", [[True, False], [[0, 1, 1]]], FEW)
general("piecewise", FEW, [[a] for a in MASKS], [[1], [np.negative, 2], [lambda x: np.abs(x) * 2, 0]])
general("apply_along_axis", [np.sum, sorted, lambda row: row[::-1].cumsum()], [0, -1, 3], FEW, data_shaped=True)
general("apply_over_axes", [np.sum, np.max], FEW, [0, (0, -1)], data_shaped=True)
general("delete", FEW, POSITIONS[:-2], axis=AXES)
general("delete", FEW, [*INDICES, *MASKS], axis=AXES, data_shaped=True)
general("insert", FEW, POSITIONS, OPERANDS, axis=AXES)
general("block", [*FEW, *LISTS[: -len(ANY)], *([row, row] for row in LISTS[:400]), (FEW[9],), [FEW[9], []]])
general("resize", ANY, [0, 4, (2, 5), (), -1])
general("diagflat", FEW, k=[ABSENT, 2, -1])
general("ediff1d", NUMERIC, to_end=[ABSENT, *OPERANDS], to_begin=[ABSENT, 1, [1, 2]])
general("lexsort", list(map(tuple, LISTS[: -len(ANY)])), axis=AXES[:1] + AXES[2:])
general("lexsort", FEW[18:], rank_waits=True)
general("union1d setdiff1d setxor1d intersect1d", ANY, OPERANDS, data_shaped=True)
general("intersect1d", FEW, OPERANDS, return_indices=[True], assume_unique=FLAG, data_shaped=True)
general("packbits", arrays((*SHAPES, (17,)), ["?", "i1", "f4"]), axis=AXES, bitorder=[ABSENT, "little", "z"])
general("unpackbits", [x for x in arrays(dtypes=["u1", "i1"]) if x.size], axis=AXES, count=[ABSENT, 3, 50, -3, -50])
general("unravel_index", [*CHOICES, INDICES[-1]], [(2, 3), 4, (1,), (2, 2, 2)], order=ORDER[:2])
general("ravel_multi_index", [(a, b) for a in CHOICES for b in CHOICES], [(2, 3), (4, 4, 4)])
general("diag_indices_from", FEW, rank_waits=True)
general("tril_indices_from triu_indices_from", FEW, k=[ABSENT, 1, -2, 9])
general("gradient", NUMERIC[9:], axis=MANY_AXES[:-1], edge_order=[ABSENT, 2, 3], rank_waits=True)
general("gradient", FEW[3:], [0.5, *FEW[:15]], axis=[ABSENT, 0, -1], rank_waits=True)
general("trapezoid", NUMERIC, axis=AXES, dx=[ABSENT, 0.5, *FEW[:12]])
general("trapezoid", FEW[:-9], FEW[:-9], axis=AXES, data_shaped=True)
general("logspace geomspace", FEW, OPERANDS, num=[ABSENT, 0, 1, 3, -1], axis=[ABSENT, -1, 2], dtype=DTYPE)
general("logspace", [0, 1.5], [2], num=[3], base=FEW, axis=[ABSENT, -1])
general("histogram", SAMPLES, bins=BINS, range=[ABSENT, (0, 4), (1.5, 0)], density=FLAG, weights=[ABSENT, *SAMPLES])
general("histogram_bin_edges", SAMPLES, bins=BINS, range=[ABSENT, (0, 4)])
general("histogram histogram_bin_edges", SAMPLES, bins=["auto", np.array(3)], data_shaped=True)
general(
    "histogram2d",
    SAMPLES,
    SAMPLES,
    bins=[*BINS[:4], BINS[5], [2, 3], [BINS[3], 2]],
    density=FLAG,
    data_shaped=True,
    rank_waits=True,
)
general(
    "histogramdd",
    [*SAMPLES, *([x, x] for x in SAMPLES)],
    bins=[ABSENT, 2, [2, 3], [BINS[-1]] * 3],
    through=flattened,
    data_shaped=True,
    rank_waits=True,
)
general("polyadd polysub", VECTORS, [*VECTORS, 2, [1, 2]])
general("polymul polydiv", VECTORS, [*VECTORS, 2, [1, 2]], data_shaped=True)
general("polyder polyint", VECTORS, m=[ABSENT, 0, 4, -1])
general("polyint", VECTORS, m=[1, 2], k=[3, [1, 2], VECTORS[12]])
general("polyval", [*VECTORS[5:], [1, 2]], FEW)
general("roots poly", VECTORS[5:], data_shaped=True, rank_waits=True)
general("polyfit", REAL[9:15], REAL, [0, 1, 4, -1], cov=[ABSENT, True, "unscaled"], w=[ABSENT, Plain(np.ones(5))])
general("polyfit", REAL[9:15], REAL, [1, 4], full=[True], data_shaped=True)
general("vander", [*VECTORS, *FEW], N=[ABSENT, 0, 4, -1], increasing=FLAG)

# Conversions
grid("asarray asanyarray ascontiguousarray asfortranarray require", ONE, [*FEW, [1, 2]], dtype=DTYPE, through=like)
grid("asarray", ONE, FEW, order=ORDER, copy=[ABSENT, True], through=like)
grid("require", ONE, FEW, requirements=["C", ["F", "W"], "CF"], through=like)
grid("tri", ONE, [0, 3], k=[ABSENT, -1], through=like)
grid("fromfunction", ONE, [np.add], [(2, 3)], dtype=DTYPE, through=like)
grid("fromiter", ONE, [range(3)], ["f4"], through=like)
grid("fromstring fromfile loadtxt genfromtxt", ONE, through=from_text)
grid("rollaxis", FEW, [0, -1, 2], start=[ABSENT, 1, 3, -1, 9], rank_waits=True)
grid("ix_", [*INDICES[2:], *MASKS[2:]], [[1, 0], [], INDICES[3]], data_shaped=True, rank_waits=True)
grid("trim_zeros", [*FEW, np.zeros((2, 2))], trim=[ABSENT, "f", "B", "z"], axis=AXES, data_shaped=True, late=ValueError)
grid("real_if_close", [*FEW, np.array([1 + 1e-15j])], tol=[ABSENT, 0.5, 1e-20], data_shaped=True)
grid("place", FEW, MASKS, [2, 1.5, [1, 2, 3], [], *arrays(dtypes=["i1"])], through=on_a_copy, late=ValueError)
