# One run of a kernel, as its leader sees it.


@cython.final
cdef class Run:
    cdef Job job
    cdef Kernel kernel, fast_kernel
    cdef JobSlots slots
    cdef Control control
    cdef object notify
    cdef list arrays  # kept alive while there is work to do
    cdef void *memory
    cdef int lanes
    cdef bint whole_rows
    cdef int64_t ranges[MAX_LANES]  # what is left to do
    cdef int64_t resumable
    cdef readonly double work  # in bytes that pass through an addition
    cdef readonly bint stopped, paused, wrote

    def __dealloc__(self):
        PyMem_RawFree(self.memory)

    @property
    def flags(self):
        cdef int i
        steps = self.kernel.steps
        return [(steps[i].instruction, steps[i].name, self.job.flags[i]) for i in range(len(steps)) if self.job.flags[i]]

    @property
    def generated(self):
        return (self.fast_kernel or self.kernel).generated

    @property
    def variation(self):
        """For each leaf, whether it changes along a row. Generated code is right for one such pattern."""
        cdef int i
        return bytes([self.job.leaves[i].strides[self.job.axes - 1] != 0 for i in range(self.job.leaf_count)])

    @property
    def has_short_rows(self):
        return self.job.shape[self.job.axes - 1] < SHORT_ROW

    cdef bint prepare(self, tuple domain, tuple inputs, tuple outputs) except -1:
        cdef Kernel kernel = self.kernel
        cdef Job *job = &self.job
        cdef int i, axes = len(domain), room = axes + 2
        if axes > MAX_AXES:
            raise ValueError(f"a domain has at most {MAX_AXES} axes")
        if len(inputs) != len(kernel.input_types) or len(outputs) != kernel.output_count:
            raise ValueError(f"the program takes {len(kernel.input_types)} inputs and {kernel.output_count} outputs")
        job.plain = &kernel.code
        job.leaf_count, job.output_count, job.axes = kernel.leaf_count, kernel.output_count, axes
        job.stream_count = job.leaf_count + 2 * job.output_count
        self.memory = zeroed(
            job.stream_count * sizeof(Stream)
            + job.plain.step_count * sizeof(int64_t)
            + (job.stream_count + 1) * room * sizeof(npy_intp)
            + job.plain.value_count * (sizeof(int) + 1),
            1,
        )
        job.leaves = <Stream *>self.memory
        job.outputs = job.leaves + job.leaf_count
        job.flags = <int64_t *>(job.leaves + job.stream_count)
        job.shape = <npy_intp *>(job.flags + job.plain.step_count)
        for i in range(job.stream_count):
            job.leaves[i].strides = job.shape + (i + 1) * room
        job.direct = <int *>(job.shape + (job.stream_count + 1) * room)
        job.varies = <char *>(job.direct + job.plain.value_count)
        self.arrays = [inputs, outputs]

        self.work = kernel.cost * kernel.widest
        for i in range(axes):
            job.shape[i] = domain[i]
            self.work *= job.shape[i]
            if job.shape[i] <= 0:
                return False
        if kernel.shortest_row and (axes < 2 or job.shape[axes - 1] < kernel.shortest_row):
            return False
        if not (read_leaves(job, kernel, domain, inputs) and read_outputs(job, kernel, domain, outputs)):
            return False
        self.whole_rows = kernel.shortest_row != 0
        for i in range(job.output_count):
            self.whole_rows |= job.outputs[i].per_row
        if self.whole_rows and (axes < 2 or job.shape[axes - 1] > MAX_ROW):
            return False
        if kernel.shortest_row and not reduces_alike(job):
            return False
        settle_overlap(job, kernel, inputs, outputs, self.arrays)
        if not self.whole_rows:
            order_axes(job)
        merge_axes(job, self.whole_rows)
        return True

    def use_generated(self, Kernel fast):
        """Before the start: None, or the same program with generated steps for this run's ``variation``."""
        self.fast_kernel = fast

    def start(self, team, Control control, notify, int ignore):
        cdef Job *job = &self.job
        cdef int slots = job.plain.slot_count
        if self.control is not None:
            raise RuntimeError("a run starts once")
        self.control = NEVER if control is None else control
        self.notify = notify
        if self.fast_kernel is not None:
            job.fast = &self.fast_kernel.code
            slots = max(slots, job.fast.slot_count)
        cut_blocks(job, self.kernel.widest, self.whole_rows)
        job.watched = ~ignore
        job.float_mode = get_float_mode()
        job.slot_count = slots + job.packed_count + MAX_OPERANDS
        job.scratch_bytes = (
            (2 * job.plain.value_count + job.output_count) * sizeof(View) + 64 + job.slot_count * job.slot_bytes
        )
        self.lanes = 1
        if team is not None and self.work >= WORTH_SHARING and job.blocks > 1:
            self.slots = <JobSlots?>team.slots
            self.lanes = self.slots.lanes
        # Long enough for prefetching to work, short enough to end together and to notice the control.
        job.blocks_per_share = min(
            job.blocks // (16 * self.lanes) if self.work >= WORTH_SHARING else job.blocks,
            SHARE_WORK // (job.slot_bytes * max(self.kernel.cost, 8)),
        )
        job.blocks_per_share = max(job.blocks_per_share, 1 + (job.blocks >> 30))
        self.divide()
        self.advance()

    def resume(self):
        if not word_swap(&self.resumable, 0):
            raise RuntimeError("only a paused run can be resumed")
        self.paused = False
        self.advance()

    cdef void divide(self) noexcept:
        cdef int64_t lane, shares = (self.job.blocks + self.job.blocks_per_share - 1) // self.job.blocks_per_share
        for lane in range(self.lanes):
            self.ranges[lane] = (shares * lane // self.lanes) << 32 | shares * (lane + 1) // self.lanes

    cdef int advance(self) except -1:
        cdef double deadline = seconds_now() + self.control.pause_after if self.control.pause_after else 0
        while self.run_pass(deadline):
            if self.job.copying or not self.job.temporaries:
                self.arrays = self.notify = None
                return 0
            self.job.copying = True
            self.divide()
        self.stopped = word_and(&self.control.state, ~<int64_t>PAUSE) & STOP != 0
        self.paused = not self.stopped
        word_swap(&self.resumable, self.paused)
        return 0

    cdef bint run_pass(self, double deadline) except -1:
        """True if nothing is left."""
        cdef JobSlots slots = self.slots
        cdef Job *job = &self.job
        cdef Post private
        cdef Post *post = &private
        cdef int64_t *state = &self.control.state
        cdef int64_t left = 0, before = 0
        cdef int lane, missing, number = -1
        if word_load(state):
            return False
        if self.lanes > 1:
            number = claim_bit(&slots.taken, MAX_POSTS)
        if number >= 0:
            post = &slots.posts[number]
        post.job = job
        for lane in range(self.lanes):
            before += length_of(self.ranges[lane])
            word_swap(&post.lanes[lane].finished, 0)
            word_swap(&post.lanes[lane].range, self.ranges[lane])
        error = None
        if number >= 0:
            word_or(&slots.posted, <int64_t>1 << number)
            if self.notify is not None and not job.copying:
                missing = <int>min(slots.workers - 1, self.work / <double>WORTH_WAKING) - word_load(&slots.inside)
                try:
                    while missing > 0 and self.notify():
                        missing -= 1
                except BaseException as raised:  # assistants may already be at work
                    error = raised
        cdef bint may_work = error is None
        if self.work < WORTH_SHARING:  # beside a busy thread, getting the interpreter back would take far longer
            lead(post, self.lanes, state, deadline)
            left = withdraw(post, self.lanes, self.ranges)
        else:
            with nogil:
                if may_work:
                    lead(post, self.lanes, state, deadline)
                left = withdraw(post, self.lanes, self.ranges)
                if number >= 0:
                    word_and(&slots.posted, ~(<int64_t>1 << number))
                    word_and(&slots.taken, ~(<int64_t>1 << number))
        self.wrote |= left < before and (job.copying or job.temporaries < job.output_count)
        if error is not None:
            raise error
        if job.error & OUT_OF_MEMORY:
            raise MemoryError("no memory for a fused run's scratch blocks")
        if job.error & OUT_OF_RANGE:
            raise OverflowError("a float does not fit the integer that a fused run casts it to")
        if job.error:
            raise RuntimeError("one of NumPy's inner loops failed in a fused run")
        return left == 0
