//! The names of classes, and the best classes of an output.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use armnn::{Model, TensorView};

use crate::inputs::text::decode;
use crate::terminal::note;

pub(super) struct Labels(Vec<String>);

impl Labels {
    /// From a file, or else those that are packed in the model.
    pub(super) fn new(file: Option<&Path>, model: &Model, model_path: &Path) -> Result<Self> {
        let text = match file {
            Some(path) => {
                let text = fs::read(path)
                    .map_err(anyhow::Error::from)
                    .and_then(|bytes| decode(&bytes).context("it is not text"));
                text.with_context(|| format!("cannot read the labels in {}", path.display()))?
            }
            None => packed(model, model_path).unwrap_or_default(),
        };
        Ok(Self(
            text.replace("\r\n", "\n")
                .trim_end()
                .split_terminator(['\n', '\r'])
                .map(|line| line.trim().to_owned())
                .collect(),
        ))
    }

    pub(super) fn suit(&self, classes: usize) -> bool {
        !self.0.is_empty() && self.0.len().abs_diff(classes) <= 1
    }

    pub(super) fn name(&self, class: usize) -> String {
        self.0.get(class).cloned().unwrap_or_else(|| format!("class {class}"))
    }

    /// Some models and some lists have a first class for the background, and others do not.
    fn name_among(&self, class: usize, classes: usize) -> String {
        let count = self.0.len();
        if count == 0 || count == classes {
            return self.name(class);
        } else if !self.suit(classes) {
            note(format_args!("there are {count} labels, but {classes} classes"));
            return self.name(class);
        }
        note(format_args!(
            "there are {count} labels and {classes} classes, so the first of the longer list is taken as the background"
        ));
        (class + count).checked_sub(classes).map_or("background".into(), |index| self.name(index))
    }
}

fn packed(model: &Model, path: &Path) -> Option<String> {
    const MOST_BYTES: u64 = 1 << 24;
    let (name, mut bytes) = (model.metadata().label_file.as_ref()?, Vec::new());
    let mut archive = zip::ZipArchive::new(File::open(path).ok()?).ok()?;
    archive.by_name(name).ok()?.take(MOST_BYTES).read_to_end(&mut bytes).ok()?;
    decode(&bytes)
}

/// For each row along the last axis that is longer than 1, the best classes with their names and real scores.
pub(super) fn best(tensor: &TensorView<'_>, count: usize, labels: &Labels) -> Vec<Vec<(usize, String, f32)>> {
    let classes = tensor.info().shape.iter().rev().copied().find(|&size| size > 1).unwrap_or(1);
    let rank = |row: &[f64]| {
        let mut ranking: Vec<_> = (0..classes).collect();
        ranking.sort_by(|&a, &b| row[b].total_cmp(&row[a]));
        ranking
            .into_iter()
            .take(count)
            .map(|class| (class, labels.name_among(class, classes), row[class] as f32))
            .collect()
    };
    super::reals(tensor).chunks(classes).map(rank).collect()
}
