//! Single layers of common networks, on each instruction set that the machine has. An element is
//! one multiplication.
#![allow(missing_docs)]

use armnn::graph::same_padding;
use armnn::ops::{Bounds, Hybrid, Rounding, Window};
use armnn::{
    Constant, DataType, ElementType, GraphBuilder, LoadOptions, Model, Op, Runtime, Tensor,
    TensorInfo,
};
use armnn_plugin_api::sdk::entry;
use criterion::{Criterion, Throughput, criterion_group, criterion_main};

/// The image's side, its channels, the taps along each axis, the stride, and the filters: none for
/// depthwise.
type Layer = (usize, usize, usize, usize, Option<usize>);

const LAYERS: [(&str, Layer); 8] = [
    ("first", (224, 3, 3, 2, Some(32))),
    ("shallow", (112, 16, 1, 1, Some(96))),
    ("deep", (14, 512, 1, 1, Some(512))),
    ("3x3", (28, 128, 3, 1, Some(128))),
    ("classifier", (1, 1280, 1, 1, Some(1000))),
    ("depthwise", (56, 144, 3, 1, None)),
    ("depthwise-strided", (112, 96, 3, 2, None)),
    ("depthwise-5x5", (14, 672, 5, 1, None)),
];

/// The model, an input, and the multiplications in a run.
fn build(
    (side, channels, taps, stride, filters): Layer,
    data_type: DataType,
) -> armnn::Result<(Model, Tensor, usize)> {
    let element = |scale| {
        if data_type.is_float() {
            data_type.into()
        } else {
            ElementType::quantized(data_type, scale, 0)
        }
    };
    let rounding = Rounding::Double;
    let hybrid = Hybrid::Off;
    let clamp = Bounds {
        min: 0.0,
        ..Bounds::NONE
    };
    let window = vec![
        same_padding(
            Window {
                stride,
                ..Window::new(taps)
            },
            side
        );
        2
    ];
    let (op, shape) = match filters {
        Some(filters) => (
            Op::Conv {
                window,
                groups: 1,
                rounding,
                hybrid,
                clamp,
            },
            [filters, taps, taps, channels],
        ),
        None => (
            Op::DepthwiseConv {
                window,
                rounding,
                hybrid,
                clamp,
            },
            [1, taps, taps, channels],
        ),
    };
    let input = TensorInfo::new(element(0.1), [1, side, side, channels]);
    let weights = TensorInfo::new(element(0.001), shape);
    let multiplications = weights.shape.element_count() * (side / stride).pow(2);
    let mut builder = GraphBuilder::new();
    let data = Constant::new(vec![0x3C; weights.byte_size()]);
    let inputs = [
        builder.input(input.clone())?,
        builder.constant(weights, data)?,
    ];
    let output = builder.add(op, inputs)?;
    Ok((
        builder.finish([output])?.into(),
        Tensor::zeroed(input)?,
        multiplications,
    ))
}

fn layers(criterion: &mut Criterion) {
    let mut seen = Vec::new();
    for isa in ["avx2", "avx-vnni", "avx512", "avx512-vnni"] {
        let builder = Runtime::builder()
            .skip_usual_places()
            .built_ins([entry::<armnn_x86::CpuAcc> as _])
            .threads(1);
        let opened = builder
            .backend_option("CpuAcc", "max-isa", isa)
            .build()
            .and_then(|runtime| Ok((runtime.device_name("CpuAcc")?, runtime)));
        let Some((device, runtime)) = opened.ok().filter(|(device, _)| !seen.contains(device))
        else {
            continue;
        };
        seen.push(device);
        let mut group = criterion.benchmark_group(isa);
        for ((name, layer), data_type) in LAYERS
            .into_iter()
            .flat_map(|layer| [(layer, DataType::F32), (layer, DataType::I8)])
        {
            let (model, input, multiplications) = build(layer, data_type).unwrap();
            let network = runtime
                .load_with(&model, &LoadOptions::default().backends(["CpuAcc"]))
                .unwrap();
            let mut memory = network.working_memory();
            let inputs = [input.view()];
            group.throughput(Throughput::Elements(multiplications as u64));
            group.bench_function(format!("{name}/{data_type}"), |bencher| {
                bencher.iter(|| memory.run(&inputs).map(drop).unwrap())
            });
        }
    }
}

criterion_group!(benches, layers);
criterion_main!(benches);
