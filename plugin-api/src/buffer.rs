//! Aligned heap memory whose allocation can fail.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};

use memmap2::MmapMut;

/// The alignment of buffers and arenas: a cache line, and the widest vector.
pub const ALIGNMENT: usize = 64;

/// The system had no memory to give.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot allocate {bytes} bytes")]
#[non_exhaustive]
pub struct AllocationError {
    /// The size that was asked for.
    pub bytes: usize,
}

impl AllocationError {
    /// A request for so many bytes failed.
    pub fn new(bytes: usize) -> Self {
        Self { bytes }
    }
}

/// Bytes on the heap, aligned to [`ALIGNMENT`].
#[derive(Default)]
pub struct AlignedBuffer {
    /// Over-allocated by the alignment. A byte-aligned request gets fresh zero pages from the system, where an
    /// over-aligned one would touch each page to clear it.
    storage: Storage,
    start: usize,
    len: usize,
}

enum Storage {
    Heap(Box<[u8]>),
    Mapped(MmapMut),
}

impl Default for Storage {
    fn default() -> Self {
        Self::Heap(Box::default())
    }
}

impl Storage {
    #[inline]
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Mapped(bytes) => bytes,
        }
    }

    #[inline]
    fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Mapped(bytes) => bytes,
        }
    }
}

impl AlignedBuffer {
    /// Allocates `len` zero bytes.
    pub fn zeroed(len: usize) -> Result<Self, AllocationError> {
        let error = AllocationError { bytes: len };
        let layout = Layout::array::<u8>(len.checked_add(alignment(len)).ok_or(error)?)
            .map_err(|_| error)?;
        // SAFETY: the layout's size is not zero.
        let data = NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).ok_or(error)?;
        // SAFETY: the global allocator has just returned these initialised bytes, with the layout of a boxed slice.
        let storage =
            unsafe { Box::from_raw(ptr::slice_from_raw_parts_mut(data.as_ptr(), layout.size())) };
        Ok(Self::within(Storage::Heap(storage), len))
    }

    /// As [`zeroed`](Self::zeroed), for memory that many runs stream through, such as packed weights.
    ///
    /// A large buffer then comes straight from the system. What the heap recycles is already in small pages.
    pub fn long_lived(len: usize) -> Result<Self, AllocationError> {
        if len < HUGE_PAGE {
            return Self::zeroed(len);
        }
        let mapping = MmapMut::map_anon(len.saturating_add(HUGE_PAGE));
        let mapping = mapping.map_err(|_| AllocationError { bytes: len })?;
        Ok(Self::within(Storage::Mapped(mapping), len))
    }

    fn within(storage: Storage, len: usize) -> Self {
        let start = storage.bytes().as_ptr().addr().wrapping_neg() % alignment(len);
        advise_huge_pages(&storage.bytes()[start..][..len / HUGE_PAGE * HUGE_PAGE]);
        Self {
            storage,
            start,
            len,
        }
    }

    /// Allocates a copy of `bytes`.
    pub fn copy_of(bytes: &[u8]) -> Result<Self, AllocationError> {
        let mut buffer = Self::zeroed(bytes.len())?;
        buffer.copy_from_slice(bytes);
        Ok(buffer)
    }

    /// Sets the length, and allocates only if it has never been as large. The contents are then unspecified.
    pub fn reset(&mut self, len: usize) -> Result<(), AllocationError> {
        if len > self.storage.bytes().len() - self.start {
            // A tensor that has grown once, such as a cache of tokens, tends to grow in every run.
            let spare = self.storage.bytes().len().min(len) / 4;
            // Free first, so that the two buffers never exist together.
            *self = Self::default();
            *self = Self::zeroed(len.saturating_add(spare)).or_else(|_| Self::zeroed(len))?;
        }
        self.len = len;
        Ok(())
    }
}

const HUGE_PAGE: usize = 2 << 20;

fn alignment(len: usize) -> usize {
    if len < HUGE_PAGE {
        ALIGNMENT
    } else {
        HUGE_PAGE
    }
}

/// Streaming through megabytes in small pages spends much of its time on translating addresses.
#[cfg(any(target_os = "linux", target_os = "android"))]
fn advise_huge_pages(pages: &[u8]) {
    if !pages.is_empty() {
        // SAFETY: the advice changes no contents, and a system that cannot follow it loses nothing.
        unsafe {
            libc::madvise(
                pages.as_ptr().cast_mut().cast(),
                pages.len(),
                libc::MADV_HUGEPAGE,
            )
        };
    }
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
fn advise_huge_pages(_: &[u8]) {}

/// No bytes, at an address that can be viewed as any element type.
pub(crate) fn empty_bytes<'a>() -> &'a mut [u8] {
    bytemuck::cast_slice_mut::<u64, u8>(&mut [])
}

impl Deref for AlignedBuffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        if self.len == 0 {
            empty_bytes()
        } else {
            &self.storage.bytes()[self.start..][..self.len]
        }
    }
}

impl DerefMut for AlignedBuffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        if self.len == 0 {
            empty_bytes()
        } else {
            &mut self.storage.bytes_mut()[self.start..][..self.len]
        }
    }
}

impl AsRef<[u8]> for AlignedBuffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Clone for AlignedBuffer {
    fn clone(&self) -> Self {
        Self::copy_of(self)
            .unwrap_or_else(|_| alloc::handle_alloc_error(Layout::for_value(&**self)))
    }
}

impl fmt::Debug for AlignedBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AlignedBuffer({} bytes)", self.len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shrinking_and_regrowing_keeps_the_aligned_allocation() {
        let mut buffer = AlignedBuffer::zeroed(100).unwrap();
        let address = buffer.as_ptr();
        assert_eq!(address.addr() % ALIGNMENT, 0);
        buffer.reset(3).unwrap();
        buffer.reset(100).unwrap();
        assert_eq!((buffer.as_ptr(), buffer.len()), (address, 100));
    }

    #[test]
    fn an_impossible_size_is_an_error() {
        assert_eq!(
            AlignedBuffer::zeroed(usize::MAX / 4).unwrap_err().bytes,
            usize::MAX / 4
        );
        assert!(AlignedBuffer::zeroed(usize::MAX).is_err());
        assert!(AlignedBuffer::long_lived(usize::MAX).is_err());
    }

    #[test]
    fn a_large_long_lived_buffer_is_zeroed_and_starts_a_huge_page() {
        let mut buffer = AlignedBuffer::long_lived(HUGE_PAGE + 5).unwrap();
        assert_eq!(buffer.as_ptr().addr() % HUGE_PAGE, 0);
        assert!(*buffer == vec![0; HUGE_PAGE + 5]);
        buffer.fill(1);
        assert!(*buffer.clone() == *buffer);
    }
}
