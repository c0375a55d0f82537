//! 3x3 and 5x5 depthwise convolutions, a tile of neighbouring outputs at a time.
//!
//! A tile loads each of its inputs and weights once, and has enough independent sums for a core
//! that cannot reorder instructions. So one schedule serves all cores. As in
//! [`in_order`](super::in_order), it is written in `asm!` whose order the compiler keeps.

mod bytes;
mod floats;

use armnn_cpu_engine::{LaneLayout, SlidingKernel, SlidingRow, WeightAt};
pub(super) use bytes::{Quads, Widened};
pub(super) use floats::Floats;

/// The outputs of a full tile. Most networks' widths are multiples of it.
const WIDE: usize = 7;
/// Those of a tile for the ends of rows, and for small images.
const NARROW: usize = 3;

/// The loop of one type.
pub(super) trait Arithmetic: Copy + Send + Sync + 'static {
    /// The channels that it takes at once.
    const SLICE: usize;

    fn layout() -> LaneLayout;

    /// The bytes of one slice's constants.
    fn constant_bytes(taps: usize) -> usize;

    /// Appends a slice's weights.
    fn pack(taps: usize, weight_at: WeightAt<'_>, constants: &mut Vec<u8>);

    /// Computes the tile's outputs.
    ///
    /// # Safety
    /// `row` must have passed its check and have this window, and the tile must be one of that row.
    unsafe fn convolve<const TAPS: usize, const STRIDE: usize, const WIDTH: usize>(
        self,
        row: &SlidingRow<'_>,
        tile: &Tile<TAPS, STRIDE, WIDTH>,
    );
}

pub(super) struct Depthwise<A>(pub(super) A);

impl<A: Arithmetic> SlidingKernel for Depthwise<A> {
    fn layout(&self) -> LaneLayout {
        A::layout()
    }

    fn lane_channels(&self) -> Vec<usize> {
        (0..A::SLICE).collect()
    }

    fn pack_slice(
        &self,
        taps: usize,
        bias: &[u32],
        weight_at: WeightAt<'_>,
        constants: &mut Vec<u8>,
    ) {
        constants.extend_from_slice(bytemuck::cast_slice(bias));
        A::pack(taps, weight_at, constants);
    }

    fn convolve(&self, row: &SlidingRow<'_>, output: &mut [u8]) {
        row.check(A::layout(), A::constant_bytes(row.taps), output);
        let output = output.as_mut_ptr();
        // SAFETY: the operands were checked above, and each arm's constants are the window's.
        unsafe {
            match (row.taps, row.stride) {
                (3, 1) => self.cover::<3, 1>(row, output),
                (3, _) => self.cover::<3, 2>(row, output),
                (_, 1) => self.cover::<5, 1>(row, output),
                _ => self.cover::<5, 2>(row, output),
            }
        }
    }
}

impl<A: Arithmetic> Depthwise<A> {
    /// Covers the row with the widest tiles that suit it. The last may overlap the one before.
    ///
    /// # Safety
    /// `row` and `output` must have passed the row's check, and have this window.
    unsafe fn cover<const TAPS: usize, const STRIDE: usize>(
        &self,
        row: &SlidingRow<'_>,
        output: *mut u8,
    ) {
        let whole = row.channels / A::SLICE;
        let mut done = 0;
        // SAFETY: `tile` takes only outputs of the row.
        unsafe {
            while done < row.outputs {
                // A tile is worth computing if most of it is new.
                let left = row.outputs - done;
                let slices = [0, whole];
                done = if left > WIDE - NARROW
                    && let Some(end) = self.tile::<TAPS, STRIDE, WIDE>(row, output, done, slices)
                {
                    end
                } else if left > 1
                    && let Some(end) = self.tile::<TAPS, STRIDE, NARROW>(row, output, done, slices)
                {
                    end
                } else {
                    self.tile::<TAPS, STRIDE, 1>(row, output, done, slices);
                    done + 1
                };
            }
            // Only single outputs can store a part of a slice.
            if whole * A::SLICE < row.channels {
                for first in 0..row.outputs {
                    self.tile::<TAPS, STRIDE, 1>(row, output, first, [whole, whole + 1]);
                }
            }
        }
    }

