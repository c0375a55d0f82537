//! The default command: loads a model, runs it and reports.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use armnn::{LoadOptions, LoadedNetwork, Model, ProfileEvent, Runtime, Summary, Tensor, TensorView};
use indicatif::ProgressBar;
use serde::Serialize;

use crate::args::{RunArgs, StudyArgs};
use crate::files::PendingFiles;
use crate::inputs::InputSets;
use crate::outputs::Sink;
use crate::terminal::{Stdout, plain, report_error};
use crate::{compare, dump, profile, report};

#[derive(Serialize)]
pub(crate) struct Report {
    pub(crate) load_ms: f64,
    pub(crate) latency_ms: Latency,
    pub(crate) nodes_by_backend: BTreeMap<String, usize>,
    pub(crate) partitions: usize,
    pub(crate) copied_bytes: usize,
    pub(crate) arena_bytes: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) profile: Option<Vec<profile::Row>>,
}

#[derive(Serialize)]
pub(crate) struct Latency {
    min: f64,
    pub(crate) median: f64,
    p90: f64,
}

/// What the runs so far have given.
struct Session<'a> {
    args: &'a RunArgs,
    sink: Sink<'a>,
    files: PendingFiles,
    out: Stdout,
    times: Vec<Duration>,
    /// The reasons to end with status 1, once all is written.
    failures: Vec<String>,
}

pub(crate) fn run(args: &RunArgs) -> Result<()> {
    let (runtime, options) = args.model.set_up()?;
    let start = Instant::now();
    let model = args.model.read()?;
    let reading = start.elapsed();
    let sets = InputSets::new(&model, &args.model.inputs)?;
    let sink = Sink::new(&args.outputs, &model, args.model.path(), &sets)?;
    let files = PendingFiles::sparing(args.model.sources().chain(sets.all_files()).chain(sink.sources()));
    let mut session = Session {
        args,
        sink,
        files,
        out: Stdout::new(args.model.common.json_takes_stdout()),
        times: Vec::new(),
        failures: Vec::new(),
    };

    // In a batch, a bad file fails alone.
    let (first_set, first) = match sets.read(0) {
        Err(error) if sets.is_folder => {
            (1..sets.len()).find_map(|set| Some((set, sets.read(set).ok()?))).ok_or(error)?
        }
        inputs => (0, inputs?),
    };
    let (start, options) = (Instant::now(), options.input_shapes(first.iter().map(|input| input.info().shape)));
    let network = runtime.load_with(&model, &options)?;
    let loading = reading + start.elapsed();

    session.study(&runtime, &model, &options, &views(&first))?;
    let (summary, events) = session.run_all(&network, &sets, (first_set, first))?;
    session.finish(&network, loading, summary, &events)
}

pub(crate) fn views(tensors: &[Tensor]) -> Vec<TensorView<'_>> {
    tensors.iter().map(Tensor::view).collect()
}

