//! The project's own backends, linked into a program behind the same ABI as their libraries.

use armnn_plugin_api::abi::EntryPoint;
use armnn_plugin_api::sdk::entry;

/// Every backend for this architecture, to give to `RuntimeBuilder::built_ins`.
pub fn backends() -> Vec<EntryPoint> {
    vec![entry::<armnn_reference::CpuRef>]
}
