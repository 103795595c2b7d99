# The C records of a program and of one run of it.

cdef extern from "moves.h" nogil:
    ctypedef struct View:
        char *data
        npy_intp row
        npy_intp column

    StridedLoop cast_loop(int source, int target)
    StridedLoop select_loop(npy_intp size)
    void copy_view(View to, View source, npy_intp rows, npy_intp columns, npy_intp size)


cdef enum:
    LOOP, CONVERT, SELECT, REDUCE, GENERATED

cdef enum:
    BOOL = 0
    INT64 = 4
    FLOAT32 = 9
    FLOAT64 = 10

cdef enum:
    MAX_AXES = 64  # NumPy's
    MAX_LANES = 32
    MAX_POSTS = 8
    MAX_OPERANDS = 3
    BLOCK_BYTES = 8192  # a few such blocks stay in the innermost cache
    LONE_BLOCK_BYTES = 32768  # with one step there is nothing to keep there
    SHORT_ROW = 24  # below this, copying rows together costs less than a call for each
    SPANNED_ROW = 192  # below this, computing a narrow gap between rows costs less than a call for each
    TILE_COLUMNS = 512  # for transposed operands
    PREFETCHED_BYTES = 4_000_000  # a smaller array is likely to be in some cache
    STEPS_TO_PREFETCH = 4  # for each such array: fewer leave no arithmetic to hide the wait behind
    OVERLAP_WORK = 64
    # In bytes that pass through an addition, of which some 20 take a nanosecond.
    WORTH_SHARING = 400_000
    WORTH_WAKING = 1_600_000
    SHARE_WORK = 2_200_000  # at most

cdef enum:
    PAUSE = 1
    STOP = 2

cdef enum:
    LOOP_FAILED = 1
    OUT_OF_MEMORY = 2
    OUT_OF_RANGE = 4

cdef npy_intp MAX_ROW = _steps.MAX_ROW
cdef int CONSTANT = _steps.CONSTANT
cdef object may_share_memory = np.may_share_memory

ctypedef void (*GeneratedLoop)(View *views, npy_intp rows, npy_intp columns) noexcept nogil


cdef struct Step:
    int kind
    int operand_count
    int result_count
    int *values  # the operands, then the results
    int number  # among the program's own steps, whose flags are reported
    bint from_zero  # a sum, where other reductions start from the first element
    CallInfo call  # no loop for a plain copy
    GeneratedLoop generated

cdef struct Value:
    npy_intp size
    int type
    int slot
    int written_at  # steps
    int last_read_at
    bint must_be_scalar
    bint must_not_be_negative
    bint is_reduced

cdef struct Code:
    Step *steps
    Value *values
    int step_count
    int value_count
    int slot_count

cdef struct Stream:  # an array or scalar, broadcast to the domain
    char *data
    npy_intp *strides
    npy_intp size
    int64_t scalar  # where `data` points for one element, which is read before anything is written
    int value
    int packed_slot  # of a leaf that the loops cannot read where it is, or -1
    bint aligned
    bint per_row
    bint in_place
    bint is_prefetched
    Stream *final  # where an output that is computed into a temporary goes

cdef struct Job:
    Code *plain
    Code *fast  # with generated steps, or NULL
    Stream *leaves
    Stream *outputs
    int leaf_count
    int output_count
    int stream_count  # the leaves, the outputs, and the final targets of those
    int temporaries
    char *varies  # by value: whether it changes along a row
    int *direct  # by value: the output that its step may write to, or -1
    int64_t *flags  # by step
    int watched
    uint64_t float_mode  # of the thread that started the run
    bint copying  # the second pass, from temporaries to their targets
    int axes
    npy_intp *shape
    npy_intp block_rows, block_columns, row_blocks, column_blocks, blocks, blocks_per_share
    npy_intp pitch  # in elements, if all leaves have the same and the loops may run through the gaps; or 0
    npy_intp ahead  # elements of the next block to prefetch before each step
    npy_intp slot_bytes
    int packed_count
    int slot_count
    size_t scratch_bytes
    int64_t error

cdef struct Scratch:
    char *memory
    size_t capacity
    int plain_blocks  # to run before a trial is made again

cdef struct Frame:  # one thread's state in one block
    View *values
    View *outputs
    View *arguments
    char *slots
    bint is_trial  # it may have to be done again, so until the block's end the inputs stay intact
    bint spans_gaps
    npy_intp rows
    npy_intp columns
