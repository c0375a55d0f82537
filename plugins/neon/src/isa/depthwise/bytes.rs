//! Depthwise tiles of bytes, eight channels at a time.
//!
//! The window's rows go in *groups*, whose bytes meet in the lanes of one multiply. A *step*
//! multiplies one column of a group into each output that reads it. Meanwhile it arranges the
//! bytes of the next step, and loads those of the one after, so that nothing waits.

use std::arch::aarch64::*;
use std::arch::asm;

use armnn_cpu_engine::simd::{Narrowing, Simd, mode, store_prefix};
use armnn_cpu_engine::{LaneLayout, SlidingRow, WeightAt};
use bytemuck::{Pod, Zeroable, cast};

use super::{Arithmetic, Slice, Tile, access, unroll};
use crate::isa::by_lane::{ByLane, DotProducts, Products};
use crate::isa::vectors::{Neon, Scaler, V};
use crate::isa::widening::Int16Dot;

/// Of a slice.
const CHANNELS: usize = 8;
/// The most rows of a group.
const MAX_GROUP: usize = 4;

/// One instruction on vectors, which the compiler leaves in its place.
macro_rules! op {
    ($instruction:literal, $($operand:expr),+) => {{
        let result: V;
        asm!($instruction, lateout(vreg) result, $(in(vreg) $operand,)+ options(nomem, nostack, preserves_flags));
        result
    }};
}

/// How the bytes of a group become products.
pub(in crate::isa) trait Multiplies: Copy + Send + Sync + 'static {
    /// The rows of a group. The last group may have fewer.
    const GROUP: usize;
    /// Those of a slice, for one column of a group.
    type Weights: Pod;

    fn layout() -> LaneLayout;

    /// `weight_at` takes a row of the group, and a channel.
    fn pack(weight_at: impl Fn(usize, usize) -> u32) -> Self::Weights;

    fn enter(self, work: impl FnOnce());

    /// The first half of arranging the bytes of so many rows.
    fn begin<const SIGNED: bool>(self, bytes: [V; MAX_GROUP], rows: usize) -> [V; 2];

    /// The second half.
    fn finish<const SIGNED: bool>(self, begun: [V; 2]) -> [V; 2];

    fn add(self, sums: &mut [V; 2], inputs: [V; 2], weights: Self::Weights);
}

/// Bytes that are widened to int16, by int16 weights.
#[derive(Clone, Copy)]
pub(in crate::isa) struct Widened;

impl Multiplies for Widened {
    const GROUP: usize = 1;
    type Weights = V;

    fn layout() -> LaneLayout {
        LaneLayout::of::<Int16Dot<i16>>(2)
    }

    fn pack(weight_at: impl Fn(usize, usize) -> u32) -> V {
        cast(std::array::from_fn::<_, CHANNELS, _>(|channel| {
            weight_at(0, channel) as i16
        }))
    }

    #[inline(always)]
    fn enter(self, work: impl FnOnce()) {
        work();
    }

    #[inline(always)]
    fn begin<const SIGNED: bool>(self, [bytes, ..]: [V; MAX_GROUP], _: usize) -> [V; 2] {
        // SAFETY: every core has these instructions.
        unsafe {
            match SIGNED {
                true => [op!("sxtl {:v}.8h, {:v}.8b", bytes); 2],
                false => [op!("uxtl {:v}.8h, {:v}.8b", bytes); 2],
            }
        }
    }

    #[inline(always)]
    fn finish<const SIGNED: bool>(self, begun: [V; 2]) -> [V; 2] {
        begun
    }

    #[inline(always)]
    fn add(self, [low, high]: &mut [V; 2], [inputs, _]: [V; 2], weights: V) {
        // SAFETY: every core has these instructions.
        unsafe {
            asm!("smlal {:v}.4s, {:v}.4h, {:v}.4h", inout(vreg) *low, in(vreg) inputs, in(vreg) weights, options(nomem, nostack, preserves_flags));
            asm!("smlal2 {:v}.4s, {:v}.8h, {:v}.8h", inout(vreg) *high, in(vreg) inputs, in(vreg) weights, options(nomem, nostack, preserves_flags));
        }
    }
}

/// Four rows to a lane, by int8 weights, with `sdot`. A row that a group lacks repeats another,
/// and has weights of zero.
#[derive(Clone, Copy)]
pub(in crate::isa) struct Quads(pub(in crate::isa) DotProducts);

