//! Reads model files.

mod armnn;
mod data;
mod derived;
pub(crate) mod onnx;
mod source;
mod stored;
pub(crate) mod tflite;

use std::path::Path;
use std::sync::Arc;

use armnn_plugin_api::{AlignedBuffer, Constant};
use source::{DataFile, Source};

use crate::graph::GraphError;
use crate::model::Body;
use crate::{Error, Limits, Model, Result, UnsupportedNode};

/// Why a file is not a model that can be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // The messages say what each variant and field is.
pub enum ImportError {
    #[error(transparent)]
    Io(#[from] std::io::Error),

    #[error("the file is empty")]
    Empty,

    #[error("it is neither a TFLite nor an ONNX model, nor an Arm NN file")]
    UnknownFormat,

    #[error("the {format} file is damaged or cut off: {problem}")]
    Damaged {
        format: &'static str,
        problem: String,
    },

    #[error("{place} is unsupported: {reason}")]
    Unsupported { place: String, reason: String },

    #[error("{}", crate::error::describe_unsupported(.0, &[]))]
    Operators(Vec<UnsupportedNode>),

    #[error("the data of tensor `{tensor}` cannot be taken from `{file}`: {problem}")]
    ExternalData {
        tensor: String,
        file: String,
        problem: String,
    },

    #[error(
        "the tensor `{tensor}` needs {needed} bytes, and the limit `tensor_bytes` is {allowed}"
    )]
    TensorLimit {
        tensor: String,
        needed: usize,
        allowed: usize,
    },

    #[error("it has no signature `{name}`{}", crate::error::suggest(name, known))]
    UnknownSignature { name: String, known: Vec<String> },

    #[error(transparent)]
    Graph(#[from] GraphError),
}

/// How a model file is read.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ImportOptions {
    signature: Option<String>,
    limits: Limits,
    resizable_inputs: bool,
    extra_outputs: Vec<usize>,
}

impl ImportOptions {
    /// The entry point to take from a TFLite file that has several. The default is the first subgraph.
    pub fn signature(mut self, key: impl Into<String>) -> Self {
        self.signature = Some(key.into());
        self
    }

    /// Bounds the tensors that a file declares without storing them whole: variables, and sparse or packed constants.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Lets a run give the inputs any shapes, whatever the file declares, as LiteRT's `ResizeInputTensor` does. The
    /// operators still have to accept them.
    pub fn resizable_inputs(mut self, resizable: bool) -> Self {
        self.resizable_inputs = resizable;
        self
    }

    /// Makes tensors of a TFLite file further outputs, by their index in [`Metadata::tensors`](crate::model::Metadata).
    /// The other formats have no such indices, and gain no output.
    pub fn extra_outputs(mut self, tensors: impl IntoIterator<Item = usize>) -> Self {
        self.extra_outputs = tensors.into_iter().collect();
        self
    }

    /// Reads a model file, whose contents tell its format.
    ///
    /// Changing the file or its external data afterwards never changes a result. The model keeps a copy of a file below
    /// 16 MiB. It keeps a larger one open instead, and reads weights from it while it is compiled, which fails with
    /// [`Error::Weights`] if they have been overwritten. Removing or renaming a file has no effect.
    pub fn read_file(&self, path: impl AsRef<Path>) -> Result<Model> {
        let path = path.as_ref();
        let model = Source::read(path)
            .map_err(ImportError::from)
            .and_then(|source| self.import(&source, Some(path)));
        model.map_err(|source| Error::Import {
            path: Some(path.to_owned()),
            source,
        })
    }

    /// Reads a model from a copy of a file's contents. It cannot have external data.
    pub fn read_bytes(&self, bytes: &[u8]) -> Result<Model> {
        let copy = Constant::new(AlignedBuffer::copy_of(bytes)?);
        self.import(&Source::from_memory(copy), None)
            .map_err(|source| Error::Import { path: None, source })
    }

    fn import(&self, file: &Source, path: Option<&Path>) -> Result<Model, ImportError> {
        let mut model = self.decode(file, path)?;
        if self.resizable_inputs {
            for input in &mut model.new_body().inputs {
                input.dims = None;
            }
        }
        Ok(model)
    }

    fn decode(&self, file: &Source, path: Option<&Path>) -> Result<Model, ImportError> {
        match file.contents().bytes() {
            [] => Err(ImportError::Empty),
            bytes if tflite::is_tflite(bytes) => tflite::import(file, self),
            bytes if bytes.starts_with(stored::MAGIC) => {
                Ok(stored::import(&bytes[stored::MAGIC.len()..])?.into())
            }
            bytes if onnx::is_onnx(bytes) => self
                .require_no_signature()
                .and_then(|()| onnx::import(file, path, &self.limits)),
            bytes if armnn::is_armnn(bytes) => self
                .require_no_signature()
                .and_then(|()| armnn::import(file.contents())),
            _ => Err(ImportError::UnknownFormat),
        }
    }

    /// For the formats that have only one entry point.
    fn require_no_signature(&self) -> Result<(), ImportError> {
        match &self.signature {
            Some(name) => Err(ImportError::UnknownSignature {
                name: name.clone(),
                known: Vec::new(),
            }),
            None => Ok(()),
        }
    }
}

impl Model {
    /// The contents of a model that an importer has just built.
    fn new_body(&mut self) -> &mut Body {
        Arc::get_mut(&mut self.0).expect("a new model is not shared")
    }

    /// [`ImportOptions::read_file`] with the default options.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        ImportOptions::default().read_file(path)
    }

    /// [`ImportOptions::read_bytes`] with the default options.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        ImportOptions::default().read_bytes(bytes)
    }
}
