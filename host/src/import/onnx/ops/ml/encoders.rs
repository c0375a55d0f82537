//! LabelEncoder and OneHotEncoder, which look numbers up in a table.

use armnn_plugin_api::{DataType, TensorInfo};

use super::{Decoded, output, require_len, stored};
use crate::Tensor;
use crate::import::data::{KeyMap, keys, take_slices};
use crate::import::onnx::ops::{Inert, Operator, Result, data, invalid, options};
use crate::import::onnx::options::{Attributes, NoStrings, Options, Problem, StoredTensor};
use crate::model::Call;

options! {
    struct LabelOptions {
        _keys_strings: NoStrings,
        _values_strings: NoStrings,
        _default_string: Inert,
        keys_int64s: Option<Vec<i64>>,
        keys_floats: Option<Vec<f32>>,
        values_int64s: Option<Vec<i64>>,
        values_floats: Option<Vec<f32>>,
        default_int64: i64 = -1,
        default_float: f32 = -0.0,
        #[opsets = 4..]
        keys_tensor: Option<StoredTensor>,
        #[opsets = 4..]
        values_tensor: Option<StoredTensor>,
        #[opsets = 4..]
        default_tensor: Option<StoredTensor>,
    }

    struct OneHotOptions {
        _cats_strings: NoStrings,
        cats_int64s: Vec<i64>,
        zeros: bool = true,
    }
}

/// Of the three attributes whose names start with `prefix`, the one that is present.
fn one_list(
    prefix: &str,
    integers: Option<Vec<i64>>,
    floats: Option<Vec<f32>>,
    tensor: Option<StoredTensor>,
) -> Decoded<Tensor> {
    let list = match (integers, floats, tensor) {
        (Some(integers), None, None) => Tensor::from_slice([integers.len()], &integers),
        (None, Some(floats), None) => Tensor::from_slice([floats.len()], &floats),
        (None, None, Some(tensor)) => return stored(&format!("{prefix}_tensor"), &tensor),
        _ => {
            return Err(Problem::Invalid(format!(
                "it needs exactly one attribute that gives its {prefix}"
            )));
        }
    };
    list.map_err(|error| Problem::Invalid(error.to_string()))
}

pub(super) struct LabelEncoder {
    key_type: DataType,
    positions: Positions,
    /// The last is for any other key.
    values: Tensor,
}

/// For each key, the position of its value.
enum Positions {
    /// For the keys from `least` on. The last entry is for all others.
    Dense {
        least: u64,
        table: Vec<usize>,
    },
    Sparse {
        map: KeyMap<usize>,
        other: usize,
    },
}

impl Positions {
    /// Of repeated keys, the last counts. Keys that are not listed get the position after all.
    fn new(entries: Vec<(u64, usize)>) -> Self {
        /// A table may be so many times as long as the list.
        const MAX_SPARSITY: u64 = 16;
        let other = entries.len();
        let keys = entries.iter().map(|&(key, _)| key);
        match keys.clone().min().zip(keys.max()) {
            Some((least, greatest)) if greatest - least < MAX_SPARSITY * other as u64 => {
                let mut table = vec![other; (greatest - least) as usize + 2];
                (entries.into_iter()).for_each(|(key, own)| table[(key - least) as usize] = own);
                Self::Dense { least, table }
            }
            _ => Self::Sparse {
                map: entries.into_iter().collect(),
                other,
            },
        }
    }

    fn find(&self, keys: Vec<u64>) -> Vec<usize> {
        let keys = keys.into_iter();
        match self {
            Self::Dense { least, table } => {
                let last = table.len() as u64 - 1;
                keys.map(|key| table[key.wrapping_sub(*least).min(last) as usize])
                    .collect()
            }
            Self::Sparse { map, other } => {
                keys.map(|key| *map.get(&key).unwrap_or(other)).collect()
            }
        }
    }
}

