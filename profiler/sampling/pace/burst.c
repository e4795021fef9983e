/* Fixed work that fills a core's integer units, so that it feels both the clock and a neighbour.
 * Saved profiles hold its time: changing the work would make old and new ones incomparable. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>
#include <time.h>

enum { TRIES = 3, ROUNDS = 2000, STEPS = 4 };

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void burst(void)
{
    uint64_t a = 1, b = 2, c = 3, d = 4, e = 5, f = 6;
    for (uint64_t round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 4
        for (int step = 0; step < STEPS; step++) {
            a += round, b ^= round, c += round, d ^= round, e += round, f ^= round;
            __asm__ volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e), "+r"(f));
        }
    }
}

/* The fastest try, since the first runs cold and an interrupt may hit another. */
static PyObject *time_burst_ns(PyObject *module, PyObject *unused)
{
    int64_t fastest_ns = INT64_MAX;
    for (int attempt = 0; attempt < TRIES; attempt++) {
        const int64_t began_ns = now_ns();
        burst();
        const int64_t took_ns = now_ns() - began_ns;
        fastest_ns = took_ns < fastest_ns ? took_ns : fastest_ns;
    }
    return PyLong_FromLongLong(fastest_ns);
}

static PyMethodDef methods[] = {
    {"time_burst_ns", time_burst_ns, METH_NOARGS, "Time a few microseconds of fixed work."},
    {NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_burst", NULL, 0, methods};

PyMODINIT_FUNC PyInit__burst(void)
{
    return PyModuleDef_Init(&definition);
}
