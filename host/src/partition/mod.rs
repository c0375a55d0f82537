//! Gives each node to a backend, and compiles each backend's share.

mod assign;
mod view;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use armnn_plugin_api::{LoadError, Subgraph};
pub(crate) use assign::Assignment;
use view::{Cutter, SubgraphView};

use crate::backend::{Device, Program};
use crate::{Refusal, UnsupportedNode};

/// Nodes that one backend has compiled together.
#[derive(Clone)]
pub(crate) struct Partition {
    pub(crate) program: Arc<Program>,
    /// At the sizes that were compiled, even if the program has since been resized.
    pub(crate) view: Arc<SubgraphView>,
}

/// The backends that a graph may use.
#[derive(Default)]
pub(crate) struct Backends {
    /// Those of the user's list in order, then those that only have pins.
    pub(crate) devices: Vec<Arc<Device>>,
    pub(crate) listed: usize,
    pub(crate) pins: Pins,
}

/// For a node's name, the position of its device.
pub(crate) type Pins = HashMap<String, usize>;

impl Backends {
    /// The positions of the devices that the nodes of this name are offered to, in order.
    pub(crate) fn candidates(&self, node: &str) -> Range<usize> {
        (self.pins.get(node)).map_or(0..self.listed, |&pin| pin..pin + 1)
    }

    /// Whether every backend takes deferred constants, and loads them itself.
    pub(crate) fn all_load_constants(&self) -> bool {
        (self.devices.iter()).all(|device| device.plugin.loads_constants)
    }

    /// Brings a graph's deferred constants into memory for good, unless every backend loads them itself.
    pub(crate) fn provide_constants(&self, graph: &Subgraph) -> Result<(), LoadError> {
        if self.all_load_constants() {
            return Ok(());
        }
        keep_constants(graph)
    }
}

/// Brings a graph's deferred constants into memory for good.
pub(crate) fn keep_constants(graph: &Subgraph) -> Result<(), LoadError> {
    let mut constants = graph.tensors.iter().flat_map(|tensor| &tensor.constant);
    constants.try_for_each(|constant| constant.keep().map(drop))
}

pub(crate) struct Compiled {
    /// In an order in which they can run.
    pub(crate) partitions: Vec<Partition>,
    /// For each node, the reasons of the backends before its own.
    pub(crate) refusals: Vec<Vec<Refusal>>,
}

/// Compiles the whole graph, or lists the nodes that no backend takes. With `is_resizable`, the programs may be resized.
pub(crate) fn compile(
    graph: &Subgraph,
    backends: &Backends,
    is_resizable: bool,
) -> Result<Compiled, Vec<UnsupportedNode>> {
    let cutter = Cutter::new(graph);
    let mut assignment = Assignment::new(graph, backends);
    'attempt: loop {
        let mut partitions = Vec::new();
        for (backend, nodes) in assignment.groups()? {
            let device = &backends.devices[backend];
            let view = Arc::new(cutter.cut(nodes));
            match device.compile(&view.subgraph, is_resizable) {
                Ok(program) => partitions.push(Partition { program, view }),
                Err(reason) => {
                    tracing::warn!(
                        "{} accepted {} nodes but could not compile them: {reason}",
                        device.id(),
                        view.nodes.len()
                    );
                    assignment.withdraw(&view.nodes, &format!("it failed to compile: {reason}"));
                    continue 'attempt;
                }
            }
        }
        return Ok(Compiled {
            partitions,
            refusals: assignment.refusals,
        });
    }
}
