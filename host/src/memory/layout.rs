//! Gives each tensor between partitions its places, and lists what a run must do to fill them.

use armnn_plugin_api::arena::{self, Block};
use armnn_plugin_api::sdk::MemorySource;
use armnn_plugin_api::{ALIGNMENT, Constant, GraphTensor, Subgraph, TensorId};
use foldhash::HashMap;

use super::registry::{Memory, strategy};
use super::{EdgeStrategy, Factory, TensorHandleFactoryRegistry};
use crate::partition::Partition;

#[derive(Clone)]
pub(crate) enum Place {
    /// A position among the plan's inputs and then its outputs.
    Boundary(usize),
    Constant(Constant),
    /// A block of the arena.
    Arena(usize),
    /// One of the handles that each instance of the plan has.
    Handle(usize),
}

/// How an instance makes a handle. Those that it refers to come before it.
pub(super) enum Recipe {
    /// Host memory with this alignment.
    Host(usize),
    Created(Factory),
    /// A factory's view of another handle.
    Imported {
        factory: Factory,
        from: usize,
        source: MemorySource,
    },
    /// The host's view of another handle, for good or while it is mapped.
    Exported(usize),
    Mapped(usize),
    /// A factory's view of the caller's memory where that is aligned, and else a buffer for a copy.
    Borrowed {
        factory: Factory,
        boundary: usize,
    },
}

pub(crate) enum Action {
    Run {
        partition: usize,
        inputs: Vec<Place>,
        outputs: Vec<Place>,
    },
    /// At most one of the two is a device's.
    Copy {
        from: Place,
        to: Place,
        tensor: TensorId,
        bytes: usize,
    },
    Map(usize),
    Unmap(usize),
}

#[derive(Default)]
pub(crate) struct MemoryPlan {
    pub(crate) actions: Vec<Action>,
    /// With their sizes.
    pub(super) handles: Vec<(Recipe, usize)>,
    /// The offset and size of each block. The first ones are the partitions' scratch.
    pub(crate) blocks: Vec<(usize, usize)>,
    pub(crate) arena_bytes: usize,
    /// What each instance allocates besides.
    pub(crate) handle_bytes: usize,
    /// Provided that the caller's memory is aligned.
    pub(crate) copied_bytes: usize,
}

