//! Turns each [`Step`] of the plan into workloads, which the SDK's schedule then runs in order.
//!
//! Convolutions call microkernels. The other operators are plain loops without branches, which the
//! compiler vectorizes inside [`Simd::vectorize`].

mod arg_reduce;
mod attention;
mod blocks;
mod channel_fold;
mod channelwise;
mod concat;
mod conv;
mod cumulative_sum;
mod elementwise;
mod fourier;
mod local_response;
mod matmul_pair;
mod movement;
mod normalize;
mod pool;
mod quantize_rows;
mod recurrent;
mod reduce;
mod resize;
mod rotary;
mod sample;
mod target;
mod tied_gather;
mod top_k;
mod wide_matmul;
mod wide_rescale;
mod workload;

use armnn_plugin_api::ops::lstm;
use armnn_plugin_api::sdk::{self, Error, Result, ScheduleBuilder, Workload};
use armnn_plugin_api::{NodeRef, Op, Subgraph};
use elementwise::ChunkKernel;

use crate::config::Config;
use crate::pack::{TiedTable, WeightPacker};
use crate::plan::{BlockMatrix, Chunking, ConvProblem, PlainProduct, Step, is_conv, no_kernel};
use crate::simd::Simd;

type Kernel = Box<dyn Workload>;

/// What the steps of one graph share while they are lowered.
pub(crate) struct Context<'a> {
    pub(crate) config: &'a Config,
    pub(crate) graph: &'a Subgraph,
    pub(crate) packer: WeightPacker<'a>,
}

/// Whether the engine takes a node, or else why not. It packs no weights.
pub(crate) fn supports<S: Simd>(simd: S, config: &Config, node: NodeRef<'_>) -> Result<()> {
    match node.op() {
        Op::Reshape { .. } => Ok(()),
        Op::Attention { .. } => attention::check(node),
        _ if node
            .inputs()
            .chain(node.outputs())
            .any(|info| info.byte_size() == 0) =>
        {
            Err(Error::unsupported("a tensor is empty"))
        }
        op if is_conv(op) && PlainProduct::of(node).is_none() => ConvProblem::new(node).map(drop),
        op if BlockMatrix::ports(op).is_some() => blocks::check(config, node),
        Op::Lstm { .. } => recurrent::check_lstm(node),
        Op::Gru { .. } => recurrent::check_gru(node),
        _ if Chunking::of(node).is_some() => chunk_kernel(simd, config, node).map(drop),
        _ => kernel(simd, config, node).map(drop),
    }
}

/// The schedule's steps for one of the plan's. There are none if the builder can make its output an
/// alias.
pub(crate) fn lower<S: Simd>(
    simd: S,
    context: &Context<'_>,
    builder: &mut ScheduleBuilder<'_>,
    step: Step<'_>,
) -> Result<Vec<sdk::Step>> {
    Ok(match step {
        Step::Node(index) if builder.elide(context.graph.node(index as usize))? => Vec::new(),
        Step::Node(index) => vec![lower_node(simd, context, index)?],
        Step::Chain(chain) => vec![elementwise::lower_chain(simd, context, chain)?],
        Step::Conv(conv) => conv::lower(simd, context, builder, *conv)?,
        Step::Concat(concat) => vec![concat::lower(simd, context, concat)?],
        Step::MatMulPair(pair) => vec![matmul_pair::lower(simd, context, &pair)?],
    })
}

fn lower_node<S: Simd>(simd: S, context: &Context<'_>, index: u32) -> Result<sdk::Step> {
    let node = context.graph.node(index as usize);
    if BlockMatrix::ports(node.op()).is_some() {
        return blocks::lower(context, index);
    }
    if let Some(table) = TiedTable::of(context.config, &context.packer, context.graph, node) {
        return Ok(tied_gather::lower(
            node,
            index,
            table.pack(&context.packer)?,
        ));
    }
    // The inputs after these have been packed, so the step need not keep them.
    let (workload, inputs_read) = match *node.op() {
        Op::Attention { .. } => return attention::lower(simd, context.config, node, index),
        Op::Lstm { .. } => (recurrent::lstm(simd, context, node)?, lstm::CELL + 1),
        Op::Gru { reset_after } => (
            recurrent::gru(simd, context, node, reset_after)?,
            recurrent::GRU_INPUTS,
        ),
        _ => (kernel(simd, context.config, node)?, usize::MAX),
    };
    let mut step = sdk::Step::for_node(node, index, workload);
    step.inputs.truncate(inputs_read);
    Ok(step)
}