    /// Computes some slices of a tile that has the output `first`, and gives the end of its
    /// outputs. `None` if the row is too short or too far padded, which it never is for one output.
    ///
    /// # Safety
    /// As for [`cover`](Self::cover). The slices must exist, and be whole unless `WIDTH` is 1.
    #[inline(always)]
    unsafe fn tile<const TAPS: usize, const STRIDE: usize, const WIDTH: usize>(
        &self,
        row: &SlidingRow<'_>,
        output: *mut u8,
        first: usize,
        slices: [usize; 2],
    ) -> Option<usize> {
        let first = first.min(row.outputs.checked_sub(WIDTH)?);
        let edge = TAPS / 2;
        let inner = Tile::<TAPS, STRIDE, WIDTH>::COLUMNS - 2 * edge;
        // Columns of padding before the row wrap below zero.
        let origin = (first * STRIDE).wrapping_sub(row.pad_before);
        let exists = |column: usize| origin.wrapping_add(column) < row.columns;
        (WIDTH == 1 || exists(edge) && exists(edge + inner - 1)).then_some(())?;

        let mut starts = [[row.padding.as_ptr(); TAPS]; TAPS];
        for (place, starts) in starts.iter_mut().enumerate() {
            let column = place + if place > edge { inner - 1 } else { 0 };
            if exists(column) {
                let offset = origin.wrapping_add(column) * row.column_step;
                *starts = std::array::from_fn(|own| row.rows[own].as_ptr().wrapping_add(offset));
            }
        }
        let tile = Tile {
            starts,
            slices,
            output: output.wrapping_add(first * row.column_step),
        };
        // SAFETY: its inner columns exist, as do its outputs. The others exist or are the padding.
        unsafe { self.0.convolve::<TAPS, STRIDE, WIDTH>(row, &tile) };
        Some(first + WIDTH)
    }
}

/// `WIDTH` outputs of a row. Half a window of the columns at each end may be padding, and each of
/// those has its own address. The *inner* columns between them are a step apart.
pub(super) struct Tile<const TAPS: usize, const STRIDE: usize, const WIDTH: usize> {
    /// For the columns before the inner ones, the first of those, and the columns after them: the
    /// first channel in each row of the window.
    starts: [[*const u8; TAPS]; TAPS],
    /// The first, and the end.
    slices: [usize; 2],
    /// The first channel of its first output.
    output: *mut u8,
}

impl<const TAPS: usize, const STRIDE: usize, const WIDTH: usize> Tile<TAPS, STRIDE, WIDTH> {
    /// Those of the input that it reads.
    const COLUMNS: usize = (WIDTH - 1) * STRIDE + TAPS;

    /// A base and an offset, whose sum is the address of a slice in one row and column. A row's
    /// columns must be asked for in order, with the same `cursor`.
    #[inline(always)]
    fn address(
        &self,
        [row, column]: [usize; 2],
        slice: Slice,
        cursor: &mut *const u8,
    ) -> (*const u8, usize) {
        let start = |place: usize| match TAPS {
            3 => self.starts[place][row],
            // SAFETY: it is a reference. The compiler would keep all 25 at hand, and spill them.
            _ => unsafe { std::ptr::read_volatile(&self.starts[place][row]) },
        };
        let edge = TAPS / 2;
        if column < edge || WIDTH == 1 {
            return (start(column), slice.offset);
        } else if column + edge >= Self::COLUMNS {
            return (start(column + TAPS - Self::COLUMNS), slice.offset);
        }
        // Only the first few multiples of the step fit in registers. The stores use them too.
        let inner = column - edge;
        if inner == 0 {
            *cursor = start(edge).wrapping_add(slice.offset);
        } else if inner.is_multiple_of(WIDE) {
            *cursor = cursor.wrapping_add(WIDE * slice.step);
        }
        (*cursor, inner % WIDE * slice.step)
    }
}

/// Where some channels lie, in bytes.
#[derive(Clone, Copy)]
struct Slice {
    /// In a pixel.
    offset: usize,
    /// From one column to the next.
    step: usize,
}

/// Loads or stores a register of this size at a base and an offset, in one instruction.
macro_rules! access {
    (load $size:literal, $address:expr) => {{
        let (base, offset) = $address;
        let vector: V;
        asm!(concat!("ldr {:", $size, "}, [{}, {}]"), lateout(vreg) vector, in(reg) base, in(reg) offset, options(readonly, nostack, preserves_flags));
        vector
    }};
    (store $size:literal, $vector:expr, $base:expr, $offset:expr) => {
        asm!(concat!("str {:", $size, "}, [{}, {}]"), in(vreg) $vector, in(reg) $base, in(reg) $offset, options(nostack, preserves_flags))
    };
}
use access;

/// Runs `$body` with each `$index` below a constant of at most 17. The compiler would unroll a
/// loop too late to keep the tile in registers.
macro_rules! unroll {
    ($index:ident < $count:expr => $body:expr) => {
        unroll!($index < $count => $body; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16)
    };
    ($index:ident < $count:expr => $body:expr; $($value:literal)+) => {{
        $(if const { $value < $count } {
            let $index: usize = $value;
            $body;
        })+
    }};
}
use unroll;
