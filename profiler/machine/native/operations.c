/* Builds the loops of operations.h from an architecture's instructions.
 *
 * An instruction is a macro of its width, its element's bits, a source and a destination register.
 * One that always reads its destination too ignores the source. */
#include "operations.h"

#include <string.h>

#define REPEAT(times, text) ".rept " #times "\n" text ".endr\n"
#define TEXT(number) TEXT_(number)
#define TEXT_(number) #number
#define NAME(number) NAME_(number)
#define NAME_(number) operation_loop_##number

/* The linker gathers the entries into one table. */
#define LOOP(setup, body, ...) NAMED_LOOP(NAME(__COUNTER__), setup, body, __VA_ARGS__)
#define NAMED_LOOP(...) NAMED_LOOP_(__VA_ARGS__)
#define NAMED_LOOP_(name, setup, body, ...)                                                        \
    static void name(size_t rounds, void *operands)                                                \
    {                                                                                              \
        __asm__ volatile(setup ".p2align 6\n1:\n" body NEXT_ROUND                                  \
                         : [rounds] "+r"(rounds)                                                   \
                         : [at] "r"(operands)                                                      \
                         : "cc", "memory", CLOBBERED);                                             \
        end_vectors();                                                                             \
    }                                                                                              \
    static const struct operation_loop name##_facts = {.run = name, __VA_ARGS__};                  \
    __attribute__((used, section("operation_loops"))) static const struct operation_loop           \
        *name##_entry = &name##_facts;

#define FACTS(measure_, kind_, width, element)                                                     \
    .measure = measure_, .kind = kind_, .element_bits = element, .vector_bits = BITS_##width,      \
    .isa = ISA_##width

#define LATENCY(kind, op, width, element)                                                          \
    LOOP(SETUP(width, element), REPEAT(48, op(width, element, 0, 0)),                              \
         FACTS("latency", kind, width, element), .count = 48)

/* The chain also goes through `helper`, whose own latency is taken off afterwards. */
#define HELPED_LATENCY(kind, op, helper, helper_op, width, element)                                \
    LOOP(SETUP(width, element),                                                                    \
         REPEAT(24, op(width, element, 0, 0) helper_op(width, element, 0, 0)),                     \
         FACTS("latency", kind, width, element), .count = 24, .other = helper, .other_count = 24)

#define INDEPENDENT(n, op, width, element) op(width, element, SOURCE, n)
#define THROUGHPUT(kind, op, width, element)                                                       \
    LOOP(SETUP(width, element), REPEAT(4, EACH_OF_24(INDEPENDENT, op, width, element)),            \
         FACTS("throughput", kind, width, element), .count = 96)

#define BOTH(...) LATENCY(__VA_ARGS__) THROUGHPUT(__VA_ARGS__)

