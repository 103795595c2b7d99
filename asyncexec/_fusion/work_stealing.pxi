# How threads share the blocks of a run, and how a run is ended early.

# A lane is a range of shares of a job. Its owner takes from the front and others from the back, so that each thread
# gets much the same part of the arrays in each run. Lanes outlive jobs, and an assistant looks at a job only while it
# has a share of it: so a leader waits for nobody else.
cdef struct Lane:
    int64_t range  # front << 32 | back
    int64_t finished
    char padding[112]

cdef struct Post:
    Lane lanes[MAX_LANES]
    Job *job
    char padding[120]

cdef inline int64_t length_of(int64_t range) noexcept nogil:
    return (range & 0x7FFFFFFF) - (range >> 32)


cdef bint take_and_run(Post *post, int lanes, int own, Scratch *scratch) noexcept nogil:
    """False if no share is left."""
    cdef int i
    cdef int64_t old
    cdef Lane *lane
    for i in range(lanes):
        lane = &post.lanes[(own + i) % lanes]
        while True:
            old = word_load(&lane.range)
            if length_of(old) == 0:
                break
            if word_replace(&lane.range, old, old + (<int64_t>1 << 32) if i == 0 else old - 1):
                run_share(post.job, scratch, old >> 32 if i == 0 else (old & 0x7FFFFFFF) - 1)
                word_add(&lane.finished, 1)
                return True
    return False


cdef void lead(Post *post, int lanes, int64_t *state, double deadline) noexcept nogil:
    cdef Scratch scratch = Scratch(NULL, 0, 0)
    take_flags()
    while take_and_run(post, lanes, 0, &scratch):
        if word_load(state) or word_load(&post.job.error) or (deadline and seconds_now() > deadline):
            break
    free(scratch.memory)


cdef int64_t withdraw(Post *post, int lanes, int64_t *ranges) noexcept nogil:
    """Shrinks the posted ``ranges`` to what nobody took, waits for the rest, and gives the number of shares left."""
    cdef int64_t taken[MAX_LANES]
    cdef int64_t left = 0
    cdef int lane, turn = 0
    for lane in range(lanes):
        taken[lane] = length_of(ranges[lane])
        ranges[lane] = word_swap(&post.lanes[lane].range, 0)
        taken[lane] -= length_of(ranges[lane])
        left += length_of(ranges[lane])
    for lane in range(lanes):
        while word_load(&post.lanes[lane].finished) != taken[lane]:
            turn += 1
            if turn > 8192:  # that thread has lost its core, and may need this one
                nap()
            elif turn % 64 == 0:
                yield_core()
            else:
                relax()
    return left


cdef int claim_bit(int64_t *word, int limit) noexcept nogil:
    """Sets the lowest clear bit, or gives -1."""
    cdef int bit
    for bit in range(limit):
        if not word_or(word, <int64_t>1 << bit) >> bit & 1:
            return bit
    return -1


@cython.final
cdef class JobSlots:
    """Where a team's leaders post their runs."""

    cdef Post posts[MAX_POSTS]
    cdef int64_t posted  # a bit for each post
    cdef int64_t recall_count
    cdef char padding[112]
    cdef int64_t taken  # a bit for each post
    cdef int64_t seats  # a bit for each lane after the leader's
    cdef int64_t inside
    cdef int workers, lanes
    cdef double spin_seconds

    def __cinit__(self, int workers, double spin_seconds):
        self.workers = workers
        self.lanes = max(1, min(workers, <int>MAX_LANES))
        self.spin_seconds = spin_seconds

    @property
    def assistants(self):
        return word_load(&self.inside)

    @property
    def recalls(self):
        return word_load(&self.recall_count)

    def recall(self):
        word_add(&self.recall_count, 1)

    def assist(self, int64_t recalls):
        """True if it ended because ``recalls`` is no longer the count."""
        cdef Scratch scratch = Scratch(NULL, 0, 0)
        cdef int seat, turn
        cdef double idle_since = 0
        cdef bint recalled
        with nogil:
            take_flags()
            word_add(&self.inside, 1)
            seat = claim_bit(&self.seats, self.lanes - 1)
            turn = 0
            while True:
                recalled = word_load(&self.recall_count) != recalls
                if recalled:
                    word_add(&self.inside, -1)
                    break
                if self.run_any(seat + 1, &scratch):
                    turn = 0
                    continue
                if turn == 0:
                    idle_since = seconds_now()
                turn += 1
                relax()
                if turn % 32:
                    continue
                yield_core()
                if seconds_now() - idle_since >= self.spin_seconds:
                    # Leave, then look once more: a leader who still counted this thread has woken nobody.
                    word_add(&self.inside, -1)
                    if not self.has_shares():
                        break
                    word_add(&self.inside, 1)
            if seat >= 0:
                word_and(&self.seats, ~(<int64_t>1 << seat))
            free(scratch.memory)
        return recalled

    cdef bint run_any(self, int lane, Scratch *scratch) noexcept nogil:
        cdef int64_t posted = word_load(&self.posted)
        cdef int i
        for i in range(MAX_POSTS):
            if posted >> i & 1 and take_and_run(&self.posts[i], self.lanes, lane, scratch):
                return True
        return False

    cdef bint has_shares(self) noexcept nogil:
        cdef int i, lane
        for i in range(MAX_POSTS):
            for lane in range(self.lanes):
                if length_of(word_load(&self.posts[i].lanes[lane].range)):
                    return True
        return False


@cython.final
cdef class Control:
    """Ends a run early, from any thread. With ``pause_after``, it pauses each time it has run that many seconds."""

    cdef int64_t state
    cdef readonly double pause_after

    def __cinit__(self, double pause_after=0):
        self.pause_after = pause_after

    @property
    def stopped(self):
        return word_load(&self.state) & STOP != 0

    @property
    def pausing(self):
        return word_load(&self.state) & PAUSE != 0

    def stop(self):
        """Final: every run with this control ends within a block or so."""
        word_or(&self.state, STOP)

    def pause(self):
        """The run, or else the next one, returns within a block or so, and can be resumed."""
        word_or(&self.state, PAUSE)

    def clear_pause(self):
        word_and(&self.state, ~<int64_t>PAUSE)


cdef Control NEVER = Control()
