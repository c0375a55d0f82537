//! Rewrites a graph into a cheaper one with the same results. Integer results stay bit-identical.
//!
//! The driver copies the graph node by node into a *draft*, and offers each copy to the passes. A
//! pass looks at that node (a [`Site`]) and at its producers, and may propose a [`Patch`] that
//! computes the same outputs. If the patch lowers the graph's [`measure`], the driver copies the
//! patch instead of the node, and offers the patch's nodes to the passes too. Such sweeps repeat
//! until one changes nothing. Each sweep takes linear time, and drops dead nodes.

mod affine;
mod branches;
mod broadcasts;
mod caches;
mod clamps;
mod composites;
mod constants;
mod conversions;
mod draft;
mod duplicates;
mod filters;
mod half;
mod matmul;
mod measure;
mod padding;
mod patch;
mod pointwise;
mod premise;
mod reshapes;
mod sink;
mod site;
mod subsample;
mod tables;
mod transposes;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use armnn_plugin_api::{Constant, NodeRef, TensorId};
use draft::Draft;
pub(crate) use half::to_half;
pub(crate) use measure::is_layout;
use patch::{Patch, Proposal};
use premise::Term;
pub(crate) use premise::{Inequality, Premise};
use site::{Site, Value};

use crate::partition::Pins;
use crate::{Graph, GraphBuilder, Result};

/// Builds a replacement for the site in the patch, and gives the patch's tensors that replace the
/// node's outputs. `None` proposes nothing.
type Pass = fn(Site<'_>, &mut Patch<'_>) -> Option<Vec<TensorId>>;

const FOLD_CONSTANTS: (&str, Pass) = ("fold-constants", constants::fold);

/// The passes, in the order in which they are tried on each node.
const PASSES: &[(&str, Pass)] = &[
    FOLD_CONSTANTS,
    ("merge-duplicates", duplicates::merge),
    ("merge-reshapes", reshapes::merge),
    ("merge-transposes", transposes::merge),
    ("transpose-as-reshape", transposes::as_reshape),
    ("cancel-conversions", conversions::cancel),
    ("drop-broadcast", broadcasts::drop_broadcast),
    ("extreme-as-clamp", clamps::from_extreme),
    ("recognise-activation", composites::activation),
    ("recognise-layer-norm", composites::layer_norm),
    ("recognise-rms-norm", composites::rms_norm),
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
    ("share-heads", caches::share_heads),
    ("attend-to-past", caches::attend_to_past),
    ("attend-in-place", caches::attend_in_place),
];

/// One change that the optimizer made.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Rewrite<'a> {
    /// Counts from 1, over all the graphs of a network.
    pub number: usize,
    /// The name of the pass.
    pub pass: &'static str,
    /// The node that was replaced.
    pub replaced: NodeRef<'a>,
    /// The nodes that replace it. The patch's inputs are non-constant tensors that existed before.
    pub patch: &'a Graph,
}

pub(crate) type Observer = Arc<dyn Fn(&Rewrite<'_>) + Send + Sync>;
type Fold<'a> = &'a dyn Fn(&mut GraphBuilder, TensorId) -> Result<Constant>;
type Premises<'a> = Option<&'a dyn Fn(Premise)>;

pub(crate) struct Optimizer<'a> {
    /// Computes a tensor that follows from constants alone, and records its data in the builder.
    pub(crate) fold: Fold<'a>,
    /// Is told all that the result depends on, if it is to serve other sizes too.
    pub(crate) premises: Premises<'a>,
    /// The pinned nodes, by name. They are never rewritten.
    pub(crate) pins: &'a Pins,
    /// Whether a rewrite may turn a NaN into an infinity.
    pub(crate) fast_math: bool,
    pub(crate) observer: Option<&'a Observer>,
    pub(crate) rewrites: &'a AtomicUsize,
    pub(crate) max_rewrites: usize,
}

/// Folds a graph's constants, and rewrites nothing else.
pub(crate) fn fold_constants(graph: Graph, fold: Fold<'_>) -> Result<Graph> {
    let optimizer = Optimizer {
        fold,
        premises: None,
        pins: &Pins::new(),
        fast_math: false,
        observer: None,
        rewrites: &AtomicUsize::new(0),
        max_rewrites: usize::MAX,
    };
    optimizer.run_passes(&[FOLD_CONSTANTS], graph)
}

