//! Tied weights: a table of embeddings that is also the weights of a language model's last layer.
//! Its rows are gathered from the packed panels, so that it is in memory once.

use std::sync::Arc;

use armnn_plugin_api::sdk::Result;
use armnn_plugin_api::{Constant, DataType, NodeRef, Op, Subgraph};
use bytemuck::cast_slice;

use super::{PackedWeights, Packing, WeightPacker};
use crate::config::Config;
use crate::plan::WeightView;

/// A table as the dense float GEMM packs it, with a filter for each row.
pub(crate) struct TiedTable<'a> {
    node: NodeRef<'a>,
    weights: &'a Constant,
    packing: Packing,
}

impl<'a> TiedTable<'a> {
    /// The table of a node that gathers whole rows, if a product packs it too.
    pub(crate) fn of(
        config: &Config,
        packer: &WeightPacker<'_>,
        graph: &Subgraph,
        node: NodeRef<'a>,
    ) -> Option<Self> {
        let Op::Gather { axis: 0, .. } = node.op() else {
            return None;
        };
        let info = node.input(0);
        let weights = node.constant(0)?;
        let [rows, depth] = *info.shape else {
            return None;
        };
        let layout = config.kernels.gemm_f32.layout();
        let keeps_values =
            layout.weight_size == 4 && layout.group == 1 && !config.settings.fast_math;
        let is_large = info.byte_size() > config.l2_block_bytes();
        (info.data_type() == DataType::F32 && keeps_values && is_large).then_some(())?;

        let packing = Packing::new(layout, WeightView::matrix(rows, depth), 1, false);
        let multiplies = |other: NodeRef<'_>| {
            matches!(other.op(), Op::FullyConnected { .. })
                && other
                    .constant(1)
                    .is_some_and(|own| own.id() == weights.id())
        };
        // A resized node is compiled without the rest of its graph.
        let is_tied = packer.has(&packing, info, weights) || graph.node_refs().any(multiplies);
        is_tied.then_some(Self {
            node,
            weights,
            packing,
        })
    }

    pub(crate) fn pack(self, packer: &WeightPacker<'_>) -> Result<PackedRows> {
        Ok(PackedRows {
            weights: packer.for_gemm(&self.packing, self.node.input(0), self.weights)?,
            packing: self.packing,
        })
    }
}

pub(crate) struct PackedRows {
    weights: Arc<PackedWeights>,
    packing: Packing,
}

impl PackedRows {
    pub(crate) fn copy_row(&self, row: usize, target: &mut [f32]) {
        let panels = &self.packing.panels;
        let panel = &panels[row / panels[0].width];
        let weights: &[f32] = cast_slice(self.packing.panel_weights(&self.weights.bytes, panel));
        let column = weights[row - panel.filters.start..]
            .iter()
            .step_by(panel.width);
        target
            .iter_mut()
            .zip(column)
            .for_each(|(to, from)| *to = *from);
    }
}
