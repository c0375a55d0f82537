//! The suite, through its program: it passes our backends, and catches faulty plugins.

mod mutants;
mod skip;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use serde_json::Value;

use crate::skip::skipped;

const BUILT: &str = env!("CARGO_BIN_EXE_armnn-conformance");

/// The program in a folder of its own. `cargo test` does not rebuild the libraries beside the original.
static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let link = Path::new(env!("CARGO_TARGET_TMPDIR")).join(Path::new(BUILT).file_name().unwrap());
    let _ = std::fs::remove_file(&link);
    std::fs::hard_link(BUILT, &link).unwrap();
    link
});

fn example_library(name: &str) -> PathBuf {
    Path::new(BUILT).with_file_name("examples").join(format!(
        "{}{name}{}",
        std::env::consts::DLL_PREFIX,
        std::env::consts::DLL_SUFFIX
    ))
}

/// Checks the plugin, unless the arguments name a backend.
fn run_on(plugin: &Path, arguments: &str) -> Output {
    let mut command = Command::new(&*PROGRAM);
    if !arguments.contains("--backend ") {
        command.arg("--plugin").arg(plugin);
    }
    command.args(arguments.split_whitespace()).output().unwrap()
}

fn run(arguments: &str) -> Output {
    run_on(&example_library("mock_backend"), arguments)
}

fn report(arguments: &str) -> (bool, Value) {
    report_of(&example_library("mock_backend"), arguments)
}

/// Whether it succeeded, and its report.
fn report_of(plugin: &Path, arguments: &str) -> (bool, Value) {
    let output = run_on(plugin, &format!("{arguments} --json -"));
    let report = serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    (output.status.success(), report)
}

fn failures(report: &Value) -> impl Iterator<Item = (&str, &str)> {
    report["failures"]
        .as_object()
        .unwrap()
        .iter()
        .map(|(case, problem)| (case.as_str(), problem.as_str().unwrap()))
}

/// Checks that all goes well, with ten passes for each operator and type, and gives the report.
fn conforming(arguments: &str, least: u64) -> Value {
    let (succeeded, report) = report(arguments);
    assert!(
        succeeded && report["failed"] == 0,
        "{:#}",
        report["failures"]
    );
    assert!(report["passed"].as_u64().unwrap() >= least);
    for (operator, kinds) in report["operators"].as_object().unwrap() {
        kinds
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(kind, passes)| {
                assert!(passes.as_u64().unwrap() >= 10, "{operator} of {kind}")
            });
    }
    report
}

