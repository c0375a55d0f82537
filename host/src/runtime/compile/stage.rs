//! A compiled run of steps, and the conditions under which it can be used again.

use std::sync::Arc;

use armnn_plugin_api::{Constant, GraphTensor, TensorInfo};
use foldhash::HashMap;

use crate::Graph;
use crate::model::ValueId;
use crate::runtime::plan::Plan;
use crate::runtime::values::Values;

pub(in crate::runtime) struct Stage {
    /// The first step that it leaves to the next stage.
    pub(in crate::runtime) end: usize,
    /// All that it assumed about the values that exist when it starts.
    pub(super) guards: Vec<Guard>,
    /// The value for each input of the plan.
    pub(in crate::runtime) inputs: Vec<ValueId>,
    /// The value for each output of the plan.
    pub(in crate::runtime) outputs: Vec<(ValueId, TensorInfo)>,
    /// Results that are the same in every run.
    pub(in crate::runtime) constants: Vec<(ValueId, GraphTensor)>,
    pub(in crate::runtime) plan: Arc<Plan>,
    /// With a debug callback, the graph. Its outputs then go on after those above, with those of every node.
    pub(in crate::runtime) watched: Option<Graph>,
    /// Weights that were derived from others, where later plans may need them again.
    pub(super) _derived: Vec<Constant>,
    /// Whether its programs were resized from those of another stage.
    pub(super) is_resized: bool,
}

pub(super) struct Guard {
    pub(super) value: ValueId,
    pub(super) info: TensorInfo,
    /// Present if the stage depends on the value's data too.
    pub(super) data: Option<Constant>,
    /// Whether the value is a constant, whose data is then part of the graph.
    pub(super) is_constant: bool,
}

impl Stage {
    /// The total [cost](Self::cost) of the stages that are kept for each place at which one starts.
    pub(in crate::runtime) const BUDGET: usize = 64;

    /// A resized stage shares most of its memory with its original, unless its instances have buffers of their own.
    pub(in crate::runtime) fn cost(&self) -> usize {
        if self.is_resized && self.plan.own_bytes() == 0 {
            1
        } else {
            4
        }
    }

    pub(in crate::runtime) fn suits(&self, values: &Values<'_>) -> bool {
        self.guards.iter().all(|guard| {
            let value = values.get(guard.value);
            let same_data = |data: &Constant| match value.constant {
                Some(constant) => constant == data,
                None => value.bytes == Some(data.bytes()),
            };
            value.is_tensor
                && *value.element == guard.info.element
                && *value.shape == guard.info.shape
                && guard.data.as_ref().is_none_or(same_data)
        })
    }

    /// The types of the model's outputs, for its last stage.
    pub(in crate::runtime) fn final_infos(&self, values: &Values<'_>) -> Vec<TensorInfo> {
        let computed = self.outputs.iter().map(|(value, info)| (value, info));
        let own: HashMap<_, _> = computed
            .chain(
                self.constants
                    .iter()
                    .map(|(value, tensor)| (value, &tensor.info)),
            )
            .collect();
        let info = |output| {
            own.get(output)
                .map_or_else(|| values.get(*output).info(), |&info| info.clone())
        };
        values.body.outputs.iter().map(info).collect()
    }
}
