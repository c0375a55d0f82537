/** Generated from the Rust definitions in armnn-plugin-api. It is C11 and C++17. */
/**
 * The C contract between the host and a plugin. Plugins in Rust use the `sdk` over it.
 *
 * - A released structure never changes. One that starts with `size` grows by becoming the first field of a new
 *   structure, and `size` tells which of them the writer made.
 * - Whoever allocates frees. Memory that a call is given is valid until it returns, unless its documentation says more.
 * - A call that fails returns a status other than `OK`, and writes the reason to its `armnn_sink`. Nothing unwinds.
 * - Calls may come from any thread, and at the same time, except that one instance runs on one thread at a time.
 * - A plugin answers `UNSUPPORTED` for any operator, attribute, enum value, data type or quantization that it does not
 *   know, so that it never computes a wrong answer for a newer graph.
 */
#ifndef ARMNN_PLUGIN_H
#define ARMNN_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ARMNN_ABI_MAJOR 1u
#define ARMNN_ABI_MINOR 1u
#define ARMNN_ALIGNMENT 64u
#define ARMNN_MAX_RANK 8u
/** Stands for an absent optional input. */
#define ARMNN_NO_TENSOR 4294967295u
/** The id for which a plugin's `extension` gives an `armnn_resizing`. Since 1.1. */
#define ARMNN_RESIZING_EXTENSION "resizing"
/** The id for which a plugin's `extension` gives an `armnn_caching`. Since 1.1. */
#define ARMNN_CACHING_EXTENSION "caching"

/** The outcome of a call. */
typedef uint32_t armnn_status;

/** UTF-8 text with no terminator. */
typedef struct { const char *data; size_t len; } armnn_str;
/** Initialises one from a string literal. */
#define ARMNN_STR(literal) {literal, sizeof(literal) - 1}

typedef struct armnn_sink armnn_sink;
typedef struct armnn_graph armnn_graph;
typedef struct armnn_extended_graph armnn_extended_graph;
typedef struct armnn_loader armnn_loader;
typedef struct armnn_tensor armnn_tensor;
typedef struct armnn_quantization armnn_quantization;
typedef struct armnn_constant armnn_constant;
typedef struct armnn_node armnn_node;
typedef struct armnn_attribute armnn_attribute;
typedef struct armnn_external_memory armnn_external_memory;
typedef struct armnn_factory armnn_factory;
typedef struct armnn_binding armnn_binding;
typedef struct armnn_call armnn_call;
typedef struct armnn_threads armnn_threads;
typedef struct armnn_job armnn_job;
typedef struct armnn_profiler armnn_profiler;
typedef struct armnn_event armnn_event;
typedef struct armnn_plugin armnn_plugin;
typedef struct armnn_description armnn_description;
typedef struct armnn_option_info armnn_option_info;
typedef struct armnn_option armnn_option;
typedef struct armnn_host armnn_host;
typedef struct armnn_device armnn_device;
typedef struct armnn_program armnn_program;
typedef struct armnn_resizing armnn_resizing;
typedef struct armnn_changes armnn_changes;
typedef struct armnn_tensor_change armnn_tensor_change;
typedef struct armnn_node_change armnn_node_change;
typedef struct armnn_caching armnn_caching;
typedef struct armnn_writer armnn_writer;

/** Lists of `len` values. `data` may be null if there are none. */
typedef struct { const armnn_tensor *data; size_t len; } armnn_tensor_slice;
typedef struct { const armnn_node *data; size_t len; } armnn_node_slice;
typedef struct { const uint32_t *data; size_t len; } armnn_u32_slice;
typedef struct { const size_t *data; size_t len; } armnn_usize_slice;
typedef struct { const float *data; size_t len; } armnn_f32_slice;
typedef struct { const int32_t *data; size_t len; } armnn_i32_slice;
typedef struct { const uint8_t *data; size_t len; } armnn_u8_slice;
typedef struct { const armnn_attribute *data; size_t len; } armnn_attribute_slice;
typedef struct { const armnn_binding *data; size_t len; } armnn_binding_slice;
typedef struct { const armnn_option *data; size_t len; } armnn_option_slice;
typedef struct { const armnn_str *data; size_t len; } armnn_str_slice;
typedef struct { const armnn_option_info *data; size_t len; } armnn_option_info_slice;
typedef struct { const armnn_factory *const *data; size_t len; } armnn_factory_slice;
typedef struct { const armnn_tensor_change *data; size_t len; } armnn_tensor_change_slice;
typedef struct { const armnn_node_change *data; size_t len; } armnn_node_change_slice;

/** Where a call writes the reason for a status other than `OK`. The caller copies the text at once. */
struct armnn_sink {
    /** The first argument of `write`. */
    void *context;
    /** Appends text. */
    void (*write)(void *context, armnn_str text);
};

/** Nodes with fixed shapes, which the host has validated against the rules of their operators. */
struct armnn_graph {
    /** The size of this structure. */
    size_t size;
    /** Every tensor that the nodes name. */
    armnn_tensor_slice tensors;
    /** The nodes, in an order in which they can run. */
    armnn_node_slice nodes;
    /** The indices of the tensors that each run binds for reading. */
    armnn_u32_slice inputs;
    /**
     * The indices of the tensors that each run binds for writing. In a graph to compile, each is listed once and is the
     * output of a node. Later nodes may read it too.
     */
    armnn_u32_slice outputs;
};

/** Gives the data of deferred constants. A copy of it stays valid for as long as such a constant is retained. Since 1.1. */
struct armnn_loader {
    /** Gives a constant with the same id whose bytes are in memory. It is retained once, and releasing it frees them. */
    armnn_status (*load)(const void *owner, armnn_constant *out, const armnn_sink *sink);
};

/** What a `armnn_graph` is the start of, if its `size` is at least that of this structure. Since 1.1. */
struct armnn_extended_graph {
    /** The graph. */
    armnn_graph graph;
    /** Any of `RESIZABLE`. A plugin ignores bits that it does not know. */
    uint64_t flags;
    /** Loads the deferred constants among its tensors. */
    armnn_loader loader;
};

/** Whether and how stored integers stand for `scale * (stored - zero_point)`. */
struct armnn_quantization {
    /** `NONE`, `PER_TENSOR` or `PER_AXIS`. */
    uint32_t kind;
    /** For `PER_AXIS`, the axis. */
    uint32_t axis;
    /** Zero. It is there for kinds in which a run of elements shares a scale. */
    size_t block_size;
    /** The scales, which are finite and above zero. */
    armnn_f32_slice scales;
    /** As many zero points, each within the range of the tensor's type. */
    armnn_i32_slice zero_points;
};

/** A tensor's data, if that is known before the graph runs. Constants are not among the inputs that a run binds. */
struct armnn_constant {
    /** Null if the tensor is not constant, and then the other fields mean nothing. */
    const void *owner;
    /** Equal ids mean equal bytes, for the life of the process. */
    uint64_t id;
    /**
     * The data, aligned for its type. For a plugin that sets `LOADS_CONSTANTS`, its address may be null while its length
     * is not zero. The constant is then *deferred*, and a `armnn_loader` gives the data.
     */
    armnn_u8_slice bytes;
    /** Keeps `bytes` valid after the call, until a matching `release`. */
    void (*retain)(const void *owner);
    /** Undoes one `retain`. */
    void (*release)(const void *owner);
};

/** An edge of a graph. Its elements are dense, in row-major order and the machine's byte order. */
struct armnn_tensor {
    /** The number of a `DataType`. */
    uint32_t data_type;
    /** The dimensions, outermost first. A scalar has none, and a dimension may be 0. */
    armnn_usize_slice shape;
    /** How stored integers map to real numbers. */
    armnn_quantization quantization;
    /** The data, if it is constant. */
    armnn_constant constant;
};

/** One use of an operator. */
struct armnn_node {
    /** The operator's id. */
    uint32_t op;
    /** The node's name. */
    armnn_str name;
    /** A tensor index or `NO_TENSOR` for each declared input. */
    armnn_u32_slice inputs;
    /** A tensor index for each declared output. */
    armnn_u32_slice outputs;
    /** Every declared attribute, in order, so that an `ATTRIBUTE` constant is an index into them. */
    armnn_attribute_slice attributes;
};

/** A list of values. A single number, flag or enum value is a list of one. */
struct armnn_attribute {
    /** The attribute's position in its operator's declaration. */
    uint32_t id;
    /** `INTS`, `FLOATS` or `BYTES`. */
    uint32_t kind;
    /** The first value. */
    const void *data;
    /** The number of values. */
    size_t len;
};

/** Memory from outside a factory. */
struct armnn_external_memory {
    /** `MALLOC` or `DMA_BUF`. */
    uint32_t source;
    /** For `DMA_BUF`, the file descriptor. Ownership of it is not transferred. */
    int32_t descriptor;
    /** For `MALLOC`, the address. */
    uint8_t *address;
    /** The size. */
    size_t bytes;
};

/** Allocates and copies one kind of device memory. Each call has finished its work when it returns. */
struct armnn_factory {
    /** The size of this structure. */
    size_t size;
    /** Its name, unique within the device. */
    armnn_str id;
    /** Imported addresses, and the offsets of bindings, are multiples of this power of two. */
    size_t alignment;
    /** The sources that `import_memory` takes, as a set of bits. */
    uint32_t import_sources;
    /** The sources that `export_memory` gives, as a set of bits. */
    uint32_t export_sources;
    /** Allocates a buffer. */
    armnn_status (*create)(const armnn_factory *factory, size_t bytes, void **out, const armnn_sink *sink);
    /** Makes a buffer that shares external memory, which outlives it. Null if there are no import sources. */
    armnn_status (*import_memory)(const armnn_factory *factory, const armnn_external_memory *memory, void **out, const armnn_sink *sink);
    /** Frees a buffer from `create` or `import_memory`. */
    void (*release)(const armnn_factory *factory, void *buffer);
    /** Copies host memory into a part of a buffer. */
    armnn_status (*write)(const armnn_binding *target, const uint8_t *from, const armnn_sink *sink);
    /** Copies a part of a buffer to host memory. */
    armnn_status (*read)(const armnn_binding *source, uint8_t *to, const armnn_sink *sink);
    /**
     * Describes a whole buffer as external memory of the source in `out`, valid until the buffer is freed. Null if
     * there are no export sources.
     */
    armnn_status (*export_memory)(const armnn_factory *factory, void *buffer, armnn_external_memory *out, const armnn_sink *sink);
    /**
     * Lends a part of a buffer to the host until `unmap`; no program uses that part meanwhile.
     * Null if the factory cannot map.
     */
    armnn_status (*map)(const armnn_binding *part, uint8_t **out, const armnn_sink *sink);
    /** Ends a `map`. Null if `map` is null. */
    armnn_status (*unmap)(const armnn_binding *part, uint8_t *address, const armnn_sink *sink);
};

