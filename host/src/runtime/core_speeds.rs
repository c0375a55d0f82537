//! Keeps the little cores of a big.LITTLE processor from holding up the big ones.
//!
//! Workers take tasks until none is left, so a fast core does more of them. But a slow core that takes one of the last
//! would finish it long after the others had finished all the rest. So it leaves those.

/// Gives the speed of the calling thread's core. `None` unless the cores are known to differ.
#[cfg(all(
    target_arch = "aarch64",
    any(target_os = "linux", target_os = "android")
))]
pub(super) fn speedometer() -> Option<fn() -> u32> {
    // The scheduler's own figure for each core, of which the greatest is 1024.
    static CAPACITIES: std::sync::LazyLock<Vec<u32>> = std::sync::LazyLock::new(|| {
        let read = |core: usize| {
            let path = format!("/sys/devices/system/cpu/cpu{core}/cpu_capacity");
            std::fs::read_to_string(path).ok()?.trim().parse().ok()
        };
        (0..).map_while(read).collect()
    });
    fn own_speed() -> u32 {
        #[allow(unsafe_code)]
        // SAFETY: the call takes no arguments, and changes nothing.
        let core = usize::try_from(unsafe { libc::sched_getcpu() }).ok();
        core.and_then(|core| CAPACITIES.get(core).copied())
            .unwrap_or(0)
    }
    let differ = CAPACITIES.iter().any(|&own| own != CAPACITIES[0]);
    differ.then_some(own_speed)
}

#[cfg(not(all(
    target_arch = "aarch64",
    any(target_os = "linux", target_os = "android")
)))]
pub(super) fn speedometer() -> Option<fn() -> u32> {
    None
}

/// The tasks that workers of these speeds get through, after those that they are busy with, while one of speed `own`
/// does one. It is 0 for the fastest, so some worker takes every task. A speed of 0 is unknown.
pub(super) fn tasks_to_leave(own: u32, speeds: impl Iterator<Item = u32>) -> usize {
    // The system measures scalar code. With vectors, big cores are further ahead: here by half.
    let tasks = |speed: u32| (3 * u64::from(speed)).checked_div(2 * u64::from(own));
    speeds
        .filter_map(tasks)
        .map(|tasks| tasks.saturating_sub(1) as usize)
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The time that cores of these speeds take for some equal tasks.
    fn time(speeds: &[u32], tasks: usize, leaves_tasks: bool) -> f64 {
        let mut free_at = vec![0.0f64; speeds.len()];
        for left in (1..=tasks).rev() {
            let is_willing = |&core: &usize| {
                !leaves_tasks || left > tasks_to_leave(speeds[core], speeds.iter().copied())
            };
            let willing = (0..speeds.len()).filter(is_willing);
            let first = willing
                .min_by(|&a, &b| free_at[a].total_cmp(&free_at[b]))
                .unwrap();
            free_at[first] += 1024.0 / f64::from(speeds[first]);
        }
        free_at.into_iter().fold(0.0, f64::max)
    }

    #[test]
    fn little_cores_never_make_a_job_longer() {
        for (little, big) in [
            (&[414; 4][..], &[1024; 4][..]),
            (&[485; 4], &[1024; 2]),
            (&[592; 2], &[1024; 4]),
            (&[160; 6], &[1024; 2]),
            (&[280; 4], &[870, 870, 870, 1024]),
        ] {
            let all = [little, big].concat();
            let is_held_up = |tasks, leaves| time(&all, tasks, leaves) > time(big, tasks, false);
            assert!((1..100).any(|tasks| is_held_up(tasks, false)), "{all:?}");
            assert_eq!(
                (1..100).find(|&tasks| is_held_up(tasks, true)),
                None,
                "{all:?}"
            );
            // They still take their share of a large job.
            assert!(
                time(&all, 64, true) < 0.87 * time(big, 64, false),
                "{all:?}"
            );
        }
    }

    #[test]
    fn cores_of_similar_or_unknown_speed_leave_nothing() {
        assert_eq!(tasks_to_leave(1024, [1024, 400, 0].into_iter()), 0);
        assert_eq!(tasks_to_leave(800, [800, 1024].into_iter()), 0);
        assert_eq!(tasks_to_leave(0, [0, 1024].into_iter()), 0);
    }
}
