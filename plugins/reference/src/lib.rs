//! CpuRef: plain loops that define each operator, for every type.
//!
//! Kernels read and write through `values`, which widens each element to `f64` or `i128`, so that one loop serves all
//! types. The bits of quantized results come from [`armnn_plugin_api::integer`]. The host has validated every node, and
//! CpuRef takes all that is valid, apart from custom operators.
#![forbid(unsafe_code)]

mod attention;
mod blocks;
mod detection;
mod elementwise;
mod fourier;
mod gather;
mod gru;
mod kernel;
mod lstm;
mod movement;
mod normalize;
mod number;
mod pool;
mod products;
mod reduce;
mod resize;
mod sample;
mod softmax;
mod values;
mod walk;

use armnn_plugin_api::sdk::{
    Backend, Description, Error, Host, Options, Result, Schedule, Workload,
};
use armnn_plugin_api::{Changes, NodeRef, Op, Subgraph, source_hash};

use crate::kernel::Kernel;

/// The reference backend.
pub struct CpuRef;

impl CpuRef {
    /// The workload that computes one node, for a backend that builds on this one.
    pub fn workload(node: NodeRef<'_>) -> Result<Box<dyn Workload>> {
        kernel_for(node)
    }
}

impl Backend for CpuRef {
    const DESCRIPTION: Description = Description::new("CpuRef", env!("CARGO_PKG_VERSION"))
        .build(source_hash!())
        .evaluates_constants()
        .loads_constants();
    const RESIZES: bool = true;

    type Program = Schedule;

    fn open(_: Host, _: &Options) -> Result<Self> {
        Ok(Self)
    }

    fn device_name(&self) -> String {
        "portable loops on one thread".into()
    }

    fn supports(&self, node: NodeRef<'_>) -> Result<()> {
        kernel_for(node).map(drop)
    }

    fn compile(&self, graph: &Subgraph) -> Result<Schedule> {
        Schedule::per_node(graph, kernel_for)
    }

    fn resize(&self, program: &Schedule, graph: &Subgraph, changes: &Changes) -> Result<Schedule> {
        program.resized(graph, changes, |part| self.compile(part))
    }
}

fn kernel_for(node: NodeRef<'_>) -> Result<Kernel> {
    match *node.op() {
        Op::Unary { function } => elementwise::unary(node, function),
        Op::Binary {
            function,
            rounding,
            clamp,
        } => elementwise::binary(node, function, rounding, clamp),
        Op::Compare { function } => elementwise::compare(node, function),
        Op::Select => elementwise::select(node),
        Op::Clamp { bounds } => elementwise::clamp(node, bounds),
        Op::Table => elementwise::table(node),
        Op::Cast => elementwise::cast(node),
        Op::Quantize { ties } => elementwise::quantize(node, ties),
        Op::Dequantize => elementwise::dequantize(node),
        Op::Requantize { rounding } => elementwise::requantize(node, rounding),
        Op::Conv { .. }
        | Op::DepthwiseConv { .. }
        | Op::TransposeConv { .. }
        | Op::FullyConnected { .. }
        | Op::MatMul { .. } => products::products(node),
        Op::Pool {
            function,
            ref window,
            count_padding,
            clamp,
            ..
        } => pool::pool(node, function, window, count_padding, clamp),
        Op::Resize {
            method,
            align_corners,
            half_pixel,
            ..
        } => resize::resize(node, method, align_corners, half_pixel),
        Op::Sample { method, padding } => sample::sample(node, method, padding),
        Op::Reduce { function, ref axes } => reduce::reduce(node, function, axes),
        Op::ArgReduce { function, axis } => reduce::arg_reduce(node, function, axis),
        Op::CumulativeSum {
            axis,
            exclusive,
            reverse,
        } => reduce::cumulative_sum(node, axis, exclusive, reverse),
        Op::TopK { function, k } => reduce::top_k(node, function, k),
        Op::Softmax { axis, beta } => softmax::softmax(node, axis, beta),
        Op::LogSoftmax { axis, beta } => softmax::log_softmax(node, axis, beta),
        Op::LayerNorm { epsilon } => normalize::layer_norm(node, epsilon),
        Op::RmsNorm { epsilon } => normalize::rms_norm(node, epsilon),
        Op::L2Normalize { epsilon } => normalize::l2_normalize(node, epsilon),
        Op::LocalResponseNorm {
            ref before,
            ref after,
            bias,
            alpha,
            beta,
        } => normalize::local_response(node, [before, after], bias, alpha, beta),
        Op::Reshape { .. } => movement::reshape(node),
        Op::Transpose { ref permutation } => movement::transpose(node, permutation),
        Op::Slice {
            ref starts,
            ref steps,
            ..
        } => movement::slice(node, starts, steps),
        Op::Concat { axis } => movement::concat(node, axis),
        Op::Pad {
            mode, ref before, ..
        } => movement::pad(node, mode, before),
        Op::Broadcast { .. } => movement::broadcast(node),
        Op::Gather { axis, batch_dims } => gather::gather(node, axis, batch_dims),
        Op::GatherNd { batch_dims } => gather::gather_nd(node, batch_dims),
        Op::ScatterNd { function } => gather::scatter_nd(node, function),
        Op::Fourier { inverse } => fourier::fourier(node, inverse),
        Op::Lstm { .. } => lstm::lstm(node),
        Op::BasicLstmCell => lstm::basic_cell(node),
        Op::Gru { reset_after } => gru::gru(node, reset_after),
        Op::DetectionPostProcess { .. } => detection::post_process(node),
        Op::Attention {
            scale,
            softcap,
            before,
            after,
        } => attention::attention(node, scale, softcap, before, after),
        Op::RotaryEmbedding { interleaved } => attention::rotary(node, interleaved),
        Op::BlockFullyConnected {
            bits,
            quantize_input,
        } => blocks::fully_connected(node, bits, quantize_input),
        Op::BlockGather { bits } => blocks::gather(node, bits),
        Op::Custom { ref name, .. } => {
            Err(Error::unsupported(format!("`{name}` is a custom operator")))
        }
        _ => Err(kernel::undefined(node)),
    }
}
