//! Microkernels for depthwise convolution. Each works on a *slice*: as many channels as fill a few
//! vectors.
//!
//! [`sliding`] takes 3x3 and 5x5 windows straight from the input to the output. [`buffered`] takes
//! any window and type, from rows that [`pack_row`] has padded and widened.

mod buffered;
pub(super) mod check;
mod pack_row;
mod sliding;

pub(crate) use buffered::{BufferedKernel, BufferedRows, RowWindow};
pub(crate) use pack_row::InputRow;
pub(crate) use sliding::{SLIDING_MAX_TAPS, SlidingWindow};
pub use sliding::{SlidingKernel, SlidingRow};

use crate::simd::{LaneDot, Simd};

/// How a microkernel keeps inputs and weights in its 32-bit lanes.
#[derive(Clone, Copy)]
pub struct LaneLayout {
    /// [`Simd::LANES`].
    pub(crate) lanes: usize,
    /// The channels of a slice.
    pub(crate) slice: usize,
    /// The bytes of an input, and of a weight.
    pub(crate) element_size: usize,
    /// Whether inputs are `u8`.
    pub(crate) unsigned_input: bool,
    /// [`LaneDot::PLANAR`].
    is_planar: bool,
}

impl LaneLayout {
    /// For slices of so many vectors.
    #[inline(always)]
    pub fn of<D: LaneDot>(vectors: usize) -> Self {
        Self {
            lanes: D::Simd::LANES,
            slice: vectors * D::Simd::LANES,
            element_size: size_of::<D::Input>(),
            unsigned_input: std::any::TypeId::of::<D::Input>() == std::any::TypeId::of::<u8>(),
            is_planar: D::PLANAR,
        }
    }

    /// The taps of one channel that share a lane.
    #[inline(always)]
    pub(crate) fn taps_per_lane(self) -> usize {
        4 / self.element_size
    }

    /// The index, among the elements of a slice's vectors, of one tap of a lane.
    #[inline(always)]
    pub(crate) fn element(self, lane: usize, tap: usize) -> usize {
        let taps = self.taps_per_lane();
        match self.is_planar {
            true => (lane / self.lanes * taps + tap) * self.lanes + lane % self.lanes,
            false => lane * taps + tap,
        }
    }

    /// Stores the low bytes of `bits` as one tap of a lane, in a slice's vectors.
    fn set(self, vectors: &mut [u8], lane: usize, tap: usize, bits: u32) {
        let size = self.element_size;
        vectors[size * self.element(lane, tap)..][..size]
            .copy_from_slice(&bits.to_le_bytes()[..size]);
    }
}

/// Gives the weight at a row and a column of the window for a channel of a slice: the bits of a
/// float, or an integer without its zero point.
pub type WeightAt<'a> = &'a dyn Fn(usize, usize, usize) -> u32;
