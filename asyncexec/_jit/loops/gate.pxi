# Entering a unit, polling while it runs, and leaving it.

cdef double HELD_SECONDS = 1e-4  # a shorter run keeps the interpreter lock, which can take milliseconds to get back
cdef double POLL_SECONDS = 2e-3
cdef double LONGEST_POLL_SECONDS = 0.05
cdef double LONGEST_STATEMENT = 0.02  # that has logged writes, which another thread may be waiting to see

# In units of what Python takes for one operation on scalars, some 15 ns.
cdef enum:
    ENTRY_COST = 130
    RESUMED_TURN_COST = 10
    MOST_CREDIT = 200_000
    MOST_DEBT = 10_000

ctypedef int64_t (*Code)(Run *run, int64_t *frame) noexcept nogil


@cython.final
cdef class Step:
    """Loads object ``index`` from object ``owner``, and reads it into the frame. ``tag`` is set if it is written."""

    cdef int operation, owner, index, offset, tag
    cdef object key
    cdef Form form

    def __init__(self, operation, owner, key, index, form, offset, tag):
        self.operation, self.owner, self.key, self.index = LOADS.index(operation), owner, key, index
        self.form, self.offset, self.tag = form, offset, tag


cdef int64_t *as_words(object numbers) except NULL:
    cdef int64_t *words = <int64_t *>malloc(8 * len(numbers) + 8)
    if words == NULL:
        raise MemoryError
    for position, number in enumerate(numbers):
        words[position] = number
    return words


cpdef object namespace_of(object owner):
    """Where its entries or attributes are. Two objects can share a dictionary, and a third name can be that."""
    if type(owner) is dict:
        return owner
    try:
        return object.__getattribute__(owner, "__dict__")
    except AttributeError:
        return owner


cdef class Unit:
    """A loop for certain types. If those could not be compiled it has no code, and only recognises them.

    A variable's tag is a word of the frame. It is 0, or one more than the index into ``stores`` of its present value.
    """

    cdef Code code
    cdef public int frame_words, object_count, exhausted, index_offset
    cdef public tuple steps
    cdef public tuple same, distinct  # pairs of objects
    cdef public tuple stores  # (form, offset)
    cdef public tuple outputs  # the offset of each tag, or -1
    cdef public tuple cursors  # (first point, turn, last point, the walk's tag, the index's offset)
    cdef public tuple tag_forms
    cdef public dict exits  # how often it has left at each point
    cdef int64_t *roots
    cdef int64_t *tag_roots
    cdef int64_t *tag_widths
    cdef int64_t root_count

    def set_roots(self, roots, tag_roots):
        self.roots, self.root_count, self.tag_roots = as_words(roots), len(roots), as_words(tag_roots)
        self.tag_widths = as_words([(<Form>form).width for form in self.tag_forms])

    def set_code(self, uintptr_t address):
        self.code = <Code>address

    @property
    def has_code(self):
        return self.code != NULL

    def __dealloc__(self):
        free(self.roots)
        free(self.tag_roots)
        free(self.tag_widths)


