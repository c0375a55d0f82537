//! The figures that describe how a network was laid out.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::Placement;
use super::plan::Plan;

/// Where a network's nodes run, and the memory that a run takes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The number of nodes on each backend. An operator that became several nodes counts once for each backend
    /// that has any of them.
    pub nodes_by_backend: BTreeMap<String, usize>,
    /// The number of parts that backends compiled.
    pub partitions: usize,
    /// The bytes that one run copies to, from or between backends' own memory.
    pub copied_bytes: usize,
    /// The memory for intermediate tensors that each [`WorkingMemory`](crate::WorkingMemory) holds.
    pub arena_bytes: usize,
}

impl Summary {
    /// It counts no bytes yet.
    pub(super) fn new(placement: &Placement) -> Self {
        let shares: HashSet<_> = placement
            .nodes()
            .map(|placed| (&placed.node.node().name, placed.backend))
            .collect();
        let mut nodes_by_backend = BTreeMap::new();
        for (_, backend) in shares {
            *nodes_by_backend.entry(backend.to_owned()).or_default() += 1;
        }
        Self {
            nodes_by_backend,
            partitions: placement.partitions.len(),
            ..Self::default()
        }
    }

    /// Plans run one after another, in the same arena.
    pub(super) fn of<'a>(plans: impl Iterator<Item = &'a Plan>) -> Self {
        let mut total = Self::default();
        for Plan { summary, .. } in plans {
            for (backend, count) in &summary.nodes_by_backend {
                *total.nodes_by_backend.entry(backend.clone()).or_default() += count;
            }
            total.partitions += summary.partitions;
            total.copied_bytes += summary.copied_bytes;
            total.arena_bytes = total.arena_bytes.max(summary.arena_bytes);
        }
        total
    }
}
