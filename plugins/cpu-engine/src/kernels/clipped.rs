//! Exact products from a [`SaturatingDot`], which takes three instructions where a product of words takes four.
//!
//! As a row is gathered, its inputs are clipped so that no pair can saturate, and what each word of four lost is listed after
//! the row. Those few words are then multiplied one by one. They cannot saturate either, since each pair has a zero.
//!
//! Inputs that are small as int8 take the signed side of the product. The weights then have an offset, whose share is taken off.
#![allow(unsafe_code)]

use std::{array, slice};

use super::ahead::{Ahead, LINE};
use super::gemm::{Gemm, Layout, MatrixUnit, TILE_ROWS, Tiles};
use crate::parallel::share;
use crate::simd::{Dot, SaturatingDot, Simd, Vector};

/// The most inputs of a row. It bounds the room that lists take, and the offsets in them.
pub(crate) const MOST_CLIPPED_DEPTH: usize = 1 << 13;
/// The most rows that one call of the tiles takes.
const MOST_ROWS: usize = 16 * TILE_ROWS;

/// A gathered row is its clipped inputs, a [`Header`], and then the list.
pub(super) struct Clipped<D>(pub(super) D);

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Header {
    /// The length of the list.
    listed: u32,
    /// What the offset of the weights adds to each of the row's sums.
    surplus: i32,
}

/// An entry of the list.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Excess {
    inputs: [u8; 4],
    /// In bytes, from the start of the row.
    offset: u32,
}

/// From one gathered row to the next. It is an odd number of lines, so that the rows use all the cache's sets.
pub(super) fn pitch(row_bytes: usize) -> usize {
    ((row_bytes + size_of::<Header>() + row_bytes / 4 * size_of::<Excess>()).div_ceil(LINE) | 1) * LINE
}

impl<D: SaturatingDot> Gemm for Clipped<D> {
    fn layout(&self) -> Layout {
        Gathered(self.0).layout()
    }

    unsafe fn multiply(&self, tiles: &Tiles<'_>) {
        let (count, run_len) = (tiles.sources.len(), tiles.runs.len() * tiles.run_len);
        let (calls, pitch) = (count.div_ceil(MOST_ROWS), pitch(run_len));
        let sources: [_; MOST_ROWS] = array::from_fn(|row| row * pitch);
        for rows in (0..calls).map(|call| share(count, calls, call)) {
            let part = Tiles {
                input: tiles.input.wrapping_add(rows.start * pitch),
                sources: &sources[..rows.len()],
                runs: &[0],
                run_len,
                ahead: if rows.end == count { tiles.ahead } else { Ahead::NONE },
                targets: &tiles.targets[rows],
                ..*tiles
            };
            // SAFETY: the caller vouches that `gather` wrote these rows. The weights of their runs follow one another.
            unsafe { Gathered(self.0).multiply(&part) };
        }
    }
}

impl<D: SaturatingDot> MatrixUnit for Clipped<D> {
    fn tile_rows(&self) -> usize {
        TILE_ROWS
    }

    fn gathered_bytes(&self, rows: usize, row_bytes: usize) -> usize {
        rows.saturating_mul(pitch(row_bytes))
    }

    unsafe fn gather(&self, tiles: &Tiles<'_>, target: *mut u8) {
        // SAFETY: the caller's promise is the same. Without a centre, a list has room for every word.
        unsafe { gather::<D, false>(self.0, tiles, target, 0) };
    }
}

/// As [`MatrixUnit::gather`], with `centre` taken off signed inputs if they are `CENTRED`. It gives up, and gives false, if a
/// list would have more entries than its row has words, which only a centre other than zero can cause.
pub(super) unsafe fn gather<D: SaturatingDot, const CENTRED: bool>(
    dot: D,
    tiles: &Tiles<'_>,
    target: *mut u8,
    centre: i8,
) -> bool {
    let Tiles { input, sources, runs, run_len, .. } = *tiles;
    let (row_bytes, vector_bytes) = (runs.len() * run_len, 4 * D::Simd::LANES);
    dot.enter(
        #[inline(always)]
        move || {
            let centre = if CENTRED { centre } else { 0 };
            for (index, source) in sources.iter().enumerate() {
                // SAFETY: the caller vouches for the runs, which are whole words. `pitch` has room for an entry for each word.
                unsafe {
                    let row = target.add(index * pitch(row_bytes));
                    let header = row.add(row_bytes).cast::<Header>();
                    let (list, mut listed, mut totals) = (header.add(1).cast::<Excess>(), 0, dot.simd().splat(0));
                    for (place, run) in runs.iter().enumerate() {
                        let mut done = 0;
                        while done < run_len {
                            let (offset, words) = (place * run_len + done, (run_len - done) / 4);
                            let (from, to) = (input.add(source + run + done).cast(), row.add(offset).cast());
                            let mut changed = copy_clipped(dot, (from, to), words, centre, &mut totals);
                            while changed != 0 {
                                let lane = changed.trailing_zeros() as usize;
                                let [whole, kept] = [from, to].map(|at| at.add(lane).cast::<[u8; 4]>().read());
                                let mut lost = Lost::new(whole, kept, centre);
                                loop {
                                    if CENTRED && listed == row_bytes / 4 {
                                        return false;
                                    }
                                    let inputs = match CENTRED {
                                        true => lost.take(),
                                        false => array::from_fn(|byte| whole[byte].wrapping_sub(kept[byte])),
                                    };
                                    list.add(listed).write(Excess { inputs, offset: (offset + 4 * lane) as u32 });
                                    listed += 1;
                                    if !CENTRED || lost.0 == [0; 4] {
                                        break;
                                    }
                                }
                                changed &= changed - 1;
                            }
                            done += vector_bytes;
                        }
                    }
                    let total = bytemuck::cast_slice::<_, i32>(&[totals]).iter().sum::<i32>()
                        - i32::from(centre) * row_bytes as i32;
                    header.write(Header { listed: listed as u32, surplus: i32::from(D::WEIGHT_OFFSET) * total });
                }
            }
            true
        },
    )
}

