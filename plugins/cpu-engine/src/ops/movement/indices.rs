//! Checks indices, and turns them into places.

use armnn_plugin_api::sdk::{Error, Result};
use armnn_plugin_api::{DataType, NodeRef};
use bytemuck::cast_slice;

/// The rows of indices that are resolved at once.
pub(super) const BLOCK: usize = 256;

/// Index number `position`, as a cell of an axis of `size`.
#[inline(always)]
pub(in crate::ops) fn cell(
    indices: &[u8],
    is_i64: bool,
    position: usize,
    size: usize,
) -> Result<usize> {
    let index = if is_i64 {
        cast_slice::<u8, i64>(indices)[position]
    } else {
        cast_slice::<u8, i32>(indices)[position].into()
    };
    let cell = usize::try_from(if index < 0 {
        index + size as i64
    } else {
        index
    })
    .ok()
    .filter(|&cell| cell < size);
    cell.ok_or_else(|| {
        Error::failed(format!(
            "index {index} is out of range for a size of {size}"
        ))
    })
}

/// How each row of a node's second input names a slice of its first.
pub(super) struct Addresses {
    /// Of the axes that a row has an index for.
    sizes: Vec<usize>,
    is_i64: bool,
    pub(super) rows: usize,
    /// In elements.
    pub(super) slice_len: usize,
}

impl Addresses {
    pub(super) fn new(node: NodeRef<'_>, batch_dims: usize) -> Self {
        let indices = node.input(1);
        let [rows, depth, _] = indices.shape.around(indices.shape.rank() - 1);
        let (sizes, slice) = node.input(0).shape[batch_dims..].split_at(depth);
        Self {
            sizes: sizes.to_vec(),
            is_i64: indices.data_type() == DataType::I64,
            rows,
            slice_len: slice.iter().product(),
        }
    }

    /// Writes the number of the slice that each row from `first` on names.
    pub(super) fn resolve(&self, indices: &[u8], first: usize, slices: &mut [usize]) -> Result<()> {
        let depth = self.sizes.len();
        let positions = first * depth..(first + slices.len()) * depth;
        let are_inside = match self.is_i64 {
            true => self.resolve_as::<i64>(&cast_slice(indices)[positions.clone()], slices),
            false => self.resolve_as::<i32>(&cast_slice(indices)[positions.clone()], slices),
        };
        if !are_inside {
            for (position, &size) in positions.zip(self.sizes.iter().cycle()) {
                cell(indices, self.is_i64, position, size)?;
            }
        }
        Ok(())
    }

    /// False if an index is out of range.
    fn resolve_as<I: Copy + Into<i64>>(&self, indices: &[I], slices: &mut [usize]) -> bool {
        let mut are_inside = true;
        let mut step = |slice: usize, index: I, size: usize| {
            let index: i64 = index.into();
            let cell = index + if index < 0 { size as i64 } else { 0 };
            are_inside &= (cell as u64) < size as u64;
            slice.wrapping_mul(size).wrapping_add(cell as usize)
        };
        match self.sizes[..] {
            [size] => {
                for (slice, &index) in slices.iter_mut().zip(indices) {
                    *slice = step(0, index, size);
                }
            }
            [rows, columns] => {
                for (slice, &[row, column]) in slices.iter_mut().zip(indices.as_chunks().0) {
                    let row = step(0, row, rows);
                    *slice = step(row, column, columns);
                }
            }
            _ => {
                for (slice, row) in slices
                    .iter_mut()
                    .zip(indices.chunks_exact(self.sizes.len()))
                {
                    let cells = row.iter().zip(&self.sizes);
                    *slice = cells.fold(0, |slice, (&index, &size)| step(slice, index, size));
                }
            }
        }
        are_inside
    }
}
