//! Packs block-quantized weights. One form serves every number of rows, and gathering too.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use armnn_plugin_api::sdk::Result;
use armnn_plugin_api::{Constant, ConstantId};

use super::up_to;
use crate::microkernel::blocks::{BlockFilters, BlockLayout, BlockShape, PlainBlocks};
use crate::parallel::{Slab, SlabBytes};
use crate::plan::BlockMatrix;

pub(crate) struct PackedBlocks {
    pub(crate) layout: BlockLayout,
    bytes: SlabBytes,
}

impl PackedBlocks {
    fn new(matrix: &BlockMatrix<'_>, lanes: usize, slab: &mut Slab) -> Result<Self> {
        let codes = matrix.codes.load()?;
        let scales = matrix.scales.load()?;
        let zero_points = matrix.zero_points.map(Constant::load).transpose()?;
        let plain = PlainBlocks {
            codes: codes.bytes(),
            scales: scales.as_slice(),
            zero_points: zero_points.as_ref().map(Constant::bytes),
        };
        let layout = BlockLayout::new(matrix.shape, lanes, &plain);
        let mut bytes = slab.zeroed(layout.bytes())?;
        layout.pack(&plain, &mut bytes);
        Ok(Self { layout, bytes })
    }

    /// The range must start at a panel.
    pub(crate) fn filters(&self, range: Range<usize>) -> BlockFilters<'_> {
        BlockFilters::new(&self.layout, &self.bytes, range)
    }

    /// The packed bytes that follow those of some filters, and are as many.
    pub(crate) fn bytes_after(&self, filters: Range<usize>) -> &[u8] {
        let own = self.layout.bytes_of(filters);
        up_to(&self.bytes, own.end, own.len())
    }

    /// As [`BlockLayout::unpack_filter`].
    pub(crate) fn unpack_filter(&self, filter: usize, weights: &mut [f32]) {
        self.layout.unpack_filter(&self.bytes, filter, weights);
    }
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    shape: BlockShape,
    codes: ConstantId,
    scales: ConstantId,
    zero_points: Option<ConstantId>,
}

type Entries = HashMap<Key, Weak<PackedBlocks>>;

/// The matrices that have been packed, for as long as a program uses them.
#[derive(Default)]
pub(super) struct BlockCache(Mutex<Entries>);

impl BlockCache {
    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn get_or_pack(
        &self,
        matrix: &BlockMatrix<'_>,
        lanes: usize,
        slab: &mut Slab,
    ) -> Result<Arc<PackedBlocks>> {
        let key = Key {
            shape: matrix.shape,
            codes: matrix.codes.id(),
            scales: matrix.scales.id(),
            zero_points: matrix.zero_points.map(Constant::id),
        };
        if let Some(packed) = self.entries().get(&key).and_then(Weak::upgrade) {
            return Ok(packed);
        }
        let packed = Arc::new(PackedBlocks::new(matrix, lanes, slab)?);
        let mut entries = self.entries();
        if entries.len() == entries.capacity() {
            entries.retain(|_, packed| packed.strong_count() > 0);
        }
        // Another thread may have been quicker.
        let entry = entries.entry(key).or_default();
        Ok(entry.upgrade().unwrap_or_else(|| {
            *entry = Arc::downgrade(&packed);
            packed
        }))
    }
}
