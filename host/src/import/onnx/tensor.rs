//! Types, and the data of tensors: in the file, or in another beside it.

use std::path::{Component, Path};

use armnn_plugin_api::{AlignedBuffer, Constant, DataType, Shape, TensorInfo};

use super::narrow::Narrow;
use super::{File, Result, damaged, proto};
use crate::import::DataFile;
use crate::model::Input;
use crate::{ImportError, Tensor};

pub(super) fn data_type(code: i64) -> std::result::Result<DataType, String> {
    use DataType::*;
    let name = match code {
        1..=7 => return Ok([F32, U8, I8, U16, I16, I32, I64][code as usize - 1]),
        9..=13 => return Ok([Bool, F16, F64, U32, U64][code as usize - 9]),
        16 => return Ok(Bf16),
        8 => "string".into(),
        14 | 15 => "complex".into(),
        _ => match Narrow::from_code(code) {
            Some(narrow) => {
                return Err(format!(
                    "{narrow} tensors are only converted and moved within a graph"
                ));
            }
            None => format!("type {code}"),
        },
    };
    Err(format!("{name} tensors are not implemented"))
}

/// The type with this name in the first opsets, which give names in place of codes.
pub(super) fn data_type_named(name: &str) -> Option<DataType> {
    const NAMES: &str =
        "FLOAT UINT8 INT8 UINT16 INT16 INT32 INT64 STRING BOOL FLOAT16 DOUBLE UINT32 UINT64";
    let (code, _) = (1..).zip(NAMES.split(' ')).find(|(_, own)| *own == name)?;
    data_type(code).ok()
}

pub(super) fn unsupported(name: &str, reason: impl Into<String>) -> ImportError {
    ImportError::Unsupported {
        place: format!("tensor `{name}`"),
        reason: reason.into(),
    }
}

pub(super) fn not_a_tensor(name: &str) -> ImportError {
    unsupported(
        name,
        "a model's inputs and outputs must be tensors, not sequences or maps",
    )
}

impl proto::Value {
    /// Its type, if it is a tensor or an optional one.
    pub(super) fn tensor_kind(&self) -> Option<&proto::TensorKind> {
        let kind = self.kind.as_ref()?;
        kind.optional
            .as_ref()
            .map_or(Some(kind), |optional| optional.element.as_ref())?
            .tensor
            .as_ref()
    }

    /// Its type, with the dimensions that are named or absent left open.
    pub(super) fn as_input(&self) -> Result<Input> {
        let tensor = self.tensor_kind().ok_or_else(|| not_a_tensor(&self.name))?;
        let data_type =
            data_type(tensor.data_type.into()).map_err(|reason| unsupported(&self.name, reason))?;
        let dims = tensor.shape.as_ref().map(|shape| {
            shape
                .dims
                .iter()
                .map(|dim| dim.size?.try_into().ok())
                .collect()
        });
        let name = |dim: &proto::Dim| (!dim.name.is_empty()).then(|| dim.name.clone());
        let declared = tensor.shape.iter().flat_map(|shape| &shape.dims);
        Ok(Input {
            dim_names: declared.map(name).collect(),
            ..Input::open(&self.name, data_type, dims)
        })
    }

    /// Its type, with 0 for each open dimension, and no dimensions if even the rank is open.
    pub(super) fn at_least(&self) -> Option<TensorInfo> {
        let input = self.as_input().ok()?;
        let dims: Vec<_> = input
            .dims
            .into_iter()
            .flatten()
            .map(|dim| dim.unwrap_or(0))
            .collect();
        Some(TensorInfo::new(input.element, Shape::new(&dims).ok()?))
    }

    /// Its type and shape, if the file gives both in full.
    pub(super) fn fixed(&self) -> Option<TensorInfo> {
        let input = self.as_input().ok()?;
        Some(TensorInfo::new(input.element, input.default_shape?))
    }
}

