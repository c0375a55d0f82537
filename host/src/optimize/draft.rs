//! The draft: the new graph that a sweep builds, by copying nodes from the old graph and from
//! patches.

use std::cell::OnceCell;

use armnn_plugin_api::ops::EncodedOp;
use armnn_plugin_api::{Op, Shape, TensorId};
use foldhash::{HashMap, HashMapExt};

use super::{Premises, Proposal, Site, measure};
use crate::graph::ConstantKey;
use crate::partition::Pins;
use crate::{Graph, GraphBuilder, Result};

/// A graph that is being copied into the draft: the one that the sweep began with, or a patch.
struct Source {
    graph: Graph,
    uses: Vec<usize>,
    /// The positions of the nodes that read each tensor. They are computed on demand, since few
    /// graphs need them.
    readers: OnceCell<Vec<Vec<usize>>>,
    /// How many of its nodes have been copied.
    copied: usize,
    /// For each of its tensors, the corresponding tensor of the draft.
    copies: Vec<Option<TensorId>>,
}

pub(super) struct Draft<'a> {
    /// A stack. The old graph is at the bottom, and each source above is a patch for the node that
    /// was last copied from the source below.
    sources: Vec<Source>,
    builder: GraphBuilder,
    producers: Vec<Option<usize>>,
    depths: Vec<usize>,
    /// How often each tensor is read, counting the nodes that are still to be copied and not those that were dropped.
    uses: Vec<usize>,
    constants: HashMap<(ConstantKey, Shape), TensorId>,
    /// The positions of the nodes that were kept and are still in use, by operator and inputs.
    nodes: HashMap<(EncodedOp, Vec<Option<TensorId>>), usize>,
    pins: &'a Pins,
    pub(super) premises: Premises<'a>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(graph: Graph, pins: &'a Pins, premises: Premises<'a>) -> Result<Self> {
        let mut draft = Self {
            sources: Vec::new(),
            builder: GraphBuilder::with_room_for(graph.data()),
            producers: Vec::new(),
            depths: Vec::new(),
            uses: Vec::new(),
            constants: HashMap::default(),
            nodes: HashMap::with_capacity(graph.nodes().len()),
            pins,
            premises,
        };
        let inputs = graph
            .inputs()
            .iter()
            .map(|&input| draft.builder.input(graph.tensor(input).info.clone()));
        let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
        draft.record_tensors(None, 0);
        draft.open(graph, &inputs);
        Ok(draft)
    }

    /// Adds the next node, and gives its position. The caller then keeps or replaces it.
    pub(super) fn copy_next(&mut self) -> Result<Option<usize>> {
        while self.source().copied == self.source().graph.nodes().len() {
            if self.sources.len() == 1 {
                return Ok(None);
            }
            let outputs = self.close()?;
            self.define_last_outputs(&outputs);
            // The patch held one use of each of its outputs, which is no longer needed.
            self.release(outputs);
        }
        let position = self.source().copied;
        let inputs = self.source().graph.data().nodes[position].inputs.clone();
        let inputs = inputs
            .into_iter()
            .map(|input| input.map(|id| self.tensor(id)).transpose());
        let inputs = inputs.collect::<Result<_>>()?;

        let source = self
            .sources
            .last_mut()
            .expect("only `finish` closes the first source");
        source.copied += 1;
        self.builder
            .copy_node(source.graph.data().node(position), inputs)?;
        let index = self.builder.data().nodes.len() - 1;
        self.record_tensors(
            Some(index),
            measure::depth(self.builder.data().node(index), &self.depths),
        );
        Ok(Some(index))
    }

    pub(super) fn keep(&mut self, index: usize) {
        let node = &self.builder.data().nodes[index];
        self.nodes
            .insert((node.op.encode(), node.inputs.clone()), index);
        self.define_last_outputs(&node.outputs.clone());
    }

    /// Drops the node that was just copied. The nodes of the patch are copied next.
    pub(super) fn replace(&mut self, index: usize, proposal: Proposal) {
        self.open(proposal.graph, &proposal.taps);
        self.release(self.builder.data().nodes[index].present_inputs().collect());
    }

    pub(super) fn finish(mut self) -> Result<Graph> {
        let outputs = self.close()?;
        let mut graph = self.builder.finish(outputs)?;
        graph.prune();
        Ok(graph)
    }

    pub(super) fn site(&self, index: usize) -> Site<'_> {
        Site::new(self, index)
    }

    pub(super) fn builder(&self) -> &GraphBuilder {
        &self.builder
    }

    pub(super) fn producer(&self, id: TensorId) -> Option<Site<'_>> {
        Some(self.site(self.producers[id.index()]?))
    }

    pub(super) fn depths(&self) -> &[usize] {
        &self.depths
    }

    pub(super) fn uses(&self, id: TensorId) -> usize {
        self.uses[id.index()]
    }

    pub(super) fn is_pinned(&self, name: &str) -> bool {
        !self.pins.is_empty() && self.pins.contains_key(name)
    }

    /// Finds a kept node with this operator and these inputs.
    pub(super) fn find(&self, op: &Op, inputs: &[Option<TensorId>]) -> Option<Site<'_>> {
        Some(self.site(*self.nodes.get(&(op.encode(), inputs.to_vec()))?))
    }

    /// Whether every reader of one input of the last copied node passes `test`. Inside a patch the
    /// readers are not all known, so the answer there is false.
    pub(super) fn all_source_readers(&self, port: usize, test: impl Fn(&Op) -> bool) -> bool {
        let [source] = &self.sources[..] else {
            return false;
        };
        let graph = source.graph.data();
        let readers = source.readers.get_or_init(|| graph.readers());
        graph.nodes[source.copied - 1].inputs[port].is_some_and(|id| {
            let own = &readers[id.index()];
            let are_all =
                source.copies[id.index()].is_some_and(|copy| self.uses(copy) == own.len());
            are_all && own.iter().all(|&node| test(&graph.nodes[node].op))
        })
    }

    fn source(&self) -> &Source {
        &self.sources[self.sources.len() - 1]
    }

    /// Starts to copy a graph, with tensors of the draft as its inputs.
    fn open(&mut self, graph: Graph, inputs: &[TensorId]) {
        let own_inputs = graph.inputs().to_vec();
        let uses = graph.data().use_counts();
        let copies = vec![None; uses.len()];
        self.sources.push(Source {
            graph,
            uses,
            readers: OnceCell::new(),
            copied: 0,
            copies,
        });
        self.define(&own_inputs, inputs);
    }

    /// Ends the current source, and gives the draft's tensors for its outputs.
    fn close(&mut self) -> Result<Vec<TensorId>> {
        let outputs = self.source().graph.outputs().to_vec();
        let outputs = outputs
            .into_iter()
            .map(|output| self.tensor(output))
            .collect();
        self.sources.pop();
        outputs
    }

    /// Maps the current source's tensors `old` to the draft's tensors `new`.
    fn define(&mut self, old: &[TensorId], new: &[TensorId]) {
        let source = self
            .sources
            .last_mut()
            .expect("only `finish` closes the first source");
        for (old, &new) in old.iter().zip(new) {
            source.copies[old.index()] = Some(new);
            self.uses[new.index()] += source.uses[old.index()];
        }
    }

    /// Maps the outputs of the node that was last copied from the current source to `new`.
    fn define_last_outputs(&mut self, new: &[TensorId]) {
        let source = self.source();
        self.define(
            &source.graph.data().nodes[source.copied - 1].outputs.clone(),
            new,
        );
    }

    /// Decrements each tensor's use count, and drops the nodes that become dead.
    fn release(&mut self, mut tensors: Vec<TensorId>) {
        while let Some(id) = tensors.pop() {
            self.uses[id.index()] -= 1;
            let Some(index) = self.producers[id.index()] else {
                continue;
            };
            let node = &self.builder.data().nodes[index];
            if node
                .outputs
                .iter()
                .all(|output| self.uses[output.index()] == 0)
            {
                let key = (node.op.encode(), node.inputs.clone());
                if self.nodes.get(&key) == Some(&index) {
                    self.nodes.remove(&key);
                }
                tensors.extend(node.present_inputs());
            }
        }
    }

    /// The draft's tensor for a tensor of the current source. A constant is copied when it is first
    /// read, and equal constants are merged.
    fn tensor(&mut self, id: TensorId) -> Result<TensorId> {
        if let Some(copy) = self.source().copies[id.index()] {
            return Ok(copy);
        }
        let tensor = self.source().graph.tensor(id).clone();
        let data = tensor
            .constant
            .expect("all but constants are written before they are read");
        let key = (ConstantKey::of(&data), tensor.info.shape);
        let copy = match self.constants.get(&key) {
            Some(&known) if *self.builder.info(known) == tensor.info => known,
            _ => self.builder.constant(tensor.info, data)?,
        };
        self.constants.insert(key, copy);
        self.record_tensors(None, 0);
        self.define(&[id], &[copy]);
        Ok(copy)
    }

    /// Records the tensors that were added since the last call.
    fn record_tensors(&mut self, producer: Option<usize>, depth: usize) {
        let count = self.builder.data().tensors.len();
        self.producers.resize(count, producer);
        self.depths.resize(count, depth);
        self.uses.resize(count, 0);
    }
}
