//! Reads ONNX files.
//!
//! `graph` walks a graph's nodes, and `node` makes a step of the model from each; `control`, `scan` and `sequence` do
//! so for those that hold graphs or handle sequences. A node's attributes are decoded into a struct of `options`, which
//! its lowering in `ops` reads.

mod control;
mod custom;
pub(crate) mod described;
mod flex;
mod graph;
mod narrow;
mod node;
mod ops;
mod options;
mod order;
mod proto;
mod scan;
mod sequence;
mod tensor;
mod weights;

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};

use armnn_plugin_api::Constant;
use foldhash::HashMap;
use prost::Message;
use prost::bytes::Bytes;

use super::{DataFile, ImportError, Source};
use crate::{Limits, Model, UnsupportedNode};

type Result<T> = std::result::Result<T, ImportError>;

fn damaged(problem: impl ToString) -> ImportError {
    ImportError::Damaged {
        format: "ONNX",
        problem: problem.to_string(),
    }
}

/// ONNX has no magic number, but every writer starts with the IR version, which is small.
pub(super) fn is_onnx(file: &[u8]) -> bool {
    matches!(file, [0x08, 1..=0x3F, ..])
}

/// What all the graphs of a file share.
struct File<'a> {
    /// What the model was decoded from, unless another runtime described it.
    source: Option<&'a Source>,
    model: &'a proto::Model,
    limits: &'a Limits,
    /// Where external data is. A model from memory has none.
    folder: Option<&'a Path>,
    /// The real paths of that folder, and of the one that the model's file is in.
    homes: Vec<PathBuf>,
    external: RefCell<HashMap<PathBuf, DataFile>>,
    /// Functions can call each other, so the file's size is no bound on this.
    nodes_read: Cell<usize>,
    /// The total length of the sequences that the importer has kept as lists of values.
    elements_listed: Cell<usize>,
    /// A number for each distinct meaning among the nodes.
    likenesses: RefCell<HashMap<node::Likeness, usize>>,
    unsupported: RefCell<Vec<UnsupportedNode>>,
    /// Nodes that a plugin might take. They are listed only beside those that nothing can.
    custom: RefCell<Vec<UnsupportedNode>>,
}

pub(super) fn import(source: &Source, path: Option<&Path>, limits: &Limits) -> Result<Model> {
    struct Owner(Constant);
    impl AsRef<[u8]> for Owner {
        fn as_ref(&self) -> &[u8] {
            self.0.bytes()
        }
    }
    // Tensors' data then stays in the file.
    let contents = Bytes::from_owner(Owner(source.contents().clone()));
    let model = proto::Model::decode(contents).map_err(damaged)?;
    import_decoded(model, Some(source), path, limits)
}

fn import_decoded(
    mut model: proto::Model,
    source: Option<&Source>,
    path: Option<&Path>,
    limits: &Limits,
) -> Result<Model> {
    model
        .graph
        .iter()
        .try_for_each(ops::refuse_blocked_layout)?;
    narrow::resolve(&mut model)?;
    let folder = path.and_then(Path::parent).map(|folder| {
        if folder.as_os_str().is_empty() {
            Path::new(".")
        } else {
            folder
        }
    });
    let real_parent = path.and_then(|path| Some(path.canonicalize().ok()?.parent()?.to_owned()));
    let homes = folder
        .and_then(|folder| folder.canonicalize().ok())
        .into_iter()
        .chain(real_parent)
        .collect();
    let file = File {
        source,
        model: &model,
        limits,
        folder,
        homes,
        external: RefCell::default(),
        nodes_read: Cell::default(),
        elements_listed: Cell::default(),
        likenesses: RefCell::default(),
        unsupported: RefCell::default(),
        custom: RefCell::default(),
    };
    let imported = graph::main(
        &file,
        model
            .graph
            .as_ref()
            .ok_or_else(|| damaged("it has no graph"))?,
    );
    match file.unsupported.take() {
        none if none.is_empty() => imported,
        nodes => Err(ImportError::Operators([nodes, file.custom.take()].concat())),
    }
}
