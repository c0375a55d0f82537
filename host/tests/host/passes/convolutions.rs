//! What folds into convolutions and pools.

use super::*;

#[test]
fn only_padding_that_a_convolution_would_add_itself_folds() {
    let cases = [
        ("Conv", PadMode::Constant, None),
        ("Conv", PadMode::Constant, Some(7.0)),
        ("Pad Conv", PadMode::Constant, Some(0.0)),
        ("Pad Conv", PadMode::Reflect, None),
    ];
    for (expected, mode, value) in cases {
        becomes(expected, int8(0.1, 7), |b, x| {
            let value = value
                .map(|value| b.scalar(int8(0.1, 7), value))
                .transpose()?;
            let padded = b.pad(x, mode, &AROUND, value)?;
            Ok(vec![conv(b, padded, 3, 2)])
        });
    }
    becomes("Pad Conv", F32, |b, x| {
        let padded = b.pad(
            x,
            PadMode::Constant,
            &[[0, 0], [1, 1], [1, 1], [0, 1]],
            None,
        )?;
        Ok(vec![conv(b, padded, 3, 2)])
    });
}

#[test]
fn padding_folds_into_a_pool_only_where_it_counts_the_same() {
    use PoolFunction::{Average, Max};
    let cases = [
        ("Pool.Average", Average, 5.0, 0),
        ("Pad Pool.Average", Average, 5.0, 1),
        ("Pad Pool.Max", Max, 5.0, 0),
        ("Pool.Max", Max, -128.0, 0),
    ];
    for (expected, function, value, own_padding) in cases {
        becomes(expected, int8(0.1, 5), |b, x| {
            let value = b.scalar(int8(0.1, 5), value)?;
            let padding = if function == Max {
                [[0, 0], [1, 1], [1, 1], [0, 0]]
            } else {
                AROUND
            };
            let padded = b.pad(x, PadMode::Constant, &padding, Some(value))?;
            pool(b, padded, function, own_padding)
        });
    }
}

#[test]
fn padding_folds_into_a_max_pool_if_no_input_is_below_it() {
    let folded = "Conv Pool.Max";
    let kept = "Conv Pad Pool.Max";
    // With two rows of padding, the first windows have nothing else.
    for (expected, min, rows) in [
        (folded, 0.0, 1),
        (folded, 0.5, 1),
        (kept, -0.5, 1),
        (kept, 0.5, 2),
    ] {
        becomes(expected, F32, |b, x| {
            let y = conv(b, x, 1, 3);
            let y = b.add(
                Op::Clamp {
                    bounds: Bounds {
                        min,
                        ..Bounds::NONE
                    },
                },
                [y],
            )?;
            let padded = b.pad(
                y,
                PadMode::Constant,
                &[[0, 0], [rows, 1], [1, 1], [0, 0]],
                None,
            )?;
            pool(b, padded, PoolFunction::Max, 0)
        });
    }
}

#[test]
fn batch_normalization_folds_into_a_float_convolution_alone() {
    let normalized = |b: &mut GraphBuilder, x| {
        let y = conv(b, x, 3, 5);
        let row = weights(b, F32, &[5]);
        let variance = b.values([5], &[0.5f32, 1.0, 2.0, 3.0, 4.0])?;
        Ok(vec![b.in_f32(y, &F32, |b, y| {
            b.batch_norm(y, [row, variance, row, row], 1e-4)
        })?])
    };
    becomes("Conv", F32, normalized);
    becomes(
        "Conv Dequantize Binary.Mul Binary.Add",
        int8(0.1, 0),
        normalized,
    );
}

#[test]
fn a_depthwise_convolution_of_single_pixels_is_a_scale_and_an_offset() {
    let depthwise = |window: Window, filters: usize| {
        move |b: &mut GraphBuilder, x| {
            let y = conv(b, x, 3, 4);
            let factors = weights(b, F32, &[1, 1, 1, filters]);
            let terms = weights(b, F32, &[filters]);
            let clamp = Bounds { min: 0.0, max: 1.0 };
            let op = Op::DepthwiseConv {
                window: vec![window; 2],
                rounding: Rounding::Double,
                hybrid: Hybrid::Off,
                clamp,
            };
            Ok(vec![b.add(op, [y, factors, terms])?])
        }
    };
    becomes("Conv", F32, depthwise(Window::new(1), 4));
    becomes("Conv DepthwiseConv", F32, depthwise(Window::new(1), 8));
    becomes(
        "Conv DepthwiseConv",
        F32,
        depthwise(
            Window {
                pad_after: 1,
                ..Window::new(1)
            },
            4,
        ),
    );
}

