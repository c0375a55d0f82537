//! Reads model files.

mod file;

use std::path::Path;

use armnn_plugin_api::{AlignedBuffer, Constant};

use crate::graph::GraphError;
use crate::{Error, Model, Result};

/// Why a file is not a model that can be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // The messages say what each variant and field is.
pub enum ImportError {
    #[error(transparent)]
    Io(#[from] std::io::Error),

    #[error("the file is empty")]
    Empty,

    #[error("it is not a TFLite model")]
    UnknownFormat,

    #[error("the {format} file is damaged or cut off: {problem}")]
    Damaged { format: &'static str, problem: String },

    #[error("{place} is unsupported: {reason}")]
    Unsupported { place: String, reason: String },

    #[error(transparent)]
    Graph(#[from] GraphError),
}

impl Model {
    /// Reads a model file, whose contents tell its format.
    ///
    /// The file is mapped into memory, so it must not change while the model, or a network loaded from it, is alive.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let model = file::map(path).map_err(ImportError::from).and_then(|bytes| import(&bytes));
        model.map_err(|source| Error::Import { path: Some(path.to_owned()), source })
    }

    /// Reads a model from a copy of a file's contents.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        import(&Constant::new(AlignedBuffer::copy_of(bytes)?)).map_err(|source| Error::Import { path: None, source })
    }
}

fn import(file: &Constant) -> Result<Model, ImportError> {
    match file.bytes() {
        [] => Err(ImportError::Empty),
        _ => Err(ImportError::UnknownFormat),
    }
}
