# What generated code calls. Each gives 0 if the statement must be left to Python.

cdef struct View:
    char *data
    int64_t axes
    int64_t size  # of an element
    int64_t shape[MAX_AXES]
    int64_t strides[MAX_AXES]

cdef enum:
    DIVIDE = 1
    OVERFLOW = 2
    INVALID = 8
    BUFFER_SIZE = 8192  # NumPy's default, in elements


cdef int64_t has_no_flags(Run *run) noexcept nogil:
    return not take_flags() & ~run.ignored


cdef int64_t ignores(Run *run, int64_t flag) noexcept nogil:
    return run.ignored & flag


cdef int64_t is_quiet(Run *run, double result, double a, double b) noexcept nogil:
    """Whether NumPy would give this result of one exact operation, which is not finite, in silence."""
    cdef uint64_t bits[2]
    memcpy(bits, &a, 8)
    memcpy(bits + 1, &b, 8)
    if (math.isnan(a) and not bits[0] >> 51 & 1) or (math.isnan(b) and not bits[1] >> 51 & 1):  # a signalling one
        return run.ignored & INVALID
    if math.isnan(result) and not math.isnan(a) and not math.isnan(b):
        return run.ignored & INVALID
    if math.isfinite(a) and math.isfinite(b):
        return run.ignored & (DIVIDE if b == 0 else OVERFLOW)
    return True


cdef int64_t is_quiet32(Run *run, float result, float a, float b) noexcept nogil:
    cdef uint32_t bits[2]
    memcpy(bits, &a, 4)
    memcpy(bits + 1, &b, 4)
    if (math.isnan(a) and not bits[0] >> 22 & 1) or (math.isnan(b) and not bits[1] >> 22 & 1):
        return run.ignored & INVALID
    return is_quiet(run, result, a, b)


cdef int64_t call_loop(Run *run, CallInfo *call, char **data, npy_intp *lengths, npy_intp *strides) noexcept nogil:
    # Some loops move the pointers that they are given, and not all clear the flags of earlier code.
    cdef char *pointers[4]
    cdef int attempt
    for attempt in range(2):
        memcpy(pointers, data, sizeof(pointers))
        if call.loop(call.context, pointers, lengths, strides, call.auxdata) < 0:
            return False
        if has_no_flags(run):
            return True
    return False


cdef int64_t call_lapack(Run *run, CallInfo *call, char **data, npy_intp *lengths, npy_intp *strides) noexcept nogil:
    """It says that it failed by a flag, which numpy.linalg does not let the user ignore."""
    take_flags()
    return call.loop(call.context, data, lengths, strides, call.auxdata) >= 0 and not take_flags() & ~4


cdef inline int64_t count_of(View *view) noexcept nogil:
    cdef int64_t axis, count = 1
    for axis in range(view.axes):
        count *= view.shape[axis]
    return count


cdef bint is_contiguous(View *view, bint is_fortran) noexcept nogil:
    cdef int64_t position, axis, expected = view.size
    for position in range(view.axes):
        axis = position if is_fortran else view.axes - 1 - position
        if view.shape[axis] != 1 and view.strides[axis] != expected:
            return False
        expected *= view.shape[axis]
    return True


cdef bint has_strides_of(View *view, View *other) noexcept nogil:
    cdef int64_t axis
    for axis in range(view.axes):
        if view.shape[axis] != 1 and view.strides[axis] != other.strides[axis]:
            return False
    return True


cdef inline void copy_strided(
    char *to, int64_t step, char *source, int64_t source_step, int64_t count, int64_t size
) noexcept nogil:
    """With a constant ``size`` each copy is one move. Four to a turn keep the loop's own work from leading."""
    while count >= 4:
        memcpy(to, source, size)
        memcpy(to + step, source + source_step, size)
        memcpy(to + 2 * step, source + 2 * source_step, size)
        memcpy(to + 3 * step, source + 3 * source_step, size)
        to, source, count = to + 4 * step, source + 4 * source_step, count - 4
    while count > 0:
        memcpy(to, source, size)
        to, source, count = to + step, source + source_step, count - 1