impl Options for LabelEncoder {
    fn decode(attributes: &mut Attributes) -> Decoded<Self> {
        let options = LabelOptions::decode(attributes)?;
        let listed = one_list(
            "keys",
            options.keys_int64s,
            options.keys_floats,
            options.keys_tensor,
        )?;
        let values = one_list(
            "values",
            options.values_int64s,
            options.values_floats,
            options.values_tensor,
        )?;
        let mut positions: Vec<_> = keys(&listed.view()).into_iter().zip(0..).collect();
        require_len(
            "values",
            values.info().shape.element_count(),
            positions.len(),
        )?;
        // If a key is repeated, the last entry wins since opset 4, and the first before that.
        if attributes.opset() < 4 {
            positions.reverse();
        }
        let value_type = values.info().data_type();
        let given = options
            .default_tensor
            .map(|tensor| stored("default_tensor", &tensor))
            .transpose()?;
        let default = match (given, value_type) {
            (Some(given), _)
                if given.info().data_type() == value_type
                    && given.bytes().len() == value_type.size() =>
            {
                given.bytes().to_vec()
            }
            (None, DataType::F32) => options.default_float.to_le_bytes().to_vec(),
            (None, DataType::F64) => f64::from(options.default_float).to_le_bytes().to_vec(),
            (None, _) if value_type.is_integer() => {
                options.default_int64.to_le_bytes()[..value_type.size()].to_vec()
            }
            _ => {
                return Err(Problem::Invalid(format!(
                    "the attribute `default_tensor` must be one {value_type}"
                )));
            }
        };
        let info = TensorInfo::new(value_type, [positions.len() + 1]);
        let values = Tensor::from_bytes(info, &[values.bytes(), &default].concat());
        Ok(Self {
            key_type: listed.info().data_type(),
            positions: Positions::new(positions),
            values: values.map_err(|error| Problem::Invalid(error.to_string()))?,
        })
    }
}

pub(super) fn encode_labels(
    node: &Operator,
    encoder: &LabelEncoder,
    call: &Call<'_>,
) -> Result<Vec<Tensor>> {
    let x = data::input(call, 0)?;
    if x.info().data_type() != encoder.key_type {
        return invalid(format!(
            "its keys are {}, but its input is {}",
            encoder.key_type,
            x.info()
        ));
    }
    let mut result = data::zeroed(
        node,
        TensorInfo::new(encoder.values.info().data_type(), x.info().shape),
        call,
    )?;
    let size = result.info().data_type().size();
    let positions = encoder.positions.find(keys(x));
    take_slices(encoder.values.bytes(), size, &positions, result.bytes_mut());
    Ok(vec![result])
}

pub(super) struct OneHotEncoder {
    /// The position of each category.
    positions: KeyMap<usize>,
    count: usize,
    /// Whether an unknown category gives zeros, rather than an error.
    allows_unknown: bool,
}

impl Options for OneHotEncoder {
    fn decode(attributes: &mut Attributes) -> Decoded<Self> {
        let OneHotOptions {
            cats_int64s, zeros, ..
        } = OneHotOptions::decode(attributes)?;
        if cats_int64s.is_empty() {
            return Err(Problem::Missing("cats_int64s"));
        }
        let positions = cats_int64s
            .iter()
            .map(|&category| category as u64)
            .zip(0..)
            .collect();
        Ok(Self {
            positions,
            count: cats_int64s.len(),
            allows_unknown: zeros,
        })
    }
}

pub(super) fn encode_one_hot(
    node: &Operator,
    encoder: &OneHotEncoder,
    call: &Call<'_>,
) -> Result<Vec<Tensor>> {
    let x = data::input(call, 0)?;
    let mut result = output::<f32>(node, call, &[&*x.info().shape, &[encoder.count]].concat())?;
    // Floats are cut to integers, and NaN is in no category.
    let truncated = |value: f64| {
        if value.is_nan() {
            i128::MAX
        } else {
            value as i128
        }
    };
    let categories = x
        .to_integers()
        .unwrap_or_else(|| x.to_f64().into_iter().map(truncated).collect());
    for (index, (row, category)) in result
        .as_mut_slice::<f32>()?
        .chunks_mut(encoder.count)
        .zip(categories)
        .enumerate()
    {
        let key = i64::try_from(category).map(|key| key as u64);
        match key.ok().and_then(|key| encoder.positions.get(&key)) {
            Some(&position) => row[position] = 1.0,
            None if encoder.allows_unknown => {}
            None => {
                return invalid(format!(
                    "{} is not one of its categories",
                    x.to_f64()[index]
                ));
            }
        }
    }
    Ok(vec![result])
}
