//! A fixed-shape graph that is ready to run: compiled partitions, and a place for each tensor between them.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ptr;
use std::sync::Arc;

use armnn_plugin_api::abi::{RawBinding, RawCall, RawSlice};
use armnn_plugin_api::arena::{self, Block};
use armnn_plugin_api::{ALIGNMENT, AlignedBuffer, Constant, TensorId};

use super::Summary;
use super::threads::Team;
use crate::backend::{Instance, Program};
use crate::partition::Partition;
use crate::{Graph, Result};

pub(super) struct Plan {
    layout: Arc<Layout>,
    pub(super) summary: Summary,
}

struct Layout {
    steps: Vec<Step>,
    /// Outputs that no partition writes, by index: inputs, constants and repeats.
    copies: Vec<(Place, usize)>,
    /// The size of each input, then of each output.
    boundary_bytes: Vec<usize>,
    input_count: usize,
    arena_bytes: usize,
}

struct Step {
    program: Arc<Program>,
    inputs: Vec<Place>,
    outputs: Vec<Place>,
    scratch_offset: usize,
}

#[derive(Clone)]
enum Place {
    /// A position among the plan's inputs and then its outputs.
    Boundary(usize),
    Constant(Constant),
    Arena {
        offset: usize,
        bytes: usize,
    },
}

/// What all the plans that one thread runs have in common.
#[derive(Default)]
pub(super) struct Context {
    /// Nothing in it outlives the run of a plan, so it is only as large as the largest plan needs.
    pub(super) arena: AlignedBuffer,
    pub(super) team: Option<Team>,
}

impl Plan {
    pub(super) fn new(graph: &Graph, partitions: Vec<Partition>) -> Self {
        let bytes = |id: &TensorId| graph.tensor(*id).info.byte_size();
        let input_count = graph.inputs().len();
        let mut places: HashMap<_, _> =
            graph.inputs().iter().enumerate().map(|(index, &id)| (id, Place::Boundary(index))).collect();
        let mut copies = Vec::new();
        for (index, &id) in (input_count..).zip(graph.outputs()) {
            match graph.tensor(id).constant.clone().map(Place::Constant).or_else(|| places.get(&id).cloned()) {
                Some(source) => copies.push((source, index)),
                None => drop(places.insert(id, Place::Boundary(index))),
            }
        }

        // The first blocks are each partition's scratch; the rest are the tensors that cross between partitions.
        let mut blocks: Vec<_> = (partitions.iter().enumerate())
            .map(|(now, partition)| Block { bytes: partition.program.scratch_bytes, first: now, last: now })
            .collect();
        let mut block_of = HashMap::new();
        for (now, partition) in partitions.iter().enumerate() {
            for block in partition.inputs.iter().filter_map(|id| block_of.get(id).copied()) {
                blocks[block] = Block { last: now, ..blocks[block] };
            }
            for id in partition.outputs.iter().filter(|id| !places.contains_key(id)) {
                block_of.insert(*id, blocks.len());
                blocks.push(Block { bytes: bytes(id), first: now, last: now });
            }
        }
        let arena = arena::plan(&blocks, ALIGNMENT);
        let in_arena = |block: usize| Place::Arena { offset: arena.offsets[block], bytes: blocks[block].bytes };
        places.extend(block_of.into_iter().map(|(id, block)| (id, in_arena(block))));

        let summary = Summary::new(graph, &partitions, arena.bytes);
        let steps = partitions.into_iter().zip(&arena.offsets).map(|(partition, &scratch_offset)| Step {
            inputs: partition.inputs.iter().map(|id| places[id].clone()).collect(),
            outputs: partition.outputs.iter().map(|id| places[id].clone()).collect(),
            program: partition.program,
            scratch_offset,
        });
        let boundary_bytes = graph.inputs().iter().chain(graph.outputs()).map(bytes).collect();
        let layout = Layout { steps: steps.collect(), copies, boundary_bytes, input_count, arena_bytes: arena.bytes };
        Self { layout: Arc::new(layout), summary }
    }

    pub(super) fn instantiate(&self) -> Result<PlanInstance> {
        let instances = self.layout.steps.iter().map(|step| step.program.instantiate()).collect::<Result<_>>()?;
        Ok(PlanInstance { layout: self.layout.clone(), instances, boundary: Vec::new(), bindings: Vec::new() })
    }
}

/// One thread's state for a plan.
pub(super) struct PlanInstance {
    layout: Arc<Layout>,
    instances: Vec<Instance>,
    /// These two are filled in each run, and only kept for their memory.
    boundary: Vec<RawBinding>,
    bindings: Vec<RawBinding>,
}

// SAFETY: the bindings' pointers are only followed during the run that wrote them.
unsafe impl Send for PlanInstance {}

impl PlanInstance {
    /// Runs on tensors that have the sizes that the plan was made for, and are aligned for their types.
    pub(super) fn run<'a>(
        &mut self,
        inputs: impl Iterator<Item = &'a [u8]>,
        outputs: impl Iterator<Item = &'a mut [u8]>,
        context: &mut Context,
    ) -> Result<()> {
        let Self { layout, instances, boundary, bindings } = self;
        boundary.clear();
        boundary.extend(inputs.map(|bytes| RawBinding::host(bytes.as_ptr().cast_mut(), bytes.len())));
        assert_eq!(boundary.len(), layout.input_count);
        boundary.extend(outputs.map(|bytes| RawBinding::host(bytes.as_mut_ptr(), bytes.len())));
        assert!(boundary.iter().map(|binding| &binding.bytes).eq(&layout.boundary_bytes));

        context.arena.reset(layout.arena_bytes)?;
        let arena = context.arena.as_mut_ptr();
        let bind = |place: &Place| match place {
            Place::Boundary(index) => boundary[*index],
            Place::Constant(data) => RawBinding::host(data.bytes().as_ptr().cast_mut(), data.bytes().len()),
            Place::Arena { offset, bytes } => RawBinding::host(arena.wrapping_add(*offset), *bytes),
        };
        for (step, instance) in layout.steps.iter().zip(instances) {
            bindings.clear();
            bindings.extend(step.inputs.iter().chain(&step.outputs).map(bind));
            let (inputs, outputs) = bindings.split_at(step.inputs.len());
            let call = RawCall {
                size: size_of::<RawCall>(),
                inputs: RawSlice::new(inputs),
                outputs: RawSlice::new(outputs),
                scratch: arena.wrapping_add(step.scratch_offset),
                scratch_bytes: step.program.scratch_bytes,
                threads: context.team.as_ref().map_or(ptr::null(), Team::raw),
                profiler: ptr::null(),
            };
            // SAFETY: the sizes were checked above, the outputs are borrowed exclusively, and the planner keeps apart
            // all that is alive together in the arena.
            unsafe { instance.run(&call) }?;
        }
        for (source, index) in &layout.copies {
            let (from, to) = (bind(source), boundary[*index]);
            // SAFETY: both are the same tensor, so their sizes are equal, and an output overlaps nothing.
            unsafe { ptr::copy_nonoverlapping(from.buffer.cast::<u8>(), to.buffer.cast(), to.bytes) };
        }
        Ok(())
    }
}
