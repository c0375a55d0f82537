"""What the ONNX node tests do not cover, through the release build and beside ONNX Runtime."""

import subprocess

import numpy as np
import onnx
import pytest
from onnx_models import PROGRAM, RANDOM, integers, normal, parse

from armnn_bench.case import Case, save_tensors


def test_transposes_remain_only_at_the_ends(agrees):
    model = parse(
        """(float[n, 4, h, w] x) => (float[] y) {
            a = Conv<pads = [1, 1, 1, 1]>(x, k)  b = BatchNormalization(a, v, v, v, v)  c = Relu(b)
            d = Add(c, x)  e = Concat<axis = 1>(d, c)  y = MaxPool<kernel_shape = [2, 2]>(e) }""",
        k=normal(4, 4, 3, 3),
        v=abs(normal(4)),
    )
    kernels = agrees(model, normal(2, 4, 7, 9))
    assert kernels["Transpose"] == 2 and kernels["Conv"] == 1 and "Binary.Mul" not in kernels


def test_layer_norm_is_recognised(agrees):
    model = parse(
        """(float[2, 5, 24] x) => (float[] y) {
            m = ReduceMean<axes = [-1]>(x)  d = Sub(x, m)  p = Pow(d, two)
            v = ReduceMean<axes = [-1]>(p)  e = Add(v, eps)  s = Sqrt(e)  n = Div(d, s)
            t = Mul(n, gamma)  y = Add(t, beta) }""",
        two=2.0,
        eps=0.1,
        gamma=normal(24),
        beta=normal(24),
    )
    assert agrees(model, normal(2, 5, 24)) == {"LayerNorm": 1}


@pytest.mark.parametrize(
    ("nodes", "is_norm"),
    [
        ("n = Div(x, s)", True),
        ("r = Reciprocal(s) n = Mul(x, r)", True),
        ("r = Div(one, s) n = Mul(r, x)", True),
        ("r = Div(two, s) n = Mul(r, x)", False),
        ("n = Div(p, s)", False),
    ],
)
def test_rms_norm_is_recognised(agrees, nodes, is_norm):
    text = f"""(float[2, 5, 24] x) => (float[] y) {{
        p = Pow(x, two)  v = ReduceMean<axes = [-1]>(p)  e = Add(v, eps)  s = Sqrt(e)
        {nodes}  y = Mul(gamma, n) }}"""
    model = parse(text, one=1.0, two=2.0, eps=0.1, gamma=np.float32(np.linspace(-1, 2, 24)))
    x = np.float32(np.sin(np.arange(240)).reshape(2, 5, 24))
    assert (agrees(model, x) == {"RmsNorm": 1}) == is_norm


def test_the_expansion_of_atan2_is_defined_on_the_axes(agrees):
    text = """(float[9] y, float[9] x) => (float[] z) {
        slope = Div(y, x)  angle = Atan(slope)  upper = Add(angle, pi)  lower = Sub(angle, pi)
        is_above = Greater(y, zero)  turned = Where(is_above, upper, lower)
        is_left = Less(x, zero)  z = Where(is_left, turned, angle) }"""
    y, x = (np.float32(axis.ravel()) for axis in np.meshgrid([-2, 0, 3], [-1, 0, 5]))
    kernels = agrees(parse(text, pi=np.pi, zero=0.0), y, x, expected=[np.arctan2(y, x)])
    assert kernels == {"Binary.Atan2": 1}
    assert "Binary.Atan2" not in agrees(parse(text, pi=3.0, zero=0.0), y, x)


@pytest.mark.parametrize(
    ("nodes", "kernel"),
    [
        ("a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half)", "Gelu"),
        ("a = Div(x, root) b = Erf(a) c = Add(one, b) d = Mul(half, x) y = Mul(d, c)", "Gelu"),
        ("a = Div(x, three) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half)", "Erf"),
        (
            "a = Pow(x, three) b = Mul(a, cubic) c = Add(x, b) d = Mul(c, slope) e = Tanh(d)"
            " f = Add(e, one) h = Mul(x, half) y = Mul(h, f)",
            "GeluTanh",
        ),
        ("a = HardSigmoid<alpha = 0.16666667>(x) y = Mul(x, a)", "HardSwish"),
        ("a = Add(x, three) b = Clip(a, zero, six) c = Mul(x, b) y = Div(c, six)", "HardSwish"),
    ],
)
def test_activations_are_recognised(agrees, nodes, kernel):
    numbers = {"zero": 0.0, "half": 0.5, "one": 1.0, "three": 3.0, "six": 6.0, "root": 2**0.5}
    numbers |= {"cubic": 0.044715, "slope": 0.7978845608}
    kernels = agrees(
        parse(f"(float[40] x) => (float[] y) {{ {nodes} }}", **numbers), 3 * normal(40)
    )
    assert kernels[f"Unary.{kernel}"] == 1 and (kernels.total() == 1) == (kernel != "Erf")


