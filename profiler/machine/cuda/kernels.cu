// Dependent loads by one thread, timed with the multiprocessor's own cycle counter.

typedef unsigned long long u64;

// Through L1, whatever the compiler's default for this GPU.
__device__ __forceinline__ u64 load(u64 address)
{
    u64 value;
    asm volatile("ld.global.ca.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
    return value;
}

__device__ __forceinline__ u64 now_ns()
{
    u64 time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time) : : "memory");
    return time;
}

// state[0] is the node to go on from. The timed loads' cycles go to state[1], their ns to state[2].
extern "C" __global__ void chase(u64 *state, u64 warming_loads, u64 timed_loads)
{
    u64 node = state[0];
    for (u64 i = 0; i < warming_loads; i++)
        node = load(node);
    const u64 start_ns = now_ns();
    const long long start = clock64();
#pragma unroll 16
    for (u64 i = 0; i < timed_loads; i++)
        node = load(node);
    state[1] = clock64() - start;
    state[2] = now_ns() - start_ns;
    state[0] = node;
}

#define MOST_ACCESSES 1024

// Results wait in shared memory, so that storing them disturbs no cache. Storing the byte there
// makes the second reading of the counter wait for the load.
extern "C" __global__ void walk(const unsigned char *zeros, u64 stride, u64 accesses,
                                unsigned *cycles)
{
    __shared__ volatile unsigned elapsed[MOST_ACCESSES], loaded;
#pragma unroll 1
    for (unsigned i = 0; i < accesses; i++) {
        unsigned byte;
        const unsigned start = clock();
        asm volatile("ld.global.ca.u8 %0, [%1];" : "=r"(byte) : "l"(zeros) : "memory");
        loaded = byte;
        elapsed[i] = clock() - start;
        zeros += stride + byte;
    }
    for (unsigned i = 0; i < accesses; i++)
        cycles[i] = elapsed[i];
}
