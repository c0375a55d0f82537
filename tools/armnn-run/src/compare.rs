//! The `compare` command.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail};
use armnn::{Graph, LoadOptions, Model, NodeResult, Runtime, Tensor, TensorView, npy};
use serde::Serialize;

use crate::args::CompareArgs;
use crate::dump::each_node;
use crate::files::PendingFiles;
use crate::inputs::InputSets;
use crate::run::views;
use crate::terminal::{Stdout, plain};

#[derive(Serialize)]
struct Report {
    /// How each output that differs does.
    outputs: Vec<String>,
    first_difference: Option<Culprit>,
}

#[derive(Serialize)]
struct Culprit {
    node: String,
    operator: String,
    /// A backend, or a rewrite.
    cause: String,
    difference: String,
    reproducer: Option<PathBuf>,
}

struct Comparison<'a> {
    runtime: &'a Runtime,
    model: &'a Model,
    inputs: &'a [TensorView<'a>],
    options: &'a LoadOptions,
}

pub(crate) fn compare(args: &CompareArgs) -> Result<()> {
    let ((runtime, options), model) = (args.model.set_up()?, args.model.read()?);
    let sets = InputSets::new(&model, &args.model.inputs)?;
    let (inputs, mut files) = (sets.read(0)?, PendingFiles::sparing(args.model.sources().chain(sets.all_files())));
    let options = options.input_shapes(inputs.iter().map(|input| input.info().shape));
    let comparison = Comparison { runtime: &runtime, model: &model, inputs: &views(&inputs), options: &options };

    let trusted = match &args.against[..] {
        [] => options.clone().optimize(false),
        backends => options.clone().backends(backends).unpinned(),
    };
    let expected = comparison.run(&trusted)?;
    let outputs = differences(&model, &comparison.run(&options)?, &expected);
    let first_difference = match &args.against[..] {
        [] if outputs.is_empty() => None,
        [] => comparison.first_harmful_rewrite(&expected)?,
        backends => comparison.first_wrong_node(backends, &args.reproducer, &mut files)?,
    };
    let report = Report { outputs, first_difference };
    files.add_json(&args.model.common, &report)?;
    files.commit()?;

    let mut out = Stdout::new(args.model.common.json_takes_stdout());
    report.outputs.iter().try_for_each(|difference| writeln!(out, "{}", plain(difference)))?;
    let Some(Culprit { node, operator, cause, difference, reproducer }) = &report.first_difference else {
        if report.outputs.is_empty() {
            return Ok(writeln!(out, "The results agree.")?);
        }
        bail!(
            "the outputs differ, though each node agrees when it runs alone: a fusion is wrong, or float rounding adds up"
        );
    };
    writeln!(
        out,
        "The first difference is at node `{}`, {operator}, from {cause}:\n  {}",
        plain(node),
        plain(difference)
    )?;
    if let Some(folder) = reproducer.as_ref().map(|folder| folder.display()) {
        writeln!(
            out,
            "It is saved as a case. Replay it with:\n  armnn-conformance --backend {cause} --cases {folder} --filter Folders/"
        )?;
    }
    bail!("the results differ")
}

/// How each output that differs does.
pub(crate) fn differences(model: &Model, actual: &[Tensor], expected: &[Tensor]) -> Vec<String> {
    let pairs = model.output_names().iter().zip(actual.iter().zip(expected));
    pairs
        .filter_map(|(name, (a, b))| {
            Some(format!("output `{name}` differs: {}", a.view().difference(&b.view(), None)?))
        })
        .collect()
}

impl Comparison<'_> {
    fn run(&self, options: &LoadOptions) -> armnn::Result<Vec<Tensor>> {
        self.runtime.load_with(self.model, options)?.run(self.inputs)
    }

    /// Each node runs again on the trusted backends with the inputs that it had, so earlier rounding cannot mislead.
    fn first_wrong_node(&self, trusted: &[String], folder: &Path, files: &mut PendingFiles) -> Result<Option<Culprit>> {
        let take = |result: &NodeResult<'_>| {
            let outputs = result.outputs.iter().map(TensorView::to_tensor).collect::<armnn::Result<Vec<_>>>()?;
            Ok((result.isolate()?, outputs, result.backend.to_owned()))
        };
        let (alone, mut found) = (LoadOptions::default().backends(trusted).optimize(false), None);
        each_node(self.runtime, self.model, self.options, self.inputs, take, |((graph, inputs), outputs, backend)| {
            let Some(node) = graph.nodes().next().filter(|_| found.is_none()) else { return Ok(()) };
            let expected = self.runtime.load_with(&graph.clone().into(), &alone)?.run(&views(&inputs))?;
            if let Some(difference) =
                outputs.iter().zip(&expected).find_map(|(a, b)| a.view().difference(&b.view(), None))
            {
                save_case(folder, &graph, [("input", &inputs), ("output", &expected)], files)?;
                let (node, operator, difference) = (node.node().name.clone(), node.to_string(), difference.to_string());
                found = Some(Culprit { node, operator, cause: backend, difference, reproducer: Some(folder.into()) });
            }
            Ok(())
        })?;
        Ok(found)
    }

    /// Bisects the number of rewrites.
    fn first_harmful_rewrite(&self, expected: &[Tensor]) -> Result<Option<Culprit>> {
        let rewrites = Arc::new(Mutex::new(Vec::new()));
        let log = rewrites.clone();
        self.run(&self.options.clone().observe_rewrites(move |rewrite| {
            let entry = [
                rewrite.replaced.node().name.clone(),
                rewrite.replaced.to_string(),
                format!("rewrite {} ({})", rewrite.number, rewrite.pass),
            ];
            log.lock().unwrap_or_else(PoisonError::into_inner).push(entry);
        }))?;
        let rewrites = std::mem::take(&mut *rewrites.lock().unwrap_or_else(PoisonError::into_inner));
        let after = |count: usize| {
            self.run(&self.options.clone().max_rewrites(count))
                .map(|outputs| differences(self.model, &outputs, expected))
        };
        let counts: Vec<_> = (1..=rewrites.len()).collect();
        let harmless = counts.partition_point(|&count| after(count).is_ok_and(|differences| differences.is_empty()));
        let Some([node, operator, cause]) = rewrites.into_iter().nth(harmless) else { return Ok(None) };
        Ok(Some(Culprit { node, operator, cause, difference: after(harmless + 1)?.join("; "), reproducer: None }))
    }
}

fn save_case(folder: &Path, graph: &Graph, tensors: [(&str, &[Tensor]); 2], files: &mut PendingFiles) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let (model, is_empty) = (folder.join("model.graph"), fs::read_dir(folder)?.next().is_none());
    anyhow::ensure!(
        is_empty || model.exists(),
        "{} holds other files; name another folder with --reproducer",
        folder.display()
    );
    files.add(&model, |file| file.write_all(&graph.to_bytes()))?;
    for (stem, tensors) in tensors {
        let path = |index: usize| folder.join(format!("{stem}_{index}.npy"));
        tensors
            .iter()
            .enumerate()
            .try_for_each(|(index, tensor)| files.add(&path(index), |file| npy::write(&tensor.view(), file)))?;
        // An earlier reproducer may have had more.
        (tensors.len()..).map(path).take_while(|path| path.exists()).try_for_each(fs::remove_file)?;
    }
    Ok(())
}
