//! What becomes of a product's sums.
#![allow(unsafe_code)]

use std::sync::Arc;

use armnn_plugin_api::integer::{Multiplier, Rescale};
use armnn_plugin_api::ops::{Hybrid, Rounding};
use armnn_plugin_api::{DataType, Op};
use bytemuck::{Pod, cast_slice_mut};

use super::describe::Product;
use super::pack::{Panel, Totals};
use crate::elementwise::{FloatMap, clamp};
use crate::kernels::{Kernels, Requantize};
use crate::parallel::Shared;
use crate::rescale::ByteOutput;
use crate::simd::Channel;

/// The later nodes that a float product also computes, in this order.
#[derive(Clone)]
pub(crate) struct Fusion {
    /// Whether to add the step's last input.
    pub(crate) residual: bool,
    pub(crate) clamp: [f32; 2],
    pub(crate) map: Option<FloatMap>,
}

impl Fusion {
    /// Only the product's own clamp.
    pub(crate) fn of(product: &Product<'_>) -> Self {
        Self { residual: false, clamp: [product.clamp.min as f32, product.clamp.max as f32], map: None }
    }
}

/// Sums for the filters of one panel at some pixels, and where they go.
pub(super) struct Block<'a> {
    pub(super) panel: usize,
    /// The distance between the sums of one pixel and the next.
    pub(super) stride: usize,
    /// The offset in the output that the targets count from.
    pub(super) base: usize,
    /// Where each pixel's first filter is, in increasing order.
    pub(super) targets: &'a [usize],
    pub(super) output: &'a Shared<'a, u8>,
    /// Of a hybrid input's rows.
    pub(super) row_scales: &'a [f32],
}

/// Turns integer sums into outputs.
pub(super) struct Finish {
    panels: Vec<Panel>,
    kernel: Arc<dyn Requantize>,
    /// For each panel, its scalers and mode, where vectors give the exact bytes.
    vector_forms: Vec<Option<(Vec<u8>, u8)>>,
    bytes: Option<ByteOutput>,
    rule: Rule,
}

enum Rule {
    Integer { rescales: Vec<Rescale>, bias: Vec<i64>, data_type: DataType, zero_point: i64, limits: (i64, i64) },
    Hybrid { scales: Vec<f32>, bias: Vec<f32>, scales_first: bool, row_len: usize, clamp: [f32; 2] },
}

/// The bias as floats, or zeros.
pub(super) fn float_bias(product: &Product<'_>) -> Vec<f32> {
    product.node.constant(2).map_or_else(|| vec![0.0; product.filters()], |bias| bias.as_slice().to_vec())
}

fn integer_bias(product: &Product<'_>) -> Vec<i64> {
    match product.node.constant(2).map(|bias| (bias, product.node.input(2).data_type())) {
        Some((bias, DataType::I64)) => bias.as_slice().to_vec(),
        Some((bias, DataType::I32)) => bias.as_slice::<i32>().iter().map(|&bias| bias.into()).collect(),
        _ => vec![0; product.filters()],
    }
}

/// What each filter's sum starts from: its bias, where that has the sum's type. `offset` is what the inputs have not
/// been centred by.
pub(super) fn starts(product: &Product<'_>, totals: &[Totals], offset: i64) -> Vec<u32> {
    if product.is_float() {
        return float_bias(product).into_iter().map(f32::to_bits).collect();
    }
    let start = |(bias, [sum, _]): (i64, &Totals)| if product.is_wide() { 0 } else { (bias - offset * sum) as u32 };
    integer_bias(product).into_iter().zip(totals).map(start).collect()
}

/// For each filter, unless the output is the plain sums.
fn rescales(product: &Product<'_>) -> Vec<Rescale> {
    let both_scales = product.node.input(0).element.per_tensor().zip(product.node.output(0).element.per_tensor());
    let rescale = |filter| {
        both_scales.map(|((from, _), (to, _))| {
            Rescale::of_products(from, product.filter_mapping(filter).0, to, product.rounding)
        })
    };
    (0..product.filters()).filter_map(rescale).collect()
}

/// For each filter of a product of bytes, the channel with which vectors give its exact output, if there is one.
pub(super) fn byte_channels(product: &Product<'_>, bytes: ByteOutput, totals: &[Totals]) -> Vec<Option<Channel>> {
    let channel = |((rescale, bias), [_, magnitude]): ((&Rescale, i64), &Totals)| {
        let reach = 255 * magnitude;
        let wraps = bias.abs() + reach > i32::MAX.into();
        bytes.channel(rescale, if wraps { i32::MIN.into()..=i32::MAX.into() } else { bias - reach..=bias + reach })
    };
    rescales(product).iter().zip(integer_bias(product)).zip(totals).map(channel).collect()
}

