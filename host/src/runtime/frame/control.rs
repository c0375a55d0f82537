//! Runs the steps that hold other models: branches and loops.

use super::{Frame, Inputs, Values};
use crate::model::{Action, Body, Step};
use crate::runtime::network::{Network, check_inputs};
use crate::runtime::plan::Context;
use crate::{Error, Model, Result, Tensor, TensorView};

/// One thread's memory for a branch or a loop.
pub(super) struct Nested {
    /// For the step's two models, in the order in which its action names them.
    pub(super) frames: [Frame; 2],
    /// The values that the step has arrived at, and room for the next ones.
    results: [Vec<Tensor>; 2],
}

impl Frame {
    pub(super) fn run_control(
        &mut self,
        network: &Network,
        body: &Body,
        inputs: &[TensorView<'_>],
        position: usize,
        context: &mut Context,
    ) -> Result<()> {
        let step = &body.steps[position];
        let (Action::If { then: first, otherwise: second } | Action::While { condition: first, body: second }) =
            &step.action
        else {
            unreachable!("lowerings run as stages");
        };
        let Nested { frames: [first_frame, second_frame], results: [results, next] } = (self.nested.entry(position))
            .or_insert_with(|| Nested { frames: [Frame::new(first), Frame::new(second)], results: Default::default() });
        let values = Values { body, slots: &self.slots, inputs: Inputs::Given(inputs) };
        let arguments: Vec<_> = step.inputs.iter().flatten().map(|&value| values.view(value)).collect();
        let mut call = |frame: &mut Frame, model: &Model, arguments: &[TensorView<'_>], results: &mut Vec<Tensor>| {
            check_inputs(model.inputs(), arguments.iter().map(TensorView::info))
                .map_err(|error| invalid(step, error.to_string()))?;
            frame.run(network, &model.0, arguments, &mut [], context)?;
            let values = frame.values(&model.0, arguments);
            assign_all(results, model.0.outputs.iter().map(|&output| values.view(output)))
        };

        if let Action::If { .. } = step.action {
            let (frame, branch) =
                if truth(step, arguments.first())? { (first_frame, first) } else { (second_frame, second) };
            call(frame, branch, &arguments[1..], results)?;
        } else {
            assign_all(results, arguments.iter().cloned())?;
            loop {
                let carried: Vec<_> = results.iter().map(Tensor::view).collect();
                call(first_frame, first, &carried, next)?;
                if !truth(step, next.first().map(Tensor::view).as_ref())? {
                    break;
                }
                call(second_frame, second, &carried, next)?;
                std::mem::swap(results, next);
            }
        }

        if results.len() != step.outputs.len() {
            return Err(invalid(step, format!("it has {} results for {} outputs", results.len(), step.outputs.len())));
        }
        step.outputs.iter().zip(results).try_for_each(|(output, result)| self.slots[output.0].assign(&result.view()))
    }
}

fn assign_all<'a>(tensors: &mut Vec<Tensor>, sources: impl ExactSizeIterator<Item = TensorView<'a>>) -> Result<()> {
    tensors.resize_with(sources.len(), Tensor::default);
    tensors.iter_mut().zip(sources).try_for_each(|(tensor, source)| tensor.assign(&source))
}

fn truth(step: &Step, condition: Option<&TensorView<'_>>) -> Result<bool> {
    match condition {
        Some(tensor) if tensor.info().shape.element_count() == 1 => Ok(tensor.to_f64()[0] != 0.0),
        Some(tensor) => Err(invalid(step, format!("the condition must be one element, but is {}", tensor.info()))),
        None => Err(invalid(step, "there is no condition".into())),
    }
}

fn invalid(step: &Step, problem: String) -> Error {
    Error::InvalidNode { node: step.name.clone(), operator: step.operator.clone(), problem }
}
