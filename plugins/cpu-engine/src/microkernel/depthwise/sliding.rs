//! Depthwise convolution with the common windows, straight from the input to the output.
//!
//! It walks along a row with one slice of channels. Each column of the window's rows is loaded
//! once, and is added to all the outputs that read it; those are held in registers until they are
//! complete.
//!
//! Where a lane holds two taps, the window's last row has no row to pair with. Each even column of
//! it pairs with the one before.

use super::{LaneLayout, WeightAt};
use crate::microkernel::extent;
use crate::simd::{DepthwiseDot, LaneDot, Narrowing, Simd, Vector, mode};

/// The most rows of a window.
pub(crate) const SLIDING_MAX_TAPS: usize = 5;

/// The operands for one row of the output. Distances count bytes.
#[derive(Clone, Copy)]
pub struct SlidingRow<'a> {
    /// Each row of the window, from its first column. Whole slices are read, also of the last
    /// channels.
    pub rows: [&'a [u8]; SLIDING_MAX_TAPS],
    /// The distance between columns, in the input and in the output.
    pub column_step: usize,
    /// The columns that the input rows have.
    pub columns: usize,
    /// The columns of padding before the first.
    pub pad_before: usize,
    /// A pixel of the value that stands for zero, in whole slices.
    pub padding: &'a [u8],
    /// False for uint8 inputs.
    pub is_signed: bool,
    /// Along each axis: 3 or 5.
    pub taps: usize,
    /// 1 or 2.
    pub stride: usize,
    /// For each slice, what [`SlidingKernel::pack_slice`] made, and then the scalers of integers.
    pub constants: &'a [u8],
    /// For each slice of integers, the mode of its scalers. None is [`mode::AWAY`].
    pub modes: &'a [u8],
    /// Of a pixel.
    pub channels: usize,
    /// The pixels to write.
    pub outputs: usize,
    /// For integers.
    pub narrowing: Narrowing,
    /// The least and the greatest float.
    pub clamp: [f32; 2],
}

impl SlidingRow<'_> {
    /// Panics unless the operands hold all that a microkernel with this layout touches, if each
    /// slice has so many bytes of constants.
    #[inline(always)]
    pub fn check(&self, layout: LaneLayout, constant_bytes: usize, output: &[u8]) {
        let size = if layout.element_size == 4 { 4 } else { 1 };
        let slices = self.channels.div_ceil(layout.slice);
        assert!(matches!((self.taps, self.stride), (3 | 5, 1 | 2)));
        assert!(slices.saturating_mul(constant_bytes) <= self.constants.len());
        assert!(size == 4 || slices <= self.modes.len());
        let pixel_bytes = slices * layout.slice * size;
        let row_bytes = extent(self.columns, self.column_step, pixel_bytes);
        let rows = &self.rows[..self.taps];
        assert!(pixel_bytes <= self.padding.len() && rows.iter().all(|row| row_bytes <= row.len()));
        assert!(extent(self.outputs, self.column_step, self.channels * size) <= output.len());
        assert!(
            output.as_ptr().addr().is_multiple_of(size) && self.column_step.is_multiple_of(size)
        );
    }
}

/// A microkernel for 3x3 and 5x5 depthwise convolutions, which reads the input where it lies.
pub trait SlidingKernel: Send + Sync + 'static {
    /// Its slices, and the type that it multiplies.
    fn layout(&self) -> LaneLayout;

    /// The channel of a slice that each lane of each of its vectors has.
    fn lane_channels(&self) -> Vec<usize>;

    /// Writes one row of the output. It panics unless the operands pass [`SlidingRow::check`].
    fn convolve(&self, row: &SlidingRow<'_>, output: &mut [u8]);

    /// Appends a slice's bias and weights, which are both given by lane.
    ///
    /// The weights go by group of rows and then by column, and a lane holds a group. Where lanes
    /// have two taps, the last row pairs its columns instead, and leaves the odd ones empty.
    fn pack_slice(
        &self,
        taps: usize,
        bias: &[u32],
        weight_at: WeightAt<'_>,
        constants: &mut Vec<u8>,
    ) {
        let layout = self.layout();
        let group = layout.taps_per_lane();
        let slice_bytes = 4 * layout.slice;
        constants.extend_from_slice(bytemuck::cast_slice(bias));
        let start = constants.len();
        constants.resize(start + taps.div_ceil(group) * taps * slice_bytes, 0);
        for (row, column) in (0..taps).flat_map(|row| (0..taps).map(move |column| (row, column))) {
            let (packed_column, tap) = match group == 2 && row == taps - 1 {
                true => (column.next_multiple_of(2), 1 - column % 2),
                false => (column, row % group),
            };
            let vectors =
                &mut constants[start + (row / group * taps + packed_column) * slice_bytes..];
            for lane in 0..layout.slice {
                layout.set(vectors, lane, tap, weight_at(row, column, lane));
            }
        }
    }
}

