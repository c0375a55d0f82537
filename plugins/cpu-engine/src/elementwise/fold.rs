//! Totals of rows of floats. The compiler may not reorder them, so they are written in vectors.

use bytemuck::{bytes_of, cast_slice, pod_read_unaligned};

use super::{map, vectors};
use crate::simd::Simd;

const MOST_LANES: usize = 16;
/// A vector from here is negative in some of its first lanes.
const SIGNS: &[f32] = [[-1.0; MOST_LANES], [0.0; MOST_LANES]].as_flattened();

/// `step` adds a vector to a total, and `join` another total. `padding` must leave a total as it is.
#[inline(always)]
fn fold<S: Simd>(
    simd: S,
    values: &[f32],
    [start, padding]: [f32; 2],
    step: impl Fn(S::Vector, S::Vector) -> S::Vector,
    join: impl Fn(S::Vector, S::Vector) -> S::Vector,
) -> f32 {
    let load = |values: &[f32]| pod_read_unaligned(cast_slice(&values[..S::LANES]));
    let mut totals = [simd.splat(start.to_bits()); 4];
    let mut blocks = values.chunks_exact(4 * S::LANES);
    for block in &mut blocks {
        for (index, total) in totals.iter_mut().enumerate() {
            *total = step(*total, load(&block[index * S::LANES..]));
        }
    }
    let mut total = join(join(totals[0], totals[1]), join(totals[2], totals[3]));
    let mut singles = blocks.remainder().chunks_exact(S::LANES);
    for vector in &mut singles {
        total = step(total, load(vector));
    }
    if let rest @ [_, ..] = singles.remainder() {
        let is_inside = load(&SIGNS[MOST_LANES - rest.len()..]);
        total = step(total, simd.select_negative(is_inside, vectors::load(simd, rest), simd.splat_f32(padding)));
    }
    for _ in 0..S::LANES.ilog2() {
        let [low, high] = simd.zip(total, total);
        total = join(low, high);
    }
    pod_read_unaligned(&bytes_of(&total)[..4])
}

#[inline(always)]
pub(crate) fn sum<S: Simd>(simd: S, values: &[f32]) -> f32 {
    fold(
        simd,
        values,
        [0.0; 2],
        #[inline(always)]
        |a, b| simd.add_f32(a, b),
        #[inline(always)]
        |a, b| simd.add_f32(a, b),
    )
}

/// The greatest of `start` and the values times `sign`, which is 1 or -1. It passes over NaN.
#[inline(always)]
pub(crate) fn greatest<S: Simd>(simd: S, values: &[f32], sign: f32, start: f32) -> f32 {
    let zero = simd.splat(0);
    fold(
        simd,
        values,
        [start, start * sign],
        #[inline(always)]
        |best, x| simd.max_f32(best, if sign < 0.0 { simd.sub_f32(zero, x) } else { x }),
        #[inline(always)]
        |a, b| simd.max_f32(a, b),
    )
}

#[inline(always)]
pub(crate) fn mean<S: Simd>(simd: S, values: &[f32]) -> f32 {
    sum(simd, values) / values.len() as f32
}

/// The factor that gives the values variance 1.
#[inline(always)]
pub(crate) fn inverse_deviation<S: Simd>(simd: S, values: &[f32], mean: f32, epsilon: f32) -> f32 {
    let squares = fold(
        simd,
        values,
        [0.0, mean],
        #[inline(always)]
        |total, x| {
            let centred = simd.sub_f32(x, simd.splat(mean.to_bits()));
            simd.mul_add_f32(centred, centred, total)
        },
        #[inline(always)]
        |a, b| simd.add_f32(a, b),
    );
    1.0 / (squares / values.len() as f32 + epsilon).sqrt()
}

/// Gives the values mean 0 and variance 1.
#[inline(always)]
pub(crate) fn normalize<S: Simd>(simd: S, values: &mut [f32], epsilon: f32) {
    let mean = mean(simd, values);
    let factor = inverse_deviation(simd, values, mean, epsilon);
    map(values, |x| (x - mean) * factor);
}
