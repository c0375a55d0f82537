//! Validation and shape inference: checks each operator's inputs and attributes, and derives its
//! outputs.
//!
//! Backends rely on these checks and do not repeat them, so every check that keeps a kernel in
//! bounds belongs here.

mod attention;
mod blocks;
mod detection;
mod elementwise;
mod movement;
mod products;
mod recurrent;
mod reductions;
mod spatial;

use armnn_plugin_api::ops::Bounds;
use armnn_plugin_api::{DataType, ElementType, NodeRef, Op, Quantization, Shape, TensorInfo};

use super::Violation;
use super::error::require;

type Result<T = TensorInfo> = std::result::Result<T, Violation>;

/// Far above what fits in memory, and far enough below `usize::MAX` that sizes and offsets cannot overflow.
const MAX_ELEMENTS: usize = 1 << (usize::BITS * 5 / 8 + 4);

/// Infers the outputs of a node whose required inputs are present. `requested` has the element
/// types of its first outputs, and the operator implies the others.
pub(super) fn infer(node: NodeRef<'_>, requested: &[ElementType]) -> Result<Vec<TensorInfo>> {
    let request = requested.first();
    let input = || node.input(0);
    let outputs = match node.op() {
        Op::TopK { k, .. } => reductions::top_k(input(), *k)?,
        Op::Lstm { .. } => recurrent::lstm(node)?,
        Op::BasicLstmCell => recurrent::basic_cell(node)?,
        Op::DetectionPostProcess { .. } => detection::post_process(node)?,
        op => vec![match op {
            Op::Unary { function } => elementwise::unary(input(), *function),
            Op::Binary {
                function, clamp, ..
            } => elementwise::binary(node, *function, clamp, request),
            Op::Compare { .. } => elementwise::compare(node),
            Op::Select => elementwise::select(node),
            Op::Clamp { bounds } => elementwise::clamp(input(), bounds),
            Op::Table => elementwise::table(node),
            Op::Cast => elementwise::cast(input(), request),
            Op::Quantize { .. } => elementwise::quantize(input(), request),
            Op::Dequantize => elementwise::dequantize(input(), request),
            Op::Requantize { .. } => elementwise::requantize(input(), request),

            Op::Conv { window, groups, .. } => products::conv(node, window, *groups, request),
            Op::DepthwiseConv { window, .. } => products::depthwise_conv(node, window, request),
            Op::TransposeConv {
                window,
                size,
                groups,
                ..
            } => products::transpose_conv(node, window, size, *groups, request),
            Op::FullyConnected { .. } => products::fully_connected(node, request),
            Op::MatMul {
                transpose_a,
                transpose_b,
                ..
            } => products::matmul(node, *transpose_a, *transpose_b, request),
            Op::Pool {
                function,
                window,
                ceil,
                clamp,
                ..
            } => spatial::pool(input(), *function, window, *ceil, clamp),
            Op::Resize {
                method,
                height,
                width,
                ..
            } => spatial::resize(input(), *method, *height, *width),
            Op::Sample { padding, .. } => spatial::sample(input(), node.input(1), *padding),

            Op::Reduce { function, axes } => reductions::reduce(input(), *function, axes, request),
            Op::ArgReduce { axis, .. } => reductions::arg_reduce(input(), *axis, request),
            Op::CumulativeSum { axis, .. } => reductions::cumulative_sum(input(), *axis),
            Op::Softmax { axis, beta } | Op::LogSoftmax { axis, beta } => {
                reductions::softmax(node, *axis, *beta, request)
            }
            Op::LayerNorm { .. } | Op::RmsNorm { .. } => reductions::layer_norm(node),
            Op::L2Normalize { .. } => reductions::l2_normalize(input(), request),
            Op::LocalResponseNorm { before, after, .. } => {
                reductions::local_response(input(), before, after)
            }
            Op::Fourier { .. } => reductions::fourier(input()),
            Op::Gru { .. } => recurrent::gru(node),

            &Op::Attention {
                softcap,
                before,
                after,
                ..
            } => attention::attention(node, softcap, before, after),
            Op::RotaryEmbedding { .. } => attention::rotary(node),
            Op::BlockFullyConnected { bits, .. } => blocks::fully_connected(node, *bits),
            Op::BlockGather { bits } => blocks::gather(node, *bits),

            Op::Reshape { shape } => movement::reshape(input(), shape),
            Op::Transpose { permutation } => movement::transpose(input(), permutation),
            Op::Slice {
                starts,
                steps,
                shape,
            } => movement::slice(input(), starts, steps, shape),
            Op::Concat { axis } => movement::concat(node, *axis),
            Op::Pad {
                mode,
                before,
                after,
            } => movement::pad(node, *mode, before, after),
            Op::Broadcast { shape } => movement::broadcast(input(), shape),
            Op::Gather { axis, batch_dims } => movement::gather(node, *axis, *batch_dims),
            Op::GatherNd { batch_dims } => movement::gather_nd(node, *batch_dims),
            Op::ScatterNd { function } => movement::scatter_nd(node, *function),

            _ => Err(Violation::mismatch(
                "the operator",
                "one whose outputs can be inferred",
                op,
            )),
        }?],
    };
    let count = outputs.len();
    require!(
        requested.len() <= count,
        "the number of outputs",
        "{count}",
        requested.len()
    );
    for (TensorInfo { element, .. }, found) in outputs.iter().zip(requested) {
        require!(found == element, "the output", "{element}", found);
    }
    Ok(outputs)
}

