//! Convolutions and matrix products, with the rounding that each has in LiteRT.

use armnn_plugin_api::ops::{Hybrid, Rounding, Window};
use armnn_plugin_api::{DataType, ElementType, Op, Quantization, TensorId};

use super::spatial::{Padding, image_size};
use super::{Result, Site};
use crate::model::LowerError;

/// An input with its weights and bias, in our types.
#[derive(Clone, Copy)]
pub(super) struct Operands {
    pub(super) input: TensorId,
    pub(super) weights: TensorId,
    bias: Option<TensorId>,
}

impl Operands {
    /// From the inputs at these positions.
    pub(super) fn read(site: &mut Site<'_, '_>, [input, weights, bias]: [usize; 3]) -> Result<Self> {
        let (input, weights) = (site.input(input)?, site.input(weights)?);
        let weights = as_weights(site, input, weights)?;
        let mut bias = site.optional_input(bias).filter(|&bias| site.shape(bias).element_count() > 0);
        if let Some(bias) = &mut bias {
            let count = site.shape(*bias).element_count();
            let vector = site.reshape(*bias, &[count])?;
            *bias = site.folded(vector)?;
        }
        Ok(Self { input, weights, bias })
    }

    pub(super) fn all(self) -> [Option<TensorId>; 3] {
        [Some(self.input), Some(self.weights), self.bias]
    }

    fn hybrid(self, site: &Site<'_, '_>, asymmetric: bool) -> Hybrid {
        hybrid(site, self.input, self.weights, asymmetric)
    }

    /// `wide_bias` says whether a 16-bit input without a bias has a 64-bit accumulator.
    fn conv_rounding(self, site: &Site<'_, '_>, wide_bias: bool) -> Rounding {
        match (site.info(self.input).data_type(), self.bias.map(|bias| site.info(bias).data_type())) {
            (DataType::I16, Some(DataType::I64)) => Rounding::Narrow,
            (DataType::I16, None) if wide_bias => Rounding::Narrow,
            _ => Rounding::Double,
        }
    }
}

/// Weights in a type that can meet `input`, as a constant if they can be one.
pub(super) fn as_weights(site: &mut Site<'_, '_>, input: TensorId, weights: TensorId) -> Result {
    let (activations, own) = (site.info(input).data_type(), site.info(weights).element.clone());
    let weights = match own.per_tensor() {
        // Old converters declared the int8 weights of hybrid operators as uint8.
        Some((scale, _)) if activations.is_float() && own.data_type == DataType::U8 => {
            site.cast(weights, ElementType::quantized(DataType::I8, scale, 0))?
        }
        _ if activations.is_float() && own.data_type.is_float() => site.cast(weights, activations)?,
        _ => weights,
    };
    site.folded(weights)
}

pub(super) fn hybrid(site: &Site<'_, '_>, input: TensorId, weights: TensorId, asymmetric: bool) -> Hybrid {
    match (site.info(input).data_type().is_float() && site.info(weights).data_type().is_integer(), asymmetric) {
        (false, _) => Hybrid::Off,
        (true, false) => Hybrid::Symmetric,
        (true, true) => Hybrid::Asymmetric,
    }
}

/// Whether the option that gives the type of an absent bias says something other than int32.
fn has_wide_bias(site: &Site<'_, '_>, field: usize) -> Result<bool> {
    Ok(site.options().number::<u8>(field)? != 2)
}

/// The unpadded windows of weights `[_, taps.., _]`. Each axis has the fields of its stride and, if any, its dilation.
fn windows(site: &Site<'_, '_>, weights: TensorId, fields: &[(usize, Option<usize>)]) -> Result<Vec<Window>> {
    let taps = image_size(site, weights, fields.len())?;
    let window = |(size, &(stride, dilation)): (usize, &(usize, Option<usize>))| {
        let dilation = dilation.map_or(Ok(1), |field| site.count_option(field, 1))?;
        Ok(Window { stride: site.count_option(stride, 0)?, dilation, ..Window::new(size) })
    };
    taps.into_iter().zip(fields).map(window).collect()
}

fn padded_windows(site: &Site<'_, '_>, operands: Operands, fields: &[(usize, Option<usize>)]) -> Result<Vec<Window>> {
    let size = image_size(site, operands.input, fields.len())?;
    Ok(Padding::read(site)?.apply(windows(site, operands.weights, fields)?, &size))
}

pub(super) fn conv_2d(site: &mut Site<'_, '_>) -> Result {
    let operands = Operands::read(site, [0, 1, 2])?;
    let window = padded_windows(site, operands, &[(2, Some(5)), (1, Some(4))])?;
    let groups = (site.shape(operands.input)[3] / site.shape(operands.weights)[3].max(1)).max(1);
    let scales = site.info(operands.weights).quantization().map_or(&[][..], Quantization::scales);
    let hybrid = operands.hybrid(site, groups > 1 || scales.iter().any(|&scale| scale != scales[0]));
    let rounding = operands.conv_rounding(site, has_wide_bias(site, 6)?);
    site.fused(3, |site, clamp| site.add_declared(Op::Conv { window, groups, rounding, hybrid, clamp }, operands.all()))
}

pub(super) fn depthwise_conv(site: &mut Site<'_, '_>) -> Result {
    let operands = Operands::read(site, [0, 1, 2])?;
    let window = padded_windows(site, operands, &[(2, Some(6)), (1, Some(5))])?;
    let (rounding, hybrid) = (operands.conv_rounding(site, true), operands.hybrid(site, true));
    site.fused(4, |site, clamp| {
        site.add_declared(Op::DepthwiseConv { window, rounding, hybrid, clamp }, operands.all())
    })
}

