# Reads a run's arrays and scalars into streams, and refuses what cannot keep NumPy's bits.


cdef bint store_number(object number, Value *value, char *target) except -1:
    """False unless every NumPy function converts this Python number alike, and in silence."""
    cdef double real
    cdef int64_t whole
    cdef int overflow = 0, bits = 8 * value.size
    cdef char *data[2]
    cdef npy_intp one = 1
    data[1] = target
    if type(number) is float:
        real = number
        if value.type == FLOAT32 and not fits_float32(real):
            return False
        data[0] = <char *>&real
        cast_loop(FLOAT64, value.type)(NULL, data, &one, &one, NULL)
        return True
    whole = PyLong_AsLongLongAndOverflow(number, &overflow)
    if overflow or (whole < 0 and value.must_not_be_negative):
        return False
    if value.type == BOOL or value.type >= FLOAT32:
        if not -(<int64_t>1 << 53) <= whole <= <int64_t>1 << 53:
            return False
    elif value.type > INT64:
        if whole < 0 or (bits < 64 and whole >> bits):
            return False
    elif whole >> (bits - 1) != 0 and whole >> (bits - 1) != -1:
        return False
    data[0] = <char *>&whole
    cast_loop(INT64, value.type)(NULL, data, &one, &one, NULL)
    return True


cdef inline bint has_dtype(cnp.ndarray array, object dtype) except -1:
    return <void *>cnp.PyArray_DESCR(array) == <void *>dtype or array.descr == dtype


cdef bint is_writable(Stream *stream, npy_intp *shape, int axes) noexcept:
    """Whether each stride steps over all that the smaller ones reach."""
    cdef int axis, other
    cdef npy_intp extent
    for axis in range(axes - stream.per_row):
        if shape[axis] > 1:
            extent = stream.size
            for other in range(axes):
                if other != axis and stream.strides[other] <= stream.strides[axis]:
                    extent += stream.strides[other] * (shape[other] - 1)
            if stream.strides[axis] < extent:
                return False
    return True


cdef bint is_row_major(Stream *stream, int axes) noexcept:
    cdef int axis
    cdef npy_intp outer = 0
    for axis in range(axes):
        if stream.strides[axis]:
            if outer and outer <= stream.strides[axis]:
                return False
            outer = stream.strides[axis]
    return True


cdef bint bounds_meet(Stream *a, Stream *b, npy_intp *shape, int axes) noexcept:
    cdef char *a_end = a.data + a.size
    cdef char *b_end = b.data + b.size
    cdef int axis
    for axis in range(axes):
        a_end += a.strides[axis] * (shape[axis] - 1)
        b_end += b.strides[axis] * (shape[axis] - 1)
    return a.data < b_end and b.data < a_end


cdef bint coincide(Stream *a, Stream *b, int axes) noexcept:
    cdef int axis
    for axis in range(axes):
        if a.strides[axis] != b.strides[axis]:
            return False
    return a.data == b.data and a.size == b.size


cdef bint describe(Stream *stream, cnp.ndarray array, int first_axis) noexcept:
    """False for a negative stride."""
    cdef int axis
    stream.data = cnp.PyArray_BYTES(array)
    stream.aligned = cnp.PyArray_ISALIGNED(array)
    for axis in range(cnp.PyArray_NDIM(array)):
        if cnp.PyArray_DIM(array, axis) > 1:
            if cnp.PyArray_STRIDE(array, axis) < 0:
                return False
            stream.strides[first_axis + axis] = cnp.PyArray_STRIDE(array, axis)
    return True


cdef bint read_leaves(Job *job, Kernel kernel, tuple domain, tuple inputs) except -1:
    cdef Stream *stream
    cdef Value *value
    cdef Step *step
    cdef cnp.ndarray array
    cdef int i, axis, source, first_axis
    for i in range(job.leaf_count):
        stream = &job.leaves[i]
        stream.value = kernel.leaf_values[i]
        value = &job.plain.values[stream.value]
        stream.size, stream.data, stream.aligned = value.size, <char *>&stream.scalar, True
        source = kernel.sources[i]
        if source < 0:
            number = kernel.constants[i]
            store_number(number if source == CONSTANT else job.shape[job.axes - 1] - number, value, stream.data)
            continue
        given, declared = inputs[source], kernel.input_types[source]
        if declared is float or declared is int:
            if type(given) is not declared:
                raise TypeError(f"input {source} is not of type {declared}")
            if not store_number(given, value, stream.data):
                return False
            continue
        if not cnp.PyArray_Check(given) and (cnp.PyArray_CheckScalar(given) or type(given) is bool):
            given = cnp.PyArray_FROM_O(given)
        if not cnp.PyArray_Check(given) or not has_dtype(<cnp.ndarray>given, declared):
            raise TypeError(f"input {source} is not of type {declared}")
        array = <cnp.ndarray>given
        first_axis = job.axes - cnp.PyArray_NDIM(array)
        for axis in range(cnp.PyArray_NDIM(array)):
            if first_axis < 0 or cnp.PyArray_DIM(array, axis) not in (1, job.shape[first_axis + axis]):
                raise ValueError(f"input {source} does not broadcast to {domain}")
        if value.must_be_scalar and cnp.PyArray_NDIM(array):
            return False
        if cnp.PyArray_SIZE(array) == 1:
            memcpy(stream.data, cnp.PyArray_BYTES(array), value.size)
        elif not describe(stream, array, first_axis):
            return False
        else:
            job.varies[stream.value] = stream.strides[job.axes - 1] != 0
    for i in range(job.plain.step_count):
        step = &job.plain.steps[i]
        if step.kind != REDUCE:
            for source in range(step.operand_count):
                job.varies[step.values[step.operand_count]] |= job.varies[step.values[source]]
    return True


