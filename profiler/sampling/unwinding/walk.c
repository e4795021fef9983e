/* Walks one copied stack from its leaf to the thread's first frame. */
#include "unwinder.h"

/* Room for the saved registers and locals of a hand-written kernel. */
enum { SEARCHED_WORDS = 48 };
/* A wrong guess seldom yields this many callers in a row. */
enum { FRAMES_THAT_CONFIRM = 4 };
/* The default of kernel.perf_event_max_stack. */
enum { LONGEST_CHAIN = 127 };

static const Region *region_at(const AddressSpace *space, uint64_t address) {
    size_t low = 0, high = space->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (space->regions[middle].start > address) low = middle + 1;
        else high = middle;
    }
    return low < space->count && address < space->regions[low].end ? &space->regions[low] : NULL;
}

static bool describe(Unwinder *self, Site *site) {
    PyObject *step, *answer = PyObject_CallMethod(self->describer, "describe", "IK", site->file,
                                                  (unsigned long long)site->offset);
    bool is_known = answer && PyArg_ParseTuple(answer, "SI", &step, &site->flags);
    if (is_known && PyBytes_GET_SIZE(step))
        is_known = (site->step = PyDict_SetDefault(self->steps, step, step));
    Py_XDECREF(answer);
    site->batch = self->batch;
    return is_known;
}

/* Valid until the next call; null with an exception. Unmapped memory counts as anonymous. */
static Site *site_at(Unwinder *self, const AddressSpace *space, const Region *region,
                     uint64_t address) {
    Site fresh = {.file = region ? region->file : space->anonymous_file,
                  .offset = address - (region ? region->bias : 0)};
    Py_ssize_t index = table_get(&self->site_indices, fresh.offset, fresh.file);
    if (index >= 0) {
        Site *known = &self->sites[index];
        if (!(known->flags & IS_PROVISIONAL) || known->batch == self->batch) return known;
    }
    if (!describe(self, &fresh)) return NULL;
    if (index < 0) {
        index = self->site_indices.count;
        if (!reserve(&self->sites, &self->site_capacity, index + 1, sizeof(Site)) ||
            !table_add(&self->site_indices, fresh.offset, fresh.file, index))
            return NULL;
    }
    self->sites[index] = fresh;
    return &self->sites[index];
}

/* STUCK where the process has no code. A runtime may know of code before the sampler has seen it
 * mapped: the fallback is late to see memory that only callers lie in. */
static Outcome append_caller(Unwinder *self, const AddressSpace *space, uint64_t address) {
    const Region *region = region_at(space, address);
    const Site *site = site_at(self, space, region, address);
    if (!site) return RAISED;
    if (!(region || site->step) || site->flags & IS_STAND_IN) return STUCK;
    self->walk[self->depth++] = *site;
    return FINISHED;
}

/* The kind of call that a return address follows, or -1 with an exception. */
static int call_before(Unwinder *self, const AddressSpace *space, uint64_t return_address) {
    const Region *region = region_at(space, return_address - 1);
    Site *site = site_at(self, space, region, return_address - 1);
    if (!site) return -1;
    if (!region && !site->step) return NO_CALL;
    if (site->flags & IS_SIGNAL_FRAME) return CALL;
    if (site->call == NOT_ASKED) {
        PyObject *answer = PyObject_CallMethod(self->describer, "call_ending_at", "IK", site->file,
                                               (unsigned long long)site->offset);
        long kind = answer ? PyLong_AsLong(answer) : -1;
        Py_XDECREF(answer);
        if (kind < 0) return -1;
        site->call = kind;
    }
    return site->call;
}

/* An interpreter in generated code may push the address at which it wants to go on. */
static Outcome append_guessed_caller(Unwinder *self, const AddressSpace *space, uint64_t return_address,
                                     bool is_lenient) {
    int call = call_before(self, space, return_address);
    const Region *region = region_at(space, return_address);
    bool is_generated = region && region->file == space->anonymous_file;
    if (call < 0) return RAISED;
    return call != NO_CALL || (is_lenient && is_generated) ? append_caller(self, space, return_address - 1) : STUCK;
}

static bool has_link_register(const Unwinder *self) {
    return self->return_address != self->register_count - 1;
}

