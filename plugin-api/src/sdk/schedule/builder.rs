//! Collects steps, and gives each tensor its place.

use super::{PlacedStep, Schedule, Slot, Step};
use crate::arena::{self, Block};
use crate::sdk::{Error, Result};
use crate::{ALIGNMENT, Subgraph, TensorId};

/// Builds a [`Schedule`] step by step, for backends that fuse nodes or split them.
///
/// It checks that each tensor is written once, and before it is read. That is what lets a workload have safe slices.
pub struct ScheduleBuilder<'a> {
    graph: &'a Subgraph,
    tensors: Vec<Tensor>,
    steps: Vec<Step>,
}

struct Tensor {
    bytes: usize,
    origin: Origin,
}

enum Origin {
    Unwritten,
    Placed(Slot),
    Written {
        first: usize,
        last: usize,
    },
    /// Never of another alias.
    Alias(TensorId),
}

impl<'a> ScheduleBuilder<'a> {
    /// An empty schedule for `graph`.
    pub fn new(graph: &'a Subgraph) -> Self {
        let tensors = graph.tensors.iter().map(|tensor| Tensor {
            bytes: tensor.info.byte_size(),
            origin: tensor.constant.clone().map_or(Origin::Unwritten, |data| Origin::Placed(Slot::Constant(data))),
        });
        let mut tensors: Vec<_> = tensors.collect();
        for (index, input) in graph.inputs.iter().enumerate() {
            tensors[input.index()].origin = Origin::Placed(Slot::Input(index));
        }
        Self { graph, tensors, steps: Vec::new() }
    }

    /// A tensor that the graph does not have, to pass between steps.
    pub fn temporary(&mut self, bytes: usize) -> TensorId {
        self.tensors.push(Tensor { bytes, origin: Origin::Unwritten });
        TensorId(self.tensors.len() as u32 - 1)
    }

    /// Makes `output` the same bytes as `input`.
    pub fn alias(&mut self, output: TensorId, input: TensorId) -> Result<()> {
        let source = self.source(input)?;
        if self.tensors[output.index()].bytes != self.tensors[source.index()].bytes {
            return Err(Error::failed(format!("tensors {} and {} differ in size", output.0, input.0)));
        }
        self.define(output, Origin::Alias(source))
    }

    /// Appends a step.
    pub fn push(&mut self, mut step: Step) -> Result<()> {
        let now = self.steps.len();
        for input in step.inputs.iter_mut().flatten() {
            *input = self.source(*input)?;
            self.keep_until(*input, now);
        }
        for &output in &step.outputs {
            self.define(output, Origin::Written { first: now, last: now })?;
        }
        self.steps.push(step);
        Ok(())
    }

    /// Plans the arena.
    pub fn finish(mut self) -> Result<Schedule> {
        // A step writes straight into the caller's output, even through aliases.
        let mut copies = Vec::new();
        for (index, &output) in self.graph.outputs.iter().enumerate() {
            let source = self.source(output)?;
            match &mut self.tensors[source.index()].origin {
                Origin::Placed(slot) => copies.push((slot.clone(), index)),
                origin => *origin = Origin::Placed(Slot::Output(index)),
            }
        }

        let tensor_blocks = self.tensors.iter().map(|tensor| match tensor.origin {
            Origin::Written { first, last } => Block { bytes: tensor.bytes, first, last },
            _ => Block { bytes: 0, first: 0, last: 0 },
        });
        let scratch_blocks = (self.steps.iter().enumerate()).map(|(now, step)| Block {
            bytes: step.workload.scratch_bytes(),
            first: now,
            last: now,
        });
        let blocks: Vec<_> = tensor_blocks.chain(scratch_blocks).collect();
        let layout = arena::plan(&blocks, ALIGNMENT);

        let in_arena = |block: usize| Slot::Arena { offset: layout.offsets[block], bytes: blocks[block].bytes };
        let slot = |id: &TensorId| match &self.tensors[id.index()].origin {
            Origin::Placed(slot) => slot.clone(),
            _ => in_arena(id.index()),
        };
        let steps = (self.steps.into_iter().enumerate())
            .filter(|(_, step)| step.outputs.iter().any(|id| self.tensors[id.index()].bytes > 0))
            .map(|(now, step)| PlacedStep {
                name: step.nodes.first().map_or(&step.label, |&node| &self.graph.nodes[node as usize].name).clone(),
                inputs: step.inputs.iter().map(|id| id.as_ref().map_or(Slot::Empty, slot)).collect(),
                outputs: step.outputs.iter().map(slot).collect(),
                scratch: in_arena(self.tensors.len() + now),
                label: step.label,
                nodes: step.nodes,
                workload: step.workload,
            });
        let sizes = |ids: &[TensorId]| ids.iter().map(|id| self.tensors[id.index()].bytes).collect();
        Ok(Schedule {
            steps: steps.collect(),
            copies,
            input_bytes: sizes(&self.graph.inputs),
            output_bytes: sizes(&self.graph.outputs),
            arena_bytes: layout.bytes,
        })
    }

    /// The tensor that holds the bytes of `id`.
    fn source(&self, id: TensorId) -> Result<TensorId> {
        match self.tensors[id.index()].origin {
            Origin::Unwritten => Err(Error::failed(format!("tensor {} is read before it is written", id.0))),
            Origin::Alias(source) => Ok(source),
            _ => Ok(id),
        }
    }

    fn define(&mut self, id: TensorId, origin: Origin) -> Result<()> {
        match &mut self.tensors[id.index()].origin {
            unwritten @ Origin::Unwritten => *unwritten = origin,
            _ => return Err(Error::failed(format!("tensor {} is written twice", id.0))),
        }
        Ok(())
    }

    fn keep_until(&mut self, id: TensorId, step: usize) {
        if let Origin::Written { last, .. } = &mut self.tensors[id.index()].origin {
            *last = step;
        }
    }
}
