//! Gets a stage for new sizes from one that was compiled for others.
//!
//! The graph for other sizes is mostly the same graph with other numbers in it: each 17 has become 23, and each constant that
//! holds a 17 likewise. A [`Renaming`] is such a map. While a stage is compiled, `record` notes each fact that was worked out
//! from a size or from data: what a step lowers to, what a node of constants gives, and what the optimizer compared. For new
//! sizes, `replay` works out again just the facts that mention something which changes, and each distinct one once. That
//! gives the renaming, and proves that compiling afresh would give the renamed graph. Backends are then told what changed.
//!
//! Where any fact comes out otherwise, the stage is compiled afresh, and becomes a template for the sizes that are like it.

mod record;
mod renaming;
mod replay;

use std::sync::Arc;

use armnn_plugin_api::{
    AlignedBuffer, Changes, Constant, GraphTensor, NodeChange, Subgraph, TensorChange, TensorId,
};
use record::Record;
pub(super) use record::Recorder;
use renaming::{Mentions, Renaming, Symbol, is_whole};
use replay::{Mismatch, find_renaming};

use super::Compiler;
use super::lower::Planned;
use super::stage::{Guard, Stage};
use crate::Graph;
use crate::partition::{Backends, Partition};
use crate::runtime::plan::Plan;
use crate::runtime::values::Values;

/// A compiled stage, with all that resizing it takes.
pub(super) struct Template {
    stage: Arc<Stage>,
    /// The values that the stage's guards describe.
    start: Vec<GraphTensor>,
    record: Record,
    /// As it was optimized.
    graph: Arc<Graph>,
    partitions: Vec<IndexedPartition>,
    /// If so, the partitions are not those of `graph`. They only keep the weights alive, and each
    /// size is decomposed and partitioned again.
    is_decomposed: bool,
}

/// A partition, and which of its own tensors and nodes mention each symbol.
struct IndexedPartition {
    partition: Partition,
    tensors: Mentions,
    nodes: Mentions,
}

impl Template {
    /// `None` if the record does not have all that the stage depends on.
    pub(super) fn new(
        mut recorder: Recorder,
        stage: Arc<Stage>,
        graph: Graph,
        planned: Planned,
        backends: &Backends,
    ) -> Option<Self> {
        let Planned {
            compiled,
            is_decomposed,
            ..
        } = planned;
        for position in 0..graph.nodes().len() {
            let refusals = match is_decomposed {
                true => &[][..],
                false => &compiled.refusals[position],
            };
            // A backend that failed may well succeed at other sizes.
            (refusals.iter().all(|refusal| !refusal.faulty)).then_some(())?;
            let candidates = backends.candidates(&graph.data().nodes[position].name);
            let declined = &backends.devices[candidates][..refusals.len()];
            recorder.assigned(graph.data(), position, declined.to_vec());
        }
        let describe = |guard: &Guard| GraphTensor {
            info: guard.info.clone(),
            constant: guard.data.clone(),
        };
        let start: Vec<_> = stage.guards.iter().map(describe).collect();
        Some(Self {
            record: recorder.finish(start.iter().flat_map(Symbol::in_tensor))?,
            stage,
            start,
            graph: Arc::new(graph),
            partitions: (compiled.partitions.into_iter().map(IndexedPartition::new)).collect(),
            is_decomposed,
        })
    }

    /// The sum of the differences between its sizes and those of these values.
    pub(super) fn distance(&self, values: &Values<'_>) -> usize {
        let pairs = (self.stage.guards.iter()).flat_map(|guard| {
            guard
                .info
                .shape
                .iter()
                .zip(values.get(guard.value).shape.iter())
        });
        pairs.fold(0, |sum, (own, &given)| {
            sum.saturating_add(own.abs_diff(given))
        })
    }

    /// The stage that compiling afresh would give for these values, unless it differs from this one in more than its sizes.
    /// Errors are left for that compilation to find.
    pub(super) fn resize(&self, compiler: &Compiler, values: &Values<'_>) -> Option<Stage> {
        self.try_resize(compiler, values)
            .inspect(|_| tracing::debug!("resized a stage"))
            .inspect_err(|mismatch| tracing::debug!("a stage cannot be resized: {mismatch}"))
            .ok()
    }

