"""Every number that decides where an op runs, and whether it is fused or shared.

A *cost* counts elementwise additions, of which a core does about four million in a millisecond. No threshold changes
a result. Each group names the section of ``tests/benchmarks`` that set it.
"""

import numpy as np

# What ops cost (large, npbench).

# BLAS does about this many multiply-adds in the time of one addition, and NumPy's own loops for integers this many.
BLAS_GAIN, INTEGER_PRODUCT_GAIN = 8, 0.25
# An element that is wider than this many bytes costs as much as several.
ELEMENT_BYTES = 16
# What any call costs besides its elements.
CALL_COST = 1024

LIGHT_UFUNCS = frozenset({
    np.add, np.subtract, np.multiply, np.divide, np.negative, np.positive, np.absolute, np.square, np.sqrt,
    np.maximum, np.minimum, np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal,
    np.logical_and, np.logical_or, np.logical_xor, np.logical_not, np.bitwise_and, np.bitwise_or, np.bitwise_xor,
    np.invert, np.isnan, np.isinf, np.isfinite, np.floor, np.ceil, np.rint, np.trunc,
})  # fmt: skip


def ufunc_cost(ufunc: np.ufunc) -> int:
    """The cost of one element. Some ufuncs are about as fast as an addition, and every other counts as several."""
    return 1 if ufunc in LIGHT_UFUNCS else 4


# Running now (overhead, tiny, npbench).

# Up to this cost an op is cheaper to run than to hand to a worker, so even an event loop runs it.
CHEAP = 32_768
# Below this cost, a node costs more than it gains by fusing, or by running beside others.
WORTH_A_NODE = 2**18
# A caller with no event loop has nothing better to do than an op that takes about as long as two hand-overs. Workers
# can share an op that is fusable. BLAS has threads of its own, so a worker adds no parallelism.
MOST_ALONE, MOST_FUSABLE, MOST_BLAS = 2**21, 2**20, 2**22
MOST_INLINE = max(MOST_ALONE, MOST_FUSABLE, MOST_BLAS)
# From this cost a BLAS call uses every core, so such calls take turns.
HEAVY_BLAS = 1_500_000
# Fusing pays once a caller does this much elementwise work without looking at a value.
WORTH_FUSING = 2**21

# Deferring (large, npbench).

# Below this many bytes, putting an op off costs more than it gains.
MIN_DEFERRED_BYTES = 2**16
# About a millisecond. Whoever needs a formula's result computes it, and that may be an event loop.
MOST_FORMULA_COST = 2**22
# Building a fused program takes about as long as it saves on this many elements.
WORTH_BUILDING = 2**17
# Fresh pages for this many elements cost more than the arithmetic on them.
WORTH_POOLING = 2**14
# After a product, BLAS's threads are taken to keep their cores for this many formulas.
BLAS_SPINS = 8

# Nodes (large, service).

# Pending nodes fuse from this many elements.
MIN_FUSED_ELEMENTS = 40_000
# A single op is shared among the workers from this many elements.
WORTH_SHARING = 2**17
# Before a run on this many elements, a worker waits a moment for the rest of the formula.
WORTH_LINGERING = 2**20
# A node up to this cost is short: it need not wait for a worker that is inside a long kernel.
SHORT_COST = 2**19

# Statements under jit (statements).

# Fusing pays from this many elements for so many plain ops. An op on which NumPy spends longer counts as several.
FOR_SIX_OPS, FOR_THREE_OPS, FOR_ONE_OP = 2**10, 2**13, 2**16
# NumPy sums along an earlier axis with a call for each row, which is slow for rows of up to this many elements.
SHORT_ROW = 64

# Loops under jit (loops, npbench, field_programs).

# A loop is hot after this many samples. One that was no use is tried again after this many, and then ever less often.
HOT_SAMPLES, SAMPLES_OF_REST = 3, 200
# A loop in Python samples its own thread after turns that are worth this many seconds: the first time, and then
# after each sample. Until its turns have been timed, each operation is taken to cost the third figure.
FIRST_REPORT, NEXT_REPORT, PYTHON_OPERATION = 5e-5, 2.5e-3, 2e-8
# A loop that has asked for its code pauses for at most this many seconds, in which a small one gets its draft.
COMPILERS_HEAD_START = 0.02
# A loop is compiled for other types after this many turns with them, which doubles each time.
MISSES_FOR_A_UNIT = 32
# A turn that takes more seconds than this, and that much for each operation, spends its time inside NumPy.
LIGHT_TURN, LIGHT_OPERATION = 1e-4, 1e-6
# The loop around a hot one is compiled instead if its turns take no more seconds than this. If the inner one is
# compiled already, only the cost of entering it is left to gain.
OUTER_TURN, OUTER_TURN_OVER_NATIVE = 0.03, 1e-4
# A loop stays Python if it has fused statements on this many elements, which workers can share.
LEFT_TO_FUSION = 2**13
# If statements that cannot be compiled take this part of a loop's time, it would most likely leave in every turn.
MOST_TIME_IN_PYTHON = 0.3
# Following a call takes a microsecond or two. It goes on if the calls take this many seconds each, or if native code
# saves Python this many operations for each.
SHORTEST_FOLLOWED_CALL, WORK_TO_FOLLOW = 2e-5, 100
