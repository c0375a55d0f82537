//! The constants with which x86 rescales exactly.
//!
//! It has no rounding multiply of 32-bit lanes. So the even and the odd lanes are multiplied into 64 bits, where one
//! addend holds both roundings and the zero point; the upper halves are then joined and shifted.

use armnn_cpu_engine::simd::{Channel, mode};
use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

/// Past this, the values that [`Scaler::in_floats`] must take exactly have more bits than a float.
pub(super) const MOST_FLOAT_SHIFT: i32 = 46;

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Scaler<V> {
    /// Of the even and of the odd lanes, each in the low half of 64 bits. In `FLOAT` mode, the first has every lane.
    pub(super) mantissas: [V; 2],
    pub(super) addends: [V; 2],
    pub(super) right: V,
    /// Not in `POSITIVE` mode.
    pub(super) left: V,
    /// In `SIGNED` mode, all ones for a lane that rounds doubly. In `AWAY` and `FLOAT` modes, the zero point.
    pub(super) extra: V,
}

// SAFETY: it is seven values of one type, so it has no padding.
unsafe impl<V: Pod> Zeroable for Scaler<V> {}
// SAFETY: as above.
unsafe impl<V: Pod> Pod for Scaler<V> {}

impl<V: Pod> Scaler<V> {
    pub(super) fn new(channels: &[Channel], mode: u8) -> Self {
        let mut scaler = Self::zeroed();
        for (lane, &Channel { mantissa, shift, twice, zero_point }) in channels.iter().enumerate() {
            // Doubling the value keeps the bit at which a negative one's first rounding differs in the upper half.
            let left = if mode == mode::POSITIVE { 0 } else { (32 - shift).max(1) };
            let (total, adds_zero) = (shift + left, matches!(mode, mode::POSITIVE | mode::DOUBLE | mode::SIGNED));
            let zero = if adds_zero { i64::from(zero_point) << total } else { 0 };
            set(&mut scaler.addends[lane % 2], lane / 2, zero + (1 << (total - 1)) + (i64::from(twice) << (30 + left)));
            set(&mut scaler.right, lane, total - 32);
            set(&mut scaler.left, lane, left);
            set(&mut scaler.extra, lane, if adds_zero { -i32::from(twice) } else { zero_point });
            match mode {
                mode::FLOAT => set(&mut scaler.mantissas[0], lane, mantissa),
                _ => set(&mut scaler.mantissas[lane % 2], lane / 2, i64::from(mantissa)),
            }
        }
        scaler
    }

    /// For channels that round doubly, where floats can be rounded down: `floor(x * coarse + (x * fine + inner) + outer)`.
    ///
    /// `coarse + fine` is the multiplier, and `coarse` is a multiple of `2^-22`. Wherever the result does not saturate, `x`
    /// is an exact float and the inner sum is below 4. So rounding that sum down crosses no multiple of `2^-22`, and
    /// rounding the others down crosses no multiple of a half. In `DOUBLE` mode, `inner` takes the sign of `x`. In `POSITIVE`
    /// mode there is no `outer`, and the result is a uint8.
    pub(super) fn in_floats(channels: &[Channel], mode: u8) -> Self {
        const GRAIN: f64 = (1 << 22) as f64;
        let mut scaler = Self::zeroed();
        for (lane, &Channel { mantissa, shift, zero_point, .. }) in channels.iter().enumerate() {
            let (multiplier, first_rounding) =
                (f64::from(mantissa) / (1u64 << shift) as f64, 1.0 / (1 << (shift - 30)) as f32);
            let coarse = (multiplier * GRAIN).round() / GRAIN;
            set(&mut scaler.mantissas[0], lane, coarse as f32);
            set(&mut scaler.mantissas[1], lane, (multiplier - coarse) as f32);
            let outer = zero_point as f32 + 0.5;
            set(
                &mut scaler.addends[0],
                lane,
                first_rounding + if mode == mode::POSITIVE { outer + 128.0 } else { 0.0 },
            );
            set(&mut scaler.addends[1], lane, outer);
        }
        scaler
    }
}

fn set<V: Pod, T: Pod>(vector: &mut V, lane: usize, value: T) {
    cast_slice_mut::<V, u8>(std::slice::from_mut(vector))[lane * size_of::<T>()..][..size_of::<T>()]
        .copy_from_slice(cast_slice(&[value]));
}

#[cfg(test)]
mod tests {
    use armnn_cpu_engine::simd::{Narrowing, Simd};
    use armnn_plugin_api::integer::{Multiplier, Rescale};
    use armnn_plugin_api::ops::Rounding;

    use super::super::{Avx2, Avx512};
    use super::*;

    /// A rescaling can only go wrong beside one of its steps, so this tries both sides of each.
    fn check<S: Simd, const MODE: u8>(simd: S, rescale: &Rescale, zero_point: i32) {
        let (Multiplier { mantissa, shift }, narrowing) =
            (rescale.multiplier(), Narrowing { min: -128, max: 127, flip: 0 });
        let scaler = S::scaler(&vec![Channel { mantissa, shift, twice: true, zero_point }; S::LANES], MODE);
        let stored = |x: i32| (rescale.apply(x.into()) + zero_point).clamp(-128, 127) as i8;
        for level in -127..=127 {
            let (mut below, mut above) = (-1 << 29, 1 << 29);
            while above - below > 1 {
                let middle = (below + above) >> 1;
                *if stored(middle) < level { &mut below } else { &mut above } = middle;
            }
            let (values, mut bytes) = ([below, above, -1 << 29, 1 << 29], [0; 64]);
            let scaled = values.map(|x| simd.scale::<MODE>(simd.splat(x as u32), &scaler));
            // SAFETY: no four vectors have more lanes.
            unsafe { simd.store_bytes::<1, MODE>([bytes.as_mut_ptr()], 4 * S::LANES, scaled, narrowing) };
            let actual = [0, 1, 2, 3].map(|vector| bytes[vector * S::LANES] as i8);
            assert_eq!(actual, values.map(stored), "{values:?} by {rescale:?} in mode {MODE}");
        }
    }

    fn check_all<S: Simd>(simd: S) {
        for turn in 0..600 {
            // Some are powers of two, which make ties.
            let fraction = if turn % 7 == 0 { 1.0 } else { 1.0 + (f64::from(turn) * 0.618_033_988_749).fract() };
            let rescale = Rescale::new(fraction / f64::from(4 << (turn % (MOST_FLOAT_SHIFT - 31))), Rounding::Double);
            check::<S, { mode::POSITIVE }>(simd, &rescale, -128);
            check::<S, { mode::DOUBLE }>(simd, &rescale, turn * 37 % 256 - 128);
            check::<S, { mode::SIGNED }>(simd, &rescale, turn * 37 % 256 - 128);
        }
    }

    #[test]
    fn double_rounding_steps_where_the_rule_does() {
        Avx2::detect().map_or_else(|| eprintln!("skipped AVX2, which this processor lacks"), check_all);
        Avx512::detect().map_or_else(|| eprintln!("skipped AVX-512, which this processor lacks"), check_all);
    }
}
