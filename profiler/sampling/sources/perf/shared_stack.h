/* The one record that reader.c makes up, for records.c. */
#pragma once
#include <stdint.h>

/* A sample without the far end of its stack, which an earlier sample in the same data holds too.
 * No record of the kernel's or of perf's has this type. */
enum { SAMPLE_WITH_SHARED_STACK = 1 << 30 };

/* Follows the sample's last field. */
typedef struct {
    uint32_t offset, size; /* Of the shared bytes, in the data. */
} SharedStack;
