//! K loops for the in-order Cortex-A53 and A55, and the choice of when to take them.
//!
//! These cores issue instructions as they come, and stall until each one's operands are ready. So
//! the loops are written as single instructions in `asm!` that is not `pure`. The compiler keeps
//! their order, and only chooses the registers.

mod half_loads;
mod half_tiles;

use std::arch::asm;
use std::cell::Cell;

use armnn_plugin_api::sdk::{Options, Result};
pub(super) use half_loads::HalfLoads;
pub(super) use half_tiles::HalfTiles;

use crate::processor::{Pipeline, Processor};

/// Asking which core runs a thread may take a system call, so an answer serves so many times.
const CALLS_PER_LOOK: u32 = 32;

#[derive(Clone, Copy)]
pub(super) struct InOrderCores {
    pub(super) pipeline: Pipeline,
    /// Whether threads may run on cores of another design too.
    is_mixed: bool,
}

impl InOrderCores {
    /// Those that the option `tune` names, or else those of the processor.
    pub(super) fn new(options: &Options) -> Result<Option<Self>> {
        let choices = [
            ("cortex-a53", Some(Pipeline::A53)),
            ("cortex-a55", Some(Pipeline::A55)),
            ("out-of-order", None),
        ];
        let (pipeline, is_mixed) = match options.choice("tune", &choices)? {
            Some(forced) => (forced, false),
            None => {
                let mut pipelines = Processor::own().cores.iter().map(|core| core.pipeline);
                let found = pipelines.clone().flatten().next();
                (found, pipelines.any(|own| own.is_none()))
            }
        };
        Ok(pipeline.map(|pipeline| Self { pipeline, is_mixed }))
    }

    /// Whether this thread is on one of them, or lately was. A stale answer costs only time.
    pub(super) fn run_this_thread(self) -> bool {
        thread_local! {
            /// The answer, and the calls that it still serves.
            static LAST: Cell<(bool, u32)> = const { Cell::new((false, 0)) };
        }
        if !self.is_mixed {
            return true;
        }
        let (mut answer, mut calls) = LAST.get();
        if calls == 0 {
            let number = current_core();
            let mut cores = Processor::own().cores.iter();
            answer = cores.any(|core| Some(core.number) == number && core.pipeline.is_some());
            calls = CALLS_PER_LOOK;
        }
        LAST.set((answer, calls - 1));
        answer
    }
}

#[cfg(any(target_os = "linux", target_os = "android"))]
fn current_core() -> Option<usize> {
    // SAFETY: the call takes no arguments, and changes nothing.
    unsafe { libc::sched_getcpu() }.try_into().ok()
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
fn current_core() -> Option<usize> {
    None
}

/// An addition that stays where it is written.
#[inline(always)]
fn add(mut value: usize, step: usize) -> usize {
    // SAFETY: every core has this instruction.
    unsafe {
        asm!("add {0}, {0}, {1}", inout(reg) value, in(reg) step, options(nomem, nostack, preserves_flags));
    }
    value
}

#[inline(always)]
fn advance<T>(pointer: *const T, bytes: usize) -> *const T {
    pointer.map_addr(|address| add(address, bytes))
}