/// A [`DepthwiseDot`] whose lanes have `N` taps, as a microkernel.
pub(crate) struct SlidingWindow<D, const N: usize>(pub(crate) D);

/// The bytes of one slice's constants.
#[inline(always)]
fn constant_bytes<D: DepthwiseDot<N>, const N: usize>(taps: usize) -> usize {
    let scalers = if N == 1 {
        0
    } else {
        N * size_of::<<D::Simd as Simd>::Scaler>()
    };
    (1 + taps.div_ceil(N) * taps) * size_of::<[Vector<D>; N]>() + scalers
}

impl<D: DepthwiseDot<N>, const N: usize> SlidingKernel for SlidingWindow<D, N> {
    fn layout(&self) -> LaneLayout {
        LaneLayout::of::<D>(N)
    }

    fn lane_channels(&self) -> Vec<usize> {
        (0..N)
            .flat_map(|vector| (0..D::Simd::LANES).map(move |lane| D::channel(vector, lane)))
            .collect()
    }

    fn convolve(&self, row: &SlidingRow<'_>, output: &mut [u8]) {
        row.check(self.layout(), constant_bytes::<D, N>(row.taps), output);
        let output = output.as_mut_ptr();
        // SAFETY: the operands were checked above, and each arm's constants are the window's.
        unsafe {
            match (row.taps, row.stride, const { N == 1 } || row.is_signed) {
                (3, 1, true) => slide::<D, N, 3, 1, true>(self.0, row, output),
                (3, _, true) => slide::<D, N, 3, 2, true>(self.0, row, output),
                (_, 1, true) => slide::<D, N, 5, 1, true>(self.0, row, output),
                (_, _, true) => slide::<D, N, 5, 2, true>(self.0, row, output),
                (3, 1, _) if const { N > 1 } => slide::<D, N, 3, 1, false>(self.0, row, output),
                (3, _, _) if const { N > 1 } => slide::<D, N, 3, 2, false>(self.0, row, output),
                (_, 1, _) if const { N > 1 } => slide::<D, N, 5, 1, false>(self.0, row, output),
                _ if const { N > 1 } => slide::<D, N, 5, 2, false>(self.0, row, output),
                _ => unreachable!("floats are signed"),
            }
        }
    }
}

/// Floats need no conversion, and a lane holds one tap.
impl<D: LaneDot<Input = f32>> DepthwiseDot<1> for D {
    fn channel(_: usize, lane: usize) -> usize {
        lane
    }

    #[inline(always)]
    unsafe fn load<const SIGNED: bool>(self, from: *const u8) -> Vector<D> {
        // SAFETY: a slice of floats is one vector, which is valid to read.
        unsafe { from.cast::<Vector<D>>().read_unaligned() }
    }

    #[inline(always)]
    fn interleave(self, rows: [Vector<D>; 1]) -> [Vector<D>; 1] {
        rows
    }

    #[inline(always)]
    unsafe fn store<const MODE: u8>(
        self,
        to: *mut u8,
        count: usize,
        [values]: [Vector<D>; 1],
        _: Narrowing,
    ) {
        // SAFETY: `count` channels are valid to write, and no more are stored.
        unsafe {
            if count == D::Simd::LANES {
                to.cast::<Vector<D>>().write_unaligned(values)
            } else {
                self.simd().store_part(to.cast(), count, values)
            }
        }
    }
}