@pytest.mark.parametrize(
    ("nodes", "shape", "weights", "axis"),
    [
        ("c = Conv<pads = [1, 1, 1, 1]>(a, k, b) r = Relu(c)", (1, 5, 6, 6), (8, 5, 3, 3), 0),
        (
            "c = Conv<group = 8>(a, k, b) r = MaxPool<kernel_shape = [2]>(c)",
            (2, 8, 9),
            (8, 1, 3),
            0,
        ),
        ("r = Gemm<transB = 1>(a, k, b)", (3, 20), (8, 20), 0),
        ("c = MatMul(a, k) r = Add(c, b)", (2, 3, 20), (20, 8), 1),
    ],
)
def test_qdq_products_run_on_integers(agrees, nodes, shape, weights, axis):
    scales = RANDOM.uniform(0.01, 0.02, 8).astype(np.float32)
    model = parse(
        f"""(uint8{list(shape)} x) => (uint8[] y) {{
            a = DequantizeLinear(x, s, z)  k = DequantizeLinear<axis = {axis}>(w, ws)
            b = DequantizeLinear<axis = 0>(bias, bs)  {nodes}  y = QuantizeLinear(r, step, z) }}""",
        s=0.125,
        z=np.uint8(100),
        w=integers(np.int8, *weights),
        ws=scales,
        bias=integers(np.int16, 8).astype(np.int32),
        bs=scales / 8,
        step=1.1,
    )
    assert not agrees(model, integers(np.uint8, *shape)).keys() & {"Quantize", "Dequantize"}


@pytest.mark.parametrize(
    "node",
    [
        "QLinearAdd(x, s, z, x, t, z, t, z)",
        "QLinearMul(x, s, z, x, s, z, t, z)",
        "QLinearSigmoid(x, s, z, s, z)",
        "QLinearLeakyRelu<alpha = 0.3>(x, s, z, t, z)",
        "QLinearGlobalAveragePool(x, t, z, s, z)",
        "QLinearAveragePool<kernel_shape = [3, 3]>(x, t, z, s, z)",
        "QLinearConcat<axis = 1>(t, z, x, s, z, x, t, z)",
    ],
)
def test_the_quantizers_own_operators(agrees, node):
    text = f"(uint8[1, 3, 5, 5] x) => (uint8[] y) {{ y = com.microsoft.{node} }}"
    agrees(parse(text, s=0.0171, t=0.0437, z=np.uint8(120)), integers(np.uint8, 1, 3, 5, 5))


def test_the_optimizers_own_operators(agrees):
    model = parse(
        """(float[1, 3, 8] x, uint8[3, 8] q) => (float[] y, float[] p) {
            a = com.microsoft.BiasGelu(x, v)  b = com.microsoft.FastGelu(a)
            y = com.microsoft.SkipLayerNormalization(b, x, v, v, v)
            p = com.microsoft.QGemm<transB = 1>(q, s, z, q, s, z, bias) }""",
        v=normal(8),
        s=0.02,
        z=np.uint8(7),
        bias=np.int32([5000, -9000, 3]),
    )
    agrees(model, normal(1, 3, 8), integers(np.uint8, 3, 8))


COUNTING = """(int64 turns) => (float[] sum, float[] all) {
    sum, all = Loop(turns, "", one) <body = b
        (int64 i, bool c, float s) => (bool d, float t, float u) {
            d = Identity(c)  t = Add(s, one)  u = Mul(s, s) }> }"""


@pytest.mark.parametrize("turns", [0, 1, 7])
def test_a_loop_stacks_its_outputs(agrees, turns):
    agrees(parse(COUNTING, one=1.0), np.array(turns))


def test_a_loop_has_a_limit(refusal, tmp_path):
    (turns,) = save_tensors(tmp_path, "in", [np.array(2**62)])
    message = refusal(parse(COUNTING, one=1.0), "-d", str(turns), "--max-loop-turns", "50")
    assert "`loop_turns` is 50" in message


LONG = 2**24
GREEDY = {
    "resize": (
        "(float[1, 1, 2, 2] x) => (float[] y) { y = Resize(x, , , sizes) }",
        {"sizes": np.int64([1, 1, LONG, LONG])},
    ),
    "resize of nothing": (
        '(float[0, 1, 2, 2] x) => (float[] y) { y = Resize<mode = "cubic">(x, , , sizes) }',
        {"sizes": np.int64([0, 1, LONG, LONG])},
    ),
    "random": (f"() => (float[] y) {{ y = RandomNormal<shape = [{LONG}, 32]>() }}", {}),
    "regions": (
        f"""(float[1, 1, 2, 2] x) => (float[] y) {{
            y = RoiAlign<output_height = {LONG}, sampling_ratio = 4096>(x, boxes, items) }}""",
        {"boxes": np.float32([[0, 0, 1, 1]]), "items": np.int64([0])},
    ),
    "unique": (f"(float[{LONG * 64}, 0] x) => (float[] y) {{ y = Unique<axis = 0>(x) }}", {}),
}


