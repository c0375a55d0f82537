//! A model's files, and the tensors that are taken from them.
//!
//! A small file stays in memory, and its tensors are parts of it. A large one stays open instead, and each large tensor is
//! read again when a backend packs it, so that the weights are never in memory twice. A mapping would do the same, but would
//! crash or change results if the file were overwritten while in use. Here a hash notices that.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use armnn_plugin_api::{AlignedBuffer, Constant, LoadError, Loader, WeakConstant};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

const LARGE_FILE: usize = 16 << 20;
const LARGE_TENSOR: usize = 64 << 10;
/// A piece of this size is hashed while it is still in cache.
const HASHED_PIECE: usize = 128 << 10;

pub(super) struct Source {
    contents: Constant,
    /// Present if the file is large.
    file: Option<Arc<OpenFile>>,
}

struct OpenFile {
    path: PathBuf,
    /// It keeps its contents if the file is removed, or replaced under its name.
    handle: Mutex<File>,
    /// Alive until the import ends. A [`DataFile`] has none.
    contents: Option<WeakConstant>,
}

impl Source {
    pub(super) fn from_memory(contents: Constant) -> Self {
        Self {
            contents,
            file: None,
        }
    }

    pub(super) fn read(path: &Path) -> io::Result<Self> {
        let mut handle = File::open(path)?;
        let metadata = handle.metadata()?;
        let len = usize::try_from(metadata.len()).map_err(io::Error::other)?;
        if !metadata.is_file() || len < LARGE_FILE {
            let mut contents = Vec::new();
            handle.read_to_end(&mut contents)?;
            return Ok(Self::from_memory(Constant::new(contents)));
        }
        let contents = Constant::new(read_range(&mut handle, &(0..len))?);
        let file = OpenFile {
            path: path.to_owned(),
            handle: Mutex::new(handle),
            contents: Some(contents.downgrade()),
        };
        Ok(Self {
            contents,
            file: Some(Arc::new(file)),
        })
    }

    /// The whole file. Whatever keeps this keeps the file in memory.
    pub(super) fn contents(&self) -> &Constant {
        &self.contents
    }

    /// The data of a tensor, or `None` if the range lies outside the file.
    pub(super) fn tensor(&self, range: Range<usize>) -> Option<Constant> {
        let Some(file) = &self.file else {
            return self.contents.slice(range);
        };
        let bytes = self.contents.bytes().get(range.clone())?;
        if bytes.len() < LARGE_TENSOR {
            return Some(Constant::from_slice(bytes));
        }
        let stored = StoredTensor {
            file: file.clone(),
            hash: xxh3_128(bytes),
            range,
        };
        Some(Constant::deferred(bytes.len(), stored))
    }

    /// As [`tensor`](Self::tensor), for bytes that mostly are a part of the [`contents`](Self::contents).
    pub(super) fn tensor_at(&self, bytes: &[u8]) -> Constant {
        let start = (bytes.as_ptr().addr()).checked_sub(self.contents.bytes().as_ptr().addr());
        start
            .and_then(|start| self.tensor(start..start.checked_add(bytes.len())?))
            .unwrap_or_else(|| Constant::from_slice(bytes))
    }
}

/// A file of nothing but tensors.
pub(super) struct DataFile {
    len: usize,
    data: Data,
}

enum Data {
    /// A small file is closed at once, since a model may have one for each tensor.
    InMemory(Constant),
    /// A large one needs no parsing, so it is never in memory as a whole.
    Open(Arc<OpenFile>),
}

impl DataFile {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let mut handle = File::open(path)?;
        let len = usize::try_from(handle.metadata()?.len()).map_err(io::Error::other)?;
        let data = if len < LARGE_FILE {
            Data::InMemory(Constant::new(read_range(&mut handle, &(0..len))?))
        } else {
            Data::Open(Arc::new(OpenFile {
                path: path.to_owned(),
                handle: Mutex::new(handle),
                contents: None,
            }))
        };
        Ok(Self { len, data })
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The data of a tensor. The range must lie within the file.
    pub(super) fn tensor(&self, range: Range<usize>) -> io::Result<Constant> {
        let file = match &self.data {
            Data::InMemory(all) => {
                return all.slice(range).ok_or(io::ErrorKind::UnexpectedEof.into());
            }
            Data::Open(file) => file,
        };
        let mut handle = file.handle.lock().unwrap_or_else(PoisonError::into_inner);
        if range.len() < LARGE_TENSOR {
            return read_range(&mut handle, &range).map(Constant::new);
        }
        handle.seek(SeekFrom::Start(range.start as u64))?;
        let bytes = (&*handle).take(range.len() as u64);
        let mut pieces = BufReader::with_capacity(HASHED_PIECE, bytes);
        let mut hasher = Xxh3::new();
        if io::copy(&mut pieces, &mut hasher)? < range.len() as u64 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let stored = StoredTensor {
            file: file.clone(),
            hash: hasher.digest128(),
            range,
        };
        Ok(Constant::deferred(stored.range.len(), stored))
    }
}

fn read_range(file: &mut File, range: &Range<usize>) -> io::Result<AlignedBuffer> {
    let mut buffer = AlignedBuffer::zeroed(range.len()).map_err(io::Error::other)?;
    file.seek(SeekFrom::Start(range.start as u64))?;
    file.read_exact(&mut buffer)?;
    Ok(buffer)
}

struct StoredTensor {
    file: Arc<OpenFile>,
    range: Range<usize>,
    hash: u128,
}

impl Loader for StoredTensor {
    fn load(&self) -> Result<Constant, LoadError> {
        let OpenFile {
            path,
            handle,
            contents,
        } = &*self.file;
        if let Some(contents) = contents.as_ref().and_then(WeakConstant::upgrade) {
            let copy = AlignedBuffer::copy_of(&contents.bytes()[self.range.clone()]);
            return copy.map(Constant::new).map_err(LoadError::new);
        }
        let mut handle = handle.lock().unwrap_or_else(PoisonError::into_inner);
        let read = read_range(&mut handle, &self.range);
        drop(handle);
        let path = path.display();
        match read {
            Ok(bytes) if xxh3_128(&bytes) == self.hash => Ok(Constant::new(bytes)),
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => {
                Err(LoadError::new(format!("cannot read {path}: {error}")))
            }
            _ => Err(LoadError::new(format!(
                "the file {path} has changed since the model was read from it"
            ))),
        }
    }
}
