//! Assignment, threads, and looking into a network.

use std::sync::{Arc, Mutex};

use armnn::graph::Visitor;
use armnn::ops::UnaryFunction::{Erf, Exp, Tanh};
use armnn::{
    Constant, DataType, Error, Graph, GraphBuilder, LoadOptions, Model, NodeRef, Op, TensorId,
    TensorInfo, TensorView, npy,
};

use crate::support::*;

fn small_graph() -> Graph {
    let mut builder = GraphBuilder::new();
    let x = builder
        .input(TensorInfo::new(DataType::F32, [1, 5, 5, 3]))
        .unwrap();
    let y = conv(builder.name("filter"), x, 3, 2);
    let y = builder.name("bend \"it\"").unary(Tanh, y).unwrap();
    let y = builder.name("grow").unary(Exp, y).unwrap();
    builder.finish([y]).unwrap()
}

fn with_mock(options: &[(&str, &str)], load: &LoadOptions) -> armnn::Result<armnn::LoadedNetwork> {
    let runtime = options.iter().fold(builder(), |builder, &(key, value)| {
        builder.backend_option("Mock", key, value)
    });
    runtime.build()?.load_with(&small_graph().into(), load)
}

#[test]
fn nodes_go_to_the_first_backend_that_takes_them_and_refusals_are_kept() {
    let network = with_mock(&[("decline", "Unary.Tanh")], &on(&["Mock", "CpuRef"])).unwrap();
    let placement = &network.placements()[0];
    let homes: Vec<_> = placement
        .nodes()
        .map(|placed| (placed.backend, placed.partition, placed.refusals.len()))
        .collect();
    assert_eq!(homes, [("Mock", 0, 0), ("CpuRef", 1, 1), ("Mock", 2, 0)]);
    let dot = placement.to_dot();
    assert!(
        dot.contains("label=\"CpuRef, partition 1\"")
            && dot.contains(r#"bend \"it\""#)
            && dot.contains("node0 -> node1")
    );

    let message = with_mock(&[("decline", "Unary")], &on(&["Mock"]))
        .err()
        .unwrap()
        .to_string();
    assert!(
        [
            "2 nodes",
            "`grow`: Unary.Exp(f32[1, 3, 3, 2])",
            "told to decline",
            "Add CpuAcc to the list"
        ]
        .iter()
        .all(|part| message.contains(part)),
        "{message}"
    );
}

#[test]
fn refusals_are_grouped_by_operator_and_suggest_only_backends_that_would_help() {
    let refusal = |data_type: DataType, is_custom: bool| {
        let mut graph = GraphBuilder::new();
        let info = TensorInfo::new(data_type, [4]);
        let mut x = graph.input(info.clone()).unwrap();
        for layer in 0..50 {
            graph.name(format!("layer_{layer}"));
            x = if is_custom {
                graph
                    .custom("Magic", Vec::new(), [x], std::slice::from_ref(&info))
                    .unwrap()[0]
            } else {
                graph.unary(Erf, x).unwrap()
            };
        }
        let model = graph.finish([x]).unwrap().into();
        let runtime = builder()
            .backend_option("Mock", "decline", "Unary")
            .build()
            .unwrap();
        runtime
            .load_with(&model, &on(&["Mock"]))
            .err()
            .unwrap()
            .to_string()
    };
    let message = refusal(DataType::F64, false);
    assert!(
        message.contains("50 of Unary.Erf, such as `layer_0`") && message.lines().count() == 4,
        "{message}"
    );
    assert!(
        message.ends_with("Add CpuRef to the list of backends."),
        "{message}"
    );
    let message = refusal(DataType::F32, true);
    assert!(
        message.ends_with("Add a backend plugin that takes them."),
        "{message}"
    );
}

#[test]
fn a_backend_that_fails_to_compile_loses_its_nodes() {
    let network = with_mock(&[("fault", "compile")], &on(&["Mock", "CpuRef"])).unwrap();
    assert!(
        network.placements()[0]
            .nodes()
            .all(|placed| placed.backend == "CpuRef" && placed.refusals[0].faulty)
    );
    assert!(agree(&run(&network), &plain_result(&small_graph())));
}

#[test]
fn unknown_names_come_with_the_nearest() {
    let cases = [
        (with_mock(&[], &on(&["CpuRefs"])), "`CpuRef`"),
        (with_mock(&[("memroy", "copy")], &on(&["Mock"])), "`memory`"),
        (
            with_mock(&[], &on(&["Mock"]).pin("fliter", "CpuRef")),
            "`filter`",
        ),
        (
            with_mock(&[("fault", "unavailable")], &on(&["Mock"])),
            "unplugged",
        ),
        (
            with_mock(
                &[("fault", "unavailable")],
                &on(&["CpuRef"]).pin("filter", "Mock"),
            ),
            "unplugged",
        ),
    ];
    cases.into_iter().for_each(|(result, hint)| {
        assert!(result.err().unwrap().to_string().contains(hint), "{hint}")
    });
}

#[test]
fn a_failed_run_leaves_the_network_usable() {
    let mut graph = GraphBuilder::new();
    let index = graph.input(TensorInfo::new(DataType::I32, [1])).unwrap();
    let table = graph.values([2], &[10i32, 20]).unwrap();
    let y = graph
        .name("lookup")
        .add(
            Op::Gather {
                axis: 0,
                batch_dims: 0,
            },
            [table, index],
        )
        .unwrap();
    let mut memory = load(&graph.finish([y]).unwrap(), &LoadOptions::default()).working_memory();
    let mut look_up = |index: &[i32]| {
        memory
            .run(&[TensorView::from_slice([1], index)?])
            .map(|outputs| outputs.get(0).unwrap().to_f64())
    };
    assert!(
        matches!(look_up(&[2]), Err(Error::Backend { message, .. }) if message.contains("`lookup`"))
    );
    assert_eq!(look_up(&[1]).unwrap(), [20.0]);
}

#[test]
fn eight_threads_share_a_network_while_others_load_and_unload() {
    let runtime = builder().threads(3).build().unwrap();
    let model = Model::from_file(digits("model.tflite")).unwrap();
    let [input, expected] = ["input_0.npy", "output_0.npy"]
        .map(|file| npy::read(&std::fs::read(digits(file)).unwrap()).unwrap());
    let network = runtime.load(&model).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                let mut memory = network.working_memory();
                let inputs = [input.view()];
                (0..1000).for_each(|_| {
                    assert_eq!(
                        memory.run(&inputs).unwrap().get(0).unwrap().bytes(),
                        expected.bytes()
                    )
                });
            });
        }
        (0..20).for_each(|_| {
            assert_eq!(
                runtime.load(&model).unwrap().run(&[input.view()]).unwrap()[0].bytes(),
                expected.bytes()
            )
        });
    });
}

