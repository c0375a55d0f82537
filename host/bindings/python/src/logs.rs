//! Passes the library's logs to `logging`.
//!
//! They wait in a queue until the call has returned, since taking the GIL while the library holds a lock could deadlock.

use std::fmt::{self, Write};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::GILOnceCell;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::calls::lock;

struct Record {
    /// As `logging` numbers them.
    level: u8,
    message: String,
}

static QUEUE: Mutex<Vec<Record>> = Mutex::new(Vec::new());
/// Spares most calls the lock.
static HAS_RECORDS: AtomicBool = AtomicBool::new(false);

struct Enqueue;

impl<S: Subscriber> Layer<S> for Enqueue {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let level = match *event.metadata().level() {
            Level::ERROR => 40,
            Level::WARN => 30,
            Level::INFO => 20,
            _ => 10,
        };
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(message, "{value:?}"),
                name => write!(message, " {name}={value:?}"),
            };
        });
        let mut queue = lock(&QUEUE);
        queue.push(Record { level, message });
        HAS_RECORDS.store(true, Relaxed);
    }
}

/// Starts to collect logs. Each library in a process has its own `tracing`, so this affects no other.
pub(crate) fn collect(py: Python<'_>) -> PyResult<()> {
    logger(py)?;
    // It only fails if the module was initialised before.
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Enqueue));
    Ok(())
}

fn logger(py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
    static LOGGER: GILOnceCell<Py<PyAny>> = GILOnceCell::new();
    let get = || py.import("logging")?.call_method1("getLogger", ("armnn",));
    Ok(LOGGER
        .get_or_try_init(py, || get().map(Bound::unbind))?
        .bind(py))
}

pub(crate) fn flush(py: Python<'_>) -> PyResult<()> {
    if !HAS_RECORDS.load(Relaxed) {
        return Ok(());
    }
    let records = {
        let mut queue = lock(&QUEUE);
        HAS_RECORDS.store(false, Relaxed);
        std::mem::take(&mut *queue)
    };
    for Record { level, message } in records {
        logger(py)?.call_method1(intern!(py, "log"), (level, message))?;
    }
    Ok(())
}
