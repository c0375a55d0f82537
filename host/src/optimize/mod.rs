//! Rewrites a graph into a cheaper one that gives the same results: the same bits, where they are integers.
//!
//! The driver copies the graph node by node, and shows each copy to the passes. A pass looks at the node and what led
//! to it, and may propose a [`Patch`] that computes the same outputs. The driver checks it, and uses it in the node's
//! place. Such sweeps repeat until one changes nothing. Each takes linear time, and drops what is no longer used.

mod affine;
mod branches;
mod broadcasts;
mod clamps;
mod composites;
mod constants;
mod conversions;
mod draft;
mod duplicates;
mod half;
mod matmul;
mod padding;
mod patch;
mod pointwise;
mod reshapes;
mod sink;
mod subsample;
mod tables;
mod transposes;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use armnn_plugin_api::{Constant, NodeRef, TensorId};
use draft::{Draft, Site, Value};
pub(crate) use half::to_half;
use patch::Patch;

use crate::{Graph, Result};

/// A rewrite only enables a few others, so this many sweeps mean that two passes undo each other.
const MAX_SWEEPS: usize = 64;

/// Gives the tensors of the patch that stand for the node's outputs, or `None` to propose nothing.
type Pass = fn(Site<'_>, &mut Patch) -> Option<Vec<TensorId>>;

/// In the order in which they are asked.
const PASSES: &[(&str, Pass)] = &[
    ("fold-constants", constants::fold),
    ("merge-duplicates", duplicates::merge),
    ("merge-reshapes", reshapes::merge),
    ("merge-transposes", transposes::merge),
    ("transpose-as-reshape", transposes::as_reshape),
    ("cancel-conversions", conversions::cancel),
    ("drop-broadcast", broadcasts::drop_broadcast),
    ("extreme-as-clamp", clamps::from_extreme),
    ("recognise-activation", composites::activation),
    ("recognise-layer-norm", composites::layer_norm),
    ("fold-norm-affine", composites::norm_affine),
    ("sink-transpose", sink::transpose),
    ("sink-reshape", sink::reshape),
    ("fuse-clamp", clamps::fuse),
    ("fold-pad", padding::fold),
    ("simplify-matmul", matmul::simplify),
    ("scale-matmul-input", matmul::scale_input),
    ("depthwise-as-affine", pointwise::as_affine),
    ("fold-affine", affine::fold),
    ("merge-branches", branches::merge),
    ("expose-subsampling", subsample::expose),
    ("hoist-subsampling", subsample::hoist),
    ("merge-tables", tables::merge),
];

/// One change that the optimizer made.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Rewrite<'a> {
    /// Counts from 1, over all the graphs of a network.
    pub number: usize,
    /// The name of the pass.
    pub pass: &'static str,
    /// The node whose outputs now come from elsewhere.
    pub replaced: NodeRef<'a>,
    /// The nodes that compute them. Its inputs are tensors that were there before.
    pub patch: &'a Graph,
}

pub(crate) type Observer = Arc<dyn Fn(&Rewrite<'_>) + Send + Sync>;
type Evaluate<'a> = &'a dyn Fn(NodeRef<'_>) -> Result<Vec<Constant>>;

pub(crate) struct Optimizer<'a> {
    /// Computes a node whose inputs are all constant.
    pub(crate) evaluate: Evaluate<'a>,
    /// By node name. These nodes stay as they are.
    pub(crate) pins: &'a HashMap<String, usize>,
    pub(crate) observer: Option<&'a Observer>,
    pub(crate) rewrites: &'a AtomicUsize,
    pub(crate) max_rewrites: usize,
}

impl Optimizer<'_> {
    pub(crate) fn run(&self, mut graph: Graph) -> Result<Graph> {
        for _ in 0..MAX_SWEEPS {
            let before = self.rewrites.load(Ordering::Relaxed);
            graph = self.sweep(&graph)?;
            if self.rewrites.load(Ordering::Relaxed) == before {
                return Ok(graph);
            }
        }
        tracing::warn!("the optimizer stopped after {MAX_SWEEPS} sweeps, before the graph was stable");
        Ok(graph)
    }

    fn sweep(&self, graph: &Graph) -> Result<Graph> {
        let mut draft = Draft::new(graph, self.evaluate, self.pins)?;
        for node in graph.nodes() {
            let index = draft.copy(node)?;
            let outputs = match self.propose(draft.site(index)) {
                Some((patch, taps)) => draft.apply(&patch, &taps)?,
                None => draft.keep(index),
            };
            draft.replace(&node.node().outputs, &outputs);
        }
        draft.finish()
    }

    /// The first patch that a pass proposes and that fits, and the tensors that it reads.
    fn propose(&self, site: Site<'_>) -> Option<(Graph, Vec<TensorId>)> {
        if site.is_pinned() || self.rewrites.load(Ordering::Relaxed) >= self.max_rewrites {
            return None;
        }
        PASSES.iter().find_map(|&(pass, propose)| {
            let mut patch = Patch::new(site);
            let outputs = propose(site, &mut patch)?;
            let (patch, taps) = patch.finish(site, outputs)?;
            let number = self.rewrites.fetch_add(1, Ordering::Relaxed) + 1;
            tracing::debug!("rewrite {number}: {pass} at `{}`", site.name());
            if let Some(observer) = self.observer {
                observer(&Rewrite { number, pass, replaced: site.node(), patch: &patch });
            }
            Some((patch, taps))
        })
    }
}