/* Adds the caller of the walk's last site, unless that has none. */
static Outcome climb_by_rule(Unwinder *self, const AddressSpace *space, Registers *registers,
                             const Stack *stack, bool is_lenient) {
    const Site *site = &self->walk[self->depth - 1];
    uint64_t cfa, sp = registers->values[self->stack_pointer];
    Outcome outcome = take_step(site->step, stack, self->register_count, registers, &cfa);
    if (outcome != FINISHED) return outcome;
    /* Only a leaf can have no frame. Anything else that fails to climb is garbage. */
    bool is_leaf = self->depth == 1;
    if (cfa < sp || (cfa == sp && !is_leaf) || cfa - stack->start > stack->size) return STUCK;
    registers->values[self->stack_pointer] = cfa;
    uint64_t address = registers->values[self->register_count - 1];
    if (!(site->flags & IS_SIGNAL_FRAME)) {
        address = registers->values[self->return_address] & self->code_address_mask;
        if (!address) return is_leaf || site->flags & IS_GUESSED ? STUCK : FINISHED;
        address--; /* Inside the call, which may be its function's last instruction. */
    }
    if (self->trail) {
        self->trail[self->depth] = *registers;
        self->trail[self->depth].values[self->register_count - 1] = address;
    }
    return site->flags & IS_GUESSED ? append_guessed_caller(self, space, address + 1, is_lenient)
                                    : append_caller(self, space, address);
}

/* The frame pointer leads to the caller's, and to the return address after it. */
static Outcome climb_by_frame_pointer(Unwinder *self, const AddressSpace *space, Registers *registers,
                                      const Stack *stack) {
    uint64_t record = registers->values[self->frame_pointer], address;
    if (record < registers->values[self->stack_pointer] || record % 8 ||
        !load_word(stack, record + 8, &address) ||
        !load_word(stack, record, &registers->values[self->frame_pointer]))
        return STUCK;
    registers->values[self->stack_pointer] = record + 16;
    return append_guessed_caller(self, space, address & self->code_address_mask, true);
}

/* Continues the walk from its last site. Frame pointers serve where rules are missing or wrong. */
static Outcome follow(Unwinder *self, const AddressSpace *space, Registers registers,
                      const Stack *stack, bool uses_frame_pointers) {
    bool knows_stack_pointer = true;
    while (self->depth < (self->trail ? LONGEST_TRAIL : DEEPEST_WALK)) {
        const size_t depth = self->depth;
        const Site *site = &self->walk[depth - 1];
        if (site->flags & IS_OUTERMOST) return FINISHED;
        if (self->trail && site->flags & LOSES_REGISTERS) return STUCK;
        bool has_rule = site->step && knows_stack_pointer;
        bool is_doubtful = uses_frame_pointers && (!has_rule || site->flags & IS_GUESSED);
        Registers callee;
        if (is_doubtful) callee = registers;
        Outcome outcome = has_rule ? climb_by_rule(self, space, &registers, stack, false) : STUCK;
        if (is_doubtful && (outcome == STUCK || outcome == RAN_OUT)) {
            registers = callee;
            outcome = climb_by_frame_pointer(self, space, &registers, stack);
            /* On aarch64 the two words may lie anywhere in their frame. */
            knows_stack_pointer = !has_link_register(self);
            if (outcome == STUCK && has_rule) {
                registers = callee;
                outcome = climb_by_rule(self, space, &registers, stack, true);
            }
        }
        if (outcome != FINISHED || self->depth == depth) return outcome;
    }
    return STUCK;
}

/* A guess counts only if the rules of the callers then lead to the thread's first frame. */
static Outcome try_caller(Unwinder *self, const AddressSpace *space, Registers registers,
                          const Stack *stack, uint64_t return_address, size_t popped_words) {
    registers.values[self->stack_pointer] = stack->start + 8 * popped_words;
    Outcome outcome = append_caller(self, space, return_address - 1);
    if (outcome == FINISHED) outcome = follow(self, space, registers, stack, has_link_register(self));
    if (outcome == RAN_OUT && self->depth <= FRAMES_THAT_CONFIRM) outcome = STUCK;
    if (outcome == STUCK) self->depth = 1;
    return outcome;
}

static int by_value(const void *left, const void *right) {
    uint64_t first = *(const uint64_t *)left, second = *(const uint64_t *)right;
    return (first > second) - (first < second);
}

/* Looks above each register that points into the stack, since code that moves the stack pointer
 * far keeps the old one in a register. */
