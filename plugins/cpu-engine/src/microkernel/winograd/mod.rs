//! Winograd's transforms for 3x3 filters, with tiles of 2 or 4 outputs a side.
//!
//! A patch of `tile + 2` cells a side becomes as many *positions*. Integers have int16 positions
//! and int32 sums. Their weights are multiplied until they are whole, and the outputs are divided
//! again. Sums may wrap on the way.

pub(super) mod check;

use std::f32::consts::{FRAC_1_SQRT_2, SQRT_2};

use super::extent;
use crate::parallel::OutputTile;
use crate::simd::Simd;

/// The input of one tile. Distances count bytes.
#[derive(Clone, Copy)]
pub(crate) struct Patch<'a> {
    pub(crate) cells: &'a [u8],
    pub(crate) row_step: usize,
    pub(crate) column_step: usize,
    /// The vectors that cover a cell's channels.
    pub(crate) vectors: usize,
}

/// One tile's sums at every position, and what becomes of them.
#[derive(Clone, Copy)]
pub(crate) struct TileSums<'a> {
    /// Each position has whole vectors.
    pub(crate) positions: &'a [u32],
    pub(crate) position_step: usize,
    /// In whole vectors.
    pub(crate) bias: &'a [u32],
    pub(crate) filters: usize,
    /// The pixels of a row of the output.
    pub(crate) image_width: usize,
    /// The rows of the tile that lie inside the output.
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    /// Laid out as the output, and added to floats.
    pub(crate) residual: Option<&'a [f32]>,
    pub(crate) clamp: [f32; 2],
}

/// The type of the arithmetic, and the outputs of a tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Variant {
    Float2x2,
    /// Its points are the roots of 1/2 and of 2, with which errors grow less than with 1 and 2.
    Float4x4,
    /// Its outputs come 4 times too large.
    Integer2x2,
    /// Its outputs come `24 * 24` times too large. Its weights must fit int8, for their positions
    /// to fit int16.
    Integer4x4,
}

impl Variant {
    pub(crate) fn tile(self) -> usize {
        if matches!(self, Self::Float4x4 | Self::Integer4x4) {
            4
        } else {
            2
        }
    }

    /// The cells along each side of a patch.
    pub(crate) fn side(self) -> usize {
        self.tile() + 2
    }

    pub(crate) fn positions(self) -> usize {
        self.side() * self.side()
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::Float2x2 | Self::Float4x4)
    }

    /// The magnitude that a sum of integers must stay below. Each factor of two in the variant's
    /// gain costs a bit.
    pub(crate) fn sum_limit(self) -> i64 {
        1 << (31 - gain_twos(self.side()))
    }

    /// What each position along an axis takes of the three taps.
    pub(crate) fn weight_factors(self) -> &'static [[f32; 3]] {
        const THIRD: f32 = 1.0 / 3.0;
        match self {
            Self::Float2x2 => &[
                [1.0, 0.0, 0.0],
                [0.5, 0.5, 0.5],
                [0.5, -0.5, 0.5],
                [0.0, 0.0, 1.0],
            ],
            Self::Integer2x2 => &[
                [2.0, 0.0, 0.0],
                [1.0, 1.0, 1.0],
                [1.0, -1.0, 1.0],
                [0.0, 0.0, 2.0],
            ],
            // The last is a quarter of its due, which the output's transform makes up.
            Self::Integer4x4 => &[
                [6.0, 0.0, 0.0],
                [-4.0, -4.0, -4.0],
                [-4.0, 4.0, -4.0],
                [1.0, 2.0, 4.0],
                [1.0, -2.0, 4.0],
                [0.0, 0.0, 6.0],
            ],
            Self::Float4x4 => &[
                [1.0, 0.0, 0.0],
                [-2.0 * THIRD, -SQRT_2 * THIRD, -THIRD],
                [-2.0 * THIRD, SQRT_2 * THIRD, -THIRD],
                [THIRD / 2.0, FRAC_1_SQRT_2 * THIRD, THIRD],
                [THIRD / 2.0, -FRAC_1_SQRT_2 * THIRD, THIRD],
                [0.0, 0.0, 1.0],
            ],
        }
    }
}