cdef void copy_axes(View *to, char *target, View *view, char *source, int64_t axis) noexcept nogil:
    cdef int64_t index, count = to.shape[axis], step = to.strides[axis], source_step = view.strides[axis]
    if axis + 1 < to.axes:
        for index in range(count):
            copy_axes(to, target + index * step, view, source + index * source_step, axis + 1)
    elif step == to.size == source_step:
        memcpy(target, source, count * step)
    elif to.size == 8:
        copy_strided(target, step, source, source_step, count, 8)
    elif to.size == 4:
        copy_strided(target, step, source, source_step, count, 4)
    elif to.size == 16:
        copy_strided(target, step, source, source_step, count, 16)
    else:
        copy_strided(target, step, source, source_step, count, to.size)


cdef bint remember_axes(Run *run, View *view, char *data, int64_t axis) noexcept nogil:
    cdef int64_t index
    if axis == view.axes:
        return remember(run, data, view.size)
    for index in range(view.shape[axis]):
        if not remember_axes(run, view, data + index * view.strides[axis], axis + 1):
            return False
    return True


cdef inline void find_ends(View *view, char **low, char **high) noexcept nogil:
    cdef int64_t axis, span
    low[0], high[0] = view.data, view.data + view.size
    for axis in range(view.axes):
        span = view.strides[axis] * (view.shape[axis] - 1)
        if span < 0:
            low[0] += span
        else:
            high[0] += span


cdef bint pack(View *view, View *model) noexcept nogil:
    """Replaces it with a copy that the caller frees: in the layout of a contiguous ``model``, or else in C order."""
    cdef View copy = view[0]
    cdef int64_t axis, stride = view.size
    copy.data = <char *>malloc(count_of(view) * view.size)
    if copy.data == NULL:
        return False
    for axis in range(view.axes - 1, -1, -1):
        copy.strides[axis] = stride if model == NULL else model.strides[axis] // model.size * view.size
        stride *= view.shape[axis]
    copy_axes(&copy, copy.data, view, view.data, 0)
    view[0] = copy
    return True


cdef int64_t store(Run *run, View *target, View *source, int64_t is_logged) noexcept nogil:
    """``source`` has the target's shape and dtype."""
    cdef char *ends[4]
    cdef int64_t count = count_of(target)
    if count == 0:
        return True
    if count * target.size > MAX_ARRAY_BYTES or (is_logged and not remember_axes(run, target, target.data, 0)):
        return False
    find_ends(target, &ends[0], &ends[1])
    find_ends(source, &ends[2], &ends[3])
    if ends[1] <= ends[2] or ends[3] <= ends[0]:
        copy_axes(target, target.data, source, source.data, 0)
        return True
    # NumPy makes no copy of such a vector, so it reads some of what it has just written.
    if (target.axes == 1 and not has_strides_of(target, source)) or not pack(source, NULL):
        return False
    copy_axes(target, target.data, source, source.data, 0)
    free(source.data)
    return True


cdef int64_t apply(Run *run, CallInfo *call, View *views, int64_t operands) noexcept nogil:
    """An elementwise loop. The result, which is contiguous, comes after the operands, and all have its shape."""
    cdef View *result = views + operands
    cdef View *view
    cdef char *data[4]
    cdef npy_intp strides[4]
    cdef npy_intp length = count_of(result)
    cdef int64_t position, axis, spread, packed = 0
    cdef bint is_done = True
    if length == 0:
        return True
    for position in range(operands + 1):
        view, spread = views + position, 0
        for axis in range(view.axes):
            spread |= view.strides[axis]
        if spread < 0:  # which takes other paths through some loops, with other bits
            is_done = False
        elif view.axes == 1:
            strides[position] = spread
        elif spread == 0:
            strides[position] = 0
        else:
            strides[position] = view.size
            if not (is_contiguous(view, False) if is_contiguous(result, False) else is_contiguous(view, True)):
                if pack(view, result):
                    packed |= 1 << position
                else:
                    is_done = False
        data[position] = view.data
    is_done = is_done and call_loop(run, call, data, &length, strides)
    for position in range(operands):
        if packed >> position & 1:
            free(views[position].data)
    return is_done


