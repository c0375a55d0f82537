//! The vector traits that an instruction set implements, and the vector maths that is built on
//! them.
//!
//! Implementations force their methods inline, so that they end up inside [`Simd::vectorize`] or
//! [`Dot::enter`]. A missed inline turns each instruction into a call.
#![allow(unsafe_code)]

mod blocks;
mod dot;
pub(crate) mod exponential;
mod half;
pub(crate) mod hyperbolic;
pub(crate) mod math;
pub(crate) mod moments;
mod partial_store;
pub(crate) mod rescale;
pub(crate) mod row_sums;
pub(crate) mod scalar;
mod scale;
pub(crate) mod slices;
pub(crate) mod trigonometry;

pub use blocks::{BLOCK_CHUNK, BLOCK_STEP, BlockDot, BlockOperands, BlockVectors, PanelVectors};
use bytemuck::Pod;
pub use dot::{
    BlockCosts, DepthwiseDot, Dot, LaneDot, MAX_BLOCK_STEPS, PairedDot, SaturatingDot, Vector,
};
pub use half::Half;
use math::ROUNDER;
pub use partial_store::{store_prefix, store_rows};
pub use scale::{ChannelScale, Narrowing, mode};

/// Vectors of 32-bit lanes. A value of this type proves that the processor has the instructions.
///
/// # Safety
/// The microkernels' checks rely on [`LANES`](Self::LANES) being the lanes of a vector.
pub unsafe trait Simd: Copy + Send + Sync + 'static {
    /// [`LANES`](Self::LANES) floats or integers.
    type Vector: Pod + Send + Sync;
    /// One [`ChannelScale`] for each lane, in the form that [`scale`](Self::scale) reads.
    type Scaler: Pod + Send + Sync;

    /// The lanes of a vector: at most 16.
    const LANES: usize;
    /// The vectors of filters in a full GEMM panel: 2 or 4.
    const PANEL: usize;
    /// The vector registers: 16 or 32.
    const REGISTERS: usize;
    /// Whether arithmetic can read an operand from memory, which makes a few spills cheap.
    const HAS_MEMORY_OPERANDS: bool = true;
    /// Whether storing a part of a vector needs no branches.
    const HAS_MASKED_STORES: bool = false;
    /// Whether [`split_exponent`](Self::split_exponent) gives fractions from 0 to 1, rather than
    /// from -1/2 to 1/2.
    const ROUNDS_EXPONENTS_DOWN: bool = false;

    /// Calls `work`, which should be `#[inline(always)]`, where the compiler may use these
    /// instructions.
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R;

    /// These bits in every lane.
    fn splat(self, bits: u32) -> Self::Vector;
    /// `a + b`, as floats.
    fn add_f32(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a - b`, as floats.
    fn sub_f32(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a * b`, as floats.
    fn mul_f32(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a / b`, as floats.
    fn div_f32(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// The magnitude, as floats.
    fn abs_f32(self, x: Self::Vector) -> Self::Vector;
    /// `a * b + c`, rounded once.
    fn mul_add_f32(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    /// The greater, as floats. If `x` is NaN, it is `best`.
    fn max_f32(self, best: Self::Vector, x: Self::Vector) -> Self::Vector;
    /// Bounds floats, and keeps NaN.
    fn clamp_f32(self, x: Self::Vector, bounds: [Self::Vector; 2]) -> Self::Vector;
    /// `a + b`, wrapping.
    fn add_i32(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a - b`, wrapping.
    fn sub_i32(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a * b`, wrapping.
    fn mul_i32(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `x >> count`, with its sign.
    fn shift_right(self, x: Self::Vector, count: u32) -> Self::Vector;
    /// `start + a * factors[0] + b * factors[1]`, wrapping, for `[a, b]` and factors that all fit
    /// 16 bits.
    fn add_products(
        self,
        start: Self::Vector,
        values: [Self::Vector; 2],
        factors: [i16; 2],
    ) -> Self::Vector;
    /// `a + b` in each half of each lane, wrapping.
    fn add_i16(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a - b` in each half of each lane, wrapping.
    fn sub_i16(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Replaces each byte by its entry in a table.
    fn look_up(self, table: &[u8; 256], bytes: Self::Vector) -> Self::Vector;
    /// `if condition < 0 { a } else { b }`, as integers.
    fn select_negative(
        self,
        condition: Self::Vector,
        a: Self::Vector,
        b: Self::Vector,
    ) -> Self::Vector;
    /// For each lane of `lanes`, the lane of `x` that it numbers.
    fn permute(self, x: Self::Vector, lanes: Self::Vector) -> Self::Vector;
    /// The lanes of `a` and of `b` in turn.
    fn zip(self, a: Self::Vector, b: Self::Vector) -> [Self::Vector; 2];
    /// The first [`LANES`](Self::LANES) bytes, each in a lane.
    fn widen<const SIGNED: bool>(self, bytes: &[u8]) -> Self::Vector;
    /// The first [`LANES`](Self::LANES) floats of 16 bits, as f32.
    fn widen_half(self, half: Half, bits: &[u16]) -> Self::Vector;
    /// Rounds floats to the nearest f16, into the first [`LANES`](Self::LANES) of `bits`.
    fn narrow_to_f16(self, x: Self::Vector, bits: &mut [u16]);

    /// This float in every lane.
    #[inline(always)]
    fn splat_f32(self, value: f32) -> Self::Vector {
        self.splat(value.to_bits())
    }

    /// Widens the first `4 * LANES` bytes into four vectors, and subtracts `zero`, which must fit their type.
    #[inline(always)]
    fn widen_block<const SIGNED: bool>(self, bytes: &[u8], zero: i32) -> [Self::Vector; 4] {
        let mut vectors = [self.splat(zero as u32); 4];
        for (index, vector) in vectors.iter_mut().enumerate() {
            *vector = self.sub_i32(self.widen::<SIGNED>(&bytes[index * Self::LANES..]), *vector);
        }
        vectors
    }

    /// The fraction of a float, and two to the power of the rest, in a form for
    /// [`scale_add_f32`](Self::scale_add_f32). That power is zero where it would be subnormal, and
    /// infinite where it overflows. The fraction of NaN is NaN.
    #[inline(always)]
    fn split_exponent(self, x: Self::Vector) -> (Self::Vector, Self::Vector) {
        let x = self.clamp_f32(x, [self.splat_f32(-127.0), self.splat_f32(128.0)]);
        let biased = ROUNDER + 127.0;
        let shifted = self.add_f32(x, self.splat_f32(biased));
        (
            self.sub_f32(x, self.sub_f32(shifted, self.splat_f32(biased))),
            self.mul_i32(shifted, self.splat(1 << 23)),
        )
    }

    /// `x * power + addend`, for a power from [`split_exponent`](Self::split_exponent).
    #[inline(always)]
    fn scale_add_f32(
        self,
        x: Self::Vector,
        power: Self::Vector,
        addend: Self::Vector,
    ) -> Self::Vector {
        self.mul_add_f32(x, power, addend)
    }

    /// Loads the first `count` lanes, and leaves the others zero.
    ///
    /// # Safety
    /// `from` must be valid for that many, which are at most a vector's.
    unsafe fn load_part(self, from: *const u32, count: usize) -> Self::Vector;

    /// Stores the first `count` lanes.
    ///
    /// # Safety
    /// `to` must be valid for that many, which are at most a vector's.
    unsafe fn store_part(self, to: *mut u32, count: usize, vector: Self::Vector);

    /// Takes four vectors that were scaled in `MODE` as `ROWS` equal rows, narrows them, and stores
    /// the first `count` bytes of each.
    ///
    /// # Safety
    /// Each pointer must be valid for `count` bytes, which are at most a row's.
    unsafe fn store_bytes<const ROWS: usize, const MODE: u8>(
        self,
        to: [*mut u8; ROWS],
        count: usize,
        vectors: [Self::Vector; 4],
        narrowing: Narrowing,
    );

    /// Whether the two fast modes, [`mode::POSITIVE`] and [`mode::DOUBLE`], are exact for a channel
    /// that rounds twice.
    fn supports_fast_modes(_channel: ChannelScale) -> bool {
        true
    }

    /// Prepares a vector's worth of channels for a [`mode`].
    fn scaler(channels: &[ChannelScale], mode: u8) -> Self::Scaler;

    /// Multiplies each lane by its channel's multiplier, rounds, and adds its zero point. In
    /// [`mode::POSITIVE`] and [`mode::DOUBLE`] only narrowing reads the result, which may therefore
    /// have another origin.
    fn scale<const MODE: u8>(self, x: Self::Vector, scaler: &Self::Scaler) -> Self::Vector;

    /// The first step of [`scale`](Self::scale) in [`mode::POSITIVE`], if that is the addition of a
    /// constant. A microkernel can do it once, to the bias, rather than to every sum.
    #[inline(always)]
    fn begin_scale(self, x: Self::Vector, _scaler: &Self::Scaler) -> Self::Vector {
        x
    }

    /// The remaining steps, after [`begin_scale`](Self::begin_scale).
    #[inline(always)]
    fn finish_scale(self, x: Self::Vector, scaler: &Self::Scaler) -> Self::Vector {
        self.scale::<{ mode::POSITIVE }>(x, scaler)
    }

    /// The same pointer. An instruction set may hide its origin, so that the compiler does not
    /// work out many addresses ahead of a loop, and spill them.
    #[inline(always)]
    fn opaque(self, pointer: *const u8) -> *const u8 {
        pointer
    }

    /// The same vector. An instruction set may insist that it is computed by this point, so that
    /// the compiler does not keep its operands for later, and spill them.
    #[inline(always)]
    fn pin(self, vector: Self::Vector) -> Self::Vector {
        vector
    }

    /// Hints that this address will be read, though not at once.
    fn prefetch(self, address: *const u8);
}

/// Replaces each byte by its entry in a table.
pub trait LookUp: Send + Sync {
    /// In place.
    fn look_up_all(&self, table: &[u8; 256], bytes: &mut [u8]);
}

impl<S: Simd> LookUp for S {
    fn look_up_all(&self, table: &[u8; 256], bytes: &mut [u8]) {
        self.vectorize(
            #[inline(always)]
            || {
                let table = &{ *table };
                let mut vectors = bytes.chunks_exact_mut(4 * S::LANES);
                for vector in &mut vectors {
                    vector.copy_from_slice(bytemuck::bytes_of(
                        &self.look_up(table, bytemuck::pod_read_unaligned(vector)),
                    ));
                }
                vectors
                    .into_remainder()
                    .iter_mut()
                    .for_each(|byte| *byte = table[usize::from(*byte)]);
            },
        );
    }
}

/// Implements methods whose bodies are intrinsics of the type's own instruction set, on registers
/// alone.
#[macro_export]
macro_rules! intrinsics {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block)+) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $type),*) -> $result {
            // SAFETY: `self` proves that the processor has these instructions.
            unsafe { $body }
        }
    )+};
}

/// Declares a type that proves that the processor has some features, with `detect` and
/// `with_features`.
#[macro_export]
macro_rules! token {
    ($name:ident: $detected:ident, $($feature:tt)+) => {
        #[derive(Clone, Copy)]
        pub(super) struct $name(());

        impl $name {
            pub(super) fn detect() -> Option<Self> {
                ($($detected!($feature))&&+).then_some(Self(()))
            }

            #[inline(always)]
            fn with_features<R>(self, work: impl FnOnce() -> R) -> R {
                $(#[target_feature(enable = $feature)])+
                fn call<R>(work: impl FnOnce() -> R) -> R {
                    work()
                }
                // SAFETY: `self` proves that the processor has these features.
                unsafe { call(work) }
            }
        }
    };
}
