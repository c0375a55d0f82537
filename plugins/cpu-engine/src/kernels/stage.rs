//! Copies inputs into the forms that the kernels read.

use crate::simd::Simd;

pub(crate) trait Stage: Send + Sync {
    /// Takes the zero point off 8-bit integers.
    fn widen(&self, source: &[u8], signed: bool, zero_point: i16, target: &mut [i16]);

    /// Turns int8 into uint8, or back.
    fn flip(&self, source: &[u8], target: &mut [u8]);
}

impl<S: Simd> Stage for S {
    fn widen(&self, source: &[u8], signed: bool, zero_point: i16, target: &mut [i16]) {
        let (flip, zero_point) = if signed { (0x80, zero_point + 128) } else { (0, zero_point) };
        self.vectorize(
            #[inline(always)]
            || convert(source, target, |byte| i16::from(byte ^ flip).wrapping_sub(zero_point)),
        );
    }

    fn flip(&self, source: &[u8], target: &mut [u8]) {
        self.vectorize(
            #[inline(always)]
            || convert(source, target, |byte| byte ^ 0x80),
        );
    }
}

/// The last block overlaps the one before, since rows are short and a scalar tail would cost as much as the rest.
#[inline(always)]
fn convert<T>(source: &[u8], target: &mut [T], function: impl Fn(u8) -> T) {
    const BLOCK: usize = 32;
    let (Some(last_source), Some(last_target)) = (source.last_chunk::<BLOCK>(), target.last_chunk_mut::<BLOCK>())
    else {
        return target.iter_mut().zip(source).for_each(|(to, &from)| *to = function(from));
    };
    *last_target = last_source.map(&function);
    let whole = source.len() / BLOCK * BLOCK;
    for (to, &from) in target[..whole].iter_mut().zip(source) {
        *to = function(from);
    }
}
