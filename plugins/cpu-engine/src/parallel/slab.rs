//! Disjoint pieces of large blocks, for packed weights. Those of a large graph then follow one
//! another in huge pages, which stream faster.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;

use armnn_plugin_api::sdk::Result;
use armnn_plugin_api::{ALIGNMENT, AlignedBuffer};

const HUGE_PAGE: usize = 2 << 20;
/// A block lives as long as any of its pieces, so it is kept small.
const LARGEST_BLOCK: usize = 8 * HUGE_PAGE;

/// Hands out pieces of blocks.
pub(crate) struct Slab {
    /// What the latest block has left.
    rest: Option<SlabBytes>,
    /// The bytes that are still expected.
    expected: usize,
}

/// Bytes that nothing else can reach, aligned to [`ALIGNMENT`].
pub(crate) struct SlabBytes {
    start: NonNull<u8>,
    len: usize,
    /// It is only kept alive.
    block: Arc<AlignedBuffer>,
}

// SAFETY: a piece amounts to a `Box<[u8]>`.
unsafe impl Send for SlabBytes {}
// SAFETY: a shared piece only gives shared access, as a `Box<[u8]>` does.
unsafe impl Sync for SlabBytes {}

impl Slab {
    /// For about so many bytes in all.
    pub(crate) fn new(expected: usize) -> Self {
        Self {
            rest: None,
            expected,
        }
    }

    pub(crate) fn zeroed(&mut self, len: usize) -> Result<SlabBytes> {
        let padded = len
            .checked_next_multiple_of(ALIGNMENT)
            .unwrap_or(usize::MAX);
        let expected = self.expected;
        self.expected = expected.saturating_sub(padded);
        let rest = match &mut self.rest {
            Some(rest) if rest.len >= padded => rest,
            _ if expected < HUGE_PAGE / 2 || len > LARGEST_BLOCK => {
                return SlabBytes::of_its_own(len);
            }
            rest => rest.insert(SlabBytes::of_its_own(
                expected
                    .clamp(padded, LARGEST_BLOCK)
                    .next_multiple_of(HUGE_PAGE),
            )?),
        };
        let piece = SlabBytes {
            start: rest.start,
            len,
            block: rest.block.clone(),
        };
        // SAFETY: the rest has that many bytes.
        (rest.start, rest.len) = (unsafe { rest.start.add(padded) }, rest.len - padded);
        Ok(piece)
    }
}

impl SlabBytes {
    fn of_its_own(len: usize) -> Result<Self> {
        let mut block = Arc::new(AlignedBuffer::long_lived(len)?);
        let bytes: &mut [u8] = Arc::get_mut(&mut block).expect("it is new");
        Ok(Self {
            start: NonNull::from(bytes).cast(),
            len,
            block,
        })
    }
}

impl Deref for SlabBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes lie in the block, and no other piece has them.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for SlabBytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: the bytes lie in the block, and this piece is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_are_zeroed_aligned_and_apart_and_outlive_the_slab() {
        let mut slab = Slab::new(3 * HUGE_PAGE);
        let lens = [5, 0, 70, HUGE_PAGE, 2 * HUGE_PAGE, LARGEST_BLOCK + 1, 9];
        let mut pieces = lens.map(|len| slab.zeroed(len).unwrap());
        drop(slab);
        assert_eq!(
            pieces[2].as_ptr(),
            pieces[0].as_ptr().wrapping_add(ALIGNMENT)
        );
        for (piece, (len, mark)) in pieces.iter_mut().zip(lens.into_iter().zip(1..)) {
            assert!(
                piece.len() == len
                    && piece.as_ptr().addr() % ALIGNMENT == 0
                    && piece.iter().all(|&byte| byte == 0)
            );
            piece.fill(mark);
        }
        assert!(
            pieces
                .iter()
                .zip(1..)
                .all(|(piece, mark)| piece.iter().all(|&byte| byte == mark))
        );
    }
}