/// The factors of two in the gain by which an integer variant's outputs are too large.
const fn gain_twos(side: usize) -> u32 {
    if side == 4 { 2 } else { 6 }
}

pub(crate) trait WinogradKernel: Send + Sync {
    /// Writes the patch's vectors at each position. Positions are `position_step` lanes apart.
    fn transform_input(
        &self,
        variant: Variant,
        patch: &Patch<'_>,
        positions: &mut [u32],
        position_step: usize,
    );

    /// Writes a tile from the first pixel of `output` on. Integer sums are stored raw, in whole
    /// vectors.
    ///
    /// It gives false if a sum of floats may not have been finite. Each such output is NaN,
    /// whatever the clamp.
    fn transform_output(
        &self,
        variant: Variant,
        tile: &TileSums<'_>,
        output: &mut OutputTile<'_>,
    ) -> bool;

    /// Whether every weight is finite, and so small that its transform cannot overflow.
    fn can_transform(&self, weights: &[f32]) -> bool;
}

impl<S: Simd> WinogradKernel for S {
    fn transform_input(
        &self,
        variant: Variant,
        patch: &Patch<'_>,
        positions: &mut [u32],
        position_step: usize,
    ) {
        let lanes = patch.vectors.saturating_mul(S::LANES);
        let row_bytes = extent(variant.side(), patch.column_step, lanes.saturating_mul(4));
        assert!(extent(variant.side(), patch.row_step, row_bytes) <= patch.cells.len());
        assert!(extent(variant.positions(), position_step, lanes) <= positions.len());
        let positions = positions.as_mut_ptr().cast();
        let step = 4 * position_step;
        // SAFETY: the cells and the positions were checked above, and each arm has its variant's
        // side.
        unsafe {
            match variant {
                Variant::Float2x2 => transform_input::<S, 4, true>(*self, patch, positions, step),
                Variant::Float4x4 => transform_input::<S, 6, true>(*self, patch, positions, step),
                Variant::Integer2x2 => {
                    transform_input::<S, 4, false>(*self, patch, positions, step)
                }
                Variant::Integer4x4 => {
                    transform_input::<S, 6, false>(*self, patch, positions, step)
                }
            }
        }
    }

    fn transform_output(
        &self,
        variant: Variant,
        tile: &TileSums<'_>,
        output: &mut OutputTile<'_>,
    ) -> bool {
        let lanes = tile.filters.next_multiple_of(S::LANES);
        assert!(
            extent(variant.positions(), tile.position_step, lanes) <= tile.positions.len()
                && lanes <= tile.bias.len()
        );
        let pitch = output.pitch();
        let pixels = extent(tile.rows, tile.image_width, tile.columns);
        assert!(
            tile.residual
                .is_none_or(|values| extent(pixels, pitch, tile.filters) <= values.len())
        );
        let output = output
            .checked_first_rows(
                pixels,
                if variant.is_float() {
                    tile.filters
                } else {
                    lanes
                },
                4,
            )
            .cast();
        // SAFETY: the positions, the bias, the residual and the output were checked above, and each
        // arm has its variant's side.
        unsafe {
            match variant {
                Variant::Float2x2 => any_tile::<S, 4, true>(*self, tile, output, pitch),
                Variant::Float4x4 => any_tile::<S, 6, true>(*self, tile, output, pitch),
                Variant::Integer2x2 => any_tile::<S, 4, false>(*self, tile, output, pitch),
                Variant::Integer4x4 => any_tile::<S, 6, false>(*self, tile, output, pitch),
            }
        }
    }

    fn can_transform(&self, weights: &[f32]) -> bool {
        self.vectorize(
            #[inline(always)]
            || {
                weights
                    .iter()
                    .fold(0, |most, value| value.abs().to_bits().max(most))
                    < 1e15f32.to_bits()
            },
        )
    }
}

/// Multiplies integers by a power of two.
#[inline(always)]
fn doubled<V: Copy>(mut x: V, factor: i8, add: impl Fn(V, V) -> V) -> V {
    for _ in 0..factor.trailing_zeros() {
        x = add(x, x);
    }
    x
}

/// `x + factor * y`, as floats.
#[inline(always)]
fn plus_real<S: Simd>(simd: S, x: S::Vector, factor: f32, y: S::Vector) -> S::Vector {
    simd.mul_add_f32(simd.splat(factor.to_bits()), y, x)
}

