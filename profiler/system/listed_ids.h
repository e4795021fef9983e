/* /proc may be that of an outer PID namespace, and list threads by other ids than ours. */
#pragma once
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_NAMESPACES = 33 };

/* A thread's ids, from the listed one inward. Returns how many. 0 stands for this process. */
static inline int namespace_ids(pid_t listed, pid_t ids[MOST_NAMESPACES]) {
    char path[32] = "/proc/self/status", text[4096];
    if (listed) snprintf(path, sizeof path, "/proc/%d/status", listed);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC), count = 0;
    ssize_t length = descriptor < 0 ? 0 : read(descriptor, text, sizeof text - 1);
    if (descriptor >= 0) close(descriptor);
    text[length > 0 ? length : 0] = 0;
    char *at = strstr(text, "\nNSpid:");
    if (at) at += strlen("\nNSpid:");
    while (at && *at == '\t' && count < MOST_NAMESPACES) ids[count++] = strtol(at, &at, 10);
    return count;
}

/* Our id for a thread of our namespace or of one inside it; 0 if it has gone. */
static inline pid_t own_id(pid_t listed) {
    pid_t ids[MOST_NAMESPACES];
    int depth = namespace_ids(0, ids) - 1;
    if (depth <= 0) return listed;
    return namespace_ids(listed, ids) > depth ? ids[depth] : 0;
}
