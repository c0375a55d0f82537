//! Stores numbers in an input's type, where they fit.

use anyhow::{Result, bail};
use armnn::{DataType, ElementType, Shape, Tensor, TensorInfo, bf16, f16};

/// Integers are kept apart, since f64 does not hold all of 64 bits.
#[derive(Clone, Copy)]
pub(super) enum Number {
    Integer(i128),
    Real(f64),
}

impl Number {
    pub(super) fn parse(token: &str) -> Option<Self> {
        let truth = ["false", "true"].iter().position(|word| word.eq_ignore_ascii_case(token));
        // A negative zero is no integer.
        let integer = token.parse().ok().filter(|&value| value != 0 || !token.starts_with('-'));
        integer.or(truth.map(|value| value as i128)).map(Self::Integer).or_else(|| token.parse().ok().map(Self::Real))
    }

    fn real(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Real(value) => value,
        }
    }

    /// The nearest stored value of a quantized type. Other types keep the number.
    pub(super) fn quantized(self, element: &ElementType) -> Self {
        let (Some((scale, zero)), Some((least, greatest))) = (element.per_tensor(), element.data_type.integer_range())
        else {
            return self;
        };
        Self::Real(
            (f64::from((self.real() as f32 / scale).round()) + f64::from(zero)).clamp(least as f64, greatest as f64),
        )
    }

    /// Writes it as one element, or returns false if it does not fit.
    fn store(self, data_type: DataType, element: &mut [u8]) -> bool {
        let real = self.real();
        let (bits, kept) = match data_type {
            DataType::F64 => (real.to_bits().into(), real),
            DataType::F32 => ((real as f32).to_bits().into(), (real as f32).into()),
            DataType::F16 => (f16::from_f64(real).to_bits().into(), f16::from_f64(real).to_f64()),
            DataType::Bf16 => (bf16::from_f64(real).to_bits().into(), bf16::from_f64(real).to_f64()),
            _ => {
                let (value, (least, greatest)) = (
                    if let Self::Integer(value) = self { value } else { real as i128 },
                    data_type.integer_range().unwrap_or((0, 1)),
                );
                if value as f64 != real || !(least..=greatest).contains(&value) {
                    return false;
                }
                (value, real)
            }
        };
        element.copy_from_slice(&i128::to_le_bytes(bits)[..element.len()]);
        kept.is_finite() == real.is_finite()
    }
}

/// `place` says where the number at a position came from.
pub(super) fn tensor(
    data_type: DataType,
    shape: Shape,
    numbers: impl IntoIterator<Item = Number>,
    place: impl Fn(usize) -> String,
) -> Result<Tensor> {
    let mut tensor = Tensor::zeroed(TensorInfo::new(data_type, shape))?;
    for (position, (element, number)) in tensor.bytes_mut().chunks_exact_mut(data_type.size()).zip(numbers).enumerate()
    {
        if !number.store(data_type, element) {
            let hint = if data_type.is_integer() && number.real().fract() != 0.0 {
                "; for a quantized input, -q takes real numbers"
            } else {
                ""
            };
            bail!("{}: {:?} does not fit {data_type}{hint}", place(position), number.real());
        }
    }
    Ok(tensor)
}
