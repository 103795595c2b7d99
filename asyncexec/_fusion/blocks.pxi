# One thread's work on one block. Each value is a `View`, with stride 0 where it does not change, so a step on scalars
# or on one element for each row computes only those.


cdef inline char *slot_of(Job *job, Frame *frame, int slot) noexcept nogil:
    return frame.slots + slot * job.slot_bytes


cdef inline View dense(char *data, npy_intp size, npy_intp columns, bint by_row, bint by_column) noexcept nogil:
    cdef View view
    view.data = data
    view.column = size if by_column else 0
    view.row = (size * columns if by_column else size) if by_row else 0
    return view


cdef inline bint is_flat(View *view, npy_intp columns) noexcept nogil:
    return view.row == view.column * columns


cdef inline View locate(Job *job, Stream *stream, npy_intp *index) noexcept nogil:
    cdef View view
    cdef int axis
    view.data = stream.data
    for axis in range(job.axes):
        view.data += index[axis] * stream.strides[axis]
    view.row = stream.strides[job.axes - 2]
    view.column = stream.strides[job.axes - 1]
    return view


cdef inline View place(Job *job, Code *code, Frame *frame, int value, bint by_row, bint by_column) noexcept nogil:
    """Where a step puts a value: in its output if it can, and else in scratch."""
    cdef int output = job.direct[value]
    cdef View *target
    if output >= 0 and by_column and (by_row or frame.rows == 1) and not frame.spans_gaps:
        target = &frame.outputs[output]
        if not (frame.is_trial and job.outputs[output].in_place):
            if frame.columns >= SHORT_ROW or is_flat(target, frame.columns):
                return target[0]
    return dense(slot_of(job, frame, code.values[value].slot), code.values[value].size, frame.columns, by_row, by_column)


cdef int call_by_rows(Job *job, Code *code, Frame *frame, Step *step, npy_intp rows, npy_intp columns) noexcept nogil:
    cdef char *data[MAX_OPERANDS + 1]
    cdef npy_intp strides[MAX_OPERANDS + 1]
    cdef npy_intp row_strides[MAX_OPERANDS + 1]
    cdef int i, count = step.operand_count + 1
    cdef npy_intp row, size
    cdef View view, packed
    cdef bint is_broken, flat = True
    for i in range(count):
        view = frame.values[step.values[i]]
        size = code.values[step.values[i]].size
        if columns > 1:
            is_broken = not is_flat(&view, columns)
        else:
            is_broken = step.kind == CONVERT and i == 0 and view.row != size  # a cast takes no stride
        if rows > 1 and is_broken:
            if columns < SHORT_ROW and i < step.operand_count:
                packed = dense(slot_of(job, frame, job.slot_count - 1 - i), size, columns, True, True)
                copy_view(packed, view, rows, columns, size)
                view = packed
            else:
                flat = False
        data[i] = view.data
        strides[i] = view.column if columns > 1 else view.row
        row_strides[i] = view.row
    strides[count - 1] = code.values[step.values[count - 1]].size  # with 0 a loop could take itself for a reduction
    if flat:
        columns *= rows
        rows = 1
    for row in range(rows):
        for i in range(count):
            check_span(data[i], strides[i], columns, code.values[step.values[i]].size)
        if step.call.loop(step.call.context, data, &columns, strides, step.call.auxdata) < 0:
            return -1
        for i in range(count):
            data[i] += row_strides[i]
    return 0


cdef int reduce_rows(Step *step, View source, View result, npy_intp rows, npy_intp columns) noexcept nogil:
    cdef char *data[3]
    cdef npy_intp strides[3]
    cdef npy_intp row, size = source.column, length = columns if step.from_zero else columns - 1
    strides[0] = strides[2] = 0
    strides[1] = size
    for row in range(rows):
        data[0] = data[2] = result.data + row * result.row
        data[1] = source.data + row * source.row
        check_span(data[1], size, columns, size)
        if step.from_zero:
            memset(data[0], 0, size)
        else:
            memcpy(data[0], data[1], size)
            data[1] += size
        if step.call.loop(step.call.context, data, &length, strides, step.call.auxdata) < 0:
            return -1
    return 0


