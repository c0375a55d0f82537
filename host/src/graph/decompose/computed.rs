//! Float convolutions that backends seldom take: those whose bias is computed, and transposed ones
//! whose weights are computed or whose images are volumes.

use armnn_plugin_api::ops::{BinaryFunction, Bounds, Hybrid, Rounding, ScatterFunction, Window};
use armnn_plugin_api::{NodeRef, Op};

use super::{GraphBuilder, Inputs, Result};

/// The most products, and the most outputs, that a scatter is given.
const MAX_SCATTERED: usize = 1 << 27;
/// The most pairs of an input pixel and a tap, each of which has its target listed.
const MAX_TARGETS: usize = 1 << 22;

fn has_only_floats(node: NodeRef<'_>) -> bool {
    (node.inputs().chain(node.outputs()))
        .all(|info| info.data_type().is_float() && info.byte_size() > 0)
}

fn is_computed(node: NodeRef<'_>, port: usize) -> bool {
    node.optional_input(port).is_some() && node.constant(port).is_none()
}

pub(super) fn has_computed_bias(node: NodeRef<'_>) -> bool {
    let is_planar = match node.op() {
        Op::Conv { window, .. }
        | Op::DepthwiseConv { window, .. }
        | Op::TransposeConv { window, .. } => window.len() == 2,
        op => matches!(op, Op::FullyConnected { .. }),
    };
    is_planar && is_computed(node, 2) && has_only_floats(node)
}

/// The node without its bias, and then an addition.
pub(super) fn add_bias(graph: &mut GraphBuilder, inputs: &Inputs, node: NodeRef<'_>) -> Result {
    let mut op = node.op().clone();
    let clamp = std::mem::replace(op.clamp_mut().expect("it has a bias"), Bounds::NONE);
    let sums = graph.add(op, [inputs.required(0), inputs.required(1)])?;
    let add = Op::Binary {
        function: BinaryFunction::Add,
        rounding: Rounding::Double,
        clamp,
    };
    graph.add(add, [sums, inputs.required(2)])
}

pub(super) fn is_scattered(node: NodeRef<'_>) -> bool {
    let Op::TransposeConv {
        window, groups: 1, ..
    } = node.op()
    else {
        return false;
    };
    let without_channels = |port: usize| {
        let shape = node.input(port).shape;
        shape[..shape.rank() - 1].iter().product::<usize>()
    };
    let products = without_channels(0).saturating_mul(without_channels(1));
    let taps = window.iter().map(|axis| axis.size);
    (window.len() == 3 || is_computed(node, 1))
        && taps.fold(without_channels(0), usize::saturating_mul) <= MAX_TARGETS
        && has_only_floats(node)
        && products.max(node.output(0).shape.element_count()) <= MAX_SCATTERED
}

/// A transposed convolution as it is defined: each pixel times each tap, added to its output pixel.
pub(super) fn scatter_products(
    graph: &mut GraphBuilder,
    inputs: &Inputs,
    node: NodeRef<'_>,
) -> Result {
    let Op::TransposeConv {
        ref window, clamp, ..
    } = *node.op()
    else {
        unreachable!("it is a transposed convolution")
    };
    let (input, output) = (node.input(0).shape, node.output(0).shape);
    let (channels, filters) = (input[input.rank() - 1], output[output.rank() - 1]);
    let taps: usize = window.iter().map(|axis| axis.size).product();
    let pixels = output.element_count() / filters;

    let weights = graph.reshape(inputs.required(1), &[filters, taps, channels])?;
    let weights = graph.transpose(weights, &[1, 0, 2])?;
    let weights = graph.reshape(weights, &[taps * filters, channels])?;
    let multiply = Op::FullyConnected {
        rounding: Rounding::Double,
        hybrid: Hybrid::Off,
        clamp: Bounds::NONE,
    };
    let products = graph.add(multiply, [inputs.required(0), weights])?;

    // What is cropped away goes to one more pixel.
    let targets = targets(window, &input[..input.rank() - 1], &output[1..]);
    let targets: Vec<_> = targets
        .into_iter()
        .map(|own| own.unwrap_or(pixels as u32) as i32)
        .collect();
    let products = graph.reshape(products, &[targets.len(), filters])?;
    let targets = graph.values([targets.len(), 1], &targets)?;
    let start = match inputs.optional(2) {
        Some(bias) => graph.broadcast(bias, &[pixels + 1, filters])?,
        None => graph.filled(
            graph.info(products).data_type(),
            0.0,
            &[pixels + 1, filters],
        )?,
    };
    let function = ScatterFunction::Add;
    let sums = graph.add(Op::ScatterNd { function }, [start, targets, products])?;
    let sums = graph.narrow(sums, 0, 0, pixels)?;
    let sums = graph.reshape(sums, &output)?;
    match clamp == Bounds::NONE {
        true => Ok(sums),
        false => graph.clamp(sums, clamp.min, clamp.max),
    }
}

/// The output pixel of each tap of each input pixel. `input` has the batch before its sizes.
fn targets(window: &[Window], input: &[usize], size: &[usize]) -> Vec<Option<u32>> {
    let mut targets: Vec<_> = (0..input[0] as u32).map(Some).collect();
    let mut taps = 1;
    for ((axis, &cells), &size) in window.iter().zip(&input[1..]).zip(size) {
        let mut finer = Vec::with_capacity(targets.len() * cells * axis.size);
        for pixel in targets.chunks(taps) {
            for cell in 0..cells {
                for outer in pixel {
                    finer.extend((0..axis.size).map(|tap| {
                        Some((*outer)? * size as u32 + axis.source(cell, tap, size)? as u32)
                    }));
                }
            }
        }
        targets = finer;
        taps *= axis.size;
    }
    targets
}