/// Divides an integer variant's output by its gain.
#[inline(always)]
fn unscaled<S: Simd, const SIDE: usize>(simd: S, sum: S::Vector) -> S::Vector {
    // This undoes a product by 9, even one that wrapped.
    const INVERSE_OF_9: u32 = 0x38E3_8E39;
    simd.shift_right(
        if SIDE == 4 {
            sum
        } else {
            simd.mul_i32(sum, simd.splat(INVERSE_OF_9))
        },
        gain_twos(SIDE),
    )
}

/// One axis of the input's transform. Only the first `SIDE` values count.
#[inline(always)]
fn input_line<S: Simd, const SIDE: usize, const FLOAT: bool>(
    simd: S,
    [a, b, c, d, e, f]: [S::Vector; 6],
) -> [S::Vector; 6] {
    let add = |x, y| {
        if FLOAT {
            simd.add_f32(x, y)
        } else {
            simd.add_i16(x, y)
        }
    };
    let sub = |x, y| {
        if FLOAT {
            simd.sub_f32(x, y)
        } else {
            simd.sub_i16(x, y)
        }
    };
    if SIDE == 4 {
        return [sub(a, c), add(b, c), sub(c, b), sub(b, d), e, f];
    }
    if FLOAT {
        let even = plus_real(simd, e, -2.0, c);
        let odd = plus_real(simd, d, -2.0, b);
        let far_even = plus_real(simd, e, -0.5, c);
        let far_odd = plus_real(simd, d, -0.5, b);
        return [
            plus_real(simd, add(a, e), -2.5, c),
            plus_real(simd, even, FRAC_1_SQRT_2, odd),
            plus_real(simd, even, -FRAC_1_SQRT_2, odd),
            plus_real(simd, far_even, SQRT_2, far_odd),
            plus_real(simd, far_even, -SQRT_2, far_odd),
            plus_real(simd, add(b, f), -2.5, d),
        ];
    }
    let plus = |x, factor: i8, y| match factor {
        0.. => add(x, doubled(y, factor, add)),
        _ => sub(x, doubled(y, -factor, add)),
    };
    let even = plus(e, -4, c);
    let odd = plus(d, -4, b);
    let near = sub(e, c);
    let far = sub(d, b);
    [
        plus(near, 4, sub(a, c)),
        add(even, odd),
        sub(even, odd),
        plus(near, 2, far),
        plus(near, -2, far),
        plus(sub(f, d), -4, far),
    ]
}

/// One axis of the output's transform. Only the first `SIDE - 2` results count.
#[inline(always)]
fn output_line<S: Simd, const SIDE: usize, const FLOAT: bool>(
    simd: S,
    [a, b, c, d, e, f]: [S::Vector; 6],
) -> [S::Vector; 4] {
    let add = |x, y| {
        if FLOAT {
            simd.add_f32(x, y)
        } else {
            simd.add_i32(x, y)
        }
    };
    let sub = |x, y| {
        if FLOAT {
            simd.sub_f32(x, y)
        } else {
            simd.sub_i32(x, y)
        }
    };
    let sum = add(b, c);
    let difference = sub(b, c);
    if SIDE == 4 {
        return [add(a, sum), sub(difference, d), e, f];
    }
    let far_sum = add(d, e);
    let far_difference = sub(d, e);
    if FLOAT {
        let zero = simd.splat(0);
        return [
            add(add(a, sum), far_sum),
            plus_real(
                simd,
                zero,
                FRAC_1_SQRT_2,
                plus_real(simd, difference, 2.0, far_difference),
            ),
            plus_real(simd, add(far_sum, far_sum), 0.5, sum),
            plus_real(
                simd,
                f,
                FRAC_1_SQRT_2 / 2.0,
                plus_real(simd, difference, 8.0, far_difference),
            ),
        ];
    }
    let plus = |x, factor: i8, y| add(x, doubled(y, factor, add));
    [
        add(add(a, sum), far_sum),
        plus(difference, 2, far_difference),
        plus(sum, 4, far_sum),
        add(plus(difference, 8, far_difference), doubled(f, 4, add)),
    ]
}

