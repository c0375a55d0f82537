/* To take another operator, write its loop, and add a case to `choose_kernel`. */
#include "kernels.h"

#include <math.h>
#include <string.h>

/* The bits that a quantized sum has to spare. */
#define HEADROOM 20

static size_t element_count(const armnn_tensor *tensor) {
    size_t count = 1;
    for (size_t axis = 0; axis < tensor->shape.len; axis++) count *= tensor->shape.data[axis];
    return count;
}

size_t byte_size(const armnn_tensor *tensor) {
    if (tensor->quantization.kind > ARMNN_QUANTIZATION_PER_TENSOR) return 0;
    switch (tensor->data_type) {
    case ARMNN_DATA_TYPE_F32: return sizeof(float) * element_count(tensor);
    case ARMNN_DATA_TYPE_I8:
    case ARMNN_DATA_TYPE_U8: return element_count(tensor);
    default: return 0;
    }
}

static int64_t integer(const armnn_node *node, size_t attribute) {
    return *(const int64_t *)node->attributes.data[attribute].data;
}

static const double *floats(const armnn_node *node, size_t attribute) { return node->attributes.data[attribute].data; }

static void copy(const kernel *k, const void *a, const void *b, void *output) {
    (void)b;
    memcpy(output, a, k->count);
}

static void absolute(const kernel *k, const void *a, const void *b, void *output) {
    (void)b;
    for (size_t i = 0; i < k->count; i++) ((float *)output)[i] = fabsf(((const float *)a)[i]);
}

static void softmax(const kernel *k, const void *a, const void *b, void *output) {
    (void)b;
    for (size_t start = 0; start < k->count; start += k->row) {
        const float *x = (const float *)a + start;
        float *y = (float *)output + start, greatest = -INFINITY, sum = 0;
        for (size_t i = 0; i < k->row; i++) greatest = fmaxf(greatest, x[i]);
        for (size_t i = 0; i < k->row; i++) sum += y[i] = expf((x[i] - greatest) * k->beta);
        for (size_t i = 0; i < k->row; i++) y[i] /= sum;
    }
}

/* It keeps NaN. */
static double clamped(const kernel *k, double x) { return x < k->least ? k->least : x > k->greatest ? k->greatest : x; }

static void add_floats(const kernel *k, const void *a, const void *b, void *output) {
    const float *x = a, *y = b;
    for (size_t i = 0; i < k->count; i++) ((float *)output)[i] = (float)clamped(k, x[i] + y[i]);
}

/* Quantized results must be the same bits on every backend, so this is ARMNN_ROUNDING_DOUBLE to the letter. */
static int64_t rescale(int64_t x, multiplier m) {
    int64_t nudge = m.shift <= 31 ? 0 : x >= 0 ? 1 << 30 : -(1 << 30);
    return (x * m.mantissa + nudge + (INT64_C(1) << (m.shift - 1))) >> m.shift;
}

static void add_int8(const kernel *k, const void *a, const void *b, void *output) {
    const int8_t *x = a, *y = b;
    for (size_t i = 0; i < k->count; i++) {
        int64_t sum = rescale((x[i] - k->zero_points[0]) * (1 << HEADROOM), k->multipliers[0]) +
                      rescale((y[i] - k->zero_points[1]) * (1 << HEADROOM), k->multipliers[1]);
        ((int8_t *)output)[i] = (int8_t)clamped(k, (double)(rescale(sum, k->multipliers[2]) + k->zero_points[2]));
    }
}

static const char *choose_add(const armnn_node *node, const armnn_tensor *const tensors[3], kernel *out) {
    if (element_count(tensors[0]) != out->count || element_count(tensors[1]) != out->count) return "it does not broadcast";
    out->least = floats(node, ARMNN_BINARY_ATTRIBUTE_CLAMP)[0];
    out->greatest = floats(node, ARMNN_BINARY_ATTRIBUTE_CLAMP)[1];
    out->run = add_floats;
    if (tensors[2]->data_type == ARMNN_DATA_TYPE_F32) return NULL;

    double scales[3];
    for (int i = 0; i < 3; i++) {
        const armnn_quantization *mapping = &tensors[i]->quantization;
        if (tensors[i]->data_type != ARMNN_DATA_TYPE_I8 || mapping->kind != ARMNN_QUANTIZATION_PER_TENSOR)
            return "it adds only f32 and quantized int8";
        scales[i] = mapping->scales.data[0];
        out->zero_points[i] = mapping->zero_points.data[0];
    }
    if (integer(node, ARMNN_BINARY_ATTRIBUTE_ROUNDING) != ARMNN_ROUNDING_DOUBLE) return "it has only double rounding";
    double common = 2 * fmax(scales[0], scales[1]);
    double reals[3] = {scales[0] / common, scales[1] / common, common / (scales[2] * (1 << HEADROOM))};
    for (int i = 0; i < 3; i++) {
        int exponent;
        int64_t mantissa = llround(ldexp(frexp(reals[i], &exponent), 31));
        if (mantissa > INT32_MAX || exponent > 0 || exponent < -31) return "its scales are too far apart";
        out->multipliers[i] = (multiplier){mantissa, 31 - exponent};
    }
    out->least = fmin(fmax(out->least, INT8_MIN), INT8_MAX);
    out->greatest = fmin(fmax(out->greatest, INT8_MIN), INT8_MAX);
    out->run = add_int8;
    return NULL;
}

/* Whether a node is this operator with just the attributes that we know. */
#define IS(node, OP) ((node)->op == ARMNN_OP_##OP && (node)->attributes.len == ARMNN_##OP##_ATTRIBUTES)

const char *choose_kernel(const armnn_graph *graph, const armnn_node *node, kernel *out) {
    if (!IS(node, RESHAPE) && !IS(node, UNARY) && !IS(node, BINARY) && !IS(node, SOFTMAX))
        return "it has no kernel for this operator";
    const armnn_tensor *input = &graph->tensors.data[node->inputs.data[0]];
    const armnn_tensor *output = &graph->tensors.data[node->outputs.data[0]];
    if (byte_size(input) == 0 || byte_size(output) == 0) return "it takes only f32 and 8-bit tensors that are not empty";
    out->count = element_count(output);

    switch (node->op) {
    case ARMNN_OP_RESHAPE:
        *out = (kernel){.run = copy, .count = byte_size(output)};
        return NULL;
    case ARMNN_OP_BINARY: {
        const armnn_tensor *tensors[] = {input, &graph->tensors.data[node->inputs.data[ARMNN_BINARY_INPUT_B]], output};
        if (integer(node, ARMNN_BINARY_ATTRIBUTE_FUNCTION) != ARMNN_BINARY_FUNCTION_ADD) return "it only adds";
        return choose_add(node, tensors, out);
    }
    case ARMNN_OP_UNARY:
        if (integer(node, ARMNN_UNARY_ATTRIBUTE_FUNCTION) != ARMNN_UNARY_FUNCTION_ABS) return "it has only Abs";
        out->run = absolute;
        break;
    case ARMNN_OP_SOFTMAX:
        if ((size_t)integer(node, ARMNN_SOFTMAX_ATTRIBUTE_AXIS) + 1 != input->shape.len) return "it has only the last axis";
        out->row = input->shape.data[input->shape.len - 1];
        out->beta = (float)floats(node, ARMNN_SOFTMAX_ATTRIBUTE_BETA)[0];
        out->run = softmax;
        break;
    }
    return input->data_type == ARMNN_DATA_TYPE_F32 ? NULL : "it computes this only for f32";
}