    fn try_resize(&self, compiler: &Compiler, values: &Values<'_>) -> Result<Stage, Mismatch> {
        let original = &*self.stage;
        let given = original.guards.iter().map(|guard| current(guard, values));
        let given: Vec<_> = given
            .collect::<Option<_>>()
            .ok_or("a value is of another kind")?;
        let renaming = find_renaming(&self.record, compiler, values.body, &self.start, &given)?;
        let renaming = Arc::new(renaming);

        let constants: Vec<_> = (original.constants.iter())
            .map(|(value, tensor)| (*value, renaming.tensor(tensor)))
            .collect();
        let graph = self.graph.data();
        let outputs = graph
            .outputs
            .iter()
            .filter(|&&id| graph[id].constant.is_some());
        let results_are_whole = constants.iter().all(|(_, tensor)| is_whole(tensor))
            && outputs
                .map(|&id| renaming.tensor(&graph[id]))
                .all(|tensor| is_whole(&tensor));
        results_are_whole
            .then_some(())
            .ok_or("a constant lacks data")?;

        let resized = match self.is_decomposed {
            true => None,
            false => self.resize_partitions(&renaming)?,
        };
        let is_resized = resized.is_some();
        let plan = match resized {
            Some(partitions) => self.plan(compiler, &partitions, &renaming),
            None => {
                let graph = Graph::from_valid(renaming.graph(graph));
                compiler.plan(&graph, false).map(|planned| planned.plan)
            }
        };
        let guards = (original.guards.iter().zip(given)).map(|(guard, given)| Guard {
            info: given.info,
            data: given.constant,
            ..*guard
        });
        Ok(Stage {
            end: original.end,
            guards: guards.collect(),
            inputs: original.inputs.clone(),
            outputs: (original.outputs.iter())
                .map(|(value, info)| (*value, renaming.info(info)))
                .collect(),
            constants,
            plan: plan.map_err(|_| "its plan cannot be made")?,
            watched: None,
            _derived: Vec::new(),
            is_resized,
        })
    }

    /// `None` if a partition changes whose backend does not resize it.
    fn resize_partitions(&self, renaming: &Renaming) -> Result<Option<Vec<Partition>>, Mismatch> {
        let changed = renaming.changed();
        let changes = (self.partitions.iter()).map(|own| own.changes(renaming, &changed));
        let changes: Vec<_> = changes
            .collect::<Option<_>>()
            .ok_or("a constant lacks data")?;
        let resize = |(indexed, changes): (&IndexedPartition, &Changes)| {
            let Partition { program, view } = &indexed.partition;
            let program = match changes.is_empty() {
                true => program.clone(),
                false => program.resize(&view.subgraph, changes)?,
            };
            let view = view.clone();
            Some(Partition { program, view })
        };
        Ok(self.partitions.iter().zip(&changes).map(resize).collect())
    }

    fn plan(
        &self,
        compiler: &Compiler,
        partitions: &[Partition],
        renaming: &Arc<Renaming>,
    ) -> crate::Result<Arc<Plan>> {
        let original = &self.stage.plan;
        let placement = {
            let original = Arc::clone(&original.placement);
            let renaming = renaming.clone();
            move || Arc::new(original.with_graph(renaming.graph(&original.graph)))
        };
        let graph = self.graph.data();
        let tensor = |id| renaming.tensor(&graph[id]);
        let summary = original.summary.clone();
        let registry = &compiler.registry;
        let plan = Plan::with_sizes(graph, &tensor, partitions, registry, summary, placement)?;
        compiler.check_arena(&plan)?;
        Ok(plan)
    }
}

/// The value that a guard describes as it is now, unless it has become another kind of value.
fn current(guard: &Guard, values: &Values<'_>) -> Option<GraphTensor> {
    let value = values.get(guard.value);
    (value.is_tensor && value.constant.is_some() == guard.is_constant).then_some(())?;
    let constant = match (&guard.data, value.constant) {
        (None, _) => None,
        (Some(_), Some(constant)) => Some(constant.clone()),
        (Some(_), None) => Some(Constant::new(AlignedBuffer::copy_of(value.bytes?).ok()?)),
    };
    let info = value.info();
    Some(GraphTensor { info, constant })
}

impl IndexedPartition {
    fn new(partition: Partition) -> Self {
        let mut tensors = Mentions::default();
        let mut nodes = Mentions::default();
        let graph = &partition.view.subgraph;
        for (position, tensor) in graph.tensors.iter().enumerate() {
            tensors.add(position, Symbol::in_tensor(tensor));
        }
        for (position, node) in graph.nodes.iter().enumerate() {
            nodes.add(position, Symbol::in_op(&node.op));
        }
        Self {
            partition,
            tensors,
            nodes,
        }
    }

    /// `None` if a constant's data does not follow its shape.
    fn changes(&self, renaming: &Renaming, changed: &[Symbol]) -> Option<Changes> {
        let graph: &Subgraph = &self.partition.view.subgraph;
        let positions = self.tensors.of_any(changed);
        let mut tensors = Vec::with_capacity(positions.len());
        for position in positions {
            let tensor = renaming.tensor(&graph.tensors[position]);
            is_whole(&tensor).then_some(())?;
            tensors.push(TensorChange {
                id: TensorId(position as u32),
                shape: tensor.info.shape,
                constant: tensor.constant,
            });
        }
        let node = |index: usize| NodeChange {
            index,
            op: renaming.op(&graph.nodes[index].op),
        };
        let nodes = self.nodes.of_any(changed).into_iter().map(node).collect();
        Some(Changes { tensors, nodes })
    }
}
