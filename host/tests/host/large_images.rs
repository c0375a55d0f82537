//! What CpuAcc does for images beyond its cache changes no bit.

use armnn::ops::BinaryFunction::Add;
use armnn::ops::{Bounds, Hybrid, PadMode, PoolFunction, ReduceFunction, Rounding, Window};
use armnn::{DataType, ElementType, Graph, GraphBuilder, Op, TensorInfo};

use crate::support::*;

/// A residual around a depthwise convolution with this window, and then padding and a pool.
fn graph(element: ElementType, batch: usize, window: Window) -> Graph {
    let mut b = GraphBuilder::new();
    let x = b.input(TensorInfo::new(element.clone(), [batch, 201, 47, 3])).unwrap();
    let wide = conv(&mut b, x, 2, 20);
    let taps = weights(&mut b, if element.quantization.is_some() { int8(0.002, 0) } else { element }, &[1, 3, 3, 20]);
    let op = Op::DepthwiseConv {
        window: vec![window; 2],
        rounding: Rounding::Double,
        hybrid: Hybrid::Off,
        clamp: Bounds::NONE,
    };
    let mut y = b.add(op, [wide, taps]).unwrap();
    if b.shape(y) == b.shape(wide) {
        y = b.binary(Add, y, wide).unwrap();
    }
    let y = b.add(Op::Pad { mode: PadMode::Constant, before: vec![0, 1, 0, 0], after: vec![0, 2, 0, 4] }, [y]).unwrap();
    let window = vec![Window { stride: 2, pad_before: 1, pad_after: 1, ..Window::new(3) }; 2];
    let pool =
        Op::Pool { function: PoolFunction::Average, window, count_padding: true, ceil: false, clamp: Bounds::NONE };
    let y = b.add(pool, [y]).unwrap();
    b.finish([y]).unwrap()
}

#[test]
fn a_small_cache_gives_more_steps_the_same_work_and_the_same_bits() {
    let same = Window { pad_before: 1, pad_after: 1, ..Window::new(3) };
    let windows = [
        same,
        Window { stride: 2, pad_before: 0, ..same },
        Window { dilation: 2, pad_before: 2, pad_after: 2, ..same },
    ];
    for (element, cache) in [(DataType::F32.into(), "160"), (int8(0.05, 3), "96")] {
        for (batch, window) in [1, 3].into_iter().flat_map(|batch| windows.map(|window| (batch, window))) {
            let graph = graph(ElementType::clone(&element), batch, window);
            let [(whole, few), (cut, many)] = ["0", cache].map(|cache| {
                let runtime = builder().backend_option("CpuAcc", "cache-kib", cache).build().unwrap();
                let network = runtime.load_with(&graph.clone().into(), &on(&["CpuAcc"])).unwrap();
                let (mut memory, inputs) = (network.working_memory(), inputs_for(network.model()));
                memory.start_profiling();
                memory.run(&[inputs[0].view()]).unwrap();
                (run(&network), memory.stop_profiling())
            });
            assert!(many.len() > few.len(), "{element}, a batch of {batch}, {window:?}");
            let [all, shared] = [&few, &many].map(|events| events.iter().map(|event| event.multiplies).sum::<u64>());
            assert!(all.abs_diff(shared) < many.len() as u64);
            assert!(whole[0].bytes() == cut[0].bytes() && agree(&cut, &plain_result(&graph)));
        }
    }
}

#[test]
fn a_mean_over_a_large_image_agrees_with_the_reference() {
    for element in [DataType::F32.into(), int8(0.05, 3)] {
        for shape in [[2, 150, 141, 40], [1, 31, 25, 1100]] {
            let mut b = GraphBuilder::new();
            let x = b.input(TensorInfo::new(ElementType::clone(&element), shape)).unwrap();
            let results =
                [ReduceFunction::Mean, ReduceFunction::Max].map(|function| b.reduce(function, x, &[1, 2]).unwrap());
            let graph = b.finish(results).unwrap();
            assert!(agree(&run(&load(&graph, &on(&["CpuAcc"]))), &plain_result(&graph)), "{element}, {shape:?}");
        }
    }
}
