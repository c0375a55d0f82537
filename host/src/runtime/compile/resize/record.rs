//! Records what the compilation of a stage learns from sizes and from the data of constants.

use std::collections::BTreeSet;
use std::sync::Arc;

use armnn_plugin_api::ops::EncodedOp;
use armnn_plugin_api::{Constant, DataType, GraphTensor, Node, Shape, Subgraph, TensorId};
use foldhash::{HashMap, HashSet};

use super::renaming::{Mentions, Symbol};
use crate::GraphBuilder;
use crate::backend::Device;
use crate::graph::{ConstantKey, Provenance};
use crate::optimize::{Inequality, Premise};

/// One thing that the compilation worked out. It can be worked out again on its own, for other sizes.
pub(super) enum Fact {
    /// A step gave these nodes.
    Lowered(Box<Lowered>),
    /// The one node of this graph gave these constants.
    Folded(Subgraph),
    /// The optimizer found that this holds, or does not.
    Compared(Inequality, bool),
    /// The one node of this graph is valid, and these backends declined it.
    Assigned(Subgraph, Vec<Arc<Device>>),
}

/// The lowering of a step, with all that it saw of the graph before it.
pub(super) struct Lowered {
    /// The step's position in its model.
    pub(super) step: usize,
    /// The earlier tensors and nodes that it saw, and then those that it added. Of the earlier constants, only those that it
    /// read have their data.
    pub(super) graph: Subgraph,
    /// One for each earlier tensor.
    pub(super) provenances: Vec<Provenance>,
    pub(super) earlier_nodes: usize,
    pub(super) inputs: Vec<Option<TensorId>>,
    /// `None` if it needed data, and so ended the stage.
    pub(super) outputs: Option<Vec<TensorId>>,
    /// The earlier tensors whose data it asked of the run, with the answers.
    pub(super) pins: Vec<(TensorId, Option<Constant>)>,
    /// The earlier tensors whose producers it asked for.
    pub(super) looked_behind: Vec<TensorId>,
}

/// The facts of a compilation, in the order in which they were found, each once.
pub(super) struct Record {
    pub(super) facts: Vec<Fact>,
    /// Position 0 is that of the values from which the stage starts. The facts follow.
    pub(super) mentions: Mentions,
    /// What must stay as it is.
    pub(super) fixed: HashSet<Symbol>,
}

#[derive(Default)]
pub(in crate::runtime::compile) struct Recorder {
    facts: Vec<Fact>,
    fixed: HashSet<Symbol>,
    /// The position of a fact with each gist.
    gists: HashMap<Gist, usize>,
    compared: HashSet<Inequality>,
    step: Option<OpenStep>,
    /// Whether a lowering has used a tensor that it was not shown.
    is_incomplete: bool,
}

/// What the step that is being lowered has seen so far.
#[derive(Default)]
struct OpenStep {
    first_tensor: usize,
    first_node: usize,
    read: BTreeSet<TensorId>,
    pins: Vec<(TensorId, Option<Constant>)>,
    looked_behind: BTreeSet<TensorId>,
}

/// All that decides a fact, apart from how its tensors are quantized. The layers of a network mostly repeat each other's.
#[derive(PartialEq, Eq, Hash)]
struct Gist {
    subject: Subject,
    inputs: Vec<Option<TensorId>>,
    tensors: Vec<(DataType, Shape, Option<ConstantKey>)>,
}

#[derive(PartialEq, Eq, Hash)]
enum Subject {
    Lowered {
        likeness: usize,
        provenances: Vec<Provenance>,
        looked_behind: Vec<TensorId>,
        producers: Vec<Producer>,
    },
    Folded(EncodedOp),
    Assigned(EncodedOp),
}

/// An earlier node that a lowering saw.
#[derive(PartialEq, Eq, Hash)]
struct Producer {
    op: EncodedOp,
    inputs: Vec<Option<TensorId>>,
    outputs: Vec<TensorId>,
}

impl Recorder {
    /// Notes a constant that the model itself holds.
    pub(in crate::runtime::compile) fn fix(&mut self, literal: &GraphTensor) {
        self.fixed.extend(Symbol::in_tensor(literal));
    }

    pub(in crate::runtime::compile) fn rely_on(&mut self, premise: Premise) {
        match premise {
            Premise::Size(size) => self.fixed.extend([Symbol::Size(size)]),
            Premise::Data(data) => self.fixed.extend([Symbol::data(&data)]),
            Premise::Comparison(inequality, holds) => {
                if !self.compared.contains(&inequality) {
                    self.compared.insert(inequality.clone());
                    self.facts.push(Fact::Compared(inequality, holds));
                }
            }
        }
    }

