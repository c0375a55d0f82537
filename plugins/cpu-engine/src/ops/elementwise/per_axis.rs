//! Quantization with a scale and a zero point for each cell of one axis.

use armnn_plugin_api::ops::Ties;
use armnn_plugin_api::sdk::Call;
use armnn_plugin_api::{DataType, Element, NodeRef, TensorInfo};

use super::with_type;
use crate::ops::Kernel;
use crate::parallel::for_each_piece;
use crate::simd::Simd;
use crate::simd::scalar::{round_away, to_integer};

/// Shorter runs of elements that share a scale get a copy of it for each element.
const MIN_RUN: usize = 32;

pub(crate) fn quantize_per_axis<S: Simd>(simd: S, node: NodeRef<'_>, ties: Ties) -> Option<Kernel> {
    let output = node.output(0);
    let is_known = matches!(ties, Ties::Away | Ties::Even);
    (is_known && node.input(0).data_type() == DataType::F32).then_some(())?;
    with_type!(output.data_type(), T in [i8, u8, i16] => convert(simd, output, move |x: f32, scale, zero| {
        let steps = x / scale;
        let rounded = if ties == Ties::Away { round_away(steps) } else { steps.round_ties_even() };
        let bounds = [(i32::from(T::MIN) - zero) as f32, (i32::from(T::MAX) - zero) as f32];
        (to_integer(rounded, bounds) + zero) as T
    }))
}

pub(crate) fn dequantize_per_axis<S: Simd>(simd: S, node: NodeRef<'_>) -> Option<Kernel> {
    let input = node.input(0);
    (node.output(0).data_type() == DataType::F32).then_some(())?;
    with_type!(input.data_type(), T in [i8, u8, i16] => {
        convert(simd, input, |x: T, scale, zero| (i32::from(x) - zero) as f32 * scale)
    })
}

/// `function` takes a value, with its scale and zero point in the `quantized` tensor.
fn convert<S: Simd, T: Element, U: Element>(
    simd: S,
    quantized: &TensorInfo,
    function: impl Fn(T, f32, i32) -> U + Copy + Send + Sync + 'static,
) -> Option<Kernel> {
    let mapping = quantized.quantization()?;
    let [_, size, inner] = quantized.shape.around(mapping.axis()?);
    let is_listed = inner < MIN_RUN;
    let (run, copies) = if is_listed {
        (size * inner, inner)
    } else {
        (inner, 1)
    };
    let entries = (0..size * copies).map(|entry| mapping.at(entry / copies));
    let (scales, zeros): (Vec<f32>, Vec<i32>) = entries.unzip();
    Some(Box::new(move |mut call: Call<'_>| {
        let input = call.inputs.get::<T>(0);
        let convert_runs = |start: usize, piece: &mut [U]| {
            let runs = piece.chunks_exact_mut(run).zip(input[start..].chunks(run));
            simd.vectorize(
                #[inline(always)]
                || {
                    // A copy, which can stay in registers.
                    let function = { function };
                    for (number, (output, input)) in (start / run..).zip(runs) {
                        let pairs = output.iter_mut().zip(input);
                        if is_listed {
                            for (((to, &x), &scale), &zero) in pairs.zip(&scales).zip(&zeros) {
                                *to = function(x, scale, zero);
                            }
                        } else {
                            let (scale, zero) = (scales[number % size], zeros[number % size]);
                            for (to, &x) in pairs {
                                *to = function(x, scale, zero);
                            }
                        }
                    }
                },
            );
        };
        for_each_piece(call.threads, call.outputs.get(0), run, 1, &convert_runs);
        Ok(())
    }))
}
