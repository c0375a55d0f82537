//! The reports, and the subcommands.

use armnn::ops::{BinaryFunction, UnaryFunction};
use armnn::{DataType, TensorInfo};

use crate::support::*;

const DIGITS: &str = "-m model.tflite -d input_0.npy";

#[test]
fn a_run_reports_the_keys_of_the_contract() {
    let report = Folder::new().json(&format!("{DIGITS} -c CpuRef -I 5 --warmup 1"));
    let latency = ["min", "median", "p90"].map(|key| report["latency_ms"][key].as_f64().unwrap());
    assert!(latency.is_sorted() && latency[0] > 0.0 && report["load_ms"].as_f64() > Some(0.0));
    assert!(
        report["nodes_by_backend"]["CpuRef"].as_u64() > Some(2)
            && report["arena_bytes"].as_u64() > Some(0)
    );
    assert!(report["partitions"] == 1 && report["copied_bytes"] == 0);
}

#[test]
fn backends_are_listed_with_their_sources() {
    let report = Folder::new().json("backends");
    let reference = report["backends"]
        .as_array()
        .unwrap()
        .iter()
        .find(|backend| backend["id"] == "CpuRef")
        .unwrap();
    assert!(reference["source"] == "built-in" && reference["abi"] == "1.1");
}

#[test]
fn inspect_counts_what_a_model_needs() {
    let report = Folder::new().json("inspect -m model.tflite");
    let nodes = report["nodes"].as_array().unwrap();
    assert_eq!(
        report["multiplies"],
        nodes
            .iter()
            .map(|node| node["multiplies"].as_u64().unwrap())
            .sum::<u64>()
    );
    assert!(
        report["multiplies"].as_u64() > Some(1000) && report["weight_bytes"].as_u64() > Some(1000)
    );
    assert!(
        report["outputs"][0]["type"]
            .as_str()
            .unwrap()
            .ends_with("[1, 10]")
            && report["operators"]["CONV_2D"].as_u64() > Some(0)
    );
}

#[test]
fn names_from_a_model_stay_text() {
    let folder = Folder::new();
    folder.model(&[TensorInfo::new(DataType::F32, [2])], |graph, inputs| {
        vec![
            graph
                .name("../\"><script>")
                .unary(UnaryFunction::Exp, inputs[0])
                .unwrap(),
        ]
    });
    folder.ok("-m m --report r.html --dot g.dot --dump all");
    assert!(
        folder.text("r.html").contains("&quot;&gt;&lt;script&gt;")
            && !folder.text("r.html").contains("<script")
    );
    assert!(folder.text("g.dot").contains(r#"../\"><script>"];"#));
    assert_eq!(
        folder.tensor("all/0000_______script_.npy").view().to_f64(),
        [1.0, 1.0]
    );
}

#[test]
fn compare_agrees_where_all_is_well() {
    let folder = Folder::new();
    ["", "--against CpuRef"].iter().for_each(|flags| {
        assert!(
            folder
                .ok(&format!("compare {DIGITS} {flags}"))
                .stdout
                .contains("agree")
        )
    });
}

#[test]
fn compare_finds_the_rewrite_that_changes_a_result() {
    // Adding the two offsets in turn rounds 2.75 to 3 and then to 4, whereas adding their sum
    // rounds it to 2. The final subtraction exposes the difference.
    let folder = Folder::new();
    folder.model(
        &[TensorInfo::new(DataType::F32, [1, 1])],
        |graph, inputs| {
            let weights = graph.values([1, 1], &[1f32]).unwrap();
            let op = armnn::Op::MatMul {
                transpose_a: false,
                transpose_b: true,
                rounding: armnn::ops::Rounding::Double,
            };
            let product = graph.add(op, [inputs[0], weights]).unwrap();
            let offset = f64::from(1 << 23);
            let once = graph
                .binary_scalar(BinaryFunction::Add, product, offset)
                .unwrap();
            let twice = graph
                .name("second")
                .binary_scalar(BinaryFunction::Add, once, offset)
                .unwrap();
            vec![
                graph
                    .name("lower")
                    .binary_scalar(BinaryFunction::Sub, twice, 2.0 * offset)
                    .unwrap(),
            ]
        },
    );
    folder.put("x.txt", "2.75");
    let culprit = &folder.json("compare -m m -d x.txt")["first_difference"];
    assert!(
        culprit["node"] == "second" && culprit["cause"].as_str().unwrap().contains("fold-affine"),
        "{culprit}"
    );
    folder.fails("compare -m m -d x.txt", &["differ"]);
}

#[test]
fn completions_know_the_flags() {
    assert!(
        Folder::new()
            .ok("completions bash")
            .stdout
            .contains("--number-of-threads")
    );
}

#[test]
fn the_short_help_has_only_the_common_flags() {
    let folder = Folder::new();
    let short = folder.ok("-h").stdout;
    assert!(short.contains("--evaluate") && !short.contains("--max-nodes"));
    assert!(folder.ok("--help").stdout.contains("--max-nodes"));
}

#[test]
fn a_slow_fallback_is_named() {
    let folder = Folder::new();
    folder.model(
        &[TensorInfo::new(DataType::F64, [1000])],
        |graph, inputs| {
            vec![
                graph
                    .name("doubles")
                    .unary(UnaryFunction::Erf, inputs[0])
                    .unwrap(),
            ]
        },
    );
    assert!(
        folder
            .ok("-m m -N")
            .stderr
            .contains("of the time, in `doubles`")
    );
    assert!(
        !folder
            .ok("-m m -N -c CpuRef")
            .stderr
            .contains("of the time")
    );
}
