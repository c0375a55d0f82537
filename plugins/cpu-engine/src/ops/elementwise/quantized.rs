//! Arithmetic on quantized tensors: in vectors where that is exact, and else by the scalar rules.

use std::sync::OnceLock;

use armnn_plugin_api::integer::{
    AddRule, DivRule, PreluRule, Rescale, SquaredDifferenceRule, mul_rescale,
};
use armnn_plugin_api::ops::{BinaryFunction, Bounds, Rounding};
use armnn_plugin_api::{DataType, NodeRef};

use super::chunk_kernel::{ChunkKernel, checked_pairwise, pairwise};
use super::linear_sum::{LOW_BITS, LinearSum, Stored};
use super::with_type;
use crate::ops::target::Baseline;
use crate::ops::wide_rescale::FixedRescale;
use crate::simd::rescale::{ByteOutput, centred_channel};
use crate::simd::scalar::clamp;
use crate::simd::{ChannelScale, Narrowing, Simd, mode, slices};

/// The greatest magnitude of a centred byte.
const REACH: i64 = 255;
/// The left shifts of the inputs of an 8-bit Add and SquaredDifference. As constants, they turn the
/// multiplies by them into shifts.
const ADD_HEADROOM: u32 = 20;
const SQUARE_HEADROOM: u32 = 7;

pub(super) fn binary<S: Simd>(
    simd: S,
    node: NodeRef<'_>,
    function: BinaryFunction,
    rounding: Rounding,
    bounds: Bounds,
) -> Option<ChunkKernel> {
    let (a_scale, a_zero) = node.input(0).element.per_tensor()?;
    let (b_scale, b_zero) = node.input(1).element.per_tensor()?;
    let scales = [a_scale, b_scale];
    let (scale, zero) = node.output(0).element.per_tensor()?;
    let data_type = node.input(0).data_type();
    let (min, max) = bounds.integers(data_type);
    let stored = move |centred: i64| clamp(centred + i64::from(zero), [min, max]);
    macro_rules! kernel {
        ($target:expr, $types:tt, $rule:expr) => {{
            let rule = $rule;
            with_type!(data_type, T in $types => pairwise($target, #[inline(always)] move |a: T, b: T| {
                stored(i64::from(rule(i32::from(a) - a_zero, i32::from(b) - b_zero))) as T
            }))
        }};
    }
    macro_rules! scalar {
        ($rule:expr) => {
            kernel!(Baseline, [i8, u8, i16], $rule)
        };
    }
    // Then each step of a rule starts from 32 bits.
    let is_narrow = data_type.size() == 1 || [a_zero, b_zero] == [0, 0];
    let fixed = |rescale: &Rescale| FixedRescale::new(rescale).filter(|_| is_narrow);
    // The rescaled `a + sign * b`, and the rule that takes it to the output.
    let combination = |rule: &AddRule, sign: i32| {
        let [first, second] = [fixed(&rule.inputs[0])?, fixed(&rule.inputs[1])?];
        let headroom = rule.headroom;
        let combine = move |a: i32, b: i32| {
            first.apply(a << headroom) as i32 + sign * second.apply(b << headroom) as i32
        };
        Some((combine, fixed(&rule.output)?))
    };
    let vectors = ByteOutput::new(&node.output(0).element, bounds)
        .filter(|_| matches!(rounding, Rounding::Double | Rounding::Single))
        .map(|output| Vectors { simd, node, output });
    match function {
        BinaryFunction::Add | BinaryFunction::Sub => {
            let rule = AddRule::new(data_type, scales, scale, rounding);
            let sign = if function == BinaryFunction::Add {
                1
            } else {
                -1
            };
            let exact = move |a, b| {
                rule.output
                    .apply(rule.operand(0, a) + sign * rule.operand(1, b))
            };
            vectors
                .and_then(|vectors| {
                    vectors
                        .linear_sum(&rule, sign as i32)
                        .or_else(|| vectors.add(&rule, sign as i32))
                })
                .or_else(|| {
                    let (combine, last) = combination(&rule, sign as i32)?;
                    kernel!(simd, [i16], move |a, b| last.apply(combine(a, b)))
                })
                .or_else(|| scalar!(exact))
        }
        BinaryFunction::Mul => {
            let rescale = mul_rescale(scales, scale, rounding);
            let exact = move |a, b| rescale.apply(i64::from(a) * i64::from(b));
            vectors
                .and_then(|vectors| vectors.multiply(&rescale))
                .or_else(|| {
                    let last = fixed(&rescale)?;
                    kernel!(simd, [i16], move |a: i32, b: i32| last.apply(a * b))
                })
                .or_else(|| scalar!(exact))
        }
        BinaryFunction::Prelu => {
            let rule = PreluRule::new(scales, scale, rounding);
            vectors
                .and_then(|vectors| vectors.prelu(&rule))
                .or_else(|| scalar!(move |a, b| rule.apply(a, b)))
        }
        BinaryFunction::SquaredDifference => {
            let rule = SquaredDifferenceRule::new(data_type, scales, scale, rounding);
            vectors
                .and_then(|vectors| vectors.squared_difference(&rule))
                .or_else(|| {
                    let (combine, last) = combination(&rule.0, -1)?;
                    kernel!(simd, [i8, u8], move |a, b| last
                        .apply(combine(a, b) * combine(a, b)))
                })
                .or_else(|| scalar!(move |a, b| rule.apply(a, b)))
        }
        BinaryFunction::Div => {
            let rule = DivRule::new(scales, scale);
            divide(node, move |a, b| {
                Some(stored(rule.apply(a - a_zero, b - b_zero)?.into()))
            })
        }
        _ => None,
    }
}