/// The kernel of a node that has a [`Chunking`].
fn chunk_kernel<S: Simd>(simd: S, config: &Config, node: NodeRef<'_>) -> Result<ChunkKernel> {
    let kernel = match *node.op() {
        Op::Unary { function } => elementwise::unary(simd, node, function),
        Op::Binary {
            function,
            rounding,
            clamp,
        } => elementwise::binary(simd, node, function, rounding, clamp),
        Op::Compare { function } => elementwise::compare(simd, node, function),
        Op::Select => elementwise::select(simd, node),
        Op::Clamp { bounds } => elementwise::bound(simd, node, bounds),
        Op::Table => elementwise::table(&config.kernels.look_up, node),
        Op::Cast => elementwise::cast(simd, node),
        Op::Quantize { ties } => elementwise::quantize(simd, node, ties),
        Op::Dequantize => elementwise::dequantize(simd, node),
        Op::Requantize { rounding } => elementwise::requantize(simd, node, rounding),
        Op::Softmax { axis, beta } => {
            normalize::softmax(simd, &config.kernels.look_up, node, axis, beta)
        }
        Op::LogSoftmax { axis, beta } => {
            normalize::log_softmax(simd, &config.kernels.look_up, node, axis, beta)
        }
        Op::LayerNorm { epsilon } => normalize::layer_norm(simd, node, epsilon),
        Op::RmsNorm { epsilon } => normalize::rms_norm(simd, node, epsilon),
        Op::L2Normalize { epsilon } => normalize::l2_normalize(simd, node, epsilon),
        _ => None,
    };
    kernel.ok_or_else(|| no_kernel(node))
}

/// The kernel of any other node that packs no weights.
fn kernel<S: Simd>(simd: S, config: &Config, node: NodeRef<'_>) -> Result<Kernel> {
    let kernel = match *node.op() {
        Op::Pool {
            function,
            ref window,
            count_padding,
            clamp,
            ..
        } => pool::pool(simd, node, function, window, count_padding, clamp),
        Op::Resize {
            method,
            align_corners,
            half_pixel,
            ..
        } => resize::resize(
            simd,
            node,
            method,
            align_corners,
            half_pixel,
            config.threads(),
        ),
        Op::Sample { method, padding } => sample::sample(simd, node, method, padding),
        Op::Quantize { ties } => elementwise::quantize_per_axis(simd, node, ties),
        Op::Dequantize => elementwise::dequantize_per_axis(simd, node),
        Op::Reduce { function, ref axes } => reduce::reduce(simd, config, node, function, axes),
        Op::ArgReduce { function, axis } => {
            arg_reduce::arg_reduce(simd, config, node, function, axis)
        }
        Op::CumulativeSum {
            axis,
            exclusive,
            reverse,
        } => cumulative_sum::cumulative_sum(simd, node, axis, exclusive, reverse),
        Op::TopK { function, k } => top_k::top_k(simd, config, node, function, k),
        Op::LocalResponseNorm { .. } => {
            local_response::local_response(simd, node, config.threads())
        }
        Op::Fourier { inverse } => fourier::fourier(simd, node, inverse, config.threads()),
        Op::RotaryEmbedding { interleaved } => rotary::rotary(simd, node, interleaved),
        Op::Gather {
            axis,
            batch_dims: 0,
        } => movement::gather_by_shuffles(simd, node, axis)
            .or_else(|| movement::kernel(config, node)),
        Op::ScatterNd { function } => movement::scatter_nd(simd, node, function),
        _ => match PlainProduct::of(node) {
            Some(PlainProduct::Channelwise) => channelwise::convolution(simd, node),
            Some(PlainProduct::Wide) => wide_matmul::multiply(simd, node, config.threads()),
            None => movement::kernel(config, node),
        },
    };
    kernel.ok_or_else(|| no_kernel(node))
}
