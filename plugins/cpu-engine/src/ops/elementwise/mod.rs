//! Operators that compute each element alone, and the chains that run them.
//!
//! To add a function of one float, give it an arm in [`activation::unary_fn`]. It then runs alone,
//! in chains, and fused into convolutions. Other types go in [`integer`] and [`double`].

mod activation;
mod binary;
mod chain;
mod chunk_kernel;
mod convert;
mod double;
mod idioms;
mod integer;
mod linear_sum;
mod per_axis;
mod quantized;
mod unary;

pub(super) use activation::{InPlaceFn, activation_fn, compose};
pub(super) use binary::{binary, compare, select};
pub(super) use chain::{ChainRunner, lower_chain};
pub(super) use chunk_kernel::ChunkKernel;
pub(super) use convert::{cast, dequantize, quantize, requantize, table};
pub(super) use per_axis::{dequantize_per_axis, quantize_per_axis};
pub(super) use unary::{bound, unary};

/// Expands to `$body` with `$name` standing for the Rust type of a data type among those listed,
/// and else to `None`.
macro_rules! with_type {
    ($data_type:expr, $name:ident in integers => $body:expr) => {
        with_type!($data_type, $name in [i8, u8, i16, u16, i32, u32, i64, u64] => $body)
    };
    ($data_type:expr, $name:ident in numbers => $body:expr) => {
        with_type!($data_type, $name in [i8, u8, i16, u16, i32, u32, i64, u64, f32, f64] => $body)
    };
    ($data_type:expr, $name:ident in [$($type:ty),+] => $body:expr) => {
        match $data_type {
            $(<$type as armnn_plugin_api::Element>::DATA_TYPE => {
                type $name = $type;
                $body
            })+
            _ => None,
        }
    };
}
pub(super) use with_type;