/// # Safety
/// `SIDE` vectors, `step` bytes apart, must be valid to read.
#[inline(always)]
unsafe fn load_line<S: Simd, const SIDE: usize>(
    simd: S,
    from: *const u8,
    step: usize,
) -> [S::Vector; 6] {
    let mut line = [simd.splat(0); 6];
    for (place, value) in line.iter_mut().enumerate().take(SIDE) {
        // SAFETY: `place` is below `SIDE`, so the vector is one of those that are valid.
        *value = unsafe { from.add(place * step).cast::<S::Vector>().read_unaligned() };
    }
    line
}

/// # Safety
/// The operands must have passed the checks in [`WinogradKernel::transform_input`]. The step counts
/// bytes.
#[inline(never)]
unsafe fn transform_input<S: Simd, const SIDE: usize, const FLOAT: bool>(
    simd: S,
    patch: &Patch<'_>,
    positions: *mut u8,
    position_step: usize,
) {
    let Patch {
        row_step: down,
        column_step: across,
        vectors,
        ..
    } = *patch;
    let cells = patch.cells.as_ptr();
    simd.vectorize(
        #[inline(always)]
        move || {
            for offset in (0..vectors).map(|vector| vector * size_of::<S::Vector>()) {
                // SAFETY: this vector of every cell and of every position is valid.
                unsafe {
                    let from = (cells.add(offset), down, across);
                    let to = (positions.add(offset), position_step);
                    // 36 vectors outnumber the registers, and their halves share no arithmetic.
                    if const { SIDE == 6 && !S::HAS_MEMORY_OPERANDS } {
                        transform_rows::<S, SIDE, FLOAT, 0, 3>(simd, from, to);
                        transform_rows::<S, SIDE, FLOAT, 3, 3>(simd, from, to);
                    } else {
                        transform_rows::<S, SIDE, FLOAT, 0, SIDE>(simd, from, to);
                    }
                }
            }
        },
    );
}

/// Writes one vector at each position of `ROWS` rows, from row `FIRST` on. Steps count bytes.
///
/// # Safety
/// That vector of every cell and of every position must be valid.
#[inline(always)]
unsafe fn transform_rows<
    S: Simd,
    const SIDE: usize,
    const FLOAT: bool,
    const FIRST: usize,
    const ROWS: usize,
>(
    simd: S,
    (cells, down, across): (*const u8, usize, usize),
    (positions, position_step): (*mut u8, usize),
) {
    let mut middle = [[simd.splat(0); SIDE]; ROWS];
    // SAFETY: the caller vouches for the cells and the positions, and `middle` has `SIDE` vectors
    // in each row.
    unsafe {
        for column in 0..SIDE {
            let line = load_line::<S, SIDE>(simd, simd.opaque(cells.add(column * across)), down);
            let line = input_line::<S, SIDE, FLOAT>(simd, line);
            for (row, values) in middle.iter_mut().enumerate() {
                values[column] = simd.pin(line[FIRST + row]);
            }
        }
        let mut to = positions.add(FIRST * SIDE * position_step);
        for row in &middle {
            let line = load_line::<S, SIDE>(simd, row.as_ptr().cast(), size_of::<S::Vector>());
            for value in &input_line::<S, SIDE, FLOAT>(simd, line)[..SIDE] {
                to.cast::<S::Vector>().write_unaligned(*value);
                to = to.wrapping_add(position_step);
            }
        }
    }
}

/// # Safety
/// The operands must have passed the checks in [`WinogradKernel::transform_output`].
#[inline(always)]
unsafe fn any_tile<S: Simd, const SIDE: usize, const FLOAT: bool>(
    simd: S,
    tile: &TileSums<'_>,
    output: *mut u32,
    pitch: usize,
) -> bool {
    let is_whole = (tile.rows, tile.columns) == (SIDE - 2, SIDE - 2)
        && (!FLOAT || tile.filters.is_multiple_of(S::LANES));
    // SAFETY: the operands are passed on as they are, and `WHOLE` only where it is true of them.
    unsafe {
        // With its sizes as constants, a tile stays in registers.
        if const { !S::HAS_MEMORY_OPERANDS } && is_whole {
            transform_output::<S, SIDE, FLOAT, true>(simd, tile, output, pitch)
        } else {
            transform_output::<S, SIDE, FLOAT, false>(simd, tile, output, pitch)
        }
    }
}

