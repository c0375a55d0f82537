//! Finds the renaming for other sizes, and checks that each recorded fact holds under it.

use std::collections::btree_map::Entry;

use armnn_plugin_api::abi::MarshalledGraph;
use armnn_plugin_api::{Constant, GraphTensor, LoadError, Node, Subgraph, TensorId};
use foldhash::HashSet;

use super::record::{Fact, Lowered, Record};
use super::renaming::{Renaming, Symbol, is_whole, sizes};
use crate::graph::{ConstantKey, is_valid};
use crate::model::{Action, Body, Folder, LowerError, Lowering};
use crate::partition::keep_constants;
use crate::runtime::compile::Compiler;
use crate::{GraphBuilder, Result};

/// Why a template does not serve some sizes.
pub(super) type Mismatch = &'static str;
type Checked = std::result::Result<(), Mismatch>;

fn require(condition: bool, mismatch: Mismatch) -> Checked {
    condition.then_some(()).ok_or(mismatch)
}

/// The renaming that turns the values `recorded` into `given`, if the whole compilation commutes with it.
pub(super) fn find_renaming(
    record: &Record,
    compiler: &Compiler,
    body: &Body,
    recorded: &[GraphTensor],
    given: &[GraphTensor],
) -> std::result::Result<Renaming, Mismatch> {
    let mut replay = Replay {
        record,
        compiler,
        renaming: Renaming::default(),
        position: 0,
        is_affected: vec![false; 1 + record.facts.len()],
    };
    replay.learn_tensors(recorded, given)?;
    replay.check_tensors(recorded, given)?;
    for (position, fact) in (1..).zip(&record.facts) {
        // A fact that mentions nothing which changes holds as it is.
        if replay.is_affected[position] {
            replay.position = position;
            replay.check(fact, body)?;
        }
    }
    replay.check_one_to_one()?;
    Ok(replay.renaming)
}

struct Replay<'a> {
    record: &'a Record,
    compiler: &'a Compiler,
    renaming: Renaming,
    /// That of the fact being checked, as the record's mentions count.
    position: usize,
    is_affected: Vec<bool>,
}

