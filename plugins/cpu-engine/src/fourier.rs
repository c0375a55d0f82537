//! The fast Fourier transform, in Stockham's form for any length, on several signals at once.

use std::f64::consts::TAU;

use armnn_plugin_api::sdk::{Call, Result, Workload};
use armnn_plugin_api::{DataType, NodeRef};

use crate::Kernel;
use crate::parallel::{Room, Scratch};
use crate::simd::Simd;

const LANES: usize = 16;
/// Nodes are also checked by making their kernels, so the table of roots must stay small.
const LONGEST: usize = 1 << 20;

/// The real and the imaginary parts of one sample of each signal.
type Samples = [[f32; LANES]; 2];

struct Fourier<S> {
    simd: S,
    /// The powers of the length's root of unity.
    roots: Vec<[f32; 2]>,
    /// The length's prime factors.
    radices: Vec<usize>,
    /// 1 for a real input, and 2 for a complex one.
    parts: usize,
    factor: f32,
}

pub(crate) fn fourier<S: Simd>(simd: S, node: NodeRef<'_>, inverse: bool) -> Option<Kernel> {
    let input = node.input(0);
    let [_, length, parts] = input.shape.around(input.shape.rank() - 2);
    (input.data_type() == DataType::F32 && length <= LONGEST).then_some(())?;
    let (turn, factor) = if inverse { (TAU, 1.0 / length as f32) } else { (-TAU, 1.0) };
    let roots = (0..length)
        .map(|power| (turn * power as f64 / length as f64).sin_cos())
        .map(|(sin, cos)| [cos as f32, sin as f32]);
    let (mut radices, mut rest) = (Vec::new(), length);
    while let Some(radix) = (2..=rest).find(|radix| rest % radix == 0) {
        radices.push(radix);
        rest /= radix;
    }
    Some(Box::new(Fourier { simd, roots: roots.collect(), radices, parts, factor }))
}

/// `sum + x * root`.
#[inline(always)]
fn add_product(mut sum: Samples, [real, imaginary]: &Samples, [cos, sin]: [f32; 2]) -> Samples {
    for lane in 0..LANES {
        sum[0][lane] = real[lane].mul_add(cos, imaginary[lane].mul_add(-sin, sum[0][lane]));
        sum[1][lane] = real[lane].mul_add(sin, imaginary[lane].mul_add(cos, sum[1][lane]));
    }
    sum
}

impl<S> Fourier<S> {
    /// Joins transforms of length `done`, `radix` at a time.
    #[inline(always)]
    fn stage(&self, done: usize, radix: usize, from: &[Samples], to: &mut [Samples]) {
        let (length, stride) = (self.roots.len(), self.roots.len() / (done * radix));
        for (frequency, targets) in to.chunks_exact_mut(stride).enumerate() {
            let sources = &from[frequency % done * radix * stride..][..radix * stride];
            for (target, (first, second)) in targets.iter_mut().zip(sources.iter().zip(&sources[stride..])) {
                *target = add_product(*first, second, self.roots[frequency * stride]);
            }
            for term in 2..radix {
                let root = self.roots[term * frequency * stride % length];
                for (target, x) in targets.iter_mut().zip(&sources[term * stride..]) {
                    *target = add_product(*target, x, root);
                }
            }
        }
    }
}

impl<S: Simd> Workload for Fourier<S> {
    fn scratch_bytes(&self) -> usize {
        Room::default().and::<Samples>(2 * self.roots.len()).for_threads(1)
    }

    fn run(&self, mut call: Call<'_>) -> Result<()> {
        let (length, parts) = (self.roots.len(), self.parts);
        let (mut from, mut to) = Scratch(call.scratch).take::<Samples>(2 * length).split_at_mut(length);
        let inputs = call.inputs.get::<f32>(0).chunks(LANES * length * parts);
        for (input, output) in inputs.zip(call.outputs.get::<f32>(0).chunks_mut(LANES * length * 2)) {
            from.fill(Samples::default());
            for (lane, signal) in input.chunks(length * parts).enumerate() {
                for (samples, sample) in from.iter_mut().zip(signal.chunks_exact(parts)) {
                    (samples[0][lane % LANES], samples[1][lane % LANES]) =
                        (sample[0], sample.get(1).copied().unwrap_or(0.0));
                }
            }
            let mut done = 1;
            for &radix in &self.radices {
                self.simd.vectorize(
                    #[inline(always)]
                    || self.stage(done, radix, from, to),
                );
                (done, from, to) = (done * radix, to, from);
            }
            for (lane, signal) in output.chunks_mut(2 * length).enumerate() {
                for (result, samples) in signal.as_chunks_mut().0.iter_mut().zip(&*from) {
                    *result = [samples[0][lane % LANES] * self.factor, samples[1][lane % LANES] * self.factor];
                }
            }
        }
        Ok(())
    }
}