/** Where one tensor lies: a part of a factory's buffer, or host memory. */
struct armnn_binding {
    /** The factory that made `buffer`, or null for host memory. */
    const armnn_factory *factory;
    /** The factory's buffer. For host memory, the tensor's address, aligned for its type. */
    void *buffer;
    /** Where the tensor starts in the buffer. Zero for host memory. */
    size_t offset;
    /** The tensor's size. */
    size_t bytes;
};

/** The tensors, memory and services for one run. */
struct armnn_call {
    /** The size of this structure. */
    size_t size;
    /** One for each input of the compiled graph. The program leaves them unchanged. */
    armnn_binding_slice inputs;
    /** One for each output of the compiled graph. Each overlaps nothing else in this call. */
    armnn_binding_slice outputs;
    /** Host memory with unspecified contents, aligned to `ALIGNMENT`. */
    uint8_t *scratch;
    /** At least what the program asked for. */
    size_t scratch_bytes;
    /** The host's threads, or null if the run has one thread. */
    const armnn_threads *threads;
    /** Where to report timings, or null if nobody wants them. */
    const armnn_profiler *profiler;
    /** Never null. Another thread sets it if the results are no longer wanted; the program may then return at once. */
    const volatile uint8_t *cancelled;
};

/** The host's parallel-for. */
struct armnn_threads {
    /** The size of this structure. */
    size_t size;
    /** The number of workers, the caller included. */
    size_t count;
    /**
     * Runs a job and returns when all its tasks have. Only the thread that `run` was called on may call it, and not
     * from inside a task.
     */
    void (*parallel_for)(const armnn_threads *threads, const armnn_job *job);
};

/** Tasks that can run in any order, and concurrently. */
struct armnn_job {
    /** The number of tasks. */
    size_t tasks;
    /** The first argument of `run`. */
    const void *context;
    /** Called once for each task. `worker` is below the number of workers, and differs between concurrent calls. */
    void (*run)(const void *context, size_t task, size_t worker);
};

/** Collects timings. */
struct armnn_profiler {
    /** The size of this structure. */
    size_t size;
    /** Copies an event. Only the thread that `run` was called on may call it. */
    void (*record)(const armnn_profiler *profiler, const armnn_event *event);
};

/** The time that one node, or one fused group, took. */
struct armnn_event {
    /** The size of this structure. */
    size_t size;
    /** The kernel that did the work. */
    armnn_str label;
    /** The indices of the nodes in the compiled graph. */
    armnn_u32_slice nodes;
    /** When it began, from the start of `run`. */
    uint64_t start_ns;
    /** How long it took. */
    uint64_t duration_ns;
};

/** A plugin's entry points. None may be null but those that say so. */
struct armnn_plugin {
    /** The size of this structure. */
    size_t size;
    /** The `ABI_MAJOR` that the plugin was built with. */
    uint16_t abi_major;
    /** The `ABI_MINOR` that the plugin was built with. */
    uint16_t abi_minor;
    /**
     * Gives a description that lives as long as the library, and touches no driver. A plugin that was built for
     * another kind of machine answers `UNSUPPORTED`, and so claims no id.
     */
    armnn_status (*describe)(const armnn_description **out, const armnn_sink *sink);
    /** Opens the device, or answers `UNSUPPORTED` with why it is unavailable here. `host` outlives the device. */
    armnn_status (*open)(const armnn_host *host, armnn_option_slice options, const armnn_device **out, const armnn_sink *sink);
    /** Frees a device, after all that was made from it. */
    void (*close)(const armnn_device *device);
    /**
     * Answers `OK` for a node that `compile` will take, or `UNSUPPORTED` with a reason. `node` is an index into the graph,
     * whose other nodes may go to other backends.
     */
    armnn_status (*supports)(const armnn_device *device, const armnn_graph *graph, size_t node, const armnn_sink *sink);
    /**
     * Turns a graph of supported nodes into an immutable program that threads can share. The graph is gone after the
     * call: copy what you need, and `retain` the constants.
     */
    armnn_status (*compile)(const armnn_device *device, const armnn_graph *graph, const armnn_program **out, const armnn_sink *sink);
    /** Frees a program, after its instances. */
    void (*release_program)(const armnn_program *program);
    /** Makes what one caller needs to run a program. Null if no program needs anything. */
    armnn_status (*instantiate)(const armnn_program *program, void **out, const armnn_sink *sink);
    /** Frees an instance. Null if `instantiate` is. */
    void (*release_instance)(const armnn_program *program, void *instance);
    /**
     * Runs a program, and returns once its outputs are complete. It allocates nothing, and keeps no values from one
     * run to the next.
     */
    armnn_status (*run)(const armnn_program *program, void *instance, const armnn_call *call, const armnn_sink *sink);
    /** Gives the table of an optional feature, or null if the plugin does not have it. Null if it has none. */
    const void *(*extension)(armnn_str id);
};

/** What a plugin says about itself. */
struct armnn_description {
    /** The size of this structure. */
    size_t size;
    /** The name by which users ask for the backend: letters, digits and underscores. */
    armnn_str id;
    /** Other names that select it. */
    armnn_str_slice aliases;
    /** Its own version, for people to read. */
    armnn_str version;
    /** Differs between builds from different sources, or is zero. */
    uint64_t build;
    /** Any of `EVALUATES_CONSTANTS` and `LOADS_CONSTANTS`. The host ignores bits that it does not know. */
    uint64_t flags;
    /** The options that `open` takes. */
    armnn_option_info_slice options;
};

/** An option that a plugin takes. */
struct armnn_option_info {
    /** Its name. */
    armnn_str key;
    /** Its values and their effect, for people to read. */
    armnn_str help;
};

/** A setting of a described option. */
struct armnn_option {
    /** The option's name. */
    armnn_str key;
    /** The value, as the user wrote it. */
    armnn_str value;
};

/** What the host lends to an open device. */
struct armnn_host {
    /** The size of this structure. */
    size_t size;
    /** The most threads that work on one run. A plugin starts none of its own. */
    size_t threads;
    /** Logs a message at the number of a `LogLevel`. */
    void (*log)(const armnn_host *host, uint32_t level, armnn_str message);
    /** Gives the table of an optional service, or null if the host does not have it. */
    const void *(*extension)(const armnn_host *host, armnn_str id);
};

/** An open backend. All that it points at lives until `close`. */
struct armnn_device {
    /** The size of this structure. */
    size_t size;
    /** What it runs on, for people to read. */
    armnn_str name;
    /** The memory that its programs can bind, most preferred first. With none, they bind host memory. */
    armnn_factory_slice factories;
};

/** A compiled partition. */
struct armnn_program {
    /** The size of this structure. */
    size_t size;
    /** The host memory that each run must be lent for the program's interior. */
    size_t scratch_bytes;
    /** The memory that each instance allocates for itself, for reports. */
    size_t instance_bytes;
};

/** What a plugin's `extension` gives for the id `resizing`. It lives as long as the library. Since 1.1. */
struct armnn_resizing {
    /** The size of this structure. */
    size_t size;
    /**
     * Makes a new program, which gives the same bits as one compiled from the changed graph. `program` was compiled from
     * a `RESIZABLE` graph, and stays as it is: other threads may be running it, and either may be released first.
     *
     * `supports` has not been asked about the changed nodes. Answer `UNSUPPORTED` if it would decline one, or if these
     * changes do not suit for any other reason. The host then asks and compiles as it does for a new graph.
     */
    armnn_status (*resize)(const armnn_device *device, const armnn_program *program, const armnn_changes *changes, const armnn_program **out, const armnn_sink *sink);
};

/**
 * What turns a compiled graph into one for other sizes, which the host has validated too. Nodes keep their operators and
 * their connections. Tensors keep their types, their ranks, and whether they are constant.
 */
struct armnn_changes {
    /** The size of this structure. */
    size_t size;
    /** The tensors whose shape or data differs, in increasing order. */
    armnn_tensor_change_slice tensors;
    /** The nodes whose attributes differ, in increasing order. */
    armnn_node_change_slice nodes;
    /** Loads the deferred constants among the tensors. */
    armnn_loader loader;
};

/** A tensor as it is at the other sizes. */
struct armnn_tensor_change {
    /** Its index in the compiled graph. */
    uint32_t index;
    /** The dimensions, outermost first. */
    armnn_usize_slice shape;
    /** The data, if it is constant. */
    armnn_constant constant;
};

/** A node as it is at the other sizes. */
struct armnn_node_change {
    /** Its index in the compiled graph. */
    uint32_t index;
    /** The whole node. Only sizes and positions among its attributes differ, such as a slice's `starts` and `shape`. */
    armnn_node node;
};

/**
 * What a plugin's `extension` gives for the id `caching`. It lives as long as the library. Since 1.1.
 *
 * The host keeps the saved bytes on disk, and checks them for damage. It gives them back only for an equal graph with equal
 * constants, and only if these are the same too: the plugin's id, version and build, its options, the device's name, and
 * the host's `threads`.
 */
struct armnn_caching {
    /** The size of this structure. */
    size_t size;
    /**
     * Writes what `restore` needs of a program that `compile` has just made, or answers `UNSUPPORTED` if it is not worth
     * keeping. Addresses, handles and the ids of constants mean nothing in another process; the indices of tensors do.
     */
    armnn_status (*save)(const armnn_device *device, const armnn_program *program, const armnn_writer *writer, const armnn_sink *sink);
    /**
     * Does what `compile` does, with the help of what `save` wrote. The program gives the same bits as the saved one.
     * `saved` is aligned to `ALIGNMENT`, and like the graph it is gone after the call.
     *
     * Answer `UNSUPPORTED` if the bytes are out of date, as after an update of the driver. After any status but `OK`, the
     * host compiles the graph, and saves that program in their place.
     */
    armnn_status (*restore)(const armnn_device *device, const armnn_graph *graph, armnn_u8_slice saved, const armnn_program **out, const armnn_sink *sink);
};

/** Where `save` writes a program, in any number of pieces and from one thread at a time. Since 1.1. */
struct armnn_writer {
    /** The first argument of `write`. */
    void *context;
    /** Appends a copy of the bytes. If that fails, the host discards the whole program after `save` returns. */
    void (*write)(void *context, armnn_u8_slice bytes);
};

