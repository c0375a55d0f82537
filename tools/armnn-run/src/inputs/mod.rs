//! Turns the files that the command line names into a model's inputs.

mod array;
mod audio;
mod numbers;
pub(crate) mod photo;
pub(crate) mod text;

use std::fs;
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use armnn::model::{Input, InputHints};
use armnn::{Model, Shape, Tensor, TensorInfo, npy};

use crate::args::InputArgs;
use crate::files::{self, Format};
use crate::terminal::note;

/// The files for each run. A model that is given none has one set, of zeros.
pub(crate) struct InputSets<'a> {
    args: &'a InputArgs,
    targets: Vec<Target<'a>>,
    /// Each has a file for each input, in the model's order.
    sets: Vec<Vec<PathBuf>>,
    pub(crate) is_folder: bool,
}

/// What a file is read as.
pub(crate) struct Target<'a> {
    /// With the shape that `-s` gives it.
    input: Input,
    hints: Option<&'a InputHints>,
    /// Whether files hold real numbers, rather than stored values.
    quantize: bool,
}

impl<'a> InputSets<'a> {
    pub(crate) fn new(model: &'a Model, args: &'a InputArgs) -> Result<Self> {
        let names: Vec<_> = model.inputs().iter().map(|input| input.name.as_str()).collect();
        let target = |(index, input): (usize, &Input)| Target {
            input: input.clone(),
            hints: model.metadata().inputs.get(index),
            quantize: args.quantize_input,
        };
        let mut targets: Vec<_> = model.inputs().iter().enumerate().map(target).collect();
        let (order, paths) = files::assign("input", &names, &args.names, &args.files)?;
        ensure!(
            args.shapes.is_empty() || args.shapes.len() == order.len(),
            "-s gives {} shapes for {} inputs",
            args.shapes.len(),
            order.len()
        );
        for (&index, shape) in order.iter().zip(&args.shapes) {
            let input = &mut targets[index].input;
            ensure!(input.accepts(shape), "-s gives {shape} to input `{}`, which is {input}", input.name);
            *input = Input::fixed(&input.name, TensorInfo::new(input.element.clone(), *shape));
        }

        let is_folder = matches!(&paths[..], [path] if path.is_dir());
        let paths = if is_folder { folder_contents(&paths[0])? } else { paths };
        let is_archive = |path: &PathBuf| Format::of(path) == Some(Format::Npz);
        let sets = if paths.is_empty() {
            vec![Vec::new()]
        } else if names.len() > 1 && paths.iter().all(is_archive) && (is_folder || paths.len() % names.len() != 0) {
            paths.into_iter().map(|archive| vec![archive; names.len()]).collect()
        } else {
            let list: Vec<_> = model.inputs().iter().map(|input| format!("`{}` {input}", input.name)).collect();
            let complete = order.len() == names.len()
                && paths.len().is_multiple_of(names.len())
                && (!is_folder || names.len() == 1);
            ensure!(
                complete,
                "-d names {} files, but the model has {} inputs: {}",
                paths.len(),
                names.len(),
                list.join(", ")
            );
            let in_order = |set: &[PathBuf]| {
                (0..set.len())
                    .flat_map(|index| order.iter().position(|&own| own == index))
                    .map(|at| set[at].clone())
                    .collect()
            };
            paths.chunks(names.len()).map(in_order).collect()
        };
        Ok(Self { args, targets, sets, is_folder })
    }

    pub(crate) fn len(&self) -> usize {
        self.sets.len()
    }

    pub(crate) fn files(&self, set: usize) -> &[PathBuf] {
        &self.sets[set]
    }

    pub(crate) fn all_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.sets.iter().flatten()
    }

    pub(crate) fn read(&self, set: usize) -> Result<Vec<Tensor>> {
        if self.sets[set].is_empty() && !self.targets.is_empty() {
            tracing::warn!("no input files were given with -d, so the inputs are zeros");
            return self.zeros(None);
        }
        let read = |(index, (target, path)): (usize, (&Target<'_>, &PathBuf))| {
            self.read_file(index, path)
                .with_context(|| format!("cannot use {} as input `{}`", path.display(), target.input.name))
        };
        self.targets.iter().zip(&self.sets[set]).enumerate().map(read).collect()
    }

    /// `open` is the size of the dimensions that nothing else gives.
    pub(crate) fn zeros(&self, open: Option<usize>) -> Result<Vec<Tensor>> {
        let zeros = |Target { input, .. }: &Target<'_>| {
            let assumed = || {
                let shape =
                    Shape::new(&input.dims.as_ref()?.iter().map(|dim| dim.or(open)).collect::<Option<Vec<_>>>()?)
                        .ok()?;
                note(format_args!("input `{}` is taken as {shape}; -s gives it another shape", input.name));
                Some(shape)
            };
            let shape = input.default_shape.or_else(assumed).ok_or_else(|| open_dimensions(input))?;
            Ok(Tensor::zeroed(TensorInfo::new(input.element.data_type, shape))?)
        };
        self.targets.iter().map(zeros).collect()
    }

    fn read_file(&self, index: usize, path: &Path) -> Result<Tensor> {
        let (target, bytes) = (&self.targets[index], fs::read(path)?);
        match Format::sniff(path, &bytes) {
            Format::Photo => photo::read(target, &bytes, &self.args.photo),
            Format::Wav => audio::read(target, &bytes),
            format => read_tensor(target, format, &bytes, index),
        }
    }
}

