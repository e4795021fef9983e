/* The end of conv.c: one function for each pass and tile of direct/tiles.py.
 * A profile leaves the tile out of a symbol (objfile/names.py), so each appears as its codelet. */
#include <string.h>

#if LANES == 16
#define TILES(X) X(6, 4) X(8, 3) X(8, 2) X(8, 1)
#elif LANES == 8
#define TILES(X) X(6, 2) X(4, 3) X(4, 2) X(8, 1)
#else
#define TILES(X) X(6, 4) X(6, 2) X(4, 2) X(8, 1)
#endif

#define PASSES(rows, columns)                                \
    INSTANCE(fp, rows##x##columns, rows, columns)            \
    INSTANCE(bp, rows##x##columns, rows, columns)            \
    INSTANCE(wu, rows##x##columns, rows, columns, .strided = true)

#define INSTANCES                                \
    TILES(PASSES)                                \
    INSTANCE(fp, 4x3dot, 4, 3, .dot = true)      \
    INSTANCE(bp, 4x3dot, 4, 3, .dot = true)

#define SYMBOL(pass, tile) "cache_block_conv_" #pass "." #tile

/* GCC would fold fp and bp, which have the same code, into one function with one name. */
#if __has_attribute(no_icf)
#define DISTINCT __attribute__((no_icf))
#else
#define DISTINCT
#endif

#define INSTANCE(pass, tile, ...)                                                               \
    DISTINCT static conv_kernel cache_block_conv_##pass##_##tile __asm__(SYMBOL(pass, tile));   \
    static void cache_block_conv_##pass##_##tile(const struct convolution *conv)                \
    {                                                                                           \
        const struct convolution unaliased = *conv;                                             \
        convolve(&unaliased, (struct form){__VA_ARGS__});                                       \
    }
INSTANCES
#undef INSTANCE

conv_kernel *find_kernel(const char *symbol)
{
#define INSTANCE(pass, tile, ...)                \
    if (strcmp(symbol, SYMBOL(pass, tile)) == 0) \
        return cache_block_conv_##pass##_##tile;
    INSTANCES
    return NULL;
}
