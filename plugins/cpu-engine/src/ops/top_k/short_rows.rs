//! Selects a few values from each of many rows. Each row has a lane, in which its keys are inserted
//! into a sorted list without branches.

use bytemuck::{cast_slice, cast_slice_mut};

use super::{Keys, Method, Sizes};
use crate::microkernel::convert::ConvertKernel;
use crate::microkernel::transpose::Pitched;
use crate::parallel::{Scratch, ScratchSize};
use crate::simd::Simd;

const LANES: usize = 16;
const MAX_K: usize = 16;
/// The keys of so many columns stay in L1.
const MAX_ROW: usize = 256;

type Column = [i32; LANES];

pub(super) fn suits(sizes: Sizes, rows: usize) -> bool {
    rows >= LANES / 2 && sizes.k <= MAX_K && sizes.row_len <= MAX_ROW
}

pub(super) struct ShortRows<S> {
    pub(super) simd: S,
    pub(super) sizes: Sizes,
    pub(super) keys: Keys<i32>,
}

impl<S: Simd> Method for ShortRows<S> {
    fn scratch_size(&self) -> ScratchSize {
        let len = self.sizes.row_len;
        ScratchSize::default()
            .with::<i32>(LANES * len)
            .with::<Column>(len)
    }

    fn select(&self, rows: &[u8], places: &mut [i32], mut scratch: Scratch<'_>) {
        let Sizes {
            k,
            row_len,
            element_size,
        } = self.sizes;
        let keys = scratch.take::<i32>(LANES * row_len);
        let columns = scratch.take::<Column>(row_len);
        let mut ranks = [Rank::default(); MAX_K];
        let ranks = &mut ranks[..k];
        for (rows, places) in rows
            .chunks(LANES * row_len * element_size)
            .zip(places.chunks_mut(LANES * k))
        {
            let count = places.len() / k;
            (self.keys)(rows, &mut keys[..count * row_len]);
            self.simd.transpose(
                Pitched {
                    values: cast_slice(keys),
                    pitch: row_len,
                },
                Pitched {
                    values: cast_slice_mut(columns),
                    pitch: LANES,
                },
                count,
                row_len,
            );
            self.simd.vectorize(
                #[inline(always)]
                || rank(columns, ranks),
            );
            for (lane, places) in places.chunks_exact_mut(k).enumerate() {
                (places.iter_mut().zip(&*ranks)).for_each(|(to, rank)| *to = rank.places[lane]);
            }
        }
    }
}

/// One entry of each lane's list.
#[derive(Clone, Copy, Default)]
struct Rank {
    keys: Column,
    places: Column,
}

#[inline(always)]
fn rank(columns: &[Column], ranks: &mut [Rank]) {
    for (place, &new) in columns.iter().enumerate() {
        // The new key takes the first rank that it beats, and each later rank takes the one before.
        let mut carried = Rank {
            keys: new,
            places: [place as i32; LANES],
        };
        let filled = place.min(ranks.len());
        for rank in &mut ranks[..filled] {
            let mut own = *rank;
            for (lane, &new) in new.iter().enumerate() {
                let swaps = -i32::from(new > own.keys[lane]);
                let keys = (own.keys[lane] ^ carried.keys[lane]) & swaps;
                let places = (own.places[lane] ^ carried.places[lane]) & swaps;
                own.keys[lane] ^= keys;
                carried.keys[lane] ^= keys;
                own.places[lane] ^= places;
                carried.places[lane] ^= places;
            }
            *rank = own;
        }
        if let Some(empty) = ranks.get_mut(filled) {
            *empty = carried;
        }
    }
}
