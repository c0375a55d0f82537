//! What a pass proposes.

use std::ops::{Deref, DerefMut};

use armnn_plugin_api::{ElementType, Op, TensorId};

use super::{Site, Value};
use crate::{Graph, GraphBuilder};

/// A small graph of its own, whose inputs are tensors of the draft. It dereferences to its builder, so it is valid by
/// construction, and a pass that would break a rule proposes nothing.
pub(super) struct Patch {
    builder: GraphBuilder,
    taps: Vec<TensorId>,
}

impl Patch {
    /// Its nodes have the name of `site`, until it is given another.
    pub(super) fn new(site: Site<'_>) -> Self {
        let mut builder = GraphBuilder::new();
        builder.name(site.name());
        Self { builder, taps: Vec::new() }
    }

    /// A tensor of the draft, as an input of the patch.
    pub(super) fn tap(&mut self, value: Value<'_>) -> TensorId {
        self.taps.push(value.id);
        self.builder.input(value.info().clone()).expect("it is a tensor of a valid graph")
    }

    /// Adds a node with the name and the output type of `site`, and with `inputs` in place of its first inputs.
    pub(super) fn repeat(&mut self, site: Site<'_>, op: Op, inputs: &[TensorId]) -> Option<TensorId> {
        self.repeat_as(site, op, inputs, site.result().element.clone())
    }

    pub(super) fn repeat_as(
        &mut self,
        site: Site<'_>,
        op: Op,
        inputs: &[TensorId],
        output: ElementType,
    ) -> Option<TensorId> {
        let ports = 0..site.node().node().inputs.len().max(inputs.len());
        let input = |port: usize| inputs.get(port).copied().or_else(|| Some(self.tap(site.input(port)?)));
        let inputs: Vec<_> = ports.map(input).collect();
        self.name(site.name()).add_as(op, inputs, output).ok()
    }

    /// The patch as a graph and what it reads, if its outputs can stand for those of `site`.
    pub(super) fn finish(self, site: Site<'_>, outputs: Vec<TensorId>) -> Option<(Graph, Vec<TensorId>)> {
        let fits = outputs.iter().map(|&output| self.info(output)).eq(site.node().outputs());
        Some((fits.then(|| self.builder.finish(outputs).ok())??, self.taps))
    }
}

impl Deref for Patch {
    type Target = GraphBuilder;

    fn deref(&self) -> &GraphBuilder {
        &self.builder
    }
}

impl DerefMut for Patch {
    fn deref_mut(&mut self) -> &mut GraphBuilder {
        &mut self.builder
    }
}
