# An iterator whose position native code can read and set.

cdef enum:
    PLAIN, ENUMERATE, ZIP, STRICT_ZIP, REVERSED, PRODUCT

WALK_KINDS = ("plain", "enumerate", "zip", "strict zip", "reversed", "product")

cdef object ndarray = np.ndarray, ndindex = np.ndindex, product = itertools.product
cdef int64_t MAX_BOUND = 1 << 62  # of a range, so that no arithmetic on it overflows
cdef int64_t MAX_FACTOR = 1 << 24  # of a product


cdef inline bint read_int(object number, int64_t *word) except -1:
    cdef int overflow = 0
    if type(number) is not int:
        return False
    word[0] = PyLong_AsLongLongAndOverflow(number, &overflow)
    return not overflow


cdef bint read_range(object numbers, int64_t *words) except -1:
    """Its start, stop, step and length."""
    cdef int position
    if not (read_int(numbers.start, words) and read_int(numbers.stop, words + 1) and read_int(numbers.step, words + 2)):
        return False
    for position in range(3):
        if not -MAX_BOUND < words[position] < MAX_BOUND:
            return False
    words[3] = len(numbers)
    return True


cdef bint is_sequence(object item) except -1:
    kind = type(item)
    return kind is list or kind is tuple or (kind is ndarray and cnp.PyArray_NDIM(<cnp.ndarray>item) > 0)


@cython.final
cdef class Cursor:
    """It gives what the built-in iterator would, and raises nothing."""

    cdef readonly int kind
    cdef readonly tuple parts  # for PLAIN a sequence or a range, and else cursors, whose own indices are not used
    cdef int64_t start  # of `enumerate`, or the length of `reversed` or a product
    cdef int64_t index
    cdef int64_t numbers[4]
    cdef tuple call  # that it stands for, with its keyword
    cdef bint is_range
    cdef bint repeats  # whether to give a dummy first, for a turn that native code has begun

    def __iter__(self):
        return self

    def __next__(self):
        if self.repeats:
            self.repeats = False
            return None
        if self.index == INT64_MAX or not self.has(self.index):
            self.index = INT64_MAX
            raise StopIteration
        self.index += 1
        return self.item(self.index - 1)

    cdef int64_t length(self) except -1:
        """Of a plain one."""
        return self.numbers[3] if self.is_range else len(self.parts[0])

    cdef bint has(self, int64_t index) except -1:
        if self.kind == PLAIN:
            return index < self.length()
        if self.kind == PRODUCT:
            return index < self.start
        if self.kind == REVERSED:
            return index < self.start and (<Cursor>self.parts[0]).has(self.start - 1 - index)
        for part in self.parts:
            if not (<Cursor>part).has(index):
                return False
        return True

    cdef object item(self, int64_t index):
        if self.kind == PLAIN:
            if self.is_range:
                return self.numbers[0] + index * self.numbers[2]
            return PySequence_GetItem(self.parts[0], index)
        if self.kind == ENUMERATE:
            return self.start + index, (<Cursor>self.parts[0]).item(index)
        if self.kind == REVERSED:
            return (<Cursor>self.parts[0]).item(self.start - 1 - index)
        if self.kind == PRODUCT:
            return self.combination(index)
        if len(self.parts) == 2:
            return (<Cursor>self.parts[0]).item(index), (<Cursor>self.parts[1]).item(index)
        return tuple([(<Cursor>part).item(index) for part in self.parts])

    cdef tuple combination(self, int64_t index):
        cdef Py_ssize_t position
        cdef Cursor part
        cdef tuple items = PyTuple_New(len(self.parts))
        for position in range(len(self.parts) - 1, -1, -1):
            part = <Cursor>self.parts[position]
            item = part.item(index % part.length())
            Py_INCREF(item)
            PyTuple_SET_ITEM(items, position, item)
            index //= part.length()
        return items


cdef Cursor new_cursor(int kind, tuple parts, int64_t start):
    cdef Cursor cursor = Cursor.__new__(Cursor)
    cursor.kind, cursor.parts, cursor.start = kind, parts, start
    cursor.is_range = kind == PLAIN and type(parts[0]) is range
    return cursor if not cursor.is_range or read_range(parts[0], cursor.numbers) else None


