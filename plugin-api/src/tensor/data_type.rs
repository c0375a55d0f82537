use std::fmt;

use half::{bf16, f16};

use crate::wire_enum;

wire_enum! {
    /// How one element is stored, in the machine's byte order.
    DataType {
        /// IEEE single precision.
        F32 = 1,
        /// IEEE half precision.
        F16 = 2,
        /// The upper half of an `F32`.
        Bf16 = 3,
        /// IEEE double precision.
        F64 = 4,
        /// Signed, 8 bits.
        I8 = 5,
        /// Signed, 16 bits.
        I16 = 6,
        /// Signed, 32 bits.
        I32 = 7,
        /// Signed, 64 bits.
        I64 = 8,
        /// Unsigned, 8 bits.
        U8 = 9,
        /// Unsigned, 16 bits.
        U16 = 10,
        /// Unsigned, 32 bits.
        U32 = 11,
        /// Unsigned, 64 bits.
        U64 = 12,
        /// One byte, 0 or 1.
        Bool = 13,
    }
}

impl DataType {
    /// Bytes per element, which is also the alignment that the data needs.
    pub const fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 | Self::Bool => 1,
            Self::F16 | Self::Bf16 | Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }

    /// Whether this is a floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F16 | Self::Bf16 | Self::F64)
    }

    /// Whether this is an integer type. `Bool` is not.
    pub const fn is_integer(self) -> bool {
        self.integer_range().is_some()
    }

    /// The least and greatest value of an integer type.
    pub const fn integer_range(self) -> Option<(i128, i128)> {
        let values = 1i128 << (8 * self.size());
        match self {
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => Some((-values / 2, values / 2 - 1)),
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => Some((0, values - 1)),
            _ => None,
        }
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::F32 => "f32",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::F64 => "f64",
            Self::I8 => "int8",
            Self::I16 => "int16",
            Self::I32 => "int32",
            Self::I64 => "int64",
            Self::U8 => "uint8",
            Self::U16 => "uint16",
            Self::U32 => "uint32",
            Self::U64 => "uint64",
            Self::Bool => "bool",
        })
    }
}

/// A Rust type that tensor data can be viewed as. `Bool` data is viewed as `u8`.
pub trait Element: bytemuck::Pod + PartialOrd + fmt::Debug + Send + Sync {
    /// The data type that this Rust type stores.
    const DATA_TYPE: DataType;
}

macro_rules! elements {
    ($($rust:ty => $data_type:ident),+) => {
        $(impl Element for $rust {
            const DATA_TYPE: DataType = DataType::$data_type;
        })+
    };
}

elements!(f32 => F32, f16 => F16, bf16 => Bf16, f64 => F64);
elements!(i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64);
