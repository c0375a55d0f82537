"""The survey's ONNX operators."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..case import Tensor, save_tensors
from ..peers import onnx_session
from .operands import Constant, boxes, distinct, fixed, flags, integers, normal, uniform, weights

IMAGE = (1, 48, 64, 64)
VOLUME = (1, 12, 16, 40, 40)
TOKENS = (256, 768)


class Node:
    """A model of one node. An operand that is `None` is left out."""

    def __init__(
        self,
        operator: str,
        *operands: Tensor | Constant | None,
        outputs: int = 1,
        opset: int = 21,
        **attributes: Any,
    ) -> None:
        self.operands, self.opset = operands, opset
        names = ["" if each is None else f"x{port}" for port, each in enumerate(operands)]
        results = [f"y{port}" for port in range(outputs)]
        domain, _, operator = operator.rpartition(".")
        self.node = helper.make_node(operator, names, results, domain=domain, **attributes)

    def write(self, folder: Path) -> None:
        named = list(zip(self.node.input, self.operands, strict=True))
        feed = {name: each for name, each in named if isinstance(each, np.ndarray)}
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.node.output]
        constants = [numpy_helper.from_array(x.values, n) for n, x in named if type(x) is Constant]
        graph = helper.make_graph([self.node], folder.name, inputs, outputs, constants)
        versions = {"": self.opset, "com.microsoft": 1, "ai.onnx.ml": 3}
        opsets = [helper.make_opsetid(name, versions[name]) for name in {"", self.node.domain}]
        folder.mkdir(parents=True, exist_ok=True)
        model = folder / "model.onnx"
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), model)
        save_tensors(folder, "input", list(feed.values()))
        if self.node.op_type == "DFT":  # ONNX Runtime's is too inexact at a prime length.
            spectrum = np.fft.fft(feed["x0"].astype(np.float64), axis=1)
            results = [np.concatenate([spectrum.real, spectrum.imag], -1).astype(np.float32)]
        else:
            results = onnx_session(model, optimize=False).run(None, feed)
        save_tensors(folder, "output", results)


def cases() -> dict[str, Node]:
    families = (elementwise, reductions, windows, products, resampling, indexed, selection, others)
    return {name: node for family in families for name, node in family().items()}


def elementwise() -> dict[str, Node]:
    x, unit, positive = normal(*TOKENS), uniform(-0.99, 0.99, *TOKENS), uniform(1.1, 9, *TOKENS)
    wide, count = normal(*TOKENS, dtype="float64"), integers(-9999, 9999, *TOKENS)
    divisor, byte = integers(1, 99, *TOKENS), integers(0, 256, *TOKENS, dtype="uint8")
    of_unit = "Atan Tan Asin Acos Sinh Cosh Asinh Atanh Mish Softsign Selu Celu Shrink IsNaN IsInf"
    mapping = [fixed(0.0625, "float32"), fixed(120, "uint8")]
    scales, zeros = Constant(uniform(0.01, 0.1, IMAGE[1])), fixed([3] * IMAGE[1], "uint8")
    return {
        **{name.lower(): Node(name, unit) for name in of_unit.split()},
        "acosh": Node("Acosh", positive),
        "pow": Node("Pow", positive, x),
        "pow_constant": Node("Pow", positive, fixed(0.3, "float32")),
        "pow_int64": Node("Pow", count, fixed(2)),
        "fmod": Node("Mod", x, positive, fmod=1),
        "div_int32": Node("Div", count.astype("int32"), divisor.astype("int32")),
        "div_int64": Node("Div", count, fixed(80)),
        "mod_int32": Node("Mod", count.astype("int32"), divisor.astype("int32")),
        "mod_int64": Node("Mod", count, fixed(80)),
        "sign_int64": Node("Sign", count),
        "add_uint8": Node("Add", byte, byte[::-1].copy()),
        "mul_int16": Node("Mul", divisor.astype("int16"), fixed(3, "int16")),
        "shift_uint8": Node("BitShift", byte, fixed(4, "uint8"), direction="RIGHT"),
        "not_int32": Node("BitwiseNot", count.astype("int32")),
        "equal_bool": Node("Equal", x > 0, unit > 0),
        "add_f64": Node("Add", wide, wide[0].copy()),
        "sqrt_f64": Node("Sqrt", np.abs(wide)),
        "less_f64": Node("Less", wide, fixed(0.5, "float64")),
        "cast_to_f64": Node("Cast", x, to=onnx.TensorProto.DOUBLE),
        "cast_from_f64": Node("Cast", wide, to=onnx.TensorProto.FLOAT),
        "cast_to_int32": Node("Cast", 99 * x, to=onnx.TensorProto.INT32),
        "cast_to_int64": Node("Cast", 99 * x, to=onnx.TensorProto.INT64),
        "cast_to_int16": Node("Cast", 99 * x, to=onnx.TensorProto.INT16),
        "cast_bool_to_f16": Node("Cast", x > 0, to=onnx.TensorProto.FLOAT16),
        "quantize_per_axis": Node("QuantizeLinear", normal(*IMAGE), scales, zeros),
        "dequantize_per_axis": Node("DequantizeLinear", byte.reshape(IMAGE), scales, zeros),
        "quantized_add": Node("com.microsoft.QLinearAdd", byte, *mapping, byte, *mapping * 2),
        "quantized_mul": Node("com.microsoft.QLinearMul", byte, *mapping, byte, *mapping * 2),
        "where": Node("Where", x > 0, x, fixed(-1e9, "float32")),
        "dynamic_quantize": Node("DynamicQuantizeLinear", x, outputs=3),
    }


def reductions() -> dict[str, Node]:
    x, image, count = normal(*TOKENS), normal(*IMAGE), integers(-99, 99, *TOKENS)
    near_one, wide = uniform(0.99, 1.01, *TOKENS), normal(*TOKENS, dtype="float64")
    affine = [Constant(normal(IMAGE[1])) for _ in range(2)]
    return {
        "reduce_prod": Node("ReduceProd", near_one, fixed([1])),
        "reduce_prod_columns": Node("ReduceProd", near_one, fixed([0])),
        "reduce_l1": Node("ReduceL1", x, fixed([1])),
        "reduce_l2_channels": Node("ReduceL2", image, fixed([1])),
        "reduce_log_sum_exp": Node("ReduceLogSumExp", x, fixed([1])),
        "reduce_sum_apart": Node("ReduceSum", image, fixed([1, 3])),
        "reduce_sum_f64": Node("ReduceSum", wide, fixed([1])),
        "reduce_max_all": Node("ReduceMax", image),
        "reduce_max_short_rows": Node("ReduceMax", normal(25_200, 8), fixed([1])),
        "reduce_min_int64": Node("ReduceMin", count, fixed([1])),
        "reduce_mean_int32": Node("ReduceMean", count.astype("int32"), fixed([1])),
        "arg_max_channels": Node("ArgMax", image, axis=1),
        "arg_max_vocabulary": Node("ArgMax", normal(4, 50_000), axis=1),
        "arg_max_last_index": Node("ArgMax", x, axis=1, select_last_index=1),
        "arg_max_int64": Node("ArgMax", count, axis=1),
        "hardmax": Node("Hardmax", x),
        "cumulative_sum": Node("CumSum", near_one, fixed(1)),
        "cumulative_sum_columns": Node("CumSum", near_one, fixed(0)),
        "softmax_channels": Node("Softmax", normal(1, 19, 96, 128), axis=1),
        "softmax_bins": Node("Softmax", normal(1, 16, 4, 8400), axis=1),
        "log_softmax_channels": Node("LogSoftmax", image, axis=1),
        "softmax_f64": Node("Softmax", wide),
        "local_response": Node("LRN", image, size=5),
        "instance_norm": Node("InstanceNormalization", image, *affine),
        "instance_norm_1d": Node("InstanceNormalization", normal(1, IMAGE[1], 6000), *affine),
        "group_norm": Node("GroupNormalization", image, *affine, num_groups=8),
        "batch_norm": Node("BatchNormalization", image, *affine, *[Constant(near_one[0, :48])] * 2),
        "mean_variance_norm": Node("MeanVarianceNormalization", image),
        "lp_norm_channels": Node("LpNormalization", image, axis=1),
        "cross_entropy": Node("SoftmaxCrossEntropyLoss", x, integers(0, 768, 256)),
    }


def windows() -> dict[str, Node]:
    image, volume, signal = normal(*IMAGE), normal(*VOLUME), normal(1, 64, 4000)
    halving: dict[str, Any] = {"kernel_shape": [2, 2], "strides": [2, 2]}
    cubes: dict[str, Any] = {"kernel_shape": [3] * 3, "strides": [2] * 3, "pads": [1] * 6}
    corners = 2 * np.arange(48 * 32)[:, None] * 64 + 2 * np.arange(32)
    return {
        "max_pool_1d": Node("MaxPool", signal, kernel_shape=[3], strides=[3]),
        "max_pool_3d": Node("MaxPool", volume, **cubes),
        "average_pool_3d": Node("AveragePool", volume, **cubes),
        "max_pool_wide": Node("MaxPool", normal(1, 128, 20, 20), kernel_shape=[9, 9], pads=[4] * 4),
        "max_pool_peaks": Node(
            "MaxPool", normal(1, 1, 480, 640), kernel_shape=[5, 5], pads=[2] * 4
        ),
        "average_pool_photo": Node("AveragePool", normal(1, 3, 360, 480), **halving),
        "max_pool_indices": Node("MaxPool", image, outputs=2, **halving),
        "max_unpool": Node(
            "MaxUnpool", normal(1, 48, 32, 32), corners.reshape(1, 48, 32, 32), **halving
        ),
        "lp_pool": Node("LpPool", image, **halving),
        "global_lp_pool": Node("GlobalLpPool", image),
        "col2im": Node("Col2Im", normal(1, 16 * 9, 38 * 38), fixed([40, 40]), fixed([3, 3])),
        "pad_reflect": Node("Pad", image, fixed([0, 0, 4, 4] * 2), mode="reflect"),
        "pad_edge": Node("Pad", image, fixed([0, 0, 1, 1] * 2), mode="edge"),
        "pad_wrap": Node("Pad", image, fixed([0, 0, 2, 2] * 2), mode="wrap"),
        "depth_to_space": Node("DepthToSpace", image, blocksize=2, mode="CRD"),
        "space_to_depth": Node("SpaceToDepth", image, blocksize=2),
    }


def products() -> dict[str, Node]:
    image, volume, signal = normal(*IMAGE), normal(*VOLUME), normal(1, 128, 2000)
    with_nan, small = image.copy(), normal(1, 32, 32, 32)
    with_nan[0, 7, 30, 9] = np.nan
    byte, codes = integers(0, 256, 128, 384, dtype="uint8"), integers(-64, 64, 384, 384)
    steps = normal(100, 1, 128)
    both: dict[str, Any] = {"direction": "bidirectional", "hidden_size": 128}

    batch, lengths = normal(25, 16, 128), integers(15, 26, 16, dtype="int32")

    def recurrent(operator: str, gates: int, x: Tensor = steps, *others: Tensor) -> Node:
        matrices = [weights(2, gates * 128, 128) for _ in range(2)]
        return Node(operator, x, *matrices, weights(2, gates * 256), *others, **both)

    return {
        "conv_1d": Node("Conv", signal, weights(128, 128, 3), pads=[1, 1]),
        "conv_1d_dilated": Node("Conv", signal, weights(128, 128, 7), dilations=[3], pads=[9, 9]),
        "conv_1d_narrow": Node("Conv", normal(1, 32, 20_000), weights(32, 32, 5), pads=[2, 2]),
        "conv_1d_to_audio": Node("Conv", normal(1, 32, 20_000), weights(1, 32, 7), pads=[3, 3]),
        "conv_1d_from_audio": Node("Conv", normal(1, 1, 16_000), weights(256, 1, 10), strides=[5]),
        "depthwise_1d": Node("Conv", signal, weights(128, 1, 31), group=128, pads=[15, 15]),
        "conv_transpose_1d": Node(
            "ConvTranspose", normal(1, 128, 400), weights(128, 64, 16), strides=[8], pads=[4, 4]
        ),
        "conv_transpose_to_audio": Node(
            "ConvTranspose", normal(1, 22, 8000), weights(22, 1, 20), strides=[5]
        ),
        "conv_transpose_depthwise": Node(
            "ConvTranspose", signal, weights(128, 1, 3), group=128, strides=[2], pads=[1, 0]
        ),
        "conv_transpose_2d": Node(
            "ConvTranspose", small, weights(32, 32, 4, 4), strides=[2, 2], pads=[1] * 4
        ),
        "conv_transpose_3d": Node(
            "ConvTranspose", volume, weights(12, 8, 2, 2, 2), strides=[2] * 3
        ),
        "conv_transpose_computed": Node(
            "ConvTranspose", small, weights(32, 32, 3, 3).values, strides=[2, 2]
        ),
        "depthwise_computed": Node("Conv", image, normal(48, 1, 5, 5), group=48),
        "conv_computed_bias": Node("Conv", image, weights(48, 48, 1, 1), normal(48)),
        "conv_3d": Node("Conv", volume, weights(16, 12, 3, 3, 3), pads=[1] * 6),
        "depthwise_3d": Node("Conv", volume, weights(12, 1, 3, 3, 3), group=12, pads=[1] * 6),
        "conv_with_nan": Node("Conv", with_nan, weights(48, 48, 3, 3), pads=[1] * 4),
        "conv_computed_weights": Node("Conv", image, weights(48, 48, 3, 3).values, pads=[1] * 4),
        "depthwise_7x7": Node("Conv", image, weights(48, 1, 7, 7), group=48, pads=[3] * 4),
        "depthwise_blur": Node("Conv", normal(1, 3, 256, 256), weights(3, 1, 5, 5), group=3),
        "deform_conv": Node(
            "DeformConv", small, weights(32, 32, 3, 3), normal(1, 18, 32, 32), pads=[1] * 4
        ),
        "conv_integer": Node(
            "ConvInteger", byte.reshape(1, 48, 32, 32), fixed(codes[:48, :48, None, None], "uint8")
        ),
        "matmul_integer": Node("MatMulInteger", byte, fixed(codes, "int8")),
        "matmul_f16": Node(
            "MatMul", normal(64, 512, dtype="float16"), weights(512, 1024, dtype="float16")
        ),
        "matmul_f64": Node(
            "MatMul", normal(128, 256, dtype="float64"), weights(256, 128, dtype="float64")
        ),
        "matmul_int32": Node("MatMul", byte.astype("int32"), fixed(codes[:, :64], "int32")),
        "matmul_tiny_batches": Node("MatMul", normal(8000, 4, 4), normal(8000, 4, 4)),
        "einsum": Node("Einsum", normal(1, 100, 48), image, equation="bqc,bchw->bqhw"),
        "lstm_bidirectional": recurrent("LSTM", 4),
        "lstm_batch": recurrent("LSTM", 4, batch),
        "lstm_lengths": recurrent("LSTM", 4, batch, lengths),
        "gru_batch": recurrent("GRU", 3, batch),
        "gru_bidirectional": recurrent("GRU", 3),
        "rnn_bidirectional": recurrent("RNN", 1),
    }


def resampling() -> dict[str, Node]:
    image, photo, grid = normal(*IMAGE), normal(1, 3, 360, 480), uniform(-1.1, 1.1, 1, 64, 64, 2)
    regions, owners = boxes(50, 64, 24), np.zeros(50, np.int64)
    bins: dict[str, Any] = {"output_height": 7, "output_width": 7}

    def resize(x: Tensor, *sizes: int, **attributes: Any) -> Node:
        return Node("Resize", x, None, None, fixed([*x.shape[:2], *sizes]), **attributes)

    return {
        "resize_nearest": resize(image, 128, 128),
        "resize_nearest_mask": resize(normal(1, 1, 160, 160), 640, 640),
        "resize_bilinear": resize(image, 128, 128, mode="linear"),
        "resize_bilinear_photo": resize(photo, 224, 224, mode="linear"),
        "resize_bilinear_mask": resize(normal(1, 1, 160, 160), 640, 640, mode="linear"),
        "resize_cubic": resize(image, 96, 96, mode="cubic"),
        "resize_cubic_photo": resize(photo, 518, 518, mode="cubic"),
        "resize_antialias": resize(photo, 224, 224, mode="linear", antialias=1),
        "resize_linear_1d": resize(normal(1, 9, 200), 60_000, mode="linear"),
        "resize_trilinear": resize(normal(1, 8, 16, 24, 24), 32, 48, 48, mode="linear"),
        "grid_sample": Node("GridSample", image, grid),
        "grid_sample_nearest": Node("GridSample", image, grid, mode="nearest"),
        "grid_sample_cubic": Node("GridSample", image, grid, mode="cubic"),
        "grid_sample_warp": Node(
            "GridSample", photo, uniform(-1, 1, 1, 360, 480, 2), padding_mode="border"
        ),
        "grid_sample_heads": Node(
            "GridSample", normal(8, 32, 40, 40), uniform(-1, 1, 8, 300, 4, 2)
        ),
        "grid_sample_3d": Node("GridSample", normal(*VOLUME), uniform(-1, 1, 1, 16, 32, 32, 3)),
        "affine_grid": Node("AffineGrid", normal(1, 2, 3), fixed([1, 3, 256, 256])),
        "roi_align": Node("RoiAlign", image, regions, owners, sampling_ratio=2, **bins),
        "roi_align_adaptive": Node("RoiAlign", image, regions, owners, **bins),
        "max_roi_pool": Node(
            "MaxRoiPool", image, np.pad(regions, [(0, 0), (1, 0)]), pooled_shape=[7, 7]
        ),
    }


def indexed() -> dict[str, Node]:
    x, image, places = normal(*TOKENS), normal(*IMAGE), integers(0, 256, *TOKENS)
    shuffled, edges = np.argsort(distinct(*TOKENS)), integers(0, 2000, 8000, 1)
    cells = np.argwhere(flags(0.2, *TOKENS))
    return {
        "gather_columns": Node("Gather", x, integers(0, 768, 500), axis=1),
        "gather_elements": Node("GatherElements", x, places, axis=1),
        "gather_elements_rows": Node("GatherElements", x, places, axis=0),
        "gather_nd": Node("GatherND", x, cells),
        "scatter_nd": Node("ScatterND", x, cells, normal(len(cells))),
        "scatter_nd_add": Node(
            "ScatterND", normal(2000, 64), edges, normal(8000, 64), reduction="add"
        ),
        "scatter_elements": Node("ScatterElements", x, shuffled, normal(*TOKENS), axis=1),
        "scatter_elements_add": Node("ScatterElements", x, places, x + 1, reduction="add"),
        "scatter_elements_max": Node("ScatterElements", x, places, x + 1, reduction="max"),
        "one_hot": Node("OneHot", integers(0, 200, 1000), fixed(200), fixed([0, 1], "float32")),
        "trilu": Node("Trilu", normal(512, 512)),
        "tile": Node("Tile", normal(64, 3, 32), fixed([2, 4, 4])),
        "reverse": Node("Slice", image, fixed([-1]), fixed([-99]), fixed([3]), fixed([-1])),
        "slice_strided": Node("Slice", image, *map(fixed, ([0, 1], [64, 64], [2, 3], [2, 2]))),
        "reverse_sequence": Node("ReverseSequence", normal(100, 8, 256), integers(1, 100, 8)),
    }


def selection() -> dict[str, Node]:
    x, limits = normal(*TOKENS), [fixed([0.5], "float32"), fixed([0.6], "float32")]
    return {
        "top_k": Node("TopK", distinct(1, 500_000), fixed([100]), outputs=2),
        "top_k_rows": Node("TopK", distinct(1024, 256), fixed([16]), outputs=2),
        "top_k_experts": Node("TopK", distinct(4096, 8), fixed([2]), outputs=2),
        "top_k_columns": Node("TopK", distinct(80, 2000), fixed([3]), outputs=2, axis=0),
        "top_k_int64": Node("TopK", np.argsort(distinct(4, 20_000)), fixed([50]), outputs=2),
        "sort": Node("TopK", distinct(1, 32_000), fixed([32_000]), outputs=2),
        "non_max_suppression": Node(
            "NonMaxSuppression",
            boxes(6000, 640, 90)[None],
            distinct(1, 6, 6000),
            fixed([200]),
            *limits,
        ),
        "non_zero": Node("NonZero", x > 1),
        "compress": Node("Compress", x, flags(0.3, x.size)),
        "compress_rows": Node("Compress", normal(8400, 84), flags(0.3, 8400), axis=0),
        "unique": Node("Unique", integers(0, 5000, 50_000), outputs=4),
    }


def others() -> dict[str, Node]:
    table, window = normal(1000, 32), fixed(np.hanning(400), "float32")
    labels: dict[str, Any] = {"keys_int64s": range(0, 2000, 2), "values_int64s": range(1000)}
    machine: dict[str, Any] = {
        "n_supports": 200,
        "support_vectors": normal(200 * 32),
        "coefficients": normal(200),
    }
    return {
        "dft_prime": Node("DFT", normal(1, 4999, 1)),
        "dft_frames": Node("DFT", normal(200, 512, 1)),
        "stft": Node("STFT", normal(1, 48_000, 1), fixed(160), window),
        "determinant": Node("Det", normal(2000, 3, 3)),
        "label_encoder": Node("ai.onnx.ml.LabelEncoder", integers(0, 2000, 20_000), **labels),
        "one_hot_encoder": Node(
            "ai.onnx.ml.OneHotEncoder", integers(0, 50, 4000), cats_int64s=range(50)
        ),
        "normalizer": Node("ai.onnx.ml.Normalizer", table, norm="L1"),
        "svm": Node(
            "ai.onnx.ml.SVMRegressor",
            table,
            kernel_type="RBF",
            kernel_params=[0.03, 0.0, 3.0],
            rho=[0.1],
            **machine,
        ),
        "tree_ensemble": forest(table, trees=100, depth=6),
    }


def forest(table: Tensor, trees: int, depth: int) -> Node:
    """Complete trees, whose nodes are numbered level by level."""
    branches = 2**depth - 1
    tree, node = np.divmod(np.arange(trees * (2 * branches + 1)), 2 * branches + 1)
    is_leaf = node >= branches
    return Node(
        "ai.onnx.ml.TreeEnsembleRegressor",
        table,
        n_targets=1,
        nodes_treeids=tree,
        nodes_nodeids=node,
        nodes_modes=["LEAF" if leaf else "BRANCH_LEQ" for leaf in is_leaf],
        nodes_featureids=integers(0, table.shape[1], len(node)),
        nodes_values=normal(len(node)),
        nodes_truenodeids=np.where(is_leaf, 0, 2 * node + 1),
        nodes_falsenodeids=np.where(is_leaf, 0, 2 * node + 2),
        target_treeids=tree[is_leaf],
        target_nodeids=node[is_leaf],
        target_ids=0 * node[is_leaf],
        target_weights=normal(int(is_leaf.sum())),
    )