#[inline]
#[target_feature(enable = "dotprod")]
fn sdot_in_place(mut sums: V, a: V, b: V) -> V {
    // SAFETY: the function's own feature is this instruction's.
    unsafe {
        asm!("sdot {:v}.4s, {:v}.16b, {:v}.16b", inout(vreg) sums, in(vreg) a, in(vreg) b, options(nomem, nostack, preserves_flags));
    }
    sums
}

impl Multiplies for Quads {
    const GROUP: usize = 4;
    type Weights = [V; 2];

    fn layout() -> LaneLayout {
        LaneLayout::of::<ByLane<DotProducts>>(2)
    }

    fn pack(weight_at: impl Fn(usize, usize) -> u32) -> [V; 2] {
        cast(std::array::from_fn::<_, 32, _>(|byte| {
            weight_at(byte % 4, byte / 4) as i8
        }))
    }

    #[inline(always)]
    fn enter(self, work: impl FnOnce()) {
        self.0.enter(work);
    }

    #[inline(always)]
    fn begin<const SIGNED: bool>(self, bytes: [V; MAX_GROUP], rows: usize) -> [V; 2] {
        let row = |row: usize| bytes[row.min(rows - 1)];
        // SAFETY: every core has this instruction.
        unsafe {
            let upper = op!("zip1 {:v}.16b, {:v}.16b, {:v}.16b", row(0), row(1));
            match rows {
                ..3 => [upper; 2],
                _ => [
                    upper,
                    op!("zip1 {:v}.16b, {:v}.16b, {:v}.16b", row(2), row(3)),
                ],
            }
        }
    }

    #[inline(always)]
    fn finish<const SIGNED: bool>(self, [mut upper, mut lower]: [V; 2]) -> [V; 2] {
        // SAFETY: every core has these instructions.
        unsafe {
            if !SIGNED {
                let sign = cast(vdupq_n_u8(0x80));
                (upper, lower) = (veorq_s32(upper, sign), veorq_s32(lower, sign));
            }
            [
                op!("zip1 {:v}.8h, {:v}.8h, {:v}.8h", upper, lower),
                op!("zip2 {:v}.8h, {:v}.8h, {:v}.8h", upper, lower),
            ]
        }
    }

    #[inline(always)]
    fn add(self, sums: &mut [V; 2], inputs: [V; 2], weights: [V; 2]) {
        for half in 0..2 {
            // SAFETY: `self` proves that the processor has the instruction.
            sums[half] = unsafe { sdot_in_place(sums[half], inputs[half], weights[half]) };
        }
    }
}

impl<M: Multiplies> Arithmetic for M {
    const SLICE: usize = CHANNELS;

    fn layout() -> LaneLayout {
        <M as Multiplies>::layout()
    }

    /// The bias, the weights by group and then by column, and the scalers.
    #[inline(always)]
    fn constant_bytes(taps: usize) -> usize {
        let weights = taps.div_ceil(M::GROUP) * taps * size_of::<M::Weights>();
        size_of::<[V; 2]>() + weights + size_of::<[Scaler; 2]>()
    }

    fn pack(taps: usize, weight_at: WeightAt<'_>, constants: &mut Vec<u8>) {
        for first in (0..taps).step_by(M::GROUP) {
            for column in 0..taps {
                let weights = <M as Multiplies>::pack(|row, channel| match first + row < taps {
                    true => weight_at(first + row, column, channel),
                    false => 0,
                });
                constants.extend_from_slice(bytemuck::bytes_of(&weights));
            }
        }
    }

    #[inline(always)]
    unsafe fn convolve<const TAPS: usize, const STRIDE: usize, const WIDTH: usize>(
        self,
        row: &SlidingRow<'_>,
        tile: &Tile<TAPS, STRIDE, WIDTH>,
    ) {
        // SAFETY: the operands are passed on as they are.
        unsafe {
            match row.is_signed {
                true => convolve::<M, TAPS, STRIDE, WIDTH, true>(self, row, tile),
                false => convolve::<M, TAPS, STRIDE, WIDTH, false>(self, row, tile),
            }
        }
    }
}

/// # Safety
/// As for [`Arithmetic::convolve`].
#[inline(never)]
unsafe fn convolve<
    M: Multiplies,
    const TAPS: usize,
    const STRIDE: usize,
    const WIDTH: usize,
    const SIGNED: bool,