/// # Safety
/// As for [`any_tile`]. If it is `WHOLE`, the tile must lie inside the output, and floats must fill
/// whole vectors.
#[inline(never)]
unsafe fn transform_output<S: Simd, const SIDE: usize, const FLOAT: bool, const WHOLE: bool>(
    simd: S,
    tile: &TileSums<'_>,
    output: *mut u32,
    pitch: usize,
) -> bool {
    let TileSums {
        position_step,
        filters,
        rows,
        columns,
        clamp,
        ..
    } = *tile;
    let positions = tile.positions.as_ptr();
    let bias = tile.bias.as_ptr();
    let residual = tile
        .residual
        .map_or(std::ptr::null(), |values| values.as_ptr().cast::<u32>());
    let down = tile.image_width * pitch;
    let across = pitch;
    simd.vectorize(
        #[inline(always)]
        move || {
            let rows = if WHOLE { SIDE - 2 } else { rows };
            let columns = if WHOLE { SIDE - 2 } else { columns };
            let bounds = [
                simd.splat(clamp[0].to_bits()),
                simd.splat(clamp[1].to_bits()),
            ];
            let mut middle = [[simd.splat(0); SIDE]; 4];
            // It ends up NaN if any sum is.
            let mut total = simd.splat(0);
            // Positions that reach nothing inside were not computed. What they hold may be
            // subnormal, and so slow.
            let has_last_row = rows == SIDE - 2;
            let has_last_column = columns == SIDE - 2;
            for first in (0..filters).step_by(S::LANES) {
                let count = if FLOAT && !WHOLE {
                    (filters - first).min(S::LANES)
                } else {
                    S::LANES
                };
                // SAFETY: this vector of every position and of the bias is valid. Only pixels
                // inside the output are touched, and of floats only their filters.
                unsafe {
                    for column in (0..SIDE).filter(|&column| column < SIDE - 1 || has_last_column) {
                        let from =
                            simd.opaque(positions.add(first + column * position_step).cast());
                        let mut line = load_line::<S, SIDE>(simd, from, 4 * SIDE * position_step);
                        line[SIDE - 1] = if has_last_row {
                            line[SIDE - 1]
                        } else {
                            simd.splat(0)
                        };
                        let line = output_line::<S, SIDE, FLOAT>(simd, line);
                        middle
                            .iter_mut()
                            .zip(line)
                            .take(SIDE - 2)
                            .for_each(|(row, value)| row[column] = simd.pin(value));
                    }
                    let start = bias.add(first).cast::<S::Vector>().read_unaligned();
                    for (row, line) in middle.iter().enumerate().take(rows) {
                        let line = load_line::<S, SIDE>(
                            simd,
                            line.as_ptr().cast(),
                            size_of::<S::Vector>(),
                        );
                        let sums = output_line::<S, SIDE, FLOAT>(simd, line);
                        for (column, &sum) in sums[..SIDE - 2].iter().enumerate().take(columns) {
                            let place = first + row * down + column * across;
                            let mut result = if FLOAT {
                                // This keeps a finite sum, and turns an overflow into NaN before
                                // the clamp can hide it.
                                let sum = simd.mul_add_f32(sum, simd.splat(0), sum);
                                total = simd.add_f32(total, sum);
                                simd.add_f32(sum, start)
                            } else {
                                simd.add_i32(unscaled::<S, SIDE>(simd, sum), start)
                            };
                            if FLOAT && !residual.is_null() {
                                result = simd
                                    .add_f32(result, simd.load_part(residual.add(place), count));
                            }
                            result = if FLOAT {
                                simd.clamp_f32(result, bounds)
                            } else {
                                result
                            };
                            match count == S::LANES {
                                true => output
                                    .add(place)
                                    .cast::<S::Vector>()
                                    .write_unaligned(result),
                                false => simd.store_part(output.add(place), count, result),
                            }
                        }
                    }
                }
            }
            !bytemuck::cast_slice::<_, f32>(&[total])
                .iter()
                .fold(false, |found, lane| found | lane.is_nan())
        },
    )
}
