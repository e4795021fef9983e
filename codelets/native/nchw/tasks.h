/* The direct passes on NCHW arrays. calls/direct_plans.py chooses among them. */
#pragma once
#include "../task.h"

HIDDEN task nchw_forward, nchw_forward_few;
HIDDEN task nchw_backward, nchw_backward_few;
HIDDEN task nchw_weights, nchw_weights_dots;

HIDDEN task_sizes nchw_forward_sizes, nchw_forward_few_sizes;
HIDDEN task_sizes nchw_backward_sizes, nchw_backward_few_sizes;
HIDDEN task_sizes nchw_weights_sizes, nchw_weights_dots_sizes;
