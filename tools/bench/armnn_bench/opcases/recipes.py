"""How to draw each operator. A recipe takes a draft, the operator's name and a kind of data."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .draft import Draft, Element

Recipe = Callable[[Draft, str, str], object]
RECIPES: dict[tuple[str, str], Recipe] = {}

QUANTIZED = "int8 uint8 int16"
NUMBERS = f"float32 {QUANTIZED}"
WEIGHTED = f"{NUMBERS} hybrid"
F32 = Element("float32")


def recipe(names: str, kinds: str) -> Callable[[Recipe], Recipe]:
    def register(function: Recipe) -> Recipe:
        RECIPES.update({(name, kind): function for name in names.split() for kind in kinds.split()})
        return function

    return register


def fixed(dtype: str, steps: int, zero: int) -> Element:
    """An output whose quantization the operator dictates; `zero` is that of int8."""
    by_type = {
        "int8": Element(dtype, [1 / steps], zero),
        "uint8": Element(dtype, [1 / steps], zero + 128),
        "int16": Element(dtype, [1 / 32768]),
    }
    return by_type.get(dtype, F32)


@recipe("ABS COS ELU EXP GELU HARD_SWISH LOG LOGISTIC NEG RSQRT SIN SQRT TANH", NUMBERS)
@recipe("RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 LEAKY_RELU CEIL FLOOR ROUND SIGN SQUARE", NUMBERS)
def unary(d: Draft, name: str, kind: str) -> object:
    x = d.input(d.element(kind), [3, 700], name in ("LOG", "RSQRT", "SQRT"))
    outputs = {"LOGISTIC": fixed(kind, 256, -128), "TANH": fixed(kind, 128, 0)}
    options = {"LEAKY_RELU": "LeakyRelu", "GELU": "Gelu"}.get(name)
    fields = {"alpha": d.rng.uniform(0, 2), "approximate": d.pick(False, True)}
    return d.operator(name, [x], [outputs.get(name) or d.element(kind)], options, **fields)


@recipe("ADD SUB MUL SQUARED_DIFFERENCE PRELU MAXIMUM MINIMUM", f"{NUMBERS} int32 int64")
@recipe("EQUAL NOT_EQUAL LESS GREATER_EQUAL", f"{NUMBERS} int64")
@recipe("DIV FLOOR_DIV FLOOR_MOD POW ATAN2 BITWISE_XOR RIGHT_SHIFT", "float32 int32")
def binary(d: Draft, name: str, kind: str) -> object:
    shape = [*d.shape(d.number(0, 3)), d.pick(3, 40, 300)]
    other = d.pick(shape, [d.pick(1, size) for size in shape[d.number(0, len(shape)) :]])
    a = d.input(d.element(kind), shape, name == "POW")
    second = "int8" if (name, kind) == ("PRELU", "int16") else kind
    b = d.input(d.element(second), other, name[-3:] in ("DIV", "MOD", "POW", "IFT"))
    compares = "EQUAL" in name or name == "LESS"
    options = name.title() if name in ("ADD", "SUB", "MUL", "DIV") else None
    output = Element("bool") if compares else d.element(kind, 8)
    return d.operator(name, [a, b], [output], options, fusedActivationFunction=d.number(0, 3))


@recipe("QUANTIZE", NUMBERS)
def quantize(d: Draft, name: str, kind: str) -> object:
    output = d.element(d.pick(*QUANTIZED.split()))
    return d.operator(name, [d.input(d.element(kind), [2000])], [output])


def weighted(
    d: Draft, kind: str, shape: Sequence[int], weights: Sequence[int], axis: int
) -> tuple[list[int], Element]:
    """An input, weights with their filters along `axis`, a bias, and an output's element type."""
    x, filters = d.element("float32" if kind == "hybrid" else kind), weights[axis]
    w = d.element({"hybrid": "int8", "int16": "int8"}.get(kind, kind), 1)
    if w.dtype == "int8":
        scales = w.scale * d.rng.uniform(0.5, 1, d.pick(1, filters))
        w = replace(w, scales=list(scales), zero=0, axis=axis)
    values = d.values(w, weights)
    bias_type = {"int8": "int32", "uint8": "int32", "int16": d.pick("int32", "int64")}.get(kind)
    bias = Element(bias_type, [x.scale * scale for scale in w.scales]) if bias_type else F32
    biases = d.rng.uniform(-3, 3, filters) / bias.scale
    values = np.maximum(values, -127) if w.dtype == "int8" else values
    inputs = [d.input(x, shape), d.constant(values, w), d.constant(biases, bias)]
    return inputs, d.element(x.dtype, 3 * (values.size / filters) ** 0.5)