/// A convolution with four filters, which is depthwise if it has no groups. `seed` sets its weights apart from others'.
fn branch(
    b: &mut GraphBuilder,
    x: TensorId,
    window: Window,
    groups: Option<usize>,
    seed: usize,
) -> TensorId {
    let rounding = Rounding::Double;
    let hybrid = Hybrid::Off;
    let clamp = Bounds::NONE;
    let size = window.size;
    let (op, shape) = match (groups, vec![window; 2]) {
        (Some(groups), window) => (
            Op::Conv {
                window,
                groups,
                rounding,
                hybrid,
                clamp,
            },
            [4, size, size, 4 / groups],
        ),
        (None, window) => (
            Op::DepthwiseConv {
                window,
                rounding,
                hybrid,
                clamp,
            },
            [1, size, size, 4],
        ),
    };
    let values = |count: usize| {
        (0..count)
            .map(|index| ((index * 7 + seed * 3) % 11) as f32 / 8.0 - 0.6)
            .collect::<Vec<_>>()
    };
    let filters = b.values(shape, &values(shape.iter().product()));
    let bias = b.values([4], &values(4));
    b.add(op, [x, filters.unwrap(), bias.unwrap()]).unwrap()
}

fn centred(size: usize, stride: usize, dilation: usize) -> Window {
    Window {
        size,
        stride,
        dilation,
        pad_before: size / 2 * dilation,
        pad_after: size / 2 * dilation,
    }
}

#[test]
fn linear_branches_of_one_image_become_one_convolution() {
    for (groups, expected) in [
        (Some(1), "Clamp Conv"),
        (Some(2), "Clamp Conv"),
        (None, "Clamp DepthwiseConv"),
    ] {
        for (stride, dilation) in [(1, 1), (1, 2), (2, 1)] {
            becomes(expected, F32, |b, x| {
                let x = b.clamp(x, -6.0, 6.0)?;
                let mut sum = branch(b, x, centred(1, stride, 1), groups, 0);
                if stride == 1 {
                    let factors = weights(b, F32, &[4]);
                    let terms = weights(b, F32, &[1, 1, 1, 4]);
                    let scaled = b.binary(Mul, factors, x)?;
                    let normalized = b.binary(Add, scaled, terms)?;
                    sum = b.binary(Add, normalized, sum)?;
                }
                for (seed, size) in [(1, 3), (2, 5), (3, 3)] {
                    let next = branch(b, x, centred(size, stride, dilation), groups, seed);
                    sum = b.binary(Add, sum, next)?;
                }
                Ok(vec![b.clamp(sum, -0.5, 2.0)?])
            });
        }
    }
}

#[test]
fn branches_of_an_unbounded_image_merge_only_with_fast_math() {
    let graph = graph(F32, |b, x| {
        let filtered = branch(b, x, centred(3, 1, 1), Some(1), 0);
        Ok(vec![b.binary(Add, filtered, x)?])
    });
    for (fast_math, expected) in [(false, "Conv Binary.Add"), (true, "Conv")] {
        let runtime = builder().fast_math(fast_math).build().unwrap();
        let network = runtime
            .load_with(&graph.clone().into(), &on(&["CpuRef"]))
            .unwrap();
        assert_eq!(operators(&network).join(" "), expected);
        assert!(agree(&run(&network), &plain_result(&graph)));
    }
}

#[test]
fn branches_stay_apart_unless_one_window_has_the_taps_of_both() {
    let shifted = Window {
        pad_before: 2,
        ..Window::new(3)
    };
    for (window, groups) in [(centred(3, 1, 2), 1), (shifted, 1), (centred(3, 1, 1), 2)] {
        becomes("Clamp Conv Conv Binary.Add", F32, |b, x| {
            let x = b.clamp(x, -6.0, 6.0)?;
            let first = branch(b, x, centred(3, 1, 1), Some(1), 0);
            let second = branch(b, x, window, Some(groups), 1);
            Ok(vec![b.binary(Add, first, second)?])
        });
    }
    becomes("Clamp Conv Binary.Add", F32, |b, x| {
        let x = b.clamp(x, -6.0, 6.0)?;
        let y = branch(b, x, centred(3, 1, 1), Some(1), 0);
        let rectified = b.clamp(y, 0.0, 1.0)?;
        Ok(vec![b.binary(Add, x, rectified)?])
    });
    becomes("Clamp Conv Conv Binary.Add", F32, |b, x| {
        let x = b.clamp(x, -6.0, 6.0)?;
        let y = branch(b, x, centred(3, 1, 1), Some(1), 0);
        let deeper = branch(b, y, centred(3, 1, 1), Some(1), 1);
        Ok(vec![b.binary(Add, x, deeper)?])
    });
}