impl Session<'_> {
    /// What needs a network of its own.
    fn study(
        &mut self,
        runtime: &Runtime,
        model: &Model,
        options: &LoadOptions,
        inputs: &[TensorView<'_>],
    ) -> Result<()> {
        let StudyArgs { dump, print_intermediate_layers: prints, compare_output_with_backend: others, .. } =
            &self.args.study;
        let usual = || std::env::temp_dir().join("ArmNNIntermediateLayerOutputs");
        let folder = dump.clone().or(self.args.study.print_intermediate_layers_to_file.then(usual));
        if folder.is_some() || *prints {
            let out = prints.then_some(&mut self.out as &mut dyn Write);
            dump::dump(runtime, model, options, inputs, folder.as_deref(), &mut self.files, out)?;
        }
        if !others.is_empty() {
            let [own, theirs] = [options.clone(), options.clone().backends(others)]
                .map(|options| runtime.load_with(model, &options)?.run(inputs));
            let differences = compare::differences(model, &own?, &theirs?);
            self.failures
                .extend(differences.iter().map(|difference| format!("against {}, {difference}", others.join(","))));
        }
        Ok(())
    }

    fn run_all(
        &mut self,
        network: &LoadedNetwork,
        sets: &InputSets<'_>,
        mut loaded: (usize, Vec<Tensor>),
    ) -> Result<(Summary, Vec<ProfileEvent>)> {
        let (study, mut memory) = (&self.args.study, network.working_memory());
        for _ in 0..study.warmup {
            memory.reset_state();
            memory.run(&views(&loaded.1))?;
        }
        if study.profile || study.trace.is_some() || study.report.is_some() {
            memory.start_profiling();
        }
        let total = (study.iterations as usize).max(sets.len()).max(self.sink.file_sets());
        let bar = if sets.is_folder && io::stderr().is_terminal() {
            ProgressBar::new(total as u64)
        } else {
            ProgressBar::hidden()
        };
        for turn in 0..total {
            let (set, is_last_of) = (turn % sets.len(), |count: usize| turn + count >= total);
            let mut attempt = || -> Result<()> {
                if loaded.0 != set {
                    loaded = (set, sets.read(set)?);
                }
                let inputs = views(&loaded.1);
                memory.reset_state();
                let start = Instant::now();
                let outputs = memory.run(&inputs)?;
                self.times.push(start.elapsed());
                if !is_last_of(sets.len().max(self.sink.file_sets())) {
                    return Ok(());
                }
                let (results, mut text) = (self.sink.select(outputs)?, Vec::new());
                if is_last_of(self.sink.file_sets()) {
                    self.sink.write(turn % self.sink.file_sets(), &results, &mut self.files)?;
                }
                if is_last_of(sets.len()) {
                    self.sink.present(set, sets.files(set), &results, &mut self.files, &mut text)?;
                }
                if sets.len() > 1 && !text.is_empty() {
                    text.splice(..0, format!("{}\n", plain(&sets.files(set)[0].to_string_lossy())).into_bytes());
                }
                Ok(bar.suspend(|| self.out.write_all(&text))?)
            };
            match attempt() {
                Err(error) if sets.is_folder => {
                    bar.suspend(|| report_error(&error));
                    self.failures.push(format!("{} was not run", sets.files(set)[0].display()));
                }
                result => result?,
            }
            bar.inc(1);
        }
        bar.finish_and_clear();
        Ok((memory.summary(), memory.stop_profiling()))
    }

    fn finish(
        mut self,
        network: &LoadedNetwork,
        loading: Duration,
        summary: Summary,
        events: &[ProfileEvent],
    ) -> Result<()> {
        let (study, runs, path) = (&self.args.study, self.times.len(), self.args.model.path());
        self.times.sort_unstable();
        let percentile = |percent: usize| {
            self.times
                .get((runs * percent).div_ceil(100).saturating_sub(1))
                .map_or(0.0, |time| time.as_secs_f64() * 1e3)
        };
        let Summary { nodes_by_backend, partitions, copied_bytes, arena_bytes, .. } = summary;
        let report = Report {
            load_ms: loading.as_secs_f64() * 1e3,
            latency_ms: Latency { min: percentile(0), median: percentile(50), p90: percentile(90) },
            nodes_by_backend,
            partitions,
            copied_bytes,
            arena_bytes,
            profile: (study.profile || study.report.is_some()).then(|| profile::rows(events, runs.max(1))),
        };
        if study.threshold_time > 0.0 && percentile(100) > study.threshold_time {
            self.failures.push(format!(
                "a run took {:.3} ms, above the threshold of {} ms",
                percentile(100),
                study.threshold_time
            ));
        }

        if let Some(path) = &study.trace {
            self.files.add(path, |file| Ok(serde_json::to_writer(file, &profile::trace(events))?))?;
        }
        if let Some(path) = study.dot.clone().or(study.visualize_optimized_model.then(|| path.with_extension("dot"))) {
            self.files.add(&path, |file| {
                network.placements().iter().try_for_each(|graph| file.write_all(graph.to_dot().as_bytes()))
            })?;
        }
        if let Some(page) = &study.report {
            self.files.add(page, |file| report::write(path, &network.placements(), &report, file))?;
        }
        self.sink.finish(&mut self.files)?;
        self.files.add_json(&self.args.model.common, &report)?;
        self.files.commit()?;

        if let Some(rows) = report.profile.as_ref().filter(|_| study.profile) {
            profile::print(rows, &mut self.out)?;
        }
        let nodes: String =
            report.nodes_by_backend.iter().map(|(id, count)| format!("; {count} nodes on {id}")).collect();
        let median = if runs > 1 { format!(" (median of {runs})") } else { String::new() };
        writeln!(
            self.out,
            "Loaded in {:.2} ms, ran in {:.3} ms{median}{nodes}",
            report.load_ms, report.latency_ms.median
        )?;
        match [self.failures, self.sink.mismatches].concat() {
            none if none.is_empty() => Ok(()),
            failures => bail!("{}", failures.join("\n")),
        }
    }
}
