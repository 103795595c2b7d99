# Cuts a domain into blocks: axes are merged where every array allows it, and a block is some rows by some columns of
# the last two.


cdef void swap_axes(Job *job, int a, int b) noexcept:
    cdef npy_intp *strides
    cdef int i
    job.shape[a], job.shape[b] = job.shape[b], job.shape[a]
    for i in range(job.stream_count):
        strides = job.leaves[i].strides
        strides[a], strides[b] = strides[b], strides[a]


cdef void order_axes(Job *job) noexcept:
    """Puts the axes in the order that most arrays have in memory, so that Fortran order is as fast as C's."""
    cdef npy_intp *strides
    cdef int i, outer, inner, votes
    for inner in range(job.axes - 1, 0, -1):
        for outer in range(inner):
            votes = 0
            for i in range(job.stream_count):
                strides = job.leaves[i].strides
                if strides[outer] and strides[inner]:
                    votes += 1 if strides[outer] < strides[inner] else -1
            if votes > 0:
                swap_axes(job, outer, inner)


cdef void merge_axes(Job *job, bint whole_rows) noexcept:
    """Leaves at least two axes."""
    cdef npy_intp *shape = job.shape
    cdef npy_intp *strides
    cdef int i, axis, longest, kept = 0
    cdef bint joins, is_row
    for axis in range(job.axes):
        is_row = whole_rows and axis == job.axes - 1
        if shape[axis] == 1 and not is_row:
            continue
        joins = kept > 0 and not is_row
        for i in range(job.stream_count if joins else 0):
            strides = job.leaves[i].strides
            joins = joins and strides[kept - 1] == strides[axis] * shape[axis]
        if joins:
            shape[kept - 1] *= shape[axis]
        else:
            shape[kept] = shape[axis]
            kept += 1
        for i in range(job.stream_count):
            job.leaves[i].strides[kept - 1] = job.leaves[i].strides[axis]
    while kept < 2:
        shape[1] = shape[0]
        shape[0] = 1
        for i in range(job.stream_count):
            strides = job.leaves[i].strides
            strides[1] = strides[0]
            strides[0] = 0
        kept += 1
    job.axes = kept
    if shape[kept - 2] * shape[kept - 1] < 256:  # blocks would be tiny, so take their rows from a longer axis
        longest = kept - 2
        for axis in range(kept - 2):
            if shape[axis] > shape[longest]:
                longest = axis
        swap_axes(job, longest, kept - 2)


cdef npy_intp common_pitch(Job *job) noexcept:
    """The distance between rows, if it is the same in all leaves but scalars and only a little more than a row.

    A gap is then far smaller than a page, and lies between two of the array's own elements, so it can be read.
    """
    cdef Stream *leaf
    cdef int i, last = job.axes - 1
    cdef npy_intp pitch = 0, columns = job.shape[last]
    for i in range(job.leaf_count):
        leaf = &job.leaves[i]
        if leaf.strides[last] or leaf.strides[last - 1]:
            if leaf.packed_slot >= 0 or not (leaf.strides[last] and leaf.strides[last - 1]):
                return 0
            pitch = pitch or leaf.strides[last - 1] // leaf.size
            if leaf.strides[last - 1] != pitch * leaf.size:
                return 0
    return pitch if columns < pitch <= columns + 2 + columns // 4 else 0


cdef void plan_prefetching(Job *job, int step_count) noexcept:
    """For arrays that are too large to stay in cache, where the next block follows this one in memory."""
    cdef Stream *stream
    cdef int i, count = 0, last = job.axes - 1
    cdef npy_intp elements = job.block_rows * job.block_columns
    if job.column_blocks > 1 and job.block_rows > 1:
        return
    for i in range(job.leaf_count + job.output_count):
        stream = &job.leaves[i]
        stream.is_prefetched = (
            stream.packed_slot < 0
            and stream.strides[last] == stream.size
            and (stream.strides[last - 1] != 0 or job.column_blocks > 1)
            and job.blocks * elements * stream.size >= PREFETCHED_BYTES
        )
        count += stream.is_prefetched
    if count and step_count >= count * STEPS_TO_PREFETCH:
        job.ahead = elements // step_count + 1


cdef void cut_blocks(Job *job, npy_intp widest, bint whole_rows) noexcept:
    cdef Stream *stream
    cdef int i, last = job.axes - 1
    cdef npy_intp rows = job.shape[last - 1], columns = job.shape[last], elements
    cdef bint transposed = False
    for i in range(job.leaf_count + job.output_count):
        stream = &job.leaves[i]
        transposed |= 0 < stream.strides[last - 1] < stream.strides[last]
        stream.packed_slot = -1
        if i >= job.leaf_count:
            # NumPy's loops write only to contiguous rows: some give other bits elsewhere.
            if stream.strides[last] != stream.size and job.direct[stream.value] == i - job.leaf_count:
                job.direct[stream.value] = -1
        elif not stream.aligned or stream.strides[last] not in (0, stream.size):
            stream.packed_slot = job.packed_count
            job.packed_count += 1
    cdef int step_count = (job.plain if job.fast == NULL else job.fast).step_count
    elements = (LONE_BLOCK_BYTES if step_count == 1 else BLOCK_BYTES) // widest
    job.block_columns = columns
    if not whole_rows:
        if transposed and columns > TILE_COLUMNS:
            job.block_columns = TILE_COLUMNS
            elements = max(elements, 8 * TILE_COLUMNS)
        elif 2 * columns > 3 * elements:
            job.block_columns = elements
    job.row_blocks = max(1, (2 * rows * job.block_columns + elements) // (2 * elements))
    job.block_rows = (rows + job.row_blocks - 1) // job.row_blocks
    job.row_blocks = (rows + job.block_rows - 1) // job.block_rows
    job.column_blocks = (columns + job.block_columns - 1) // job.block_columns
    job.blocks = job.row_blocks * job.column_blocks
    for i in range(last - 1):
        job.blocks *= job.shape[i]
    if job.fast == NULL and step_count > 2 and not whole_rows and columns < SPANNED_ROW and job.block_rows > 1:
        job.pitch = common_pitch(job)
    plan_prefetching(job, step_count)
    # With a gap, since a loop may take neighbouring operands for overlapping ones, and then gives other bits.
    job.slot_bytes = (job.block_rows * (job.pitch or job.block_columns) * widest + 127) // 64 * 64
