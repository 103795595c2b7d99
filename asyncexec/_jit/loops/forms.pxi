# Reading Python's objects into words of the frame, and making objects of such words.

cdef enum:
    ANY, ABSENT, CONSTANT, OBJECT, NUMBER, ARRAY, TUPLE, RANGE, LIST, WALK

FORM_KINDS = ("any", "absent", "constant", "object", "number", "array", "tuple", "range", "list", "walk")

cdef enum:
    ARGUMENT, GLOBALS, BUILTINS, CELL, CONTENTS, ITEM, ATTRIBUTE, METHOD, NAMESPACE, CODE, DEFAULT, FUNCTION, SELF, WRAPPED

LOADS = (
    "argument", "globals", "builtins", "cell", "contents", "item", "attribute", "method", "namespace", "code",
    "default", "function", "self", "wrapped",
)
cdef enum:
    MAX_TUPLE = 32

MISSING = object()
cdef object missing = MISSING
cdef object handler = PyCapsule_New(malloc_handler(), "mem_handler", NULL)


cpdef object load(int operation, object owner, object key, bint is_written=False):
    """One step from an object to another, or MISSING if it could run the user's code. The owner's type is checked."""
    cdef PyObject *found
    if operation == ITEM:
        return (<dict>owner).get(key, missing) if type(owner) is dict else missing
    if operation == ATTRIBUTE or operation == METHOD:
        found = plain_attribute(owner, key, operation == METHOD, is_written)
        if found == NULL:
            return missing
        value = <object>found
        Py_XDECREF(found)
        return value
    if operation == ARGUMENT:
        return (<tuple>owner)[<Py_ssize_t>key]
    if operation == GLOBALS:
        return owner.__globals__
    if operation == CODE:
        return owner.__code__
    if operation == NAMESPACE:
        return owner.__dict__
    if operation == BUILTINS:
        return owner.__builtins__
    if operation == CELL:
        return owner.__closure__[key]
    if operation == CONTENTS:
        try:
            return owner.cell_contents
        except ValueError:
            return missing
    if operation == DEFAULT:  # by name, or by position from the end
        if type(key) is str:
            return (owner.__kwdefaults__ or {}).get(key, missing)
        defaults = owner.__defaults__ or ()
        return defaults[len(defaults) + key] if len(defaults) + key >= 0 else missing
    if operation == WRAPPED:
        return owner.__wrapped__
    return owner.__func__ if operation == FUNCTION else owner.__self__


cdef int put(int operation, object owner, object key, object value) except -1:
    if operation == ITEM:
        owner[key] = value
    elif operation == CONTENTS:
        owner.cell_contents = value
    else:
        PyObject_GenericSetAttr(owner, key, value)
    return 0


cpdef bint is_native(object item) except -1:
    """Of the types that native code knows, whether it can hold this instance."""
    cdef int64_t words[4]
    cdef int typenum
    kind = type(item)
    if kind is ndarray:
        typenum = cnp.PyArray_TYPE(<cnp.ndarray>item)
        if typenum > cnp.NPY_CDOUBLE or typenum == cnp.NPY_LONGDOUBLE:
            return False
        return 0 < cnp.PyArray_NDIM(<cnp.ndarray>item) <= MAX_AXES and is_ordinary(<cnp.ndarray>item)
    if kind is int:
        return read_int(item, words)
    if kind is range:
        return read_range(item, words)
    return kind is tuple and len(<tuple>item) <= MAX_TUPLE


@cython.final
cdef class Form:
    """A type of native code's, as it lies in ``width`` words."""

    cdef int kind, width, typenum, axes, flag, index
    cdef object value
    cdef cnp.dtype dtype
    cdef public tuple parts

    def __init__(self, kind, width=0, value=None, dtype=None, axes=0, flag=0, index=-1, parts=()):
        """``value`` is a number's class, a constant, or a weak reference to an object's class or to a code object.

        ``flag`` says that an array is writable, that a list is read, or which kind of walk it is. ``index`` is an
        object's place among the run's objects. A list's parts are pairs of a tag and a form.
        """
        self.kind, self.width, self.value, self.dtype = FORM_KINDS.index(kind), width, value, dtype
        self.axes, self.flag, self.index, self.parts = axes, flag, index, tuple(parts)
        self.typenum = -1 if dtype is None else dtype.num


