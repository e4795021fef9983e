/* What a capsule from `Watcher.stop_hook` holds: the call for a thread that ptrace has stopped. */
#pragma once
#include <sys/types.h>

#define STOP_HOOK_NAME "profile_codelet.stop_hook"

typedef struct StopHook {
    void (*on_stop)(struct StopHook *self, pid_t tid);
} StopHook;
