//! The device's memory. The host allocates the tensors that cross to or from the device here, and copies them.

use std::sync::{Mutex, MutexGuard, PoisonError};

use armnn_plugin_api::AlignedBuffer;
use armnn_plugin_api::sdk::{Factory, Part, Result};

/// A real backend would hold its driver's handle.
pub(crate) struct Buffer(Mutex<AlignedBuffer>);

impl Buffer {
    fn bytes(&self) -> MutexGuard<'_, AlignedBuffer> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Memory;

impl Factory for Memory {
    type Buffer = Buffer;

    fn id(&self) -> &'static str {
        "device"
    }

    fn create(&self, bytes: usize) -> Result<Buffer> {
        Ok(Buffer(Mutex::new(AlignedBuffer::zeroed(bytes)?)))
    }

    fn write(&self, target: Part<'_, Buffer>, from: &[u8]) -> Result<()> {
        target.buffer.bytes()[target.offset..][..target.bytes].copy_from_slice(from);
        Ok(())
    }

    fn read(&self, source: Part<'_, Buffer>, to: &mut [u8]) -> Result<()> {
        to.copy_from_slice(&source.buffer.bytes()[source.offset..][..source.bytes]);
        Ok(())
    }
}
