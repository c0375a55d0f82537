//! Prints outputs, and writes them to files.

mod classes;
mod detections;

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use armnn::{DataType, Model, Tensor, TensorView, npy};
use classes::Labels;
use detections::Detection;

use crate::args::OutputArgs;
use crate::files::{self, Format, PendingFiles};
use crate::inputs::{InputSets, photo, read_expected};
use crate::terminal::plain;

/// More values than this are summarised on a terminal.
const MOST_PRINTED: usize = 64;
/// The classes to print for a photo or a sound, where `--top` does not say.
const USUAL_TOP: usize = 5;

/// Does with each set of outputs what the flags ask for.
pub(crate) struct Sink<'a> {
    args: &'a OutputArgs,
    names: Vec<&'a str>,
    /// The outputs that the flags are about, in their order.
    chosen: Vec<usize>,
    paths: Vec<PathBuf>,
    expected: Vec<PathBuf>,
    labels: Labels,
    /// Whether `-w` and `--draw` name folders.
    is_batch: bool,
    /// The rows for `--csv`.
    rows: Vec<[String; 5]>,
    pub(crate) mismatches: Vec<String>,
}

impl<'a> Sink<'a> {
    pub(crate) fn new(
        args: &'a OutputArgs,
        model: &'a Model,
        model_path: &Path,
        inputs: &InputSets<'_>,
    ) -> Result<Self> {
        let names: Vec<_> = model.output_names().iter().map(String::as_str).collect();
        let (chosen, paths) = files::assign("output", &names, &args.names, &args.files)?;
        let (_, expected) = files::assign("output", &[], &[], &args.expected)?;
        let is_whole = |paths: &[PathBuf]| {
            paths.len().is_multiple_of(chosen.len()) || paths.iter().all(|path| Format::of(path) == Some(Format::Npz))
        };
        for (flag, paths) in [("-w", &paths), ("-C", &expected)] {
            let fits = if inputs.is_folder && flag == "-w" { paths.len() <= 1 } else { is_whole(paths) };
            let wanted = if inputs.is_folder {
                "a batch is written to one folder".into()
            } else {
                format!("the model has {} outputs: {}", names.len(), names.join(", "))
            };
            ensure!(fits, "{flag} names {} files, but {wanted}", paths.len());
        }
        let labels = Labels::new(args.labels.as_deref(), model, model_path)?;
        Ok(Self {
            args,
            names,
            chosen,
            paths,
            expected,
            labels,
            is_batch: inputs.is_folder,
            rows: Vec::new(),
            mismatches: Vec::new(),
        })
    }

    pub(crate) fn sources(&self) -> impl Iterator<Item = &PathBuf> {
        self.expected.iter().chain(&self.args.labels)
    }

    /// The number of sets of files that `-w` names. They take turns.
    pub(crate) fn file_sets(&self) -> usize {
        if self.is_batch { 0 } else { self.paths.len().div_ceil(self.per_set(&self.paths)) }
    }

    /// An archive holds a whole set.
    fn per_set(&self, paths: &[PathBuf]) -> usize {
        if paths.len().is_multiple_of(self.chosen.len()) { self.chosen.len().max(1) } else { 1 }
    }

