//! Activations and other elementwise functions that CpuAcc fuses into the convolution before them.

use armnn::ops::BinaryFunction::{Add, Mul, Prelu};
use armnn::ops::UnaryFunction::{Gelu, GeluTanh, HardSwish, Sigmoid, Softplus};
use armnn::{DataType, GraphBuilder, Tensor, TensorId, TensorInfo};

use crate::harness::{check, check_sample, graph_of};
use crate::layers::{depthwise, padded, upsampling_conv};
use crate::support::{conv, weights};

/// A chain of activations, a scale, an offset and a clamp. Its constants have these dimensions.
fn activations(b: &mut GraphBuilder, x: TensorId, dims: &[usize]) -> TensorId {
    let factors = weights(b, DataType::F32, dims);
    let terms = weights(b, DataType::F32, &[&[1], dims].concat());
    let y = b.unary(HardSwish, x).unwrap();
    let y = b.binary(Mul, factors, y).unwrap();
    let y = b.binary(Prelu, y, terms).unwrap();
    let y = b.binary(Add, y, terms).unwrap();
    let y = b.unary(Gelu, y).unwrap();
    b.clamp(y, -0.1, 2.0).unwrap()
}

#[test]
fn a_chain_fuses_into_a_convolution_and_into_the_depthwise_one_after_it() {
    let input = TensorInfo::new(DataType::F32, [2, 13, 21, 6]);
    for (filters, constants) in [(3, 3), (40, 1), (70, 70), (300, 300)] {
        let plans = check_sample(&input, &format!("{filters} filters"), |b, x| {
            let y = conv(b, x, 1, filters);
            let y = activations(b, y, &[constants]);
            let y = depthwise(b, y, padded(3));
            activations(b, y, &[constants])
        });
        for plan in plans {
            let is_fused = plan.kernels.iter().all(|kernel| kernel.contains("Conv"));
            assert!(is_fused, "{plan:?}");
        }
    }
}

#[test]
fn constants_that_vary_along_the_width_are_not_fused() {
    let input = TensorInfo::new(DataType::F32, [1, 5, 7, 4]);
    let plans = check_sample(&input, "a constant for each column", |b, x| {
        let y = conv(b, x, 1, 7);
        activations(b, y, &[7, 1])
    });
    assert!(plans.iter().all(|plan| plan.has("Mul")), "{plans:?}");
}

#[test]
fn a_residual_after_an_activation_is_not_added_before_it() {
    let input = TensorInfo::new(DataType::F32, [1, 5, 7, 20]);
    check_sample(&input, "a residual after a sigmoid", |b, x| {
        let y = conv(b, x, 1, 20);
        let y = b.unary(Sigmoid, y).unwrap();
        b.binary(Add, y, x).unwrap()
    });
}

#[test]
fn each_output_of_a_strided_transposed_convolution_is_activated_once() {
    let input = TensorInfo::new(DataType::F32, [2, 30, 21, 24]);
    for filters in [1, 5, 64] {
        check_sample(&input, &format!("{filters} filters"), |b, x| {
            let y = upsampling_conv(b, x, 2, filters);
            activations(b, y, &[filters])
        });
    }
}

#[test]
fn gelu_sigmoid_and_swish_are_accurate_at_every_magnitude() {
    let magnitudes = (0..f32::INFINITY.to_bits())
        .step_by(400_009)
        .map(f32::from_bits)
        .chain([f32::INFINITY, f32::NAN]);
    let values: Vec<f32> = magnitudes.flat_map(|x| [x, -x]).collect();
    let inputs = [Tensor::from_slice([1, values.len(), 1, 1], &values).unwrap()];
    for (function, is_swish) in [
        (Gelu, false),
        (GeluTanh, false),
        (Sigmoid, false),
        (Sigmoid, true),
    ] {
        let graph = graph_of(inputs[0].info(), |b, x| {
            let x = conv(b, x, 1, 1);
            let mut y = b.unary(function, x).unwrap();
            if is_swish {
                y = b.binary(Mul, x, y).unwrap();
            }
            // The tolerance grows with the greatest output, which would otherwise excuse any error.
            b.clamp(y, -1.0, 1.0).unwrap()
        });
        check(&graph, &inputs, &format!("{function:?}, swish: {is_swish}"));
    }
}

#[test]
fn activations_are_accurate_where_every_result_is_tiny() {
    // The last results of each range are subnormal.
    for (function, is_swish, tail) in [
        (Gelu, false, 4.0..13.6),
        (GeluTanh, false, 4.0..10.2),
        (Sigmoid, false, 10.0..94.0),
        (Sigmoid, true, 10.0..94.0),
        (Softplus, false, 10.0..94.0),
    ] {
        for step in 0..=12 {
            let nearest = tail.start + (tail.end - tail.start) * step as f32 / 12.0;
            let values: Vec<_> = (0..400).map(|own| -nearest - own as f32 / 8.0).collect();
            let inputs = [Tensor::from_slice([1, values.len(), 1, 1], &values).unwrap()];
            let graph = graph_of(inputs[0].info(), |b, x| {
                match b.unary(function, x).unwrap() {
                    y if is_swish => b.binary(Mul, x, y).unwrap(),
                    y => y,
                }
            });
            let name = format!("{function:?} from -{nearest}, swish: {is_swish}");
            check(&graph, &inputs, &name);
        }
    }
}
