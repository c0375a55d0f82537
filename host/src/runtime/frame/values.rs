//! Where a model's values are during a run.

use armnn_plugin_api::{Constant, ElementType, GraphTensor, Shape, TensorInfo};

use crate::model::{Body, Origin, ValueId};
use crate::{Result, Tensor, TensorView};

/// A value that a step has written.
pub(super) enum Slot {
    Computed(Tensor),
    /// Later stages can build it into their graphs.
    Constant(GraphTensor),
}

impl Default for Slot {
    fn default() -> Self {
        Self::Computed(Tensor::default())
    }
}

impl Slot {
    /// Empties the slot, and gives its memory for reuse.
    pub(super) fn take_memory(&mut self) -> Tensor {
        match std::mem::take(self) {
            Self::Computed(tensor) => tensor,
            Self::Constant(_) => Tensor::default(),
        }
    }

    pub(super) fn assign(&mut self, source: &TensorView<'_>) -> Result<()> {
        let mut tensor = self.take_memory();
        tensor.assign(source)?;
        *self = Self::Computed(tensor);
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub(super) enum Inputs<'a> {
    Given(&'a [TensorView<'a>]),
    /// At load time, there is no data yet.
    Described(&'a [TensorInfo]),
}

/// Every value of a model, wherever it is.
#[derive(Clone, Copy)]
pub(in crate::runtime) struct Values<'a> {
    pub(in crate::runtime) body: &'a Body,
    pub(super) slots: &'a [Slot],
    pub(super) inputs: Inputs<'a>,
}

/// What is known of one value.
pub(in crate::runtime) struct Known<'a> {
    pub(in crate::runtime) element: &'a ElementType,
    pub(in crate::runtime) shape: &'a Shape,
    /// Absent only at load time.
    pub(in crate::runtime) bytes: Option<&'a [u8]>,
    pub(in crate::runtime) constant: Option<&'a Constant>,
}

impl Known<'_> {
    pub(in crate::runtime) fn info(&self) -> TensorInfo {
        TensorInfo::new(self.element.clone(), *self.shape)
    }
}

impl<'a> Values<'a> {
    pub(in crate::runtime) fn get(&self, id: ValueId) -> Known<'a> {
        let known = |info: &'a TensorInfo, bytes, constant| Known {
            element: &info.element,
            shape: &info.shape,
            bytes,
            constant,
        };
        let constant = |tensor: &'a GraphTensor| {
            known(&tensor.info, tensor.constant.as_ref().map(Constant::bytes), tensor.constant.as_ref())
        };
        match &self.body.values[id.0].origin {
            Origin::Constant(tensor) => constant(tensor),
            Origin::Input(index) => {
                let given = match self.inputs {
                    Inputs::Given(views) => known(views[*index].info(), Some(views[*index].bytes()), None),
                    Inputs::Described(infos) => known(&infos[*index], None, None),
                };
                // The caller only gives the data type; the quantization is the model's.
                let input = &self.body.inputs[*index];
                if input.any_element { given } else { Known { element: &input.element, ..given } }
            }
            Origin::Computed => match &self.slots[id.0] {
                Slot::Computed(tensor) => known(tensor.info(), Some(tensor.bytes()), None),
                Slot::Constant(tensor) => constant(tensor),
            },
        }
    }

    /// A value during a run.
    pub(in crate::runtime) fn view(&self, id: ValueId) -> TensorView<'a> {
        let value = self.get(id);
        let view = value.bytes.and_then(|bytes| TensorView::from_bytes(value.info(), bytes).ok());
        view.expect("during a run, every value has data that suits its type")
    }
}
