//! Where x86's thresholds differ from [`Tuning::COMMON`].

use armnn_cpu_engine::{DepthwiseTuning, GemmTuning, Tuning, WinogradTuning};

/// With and without VNNI.
pub(super) const AVX2: Tuning = Tuning {
    gemm: GemmTuning {
        // Its tiles read slowly enough for L2 to feed them, and gain more from fewer calls.
        band_bytes: 48 << 10,
        ..Tuning::COMMON.gemm
    },
    depthwise: DepthwiseTuning {
        // A slice is a half or a quarter of a cache line.
        segments_rows: true,
        ..Tuning::COMMON.depthwise
    },
    ..Tuning::COMMON
};

/// With and without VNNI.
pub(super) const AVX512: Tuning = Tuning {
    winograd: WinogradTuning {
        // More multiplies fit in the time that a byte takes to arrive.
        streamed_byte_cost: 3,
        ..Tuning::COMMON.winograd
    },
    depthwise: DepthwiseTuning {
        // The int8 slice has 64 channels, and the int16 one 32.
        int8_min_channels: 33,
        ..Tuning::COMMON.depthwise
    },
    ..Tuning::COMMON
};