/* In a mix only FMAs and stores take the numbered registers, so no kind waits for the other. */
#define MIXED_add(width, n) ADD(width, 32, SOURCE, SPARE)
#define MIXED_multiply(width, n) MULTIPLY(width, 32, SOURCE, SPARE)
#define MIXED_fma(width, n) ACCUMULATE(width, 32, SOURCE, n)
#define MIXED_min_max(width, n) MAXIMUM(width, 32, SOURCE, SPARE)
#define MIXED_convert(width, n) CONVERT(width, 32, SOURCE, SPARE)
#define MIXED_shuffle(width, n) SHUFFLE(width, 32, SOURCE, SPARE)
#define MIXED_vector_integer(width, n) VECTOR_ADD(width, 32, SOURCE, SPARE)
#define MIXED_logic(width, n) LOGIC(width, 32, SOURCE, SPARE)
#define MIXED_store(width, n) STORE(width, 32, SOURCE, n)
#define MIXED_integer_load(width, n) INTEGER_LOAD(width, 0, SOURCE, n)
#define MIXED_integer_store(width, n) INTEGER_STORE(width, 0, SOURCE, n)
#define GROUP(n, width, a, times, b) REPEAT(times, MIXED_##a(width, n)) MIXED_##b(width, n)
#define MIX(width, a, times, b)                                                                    \
    LOOP(SETUP(width, 32), EACH_OF_24(GROUP, width, a, times, b), FACTS("mix", #a, width, 0),      \
         .count = 24 * times, .other = #b, .other_count = 24)

/* A kind with few units hides the other's in an even mix, so each also gets the larger part. */
#define PAIR(width, a, b) MIX(width, a, 1, b) MIX(width, a, 2, b) MIX(width, b, 2, a)
#define WITH_1(width, a) PAIR(width, a, fma)
#define WITH_2(width, a) WITH_1(width, a) PAIR(width, a, multiply)
#define WITH_3(width, a) WITH_2(width, a) PAIR(width, a, add)
#define WITH_4(width, a) WITH_3(width, a) PAIR(width, a, shuffle)
#define WITH_5(width, a) WITH_4(width, a) PAIR(width, a, vector_integer)
#define WITH_6(width, a) WITH_5(width, a) PAIR(width, a, logic)
#define MIXES(width)                                                                               \
    WITH_1(width, multiply) WITH_2(width, add) WITH_3(width, shuffle)                              \
    WITH_4(width, vector_integer) WITH_5(width, logic)                                             \
    WITH_6(width, min_max) WITH_6(width, convert) WITH_6(width, store)                             \
    PAIR(width, convert, store)

#define ARITHMETIC_OF(width, element)                                                              \
    BOTH("add", ADD, width, element)                                                               \
    BOTH("multiply", MULTIPLY, width, element)                                                     \
    BOTH("divide", DIVIDE, width, element)                                                         \
    THROUGHPUT("sqrt", ROOT, width, element)                                                       \
    /* Roots alone would soon be those of 1, for which dividers have a shortcut. */                \
    HELPED_LATENCY("sqrt", ROOT, "add", ADD, width, element)

#define FUSED_OF(width, element)                                                                   \
    LATENCY("fma", FMA, width, element)                                                            \
    THROUGHPUT("fma", ACCUMULATE, width, element)                                                  \
    LATENCY("accumulate", ACCUMULATE, width, element)
#define FUSED(width) FUSED_OF(width, 32) FUSED_OF(width, 64)

#define FLOATS(width)                                                                              \
    ARITHMETIC_OF(width, 32) ARITHMETIC_OF(width, 64)                                              \
    BOTH("min_max", MAXIMUM, width, 0)                                                             \
    THROUGHPUT("load", LOAD, width, 0)                                                             \
    THROUGHPUT("store", STORE, width, 0)                                                           \
    LATENCY("store", FORWARD, width, 0)

#define VECTORS(width)                                                                             \
    FLOATS(width)                                                                                  \
    BOTH("convert", CONVERT, width, 0)                                                             \
    THROUGHPUT("resize", WIDEN, width, 0)                                                          \
    LOOP(SETUP(width, 32), REPEAT(24, WIDEN(width, 0, 0, 0) NARROW(width, 0, 0, 0)),               \
         FACTS("latency", "resize", width, 0), .count = 48)                                        \
    BOTH("shuffle", SHUFFLE, width, 0)                                                             \
    BOTH("vector_integer", VECTOR_ADD, width, 0)                                                   \
    BOTH("vector_multiply", VECTOR_MULTIPLY, width, 0)                                             \
    BOTH("logic", LOGIC, width, 0)

/* A long chain in each round, free of the round before: how many rounds overlap tells how many
 * instructions can wait for their operands. */
#define WINDOW(width)                                                                              \
    LOOP(SETUP(width, 32), COPY(width, 0, SOURCE, 0) REPEAT(64, MULTIPLY(width, 32, 0, 0)),        \
         FACTS("throughput", "window", width, 32), .count = 64)

/* Three integer instructions, two of vectors and a load: no kind of unit runs out first. */
#define SLOTS_OF(n, width)                                                                         \
    INTEGER_TEST LOGIC(width, 0, SOURCE, n) INTEGER_TEST                                           \
    LOAD(width, 0, SOURCE, SPARE) INTEGER_TEST VECTOR_ADD(width, 0, SOURCE, n)
#define DISPATCH(width)                                                                            \
    LOOP(SETUP(width, 32), EACH_OF_24(SLOTS_OF, width), FACTS("throughput", "dispatch", width, 0), \
         .count = 24 * 6 + 1)

#if defined(__x86_64__)
#include "operations_x86.h"
#else
#include "operations_aarch64.h"
#endif

LATENCY("integer", INTEGER_ADD, integer, 0)
LOOP(SETUP(integer, 0), REPEAT(191, INTEGER_TEST), FACTS("throughput", "integer", integer, 0),
     .count = 192)
BOTH("shift", INTEGER_SHIFT, integer, 0)
BOTH("integer_multiply", INTEGER_MULTIPLY, integer, 0)
THROUGHPUT("integer_divide", INTEGER_DIVIDE, integer, 32)
THROUGHPUT("integer_divide", INTEGER_DIVIDE, integer, 64)
HELPED_LATENCY("integer_divide", CHAINED_DIVIDE, "integer", RESTORE_DIVIDEND, integer, 32)
HELPED_LATENCY("integer_divide", CHAINED_DIVIDE, "integer", RESTORE_DIVIDEND, integer, 64)
LATENCY("integer_load", CHAINED_LOAD, integer, 0)
THROUGHPUT("integer_load", INTEGER_LOAD, integer, 0)
THROUGHPUT("integer_store", INTEGER_STORE, integer, 0)
HELPED_LATENCY("integer_store", INTEGER_FORWARD, "integer", INTEGER_ADD, integer, 0)
PAIR(integer, integer_load, integer_store)
THROUGHPUT("transfer", TRANSFER, integer, 0)
LOOP(SETUP(integer, 0), REPEAT(24, TRANSFER(integer, 0, 0, 0) TRANSFER_BACK),
     FACTS("latency", "transfer", integer, 0), .count = 48)
THROUGHPUT("branch", UNTAKEN_BRANCH, integer, 0)
LOOP(SETUP(integer, 0), REPEAT(7, TAKEN_BRANCH), FACTS("throughput", "taken_branch", integer, 0),
     .count = 8)
LOOP(SETUP(integer, 0), INTEGER_ADD(integer, 0, 0, 0), FACTS("throughput", "loop", integer, 0),
     .count = 1)

/* The loop starts `nops` before the end of a 64-byte block, and its branch is in the next. */
#define SPLIT(nops)                                                                                \
    LOOP("", JUMP "1f\n.p2align 6\n.skip 64-" #nops "*" NOP_BYTES "\n1:\n" REPEAT(nops, NOP),      \
         FACTS("split", "fetch", integer, 0), .count = nops + 1)
SPLIT(1) SPLIT(4) SPLIT(5) SPLIT(6) SPLIT(7) SPLIT(8) SPLIT(9) SPLIT(10) SPLIT(11) SPLIT(12)
SPLIT(13)

extern const struct operation_loop *__start_operation_loops[], *__stop_operation_loops[];

const struct operation_loop *operation_loop_at(size_t index)
{
    size_t count = __stop_operation_loops - __start_operation_loops;
    return index < count ? __start_operation_loops[index] : NULL;
}

bool suits_this_cpu(const struct operation_loop *loop)
{
    return suits(loop->isa);
}

/* Every mantissa is full, as in real data. The factors are so near 1 that chains stay in range. */
void fill_operands(struct operands *operands)
{
    memset(operands, 0, sizeof *operands);
    for (int lane = 0; lane < 16; lane++) {
        operands->start32[lane] = operands->start64[lane / 2] = 1.3591409142295225;
        operands->factor32[lane] = operands->factor64[lane / 2] = 1.0000314159265359;
        operands->indices32[lane] = (5 * lane + 3) % 16;
        operands->indices64[lane / 2] = (5 * (lane / 2) + 3) % 8;
    }
}

/* The next round's bits are made beside this round's branches, so no branch waits for them. */
void branch_on_bits(size_t rounds, uint64_t seed, uint64_t keep, uint64_t set)
{
    for (size_t round = 0; round < rounds; round++) {
        uint64_t bits = (seed & keep) | set;
        seed = seed * 0xd1342543de82ef95u + 1;
        __asm__ volatile(REPEAT(32, BRANCH_ON_TOP_BIT) : [bits] "+r"(bits) : : "cc");
    }
}