    /// `graph` is all that earlier steps have added.
    pub(in crate::runtime::compile) fn begin_step(&mut self, graph: &Subgraph) {
        self.step = Some(OpenStep {
            first_tensor: graph.tensors.len(),
            first_node: graph.nodes.len(),
            ..OpenStep::default()
        });
    }

    /// Notes that the step reads the data of a static tensor.
    pub(in crate::runtime::compile) fn read(&mut self, id: TensorId) {
        if let Some(step) = self.step_after(id) {
            step.read.insert(id);
        }
    }

    pub(in crate::runtime::compile) fn pinned(&mut self, id: TensorId, data: Option<&Constant>) {
        if let Some(step) = self.step_after(id) {
            step.pins.push((id, data.cloned()));
        }
    }

    pub(in crate::runtime::compile) fn looked_behind(&mut self, id: TensorId) {
        if let Some(step) = self.step_after(id) {
            step.looked_behind.insert(id);
        }
    }

    /// The open step, if the tensor is an earlier one's.
    fn step_after(&mut self, id: TensorId) -> Option<&mut OpenStep> {
        (self.step.as_mut()).filter(|step| id.index() < step.first_tensor)
    }

    /// Notes that the node at a position has been computed.
    pub(in crate::runtime::compile) fn folded(&mut self, graph: &Subgraph, position: usize) {
        let node = &graph.nodes[position];
        if (self.step.as_ref()).is_some_and(|step| position >= step.first_node) {
            // Lowering the step again computes it again.
            return node.present_inputs().for_each(|input| self.read(input));
        }
        let excerpt = one_node(graph, position);
        let subject = Subject::Folded(node.op.encode());
        if self.is_new(subject, &excerpt.nodes[0].inputs, &excerpt) {
            self.facts.push(Fact::Folded(excerpt));
        }
    }

    /// `outputs` are absent if the lowering failed.
    pub(in crate::runtime::compile) fn end_step(
        &mut self,
        builder: &GraphBuilder,
        position: usize,
        likeness: Option<usize>,
        inputs: &[Option<TensorId>],
        outputs: Option<&[TensorId]>,
    ) {
        let step = self.step.take();
        let Some(lowered) = step.and_then(|own| own.close(builder, position, inputs, outputs))
        else {
            self.is_incomplete = true;
            return;
        };
        let producers = lowered.graph.nodes[..lowered.earlier_nodes].iter();
        let producers = producers.map(|node| Producer {
            op: node.op.encode(),
            inputs: node.inputs.clone(),
            outputs: node.outputs.clone(),
        });
        let subject = likeness
            .filter(|_| lowered.pins.is_empty())
            .map(|likeness| Subject::Lowered {
                likeness,
                provenances: lowered.provenances.clone(),
                looked_behind: lowered.looked_behind.clone(),
                producers: producers.collect(),
            });
        if subject.is_none_or(|subject| self.is_new(subject, &lowered.inputs, &lowered.graph)) {
            self.facts.push(Fact::Lowered(Box::new(lowered)));
        }
    }

    /// Notes the node at a position of the optimized graph, and the backends that it was offered to in vain.
    pub(super) fn assigned(
        &mut self,
        graph: &Subgraph,
        position: usize,
        declined: Vec<Arc<Device>>,
    ) {
        let mut excerpt = one_node(graph, position);
        if declined.is_empty() {
            (excerpt.tensors.iter_mut()).for_each(|tensor| tensor.constant = None);
            let subject = Subject::Assigned(excerpt.nodes[0].op.encode());
            if !self.is_new(subject, &excerpt.nodes[0].inputs, &excerpt) {
                return;
            }
        }
        self.facts.push(Fact::Assigned(excerpt, declined));
    }

    /// `start` has the values from which the stage starts.
    pub(super) fn finish(mut self, start: impl Iterator<Item = Symbol>) -> Option<Record> {
        let mut mentions = Mentions::default();
        mentions.add(0, start);
        for (position, fact) in (1..).zip(&self.facts) {
            mentions.add(
                position,
                fact.graph().into_iter().flat_map(Symbol::in_graph),
            );
            match fact {
                Fact::Lowered(lowered) => {
                    let pinned = lowered.pins.iter().flat_map(|(_, data)| data);
                    mentions.add(position, pinned.map(Symbol::data));
                }
                Fact::Compared(inequality, _) => {
                    let terms = inequality.left.iter().chain(&inequality.right);
                    mentions.add(
                        position,
                        terms.flat_map(|term| Symbol::in_shape(&term.shape)),
                    );
                }
                Fact::Folded(_) | Fact::Assigned(..) => {}
            }
        }
        self.fixed.extend([Symbol::Size(0), Symbol::Size(1)]);
        (!self.is_incomplete).then_some(Record {
            facts: self.facts,
            mentions,
            fixed: self.fixed,
        })
    }