@pytest.mark.parametrize("name", GREEDY)
def test_what_the_host_builds_is_held_to_the_tensor_limit_first(refusal, name):
    text, constants = GREEDY[name]
    assert "`tensor_bytes` is 1073741824" in refusal(parse(text, **constants))


def test_an_unrolled_sequence_stops_at_the_node_limit(refusal):
    text = "(float[65536, 1, 1] x) => (float[] y) { y = RNN<hidden_size = 1>(x, w, w) }"
    assert "`nodes` is 1000" in refusal(parse(text, w=normal(1, 1, 1)), "--max-nodes", "1000")


def test_a_loop_stacks_no_more_than_the_tensor_limit(refusal, tmp_path):
    (turns,) = save_tensors(tmp_path, "in", [np.array(1000)])
    message = refusal(parse(COUNTING, one=1.0), "-d", str(turns), "--max-tensor-bytes", "400")
    assert "stacks" in message and "`tensor_bytes` is 400" in message


def test_antialiasing_can_read_a_very_long_axis(agrees):
    text = """(float[1, 1, 1, 200000] x) => (float[] y) {
        y = Resize<mode = "linear", antialias = 1>(x, , , sizes) }"""
    agrees(parse(text, 18, sizes=np.int64([1, 1, 1, 2])), normal(1, 1, 1, 200000) + 1, atol=2e-3)


def test_shapes_can_follow_from_data(agrees):
    model = parse(
        """(float[n] x) => (float[] y) {
            m = Greater(x, zero)  i = NonZero(m)  g = Gather(x, i)  s = Shape<start = 1>(g)
            k = Div(s, two)  y, j = TopK(g, k) }""",
        zero=0.0,
        two=np.int64(2),
    )
    agrees(model, normal(31))


def test_local_functions_take_attributes(agrees):
    model = parse(
        """(float[4] x) => (float[] y) { a = own.f<slope = 0.25>(x)  y = own.f<slope = 3.0>(a) }
        <domain: "own", opset_import: ["": 17]>
        f <slope> (p) => (q) { q = LeakyRelu<alpha: float = @slope>(p) }"""
    )
    agrees(model, np.float32([-4, -1, 0, 2]))


def test_all_unsupported_operators_are_listed(refusal):
    message = refusal(
        parse("(float[2, 2] x) => (float[] y) { a = StringNormalizer(x)  y = own.Magic(a) }")
    )
    assert (
        "StringNormalizer of domain ai.onnx, opset 17" in message
        and "Magic of domain own, opset 1" in message
    )


def test_nesting_has_a_limit(refusal):
    text = """(float[1] x) => (float[] y) { y = own.f(x) }
        <domain: "own", opset_import: ["own": 1]> f (p) => (q) { q = own.f(p) }"""
    assert "more than 32 deep" in refusal(parse(text))


def external(location):
    model = parse("(float[4] x) => (float[] y) { y = Add(x, weights) }", weights=normal(4))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location, offset=4)
    model.graph.initializer[0].ClearField("raw_data")
    return model


def test_external_data_is_read(tmp_path):
    weights = normal(5)
    (tmp_path / "data.bin").write_bytes(weights.tobytes())
    (tmp_path / "model.onnx").write_bytes(external("data.bin").SerializeToString())
    expected = save_tensors(tmp_path, "out", [weights[1:]])
    PROGRAM.check(Case("", tmp_path / "model.onnx", [], expected, [0.0]))


def test_a_model_may_have_more_data_files_than_can_be_open(tmp_path):
    weights = {f"w{number}": normal(4) for number in range(200)}
    model = parse(f"(float[4] x) => (float[] y) {{ y = Sum(x, {', '.join(weights)}) }}", **weights)
    path = tmp_path / "model.onnx"
    each_in_a_file = {"all_tensors_to_one_file": False, "size_threshold": 0}
    onnx.save(model, path, save_as_external_data=True, **each_in_a_file)
    assert all((tmp_path / name).is_file() for name in weights)
    subprocess.run(["prlimit", "--nofile=64", *PROGRAM.command, "-m", path, "-N"], check=True)


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("missing.bin", "No such file"),
        ("short.bin", "it has 19 bytes"),
        ("../beside.bin", "outside the model's folder"),
        ("link.bin", "outside the model's folder"),
    ],
)
def test_bad_external_data_is_named(refusal, tmp_path, location, cause):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "short.bin").write_bytes(bytes(19))
    (tmp_path / "beside.bin").write_bytes(bytes(20))
    (tmp_path / "model" / "link.bin").symlink_to(tmp_path / "beside.bin")
    message = refusal(external(location))
    assert cause in message and location in message and "`weights`" in message