#[test]
fn float_results_do_not_depend_on_the_number_of_threads() {
    let mut graph = GraphBuilder::new();
    let x = graph
        .input(TensorInfo::new(DataType::F32, [1, 37, 29, 19]))
        .unwrap();
    let y = [(3, 70), (1, 33), (3, 130)]
        .iter()
        .fold(x, |x, &(size, filters)| conv(&mut graph, x, size, filters));
    let mean = graph
        .reduce(armnn::ops::ReduceFunction::Mean, y, &[1, 2])
        .unwrap();
    let model = graph.finish([y, mean]).unwrap().into();
    let bytes = |threads| {
        run(&builder()
            .threads(threads)
            .build()
            .unwrap()
            .load(&model)
            .unwrap())
        .iter()
        .map(|y| y.bytes().to_vec())
        .collect::<Vec<_>>()
    };
    assert!(
        [2, 3, 7]
            .map(bytes)
            .iter()
            .all(|results| *results == bytes(1))
    );
}

#[test]
fn a_profile_has_each_kernel_and_copy() {
    let network = with_mock(&[("memory", "copy")], &on(&["CpuRef"]).pin("grow", "Mock")).unwrap();
    let mut memory = network.working_memory();
    let inputs = inputs_for(network.model());
    memory.start_profiling();
    memory.run(&[inputs[0].view()]).unwrap();
    let events = memory.stop_profiling();
    let rows: Vec<_> = events
        .iter()
        .map(|event| (event.kernel.as_str(), event.bytes, event.multiplies))
        .collect();
    assert_eq!(
        rows,
        [
            ("Conv", 300 + 216 + 72, 486),
            ("Unary.Tanh", 144, 0),
            ("Copy", 72, 0),
            ("Partition", 144, 0),
            ("Copy", 72, 0)
        ]
    );
    assert_eq!(
        (&events[2].nodes, &events[4].nodes),
        (&events[1].nodes, &events[3].nodes)
    );
    assert!(events.is_sorted_by_key(|event| event.start) && memory.stop_profiling().is_empty());
}

#[test]
fn a_debug_callback_sees_each_nodes_tensors() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let options = LoadOptions::default().debug(move |result| {
        log.lock()
            .unwrap()
            .push([&result.inputs[0].clone().unwrap(), &result.outputs[0]].map(TensorView::to_f64))
    });
    let outputs = run(&load(&small_graph(), &options));
    let seen = seen.lock().unwrap();
    assert!(
        seen.len() == 3
            && seen[0][1] == seen[1][0]
            && seen[1][1] == seen[2][0]
            && seen[2][1] == outputs[0].view().to_f64()
    );
}

#[test]
fn a_visitor_meets_each_part_after_what_it_needs() {
    struct Trail(String);
    impl Visitor for Trail {
        fn input(&mut self, _: TensorId, _: &TensorInfo) {
            self.0 += "input ";
        }
        fn constant(&mut self, _: TensorId, _: &TensorInfo, data: &Constant) {
            self.0 += &format!("{} ", data.bytes().len());
        }
        fn node(&mut self, node: NodeRef<'_>) {
            self.0 += &format!("{} ", node.op());
        }
        fn output(&mut self, _: TensorId, _: &TensorInfo) {
            self.0 += "output";
        }
    }
    let mut trail = Trail(String::new());
    small_graph().visit(&mut trail);
    assert_eq!(trail.0, "input 216 Conv Unary.Tanh Unary.Exp output");
}
