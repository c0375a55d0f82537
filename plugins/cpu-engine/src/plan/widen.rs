//! Rewrites a graph of f16 or bf16 tensors so that it computes in f32, with the kernels and fusions
//! of f32.
//!
//! Each 16-bit tensor has one value for all its readers. It is either *stored*, at 16 bits, or
//! *widened*: it becomes f32, and is never rounded. It is stored wherever its rounding could be seen
//! as more than a rounding error, and wherever widening it would only add traffic. [`Role`] says
//! where that is. A node that computes reads and writes stored tensors through added casts.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use armnn_plugin_api::ops::{BinaryFunction, ResizeMethod, ScatterFunction, UnaryFunction};
use armnn_plugin_api::{
    AlignedBuffer, Constant, ConstantId, DataType, GraphTensor, LoadError, Loader, Node, NodeRef,
    Op, Subgraph, TensorId, TensorInfo, WeakConstant,
};
use bytemuck::cast_slice_mut;

use super::retype::{Retyped, WideCopy};
use super::select;
use crate::microkernel::convert::ConvertKernel;
use crate::simd::Half;

/// What a node asks of its 16-bit operands.
enum Role {
    /// It computes in f32, and asks nothing.
    Computes,
    /// It computes in f32, but its result jumps with its inputs, so those are stored.
    Decides,
    /// It computes in f32, and all are stored.
    Converts,
    /// It takes all at 16 bits.
    Keeps,
    /// It takes all at 16 bits if one of these is stored, and otherwise it computes in f32.
    Follows(Vec<TensorId>),
}

fn role(node: NodeRef<'_>) -> Role {
    use BinaryFunction::{FloorDiv, FloorMod, Rem};
    use UnaryFunction::{Ceil, Floor, Round, Sign};
    match *node.op() {
        Op::Cast => {
            let from = node.input(0).data_type();
            let to = node.output(0).data_type();
            if from == to || from == DataType::F32 || to == DataType::F32 {
                Role::Keeps
            } else {
                Role::Converts
            }
        }
        Op::Table => Role::Keeps,
        // Only the rows that are taken from an embedding table are ever widened.
        Op::Gather { .. } | Op::GatherNd { .. } if node.constant(0).is_some() => Role::Keeps,
        Op::Reshape { .. }
        | Op::Transpose { .. }
        | Op::Slice { .. }
        | Op::Concat { .. }
        | Op::Pad { .. }
        | Op::Broadcast { .. }
        | Op::Gather { .. }
        | Op::GatherNd { .. }
        | Op::Select
        | Op::Resize {
            method: ResizeMethod::Nearest,
            ..
        }
        | Op::ScatterNd {
            function: ScatterFunction::Update,
        } => Role::Follows(operands(node.node()).collect()),
        // It alone takes empty tensors, which could not be cast.
        Op::Attention { .. } if node.inputs().any(|info| info.byte_size() == 0) => Role::Keeps,
        // A cache is read where it lies.
        Op::Attention { .. } => {
            const KEYS_AND_VALUES: [usize; 4] = [1, 2, 4, 5];
            let inputs = KEYS_AND_VALUES.map(|port| node.node().inputs[port]);
            Role::Follows(inputs.into_iter().flatten().collect())
        }
        Op::Compare { .. }
        | Op::ArgReduce { .. }
        | Op::TopK { .. }
        | Op::Quantize { .. }
        | Op::Sample { .. }
        | Op::Unary {
            function: Sign | Ceil | Floor | Round,
        }
        | Op::Binary {
            function: FloorDiv | FloorMod | Rem,
            ..
        } => Role::Decides,
        _ => Role::Computes,
    }
}

fn operands(node: &Node) -> impl Iterator<Item = TensorId> {
    node.present_inputs().chain(node.outputs.iter().copied())
}

pub(super) fn is_half(info: &TensorInfo) -> bool {
    Half::of(info.data_type()).is_some()
}

