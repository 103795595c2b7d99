# The arrays and lists of one run, and the log that takes back a statement's writes. None of it needs the interpreter.

cdef enum:
    MAX_AXES = 8
    MAX_LOGGED = 1 << 16
    # From this size NumPy reuses temporaries, which can change layouts. Such arrays are also better fused.
    MAX_ARRAY_BYTES = (1 << 18) - 1
    FIRST_COLLECTION = 1 << 17  # bytes
    MAX_UNCOLLECTED = 1 << 26
    MAX_SPARE_BYTES = 1024
    INLINE_WORDS = 2

cdef enum:
    ARRAY_BLOCK, LIST_BLOCK, BOX_BLOCK

cdef struct Item:
    int32_t tag  # of its type, or -1 if native code cannot read it
    int32_t is_dirty
    int64_t words[INLINE_WORDS]  # the value, or else its box

# Generated code reads the first four fields.
cdef struct Block:
    int64_t is_captured  # by a variable or a list, so its site cannot use it again
    int64_t length  # the items that a list holds here
    char *data
    int64_t skipped  # items before those, of a list that is only appended to
    int64_t capacity  # bytes
    int64_t flushed  # how many of its items Python's list has
    uint64_t roots  # a box's words that point to blocks
    int kind, is_marked, is_dirty, typenum, axes, is_fortran
    PyObject *object  # once Python knows it. An array's data are then that object's.
    PyObject *seen  # a copy of the list as it was read
    Block *next
    npy_intp shape[MAX_AXES]

cdef struct Entry:
    char *address  # or the list
    int64_t size  # or the complement of the item's index
    Item old

# Generated code writes the first two fields.
cdef struct Run:
    int64_t logged
    int64_t saved  # work that Python need not do
    int ignored  # floating-point flags
    int64_t *frame
    int64_t *roots  # offsets into the frame
    int64_t root_count
    uint64_t *tag_roots
    int64_t *tag_widths
    Block *blocks
    Block *dead  # those that hold an object, which takes the interpreter lock to let go of
    Block *spare  # small arrays that were collected, for which malloc would cost more than their arithmetic
    int64_t allocated, kept  # bytes since the last collection, and left by it
    int64_t most_kept
    Entry *log
    int64_t log_capacity, ever_logged
    PyThreadState *thread  # while the interpreter lock is released
    double began, settled_at, next_poll
    void *visit


cdef Block *new_block(Run *run, int kind, int64_t capacity) noexcept nogil:
    cdef Block *block = <Block *>malloc(sizeof(Block))
    if block == NULL:
        return NULL
    memset(block, 0, sizeof(Block) - sizeof(block.shape))
    block.kind, block.next, run.blocks = kind, run.blocks, block
    run.allocated += sizeof(Block)
    return block if not capacity or reserve(run, block, capacity) else NULL


cdef Block *spare_block(Run *run) noexcept nogil:
    cdef Block *block = run.spare
    run.spare, block.is_captured = block.next, False
    block.next, run.blocks = run.blocks, block
    run.allocated += sizeof(Block) + block.capacity
    return block


cdef bint reserve(Run *run, Block *block, int64_t capacity) noexcept nogil:
    cdef char *data = <char *>realloc(block.data, capacity)
    if data == NULL:
        return False
    run.allocated += capacity - block.capacity
    block.data, block.capacity = data, capacity
    return True


cdef Block *new_array(
    Run *run, Block **site, int64_t typenum, int64_t size, int64_t axes, int64_t *shape, int64_t is_fortran
) noexcept nogil:
    """``site`` is the frame's word for this place in the code. It keeps the newest temporary, which is used again."""
    cdef int64_t axis, count = size
    for axis in range(axes):
        if not 0 <= shape[axis] <= MAX_ARRAY_BYTES:
            return NULL
        count *= shape[axis] or 1
        if count > MAX_ARRAY_BYTES:
            return NULL
    cdef Block *block = site[0]
    if block == NULL or block.is_captured:
        block = site[0] = new_block(run, ARRAY_BLOCK, count) if run.spare == NULL else spare_block(run)
        if block == NULL:
            return NULL
    if not count <= block.capacity <= 4 * count + 512 and not reserve(run, block, count):
        return NULL
    block.typenum, block.axes, block.is_fortran = typenum, axes, is_fortran
    for axis in range(axes):
        block.shape[axis] = shape[axis]
    return block


cdef Block *new_list(Run *run, Block **site) noexcept nogil:
    site[0] = new_block(run, LIST_BLOCK, 4 * sizeof(Item))
    return site[0]


cdef bint fill_item(Run *run, Item *item, int64_t tag, int64_t *words) noexcept nogil:
    cdef int64_t position, width = run.tag_widths[tag]
    cdef Block *box
    for position in range(width):
        if run.tag_roots[tag] >> position & 1:
            (<Block *>words[position]).is_captured = True
    if width > INLINE_WORDS:
        box = new_block(run, BOX_BLOCK, 8 * width)
        if box == NULL:
            return False
        memcpy(box.data, words, 8 * width)
        box.roots, item.words[0] = run.tag_roots[tag], <int64_t>box
    else:
        item.words[0], item.words[1] = words[0], words[1]
    item.tag, item.is_dirty = tag, False
    return True