@cython.final
@cython.no_gc
cdef class Visit(Memory):
    """One entry into a unit."""

    cdef Unit unit
    cdef Code code  # the unit's at the entry, which may be a draft
    cdef object check_cancelled
    cdef list errors

    cdef bint begin(self, Unit unit, tuple arguments) except -1:
        """False if the unit is for other types."""
        cdef Step step
        self.unit, self.tag_forms = unit, unit.tag_forms
        self.objects = [None] * unit.object_count
        self.objects[0] = arguments
        self.run.frame = <int64_t *>calloc(unit.frame_words + 1, 8)
        if self.run.frame == NULL:
            raise MemoryError
        self.run.roots, self.run.root_count, self.run.visit = unit.roots, unit.root_count, <void *>self
        self.run.tag_roots, self.run.tag_widths = <uint64_t *>unit.tag_roots, unit.tag_widths
        for step in unit.steps:
            item = self.objects[step.index] = load(step.operation, self.objects[step.owner], step.key, step.tag >= 0)
            if not self.read(step.form, item, self.run.frame + step.offset):
                return False
        for first, second in unit.same:
            if self.objects[first] is not self.objects[second]:
                return False
        for first, second in unit.distinct:
            if namespace_of(self.objects[first]) is namespace_of(self.objects[second]):
                return False
        self.run.most_kept = (1 << 25) + 2 * self.run.allocated
        return True

    cdef object value_at(self, int tag):
        form, offset = self.unit.stores[self.run.frame[tag] - 1]
        return self.make(form, self.run.frame + <int>offset)

    cdef int flush(self) except -1:
        """Writes back what native code has assigned, and only that."""
        cdef Step step
        cdef Block *block = self.run.blocks
        while block != NULL:
            if needs_flush(block):
                self.flush_list(block)
            block = block.next
        for step in self.unit.steps:
            if step.tag >= 0 and self.run.frame[step.tag]:
                value = self.objects[step.index] = self.value_at(step.tag)
                self.run.frame[step.tag] = 0
                put(step.operation, self.objects[step.owner], step.key, value)
        return 0

    cdef bint is_unchanged(self) except -1:
        cdef Step step
        cdef Block *block = self.run.blocks
        for step in self.unit.steps:
            if load(step.operation, self.objects[step.owner], step.key, step.tag >= 0) is not self.objects[step.index]:
                return False
        while block != NULL:
            if block.kind == LIST_BLOCK and block.object != NULL and not self.is_list_unchanged(block):
                return False
            block = block.next
        return True

    cdef bint may_go_on(self) noexcept:
        try:
            free_blocks(&self.run.dead)
            if not self.run.logged:
                self.flush()
                self.views = None
            PyErr_CheckSignals()
            self.check_cancelled()
            return self.code == self.unit.code and self.is_unchanged()
        except BaseException as error:
            self.errors = [error]
            return False

    cdef list result(self, int point, object cursor):
        cdef int tag, first, turn, last, index
        cdef Cursor inner
        cdef list result = [point, missing, None]
        for tag in self.unit.outputs:
            result.append(self.value_at(tag) if tag >= 0 and self.run.frame[tag] else missing)
        for first, turn, last, tag, index in self.unit.cursors:
            if first < point <= turn:
                inner = self.value_at(tag)
                inner.index, inner.repeats = self.run.frame[index], True
                result.append(inner)
            else:
                result.append(() if turn < point <= last else missing)
        if cursor is not None:
            (<Cursor>cursor).index = INT64_MAX if point == self.unit.exhausted else self.run.frame[self.unit.index_offset]
        if self.errors is None:
            try:  # now, and not before the twin has stored the variables
                PyErr_CheckSignals()
            except BaseException as error:
                self.errors = [error]
        result[2] = self.errors
        return result


cdef int64_t poll(Run *run) noexcept nogil:
    cdef double now = seconds_now()
    cdef bint may_go_on
    if not run.logged and run.allocated > FIRST_COLLECTION + run.kept:
        collect(run)
    # Leaving frees what only Python needs, such as the items of a long list.
    if run.allocated > MAX_UNCOLLECTED + run.kept or run.kept > run.most_kept:
        return False
    if run.began == 0:
        run.began, run.settled_at, run.next_poll = now, now, now + POLL_SECONDS
    if run.thread == NULL:
        if now - run.began > HELD_SECONDS:
            run.thread = PyEval_SaveThread()
        return True
    if not run.logged:
        run.settled_at = now
    elif now - run.settled_at > LONGEST_STATEMENT:
        return False
    if now < run.next_poll + (POLL_SECONDS if run.logged else 0):  # it waits a little for the end of a statement
        return True
    with gil:
        may_go_on = (<Visit>run.visit).may_go_on()
    # If the lock is contended, or there is much to compare, most of the time must still go to the loop.
    run.next_poll = seconds_now()
    run.next_poll += min(max(POLL_SECONDS, 5 * (run.next_poll - now)), max(LONGEST_POLL_SECONDS, run.next_poll - now))
    return may_go_on


