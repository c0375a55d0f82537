//! The step IR. A step is some nodes that one kernel computes together, and writes only the last
//! one's outputs.

use armnn_plugin_api::ops::{Bounds, UnaryFunction};
use armnn_plugin_api::{DataType, NodeRef, Op, TensorId};

use super::ConvProblem;

/// Nodes are named by their numbers in the graph.
pub(crate) enum Step<'a> {
    /// A node that nothing is fused with.
    Node(u32),
    Chain(ChainStep),
    Conv(Box<ConvStep<'a>>),
    Concat(ConcatStep<'a>),
    MatMulPair(Box<MatMulPairStep<'a>>),
}

impl Step<'_> {
    /// In the graph's order, in which they could run.
    pub(crate) fn nodes(&self) -> Vec<u32> {
        let mut nodes = match self {
            Self::Node(node) => vec![*node],
            Self::Chain(chain) => chain.nodes.clone(),
            Self::Conv(conv) => conv.all_nodes().collect(),
            Self::Concat(concat) => concat.all_nodes().collect(),
            Self::MatMulPair(pair) => pair.all_nodes().collect(),
        };
        nodes.sort_unstable();
        nodes
    }
}

/// Nodes that have a [`Chunking`], each of which reads the one before.
pub(crate) struct ChainStep {
    pub(crate) nodes: Vec<u32>,
}

/// How a node's output can be computed a chunk at a time, from the same chunk of its inputs.
#[derive(Clone, Copy)]
pub(crate) struct Chunking {
    /// So many first inputs are broadcast to the output's shape, and come in chunks. The others
    /// come whole.
    chunked_inputs: usize,
    /// The elements that a chunk must be a multiple of.
    pub(crate) row: usize,
}

impl Chunking {
    /// `None` if the operator needs its whole inputs.
    pub(crate) fn of(node: NodeRef<'_>) -> Option<Self> {
        let elementwise = |chunked_inputs| {
            Some(Self {
                chunked_inputs,
                row: 1,
            })
        };
        let by_row = |axis: usize| {
            Some(Self {
                chunked_inputs: 1,
                row: node.input(0).shape[axis],
            })
        };
        match *node.op() {
            Op::Quantize { .. } if node.output(0).element.per_tensor().is_none() => None,
            Op::Dequantize if node.input(0).element.per_tensor().is_none() => None,
            Op::Unary { .. }
            | Op::Clamp { .. }
            | Op::Table
            | Op::Cast
            | Op::Quantize { .. }
            | Op::Dequantize
            | Op::Requantize { .. } => elementwise(1),
            Op::Binary { .. } | Op::Compare { .. } => elementwise(2),
            Op::Select => elementwise(3),
            Op::Softmax { axis, .. } | Op::LogSoftmax { axis, .. } => by_row(axis),
            Op::LayerNorm { .. } | Op::RmsNorm { .. } | Op::L2Normalize { .. } => {
                by_row(node.input(0).shape.rank() - 1)
            }
            _ => None,
        }
    }

    pub(crate) fn is_chunked(self, port: usize) -> bool {
        port < self.chunked_inputs
    }
}

/// A convolution with what is fused around it. The fields apply in their order.
pub(crate) struct ConvStep<'a> {
    /// A float convolution whose output goes straight into this depthwise one's row buffer.
    pub(crate) producer: Option<Box<ConvStep<'a>>>,
    pub(crate) input: TensorId,
    /// A factor for each input channel, as squeeze-and-excitation gives.
    pub(crate) gate: Option<TensorId>,
    pub(crate) problem: ConvProblem<'a>,
    /// It is added to the sums of floats.
    pub(crate) residual: Option<TensorId>,
    /// For floats. An integer convolution has only the problem's own.
    pub(crate) clamp: Bounds,
    /// They are applied in place, while the output is still in cache.
    pub(crate) activations: Vec<Activation<'a>>,
    pub(crate) output: TensorId,
    /// Without the producer's. The first is the convolution.
    pub(crate) nodes: Vec<u32>,
}