const FIELDS_3D: [(usize, Option<usize>); 3] = [(1, Some(5)), (3, Some(7)), (2, Some(6))];

/// The operands at these positions, with the axes of the weights in a new order.
fn rearranged(site: &mut Site<'_, '_>, positions: [usize; 3], permutation: &[usize]) -> Result<Operands> {
    let operands = Operands::read(site, positions)?;
    let weights = site.transpose(operands.weights, permutation)?;
    Ok(Operands { weights: site.folded(weights)?, ..operands })
}

pub(super) fn conv_3d(site: &mut Site<'_, '_>) -> Result {
    let operands = rearranged(site, [0, 1, 2], &[4, 0, 1, 2, 3])?;
    let window = padded_windows(site, operands, &FIELDS_3D)?;
    let (rounding, hybrid) = (operands.conv_rounding(site, true), Hybrid::Off);
    site.fused(4, |site, clamp| {
        site.add_declared(Op::Conv { window, groups: 1, rounding, hybrid, clamp }, operands.all())
    })
}

pub(super) fn transpose_conv(site: &mut Site<'_, '_>) -> Result {
    let operands = Operands::read(site, [2, 1, 3])?;
    let rounding = operands.conv_rounding(site, has_wide_bias(site, 4)?);
    transposed(site, operands, &[(2, None), (1, None)], rounding, 3)
}

pub(super) fn transpose_conv_3d(site: &mut Site<'_, '_>) -> Result {
    let operands = rearranged(site, [2, 1, 3], &[3, 0, 1, 2, 4])?;
    transposed(site, operands, &FIELDS_3D, Rounding::Double, 4)
}

/// The padding is that of the convolution which leads back from the output, whose shape is input 0.
fn transposed(
    site: &mut Site<'_, '_>,
    operands: Operands,
    fields: &[(usize, Option<usize>)],
    rounding: Rounding,
    activation: usize,
) -> Result {
    let shape = site.sizes(0)?;
    if shape.len() != fields.len() + 2 {
        return Err(LowerError::Invalid(format!("the output's shape must have {} sizes: {shape:?}", fields.len() + 2)));
    }
    let size = shape[1..=fields.len()].to_vec();
    let mut window = Padding::read(site)?.apply(windows(site, operands.weights, fields)?, &size);
    window.iter_mut().for_each(|axis| axis.pad_after = 0);
    let hybrid = operands.hybrid(site, true);
    site.fused(activation, |site, clamp| {
        site.add_declared(Op::TransposeConv { window, size, groups: 1, rounding, hybrid, clamp }, operands.all())
    })
}

pub(super) fn fully_connected(site: &mut Site<'_, '_>) -> Result {
    let (mut operands, options) = (Operands::read(site, [0, 1, 2])?, site.options());
    if options.number::<u8>(1)? != 0 {
        return Err(LowerError::Unsupported("shuffled weights are not implemented".into()));
    }
    if !options.flag(2)? {
        let depth = site.shape(operands.weights).last().copied().unwrap_or(0);
        let rows = site.shape(operands.input).element_count() / depth.max(1);
        operands.input = site.reshape(operands.input, &[rows, depth])?;
    }
    let hybrid = operands.hybrid(site, options.flag(3)?);
    let wide = site.info(operands.input).data_type() == DataType::I16;
    let rounding = if wide { Rounding::F64Away } else { Rounding::SingleAway };
    site.fused(0, |site, clamp| site.add_declared(Op::FullyConnected { rounding, hybrid, clamp }, operands.all()))
}

pub(super) fn batch_matmul(site: &mut Site<'_, '_>) -> Result {
    let ([a, b], options) = (site.inputs()?, site.options());
    let (transpose_a, transpose_b) = (options.flag(0)?, options.flag(1)?);
    let b = as_weights(site, a, b)?;
    let hybrid = hybrid(site, a, b, options.flag(2)?);
    if hybrid != Hybrid::Off {
        let a = if transpose_a { site.transpose_matrices(a)? } else { a };
        let weights = if transpose_b { b } else { site.transpose_matrices(b)? };
        return hybrid_matmul(site, a, weights, hybrid);
    }
    let wide = site.info(a).data_type() == DataType::I16;
    let rounding = if wide { Rounding::Narrow } else { Rounding::Double };
    site.add_declared(Op::MatMul { transpose_a, transpose_b, rounding }, [a, b])
}

/// Multiplies `[.., rows, depth]` by `[.., units, depth]`, with one node for each matrix of weights.
fn hybrid_matmul(site: &mut Site<'_, '_>, a: TensorId, weights: TensorId, hybrid: Hybrid) -> Result {
    let (own, theirs) = (site.shape(a), site.shape(weights));
    if theirs.rank() <= 2 {
        let op = Op::FullyConnected { rounding: Rounding::Double, hybrid, clamp: crate::ops::Bounds::NONE };
        let weights = site.folded(weights)?;
        return Ok(site.add(op, [a, weights])?);
    }
    // Split along the first axis of the weights, which lies further in where the input has more axes.
    let mut dims = [&vec![1; theirs.rank().saturating_sub(own.rank())], &own[..]].concat();
    let axis = dims.len() - theirs.rank();
    let (a, matrices) = (site.reshape(a, &dims)?, site.unstack(weights, 0)?);
    let parts = if theirs[0] == 1 {
        vec![a]
    } else {
        dims[axis] = theirs[0];
        let repeated = site.broadcast(a, &dims)?;
        site.split(repeated, axis, &vec![1; theirs[0]])?
    };
    let products = parts.into_iter().zip(matrices).map(|(part, matrix)| hybrid_matmul(site, part, matrix, hybrid));
    let products = products.collect::<Result<Vec<_>>>()?;
    Ok(site.concat(&products, axis)?)
}
