//! The mock backend as a plugin library.

armnn_plugin_api::export_backend!(armnn_mock::Mock);
