//! Runs the cases of the composite operators on a backend that lacks them, to check the parts into
//! which the host splits them.

use armnn::ops::{Hybrid, PoolFunction, ReduceFunction};
use armnn::{Error, GraphBuilder, LoadOptions, LoadedNetwork, NodeRef, Op, Runtime, Tensor};
use armnn_plugin_api::Subgraph;
use armnn_plugin_api::sdk::{self, Backend, Description, Host, Options, Schedule, entry};
use armnn_reference::CpuRef;

use crate::Suite;
use crate::check::views;

/// The first six are also the names of their operators.
const LAYERS: [&str; 8] = [
    "Attention",
    "RmsNorm",
    "RotaryEmbedding",
    "BlockFullyConnected",
    "BlockGather",
    "Sample",
    "Convolution3d",
    "Pooling3d",
];

fn is_composite(node: NodeRef<'_>) -> bool {
    match node.op() {
        Op::Conv { window, hybrid, .. } => window.len() == 3 && *hybrid == Hybrid::Off,
        Op::Pool {
            window, function, ..
        } => {
            window.len() == 3
                && (node.input(0).data_type().is_float() || *function == PoolFunction::Max)
        }
        Op::Reduce { axes, .. } => axes[..] == [0, 2, 3],
        op => LAYERS.contains(&op.signature().name),
    }
}

/// CpuRef without the composite operators, and without matrix products unless `MULTIPLIES`.
struct Basic<const MULTIPLIES: bool>;

impl<const MULTIPLIES: bool> Backend for Basic<MULTIPLIES> {
    const DESCRIPTION: Description = Description::new("Basic", "1");

    type Program = Schedule;

    fn open(_: Host, _: &Options) -> sdk::Result<Self> {
        Ok(Self)
    }

    fn device_name(&self) -> String {
        CpuRef.device_name()
    }

    fn supports(&self, node: NodeRef<'_>) -> sdk::Result<()> {
        let is_product = matches!(node.op(), Op::MatMul { .. } | Op::FullyConnected { .. });
        if is_composite(node) || (is_product && !MULTIPLIES) {
            return Err(sdk::Error::unsupported("it is basic"));
        }
        CpuRef.supports(node)
    }

    fn compile(&self, graph: &Subgraph) -> sdk::Result<Schedule> {
        CpuRef.compile(graph)
    }
}

fn runtime<const MULTIPLIES: bool>() -> Runtime {
    let backends = [entry::<CpuRef> as _, entry::<Basic<MULTIPLIES>> as _];
    let builder = Runtime::builder().skip_usual_places().built_ins(backends);
    builder.threads(1).build().unwrap()
}

fn on(backends: &[&str]) -> LoadOptions {
    LoadOptions::default()
        .backends(backends.iter().copied())
        .optimize(false)
}

fn has_composite(network: &LoadedNetwork) -> bool {
    (network.placements().iter()).any(|graph| graph.nodes().any(|placed| is_composite(placed.node)))
}

#[test]
fn the_parts_give_what_the_whole_does() {
    let runtime = runtime::<true>();
    for layer in LAYERS {
        let suite = Suite::generated(0).filter(layer);
        let ids = suite.cases().iter().filter(|id| id.layer() == layer);
        assert_ne!(ids.clone().count(), 0, "{layer}");
        for id in ids {
            let name = id.name();
            let case = id.make().unwrap();
            let [parts, whole] = [&["Basic", "CpuRef"][..], &["CpuRef"]]
                .map(|backends| runtime.load_with(&case.model, &on(backends)).unwrap());
            assert!(!has_composite(&parts), "{name}");
            let [found, expected] = [parts, whole].map(|own| own.run(&views(&case.inputs)));
            for (found, expected) in found.unwrap().iter().zip(&expected.unwrap()) {
                if let Some(difference) = found.view().difference(&expected.view(), None) {
                    panic!("{name}: {difference}");
                }
            }
        }
    }
}

#[test]
fn a_node_stays_whole_unless_its_products_move_to_a_preferred_backend() {
    for name in ["Attention/f32/000", "BlockFullyConnected.Exact/f32/000"] {
        let case = Suite::generated(0).filter(name).cases()[0].make().unwrap();
        let network = runtime::<false>().load_with(&case.model, &on(&["Basic", "CpuRef"]));
        assert!(has_composite(&network.unwrap()), "{name}");

        let runtime = runtime::<true>();
        assert!(runtime.load_with(&case.model, &on(&["Basic"])).is_ok());
        let refused = runtime.load_with(&case.model, &on(&["Basic"]).decompose(false));
        assert!(matches!(refused, Err(Error::Unsupported { .. })), "{name}");
    }
}

#[test]
fn a_reduction_takes_its_runs_of_axes_in_turns() {
    let values: Vec<f32> = (0..24u8).map(f32::from).collect();
    let input = Tensor::from_slice([2, 3, 2, 2], &values).unwrap();
    let mut graph = GraphBuilder::new();
    let x = graph.input(input.info().clone()).unwrap();
    let mean = graph.reduce(ReduceFunction::Mean, x, &[0, 2, 3]).unwrap();
    let model = graph.finish([mean]).unwrap().into();
    let network = runtime::<true>()
        .load_with(&model, &on(&["Basic"]))
        .unwrap();
    let outputs = network.run(&[input.view()]).unwrap();
    assert_eq!(outputs[0].view().to_f64(), [7.5, 11.5, 15.5]);
}