static Outcome search_stack(Unwinder *self, const AddressSpace *space, const Registers *registers,
                            const Stack *stack) {
    Registers sorted = *registers;
    qsort(sorted.values, self->register_count, 8, by_value);
    uint64_t index = 0, words = stack->size / 8;
    for (unsigned number = 0; number < self->register_count; number++) {
        uint64_t first = (sorted.values[number] - stack->start) / 8;
        if (first >= words) continue;
        for (index = Py_MAX(index, first); index < Py_MIN(words, first + SEARCHED_WORDS); index++) {
            uint64_t word;
            load_word(stack, stack->start + 8 * index, &word);
            /* Old return addresses litter a stack, and most follow calls to ordinary functions. */
            int call = region_at(space, word - 1) ? call_before(self, space, word) : NO_CALL;
            if (call < 0) return RAISED;
            if (call != CALL_WITHOUT_RULES) continue;
            Outcome outcome = try_caller(self, space, *registers, stack, word, index + 1);
            if (outcome != STUCK) return outcome;
        }
    }
    return STUCK;
}

/* The return address is still in its register; only the size of the frame is unknown. */
static Outcome search_frame_sizes(Unwinder *self, const AddressSpace *space,
                                  const Registers *registers, const Stack *stack) {
    uint64_t link = registers->values[self->return_address] & self->code_address_mask;
    Outcome outcome = STUCK;
    for (size_t words = 0; words < SEARCHED_WORDS && outcome == STUCK; words += 2)
        outcome = try_caller(self, space, *registers, stack, link, words);
    return outcome;
}

static Outcome start_walk(Unwinder *self, const AddressSpace *space, uint64_t address) {
    const Site *leaf = site_at(self, space, region_at(space, address), address);
    if (leaf) self->walk[0] = *leaf;
    self->depth = 1;
    return leaf ? FINISHED : RAISED;
}

static Outcome unwind(Unwinder *self, const AddressSpace *space, const Registers *registers,
                      const Stack *stack) {
    const Site *leaf = &self->walk[0];
    if (self->trail) return follow(self, space, *registers, stack, false);
    /* A leaf that keeps no frame would lose its caller to the frame pointer. */
    bool may_follow = leaf->step || leaf->flags & IS_OUTERMOST || (leaf->flags & IS_GUESSED && !has_link_register(self));
    Outcome outcome = may_follow ? follow(self, space, *registers, stack, true) : STUCK;
    if (outcome != STUCK || (self->depth > 1 && !(leaf->flags & IS_GUESSED))) return outcome;
    /* Hand-written code, such as BLAS kernels, has no rules or wrong ones. */
    self->depth = 1;
    outcome = (has_link_register(self) ? search_frame_sizes : search_stack)(self, space, registers, stack);
    return outcome == STUCK ? follow(self, space, *registers, stack, true) : outcome;
}

/* The kernel is called by where the thread entered it. Any other address replaces that place. */
static Outcome put_first(Unwinder *self, const AddressSpace *space, uint64_t address, Outcome outcome) {
    const Site *leaf = site_at(self, space, region_at(space, address), address);
    if (!leaf || outcome == RAISED) return RAISED;
    if (leaf->flags & IS_STAND_IN) {
        self->depth = Py_MIN(self->depth + 1, DEEPEST_WALK);
        memmove(self->walk + 1, self->walk, (self->depth - 1) * sizeof *leaf);
    }
    self->walk[0] = *leaf;
    return outcome;
}

Outcome walk_stack(Unwinder *self, const AddressSpace *space, uint64_t address,
                   const Registers *registers, const Stack *stack) {
    uint64_t start = registers && self->is_from_file ? registers->values[self->register_count - 1] : address;
    if (start_walk(self, space, start) == RAISED) return RAISED;
    Outcome outcome = STUCK;
    if (registers && !(self->walk[0].flags & IS_STAND_IN)) outcome = unwind(self, space, registers, stack);
    return start == address ? outcome : put_first(self, space, address, outcome);
}

/* A chain does not say why it ends. It is whole unless it has no caller or fills the kernel's room. */
Outcome walk_chain(Unwinder *self, const AddressSpace *space, uint64_t address, const Stack *chain) {
    uint64_t start, word;
    if (!load_word(chain, chain->start, &start)) start = address;
    Outcome outcome = start_walk(self, space, start);
    while (outcome == FINISHED && self->depth < DEEPEST_WALK &&
           load_word(chain, chain->start + 8 * self->depth, &word))
        outcome = append_caller(self, space, (word & self->code_address_mask) - 1);
    if (outcome != RAISED) outcome = self->depth > 1 && self->depth != LONGEST_CHAIN ? FINISHED : STUCK;
    return start == address ? outcome : put_first(self, space, address, outcome);
}
