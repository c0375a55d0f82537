//! Operators over more axes than backends usually take, as operators over fewer.

use armnn_plugin_api::ops::{Bounds, Hybrid, PadMode, PoolFunction, ReduceFunction, Window};
use armnn_plugin_api::{DataType, NodeRef, Op, Shape};

use super::{GraphBuilder, Inputs, Result, dims};

/// Whether a node can take its axes in turns. Integers must keep their bits, so they may not be
/// rounded in between.
pub(super) fn is_separable(node: NodeRef<'_>) -> bool {
    let is_float = || node.input(0).data_type().is_float();
    let is_separable = match node.op() {
        Op::Conv { window, hybrid, .. } => window.len() == 3 && *hybrid == Hybrid::Off,
        Op::Pool {
            function, window, ..
        } => window.len() == 3 && (is_float() || *function == PoolFunction::Max),
        Op::Reduce { function, axes } => {
            let has_gap = axes.windows(2).any(|pair| pair[1] - pair[0] > 1);
            has_gap
                && match function {
                    ReduceFunction::Max | ReduceFunction::Min => true,
                    ReduceFunction::Mean => is_float(),
                    ReduceFunction::Sum => node.input(0).quantization().is_none(),
                    _ => false,
                }
        }
        _ => false,
    };
    is_separable && (node.inputs().chain(node.outputs())).all(|info| info.byte_size() > 0)
}

/// A convolution of volumes as one of images, whose channels are those of each plane that a filter
/// reads.
pub(super) fn convolve_planes(
    graph: &mut GraphBuilder,
    inputs: &Inputs,
    node: NodeRef<'_>,
) -> Result {
    let mut op = node.op().clone();
    let Op::Conv { window, groups, .. } = &mut op else {
        unreachable!("it is a convolution")
    };
    let along = window.remove(0);
    let groups = *groups;
    let [batch, _, height, width, channels] = dims(graph, inputs.required(0));
    let output = node.output(0);
    let planes = output.shape[1];
    let depth = channels / groups;

    let mut pads = [[0, 0]; 5];
    pads[1] = [along.pad_before, along.pad_after];
    let padded = graph.pad(inputs.required(0), PadMode::Constant, &pads, None)?;
    let mut taps = Vec::new();
    for tap in 0..along.size {
        let op = Op::Slice {
            starts: vec![0, tap * along.dilation, 0, 0, 0],
            steps: vec![1, along.stride as i64, 1, 1, 1],
            shape: Shape::from([batch, planes, height, width, channels]),
        };
        let read = graph.add(op, [padded])?;
        taps.push(graph.reshape(read, &[batch * planes * height * width * groups, depth])?);
    }
    let images = graph.concat(&taps, 1)?;
    let images = graph.reshape(
        images,
        &[batch * planes, height, width, along.size * channels],
    )?;

    let [filters, _, rows, columns, _] = dims(graph, inputs.required(1));
    let weights = graph.transpose(inputs.required(1), &[0, 2, 3, 1, 4])?;
    let weights = graph.reshape(weights, &[filters, rows, columns, along.size * depth])?;
    let element = match output.data_type() {
        DataType::F16 | DataType::Bf16 => DataType::F32.into(),
        _ => output.element.clone(),
    };
    let result = graph.add_as(
        op,
        [Some(images), Some(weights), inputs.optional(2)],
        element,
    )?;
    graph.reshape(result, &output.shape)
}

/// A pool of volumes as one across the planes, and then one within each.
pub(super) fn pool_planes(graph: &mut GraphBuilder, inputs: &Inputs, node: NodeRef<'_>) -> Result {
    let Op::Pool {
        function,
        ref window,
        count_padding,
        ceil,
        clamp,
    } = *node.op()
    else {
        unreachable!("it is a pool")
    };
    let pool = |window: [Window; 2], clamp| Op::Pool {
        function,
        window: window.into(),
        count_padding,
        ceil,
        clamp,
    };
    let [batch, planes, height, width, channels] = dims(graph, inputs.required(0));
    let shape = node.output(0).shape;
    let columns = graph.reshape(
        inputs.required(0),
        &[batch, planes, 1, height * width * channels],
    )?;
    let merged = graph.add(pool([window[0], Window::new(1)], Bounds::NONE), [columns])?;
    let images = graph.reshape(merged, &[batch * shape[1], height, width, channels])?;
    let result = graph.add(pool([window[1], window[2]], clamp), [images])?;
    graph.reshape(result, &shape)
}

/// A reduction as one for each run of neighbouring axes.
pub(super) fn reduce_runs(
    graph: &mut GraphBuilder,
    inputs: &Inputs,
    function: ReduceFunction,
    axes: &[usize],
) -> Result {
    let mut runs = axes.chunk_by(|first, second| first + 1 == *second).rev();
    runs.try_fold(inputs.required(0), |input, run| {
        graph.reduce(function, input, run)
    })
}
