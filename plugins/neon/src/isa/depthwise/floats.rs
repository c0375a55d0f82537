//! Depthwise tiles of floats, four channels at a time.
//!
//! Each row of the window is loaded whole, and then multiplied tap by tap. A load among the
//! multiplies would stall the Cortex-A53, and a sum is next used a whole tile's width later.

use std::arch::asm;

use armnn_cpu_engine::simd::Simd;
use armnn_cpu_engine::{LaneLayout, SlidingRow, WeightAt};
use bytemuck::Zeroable;

use super::{Arithmetic, Slice, Tile, access, unroll};
use crate::isa::by_lane::ByLane;
use crate::isa::vectors::{Neon, V};

/// The most columns that a tile reads.
const MAX_COLUMNS: usize = Tile::<5, 2, { super::WIDE }>::COLUMNS;

#[derive(Clone, Copy)]
pub(in crate::isa) struct Floats;

impl Arithmetic for Floats {
    const SLICE: usize = 4;

    fn layout() -> LaneLayout {
        LaneLayout::of::<ByLane<Neon>>(1)
    }

    fn constant_bytes(taps: usize) -> usize {
        (1 + taps * taps) * size_of::<V>()
    }

    fn pack(taps: usize, weight_at: WeightAt<'_>, constants: &mut Vec<u8>) {
        for tap in 0..taps * taps {
            let weights =
                (0..Self::SLICE).map(|channel| weight_at(tap / taps, tap % taps, channel));
            constants.extend(weights.flat_map(u32::to_ne_bytes));
        }
    }

    #[inline(never)]
    unsafe fn convolve<const TAPS: usize, const STRIDE: usize, const WIDTH: usize>(
        self,
        row: &SlidingRow<'_>,
        tile: &Tile<TAPS, STRIDE, WIDTH>,
    ) {
        let neon = Neon::BASELINE;
        let step = row.column_step;
        let bounds = row.clamp.map(|bound| neon.splat_f32(bound));
        let [first, end] = tile.slices;
        // SAFETY: the constants have each of the tile's slices, as do its columns. Its outputs
        // have whole slices, or else `WIDTH` is 1, and only the channels are stored.
        unsafe {
            let mut constants = row
                .constants
                .as_ptr()
                .cast::<V>()
                .add(first * (1 + TAPS * TAPS));
            let mut offset = first * size_of::<V>();
            while offset < end * size_of::<V>() {
                let mut sums = [constants.read_unaligned(); WIDTH];
                unroll!(window_row < TAPS => {
                    let weights = constants.add(1 + window_row * TAPS).cast();
                    add_row(&mut sums, tile, window_row, weights, Slice { offset, step });
                });
                let to = tile.output.add(offset);
                let channels = row.channels - offset / size_of::<f32>();
                for sum in &mut sums {
                    *sum = neon.clamp_f32(*sum, bounds);
                }
                if WIDTH == 1 && channels < Self::SLICE {
                    return neon.store_part(to.cast(), channels, sums[0]);
                }
                unroll!(pixel < WIDTH => access!(store "q", sums[pixel], to, pixel * step));
                constants = constants.add(1 + TAPS * TAPS);
                offset += size_of::<V>();
            }
        }
    }
}

/// # Safety
/// The weights must be valid to read, as must the slice in each column of the row.
#[inline(always)]
unsafe fn add_row<const TAPS: usize, const STRIDE: usize, const WIDTH: usize>(
    sums: &mut [V; WIDTH],
    tile: &Tile<TAPS, STRIDE, WIDTH>,
    row: usize,
    weights: *const [V; TAPS],
    slice: Slice,
) {
    let mut inputs = [V::zeroed(); MAX_COLUMNS];
    let mut cursor = std::ptr::null::<u8>();
    // SAFETY: the caller vouches for the memory.
    unsafe {
        let weights = weights.read_unaligned();
        unroll!(column < Tile::<TAPS, STRIDE, WIDTH>::COLUMNS => {
            inputs[column] = access!(load "q", tile.address([row, column], slice, &mut cursor));
        });
        unroll!(tap < TAPS => for (pixel, sum) in sums.iter_mut().enumerate() {
            asm!("fmla {:v}.4s, {:v}.4s, {:v}.4s", inout(vreg) *sum, in(vreg) inputs[pixel * STRIDE + tap], in(vreg) weights[tap], options(nomem, nostack, preserves_flags));
        });
    }
}
