//! The graph that a sweep is building, and how passes look back through it.

use std::cell::OnceCell;
use std::collections::HashMap;

use armnn_plugin_api::ops::EncodedOp;
use armnn_plugin_api::{Constant, ConstantId, Node, NodeRef, Op, Shape, TensorId, TensorInfo};

use super::Evaluate;
use crate::{Graph, GraphBuilder, Result, TensorView};

/// Constants up to this size are told apart by their bytes, since each lowering makes its own.
const SMALL_CONSTANT: usize = 1 << 10;

#[derive(PartialEq, Eq, Hash)]
enum ConstantKey {
    Bytes(Vec<u8>),
    Id(ConstantId),
}

pub(super) struct Draft<'a> {
    source: &'a Graph,
    source_uses: Vec<usize>,
    /// The positions of the nodes that read each tensor of the source. Few graphs need them.
    source_readers: OnceCell<Vec<Vec<usize>>>,
    /// How many nodes of the source have been copied.
    copied: usize,
    /// What stands for each tensor of the source.
    copies: Vec<Option<TensorId>>,
    builder: GraphBuilder,
    producers: Vec<Option<usize>>,
    /// How often each tensor is read, at most: nodes that were replaced in this sweep still count.
    uses: Vec<usize>,
    constants: HashMap<(ConstantKey, Shape), TensorId>,
    nodes: HashMap<(EncodedOp, Vec<Option<TensorId>>), usize>,
    evaluate: Evaluate<'a>,
    pins: &'a HashMap<String, usize>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(source: &'a Graph, evaluate: Evaluate<'a>, pins: &'a HashMap<String, usize>) -> Result<Self> {
        let (source_readers, copied, builder, producers, uses, constants, nodes) = Default::default();
        let (source_uses, copies) = (source.data().use_counts(), vec![None; source.data().tensors.len()]);
        let mut draft = Self {
            source,
            source_uses,
            source_readers,
            copied,
            copies,
            builder,
            producers,
            uses,
            constants,
            nodes,
            evaluate,
            pins,
        };
        for &input in source.inputs() {
            let copy = draft.builder.input(source.tensor(input).info.clone())?;
            draft.replace(&[input], &[copy]);
        }
        Ok(draft)
    }

    /// Adds the next node of the source, and gives its position.
    pub(super) fn copy(&mut self, node: NodeRef<'_>) -> Result<usize> {
        let inputs = node.node().inputs.iter().map(|input| input.map(|id| self.tensor(id)).transpose());
        let inputs = inputs.collect::<Result<_>>()?;
        self.builder.copy_node(node, inputs)?;
        self.copied += 1;
        self.catch_up();
        Ok(self.builder.data().nodes.len() - 1)
    }

    /// The outputs of a node that stays.
    pub(super) fn keep(&mut self, index: usize) -> Vec<TensorId> {
        let node = &self.builder.data().nodes[index];
        self.nodes.insert((node.op.encode(), node.inputs.clone()), index);
        node.outputs.clone()
    }

    /// Adds a patch that reads `taps`, and gives its outputs.
    pub(super) fn apply(&mut self, patch: &Graph, taps: &[TensorId]) -> Result<Vec<TensorId>> {
        let first = self.builder.data().nodes.len();
        let outputs = self.builder.inline(patch, taps)?;
        self.catch_up();
        for input in self.builder.data().nodes[first..].iter().flat_map(Node::present_inputs) {
            self.uses[input.index()] += 1;
        }
        Ok(outputs)
    }

    /// Makes `new` stand for the source's tensors `old`.
    pub(super) fn replace(&mut self, old: &[TensorId], new: &[TensorId]) {
        self.catch_up();
        for (old, &new) in old.iter().zip(new) {
            self.copies[old.index()] = Some(new);
            self.uses[new.index()] += self.source_uses[old.index()];
        }
    }

    pub(super) fn finish(mut self) -> Result<Graph> {
        let outputs = self.source.outputs().iter().map(|&output| self.tensor(output)).collect::<Result<Vec<_>>>()?;
        let mut graph = self.builder.finish(outputs)?;
        graph.prune();
        Ok(graph)
    }

    pub(super) fn site(&self, index: usize) -> Site<'_> {
        Site { draft: self, index }
    }

    /// What stands for a tensor of the source. Constants are copied when they are first read, and equal ones merge.
    fn tensor(&mut self, id: TensorId) -> Result<TensorId> {
        if let Some(copy) = self.copies[id.index()] {
            return Ok(copy);
        }
        let tensor = self.source.tensor(id);
        let data = tensor.constant.clone().expect("all but constants are written before they are read");
        let small = data.bytes().len() <= SMALL_CONSTANT;
        let key = (
            if small { ConstantKey::Bytes(data.bytes().into()) } else { ConstantKey::Id(data.id()) },
            tensor.info.shape,
        );
        let copy = match self.constants.get(&key) {
            Some(&known) if *self.builder.info(known) == tensor.info => known,
            _ => self.builder.constant(tensor.info.clone(), data)?,
        };
        self.constants.insert(key, copy);
        self.replace(&[id], &[copy]);
        Ok(copy)
    }

    /// Records the tensors that were added since the last call.
    fn catch_up(&mut self) {
        let (graph, known) = (self.builder.data(), self.producers.len());
        self.producers.resize(graph.tensors.len(), None);
        self.uses.resize(graph.tensors.len(), 0);
        let recent = graph
            .nodes
            .iter()
            .enumerate()
            .rev()
            .take_while(|(_, node)| node.outputs.iter().any(|id| id.index() >= known));
        for (index, node) in recent {
            node.outputs.iter().for_each(|output| self.producers[output.index()] = Some(index));
        }
    }
}

