//! Gathers, scatters, sampling and selection, at sizes that the threads share.

use armnn::DataType::*;
use armnn::ops::{Extreme, Interpolation, PadMode, ScatterFunction};
use armnn::{GraphBuilder, Op, Tensor, TensorInfo};

use crate::harness::{check, load_on_cpu_acc};
use crate::support::{builder, sample};

/// Rows of coordinates along axes of these sizes. Some repeat, and some count from the end.
fn addresses(rows: usize, sizes: &[usize]) -> Tensor {
    let index = |at: usize| {
        let size = sizes[at % sizes.len()];
        (at * at / 3 % (2 * size)) as i64 - size as i64
    };
    let indices: Vec<_> = (0..rows * sizes.len()).map(index).collect();
    Tensor::from_slice([rows, sizes.len()], &indices).unwrap()
}

#[test]
fn repeated_places_are_updated_in_order() {
    let shape = [37, 11, 5, 41];
    for (data_type, depth, rows) in [
        (F32, 1, 50),
        (F32, 2, 700),
        (I32, 3, 900),
        (F32, 4, 20_000),
        (I64, 4, 300),
    ] {
        let input = sample(&TensorInfo::new(data_type, shape), 0);
        let indices = addresses(rows, &shape[..depth]);
        let mut b = GraphBuilder::new();
        let [x, computed] = [&input, &indices].map(|own| b.input(own.info().clone()).unwrap());
        let constant = b
            .values([rows, depth], indices.as_slice::<i64>().unwrap())
            .unwrap();
        let taken = b
            .add(Op::GatherNd { batch_dims: 0 }, [x, computed])
            .unwrap();
        let updates = b.reverse(taken, &[0]).unwrap();
        let mut outputs = vec![taken];
        for &function in ScatterFunction::ALL {
            for places in [computed, constant] {
                outputs.push(
                    b.add(Op::ScatterNd { function }, [x, places, updates])
                        .unwrap(),
                );
            }
        }
        check(
            &b.finish(outputs).unwrap(),
            &[input, indices],
            &format!("{data_type}, depth {depth}"),
        );
    }
}

#[test]
fn a_gather_is_cut_anywhere_and_names_its_first_bad_index() {
    let input = sample(&TensorInfo::new(F32, [7, 50, 3]), 0);
    let mut indices = addresses(7 * 401, &[50]);
    let mut b = GraphBuilder::new();
    let [x, places] = [&input, &indices].map(|own| b.input(own.info().clone()).unwrap());
    let places = b.reshape(places, &[7, 401]).unwrap();
    let outputs = [0, 1].map(|batch_dims| {
        b.add(
            Op::Gather {
                axis: 1,
                batch_dims,
            },
            [x, places],
        )
        .unwrap()
    });
    let graph = b.finish(outputs).unwrap();
    check(&graph, &[input.clone(), indices.clone()], "rows");

    let values = indices.as_mut_slice::<i64>().unwrap();
    (values[100], values[2800]) = (-51, 77);
    let network = load_on_cpu_acc(builder().threads(3), &graph);
    let error = network
        .run(&[input.view(), indices.view()])
        .unwrap_err()
        .to_string();
    assert!(error.contains("index -51"), "{error}");
}

#[test]
fn a_sample_reads_only_its_own_cells() {
    for (dims, axes) in [
        (vec![2, 9, 1], 1),
        (vec![2, 7, 9, 3], 2),
        (vec![2, 7, 1, 21], 2),
        (vec![2, 3, 4, 5, 2], 3),
    ] {
        let mut image = sample(&TensorInfo::new(F32, armnn::Shape::new(&dims).unwrap()), 0);
        image.as_mut_slice::<f32>().unwrap()[0] = f32::NAN;
        let mut places = sample(&TensorInfo::new(F32, [2, 333, axes]), 1);
        let values = places.as_mut_slice::<f32>().unwrap();
        values
            .iter_mut()
            .for_each(|place| *place = 8.0 * *place + 3.0);
        for (point, odd) in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 4e6, -1e6]
            .into_iter()
            .enumerate()
        {
            values[point * 40] = odd;
        }
        let mut b = GraphBuilder::new();
        let operands = [&image, &places].map(|own| b.input(own.info().clone()).unwrap());
        let mut outputs = Vec::new();
        for &method in Interpolation::ALL {
            for padding in [
                PadMode::Constant,
                PadMode::Edge,
                PadMode::Reflect,
                PadMode::Symmetric,
            ] {
                outputs.push(b.add(Op::Sample { method, padding }, operands).unwrap());
            }
        }
        check(
            &b.finish(outputs).unwrap(),
            &[image, places],
            &format!("{dims:?}"),
        );
    }
}

#[test]
fn of_equal_extremes_the_first_is_selected() {
    for (rows, len) in [(300, 5), (41, 16), (41, 21), (70, 256), (3, 3000)] {
        let mut input = sample(&TensorInfo::new(F32, [rows, len]), 0);
        let values = input.as_mut_slice::<f32>().unwrap();
        values.iter_mut().for_each(|x| *x = (*x * 9.0).round());
        values[..len].fill(f32::NEG_INFINITY);
        (values[len], values[3 * len - 2]) = (f32::NAN, f32::NAN);
        let mut b = GraphBuilder::new();
        let floats = b.input(input.info().clone()).unwrap();
        let mut outputs = Vec::new();
        for data_type in [F32, F64, I16, I32, I64] {
            let x = b.cast(floats, data_type).unwrap();
            for function in [Extreme::Max, Extreme::Min] {
                for k in [1, 5, len.min(16), len] {
                    outputs.push(b.add_node(Op::TopK { function, k }, [x], &[]).unwrap()[1]);
                }
                for axis in [0, 1] {
                    outputs.push(
                        b.add_as(Op::ArgReduce { function, axis }, [x], I64)
                            .unwrap(),
                    );
                }
            }
        }
        check(
            &b.finish(outputs).unwrap(),
            &[input],
            &format!("{rows} rows of {len}"),
        );
    }
}

#[test]
fn constant_indices_are_taken_from_near_and_far() {
    let input = sample(&TensorInfo::new(F32, [90, 203]), 0);
    let mut b = GraphBuilder::new();
    let x = b.input(input.info().clone()).unwrap();
    let outputs = [(1, 3), (5, 2), (7, 1), (-3, 2), (50, 1)].map(|(rise, run)| {
        let cells: Vec<i32> = (0..611).map(|at| at * rise / run % 203).collect();
        let cells = b.values([cells.len()], &cells).unwrap();
        b.add(
            Op::Gather {
                axis: 1,
                batch_dims: 0,
            },
            [x, cells],
        )
        .unwrap()
    });
    check(&b.finish(outputs).unwrap(), &[input], "steps");
}
