/* Fixed work: an empty loop. A core's two hardware threads take turns to fetch instructions, so
 * any neighbour halves its speed, where one that fills the arithmetic units feels only some.
 * Saved profiles hold its time: changing the work would make old and new ones incomparable. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>
#include <time.h>

enum { TRIES = 3, ROUNDS = 12000 };

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

__attribute__((noinline, aligned(64))) static void burst(void)
{
#pragma GCC unroll 1
    for (int round = 0; round < ROUNDS; round++)
        __asm__ volatile("");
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
