//! `armnn._native`, which the Python package in `armnn/` wraps. `armnn/_native.pyi` declares it.
//!
//! It knows inputs and outputs by position, and describes things as dicts. Names, defaults and documentation are the
//! package's business.
// A test program would have to link Python.
#![cfg(not(test))]

mod arrays;
mod bound;
mod calls;
mod cancel;
mod errors;
mod fork;
mod interrupt;
mod logs;
mod model;
mod network;
mod runtime;
mod session;

use pyo3::prelude::*;

#[pymodule(name = "_native")]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    logs::collect(module.py())?;
    interrupt::note_main_thread(module.py())?;
    fork::register(module)?;
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<bound::BoundRun>()?;
    module.add_class::<cancel::Canceller>()?;
    module.add_class::<model::Model>()?;
    module.add_class::<network::Network>()?;
    module.add_class::<runtime::DelegateOptions>()?;
    module.add_class::<session::Session>()?;
    module.add_function(wrap_pyfunction!(runtime::backends, module)?)
}
