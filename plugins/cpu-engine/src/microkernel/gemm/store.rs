//! The GEMM's epilogue: adds a residual and clamps, or requantizes, while a tile is still in
//! registers.

use std::mem::MaybeUninit;

use super::{EpilogueArgs, RequantizationArgs};
use crate::simd::{Narrowing, Simd, mode, store_prefix};

/// A tile of sums, and where its rows go.
pub(super) struct Accumulators<'a, S: Simd, const ROWS: usize, const VECTORS: usize> {
    pub(super) simd: S,
    pub(super) sums: [[S::Vector; VECTORS]; ROWS],
    pub(super) output: *mut u32,
    pub(super) output_offsets: &'a [usize; ROWS],
    pub(super) columns: usize,
}

impl EpilogueArgs {
    /// Applies [`Simd::begin_scale`] to a bias, where the mode allows it. The tile must then be
    /// stored with `SCALE_BEGUN`.
    ///
    /// # Safety
    /// Any scalers must be valid to read for `VECTORS` vectors.
    #[inline(always)]
    pub(super) unsafe fn begin_scale<S: Simd, const VECTORS: usize>(
        &self,
        simd: S,
        mut bias: [S::Vector; VECTORS],
    ) -> [S::Vector; VECTORS] {
        if let Some(RequantizationArgs {
            scalers,
            is_uniform,
            mode: mode::POSITIVE,
            ..
        }) = self.requantization
        {
            for (vector, bias) in bias.iter_mut().enumerate() {
                // SAFETY: there is a scaler for each vector.
                let scaler = unsafe {
                    scalers
                        .cast::<S::Scaler>()
                        .add(if is_uniform { 0 } else { vector })
                        .read_unaligned()
                };
                *bias = simd.begin_scale(*bias, &scaler);
            }
        }
        bias
    }
}