impl Replay<'_> {
    fn check(&mut self, fact: &Fact, body: &Body) -> Checked {
        match fact {
            Fact::Lowered(lowered) => self.lower_again(lowered, body),
            Fact::Folded(graph) => self.fold_again(graph),
            Fact::Compared(inequality, holds) => require(
                inequality.holds(|shape| self.renaming.shape(shape)) == *holds,
                "the optimizer would choose differently",
            ),
            Fact::Assigned(graph, declined) => {
                let graph = self.renaming.graph(graph);
                require(is_valid(graph.node(0)), "a node would be invalid")?;
                if declined.is_empty() {
                    return Ok(());
                }
                require(graph.tensors.iter().all(is_whole), "a constant lacks data")?;
                if !declined.iter().all(|device| device.plugin.loads_constants) {
                    keep_constants(&graph).map_err(|_| "a constant cannot be loaded")?;
                }
                let marshalled = MarshalledGraph::new(&graph);
                require(
                    (declined.iter()).all(|device| device.supports(&marshalled, 0).is_err()),
                    "another backend would take a node",
                )
            }
        }
    }

    fn lower_again(&mut self, lowered: &Lowered, body: &Body) -> Checked {
        let Action::Lower(lower) = &body.steps[lowered.step].action else {
            unreachable!("only lowerings are recorded")
        };
        let old = &lowered.graph;
        let earlier_tensors = lowered.provenances.len();
        let rename_node = |node: &Node| Node {
            op: self.renaming.op(&node.op),
            ..node.clone()
        };
        let mut earlier = Subgraph::default();
        earlier.tensors.reserve(old.tensors.len());
        (earlier.tensors).extend(
            old.tensors[..earlier_tensors]
                .iter()
                .map(|own| self.renaming.tensor(own)),
        );
        (earlier.nodes).extend(old.nodes[..lowered.earlier_nodes].iter().map(rename_node));
        require(
            earlier.tensors.iter().all(is_whole),
            "a constant lacks data",
        )?;

        let limits = &self.compiler.options.limits;
        let mut builder = GraphBuilder::resume(earlier, lowered.provenances.clone(), limits.nodes);
        let mut folder = RecordedFolder {
            lowered,
            renaming: &self.renaming,
            compiler: self.compiler,
            has_strayed: false,
        };
        let result = lower(&mut Lowering {
            builder: &mut builder,
            inputs: &lowered.inputs,
            length: None,
            folder: &mut folder,
            limits,
        });
        let ends_alike = match (&result, &lowered.outputs) {
            (Ok(outputs), Some(recorded)) => outputs == recorded,
            (Err(LowerError::NeedsData), None) => true,
            _ => false,
        };
        require(
            ends_alike && !folder.has_strayed,
            "a step lowers differently",
        )?;

        let new = builder.data();
        let mut computed = new.tensors.iter().skip(earlier_tensors);
        let is_allowed = |tensor: &GraphTensor| {
            tensor.constant.is_some() || tensor.info.byte_size() <= limits.tensor_bytes
        };
        require(computed.all(is_allowed), "a tensor is too large")?;
        // Equal constants that like steps make are merged while they are small, and not otherwise.
        let is_small = |tensor: &GraphTensor| {
            (tensor.constant.as_ref()).map(|data| ConstantKey::of(data).is_small())
        };
        let mut own_pairs = old.tensors.iter().zip(&new.tensors).skip(earlier_tensors);
        let outgrows = |(old, new)| is_small(old) == Some(true) && is_small(new) == Some(false);
        require(!own_pairs.any(outgrows), "a constant has grown large")?;
        self.learn_graph(old, new)
    }

    fn fold_again(&mut self, old: &Subgraph) -> Checked {
        let node = &old.nodes[0];
        let mut new = self.renaming.graph(old);
        for input in node.present_inputs() {
            require(is_whole(&new[input]), "a constant lacks data")?;
            // Each size will need it, as with a table of positions.
            if let Some(data) = new[input]
                .constant
                .as_ref()
                .filter(|&data| old[input].constant.as_ref() == Some(data))
            {
                data.keep().map_err(|_| "a constant cannot be loaded")?;
            }
        }
        require(is_valid(new.node(0)), "a node would be invalid")?;
        let outputs = self.compiler.evaluator.evaluate(&new, 0);
        let outputs = outputs.map_err(|_| "a constant cannot be computed")?;
        for (id, data) in node.outputs.iter().zip(outputs) {
            new.tensors[id.index()].constant = Some(data);
        }
        self.learn_tensors(&old.tensors, &new.tensors)?;
        self.check_tensors(&old.tensors, &new.tensors)
    }

    /// Extends the renaming so that it turns `old` into `new`.
    fn learn_graph(&mut self, old: &Subgraph, new: &Subgraph) -> Checked {
        require(old.nodes.len() == new.nodes.len(), "a step has other nodes")?;
        self.learn_tensors(&old.tensors, &new.tensors)?;
        let pairs = || old.nodes.iter().zip(&new.nodes);
        for (old, new) in pairs().filter(|(old, new)| old.op != new.op) {
            for (from, to) in sizes(&old.op).into_iter().zip(sizes(&new.op)) {
                self.learn_size(from, to)?;
            }
        }
        self.check_tensors(&old.tensors, &new.tensors)?;
        let is_alike = |(old, new): (&Node, &Node)| {
            old.inputs == new.inputs
                && old.outputs == new.outputs
                && self.renaming.op(&old.op).encode() == new.op.encode()
        };
        require(pairs().all(is_alike), "a step has other nodes")
    }

    fn learn_tensors(&mut self, old: &[GraphTensor], new: &[GraphTensor]) -> Checked {
        require(old.len() == new.len(), "a step has other tensors")?;
        for (old, new) in old.iter().zip(new) {
            for (&from, &to) in old.info.shape.iter().zip(new.info.shape.iter()) {
                self.learn_size(from, to)?;
            }
            if let (Some(from), Some(to)) = (&old.constant, &new.constant)
                && from != to
            {
                let key = ConstantKey::of(from);
                if !self.renaming.constants.contains_key(&key) {
                    self.renaming.constants.insert(key.clone(), to.clone());
                    self.change(&Symbol::Data(key))?;
                }
            }
        }
        Ok(())
    }

    fn learn_size(&mut self, from: usize, to: usize) -> Checked {
        match self.renaming.sizes.entry(from) {
            Entry::Vacant(entry) if from != to => entry.insert(to),
            _ => return Ok(()),
        };
        self.change(&Symbol::Size(from))
    }

    /// Marks the facts that mention a symbol which has turned out to change. No earlier fact may have relied on it.
    fn change(&mut self, symbol: &Symbol) -> Checked {
        let mut positions = self.record.mentions.of(symbol).peekable();
        let is_first = positions.peek() == Some(&self.position);
        require(
            is_first && !self.record.fixed.contains(symbol),
            "something changes that was equal to something that does not",
        )?;
        positions.for_each(|position| self.is_affected[position] = true);
        Ok(())
    }

    fn check_tensors(&self, old: &[GraphTensor], new: &[GraphTensor]) -> Checked {
        let is_same_data = |from: &Constant, to: &Constant| match self
            .renaming
            .constants
            .get(&ConstantKey::of(from))
        {
            Some(image) => ConstantKey::of(image) == ConstantKey::of(to),
            None => from == to,
        };
        let is_alike = |(old, new): (&GraphTensor, &GraphTensor)| {
            old.info.element == new.info.element
                && self.renaming.shape(old.info.shape) == new.info.shape
                && match (&old.constant, &new.constant) {
                    (Some(from), Some(to)) => is_same_data(from, to),
                    (from, to) => from.is_none() && to.is_none(),
                }
        };
        require(
            old.iter().zip(new).all(is_alike),
            "things differ that were equal",
        )
    }

    /// The passes compare sizes and constants for equality without saying so, and must get the same answers.
    #[allow(clippy::mutable_key_type)] // A key holds only constants that are in memory, and those never change.
    fn check_one_to_one(&self) -> Checked {
        let Record {
            mentions, fixed, ..
        } = self.record;
        let mut images = HashSet::default();
        let is_free = |image: Symbol| {
            let was_there = fixed.contains(&image) || mentions.of(&image).next().is_some();
            (!was_there || self.renaming.changes(&image)) && images.insert(image)
        };
        require(
            self.renaming.images().all(is_free),
            "things are equal that differed",
        )
    }
}