>(
    multiplies: M,
    row: &SlidingRow<'_>,
    tile: &Tile<TAPS, STRIDE, WIDTH>,
) {
    multiplies.enter(
        #[inline(always)]
        move || {
            // No store can reach these copies, so they stay in registers.
            let SlidingRow { column_step, channels, narrowing, modes, .. } = *row;
            let own = Tile { ..*tile };
            let Tile { slices: [first, end], output, .. } = own;
            // The addresses of a larger window would not fit there.
            let tile = if TAPS == 3 { &own } else { tile };
            let constant_bytes = M::constant_bytes(TAPS);
            let mut constants = row.constants.as_ptr().wrapping_add(first * constant_bytes);
            for (&mode, slice) in modes[first..end].iter().zip(first..) {
                let offset = slice * CHANNELS;
                // SAFETY: the constants have each of the tile's slices, as do its columns. Its
                // outputs have whole slices, or else `WIDTH` is 1, and only the channels are stored.
                unsafe {
                    let mut steps = Steps::<M, TAPS, STRIDE, WIDTH, SIGNED> {
                        multiplies,
                        tile,
                        slice: Slice { offset, step: column_step },
                        packed: constants.add(size_of::<[V; 2]>()).cast(),
                        cursors: [std::ptr::null(); MAX_GROUP],
                        bytes: Zeroable::zeroed(),
                        inputs: Zeroable::zeroed(),
                        weights: [Zeroable::zeroed(); TAPS],
                        sums: [Zeroable::zeroed(); WIDTH],
                    };
                    steps.start(constants.cast::<[V; 2]>().read_unaligned());
                    unroll!(group < TAPS.div_ceil(M::GROUP) => steps.group(group));
                    constants = constants.add(constant_bytes);
                    let scalers = constants.cast::<[Scaler; 2]>().sub(1);
                    let results = requantize(steps.sums, scalers, mode, narrowing);
                    let to = output.add(offset);
                    if WIDTH == 1 && channels - offset < CHANNELS {
                        return store_prefix::<CHANNELS>(to, channels - offset, cast(results[0]));
                    }
                    unroll!(pixel < WIDTH => access!(store "d", results[pixel], to, pixel * column_step));
                }
            }
        },
    );
}

/// One slice of a tile, between two steps. Steps are numbered by group and then by column. The
/// `unsafe` methods need the operands of [`convolve`], and must take the steps in order.
struct Steps<
    'a,
    M: Multiplies,
    const TAPS: usize,
    const STRIDE: usize,
    const WIDTH: usize,
    const SIGNED: bool,
> {
    multiplies: M,
    tile: &'a Tile<TAPS, STRIDE, WIDTH>,
    slice: Slice,
    packed: *const M::Weights,
    /// For each row of a group.
    cursors: [*const u8; MAX_GROUP],
    /// Of the next step, arranged.
    inputs: [V; 2],
    /// Of the step after that, as they were loaded.
    bytes: [V; MAX_GROUP],
    weights: [M::Weights; TAPS],
    sums: [[V; 2]; WIDTH],
}

