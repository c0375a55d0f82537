//! Assigns nodes by order of preference, and groups them without making a cycle.

use std::collections::BTreeMap;
use std::sync::Arc;

use armnn_plugin_api::Subgraph;
use armnn_plugin_api::abi::MarshalledGraph;

use crate::backend::Device;
use crate::{Refusal, UnsupportedNode};

/// Each node's backend: the first that has not refused it.
pub(crate) struct Assignment<'a> {
    graph: &'a Subgraph,
    marshalled: MarshalledGraph<'a>,
    backends: &'a [Arc<Device>],
    /// For each node, the reasons of the backends before its own.
    refusals: Vec<Vec<String>>,
}

impl<'a> Assignment<'a> {
    pub(crate) fn new(graph: &'a Subgraph, backends: &'a [Arc<Device>]) -> Self {
        let refusals = vec![Vec::new(); graph.nodes.len()];
        let mut assignment = Self { graph, marshalled: MarshalledGraph::new(graph), backends, refusals };
        (0..graph.nodes.len()).for_each(|node| assignment.offer(node));
        assignment
    }

    /// Takes nodes away from their backend, and offers them to the later ones.
    pub(super) fn withdraw(&mut self, nodes: &[usize], reason: &str) {
        for &node in nodes {
            self.refusals[node].push(reason.to_owned());
            self.offer(node);
        }
    }

    /// The nodes that every backend has refused.
    pub(crate) fn unsupported(&self) -> Vec<UnsupportedNode> {
        let refused = self.graph.node_refs().zip(&self.refusals).filter(|(_, r)| r.len() == self.backends.len());
        refused
            .map(|(node, reasons)| UnsupportedNode {
                name: node.node().name.clone(),
                description: node.to_string(),
                refusals: (self.backends.iter().zip(reasons))
                    .map(|(device, reason)| Refusal { backend: Some(device.id().into()), reason: reason.clone() })
                    .collect(),
            })
            .collect()
    }

    /// Each group's backend and nodes, in an order in which the groups can run.
    ///
    /// A node's phase is the most changes of backend on any path to it, and a group is one backend's nodes of one
    /// phase. Every edge between groups leads to a later phase, so there can be no cycle.
    pub(super) fn groups(&self) -> Result<Vec<(usize, Vec<usize>)>, Vec<UnsupportedNode>> {
        let unsupported = self.unsupported();
        if !unsupported.is_empty() {
            return Err(unsupported);
        }
        let mut groups: BTreeMap<(usize, usize), Vec<usize>> = BTreeMap::new();
        let mut producers: Vec<Option<(usize, usize)>> = vec![None; self.graph.tensors.len()];
        for (index, node) in self.graph.nodes.iter().enumerate() {
            let backend = self.refusals[index].len();
            let sources = node.present_inputs().filter_map(|input| producers[input.index()]);
            let phase = sources.map(|(phase, source)| phase + usize::from(source != backend)).max().unwrap_or(0);
            node.outputs.iter().for_each(|output| producers[output.index()] = Some((phase, backend)));
            groups.entry((phase, backend)).or_default().push(index);
        }
        Ok(groups.into_iter().map(|((_, backend), nodes)| (backend, nodes)).collect())
    }

    fn offer(&mut self, node: usize) {
        let refusals = &mut self.refusals[node];
        while let Some(device) = self.backends.get(refusals.len()) {
            let Err(reason) = device.supports(&self.marshalled, node) else { return };
            tracing::debug!("{} declines `{}`: {reason}", device.id(), self.graph.nodes[node].name);
            refusals.push(reason);
        }
    }
}
