/* The instructions of operations.c on aarch64, and the loops for scalars and NEON. */

static bool suits(int isa)
{
    return true;
}

static inline void end_vectors(void) {}

#define BITS_integer 0
#define BITS_scalar 0
#define BITS_neon 128
#define ISA_integer 0
#define ISA_scalar 0
#define ISA_neon 0

#define SPARE 29
#define SOURCE 30
#define FACTOR 31
#define EACH_OF_24(F, ...)                                                                         \
    F(0, __VA_ARGS__) F(1, __VA_ARGS__) F(2, __VA_ARGS__) F(3, __VA_ARGS__) F(4, __VA_ARGS__)      \
    F(5, __VA_ARGS__) F(6, __VA_ARGS__) F(7, __VA_ARGS__) F(8, __VA_ARGS__) F(9, __VA_ARGS__)      \
    F(10, __VA_ARGS__) F(11, __VA_ARGS__) F(12, __VA_ARGS__) F(13, __VA_ARGS__)                    \
    F(14, __VA_ARGS__) F(15, __VA_ARGS__) F(16, __VA_ARGS__) F(17, __VA_ARGS__)                    \
    F(18, __VA_ARGS__) F(19, __VA_ARGS__) F(20, __VA_ARGS__) F(21, __VA_ARGS__)                    \
    F(22, __VA_ARGS__) F(23, __VA_ARGS__)
#define CLOBBERED                                                                                  \
    "x5", "x6", "x7", "x8", "x9", "x10", "x11", "v0", "v1", "v2",                                  \
        "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15", "v16", \
        "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v29", "v30", "v31"
#define NEXT_ROUND "subs %[rounds], %[rounds], #1\nb.ne 1b\n"

/* A register as arithmetic names it, and as a load does. */
#define V(w, e, n) V_##w##_##e(TEXT(n))
#define V_scalar_0(n) "s" n
#define V_scalar_32(n) "s" n
#define V_scalar_64(n) "d" n
#define V_neon_0(n) "v" n ".4s"
#define V_neon_32(n) "v" n ".4s"
#define V_neon_64(n) "v" n ".2d"
#define V_neon_8(n) "v" n ".16b"
#define WHOLE_scalar "d"
#define WHOLE_neon "q"
#define BYTES_integer "8"
#define BYTES_scalar "8"
#define BYTES_neon "16"
#define SLOT(w, area, n) "[%[at], #(" area "+" TEXT(n) "*" BYTES_##w ")]\n"
#define OF(w, e, s, d) V(w, e, d) ", " V(w, e, s) ", " V(w, e, FACTOR)

/* The divisor in x6 has 15 bits and the dividend in x7 31, since the time grows with the quotient's
 * length. x5 points to zeros. */
