/* The keeper stands between a caller and a program that the caller must not see as its child. */
#pragma once

enum { KEPT_CHANNEL = 3, STACK_BYTES = 32 << 10 };

typedef struct {
    _Alignas(16) char keeper_stack[STACK_BYTES], program_stack[STACK_BYTES];
    int caller, keeper;
    int channel; /* Becomes the program's KEPT_CHANNEL. */
    int output;  /* Becomes its standard output and error. */
    char **arguments, **environment;
    int program; /* Its pid, once it has one. */
    int error;   /* Why it could not be started. */
} Errand;

/* Runs in the caller's memory, with all signals blocked. Returns when no descendant is left. */
int keep(void *errand);
