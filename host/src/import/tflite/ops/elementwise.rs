//! Operators that compute each element alone.

use armnn_plugin_api::integer::Multiplier;
use armnn_plugin_api::ops::{BinaryFunction, Comparison, Rounding, Ties, UnaryFunction};
use armnn_plugin_api::{DataType, ElementType, Op, TensorId};

use super::{Result, Site, code};
use crate::graph::{Activation, power_of_two};
use crate::model::LowerError;

fn activate(site: &mut Site<'_, '_>, activation: Activation) -> Result {
    let (input, output) = (site.input(0)?, site.declared(0)?);
    Ok(site.activation(activation, input, &output)?)
}

pub(super) fn unary(site: &mut Site<'_, '_>, function: UnaryFunction) -> Result {
    activate(site, Activation::Unary(function))
}

pub(super) fn bounded(site: &mut Site<'_, '_>, min: f32, max: f32) -> Result {
    activate(site, Activation::Bounded { min, max })
}

pub(super) fn leaky_relu(site: &mut Site<'_, '_>) -> Result {
    activate(site, Activation::LeakyRelu { slope: site.options().number(0)? })
}

/// LiteRT negates stored values, whatever their scale.
pub(super) fn negate(site: &mut Site<'_, '_>) -> Result {
    let input = site.input(0)?;
    let data_type = site.info(input).data_type();
    let stored = site.cast(input, data_type)?;
    Ok(site.unary(UnaryFunction::Neg, stored)?)
}

/// An int16 input has int8 slopes.
pub(super) fn prelu(site: &mut Site<'_, '_>) -> Result {
    let [input, slopes] = site.inputs()?;
    let element = ElementType { data_type: site.info(input).data_type(), ..site.info(slopes).element.clone() };
    let slopes = site.cast(slopes, element)?;
    site.add_declared(Op::binary(BinaryFunction::Prelu), [input, slopes])
}

pub(super) fn square(site: &mut Site<'_, '_>) -> Result {
    let input = site.input(0)?;
    site.add_declared(Op::binary(BinaryFunction::Mul), [input, input])
}

pub(super) fn binary(site: &mut Site<'_, '_>, function: BinaryFunction) -> Result {
    let inputs = site.inputs::<2>()?;
    site.add_declared(Op::binary(function), inputs)
}

/// An operator with a fused activation.
pub(super) fn arithmetic(site: &mut Site<'_, '_>, function: BinaryFunction) -> Result {
    let mut inputs = site.inputs::<2>()?;
    if matches!(function, BinaryFunction::Add | BinaryFunction::Sub) && site.options().number_or::<u8>(1, 1)? != 0 {
        inputs = align_powers_of_two(site, inputs)?;
    }
    site.fused(0, |site, clamp| site.add_declared(Op::Binary { function, rounding: Rounding::Double, clamp }, inputs))
}

/// Where all three int16 scales are powers of two, LiteRT rounds the finer input to the output's scale first.
fn align_powers_of_two(site: &mut Site<'_, '_>, inputs: [TensorId; 2]) -> Result<[TensorId; 2]> {
    let exponent = |element: &ElementType| match (element.data_type, element.per_tensor()) {
        (DataType::I16, Some((scale, 0))) => power_of_two(scale),
        _ => None,
    };
    let output = site.declared(0)?;
    let (Some(target), [Some(a), Some(b)]) = (exponent(&output), inputs.map(|id| exponent(&site.info(id).element)))
    else {
        return Ok(inputs);
    };
    if a.max(b) != target {
        return Ok(inputs);
    }
    let exact = |exponent| ElementType::quantized(DataType::I16, 2f32.powi(exponent), 0);
    let mut align = |input, exponent| -> Result {
        let mut input = site.cast(input, exact(exponent))?;
        if exponent != target {
            input = site.add_as(Op::Requantize { rounding: Rounding::SingleAway }, [input], exact(target))?;
        }
        Ok(site.cast(input, output.clone())?)
    };
    Ok([align(inputs[0], a)?, align(inputs[1], b)?])
}

pub(super) fn extreme(site: &mut Site<'_, '_>, function: BinaryFunction) -> Result {
    let (a, b) = (site.input_like_output(0)?, site.input_like_output(1)?);
    Ok(site.binary(function, a, b)?)
}

pub(super) fn add_all(site: &mut Site<'_, '_>) -> Result {
    let (first, all) = (site.input(0)?, site.all_inputs()?);
    all[1..].iter().try_fold(first, |sum, &term| site.add_declared(Op::binary(BinaryFunction::Add), [sum, term]))
}

pub(super) fn compare(site: &mut Site<'_, '_>, function: Comparison) -> Result {
    /// LiteRT compares the real values of 8-bit tensors with this many fractional bits, and wider ones as stored.
    const BITS: i32 = 8;
    let [mut a, mut b] = site.inputs()?;
    let same = site.info(a).element == site.info(b).element;
    for input in [&mut a, &mut b] {
        let element = site.info(*input).element.clone();
        *input = match (element.per_tensor(), element.data_type.size()) {
            (None, _) => *input,
            (Some((scale, _)), 1) if same && scale >= 2f32.powi(1 - BITS) => *input,
            (Some((scale, zero_point)), 1) => site.table(*input, DataType::I32, |stored| {
                Multiplier::new(scale.into()).double(i64::from(stored - zero_point) << BITS).into()
            })?,
            _ => site.cast(*input, element.data_type)?,
        };
    }
    Ok(site.compare(function, a, b)?)
}

pub(super) fn select(site: &mut Site<'_, '_>) -> Result {
    let (mut condition, a, b) = (site.input(0)?, site.input_like_output(1)?, site.input_like_output(2)?);
    let (own, rank) = (site.shape(condition), site.shape(a).rank());
    if site.code() == code::SELECT && own.rank() == 1 && rank > 1 {
        // The older operator takes a vector to choose along the first axis.
        condition = site.reshape(condition, &[&own[..], &vec![1; rank - 1]].concat())?;
    }
    Ok(site.add(Op::Select, [condition, a, b])?)
}

pub(super) fn cast(site: &mut Site<'_, '_>) -> Result {
    let (input, output) = (site.input(0)?, site.declared(0)?);
    Ok(site.cast(input, output)?)
}

pub(super) fn quantize(site: &mut Site<'_, '_>) -> Result {
    let input = site.input(0)?;
    let from_floats = site.info(input).data_type().is_float();
    let op =
        if from_floats { Op::Quantize { ties: Ties::Away } } else { Op::Requantize { rounding: Rounding::Double } };
    site.add_declared(op, [input])
}

pub(super) fn dequantize(site: &mut Site<'_, '_>) -> Result {
    let input = site.input(0)?;
    if site.info(input).data_type().is_float() { cast(site) } else { site.add_declared(Op::Dequantize, [input]) }
}

pub(super) fn fake_quantize(site: &mut Site<'_, '_>) -> Result {
    let (input, options, bits) = (site.input(0)?, site.options(), site.count_option(2, 0)?);
    if options.flag(3)? {
        return Err(LowerError::Unsupported("a narrow range is not implemented".into()));
    }
    Ok(site.fake_quantize(input, options.number(0)?, options.number(1)?, bits)?)
}