cdef int64_t reduce(Run *run, CallInfo *call, View *view, int64_t axis, char *result, char *identity) noexcept nogil:
    """In NumPy's order, over one axis or with -1 over all. Without an identity it starts from the first element."""
    cdef int64_t is_done
    if view.axes != 2 or is_contiguous(view, False):
        return reduce_in_order(run, call, view, axis, result, identity)
    if view.strides[0] < view.strides[1]:  # NumPy goes through memory in order
        view.shape[0], view.shape[1] = view.shape[1], view.shape[0]
        view.strides[0], view.strides[1] = view.strides[1], view.strides[0]
        axis = axis if axis < 0 else 1 - axis
    if is_contiguous(view, False):
        return reduce_in_order(run, call, view, axis, result, identity)
    # It copies a window to its buffer, and reduces that in one go.
    if axis >= 0 or min(view.shape[0], view.shape[1]) < 2 or not view.strides[0] > view.strides[1] > 0:
        return False
    if count_of(view) > BUFFER_SIZE or view.strides[0] == view.shape[1] * view.strides[1] or not pack(view, NULL):
        return False
    is_done = reduce_in_order(run, call, view, axis, result, identity)
    free(view.data)
    return is_done


cdef int64_t reduce_in_order(
    Run *run, CallInfo *call, View *view, int64_t axis, char *result, char *identity
) noexcept nogil:
    cdef int64_t position, row, outer = 1, inner = 1, size = view.size, step = view.size, length = count_of(view)
    cdef int64_t first = identity == NULL
    cdef npy_intp count
    cdef npy_intp strides[3]
    cdef char *data[3]
    cdef char *source
    if view.axes == 1:
        step = view.strides[0]
    elif not is_contiguous(view, False) and (axis >= 0 or not is_contiguous(view, True)):
        return False
    if length * size > 16 * MAX_ARRAY_BYTES or step <= 0 or (length == 0 and (first or axis >= 0)):
        return False
    if axis >= 0:
        length = view.shape[axis]
        for position in range(axis + 1, view.axes):
            inner *= view.shape[position]
        outer = count_of(view) // (length * inner)
    take_flags()
    for position in range(outer):
        source = view.data + position * length * inner * step
        for row in range(inner):
            copy_element(result + row * size, source + row * size if first else identity, size)
        for row in range(first, min(length, first + 1) if inner == 1 else length):
            data[0], data[1], data[2] = result, source + row * inner * step, result
            count = length - first if inner == 1 else inner
            strides[0] = 0 if inner == 1 else size
            strides[1], strides[2] = step, strides[0]
            if call.loop(call.context, data, &count, strides, call.auxdata) < 0 or not has_no_flags(run):
                return False
        result += inner * size
    return True


cdef int64_t multiply_matrices(Run *run, CallInfo *call, View *views, int64_t is_dot) noexcept nogil:
    """Two operands and the result. ``np.dot`` is ``@`` on copies of the operands that BLAS could not take."""
    cdef View *a = views
    cdef View *b = views + 1
    cdef View *view
    cdef View model
    cdef int64_t position, axis, packed = 0
    cdef bint is_bad, is_done = True
    cdef npy_intp lengths[4]
    cdef npy_intp strides[9]
    cdef char *data[4]
    lengths[0], lengths[1], lengths[2] = 1, a.shape[0] if a.axes == 2 else 1, b.shape[0]
    lengths[3] = b.shape[1] if b.axes == 2 else 1
    if lengths[1] == 0 or lengths[3] == 0:
        return True
    if <double>lengths[1] * lengths[2] * lengths[3] > 1 << 20:  # it would keep a poll waiting
        return False
    for position in range(2 if is_dot and lengths[2] else 0):
        view = views + position
        is_bad = view.axes == 2 and not is_contiguous(view, False) and not is_contiguous(view, True)
        for axis in range(view.axes):
            is_bad |= view.strides[axis] < 0 or view.strides[axis] % view.size != 0
            is_bad |= view.strides[axis] == 0 and view.shape[axis] > 1
        if is_bad:
            model = view[0]
            model.strides[0], model.strides[1] = view.size, view.size * view.shape[0]
            if pack(view, &model if is_contiguous(view, True) and not is_contiguous(view, False) else NULL):
                packed |= 1 << position
            else:
                is_done = False
    memset(strides, 0, sizeof(strides))
    strides[4], strides[5] = a.strides[a.axes - 1], b.strides[0]
    if a.axes == 2:
        strides[3], strides[7] = a.strides[0], views[2].strides[0]
    if b.axes == 2:
        strides[6], strides[8] = b.strides[1], views[2].strides[a.axes - 1]
    data[0], data[1], data[2] = a.data, b.data, views[2].data
    is_done = is_done and call_loop(run, call, data, lengths, strides)
    for position in range(2):
        if packed >> position & 1:
            free(views[position].data)
    return is_done


