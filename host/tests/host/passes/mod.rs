//! The effect of each pass, and the cases in which it must hold back.

mod convolutions;
mod layout;

use std::sync::{Arc, Mutex};

use armnn::graph::{Activation, GraphError};
use armnn::ops::BinaryFunction::{Add, Div, Max, Min, Mul};
use armnn::ops::{Bounds, Hybrid, PadMode, PoolFunction, Rounding, UnaryFunction, Window};
use armnn::{DataType, ElementType, Graph, GraphBuilder, Op, Quantization, TensorId, TensorInfo};

use crate::support::*;

const F32: ElementType = ElementType {
    data_type: DataType::F32,
    quantization: None,
};

/// A graph with one input of `[1, 6, 6, 4]`.
fn graph(
    element: ElementType,
    build: impl FnOnce(&mut GraphBuilder, TensorId) -> Result<Vec<TensorId>, GraphError>,
) -> Graph {
    let mut builder = GraphBuilder::new();
    let x = builder
        .input(TensorInfo::new(element, [1, 6, 6, 4]))
        .unwrap();
    let outputs = build(&mut builder, x).unwrap();
    builder.finish(outputs).unwrap()
}

/// Checks the operators that are left, and that the results have not changed.
#[track_caller]
fn becomes(
    expected: &str,
    element: ElementType,
    build: impl FnOnce(&mut GraphBuilder, TensorId) -> Result<Vec<TensorId>, GraphError>,
) {
    let graph = graph(element, build);
    let network = load(&graph, &on(&["CpuRef"]));
    assert_eq!(operators(&network).join(" "), expected);
    assert!(agree(&run(&network), &plain_result(&graph)));
}

fn pool(
    builder: &mut GraphBuilder,
    input: TensorId,
    function: PoolFunction,
    padding: usize,
) -> Result<Vec<TensorId>, GraphError> {
    let window = vec![
        Window {
            pad_before: padding,
            ..Window::new(2)
        };
        2
    ];
    Ok(vec![builder.add(
        Op::Pool {
            function,
            window,
            count_padding: false,
            ceil: false,
            clamp: Bounds::NONE,
        },
        [input],
    )?])
}

const AROUND: [[usize; 2]; 4] = [[0, 0], [1, 1], [1, 2], [0, 0]];

#[test]
fn max_and_min_become_one_clamp_on_either_side_and_in_stored_values() {
    for (element, low, high) in [(F32, -0.25, 0.5), (int8(0.1, 20), 20.0, 80.0)] {
        becomes("Clamp", element.clone(), |b, x| {
            let low = b.scalar(element.clone(), low)?;
            let high = b.scalar(element, high)?;
            let raised = b.binary(Max, low, x)?;
            Ok(vec![b.binary(Min, raised, high)?])
        });
    }
}

#[test]
fn a_clamp_joins_its_producer_unless_that_has_another_reader() {
    for (expected, count) in [("Conv", 1), ("Conv Clamp", 2)] {
        becomes(expected, F32, |b, x| {
            let y = conv(b, x, 3, 5);
            Ok([b.clamp(y, 0.0, 1.0)?, y][..count].to_vec())
        });
    }
}

#[test]
fn a_broadcast_goes_only_where_the_other_operand_has_the_whole_shape() {
    becomes("Reduce.Sum Binary.Add", F32, |b, x| {
        let row = b.reduce(armnn::ops::ReduceFunction::Sum, x, &[1, 2])?;
        let whole = b.broadcast(row, &[1, 6, 6, 4])?;
        Ok(vec![b.binary(Add, whole, x)?])
    });
    becomes("Broadcast Binary.Add Binary.Mul", F32, |b, x| {
        let whole = b.broadcast(x, &[2, 6, 6, 4])?;
        let row = weights(b, F32, &[4]);
        let sum = b.binary(Add, whole, row)?;
        Ok(vec![sum, b.binary(Mul, whole, sum)?])
    });
}

