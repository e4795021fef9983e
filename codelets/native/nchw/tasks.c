#include "tasks.h"

const struct named_task named_tasks[] = {
    {"forward", nchw_forward, nchw_forward_sizes},
    {"forward_few", nchw_forward_few, nchw_forward_few_sizes},
    {"backward", nchw_backward, nchw_backward_sizes},
    {"backward_few", nchw_backward_few, nchw_backward_few_sizes},
    {"weights", nchw_weights, nchw_weights_sizes},
    {"weights_dots", nchw_weights_dots, nchw_weights_dots_sizes},
    {0},
};
