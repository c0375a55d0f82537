"""The survey's TFLite operators: those whose types or lowerings differ from ONNX's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from ..case import Tensor
from ..opcases.draft import Draft, Element
from .operands import RANDOM, Constant, boxes, distinct, fixed, flags, integers, normal, uniform
from .operands import weights as float_weights

IMAGE = (1, 64, 64, 48)
TOKENS = (256, 768)
F32, INT32, INT64, BOOL = map(Element, ("float32", "int32", "int64", "bool"))
INT8, INT16 = Element("int8", [0.03], -5), Element("int16", [1e-4])
QUANTIZED = {"int8": INT8, "int16": INT16}


@dataclass(frozen=True)
class State:
    """A variable tensor of floats."""

    shape: Sequence[int]


Operand = Tensor | Constant | State | None


class Operator:
    """A model of one operator. Its int8 and int16 operands are quantized.

    A name that is not in capitals is a custom operator's, with `fields` as its options.
    """

    def __init__(
        self,
        name: str,
        operands: Sequence[Operand],
        outputs: Sequence[Element] = (F32,),
        options: str | None = None,
        **fields: Any,
    ) -> None:
        self.name, self.operands, self.outputs = name, operands, outputs
        self.options, self.fields = options, fields

    def draft(self) -> Draft:
        draft = Draft(RANDOM)
        inputs = [add_operand(draft, operand) for operand in self.operands]
        if self.name.isupper():
            draft.operator(self.name, inputs, self.outputs, self.options, **self.fields)
        else:
            operator = draft.operator("CUSTOM", inputs, self.outputs)
            operator.customOptions = list(flexbuffers.Dumps(self.fields))
            draft.model.operatorCodes[-1].customCode = self.name
        return draft


def add_operand(draft: Draft, operand: Operand) -> int:
    if operand is None:
        return -1
    if isinstance(operand, State):
        return draft.tensor(F32, operand.shape, variable=True)
    if isinstance(operand, Constant):
        dtype = operand.values.dtype.name
        scales = [1 / np.iinfo(dtype).max / 16] if dtype in QUANTIZED else []
        return draft.constant(operand.values, Element(dtype, scales))
    return draft.given(operand, QUANTIZED.get(operand.dtype.name, Element(operand.dtype.name)))


def codes(dtype: str, *shape: int) -> Tensor:
    return integers(-np.iinfo(dtype).max, np.iinfo(dtype).max, *shape, dtype=dtype)


def indices(*values: Any) -> Constant:
    return fixed(values, "int32")


def cases() -> dict[str, Operator]:
    families = (elementwise, reductions, spatial, products, indexed, selection)
    return {name: operator for family in families for name, operator in family().items()}


def elementwise() -> dict[str, Operator]:
    x, positive = normal(*TOKENS), uniform(1, 9, *TOKENS)
    counts = [integers(least, 999, *TOKENS, dtype="int32") for least in (-999, 1)]
    bytes_, words = ([codes(dtype, *TOKENS) for _ in range(2)] for dtype in QUANTIZED)
    return {
        "atan2": Operator("ATAN2", [x, normal(*TOKENS)]),
        "floor_mod": Operator("FLOOR_MOD", [x, positive]),
        "floor_div_int32": Operator("FLOOR_DIV", counts, [INT32]),
        "floor_mod_int32": Operator("FLOOR_MOD", counts, [INT32]),
        "right_shift": Operator("RIGHT_SHIFT", [counts[0], counts[1] % 8], [INT32]),
        "squared_difference_int32": Operator("SQUARED_DIFFERENCE", counts, [INT32]),
        # LiteRT's reference is wrong for small quotients.
        "div_int8": Operator("DIV", [np.abs(bytes_[0]) | 64, bytes_[1] & 31 | 8], [INT8], "Div"),
        "less_int8": Operator("LESS", bytes_, [BOOL]),
        "squared_difference_int8": Operator("SQUARED_DIFFERENCE", bytes_, [INT8]),
        "add_int16": Operator("ADD", words, [INT16], "Add"),
        "requantize_int16": Operator("QUANTIZE", words[:1], [INT8]),
        "mul_int16": Operator("MUL", words, [INT16], "Mul"),
        "gelu_int16": Operator("GELU", words[:1], [INT16], "Gelu"),
        "bucketize": Operator(
            "BUCKETIZE", [x], [INT32], "Bucketize", boundaries=np.linspace(-2, 2, 32).tolist()
        ),
    }


def reductions() -> dict[str, Operator]:
    byte, word = codes("int8", *TOKENS), codes("int16", *TOKENS)
    # LiteRT's reference leaves a channel out of each window, which a small alpha hides.
    response = {"radius": 2, "bias": 1.0, "alpha": 2e-5, "beta": 0.75}
    return {
        "reduce_prod": Operator(
            "REDUCE_PROD", [uniform(0.99, 1.01, *TOKENS), indices(1)], [F32], "Reducer"
        ),
        "reduce_max_int16": Operator("REDUCE_MAX", [word, indices(1)], [INT16], "Reducer"),
        "reduce_any": Operator(
            "REDUCE_ANY", [flags(0.001, *TOKENS), indices(1)], [BOOL], "Reducer"
        ),
        "mean_int16": Operator("MEAN", [word, indices(1)], [INT16], "Reducer"),
        "arg_max": Operator(
            "ARG_MAX", [normal(1, 128, 128, 21), indices(3)], [INT32], "ArgMax", outputType=2
        ),
        "softmax_int16": Operator(
            "SOFTMAX", [word], [Element("int16", [2.0**-15])], "Softmax", beta=1.0
        ),
        "softmax_int8": Operator(
            "SOFTMAX", [byte], [Element("int8", [1 / 256], -128)], "Softmax", beta=1.0
        ),
        "log_softmax_int8": Operator("LOG_SOFTMAX", [byte], [Element("int8", [1 / 16], 127)]),
        "l2_normalize_int8": Operator(
            "L2_NORMALIZATION", [byte], [Element("int8", [1 / 128])], "L2Norm"
        ),
        "local_response": Operator(
            "LOCAL_RESPONSE_NORMALIZATION",
            [normal(*IMAGE)],
            [F32],
            "LocalResponseNormalization",
            **response,
        ),
        "cumulative_sum": Operator("CUMSUM", [normal(*TOKENS), fixed(1, "int32")], [F32], "Cumsum"),
    }


def spatial() -> dict[str, Operator]:
    image, byte, word = normal(*IMAGE), codes("int8", *IMAGE), codes("int16", *IMAGE)
    pool = {"filterWidth": 3, "filterHeight": 3, "strideW": 2, "strideH": 2}
    edges = indices([0, 0], [2, 2], [2, 2], [0, 0])

    def bilinear(x: Tensor, element: Element, side: int) -> Operator:
        operands: list[Operand] = [x, indices(side, side)]
        return Operator(
            "RESIZE_BILINEAR", operands, [element], "ResizeBilinear", halfPixelCenters=True
        )

    return {
        "l2_pool": Operator("L2_POOL_2D", [image], [F32], "Pool2D", **pool),
        "average_pool_int16": Operator("AVERAGE_POOL_2D", [word], [INT16], "Pool2D", **pool),
        "resize_bilinear": bilinear(image, F32, 128),
        "resize_bilinear_photo": bilinear(normal(1, 360, 480, 3), F32, 224),
        "resize_bilinear_int8": bilinear(byte, INT8, 128),
        "resize_bilinear_int16": bilinear(word, INT16, 128),
        "resize_bilinear_photo_int8": bilinear(codes("int8", 1, 360, 480, 3), INT8, 224),
        "mirror_pad": Operator("MIRROR_PAD", [normal(1, 256, 256, 3), edges], [F32], "MirrorPad"),
        "space_to_batch": Operator(
            "SPACE_TO_BATCH_ND", [image, indices(2, 2), indices([2, 2], [2, 2])]
        ),
        "depth_to_space_int8": Operator(
            "DEPTH_TO_SPACE", [codes("int8", 1, 180, 320, 12)], [INT8], "DepthToSpace", blockSize=2
        ),
        "dilate": Operator(
            "DILATE", [image, indices(1, 2, 2, 1), fixed(0, "float32")], [F32], "Dilate"
        ),
    }


def products() -> dict[str, Operator]:
    heads, sums = codes("int16", 4, 128, 64), Element("int16", [2e-3])
    unit = {f"stride{axis}": 1 for axis in "DHW"} | {f"dilation{axis}Factor": 1 for axis in "DHW"}
    steps, square, bias = normal(1, 100, 128), float_weights(128, 128), float_weights(128)
    state, tanh = State([1, 128]), {"fusedActivationFunction": 4}
    lstm: list[Operand] = [*[square] * 8, *[None] * 3, *[bias] * 4, None, None]
    return {
        "matmul_int16": Operator(
            "BATCH_MATMUL", [heads, heads[::-1]], [sums], "BatchMatMul", adjY=True
        ),
        "fully_connected_int16": Operator(
            "FULLY_CONNECTED",
            [codes("int16", 128, 256), Constant(codes("int8", 256, 256)), None],
            [sums],
            "FullyConnected",
        ),
        "fully_connected_int16_weights": Operator(
            "FULLY_CONNECTED",
            [codes("int16", 128, 256), Constant(codes("int16", 256, 256)), None],
            [sums],
            "FullyConnected",
        ),
        "conv_3d": Operator(
            "CONV_3D",
            [normal(1, 8, 32, 32, 16), float_weights(3, 3, 3, 16, 16), None],
            [F32],
            "Conv3D",
            **unit,
        ),
        "rnn": Operator(
            "UNIDIRECTIONAL_SEQUENCE_RNN",
            [steps, square, square, bias, state],
            [F32],
            "SequenceRNN",
            **tanh,
        ),
        "lstm_bidirectional": Operator(
            "BIDIRECTIONAL_SEQUENCE_LSTM",
            [steps, *lstm, *lstm, *[state] * 4, *[None] * 9],
            [F32, F32],
            "BidirectionalSequenceLSTM",
            timeMajor=False,
            **tanh,
        ),
    }


def indexed() -> dict[str, Operator]:
    rows, owners = normal(8000, 64), integers(0, 2000, 8000, dtype="int32")
    cells, zero = np.argwhere(flags(0.2, *TOKENS)).astype("int32"), fixed(0, "float32")
    segments: list[Operand] = [rows, owners, indices(2000)]
    return {
        "scatter_nd": Operator("SCATTER_ND", [owners[:, None], rows, indices(2000, 64)]),
        "segment_sum": Operator("SEGMENT_SUM", [rows, np.arange(8000, dtype="int32") // 4]),
        "unsorted_segment_sum": Operator("UNSORTED_SEGMENT_SUM", segments),
        "unsorted_segment_max": Operator("UNSORTED_SEGMENT_MAX", segments),
        "sparse_to_dense": Operator(
            "SPARSE_TO_DENSE",
            [cells, indices(*TOKENS), normal(len(cells)), zero],
            [F32],
            "SparseToDense",
        ),
        "one_hot": Operator(
            "ONE_HOT",
            [owners[:1000] % 200, fixed(200, "int32"), fixed(1, "float32"), zero],
            [F32],
            "OneHot",
            axis=-1,
        ),
        "update_slice": Operator(
            "DYNAMIC_UPDATE_SLICE",
            [normal(1, 1024, 4, 64), normal(1, 16, 4, 64), np.array([0, 99, 0, 0], "int32")],
        ),
        "matrix_set_diag": Operator("MATRIX_SET_DIAG", [normal(16, 128, 128), normal(16, 128)]),
    }


def selection() -> dict[str, Operator]:
    limits = [fixed(200, "int32"), fixed(0.5, "float32"), fixed(0.6, "float32")]
    candidates: list[Operand] = [boxes(6000, 640, 90), distinct(6000), *limits]
    anchors = Constant(np.concatenate([uniform(0, 1, 1917, 2), uniform(0.1, 0.5, 1917, 2)], -1))
    detector: list[Operand] = [normal(1, 1917, 4), distinct(1, 1917, 91) ** 40, anchors]
    detection = {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0} | {
        "num_classes": 90,
        "max_detections": 25,
        "max_classes_per_detection": 1,
        "nms_score_threshold": 0.3,
        "nms_iou_threshold": 0.6,
    }
    custom = "TFLite_Detection_PostProcess"
    return {
        "top_k_int8": Operator(
            "TOPK_V2", [codes("int8", 16, 8000), fixed(10, "int32")], [INT8, INT32]
        ),
        "non_max_suppression": Operator("NON_MAX_SUPPRESSION_V4", candidates, [INT32, INT32]),
        "soft_suppression": Operator(
            "NON_MAX_SUPPRESSION_V5", [*candidates, fixed(0.5, "float32")], [INT32, F32, INT32]
        ),
        "detection": Operator(custom, detector, [F32] * 4, None, **detection),
        "detection_per_class": Operator(
            custom, detector, [F32] * 4, None, use_regular_nms=True, **detection
        ),
        "where": Operator("WHERE", [flags(0.15, *TOKENS)], [INT64]),
        "unique": Operator(
            "UNIQUE",
            [integers(0, 5000, 50_000, dtype="int32")],
            [INT32, INT32],
            "Unique",
            idxOutType=2,
        ),
    }
