//! Windows over few channels or computed weights, and operands with one value for each plane.

use armnn::DataType::*;
use armnn::ops::{
    BinaryFunction, Bounds, Hybrid, PoolFunction, ReduceFunction, ResizeMethod, Rounding, Window,
};
use armnn::{ElementType, GraphBuilder, Op, Shape, TensorInfo};

use crate::harness::check;
use crate::layers::{dilated, padded, strided, uint8};
use crate::support::{int8, sample};

#[test]
fn pools_and_resizes_take_any_number_of_channels() {
    let elements = [
        F32.into(),
        int8(0.1, 3),
        uint8(0.1, 9),
        ElementType::quantized(I16, 0.1, 0),
    ];
    for (element, channels) in elements
        .iter()
        .flat_map(|own| [1, 3, 9, 20].map(|count| (own, count)))
    {
        let info = TensorInfo::new(element.clone(), [2, 9, 150 / channels + 9, channels]);
        let mut b = GraphBuilder::new();
        let x = b.input(info.clone()).unwrap();
        let mut outputs = Vec::new();
        for window in [
            padded(3),
            padded(7),
            strided(padded(3), 2),
            strided(dilated(Window::new(2), 3), 3),
        ] {
            for function in [PoolFunction::Max, PoolFunction::Average] {
                let op = Op::Pool {
                    function,
                    window: vec![window; 2],
                    count_padding: false,
                    ceil: true,
                    clamp: Bounds::NONE,
                };
                outputs.push(b.add(op, [x]).unwrap());
            }
        }
        for (height, width, half_pixel) in [(4, 11, true), (31, 70, true), (20, 5, false)] {
            let op = Op::Resize {
                method: ResizeMethod::Bilinear,
                height,
                width,
                align_corners: !half_pixel,
                half_pixel,
            };
            outputs.push(b.add(op, [x]).unwrap());
        }
        check(
            &b.finish(outputs).unwrap(),
            &[sample(&info, 0)],
            &info.to_string(),
        );
    }
}

/// Checks a convolution whose weights and bias are inputs too.
fn check_computed(op: Op, input: &[usize], weights: &[usize], filters: usize) {
    let infos =
        [input, weights, &[filters]].map(|dims| TensorInfo::new(F32, Shape::new(dims).unwrap()));
    let mut b = GraphBuilder::new();
    let operands = infos.clone().map(|info| b.input(info).unwrap());
    let y = b.add(op.clone(), operands).unwrap();
    let inputs = [0, 1, 2].map(|port| sample(&infos[port], port));
    check(
        &b.finish([y]).unwrap(),
        &inputs,
        &format!("{op:?} of {input:?}"),
    );
}

#[test]
fn convolutions_take_computed_weights_and_biases() {
    let (rounding, hybrid, clamp) = (
        Rounding::Double,
        Hybrid::Off,
        Bounds {
            min: -1.5,
            max: 2.0,
        },
    );
    let sizes: [&[usize]; 3] = [&[7, 45], &[130, 1], &[4, 5, 9]];
    for (size, channels) in sizes.into_iter().flat_map(|size| [(size, 3), (size, 70)]) {
        for along in [
            padded(3),
            strided(dilated(padded(3), 2), 2),
            strided(Window::new(2), 3),
        ] {
            let window: Vec<_> = size
                .iter()
                .map(|&cells| if cells > 1 { along } else { Window::new(1) })
                .collect();
            let taps: Vec<_> = window.iter().map(|axis| axis.size).collect();
            let input = [&[2], size, &[channels]].concat();
            let weights = |filters, depth| [&[filters], &taps[..], &[depth]].concat();
            if size.len() == 2 {
                let op = Op::DepthwiseConv {
                    window: window.clone(),
                    rounding,
                    hybrid,
                    clamp,
                };
                check_computed(op, &input, &weights(1, channels), channels);
                let op = Op::Conv {
                    window: window.clone(),
                    groups: 1,
                    rounding,
                    hybrid,
                    clamp,
                };
                check_computed(op, &input, &weights(5, channels), 5);
            } else {
                let op = Op::Conv {
                    window: window.clone(),
                    groups: channels,
                    rounding,
                    hybrid,
                    clamp,
                };
                check_computed(op, &input, &weights(channels, 1), channels);
            }
            for (groups, filters) in [(channels, channels), (1, 5)] {
                let op = Op::TransposeConv {
                    window: window
                        .iter()
                        .map(|&axis| Window {
                            pad_after: 0,
                            ..axis
                        })
                        .collect(),
                    size: size
                        .iter()
                        .zip(&window)
                        .map(|(cells, axis)| cells * axis.stride)
                        .collect(),
                    groups,
                    rounding,
                    hybrid,
                    clamp,
                };
                check_computed(op, &input, &weights(filters, channels / groups), filters);
            }
        }
    }
}

#[test]
fn a_statistic_is_applied_to_its_own_plane() {
    let info = TensorInfo::new(F32, [3, 5, 7, 333]);
    let mut b = GraphBuilder::new();
    let x = b.input(info.clone()).unwrap();
    let mut outputs = Vec::new();
    for axes in [&[3][..], &[2, 3], &[0, 2, 3], &[1, 3], &[0, 3]] {
        let greatest = b.reduce(ReduceFunction::Max, x, axes).unwrap();
        let mean = b.reduce(ReduceFunction::Mean, x, axes).unwrap();
        let centred = b.binary(BinaryFunction::Sub, x, mean).unwrap();
        outputs.push(b.binary(BinaryFunction::Div, centred, greatest).unwrap());
    }
    check(&b.finish(outputs).unwrap(), &[sample(&info, 0)], "planes");
}

#[test]
fn local_responses_span_blocks_and_survive_extreme_values() {
    for (channels, beta) in [(1, 0.75), (5, 0.75), (70, 0.6), (1100, 0.75)] {
        let mut input = sample(&TensorInfo::new(F32, [9000 / channels, channels]), 0);
        let values = input.as_mut_slice::<f32>().unwrap();
        (values[3], values[2000], values[4000]) = (1e30, f32::NAN, f32::INFINITY);
        let mut b = GraphBuilder::new();
        let x = b.input(input.info().clone()).unwrap();
        let op = Op::LocalResponseNorm {
            before: vec![0, 2],
            after: vec![0, 3],
            bias: 0.5,
            alpha: 0.3,
            beta,
        };
        let y = b.add(op, [x]).unwrap();
        check(
            &b.finish([y]).unwrap(),
            &[input],
            &format!("{channels} channels"),
        );
    }
}
