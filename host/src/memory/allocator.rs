//! Where the memory for intermediate tensors comes from.

use std::ops::DerefMut;
use std::sync::Arc;

use armnn_plugin_api::{ALIGNMENT, AlignedBuffer, AllocationError};

use crate::Result;

/// Supplies the arenas of a network's [`WorkingMemory`](crate::WorkingMemory)s, in place of the heap.
pub trait Allocator: Send + Sync + 'static {
    /// At least `bytes` at a multiple of `alignment`, or `None` if there is no such memory. Dropping it frees it.
    fn allocate(
        &self,
        bytes: usize,
        alignment: usize,
    ) -> Option<Box<dyn DerefMut<Target = [u8]> + Send>>;
}

/// Memory that only grows.
#[derive(Default)]
pub(crate) struct Arena {
    allocator: Option<Arc<dyn Allocator>>,
    memory: Option<Box<dyn DerefMut<Target = [u8]> + Send>>,
}

impl Arena {
    pub(crate) fn new(allocator: Option<Arc<dyn Allocator>>) -> Self {
        Self {
            allocator,
            memory: None,
        }
    }

    /// So many aligned bytes, with unspecified contents.
    pub(crate) fn get(&mut self, bytes: usize) -> Result<&mut [u8]> {
        let error = AllocationError::new(bytes);
        if self
            .memory
            .as_ref()
            .is_none_or(|memory| memory.len() < bytes)
        {
            // An arena that has grown once, as for a cache of tokens, tends to grow in every run.
            let spare = self.memory.as_ref().map_or(0, |memory| memory.len() / 4);
            // Free first, so that the two never exist together.
            self.memory = None;
            self.memory = match self.allocator.as_ref().filter(|_| bytes > 0) {
                Some(allocator) => allocator.allocate(bytes, ALIGNMENT),
                None => {
                    let roomy = AlignedBuffer::long_lived(bytes.max(1).saturating_add(spare));
                    Some(Box::new(
                        roomy.or_else(|_| AlignedBuffer::long_lived(bytes))?,
                    ))
                }
            };
        }
        let memory = self
            .memory
            .as_mut()
            .and_then(|memory| memory.get_mut(..bytes));
        Ok(memory
            .filter(|memory| memory.as_ptr().addr().is_multiple_of(ALIGNMENT))
            .ok_or(error)?)
    }
}
