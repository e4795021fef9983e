/* Walks one copied stack from its leaf to the thread's first frame. */
#include "unwinder.h"

/* Room for the saved registers and locals of a hand-written kernel. */
enum { SEARCHED_WORDS = 48 };
/* A wrong guess seldom yields this many callers in a row. */
enum { FRAMES_THAT_CONFIRM = 4 };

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

/* Continues the walk from its last site. */
static Outcome follow(Unwinder *self, const AddressSpace *space, Registers registers,
                      const Stack *stack) {
    while (self->depth < (self->trail ? LONGEST_TRAIL : DEEPEST_WALK)) {
        const Site *site = &self->walk[self->depth - 1];
        if (site->flags & IS_OUTERMOST) return FINISHED;
        if (!site->step) return STUCK;
        uint64_t cfa, sp = registers.values[self->stack_pointer];
        Outcome outcome = take_step(site->step, stack, self->register_count, &registers, &cfa);
        if (outcome != FINISHED) return outcome;
        /* Only a leaf can have no frame. Anything else that fails to climb is garbage. */
        bool is_leaf = self->depth == 1;
        if (cfa < sp || (cfa == sp && !is_leaf) || cfa - stack->start > stack->size) return STUCK;
        registers.values[self->stack_pointer] = cfa;
        uint64_t address = registers.values[self->register_count - 1];
        if (!(site->flags & IS_SIGNAL_FRAME)) {
            address = registers.values[self->return_address] & self->code_address_mask;
            if (!address) return is_leaf ? STUCK : FINISHED;
            address--; /* Inside the call, which may be its function's last instruction. */
        }
        if (self->trail) {
            self->trail[self->depth] = registers;
            self->trail[self->depth].values[self->register_count - 1] = address;
        }
        if ((outcome = append_caller(self, space, address)) != FINISHED) return outcome;
    }
    return STUCK;
}

/* A guess counts only if the rules of the callers then lead to the thread's first frame. */
static Outcome try_caller(Unwinder *self, const AddressSpace *space, Registers registers,
                          const Stack *stack, uint64_t return_address, size_t popped_words) {
    registers.values[self->stack_pointer] = stack->start + 8 * popped_words;
    Outcome outcome = append_caller(self, space, return_address - 1);
    if (outcome == FINISHED) outcome = follow(self, space, registers, stack);
    if (outcome == RAN_OUT && self->depth <= FRAMES_THAT_CONFIRM) outcome = STUCK;
    if (outcome == STUCK) self->depth = 1;
    return outcome;
}

/* Old return addresses litter a stack, and most follow calls to ordinary functions. -1: raised. */
static int may_return_here(Unwinder *self, const AddressSpace *space, uint64_t word) {
    const Region *region = region_at(space, word - 1);
    if (!region) return 0;
    Site *site = site_at(self, space, region, word - 1);
    if (!site) return -1;
    if (site->calls_code_without_rules == NOT_ASKED) {
        PyObject *answer = PyObject_CallMethod(self->describer, "calls_code_without_rules", "IK",
                                               site->file, (unsigned long long)site->offset);
        if (!answer) return -1;
        site->calls_code_without_rules = answer == Py_True ? YES : NO;
        Py_DECREF(answer);
    }
    return site->calls_code_without_rules == YES;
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
            int is_candidate = may_return_here(self, space, word);
            if (is_candidate < 0) return RAISED;
            if (!is_candidate) continue;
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

Outcome walk_stack(Unwinder *self, const AddressSpace *space, uint64_t address,
                   const Registers *registers, const Stack *stack) {
    const Site *leaf = site_at(self, space, region_at(space, address), address);
    if (!leaf) return RAISED;
    self->walk[0] = *leaf;
    self->depth = 1;
    if (!registers || leaf->flags & IS_STAND_IN) return STUCK;
    Outcome outcome = follow(self, space, *registers, stack);
    if (outcome != STUCK || self->depth > 1 || self->trail) return outcome;
    /* Hand-written code, such as BLAS kernels, has no rules or wrong ones. */
    bool has_link_register = self->return_address != self->register_count - 1;
    return (has_link_register ? search_frame_sizes : search_stack)(self, space, registers, stack);
}
