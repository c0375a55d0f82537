//! Turns a convolution's integer sums into its outputs.
//!
//! Each panel gets the fastest method that is exact for all its filters. The GEMM's epilogue can
//! apply the commonest ones itself.

use std::ops::Range;
use std::sync::Arc;

use armnn_plugin_api::Op;
use armnn_plugin_api::integer::{Multiplier, Rescale};
use armnn_plugin_api::ops::{Hybrid, Rounding};
use bytemuck::{Pod, cast_slice_mut};

use crate::config::Config;
use crate::microkernel::Sums;
use crate::microkernel::gemm::Epilogue;
use crate::microkernel::requantize::{Requantization, RequantizeKernel};
use crate::microkernel::store_sums::{Dequantization, Int16Rescale, StoreSumsKernel};
use crate::ops::wide_rescale::SumRescale;
use crate::pack::Panel;
use crate::parallel::{Offsets, OutputTile};
use crate::plan::{ConvProblem, FilterSums};
use crate::simd::mode;

pub(super) struct OutputStage {
    panels: Vec<PanelStage>,
    rule: ScalarRule,
    requantize: Arc<dyn RequantizeKernel>,
    store_sums: Arc<dyn StoreSumsKernel>,
}

struct PanelStage {
    filters: Range<usize>,
    method: Method,
}

enum Method {
    Requantize(Requantization),
    /// The sums are the outputs, and fill whole vectors.
    RawSums,
    /// The sums are the outputs once they are clamped.
    ClampedSums,
    Int16(Int16Rescale),
    Hybrid(HybridRule),
    Scalar,
}

/// The definition of an integer output.
struct ScalarRule {
    /// For each filter, unless the output is the sums.
    rescales: Vec<SumRescale>,
    /// What the sums did not start from.
    bias: Vec<i64>,
    element_size: usize,
    zero_point: i64,
    min: i64,
    max: i64,
}

/// From the sums of a hybrid convolution to floats.
struct HybridRule {
    /// For each filter of the panel.
    scales: Vec<f32>,
    bias: Vec<f32>,
    /// Whether the row's scale is multiplied by the filter's before the sum is. The next hybrid
    /// node can turn a last bit into a whole step, so the order is the reference's.
    multiplies_scales_first: bool,
    /// The outputs that share a row's scale.
    outputs_per_row: usize,
    clamp: [f32; 2],
}

impl OutputStage {
    /// `None` for floats, which the microkernels finish themselves.
    pub(super) fn new(
        config: &Config,
        problem: &ConvProblem<'_>,
        panels: &[Panel],
        sums: &[FilterSums],
    ) -> Option<Self> {
        if problem.is_float() {
            return None;
        }
        let kernels = &config.kernels;
        let rescales = problem.rescales();
        let rule = ScalarRule::new(problem, &rescales);
        let bytes = problem.byte_output();
        let scales = bytes.map_or_else(Vec::new, |bytes| {
            problem.channel_scales(bytes, &rescales, sums)
        });
        let method = |panel: &Panel| match bytes {
            _ if problem.hybrid != Hybrid::Off => Some(Method::Hybrid(HybridRule::new(
                problem,
                panel.filters.clone(),
            ))),
            Some(bytes) => {
                let padded = Panel {
                    width: panel.width.next_multiple_of(kernels.lanes),
                    ..panel.clone()
                };
                let scales: Vec<_> = padded
                    .padded_filters()
                    .map(|filter| scales[filter])
                    .collect::<Option<_>>()?;
                let mode = bytes.mode(problem.rounding, &scales, kernels.supports_fast_modes);
                Some(Method::Requantize(kernels.requantize.prepare(
                    &scales,
                    mode,
                    bytes.narrowing,
                )))
            }
            None if rule.rescales.is_empty() && rule.element_size == 4 => {
                let is_unclamped = rule.min == i32::MIN.into() && rule.max == i32::MAX.into();
                let is_raw = is_unclamped && panel.filters.len().is_multiple_of(kernels.lanes);
                Some(if is_raw {
                    Method::RawSums
                } else {
                    Method::ClampedSums
                })
            }
            None => rule
                .in_64_bits(&rescales, panel.filters.clone())
                .map(Method::Int16),
        };
        let stage = |panel: &Panel| PanelStage {
            filters: panel.filters.clone(),
            method: method(panel).unwrap_or(Method::Scalar),
        };
        Some(Self {
            panels: panels.iter().map(stage).collect(),
            rule,
            requantize: kernels.requantize.clone(),
            store_sums: kernels.store_sums.clone(),
        })
    }