cdef object tell(object method, tuple arguments):
    """The original would not have called it, so it must not be what takes a deep stack over the limit."""
    try:
        return method(*arguments)
    except RecursionError:
        return None


@cython.final
cdef class Gate:
    """The way from one loop of a twin into its units."""

    cdef readonly list units  # changed in place, which is safe with no interpreter lock too
    cdef public int64_t compilations
    cdef readonly int64_t saved  # all that native code has done in place of Python
    cdef public int64_t turns_left, turns_between  # until a report, and from one to the next
    cdef public Gate outer  # of the loop around this one
    cdef public bint rests
    cdef int64_t balance
    cdef object site, ignored_flags, check_cancelled, gains

    def __init__(self, site, ignored_flags, check_cancelled, gains):
        self.gains = gains
        self.site, self.ignored_flags, self.check_cancelled, self.units = site, ignored_flags, check_cancelled, []

    def reset(self):
        self.balance = 0

    def count(self):
        """Called at the start of a turn, in place of ``enter``, while the site is off."""
        # A resting loop has a faster copy, which it cannot take if an outer loop's code has left inside it.
        cdef Gate outer = self.outer if self.rests else None
        while outer is not None:
            outer.balance -= RESUMED_TURN_COST if outer.saved else 0
            outer = outer.outer
        self.turns_left -= 1
        if self.turns_left <= 0:
            self.turns_left = self.turns_between
            tell(self.site.report, ())

    def enter(self, tuple arguments):
        """Called at the start of a turn, with a lambda that has the loop's cells, its cursor, and its live variables.

        Gives None if Python is to run the turn. Otherwise it gives the point to go on from, a marker for "unchanged",
        None or a list with an error to raise, the variables that the loop assigns, and the cursors of its inner loops.
        """
        cdef Visit visit = self.find(arguments)
        if visit is None and tell(self.site.missed, (arguments,)):
            visit = self.find(arguments)
        if visit is None:
            return None
        cdef Unit unit = visit.unit
        if unit.code == NULL:
            if self.saved:  # other types do gain
                self.settle(visit, 0)
            else:
                tell(self.site.gave_up, (unit, 0))
            return None
        ignored = tell(self.ignored_flags, ())
        visit.run.ignored = -1 if ignored is None else ignored
        if visit.run.ignored < 0 or not has_usual_float_mode():
            self.settle(visit, -1)
            return None
        cursor = arguments[1] if unit.index_offset >= 0 else None
        if cursor is not None:
            visit.run.frame[unit.index_offset] = (<Cursor>cursor).index
        visit.check_cancelled = self.check_cancelled
        visit.code = unit.code
        take_flags()
        cdef int point = visit.code(&visit.run, visit.run.frame)
        if visit.run.thread != NULL:
            PyEval_RestoreThread(visit.run.thread)
        PyErr_Clear()  # of a loop of NumPy's, which Python will run again
        take_back(&visit.run)
        visit.flush()
        if point != unit.exhausted and visit.code == unit.code:
            unit.exits[point] = unit.exits.get(point, 0) + 1
        cdef list result = visit.result(point, cursor)
        self.settle(visit, point)
        return result

    cdef Visit find(self, tuple arguments):
        cdef Visit visit
        if arguments is None:
            return None
        for unit in self.units[:]:
            visit = Visit.__new__(Visit)
            if visit.begin(unit, arguments):
                return visit
        return None

    cdef int settle(self, Visit visit, int point) except -1:
        self.saved += visit.run.saved
        cdef int64_t gain = visit.run.saved - ENTRY_COST - visit.effort - visit.run.ever_logged // 2
        self.gains.work += gain
        self.balance = min(self.balance + gain, MOST_CREDIT)
        if self.balance < -MOST_DEBT:
            self.balance = 0
            tell(self.site.gave_up, (visit.unit, point))
        return 0
