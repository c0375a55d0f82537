//! Writes files whole or not at all.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use tempfile::TempPath;

use crate::args::CommonArgs;
use crate::terminal::Stdout;

/// Files that are written under temporary names, and take their own only when all of them are complete.
#[derive(Default)]
pub(crate) struct PendingFiles {
    renames: Vec<(TempPath, PathBuf)>,
    stdout: Vec<u8>,
    /// The real paths of what the command reads, and of what it has written.
    taken: HashSet<PathBuf>,
}

impl PendingFiles {
    /// Files that never replace one of `sources`.
    pub(crate) fn sparing<'a>(sources: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        Self { taken: sources.into_iter().filter_map(|path| fs::canonicalize(path).ok()).collect(), ..Self::default() }
    }

    pub(crate) fn add(&mut self, path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let written =
            self.open(path).map(BufWriter::new).and_then(|mut file| write(&mut file).and_then(|()| file.flush()));
        written.with_context(|| format!("cannot write {}", path.display()))
    }

    /// Adds the report that `--json` asks for, if it does.
    pub(crate) fn add_json(&mut self, args: &CommonArgs, report: &impl Serialize) -> Result<()> {
        let Some(path) = &args.json else { return Ok(()) };
        let text = serde_json::to_string_pretty(report)? + "\n";
        if args.json_takes_stdout() {
            self.stdout = text.into_bytes();
            return Ok(());
        }
        self.add(path, |file| file.write_all(text.as_bytes()))
    }

    pub(crate) fn commit(self) -> Result<()> {
        for (temporary, path) in self.renames {
            temporary
                .persist(&path)
                .map_err(|e| e.error)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(Stdout::new(false).write_all(&self.stdout)?)
    }

    fn open(&mut self, path: &Path) -> io::Result<File> {
        // A device or a pipe must not be replaced, and a folder gives the right error this way.
        if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            return File::options().write(true).open(path);
        }
        // Replace the target of a symbolic link, not the link.
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        if !self.taken.insert(path.clone()) {
            return Err(io::Error::other("this command reads it or already writes it, so it will not be overwritten"));
        }
        let create = |temporary: &Path| File::create_new(temporary);
        let (file, temporary) = tempfile::Builder::new().make_in(path.parent().unwrap_or(&path), create)?.into_parts();
        self.renames.push((temporary, path));
        Ok(file)
    }
}

/// What a file of values holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Npy,
    Npz,
    Raw,
    Text,
    /// With this between its cells.
    Table(char),
    Photo,
    Wav,
}

impl Format {
    /// What its name says.
    pub(crate) fn of(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_ascii_lowercase().to_str()? {
            "npy" => Self::Npy,
            "npz" => Self::Npz,
            "raw" | "bin" => Self::Raw,
            "txt" => Self::Text,
            "csv" => Self::Table(','),
            "tsv" => Self::Table('\t'),
            "jpg" | "jpeg" | "png" => Self::Photo,
            "wav" => Self::Wav,
            _ => return None,
        })
    }

    /// What its name says, or else its contents.
    pub(crate) fn sniff(path: &Path, bytes: &[u8]) -> Self {
        Self::of(path).unwrap_or_else(|| match bytes {
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Self::Npy,
            [b'P', b'K', 3, 4, ..] => Self::Npz,
            [b'R', b'I', b'F', b'F', ..] => Self::Wav,
            [0x89, b'P', b'N', b'G', ..] | [0xFF, 0xD8, 0xFF, ..] => Self::Photo,
            _ if crate::inputs::text::decode(bytes).is_some_and(|text| !text.contains('\u{fffd}')) => Self::Text,
            _ => Self::Raw,
        })
    }
}

/// Reads a list of `FILE` or `NAME=FILE`, beside the names that `-i` or `-o` lists. Gives the position among `known`
/// that each file of a set is for, and the files.
pub(crate) fn assign(
    kind: &str,
    known: &[&str],
    listed: &[String],
    arguments: &[PathBuf],
) -> Result<(Vec<usize>, Vec<PathBuf>)> {
    let (mut names, mut paths) = (Vec::new(), Vec::new());
    for argument in arguments {
        let Some(text) = argument.to_str().filter(|_| !argument.exists()) else {
            paths.push(argument.clone());
            continue;
        };
        for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let is_name =
                |(name, _): &(&str, &str)| known.contains(name) || (kind == "input" && !Path::new(item).exists());
            let named = item.split_once('=').filter(is_name);
            names.extend(named.map(|(name, _)| name));
            paths.push(named.map_or(item, |(_, path)| path).into());
        }
    }
    if names.is_empty() {
        names.extend(listed.iter().map(|name| name.trim()));
    } else {
        ensure!(names.len() == paths.len(), "either all {kind} files have names, or none");
    }
    let mut order = Vec::new();
    for name in names {
        let position = known
            .iter()
            .position(|own| *own == name)
            .with_context(|| format!("there is no {kind} `{name}`; the model has: {}", known.join(", ")))?;
        ensure!(!order.contains(&position), "{kind} `{name}` is named twice");
        order.push(position);
    }
    Ok((if order.is_empty() { (0..known.len()).collect() } else { order }, paths))
}

/// A name from a model, as a part of a file's name.
pub(crate) fn safe_name(name: &str) -> String {
    name.chars().take(80).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}
