//! Maps a file into memory, so that weights are not copied on their way to a backend.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use armnn_plugin_api::Constant;

pub(super) fn map(path: &Path) -> io::Result<Constant> {
    let mut file = File::open(path)?;
    if file.metadata()?.is_file() {
        // SAFETY: `Model::from_file` documents that the file must not change while it is in use.
        if let Ok(mapping) = unsafe { memmap2::Mmap::map(&file) } {
            return Ok(Constant::new(mapping));
        }
    }
    // Pipes, and some file systems, cannot be mapped.
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(Constant::new(bytes))
}
