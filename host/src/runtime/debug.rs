//! Shows each node's tensors to a callback.

use std::collections::HashMap;
use std::sync::Arc;

use armnn_plugin_api::NodeRef;

use super::Placement;
use crate::{Graph, Result, TensorView};

/// One node in one run.
#[non_exhaustive]
pub struct NodeResult<'a> {
    /// The node.
    pub node: NodeRef<'a>,
    /// The backend that ran it.
    pub backend: &'a str,
    /// What it read, with `None` for each absent input.
    pub inputs: Vec<Option<TensorView<'a>>>,
    /// What it wrote.
    pub outputs: Vec<TensorView<'a>>,
}

pub(super) type DebugCallback = Arc<dyn Fn(&NodeResult<'_>) + Send + Sync>;

/// `boundary` has the data of the graph's inputs and then its outputs, which include those of every node.
pub(super) fn report<'a>(
    graph: &'a Graph,
    placement: &Placement,
    boundary: impl Iterator<Item = &'a [u8]>,
    callback: &DebugCallback,
) -> Result<()> {
    let data: HashMap<_, _> = graph.inputs().iter().chain(graph.outputs()).copied().zip(boundary).collect();
    let view = |id| {
        let tensor = graph.tensor(id);
        TensorView::from_bytes(
            tensor.info.clone(),
            tensor.constant.as_ref().map_or_else(|| data[&id], |data| data.bytes()),
        )
    };
    for (node, placed) in graph.nodes().zip(placement.nodes()) {
        let inputs = node.node().inputs.iter().map(|input| input.map(view).transpose()).collect::<Result<_>>()?;
        let outputs = node.node().outputs.iter().copied().map(view).collect::<Result<_>>()?;
        callback(&NodeResult { node, backend: placed.backend, inputs, outputs });
    }
    Ok(())
}
