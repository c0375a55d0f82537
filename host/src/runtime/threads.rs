//! The parallel-for that the host lends to backends.
//!
//! Entering rayon costs more than a small layer does. So a run borrows the pool's threads as *helpers*, which stay and
//! watch for its next job until it has been quiet for a while. The caller works too, and never waits for a helper to
//! arrive: if the pool is busy with other runs, it does every task itself.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};

use armnn_plugin_api::abi::{RawJob, RawThreads};

use super::core_speeds;
use crate::{Error, Result};

/// How long a helper waits for another job before it returns to the pool.
const PATIENCE: Duration = Duration::from_micros(500);
/// Spins between offers of the core to other threads, which matter when there are more threads than cores.
const SPINS_PER_YIELD: u32 = 256;
const MAX_THREADS: usize = 1024;
/// Backends cut their work by the number of threads, so those beyond the cores would only cut it too finely. A few do no
/// harm, and let a small machine test how it is cut.
const MAX_SURPLUS_THREADS: usize = 3;

/// The runtime's threads.
pub(super) struct Pool {
    /// With one thread, there are none.
    helpers: Option<Arc<rayon::ThreadPool>>,
    cores: usize,
    /// The threads that were asked for.
    pub(super) limit: usize,
}

impl Pool {
    pub(super) fn new(threads: usize) -> Result<Self> {
        if threads > MAX_THREADS {
            return Err(Error::Threads {
                threads,
                reason: format!("the limit is {MAX_THREADS}"),
            });
        }
        let cores = (threads > 1).then(|| std::thread::available_parallelism().ok());
        let cores = cores.flatten().map_or(threads, usize::from);
        let started = threads.min(cores + MAX_SURPLUS_THREADS);
        let helpers =
            rayon::ThreadPoolBuilder::new().thread_name(|index| format!("armnn-{}", index + 1));
        let pool = (started > 1)
            .then(|| helpers.num_threads(started - 1).build())
            .transpose();
        let pool = pool.map_err(|error| Error::Threads {
            threads,
            reason: error.to_string(),
        })?;
        Ok(Self {
            helpers: pool.map(Arc::new),
            cores,
            limit: threads,
        })
    }

    pub(super) fn threads(&self) -> usize {
        1 + self
            .helpers
            .as_ref()
            .map_or(0, |pool| pool.current_num_threads())
    }

    pub(super) fn team(&self) -> Option<Team> {
        let pool = self.helpers.clone()?;
        let count = self.threads();
        let workers = (0..count).map(|_| Worker::default()).collect();
        let board = Arc::new(Board {
            job: AtomicPtr::default(),
            unfinished: AtomicUsize::new(0),
            dismissed: AtomicBool::new(false),
            workers,
            speedometer: core_speeds::speedometer(),
        });
        Some(Team {
            raw: RawThreads {
                size: size_of::<RawThreads>(),
                count,
                parallel_for,
            },
            pool,
            board,
            cores: self.cores,
        })
    }
}

/// One caller and its helpers.
#[repr(C)]
pub(super) struct Team {
    raw: RawThreads,
    pool: Arc<rayon::ThreadPool>,
    board: Arc<Board>,
    /// More workers than this would only take turns on the cores. Their shares go to the others.
    cores: usize,
}

/// Where the caller posts a job.
struct Board {
    job: AtomicPtr<RawJob>,
    unfinished: AtomicUsize,
    /// Whether helpers should leave without waiting for another job.
    dismissed: AtomicBool,
    workers: Box<[Worker]>,
    /// On a mix of fast and slow cores, it gives the speed of the calling thread's.
    speedometer: Option<fn() -> u32>,
}

/// Each worker has a fixed share of every job, so the same rows stay on the same core from layer to layer.
#[derive(Default)]
#[repr(align(128))]
struct Worker {
    unclaimed: AtomicUsize,
    present: AtomicBool,
    /// That of its core while it takes tasks, on a mix of cores. Otherwise 0.
    speed: AtomicU32,
}

impl Team {
    pub(super) fn raw(&self) -> *const RawThreads {
        ptr::from_ref(self).cast()
    }

    /// Sends the helpers back to the pool. The next job calls them again.
    pub(super) fn dismiss(&self) {
        self.board.dismissed.store(true, Relaxed);
    }

    fn run(&self, job: &RawJob) {
        let board = &self.board;
        board.dismissed.store(false, Relaxed);
        board.job.store(ptr::from_ref(job).cast_mut(), Relaxed);
        board.unfinished.store(job.tasks, Relaxed);
        for (index, worker) in board.workers.iter().enumerate() {
            worker.unclaimed.store(
                board.share_start(job, index + 1) - board.share_start(job, index),
                Release,
            );
        }
        for (index, worker) in board.workers.iter().enumerate().take(self.cores).skip(1) {
            if !worker.present.load(Acquire) {
                worker.present.store(true, Relaxed);
                let board = board.clone();
                self.pool.spawn(move || board.help(index));
            }
        }
        board.work(0);
        let is_finished = || {
            // The helpers that it left tasks to may have gone, or moved to slow cores.
            if board.speedometer.is_some() && board.unclaimed() > 0 {
                board.work(0);
            }
            board.unfinished.load(Acquire) == 0
        };
        spin_until(is_finished, None);
    }
}