/// Whether an input is the constant weights of a plain GEMM, which are packed from 16 bits.
fn is_packed_from_half(node: NodeRef<'_>, port: usize) -> bool {
    const WEIGHTS: usize = 1;
    if port != WEIGHTS || node.constant(WEIGHTS).is_none() {
        return false;
    }
    let shape = node.input(WEIGHTS).shape;
    match node.op() {
        Op::FullyConnected { .. } => true,
        Op::MatMul { .. } => shape.iter().rev().skip(2).all(|&matrices| matrices == 1),
        Op::Conv { window, .. } => window.len() == 2 && !select::is_3x3(node),
        _ => false,
    }
}

/// What stays at 16 bits.
struct Kept {
    /// For each tensor. It means nothing for a constant, which each reader takes in its own way.
    tensors: Vec<bool>,
    nodes: Vec<bool>,
}

impl Kept {
    fn new(graph: &Subgraph) -> Self {
        let mut nodes = vec![false; graph.nodes.len()];
        let mut followers = vec![Vec::new(); graph.tensors.len()];
        let mut pending = [&graph.inputs[..], &graph.outputs].concat();
        for (index, node) in graph.node_refs().enumerate() {
            if !node.inputs().chain(node.outputs()).any(is_half) {
                nodes[index] = true;
                continue;
            }
            match role(node) {
                Role::Computes => {}
                Role::Decides => pending.extend(node.node().present_inputs()),
                Role::Converts => pending.extend(operands(node.node())),
                Role::Keeps => {
                    nodes[index] = true;
                    pending.extend(operands(node.node()));
                }
                Role::Follows(leaders) => {
                    (leaders.iter()).for_each(|leader| followers[leader.index()].push(index));
                }
            }
        }
        let mut tensors = vec![false; graph.tensors.len()];
        while let Some(id) = pending.pop() {
            if !is_half(&graph[id].info) || graph[id].constant.is_some() {
                continue;
            }
            tensors[id.index()] = true;
            for follower in followers[id.index()].drain(..) {
                if !std::mem::replace(&mut nodes[follower], true) {
                    pending.extend(operands(&graph.nodes[follower]));
                }
            }
        }
        Self { tensors, nodes }
    }
}

/// `None` if no node computes on 16-bit floats.
pub(super) fn widen(graph: &Subgraph, constants: &WideConstants) -> Option<Retyped> {
    let mut infos = graph.tensors.iter().map(|tensor| &tensor.info);
    infos.any(is_half).then_some(())?;
    let kept = Kept::new(graph);
    kept.nodes.contains(&false).then_some(())?;

    let mut rewriter = Rewriter {
        constants,
        retyped: Subgraph {
            tensors: graph.tensors.clone(),
            nodes: Vec::new(),
            inputs: graph.inputs.clone(),
            outputs: graph.outputs.clone(),
        },
        copies: Vec::new(),
        read_copies: HashMap::new(),
    };
    for (tensor, &is_stored) in rewriter.retyped.tensors.iter_mut().zip(&kept.tensors) {
        if is_half(&tensor.info) && tensor.constant.is_none() && !is_stored {
            tensor.info.element = DataType::F32.into();
        }
    }
    let mut origins = Vec::new();
    let mut positions = Vec::new();
    for ((origin, node), is_kept) in (0..).zip(graph.node_refs()).zip(kept.nodes) {
        positions.push(match is_kept {
            true => rewriter.push(node.node().clone()),
            false => rewriter.push_widened(node),
        });
        origins.resize(rewriter.retyped.nodes.len(), origin);
    }
    Some(Retyped {
        graph: rewriter.retyped,
        origins: origins.into(),
        positions,
        copies: rewriter.copies,
    })
}

struct Rewriter<'a> {
    constants: &'a WideConstants,
    retyped: Subgraph,
    copies: Vec<WideCopy>,
    /// For each stored tensor or constant, the copy that its readers share.
    read_copies: HashMap<TensorId, TensorId>,
}