cpdef object open_cursor(object iterable):
    """A cursor over it, or else itself."""
    if type(iterable) is range or is_sequence(iterable):
        return new_cursor(PLAIN, (iterable,), 0) or iterable
    return iterable


cdef Cursor open_product(tuple factors):
    """Of ranges and tuples alone, since ``product`` takes a copy of each."""
    cdef int64_t count = 1
    parts = tuple([open_cursor(factor) if type(factor) in (range, tuple) else None for factor in factors])
    for part in parts:
        if type(part) is not Cursor or (<Cursor>part).length() > MAX_FACTOR or count > MAX_FACTOR:
            return None
        count *= (<Cursor>part).length()
    return new_cursor(PRODUCT, parts, count) if parts else None


cdef Cursor open_indices(tuple shape):
    if len(shape) == 1 and type(shape[0]) is tuple:
        shape = shape[0]
    for length in shape:
        if type(length) is not int or length < 0:
            return None
    return open_product(tuple(map(range, shape)))


def open_call(list call, keyword):
    """A cursor in place of ``call[0](*call[1:])``, or None. The last argument goes by ``keyword``, if there is one.

    With ``"*"`` for that, the only argument is to be unpacked. After None the caller makes the call itself, so cursors
    among the arguments become what they stand for, wherever the function could tell.
    """
    cdef Cursor cursor = None
    function = call[0]
    if keyword != "*":
        cursor = cursor_for(function, tuple(call[1:]), keyword)
    elif type(call[1]) is tuple or type(call[1]) is list:
        cursor = cursor_for(function, tuple(call[1]), None)
    if cursor is not None:
        cursor.call = call, keyword
    elif function is not zip and function is not product:
        for position in range(2 if function is enumerate else 1, len(call)):
            call[position] = original_of(call[position])
    return cursor


cdef object original_of(object item):
    if type(item) is not Cursor:
        return item
    (function, *arguments), keyword = (<Cursor>item).call
    if keyword == "*":
        return function(*arguments[0])
    keywords = {keyword: arguments.pop()} if keyword else {}
    return function(*[original_of(argument) for argument in arguments], **keywords)


cdef Cursor cursor_for(object function, tuple arguments, object keyword):
    cdef int64_t start = 0
    cdef int kind
    cdef Cursor first
    last = arguments[len(arguments) - 1] if arguments else None
    if function is product and keyword == "repeat":
        return open_product(arguments[:len(arguments) - 1] * last) if type(last) is int and 0 < last <= 8 else None
    if function is product and keyword is None:
        return open_product(arguments)
    if function is ndindex and keyword is None:
        return open_indices(arguments)
    if function is enumerate and keyword in (None, "start") and len(arguments) in (2, 1 + (keyword is not None)):
        if len(arguments) == 2 and not (read_int(arguments[1], &start) and -MAX_BOUND < start < MAX_BOUND):
            return None
        kind, arguments = ENUMERATE, arguments[:1]
    elif function is zip and (keyword is None or (keyword == "strict" and type(last) is bool)):
        kind = STRICT_ZIP if keyword and last else ZIP
        arguments = arguments[:len(arguments) - 1] if keyword else arguments
    elif function is reversed and len(arguments) == 1 and keyword is None and type(arguments[0]) is not Cursor:
        kind = REVERSED
    else:
        return None
    parts = tuple([open_cursor(argument) for argument in arguments])
    for part in parts:
        if type(part) is not Cursor or (<Cursor>part).index:
            return None
    if not parts:
        return None
    first = parts[0]
    if kind == REVERSED:
        start = first.length()
    elif kind == STRICT_ZIP:  # only where its check cannot fail later
        for part in parts:
            if (<Cursor>part).kind != PLAIN or type((<Cursor>part).parts[0]) is list:
                return None
            if (<Cursor>part).length() != first.length():
                return None
    return new_cursor(kind, parts, start)