/// # Safety
/// The operands must have passed [`SlidingRow::check`].
#[inline(never)]
unsafe fn slide<
    D: DepthwiseDot<N>,
    const N: usize,
    const TAPS: usize,
    const STRIDE: usize,
    const SIGNED: bool,
>(
    dot: D,
    row: &SlidingRow<'_>,
    output: *mut u8,
) {
    let row = *row;
    dot.enter(
        #[inline(always)]
        move || {
            // A copy of its own, which no store can reach.
            let row = { row };
            let slice = N * D::Simd::LANES;
            let size = if N == 1 { 4 } else { 1 };
            let slice_bytes = constant_bytes::<D, N>(TAPS);
            for index in 0..row.channels.div_ceil(slice) {
                let first = index * slice * size;
                let constants = row
                    .constants
                    .as_ptr()
                    .wrapping_add(index * slice_bytes)
                    .cast();
                let mut walk = Walk::<D, N, TAPS> {
                    dot,
                    row: &row,
                    constants,
                    start: [dot.simd().splat(0); N],
                    previous: dot.simd().splat(0),
                    held_weights: [[dot.simd().splat(0); N]; 9],
                    mode: if N == 1 {
                        mode::POSITIVE
                    } else {
                        row.modes[index]
                    },
                    count: (row.channels - index * slice).min(slice),
                    column: row.pad_before.wrapping_neg(),
                    offset: first.wrapping_sub(row.pad_before * row.column_step),
                    output: output.wrapping_add(first),
                    sums: [[dot.simd().splat(0); N]; TAPS],
                };
                // SAFETY: the constants have this slice. `inside` counts steps whose columns exist,
                // and `left` keeps the stores to `outputs`.
                unsafe {
                    walk.start = constants.read_unaligned();
                    for vector in (0..N).filter(|_| N == 2 && row.modes[index] == mode::POSITIVE) {
                        walk.start[vector] = dot
                            .simd()
                            .begin_scale(walk.start[vector], &walk.scaler(vector));
                    }
                    for (index, weights) in walk
                        .held_weights
                        .iter_mut()
                        .enumerate()
                        .take(3 * 3usize.div_ceil(N))
                    {
                        *weights = constants.add(1 + index).read_unaligned();
                    }
                    for _ in 1..TAPS.div_ceil(STRIDE) {
                        walk.advance::<STRIDE, SIGNED, false>();
                    }
                    let mut left = row.outputs;
                    while left > 0 {
                        // The fast loop has no branches, so it takes a part of a slice only with
                        // masked stores.
                        if walk.column < row.columns
                            && (walk.count == slice || D::Simd::HAS_MASKED_STORES)
                        {
                            let inside = ((row.columns - walk.column) / STRIDE).min(left);
                            left -= match walk.mode {
                                mode::POSITIVE => {
                                    walk.run::<STRIDE, SIGNED, { mode::POSITIVE }>(inside)
                                }
                                mode::DOUBLE if N > 1 => {
                                    walk.run::<STRIDE, SIGNED, { mode::DOUBLE }>(inside)
                                }
                                _ => 0,
                            };
                        }
                        if left > 0 {
                            walk.step::<STRIDE, SIGNED, ANYWHERE>();
                            left -= 1;
                        }
                    }
                }
            }
        },
    );
}

/// In place of a mode, for a step that may read padding, have any mode, or store a part of a slice.
const ANYWHERE: u8 = u8::MAX;

/// One slice on its way along a row. The `unsafe` methods need the operands of [`slide`], and may
/// complete no more than its `outputs`. With `INSIDE`, or a `MODE` other than [`ANYWHERE`], the
/// columns that they read must not be padding.
struct Walk<'a, D: DepthwiseDot<N>, const N: usize, const TAPS: usize> {
    dot: D,
    row: &'a SlidingRow<'a>,
    constants: *const [Vector<D>; N],
    /// What sums of pairs start from. In `POSITIVE` mode, [`Simd::begin_scale`] has been applied to
    /// it.
    start: [Vector<D>; N],
    /// The last row's input in the column before.
    previous: Vector<D>,
    /// The weights of a small window, where they fit in registers.
    held_weights: [[Vector<D>; N]; 9],
    mode: u8,
    count: usize,
    /// It wraps below zero, as does the offset of that column in its row. During a `run`, it is
    /// already that of the end.
    column: usize,
    offset: usize,
    output: *mut u8,
    /// The newest first.
    sums: [[Vector<D>; N]; TAPS],
}

