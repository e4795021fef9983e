/* The instructions of operations.c on x86-64, and the loops for each vector width. */

/* SSE's encodings are timed only on a CPU without AVX2 and FMA. */
enum { ANY, ONLY_SSE, AVX2, AVX512 };

static bool suits(int isa)
{
    bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (isa == AVX512)
        return __builtin_cpu_supports("avx512f");
    return isa == ANY || has_avx2 == (isa == AVX2);
}

/* SSE code is slow after wide vectors that were left in use. */
static inline void end_vectors(void)
{
    if (__builtin_cpu_supports("avx"))
        __asm__ volatile("vzeroupper");
}

/* Each width's bits, extension, register, encoding, suffix and bytes in memory. */
#define BITS_integer 0
#define BITS_sse_scalar 0
#define BITS_sse 128
#define BITS_scalar 0
#define BITS_xmm 128
#define BITS_ymm 256
#define BITS_zmm 512
#define ISA_integer ANY
#define ISA_sse_scalar ONLY_SSE
#define ISA_sse ONLY_SSE
#define ISA_scalar AVX2
#define ISA_xmm AVX2
#define ISA_ymm AVX2
#define ISA_zmm AVX512
#define WIDTH_integer(pick) pick("%%xmm", LEGACY, "s", "8")
#define WIDTH_sse_scalar(pick) pick("%%xmm", LEGACY, "s", "8")
#define WIDTH_sse(pick) pick("%%xmm", LEGACY, "p", "16")
#define WIDTH_scalar(pick) pick("%%xmm", VEX, "s", "8")
#define WIDTH_xmm(pick) pick("%%xmm", VEX, "p", "16")
#define WIDTH_ymm(pick) pick("%%ymm", VEX, "p", "32")
#define WIDTH_zmm(pick) pick("%%zmm", VEX, "p", "64")
#define PICK_REGISTER(name, encoding, packing, bytes) name
#define PICK_PREFIX(name, encoding, packing, bytes) PREFIX_##encoding
#define PICK_OPERANDS(name, encoding, packing, bytes) OPERANDS_##encoding
#define PICK_PACKING(name, encoding, packing, bytes) packing
#define PICK_BYTES(name, encoding, packing, bytes) bytes
#define PREFIX_LEGACY ""
#define PREFIX_VEX "v"
#define OPERANDS_LEGACY(last, source, destination) last ", " destination "\n"
#define OPERANDS_VEX(last, source, destination) last ", " source ", " destination "\n"
#define ELEMENT_0 "s"
#define ELEMENT_32 "s"
#define ELEMENT_64 "d"

#define SPARE 13
#define SOURCE 14
#define FACTOR 15
#define EACH_OF_12(F, ...)                                                                         \
    F(0, __VA_ARGS__) F(1, __VA_ARGS__) F(2, __VA_ARGS__) F(3, __VA_ARGS__) F(4, __VA_ARGS__)      \
    F(5, __VA_ARGS__) F(6, __VA_ARGS__) F(7, __VA_ARGS__) F(8, __VA_ARGS__) F(9, __VA_ARGS__)      \
    F(10, __VA_ARGS__) F(11, __VA_ARGS__)
#define EACH_OF_24(...) REPEAT(2, EACH_OF_12(__VA_ARGS__))
#define CLOBBERED                                                                                  \
    "rax", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "xmm0", "xmm1", "xmm2", "xmm3",   \
        "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13",        \
        "xmm14", "xmm15"
#define NEXT_ROUND "sub $1, %[rounds]\njnz 1b\n"

#define V(w, n) WIDTH_##w(PICK_REGISTER) TEXT(n)
#define PLAIN(w, name) WIDTH_##w(PICK_PREFIX) name " "
#define TYPED(w, e, name) PLAIN(w, name WIDTH_##w(PICK_PACKING) ELEMENT_##e)
#define OF(w, last, s, d) WIDTH_##w(PICK_OPERANDS)(V(w, last), V(w, s), V(w, d))
#define SLOT(w, area, n) area "+" TEXT(n) "*" WIDTH_##w(PICK_BYTES) "(%[at])"