/// For the `unsafe` methods, the fields and the epilogue must come from valid
/// [`GemmArgs`](super::GemmArgs), and `columns` must reach into the last vector.
impl<S: Simd, const ROWS: usize, const VECTORS: usize> Accumulators<'_, S, ROWS, VECTORS> {
    /// The sums that an earlier K-block stored.
    #[inline(always)]
    pub(super) unsafe fn load_floats(
        simd: S,
        from: *const u32,
        output_offsets: &[usize; ROWS],
        columns: usize,
    ) -> [[S::Vector; VECTORS]; ROWS] {
        let mut values = [[simd.splat(0); VECTORS]; ROWS];
        let last_lanes = columns - (VECTORS - 1) * S::LANES;
        for (values, target) in values.iter_mut().zip(output_offsets) {
            for (vector, value) in values.iter_mut().enumerate() {
                // SAFETY: the output has `columns` floats at each offset, and the last load stops
                // there.
                *value = unsafe {
                    let from = from.add(target + vector * S::LANES);
                    match vector == VECTORS - 1 && last_lanes < S::LANES {
                        true => simd.load_part(from, last_lanes),
                        false => from.cast::<S::Vector>().read_unaligned(),
                    }
                };
            }
        }
        values
    }

    #[inline(always)]
    pub(super) unsafe fn store_floats(
        mut self,
        EpilogueArgs {
            residual, clamp, ..
        }: EpilogueArgs,
    ) {
        let simd = self.simd;
        let last_lanes = self.columns - (VECTORS - 1) * S::LANES;
        let is_part = |vector: usize| vector == VECTORS - 1 && last_lanes < S::LANES;
        let bounds = [
            simd.splat(clamp[0].to_bits()),
            simd.splat(clamp[1].to_bits()),
        ];
        // SAFETY: the residual and the output have `columns` floats at each offset, and the last
        // vector stops there.
        unsafe {
            if !residual.is_null() {
                for (sums, target) in self.sums.iter_mut().zip(self.output_offsets) {
                    for (vector, sum) in sums.iter_mut().enumerate() {
                        let from = residual.add(target + vector * S::LANES);
                        let term = match is_part(vector) {
                            true => simd.load_part(from, last_lanes),
                            false => from.cast::<S::Vector>().read_unaligned(),
                        };
                        *sum = simd.add_f32(*sum, term);
                    }
                }
            }
            // The offset is copied, or it would be read again after each store.
            for (sums, &target) in self.sums.iter().zip(self.output_offsets) {
                for (vector, &sum) in sums.iter().enumerate() {
                    let to = self.output.add(target + vector * S::LANES);
                    let sum = simd.clamp_f32(sum, bounds);
                    match is_part(vector) {
                        true => simd.store_part(to, last_lanes, sum),
                        false => to.cast::<S::Vector>().write_unaligned(sum),
                    }
                }
            }
        }
    }

    #[inline(always)]
    pub(super) unsafe fn store_integers<const SCALE_BEGUN: bool>(
        self,
        requantization: Option<RequantizationArgs>,
    ) {
        const WIDEST: usize = 16;
        if const { S::REGISTERS > 16 && S::HAS_MEMORY_OPERANDS || VECTORS * S::LANES > WIDEST } {
            // SAFETY: the tile is passed on as it is.
            return unsafe { self.store_columns::<SCALE_BEGUN>(requantization) };
        }
        // With no register to spare, a branch or a call between the rows would send the sums to memory.
        // So all the columns are stored, and those of a short panel go through a spare tile.
        let width = VECTORS * S::LANES;
        let mut spare = MaybeUninit::<[[u8; WIDEST]; ROWS]>::uninit();
        let Self {
            output,
            output_offsets,
            columns,
            ..
        } = self;
        let is_short = columns < width && requantization.is_some();
        let (to, places) = match is_short {
            true => (
                spare.write([[0; WIDEST]; ROWS]).as_mut_ptr().cast(),
                &const { steps(WIDEST) },
            ),
            false => (output, output_offsets),
        };
        // SAFETY: the whole width goes either to an output that has it, or to the spare tile. Only
        // `columns` bytes are copied from there.
        unsafe {
            Accumulators {
                output: to,
                output_offsets: places,
                columns: width,
                ..self
            }
            .store_columns::<SCALE_BEGUN>(requantization);
            if is_short {
                for (target, &bytes) in output_offsets.iter().zip(spare.assume_init_ref()) {
                    store_prefix(output.cast::<u8>().add(*target), columns, bytes);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn store_columns<const SCALE_BEGUN: bool>(
        self,
        requantization: Option<RequantizationArgs>,
    ) {
        // SAFETY: the output has `columns` bytes at each offset, or whole vectors if the sums are
        // raw.
        unsafe {
            match requantization {
                Some(
                    own @ RequantizationArgs {
                        mode: mode::POSITIVE,
                        ..
                    },
                ) => self.store_bytes::<{ mode::POSITIVE }, SCALE_BEGUN>(own),
                Some(
                    own @ RequantizationArgs {
                        mode: mode::DOUBLE, ..
                    },
                ) => self.store_bytes::<{ mode::DOUBLE }, false>(own),
                Some(
                    own @ RequantizationArgs {
                        mode: mode::SIGNED, ..
                    },
                ) => self.store_bytes::<{ mode::SIGNED }, false>(own),
                Some(
                    own @ RequantizationArgs {
                        mode: mode::AWAY, ..
                    },
                ) if ROWS == 1 => self.store_bytes::<{ mode::AWAY }, false>(own),
                Some(own) => self.store_bytes::<{ mode::FLOAT }, false>(own),
                None => {
                    for (sums, &target) in self.sums.iter().zip(self.output_offsets) {
                        for (vector, &sum) in sums.iter().enumerate() {
                            self.output
                                .add(target + vector * S::LANES)
                                .cast::<S::Vector>()
                                .write_unaligned(sum);
                        }
                    }
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn store_bytes<const MODE: u8, const SCALE_BEGUN: bool>(
        mut self,
        RequantizationArgs {
            scalers,
            is_uniform,
            narrowing,
            ..
        }: RequantizationArgs,
    ) {
        // A GEMV is bound by memory, so it avoids reading scalers that are all the same.
        let step = usize::from(ROWS > 1 || !is_uniform);
        // SAFETY: there is a scaler for each vector, and the output has `columns` bytes at each
        // offset.
        unsafe {
            // Loops would be unrolled too late for the sums to stay in registers.
            macro_rules! scale {
                ($($vector:literal)+) => { $(if $vector < VECTORS {
                    let scaler = scalers.cast::<S::Scaler>().add($vector * step).read_unaligned();
                    self.scale::<MODE, SCALE_BEGUN, $vector>(&scaler);
                })+ };
            }
            scale!(0 1 2 3 4 5 6 7);
            macro_rules! from_rows {
                ($together:literal: $($row:literal)+) => {{ $(if $row < ROWS { self.narrow::<MODE, $together, $row, 0>(narrowing) })+ }};
            }
            match VECTORS {
                1 => from_rows!(4: 0 4),
                2 => from_rows!(2: 0 2 4),
                _ => from_rows!(1: 0 1 2 3 4 5),
            }
            if VECTORS > 4 {
                self.narrow::<MODE, 1, 0, 4>(narrowing);
            }
        }
    }

    #[inline(always)]
    fn scale<const MODE: u8, const SCALE_BEGUN: bool, const VECTOR: usize>(
        &mut self,
        scaler: &S::Scaler,
    ) {
        macro_rules! rows {
            ($($row:literal)+) => { $(if $row < ROWS {
                let sum = &mut self.sums[const { up_to($row, ROWS) }][const { up_to(VECTOR, VECTORS) }];
                *sum = if SCALE_BEGUN { self.simd.finish_scale(*sum, scaler) } else { self.simd.scale::<MODE>(*sum, scaler) };
            })+ };
        }
        rows!(0 1 2 3 4 5);
    }

    /// Narrows four vectors of `TOGETHER` rows into one, from a row and a vector on. Where there
    /// are too few, the last repeats.
    #[inline(always)]
    unsafe fn narrow<
        const MODE: u8,
        const TOGETHER: usize,
        const ROW: usize,
        const VECTOR: usize,
    >(
        &self,
        narrowing: Narrowing,
    ) {
        const { assert!(ROWS <= 6 && (VECTORS <= 4 || (ROWS == 1 && VECTORS == 8))) };
        macro_rules! sums {
            ($($place:literal)+) => { [$(self.sums[const { up_to(ROW + $place * TOGETHER / 4, ROWS) }][const { up_to(VECTOR + $place % (4 / TOGETHER), VECTORS) }]),+] };
        }
        let mut to = [self.output.cast::<u8>().wrapping_add(VECTOR * S::LANES); TOGETHER];
        for (place, to) in to.iter_mut().enumerate() {
            *to = to.wrapping_add(self.output_offsets[up_to(ROW + place, ROWS)]);
        }
        // SAFETY: each pointer is at one of the tile's offsets, which have `columns` bytes. A panel
        // of more than four vectors has all its columns.
        unsafe {
            self.simd.store_bytes::<TOGETHER, MODE>(
                to,
                if VECTORS > 4 {
                    4 * S::LANES
                } else {
                    self.columns
                },
                sums!(0 1 2 3),
                narrowing,
            )
        };
    }
}

/// The first multiples of `step`.
const fn steps<const N: usize>(step: usize) -> [usize; N] {
    let mut steps = [0; N];
    let mut index = 0;
    while index < N {
        steps[index] = index * step;
        index += 1;
    }
    steps
}

/// The index, or else the last that is below `count`.
const fn up_to(index: usize, count: usize) -> usize {
    if index < count { index } else { count - 1 }
}