impl Finish {
    /// `None` for floats, which the kernels finish themselves.
    pub(super) fn new(product: &Product<'_>, kernels: &Kernels, panels: &[Panel], totals: &[Totals]) -> Option<Self> {
        if product.is_float() {
            return None;
        }
        let output = product.node.output(0);
        let scales = (0..product.filters()).map(|filter| product.filter_mapping(filter).0);
        let mut finish = Self {
            panels: panels.to_vec(),
            kernel: kernels.requantize.clone(),
            vector_forms: vec![None; panels.len()],
            bytes: ByteOutput::new(&output.element, product.clamp).filter(|_| !product.is_wide()),
            rule: Rule::Hybrid {
                scales: scales.collect(),
                bias: if product.hybrid == Hybrid::Off { Vec::new() } else { float_bias(product) },
                scales_first: product.hybrid == Hybrid::Symmetric
                    || matches!(product.node.op(), Op::FullyConnected { .. }),
                row_len: output.shape.element_count() / super::hybrid::row_count(product.node),
                clamp: Fusion::of(product).clamp,
            },
        };
        if product.hybrid != Hybrid::Off {
            return Some(finish);
        }

        let (rescales, mut bias) = (rescales(product), integer_bias(product));
        if let Some(bytes) = finish.bytes {
            let all = byte_channels(product, bytes, totals);
            for (panel, form) in panels.iter().zip(&mut finish.vector_forms) {
                let channels: Option<Vec<_>> =
                    Panel::spread(std::slice::from_ref(panel), |filter| all[filter]).into_iter().collect();
                *form = channels.map(|channels| {
                    let mode = bytes.mode(product.rounding, &channels);
                    (kernels.requantize.scalers(&channels, mode), mode)
                });
            }
        }
        if !product.is_wide() {
            bias.fill(0);
        }
        let (data_type, zero_point) = (output.data_type(), output.element.zero_point().into());
        finish.rule =
            Rule::Integer { rescales, bias, data_type, zero_point, limits: product.clamp.integers(data_type) };
        Some(finish)
    }

    /// # Safety
    /// The block's elements of the output must be no other thread's.
    pub(super) unsafe fn write(&self, sums: &[i32], block: &Block<'_>) {
        let filters = &self.panels[block.panel].filters;
        let (Some((scalers, mode)), Some(bytes), Some(last)) =
            (&self.vector_forms[block.panel], self.bytes, block.targets.last())
        else {
            // SAFETY: the caller's promise is the same.
            return unsafe { self.write_exactly(sums, block) };
        };
        let output = block.output.address(block.base + filters.start..block.base + last + filters.end);
        // SAFETY: the targets increase, so all lie in the range above, and the caller vouches that they are exclusive.
        unsafe {
            self.kernel.requantize(
                sums,
                block.stride,
                filters.len(),
                (scalers, *mode),
                bytes.narrowing,
                output,
                block.targets,
            );
        }
    }

    /// As [`write`](Self::write), by the scalar rules.
    pub(super) unsafe fn write_exactly<T: Copy + Into<i64>>(&self, sums: &[T], block: &Block<'_>) {
        let filters = self.panels[block.panel].filters.clone();
        let size = if let Rule::Integer { data_type, .. } = self.rule { data_type.size() } else { 4 };
        let (mut row_scale, mut row_end) = (0.0, 0);
        for (sums, target) in sums.chunks(block.stride).zip(block.targets) {
            let start = block.base + target + filters.start;
            // SAFETY: the caller vouches that these are exclusive.
            let row = unsafe { block.output.slice(start * size..(start + filters.len()) * size) };
            match self.rule {
                Rule::Hybrid { ref scales, ref bias, scales_first, row_len, clamp: bounds } => {
                    if start >= row_end {
                        (row_scale, row_end) = (block.row_scales[start / row_len], (start / row_len + 1) * row_len);
                    }
                    let terms = sums.iter().zip(&scales[filters.clone()]).zip(&bias[filters.clone()]);
                    store(row, terms, |((&sum, &scale), &bias)| {
                        // The next hybrid node can turn a last bit into a whole step, so the order is the reference's.
                        let sum = sum.into() as i32 as f32;
                        clamp(
                            if scales_first { sum * (row_scale * scale) } else { sum * scale * row_scale } + bias,
                            bounds,
                        )
                    });
                }
                Rule::Integer { ref rescales, ref bias, zero_point, limits: (min, max), .. } => {
                    let sums =
                        sums.iter().zip(&bias[filters.clone()]).map(|(&sum, bias)| sum.into().wrapping_add(*bias));
                    let Some(rescales) = rescales.get(filters.clone()) else {
                        store(row, sums, |sum| i64::from(sum as i32).clamp(min, max) as i32);
                        continue;
                    };
                    let stored =
                        sums.zip(rescales).map(|(sum, rescale)| (apply(rescale, sum) + zero_point).clamp(min, max));
                    if size == 1 {
                        store(row, stored, |value| value as u8)
                    } else {
                        store(row, stored, |value| value as i16)
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn store<T, U: Pod>(row: &mut [u8], values: impl Iterator<Item = T>, convert: impl Fn(T) -> U) {
    cast_slice_mut(row).iter_mut().zip(values).for_each(|(to, value)| *to = convert(value));
}

/// [`Rescale::apply`], without 128-bit arithmetic in the case that int16 convolutions always meet.
#[inline(always)]
fn apply(rescale: &Rescale, sum: i64) -> i64 {
    let Multiplier { mantissa, shift } = rescale.multiplier().narrowed();
    if rescale.rounding() == Rounding::Narrow && shift > 0 && sum.unsigned_abs() < 1 << 46 {
        return (sum * i64::from(mantissa) + (1 << (shift - 1))) >> shift;
    }
    rescale.apply(sum).into()
}