/* Dividends have 31 bits and the divisor 15, since the time grows with the quotient's length. */
#define DIVIDEND "$0x5a827999"
#define SET(n, w, offset) PLAIN(w, "movups") offset "(%[at]), " V(w, n) "\n"
#define SETUP(w, e)                                                                                \
    EACH_OF_12(SET, w, START_##e) SET(SOURCE, w, START_##e) SET(FACTOR, w, FACTOR_##e)             \
    "mov $27183, %%ecx\nmov " DIVIDEND ", %%eax\nxor %%r8d, %%r8d\n"

#define ADD(w, e, s, d) TYPED(w, e, "add") OF(w, FACTOR, s, d)
#define MULTIPLY(w, e, s, d) TYPED(w, e, "mul") OF(w, FACTOR, s, d)
#define DIVIDE(w, e, s, d) TYPED(w, e, "div") OF(w, FACTOR, s, d)
#define MAXIMUM(w, e, s, d) TYPED(w, e, "max") OF(w, FACTOR, s, d)
#define FMA(w, e, s, d) TYPED(w, e, "fmadd213") OF(w, SOURCE, FACTOR, d)
#define ACCUMULATE(w, e, s, d) TYPED(w, e, "fmadd231") OF(w, SOURCE, FACTOR, d)
#define ROOT(w, e, s, d) TYPED(w, e, "sqrt") MERGED_##w(s) V(w, s) ", " V(w, d) "\n"
#define MERGED_scalar(s) V(scalar, s) ", "
#define MERGED_sse_scalar(s)
#define MERGED_sse(s)
#define MERGED_xmm(s)
#define MERGED_ymm(s)
#define MERGED_zmm(s)
#define CONVERT(w, e, s, d) PLAIN(w, "cvtdq2ps") V(w, s) ", " V(w, d) "\n"
#define WIDEN(w, e, s, d) PLAIN(w, "cvtps2pd") HALF_##w TEXT(s) ", " V(w, d) "\n"
#define NARROW(w, e, s, d) PLAIN(w, "cvtpd2ps") V(w, s) ", " HALF_##w TEXT(d) "\n"
#define HALF_sse "%%xmm"
#define HALF_xmm "%%xmm"
#define HALF_ymm "%%xmm"
#define HALF_zmm "%%ymm"
#define SHUFFLE(w, e, s, d) PLAIN(w, "shufps") "$0x1b, " OF(w, FACTOR, s, d)
#define PERMUTE(w, e, s, d) "vpermps " OF(w, s, FACTOR, d)
#define VECTOR_ADD(w, e, s, d) PLAIN(w, "paddd") OF(w, FACTOR, s, d)
#define VECTOR_MULTIPLY(w, e, s, d) PLAIN(w, MULTIPLY_##w) OF(w, FACTOR, s, d)
#define MULTIPLY_sse "pmuludq" /* pmulld came with SSE4.1. */
#define MULTIPLY_xmm "pmulld"
#define MULTIPLY_ymm "pmulld"
#define MULTIPLY_zmm "pmulld"
#define LOGIC(w, e, s, d) PLAIN(w, AND_##w) OF(w, FACTOR, s, d)
#define AND_sse "pand"
#define AND_xmm "pand"
#define AND_ymm "pand"
#define AND_zmm "pandd"
#define COPY(w, e, s, d) PLAIN(w, "movaps") V(w, s) ", " V(w, d) "\n"
#define LOAD(w, e, s, d) TYPED(w, 64, MOVE_##w) SLOT(w, LOADED, d) ", " V(w, d) "\n"
#define STORE(w, e, s, d) TYPED(w, 64, MOVE_##w) V(w, s) ", " SLOT(w, STORED, d) "\n"
#define FORWARD(w, e, s, d)                                                                        \
    STORE(w, e, s, d) TYPED(w, 64, MOVE_##w) SLOT(w, STORED, d) ", " V(w, d) "\n"
#define MOVE_sse_scalar "mov"
#define MOVE_scalar "mov"
#define MOVE_sse "movu"
#define MOVE_xmm "movu"
#define MOVE_ymm "movu"
#define MOVE_zmm "movu"

/* A gather loads indices for itself: register 0 starts as the table that it reads. */
#define INDEX_32 "d"
#define INDEX_64 "q"
#define LANES_AT(w, e, area) area "(%[at], " V(w, 0) ", " #e "/8)"
#define GATHER_NAME(e) "vpgather" INDEX_##e INDEX_##e " "
#define CLEAR_RESULT "vpxor %%xmm1, %%xmm1, %%xmm1\n"
#define GATHER_AVX2(w, e)                                                                          \
    CLEAR_RESULT "vpcmpeqd " OF(w, FACTOR, FACTOR, SPARE)                                          \
    GATHER_NAME(e) V(w, SPARE) ", " LANES_AT(w, e, INDICES_##e) ", " V(w, 1) "\n"
#define ALL_LANES "kxnorw %%k0, %%k0, %%k1\n"
#define GATHER_AVX512(w, e)                                                                        \
    CLEAR_RESULT ALL_LANES GATHER_NAME(e) LANES_AT(w, e, INDICES_##e) ", " V(w, 1) "%{%%k1%}\n"
#define SCATTER(w, e)                                                                              \
    ALL_LANES "vpscatter" INDEX_##e INDEX_##e " " V(w, 1) ", " LANES_AT(w, e, STORED) "%{%%k1%}\n"
#define INDEXED_LOOP(measure, kind, body, w, e)                                                    \
    LOOP(SETUP(w, e) SET(0, w, INDICES_##e), REPEAT(8, body), FACTS(measure, kind, w, e),          \
         .count = 8)
#define GATHERS_OF(gather, w, e)                                                                   \
    INDEXED_LOOP("throughput", "gather", gather(w, e), w, e)                                       \
    INDEXED_LOOP("latency", "gather", gather(w, e) COPY(w, e, 1, 0), w, e)
#define GATHERS(gather, w) GATHERS_OF(gather, w, 32) GATHERS_OF(gather, w, 64)

/* Six integer registers stand for the numbered ones. */
#define R(n) R_(n)
#define R_(n) R_##n
#define R_0 "%%r8"
#define R_1 "%%r9"
#define R_2 "%%r10"
#define R_3 "%%r11"
#define R_4 "%%r12"
#define R_5 "%%r13"
#define R_6 R_0
#define R_7 R_1
#define R_8 R_2
#define R_9 R_3
#define R_10 R_4
#define R_11 R_5
#define R_14 "%%rcx"
#define INTEGER_ADD(w, e, s, d) "add %%rcx, " R(d) "\n"
#define INTEGER_SHIFT(w, e, s, d) "shr $3, " R(d) "\n"
#define INTEGER_MULTIPLY(w, e, s, d) "imul $77, " R(s) ", " R(d) "\n"
#define INTEGER_TEST "cmp %%rcx, %%rax\n"
#define DIVISOR_32 "%%ecx"
#define DIVISOR_64 "%%rcx"
#define CHAINED_DIVIDE(w, e, s, d) "xor %%edx, %%edx\ndiv " DIVISOR_##e "\n"
#define RESTORE_DIVIDEND(w, e, s, d) "or " DIVIDEND ", %%eax\n"
#define INTEGER_DIVIDE(w, e, s, d) "mov " DIVIDEND ", %%eax\n" CHAINED_DIVIDE(w, e, s, d)
#define CHAINED_LOAD(w, e, s, d) "mov " LOADED "(%[at], %%r8, 8), %%r8\n"
#define INTEGER_LOAD(w, e, s, d) "mov " SLOT(integer, LOADED, d) ", " R(d) "\n"
#define INTEGER_STORE(w, e, s, d) "mov " R(s) ", " SLOT(integer, STORED, d) "\n"
#define INTEGER_FORWARD(w, e, s, d)                                                                \
    INTEGER_STORE(w, e, s, d) "mov " SLOT(integer, STORED, d) ", " R(d) "\n"
#define TRANSFER(w, e, s, d) "movq " V(integer, s) ", " R(d) "\n"
#define TRANSFER_BACK "movq %%r8, %%xmm0\n"
#define JUMP "jmp "
#define NOP "nopl (%%rax)\n"
#define NOP_BYTES "3"
#define UNTAKEN_BRANCH(w, e, s, d) "cmp %%rcx, %%rax\nje 1b\n"
#define TAKEN_BRANCH "cmp %%rcx, %%rax\njne 2f\n.p2align 5\n2:\n"
#define BRANCH_ON_TOP_BIT "add %[bits], %[bits]\njc 2f\nnop\n2:\n.p2align 4\n"

FLOATS(sse_scalar) VECTORS(sse) WINDOW(sse) DISPATCH(sse)
FLOATS(scalar) FUSED(scalar)
VECTORS(xmm) FUSED(xmm) MIXES(xmm) GATHERS(GATHER_AVX2, xmm) WINDOW(xmm) DISPATCH(xmm)
VECTORS(ymm) FUSED(ymm) MIXES(ymm) GATHERS(GATHER_AVX2, ymm) BOTH("permute", PERMUTE, ymm, 0)
VECTORS(zmm) FUSED(zmm) MIXES(zmm) GATHERS(GATHER_AVX512, zmm) BOTH("permute", PERMUTE, zmm, 0)
INDEXED_LOOP("throughput", "scatter", SCATTER(zmm, 32), zmm, 32)
INDEXED_LOOP("throughput", "scatter", SCATTER(zmm, 64), zmm, 64)
