//! Takes a large image through several nodes a strip of rows at a time, so that the tensors between them stay in cache.
//!
//! It rewrites the graph: each strip gets its own copy of the nodes, which read slices and end in one concatenation.
//! Neither moves any bytes. The rows that two strips both need are computed twice. Whole groups of fused nodes are taken,
//! and no kernel's arithmetic depends on the rows that it is given, so every result keeps its bits.

mod reach;
mod rewrite;

use std::ops::Range;

use armnn_plugin_api::{NodeRef, Subgraph, TensorId};
use reach::Reach;
use rewrite::Rewriter;

use crate::products::is_product;

/// The most groups that one run of strips goes through.
const MOST_GROUPS: usize = 12;
/// With fewer rows, a strip's kernels would be inefficient.
const LEAST_ROWS: usize = 4;
/// The most strips of a batch. It bounds the nodes that are added.
const MOST_STRIPS: usize = 512;

/// A rewritten graph, and for each of its nodes the one that it came from.
pub(crate) struct Split {
    pub(crate) graph: Subgraph,
    pub(crate) origins: Vec<u32>,
}

/// Some nodes that work row by row, of which only the last one's output is needed afterwards.
struct Segment<'a> {
    graph: &'a Subgraph,
    nodes: Vec<(u32, Reach)>,
}

/// `groups` has the nodes of each step, in order. `cache` is the bytes of all the threads' own caches.
pub(crate) fn split(graph: &Subgraph, groups: &[Vec<u32>], cache: usize) -> Option<Split> {
    graph.tensors.iter().any(|tensor| tensor.constant.is_none() && tensor.info.byte_size() > cache / 4).then_some(())?;
    let mut last_reader = vec![0; graph.tensors.len()];
    for (place, group) in groups.iter().enumerate() {
        let inputs = group.iter().flat_map(|&node| graph.nodes[node as usize].present_inputs());
        inputs.for_each(|input| last_reader[input.index()] = place);
    }
    graph.outputs.iter().for_each(|output| last_reader[output.index()] = usize::MAX);

    let planner = Planner { graph, groups, last_reader, cache };
    let (mut rewriter, mut next, mut changed) = (Rewriter::new(graph), 0, false);
    while next < groups.len() {
        let plans = (next + 2..=groups.len().min(next + MOST_GROUPS)).filter_map(|end| planner.plan(next..end));
        match plans.max_by_key(|plan| plan.gain) {
            Some(plan) => {
                rewriter.add_strips(&plan.segment, plan.strips);
                (next, changed) = (plan.end, true);
            }
            None => {
                groups[next].iter().for_each(|&node| rewriter.keep(node));
                next += 1;
            }
        }
    }
    changed.then(|| rewriter.finish())
}

struct Planner<'a> {
    graph: &'a Subgraph,
    groups: &'a [Vec<u32>],
    /// For each tensor, the last group that reads it.
    last_reader: Vec<usize>,
    cache: usize,
}

struct Plan<'a> {
    segment: Segment<'a>,
    end: usize,
    /// Of each image.
    strips: usize,
    /// Roughly the nanoseconds that it saves.
    gain: usize,
}

impl<'a> Planner<'a> {
    fn bytes(&self, id: TensorId) -> usize {
        self.graph[id].info.byte_size()
    }

    fn output(&self, group: &[u32]) -> TensorId {
        self.graph.nodes[group[group.len() - 1] as usize].outputs[0]
    }

    /// The bytes of the weights, or else of the other tensors, that a group reads from outside itself.
    fn bytes_read(&self, group: &[u32], weights: bool) -> usize {
        let nodes = || group.iter().map(|&node| &self.graph.nodes[node as usize]);
        let inputs =
            nodes().flat_map(|node| node.present_inputs()).filter(|&id| nodes().all(|node| node.outputs[0] != id));
        inputs.filter(|&id| self.graph[id].constant.is_some() == weights).map(|id| self.bytes(id)).sum()
    }

