//! An operator at its place in the graph that is being built, and what most lowerings ask of it.

use std::ops::{Deref, DerefMut};

use armnn_plugin_api::ops::{Bounds, UnaryFunction};
use armnn_plugin_api::{ElementType, Op, TensorId};

use super::super::flat::Table;
use super::super::tensor::Kind;
use super::{Operator, Result, code};
use crate::graph::{Activation, stored_bounds};
use crate::model::{LowerError, Lowering};

/// It dereferences to the [`Lowering`].
pub(super) struct Site<'a, 'b> {
    pub(super) operator: &'a Operator,
    graph: &'a mut Lowering<'b>,
}

impl<'a, 'b> Site<'a, 'b> {
    pub(super) fn new(operator: &'a Operator, graph: &'a mut Lowering<'b>) -> Self {
        Self { operator, graph }
    }

    pub(super) fn code(&self) -> i32 {
        self.operator.code
    }

    pub(super) fn options(&self) -> Table<'a> {
        self.operator.options()
    }

    /// An option that counts something.
    pub(super) fn count_option(&self, field: usize, default: i32) -> Result<usize> {
        let value = self.options().number_or(field, default)?;
        usize::try_from(value).map_err(|_| LowerError::Invalid(format!("option {field} is negative: {value}")))
    }

    /// The axis of `rank` that an option names.
    pub(super) fn axis_option(&self, field: usize, rank: usize) -> Result<usize> {
        Ok(self.axis(self.options().number::<i32>(field)?.into(), rank)?)
    }

    /// Whether the first input is complex, and so has a last axis that the file does not count.
    pub(super) fn is_complex(&self) -> bool {
        self.operator.input_kinds.first() == Some(&Kind::Complex)
    }

    /// The element type that the file gives an output.
    pub(super) fn declared(&self, index: usize) -> Result<ElementType> {
        let output = self.operator.outputs.get(index);
        let element = &output.ok_or_else(|| LowerError::Invalid(format!("output {index} is absent")))?.info.element;
        // Converters leave stray scales on indices and shapes.
        let stray = element.data_type.size() >= 4 && self.code() != code::QUANTIZE;
        Ok(if stray { element.data_type.into() } else { element.clone() })
    }

    /// Gives a result the quantization that the file declares. LiteRT moves stored values without looking at scales.
    pub(super) fn as_declared(&mut self, result: TensorId, index: usize) -> Result {
        let declared = self.declared(index)?;
        self.relabel(result, &declared, &format!("output {index}"))
    }

    /// An input's stored values, as if they had the element type of the first output.
    pub(super) fn input_like_output(&mut self, index: usize) -> Result {
        let (input, declared) = (self.input(index)?, self.declared(0)?);
        self.relabel(input, &declared, &format!("input {index}"))
    }

    fn relabel(&mut self, tensor: TensorId, element: &ElementType, subject: &str) -> Result {
        let (expected, found) = (element.data_type, self.info(tensor).data_type());
        if expected != found {
            return Err(LowerError::Invalid(format!("{subject} must be {expected}, but is {found}")));
        }
        Ok(self.cast(tensor, element.clone())?)
    }

    /// Adds a node whose output has the declared element type.
    pub(super) fn add_declared(&mut self, op: Op, inputs: impl IntoIterator<Item: Into<Option<TensorId>>>) -> Result {
        let declared = self.declared(0)?;
        Ok(self.add_as(op, inputs, declared)?)
    }

    /// Has `add` make the first output within some bounds, and applies the fused activation in option `field`.
    pub(super) fn fused(&mut self, field: usize, add: impl FnOnce(&mut Self, Bounds) -> Result) -> Result {
        const TANH: u8 = 4;
        let (function, element) = (self.options().number::<u8>(field)?, self.declared(0)?);
        let clamp = match function {
            0 | TANH => Bounds::NONE,
            1 => stored_bounds(&element, 0.0, f32::INFINITY),
            2 => stored_bounds(&element, -1.0, 1.0),
            3 => stored_bounds(&element, 0.0, 6.0),
            _ => return Err(LowerError::Unsupported(format!("fused activation {function} is not implemented"))),
        };
        let result = add(self, clamp)?;
        if function != TANH {
            return Ok(result);
        }
        Ok(self.activation(Activation::Unary(UnaryFunction::Tanh), result, &element)?)
    }

    /// Adds the fused activation in option `field` after a result that has no clamp of its own.
    pub(super) fn then_fused(&mut self, field: usize, result: TensorId) -> Result {
        self.fused(field, |site, Bounds { min, max }| {
            Ok(if (Bounds { min, max }) == Bounds::NONE { result } else { site.clamp(result, min, max)? })
        })
    }
}

impl<'b> Deref for Site<'_, 'b> {
    type Target = Lowering<'b>;

    fn deref(&self) -> &Self::Target {
        self.graph
    }
}

impl DerefMut for Site<'_, '_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.graph
    }
}
