//! What workloads need beyond a closure: scratch, and errors from their tasks.

use std::sync::{Mutex, PoisonError};

use armnn_plugin_api::sdk::{Call, Error, Result, Workload};

use super::Kernel;

/// A workload that is lent so many bytes of scratch.
pub(super) fn with_scratch(
    bytes: usize,
    run: impl Fn(Call<'_>) -> Result<()> + Send + Sync + 'static,
) -> Kernel {
    Box::new(WithScratch { bytes, run })
}

struct WithScratch<F> {
    bytes: usize,
    run: F,
}

impl<F: Workload> Workload for WithScratch<F> {
    fn scratch_bytes(&self) -> usize {
        self.bytes
    }

    fn run(&self, call: Call<'_>) -> Result<()> {
        self.run.run(call)
    }
}

/// The error of the earliest piece that failed, whichever thread met it first.
#[derive(Default)]
pub(super) struct FirstError(Mutex<Option<(usize, Error)>>);

impl FirstError {
    /// Notes the outcome of the piece that begins at `start`.
    pub(super) fn note(&self, start: usize, outcome: Result<()>) {
        if let Err(error) = outcome {
            let mut first = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            if first.as_ref().is_none_or(|(earlier, _)| start < *earlier) {
                *first = Some((start, error));
            }
        }
    }

    pub(super) fn into_result(self) -> Result<()> {
        let first = self.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        first.map_or(Ok(()), |(_, error)| Err(error))
    }
}
