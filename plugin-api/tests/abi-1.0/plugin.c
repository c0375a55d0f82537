/* A plugin in C against ABI 1.0. Each `#ifdef` is a fault that the host must survive, but for LATER. */
#include "armnn_plugin.h"

#ifndef ID
#define ID "FrozenC"
#endif
#ifndef MAJOR
#define MAJOR ARMNN_ABI_MAJOR
#endif
#ifndef SCRATCH
#define SCRATCH 0
#endif
#ifndef RUN_STATUS
#define RUN_STATUS ARMNN_STATUS_OK
#endif
/* What it gives in place of a description, a device or a program. */
#ifndef NOTHING
#define NOTHING ""
#endif
#define GIVE(name) (__builtin_strcmp(NOTHING, #name) ? &name.base : NULL)

#ifdef LATER
#define TABLE(type, name, ...) static const struct { type base; uint64_t more[4]; } name = {{sizeof name, __VA_ARGS__}, {1, 2, 3, 4}}
#else
#define TABLE(type, name, ...) static const struct { type base; } name = {{sizeof name, __VA_ARGS__}}
#endif

static armnn_status describe(const armnn_description **out, const armnn_sink *sink) {
    TABLE(armnn_description, description, .id = ARMNN_STR(ID));
    *out = GIVE(description);
    return ARMNN_STATUS_OK;
}

static armnn_status open_device(const armnn_host *host, armnn_option_slice options, const armnn_device **out, const armnn_sink *sink) {
#ifdef ALIGNMENT
    static const armnn_factory factory = {sizeof factory, .alignment = ALIGNMENT}, *const factories[] = {&factory};
    TABLE(armnn_device, device, .factories = {factories, 1});
#else
    TABLE(armnn_device, device, .name = ARMNN_STR("C"));
#endif
    *out = GIVE(device);
    return ARMNN_STATUS_OK;
}

static void close_device(const armnn_device *device) {}

static armnn_status supports(const armnn_device *device, const armnn_graph *graph, size_t index, const armnn_sink *sink) {
    const armnn_node *node = &graph->nodes.data[index];
    int is_abs = node->op == ARMNN_OP_UNARY && node->attributes.len == ARMNN_UNARY_ATTRIBUTES &&
                 *(const int64_t *)node->attributes.data[0].data == ARMNN_UNARY_FUNCTION_ABS;
    return is_abs && graph->tensors.data[node->inputs.data[0]].data_type == ARMNN_DATA_TYPE_F32 ? ARMNN_STATUS_OK : ARMNN_STATUS_UNSUPPORTED;
}

/* Abs of Abs is Abs, so every graph with one input does the same. */
static armnn_status compile(const armnn_device *device, const armnn_graph *graph, const armnn_program **out, const armnn_sink *sink) {
    TABLE(armnn_program, program, .scratch_bytes = SCRATCH);
    *out = GIVE(program);
    return graph->inputs.len == 1 ? ARMNN_STATUS_OK : ARMNN_STATUS_UNSUPPORTED;
}

static void release_program(const armnn_program *program) {}

static armnn_status run(const armnn_program *program, void *instance, const armnn_call *call, const armnn_sink *sink) {
    const float *input = call->inputs.data[0].buffer;
    for (const armnn_binding *output = call->outputs.data; output < call->outputs.data + call->outputs.len; output++)
        for (size_t i = 0; i < output->bytes / sizeof(float); i++) ((float *)output->buffer)[i] = __builtin_fabsf(input[i]);
    return RUN_STATUS;
}

const armnn_plugin *armnn_plugin_entry(void) {
#ifdef NO_RUN
#define run NULL
#endif
#ifdef LATER
    enum { minor = 1 };
#else
    enum { minor = 0 };
#endif
    TABLE(armnn_plugin, plugin, MAJOR, minor, describe, open_device, close_device, supports, compile, release_program, NULL, NULL, run);
    return GIVE(plugin);
}