    /// The chosen outputs with their names, as real numbers if that is asked for.
    pub(crate) fn select(&self, outputs: armnn::Outputs<'_>) -> Result<Vec<(&'a str, Tensor)>> {
        let own = |view: TensorView<'_>| match self.args.dequantize_output && view.info().quantization().is_some() {
            true => Tensor::from_slice(
                view.info().shape,
                &reals(&view).into_iter().map(|real| real as f32).collect::<Vec<_>>(),
            ),
            false => view.to_tensor(),
        };
        self.chosen
            .iter()
            .filter_map(|&index| Some((self.names[index], outputs.get(index)?)))
            .map(|(name, view)| Ok((name, own(view)?)))
            .collect()
    }

    pub(crate) fn write(&self, set: usize, results: &[(&str, Tensor)], files: &mut PendingFiles) -> Result<()> {
        let per_set = self.per_set(&self.paths);
        for (index, path) in self.paths[set * per_set..][..per_set].iter().enumerate() {
            let own = if per_set == results.len() { &results[index..=index] } else { results };
            files.add(path, |file| write_file(own, Format::of(path), file))?;
        }
        Ok(())
    }

    /// Checks, prints and draws the results for the input files `sources`.
    pub(crate) fn present(
        &mut self,
        set: usize,
        sources: &[PathBuf],
        results: &[(&str, Tensor)],
        files: &mut PendingFiles,
        out: &mut dyn Write,
    ) -> Result<()> {
        self.check(set, results)?;
        let source = sources.first().map_or(Path::new(""), PathBuf::as_path);
        let file_name = source.file_name().unwrap_or_default().to_string_lossy();
        for folder in self.paths.iter().filter(|_| self.is_batch) {
            fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
            for (index, (_, tensor)) in self.chosen.iter().zip(results) {
                files.add(&folder.join(format!("{file_name}.output_{index}.npy")), |file| {
                    npy::write(&tensor.view(), file)
                })?;
            }
        }

        let is_media = sources.iter().any(|path| matches!(Format::of(path), Some(Format::Photo | Format::Wav)));
        let found = detections::find(results, &self.labels, self.args.min_score);
        if let Some(found) = &found {
            detections::print(found, out)?;
            self.rows.extend(found.iter().map(|Detection { class, label, score, .. }| {
                [file_name.to_string(), "detections".into(), class.to_string(), label.clone(), score.to_string()]
            }));
        }
        if let Some(target) = &self.args.draw {
            let found =
                found.as_ref().context("--draw needs a detector's outputs: boxes, classes, scores and their count")?;
            let photo = fs::read(source)
                .ok()
                .and_then(|bytes| photo::decode(&bytes).ok())
                .context("--draw needs a photo as the input")?;
            let path = if self.is_batch {
                fs::create_dir_all(target).map(|()| target.join(&*file_name))?
            } else {
                target.clone()
            };
            files.add(&path, |file| detections::draw(photo.into_rgb8(), found, &path, file))?;
        }
        for (name, tensor) in results.iter().filter(|_| found.is_none() || !is_media) {
            let classes = tensor.info().shape.last().copied().unwrap_or(0);
            let wants_classes =
                self.args.labels.is_some() || self.args.csv.is_some() || (is_media && self.labels.suit(classes));
            match self
                .args
                .top
                .map(|count| count as usize)
                .or(wants_classes.then_some(USUAL_TOP))
                .filter(|_| found.is_none())
            {
                Some(count) => {
                    for row in classes::best(&tensor.view(), count, &self.labels) {
                        writeln!(out, "{}:", plain(name))?;
                        row.iter()
                            .try_for_each(|(_, label, score)| writeln!(out, "  {score:8.4}  {}", plain(label)))?;
                        self.rows.extend(row.into_iter().map(|(class, label, score)| {
                            [file_name.to_string(), name.to_string(), class.to_string(), label, score.to_string()]
                        }));
                    }
                }
                None if self.args.do_not_print_output => {}
                None => print_values(name, &tensor.view(), out)?,
            }
        }
        Ok(())
    }

    fn check(&mut self, set: usize, results: &[(&str, Tensor)]) -> Result<()> {
        let per_set = self.per_set(&self.expected);
        for (index, (name, tensor)) in results.iter().enumerate() {
            let Some(place) = (set * per_set + index % per_set).checked_rem(self.expected.len()) else { break };
            let expected = read_expected(&self.expected[place], name, tensor.info(), index)?;
            let difference = tensor.view().difference(&expected.view(), self.args.atol);
            self.mismatches.extend(difference.map(|difference| {
                format!("output `{name}` differs from {}: {difference}", self.expected[place].display())
            }));
        }
        Ok(())
    }

    pub(crate) fn finish(&self, files: &mut PendingFiles) -> Result<()> {
        let Some(path) = &self.args.csv else { return Ok(()) };
        files.add(path, |file| {
            let mut table = csv::Writer::from_writer(file);
            table.write_record(["file", "output", "class", "label", "score"])?;
            for [source, output, class, label, score] in &self.rows {
                table.write_record([&as_text(source), &as_text(output), class, &as_text(label), score])?;
            }
            table.flush()
        })
    }
}

/// A spreadsheet would take some names as formulas.
fn as_text(name: &str) -> String {
    format!("{}{}", if name.starts_with(['=', '+', '-', '@']) { "'" } else { "" }, plain(name))
}