    /// Whether no fact is like this one, which the caller then adds.
    fn is_new(&mut self, subject: Subject, inputs: &[Option<TensorId>], graph: &Subgraph) -> bool {
        let outline = |tensor: &GraphTensor| {
            let key = tensor.constant.as_ref().map(ConstantKey::of);
            (tensor.info.data_type(), tensor.info.shape, key)
        };
        let gist = Gist {
            subject,
            inputs: inputs.to_vec(),
            tensors: graph.tensors.iter().map(outline).collect(),
        };
        let next = self.facts.len();
        let position = self.gists.entry(gist).or_insert(next);
        let earlier = self.facts.get(*position).and_then(Fact::graph);
        let is_known = earlier.is_some_and(|earlier| {
            (earlier.tensors.iter().zip(&graph.tensors)).all(|(a, b)| a.info == b.info)
        });
        if !is_known {
            *position = next;
        }
        !is_known
    }
}

impl Fact {
    fn graph(&self) -> Option<&Subgraph> {
        match self {
            Self::Lowered(lowered) => Some(&lowered.graph),
            Self::Folded(graph) | Self::Assigned(graph, _) => Some(graph),
            Self::Compared(..) => None,
        }
    }
}

/// Names do not matter to a fact, and would be copied each time that it is renamed.
fn one_node(graph: &Subgraph, position: usize) -> Subgraph {
    let mut excerpt = graph.excerpt([position]).graph;
    excerpt.nodes[0].name = String::new();
    excerpt
}

impl OpenStep {
    /// `None` if the step used a tensor that it was not shown.
    fn close(
        self,
        builder: &GraphBuilder,
        step: usize,
        inputs: &[Option<TensorId>],
        outputs: Option<&[TensorId]>,
    ) -> Option<Lowered> {
        let whole = builder.data();
        let producers = self.looked_behind.iter();
        let earlier_nodes: BTreeSet<_> = producers
            .filter_map(|&id| builder.producer_position(id))
            .collect();
        let mut earlier: Vec<_> = inputs.iter().flatten().copied().collect();
        for node in earlier_nodes.iter().map(|&position| &whole.nodes[position]) {
            earlier.extend(node.present_inputs().chain(node.outputs.iter().copied()));
        }
        earlier.sort_unstable();
        earlier.dedup();
        let local = |id: &TensorId| {
            let position = match id.index().checked_sub(self.first_tensor) {
                Some(own) => earlier.len() + own,
                None => earlier.binary_search(id).ok()?,
            };
            Some(TensorId(position as u32))
        };
        let all_local = |ids: &[TensorId]| ids.iter().map(local).collect::<Option<Vec<_>>>();
        let local_inputs = |ids: &[Option<TensorId>]| {
            let local =
                |id: &Option<TensorId>| id.as_ref().map_or(Some(None), |id| local(id).map(Some));
            ids.iter().map(local).collect::<Option<Vec<_>>>()
        };
        let local_node = |node: &Node| {
            Some(Node {
                name: String::new(),
                op: node.op.clone(),
                inputs: local_inputs(&node.inputs)?,
                outputs: all_local(&node.outputs)?,
            })
        };

        let as_seen = |&id: &TensorId| GraphTensor {
            info: whole[id].info.clone(),
            constant: (whole[id].constant.clone()).filter(|_| self.read.contains(&id)),
        };
        let own_tensors = whole.tensors[self.first_tensor..].iter().cloned();
        let nodes = earlier_nodes.iter().map(|&position| &whole.nodes[position]);
        let nodes = nodes.chain(&whole.nodes[self.first_node..]);
        let provenance = |&id: &TensorId| match builder.is_static(id) {
            true => Provenance::Withheld,
            false => Provenance::Variable,
        };
        let pins = self.pins.iter();
        Some(Lowered {
            step,
            graph: Subgraph {
                tensors: earlier.iter().map(as_seen).chain(own_tensors).collect(),
                nodes: nodes.map(local_node).collect::<Option<_>>()?,
                ..Subgraph::default()
            },
            provenances: earlier.iter().map(provenance).collect(),
            earlier_nodes: earlier_nodes.len(),
            inputs: local_inputs(inputs)?,
            outputs: outputs.map_or(Some(None), |ids| all_local(ids).map(Some))?,
            pins: (pins.map(|(id, data)| Some((local(id)?, data.clone()))))
                .collect::<Option<_>>()?,
            looked_behind: (self.looked_behind.iter().map(local)).collect::<Option<_>>()?,
        })
    }
}