/// A node of the draft.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    draft: &'a Draft<'a>,
    index: usize,
}

impl<'a> Site<'a> {
    pub(super) fn node(self) -> NodeRef<'a> {
        self.draft.builder.data().node(self.index)
    }

    pub(super) fn op(self) -> &'a Op {
        self.node().op()
    }

    pub(super) fn name(self) -> &'a str {
        &self.node().node().name
    }

    pub(super) fn is_pinned(self) -> bool {
        !self.draft.pins.is_empty() && self.draft.pins.contains_key(self.name())
    }

    pub(super) fn input(self, port: usize) -> Option<Value<'a>> {
        Some(Value { draft: self.draft, id: (*self.node().node().inputs.get(port)?)? })
    }

    /// The inputs that are present.
    pub(super) fn inputs(self) -> impl Iterator<Item = Value<'a>> {
        self.node().node().present_inputs().map(move |id| Value { draft: self.draft, id })
    }

    /// Both orders of the first two inputs.
    pub(super) fn either_way(self) -> impl Iterator<Item = (Value<'a>, Value<'a>)> {
        self.input(0).zip(self.input(1)).into_iter().flat_map(|(a, b)| [(a, b), (b, a)])
    }

    pub(super) fn outputs(self) -> impl Iterator<Item = Value<'a>> {
        self.node().node().outputs.iter().map(move |&id| Value { draft: self.draft, id })
    }

    /// The type and shape of the first output.
    pub(super) fn result(self) -> &'a TensorInfo {
        self.node().output(0)
    }

    /// Whether all that read an input, later nodes too, pass a test. It is only for the node that a pass is shown.
    pub(super) fn all_readers(self, port: usize, test: impl Fn(&Op) -> bool) -> bool {
        let source = self.draft.source.data();
        let readers = self.draft.source_readers.get_or_init(|| source.readers());
        source.nodes[self.draft.copied - 1].inputs[port].is_some_and(|id| {
            let own = &readers[id.index()];
            own.len() == self.draft.source_uses[id.index()] && own.iter().all(|&node| test(&source.nodes[node].op))
        })
    }

    /// An earlier node with the same operator and inputs.
    pub(super) fn twin(self) -> Option<Self> {
        let key = (self.op().encode(), self.node().node().inputs.clone());
        Some(self.draft.site(*self.draft.nodes.get(&key)?))
    }

    /// The outputs, if the inputs are constant and a backend can compute them.
    pub(super) fn evaluate(self) -> Option<Vec<Constant>> {
        self.inputs().all(|input| input.constant().is_some()).then(|| (self.draft.evaluate)(self.node()).ok())?
    }

    /// Whether each output element follows from the input elements at its own place.
    pub(super) fn is_elementwise(self) -> bool {
        use Op::*;
        let per_axis = |info: &TensorInfo| info.quantization().is_some_and(|mapping| mapping.axis().is_some());
        matches!(
            self.op(),
            Unary { .. }
                | Binary { .. }
                | Compare { .. }
                | Select
                | Clamp { .. }
                | Table
                | Cast
                | Quantize { .. }
                | Dequantize
                | Requantize { .. }
        ) && !self.node().inputs().chain(self.node().outputs()).any(per_axis)
    }

    /// The inputs of an elementwise node that line up with its output, which a table does not.
    pub(super) fn operands(self) -> impl Iterator<Item = Value<'a>> {
        self.inputs().take(if *self.op() == Op::Table { 1 } else { usize::MAX })
    }
}

/// A tensor of the draft.
#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    draft: &'a Draft<'a>,
    pub(super) id: TensorId,
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl<'a> Value<'a> {
    pub(super) fn info(self) -> &'a TensorInfo {
        self.draft.builder.info(self.id)
    }

    pub(super) fn shape(self) -> Shape {
        self.info().shape
    }

    /// The node that writes it, unless that is pinned.
    pub(super) fn producer(self) -> Option<Site<'a>> {
        Some(self.draft.site(self.draft.producers[self.id.index()]?)).filter(|site| !site.is_pinned())
    }

    /// As [`producer`](Self::producer), if nothing else reads it.
    pub(super) fn sole_producer(self) -> Option<Site<'a>> {
        self.producer().filter(|_| self.draft.uses[self.id.index()] == 1)
    }

    pub(super) fn constant(self) -> Option<TensorView<'a>> {
        TensorView::from_bytes(self.info().clone(), self.draft.builder.data()[self.id].constant.as_ref()?.bytes()).ok()
    }

    /// Whether an earlier node applies `op` to it.
    pub(super) fn is_read_by(self, op: &Op) -> bool {
        self.draft.nodes.contains_key(&(op.encode(), vec![Some(self.id)]))
    }

    /// Whether it is constant, or will be once folded.
    pub(super) fn is_static(self) -> bool {
        self.draft.builder.is_static(self.id)
    }

    /// The stored value of a constant of one element.
    pub(super) fn scalar(self) -> Option<f64> {
        (self.shape().element_count() == 1).then(|| self.constant())?.map(|data| data.to_f64()[0])
    }
}
