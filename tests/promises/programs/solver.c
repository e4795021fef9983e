/* For the CPU seconds given: a strided sum, calls to libm, and a second thread that divides. */
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

enum { SIDE = 512 };
double grid[SIDE][SIDE];
volatile double sink, other_sink;
static double seconds;

__attribute__((noinline)) double columns(void)
{
    double total = 0;
    for (int x = 0; x < SIDE; x++)
        for (int y = 0; y < SIDE; y++)
            total += grid[y][x];
    return total;
}

__attribute__((noinline)) void decay(void)
{
    for (int i = 0; i < 40000; i++)
        sink = exp(-sink);
}

void *divide(void *unused)
{
    while (clock() < seconds * CLOCKS_PER_SEC / 2)
        for (int i = 0; i < 100000; i++)
            other_sink = 1 / (other_sink + 2);
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    seconds = atof(argv[1]);
    pthread_create(&thread, NULL, divide, NULL);
    while (clock() < seconds * CLOCKS_PER_SEC) {
        grid[1][1] = columns();
        decay();
    }
    pthread_join(thread, NULL);
    return argc > 2 ? atoi(argv[2]) : 0;
}