#define SET(n, offset) "ldr q" TEXT(n) ", [%[at], #" offset "]\n"
#define SETUP(w, e)                                                                                \
    EACH_OF_24(SET, START_##e) SET(SOURCE, START_##e) SET(FACTOR, FACTOR_##e)                      \
    "mov x6, #27183\nmov x7, #0x7999\nmovk x7, #0x5a82, lsl #16\nmov x9, x7\nmov x8, #0\n"         \
    "add x5, %[at], #" LOADED "\n"

#define ADD(w, e, s, d) "fadd " OF(w, e, s, d) "\n"
#define MULTIPLY(w, e, s, d) "fmul " OF(w, e, s, d) "\n"
#define DIVIDE(w, e, s, d) "fdiv " OF(w, e, s, d) "\n"
#define MAXIMUM(w, e, s, d) "fmax " OF(w, e, s, d) "\n"
#define FUSED_scalar(e, s, d) "fmadd " OF(scalar, e, s, d) ", " V(scalar, e, d) "\n"
#define FUSED_neon(e, s, d) "fmla " OF(neon, e, s, d) "\n"
#define FMA(w, e, s, d) FUSED_##w(e, d, d)
#define ACCUMULATE(w, e, s, d) FUSED_##w(e, SOURCE, d)
#define ROOT(w, e, s, d) "fsqrt " V(w, e, d) ", " V(w, e, s) "\n"
#define CONVERT(w, e, s, d) "scvtf " V(w, e, d) ", " V(w, e, s) "\n"
#define WIDEN(w, e, s, d) "fcvtl " V(w, 64, d) ", v" TEXT(s) ".2s\n"
#define NARROW(w, e, s, d) "fcvtn v" TEXT(d) ".2s, " V(w, 64, s) "\n"
#define SHUFFLE(w, e, s, d) "zip1 " OF(w, e, s, d) "\n"
#define VECTOR_ADD(w, e, s, d) "add " OF(w, e, s, d) "\n"
#define VECTOR_MULTIPLY(w, e, s, d) "mul " OF(w, e, s, d) "\n"
#define LOGIC(w, e, s, d) "and " OF(w, 8, s, d) "\n"
#define COPY(w, e, s, d) "mov " V(w, 8, d) ", " V(w, 8, s) "\n"
#define LOAD(w, e, s, d) "ldr " WHOLE_##w TEXT(d) ", " SLOT(w, LOADED, d)
#define STORE(w, e, s, d) "str " WHOLE_##w TEXT(s) ", " SLOT(w, STORED, d)
#define FORWARD(w, e, s, d) STORE(w, e, s, d) "ldr " WHOLE_##w TEXT(d) ", " SLOT(w, STORED, d)

/* Sources and destinations are apart, so two registers stand for the numbered ones. */
#define R(n) R_(n)
#define R_(n) R_##n
#define R_0 "x8"
#define R_30 "x6"
#define CHAINED_OR_FREE(s) CHAINED_OR_FREE_(s)
#define CHAINED_OR_FREE_(s) TARGET_##s
#define TARGET_0 "x8"
#define TARGET_30 "x10"
#define INTEGER(name, s, last) name " " CHAINED_OR_FREE(s) ", " R(s) ", " last "\n"
#define INTEGER_ADD(w, e, s, d) INTEGER("add", s, "x7")
#define INTEGER_SHIFT(w, e, s, d) INTEGER("lsr", s, "#3")
#define INTEGER_MULTIPLY(w, e, s, d) INTEGER("mul", s, "x7")
#define INTEGER_TEST "add x11, x6, x7\n"
#define BANK_32 "w"
#define BANK_64 "x"
#define INTEGER_DIVIDE(w, e, s, d) "udiv " BANK_##e "10, " BANK_##e "7, " BANK_##e "6\n"
#define CHAINED_DIVIDE(w, e, s, d) "udiv " BANK_##e "9, " BANK_##e "9, " BANK_##e "6\n"
#define RESTORE_DIVIDEND(w, e, s, d) "orr x9, x9, x7\n"
#define CHAINED_LOAD(w, e, s, d) "ldr x8, [x5, x8]\n"
#define INTEGER_LOAD(w, e, s, d) "ldr x10, " SLOT(integer, LOADED, d)
#define INTEGER_STORE(w, e, s, d) "str " R(s) ", " SLOT(integer, STORED, d)
#define INTEGER_FORWARD(w, e, s, d) INTEGER_STORE(w, e, s, d) "ldr x8, " SLOT(integer, STORED, d)
#define TRANSFER(w, e, s, d) "fmov " CHAINED_OR_FREE(s) ", d" TEXT(s) "\n"
#define TRANSFER_BACK "fmov d0, x8\n"
#define JUMP "b "
#define NOP "nop\n"
#define NOP_BYTES "4"
#define UNTAKEN_BRANCH(w, e, s, d) "cmp x6, x7\nb.eq 1b\n"
#define TAKEN_BRANCH "cmp x6, x7\nb.ne 2f\n.p2align 5\n2:\n"
#define BRANCH_ON_TOP_BIT "adds %[bits], %[bits], %[bits]\nb.cs 2f\nnop\n2:\n.p2align 4\n"

FLOATS(scalar) FUSED(scalar)
VECTORS(neon) FUSED(neon) MIXES(neon) WINDOW(neon) DISPATCH(neon)
