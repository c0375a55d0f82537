//! Rows that cross the blocks in which CpuAcc selects, sums and normalizes.

use armnn::ops::{Extreme, ReduceFunction};
use armnn::{DataType, ElementType, GraphBuilder, Op, Tensor, TensorInfo};

use crate::harness::{check, check_sample, graph_of};
use crate::support::{int8, sample};

#[test]
fn top_k_keeps_the_earliest_of_equal_values_while_its_bar_rises() {
    let info = TensorInfo::new(DataType::F32, [3, 2000]);
    let mut floats = sample(&info, 0);
    let values = floats.as_mut_slice::<f32>().unwrap();
    for (place, value) in (0u16..).zip(&mut values[..2000]) {
        *value = (place / 3).into();
    }
    values[2000..4000].fill(0.0);
    values[2001] = -0.0;
    values[3000] = f32::INFINITY;
    values[3500] = f32::NAN;
    let bytes = sample(&TensorInfo::new(int8(0.1, 3), [2, 1500]), 1);

    for input in [floats, bytes] {
        let mut b = GraphBuilder::new();
        let x = b.input(input.info().clone()).unwrap();
        let mut outputs = Vec::new();
        for function in [Extreme::Max, Extreme::Min] {
            for k in [1, 70, 1500] {
                outputs.extend(b.add_node(Op::TopK { function, k }, [x], &[]).unwrap());
            }
        }
        let case = input.info().to_string();
        check(&b.finish(outputs).unwrap(), &[input], &case);
    }
}

#[test]
fn running_sums_and_local_responses_cross_their_blocks_of_channels() {
    let info = TensorInfo::new(DataType::F32, [1, 2, 5, 700]);
    let sum = Op::CumulativeSum {
        axis: 2,
        exclusive: true,
        reverse: true,
    };
    let response = Op::LocalResponseNorm {
        before: vec![0, 0, 0, 3],
        after: vec![0, 0, 0, 2],
        bias: 1.0,
        alpha: 0.7,
        beta: 0.75,
    };
    for op in [sum, response] {
        check_sample(&info, &op.to_string(), |b, x| b.add(op, [x]).unwrap());
    }
}

#[test]
fn a_product_stays_finite_if_it_does_in_order() {
    let alternating = [1e3f32, 1e-3].repeat(2048);
    let mut with_zero = vec![100.0; 4096];
    with_zero[7] = 0.0;
    let inputs = [Tensor::from_slice([2, 4096], &[alternating, with_zero].concat()).unwrap()];
    let graph = graph_of(inputs[0].info(), |b, x| {
        b.reduce(ReduceFunction::Product, x, &[1]).unwrap()
    });
    check(&graph, &inputs, "products whose parts overflow");
}

#[test]
fn quantized_softmaxes_keep_their_bits_on_rows_of_every_method() {
    for (data_type, scale) in [
        (DataType::I8, 0.02),
        (DataType::U8, 0.3),
        (DataType::I16, 2e-4),
    ] {
        for len in [127, 128, 301] {
            let element = ElementType::quantized(data_type, scale, 0);
            let info = TensorInfo::new(element, [5, len]);
            let mut b = GraphBuilder::new();
            let x = b.input(info.clone()).unwrap();
            let mut outputs = Vec::new();
            if data_type == DataType::I16 {
                let probabilities = ElementType::quantized(data_type, 1.0 / 32768.0, 0);
                outputs.push(b.softmax(x, 1, 1.0, probabilities).unwrap());
            } else {
                let (axis, beta) = (1, 1.0);
                for op in [Op::Softmax { axis, beta }, Op::LogSoftmax { axis, beta }] {
                    outputs.push(b.add(op, [x]).unwrap());
                }
            }
            check(
                &b.finish(outputs).unwrap(),
                &[sample(&info, 0)],
                &info.to_string(),
            );
        }
    }
}
