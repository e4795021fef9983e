import pytest

from profile_codelet.profiler.model.code import Function
from profile_codelet.profiler.model.recording import Module
from profile_codelet.profiler.objfile.categories import categorise


@pytest.mark.parametrize(
    ("path", "symbol", "category"),
    [
        ("/usr/lib/libgomp.so.1.0.0", "sub_1f6a0", "OMP"),
        ("/env/site-packages/scikit_learn.libs/libgomp-a34b3233.so.1.0.0", "sub_10", "OMP"),
        ("/usr/lib/llvm-14/lib/libomp.so.5", "sub_10", "OMP"),
        ("/usr/lib/libmpich.so.12.2.2", "sub_10", "MPI"),
        ("/opt/openmpi/lib/libopen-pal.so.40", "opal_progress", "MPI"),
        ("/usr/lib/libm.so.6", "sub_10", "Math"),
        ("/usr/lib/libblas.so.3.11.0", "dgemm_", "Math"),
        ("/usr/lib/libc.so.6", "_int_malloc", "Memory"),
        ("/usr/lib/libc.so.6", "__GI___pthread_mutex_lock", "Pthread"),
        ("/usr/lib/libc.so.6", "__vfprintf_internal", "IO"),
        ("/usr/lib/libc.so.6", "sched_yield", "System"),
        ("/usr/lib/libmagic.so.1", "sub_10", "Others"),
        ("/env/site-packages/numba/_nrt_python.cpython-311.so", "NRT_dealloc", "Memory"),
        ("/env/site-packages/numba/_dispatcher.cpython-311.so", "sub_10", "Python"),
        ("/env/site-packages/numba/_helperlib.cpython-311.so", "numba_exp", "Math"),
        ("/env/site-packages/numba/workqueue.cpython-311.so", "thread_worker", "OMP"),
        ("/home/user/libmesh.so", "refine", "Exe"),
        ("/home/user/app", "GOMP_parallel", "OMP"),
        ("/home/user/app", "log", "Exe"),
    ],
)
def test_categories(path, symbol, category):
    function = Function(symbol, symbol, symbol, ranges=())
    assert categorise(Module(path.rpartition("/")[2], path, "file"), None, function) == category
