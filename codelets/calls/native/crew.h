/* Helper threads that last from call to call, and share the items of a task with the caller.
 * A crew has one caller at a time. It starts as zeros. */
#pragma once
#include <sched.h>

#include "../../native/task.h"

struct job {
    task *run;
    const struct plan *plan;
    struct arrays arrays; /* with the caller's scratch area, which the helpers' follow */
    int64_t scratch_step, items, threads;
};

struct crew {
    struct helper **helpers;
    int64_t size;
    unsigned forks;  /* of the process, when the helpers were started */
    cpu_set_t place; /* where they may run */
};

/* Call once. Returns an error number. */
HIDDEN int watch_forks(void);

/* Returns whether any item returned true. If helpers cannot be started, fewer threads do it all. */
HIDDEN bool run_job(struct crew *, const struct job *);

/* Ends the helpers. The next job starts new ones. */
HIDDEN void dismiss_helpers(struct crew *);
