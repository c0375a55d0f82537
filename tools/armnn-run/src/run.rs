//! The default command: loads a model, runs it and reports.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, BufWriter, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use armnn::{ImportOptions, Model, RuntimeBuilder, Summary, Tensor, TensorView, WorkingMemory};
use serde::Serialize;

use crate::args::RunArgs;
use crate::files::PendingFiles;
use crate::{inputs, outputs, profile};

#[derive(Serialize)]
struct Report {
    load_ms: f64,
    latency_ms: Latency,
    nodes_by_backend: BTreeMap<String, usize>,
    partitions: usize,
    copied_bytes: usize,
    arena_bytes: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    profile: Option<Vec<profile::Row>>,
}

#[derive(Serialize)]
struct Latency {
    min: f64,
    median: f64,
    p90: f64,
}

pub(crate) fn run(args: &RunArgs) -> Result<()> {
    let labels = args
        .labels
        .as_ref()
        .map(|path| fs::read_to_string(path).with_context(|| format!("cannot read the labels in {}", path.display())));
    let labels = labels.transpose()?.unwrap_or_default();
    let config = args.common.config()?;
    let runtime =
        args.number_of_threads.into_iter().fold(args.common.runtime(&config), RuntimeBuilder::threads).build()?;

    let start = Instant::now();
    let import = args.signature.iter().fold(ImportOptions::default(), ImportOptions::signature);
    let model = import.read_file(args.model.as_ref().context("no model was given")?)?;
    let reading = start.elapsed();
    let inputs = inputs::read(model.inputs(), &args.inputs)?;
    check_output_files(args, &model)?;

    let start = Instant::now();
    let options = args.load_options(&config);
    let network = runtime.load_with(&model, &options.input_shapes(inputs.iter().map(|input| input.info().shape)))?;
    let loading = reading + start.elapsed();

    let mut memory = network.working_memory();
    let (results, latency_ms) = measure(args, &mut memory, &inputs.iter().map(Tensor::view).collect::<Vec<_>>())?;
    let Summary { nodes_by_backend, partitions, copied_bytes, arena_bytes, .. } = memory.summary();
    let events = memory.stop_profiling();
    let profile = args.profile.then(|| profile::rows(&events, args.iterations as usize));
    let report = Report {
        load_ms: milliseconds(loading),
        latency_ms,
        nodes_by_backend,
        partitions,
        copied_bytes,
        arena_bytes,
        profile,
    };

    let named: Vec<_> = model.output_names().iter().zip(results.iter().map(Tensor::view)).collect();
    let mut files = PendingFiles::default();
    for (path, (name, tensor)) in args.outputs.iter().zip(&named) {
        files.add(path, |file| outputs::write_file(name, tensor, path, file))?;
    }
    if let Some(path) = &args.trace {
        files.add(path, |file| Ok(serde_json::to_writer(file, &profile::trace(&events))?))?;
    }
    if let Some(path) = &args.dot {
        files.add(path, |file| {
            network.placements().iter().try_for_each(|graph| file.write_all(graph.to_dot().as_bytes()))
        })?;
    }
    files.add_json(&args.common, &report)?;
    files.commit()?;
    if !args.common.json_takes_stdout() {
        print(args, &named, &labels, &report)?;
    }
    Ok(())
}

fn check_output_files(args: &RunArgs, model: &Model) -> Result<()> {
    let (files, names) = (args.outputs.len(), model.output_names());
    ensure!(
        files == 0 || files == names.len(),
        "-w names {files} files, but the model has {} outputs: {}",
        names.len(),
        names.join(", ")
    );

    let sources = args.inputs.iter().chain(&args.model).chain(&args.labels);
    let sources: Vec<_> =
        sources.filter_map(|path| fs::canonicalize(path).ok()).filter(|path| path.is_file()).collect();
    for path in args.outputs.iter().chain(&args.common.json) {
        let is_source = fs::canonicalize(path).is_ok_and(|path| sources.contains(&path));
        ensure!(!is_source, "{} is read by this command, so it will not be overwritten", path.display());
    }
    Ok(())
}

/// The outputs of the last run, and the times of those after the warm-up.
fn measure(args: &RunArgs, memory: &mut WorkingMemory, inputs: &[TensorView<'_>]) -> Result<(Vec<Tensor>, Latency)> {
    for _ in 0..args.warmup {
        memory.reset_state();
        memory.run(inputs)?;
    }
    if args.profile || args.trace.is_some() {
        memory.start_profiling();
    }
    let mut times = Vec::with_capacity(args.iterations.min(1 << 16) as usize);
    loop {
        memory.reset_state();
        let start = Instant::now();
        let outputs = memory.run(inputs)?;
        times.push(start.elapsed());
        if times.len() >= args.iterations as usize {
            times.sort_unstable();
            let percentile =
                |percent: usize| milliseconds(times[(times.len() * percent).div_ceil(100).saturating_sub(1)]);
            let latency = Latency { min: percentile(0), median: percentile(50), p90: percentile(90) };
            return Ok((outputs.iter().map(|output| output.to_tensor()).collect::<Result<_, _>>()?, latency));
        }
    }
}

fn print(args: &RunArgs, results: &[(&String, TensorView<'_>)], labels: &str, report: &Report) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let labels: Vec<_> = labels.trim_start_matches('\u{feff}').trim_end().lines().collect();
    for (name, tensor) in results {
        match args.top {
            Some(count) => outputs::print_top(name, tensor, count as usize, &labels, &mut out)?,
            None if args.do_not_print_output => {}
            None => outputs::print_values(name, tensor, &mut out)?,
        }
    }
    if let Some(rows) = &report.profile {
        profile::print(rows, &mut out)?;
    }
    let nodes: Vec<_> = report.nodes_by_backend.iter().map(|(id, count)| format!("; {count} nodes on {id}")).collect();
    let median = if args.iterations > 1 { format!(" (median of {})", args.iterations) } else { String::new() };
    writeln!(
        out,
        "Loaded in {:.2} ms, ran in {:.3} ms{median}{}",
        report.load_ms,
        report.latency_ms.median,
        nodes.concat()
    )?;
    out.flush()
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
