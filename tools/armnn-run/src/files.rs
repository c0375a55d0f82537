//! Writes files whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;
use tempfile::TempPath;

use crate::args::CommonArgs;

/// Files that are written under temporary names, and take their own only when all of them are complete.
#[derive(Default)]
pub(crate) struct PendingFiles {
    renames: Vec<(TempPath, PathBuf)>,
    stdout: Vec<u8>,
}

impl PendingFiles {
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
        Ok(io::stdout().write_all(&self.stdout)?)
    }

    fn open(&mut self, path: &Path) -> io::Result<File> {
        // A device or a pipe must not be replaced, and a folder gives the right error this way.
        if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            return File::options().write(true).open(path);
        }
        // Replace the target of a symbolic link, not the link.
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let create = |temporary: &Path| File::create_new(temporary);
        let (file, temporary) = tempfile::Builder::new().make_in(path.parent().unwrap_or(&path), create)?.into_parts();
        self.renames.push((temporary, path));
        Ok(file)
    }
}

/// Whether a file's name asks for NumPy's format.
pub(crate) fn is_npy(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"))
}