    /// The epilogue with which a GEMM of so many rows writes a panel's outputs itself, if it can.
    #[inline]
    pub(super) fn epilogue(&self, panel: usize, rows: usize) -> Option<Epilogue<'_>> {
        match &self.panels[panel].method {
            Method::RawSums => Some(Epilogue::NONE),
            Method::Requantize(own) if own.mode != mode::AWAY || rows == 1 => Some(Epilogue {
                requantization: Some(own),
                ..Epilogue::NONE
            }),
            _ => None,
        }
    }

    pub(super) fn all_have_epilogues(&self, rows: usize) -> bool {
        (0..self.panels.len()).all(|panel| self.epilogue(panel, rows).is_some())
    }

    /// Writes some pixels of a tile that has the panel's filters. `row_scales` are those of a
    /// hybrid input.
    pub(super) fn write(
        &self,
        panel: usize,
        sums: Sums<'_>,
        row_scales: &[f32],
        output: &mut OutputTile<'_>,
        pixels: Offsets<'_>,
    ) {
        let ScalarRule { min, max, .. } = self.rule;
        match &self.panels[panel].method {
            Method::Requantize(own) => self.requantize.requantize(sums, own, output, pixels),
            Method::RawSums | Method::ClampedSums => {
                self.store_sums
                    .to_i32(sums, [min as i32, max as i32], output, pixels)
            }
            Method::Int16(rule) => self
                .store_sums
                .to_i16(sums, rule, [min, max], output, pixels),
            Method::Hybrid(rule) => rule.write(&*self.store_sums, sums, row_scales, output, pixels),
            Method::Scalar => self.write_by_scalar_rule(panel, sums, output, pixels),
        }
    }

    /// As [`write`](Self::write) for an integer output, from sums of any width.
    pub(super) fn write_by_scalar_rule<T: Copy + Into<i64>>(
        &self,
        panel: usize,
        sums: Sums<'_, T>,
        output: &mut OutputTile<'_>,
        pixels: Offsets<'_>,
    ) {
        let filters = &self.panels[panel].filters;
        let ScalarRule {
            ref rescales,
            ref bias,
            element_size,
            zero_point,
            min,
            max,
        } = self.rule;
        output.for_each_row(pixels, |row, bytes| {
            let with_bias = |(&sum, bias): (&T, &i64)| sum.into().wrapping_add(*bias);
            let sums = sums.values[row * sums.pitch..]
                .iter()
                .zip(&bias[filters.clone()])
                .map(with_bias);
            let Some(rescales) = rescales.get(filters.clone()) else {
                return store(
                    bytes,
                    sums.map(|sum| i64::from(sum as i32).clamp(min, max) as i32),
                );
            };
            let stored = sums
                .zip(rescales)
                .map(|(sum, rescale)| (rescale.apply(sum) + zero_point).clamp(min, max));
            match element_size {
                1 => store(bytes, stored.map(|value| value as u8)),
                _ => store(bytes, stored.map(|value| value as i16)),
            }
        });
    }
}

impl ScalarRule {
    fn new(problem: &ConvProblem<'_>, rescales: &[Rescale]) -> Self {
        let output = &problem.node.output(0).element;
        let (min, max) = if problem.hybrid == Hybrid::Off {
            problem.clamp.integers(output.data_type)
        } else {
            (0, 0)
        };
        Self {
            rescales: rescales.iter().copied().map(SumRescale::new).collect(),
            bias: if problem.has_wide_sums() {
                problem.integer_bias()
            } else {
                vec![0; problem.filters()]
            },
            element_size: problem.output_size(),
            zero_point: output.zero_point().into(),
            min,
            max,
        }
    }

    /// The form that int16 convolutions have, if nothing overflows 64 bits for these filters.
    fn in_64_bits(&self, rescales: &[Rescale], filters: Range<usize>) -> Option<Int16Rescale> {
        let mut rule = Int16Rescale::default();
        for (rescale, &bias) in rescales
            .get(filters.clone())?
            .iter()
            .zip(&self.bias[filters])
        {
            let Multiplier { mantissa, shift } = rescale.multiplier().narrowed();
            let fits = rescale.rounding() == Rounding::Narrow
                && (1..=46).contains(&shift)
                && bias.unsigned_abs() < 1 << 45;
            (fits && self.element_size == 2).then_some(())?;
            rule.mantissas.push(mantissa);
            rule.addends
                .push(bias * i64::from(mantissa) + (1 << (shift - 1)) + (self.zero_point << shift));
            rule.shifts.push(shift.into());
        }
        Some(rule)
    }
}

impl HybridRule {
    fn new(problem: &ConvProblem<'_>, filters: Range<usize>) -> Self {
        let bias = problem
            .node
            .constant(2)
            .map(|bias| bias.as_slice()[filters.clone()].to_vec());
        Self {
            bias: bias.unwrap_or_else(|| vec![0.0; filters.len()]),
            scales: filters
                .map(|filter| problem.filter_mapping(filter).0)
                .collect(),
            multiplies_scales_first: problem.hybrid == Hybrid::Symmetric
                || matches!(problem.node.op(), Op::FullyConnected { .. }),
            outputs_per_row: problem.node.output(0).shape.element_count() / problem.hybrid_rows(),
            clamp: [problem.clamp.min as f32, problem.clamp.max as f32],
        }
    }

    /// Takes together the pixels that share a row's scale.
    fn write(
        &self,
        kernel: &dyn StoreSumsKernel,
        sums: Sums<'_>,
        row_scales: &[f32],
        output: &mut OutputTile<'_>,
        pixels: Offsets<'_>,
    ) {
        let origin = output.origin();
        let offsets = pixels.as_slice();
        let mut done = 0;
        while done < offsets.len() {
            let row = (origin + offsets[done]) / self.outputs_per_row;
            let end = done
                + offsets[done..]
                    .partition_point(|offset| origin + offset < (row + 1) * self.outputs_per_row);
            let (before, after) = if self.multiplies_scales_first {
                (row_scales[row], 1.0)
            } else {
                (1.0, row_scales[row])
            };
            let rule = Dequantization {
                before,
                after,
                scales: &self.scales,
                bias: &self.bias,
                clamp: self.clamp,
            };
            kernel.to_f32(
                Sums {
                    values: &sums.values[done * sums.pitch..],
                    ..sums
                },
                rule,
                output,
                pixels.slice(done..end),
            );
            done = end;
        }
    }
}

#[inline(always)]
fn store<T: Pod>(bytes: &mut [u8], values: impl Iterator<Item = T>) {
    cast_slice_mut(bytes)
        .iter_mut()
        .zip(values)
        .for_each(|(to, value)| *to = value);
}
