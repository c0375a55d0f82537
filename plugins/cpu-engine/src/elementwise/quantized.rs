//! Arithmetic on quantized tensors: in vectors where that is exact, and else by the scalar rules.
#![allow(unsafe_code)]

use armnn_plugin_api::integer::{AddRule, PreluRule, Rescale, SquaredDifferenceRule, mul_rescale};
use armnn_plugin_api::ops::{BinaryFunction, Bounds, Rounding};
use armnn_plugin_api::{DataType, NodeRef};

use super::with_type;
use super::zip::{pairwise, zip_bytes};
use crate::Kernel;
use crate::rescale::{ByteOutput, centred_channel};
use crate::simd::{Channel, Simd, mode};

/// The greatest magnitude of a centred byte.
const REACH: i64 = 255;
/// That of an 8-bit sum, as a constant, so that products by it become shifts.
const HEADROOM: u32 = 20;

pub(super) fn binary<S: Simd>(
    simd: S,
    node: NodeRef<'_>,
    function: BinaryFunction,
    rounding: Rounding,
    bounds: Bounds,
) -> Option<Kernel> {
    let [(a_scale, a_zero), (b_scale, b_zero)] =
        [node.input(0).element.per_tensor()?, node.input(1).element.per_tensor()?];
    let (scales, (scale, zero), data_type) =
        ([a_scale, b_scale], node.output(0).element.per_tensor()?, node.input(0).data_type());
    let (min, max) = bounds.integers(data_type);
    macro_rules! scalar {
        ($rule:expr) => {{
            let rule = $rule;
            with_type!(data_type, T in [i8, u8, i16] => pairwise(simd, node, move |a: T, b: T| {
                let centred: i32 = rule(i32::from(a) - a_zero, i32::from(b) - b_zero);
                (i64::from(centred) + i64::from(zero)).clamp(min, max) as T
            }))
        }};
    }
    let vectors = ByteOutput::new(&node.output(0).element, bounds)
        .filter(|_| matches!(rounding, Rounding::Double | Rounding::Single))
        .map(|output| Vectors { simd, node, output });
    match function {
        BinaryFunction::Add | BinaryFunction::Sub => {
            let (rule, sign) = (
                AddRule::new(data_type, scales, scale, rounding),
                if function == BinaryFunction::Add { 1 } else { -1 },
            );
            let exact = move |a, b| rule.output.apply(rule.operand(0, a) + sign * rule.operand(1, b));
            vectors.and_then(|vectors| vectors.add(&rule, sign < 0)).or_else(|| scalar!(exact))
        }
        BinaryFunction::Mul => {
            let rescale = mul_rescale(scales, scale, rounding);
            let exact = move |a, b| rescale.apply(i64::from(a) * i64::from(b));
            vectors.and_then(|vectors| vectors.multiply(&rescale)).or_else(|| scalar!(exact))
        }
        BinaryFunction::Prelu => {
            let rule = PreluRule::new(scales, scale, rounding);
            vectors.and_then(|vectors| vectors.prelu(&rule)).or_else(|| scalar!(move |a, b| rule.apply(a, b)))
        }
        BinaryFunction::SquaredDifference => {
            let rule = SquaredDifferenceRule::new(data_type, scales, scale, rounding);
            scalar!(move |a, b| rule.apply(a, b))
        }
        _ => None,
    }
}