/// Gives a lowering what it was given when it was recorded, renamed, and notes if it asks for anything else.
struct RecordedFolder<'a> {
    lowered: &'a Lowered,
    renaming: &'a Renaming,
    compiler: &'a Compiler,
    has_strayed: bool,
}

impl RecordedFolder<'_> {
    fn is_earlier(&self, id: TensorId) -> bool {
        id.index() < self.lowered.provenances.len()
    }
}

impl Folder for RecordedFolder<'_> {
    fn fold(&mut self, builder: &mut GraphBuilder, id: TensorId) -> Result<Constant> {
        let folded = match builder.is_withheld(id) {
            true => Err(LoadError::new("the data was not recorded").into()),
            false => self.compiler.evaluator.fold(builder, id, |_, _| {}),
        };
        self.has_strayed |= folded.is_err();
        folded
    }

    fn pin(&mut self, id: TensorId) -> Result<Option<Constant>> {
        let recorded = self.lowered.pins.iter().find(|(own, _)| *own == id);
        self.has_strayed |= recorded.is_none() && self.is_earlier(id);
        let data = recorded.and_then(|(_, data)| data.as_ref());
        Ok(data.map(|data| self.renaming.constant(data).clone()))
    }

    fn look_behind(&mut self, id: TensorId) {
        self.has_strayed |= self.is_earlier(id) && !self.lowered.looked_behind.contains(&id);
    }
}