/** It worked. */
#define ARMNN_STATUS_OK 0u
/** The plugin cannot do this, or cannot do it on this machine. Nothing is broken. */
#define ARMNN_STATUS_UNSUPPORTED 1u
/** The caller gave an option that is not valid. */
#define ARMNN_STATUS_INVALID_OPTION 2u
/** Something went wrong. A status that the caller does not know means this too. */
#define ARMNN_STATUS_FAILED 3u
/** The host may ask to resize the program that is compiled from this graph. */
#define ARMNN_EXTENDED_GRAPH_RESIZABLE 1u
/** The tensor is not quantized. */
#define ARMNN_QUANTIZATION_NONE 0u
/** One scale and zero point. */
#define ARMNN_QUANTIZATION_PER_TENSOR 1u
/** A scale and zero point for each index along `axis`. */
#define ARMNN_QUANTIZATION_PER_AXIS 2u
/** Signed 64-bit integers. */
#define ARMNN_ATTRIBUTE_INTS 1u
/** 64-bit floats. */
#define ARMNN_ATTRIBUTE_FLOATS 2u
/** Bytes. */
#define ARMNN_ATTRIBUTE_BYTES 3u
/** Ordinary memory of this process. */
#define ARMNN_EXTERNAL_MEMORY_MALLOC 1u
/** A Linux dma-buf. */
#define ARMNN_EXTERNAL_MEMORY_DMA_BUF 2u
/**
 * The backend opens and compiles at almost no cost and uses host memory, so the host may use it to compute
 * constants while it prepares a graph for other backends.
 */
#define ARMNN_DESCRIPTION_EVALUATES_CONSTANTS 1u
/**
 * The backend takes deferred constants, so weights need only be in memory one at a time, while it packs or uploads
 * them. Since 1.1.
 */
#define ARMNN_DESCRIPTION_LOADS_CONSTANTS 2u

/** The one symbol that a plugin exports. Its table lives as long as the library, which is never unloaded. */
#ifdef __GNUC__
__attribute__((visibility("default")))
#endif
const armnn_plugin *armnn_plugin_entry(void);

/**
 * DataType
 *
 * How one element is stored, in the machine's byte order.
 */
/** IEEE single precision. */
#define ARMNN_DATA_TYPE_F32 1u
/** IEEE half precision. */
#define ARMNN_DATA_TYPE_F16 2u
/** The upper half of an `F32`. */
#define ARMNN_DATA_TYPE_BF16 3u
/** IEEE double precision. */
#define ARMNN_DATA_TYPE_F64 4u
/** Signed, 8 bits. */
#define ARMNN_DATA_TYPE_I8 5u
/** Signed, 16 bits. */
#define ARMNN_DATA_TYPE_I16 6u
/** Signed, 32 bits. */
#define ARMNN_DATA_TYPE_I32 7u
/** Signed, 64 bits. */
#define ARMNN_DATA_TYPE_I64 8u
/** Unsigned, 8 bits. */
#define ARMNN_DATA_TYPE_U8 9u
/** Unsigned, 16 bits. */
#define ARMNN_DATA_TYPE_U16 10u
/** Unsigned, 32 bits. */
#define ARMNN_DATA_TYPE_U32 11u
/** Unsigned, 64 bits. */
#define ARMNN_DATA_TYPE_U64 12u
/** One byte, 0 or 1. */
#define ARMNN_DATA_TYPE_BOOL 13u

/**
 * LogLevel
 *
 * How much a message matters.
 */
/** Something failed. */
#define ARMNN_LOG_LEVEL_ERROR 1u
/** The user should know. */
#define ARMNN_LOG_LEVEL_WARN 2u
/** The user may want to know. */
#define ARMNN_LOG_LEVEL_INFO 3u
/** For whoever works on the backend. */
#define ARMNN_LOG_LEVEL_DEBUG 4u

/**
 * Rounding
 *
 * How an integer `x` is multiplied by a real multiplier and rounded.
 * `Rescale` implements each rule, as does `armnn_rescale_apply` in `armnn_integer.h`.
 *
 * The multiplier is computed from the scales in f64, and `m * 2^-s` is its nearest value with
 * `m` in Q31. Nodes that do not rescale ignore this attribute.
 */
/** As `Single`, but for `s > 31` it also adds `2^30` where `x >= 0` and subtracts it elsewhere. */
#define ARMNN_ROUNDING_DOUBLE 1u
/** `(x * m + 2^(s-1)) >> s`. */
#define ARMNN_ROUNDING_SINGLE 2u
/** `Single` on the magnitude, with the sign restored. */
#define ARMNN_ROUNDING_SINGLE_AWAY 3u
/** `Single` with `m` rounded to 15 bits, for 64-bit accumulators. */
#define ARMNN_ROUNDING_NARROW 4u
/** The product in f64, with ties away from zero. */
#define ARMNN_ROUNDING_F64_AWAY 5u
/** The multiplier and the product in f32, with ties to even. */
#define ARMNN_ROUNDING_F32_EVEN 6u

/**
 * Ties
 *
 * How a value that is halfway between two integers is rounded.
 */
/** Away from zero. */
#define ARMNN_TIES_AWAY 1u
/** To the even one. */
#define ARMNN_TIES_EVEN 2u

/**
 * Hybrid
 *
 * How a float input is multiplied by int8 weights. A row is a vector that the weights
 * multiply, or for a convolution one item of the batch.
 */
/** The input is used as it is, with the real values of the weights. */
#define ARMNN_HYBRID_OFF 0u
/** Each row is first quantized to -127..=127, by its greatest magnitude. */
#define ARMNN_HYBRID_SYMMETRIC 1u
/** Each row is first quantized to -128..=127, by its range extended to zero. */
#define ARMNN_HYBRID_ASYMMETRIC 2u

/**
 * UnaryFunction
 *
 * A function of one element. They take floats, and say so if they also take unquantized
 * integers or bools.
 */
/** `|x|`, also for integers. */
#define ARMNN_UNARY_FUNCTION_ABS 1u
/** `-x`, also for integers. */
#define ARMNN_UNARY_FUNCTION_NEG 2u
/** -1, 0 or 1, also for integers. */
#define ARMNN_UNARY_FUNCTION_SIGN 3u
/** The least integer that is not below `x`. */
#define ARMNN_UNARY_FUNCTION_CEIL 4u
/** The greatest integer that is not above `x`. */
#define ARMNN_UNARY_FUNCTION_FLOOR 5u
/** The nearest integer, with ties to even. */
#define ARMNN_UNARY_FUNCTION_ROUND 6u
/** `e^x`. */
#define ARMNN_UNARY_FUNCTION_EXP 7u
/** The natural logarithm. */
#define ARMNN_UNARY_FUNCTION_LOG 8u
/** The square root. */
#define ARMNN_UNARY_FUNCTION_SQRT 9u
/** `1 / sqrt(x)`. */
#define ARMNN_UNARY_FUNCTION_RSQRT 10u
/** The sine. */
#define ARMNN_UNARY_FUNCTION_SIN 11u
/** The cosine. */
#define ARMNN_UNARY_FUNCTION_COS 12u
/** The hyperbolic tangent. */
#define ARMNN_UNARY_FUNCTION_TANH 13u
/** `1 / (1 + e^-x)`. */
#define ARMNN_UNARY_FUNCTION_SIGMOID 14u
/** The error function. */
#define ARMNN_UNARY_FUNCTION_ERF 15u
/** `x * (1 + erf(x / sqrt(2))) / 2`. */
#define ARMNN_UNARY_FUNCTION_GELU 16u
/** `x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2`. */
#define ARMNN_UNARY_FUNCTION_GELU_TANH 17u
/** `x * clamp(x + 3, 0, 6) / 6`. */
#define ARMNN_UNARY_FUNCTION_HARD_SWISH 18u
/** `x` if `x > 0`, else `e^x - 1`. */
#define ARMNN_UNARY_FUNCTION_ELU 19u
/** `log(1 + e^x)`. */
#define ARMNN_UNARY_FUNCTION_SOFTPLUS 20u
/** Only for bools and integers: each bit inverted. */
#define ARMNN_UNARY_FUNCTION_NOT 21u
/** The tangent. */
#define ARMNN_UNARY_FUNCTION_TAN 22u
/** The inverse sine. */
#define ARMNN_UNARY_FUNCTION_ASIN 23u
/** The inverse cosine. */
#define ARMNN_UNARY_FUNCTION_ACOS 24u
/** The inverse tangent. */
#define ARMNN_UNARY_FUNCTION_ATAN 25u
/** The hyperbolic sine. */
#define ARMNN_UNARY_FUNCTION_SINH 26u
/** The hyperbolic cosine. */
#define ARMNN_UNARY_FUNCTION_COSH 27u
/** The inverse hyperbolic sine. */
#define ARMNN_UNARY_FUNCTION_ASINH 28u
/** The inverse hyperbolic cosine. */
#define ARMNN_UNARY_FUNCTION_ACOSH 29u
/** The inverse hyperbolic tangent. */
#define ARMNN_UNARY_FUNCTION_ATANH 30u

/**
 * BinaryFunction
 *
 * A function of two elements `a` and `b`.
 */
/** `a + b`. */
#define ARMNN_BINARY_FUNCTION_ADD 1u
/** `a - b`. */
#define ARMNN_BINARY_FUNCTION_SUB 2u
/** `a * b`. */
#define ARMNN_BINARY_FUNCTION_MUL 3u
/** `a / b`, towards zero for integers. */
#define ARMNN_BINARY_FUNCTION_DIV 4u
/** `floor(a / b)`. */
#define ARMNN_BINARY_FUNCTION_FLOOR_DIV 5u
/** The remainder with the sign of `b`. */
#define ARMNN_BINARY_FUNCTION_FLOOR_MOD 6u
/** The remainder with the sign of `a`. */
#define ARMNN_BINARY_FUNCTION_REM 7u
/** `a` to the power `b`. */
#define ARMNN_BINARY_FUNCTION_POW 8u
/** The greater, or NaN if either is. */
#define ARMNN_BINARY_FUNCTION_MAX 9u
/** The lesser, or NaN if either is. */
#define ARMNN_BINARY_FUNCTION_MIN 10u
/** `(a - b)^2`. */
#define ARMNN_BINARY_FUNCTION_SQUARED_DIFFERENCE 11u
/** `a` if `a >= 0`, else `a * b`. */
#define ARMNN_BINARY_FUNCTION_PRELU 12u
/** The angle of the point with `y = a` and `x = b`, for floats. */
#define ARMNN_BINARY_FUNCTION_ATAN2 13u
/** Bitwise, for bools and integers. */
#define ARMNN_BINARY_FUNCTION_AND 14u
/** Bitwise, for bools and integers. */
#define ARMNN_BINARY_FUNCTION_OR 15u
/** Bitwise, for bools and integers. */
#define ARMNN_BINARY_FUNCTION_XOR 16u
/** `a << b`, for integers. */
#define ARMNN_BINARY_FUNCTION_SHIFT_LEFT 17u
/** `a >> b`, for integers; arithmetic if they are signed. */
#define ARMNN_BINARY_FUNCTION_SHIFT_RIGHT 18u