def window(d: Draft) -> dict[str, int]:
    strides = {f"stride{axis}": d.number(1, 3) for axis in "DHW"}
    dilations = {f"dilation{axis}Factor": d.pick(1, 1, 2) for axis in "DHW"}
    return (
        strides | dilations | {"padding": d.number(0, 1), "fusedActivationFunction": d.number(0, 3)}
    )


def image(d: Draft, channels: int = 0) -> list[int]:
    return [d.number(1, 2), d.number(7, 15), d.number(7, 15), channels or d.number(1, 20)]


@recipe("CONV_2D", WEIGHTED)
def conv(d: Draft, name: str, kind: str) -> object:
    groups, depth = d.pick(1, 1, 1, 2), d.number(1, 20)
    weights = [groups * d.number(1, 30), *d.shape(2, 4), depth]
    inputs, output = weighted(d, kind, image(d, groups * depth), weights, 0)
    bias_type = d.graph.tensors[inputs[2]].type
    return d.operator(name, inputs, [output], "Conv2D", quantizedBiasType=bias_type, **window(d))


@recipe("DEPTHWISE_CONV_2D", WEIGHTED)
def depthwise(d: Draft, name: str, kind: str) -> object:
    shape, multiplier = image(d), d.pick(1, 1, 3)
    inputs, output = weighted(d, kind, shape, [1, *d.shape(2, 4), shape[3] * multiplier], 3)
    fields = window(d) | {"depthMultiplier": multiplier}
    return d.operator(name, inputs, [output], "DepthwiseConv2D", **fields)


@recipe("TRANSPOSE_CONV", WEIGHTED)
def transpose_conv(d: Draft, name: str, kind: str) -> object:
    shape, fields, taps, filters = image(d), window(d), d.shape(2, 4), d.number(1, 20)
    (x, w, bias), output = weighted(d, kind, shape, [filters, *taps, shape[3]], 0)
    size = [
        (cells - 1) * fields[stride] + (tap if fields["padding"] else d.number(1, fields[stride]))
        for cells, stride, tap in zip(shape[1:3], ["strideH", "strideW"], taps, strict=True)
    ]
    fields["quantizedBiasType"] = d.graph.tensors[bias].type
    inputs = [d.constant([shape[0], *size, filters]), w, x, bias]
    return d.operator(name, inputs, [output], "TransposeConv", **fields)


@recipe("FULLY_CONNECTED", WEIGHTED)
def fully_connected(d: Draft, name: str, kind: str) -> object:
    shape = [*d.shape(d.number(1, 2)), d.number(1, 70)]
    inputs, output = weighted(d, kind, shape, [d.number(1, 200), shape[-1]], 0)
    flags = {flag: d.pick(False, True) for flag in ("keepNumDims", "asymmetricQuantizeInputs")}
    bias_type = d.graph.tensors[inputs[2]].type
    return d.operator(
        name, inputs, [output], "FullyConnected", quantizedBiasType=bias_type, **flags
    )