#[test]
fn constants_fold_with_every_scale_and_stay_whole_for_other_readers() {
    let scales = Quantization::PerAxis {
        axis: 1,
        scales: [0.1, 0.2, 0.3, 0.4].into(),
        zero_points: [1, 2, 3, 4].into(),
    };
    let per_axis = ElementType {
        data_type: DataType::U8,
        quantization: Some(scales),
    };
    becomes("Binary.Add Binary.Mul", F32, |b, x| {
        let stored = weights(b, per_axis, &[6, 4]);
        let real = b.add(Op::Dequantize, [stored])?;
        let moved = b.permute(real, &[1, 0])?;
        let moved = b.reshape(moved, &[6, 4])?;
        Ok(vec![
            b.binary(Add, x, real)?,
            b.binary(Mul, x, moved)?,
            stored,
        ])
    });
}

#[test]
fn equal_siblings_merge_and_dead_nodes_go() {
    becomes("Transpose Binary.Add", F32, |b, x| {
        let first = b.transpose(x, &[0, 2, 1, 3])?;
        let second = b.transpose(x, &[0, 2, 1, 3])?;
        let _ = b.unary(UnaryFunction::Exp, x)?;
        let other = b.reshape(first, &[1, 6, 6, 4])?;
        let sum = b.binary(Add, other, x)?;
        Ok(vec![sum, second])
    });
}

#[test]
fn conversions_cancel_only_where_nothing_was_lost() {
    let there_and_back = |between: ElementType| {
        move |b: &mut GraphBuilder, x| {
            let element = b.info(x).element.clone();
            let other = b.convert(x, &between)?;
            Ok(vec![b.convert(other, &element)?])
        }
    };
    becomes("", F32, there_and_back(DataType::F64.into()));
    becomes("", int8(0.3, 9), there_and_back(F32));
    becomes("Cast Cast", F32, there_and_back(DataType::F16.into()));
    becomes("Quantize Dequantize", F32, there_and_back(int8(0.3, 9)));
}

#[test]
fn functions_of_one_byte_become_one_table() {
    becomes("Table", int8(0.05, 0), |b, x| {
        let gate = b.activation(
            Activation::Unary(UnaryFunction::Sigmoid),
            x,
            &int8(1.0 / 256.0, -128),
        )?;
        let product = b.add_as(Op::binary(Mul), [x, gate], int8(0.03, -100))?;
        Ok(vec![b.activation(
            Activation::LeakyRelu { slope: 0.5 },
            product,
            &int8(0.02, -90),
        )?])
    });
}

#[test]
fn a_product_by_a_constant_takes_its_bias() {
    becomes("FullyConnected", F32, |b, x| {
        let matrix = weights(b, F32, &[4, 7]);
        let bias = weights(b, F32, &[7]);
        let product = b.add(
            Op::MatMul {
                transpose_a: false,
                transpose_b: false,
                rounding: armnn::ops::Rounding::Double,
            },
            [x, matrix],
        )?;
        Ok(vec![b.binary(Add, bias, product)?])
    });
}

#[test]
fn a_factor_reaches_the_weights_before_a_product_of_the_same_size() {
    becomes("Reshape Slice Conv Reshape MatMul", F32, |b, x| {
        let projected = conv(b, x, 1, 4);
        let queries = b.transpose(projected, &[1, 0, 2, 3])?;
        let keys = b.transpose(x, &[1, 0, 2, 3])?;
        let keys = b.narrow(keys, 2, 0, 4)?;
        let op = Op::MatMul {
            transpose_a: false,
            transpose_b: true,
            rounding: Rounding::Double,
        };
        let scores = b.add(op, [queries, keys])?;
        Ok(vec![b.binary_scalar(Mul, scores, 0.5)?])
    });
}

#[test]
fn a_factor_moves_before_a_product_if_it_shrinks_moderately() {
    for (expected, factor) in [
        ("Binary.Mul MatMul", 0.125),
        ("MatMul Binary.Mul", 8.0),
        ("MatMul Binary.Mul", 1e-20),
    ] {
        becomes(expected, F32, |b, x| {
            let op = Op::MatMul {
                transpose_a: false,
                transpose_b: true,
                rounding: armnn::ops::Rounding::Double,
            };
            let scores = b.add(op, [x, x])?;
            let factor = b.scalar(F32, factor)?;
            Ok(vec![b.binary(Mul, factor, scores)?])
        });
    }
}