/// Reads what an output should be, from a file such as `-w` writes.
pub(crate) fn read_expected(path: &Path, name: &str, info: &TensorInfo, place: usize) -> Result<Tensor> {
    let read = || {
        let (target, bytes) =
            (Target { input: Input::fixed(name, info.clone()), hints: None, quantize: false }, fs::read(path)?);
        read_tensor(&target, Format::sniff(path, &bytes), &bytes, place)
    };
    read().with_context(|| format!("cannot compare output `{name}` with {}", path.display()))
}

/// `place` is the tensor's position, for archives whose names say nothing.
fn read_tensor(target: &Target<'_>, format: Format, bytes: &[u8], place: usize) -> Result<Tensor> {
    match format {
        Format::Npy => array::fit(target, npy::read(bytes)?),
        Format::Npz => array::fit(target, npy::read(&unpack(bytes, &target.input.name, place)?)?),
        Format::Text | Format::Table(_) => text::read(target, bytes),
        Format::Photo | Format::Wav => bail!("a photo or a sound cannot be used here"),
        Format::Raw => {
            let (data_type, size) = (target.input.element.data_type, target.input.element.data_type.size());
            let context = || format!("it has {} raw bytes, and a value takes {size}", bytes.len());
            let shape = target.shape_for(bytes.len().div_ceil(size)).with_context(context)?;
            ensure!(data_type != armnn::DataType::Bool || bytes.iter().all(|&byte| byte < 2), "a bool must be 0 or 1");
            Tensor::from_bytes(TensorInfo::new(data_type, shape), bytes).with_context(context)
        }
    }
}

fn unpack(bytes: &[u8], name: &str, index: usize) -> Result<Vec<u8>> {
    const MOST_BYTES: u64 = 1 << 32;
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes))?;
    let candidates = [name.to_owned(), format!("arr_{index}"), format!("input_{index}"), format!("output_{index}")];
    let named = candidates.iter().find_map(|stem| archive.index_for_name(&format!("{stem}.npy")));
    let Some(member) = named.or((archive.len() == 1).then_some(0)) else {
        bail!(
            "it has no array `{name}`, only: {}",
            archive.file_names().map(|name| name.trim_end_matches(".npy")).collect::<Vec<_>>().join(", ")
        );
    };
    let mut contents = Vec::new();
    archive.by_index(member)?.take(MOST_BYTES).read_to_end(&mut contents)?;
    Ok(contents)
}

fn folder_contents(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>());
    let mut paths = entries.with_context(|| format!("cannot read {}", folder.display()))?;
    paths.retain(|path| {
        path.is_file() && path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
    });
    paths.sort();
    let (known, others): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| Format::of(path).is_some());
    others.iter().for_each(|path| note(format_args!("{} is left out: its name tells no known format", path.display())));
    ensure!(!known.is_empty(), "{} holds no input file", folder.display());
    Ok(known)
}

fn open_dimensions(input: &Input) -> anyhow::Error {
    anyhow!(
        "input `{}` is {input}, which leaves its shape open; give it with -s, or as a .npy file with -d",
        input.name
    )
}

impl Target<'_> {
    /// The shape for `count` values: the default one, or else with the only open dimension to suit.
    fn shape_for(&self, count: usize) -> Result<Shape> {
        let input = &self.input;
        if let Some(shape) = input.default_shape.filter(|shape| shape.element_count() == count) {
            return Ok(shape);
        }
        let dims = input.dims.as_ref().ok_or_else(|| open_dimensions(input))?;
        let fixed = dims.iter().flatten().fold(1usize, |product, &dim| product.saturating_mul(dim));
        match dims.iter().filter(|dim| dim.is_none()).count() {
            0 => bail!("expected {fixed} values for {input}, found {count}"),
            1 => ensure!(
                count > 0 && count.is_multiple_of(fixed),
                "expected a multiple of {fixed} values for {input}, found {count}"
            ),
            _ => return Err(open_dimensions(input)),
        }
        Ok(Shape::new(&dims.iter().map(|dim| dim.unwrap_or(count / fixed)).collect::<Vec<_>>())?)
    }
}