@recipe("BATCH_MATMUL", "float32 int8 int16 hybrid")
def matmul(d: Draft, name: str, kind: str) -> object:
    (rows, depth, columns), batch = d.shape(3, 30), d.shape(d.number(0, 2), 3)
    flags = {flag: d.pick(False, True) for flag in ("adjX", "adjY", "asymmetricQuantizeInputs")}
    if kind == "hybrid" and len(batch) == 2:
        flags["adjX"] = False  # LiteRT's result is then not the product.
    x = d.element("float32" if kind == "hybrid" else kind)
    w = replace(d.element("int8"), zero=0) if kind == "hybrid" else d.element(kind)
    a = d.input(x, batch + ([depth, rows] if flags["adjX"] else [rows, depth]))
    shape = batch[d.number(0, 2) :] + ([columns, depth] if flags["adjY"] else [depth, columns])
    b = d.constant(d.values(w, shape), w) if d.number(0, 1) else d.input(w, shape)
    return d.operator(name, [a, b], [d.element(x.dtype, 40)], "BatchMatMul", **flags)


@recipe("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D", NUMBERS)
def pool(d: Draft, name: str, kind: str) -> object:
    x = d.element(kind)
    fields = window(d) | {"filterWidth": d.number(1, 5), "filterHeight": d.number(1, 5)}
    return d.operator(name, [d.input(x, image(d))], [x], "Pool2D", **fields)


@recipe("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", NUMBERS)
def resize(d: Draft, name: str, kind: str) -> object:
    x, mode = d.element(kind), d.number(0, 2)
    inputs = [d.input(x, d.shape(4, 12)), d.constant(d.shape(2, 50))]
    options = name.title().replace("_", "")
    return d.operator(
        name, inputs, [x], options, alignCorners=mode == 1, halfPixelCenters=mode == 2
    )


@recipe("MEAN SUM REDUCE_PROD REDUCE_MAX", f"{NUMBERS} int32")
def reduce(d: Draft, name: str, kind: str) -> object:
    x, shape = d.element(kind, 1.5), d.shape(d.number(1, 4), 3 if name == "REDUCE_PROD" else 12)
    axes = [d.number(-len(shape), len(shape) - 1) for _ in range(d.number(1, 2))]
    output = x if name == "REDUCE_MAX" else d.pick(x, d.element(kind))
    inputs = [d.input(x, shape), d.constant(axes)]
    return d.operator(name, inputs, [output], "Reducer", keepDims=d.pick(False, True))


@recipe("SOFTMAX LOG_SOFTMAX L2_NORMALIZATION", NUMBERS)
def normalize(d: Draft, name: str, kind: str) -> object:
    x = d.input(d.element(kind), [d.number(1, 30), d.number(1, 100)])
    steps, zero = {"SOFTMAX": (256, -128), "LOG_SOFTMAX": (16, 127)}.get(name, (128, 0))
    options = {"SOFTMAX": "Softmax", "L2_NORMALIZATION": "L2Norm"}.get(name)
    return d.operator(name, [x], [fixed(kind, steps, zero)], options, beta=d.pick(1.0, 0.7))


@recipe("CONCATENATION", NUMBERS)
def concatenation(d: Draft, name: str, kind: str) -> object:
    x = d.element(kind)
    parts = [d.element(kind) if kind == "uint8" else x for _ in range(3)]
    inputs = [d.input(part, [5, d.number(1, 60), 3]) for part in parts]
    return d.operator(name, inputs, [x], "Concatenation", axis=d.pick(1, -2))


@recipe("STRIDED_SLICE", "int32")
def strided_slice(d: Draft, name: str, kind: str) -> object:
    shape = [d.number(3, 6) for _ in range(d.number(1, 5))]
    ranges = [[d.number(-3, 2) for _ in shape], [d.number(-8, 8) for _ in shape]]
    shrink = d.pick(0, d.number(0, 2 ** len(shape) - 1))
    steps = [1 if shrink >> axis & 1 else d.pick(1, 2, -1, -2) for axis in range(len(shape))]
    masks = {"beginMask": d.number(0, 31), "endMask": d.number(0, 31), "shrinkAxisMask": shrink}
    inputs = [d.input(Element(kind), shape), *map(d.constant, [*ranges, steps])]
    return d.operator(name, inputs, [Element(kind)], "StridedSlice", **masks)