impl<M: Multiplies, const TAPS: usize, const STRIDE: usize, const WIDTH: usize, const SIGNED: bool>
    Steps<'_, M, TAPS, STRIDE, WIDTH, SIGNED>
{
    const COLUMNS: usize = Tile::<TAPS, STRIDE, WIDTH>::COLUMNS;

    /// The rows of a step's group: none after the last step.
    #[inline(always)]
    fn rows(step: usize) -> usize {
        TAPS.saturating_sub(step / Self::COLUMNS * M::GROUP)
            .min(M::GROUP)
    }

    #[inline(always)]
    unsafe fn start(&mut self, bias: [V; 2]) {
        // SAFETY: these are the loads that steps before the first would make.
        unsafe {
            unroll!(row < M::GROUP => self.load_bytes(0, row));
            self.load_weights(0);
            self.sums = [bias; WIDTH];
            let begun = self.multiplies.begin::<SIGNED>(self.bytes, Self::rows(0));
            unroll!(row < M::GROUP => self.load_bytes(1, row));
            self.inputs = self.multiplies.finish::<SIGNED>(begun);
        }
    }

    #[inline(always)]
    unsafe fn group(&mut self, group: usize) {
        // SAFETY: the steps come in order.
        unroll!(column < Self::COLUMNS => unsafe { self.step(group * Self::COLUMNS + column) });
    }

    #[inline(always)]
    unsafe fn step(&mut self, step: usize) {
        let column = step % Self::COLUMNS;
        let next_rows = Self::rows(step + 1);
        let mut begun = self.inputs;
        if next_rows > 0 {
            begun = self.multiplies.begin::<SIGNED>(self.bytes, next_rows);
        }
        // SAFETY: the loads skip steps that do not exist.
        unsafe {
            self.load_weights(step + 1);
            // The Cortex-A55 issues each of these loads beside a multiply.
            unroll!(tap < TAPS => {
                self.load_bytes(step + 2, tap);
                let place = column.wrapping_sub(tap);
                if place.is_multiple_of(STRIDE) && place / STRIDE < WIDTH {
                    let sums = &mut self.sums[place / STRIDE];
                    self.multiplies.add(sums, self.inputs, self.weights[tap]);
                }
            });
        }
        if next_rows > 0 {
            self.inputs = self.multiplies.finish::<SIGNED>(begun);
        }
    }

    /// Loads one row of a step's group, if there is such a row.
    #[inline(always)]
    unsafe fn load_bytes(&mut self, step: usize, row: usize) {
        if row < Self::rows(step) {
            let place = [step / Self::COLUMNS * M::GROUP + row, step % Self::COLUMNS];
            let address = self.tile.address(place, self.slice, &mut self.cursors[row]);
            // SAFETY: the slice is valid to read in each column of each row of the tile.
            self.bytes[row] = unsafe { access!(load "d", address) };
        }
    }

    /// Loads the weights that a step is the first to use. They replace those of the group before,
    /// whose last step has only the last tap.
    #[inline(always)]
    unsafe fn load_weights(&mut self, step: usize) {
        let tap = step % Self::COLUMNS;
        if tap < TAPS && Self::rows(step) > 0 {
            // SAFETY: each group has weights for each tap.
            self.weights[tap] = unsafe {
                self.packed
                    .add(step / Self::COLUMNS * TAPS + tap)
                    .read_unaligned()
            };
        }
    }
}

/// # Safety
/// The scalers must be valid to read.
#[inline(always)]
unsafe fn requantize<const WIDTH: usize>(
    sums: [[V; 2]; WIDTH],
    scalers: *const [Scaler; 2],
    mode: u8,
    Narrowing { min, max, flip }: Narrowing,
) -> [int8x8_t; WIDTH] {
    // SAFETY: the caller vouches for the scalers, and every core has these instructions.
    unsafe {
        let mut results = match mode {
            mode::POSITIVE if flip == 0 => {
                return scale::<WIDTH, { mode::POSITIVE }>(sums, scalers);
            }
            mode::POSITIVE | mode::DOUBLE => scale::<WIDTH, { mode::DOUBLE }>(sums, scalers),
            mode::SIGNED => scale::<WIDTH, { mode::SIGNED }>(sums, scalers),
            _ => scale::<WIDTH, { mode::FLOAT }>(sums, scalers),
        };
        for bytes in &mut results {
            let bounded = vmin_s8(vmax_s8(*bytes, vdup_n_s8(min)), vdup_n_s8(max));
            *bytes = veor_s8(bounded, vdup_n_s8(flip as i8));
        }
        results
    }
}

/// Scales the sums, and narrows them with saturation. The zero point is added half way, to eight
/// channels at once.
///
/// # Safety
/// As for [`requantize`].
#[inline(always)]
unsafe fn scale<const WIDTH: usize, const MODE: u8>(
    sums: [[V; 2]; WIDTH],
    scalers: *const [Scaler; 2],
) -> [int8x8_t; WIDTH] {
    // SAFETY: the caller vouches for the scalers, and every core has these instructions.
    unsafe {
        let [low, high] = scalers.read_unaligned();
        let zero_point = vuzp1q_s16(cast(low.zero_point), cast(high.zero_point));
        let scale = |sum: V, scaler: Scaler| {
            let zero_point = V::zeroed();
            Neon::BASELINE.scale::<MODE>(
                sum,
                &Scaler {
                    zero_point,
                    ..scaler
                },
            )
        };
        let mut results = [vdup_n_s8(0); WIDTH];
        unroll!(pixel < WIDTH => {
            let [a, b] = sums[pixel];
            let halves = vqmovn_high_s32(vqmovn_s32(scale(a, low)), scale(b, high));
            results[pixel] = vqmovn_s16(vqaddq_s16(halves, zero_point));
        });
        results
    }
}