impl MemoryPlan {
    /// `tensor` gives each of the graph's tensors as it is at the sizes to plan for.
    pub(crate) fn new(
        graph: &Subgraph,
        tensor: &dyn Fn(TensorId) -> GraphTensor,
        partitions: &[Partition],
        registry: &TensorHandleFactoryRegistry,
    ) -> Self {
        let choices: Vec<_> = partitions
            .iter()
            .map(|partition| registry.choices(partition.program.device.id()))
            .collect();
        let scratch = |(now, partition): (usize, &Partition)| Block {
            bytes: partition.program.scratch_bytes,
            first: now,
            last: now,
        };
        let blocks = partitions.iter().enumerate().map(scratch).collect();
        let mut planner = Planner {
            graph,
            tensor,
            plan: Self::default(),
            blocks,
            now: 0,
            copies: HashMap::default(),
            output_of: HashMap::default(),
        };
        let mut readers: HashMap<_, Vec<&[Memory<'_>]>> = HashMap::default();
        for (partition, choices) in partitions.iter().zip(&choices) {
            partition
                .view
                .inputs
                .iter()
                .for_each(|&input| readers.entry(input).or_default().push(choices));
        }
        for (index, &input) in graph.inputs.iter().enumerate() {
            planner
                .copies
                .insert(input, vec![(None, Place::Boundary(index))]);
        }
        for (index, &output) in (graph.inputs.len()..).zip(&graph.outputs) {
            planner.output_of.entry(output).or_insert(index);
            readers.entry(output).or_default().push(&[None]);
        }

        for (now, (partition, choices)) in partitions.iter().zip(&choices).enumerate() {
            planner.now = now;
            let mut afterwards = Vec::new();
            let inputs = partition
                .view
                .inputs
                .iter()
                .map(|&input| planner.read(input, choices, &mut afterwards))
                .collect();
            let outputs = partition
                .view
                .outputs
                .iter()
                .map(|&id| planner.write(id, choices, &readers[&id], &mut afterwards))
                .collect();
            planner.plan.actions.push(Action::Run {
                partition: now,
                inputs,
                outputs,
            });
            planner.plan.actions.extend(afterwards);
        }
        planner.finish()
    }
}

struct Planner<'a> {
    graph: &'a Subgraph,
    tensor: &'a dyn Fn(TensorId) -> GraphTensor,
    plan: MemoryPlan,
    blocks: Vec<Block>,
    /// The partition that is being planned.
    now: usize,
    /// Each memory that has a tensor so far, and where.
    copies: HashMap<TensorId, Vec<(Memory<'a>, Place)>>,
    /// The first position at the boundary of each of the graph's outputs.
    output_of: HashMap<TensorId, usize>,
}

impl<'a> Planner<'a> {
    /// The place at which a partition writes a tensor, in the memory that suits its readers best.
    fn write(
        &mut self,
        id: TensorId,
        choices: &[Memory<'a>],
        readers: &[&[Memory<'a>]],
        afterwards: &mut Vec<Action>,
    ) -> Place {
        let ways = |from: Memory<'a>| {
            readers
                .iter()
                .filter_map(move |reader| reader.iter().map(|&to| strategy(from, to)).min())
        };
        let cost = |from: &Memory<'a>| ways(*from).filter(|&way| way == EdgeStrategy::Copy).count();
        let memory = choices.iter().copied().min_by_key(cost).flatten();
        let bytes = self.bytes(id);
        let boundary = self.output_of.get(&id).copied();
        let imported = ways(memory).any(|way| way == EdgeStrategy::Import);
        let in_host = match boundary {
            Some(index) => Some(Place::Boundary(index)),
            None if imported => {
                let alignments = readers
                    .iter()
                    .copied()
                    .flatten()
                    .chain([&memory])
                    .flatten()
                    .map(|(factory, _)| factory.alignment());
                Some(self.handle(Recipe::Host(alignments.fold(ALIGNMENT, usize::max)), bytes))
            }
            None => memory.is_none().then(|| self.block(bytes)),
        };
        let own = match (memory, &in_host) {
            (None, Some(place)) => place.clone(),
            (Some((factory, _)), Some(place)) if imported => {
                self.import(factory, place, MemorySource::Malloc, bytes)
            }
            (memory, _) => self.handle(
                Recipe::Created(memory.expect("host memory has a place").0.clone()),
                bytes,
            ),
        };
        if let (Some(_), Some(index)) = (memory, boundary) {
            afterwards.push(self.copy(own.clone(), Place::Boundary(index), id));
        }
        self.copies.insert(
            id,
            [(memory, own.clone())]
                .into_iter()
                .chain(in_host.map(|place| (None, place)))
                .collect(),
        );
        own
    }

    /// The place at which a partition reads a tensor.
    fn read(
        &mut self,
        id: TensorId,
        choices: &[Memory<'a>],
        afterwards: &mut Vec<Action>,
    ) -> Place {
        let pairs = self.copies[&id]
            .iter()
            .flat_map(|(from, place)| choices.iter().map(move |&to| (*from, place, to)));
        let shares = |(from, place, to): (Memory<'a>, &Place, Memory<'a>)| match strategy(from, to)
        {
            // A device's own buffer is not in host memory, and the arena moves.
            EdgeStrategy::Import if from.is_some() || matches!(place, Place::Arena(_)) => {
                EdgeStrategy::Copy
            }
            EdgeStrategy::Export(_) | EdgeStrategy::Map if !self.is_created(place) => {
                EdgeStrategy::Copy
            }
            way => way,
        };
        let (from, source, to) = pairs
            .min_by_key(|&pair| (shares(pair), pair.0.is_some()))
            .expect("it has been written");
        let way = shares((from, source, to));
        let source = source.clone();
        let bytes = self.bytes(id);
        self.keep(&source);
        let place = match (way, to, &source) {
            (EdgeStrategy::Direct, ..) => return source,
            (EdgeStrategy::Map, _, &Place::Handle(from)) => {
                self.plan.actions.push(Action::Map(self.plan.handles.len()));
                afterwards.push(Action::Unmap(self.plan.handles.len()));
                return self.handle(Recipe::Mapped(from), bytes);
            }
            (EdgeStrategy::Export(_), None, &Place::Handle(from)) => {
                self.handle(Recipe::Exported(from), bytes)
            }
            (EdgeStrategy::Export(kind), Some((factory, _)), _) => {
                self.import(factory, &source, kind, bytes)
            }
            (EdgeStrategy::Import, Some((factory, _)), _) => {
                self.import(factory, &source, MemorySource::Malloc, bytes)
            }
            (_, None, _) => self.block(bytes),
            (_, Some((factory, _)), _) => self.handle(Recipe::Created(factory.clone()), bytes),
        };
        if way == EdgeStrategy::Copy || matches!(source, Place::Boundary(_)) {
            let source = if from.is_some() && to.is_some() {
                self.read(id, &[None], afterwards)
            } else {
                source
            };
            let copy = self.copy(source, place.clone(), id);
            self.plan.actions.push(copy);
        }
        self.copies.entry(id).or_default().push((to, place.clone()));
        place
    }

    fn finish(mut self) -> MemoryPlan {
        let input_of: HashMap<_, _> = self.graph.inputs.iter().copied().zip(0..).collect();
        // Outputs that no partition writes: inputs, constants and repeats.
        for (index, &id) in (self.graph.inputs.len()..).zip(&self.graph.outputs) {
            let from = match ((self.tensor)(id).constant, input_of.get(&id)) {
                (Some(data), _) => Place::Constant(data),
                (None, Some(&input)) => Place::Boundary(input),
                (None, None) if self.output_of[&id] == index => continue,
                (None, None) => Place::Boundary(self.output_of[&id]),
            };
            self.plan.actions.push(Action::Copy {
                from,
                to: Place::Boundary(index),
                tensor: id,
                bytes: self.bytes(id),
            });
        }
        let arena = arena::plan(&self.blocks, ALIGNMENT);
        let blocks = arena
            .offsets
            .into_iter()
            .zip(self.blocks.iter().map(|block| block.bytes))
            .collect();
        MemoryPlan {
            blocks,
            arena_bytes: arena.bytes,
            ..self.plan
        }
    }

    fn import(
        &mut self,
        factory: &Factory,
        place: &Place,
        source: MemorySource,
        bytes: usize,
    ) -> Place {
        let factory = factory.clone();
        match *place {
            Place::Boundary(boundary) => self.handle(Recipe::Borrowed { factory, boundary }, bytes),
            Place::Handle(from) => self.handle(
                Recipe::Imported {
                    factory,
                    from,
                    source,
                },
                bytes,
            ),
            _ => unreachable!("only the boundary and handles are imported"),
        }
    }

    fn copy(&mut self, from: Place, to: Place, tensor: TensorId) -> Action {
        let borrowed = |place: &Place| matches!(place, Place::Handle(index) if matches!(self.plan.handles[*index].0, Recipe::Borrowed { .. }));
        let bytes = self.bytes(tensor);
        self.plan.copied_bytes += if borrowed(&from) || borrowed(&to) {
            0
        } else {
            bytes
        };
        Action::Copy {
            from,
            to,
            tensor,
            bytes,
        }
    }

    fn bytes(&self, id: TensorId) -> usize {
        (self.tensor)(id).info.byte_size()
    }

    fn is_created(&self, place: &Place) -> bool {
        matches!(place, Place::Handle(index) if matches!(self.plan.handles[*index].0, Recipe::Created(_)))
    }

    fn handle(&mut self, recipe: Recipe, bytes: usize) -> Place {
        self.plan.handle_bytes += if matches!(recipe, Recipe::Host(_) | Recipe::Created(_)) {
            bytes
        } else {
            0
        };
        self.plan.handles.push((recipe, bytes));
        Place::Handle(self.plan.handles.len() - 1)
    }

    fn block(&mut self, bytes: usize) -> Place {
        self.blocks.push(Block {
            bytes,
            first: self.now,
            last: self.now,
        });
        Place::Arena(self.blocks.len() - 1)
    }

    fn keep(&mut self, place: &Place) {
        if let Place::Arena(block) = *place {
            self.blocks[block].last = self.now;
        }
    }
}