#[test]
fn the_reference_meets_every_definition() {
    let report = conforming("--backend CpuRef", 5000);
    let documented = include_str!("../../docs/layers.md")
        .lines()
        .filter_map(|line| line.strip_prefix("| ")?.split(" | ").next());
    let names: Vec<_> = documented
        .skip(1)
        .flat_map(|cell| cell.split(", "))
        .collect();
    assert_eq!(names.len(), 81);
    names.iter().for_each(|name| {
        assert!(
            report["layers"][name]["passed"].as_u64() > Some(0),
            "{name}"
        )
    });

    let covered: BTreeSet<_> = report["operators"]
        .as_object()
        .unwrap()
        .keys()
        .filter_map(|name| name.split('.').next())
        .collect();
    let declared = armnn::Op::SIGNATURES
        .iter()
        .map(|signature| signature.name)
        .filter(|&name| name != "Custom");
    assert_eq!(covered, declared.collect());
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_tuned_backend_conforms_on_each_instruction_set_that_is_here() {
    let present = [
        is_x86_feature_detected!("avx2"),
        is_x86_feature_detected!("avxvnni"),
        is_x86_feature_detected!("avx512bw"),
        is_x86_feature_detected!("avx512vnni"),
    ];
    for (isa, present) in ["avx2", "avx-vnni", "avx512", "avx512-vnni"]
        .into_iter()
        .zip(present)
    {
        let arguments = format!("--backend CpuAcc --backend-option CpuAcc.isa={isa}");
        if present && isa == "avx2" {
            conforming(&arguments, 1500);
        } else if present {
            // `ci/end-to-end` runs every case on these, with the release build, which is quicker.
            let (succeeded, report) = report(&format!("{arguments} --sample 11"));
            assert!(succeeded, "{:#}", report["failures"]);
        } else {
            skipped(&format!(
                "CpuAcc's {isa} kernels, which this processor cannot run"
            ));
        }
    }
    let (succeeded, report) =
        report("--backend CpuAcc --backend-option CpuAcc.cache-kib=32 --filter Graphs");
    assert!(succeeded, "{:#}", report["failures"]);
}

#[test]
fn the_opencl_backend_conforms_on_a_sample_if_there_is_a_driver() {
    let output = run("--backend GpuAcc --sample 1000 --timeout 300");
    let [results, errors] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    match errors
        .lines()
        .find(|line| line.contains("GpuAcc is unavailable"))
    {
        Some(reason) => skipped(&format!("GpuAcc's kernels ({reason})")),
        None => assert!(output.status.success(), "{results}{errors}"),
    }
}

#[test]
fn stored_operator_cases_pass_if_they_are_here() {
    let cases = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/cases/ops");
    if !cases.is_dir() {
        return skipped("the TFLite cases of ../shared/cases/ops, which is not here");
    }
    let mut command = Command::new(&*PROGRAM);
    let output = command
        .args(["--backend", "CpuRef", "--filter", "Folders", "--cases"])
        .arg(cases)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stdout)
    );
}

#[test]
fn a_device_with_its_own_memory_conforms() {
    for memory in ["copy", "import", "export", "map", "dma-buf"] {
        let (succeeded, report) = report(&format!("--backend-option memory={memory} --sample 23"));
        assert!(succeeded, "{memory}: {:#}", report["failures"]);
    }
}

#[test]
fn saved_programs_are_checked_without_touching_the_users_cache() {
    let plugin = example_library("mock_compiler_backend");
    let home = tempfile::tempdir().unwrap();
    let output = Command::new(&*PROGRAM)
        .args(["--filter", "FullyConnected/f32", "--plugin"])
        .arg(&plugin)
        .envs(["HOME", "XDG_CACHE_HOME", "TMPDIR"].map(|name| (name, home.path())))
        .output()
        .unwrap();
    let results = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{results}");
    assert_eq!(home.path().read_dir().unwrap().count(), 0);

    for (fault, conforms) in [("unsaved", true), ("save", false), ("stale", false)] {
        let arguments = format!("--filter FullyConnected/f32 --backend-option fault={fault}");
        assert_eq!(report_of(&plugin, &arguments).0, conforms, "{fault}");
    }
}

#[test]
fn one_wrong_element_is_caught_in_each_operator() {
    // Where an operator is faulty alone, every case that then fails has it, so one run can try them all.
    let (_, right) = report("--sample 5");
    let (succeeded, wrong) = report("--sample 5 --backend-option fault=off-by-one");
    assert!(!succeeded);
    let passes = |report: &Value, operator: &str| -> u64 {
        report["operators"][operator]
            .as_object()
            .unwrap()
            .values()
            .map(|passes| passes.as_u64().unwrap())
            .sum()
    };
    for operator in right["operators"].as_object().unwrap().keys() {
        assert!(
            2 * passes(&wrong, operator) < passes(&right, operator),
            "{operator}"
        );
    }
    let (_, alone) = report(
        "--filter Pooling2d --backend-option fault=off-by-one --backend-option fault-at=Pool.Average",
    );
    assert!(
        failures(&alone)
            .all(|(case, problem)| case.contains("Average") && problem.contains("element ["))
    );
    assert!(
        failures(&alone)
            .filter(|(case, _)| case.contains("qint8"))
            .count()
            >= 28
    );
}