cdef void call_generated(Code *code, Frame *frame, Step *step, npy_intp rows) noexcept nogil:
    cdef View view
    cdef int i
    cdef bint flat = True
    for i in range(step.operand_count + step.result_count):
        view = frame.arguments[i] = frame.values[step.values[i]]
        flat = flat and is_flat(&view, frame.columns)
        check_span(view.data + (rows - 1) * view.row, view.column, frame.columns, code.values[step.values[i]].size)
    if flat:
        step.generated(frame.arguments, 1, rows * frame.columns)
    else:
        step.generated(frame.arguments, rows, frame.columns)


cdef inline void prefetch_part(Job *job, Frame *frame, int part) noexcept nogil:
    """Left alone, the first step would wait for all of a block's memory, and the others would leave the bus idle."""
    cdef Stream *stream
    cdef View *view
    cdef char *line
    cdef char *end
    cdef int i
    for i in range(job.leaf_count + job.output_count):
        stream = &job.leaves[i]
        if stream.is_prefetched:
            view = &frame.values[stream.value] if i < job.leaf_count else &frame.outputs[i - job.leaf_count]
            line = view.data + (frame.rows * view.row if job.column_blocks == 1 else frame.columns * stream.size)
            line += part * job.ahead * stream.size
            end = line + job.ahead * stream.size
            while line < end:
                prefetch(line)
                line += 64


cdef bint run_steps(Job *job, Code *code, Frame *frame) noexcept nogil:
    """False if a trial raised a flag that may be another step's, or a gap's."""
    cdef Step *step
    cdef View *views = frame.values
    cdef int position, i, flags, status, first, result
    cdef bint by_row, by_column
    cdef npy_intp rows, columns
    for position in range(code.step_count):
        step = &code.steps[position]
        if job.ahead:
            prefetch_part(job, frame, position)
        by_row = by_column = False
        for i in range(step.operand_count):
            by_row |= views[step.values[i]].row != 0
            by_column |= views[step.values[i]].column != 0
        by_column = by_column and step.kind != REDUCE
        for i in range(step.operand_count, step.operand_count + step.result_count):
            views[step.values[i]] = place(job, code, frame, step.values[i], by_row, by_column)
        rows = frame.rows if by_row else 1
        columns = frame.columns if by_column else 1
        first, result = step.values[0], step.values[step.operand_count]
        status = 0
        if step.kind == GENERATED:
            call_generated(code, frame, step, rows)
        elif step.kind == REDUCE:
            status = reduce_rows(step, views[first], views[result], rows, frame.columns)
        elif step.call.loop == NULL:
            copy_block(views[result], views[first], rows, columns, code.values[result].size)
            continue
        else:
            status = call_by_rows(job, code, frame, step, rows, columns)
        flags = take_flags() & job.watched  # after each step, since some loops clear them
        if status < 0:
            if frame.spans_gaps:
                return False
            word_or(&job.error, OUT_OF_RANGE if step.kind == CONVERT else LOOP_FAILED)
        if flags and not step.call.no_floatingpoint_errors:
            if step.kind == GENERATED or frame.spans_gaps:
                return False
            word_or(&job.flags[step.number], flags)
    return True


cdef bint try_through_gaps(Job *job, Frame *frame) noexcept nogil:
    """Takes the block's rows, and what lies between them, as one row. Only the rows are copied to the outputs."""
    cdef Frame spanned = frame[0]
    cdef View *view
    cdef int i
    spanned.rows, spanned.columns, spanned.spans_gaps = 1, (frame.rows - 1) * job.pitch + frame.columns, True
    if not run_steps(job, job.plain, &spanned):
        return False
    for i in range(job.output_count):
        view = &frame.values[job.outputs[i].value]
        view.row = view.column * job.pitch
    return True