/// Whether a node with all its required inputs obeys its operator's rules, with the outputs that it has.
pub(crate) fn is_valid(node: NodeRef<'_>) -> bool {
    let elements: Vec<_> = node.outputs().map(|info| info.element.clone()).collect();
    let has_inferred_outputs =
        || infer(node, &elements).is_ok_and(|outputs| outputs.iter().eq(node.outputs()));
    (node.inputs().chain(node.outputs())).all(|info| check_tensor(info).is_ok())
        && (matches!(node.op(), Op::Custom { .. }) || has_inferred_outputs())
}

/// The rules for any tensor.
pub(super) fn check_tensor(info: &TensorInfo) -> Result<()> {
    // The limit applies to an empty tensor too, since its strides are products of its other
    // dimensions.
    if info
        .shape
        .iter()
        .fold(1usize, |count, &dim| count.saturating_mul(dim.max(1)))
        > MAX_ELEMENTS
    {
        return Err(Violation::TooLarge {
            shape: Box::new(info.shape),
            limit: MAX_ELEMENTS,
        });
    }
    let Some(quantization) = info.quantization() else {
        return Ok(());
    };
    let Some((least, greatest)) = info.data_type().integer_range() else {
        return Err(Violation::mismatch(
            "a quantized type",
            "an integer",
            info.data_type(),
        ));
    };
    for &scale in quantization.scales() {
        require!(
            scale > 0.0 && scale.is_finite(),
            "a scale",
            "finite and above zero",
            scale
        );
    }
    for &zero_point in quantization.zero_points() {
        require!(
            (least..=greatest).contains(&zero_point.into()),
            "a zero point",
            "{least} to {greatest}",
            zero_point
        );
    }
    if let Quantization::PerAxis {
        axis,
        scales,
        zero_points,
    } = quantization
    {
        let size = dim_at(&info.shape, *axis)?;
        require!(
            scales.len() == size,
            "the number of scales",
            "{size}",
            scales.len()
        );
        require!(
            zero_points.len() == size,
            "the number of zero points",
            "{size}",
            zero_points.len()
        );
    }
    Ok(())
}

fn dim_at(shape: &Shape, axis: usize) -> Result<usize> {
    shape
        .get(axis)
        .copied()
        .ok_or_else(|| Violation::mismatch("the axis", format_args!("one of {shape}"), axis))
}

/// The size of the last axis.
fn last_dim(subject: &str, info: &TensorInfo) -> Result<usize> {
    info.shape
        .last()
        .copied()
        .ok_or_else(|| Violation::mismatch(subject, "of rank 1 or more", info))
}

/// The dimensions of a tensor that must have the rank `RANK`.
fn dims_of<const RANK: usize>(subject: &str, info: &TensorInfo) -> Result<[usize; RANK]> {
    (info.shape[..].try_into())
        .map_err(|_| Violation::mismatch(subject, format_args!("of rank {RANK}"), info))
}

/// Checks the type and shape of an input, if it is present.
fn require_tensor(subject: &str, info: Option<&TensorInfo>, expected: TensorInfo) -> Result<()> {
    if let Some(info) = info {
        require!(*info == expected, subject, "{expected}", info);
    }
    Ok(())
}

fn shape_of(parts: &[&[usize]]) -> Result<Shape> {
    Ok(Shape::new(&parts.concat())?)
}

fn broadcast_shapes(a: &Shape, b: &Shape) -> Result<Shape> {
    a.broadcast(b).ok_or_else(|| {
        Violation::mismatch("a shape", format_args!("one that broadcasts with {a}"), b)
    })
}

fn is_plain(element: &ElementType) -> bool {
    element.quantization.is_none()
}

/// Whether quantized operators can compute on this type: 8 or 16 bits, with one scale.
fn is_quantized_activation(element: &ElementType) -> bool {
    element.per_tensor().is_some()
        && element.data_type.is_integer()
        && element.data_type.size() <= 2
}

fn require_float(subject: &str, info: &TensorInfo) -> Result<()> {
    require!(info.data_type().is_float(), subject, "floats", info);
    Ok(())
}

fn require_one_scale(subject: &str, info: &TensorInfo) -> Result<()> {
    require!(
        is_plain(&info.element) || info.element.per_tensor().is_some(),
        subject,
        "of one scale at most",
        info
    );
    Ok(())
}

fn require_same_element(subject: &str, info: &TensorInfo, expected: &ElementType) -> Result<()> {
    require!(
        info.element == *expected,
        subject,
        "{expected}",
        info.element
    );
    Ok(())
}

fn require_indices(info: &TensorInfo) -> Result<()> {
    let fits = matches!(info.data_type(), DataType::I32 | DataType::I64) && is_plain(&info.element);
    require!(
        fits,
        "the type of the indices",
        "int32 or int64",
        info.element
    );
    Ok(())
}

fn require_ordered(&Bounds { min, max }: &Bounds) -> Result<()> {
    require!(min <= max, "the lower bound", "at most {max}", min);
    Ok(())
}

/// The output type of an operator that can give a quantized input another scale, but not another data type.
fn rescaled(input: &TensorInfo, request: Option<&ElementType>) -> Result<ElementType> {
    if is_plain(&input.element) {
        return Ok(input.element.clone());
    }
    require!(
        is_quantized_activation(&input.element),
        "a quantized input",
        "8 or 16 bits with one scale",
        input
    );
    let output = request.unwrap_or(&input.element);
    let data_type = input.data_type();
    let fits = output.data_type == data_type && is_quantized_activation(output);
    require!(fits, "the output", "{data_type} with one scale", output);
    Ok(output.clone())
}
