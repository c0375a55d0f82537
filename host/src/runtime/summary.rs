//! The figures that describe how a network was laid out.

use std::collections::{BTreeMap, HashMap};

use super::Placement;
use super::plan::Plan;

/// Where a network's nodes run, and the memory that a run takes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The number of nodes on each backend. An operator that became several nodes counts once, for the backend that
    /// has most of them.
    pub nodes_by_backend: BTreeMap<String, usize>,
    /// The number of parts that backends compiled.
    pub partitions: usize,
    /// The bytes that one run copies to, from or between backends' own memory.
    pub copied_bytes: usize,
    /// The memory for intermediate tensors that each [`WorkingMemory`](crate::WorkingMemory) holds.
    pub arena_bytes: usize,
}

impl Summary {
    pub(super) fn new(placement: &Placement, copied_bytes: usize, arena_bytes: usize) -> Self {
        let mut shares: HashMap<&str, BTreeMap<&str, usize>> = HashMap::new();
        for placed in placement.nodes() {
            *shares.entry(&placed.node.node().name).or_default().entry(placed.backend).or_default() += 1;
        }
        let mut nodes_by_backend = BTreeMap::new();
        for (backend, _) in shares.values().filter_map(|share| share.iter().max_by_key(|&(_, count)| count)) {
            *nodes_by_backend.entry((*backend).to_owned()).or_default() += 1;
        }
        Self { nodes_by_backend, partitions: placement.partitions.len(), copied_bytes, arena_bytes }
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