/**
 * Comparison
 *
 * A relation between `a` and `b`. Only `NotEqual` holds for a NaN.
 */
/** `a == b`. */
#define ARMNN_COMPARISON_EQUAL 1u
/** `a != b`. */
#define ARMNN_COMPARISON_NOT_EQUAL 2u
/** `a < b`. */
#define ARMNN_COMPARISON_LESS 3u
/** `a <= b`. */
#define ARMNN_COMPARISON_LESS_OR_EQUAL 4u
/** `a > b`. */
#define ARMNN_COMPARISON_GREATER 5u
/** `a >= b`. */
#define ARMNN_COMPARISON_GREATER_OR_EQUAL 6u

/**
 * PoolFunction
 *
 * The function that a pool applies to each window.
 */
/** The greatest value. Padding is ignored. */
#define ARMNN_POOL_FUNCTION_MAX 1u
/**
 * The mean. For quantized tensors, the sum of stored values divided by the count, with
 * ties away from zero.
 */
#define ARMNN_POOL_FUNCTION_AVERAGE 2u
/** The root of the mean square. */
#define ARMNN_POOL_FUNCTION_L2 3u

/**
 * ReduceFunction
 *
 * How a reduction combines elements.
 */
/** Their sum. */
#define ARMNN_REDUCE_FUNCTION_SUM 1u
/** Their mean. */
#define ARMNN_REDUCE_FUNCTION_MEAN 2u
/** Their product. */
#define ARMNN_REDUCE_FUNCTION_PRODUCT 3u
/** The greatest; for bools, whether any is true. */
#define ARMNN_REDUCE_FUNCTION_MAX 4u
/** The least; for bools, whether all are true. */
#define ARMNN_REDUCE_FUNCTION_MIN 5u

/**
 * Extreme
 *
 * Which extreme value to look for.
 */
/** The greatest. */
#define ARMNN_EXTREME_MAX 1u
/** The least. */
#define ARMNN_EXTREME_MIN 2u

/**
 * PadMode
 *
 * What fills the padding. The examples pad `a b c` by two cells on each side.
 */
/** One value. */
#define ARMNN_PAD_MODE_CONSTANT 1u
/** `c b | a b c | b a`. */
#define ARMNN_PAD_MODE_REFLECT 2u
/** `b a | a b c | c b`. */
#define ARMNN_PAD_MODE_SYMMETRIC 3u
/** `a a | a b c | c c`. */
#define ARMNN_PAD_MODE_EDGE 4u
/** `b c | a b c | a b`. */
#define ARMNN_PAD_MODE_WRAP 5u

/**
 * ScatterFunction
 *
 * How an update is combined with the value that is already in its place.
 */
/** The update replaces the value. */
#define ARMNN_SCATTER_FUNCTION_UPDATE 1u
/** The update is added. */
#define ARMNN_SCATTER_FUNCTION_ADD 2u
/** The update is subtracted. */
#define ARMNN_SCATTER_FUNCTION_SUB 3u
/** The value is multiplied by the update. */
#define ARMNN_SCATTER_FUNCTION_MUL 4u
/** The greater stays. */
#define ARMNN_SCATTER_FUNCTION_MAX 5u
/** The lesser stays. */
#define ARMNN_SCATTER_FUNCTION_MIN 6u

/**
 * ResizeMethod
 *
 * How a resize interpolates.
 */
/** The nearest cell. */
#define ARMNN_RESIZE_METHOD_NEAREST 1u
/** The four cells around, weighted by distance. */
#define ARMNN_RESIZE_METHOD_BILINEAR 2u

/**
 * Interpolation
 *
 * Which cells along an axis a place reads, and with which weights.
 */
/** The nearest cell, and of two the even one. */
#define ARMNN_INTERPOLATION_NEAREST 1u
/** The cells `floor(place)` and the next, each weighted by 1 less its distance. */
#define ARMNN_INTERPOLATION_LINEAR 2u
/** Those two and one more on each side, weighted by Keys' cubic kernel with `a = -0.75`. */
#define ARMNN_INTERPOLATION_CUBIC 3u

/**
 * LstmActivation
 *
 * The function that an LSTM applies to its cell gate and its cell.
 */
/** `x`. */
#define ARMNN_LSTM_ACTIVATION_IDENTITY 1u
/** `max(x, 0)`. */
#define ARMNN_LSTM_ACTIVATION_RELU 2u
/** `clamp(x, -1, 1)`. */
#define ARMNN_LSTM_ACTIVATION_RELU1 3u
/** `clamp(x, 0, 6)`. */
#define ARMNN_LSTM_ACTIVATION_RELU6 4u
/** The hyperbolic tangent. */
#define ARMNN_LSTM_ACTIVATION_TANH 5u
/** `1 / (1 + e^-x)`. */
#define ARMNN_LSTM_ACTIVATION_SIGMOID 6u

/**
 * The operators. Each is declared once, below; its id, encoding and documentation derive from that declaration.
 *
 * These rules hold for all of them:
 *
 * - Shapes are fixed. Whatever decides a shape is an attribute, and weights are ordinary inputs.
 * - Images are channels-last, and padding is explicit.
 * - Broadcasting follows NumPy, so the inputs of one node can differ in rank.
 * - `f16` and `bf16` are storage types: a node computes in `f32` and rounds its result once.
 *   A backend may leave out the rounding of a result that only its own arithmetic reads.
 * - Plain integers wrap. Quantized results saturate, and have the bits that `docs/integer-rules.md` specifies and
 *   `integer` computes.
 * - A `clamp` attribute bounds the result after all else, and keeps NaN. Its bounds are in order, and may be infinite.
 * - A window's `size`, `stride` and `dilation` are 1 or more, and its padding is 0 or more.
 * - Operators that only move data need their inputs and output to have one element type.
 * - An index out of range, or an integer division by zero, fails the run.
 *
 * A released operator never gains an attribute or a port. New behaviour is a new enum value or a new operator, which
 * older plugins decline.
 */

/** Applies a function to each element. Quantized tensors use `Table` instead. */
#define ARMNN_OP_UNARY 1u
#define ARMNN_UNARY_INPUT 0u
#define ARMNN_UNARY_OUTPUT 0u
#define ARMNN_UNARY_ATTRIBUTES 1u
/** The function. */
#define ARMNN_UNARY_ATTRIBUTE_FUNCTION 0u /* one integer, a value of UnaryFunction */

/**
 * Combines two tensors of one data type element by element, with broadcasting.
 *
 * Quantized tensors each have their own scale, and take `Add`, `Sub`, `Mul`, `Div`, `SquaredDifference` and
 * `Prelu`; with one element type throughout, they also take `Max` and `Min`.
 */
#define ARMNN_OP_BINARY 2u
#define ARMNN_BINARY_INPUT_A 0u
#define ARMNN_BINARY_INPUT_B 1u
#define ARMNN_BINARY_OUTPUT 0u
#define ARMNN_BINARY_ATTRIBUTES 3u
/** The function. */
#define ARMNN_BINARY_ATTRIBUTE_FUNCTION 0u /* one integer, a value of BinaryFunction */
/** How quantized values are rescaled. */
#define ARMNN_BINARY_ATTRIBUTE_ROUNDING 1u /* one integer, a value of Rounding */
/** Bounds on the result. */
#define ARMNN_BINARY_ATTRIBUTE_CLAMP 2u /* two floats: the least and the greatest stored value */

/** Compares the stored values of two tensors of one element type, with broadcasting, and gives bools. */
#define ARMNN_OP_COMPARE 3u
#define ARMNN_COMPARE_INPUT_A 0u
#define ARMNN_COMPARE_INPUT_B 1u
#define ARMNN_COMPARE_OUTPUT 0u
#define ARMNN_COMPARE_ATTRIBUTES 1u
/** The relation. */
#define ARMNN_COMPARE_ATTRIBUTE_FUNCTION 0u /* one integer, a value of Comparison */

/** Takes `a` where the bool `condition` is true and `b` elsewhere, with broadcasting. */
#define ARMNN_OP_SELECT 4u
#define ARMNN_SELECT_INPUT_CONDITION 0u
#define ARMNN_SELECT_INPUT_A 1u
#define ARMNN_SELECT_INPUT_B 2u
#define ARMNN_SELECT_OUTPUT 0u
#define ARMNN_SELECT_ATTRIBUTES 0u

/** Limits each stored value, and keeps NaN. */
#define ARMNN_OP_CLAMP 5u
#define ARMNN_CLAMP_INPUT 0u
#define ARMNN_CLAMP_OUTPUT 0u
#define ARMNN_CLAMP_ATTRIBUTES 1u
/** The limits. */
#define ARMNN_CLAMP_ATTRIBUTE_BOUNDS 0u /* two floats: the least and the greatest stored value */

/**
 * Looks up each 8-bit or 16-bit integer in a table that has an entry for every value, in
 * increasing order.
 *
 * The output has the table's element type. The host turns every function of one quantized
 * tensor into a table.
 */
#define ARMNN_OP_TABLE 6u
#define ARMNN_TABLE_INPUT 0u
#define ARMNN_TABLE_INPUT_TABLE 1u
#define ARMNN_TABLE_OUTPUT 0u
#define ARMNN_TABLE_ATTRIBUTES 0u

/**
 * Converts stored values to the output's data type, and ignores quantization.
 *
 * A float becomes an integer by truncating and saturating, and NaN becomes 0. Integers wrap.
 * As a bool, any value but zero is true.
 */
#define ARMNN_OP_CAST 7u
#define ARMNN_CAST_INPUT 0u
#define ARMNN_CAST_OUTPUT 0u
#define ARMNN_CAST_ATTRIBUTES 0u

/**
 * Turns floats into the output's quantized type: divides by the scale in f32, rounds, adds the
 * zero point, and saturates. NaN gives the zero point.
 */
#define ARMNN_OP_QUANTIZE 8u
#define ARMNN_QUANTIZE_INPUT 0u
#define ARMNN_QUANTIZE_OUTPUT 0u
#define ARMNN_QUANTIZE_ATTRIBUTES 1u
/** How to round. */
#define ARMNN_QUANTIZE_ATTRIBUTE_TIES 0u /* one integer, a value of Ties */

/** Turns a quantized tensor into floats. */
#define ARMNN_OP_DEQUANTIZE 9u
#define ARMNN_DEQUANTIZE_INPUT 0u
#define ARMNN_DEQUANTIZE_OUTPUT 0u
#define ARMNN_DEQUANTIZE_ATTRIBUTES 0u