/// What a word of centred int8 lost, which may be more than one entry holds.
struct Lost([i16; 4]);

impl Lost {
    #[inline(always)]
    fn new(whole: [u8; 4], kept: [u8; 4], centre: i8) -> Self {
        Self(array::from_fn(|byte| i16::from(whole[byte] as i8) - i16::from(centre) - i16::from(kept[byte] as i8)))
    }

    /// As much as fits one byte of each pair.
    #[inline(always)]
    fn take(&mut self) -> [u8; 4] {
        let mut inputs = [0; 4];
        for first in [0, 2] {
            let byte = first + usize::from(self.0[first] == 0);
            let taken = self.0[byte].clamp(i8::MIN.into(), i8::MAX.into());
            (inputs[byte], self.0[byte]) = (taken as u8, self.0[byte] - taken);
        }
        inputs
    }
}

/// Copies a vector, or `words` if that is less, and adds its inputs to `totals`. Gives a bit for each word that was clipped.
///
/// # Safety
/// So many must be valid to read and to write.
#[inline(always)]
unsafe fn copy_clipped<D: SaturatingDot>(
    dot: D,
    (from, to): (*const u32, *mut u32),
    words: usize,
    centre: i8,
    totals: &mut Vector<D>,
) -> u32 {
    let (simd, is_whole) = (dot.simd(), words >= D::Simd::LANES);
    // SAFETY: the caller's promise is the same.
    unsafe {
        let inputs = if is_whole { from.cast::<Vector<D>>().read_unaligned() } else { simd.load_part(from, words) };
        let (kept, changed) = dot.clip(inputs, centre);
        if is_whole {
            to.cast::<Vector<D>>().write_unaligned(kept)
        } else {
            simd.store_part(to, words, kept)
        }
        if D::WEIGHT_OFFSET != 0 {
            *totals = dot.add_inputs(*totals, inputs);
        }
        if is_whole { changed } else { changed & ((1 << words) - 1) }
    }
}

/// The inner loop for gathered rows, and for no others: it reads the list after each.
#[derive(Clone, Copy)]
struct Gathered<D>(D);

impl<D: SaturatingDot> Dot for Gathered<D> {
    type Simd = D::Simd;
    type Input = D::Input;
    type Weight = i8;
    const GROUP: usize = 4;
    const WEIGHT_OFFSET: u8 = D::WEIGHT_OFFSET;

    #[inline(always)]
    fn simd(self) -> D::Simd {
        self.0.simd()
    }

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        self.0.enter(work)
    }

    #[inline(always)]
    unsafe fn accumulate<const ROWS: usize, const VECTORS: usize>(
        self,
        sums: &mut [[Vector<D>; VECTORS]; ROWS],
        rows: [*const D::Input; ROWS],
        weights: *const i8,
        len: usize,
    ) {
        // SAFETY: the caller's promise is the same.
        unsafe { self.0.accumulate(sums, rows, weights, len) }
    }

    #[inline(always)]
    unsafe fn complete<const ROWS: usize, const VECTORS: usize>(
        self,
        sums: &mut [[Vector<D>; VECTORS]; ROWS],
        rows: [*const D::Input; ROWS],
        weights: *const i8,
        len: usize,
    ) {
        // A loop would be unrolled too late for the sums to stay in registers.
        macro_rules! rows {
            ($($row:literal)+) => { $(if let (Some(sums), Some(row)) = (sums.get_mut($row), rows.get($row)) {
                // SAFETY: `gather` wrote the list, whose offsets are those of words in the run.
                unsafe {
                    let header = row.add(len).cast::<Header>();
                    if D::WEIGHT_OFFSET != 0 {
                        let (simd, surplus) = (self.simd(), (*header).surplus as u32);
                        for sum in sums.iter_mut() { *sum = simd.sub_i32(*sum, simd.splat(surplus)); }
                    }
                    for excess in slice::from_raw_parts(header.add(1).cast::<Excess>(), (*header).listed as usize) {
                        let weights = weights.add(excess.offset as usize * VECTORS * D::Simd::LANES);
                        self.0.accumulate(array::from_mut(sums), [(&raw const excess.inputs).cast()], weights, 4);
                    }
                }
            })+ };
        }
        const { assert!(ROWS <= 6) };
        rows!(0 1 2 3 4 5);
    }
}
