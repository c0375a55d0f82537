//! The convolutions and matrix multiplications that no microkernel suits.

use armnn_plugin_api::{DataType, NodeRef, Op};

/// Plain loops that read their weights in each run, and fuse with nothing.
#[derive(Clone, Copy)]
pub(crate) enum PlainProduct {
    /// A float convolution with one filter for each channel, which is transposed, or is of volumes,
    /// or has weights or a bias that are computed.
    Channelwise,
    /// A matrix multiplication of operands that are wider than the GEMM takes.
    Wide,
}

impl PlainProduct {
    pub(crate) fn of(node: NodeRef<'_>) -> Option<Self> {
        use DataType::*;
        let (input, weights) = (node.optional_input(0)?, node.optional_input(1)?);
        let types = [input.data_type(), weights.data_type()];
        let is_channelwise = |groups: usize| {
            let filters = node.output(0).shape.last().copied();
            types == [F32; 2] && input.shape.last() == Some(&groups) && filters == Some(groups)
        };
        let is_computed =
            |port| node.optional_input(port).is_some() && node.constant(port).is_none();
        match *node.op() {
            Op::Conv {
                ref window, groups, ..
            } => (window.len() == 3 && groups > 1 && is_channelwise(groups))
                .then_some(Self::Channelwise),
            Op::TransposeConv { groups, .. } => {
                (groups > 1 && is_channelwise(groups)).then_some(Self::Channelwise)
            }
            Op::DepthwiseConv { .. } => {
                let is_taken = is_channelwise(input.shape[3]) && (is_computed(1) || is_computed(2));
                is_taken.then_some(Self::Channelwise)
            }
            Op::FullyConnected { .. } => (types == [F64; 2]).then_some(Self::Wide),
            Op::MatMul { .. } => {
                let has_offset = types[0] == I16 && input.element.zero_point() != 0;
                (has_offset || matches!(types[1], I16 | I32 | U32 | I64 | U64 | F64))
                    .then_some(Self::Wide)
            }
            _ => None,
        }
    }
}