/** Turns one per-tensor quantized type into another. */
#define ARMNN_OP_REQUANTIZE 10u
#define ARMNN_REQUANTIZE_INPUT 0u
#define ARMNN_REQUANTIZE_OUTPUT 0u
#define ARMNN_REQUANTIZE_ATTRIBUTES 1u
/** How values are rescaled. */
#define ARMNN_REQUANTIZE_ATTRIBUTE_ROUNDING 0u /* one integer, a value of Rounding */

/**
 * Convolves `[batch, spatial.., channels]` with weights
 * `[filters, taps.., channels / groups]`, over two or three spatial axes. Padding reads as
 * real zero, and the bias is `[filters]`. Neither the weights nor the bias need be constant.
 *
 * The output is `[batch, spatial.., filters]`. Along each spatial axis, the window's `size` is the number of taps,
 * and the output has `(input + pad_before + pad_after - (size - 1) * dilation - 1) / stride + 1` cells.
 *
 * A quantized input has one scale. Its weights have 8 bits, and may be quantized per filter. Its bias is int32, or
 * for a 16-bit input may be int64, and is added to the sum of products before rescaling. Sums of 8-bit products
 * wrap at 32 bits. An unquantized int32 output receives the sum without rescaling.
 */
#define ARMNN_OP_CONV 20u
#define ARMNN_CONV_INPUT 0u
#define ARMNN_CONV_INPUT_WEIGHTS 1u
#define ARMNN_CONV_INPUT_BIAS 2u /* optional */
#define ARMNN_CONV_OUTPUT 0u
#define ARMNN_CONV_ATTRIBUTES 5u
/** One for each spatial axis. */
#define ARMNN_CONV_ATTRIBUTE_WINDOW 0u /* five integers for each axis: size, stride, dilation, pad_before, pad_after */
/** Channels and filters are split into this many independent groups. */
#define ARMNN_CONV_ATTRIBUTE_GROUPS 1u /* one integer */
/** How quantized sums are rescaled. */
#define ARMNN_CONV_ATTRIBUTE_ROUNDING 2u /* one integer, a value of Rounding */
/** How a float input is multiplied by int8 weights. */
#define ARMNN_CONV_ATTRIBUTE_HYBRID 3u /* one integer, a value of Hybrid */
/** Bounds on the result. */
#define ARMNN_CONV_ATTRIBUTE_CLAMP 4u /* two floats: the least and the greatest stored value */

/**
 * Convolves each channel of `[batch, height, width, channels]` alone, with weights
 * `[1, vertical taps, horizontal taps, filters]`. The filters are a multiple of the channels, and filter `f` reads
 * channel `f / (filters / channels)`. Otherwise as `Conv`.
 */
#define ARMNN_OP_DEPTHWISE_CONV 21u
#define ARMNN_DEPTHWISE_CONV_INPUT 0u
#define ARMNN_DEPTHWISE_CONV_INPUT_WEIGHTS 1u
#define ARMNN_DEPTHWISE_CONV_INPUT_BIAS 2u /* optional */
#define ARMNN_DEPTHWISE_CONV_OUTPUT 0u
#define ARMNN_DEPTHWISE_CONV_ATTRIBUTES 4u
/** One for the height and one for the width. */
#define ARMNN_DEPTHWISE_CONV_ATTRIBUTE_WINDOW 0u /* five integers for each axis: size, stride, dilation, pad_before, pad_after */
/** How quantized sums are rescaled. */
#define ARMNN_DEPTHWISE_CONV_ATTRIBUTE_ROUNDING 1u /* one integer, a value of Rounding */
/** How a float input is multiplied by int8 weights. */
#define ARMNN_DEPTHWISE_CONV_ATTRIBUTE_HYBRID 2u /* one integer, a value of Hybrid */
/** Bounds on the result. */
#define ARMNN_DEPTHWISE_CONV_ATTRIBUTE_CLAMP 3u /* two floats: the least and the greatest stored value */

/**
 * The transpose of `Conv`, with weights in the same layout: along each axis, tap `t` of input cell
 * `i` adds to output cell `i * stride + t * dilation - pad_before`, if there is one.
 */
#define ARMNN_OP_TRANSPOSE_CONV 22u
#define ARMNN_TRANSPOSE_CONV_INPUT 0u
#define ARMNN_TRANSPOSE_CONV_INPUT_WEIGHTS 1u
#define ARMNN_TRANSPOSE_CONV_INPUT_BIAS 2u /* optional */
#define ARMNN_TRANSPOSE_CONV_OUTPUT 0u
#define ARMNN_TRANSPOSE_CONV_ATTRIBUTES 6u
/** One for each spatial axis. `pad_after` is zero, since `size` says where the output ends. */
#define ARMNN_TRANSPOSE_CONV_ATTRIBUTE_WINDOW 0u /* five integers for each axis: size, stride, dilation, pad_before, pad_after */
/** The output's spatial dimensions. */
#define ARMNN_TRANSPOSE_CONV_ATTRIBUTE_SIZE 1u /* integers */
/** Channels and filters are split into this many independent groups. */
#define ARMNN_TRANSPOSE_CONV_ATTRIBUTE_GROUPS 2u /* one integer */
/** How quantized sums are rescaled. */
#define ARMNN_TRANSPOSE_CONV_ATTRIBUTE_ROUNDING 3u /* one integer, a value of Rounding */
/** How a float input is multiplied by int8 weights. */
#define ARMNN_TRANSPOSE_CONV_ATTRIBUTE_HYBRID 4u /* one integer, a value of Hybrid */
/** Bounds on the result. */
#define ARMNN_TRANSPOSE_CONV_ATTRIBUTE_CLAMP 5u /* two floats: the least and the greatest stored value */

/** Multiplies `[.., depth]` by weights `[units, depth]` to give `[.., units]`. Otherwise as `Conv`. */
#define ARMNN_OP_FULLY_CONNECTED 23u
#define ARMNN_FULLY_CONNECTED_INPUT 0u
#define ARMNN_FULLY_CONNECTED_INPUT_WEIGHTS 1u
#define ARMNN_FULLY_CONNECTED_INPUT_BIAS 2u /* optional */
#define ARMNN_FULLY_CONNECTED_OUTPUT 0u
#define ARMNN_FULLY_CONNECTED_ATTRIBUTES 3u
/** How quantized sums are rescaled. */
#define ARMNN_FULLY_CONNECTED_ATTRIBUTE_ROUNDING 0u /* one integer, a value of Rounding */
/** How a float input is multiplied by int8 weights. */
#define ARMNN_FULLY_CONNECTED_ATTRIBUTE_HYBRID 1u /* one integer, a value of Hybrid */
/** Bounds on the result. */
#define ARMNN_FULLY_CONNECTED_ATTRIBUTE_CLAMP 2u /* two floats: the least and the greatest stored value */

/**
 * Multiplies matrices `[.., m, k]` by `[.., k, n]`, broadcasting the leading dimensions.
 * Quantized inputs give a quantized output, or else an unquantized int32 output that receives
 * the sum without rescaling.
 */
#define ARMNN_OP_MAT_MUL 24u
#define ARMNN_MAT_MUL_INPUT_A 0u
#define ARMNN_MAT_MUL_INPUT_B 1u
#define ARMNN_MAT_MUL_OUTPUT 0u
#define ARMNN_MAT_MUL_ATTRIBUTES 3u
/** Whether `a` is `[.., k, m]`. */
#define ARMNN_MAT_MUL_ATTRIBUTE_TRANSPOSE_A 0u /* one integer, 0 or 1 */
/** Whether `b` is `[.., n, k]`. */
#define ARMNN_MAT_MUL_ATTRIBUTE_TRANSPOSE_B 1u /* one integer, 0 or 1 */
/** How quantized sums are rescaled. */
#define ARMNN_MAT_MUL_ATTRIBUTE_ROUNDING 2u /* one integer, a value of Rounding */

/** Pools each channel of `[batch, spatial.., channels]`, over two or three spatial axes. */
#define ARMNN_OP_POOL 25u
#define ARMNN_POOL_INPUT 0u
#define ARMNN_POOL_OUTPUT 0u
#define ARMNN_POOL_ATTRIBUTES 5u
/** The function of each window. */
#define ARMNN_POOL_ATTRIBUTE_FUNCTION 0u /* one integer, a value of PoolFunction */
/** One for each spatial axis. */
#define ARMNN_POOL_ATTRIBUTE_WINDOW 1u /* five integers for each axis: size, stride, dilation, pad_before, pad_after */
/** Whether padding counts as real zeros in a mean. Cells past the padding never count. */
#define ARMNN_POOL_ATTRIBUTE_COUNT_PADDING 2u /* one integer, 0 or 1 */
/** Whether to keep a last window that overhangs the padding, provided that it starts before the input ends. */
#define ARMNN_POOL_ATTRIBUTE_CEIL 3u /* one integer, 0 or 1 */
/** Bounds on the result. */
#define ARMNN_POOL_ATTRIBUTE_CLAMP 4u /* two floats: the least and the greatest stored value */

/** Resamples `[batch, height, width, channels]`. Output cell `i` reads at `i * input size / output size`. */
#define ARMNN_OP_RESIZE 26u
#define ARMNN_RESIZE_INPUT 0u
#define ARMNN_RESIZE_OUTPUT 0u
#define ARMNN_RESIZE_ATTRIBUTES 5u
/** How to interpolate. */
#define ARMNN_RESIZE_ATTRIBUTE_METHOD 0u /* one integer, a value of ResizeMethod */
/** The output's height. */
#define ARMNN_RESIZE_ATTRIBUTE_HEIGHT 1u /* one integer */
/** The output's width. */
#define ARMNN_RESIZE_ATTRIBUTE_WIDTH 2u /* one integer */
/**
 * Whether the ratio is `(input size - 1) / (output size - 1)`, so that the corners
 * coincide. `Nearest` then rounds instead of flooring.
 */
#define ARMNN_RESIZE_ATTRIBUTE_ALIGN_CORNERS 3u /* one integer, 0 or 1 */
/** Whether coordinates are those of the centres of cells. */
#define ARMNN_RESIZE_ATTRIBUTE_HALF_PIXEL 4u /* one integer, 0 or 1 */

/**
 * Interpolates the floats `[batch, spatial.., channels]`, over one to three spatial axes, to give
 * `[batch, points, channels]`.
 *
 * `places` is `[batch, points, axes]`, of the input's type. It lists the innermost axis first, and cell `i` lies at
 * `i`. A point sums each combination of one cell along each axis, times the product of their weights.
 *
 * With `Constant` padding, a cell outside adds nothing, and a place that is not finite is outside. Other modes
 * extend the input without end, and read the first cell where they cannot tell which to read.
 */
