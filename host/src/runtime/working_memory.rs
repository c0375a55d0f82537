//! What one thread needs to run a network.

use super::frame::{Frame, Values};
use super::network::check_inputs;
use super::plan::Context;
use super::{LoadedNetwork, Summary};
use crate::{Result, TensorView};

/// One thread's intermediate tensors, outputs and recurrent state for a [`LoadedNetwork`], whose weights it shares.
pub struct WorkingMemory {
    network: LoadedNetwork,
    frame: Frame,
    context: Context,
}

impl WorkingMemory {
    pub(super) fn new(network: LoadedNetwork) -> Self {
        let context = Context { team: network.0.runtime.0.pool.team(), ..Context::default() };
        Self { frame: Frame::new(network.model()), context, network }
    }

    /// Runs the network on inputs in the model's order. A run that fails leaves the state as it was.
    pub fn run<'a>(&'a mut self, inputs: &'a [TensorView<'a>]) -> Result<Outputs<'a>> {
        let model = self.network.model();
        check_inputs(model.inputs(), inputs.iter().map(TensorView::info))?;
        self.frame.run(&self.network.0, &model.0, inputs, &mut self.context)?;
        self.frame.carry_state(&model.0, inputs)?;
        Ok(Outputs(self.frame.values(&model.0, inputs)))
    }

    /// Makes the next run start from the model's initial state.
    pub fn reset_state(&mut self) {
        self.frame.reset_state();
    }

    /// Describes the plans that the latest runs used.
    pub fn summary(&self) -> Summary {
        Summary::of(self.frame.plans().into_iter())
    }
}

/// The results of a run, borrowed from its [`WorkingMemory`].
#[derive(Clone, Copy)]
pub struct Outputs<'a>(Values<'a>);

impl<'a> Outputs<'a> {
    /// The output at a position in the model's order.
    pub fn get(self, index: usize) -> Option<TensorView<'a>> {
        self.0.body.outputs.get(index).map(|&value| self.0.view(value))
    }

    /// The output with this name.
    pub fn named(self, name: &str) -> Option<TensorView<'a>> {
        self.get(self.0.body.output_names.iter().position(|own| own == name)?)
    }

    /// Every output, in the model's order.
    pub fn iter(self) -> impl ExactSizeIterator<Item = TensorView<'a>> {
        self.0.body.outputs.iter().map(move |&value| self.0.view(value))
    }
}