impl Board {
    fn share_start(&self, job: &RawJob, worker: usize) -> usize {
        (job.tasks as u128 * worker as u128).div_ceil(self.workers.len() as u128) as usize
    }

    fn unclaimed(&self) -> usize {
        let shares = self.workers.iter();
        shares.map(|share| share.unclaimed.load(Relaxed)).sum()
    }

    /// How many of a job's last tasks the worker should leave to faster ones.
    fn tasks_to_leave(&self, worker: usize) -> usize {
        let Some(speed) = self.speedometer.map(|read| read()) else {
            return 0;
        };
        // A store would take the cache line from those who watch it.
        if self.workers[worker].speed.load(Relaxed) != speed {
            self.workers[worker].speed.store(speed, Relaxed);
        }
        let speeds = self.workers.iter().map(|other| other.speed.load(Relaxed));
        core_speeds::tasks_to_leave(speed, speeds)
    }

    fn help(&self, worker: usize) {
        let has_work = || {
            self.workers
                .iter()
                .any(|share| share.unclaimed.load(Relaxed) > 0)
        };
        let is_dismissed = || self.dismissed.load(Relaxed);
        while spin_until(|| has_work() || is_dismissed(), Some(PATIENCE)) && !is_dismissed() {
            self.work(worker);
        }
        self.workers[worker].speed.store(0, Relaxed);
        self.workers[worker].present.store(false, Release);
    }

    /// Does the worker's own share, then whatever is left of the others'.
    fn work(&self, worker: usize) {
        let to_leave = self.tasks_to_leave(worker);
        for owner in (worker..self.workers.len()).chain(0..worker) {
            let unclaimed = &self.workers[owner].unclaimed;
            let mut finished = 0;
            while (to_leave == 0 || self.unclaimed() > to_leave)
                && let Ok(left) =
                    unclaimed.fetch_update(Acquire, Relaxed, |left| left.checked_sub(1))
            {
                // SAFETY: the claim was of a task of the posted job, whose caller waits until that task is finished.
                // Only one thread at a time is this worker.
                unsafe {
                    let job = &*self.job.load(Relaxed);
                    (job.run)(job.context, self.share_start(job, owner + 1) - left, worker);
                }
                finished += 1;
            }
            // All at once, since this moves a cache line between cores.
            if finished > 0 {
                self.unfinished.fetch_sub(finished, Release);
            }
        }
    }
}

/// Returns false if patience ran out first.
fn spin_until(ready: impl Fn() -> bool, patience: Option<Duration>) -> bool {
    let mut since = None;
    loop {
        for _ in 0..SPINS_PER_YIELD {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        if patience
            .is_some_and(|patience| since.get_or_insert_with(Instant::now).elapsed() > patience)
        {
            return false;
        }
        std::thread::yield_now();
    }
}

unsafe extern "C" fn parallel_for(threads: *const RawThreads, job: *const RawJob) {
    // SAFETY: `threads` came from `Team::raw` for the run under way, and the plugin vouches for its job.
    unsafe { (*threads.cast::<Team>()).run(&*job) }
}

#[cfg(test)]
mod tests {
    use armnn_plugin_api::abi::Opaque;

    use super::*;

    #[test]
    fn threads_are_limited_by_the_cores() {
        let cores = std::thread::available_parallelism().unwrap().get();
        let threads = |asked| Pool::new(asked).unwrap().threads();
        assert_eq!(threads(2), 2);
        assert_eq!(threads(MAX_THREADS), MAX_THREADS.min(cores + 3));
    }

    #[test]
    fn every_task_of_every_job_runs_once() {
        run_jobs(None, 5000);
    }

    #[test]
    fn tasks_that_slow_workers_leave_still_run() {
        fn is_helper() -> bool {
            let thread = std::thread::current();
            thread.name().is_some_and(|name| name.starts_with("armnn-"))
        }
        static READINGS: AtomicU32 = AtomicU32::new(0);
        run_jobs(Some(|| if is_helper() { 1024 } else { 100 }), 200);
        run_jobs(Some(|| if is_helper() { 100 } else { 1024 }), 200);
        // Threads that keep moving between cores.
        run_jobs(Some(|| 100 << (READINGS.fetch_add(1, Relaxed) % 3)), 200);
    }

    fn run_jobs(speedometer: Option<fn() -> u32>, jobs: usize) {
        unsafe extern "C" fn count(context: *const Opaque, task: usize, worker: usize) {
            // SAFETY: the context is the array below.
            let counts = unsafe { &*context.cast::<[AtomicUsize; 9]>() };
            counts[task].fetch_add(usize::from(worker < 4), Relaxed);
        }
        let mut team = Pool::new(4).unwrap().team().unwrap();
        Arc::get_mut(&mut team.board).unwrap().speedometer = speedometer;
        for tasks in (0..=9).cycle().take(jobs) {
            let counts: [AtomicUsize; 9] = Default::default();
            team.run(&RawJob {
                tasks,
                context: (&raw const counts).cast(),
                run: count,
            });
            assert_eq!(
                counts.map(AtomicUsize::into_inner),
                std::array::from_fn(|task| usize::from(task < tasks))
            );
        }
    }
}