#define ARMNN_OP_SAMPLE 27u
#define ARMNN_SAMPLE_INPUT 0u
#define ARMNN_SAMPLE_INPUT_PLACES 1u
#define ARMNN_SAMPLE_OUTPUT 0u
#define ARMNN_SAMPLE_ATTRIBUTES 2u
/** How to interpolate. */
#define ARMNN_SAMPLE_ATTRIBUTE_METHOD 0u /* one integer, a value of Interpolation */
/** What lies outside the input: any mode but `Wrap`. */
#define ARMNN_SAMPLE_ATTRIBUTE_PADDING 1u /* one integer, a value of PadMode */

/** Reduces along some axes, which stay as dimensions of size 1. */
#define ARMNN_OP_REDUCE 30u
#define ARMNN_REDUCE_INPUT 0u
#define ARMNN_REDUCE_OUTPUT 0u
#define ARMNN_REDUCE_ATTRIBUTES 2u
/** How elements combine. */
#define ARMNN_REDUCE_ATTRIBUTE_FUNCTION 0u /* one integer, a value of ReduceFunction */
/** The axes, in increasing order. */
#define ARMNN_REDUCE_ATTRIBUTE_AXES 1u /* integers */

/** Gives the index, as int32 or int64, of the first extreme value along an axis, which stays with size 1. */
#define ARMNN_OP_ARG_REDUCE 31u
#define ARMNN_ARG_REDUCE_INPUT 0u
#define ARMNN_ARG_REDUCE_OUTPUT 0u
#define ARMNN_ARG_REDUCE_ATTRIBUTES 2u
/** Which extreme to find. */
#define ARMNN_ARG_REDUCE_ATTRIBUTE_FUNCTION 0u /* one integer, a value of Extreme */
/** The axis. */
#define ARMNN_ARG_REDUCE_ATTRIBUTE_AXIS 1u /* one integer */

/** Gives running sums along an axis. */
#define ARMNN_OP_CUMULATIVE_SUM 32u
#define ARMNN_CUMULATIVE_SUM_INPUT 0u
#define ARMNN_CUMULATIVE_SUM_OUTPUT 0u
#define ARMNN_CUMULATIVE_SUM_ATTRIBUTES 3u
/** The axis. */
#define ARMNN_CUMULATIVE_SUM_ATTRIBUTE_AXIS 0u /* one integer */
/** Whether each sum leaves out its own element. */
#define ARMNN_CUMULATIVE_SUM_ATTRIBUTE_EXCLUSIVE 1u /* one integer, 0 or 1 */
/** Whether sums run from the end. */
#define ARMNN_CUMULATIVE_SUM_ATTRIBUTE_REVERSE 2u /* one integer, 0 or 1 */

/**
 * Gives the `k` most extreme values along the last axis in order, and their int32 indices. Of equal values, the
 * earlier comes first.
 */
#define ARMNN_OP_TOP_K 33u
#define ARMNN_TOP_K_INPUT 0u
#define ARMNN_TOP_K_OUTPUT_VALUES 0u
#define ARMNN_TOP_K_OUTPUT_INDICES 1u
#define ARMNN_TOP_K_ATTRIBUTES 2u
/** Which extreme comes first. */
#define ARMNN_TOP_K_ATTRIBUTE_FUNCTION 0u /* one integer, a value of Extreme */
/** How many to keep. */
#define ARMNN_TOP_K_ATTRIBUTE_K 1u /* one integer */

/**
 * `exp(beta * x) / sum(exp(beta * x))` along an axis.
 *
 * 8-bit tensors use fixed-point arithmetic. int16 tensors interpolate in the two tables, which
 * are absent for every other type.
 */
#define ARMNN_OP_SOFTMAX 34u
#define ARMNN_SOFTMAX_INPUT 0u
#define ARMNN_SOFTMAX_INPUT_EXP_TABLE 1u /* optional */
#define ARMNN_SOFTMAX_INPUT_RECIPROCAL_TABLE 2u /* optional */
#define ARMNN_SOFTMAX_OUTPUT 0u
#define ARMNN_SOFTMAX_ATTRIBUTES 2u
/** The axis. */
#define ARMNN_SOFTMAX_ATTRIBUTE_AXIS 0u /* one integer */
/** The factor on the input, above zero. */
#define ARMNN_SOFTMAX_ATTRIBUTE_BETA 1u /* one float */

/** The logarithm of `Softmax`. */
#define ARMNN_OP_LOG_SOFTMAX 35u
#define ARMNN_LOG_SOFTMAX_INPUT 0u
#define ARMNN_LOG_SOFTMAX_OUTPUT 0u
#define ARMNN_LOG_SOFTMAX_ATTRIBUTES 2u
/** The axis. */
#define ARMNN_LOG_SOFTMAX_ATTRIBUTE_AXIS 0u /* one integer */
/** The factor on the input, above zero. */
#define ARMNN_LOG_SOFTMAX_ATTRIBUTE_BETA 1u /* one float */

/**
 * `(x - mean) / sqrt(variance + epsilon) * scale + bias` along the last axis. `scale` and
 * `bias` are vectors of that axis's size.
 */
#define ARMNN_OP_LAYER_NORM 36u
#define ARMNN_LAYER_NORM_INPUT 0u
#define ARMNN_LAYER_NORM_INPUT_SCALE 1u /* optional */
#define ARMNN_LAYER_NORM_INPUT_BIAS 2u /* optional */
#define ARMNN_LAYER_NORM_OUTPUT 0u
#define ARMNN_LAYER_NORM_ATTRIBUTES 1u
/** Keeps the divisor above zero. */
#define ARMNN_LAYER_NORM_ATTRIBUTE_EPSILON 0u /* one float */

/** `x / max(sqrt(sum(x^2)), epsilon)` along the last axis. */
#define ARMNN_OP_L2_NORMALIZE 37u
#define ARMNN_L2_NORMALIZE_INPUT 0u
#define ARMNN_L2_NORMALIZE_OUTPUT 0u
#define ARMNN_L2_NORMALIZE_ATTRIBUTES 1u
/** The least divisor. */
#define ARMNN_L2_NORMALIZE_ATTRIBUTE_EPSILON 0u /* one float */

/**
 * `x / (bias + alpha * sum(x^2))^beta`, for floats, with the sum over a window around each
 * element.
 *
 * Along each axis the window covers `before` earlier cells and `after` later ones, clipped to
 * the tensor. So it can normalize across channels, within each channel, or both.
 */
#define ARMNN_OP_LOCAL_RESPONSE_NORM 38u
#define ARMNN_LOCAL_RESPONSE_NORM_INPUT 0u
#define ARMNN_LOCAL_RESPONSE_NORM_OUTPUT 0u
#define ARMNN_LOCAL_RESPONSE_NORM_ATTRIBUTES 5u
/** The window's extent before the element, along each axis. */
#define ARMNN_LOCAL_RESPONSE_NORM_ATTRIBUTE_BEFORE 0u /* integers */
/** The window's extent after the element, along each axis. */
#define ARMNN_LOCAL_RESPONSE_NORM_ATTRIBUTE_AFTER 1u /* integers */
/** Added to the weighted sum. */
#define ARMNN_LOCAL_RESPONSE_NORM_ATTRIBUTE_BIAS 2u /* one float */
/** The weight of the sum, which is not divided by the size of the window. */
#define ARMNN_LOCAL_RESPONSE_NORM_ATTRIBUTE_ALPHA 3u /* one float */
/** The exponent. */
#define ARMNN_LOCAL_RESPONSE_NORM_ATTRIBUTE_BETA 4u /* one float */

/**
 * `x / sqrt(mean(x^2) + epsilon) * scale` along the last axis. `scale` is a vector of that
 * axis's size.
 */
#define ARMNN_OP_RMS_NORM 39u
#define ARMNN_RMS_NORM_INPUT 0u
#define ARMNN_RMS_NORM_INPUT_SCALE 1u /* optional */
#define ARMNN_RMS_NORM_OUTPUT 0u
#define ARMNN_RMS_NORM_ATTRIBUTES 1u
/** Keeps the divisor above zero. */
#define ARMNN_RMS_NORM_ATTRIBUTE_EPSILON 0u /* one float */

/** Gives the same elements another shape. */
#define ARMNN_OP_RESHAPE 40u
#define ARMNN_RESHAPE_INPUT 0u
#define ARMNN_RESHAPE_OUTPUT 0u
#define ARMNN_RESHAPE_ATTRIBUTES 1u
/** The output's shape. */
#define ARMNN_RESHAPE_ATTRIBUTE_SHAPE 0u /* integers */

/** Reorders the axes: the output's axis `i` is the input's axis `permutation[i]`. */
#define ARMNN_OP_TRANSPOSE 41u
#define ARMNN_TRANSPOSE_INPUT 0u
#define ARMNN_TRANSPOSE_OUTPUT 0u
#define ARMNN_TRANSPOSE_ATTRIBUTES 1u
/** Each axis once. */
#define ARMNN_TRANSPOSE_ATTRIBUTE_PERMUTATION 0u /* integers */

/** Along each axis, output cell `i` is input cell `start + i * step`. */
#define ARMNN_OP_SLICE 42u
#define ARMNN_SLICE_INPUT 0u
#define ARMNN_SLICE_OUTPUT 0u
#define ARMNN_SLICE_ATTRIBUTES 3u
/** The first cell along each axis. */
#define ARMNN_SLICE_ATTRIBUTE_STARTS 0u /* integers */
/** The step along each axis. A negative one reverses. */
#define ARMNN_SLICE_ATTRIBUTE_STEPS 1u /* integers */
/** The output's shape. */
#define ARMNN_SLICE_ATTRIBUTE_SHAPE 2u /* integers */

/** Joins tensors along an axis. */
#define ARMNN_OP_CONCAT 43u
#define ARMNN_CONCAT_INPUT_INPUTS 0u /* any number */
#define ARMNN_CONCAT_OUTPUT 0u
#define ARMNN_CONCAT_ATTRIBUTES 1u
/** The axis. */
#define ARMNN_CONCAT_ATTRIBUTE_AXIS 0u /* one integer */

/** Adds cells around a tensor. In `Constant` mode they hold the one element of `value`, or else real zero. */
#define ARMNN_OP_PAD 44u
#define ARMNN_PAD_INPUT 0u
#define ARMNN_PAD_INPUT_VALUE 1u /* optional */
#define ARMNN_PAD_OUTPUT 0u
#define ARMNN_PAD_ATTRIBUTES 3u
/** What fills the new cells. */
#define ARMNN_PAD_ATTRIBUTE_MODE 0u /* one integer, a value of PadMode */
/** Cells added before each axis. */
#define ARMNN_PAD_ATTRIBUTE_BEFORE 1u /* integers */
/** Cells added after each axis. */
#define ARMNN_PAD_ATTRIBUTE_AFTER 2u /* integers */