/// `quotient` takes and gives stored values. It is slow, so many bytes look their results up.
fn divide(
    node: NodeRef<'_>,
    quotient: impl Fn(i32, i32) -> Option<i64> + Send + Sync + 'static,
) -> Option<ChunkKernel> {
    const PAIRS: usize = 1 << 16;
    let output = node.output(0);
    if output.data_type().size() > 1 || output.shape.element_count() < PAIRS / 16 {
        return with_type!(output.data_type(), T in [i8, u8, i16] => {
            checked_pairwise(move |a: T, b: T| Some(quotient(a.into(), b.into())? as T))
        });
    }
    let is_signed = output.data_type() == DataType::I8;
    let zero = node.input(1).element.zero_point() as u8;
    // It is filled in the first run, since kernels are also built only to ask whether they exist.
    let table = OnceLock::<Vec<u8>>::new();
    ChunkKernel::dividing(2, move |a: &[u8], b: &[u8], output: &mut [u8]| {
        let value = |bits: usize| {
            if is_signed {
                i32::from(bits as i8)
            } else {
                i32::from(bits as u8)
            }
        };
        let entry = |pair: usize| quotient(value(pair >> 8), value(pair)).unwrap_or(0) as u8;
        let table = &table.get_or_init(|| (0..PAIRS).map(entry).collect())[..PAIRS];
        for ((to, &a), &b) in output.iter_mut().zip(a).zip(b) {
            *to = table[usize::from(a) << 8 | usize::from(b)];
        }
        !b.contains(&zero)
    })
}

/// Takes 8-bit values to another scale, if vectors can.
pub(super) fn requantize<S: Simd>(
    simd: S,
    node: NodeRef<'_>,
    rescale: &Rescale,
) -> Option<ChunkKernel> {
    let output = ByteOutput::new(&node.output(0).element, Bounds::NONE)?;
    let fits = node.input(0).data_type().size() == 1
        && matches!(rescale.rounding(), Rounding::Double | Rounding::Single);
    let vectors = Some(Vectors { simd, node, output }).filter(|_| fits)?;
    let scaler = vectors.last(rescale, REACH)?;
    vectors.kernel::<1, { mode::SIGNED }>(
        #[inline(always)]
        move |[x]| simd.scale::<{ mode::SIGNED }>(x, &scaler),
    )
}

struct Vectors<'a, S> {
    simd: S,
    node: NodeRef<'a>,
    output: ByteOutput,
}