cdef int64_t integer_power(int64_t base, int64_t exponent, int64_t *result) noexcept nogil:
    if exponent < 0 or (base != 0 and exponent * math.log2(math.fabs(<double>base)) > 62.5):
        return False
    result[0] = 1
    while exponent:
        if exponent & 1:
            result[0] *= base
        exponent >>= 1
        if exponent:
            base *= base
    return True


cdef extern from "<math.h>" nogil:
    float powf(float, float)
    float hypotf(float, float)


ADDRESSES = {
    "new_array": <uintptr_t>new_array, "new_list": <uintptr_t>new_list, "append_item": <uintptr_t>append_item,
    "set_item": <uintptr_t>set_item, "remember": <uintptr_t>remember, "has_no_flags": <uintptr_t>has_no_flags,
    "ignores": <uintptr_t>ignores, "is_quiet": <uintptr_t>is_quiet, "call_loop": <uintptr_t>call_loop,
    "call_lapack": <uintptr_t>call_lapack, "store": <uintptr_t>store, "apply": <uintptr_t>apply,
    "reduce": <uintptr_t>reduce, "multiply_matrices": <uintptr_t>multiply_matrices,
    "integer_power": <uintptr_t>integer_power, "is_quiet32": <uintptr_t>is_quiet32, "poll": <uintptr_t>poll,
    # The C library's, which Python's `math` and NumPy's scalars call too.
    "pow": <uintptr_t>math.pow, "powf": <uintptr_t>powf, "hypot": <uintptr_t>math.hypot, "hypotf": <uintptr_t>hypotf,
    "exp": <uintptr_t>math.exp, "expm1": <uintptr_t>math.expm1, "exp2": <uintptr_t>math.exp2,
    "log": <uintptr_t>math.log, "log2": <uintptr_t>math.log2, "log10": <uintptr_t>math.log10,
    "log1p": <uintptr_t>math.log1p, "sin": <uintptr_t>math.sin, "cos": <uintptr_t>math.cos, "tan": <uintptr_t>math.tan,
    "asin": <uintptr_t>math.asin, "acos": <uintptr_t>math.acos, "atan": <uintptr_t>math.atan,
    "atan2": <uintptr_t>math.atan2, "sinh": <uintptr_t>math.sinh, "cosh": <uintptr_t>math.cosh,
    "tanh": <uintptr_t>math.tanh, "asinh": <uintptr_t>math.asinh, "acosh": <uintptr_t>math.acosh,
    "atanh": <uintptr_t>math.atanh, "erf": <uintptr_t>math.erf, "erfc": <uintptr_t>math.erfc,
    "cbrt": <uintptr_t>math.cbrt, "fmod": <uintptr_t>math.fmod,
}
BUFFER_ELEMENTS = BUFFER_SIZE
VIEW_WORDS, MOST_AXES, MOST_ARRAY_BYTES, ITEM_WORDS = sizeof(View) // 8, MAX_AXES, MAX_ARRAY_BYTES, INLINE_WORDS


def call_on_each(capsule, list arrays, npy_intp result_stride):
    """Calls a loop once for each element of contiguous vectors, of which the last takes the results."""
    cdef CallInfo *call = <CallInfo *>PyCapsule_GetPointer(capsule, CALL_INFO_NAME)
    cdef char *data[4]
    cdef npy_intp strides[4]
    cdef npy_intp index, position, one = 1
    for index in range(len(arrays[0])):
        for position, array in enumerate(arrays):
            data[position], strides[position] = cnp.PyArray_BYTES(array) + index * cnp.PyArray_ITEMSIZE(array), 0
        strides[len(arrays) - 1] = result_stride
        call.loop(call.context, data, &one, strides, call.auxdata)


def address_of_loop(capsule):
    return <uintptr_t>PyCapsule_GetPointer(capsule, CALL_INFO_NAME)
