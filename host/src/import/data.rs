//! Code that the importers share for the operators that the host computes itself.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hasher, RandomState};

use armnn_plugin_api::{DataType, Shape, TensorInfo};
use bytemuck::{Pod, cast_slice};

use crate::{Result, Tensor, TensorView};

/// Gathers `cells` along one axis of `x`, which is viewed as `shape`.
pub(super) fn take(
    x: &TensorView<'_>,
    mut shape: Shape,
    axis: usize,
    cells: &[usize],
) -> Result<Tensor> {
    let [outer, size, inner] = shape.around(axis);
    let len = inner * x.info().data_type().size();
    shape[axis] = cells.len();
    let mut taken = Tensor::zeroed(TensorInfo::new(x.info().element.clone(), shape))?;
    let blocks = taken.bytes_mut().chunks_mut((cells.len() * len).max(1));
    for (block, target) in (0..outer).zip(blocks) {
        take_slices(&x.bytes()[block * size * len..], len, cells, target);
    }
    Ok(taken)
}

/// Copies slices of `len` bytes, which is not 0, by their numbers.
pub(super) fn take_slices(source: &[u8], len: usize, cells: &[usize], target: &mut [u8]) {
    match len {
        4 => take_arrays::<4>(source, cells, target),
        8 => take_arrays::<8>(source, cells, target),
        _ => (target.chunks_mut(len).zip(cells))
            .for_each(|(to, cell)| to.copy_from_slice(&source[cell * len..][..len])),
    }
}

/// Spares short slices the call that a copy of unknown length needs.
fn take_arrays<const N: usize>(source: &[u8], cells: &[usize], target: &mut [u8]) {
    let source = source.as_chunks::<N>().0;
    (target.as_chunks_mut().0.iter_mut().zip(cells)).for_each(|(to, &cell)| *to = source[cell]);
}

/// The offsets of the elements that are not zero.
pub(super) fn true_places(x: &TensorView<'_>) -> Vec<usize> {
    /// Without branches, since masks are seldom predictable.
    fn of<T: Pod + Into<u64>>(bytes: &[u8], ignored_bits: u64) -> Vec<usize> {
        let values = cast_slice::<u8, T>(bytes);
        let is_true = |value: T| value.into() & !ignored_bits != 0;
        let mut places = vec![0; values.iter().filter(|&&value| is_true(value)).count() + 1];
        let mut count = 0;
        for (place, &value) in values.iter().enumerate() {
            places[count] = place;
            count += usize::from(is_true(value));
        }
        places.truncate(count);
        places
    }
    let data_type = x.info().data_type();
    let sign = u64::from(data_type.is_float()) << (8 * data_type.size() - 1);
    match data_type.size() {
        _ if x.bytes().is_empty() => Vec::new(),
        1 => of::<u8>(x.bytes(), sign),
        2 => of::<u16>(x.bytes(), sign),
        4 => of::<u32>(x.bytes(), sign),
        _ => of::<u64>(x.bytes(), sign),
    }
}

/// The coordinate along `axis` of each of some increasing offsets.
pub(super) fn coordinates(
    places: &[usize],
    shape: Shape,
    axis: usize,
) -> impl Iterator<Item = usize> {
    let (size, stride) = (shape[axis], shape.strides()[axis]);
    // Neighbours mostly share a row, whose start then needs no division.
    let (span, width) = if stride == 1 {
        (size, usize::MAX)
    } else {
        (stride, 0)
    };
    let (mut start, mut end, mut cell) = (0, 0, 0);
    places.iter().map(move |&place| {
        if place >= end {
            start = place / span * span;
            (end, cell) = (start + span, start / stride % size);
        }
        cell + (place - start).min(width)
    })
}

/// A number for each element, in their order. Equal values have the same one, and so do all NaNs.
pub(super) fn keys(x: &TensorView<'_>) -> Vec<u64> {
    const SIGN: u64 = 1 << 63;
    let signed = |value: i64| value as u64 ^ SIGN;
    let real = |value: f64| {
        let bits = if value.is_nan() {
            !SIGN
        } else {
            (value + 0.0).to_bits()
        };
        if bits & SIGN == 0 { bits | SIGN } else { !bits }
    };
    if let Ok(values) = x.as_slice::<i64>() {
        return values.iter().copied().map(signed).collect();
    } else if let Ok(values) = x.as_slice::<i32>() {
        return values.iter().map(|&value| signed(value.into())).collect();
    }
    match x.to_integers() {
        Some(values) if x.info().data_type() == DataType::U64 => {
            values.into_iter().map(|value| value as u64).collect()
        }
        Some(values) => values
            .into_iter()
            .map(|value| signed(value as i64))
            .collect(),
        None => x.to_f64().into_iter().map(real).collect(),
    }
}