impl<S: Simd> Vectors<'_, S> {
    fn uniform(channel: ChannelScale) -> S::Scaler {
        S::scaler(&vec![channel; S::LANES], mode::SIGNED)
    }

    /// The scaler that gives the output, from values of at most this magnitude.
    fn last(&self, rescale: &Rescale, reach: i64) -> Option<S::Scaler> {
        self.output
            .channel(rescale, -reach..=reach)
            .map(Self::uniform)
    }

    /// `sign` is that of the second input.
    fn linear_sum(&self, rule: &AddRule, sign: i32) -> Option<ChunkKernel> {
        // Finding the form costs as much as adding many more elements than this.
        (self.node.output(0).shape.element_count() >= 1 << 10).then_some(())?;
        let simd = self.simd;
        let least = if self.node.input(0).data_type() == DataType::I8 {
            -128
        } else {
            0
        };
        let input = |port| Stored {
            least,
            greatest: least + 255,
            zero_point: self.node.input(port).element.zero_point(),
        };
        let ByteOutput {
            narrowing,
            zero_point,
        } = self.output;
        let output = Stored {
            least: narrowing.min.into(),
            greatest: narrowing.max.into(),
            zero_point,
        };
        let LinearSum {
            factors,
            start,
            shift,
        } = LinearSum::new(rule, sign, [input(0), input(1)], output)?;
        self.kernel_from::<2, { mode::SIGNED }>(
            || [0; 2],
            #[inline(always)]
            move |inputs| {
                let high = simd.add_products(simd.splat(start[0] as u32), inputs, factors[0]);
                let low = simd.add_products(simd.splat(start[1] as u32), inputs, factors[1]);
                simd.shift_right(simd.add_i32(high, simd.shift_right(low, LOW_BITS)), shift)
            },
        )
    }

    fn add(&self, rule: &AddRule, sign: i32) -> Option<ChunkKernel> {
        self.combine::<ADD_HEADROOM>(
            rule,
            sign,
            REACH << ADD_HEADROOM,
            #[inline(always)]
            |sum| sum,
        )
    }

    fn squared_difference(&self, rule: &SquaredDifferenceRule) -> Option<ChunkKernel> {
        let simd = self.simd;
        let reach = (REACH << SQUARE_HEADROOM).pow(2);
        self.combine::<SQUARE_HEADROOM>(
            &rule.0,
            -1,
            reach,
            #[inline(always)]
            move |x| simd.mul_i32(x, x),
        )
    }

    /// Takes `function` of the rescaled `a + sign * b` to the output. Its magnitude is at most
    /// `function_reach`.
    fn combine<const HEADROOM: u32>(
        &self,
        rule: &AddRule,
        sign: i32,
        function_reach: i64,
        function: impl Fn(S::Vector) -> S::Vector + Copy + Send + Sync + 'static,
    ) -> Option<ChunkKernel> {
        assert_eq!(rule.headroom, HEADROOM);
        // The input with the larger scale is just halved.
        let halved = usize::from(rule.inputs[0].real() != 0.5);
        let reach = REACH << HEADROOM;
        let scaled = Self::uniform(centred_channel(&rule.inputs[1 - halved], -reach..=reach)?);
        let simd = self.simd;
        let last = self.last(&rule.output, function_reach)?;
        self.kernel::<2, { mode::SIGNED }>(
            #[inline(always)]
            move |[a, b]| {
                let (coarse, fine) = if halved == 0 { (a, b) } else { (b, a) };
                let coarse = simd.mul_i32(coarse, simd.splat(1 << (HEADROOM - 1)));
                let fine = simd.scale::<{ mode::SIGNED }>(
                    simd.mul_i32(fine, simd.splat(1 << HEADROOM)),
                    &scaled,
                );
                let sum = match (sign, halved) {
                    (1, _) => simd.add_i32(coarse, fine),
                    (_, 0) => simd.sub_i32(coarse, fine),
                    _ => simd.sub_i32(fine, coarse),
                };
                simd.scale::<{ mode::SIGNED }>(function(sum), &last)
            },
        )
    }

    fn multiply(&self, rescale: &Rescale) -> Option<ChunkKernel> {
        let channels = vec![
            self.output
                .channel(rescale, -REACH * REACH..=REACH * REACH)?;
            S::LANES
        ];
        match self
            .output
            .mode(rescale.rounding(), &channels, S::supports_fast_modes)
        {
            mode::SIGNED => self.multiply_in::<{ mode::SIGNED }>(&channels),
            _ => self.multiply_in::<{ mode::DOUBLE }>(&channels),
        }
    }

    fn multiply_in<const MODE: u8>(&self, channels: &[ChannelScale]) -> Option<ChunkKernel> {
        let simd = self.simd;
        let scaler = S::scaler(channels, MODE);
        self.kernel::<2, MODE>(
            #[inline(always)]
            move |[a, b]| simd.scale::<MODE>(simd.mul_i32(a, b), &scaler),
        )
    }

    fn prelu(&self, rule: &PreluRule) -> Option<ChunkKernel> {
        let simd = self.simd;
        let above = self.last(&rule.positive, REACH)?;
        let below = self.last(&rule.negative, REACH * REACH)?;
        self.kernel::<2, { mode::SIGNED }>(
            #[inline(always)]
            move |[x, slope]| {
                let product = simd.scale::<{ mode::SIGNED }>(simd.mul_i32(x, slope), &below);
                simd.select_negative(x, product, simd.scale::<{ mode::SIGNED }>(x, &above))
            },
        )
    }

    /// A kernel that gives `function` centred inputs, and narrows what it has scaled in `MODE`.
    fn kernel<const N: usize, const MODE: u8>(
        &self,
        function: impl Fn([S::Vector; N]) -> S::Vector + Copy + Send + Sync + 'static,
    ) -> Option<ChunkKernel> {
        let zeros: [i32; N] =
            std::array::from_fn(|port| self.node.input(port).element.zero_point());
        self.kernel_from::<N, MODE>(move || zeros, function)
    }

    /// As [`kernel`](Self::kernel), with inputs less their `origins`. Those come from a function, so
    /// that constant ones cost nothing.
    fn kernel_from<const N: usize, const MODE: u8>(
        &self,
        origins: impl Fn() -> [i32; N] + Copy + Send + Sync + 'static,
        function: impl Fn([S::Vector; N]) -> S::Vector + Copy + Send + Sync + 'static,
    ) -> Option<ChunkKernel> {
        let simd = self.simd;
        let narrowing = self.output.narrowing;
        match self.node.input(0).data_type() {
            DataType::I8 => ChunkKernel::elementwise(2, move |inputs, output| {
                apply::<S, N, MODE, true>(simd, inputs, origins, output, narrowing, function)
            }),
            _ => ChunkKernel::elementwise(2, move |inputs, output| {
                apply::<S, N, MODE, false>(simd, inputs, origins, output, narrowing, function)
            }),
        }
    }
}

