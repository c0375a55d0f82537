//! GpuAcc as a plugin library.
#![allow(non_snake_case, reason = "the crate's name is the library's")]

armnn_plugin_api::export_backend!(armnn_opencl::GpuAcc);