/// A map from [`keys`], with a hash that is several times as fast as the standard one.
pub(super) type KeyMap<V> = HashMap<u64, V, KeyHash>;

/// It starts from a random seed, so no file can choose keys that collide.
#[derive(Clone, Copy)]
pub(super) struct KeyHash(u64);

impl Default for KeyHash {
    fn default() -> Self {
        Self(RandomState::new().hash_one(0))
    }
}

impl BuildHasher for KeyHash {
    type Hasher = Self;

    fn build_hasher(&self) -> Self {
        *self
    }
}

impl Hasher for KeyHash {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    fn write_u64(&mut self, key: u64) {
        let product = u128::from(self.0 ^ key) * 0x9E37_79B9_7F4A_7C15;
        self.0 = product as u64 ^ (product >> 64) as u64;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// The groups of equal slices along one axis.
pub(super) struct Distinct {
    /// The first cell of each group.
    pub(super) firsts: Vec<usize>,
    /// The size of each group.
    pub(super) counts: Vec<usize>,
    /// The group of each cell.
    pub(super) inverse: Vec<usize>,
}

impl Distinct {
    /// Views `x` as `shape`. The groups are in the order of their values if `sorted`, and else of their first cells.
    pub(super) fn find(x: &TensorView<'_>, shape: Shape, axis: usize, sorted: bool) -> Self {
        let [outer, size, inner] = shape.around(axis);
        let keys = keys(x);
        if outer * inner == 1 {
            let distinct = Self::of_elements(&keys);
            return if sorted {
                distinct.sorted(&keys)
            } else {
                distinct
            };
        }
        let slice = |cell: usize| {
            let keys = &keys;
            (0..outer).map(move |block| &keys[(block * size + cell) * inner..][..inner])
        };
        let compare = |&a: &usize, &b: &usize| slice(a).cmp(slice(b));
        let mut cells: Vec<_> = (0..size).collect();
        cells.sort_by(compare);
        let mut groups: Vec<_> = cells.chunk_by(|a, b| compare(a, b).is_eq()).collect();
        if !sorted {
            groups.sort_by_key(|group| group[0]);
        }
        let mut inverse = vec![0; size];
        groups
            .iter()
            .enumerate()
            .for_each(|(number, group)| group.iter().for_each(|&cell| inverse[cell] = number));
        Self {
            firsts: groups.iter().map(|group| group[0]).collect(),
            counts: groups.iter().map(|group| group.len()).collect(),
            inverse,
        }
    }

    /// In the order of their first cells.
    fn of_elements(keys: &[u64]) -> Self {
        let mut groups = KeyMap::default();
        let (mut firsts, mut counts) = (Vec::new(), Vec::new());
        let group_of = |(cell, &key): (usize, &u64)| {
            let group = *groups.entry(key).or_insert_with(|| {
                firsts.push(cell);
                counts.push(0);
                firsts.len() - 1
            });
            counts[group] += 1;
            group
        };
        let inverse = keys.iter().enumerate().map(group_of).collect();
        Self {
            firsts,
            counts,
            inverse,
        }
    }

    fn sorted(mut self, keys: &[u64]) -> Self {
        let mut order: Vec<_> = self
            .firsts
            .iter()
            .map(|&cell| keys[cell])
            .zip(0..)
            .collect();
        order.sort_unstable();
        let mut ranks = vec![0; order.len()];
        (order.iter().enumerate()).for_each(|(rank, &(_, group))| ranks[group] = rank);
        (self.inverse.iter_mut()).for_each(|group| *group = ranks[*group]);
        let reordered = |list: &[usize]| order.iter().map(|&(_, group)| list[group]).collect();
        Self {
            firsts: reordered(&self.firsts),
            counts: reordered(&self.counts),
            inverse: self.inverse,
        }
    }
}

/// A box as `[top, left, bottom, right]`, from any two opposite corners.
pub(super) fn ordered_corners(&[a, b, c, d]: &[f32; 4]) -> [f32; 4] {
    [a.min(c), b.min(d), a.max(c), b.max(d)]
}

/// The intersection over union of two boxes with ordered corners. It is 0 if they share no area.
pub(super) fn overlap(a: [f32; 4], b: [f32; 4]) -> f32 {
    let area =
        |[top, left, bottom, right]: [f32; 4]| (bottom - top).max(0.0) * (right - left).max(0.0);
    let shared = area([
        a[0].max(b[0]),
        a[1].max(b[1]),
        a[2].min(b[2]),
        a[3].min(b[3]),
    ]);
    if shared == 0.0 {
        0.0
    } else {
        shared / (area(a) + area(b) - shared)
    }
}