cdef bint read_outputs(Job *job, Kernel kernel, tuple domain, tuple outputs) except -1:
    cdef Stream *stream
    cdef cnp.ndarray array
    cdef int i, other, axis, axes
    cdef bint fits
    for i in range(job.output_count):
        stream = &job.outputs[i]
        stream.value = kernel.output_values[i]
        stream.size = job.plain.values[stream.value].size
        dtype = kernel.dtypes[stream.value]
        if not cnp.PyArray_Check(outputs[i]) or not has_dtype(<cnp.ndarray>outputs[i], dtype):
            raise TypeError(f"output {i} is not an array of {dtype}")
        array = <cnp.ndarray>outputs[i]
        axes = cnp.PyArray_NDIM(array)
        stream.per_row = axes == job.axes - 1
        fits = stream.per_row or axes == job.axes
        for axis in range(axes if fits else 0):
            if cnp.PyArray_DIM(array, axis) != job.shape[axis]:
                stream.per_row = True
                fits = fits and axis == job.axes - 1 and cnp.PyArray_DIM(array, axis) == 1
        if not fits:
            raise ValueError(f"output {i} has neither the shape {domain} nor one element for each row")
        if stream.per_row and job.varies[stream.value]:
            raise ValueError(f"output {i} has one element for each row, but its register has more")
        if not (cnp.PyArray_ISWRITEABLE(array) and describe(stream, array, 0)):
            return False
        if not is_writable(stream, job.shape, job.axes):
            return False
        for other in range(i):
            if bounds_meet(stream, &job.outputs[other], job.shape, job.axes):
                if may_share_memory(array, outputs[other], OVERLAP_WORK):
                    return False
    return True


cdef bint reduces_alike(Job *job) noexcept:
    """Whether NumPy too would reduce one whole row at a time."""
    cdef Stream *stream
    cdef int i, axis
    for i in range(job.plain.value_count):
        if job.plain.values[i].is_reduced and not job.varies[i]:
            return False
    for i in range(job.leaf_count):
        stream = &job.leaves[i]
        if not is_row_major(stream, job.axes):
            return False
        if job.plain.values[stream.value].is_reduced:
            if not stream.aligned or stream.strides[job.axes - 1] != stream.size:
                return False
            for axis in range(job.axes):
                if job.shape[axis] > 1 and not stream.strides[axis]:
                    return False
    return True


cdef int settle_overlap(Job *job, Kernel kernel, tuple inputs, tuple outputs, list temporaries) except -1:
    """An output that overlaps an input at another offset is computed into a temporary."""
    cdef Stream *output
    cdef Stream *leaf
    cdef cnp.ndarray target, temporary
    cdef int i, j
    cdef bint still_read
    for i in range(job.plain.value_count):
        job.direct[i] = -1
    for i in range(job.output_count):
        output = &job.outputs[i]
        still_read = False
        for j in range(job.leaf_count):
            leaf = &job.leaves[j]
            if not bounds_meet(output, leaf, job.shape, job.axes):
                continue
            if coincide(output, leaf, job.axes):
                output.in_place = True
                still_read |= job.plain.values[leaf.value].last_read_at > job.plain.values[output.value].written_at
            elif may_share_memory(outputs[i], inputs[kernel.sources[j]], OVERLAP_WORK):
                target = <cnp.ndarray>outputs[i]
                temporary = cnp.PyArray_EMPTY(
                    cnp.PyArray_NDIM(target), cnp.PyArray_DIMS(target), cnp.PyArray_TYPE(target), 0
                )
                temporaries.append(temporary)
                job.temporaries += 1
                output.final = output + job.output_count
                output.final.size, output.final.per_row = output.size, output.per_row
                describe(output.final, target, 0)
                describe(output, temporary, 0)
                output.in_place = still_read = False
                break
        if output.aligned and not output.per_row and not still_read:
            job.direct[output.value] = i
    return 0
