//! Expresses composite nodes in simpler ones, for backends that do not take them whole.

mod attention;
mod axes;
mod blocks;
mod computed;
mod rows;

use armnn_plugin_api::{NodeRef, Op, TensorId};

use super::{Graph, GraphBuilder, GraphError};

type Result<T = TensorId> = std::result::Result<T, GraphError>;

/// Whether [`decompose`] takes this node.
pub(crate) fn is_composite(node: NodeRef<'_>) -> bool {
    axes::is_separable(node)
        || computed::is_scattered(node)
        || computed::has_computed_bias(node)
        || matches!(
            node.op(),
            Op::RmsNorm { .. }
                | Op::RotaryEmbedding { .. }
                | Op::Sample { .. }
                | Op::Attention { .. }
                | Op::BlockFullyConnected { .. }
                | Op::BlockGather { .. }
        )
}

/// A graph that computes a [composite](is_composite) node's output from those of its inputs that
/// are not constant. Each of its nodes has that node's name.
pub(crate) fn decompose(node: NodeRef<'_>) -> Result<Graph> {
    let mut graph = GraphBuilder::new();
    graph.name(&node.node().name);
    let mut inputs = Inputs(Vec::new());
    for port in 0..node.node().inputs.len() {
        let input = node.optional_input(port).map(|info| {
            let input = match node.constant(port) {
                Some(data) => graph.constant(info.clone(), data.clone())?,
                None => graph.input(info.clone())?,
            };
            graph.widen(input)
        });
        inputs.0.push(input.transpose()?);
    }

    let output = node.output(0);
    let result = match *node.op() {
        _ if output.shape.element_count() == 0 => {
            graph.filled(output.data_type(), 0.0, &output.shape)?
        }
        _ if computed::is_scattered(node) => computed::scatter_products(&mut graph, &inputs, node)?,
        _ if computed::has_computed_bias(node) => computed::add_bias(&mut graph, &inputs, node)?,
        Op::Sample { method, padding } => {
            graph.sample_by_gathers([0, 1].map(|port| inputs.required(port)), method, padding)?
        }
        Op::RmsNorm { epsilon } => rows::rms_norm(&mut graph, &inputs, epsilon)?,
        Op::RotaryEmbedding { interleaved } => rows::rotate(&mut graph, &inputs, interleaved)?,
        Op::Attention {
            scale,
            softcap,
            before,
            after,
        } => {
            let attention = attention::Attention {
                scale: scale.into(),
                softcap: softcap.into(),
                before: before.try_into().ok(),
                after: after.try_into().ok(),
            };
            attention.add_to(&mut graph, &inputs)?
        }
        Op::BlockFullyConnected {
            bits,
            quantize_input,
        } => blocks::fully_connected(&mut graph, &inputs, bits as usize, quantize_input)?,
        Op::BlockGather { bits } => blocks::gather(&mut graph, &inputs, bits as usize)?,
        Op::Conv { .. } => axes::convolve_planes(&mut graph, &inputs, node)?,
        Op::Pool { .. } => axes::pool_planes(&mut graph, &inputs, node)?,
        Op::Reduce { function, ref axes } => {
            axes::reduce_runs(&mut graph, &inputs, function, axes)?
        }
        ref op => unreachable!("{op} is not composite"),
    };
    let result = graph.cast(result, output.element.clone())?;
    graph.finish([result])
}

/// The inputs of a valid node by port, with f16 and bf16 widened to f32.
struct Inputs(Vec<Option<TensorId>>);

impl Inputs {
    fn optional(&self, port: usize) -> Option<TensorId> {
        self.0.get(port).copied().flatten()
    }

    fn required(&self, port: usize) -> TensorId {
        self.optional(port).expect("the node is valid")
    }
}

fn dims<const RANK: usize>(graph: &GraphBuilder, tensor: TensorId) -> [usize; RANK] {
    std::array::from_fn(|axis| graph.shape(tensor)[axis])
}

/// `tensor` where `condition` holds, and `otherwise` elsewhere.
fn keep_where(
    graph: &mut GraphBuilder,
    condition: TensorId,
    tensor: TensorId,
    otherwise: f64,
) -> Result {
    let otherwise = graph.scalar(graph.info(tensor).data_type(), otherwise)?;
    graph.add(Op::Select, [condition, tensor, otherwise])
}