impl ConvStep<'_> {
    pub(crate) fn all_nodes(&self) -> impl Iterator<Item = u32> {
        self.producer
            .iter()
            .flat_map(|producer| &producer.nodes)
            .chain(&self.nodes)
            .copied()
    }

    /// Whether it reads no tensor but its input and its weights.
    pub(super) fn reads_only_its_input(&self) -> bool {
        self.producer.is_none() && self.gate.is_none() && self.residual.is_none()
    }

    pub(crate) fn float_clamp(&self) -> [f32; 2] {
        [self.clamp.min as f32, self.clamp.max as f32]
    }
}

/// A function that can be applied in place. Its constants are one for each channel, or else one for
/// all.
pub(crate) enum Activation<'a> {
    Unary(UnaryFunction),
    /// `x * sigmoid(x)`.
    Silu,
    Clamp([f32; 2]),
    /// With the slopes below zero.
    Prelu(&'a [f32]),
    Scale(&'a [f32]),
    Offset(&'a [f32]),
    /// From bytes to bytes, indexed by their bits.
    Table(Box<[u8; 256]>),
}

/// Reorders the entries of a `Table` node, in which the least value comes first, so that a byte's
/// bits index them.
pub(crate) fn table_by_bits(entries: &[u8], data_type: DataType) -> [u8; 256] {
    let zero = if data_type == DataType::I8 { 128 } else { 0 };
    let mut table = [0; 256];
    table[..128].copy_from_slice(&entries[zero..][..128]);
    table[128..].copy_from_slice(&entries[128 - zero..][..128]);
    table
}

/// A concatenation of channels, into which the convolutions among its inputs write directly.
pub(crate) struct ConcatStep<'a> {
    pub(crate) node: u32,
    /// For each input, the convolution that computes it in place. The others are copied.
    pub(crate) parts: Vec<Option<Box<ConvStep<'a>>>>,
}

impl ConcatStep<'_> {
    pub(crate) fn all_nodes(&self) -> impl Iterator<Item = u32> {
        self.parts
            .iter()
            .flatten()
            .flat_map(|conv| conv.all_nodes())
            .chain([self.node])
    }
}

/// Queries by keys, a function of each row of those scores, and the result by values.
pub(crate) struct MatMulPairStep<'a> {
    pub(crate) scores: Box<ConvStep<'a>>,
    /// From the scores to the probabilities.
    pub(crate) chain: ChainStep,
    pub(crate) weighted_sum: Box<ConvStep<'a>>,
    /// The Transpose nodes that split and join the heads. They become strides.
    pub(crate) transposes: PairOperands<Option<u32>>,
}

#[derive(Clone, Copy)]
pub(crate) struct PairOperands<T> {
    pub(crate) queries: T,
    pub(crate) keys: T,
    pub(crate) values: T,
    pub(crate) result: T,
}

impl MatMulPairStep<'_> {
    pub(crate) fn all_nodes(&self) -> impl Iterator<Item = u32> {
        let PairOperands {
            queries,
            keys,
            values,
            result,
        } = self.transposes;
        let transposes = [queries, keys, values, result].into_iter().flatten();
        self.scores
            .all_nodes()
            .chain(self.weighted_sum.all_nodes())
            .chain(self.chain.nodes.iter().copied())
            .chain(transposes)
    }

    /// The tensors that its two matrix multiplications read and write.
    pub(crate) fn tensors(&self) -> PairOperands<TensorId> {
        let weights = |conv: &ConvStep<'_>| {
            conv.problem.node.node().inputs[1].expect("a MatMul has two inputs")
        };
        PairOperands {
            queries: self.scores.input,
            keys: weights(&self.scores),
            values: weights(&self.weighted_sum),
            result: self.weighted_sum.output,
        }
    }
}
