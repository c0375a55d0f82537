//! Turns a panel of 32-bit sums into outputs that are wider than bytes.
#![allow(unsafe_code)]

use crate::elementwise::clamp;
use crate::simd::Simd;

/// Rows of sums, and where their results go.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    pub(crate) sums: &'a [i32],
    pub(crate) stride: usize,
    pub(crate) columns: usize,
    pub(crate) output: *mut u8,
    /// In elements.
    pub(crate) targets: &'a [usize],
}

/// For each column, `(sum * mantissa + addend) >> shift`. The addend has the bias, the rounding and the zero point.
#[derive(Clone, Default)]
pub(crate) struct Narrow {
    pub(crate) mantissas: Vec<i32>,
    pub(crate) addends: Vec<i64>,
    pub(crate) shifts: Vec<i64>,
}

/// # Safety
/// For every method, `columns` elements at each target must be aligned, valid to write, and no other thread's.
pub(crate) trait Wide: Send + Sync {
    /// Writes the sums within bounds.
    unsafe fn plain(&self, rows: Rows<'_>, bounds: [i32; 2]);

    /// Writes int16.
    unsafe fn narrow(&self, rows: Rows<'_>, rule: &Narrow, bounds: [i64; 2]);

    /// Writes `sum * (first * scale) * last + bias` as floats, given `[first, last]` and `[scales, biases]`.
    unsafe fn reals(&self, rows: Rows<'_>, factors: [f32; 2], columns: [&[f32]; 2], bounds: [f32; 2]);
}

impl Rows<'_> {
    /// # Safety
    /// As for [`Wide`].
    #[inline(always)]
    unsafe fn write<S: Simd, T>(self, simd: S, row: impl Fn(&[i32], &mut [T])) {
        simd.vectorize(
            #[inline(always)]
            move || {
                for (sums, &target) in self.sums.chunks(self.stride).zip(self.targets) {
                    // SAFETY: the caller's promise is the same.
                    row(sums, unsafe {
                        std::slice::from_raw_parts_mut(self.output.cast::<T>().add(target), self.columns)
                    });
                }
            },
        );
    }
}

impl<S: Simd> Wide for S {
    unsafe fn plain(&self, rows: Rows<'_>, bounds: [i32; 2]) {
        // SAFETY: the caller's promise is the same.
        unsafe {
            rows.write(
                *self,
                #[inline(always)]
                move |sums, output: &mut [i32]| {
                    for (to, &sum) in output.iter_mut().zip(sums) {
                        *to = clamp(sum, bounds);
                    }
                },
            );
        }
    }

    unsafe fn narrow(&self, rows: Rows<'_>, rule: &Narrow, bounds: [i64; 2]) {
        let (mantissas, addends, shifts) = (&rule.mantissas[..], &rule.addends[..], &rule.shifts[..]);
        // SAFETY: the caller's promise is the same.
        unsafe {
            rows.write(
                *self,
                #[inline(always)]
                move |sums, output: &mut [i16]| {
                    let constants = mantissas.iter().zip(addends).zip(shifts);
                    for ((to, &sum), ((&mantissa, &addend), &shift)) in output.iter_mut().zip(sums).zip(constants) {
                        *to = clamp((i64::from(sum) * i64::from(mantissa)).wrapping_add(addend) >> (shift & 63), bounds)
                            as i16;
                    }
                },
            );
        }
    }

    unsafe fn reals(&self, rows: Rows<'_>, [first, last]: [f32; 2], [scales, biases]: [&[f32]; 2], bounds: [f32; 2]) {
        // SAFETY: the caller's promise is the same.
        unsafe {
            rows.write(
                *self,
                #[inline(always)]
                move |sums, output: &mut [f32]| {
                    for ((to, &sum), (&scale, &bias)) in output.iter_mut().zip(sums).zip(scales.iter().zip(biases)) {
                        *to = clamp(sum as f32 * (first * scale) * last + bias, bounds);
                    }
                },
            );
        }
    }
}
