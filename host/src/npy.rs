//! Reads and writes tensors in NumPy's `.npy` format.

use std::io::{self, Write};

use armnn_plugin_api::{DataType, Shape, TensorInfo};
use npyz::{DType, Endianness, NpyHeader, Order};

use crate::{Tensor, TensorView};

const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy's code for each type, without the byte order. It has no bf16, and stores that as two opaque bytes.
const TYPE_CODES: [(DataType, &str); 13] = [
    (DataType::F32, "f4"),
    (DataType::F16, "f2"),
    (DataType::Bf16, "V2"),
    (DataType::F64, "f8"),
    (DataType::I8, "i1"),
    (DataType::I16, "i2"),
    (DataType::I32, "i4"),
    (DataType::I64, "i8"),
    (DataType::U8, "u1"),
    (DataType::U16, "u2"),
    (DataType::U32, "u4"),
    (DataType::U64, "u8"),
    (DataType::Bool, "b1"),
];

/// Why bytes are not a tensor in NumPy's format.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // The messages say what each variant and field is.
pub enum NpyError {
    #[error("it is not a NumPy .npy file")]
    Foreign,

    #[error("its header is damaged or cut off: {0}")]
    Header(String),

    #[error("its type {0} is not a tensor's")]
    Type(String),

    #[error(transparent)]
    Tensor(#[from] crate::Error),
}

/// Reads the contents of a file, in any byte order and memory order.
pub fn read(file: &[u8]) -> Result<Tensor, NpyError> {
    let mut data = file;
    check_header_length(file)?;
    let header = NpyHeader::from_reader(&mut data).map_err(|error| NpyError::Header(error.to_string()))?;
    let DType::Plain(code) = header.dtype() else { return Err(NpyError::Type(header.dtype().descr())) };
    let (data_type, _) = (TYPE_CODES.into_iter().find(|(_, known)| code.to_string().get(1..) == Some(known)))
        .ok_or_else(|| NpyError::Type(code.to_string()))?;
    let dims: Vec<_> = header.shape().iter().map(|&dim| usize::try_from(dim).unwrap_or(usize::MAX)).collect();
    let shape = Shape::new(&dims).map_err(|error| NpyError::Header(error.to_string()))?;

    let mut tensor = Tensor::from_bytes(TensorInfo::new(data_type, shape), data)?;
    let size = data_type.size();
    if header.order() == Order::Fortran && !data.is_empty() {
        let strides = shape.strides();
        for (position, element) in data.chunks_exact(size).enumerate() {
            // The first index varies fastest in the file.
            let place = |(rest, offset), (dim, stride)| (rest / dim, offset + rest % dim * stride);
            let (_, offset): (usize, usize) = shape.iter().zip(strides.iter()).fold((position, 0), place);
            tensor.bytes_mut()[offset * size..][..size].copy_from_slice(element);
        }
    }
    if ![Endianness::of_machine(), Endianness::Irrelevant].contains(&code.endianness()) {
        tensor.bytes_mut().chunks_exact_mut(size).for_each(<[u8]>::reverse);
    }
    if data_type == DataType::Bool {
        tensor.bytes_mut().iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    }
    Ok(tensor)
}

/// The parser allocates as much as the header claims to need, and recurses into brackets, so both are bounded first.
fn check_header_length(file: &[u8]) -> Result<(), NpyError> {
    const MOST_BRACKETS: usize = 8;
    let (length, rest) = match *file.strip_prefix(MAGIC).ok_or(NpyError::Foreign)? {
        [1, _, a, b, ref rest @ ..] => (u32::from_le_bytes([a, b, 0, 0]), rest),
        [_, _, a, b, c, d, ref rest @ ..] => (u32::from_le_bytes([a, b, c, d]), rest),
        _ => return Err(NpyError::Header("it has no length".into())),
    };
    let text = rest.get(..length as usize).ok_or_else(|| NpyError::Header(format!("it needs {length} bytes")))?;
    if text.iter().filter(|byte| b"([{".contains(byte)).count() > MOST_BRACKETS {
        return Err(NpyError::Header("it describes a nested type".into()));
    }
    Ok(())
}

/// Writes a tensor's stored values; quantization is not recorded.
pub fn write(tensor: &TensorView<'_>, mut file: impl Write) -> io::Result<()> {
    let TensorInfo { element, shape } = tensor.info();
    let (_, code) = (TYPE_CODES.into_iter().find(|&(known, _)| known == element.data_type))
        .ok_or_else(|| io::Error::other(format!("NumPy has no type for {}", element.data_type)))?;
    let order = if element.data_type.size() == 1 { Endianness::Irrelevant } else { Endianness::of_machine() };
    let dims: String = shape.iter().map(|dim| format!("{dim}, ")).collect();
    let header = format!("{{'descr': '{}{code}', 'fortran_order': False, 'shape': ({dims}), }}", order.to_str());

    // The header ends in a line feed, and is padded so that the data starts at a multiple of 64.
    let before_header = MAGIC.len() + 4;
    let length = (before_header + header.len() + 1).next_multiple_of(64) - before_header;
    file.write_all(&[MAGIC, &[1, 0], &(length as u16).to_le_bytes()].concat())?;
    writeln!(file, "{header:width$}", width = length - 1)?;
    file.write_all(tensor.bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(header: &str, data: &[u8]) -> Vec<u8> {
        [MAGIC, &[1, 0, header.len() as u8, 0], header.as_bytes(), data].concat()
    }

    #[test]
    fn every_type_and_rank_comes_back() {
        for &data_type in DataType::ALL {
            for dims in [&[][..], &[3], &[2, 0], &[2, 1, 3]] {
                let mut tensor = Tensor::zeroed(TensorInfo::new(data_type, Shape::new(dims).unwrap())).unwrap();
                tensor.bytes_mut().iter_mut().step_by(3).for_each(|byte| *byte = 1);
                let mut bytes = Vec::new();
                write(&tensor.view(), &mut bytes).unwrap();
                let back = read(&bytes).unwrap();
                assert_eq!((back.info(), back.bytes()), (tensor.info(), tensor.bytes()));
            }
        }
    }

    #[test]
    fn big_endian_columns_become_native_rows() {
        let header = "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }\n";
        let tensor = read(&file(header, &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6])).unwrap();
        assert_eq!(tensor.as_slice::<i16>().unwrap(), [1, 2, 3, 4, 5, 6]);
    }

    #[test]
    fn damage_is_an_error() {
        let whole = file("{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }\n", &[0; 8]);
        assert!(read(&whole).is_ok());
        assert!((0..whole.len()).all(|length| read(&whole[..length]).is_err()));
        let text = file("{'descr': '<U2', 'fortran_order': False, 'shape': (1,), }\n", &[0; 8]);
        assert!(matches!(read(&text), Err(NpyError::Type(_))));
    }
}
