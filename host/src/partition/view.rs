//! Cuts some nodes out of a graph as a graph of their own.

use armnn_plugin_api::{Excerpt, Subgraph, TensorId};
use foldhash::HashMap;

/// Some nodes of a graph, and how their boundary connects to the rest.
pub(crate) struct SubgraphView {
    /// The nodes, with only their own tensors.
    pub(crate) subgraph: Subgraph,
    /// The whole graph's position for each of the subgraph's nodes.
    pub(crate) nodes: Vec<usize>,
    /// The whole graph's id for each of the subgraph's inputs.
    pub(crate) inputs: Vec<TensorId>,
    /// The whole graph's id for each of the subgraph's outputs.
    pub(crate) outputs: Vec<TensorId>,
}

/// Makes the views of one graph.
pub(super) struct Cutter<'a> {
    graph: &'a Subgraph,
    use_counts: Vec<usize>,
    /// The first position of each tensor among the graph's inputs and then its outputs.
    boundary: HashMap<TensorId, usize>,
}

impl<'a> Cutter<'a> {
    pub(super) fn new(graph: &'a Subgraph) -> Self {
        let mut boundary = HashMap::default();
        for (position, &id) in graph.inputs.iter().chain(&graph.outputs).enumerate() {
            boundary.entry(id).or_insert(position);
        }
        Self {
            graph,
            use_counts: graph.use_counts(),
            boundary,
        }
    }

    /// `nodes` are increasing positions in the graph.
    pub(super) fn cut(&self, nodes: Vec<usize>) -> SubgraphView {
        let Excerpt {
            graph: mut subgraph,
            sources,
            ..
        } = self.graph.excerpt(nodes.iter().copied());
        let source = |local: &TensorId| sources[local.index()];
        let inner_uses = subgraph.use_counts();
        let written = subgraph.nodes.iter().flat_map(|node| &node.outputs);
        subgraph.outputs = written
            .filter(|local| self.use_counts[source(local).index()] > inner_uses[local.index()])
            .copied()
            .collect();

        // The whole graph's own inputs and outputs come first, and keep their order.
        let position = |local: &TensorId| self.boundary.get(&source(local)).copied();
        let input_count = self.graph.inputs.len();
        subgraph.inputs.sort_by_cached_key(|local| {
            (position(local).filter(|&position| position < input_count)).unwrap_or(usize::MAX)
        });
        (subgraph.outputs).sort_by_cached_key(|local| position(local).unwrap_or(usize::MAX));
        SubgraphView {
            nodes,
            inputs: subgraph.inputs.iter().map(source).collect(),
            outputs: subgraph.outputs.iter().map(source).collect(),
            subgraph,
        }
    }
}
