//! Maps the sizes and the constants of a template to those of another run.

use std::collections::BTreeMap;

use armnn_plugin_api::{Constant, GraphTensor, Op, Shape, Subgraph, TensorInfo};
use foldhash::HashMap;

use crate::graph::ConstantKey;

/// Something that a renaming may change. It stands for all the sizes, or all the constants, that are equal to it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Symbol {
    Size(usize),
    Data(ConstantKey),
}

impl Symbol {
    pub(super) fn data(constant: &Constant) -> Self {
        Self::Data(ConstantKey::of(constant))
    }

    pub(super) fn in_shape(shape: &Shape) -> impl Iterator<Item = Self> {
        shape.iter().copied().map(Self::Size)
    }

    pub(super) fn in_tensor(tensor: &GraphTensor) -> impl Iterator<Item = Self> {
        Self::in_shape(&tensor.info.shape).chain(tensor.constant.as_ref().map(Self::data))
    }

    pub(super) fn in_op(op: &Op) -> impl Iterator<Item = Self> + use<> {
        sizes(op).into_iter().map(Self::Size)
    }

    pub(super) fn in_graph(graph: &Subgraph) -> impl Iterator<Item = Self> {
        let attributes = graph.nodes.iter().flat_map(|node| Self::in_op(&node.op));
        (graph.tensors.iter().flat_map(Self::in_tensor)).chain(attributes)
    }
}

/// Shows the attributes of an operator that may follow the sizes of a run. Any other must stay as it is.
fn for_each_size(op: &mut Op, visit: impl FnMut(&mut usize)) {
    match op {
        Op::Reshape { shape } | Op::Broadcast { shape } => shape.iter_mut().for_each(visit),
        Op::Slice { starts, shape, .. } => starts.iter_mut().chain(&mut **shape).for_each(visit),
        Op::Pad { before, after, .. } => before.iter_mut().chain(after).for_each(visit),
        Op::TransposeConv { size, .. } => size.iter_mut().for_each(visit),
        Op::Resize { height, width, .. } => [height, width].into_iter().for_each(visit),
        Op::TopK { k, .. } => [k].into_iter().for_each(visit),
        _ => {}
    }
}

pub(super) fn sizes(op: &Op) -> Vec<usize> {
    let mut sizes = Vec::new();
    for_each_size(&mut op.clone(), |size| sizes.push(*size));
    sizes
}

/// For each symbol, the positions in some list that mention it, in increasing order.
#[derive(Default)]
pub(super) struct Mentions(HashMap<Symbol, Vec<u32>>);

impl Mentions {
    /// Adds the symbols at a position, which is not before any other.
    pub(super) fn add(&mut self, position: usize, symbols: impl Iterator<Item = Symbol>) {
        // These two are never renamed.
        for symbol in symbols.filter(|symbol| !matches!(symbol, Symbol::Size(0 | 1))) {
            let positions = self.0.entry(symbol).or_default();
            if positions.last() != Some(&(position as u32)) {
                positions.push(position as u32);
            }
        }
    }

    pub(super) fn of(&self, symbol: &Symbol) -> impl Iterator<Item = usize> {
        let positions = self.0.get(symbol).into_iter().flatten();
        positions.map(|&position| position as usize)
    }

    /// The positions that mention any of some symbols, in increasing order.
    pub(super) fn of_any(&self, symbols: &[Symbol]) -> Vec<usize> {
        let mut positions: Vec<_> = symbols.iter().flat_map(|own| self.of(own)).collect();
        positions.sort();
        positions.dedup();
        positions
    }
}

/// The symbols that change. All others stay as they are.
#[derive(Clone, Default)]
pub(super) struct Renaming {
    pub(super) sizes: BTreeMap<usize, usize>,
    pub(super) constants: HashMap<ConstantKey, Constant>,
}

impl Renaming {
    pub(super) fn changed(&self) -> Vec<Symbol> {
        let sizes = self.sizes.keys().copied().map(Symbol::Size);
        (sizes.chain(self.constants.keys().cloned().map(Symbol::Data))).collect()
    }

    /// What the changed symbols become.
    pub(super) fn images(&self) -> impl Iterator<Item = Symbol> {
        let sizes = self.sizes.values().copied().map(Symbol::Size);
        sizes.chain(self.constants.values().map(Symbol::data))
    }

    pub(super) fn changes(&self, symbol: &Symbol) -> bool {
        match symbol {
            Symbol::Size(size) => self.sizes.contains_key(size),
            Symbol::Data(key) => self.constants.contains_key(key),
        }
    }

    pub(super) fn size(&self, size: usize) -> usize {
        self.sizes.get(&size).copied().unwrap_or(size)
    }

    pub(super) fn shape(&self, mut shape: Shape) -> Shape {
        shape.iter_mut().for_each(|size| *size = self.size(*size));
        shape
    }

    pub(super) fn constant<'a>(&'a self, constant: &'a Constant) -> &'a Constant {
        (self.constants.get(&ConstantKey::of(constant))).unwrap_or(constant)
    }

    pub(super) fn info(&self, info: &TensorInfo) -> TensorInfo {
        TensorInfo::new(info.element.clone(), self.shape(info.shape))
    }

    pub(super) fn tensor(&self, tensor: &GraphTensor) -> GraphTensor {
        GraphTensor {
            info: self.info(&tensor.info),
            constant: (tensor.constant.as_ref()).map(|data| self.constant(data).clone()),
        }
    }

    pub(super) fn op(&self, op: &Op) -> Op {
        let mut op = op.clone();
        for_each_size(&mut op, |size| *size = self.size(*size));
        op
    }

    pub(super) fn graph(&self, graph: &Subgraph) -> Subgraph {
        let mut nodes = graph.nodes.clone();
        for node in &mut nodes {
            for_each_size(&mut node.op, |size| *size = self.size(*size));
        }
        Subgraph {
            tensors: graph.tensors.iter().map(|own| self.tensor(own)).collect(),
            nodes,
            inputs: graph.inputs.clone(),
            outputs: graph.outputs.clone(),
        }
    }
}

/// Whether a constant has the bytes that its type and shape call for.
pub(super) fn is_whole(tensor: &GraphTensor) -> bool {
    (tensor.constant.as_ref()).is_none_or(|data| data.byte_size() == tensor.info.byte_size())
}
