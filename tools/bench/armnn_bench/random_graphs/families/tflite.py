"""Quantized TFLite networks of images."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType, Padding

from ..draw import ANY, POINTWISE, SAME_SIZE, SIDES, IntegerType, Wanted
from ..graph import Node, Quantization, Value
from ..tflite_format import TfliteFormat
from .family import MOST_MULTIPLIES, Family, Move, need

Operand = Value | list[int] | list[list[int]]
"""A list is a constant of int32."""

ARITHMETIC: dict[str, np.ufunc] = {"ADD": np.add, "SUB": np.subtract, "MUL": np.multiply}
FUSED_ACTIVATIONS = ("NONE", "NONE", "NONE", "RELU", "RELU", "RELU6")


def stays_inside_in_q10(side: int, size: int) -> bool:
    """Whether a resize's rounded step stays within the input. Otherwise LiteRT reads past it."""
    step = (1024 * side + size // 2) // size
    return (size - 1) * step < 1024 * side


class Tflite(Family):
    format = TfliteFormat()
    dtypes: ClassVar[Sequence[IntegerType]] = (np.int8, np.int8, np.int8, np.uint8)
    resizes: ClassVar[Sequence[str]] = ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.dtype = self.draw.choice(self.dtypes)

    def start(self) -> Value:
        size = self.draw.image_size()
        return self.fresh((size.batch, size.height, size.width, size.channels))

    def moves(self) -> Sequence[Move]:
        return [
            *self.linear_moves(),
            *[self.conv] * 2,
            self.bottleneck,
            self.excite,
            self.activate,
            self.gram,
        ]

    def linear_moves(self) -> list[Move]:
        """Those that need no activation function, and suit every type."""
        return [
            *[self.conv] * 4,
            *(self.residual, self.inception, self.downsample, self.dense, self.deconvolve),
            *(self.binary, self.pool, self.pad, self.resize, self.move, self.mean),
        ]

    def add(
        self, operator: str, operands: Sequence[Operand], mapping: Quantization, **options: Any
    ) -> Value:
        inputs = [self.constant(x, np.int32) if isinstance(x, list) else x for x in operands]
        output = self.value(np.zeros(1, self.dtype), mapping=mapping)
        return self.append(Node(operator, inputs, [output], options))

    def fresh(self, shape: Sequence[int], is_constant: bool = False) -> Value:
        scale = self.draw.pick(0.02, 1 / 128, 0.11) / (256 if self.dtype == np.int16 else 1)
        mapping = Quantization(np.float32(scale), self.draw.zero_point(self.dtype))
        return self.value(self.draw.integers(shape, self.dtype, mapping.zero), is_constant, mapping)

    def fused_activation(self) -> dict[str, Any]:
        name = self.draw.pick(*FUSED_ACTIVATIONS)
        return {"fusedActivationFunction": getattr(ActivationFunctionType, name)}

    def probabilities(self) -> Quantization:
        return Quantization(np.float32(1 / 256), np.iinfo(self.dtype).min)

    def weights(self, shape: Sequence[int], filter_axis: int) -> Value:
        filters = shape[filter_axis]
        if self.dtype == np.uint8:
            zero = self.draw.pick(128, self.draw.randrange(256))
            data = self.draw.integers(shape, np.uint8, zero)
            scale_count = 1
        else:
            zero = 0
            data = self.draw.integers(shape, np.int8, zero, least=-127)
            scale_count = filters if self.draw.chance(0.8) else 1
        gains = self.draw.arrays.uniform(0.5, 2, scale_count)
        scale = np.asarray(gains * math.sqrt(filters / math.prod(shape)) / 50, np.float32)
        return self.constant(data, data.dtype, Quantization(scale, zero, filter_axis))

    def product(
        self,
        operator: str,
        x: Value,
        weights: Value,
        mapping: Quantization | None = None,
        output_shape: list[int] | None = None,
        **options: Any,
    ) -> Value:
        """Only a transposed convolution has an `output_shape`."""
        by_filter = np.moveaxis(weights.real, weights.mapping.axis, 0)
        mapping = mapping or self.draw.product_mapping(x.real, by_filter, self.dtype)
        sum_scale = weights.mapping.scale * x.mapping.scale
        need(1e-8 < np.max(sum_scale) / mapping.scale < 1)
        biases = self.draw.arrays.integers(-3000, 3000, len(by_filter))
        bias_type = np.int64 if self.dtype == np.int16 else np.int32
        bias = self.constant(biases, bias_type, Quantization(sum_scale))
        if output_shape:
            return self.add(operator, [output_shape, weights, x, bias], mapping, **options)
        return self.add(operator, [x, weights, bias], mapping, **options)

    def conv(self, x: Value, wanted: Wanted = ANY, mapping: Quantization | None = None) -> Value:
        _, height, width, channels = x.shape
        drawn = self.convolution(channels, 2 * x.size // channels, wanted)
        fits = height > drawn.spans[0] and width > drawn.spans[1]
        is_valid = fits and not wanted.keeps_size and self.draw.chance(0.3)
        options: dict[str, Any] = self.fused_activation() | {
            "padding": Padding.VALID if is_valid else Padding.SAME,
            "strideH": drawn.stride[0],
            "strideW": drawn.stride[1],
            "dilationHFactor": drawn.dilation[0],
            "dilationWFactor": drawn.dilation[1],
        }
        if drawn.groups == channels > 1:
            options["depthMultiplier"] = drawn.filters // channels
            weights = self.weights((1, *drawn.kernel, drawn.filters), filter_axis=3)
            return self.product("DEPTHWISE_CONV_2D", x, weights, mapping, **options)
        shape = drawn.filters, *drawn.kernel, channels // drawn.groups
        return self.product("CONV_2D", x, self.weights(shape, filter_axis=0), mapping, **options)

    def deconvolve(self, x: Value) -> Value:
        batch, height, width, channels = x.shape
        drawn = self.convolution(channels, 8 * x.size // channels, Wanted(groups=1))
        down, across = drawn.stride
        weights = self.weights((drawn.filters, *drawn.kernel, channels), filter_axis=0)
        shape = [batch, height * down, width * across, drawn.filters]
        return self.product(
            "TRANSPOSE_CONV", x, weights, output_shape=shape, strideH=down, strideW=across
        )

    def dense(self, x: Value) -> Value:
        if self.draw.chance(0.4) and x.size // x.shape[0] < 12_000:
            x = self.add("RESHAPE", [x, [x.shape[0], 1, 1, -1]], x.mapping)
        depth = x.shape[3]
        filters = self.convolution(depth, x.size // depth, POINTWISE).filters
        weights = self.weights((filters, depth), filter_axis=0)
        options = self.fused_activation()
        return self.product("FULLY_CONNECTED", x, weights, keepNumDims=True, **options)

    def gram(self, x: Value) -> Value:
        need(self.dtype == np.int8 and x.size * x.shape[2] <= MOST_MULTIPLIES // 4)
        other = self.peer(x)
        mapping = self.draw.mapping(x.real @ other.real.swapaxes(2, 3), self.dtype)
        return self.add("BATCH_MATMUL", [x, other], mapping, adjY=True)

    def arithmetic(self, operator: str, x: Value, other: Value) -> Value:
        a, b = self.draw.shuffled([x, other])
        mapping = self.draw.mapping(ARITHMETIC[operator](a.real, b.real), self.dtype)
        scales = [float(a.mapping.scale), float(b.mapping.scale)]
        need((math.prod(scales) if operator == "MUL" else max(scales)) / mapping.scale < 1000)
        return self.add(operator, [a, b], mapping, **self.fused_activation())

    def binary(self, x: Value) -> Value:
        if self.draw.chance(0.5):
            other = self.peer(x)
        else:
            mixed = tuple(self.draw.pick(1, size) for size in x.shape)
            other = self.fresh(self.draw.pick((1,), x.shape[3:], mixed), self.draw.chance(0.7))
        return self.arithmetic(self.draw.pick(*ARITHMETIC), x, other)

    def activate(self, x: Value) -> Value:
        mapping = self.draw.mapping(x.real, self.dtype)
        need(1 / 64 < mapping.scale / x.mapping.scale < 64 and 1e-4 < x.mapping.scale < 4)
        match self.draw.pick("silu", "tanh", "leaky", "softmax", "plain"):
            case "silu":
                return self.arithmetic("MUL", x, self.add("LOGISTIC", [x], self.probabilities()))
            case "tanh":
                middle = np.iinfo(self.dtype).min + 128
                return self.add("TANH", [x], Quantization(np.float32(1 / 128), middle))
            case "leaky":
                return self.add("LEAKY_RELU", [x], mapping, alpha=0.1)
            case "softmax":
                return self.add("SOFTMAX", [x], self.probabilities(), beta=1.0)
        return self.add(self.draw.pick("RELU", "RELU6", "HARD_SWISH", "QUANTIZE"), [x], mapping)

    def residual(self, x: Value) -> Value:
        y = self.conv(self.conv(x, SAME_SIZE), replace(SAME_SIZE, groups=1, filters=x.shape[3]))
        return self.arithmetic("ADD", x, y)

    def bottleneck(self, x: Value) -> Value:
        y = self.conv(x, POINTWISE)
        if self.draw.chance(0.4):
            y = self.activate(y)
        return self.conv(self.conv(y, Wanted(groups=y.shape[3])), POINTWISE)

    def inception(self, x: Value, wanted: Wanted = SAME_SIZE) -> Value:
        first = self.conv(x, wanted)
        others = [self.conv(x, wanted, first.mapping) for _ in range(self.draw.pick(1, 2))]
        repeated = [first] * self.draw.pick(0, 0, 1)
        return self.add("CONCATENATION", [first, *others, *repeated], first.mapping, axis=3)

    def downsample(self, x: Value) -> Value:
        return self.inception(self.residual(x), replace(POINTWISE, stride=(2, 2)))

    def mean(self, x: Value, axes: list[int] | None = None) -> Value:
        axes = axes or self.draw.pick([1, 2], [3], [1])
        mapping = self.draw.pick(x.mapping, self.draw.mapping(x.real, self.dtype))
        return self.add("MEAN", [x, axes], mapping, keepDims=True)

    def excite(self, x: Value) -> Value:
        logits = self.conv(self.mean(x, [1, 2]), replace(POINTWISE, filters=x.shape[3]))
        gate = self.add("LOGISTIC", [logits], self.probabilities())
        return self.conv(self.arithmetic("MUL", x, gate), Wanted(kernel=(1, 1)))

    def pool(self, x: Value) -> Value:
        height, width = self.draw.pick((2, 2), (3, 3), (5, 5), (1, 3), x.shape[1:3])
        need(x.size * height * width <= MOST_MULTIPLIES // 8)
        stride = self.draw.pick(1, 2, 3)
        is_valid = height <= x.shape[1] and width <= x.shape[2] and self.draw.chance(0.5)
        return self.add(
            self.draw.pick("MAX_POOL_2D", "AVERAGE_POOL_2D"),
            [x],
            x.mapping,
            padding=Padding.VALID if is_valid else Padding.SAME,
            filterHeight=height,
            filterWidth=width,
            strideH=stride,
            strideW=stride,
            **self.fused_activation(),
        )

    def pad(self, x: Value) -> Value:
        spatial = [[self.draw.randint(0, 3), self.draw.randint(0, 3)] for _ in range(2)]
        y = self.add("PAD", [x, [[0, 0], *spatial, [0, self.draw.pick(0, 0, 5)]]], x.mapping)
        return self.conv(y) if self.draw.chance(0.5) else self.pool(y)

    def resize(self, x: Value) -> Value:
        sizes = [self.draw.pick(2 * side, self.draw.pick(*SIDES)) for side in x.shape[1:3]]
        option = self.draw.pick(None, "alignCorners", "halfPixelCenters")
        options = {option: True} if option else {}
        operator = self.draw.choice(self.resizes)
        if operator == "RESIZE_BILINEAR" and self.dtype == np.int8 and not option:
            need(all(map(stays_inside_in_q10, x.shape[1:3], sizes)))
        return self.add(operator, [x, sizes], x.mapping, **options)

    def move(self, x: Value) -> Value:
        if self.draw.chance(0.5):
            return self.add("TRANSPOSE", [x, self.draw.shuffled(range(4))], x.mapping)
        starts = [self.draw.pick(0, 0, self.draw.randrange(size)) for size in x.shape]
        steps = [1, self.draw.pick(1, 2), self.draw.pick(1, 2), 1]
        return self.add("STRIDED_SLICE", [x, starts, list(x.shape), steps], x.mapping)


class TfliteInt16(Tflite):
    """int16 tensors with int8 weights."""

    dtypes = (np.int16,)
    # LiteRT's int16 bilinear kernel can give other values from run to run, so it is no oracle.
    resizes = ("RESIZE_NEAREST_NEIGHBOR",)

    def moves(self) -> Sequence[Move]:
        return self.linear_moves()


class DeepProducts(Tflite):
    """Two wide layers on small images, for the kernels whose path depends on the data."""

    most_moves = 2
    dtypes = (np.int8, np.int8, np.uint8)

    def start(self) -> Value:
        channels = self.draw.pick(64, 96, 128, 255, 256, 320, 512, 910, 911, 1024, 2050, 8192, 8196)
        longest = max(2, math.isqrt(70_000 // channels))
        height = self.draw.randint(1, longest)
        width = self.draw.randint(1, longest)
        return self.fresh((1, height, width, channels))

    def moves(self) -> Sequence[Move]:
        return [*[self.wide_conv] * 4, self.dense]

    def wide_conv(self, x: Value) -> Value:
        kernel = self.draw.pick((1, 1), (3, 3))
        filters = self.draw.pick(16, 64, 64, 65, 80, 128, 256)
        return self.conv(x, Wanted(kernel=kernel, groups=1, filters=filters))