impl Rewriter<'_> {
    /// Gives the node's position.
    fn push(&mut self, node: Node) -> usize {
        self.retyped.nodes.push(node);
        self.retyped.nodes.len() - 1
    }

    /// Adds a node that computes in f32, between the casts that it needs. Gives its position.
    fn push_widened(&mut self, original: NodeRef<'_>) -> usize {
        let mut node = original.node().clone();
        for (port, input) in node.inputs.iter_mut().enumerate() {
            if let Some(id) = input
                && is_half(&self.retyped[*id].info)
                && !is_packed_from_half(original, port)
            {
                *id = self.copy_to_read(*id, &node.name);
            }
        }
        let mut casts = Vec::new();
        for id in &mut node.outputs {
            if is_half(&self.retyped[*id].info) {
                let copy = self.add_copy(*id);
                casts.push(cast(&node.name, copy, *id));
                *id = copy;
            }
        }
        let position = self.push(node);
        self.retyped.nodes.extend(casts);
        position
    }

    fn copy_to_read(&mut self, source: TensorId, reader: &str) -> TensorId {
        if let Some(&copy) = self.read_copies.get(&source) {
            return copy;
        }
        let copy = self.add_copy(source);
        if self.retyped[source].constant.is_none() {
            self.push(cast(reader, source, copy));
        }
        self.read_copies.insert(source, copy);
        copy
    }

    fn add_copy(&mut self, source: TensorId) -> TensorId {
        let GraphTensor { info, constant } = &self.retyped[source];
        let half = Half::of(info.data_type()).expect("only 16-bit floats are copied");
        let tensor = GraphTensor {
            info: TensorInfo::new(DataType::F32, info.shape),
            constant: (constant.as_ref()).map(|data| self.constants.widen(data, half)),
        };
        let id = TensorId(self.retyped.tensors.len() as u32);
        self.retyped.tensors.push(tensor);
        self.copies.push(WideCopy { id, source, half });
        id
    }
}

fn cast(name: &str, from: TensorId, to: TensorId) -> Node {
    Node {
        name: name.into(),
        op: Op::Cast,
        inputs: vec![Some(from)],
        outputs: vec![to],
    }
}

/// The f32 forms of 16-bit constants. Each keeps its id for as long as a program holds it, so that
/// what is packed from it is packed once.
pub(crate) struct WideConstants {
    convert: Arc<dyn ConvertKernel>,
    known: Mutex<HashMap<(ConstantId, Half), WeakConstant>>,
}

impl WideConstants {
    pub(crate) fn new(convert: Arc<dyn ConvertKernel>) -> Self {
        Self {
            convert,
            known: Mutex::default(),
        }
    }

    /// It is deferred, so nothing is converted until something reads it.
    pub(super) fn widen(&self, source: &Constant, half: Half) -> Constant {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (source.id(), half);
        if let Some(wide) = known.get(&key).and_then(WeakConstant::upgrade) {
            return wide;
        }
        if known.len() == known.capacity() {
            known.retain(|_, wide| wide.upgrade().is_some());
        }
        let loader = WideningLoader {
            convert: self.convert.clone(),
            source: source.clone(),
            half,
        };
        let wide = Constant::deferred(2 * source.byte_size(), loader);
        known.insert(key, wide.downgrade());
        wide
    }
}

struct WideningLoader {
    convert: Arc<dyn ConvertKernel>,
    source: Constant,
    half: Half,
}

impl Loader for WideningLoader {
    fn load(&self) -> Result<Constant, LoadError> {
        let source = self.source.load()?;
        let mut wide = AlignedBuffer::zeroed(2 * source.byte_size()).map_err(LoadError::new)?;
        self.convert
            .widen_halves(self.half, source.as_slice(), cast_slice_mut(&mut wide));
        Ok(Constant::new(wide))
    }
}
