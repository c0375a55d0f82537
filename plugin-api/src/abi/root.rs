//! The `abi_stable` root module through which Rust plugins export their table, which adds a check of every layout.
// The derive makes public items without documentation, and names one of them with an underscore.
#![allow(missing_docs, non_camel_case_types)]

use abi_stable::sabi_types::VersionStrings;
use abi_stable::{StableAbi, declare_root_module_statics, library};

use super::RawPlugin;

#[derive(StableAbi)]
#[repr(C)]
#[sabi(kind(Prefix(prefix_ref = RootModuleRef)), missing_field(option))]
pub struct RootModule {
    #[sabi(last_prefix_field)]
    pub entry: extern "C" fn() -> *const RawPlugin,
}

impl library::RootModule for RootModuleRef {
    declare_root_module_statics! {RootModuleRef}
    const BASE_NAME: &'static str = "armnn_plugin";
    const NAME: &'static str = "armnn_plugin";
    const VERSION_STRINGS: VersionStrings = VersionStrings::new("1.0.0");
}