#[test]
fn breaches_of_the_contract_are_caught() {
    let symptoms = [
        ("tail", "element ["),
        ("overrun", "wrote outside output 0"),
        ("overread", "crashed"),
        ("input", "an input was changed"),
        ("unsteady", "element ["),
        ("compile", "failed to compile"),
        ("fail", "it was told to fail"),
        ("crash", "crashed"),
    ];
    for (fault, symptom) in symptoms {
        let (succeeded, report) = report(&format!(
            "--filter Softmax/qint8 --jobs 1 --sample 3 --backend-option fault={fault}"
        ));
        assert!(
            !succeeded && failures(&report).any(|(_, problem)| problem.contains(symptom)),
            "{fault}: {report:#}"
        );
    }
}

#[test]
fn the_run_goes_on_after_a_crash_or_a_hang() {
    for (fault, symptom) in [("crash", "crashed"), ("hang", "hung")] {
        let options =
            format!("--backend-option fault={fault} --backend-option fault-at=Binary.Add");
        let (succeeded, report) = report(&format!("--filter /f32/001 --timeout 3 {options}"));
        assert!(!succeeded && report["passed"].as_u64() > Some(100));
        assert!(
            report["failures"]["Addition.Add/f32/001"]
                .as_str()
                .unwrap()
                .contains(symptom)
        );
    }
}

#[test]
fn a_plugin_that_passes_nothing_does_not_succeed() {
    let (succeeded, report) = report("--backend-option decline= --sample 7");
    assert!(
        !succeeded
            && report["passed"] == 0
            && report["failed"] == 0
            && report["declined"].as_u64() > Some(1000)
    );
}

#[test]
fn a_failure_prints_the_command_that_repeats_it() {
    let output = run("--filter Gather/qint8 --seed 9 --backend-option fault=off-by-one");
    let text = String::from_utf8(output.stdout).unwrap();
    let command = text
        .lines()
        .find_map(|line| line.strip_prefix("  repeat with: "))
        .unwrap();
    let words = shlex::split(command).unwrap();
    let again = String::from_utf8(
        Command::new(&words[0])
            .args(&words[1..])
            .output()
            .unwrap()
            .stdout,
    )
    .unwrap();
    let first_failure = |text: &str| {
        text.lines()
            .find(|line| line.starts_with("FAILED"))
            .unwrap()
            .to_owned()
    };
    assert_eq!(
        (first_failure(&again), again.matches("FAILED").count()),
        (first_failure(&text), 1)
    );
}

#[test]
fn folders_are_cases_and_reports_are_written() {
    let scratch = tempfile::tempdir().unwrap();
    let digits = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tools/demo/digits");
    let mut command = Command::new(&*PROGRAM);
    command.args([
        "--backend",
        "CpuRef",
        "--filter",
        "digits",
        "--junit",
        "out.xml",
        "--support-table",
        "out.md",
        "--cases",
    ]);
    assert!(
        command
            .arg(digits)
            .current_dir(&scratch)
            .output()
            .unwrap()
            .status
            .success()
    );
    let read = |name| std::fs::read_to_string(scratch.path().join(name)).unwrap();
    assert!(
        read("out.xml")
            .contains(r#"<testsuite name="Folders" tests="1" failures="0" skipped="0">"#)
    );
    assert!(read("out.md").contains("| Conv |"));
}

#[test]
fn a_subject_that_cannot_be_used_is_named() {
    for (arguments, cause) in [
        ("--backend CpuRfe", "did you mean `CpuRef`"),
        ("--backend-option fault=unavailable", "unplugged"),
        ("--filter nothing-like-it", "nothing-like-it"),
    ] {
        let output = run(arguments);
        assert!(
            output.status.code() == Some(1)
                && String::from_utf8_lossy(&output.stderr).contains(cause),
            "{arguments}"
        );
    }
}