@cython.no_gc
cdef class Memory:
    """The frame and the blocks of one run."""

    cdef Run run
    cdef list objects  # what the steps of an entry have loaded
    cdef tuple tag_forms
    cdef dict lists  # the address of a block, by the id of its list
    cdef dict views  # so that variables with one view get one object
    cdef int64_t effort  # of reading and making objects

    def __dealloc__(self):
        free_blocks(&self.run.blocks)
        free_blocks(&self.run.dead)
        free_blocks(&self.run.spare)
        free(self.run.log)
        free(self.run.frame)

    cdef Block *block_for(self, int kind, object item) except NULL:
        cdef Block *block = new_block(&self.run, kind, 0)
        if block == NULL:
            raise MemoryError
        self.effort += 3
        Py_INCREF(item)
        block.object = <PyObject *>item
        return block

    cdef bint read(self, Form form, object item, int64_t *words) except -1:
        """False if it is of another type."""
        cdef cnp.ndarray array
        cdef Form part
        cdef float pair[2]
        cdef int position
        self.effort += 1
        if form.kind == NUMBER:
            if type(item) is not form.value:
                return False
            if form.dtype is None:
                return self.read_python_number(item, words)
            if form.typenum == cnp.NPY_CFLOAT:
                cnp.PyArray_ScalarAsCtype(item, pair)
                memcpy(words, pair, 4)
                memcpy(words + 1, pair + 1, 4)
            else:
                cnp.PyArray_ScalarAsCtype(item, words)
            return True
        if form.kind == ARRAY:
            if type(item) is not ndarray:
                return False
            array = <cnp.ndarray>item
            if cnp.PyArray_TYPE(array) != form.typenum or cnp.PyArray_NDIM(array) != form.axes:
                return False
            if cnp.PyArray_ISWRITEABLE(array) != form.flag or not is_ordinary(array):
                return False
            words[0], words[1] = <int64_t>self.block_for(ARRAY_BLOCK, item), True
            words[2] = <int64_t>cnp.PyArray_DATA(array)
            for position in range(form.axes):
                words[3 + position] = cnp.PyArray_DIM(array, position)
                words[3 + form.axes + position] = cnp.PyArray_STRIDE(array, position)
            return True
        if form.kind == OBJECT:
            self.objects[form.index] = item
            return type(item) is form.value() and not is_native(item)
        if form.kind == CONSTANT:
            return item is form.value or (type(item) is str is type(form.value) and item == form.value)
        if form.kind == RANGE:
            return type(item) is range and read_range(item, words)
        if form.kind == LIST:
            return type(item) is list and self.read_list(form, item, words)
        if form.kind == WALK:
            if type(item) is not Cursor or (<Cursor>item).kind != form.flag:
                return False
            words[0], item = (<Cursor>item).start, (<Cursor>item).parts
            words += 1
        elif form.kind != TUPLE:
            if form.kind == ABSENT:
                return item is missing
            return item is not missing and (form.value is None or item is form.value())
        if type(item) is not tuple or len(<tuple>item) != len(form.parts):
            return False
        for position in range(len(form.parts)):
            part = <Form>form.parts[position]
            if not self.read(part, (<tuple>item)[position], words):
                return False
            words += part.width
        return True

    cdef bint read_python_number(self, object number, int64_t *words) except -1:
        if type(number) is float:
            (<double *>words)[0] = <double>number
        elif type(number) is bool:
            (<char *>words)[0] = number is True
        elif type(number) is complex:
            (<double *>words)[0], (<double *>words)[1] = number.real, number.imag
        else:
            return read_int(number, words)
        return True

    cdef bint read_list(self, Form form, list items, int64_t *words) except -1:
        cdef Block *block
        cdef Item *slot
        cdef int64_t index
        cdef int64_t value[64]
        if self.lists is None:
            self.lists = {}
        address = self.lists.get(<uintptr_t><PyObject *>items)
        if address is None:
            block = self.block_for(LIST_BLOCK, items)
            block.skipped = len(items)
            self.lists[<uintptr_t><PyObject *>items] = <uintptr_t>block
        else:
            block = <Block *><uintptr_t>address
        words[0] = <int64_t>block
        if not form.flag or block.seen != NULL:
            return True
        seen = items[:]
        self.effort += 15 + len(seen)
        if not reserve(&self.run, block, (len(seen) + 4) * sizeof(Item)):
            raise MemoryError
        Py_INCREF(seen)
        block.seen, block.skipped = <PyObject *>seen, 0
        for index in range(len(seen)):
            slot = <Item *>block.data + index
            slot.tag, slot.is_dirty = -1, False
            block.length = block.flushed = index + 1
            for tag, part in form.parts:
                if self.read(part, seen[index], value):
                    if not fill_item(&self.run, slot, tag, value):
                        raise MemoryError
                    break
        return True

    cdef object make(self, Form form, int64_t *words):
        cdef Form part
        cdef float pair[2]
        cdef int64_t start = 0
        self.effort += 2
        if form.kind == NUMBER:
            if form.typenum == cnp.NPY_CFLOAT:
                memcpy(pair, words, 4)
                memcpy(pair + 1, words + 1, 4)
                return PyArray_Scalar(pair, form.dtype, NULL)
            if form.dtype is not None:
                return PyArray_Scalar(words, form.dtype, NULL)
            if form.value is int:
                return words[0]
            if form.value is float:
                return (<double *>words)[0]
            if form.value is bool:
                return (<char *>words)[0] != 0
            return complex((<double *>words)[0], (<double *>words)[1])
        if form.kind == ARRAY:
            return self.make_array(form, words)
        if form.kind == LIST:
            return self.make_list(<Block *>words[0])
        if form.kind == RANGE:
            return range(words[0], words[1], words[2])
        if form.kind == OBJECT:
            return self.objects[form.index]
        if form.kind == CONSTANT:
            return form.value
        if form.kind == WALK:
            start = words[0]
            words += 1
        parts = []
        for part in form.parts:
            parts.append(self.make(part, words))
            words += part.width
        return new_cursor(form.flag, tuple(parts), start) if form.kind == WALK else tuple(parts)

    cdef object make_array(self, Form form, int64_t *words):
        cdef Block *block = <Block *>words[0]
        cdef int flags
        self.effort += 6
        if block.object == NULL:
            flags = cnp.NPY_ARRAY_WRITEABLE | (cnp.NPY_ARRAY_F_CONTIGUOUS if block.is_fortran else 0)
            owner = array_over(block.typenum, block.axes, block.shape, NULL, block.data, flags)
            give_memory_to(owner, handler)
            Py_INCREF(owner)
            block.object = <PyObject *>owner
        owner = <object>block.object
        if words[1] == 1:
            return owner
        if self.views is None:
            self.views = {}
        key = words[1]
        view = self.views.get(key)
        if view is None:
            flags = cnp.NPY_ARRAY_WRITEABLE if form.flag else 0
            view = self.views[key] = array_over(
                form.typenum, form.axes, <npy_intp *>words + 3, <npy_intp *>words + 3 + form.axes, <char *>words[2], flags
            )
            cnp.set_array_base(view, owner)
        return view

    cdef object make_list(self, Block *block):
        if block.object == NULL:
            items, seen = [], []
            Py_INCREF(items)
            Py_INCREF(seen)
            block.object, block.seen = <PyObject *>items, <PyObject *>seen
            self.flush_list(block)
        return <object>block.object

    cdef int flush_list(self, Block *block) except -1:
        """Gives Python's list what native code has stored in it and appended to it."""
        cdef list items = <list>block.object
        cdef list seen = None if block.seen == NULL else <list>block.seen
        cdef int64_t index, flushed = block.flushed
        cdef Item *slot
        for index in range(0 if block.is_dirty else flushed, block.length):
            slot = <Item *>block.data + index
            if index >= flushed or slot.is_dirty:
                item = self.make(self.tag_forms[slot.tag], words_of(&self.run, slot))
                slot.is_dirty = False
                if index >= flushed:
                    items.append(item)
                    if seen is not None:
                        seen.append(item)
                    block.flushed = index + 1
                elif index < len(items):  # unless another thread has shortened it
                    items[index] = seen[index] = item
        block.is_dirty = False
        if seen is None:
            block.skipped, block.length, block.flushed = block.skipped + block.length, 0, 0
        return 0

    @cython.boundscheck(True)
    cdef bint is_list_unchanged(self, Block *block) except -1:
        cdef list items = <list>block.object
        cdef Py_ssize_t index
        if len(items) != block.skipped + block.flushed:
            return False
        for index in range(0 if block.seen == NULL else len(items)):
            if items[index] is not (<list>block.seen)[index]:
                return False
        return True