@recipe("UNIDIRECTIONAL_SEQUENCE_LSTM LSTM", "float32 hybrid int8")
def lstm(d: Draft, name: str, kind: str) -> object:
    batch, time, depth, units, size = d.shape(5, 9)
    cifg, peephole, projects, norm, time_major = (d.pick(False, True) for _ in range(5))
    integer = kind == "int8"
    # With integers, LiteRT takes the projection's size for the length of a peephole.
    size = size if projects and not (integer and peephole) else units
    x, hidden = (d.element("int8" if integer else "float32", 1.5) for _ in range(2))

    def weights(shape: Sequence[int], dtype: str, present: bool = True) -> int:
        element = replace(d.element(dtype, 0.5), zero=0)
        values = d.values(element, shape)
        values = np.maximum(values, -127) if dtype == "int8" else values / (1 if integer else 4)
        return d.constant(values, element) if present else -1

    matrix = "float32" if kind == "float32" else "int8"
    vector, bias = ("int16", "int32") if integer else ("float32", "float32")
    gates = [not cifg, True, True, True]
    steps = [] if name == "LSTM" else [time]
    inputs = [d.input(x, [*steps, batch, depth] if time_major else [batch, *steps, depth])]
    inputs += [weights([units, span], matrix, gate) for span in (depth, size) for gate in gates]
    inputs += [weights([units], vector if integer else matrix, peephole and g) for g in gates[:3]]
    inputs += [weights([units], bias, gate) for gate in gates]
    inputs += [weights([size, units], matrix, projects), weights([size], bias, projects)]
    cell = Element("int16", [2.0 ** d.number(-13, -10)]) if integer else F32
    inputs += [d.tensor(hidden, [batch, size], True), d.tensor(cell, [batch, units], True)]
    inputs += [weights([units], vector, norm and gate) for gate in gates]
    operator = d.operator(
        name,
        inputs,
        [hidden],
        "LSTM" if name == "LSTM" else "UnidirectionalSequenceLSTM",
        fusedActivationFunction=4,
        cellClip=d.pick(0.0, 1.5),
        projClip=d.pick(0.0, 0.7),
        timeMajor=time_major,
        asymmetricQuantizeInputs=d.pick(False, True),
    )
    if integer:
        inner = [
            *(d.element("int16", 8) for _ in gates),
            d.element("int8", 1) if projects else hidden,
        ]
        operator.intermediates = [d.tensor(element) for element in inner]
    return operator


@recipe("RANGE WHERE ZEROS_LIKE RANK EMBEDDING_LOOKUP SPARSE_TO_DENSE SELECT", "float32 int32")
@recipe("DYNAMIC_UPDATE_SLICE REVERSE_SEQUENCE SEGMENT_SUM", "float32 int32")
@recipe("UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_PROD", "float32 int32")
def indexed(d: Draft, name: str, kind: str) -> object:
    x, shape = Element(kind), [d.number(3, 6), d.number(3, 6), d.number(1, 4)]
    rows = d.rng.integers(0, 3, shape[0])
    data = d.input(x, shape)
    if name == "RANGE":
        inputs = [d.constant(value, x) for value in (d.number(-5, 5), 20.5, d.pick(1.25, 3))]
    elif name == "EMBEDDING_LOOKUP":
        inputs = [d.constant(rows), data]
    elif name == "SPARSE_TO_DENSE":
        inputs = [d.constant([[0, 1], [2, 2]]), d.constant([3, 4]), d.input(x, [2]), d.input(x, [])]
    elif name == "SELECT":
        inputs = [d.input(Element("bool"), shape[:1]), data, d.input(x, shape)]
    elif name == "DYNAMIC_UPDATE_SLICE":
        update = d.input(x, [d.number(1, size) for size in shape])
        inputs = [data, update, d.input(Element("int32"), [3])]
    elif name.startswith("UNSORTED"):
        inputs = [data, d.constant(rows - 1), d.constant([4])]
    else:
        inputs = [data, d.constant(np.sort(rows) - rows.min())] if "SE" in name else [data]
    output = Element({"WHERE": "int64", "RANK": "int32"}.get(name, kind))
    options = "ReverseSequence" if name == "REVERSE_SEQUENCE" else None
    return d.operator(name, inputs, [output], options, seqDim=1, batchDim=0)
