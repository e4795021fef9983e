/* The `profile-codelet` command. It notes which signals are ignored, and hands over to Python.
 *
 * Python ignores SIGPIPE and SIGXFSZ before it runs any script, and keeps no record of how it found
 * them. A recorded program must find them as it would have.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The installer puts it beside this file. A process takes the first 15 letters for its name. */
static const char SCRIPT[] = "profile-codelet-main";

static unsigned long long bit_if_ignored(int number) {
    struct sigaction action;
    return !sigaction(number, NULL, &action) && action.sa_handler == SIG_IGN ? 1ULL << (number - 1) : 0;
}

int main(int count, char **arguments) {
    char path[PATH_MAX + sizeof SCRIPT] = "", mask[20];
    if (readlink("/proc/self/exe", path, PATH_MAX) <= 0) {
        fprintf(stderr, "profile-codelet: cannot read /proc/self/exe: %s; mount /proc\n", strerror(errno));
        return 2;
    }
    strcpy(strrchr(path, '/') + 1, SCRIPT);
    snprintf(mask, sizeof mask, "%llx", bit_if_ignored(SIGPIPE) | bit_if_ignored(SIGXFSZ));
    setenv("PROFILE_CODELET_IGNORED_SIGNALS", mask, 1);
    execv(path, arguments);
    fprintf(stderr, "profile-codelet: cannot run %s: %s; install the package again\n", path, strerror(errno));
    return 2;
}
