//! Groups a graph's nodes into [`Step`]s.
//!
//! Each node starts as a step of its own. A rule then looks at one step, and either merges some
//! neighbours into it or gives `None` and changes nothing. Each rule has a file, and a place in
//! [`PHASES`].

mod activation;
mod chain;
mod clamp;
mod concat;
mod gate;
mod matmul_pair;
mod producer;
mod residual;
mod table;

use armnn_plugin_api::sdk::Result;
use armnn_plugin_api::{NodeRef, Subgraph, TensorId};

use super::{ConvProblem, ConvStep, PlainProduct, Step, is_conv};
use crate::config::Config;

/// Given the slot of a step, it gives the slot of the merged one.
type Rule = fn(&mut Steps<'_>, usize) -> Option<usize>;

/// Each phase goes through the steps in order, and applies its rules to each until none matches. So
/// a convolution takes the nodes after it before they can join a chain.
const PHASES: &[&[Rule]] = &[
    &[table::fuse, clamp::fuse, residual::fuse, activation::fuse],
    &[chain::start, chain::extend],
    &[gate::fuse],
    &[producer::fuse, concat::fuse],
    &[matmul_pair::fuse],
];

/// A convolution takes no more nodes after it than make this many.
const MAX_CONV_NODES: usize = 12;

/// The graph's steps, in an order in which they can run.
pub(crate) fn fuse<'a>(graph: &'a Subgraph, config: &'a Config) -> Result<Vec<Step<'a>>> {
    let mut steps = Steps::new(graph, config)?;
    for rules in PHASES {
        for mut slot in 0..graph.nodes.len() {
            while let Some(merged) = rules.iter().find_map(|rule| rule(&mut steps, slot)) {
                slot = merged;
            }
        }
    }
    Ok(steps.slots.into_iter().flatten().collect())
}

/// The steps so far. Each stands in the slot of its last node, where all its inputs are ready. So
/// the step that writes a tensor is in the slot of the node that does.
struct Steps<'a> {
    graph: &'a Subgraph,
    config: &'a Config,
    slots: Vec<Option<Step<'a>>>,
    /// For each tensor, the node that writes it.
    writers: Vec<Option<usize>>,
    /// For each tensor, a node for each time that it is read. A graph's output has none, so that no
    /// rule fuses it away.
    readers: Vec<Vec<usize>>,
}

impl<'a> Steps<'a> {
    fn new(graph: &'a Subgraph, config: &'a Config) -> Result<Self> {
        let mut readers = graph.readers();
        graph
            .outputs
            .iter()
            .for_each(|output| readers[output.index()].clear());
        let mut writers = vec![None; graph.tensors.len()];
        let mut slots = Vec::with_capacity(graph.nodes.len());
        for (index, node) in graph.node_refs().enumerate() {
            node.node()
                .outputs
                .iter()
                .for_each(|output| writers[output.index()] = Some(index));
            slots.push(Some(unfused(node, index as u32)?));
        }
        Ok(Self {
            graph,
            config,
            slots,
            writers,
            readers,
        })
    }

    fn readers(&self, tensor: TensorId) -> &[usize] {
        &self.readers[tensor.index()]
    }

    /// The node that reads a tensor, if that is read just once.
    fn sole_reader(&self, tensor: TensorId) -> Option<usize> {
        let &[reader] = self.readers(tensor) else {
            return None;
        };
        Some(reader)
    }

    /// The slot of the step that writes a tensor, if that is read just once.
    fn sole_writer(&self, tensor: TensorId) -> Option<usize> {
        self.sole_reader(tensor).and(self.writers[tensor.index()])
    }

    /// The node in a slot, if nothing has been fused with it.
    fn lone_node(&self, slot: usize) -> Option<NodeRef<'a>> {
        matches!(self.slots[slot], Some(Step::Node(_))).then(|| self.graph.node(slot))
    }

    fn conv(&self, slot: usize) -> Option<&ConvStep<'a>> {
        match &self.slots[slot] {
            Some(Step::Conv(conv)) => Some(conv),
            _ => None,
        }
    }

    /// The float convolution in a slot, if it can take more nodes after it.
    fn open_float_conv(&self, slot: usize) -> Option<&ConvStep<'a>> {
        self.conv(slot)
            .filter(|conv| conv.problem.is_float() && conv.nodes.len() < MAX_CONV_NODES)
    }

    fn chain_nodes(&self, slot: usize) -> Option<&[u32]> {
        match &self.slots[slot] {
            Some(Step::Chain(chain)) => Some(&chain.nodes),
            _ => None,
        }
    }

    /// Removes a step that a rule has matched as a convolution.
    fn take_conv(&mut self, slot: usize) -> Box<ConvStep<'a>> {
        match self.slots[slot].take() {
            Some(Step::Conv(conv)) => conv,
            _ => unreachable!("the rule matched a convolution"),
        }
    }

    /// Puts a step in a slot, in place of what was there.
    fn put(&mut self, slot: usize, step: Step<'a>) -> Option<usize> {
        self.slots[slot] = Some(step);
        Some(slot)
    }

    /// Merges some lone nodes, which are in order, into the end of the convolution in `slot`.
    /// `edit` says what they do.
    fn append_to_conv(
        &mut self,
        slot: usize,
        nodes: &[usize],
        edit: impl FnOnce(&mut ConvStep<'a>),
    ) -> Option<usize> {
        let &last = nodes.last()?;
        let mut conv = self.take_conv(slot);
        edit(&mut conv);
        conv.output = self.graph.nodes[last].outputs[0];
        for &node in nodes {
            self.slots[node] = None;
            conv.nodes.push(node as u32);
        }
        self.put(last, Step::Conv(conv))
    }
}

fn unfused(node: NodeRef<'_>, index: u32) -> Result<Step<'_>> {
    if !is_conv(node.op()) || PlainProduct::of(node).is_some() {
        return Ok(Step::Node(index));
    }
    let problem = ConvProblem::new(node)?;
    Ok(Step::Conv(Box::new(ConvStep {
        producer: None,
        input: node.node().inputs[0].expect("a convolution has an input"),
        gate: None,
        clamp: problem.clamp,
        problem,
        residual: None,
        activations: Vec::new(),
        output: node.node().outputs[0],
        nodes: vec![index],
    })))
}
