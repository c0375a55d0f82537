//! Functions of one element.

use armnn_plugin_api::ops::{Bounds, UnaryFunction};
use armnn_plugin_api::{DataType, NodeRef};

use super::activation::unary_fn;
use super::chunk_kernel::{ChunkKernel, each};
use super::{double, integer, with_type};
use crate::ops::target::Baseline;
use crate::simd::Simd;
use crate::simd::scalar::clamp;

pub(crate) fn unary<S: Simd>(
    simd: S,
    node: NodeRef<'_>,
    function: UnaryFunction,
) -> Option<ChunkKernel> {
    match (node.input(0).data_type(), function) {
        (DataType::F32, _) => {
            let apply = unary_fn(simd, function)?;
            let chunk = move |[input]: [&[u8]; 1], output: &mut [u8]| {
                output.copy_from_slice(input);
                apply(output, 0..1);
            };
            ChunkKernel::elementwise(4, chunk)
        }
        (DataType::Bool, UnaryFunction::Not) => each(simd, |x: u8| u8::from(x == 0)),
        (DataType::F64, _) => double::unary(function),
        (data_type, _) => integer::unary(simd, data_type, function),
    }
}

pub(crate) fn bound<S: Simd>(simd: S, node: NodeRef<'_>, bounds: Bounds) -> Option<ChunkKernel> {
    let data_type = node.input(0).data_type();
    macro_rules! on {
        ($target:expr, $types:tt) => {
            with_type!(data_type, T in $types => {
                let bounds = [bounds.min as T, bounds.max as T];
                each($target, move |x| clamp(x, bounds))
            })
        };
    }
    on!(simd, [f32, i8, u8, i16, i32, i64]).or_else(|| on!(Baseline, [f64, u16, u32, u64]))
}