#[test]
fn f16_is_only_used_when_asked_for_and_saturates() {
    let graph = graph(F32, |b, x| {
        let y = conv(b, x, 3, 5);
        let huge = b.scalar(F32, 1e6)?;
        let bent = b.unary(UnaryFunction::Tanh, y)?;
        Ok(vec![bent, b.binary(Add, x, huge)?])
    });
    let network = load(&graph, &on(&["CpuRef"]).reduce_to_f16(true));
    assert_eq!(
        operators(&network).join(" "),
        "Clamp Cast Conv Unary.Tanh Binary.Add Cast Cast"
    );
    let half = run(&network);
    let full = plain_result(&graph);
    let error = half[0]
        .view()
        .to_f64()
        .iter()
        .zip(full[0].view().to_f64())
        .fold(0f64, |most, (a, b)| most.max((a - b).abs()));
    assert!(error > 1e-5 && error < 1e-2);
    assert!(
        half[1]
            .as_slice::<f32>()
            .unwrap()
            .iter()
            .all(|&value| value == 65504.0)
    );
}

#[test]
fn rewrites_are_observed_and_can_be_cut_short() {
    let graph = graph(F32, |b, x| {
        let padded = b.pad(x, PadMode::Constant, &AROUND, None)?;
        let y = conv(b.name("filter"), padded, 3, 2);
        Ok(vec![b.name("relu").clamp(y, 0.0, 6.0)?])
    });
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    load(
        &graph,
        &on(&["CpuRef"]).observe_rewrites(move |rewrite| {
            log.lock().unwrap().push((rewrite.number, rewrite.pass))
        }),
    );
    assert_eq!(*seen.lock().unwrap(), [(1, "fold-pad"), (2, "fuse-clamp")]);
    for (options, expected) in [
        (on(&["CpuRef"]).max_rewrites(1), "Conv Clamp"),
        (on(&["CpuRef"]).pin("filter", "CpuRef"), "Pad Conv Clamp"),
    ] {
        assert_eq!(operators(&load(&graph, &options)).join(" "), expected);
    }
}

/// Attends from the 4 heads of `x` to two rows of itself as the past and all its rows as new, in 2 groups.
fn attend_to_copies(
    b: &mut GraphBuilder,
    x: TensorId,
    repeated_axis: usize,
    after: i32,
) -> Result<Vec<TensorId>, GraphError> {
    let query = b.reshape(x, &[1, 9, 4, 4])?;
    let new = b.reshape(x, &[1, 2, 18, 4])?;
    let past = b.narrow(new, 2, 0, 2)?;
    let joined = b.concat(&[past, new], 2)?;
    let single = b.unsqueeze(joined, repeated_axis)?;
    let repeated = b.broadcast(single, &[1, 2, 2, 20, 4])?;
    let heads = b.reshape(repeated, &[1, 4, 20, 4])?;
    let keys = b.transpose(heads, &[0, 2, 1, 3])?;
    let op = Op::Attention {
        scale: 0.5,
        softcap: 0.0,
        before: -1,
        after,
    };
    Ok(vec![b.add(op, [query, keys, keys])?])
}

#[test]
fn attention_reads_its_keys_where_they_lie() {
    becomes("Reshape Reshape Transpose Attention", F32, |b, x| {
        attend_to_copies(b, x, 2, -1)
    });
    // A window counts from the first key, so the keys stay joined.
    let joined = "Reshape Reshape Slice Concat Transpose Attention";
    becomes(joined, F32, |b, x| attend_to_copies(b, x, 2, 0));
    // Here the groups alternate.
    let copied = "Reshape Reshape Slice Concat Reshape Broadcast Reshape Transpose Attention";
    becomes(copied, F32, |b, x| attend_to_copies(b, x, 1, -1));
}