cdef inline int64_t *words_of(Run *run, Item *item) noexcept nogil:
    return &item.words[0] if run.tag_widths[item.tag] <= INLINE_WORDS else <int64_t *>(<Block *>item.words[0]).data


cdef int64_t append_item(Run *run, Block *items, int64_t tag, int64_t *words, int64_t is_logged) noexcept nogil:
    if (items.length + 1) * <int64_t>sizeof(Item) > items.capacity:
        if not reserve(run, items, 2 * items.capacity + 4 * sizeof(Item)):
            return False
    if not fill_item(run, <Item *>items.data + items.length, tag, words):
        return False
    if is_logged and not remember(run, <char *>&items.length, 8):
        return False
    items.length += 1
    return True


cdef int64_t set_item(Run *run, Block *items, int64_t index, int64_t tag, int64_t *words, int64_t is_logged) noexcept nogil:
    cdef Item *item = <Item *>items.data + index
    cdef Item fresh
    cdef Entry *entry
    if not fill_item(run, &fresh, tag, words):
        return False
    if is_logged:
        entry = new_entry(run)
        if entry == NULL:
            return False
        entry.address, entry.size, entry.old = <char *>items, ~index, item[0]
    item[0] = fresh
    item.is_dirty = items.is_dirty = True
    return True


cdef Entry *new_entry(Run *run) noexcept nogil:
    cdef Entry *log
    if run.logged == run.log_capacity:
        log = NULL if run.logged >= MAX_LOGGED else <Entry *>realloc(run.log, (2 * run.logged + 32) * sizeof(Entry))
        if log == NULL:
            return NULL
        run.log, run.log_capacity = log, 2 * run.logged + 32
    run.logged += 1
    run.ever_logged += 1
    return run.log + run.logged - 1


cdef int64_t remember(Run *run, char *address, int64_t size) noexcept nogil:
    """Before a write of at most 16 bytes."""
    cdef Entry *entry = new_entry(run)
    if entry == NULL:
        return False
    entry.address, entry.size = address, size
    copy_element(<char *>entry.old.words, address, size)
    return True


cdef inline void copy_element(char *to, char *source, int64_t size) noexcept nogil:
    if size == 8:
        memcpy(to, source, 8)
    elif size == 4:
        memcpy(to, source, 4)
    else:
        memcpy(to, source, size)


cdef void take_back(Run *run) noexcept nogil:
    cdef Entry *entry
    while run.logged:
        run.logged -= 1
        entry = run.log + run.logged
        if entry.size < 0:
            (<Item *>(<Block *>entry.address).data)[~entry.size] = entry.old
        else:
            memcpy(entry.address, entry.old.words, entry.size)


cdef void mark_words(Run *run, int64_t *words, uint64_t roots) noexcept nogil:
    while roots:
        if roots & 1:
            mark(run, <Block *>words[0])
        words += 1
        roots >>= 1


cdef void mark(Run *run, Block *block) noexcept nogil:
    """A list's type says how deep it nests, so this recursion is shallow."""
    cdef int64_t index
    cdef Item *item
    if block == NULL or block.is_marked:
        return
    block.is_marked = True
    run.kept += sizeof(Block) + block.capacity
    if block.kind == BOX_BLOCK:
        mark_words(run, <int64_t *>block.data, block.roots)
    elif block.kind == LIST_BLOCK:
        for index in range(block.length):
            item = <Item *>block.data + index
            if item.tag >= 0:
                mark_words(run, item.words, 1 if run.tag_widths[item.tag] > INLINE_WORDS else run.tag_roots[item.tag])


cdef inline bint needs_flush(Block *block) noexcept nogil:
    return block.kind == LIST_BLOCK and block.object != NULL and (block.is_dirty or block.length > block.flushed)


cdef void collect(Run *run) noexcept nogil:
    """Frees the blocks that the frame does not lead to. The log must be empty."""
    cdef int64_t position
    cdef Block *block = run.blocks
    cdef Block **link = &run.blocks
    run.allocated = run.kept = 0
    for position in range(run.root_count):
        mark(run, <Block *>run.frame[run.roots[position]])
    while block != NULL:
        if needs_flush(block):
            mark(run, block)
        block = block.next
    while link[0] != NULL:
        block = link[0]
        if block.is_marked:
            block.is_marked, link = False, &block.next
        else:
            link[0] = block.next
            if block.object != NULL:
                block.next, run.dead = run.dead, block
            elif block.kind == ARRAY_BLOCK and block.capacity <= MAX_SPARE_BYTES:
                block.next, run.spare = run.spare, block
            else:
                free(block.data)
                free(block)


cdef void free_blocks(Block **first) noexcept:
    cdef Block *block
    while first[0] != NULL:
        block = first[0]
        first[0] = block.next
        if block.kind != ARRAY_BLOCK or block.object == NULL:
            free(block.data)
        Py_XDECREF(block.object)
        Py_XDECREF(block.seen)
        free(block)