    /// `None` unless these groups can go in strips, and gain by it.
    fn plan(&self, range: Range<usize>) -> Option<Plan<'a>> {
        let (graph, groups, budget) = (self.graph, &self.groups[range.clone()], self.cache / 2);
        let between = || groups[..groups.len() - 1].iter().map(|group| self.output(group));
        let spilled: usize = between().map(|id| self.bytes(id)).filter(|&bytes| bytes > budget / 2).sum();
        let is_closed = between().all(|id| (range.start + 1..range.end).contains(&self.last_reader[id.index()]));
        (spilled > 0 && is_closed).then_some(())?;
        let nodes = groups.iter().flatten().map(|&node| Some((node, Reach::of(graph.node(node as usize))?)));
        let segment = Segment { graph, nodes: nodes.collect::<Option<_>>()? };

        let weights: usize = groups.iter().map(|group| self.bytes_read(group, true)).sum();
        let widest = groups.iter().map(|group| self.bytes_read(group, false) + self.bytes(self.output(group))).max()?;
        let (batch, height) = (segment.shape()[0], segment.shape()[1]);
        let strips = (widest / batch).div_ceil(budget).min(height / LEAST_ROWS).max(1);
        (widest > self.cache * 3 / 4 && weights <= budget / 2 && (2..=MOST_STRIPS).contains(&(batch * strips)))
            .then_some(())?;

        // Writing a byte beyond the cache and reading it back takes about a tenth of a nanosecond.
        let mut cost = batch * strips * groups.len() * (self.cache / 512);
        let needed: Vec<_> = (0..strips).map(|strip| segment.rows_needed(strip, strips)).collect::<Option<_>>()?;
        for (place, &(node, _)) in segment.nodes.iter().enumerate() {
            let (node, computed) =
                (graph.node(node as usize), needed.iter().map(|rows| rows[place].len()).sum::<usize>());
            let rows = node.output(0).shape[1];
            cost += nanoseconds(node) * computed.saturating_sub(rows) / rows;
        }
        Some(Plan { gain: (spilled / 10).checked_sub(cost)?, segment, end: range.end, strips })
    }
}

/// A rough time for a node whose tensors are in cache.
fn nanoseconds(node: NodeRef<'_>) -> usize {
    let (output, size) = (node.output(0).shape, node.input(0).data_type().size());
    let taps = if is_product(node.op()) { node.input(1).shape.element_count() / output[3] } else { 0 };
    output.element_count().saturating_mul(16 + taps * size) / 100
}

impl Segment<'_> {
    fn output(&self) -> TensorId {
        self.graph.nodes[self.nodes[self.nodes.len() - 1].0 as usize].outputs[0]
    }

    fn shape(&self) -> armnn_plugin_api::Shape {
        self.graph[self.output()].info.shape
    }

    /// The rows that each node must compute for a strip. `None` if one of them would read nothing but padding.
    fn rows_needed(&self, strip: usize, strips: usize) -> Option<Vec<Range<usize>>> {
        let mut needed = vec![None; self.nodes.len()];
        needed[self.nodes.len() - 1] = Some(crate::parallel::share(self.shape()[1], strips, strip));
        for (place, (node, reach)) in self.nodes.iter().enumerate().rev() {
            let (read, _) = reach.rows(needed[place].clone()?);
            (!read.is_empty()).then_some(())?;
            for (port, &input) in self.graph.nodes[*node as usize].inputs.iter().enumerate() {
                let writes =
                    |&(earlier, _): &(u32, Reach)| self.graph.nodes[earlier as usize].outputs.first().copied() == input;
                let Some(earlier) = self.nodes[..place].iter().position(writes) else { continue };
                reach.is_image(port).then_some(())?;
                let rows: &mut Range<usize> = needed[earlier].get_or_insert(read.clone());
                *rows = rows.start.min(read.start)..rows.end.max(read.end);
            }
        }
        needed.into_iter().collect()
    }
}