/** Repeats a tensor by the rule of broadcasting. */
#define ARMNN_OP_BROADCAST 45u
#define ARMNN_BROADCAST_INPUT 0u
#define ARMNN_BROADCAST_OUTPUT 0u
#define ARMNN_BROADCAST_ATTRIBUTES 1u
/** The output's shape. */
#define ARMNN_BROADCAST_ATTRIBUTE_SHAPE 0u /* integers */

/**
 * Takes slices along an axis, at int32 or int64 indices. A negative index counts from the end.
 *
 * The output's shape is `input[..axis] + indices[batch_dims..] + input[axis + 1..]`.
 */
#define ARMNN_OP_GATHER 46u
#define ARMNN_GATHER_INPUT 0u
#define ARMNN_GATHER_INPUT_INDICES 1u
#define ARMNN_GATHER_OUTPUT 0u
#define ARMNN_GATHER_ATTRIBUTES 2u
/** The axis. */
#define ARMNN_GATHER_ATTRIBUTE_AXIS 0u /* one integer */
/** The leading dimensions that `input` and `indices` share. */
#define ARMNN_GATHER_ATTRIBUTE_BATCH_DIMS 1u /* one integer */

/**
 * Takes the slices that each row of `indices`, `[.., depth]`, addresses. A negative index counts from the end.
 *
 * The output's shape is `indices[..-1] + input[batch_dims + depth..]`.
 */
#define ARMNN_OP_GATHER_ND 47u
#define ARMNN_GATHER_ND_INPUT 0u
#define ARMNN_GATHER_ND_INPUT_INDICES 1u
#define ARMNN_GATHER_ND_OUTPUT 0u
#define ARMNN_GATHER_ND_ATTRIBUTES 1u
/** The leading dimensions that `input` and `indices` share. */
#define ARMNN_GATHER_ND_ATTRIBUTE_BATCH_DIMS 0u /* one integer */

/** Copies `input`, then applies each slice of `updates` in order where `GatherNd` would read it. */
#define ARMNN_OP_SCATTER_ND 48u
#define ARMNN_SCATTER_ND_INPUT 0u
#define ARMNN_SCATTER_ND_INPUT_INDICES 1u
#define ARMNN_SCATTER_ND_INPUT_UPDATES 2u
#define ARMNN_SCATTER_ND_OUTPUT 0u
#define ARMNN_SCATTER_ND_ATTRIBUTES 1u
/** How an update is applied. */
#define ARMNN_SCATTER_ND_ATTRIBUTE_FUNCTION 0u /* one integer, a value of ScatterFunction */

/**
 * The discrete Fourier transform along the `length` axis of `[.., length, 1]` (real) or
 * `[.., length, 2]` (real and imaginary parts). The output is `[.., length, 2]`.
 */
#define ARMNN_OP_FOURIER 60u
#define ARMNN_FOURIER_INPUT 0u
#define ARMNN_FOURIER_OUTPUT 0u
#define ARMNN_FOURIER_ATTRIBUTES 1u
/** Whether to transform back, dividing by the length. */
#define ARMNN_FOURIER_ATTRIBUTE_INVERSE 0u /* one integer, 0 or 1 */

/**
 * Runs a long short-term memory over `[batch, time, depth]`, from the state `hidden`, `[batch, size]`, and `cell`,
 * `[batch, units]`. It gives each step's hidden state as `[batch, time, size]`, and the state after the last.
 * `lstm` numbers the ports.
 *
 * Each gate has weights `[units, depth]` and recurrent weights `[units, size]`. Its peephole, norm and bias are
 * `[units]`. With `g` for `activation`, one step is:
 *
 * ```text
 * gate(c) = normalize(weights . x + recurrent . hidden + peephole * c) * norm + bias
 * f = sigmoid(forget_gate(cell));  i = sigmoid(input_gate(cell)), or 1 - f if there is no input gate
 * cell = clip(f * cell + i * g(cell_gate))
 * hidden = clip(projection . (sigmoid(output_gate(cell)) * g(cell)) + projection_bias)
 * ```
 *
 * Absent terms drop out. `normalize` comes with the norms, which all gates have or none: it gives the units mean 0
 * and variance 1. Without a projection, `[size, units]`, `size` is `units` and `hidden` is not clipped.
 *
 * A float input takes float weights, or int8 matrices and peepholes as `hybrid` says. An int8 input takes int8
 * matrices and hidden state, int16 peepholes and norms, int32 biases, an int16 cell whose scale is a power of two,
 * and `Tanh`. It follows `LstmRule`.
 */
#define ARMNN_OP_LSTM 70u
#define ARMNN_LSTM_INPUT 0u
#define ARMNN_LSTM_INPUT_HIDDEN 1u
#define ARMNN_LSTM_INPUT_CELL 2u
#define ARMNN_LSTM_INPUT_INPUT_WEIGHTS 3u /* optional */
#define ARMNN_LSTM_INPUT_FORGET_WEIGHTS 4u
#define ARMNN_LSTM_INPUT_CELL_WEIGHTS 5u
#define ARMNN_LSTM_INPUT_OUTPUT_WEIGHTS 6u
#define ARMNN_LSTM_INPUT_INPUT_RECURRENT 7u /* optional */
#define ARMNN_LSTM_INPUT_FORGET_RECURRENT 8u
#define ARMNN_LSTM_INPUT_CELL_RECURRENT 9u
#define ARMNN_LSTM_INPUT_OUTPUT_RECURRENT 10u
#define ARMNN_LSTM_INPUT_INPUT_PEEPHOLE 11u /* optional */
#define ARMNN_LSTM_INPUT_FORGET_PEEPHOLE 12u /* optional */
#define ARMNN_LSTM_INPUT_OUTPUT_PEEPHOLE 13u /* optional */
#define ARMNN_LSTM_INPUT_INPUT_BIAS 14u /* optional */
#define ARMNN_LSTM_INPUT_FORGET_BIAS 15u /* optional */
#define ARMNN_LSTM_INPUT_CELL_BIAS 16u /* optional */
#define ARMNN_LSTM_INPUT_OUTPUT_BIAS 17u /* optional */
#define ARMNN_LSTM_INPUT_PROJECTION 18u /* optional */
#define ARMNN_LSTM_INPUT_PROJECTION_BIAS 19u /* optional */
#define ARMNN_LSTM_INPUT_INPUT_NORM 20u /* optional */
#define ARMNN_LSTM_INPUT_FORGET_NORM 21u /* optional */
#define ARMNN_LSTM_INPUT_CELL_NORM 22u /* optional */
#define ARMNN_LSTM_INPUT_OUTPUT_NORM 23u /* optional */
#define ARMNN_LSTM_OUTPUT 0u
#define ARMNN_LSTM_OUTPUT_LAST_HIDDEN 1u
#define ARMNN_LSTM_OUTPUT_LAST_CELL 2u
#define ARMNN_LSTM_ATTRIBUTES 8u
/** Whether the input and the output have time before the batch. */
#define ARMNN_LSTM_ATTRIBUTE_TIME_MAJOR 0u /* one integer, 0 or 1 */
/** The function of the cell gate and of the cell. */
#define ARMNN_LSTM_ATTRIBUTE_ACTIVATION 1u /* one integer, a value of LstmActivation */
/** The greatest real magnitude of the cell, or 0 for no limit. */
#define ARMNN_LSTM_ATTRIBUTE_CELL_CLIP 2u /* one float */
/** The greatest real magnitude of the projection, or 0 for no limit. */
#define ARMNN_LSTM_ATTRIBUTE_PROJECTION_CLIP 3u /* one float */
/** How a float input is multiplied by int8 weights. */
#define ARMNN_LSTM_ATTRIBUTE_HYBRID 4u /* one integer, a value of Hybrid */
/**
 * For an int8 input with norms, the scales of the input, forget, cell and output gates before they are
 * normalized. Otherwise empty.
 */
#define ARMNN_LSTM_ATTRIBUTE_GATE_SCALES 5u /* floats */
/** For an int8 input, the scale of the hidden state before the projection. Otherwise 0. */
#define ARMNN_LSTM_ATTRIBUTE_HIDDEN_SCALE 6u /* one float */
/** The zero point that goes with `hidden_scale`. */
#define ARMNN_LSTM_ATTRIBUTE_HIDDEN_ZERO_POINT 7u /* one integer */

/**
 * One step of the older uint8 LSTM, after a `FullyConnected` has computed its gates.
 *
 * `gates` is `[.., 4 * units]`, in the order input, cell, forget, output, and is int16 with scale `2^-12`. The cells
 * are `[.., units]`, in int16 with scale `2^-11`. `hidden` has their shape, in uint8 with scale `2^-7` and zero
 * point 128. It follows `basic_lstm_cell`.
 */
#define ARMNN_OP_BASIC_LSTM_CELL 71u
#define ARMNN_BASIC_LSTM_CELL_INPUT_GATES 0u
#define ARMNN_BASIC_LSTM_CELL_INPUT_CELL 1u
#define ARMNN_BASIC_LSTM_CELL_OUTPUT_HIDDEN 0u
#define ARMNN_BASIC_LSTM_CELL_OUTPUT_NEXT_CELL 1u
#define ARMNN_BASIC_LSTM_CELL_ATTRIBUTES 0u

/**
 * Runs a gated recurrent unit over the floats `[time, batch, depth]`, from the state `hidden`, `[batch, units]`. It
 * gives each step's state as `[time, batch, units]`.
 *
 * `weights` is `[3 * units, depth]`, `recurrent` is `[3 * units, units]`, and the biases are `[3 * units]`. Each has
 * the gates `z`, `r` and `n` in that order. With `W(x)` and `R(h)` for a gate's products with their biases, a step is:
 *
 * ```text
 * z = sigmoid(Wz(x) + Rz(hidden));  r = sigmoid(Wr(x) + Rr(hidden))
 * n = tanh(Wn(x) + Rn(r * hidden)), or tanh(Wn(x) + r * Rn(hidden)) with `reset_after`
 * hidden = n + z * (hidden - n)
 * ```
 */
#define ARMNN_OP_GRU 72u
#define ARMNN_GRU_INPUT 0u
#define ARMNN_GRU_INPUT_HIDDEN 1u
#define ARMNN_GRU_INPUT_WEIGHTS 2u
#define ARMNN_GRU_INPUT_RECURRENT 3u
#define ARMNN_GRU_INPUT_BIAS 4u
#define ARMNN_GRU_INPUT_RECURRENT_BIAS 5u
#define ARMNN_GRU_OUTPUT 0u
#define ARMNN_GRU_ATTRIBUTES 1u
/** Whether the reset gate applies after the recurrent product, as in PyTorch. */
#define ARMNN_GRU_ATTRIBUTE_RESET_AFTER 0u /* one integer, 0 or 1 */