impl<D: DepthwiseDot<N>, const N: usize, const TAPS: usize> Walk<'_, D, N, TAPS> {
    const HOLDS_WEIGHTS: bool = TAPS == 3 && (N == 1 || D::Simd::REGISTERS == 32);

    /// Begins one more output, and adds the next `STRIDE` columns to all that are open.
    #[inline(always)]
    unsafe fn advance<const STRIDE: usize, const SIGNED: bool, const INSIDE: bool>(&mut self) {
        for place in (1..TAPS.div_ceil(STRIDE)).rev() {
            self.sums[place] = self.sums[place - 1];
        }
        // SAFETY: the constants start with the bias, and `INSIDE` is passed on as it is.
        unsafe {
            self.sums[0] = if N == 2 {
                self.start
            } else {
                self.constants.read_unaligned()
            };
            self.add_column::<STRIDE, SIGNED, INSIDE>(0);
            if STRIDE == 2 {
                self.add_column::<STRIDE, SIGNED, INSIDE>(1);
            }
        }
    }

    #[inline(always)]
    unsafe fn add_column<const STRIDE: usize, const SIGNED: bool, const INSIDE: bool>(
        &mut self,
        phase: usize,
    ) {
        let dot = self.dot;
        let mut values = [self.sums[0][0]; TAPS];
        // SAFETY: the column exists, so each row has a whole slice at its offset. Otherwise the
        // padding is read.
        unsafe {
            if INSIDE || self.column < self.row.columns {
                for (value, row) in values.iter_mut().zip(self.row.rows) {
                    *value = dot.load::<SIGNED>(row.as_ptr().add(self.offset));
                }
            } else {
                values = [dot.load::<SIGNED>(self.row.padding.as_ptr()); TAPS];
            }
            macro_rules! groups {
                ($($group:literal)+) => { $(if $group < TAPS.div_ceil(N) { self.add_group::<STRIDE>(&values, $group, phase) })+ };
            }
            groups!(0 1 2 3 4);
        }
        self.previous = values[TAPS - 1];
        self.column = self.column.wrapping_add(usize::from(!INSIDE));
        self.offset = self.offset.wrapping_add(self.row.column_step);
    }

    /// In lanes of four, rows past the window's last repeat it, and have weights of zero.
    #[inline(always)]
    unsafe fn add_group<const STRIDE: usize>(
        &mut self,
        values: &[Vector<D>; TAPS],
        group: usize,
        phase: usize,
    ) {
        let mut rows = [values[0]; N];
        for (place, row) in rows.iter_mut().enumerate() {
            *row = values[(group * N + place).min(TAPS - 1)];
        }
        let pairs_columns = N == 2 && group == TAPS / 2;
        if pairs_columns {
            rows[0] = self.previous;
        }
        let lanes = self.dot.interleave(rows);
        for open in 0..(TAPS - phase).div_ceil(STRIDE) {
            if pairs_columns && (open * STRIDE + phase) % 2 == 1 {
                continue;
            }
            let index = group * TAPS + open * STRIDE + phase;
            let weights = if Self::HOLDS_WEIGHTS {
                self.held_weights[index]
            } else {
                // SAFETY: the index is that of one of this slice's weights.
                unsafe { self.constants.add(1 + index).read_unaligned() }
            };
            for vector in 0..N {
                self.sums[open][vector] =
                    self.dot
                        .lane_dot(self.sums[open][vector], lanes[vector], weights[vector]);
            }
        }
    }

    /// Takes some steps that read no padding, in a loop without other branches, and gives their
    /// number.
    #[inline(always)]
    unsafe fn run<const STRIDE: usize, const SIGNED: bool, const MODE: u8>(
        &mut self,
        steps: usize,
    ) -> usize {
        let mut left = steps;
        self.column += steps * STRIDE;
        // SAFETY: exactly `steps` outputs are stored, from columns that exist.
        unsafe {
            if const { N == 2 && D::Simd::REGISTERS == 16 } && left > 0 {
                // Rescaling is a long chain, so it runs a step behind, beside the next multiplies.
                self.advance::<STRIDE, SIGNED, true>();
                for _ in 1..left {
                    let finished = self.finish::<STRIDE, MODE>();
                    self.advance::<STRIDE, SIGNED, true>();
                    self.write::<MODE>(finished, N * D::Simd::LANES);
                }
                self.store::<STRIDE, MODE>(N * D::Simd::LANES);
                return steps;
            }
            // After three steps the sums are back in the registers where they began, so none has to
            // move.
            while TAPS == 3 && STRIDE == 1 && left >= 3 {
                self.step::<STRIDE, SIGNED, MODE>();
                self.step::<STRIDE, SIGNED, MODE>();
                self.step::<STRIDE, SIGNED, MODE>();
                left -= 3;
            }
            for _ in 0..left {
                self.step::<STRIDE, SIGNED, MODE>();
            }
        }
        steps
    }

    /// Advances, and stores the output that this completes.
    #[inline(always)]
    unsafe fn step<const STRIDE: usize, const SIGNED: bool, const MODE: u8>(&mut self) {
        let mode = if MODE == ANYWHERE { self.mode } else { MODE };
        let count = if MODE == ANYWHERE || D::Simd::HAS_MASKED_STORES {
            self.count
        } else {
            N * D::Simd::LANES
        };
        // SAFETY: one output is stored, with no more than its channels, and padding is read only in
        // `ANYWHERE` mode.
        unsafe {
            if MODE == ANYWHERE {
                self.advance::<STRIDE, SIGNED, false>()
            } else {
                self.advance::<STRIDE, SIGNED, true>()
            }
            if N == 1 || mode == mode::POSITIVE {
                self.store::<STRIDE, { mode::POSITIVE }>(count);
            } else if mode == mode::DOUBLE {
                self.store::<STRIDE, { mode::DOUBLE }>(count);
            } else if mode == mode::SIGNED {
                self.store::<STRIDE, { mode::SIGNED }>(count);
            } else {
                self.store::<STRIDE, { mode::FLOAT }>(count);
            }
        }
    }

    #[inline(always)]
    unsafe fn store<const STRIDE: usize, const MODE: u8>(&mut self, count: usize) {
        // SAFETY: there is an output left, which has `count` channels.
        unsafe { self.write::<MODE>(self.finish::<STRIDE, MODE>(), count) }
    }

    /// Writes so many channels of the next output.
    #[inline(always)]
    unsafe fn write<const MODE: u8>(&mut self, finished: [Vector<D>; N], count: usize) {
        // SAFETY: `self.output` is at the next output, which has `count` channels.
        unsafe {
            self.dot
                .store::<MODE>(self.output, count, finished, self.row.narrowing)
        };
        self.output = self.output.wrapping_add(self.row.column_step);
    }

    #[inline(always)]
    unsafe fn scaler(&self, vector: usize) -> <D::Simd as Simd>::Scaler {
        let scalers = self
            .constants
            .wrapping_add(1 + TAPS.div_ceil(N) * TAPS)
            .cast::<<D::Simd as Simd>::Scaler>();
        // SAFETY: the constants of an integer slice end with a scaler for each vector.
        unsafe { scalers.add(vector).read_unaligned() }
    }

    /// Bounds or scales the oldest sums. Floats have no mode.
    #[inline(always)]
    unsafe fn finish<const STRIDE: usize, const MODE: u8>(&self) -> [Vector<D>; N] {
        let simd = self.dot.simd();
        let mut sums = self.sums[TAPS.div_ceil(STRIDE) - 1];
        let [min, max] = self.row.clamp;
        // SAFETY: scalers are read only for integers, which have them.
        unsafe {
            for (vector, sum) in sums.iter_mut().enumerate() {
                *sum = match N {
                    1 => {
                        simd.clamp_f32(*sum, [simd.splat(min.to_bits()), simd.splat(max.to_bits())])
                    }
                    2 if MODE == mode::POSITIVE => simd.finish_scale(*sum, &self.scaler(vector)),
                    _ => simd.scale::<MODE>(*sum, &self.scaler(vector)),
                };
            }
        }
        sums
    }
}