cdef inline void copy_block(View to, View source, npy_intp rows, npy_intp columns, npy_intp size) noexcept nogil:
    if is_flat(&to, columns) and is_flat(&source, columns):
        copy_view(to, source, 1, rows * columns, size)
    else:
        copy_view(to, source, rows, columns, size)


cdef void run_block(Job *job, Scratch *scratch, Frame *frame, npy_intp block) noexcept nogil:
    cdef npy_intp index[MAX_AXES]
    cdef int i, last = job.axes - 1
    cdef Stream *stream
    cdef View view, packed
    index[last] = block % job.column_blocks * job.block_columns
    block //= job.column_blocks
    index[last - 1] = block % job.row_blocks * job.block_rows
    block //= job.row_blocks
    for i in range(last - 2, -1, -1):
        index[i] = block % job.shape[i]
        block //= job.shape[i]
    frame.rows = min(job.block_rows, job.shape[last - 1] - index[last - 1])
    frame.columns = min(job.block_columns, job.shape[last] - index[last])
    for i in range(job.output_count):
        frame.outputs[i] = locate(job, &job.outputs[i], index)

    if job.copying:
        for i in range(job.output_count):
            stream = job.outputs[i].final
            if stream != NULL:
                view = locate(job, stream, index)
                copy_block(view, frame.outputs[i], frame.rows, 1 if stream.per_row else frame.columns, stream.size)
        return

    for i in range(job.leaf_count):
        stream = &job.leaves[i]
        view = locate(job, stream, index)
        if stream.packed_slot >= 0:
            packed = dense(
                slot_of(job, frame, job.slot_count - MAX_OPERANDS - 1 - stream.packed_slot),
                stream.size, frame.columns, view.row != 0, view.column != 0,
            )
            copy_view(packed, view, frame.rows if view.row else 1, frame.columns if view.column else 1, stream.size)
            view = packed
        frame.values[stream.value] = view

    cdef bint is_done = False
    if scratch.plain_blocks > 0:
        scratch.plain_blocks -= 1
    elif job.fast != NULL or job.pitch:
        frame.is_trial = True
        is_done = run_steps(job, job.fast, frame) if job.fast != NULL else try_through_gaps(job, frame)
        scratch.plain_blocks = 0 if is_done else 4  # flags tend to come in stretches
    if not is_done:
        frame.is_trial = False
        run_steps(job, job.plain, frame)

    for i in range(job.output_count):
        stream = &job.outputs[i]
        view = frame.values[stream.value]
        if view.data != frame.outputs[i].data:
            copy_block(frame.outputs[i], view, frame.rows, 1 if stream.per_row else frame.columns, stream.size)


cdef void run_share(Job *job, Scratch *scratch, npy_intp share) noexcept nogil:
    cdef Frame frame
    cdef npy_intp block
    if scratch.capacity < job.scratch_bytes:
        free(scratch.memory)
        scratch.memory = <char *>malloc(job.scratch_bytes)
        scratch.capacity = job.scratch_bytes if scratch.memory != NULL else 0
        if scratch.memory == NULL:
            word_or(&job.error, OUT_OF_MEMORY)
            return
    frame.spans_gaps = False
    frame.values = <View *>scratch.memory
    frame.arguments = frame.values + job.plain.value_count
    frame.outputs = frame.arguments + job.plain.value_count
    frame.slots = <char *>((<uintptr_t>(frame.outputs + job.output_count) + 63) & ~<uintptr_t>63)
    cdef uint64_t own_mode = exchange_float_mode(job.float_mode)
    for block in range(share * job.blocks_per_share, min((share + 1) * job.blocks_per_share, job.blocks)):
        run_block(job, scratch, &frame, block)
    exchange_float_mode(own_mode)
