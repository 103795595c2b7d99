# A program's steps, with the loops that carry them out.


def is_usable(capsule):
    if not PyCapsule_IsValid(capsule, CALL_INFO_NAME):
        return False
    cdef CallInfo *call = <CallInfo *>PyCapsule_GetPointer(capsule, CALL_INFO_NAME)
    return call.loop != NULL and not call.requires_pyapi


def call_loop(capsule, list arrays):
    """One call, on vectors of one length that have the loop's dtypes."""
    cdef CallInfo *call = <CallInfo *>PyCapsule_GetPointer(capsule, CALL_INFO_NAME)
    cdef char *data[MAX_OPERANDS + 1]
    cdef npy_intp strides[MAX_OPERANDS + 1]
    cdef npy_intp length = len(arrays[0])
    cdef cnp.ndarray array
    for i, array in enumerate(arrays[:MAX_OPERANDS + 1]):
        data[i] = cnp.PyArray_BYTES(array)
        strides[i] = cnp.PyArray_STRIDE(array, 0)
    return call.loop(call.context, data, &length, strides, call.auxdata) == 0


# Setting up


cdef int type_number(dtype) except -1:
    return ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"].index(dtype.str[1:])


cdef void *zeroed(size_t count, size_t size) except NULL:
    cdef void *memory = PyMem_RawCalloc(count + 1, size)
    if memory == NULL:
        raise MemoryError
    return memory


@cython.final
cdef class Kernel:
    """A program's steps as C records. ``loops`` has the capsule or the generated code of each step."""

    cdef Code code
    cdef int *numbers
    cdef int *sources  # by leaf
    cdef int *leaf_values
    cdef int *output_values
    cdef int leaf_count, output_count
    cdef npy_intp shortest_row, widest, cost
    cdef tuple dtypes, input_types, constants, steps
    cdef object owners  # of the code that the steps point to
    cdef frozenset generated

    def __cinit__(self, lowered, steps, dict slots, dict loops, npy_intp cost, frozenset generated=frozenset()):
        cdef int position, i, used = 0
        cdef Step *step
        cdef Value *value
        self.dtypes = tuple(lowered.dtypes)
        self.input_types = lowered.input_types
        self.constants = tuple([leaf.constant for leaf in lowered.leaves])
        self.steps = tuple(steps)
        self.owners = list(loops.values())
        self.generated = generated
        self.shortest_row = lowered.shortest_row
        self.cost = cost
        self.widest = 1
        self.code.step_count = len(steps)
        self.code.value_count = len(self.dtypes)
        self.code.slot_count = max(slots.values(), default=-1) + 1
        self.code.steps = <Step *>zeroed(len(steps), sizeof(Step))
        self.code.values = <Value *>zeroed(len(self.dtypes), sizeof(Value))
        for i, dtype in enumerate(self.dtypes):
            value = &self.code.values[i]
            value.size = dtype.itemsize
            value.type = type_number(dtype)
            value.slot = slots.get(i, -1)
            value.must_be_scalar = i in lowered.must_be_scalar
            value.must_not_be_negative = i in lowered.must_not_be_negative
            self.widest = max(self.widest, value.size)

        self.leaf_count, self.output_count = len(lowered.leaves), len(lowered.outputs)
        numbers = [leaf.source for leaf in lowered.leaves] + [leaf.value for leaf in lowered.leaves] + lowered.outputs
        used = len(numbers)
        for record in steps:
            numbers += record.operands + record.results
        self.numbers = <int *>zeroed(len(numbers), sizeof(int))
        for i in range(len(numbers)):
            self.numbers[i] = numbers[i]
        self.sources = self.numbers
        self.leaf_values = self.sources + self.leaf_count
        self.output_values = self.leaf_values + self.leaf_count

        number_of = {record: position for position, record in enumerate(lowered.steps)}
        for position, record in enumerate(steps):
            step = &self.code.steps[position]
            step.kind = record.kind
            step.operand_count, step.result_count = len(record.operands), len(record.results)
            step.values = self.numbers + used
            used += step.operand_count + step.result_count
            step.number = number_of.get(record, -1)
            for i in range(step.operand_count):
                self.code.values[step.values[i]].last_read_at = position
                self.code.values[step.values[i]].is_reduced |= step.kind == REDUCE
            value = &self.code.values[step.values[step.operand_count]]
            value.written_at = position
            if step.kind == GENERATED:
                step.generated = <GeneratedLoop><uintptr_t>loops[record].address
            elif step.kind == SELECT:
                step.call.loop = select_loop(value.size)
            elif step.kind != CONVERT:
                step.call = (<CallInfo *>PyCapsule_GetPointer(loops[record], CALL_INFO_NAME))[0]
                step.from_zero = record.function is np.add
            elif self.code.values[step.values[0]].type != value.type:
                step.call.loop = cast_loop(self.code.values[step.values[0]].type, value.type)
                step.call.no_floatingpoint_errors = record.name == _steps.UNREPORTED

    def __dealloc__(self):
        PyMem_RawFree(self.code.steps)
        PyMem_RawFree(self.code.values)
        PyMem_RawFree(self.numbers)

    def prepare(self, tuple domain, inputs, outputs):
        """A run that has touched nothing yet, or None: the refusals are those of ``Program.run``."""
        cdef Run run = Run.__new__(Run)
        run.kernel = self
        return run if run.prepare(domain, tuple(inputs), tuple(outputs)) else None