/// Takes 8-bit values to another scale, if vectors can.
pub(super) fn requantize<S: Simd>(simd: S, node: NodeRef<'_>, rescale: &Rescale) -> Option<Kernel> {
    let output = ByteOutput::new(&node.output(0).element, Bounds::NONE)?;
    let fits =
        node.input(0).data_type().size() == 1 && matches!(rescale.rounding(), Rounding::Double | Rounding::Single);
    let vectors = Some(Vectors { simd, node, output }).filter(|_| fits)?;
    let scaler = vectors.last(rescale, REACH)?;
    vectors.kernel(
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
    fn uniform(channel: Channel) -> S::Scaler {
        S::scaler(&vec![channel; S::LANES], mode::SIGNED)
    }

    /// The scaler that gives the output, from values of at most this magnitude.
    fn last(&self, rescale: &Rescale, reach: i64) -> Option<S::Scaler> {
        self.output.channel(rescale, -reach..=reach).map(Self::uniform)
    }

    fn add(&self, rule: &AddRule, subtract: bool) -> Option<Kernel> {
        assert_eq!(rule.headroom, HEADROOM);
        // The input with the larger scale is just halved.
        let (halved, reach) = (usize::from(rule.inputs[0].real() != 0.5), REACH << HEADROOM);
        let channels = [
            centred_channel(&rule.inputs[1 - halved], -reach..=reach)?,
            self.output.channel(&rule.output, -reach..=reach)?,
        ];
        let mut factors = [1, if subtract { -1 } else { 1 }];
        factors.rotate_left(halved);
        match (channels.iter().all(|channel| channel.twice), halved) {
            (true, 0) => self.add_in::<{ mode::DOUBLE }, 0>(channels, factors),
            (true, _) => self.add_in::<{ mode::DOUBLE }, 1>(channels, factors),
            (false, 0) => self.add_in::<{ mode::SIGNED }, 0>(channels, factors),
            (false, _) => self.add_in::<{ mode::SIGNED }, 1>(channels, factors),
        }
    }

    /// `signs` are those of the halved input, and of the other.
    fn add_in<const MODE: u8, const HALVED: usize>(&self, channels: [Channel; 2], signs: [i32; 2]) -> Option<Kernel> {
        let (simd, [scaled, last]) = (self.simd, channels.map(|channel| S::scaler(&vec![channel; S::LANES], MODE)));
        self.kernel(
            #[inline(always)]
            move |inputs: [_; 2]| {
                let coarse = simd.mul_i32(inputs[HALVED], simd.splat(1 << (HEADROOM - 1)));
                let fine = simd.scale::<MODE>(simd.mul_i32(inputs[1 - HALVED], simd.splat(1 << HEADROOM)), &scaled);
                let sum = match signs {
                    [1, 1] => simd.add_i32(coarse, fine),
                    [1, _] => simd.sub_i32(coarse, fine),
                    _ => simd.sub_i32(fine, coarse),
                };
                simd.scale::<MODE>(sum, &last)
            },
        )
    }

    fn multiply(&self, rescale: &Rescale) -> Option<Kernel> {
        let (simd, scaler) = (self.simd, self.last(rescale, REACH * REACH)?);
        self.kernel(
            #[inline(always)]
            move |[a, b]| simd.scale::<{ mode::SIGNED }>(simd.mul_i32(a, b), &scaler),
        )
    }

    fn prelu(&self, rule: &PreluRule) -> Option<Kernel> {
        let (simd, above, below) =
            (self.simd, self.last(&rule.positive, REACH)?, self.last(&rule.negative, REACH * REACH)?);
        self.kernel(
            #[inline(always)]
            move |[x, slope]| {
                let product = simd.scale::<{ mode::SIGNED }>(simd.mul_i32(x, slope), &below);
                simd.select_negative(x, product, simd.scale::<{ mode::SIGNED }>(x, &above))
            },
        )
    }

    /// A kernel that gives `function` centred inputs, and narrows its results.
    fn kernel<const N: usize>(
        &self,
        function: impl Fn([S::Vector; N]) -> S::Vector + Copy + Send + Sync + 'static,
    ) -> Option<Kernel> {
        let (simd, narrowing, signed) =
            (self.simd, self.output.narrowing, self.node.input(0).data_type() == DataType::I8);
        let zeros: [u32; N] = std::array::from_fn(|port| self.node.input(port).element.zero_point() as u32);
        let chunk = move |inputs: [&[u8]; N], output: &mut [u8]| {
            simd.vectorize(
                #[inline(always)]
                move || {
                    let block = 4 * S::LANES;
                    let mut padded = [[0; 64]; N];
                    for (number, output) in output.chunks_mut(block).enumerate() {
                        let mut sources: [&[u8]; N] = std::array::from_fn(|port| &inputs[port][number * block..]);
                        if output.len() < block {
                            padded
                                .iter_mut()
                                .zip(sources)
                                .for_each(|(to, from)| to[..from.len()].copy_from_slice(from));
                            sources = std::array::from_fn(|port| &padded[port][..]);
                        }
                        let mut results = [simd.splat(0); 4];
                        for (index, result) in results.iter_mut().enumerate() {
                            let mut operands = [simd.splat(0); N];
                            for port in 0..N {
                                let bytes = &sources[port][..block][index * S::LANES..];
                                let stored =
                                    if signed { simd.widen::<true>(bytes) } else { simd.widen::<false>(bytes) };
                                operands[port] = simd.sub_i32(stored, simd.splat(zeros[port]));
                            }
                            *result = function(operands);
                        }
                        // SAFETY: the pointer and the count are those of one slice.
                        unsafe { simd.store_bytes([output.as_mut_ptr()], output.len(), results, narrowing) };
                    }
                },
            );
        };
        zip_bytes(self.node, 2, Box::new(chunk))
    }
}
