#pragma once
#include "../native.h"

enum { MOST_REGISTERS = 33, DEEPEST_WALK = 4096, LONGEST_TRAIL = 8 };

/* The values of `Frame.caller` that are no frame, as in model/recording.py. */
enum { NO_STACK = -1, OUTERMOST = -2, UNFOLLOWED = -3 };
enum { NO_PYTHON = -1 };

/* As in sites.py. */
enum {
    IS_OUTERMOST = 1,
    IS_SIGNAL_FRAME = 2,
    SPINS = 4,
    HELPS_TO_WAIT = 8,
    IS_STAND_IN = 16,
    IS_PROVISIONAL = 32,
    IS_GUESSED = 64,
    LOSES_REGISTERS = 128,
};

/* What is known of one code address. */
typedef struct {
    uint32_t file, flags;
    uint64_t offset;
    PyObject *step; /* From steps.py, or null for code without unwind rules. Borrowed. */
    uint64_t batch; /* The one in which it was described. */
    enum { NOT_ASKED, NO_CALL, CALL, CALL_WITHOUT_RULES } call; /* That ends here. */
} Site;

/* As in process/address_space.py, where they are sorted by falling address. */
typedef struct {
    uint64_t start, end, bias, file;
} Region;

typedef struct {
    const Region *regions;
    size_t count;
    uint32_t anonymous_file;
} AddressSpace;

typedef struct {
    const char *near, *rest; /* The copy is in two pieces. */
    uint64_t start, near_size, size;
} Stack;

typedef struct {
    uint64_t values[MOST_REGISTERS];
} Registers;

typedef struct {
    uint32_t file;
    int32_t caller;
    uint64_t offset;
    bool waits;
    int32_t python;
} Frame;

typedef struct {
    Frame *frames;
    size_t count, capacity, most_edges;
    Table edges; /* From a caller and a site to a frame, which in a recursion is an earlier one. */
    Table python_copies; /* From a frame and a Python stack to the copy that has that stack. */
} FrameTree;

typedef struct {
    PyObject_HEAD
    PyObject *describer; /* sites.py's SiteDescriber. */
    PyObject *steps;     /* Keeps one of each. */
    unsigned register_count, stack_pointer, frame_pointer, return_address;
    int is_from_file; /* A sample's address may then be the kernel's, or precede its registers. */
    unsigned long long code_address_mask;
    uint64_t batch;
    Site *sites;
    size_t site_capacity;
    Table site_indices;
    FrameTree tree;
    Site walk[DEEPEST_WALK]; /* The latest, from the leaf outward. */
    size_t depth;
    Registers *trail; /* While it is set, a walk is short and notes each frame's registers. */
} Unwinder;

typedef enum {
    RAISED,   /* There is a Python exception. */
    STUCK,    /* The rules are missing, or lead to nonsense. */
    RAN_OUT,  /* The stack goes on beyond what was copied. */
    FINISHED, /* A step found the caller; a walk, the thread's first frame. */
} Outcome;

bool load_word(const Stack *stack, uint64_t address, uint64_t *word);
Outcome take_step(PyObject *step, const Stack *stack, unsigned register_count, Registers *registers,
                  uint64_t *cfa);
/* Without `registers` the walk has only its leaf. */
Outcome walk_stack(Unwinder *self, const AddressSpace *space, uint64_t address,
                   const Registers *registers, const Stack *stack);
/* `chain` holds what the kernel found by frame pointers: an address, then return addresses. */
Outcome walk_chain(Unwinder *self, const AddressSpace *space, uint64_t address, const Stack *chain);
/* The leaf's frame, or -1 with an exception. `root` is the caller of the walk's last site. */
int32_t fold_walk(FrameTree *tree, const Site *walk, size_t depth, int32_t root);
/* Likewise -1 with an exception. */
int32_t frame_with_python(FrameTree *tree, int32_t frame, int32_t stack);
