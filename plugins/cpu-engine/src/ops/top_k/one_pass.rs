//! Selects in one pass over each row.
//!
//! Candidates collect in a buffer. Whenever that fills, the best `k` stay, and the worst of those
//! becomes the bar for later ones. Most blocks of a long row then have no candidate.

use std::cmp::Reverse;
use std::ops::BitXor;

use bytemuck::Pod;

use super::{Keys, Method, Sizes};
use crate::parallel::{Scratch, ScratchSize};

/// The values whose keys are made at once.
const BLOCK: usize = 128;

pub(super) trait Key: Pod + Ord + BitXor<Output = Self> + Send + Sync {
    /// A key above the complement of its place, so that the earlier of equal values is the greater.
    type Candidate: Pod + Ord;
    const LEAST: Self;
    /// It is below every real one.
    const NO_CANDIDATE: Self::Candidate;

    fn at(self, place: usize) -> Self::Candidate;
    fn place(candidate: Self::Candidate) -> i32;
}

macro_rules! keys {
    ($($key:ty => $candidate:ty),+) => {$(
        impl Key for $key {
            type Candidate = $candidate;
            const LEAST: Self = Self::MIN;
            const NO_CANDIDATE: $candidate = <$candidate>::MIN;

            #[inline(always)]
            fn at(self, place: usize) -> $candidate {
                <$candidate>::from(self) << 32 | <$candidate>::from(!(place as u32))
            }

            #[inline(always)]
            fn place(candidate: $candidate) -> i32 {
                !(candidate as i32)
            }
        }
    )+};
}
keys!(i32 => i64, i64 => i128);

pub(super) struct OnePass<K> {
    pub(super) sizes: Sizes,
    pub(super) keys: Keys<K>,
}

impl<K: Key> OnePass<K> {
    fn capacity(&self) -> usize {
        self.sizes.row_len.min(2 * self.sizes.k + BLOCK)
    }

    fn select_in_row(&self, row: &[u8], candidates: &mut [K::Candidate], places: &mut [i32]) {
        let Sizes {
            k, element_size, ..
        } = self.sizes;
        let mut count = 0;
        let mut bar = K::NO_CANDIDATE;
        let mut keys = [K::LEAST; BLOCK];
        for (block, values) in row.chunks(BLOCK * element_size).enumerate() {
            let keys = &mut keys[..values.len() / element_size];
            if (self.keys)(values, keys).at(block * BLOCK) <= bar {
                continue;
            }
            if count + keys.len() > candidates.len() {
                bar = self.keep_best(&mut candidates[..count]);
                count = k;
            }
            for (place, &key) in (block * BLOCK..).zip(&*keys) {
                candidates[count] = key.at(place);
                count += usize::from(key.at(place) > bar);
            }
        }
        self.keep_best(&mut candidates[..count]);
        candidates[..k].sort_unstable_by_key(|&candidate| Reverse(candidate));
        for (place, &candidate) in places.iter_mut().zip(&*candidates) {
            *place = K::place(candidate);
        }
    }

    /// Moves the best `k` to the front, and gives the worst of them.
    fn keep_best(&self, candidates: &mut [K::Candidate]) -> K::Candidate {
        *(candidates.select_nth_unstable_by_key(self.sizes.k - 1, |&candidate| Reverse(candidate)))
            .1
    }
}

impl<K: Key> Method for OnePass<K> {
    fn scratch_size(&self) -> ScratchSize {
        ScratchSize::default().with::<K::Candidate>(self.capacity())
    }

    fn select(&self, rows: &[u8], places: &mut [i32], mut scratch: Scratch<'_>) {
        let Sizes {
            k,
            row_len,
            element_size,
        } = self.sizes;
        let candidates = scratch.take(self.capacity());
        let rows = rows.chunks_exact(row_len * element_size);
        for (row, places) in rows.zip(places.chunks_exact_mut(k)) {
            self.select_in_row(row, candidates, places);
        }
    }
}