/**
 * Decodes the boxes of a single-shot detector, and keeps the best of those that overlap. All tensors are f32.
 *
 * `encodings` is `[1, boxes, 4 or more]` and `anchors` is `[boxes, 4]`, both as `y, x, height, width`. A box has its
 * centre at `y / scale_y * anchor_height + anchor_y` and the height `exp(height / scale_height) * anchor_height`,
 * and likewise across. `scores` is `[1, boxes, classes]`, or has one more column, first, that is skipped.
 *
 * Suppression takes the boxes that score at least `score_threshold`, best first, and drops each whose intersection
 * over union with one that was kept is above `iou_threshold`. Of equal scores, the earlier class and box come first.
 *
 * With `n = max_detections * classes_per_detection`, the outputs are `[1, n, 4]` as `top, left, bottom, right`,
 * `[1, n]`, `[1, n]` and `[1]`. Unused rows are zero.
 */
#define ARMNN_OP_DETECTION_POST_PROCESS 80u
#define ARMNN_DETECTION_POST_PROCESS_INPUT_ENCODINGS 0u
#define ARMNN_DETECTION_POST_PROCESS_INPUT_SCORES 1u
#define ARMNN_DETECTION_POST_PROCESS_INPUT_ANCHORS 2u
#define ARMNN_DETECTION_POST_PROCESS_OUTPUT_BOXES 0u
#define ARMNN_DETECTION_POST_PROCESS_OUTPUT_CLASSES 1u
#define ARMNN_DETECTION_POST_PROCESS_OUTPUT_CONFIDENCES 2u
#define ARMNN_DETECTION_POST_PROCESS_OUTPUT_COUNT 3u
#define ARMNN_DETECTION_POST_PROCESS_ATTRIBUTES 8u
/** The number of classes, without the background. */
#define ARMNN_DETECTION_POST_PROCESS_ATTRIBUTE_CLASSES 0u /* one integer */
/** The most detections to give. */
#define ARMNN_DETECTION_POST_PROCESS_ATTRIBUTE_MAX_DETECTIONS 1u /* one integer */
/**
 * Whether to suppress within each class separately, and then keep the best boxes of all
 * classes. Otherwise suppression runs once, on each box's best score.
 */
#define ARMNN_DETECTION_POST_PROCESS_ATTRIBUTE_PER_CLASS 2u /* one integer, 0 or 1 */
/** With `per_class`, the most detections of one class. */
#define ARMNN_DETECTION_POST_PROCESS_ATTRIBUTE_DETECTIONS_PER_CLASS 3u /* one integer */
/**
 * Without `per_class`, how many of its best classes each detection reports, one in each
 * row.
 */
#define ARMNN_DETECTION_POST_PROCESS_ATTRIBUTE_CLASSES_PER_DETECTION 4u /* one integer */
/** The least score of a detection. */
#define ARMNN_DETECTION_POST_PROCESS_ATTRIBUTE_SCORE_THRESHOLD 5u /* one float */
/** The greatest overlap of two detections, above 0 and at most 1. */
#define ARMNN_DETECTION_POST_PROCESS_ATTRIBUTE_IOU_THRESHOLD 6u /* one float */
/** The divisors of an encoding's `y`, `x`, `height` and `width`. */
#define ARMNN_DETECTION_POST_PROCESS_ATTRIBUTE_SCALES 7u /* floats */

/**
 * Scaled dot-product attention, over new keys and those of a cache. All its floats have one
 * type.
 *
 * `query` is `[batch, queries, heads, size]`, `key` is `[batch, keys, groups, size]`, and
 * `value` is `[batch, keys, groups, value_size]`. Head `h` reads group `h / (heads / groups)`.
 * The output is `[batch, queries, heads, value_size]`.
 *
 * `past_key` and `past_value` come together, as `[batch, groups, capacity, size]` and
 * `[batch, groups, capacity, value_size]`. The int32 `past_lengths`, `[batch]`, says how many
 * of their rows are in use, and is the capacity if absent. A length outside the capacity fails
 * the run. The rows in use have the first positions. New key `i` and query `i` both have the
 * position `past_length + i`.
 *
 * `mask` is `[batch, heads, queries, columns]`, where each of the first three may be 1. The
 * key at position `p` has column `p`. A key is hidden from a query if it is outside the
 * window, if it has no column, or if its mask is false or minus infinity. Neither a hidden key
 * nor its value is read. For the others:
 *
 * ```text
 * score = scale * query . key;  with a softcap, score = softcap * tanh(score / softcap)
 * output = softmax(score + float mask) . value
 * ```
 *
 * `sinks`, `[heads]`, gives each softmax one more score, whose value is zero. A query that
 * sees no key gives zeros.
 */
#define ARMNN_OP_ATTENTION 90u
#define ARMNN_ATTENTION_INPUT_QUERY 0u
#define ARMNN_ATTENTION_INPUT_KEY 1u
#define ARMNN_ATTENTION_INPUT_VALUE 2u
#define ARMNN_ATTENTION_INPUT_MASK 3u /* optional */
#define ARMNN_ATTENTION_INPUT_PAST_KEY 4u /* optional */
#define ARMNN_ATTENTION_INPUT_PAST_VALUE 5u /* optional */
#define ARMNN_ATTENTION_INPUT_PAST_LENGTHS 6u /* optional */
#define ARMNN_ATTENTION_INPUT_SINKS 7u /* optional */
#define ARMNN_ATTENTION_OUTPUT 0u
#define ARMNN_ATTENTION_ATTRIBUTES 4u
/** The factor on each dot product. */
#define ARMNN_ATTENTION_ATTRIBUTE_SCALE 0u /* one float */
/** The greatest magnitude of a score before the mask, or 0 for no limit. */
#define ARMNN_ATTENTION_ATTRIBUTE_SOFTCAP 1u /* one float */
/** How many positions before its own a query sees, or -1 for all. */
#define ARMNN_ATTENTION_ATTRIBUTE_BEFORE 2u /* one integer */
/** How many positions after its own a query sees, or -1 for all. Causal attention has 0. */
#define ARMNN_ATTENTION_ATTRIBUTE_AFTER 3u /* one integer */

/**
 * Rotates pairs of elements in each head of the floats `[batch, tokens, heads, size]`.
 *
 * `cos` and `sin` are `[batch, tokens, pairs]`, where the batch may be 1. A pair `(a, b)`
 * becomes `(a * cos - b * sin, b * cos + a * sin)`. Elements from `2 * pairs` on are copied.
 */
#define ARMNN_OP_ROTARY_EMBEDDING 91u
#define ARMNN_ROTARY_EMBEDDING_INPUT 0u
#define ARMNN_ROTARY_EMBEDDING_INPUT_COS 1u
#define ARMNN_ROTARY_EMBEDDING_INPUT_SIN 2u
#define ARMNN_ROTARY_EMBEDDING_OUTPUT 0u
#define ARMNN_ROTARY_EMBEDDING_ATTRIBUTES 1u
/** Whether pair `i` is the elements `2 * i` and `2 * i + 1`, and not `i` and `i + pairs`. */
#define ARMNN_ROTARY_EMBEDDING_ATTRIBUTE_INTERLEAVED 0u /* one integer, 0 or 1 */

/**
 * Multiplies the floats `[.., depth]` by block-quantized weights to give `[.., units]`.
 *
 * `weights` is uint8 `[units, blocks, bytes]`. A block holds `bytes * 8 / bits` codes, a
 * multiple of 16, and of two codes in a byte the earlier has the low bits. Only the last block
 * may reach past the depth. A weight is `(code - zero_point) * scale`, where `scales` and the
 * uint8 `zero_points` are `[units, blocks]`. Absent zero points are `2^(bits - 1)`. The scales
 * and the bias, `[units]`, have the input's type.
 */
#define ARMNN_OP_BLOCK_FULLY_CONNECTED 92u
#define ARMNN_BLOCK_FULLY_CONNECTED_INPUT 0u
#define ARMNN_BLOCK_FULLY_CONNECTED_INPUT_WEIGHTS 1u
#define ARMNN_BLOCK_FULLY_CONNECTED_INPUT_SCALES 2u
#define ARMNN_BLOCK_FULLY_CONNECTED_INPUT_ZERO_POINTS 3u /* optional */
#define ARMNN_BLOCK_FULLY_CONNECTED_INPUT_BIAS 4u /* optional */
#define ARMNN_BLOCK_FULLY_CONNECTED_OUTPUT 0u
#define ARMNN_BLOCK_FULLY_CONNECTED_ATTRIBUTES 2u
/** The width of a code: 4 or 8. */
#define ARMNN_BLOCK_FULLY_CONNECTED_ATTRIBUTE_BITS 0u /* one integer */
/**
 * Whether each block of the input is first rounded to int8, by
 * `InputBlock`. A block's products are then summed exactly,
 * and the sum is multiplied by the two scales.
 */
#define ARMNN_BLOCK_FULLY_CONNECTED_ATTRIBUTE_QUANTIZE_INPUT 1u /* one integer, 0 or 1 */

/**
 * Takes rows of a block-quantized table, at int32 or int64 indices, as floats of the scales'
 * type. A negative index counts from the end.
 *
 * `table`, `scales` and `zero_points` are as the weights of
 * `BlockFullyConnected`. The output's shape is that of the
 * indices, and then the codes in all the blocks of a row.
 */
#define ARMNN_OP_BLOCK_GATHER 93u
#define ARMNN_BLOCK_GATHER_INPUT_TABLE 0u
#define ARMNN_BLOCK_GATHER_INPUT_INDICES 1u
#define ARMNN_BLOCK_GATHER_INPUT_SCALES 2u
#define ARMNN_BLOCK_GATHER_INPUT_ZERO_POINTS 3u /* optional */
#define ARMNN_BLOCK_GATHER_OUTPUT 0u
#define ARMNN_BLOCK_GATHER_ATTRIBUTES 1u
/** The width of a code: 4 or 8. */
#define ARMNN_BLOCK_GATHER_ATTRIBUTE_BITS 0u /* one integer */

/** An operator that a model file names and only a third party's backend knows. Its outputs are as declared. */
#define ARMNN_OP_CUSTOM 100u
#define ARMNN_CUSTOM_INPUT_INPUTS 0u /* any number */
#define ARMNN_CUSTOM_OUTPUT_OUTPUTS 0u /* any number */
#define ARMNN_CUSTOM_ATTRIBUTES 2u
/** The name in the model file. */
#define ARMNN_CUSTOM_ATTRIBUTE_NAME 0u /* bytes */
/** Its options, as the model file stores them. */
#define ARMNN_CUSTOM_ATTRIBUTE_OPTIONS 1u /* bytes */

#ifdef __cplusplus
}
#endif

#endif