fn shape(name: &str, dims: &[i64]) -> Result<Shape> {
    let dims: Option<Vec<_>> = dims.iter().map(|&dim| usize::try_from(dim).ok()).collect();
    let dims = dims.ok_or_else(|| damaged(format!("tensor `{name}` has a negative dimension")))?;
    Shape::new(&dims).map_err(|error| unsupported(name, error.to_string()))
}

impl File<'_> {
    /// For a tensor that takes more memory than its data in the file.
    fn check_size(&self, name: &str, info: &TensorInfo) -> Result<()> {
        let needed = info
            .shape
            .iter()
            .fold(info.data_type().size(), |bytes, &dim| {
                bytes.saturating_mul(dim)
            });
        let allowed = self.limits.tensor_bytes;
        if needed > allowed {
            Err(ImportError::TensorLimit {
                tensor: name.into(),
                needed,
                allowed,
            })
        } else {
            Ok(())
        }
    }

    /// A tensor of a narrow type, in that type's carrier.
    fn narrow_tensor(
        &self,
        tensor: &proto::Tensor,
        narrow: Narrow,
    ) -> Result<(TensorInfo, Constant)> {
        let info = TensorInfo::new(narrow.carrier(), shape(&tensor.name, &tensor.dims)?);
        self.check_size(&tensor.name, &info)?;
        let count = info.shape.element_count();
        let mut width = narrow.bits();
        let stream = if tensor.is_external {
            self.external_data(tensor, count.saturating_mul(width).div_ceil(8))?
        } else if !tensor.raw.is_empty() {
            self.raw_data(tensor)
        } else {
            // Each integer is a byte of the stream, or else one code if codes do not fill bytes.
            width = if 8 % width == 0 { width } else { 8 };
            Constant::new(
                tensor
                    .ints
                    .iter()
                    .map(|&byte| byte as u8)
                    .collect::<Vec<_>>(),
            )
        };
        let wrong_size = || {
            damaged(format!(
                "tensor `{}` does not hold {count} values of {narrow}",
                tensor.name
            ))
        };
        Ok((
            info,
            narrow.unpack(stream, width, count).ok_or_else(wrong_size)?,
        ))
    }

    /// The dense form of a sparse tensor.
    pub(super) fn sparse_tensor(&self, sparse: &proto::Sparse) -> Result<(TensorInfo, Constant)> {
        let values = sparse
            .values
            .as_ref()
            .ok_or_else(|| damaged("a sparse tensor has no values"))?;
        let name = &values.name;
        let malformed = || {
            damaged(format!(
                "the indices of the sparse tensor `{name}` do not suit it"
            ))
        };
        let (listed, data) = self.loaded_tensor(values)?;
        let info = TensorInfo::new(listed.element, shape(name, &sparse.dims)?);
        self.check_size(name, &info)?;
        let size = info.data_type().size();
        let mut dense = AlignedBuffer::zeroed(info.byte_size())
            .map_err(|error| unsupported(name, error.to_string()))?;
        if data.bytes().is_empty() {
            return Ok((info, Constant::new(dense)));
        }

        let (index_info, indices) =
            self.loaded_tensor(sparse.indices.as_ref().ok_or_else(malformed)?)?;
        let indices = Tensor::from_bytes(index_info, indices.bytes())
            .ok()
            .and_then(|own| own.view().to_integers());
        let indices = indices.ok_or_else(malformed)?;
        let count = data.bytes().len().div_ceil(size);
        let dims = if indices.len() == count {
            vec![info.shape.element_count()]
        } else {
            info.shape.to_vec()
        };
        if indices.len() != count * dims.len()
            || dims.is_empty()
            || data.bytes().len() != count * size
        {
            return Err(malformed());
        }
        for (coordinates, value) in indices.chunks(dims.len()).zip(data.bytes().chunks(size)) {
            let position =
                coordinates
                    .iter()
                    .zip(&dims)
                    .try_fold(0usize, |position, (&index, &dim)| {
                        position
                            .checked_mul(dim)?
                            .checked_add(usize::try_from(index).ok().filter(|&index| index < dim)?)
                    });
            dense[position.ok_or_else(malformed)? * size..][..size].copy_from_slice(value);
        }
        Ok((info, Constant::new(dense)))
    }

    pub(super) fn tensor(&self, tensor: &proto::Tensor) -> Result<(TensorInfo, Constant)> {
        if let Some(narrow) = Narrow::from_code(tensor.data_type.into()) {
            return self.narrow_tensor(tensor, narrow);
        }
        let data_type = data_type(tensor.data_type.into())
            .map_err(|reason| unsupported(&tensor.name, reason))?;
        let info = TensorInfo::new(data_type, shape(&tensor.name, &tensor.dims)?);
        let narrowed = |values: &mut dyn Iterator<Item = u64>| {
            Constant::new(
                values
                    .flat_map(|value| value.to_le_bytes().into_iter().take(data_type.size()))
                    .collect::<Vec<_>>(),
            )
        };
        let data = match data_type {
            _ if tensor.is_external => self.external_data(tensor, info.byte_size())?,
            _ if !tensor.raw.is_empty() => self.raw_data(tensor),
            DataType::F32 => Constant::from_slice(&tensor.floats),
            DataType::F64 => Constant::from_slice(&tensor.doubles),
            DataType::I64 => Constant::from_slice(&tensor.longs),
            DataType::U32 | DataType::U64 => narrowed(&mut tensor.unsigned.iter().copied()),
            _ => narrowed(&mut tensor.ints.iter().map(|&value| value as u64)),
        };
        Ok((info, data))
    }

    /// As [`tensor`](Self::tensor), with data that is in memory.
    pub(super) fn loaded_tensor(&self, tensor: &proto::Tensor) -> Result<(TensorInfo, Constant)> {
        let (info, data) = self.tensor(tensor)?;
        Ok((info, data.load().map_err(std::io::Error::other)?))
    }

    fn raw_data(&self, tensor: &proto::Tensor) -> Constant {
        match self.source {
            Some(source) => source.tensor_at(&tensor.raw),
            None => Constant::new(tensor.raw.clone()),
        }
    }

    fn external_data(&self, tensor: &proto::Tensor, bytes: usize) -> Result<Constant> {
        let entry = |key: &str| {
            tensor
                .external
                .iter()
                .find(|entry| entry.key == key)
                .map(|entry| entry.value.as_str())
        };
        let location = entry("location").unwrap_or_default();
        let refuse = |problem: String| ImportError::ExternalData {
            tensor: tensor.name.clone(),
            file: location.into(),
            problem,
        };
        let folder = self
            .folder
            .ok_or_else(|| refuse("a model from memory has no folder".into()))?;
        let outside = || refuse("it is outside the model's folder".into());
        if !Path::new(location)
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        {
            return Err(outside());
        }
        // A link may lead elsewhere only as far as the model's own does, as in a cache of downloads.
        let path = folder
            .join(location)
            .canonicalize()
            .map_err(|error| refuse(error.to_string()))?;
        if !self.homes.iter().any(|home| path.starts_with(home)) {
            return Err(outside());
        } else if !path.is_file() {
            return Err(refuse("it is not a regular file".into()));
        }

        let mut files = self.external.borrow_mut();
        if !files.contains_key(&path) {
            files.insert(
                path.clone(),
                DataFile::open(&path).map_err(|error| refuse(error.to_string()))?,
            );
        }
        let number = |key: &str, default: usize| {
            entry(key).map_or(Ok(default), |text| {
                text.parse()
                    .map_err(|_| refuse(format!("its {key} is `{text}`")))
            })
        };
        let file = &files[&path];
        let start = number("offset", 0)?;
        // Some writers give a length of 0 for one that they do not know.
        let len = Some(number("length", bytes)?)
            .filter(|&len| len > 0)
            .unwrap_or(bytes);
        let end = start.saturating_add(len);
        if end > file.len() {
            return Err(refuse(format!(
                "it has {} bytes, and {len} are needed from {start} on",
                file.len()
            )));
        }
        file.tensor(start..end)
            .map_err(|error| refuse(error.to_string()))
    }
}