/// The real numbers that a tensor stands for.
fn reals(tensor: &TensorView<'_>) -> Vec<f64> {
    let (info, mut values) = (tensor.info(), tensor.to_f64());
    if let Some(mapping) = info.quantization() {
        let [_, size, inner] = mapping.axis().map_or([1; 3], |axis| info.shape.around(axis));
        for (position, value) in values.iter_mut().enumerate() {
            let (scale, zero) = mapping.at(position / inner % size);
            *value = (*value - f64::from(zero)) * f64::from(scale);
        }
    }
    values
}

/// Only an archive takes more than one tensor.
fn write_file(tensors: &[(&str, Tensor)], format: Option<Format>, file: &mut dyn Write) -> io::Result<()> {
    let (name, tensor) = (tensors[0].0, tensors[0].1.view());
    match format {
        Some(Format::Npy) => npy::write(&tensor, file),
        Some(Format::Raw) => file.write_all(tensor.bytes()),
        Some(Format::Npz) => {
            let mut archive = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
            for (index, (name, tensor)) in tensors.iter().enumerate() {
                let is_safe = !name.is_empty()
                    && files::safe_name(name) == *name
                    && tensors[..index].iter().all(|(other, _)| other != name);
                let stem = if is_safe { name.to_string() } else { format!("output_{index}") };
                archive.start_file(stem + ".npy", zip::write::SimpleFileOptions::default().large_file(true))?;
                npy::write(&tensor.view(), &mut archive)?;
            }
            file.write_all(archive.finish()?.get_ref())
        }
        Some(Format::Table(separator)) => {
            let columns = tensor.info().shape.last().map_or(1, |&size| size.max(1));
            texts(&tensor).chunks(columns).try_for_each(|row| writeln!(file, "{}", row.join(&separator.to_string())))
        }
        _ => writeln!(file, "{}, {} : {}", plain(name), type_name(&tensor), texts(&tensor).join(" ")),
    }
}

/// Arm NN's name for a type.
fn type_name(tensor: &TensorView<'_>) -> String {
    match tensor.info().data_type() {
        DataType::U8 => "QAsymmU8".into(),
        DataType::I8 => "QAsymmS8".into(),
        DataType::I16 => "QSymmS16".into(),
        DataType::Bf16 => "BFloat16".into(),
        DataType::Bool => "Boolean".into(),
        DataType::U16 | DataType::U32 | DataType::U64 => format!("Unsigned{}", 8 * tensor.info().data_type().size()),
        other => format!("{}{}", if other.is_float() { "Float" } else { "Signed" }, 8 * other.size()),
    }
}

pub(crate) fn print_values(name: &str, tensor: &TensorView<'_>, out: &mut dyn Write) -> io::Result<()> {
    let (name, info) = (plain(name), tensor.info());
    if info.shape.element_count() <= MOST_PRINTED || !io::stdout().is_terminal() {
        return writeln!(out, "{name}: {}", texts(tensor).join(" "));
    }
    let (values, texts) = (tensor.to_f64(), texts(tensor));
    let [least, greatest] = [f64::min, f64::max].map(|pick| values.iter().copied().fold(f64::NAN, pick));
    let (mean, missing) =
        (values.iter().sum::<f64>() / values.len() as f64, values.iter().filter(|value| value.is_nan()).count());
    writeln!(out, "{name}: {} ... {}", texts[..8].join(" "), texts[texts.len() - 4..].join(" "))?;
    let missing = if missing > 0 { format!(", {missing} NaN") } else { String::new() };
    writeln!(
        out,
        "  {info}: from {} to {}, mean {}{missing}; -w writes them all",
        least as f32, greatest as f32, mean as f32
    )
}

/// Stored values, each with as many digits as it takes to read it back exactly.
fn texts(tensor: &TensorView<'_>) -> Vec<String> {
    match (tensor.to_integers(), tensor.info().data_type()) {
        (Some(values), _) => values.iter().map(i128::to_string).collect(),
        (None, DataType::F64) => tensor.to_f64().iter().map(|value| format!("{value:?}")).collect(),
        (None, _) => tensor.to_f64().iter().map(|&value| format!("{:?}", value as f32)).collect(),
    }
}