fn apply<S: Simd, const N: usize, const MODE: u8, const SIGNED: bool>(
    simd: S,
    inputs: [&[u8]; N],
    origins: impl Fn() -> [i32; N] + Copy,
    output: &mut [u8],
    narrowing: Narrowing,
    function: impl Fn([S::Vector; N]) -> S::Vector + Copy,
) {
    let block = 4 * S::LANES;
    let mut padded = [[0; 64]; N];
    let (whole, rest) = output.split_at_mut(output.len() / block * block);
    let blocks = |inputs: [&[u8]; N], output: &mut [u8]| {
        simd.vectorize(
            #[inline(always)]
            move || {
                // Copies, which the compiler can keep in registers.
                let function = function;
                let narrowing = narrowing;
                let origins = origins();
                let block = 4 * S::LANES;
                let count = output.len() / block;
                let inputs: [&[u8]; N] = std::array::from_fn(|port| &inputs[port][..count * block]);
                for number in 0..count {
                    let mut operands = [[simd.splat(0); N]; 4];
                    for port in 0..N {
                        let bytes = &inputs[port][number * block..][..block];
                        let vectors = simd.widen_block::<SIGNED>(bytes, origins[port]);
                        for (operands, vector) in operands.iter_mut().zip(vectors) {
                            operands[port] = vector;
                        }
                    }
                    let mut results = [simd.splat(0); 4];
                    for (result, operands) in results.iter_mut().zip(operands) {
                        *result = function(operands);
                    }
                    slices::store_bytes::<S, 1, MODE>(
                        simd,
                        &mut output[number * block..][..block],
                        results,
                        narrowing,
                    );
                }
            },
        );
    };
    blocks(inputs, whole);
    if !rest.is_empty() {
        let mut last = [0; 64];
        padded
            .iter_mut()
            .zip(inputs)
            .for_each(|(to, from)| to[..rest.len()].copy_from_slice(&from[whole.len()..]));
        blocks(
            padded.each_ref().map(|input| &input[..]),
            &mut last[..block],
        );
        rest.copy_from_slice(&last[..rest.len()]);
    }
}