impl Optimizer<'_> {
    pub(crate) fn run(&self, graph: Graph) -> Result<Graph> {
        self.run_passes(PASSES, graph)
    }

    fn run_passes(&self, passes: &[(&'static str, Pass)], mut graph: Graph) -> Result<Graph> {
        loop {
            let mut draft = Draft::new(graph, self.pins, self.premises)?;
            let mut is_stable = true;
            while let Some(index) = draft.copy_next()? {
                match self.propose(passes, draft.site(index)) {
                    Some(proposal) => {
                        draft.replace(index, proposal);
                        is_stable = false;
                    }
                    None => draft.keep(index),
                }
            }
            graph = draft.finish()?;
            if is_stable {
                return Ok(graph);
            }
        }
    }

    /// The first proposed patch that is a valid replacement and lowers the measure.
    fn propose(&self, passes: &[(&'static str, Pass)], site: Site<'_>) -> Option<Proposal> {
        if site.is_pinned() || self.rewrites.load(Ordering::Relaxed) >= self.max_rewrites {
            return None;
        }
        let mut patch = Patch::new(site, self.fold, self.fast_math);
        passes.iter().find_map(|&(pass, propose)| {
            patch.clear();
            let outputs = propose(site, &mut patch)?;
            let proposal = patch
                .finish(outputs)
                .filter(|proposal| measure::is_lowered(site, proposal))?;
            let number = self.rewrites.fetch_add(1, Ordering::Relaxed) + 1;
            tracing::debug!("rewrite {number}: {pass} at `{}`", site.name());
            if let Some(observer) = self.observer {
                observer(&Rewrite {
                    number,
                    pass,
                    replaced: site.node(),
                    patch: &proposal.graph,
                });
            }
            Some(proposal)
        })
    }
}

#[cfg(test)]
mod tests {
    use armnn_plugin_api::ops::BinaryFunction::Add;
    use armnn_plugin_api::ops::UnaryFunction::Neg;
    use armnn_plugin_api::{DataType, TensorInfo};

    use super::*;

    fn swap_operands(site: Site<'_>, patch: &mut Patch<'_>) -> Option<Vec<TensorId>> {
        let inputs = [site.input(1)?, site.input(0)?].map(|input| patch.tap(input));
        Some(vec![patch.repeat(site, site.op().clone(), &inputs)?])
    }

    fn negate_twice(site: Site<'_>, patch: &mut Patch<'_>) -> Option<Vec<TensorId>> {
        let same = patch.repeat(site, site.op().clone(), &[])?;
        let negated = patch.unary(Neg, same).ok()?;
        Some(vec![patch.unary(Neg, negated).ok()?])
    }

    fn transpose_twice(site: Site<'_>, patch: &mut Patch<'_>) -> Option<Vec<TensorId>> {
        let same = patch.repeat(site, site.op().clone(), &[])?;
        let turned = patch.transpose(same, &[1, 0]).ok()?;
        Some(vec![patch.transpose(turned, &[1, 0]).ok()?])
    }

    #[test]
    fn passes_that_would_never_end_change_nothing() {
        let mut builder = GraphBuilder::new();
        let x = builder
            .input(TensorInfo::new(DataType::F32, [3, 3]))
            .unwrap();
        let turned = builder.transpose(x, &[1, 0]).unwrap();
        let sum = builder.binary(Add, x, turned).unwrap();
        let graph = builder.finish([sum]).unwrap();
        let rewrites = AtomicUsize::new(0);
        let optimizer = Optimizer {
            fold: &|_, _| unreachable!("the graph has no constants"),
            premises: None,
            pins: &Pins::new(),
            fast_math: false,
            observer: None,
            rewrites: &rewrites,
            max_rewrites: 10,
        };
        let endless: &[(&str, Pass)] = &[
            ("swap", swap_operands),
            ("negate", negate_twice),
            ("turn", transpose_twice),
        ];
        assert_eq!(optimizer.run_passes(endless, graph.clone()).unwrap(), graph);
        assert_eq!(rewrites.into_inner(), 0);
    }
}
