//! Finds resources that grow without bound when something is repeated.
#![allow(unsafe_code)]

use std::fs;

use crate::{Outcome, lent};

/// A cache that fills stops growing, so a leak must show in each of several ever longer series of repeats.
const SERIES: usize = 8;
/// A series of this many repeats is enough, whatever its number.
const LONG_SERIES: usize = 1000;

struct Resource {
    unit: &'static str,
    /// How much of it the process has, or 0 where the system does not tell.
    amount: fn() -> usize,
    /// The least that a leak adds each time.
    least_leak: usize,
    /// What it may gain in a series without a leak. Series go on until they outgrow that.
    drift: usize,
}

const RESOURCES: [Resource; 4] = [
    Resource {
        unit: "retained constants",
        amount: lent::outstanding,
        least_leak: 1,
        drift: 0,
    },
    Resource {
        unit: "file descriptors",
        amount: open_descriptors,
        least_leak: 1,
        drift: 0,
    },
    Resource {
        unit: "bytes of heap",
        amount: heap_bytes,
        least_leak: 8,
        // A driver's threads slowly fill their own caches of freed blocks.
        drift: 24 << 10,
    },
    Resource {
        unit: "KiB of address space",
        amount: mapped_kibibytes,
        least_leak: 2,
        drift: 0,
    },
];

/// Repeats `action` in series, of which the first has `repeats` and each other is twice as long as the one before. It ends
/// as soon as nothing has grown in all of them, so a backend without a leak mostly pays for the first alone.
pub(crate) fn watch(
    action_name: &str,
    repeats: usize,
    action: impl FnMut() -> Result<(), Outcome>,
) -> Result<(), Outcome> {
    watch_resources(&RESOURCES, action_name, repeats, action)
}

fn watch_resources<const N: usize>(
    resources: &[Resource; N],
    action_name: &str,
    repeats: usize,
    mut action: impl FnMut() -> Result<(), Outcome>,
) -> Result<(), Outcome> {
    let measure = || resources.each_ref().map(|resource| (resource.amount)());
    let mut is_growing = [true; N];
    let mut before = measure();
    for series in 0.. {
        let count = repeats << series;
        (0..count).try_for_each(|_| action())?;
        let after = measure();
        for (index, is_growing) in is_growing.iter_mut().enumerate() {
            *is_growing &= after[index] >= before[index] + count * resources[index].least_leak;
        }
        let Some(index) = is_growing.iter().position(|&is_growing| is_growing) else {
            break;
        };
        let growth = after[index] - before[index];
        if (series + 1 >= SERIES || count >= LONG_SERIES) && growth > resources[index].drift {
            return Err(Outcome::Failed(format!(
                "it leaks {} {} in each {action_name}",
                growth / count,
                resources[index].unit
            )));
        }
        before = after;
    }
    Ok(())
}

fn open_descriptors() -> usize {
    fs::read_dir("/proc/self/fd").map_or(0, Iterator::count)
}

/// It takes in the stacks of threads, and the buffers that a driver maps.
fn mapped_kibibytes() -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let size = status.lines().find_map(|line| line.strip_prefix("VmSize:"));
    size.and_then(|size| size.split_whitespace().next()?.parse().ok())
        .unwrap_or(0)
}

/// What `malloc` has handed out, to the host and to plugins in any language.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn heap_bytes() -> usize {
    // glibc caches 7 freed blocks of each size up to 1 KiB, and counts them as in use. Filling the caches makes that constant.
    for size in (24..=1032).step_by(16) {
        drop(std::hint::black_box(
            [(); 9].map(|()| Vec::<u8>::with_capacity(size)),
        ));
    }
    // SAFETY: it only reads the allocator's counters, under its locks. `mallinfo2` would need glibc 2.33.
    let info = unsafe { libc::mallinfo() };
    info.uordblks.wrapping_add(info.hblkhd).cast_unsigned() as usize
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn heap_bytes() -> usize {
    0
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    thread_local!(static HEAP: Cell<usize> = const { Cell::new(0) });

    /// Watches a heap that gains `leak` bytes each time, until it has `most`.
    fn finds_leak(leak: usize, most: usize) -> bool {
        let [_, _, heap, _] = RESOURCES;
        let amount = || HEAP.get();
        let grow = || {
            HEAP.set(most.min(HEAP.get() + leak));
            Ok(())
        };
        HEAP.set(0);
        watch_resources(&[Resource { amount, ..heap }], "run", 2, grow).is_err()
    }

    #[test]
    fn the_least_leak_is_found_and_a_cache_that_fills_slowly_is_none() {
        assert!(finds_leak(8, usize::MAX));
        assert!(!finds_leak(16, 30 << 10));
    }
}
