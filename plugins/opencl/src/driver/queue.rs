//! Kernels, and the queue that runs them in order.
#![allow(unsafe_code)]

use std::ptr;

use armnn_plugin_api::sdk::{Error, Part, Result};
use opencl3::command_queue::{
    CL_BLOCKING, CL_NON_BLOCKING, CL_QUEUE_PROFILING_ENABLE, CommandQueue, enqueue_map_buffer,
    enqueue_unmap_mem_object, enqueue_write_buffer,
};
use opencl3::memory::{CL_MAP_READ, CL_MAP_WRITE_INVALIDATE_REGION, ClMem};
use opencl3::types::cl_map_flags;

use super::{Binary, Buffer, Device, Event, failed};

/// A program's kernel, with the arguments that [`Launch::source`](crate::launch::Launch::source) declares.
pub(crate) struct Kernel(opencl3::kernel::Kernel);

impl Kernel {
    pub(crate) fn new(binary: &Binary, name: &str, parameters: &Buffer, faults: &Buffer) -> Result<Self> {
        let kernel =
            Self(opencl3::kernel::Kernel::create(binary, &format!("armnn_{name}")).map_err(failed("create a kernel"))?);
        kernel.set(0, &parameters.raw.get())?;
        kernel.set(1, &faults.raw.get())?;
        Ok(kernel)
    }

    fn set<T>(&self, index: usize, value: &T) -> Result<()> {
        // SAFETY: the callers give each argument the type that every kernel declares for it.
        unsafe { self.0.set_arg(index as u32, value) }.map_err(failed("set a kernel's argument"))
    }

    pub(crate) fn bind(&self, slot: usize, buffer: &Buffer, offset: usize) -> Result<()> {
        let offset = u32::try_from(offset).map_err(|_| Error::failed("a tensor lies over 4 GiB into its buffer"))?;
        self.set(2 + 2 * slot, &buffer.raw.get())?;
        self.set(3 + 2 * slot, &offset)
    }

    /// The most work items that a group can have.
    pub(crate) fn largest_group(&self, device: &Device) -> Result<usize> {
        let id = device.context.default_device();
        let across = opencl3::device::Device::new(id).max_work_item_sizes().map_err(failed("ask the device"))?[0];
        Ok(self.0.get_work_group_size(id).map_err(failed("ask about a kernel"))?.min(across))
    }
}

pub(crate) struct Queue(CommandQueue);

impl Queue {
    pub(crate) fn new(device: &Device) -> Result<Self> {
        CommandQueue::create_default(&device.context, CL_QUEUE_PROFILING_ENABLE)
            .map(Self)
            .map_err(failed("create a queue"))
    }

    /// Starts a kernel. Its buffers must be those that its launch describes, and live until the queue has finished.
    pub(crate) fn launch(&self, kernel: &Kernel, items: usize, group: usize) -> Result<Event> {
        let global = items.next_multiple_of(group);
        // SAFETY: the sizes are read during the call. Kernels keep within the tensors of a validated graph.
        unsafe { self.0.enqueue_nd_range_kernel(kernel.0.get(), 1, ptr::null(), &global, &group, &[]) }
            .map_err(failed("launch a kernel"))
    }

    /// Lets the device start on what is queued.
    pub(crate) fn flush(&self) -> Result<()> {
        self.0.flush().map_err(failed("flush the queue"))
    }

    pub(crate) fn finish(&self) -> Result<()> {
        self.0.finish().map_err(failed("finish the queue"))
    }

    /// Waits for all that is queued, too.
    pub(crate) fn write(&self, buffer: &Buffer, offset: usize, from: &[u8]) -> Result<()> {
        let (queue, data) = (self.0.get(), from.as_ptr().cast());
        // SAFETY: the call blocks, so the bytes outlive it.
        let event = unsafe {
            enqueue_write_buffer(queue, buffer.raw.get(), CL_BLOCKING, offset, from.len(), data, 0, ptr::null())
        };
        // Blocking only promises that the bytes have been taken, and other queues may read the buffer next.
        Event::new(event.map_err(failed("write to the device"))?).wait().map_err(failed("write to the device"))
    }

    /// Waits for all that is queued, too.
    pub(crate) fn read(&self, buffer: &Buffer, offset: usize, to: &mut [u8]) -> Result<()> {
        // SAFETY: the call blocks, so the bytes outlive it.
        unsafe { self.0.enqueue_read_buffer(&buffer.raw, CL_BLOCKING, offset, to, &[]) }
            .map(drop)
            .map_err(failed("read from the device"))
    }

    /// If a tensor is imported, shows the device what the host has written there.
    pub(crate) fn acquire(&self, part: &Part<'_, Buffer>) -> Result<()> {
        self.hand_over(part, CL_MAP_WRITE_INVALIDATE_REGION)
    }

    /// If a tensor is imported, shows the host what the device has written there, once the queue has finished.
    pub(crate) fn release(&self, part: &Part<'_, Buffer>) -> Result<()> {
        self.hand_over(part, CL_MAP_READ)
    }

    /// Mapping is how OpenCL 1.2 keeps caches coherent with a host pointer.
    fn hand_over(&self, part: &Part<'_, Buffer>, flags: cl_map_flags) -> Result<()> {
        if !part.buffer.imported || part.bytes == 0 {
            return Ok(());
        }
        let (queue, buffer, mut address) = (self.0.get(), part.buffer.raw.get(), ptr::null_mut());
        // SAFETY: the address goes straight back to the driver, which does the two in order.
        unsafe {
            let mapped = enqueue_map_buffer(
                queue,
                buffer,
                CL_NON_BLOCKING,
                flags,
                part.offset,
                part.bytes,
                &mut address,
                0,
                ptr::null(),
            );
            drop(Event::new(mapped.map_err(failed("map a tensor"))?));
            drop(Event::new(
                enqueue_unmap_mem_object(queue, buffer, address, 0, ptr::null()).map_err(failed("unmap a tensor"))?,
            ));
        }
        Ok(())
    }
}
