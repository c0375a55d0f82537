/* The nodes that the backend takes. */
#ifndef KERNELS_H
#define KERNELS_H

#include "armnn_plugin.h"

/* A real number as `mantissa * 2^-shift`. */
typedef struct {
    int64_t mantissa;
    int shift;
} multiplier;

/* All that a node needs in order to run. The graph itself is gone by then. */
typedef struct kernel {
    /* A node with one input is given it twice. */
    void (*run)(const struct kernel *kernel, const void *a, const void *b, void *output);
    size_t count;
    /* Of a softmax. */
    size_t row;
    float beta;
    /* Of a sum. The arrays are for `a`, `b` and the output. */
    double least, greatest;
    int32_t zero_points[3];
    multiplier multipliers[3];
} kernel;

/* Fills in the kernel for a node and gives null, or else says why it is declined. */
const char *choose_kernel(const armnn_graph *graph, const armnn_node *node, kernel *out);

/* Zero for a type that this backend does not know. */
size_t byte_size(const armnn_tensor *tensor);

#endif
