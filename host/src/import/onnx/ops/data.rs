//! The operators that the host computes itself: those whose shapes depend on their data, and the random ones.

use std::cmp::Ordering;
use std::f64::consts::TAU;
use std::hash::{BuildHasher, RandomState};

use armnn_plugin_api::{DataType, Shape, TensorInfo, f16};

use super::{Operator, Result, invalid, unimplemented};
use crate::import::onnx::tensor::data_type;
use crate::model::LowerError;
use crate::{Limits, Tensor, TensorView};

pub(super) type Inputs<'a, 'b> = &'a [Option<TensorView<'b>>];

pub(super) fn input<'a, 'b>(inputs: Inputs<'a, 'b>, index: usize) -> Result<&'a TensorView<'b>> {
    inputs.get(index).and_then(Option::as_ref).map_or_else(|| invalid(format!("input {index} is absent")), Ok)
}

pub(super) fn zeroed(node: &Operator, info: TensorInfo, limits: &Limits) -> Result<Tensor> {
    limits.check_tensor(&node.name, &info)?;
    Ok(Tensor::zeroed(info)?)
}

fn integers(shape: impl Into<Shape>, values: impl IntoIterator<Item = usize>) -> Result<Tensor> {
    Ok(Tensor::from_slice(shape, &values.into_iter().map(|value| value as i64).collect::<Vec<_>>())?)
}

/// The shape and the axis to work along: the one that the attribute names, or else the only one of the flat tensor.
fn slicing(node: &Operator, x: &TensorView<'_>) -> Result<(Shape, usize)> {
    let (shape, axis) = (x.info().shape, node.int("axis", 0));
    match usize::try_from(if axis < 0 { axis + shape.rank() as i64 } else { axis }) {
        _ if node.attribute("axis").is_none() => Ok(([shape.element_count()].into(), 0)),
        Ok(axis) if axis < shape.rank() => Ok((shape, axis)),
        _ => invalid(format!("{shape} has no axis {axis}")),
    }
}

fn take(x: &TensorView<'_>, (mut shape, axis): (Shape, usize), cells: &[usize]) -> Result<Tensor> {
    let [outer, size, inner] = shape.around(axis);
    let len = inner * x.info().data_type().size();
    let slices =
        (0..outer).flat_map(|block| cells.iter().map(move |cell| &x.bytes()[(block * size + cell) * len..][..len]));
    shape[axis] = cells.len();
    let mut taken = Tensor::zeroed(TensorInfo::new(x.info().element.clone(), shape))?;
    taken.bytes_mut().chunks_mut(len.max(1)).zip(slices).for_each(|(to, from)| to.copy_from_slice(from));
    Ok(taken)
}

fn true_places(x: &TensorView<'_>) -> Vec<usize> {
    x.to_f64().into_iter().enumerate().filter(|(_, value)| *value != 0.0).map(|(place, _)| place).collect()
}

pub(super) fn non_zero(node: &Operator, inputs: Inputs<'_, '_>, limits: &Limits) -> Result<Vec<Tensor>> {
    let x = input(inputs, 0)?;
    let (places, shape, strides) = (&true_places(x), x.info().shape, x.info().shape.strides());
    limits.check_tensor(&node.name, &TensorInfo::new(DataType::I64, [shape.rank(), places.len()]))?;
    let coordinates =
        (0..shape.rank()).flat_map(|axis| places.iter().map(move |place| place / strides[axis] % shape[axis]));
    Ok(vec![integers([shape.rank(), places.len()], coordinates)?])
}

pub(super) fn compress(node: &Operator, inputs: Inputs<'_, '_>, _: &Limits) -> Result<Vec<Tensor>> {
    let x = input(inputs, 0)?;
    let ((shape, axis), mut cells) = (slicing(node, x)?, true_places(input(inputs, 1)?));
    cells.retain(|&cell| cell < shape[axis]);
    Ok(vec![take(x, (shape, axis), &cells)?])
}

pub(super) fn unique(node: &Operator, inputs: Inputs<'_, '_>, limits: &Limits) -> Result<Vec<Tensor>> {
    let x = input(inputs, 0)?;
    let ((shape, axis), reals, exact) = (slicing(node, x)?, x.to_f64(), x.to_integers());
    let [outer, size, inner] = shape.around(axis);
    limits.check_tensor(&node.name, &TensorInfo::new(DataType::I64, [size]))?;
    let compare = |&a: &usize, &b: &usize| {
        let places = |cell: usize| (0..outer * inner).map(move |at| (at / inner * size + cell) * inner + at % inner);
        let order = |(a, b): (usize, usize)| {
            exact
                .as_ref()
                .map_or_else(|| (reals[a] + 0.0).total_cmp(&(reals[b] + 0.0)), |exact| exact[a].cmp(&exact[b]))
        };
        places(a).zip(places(b)).map(order).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    };
    let mut cells: Vec<_> = (0..size).collect();
    cells.sort_by(compare);
    let mut groups: Vec<_> = cells.chunk_by(|a, b| compare(a, b).is_eq()).collect();
    if node.int("sorted", 1) == 0 {
        groups.sort_by_key(|group| group[0]);
    }
    let (firsts, mut inverse) = (groups.iter().map(|group| group[0]).collect::<Vec<_>>(), vec![0; size]);
    groups.iter().enumerate().for_each(|(number, group)| group.iter().for_each(|&cell| inverse[cell] = number));
    let counts = integers([groups.len()], groups.iter().map(|group| group.len()))?;
    Ok(vec![take(x, (shape, axis), &firsts)?, integers([groups.len()], firsts)?, integers([size], inverse)?, counts])
}

pub(super) fn suppress(node: &Operator, inputs: Inputs<'_, '_>, _: &Limits) -> Result<Vec<Tensor>> {
    let (boxes, scores) = (input(inputs, 0)?, input(inputs, 1)?);
    let setting = |index: usize| input(inputs, index).ok().and_then(|value| value.to_f64().first().copied());
    let (most, overlap, least) = (
        setting(2).unwrap_or(0.0) as usize,
        setting(3).unwrap_or(0.0) as f32,
        setting(4).map_or(f32::NEG_INFINITY, |least| least as f32),
    );
    let &[batch, classes, count] = &*scores.info().shape else { return invalid("its scores must have 3 axes") };
    if *boxes.info().shape != [batch, count, 4] {
        return invalid(format!("its boxes must be [{batch}, {count}, 4], but are {}", boxes.info().shape));
    }
    let corners = |&[a, b, c, d]: &[f32; 4]| match node.flag("center_point_box") {
        true => [a - c / 2.0, b - d / 2.0, a + c / 2.0, b + d / 2.0],
        false => [a.min(c), b.min(d), a.max(c), b.max(d)],
    };
    let boxes: Vec<_> = boxes.as_slice::<f32>()?.as_chunks().0.iter().map(corners).collect();
    let area = |[top, left, bottom, right]: [f32; 4]| (bottom - top).max(0.0) * (right - left).max(0.0);
    let mut rows = Vec::new();
    for (number, scores) in scores.as_slice::<f32>()?.chunks(count.max(1)).enumerate() {
        let (boxes, mut kept) = (&boxes[number / classes * count..], Vec::<usize>::new());
        let mut candidates: Vec<_> = (0..count).filter(|&candidate| scores[candidate] > least).collect();
        candidates.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        for candidate in candidates {
            let hides = |&better: &usize| {
                let (a, b) = (boxes[better], boxes[candidate]);
                let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
                shared / (area(a) + area(b) - shared) > overlap
            };
            if kept.len() < most && !kept.iter().any(hides) {
                kept.push(candidate);
            }
        }
        rows.extend(kept.into_iter().flat_map(|chosen| [number / classes, number % classes, chosen]));
    }
    Ok(vec![integers([rows.len() / 3, 3], rows)?])
}

/// With a seed, every run gives the same numbers.
pub(super) fn random(node: &Operator, inputs: Inputs<'_, '_>, limits: &Limits) -> Result<Vec<Tensor>> {
    let dims: Vec<_> = node.ints("shape").unwrap_or_default().iter().map(|&dim| dim as usize).collect();
    let like = input(inputs, 0).map_or(TensorInfo::new(DataType::F32, Shape::new(&dims)?), |like| like.info().clone());
    let data_type = if node.flag("dtype") {
        data_type(node.int("dtype", 0)).map_err(LowerError::Unsupported)?
    } else {
        like.data_type()
    };
    let mut state =
        node.attribute("seed").map_or_else(|| RandomState::new().hash_one(0), |_| node.float("seed", 0.0).to_bits());
    // SplitMix64.
    let mut uniform = || {
        state = state.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = [(30, 0xBF58_476D_1CE4_E5B9), (27, 0x94D0_49BB_1331_11EB), (31, 1)]
            .iter()
            .fold(state, |bits, (shift, factor)| (bits ^ (bits >> shift)).wrapping_mul(*factor));
        (mixed >> 40) as f64 / (1 << 24) as f64
    };
    let (normal, low) = (node.name.starts_with("RandomNormal"), node.float("low", 0.0));
    let (offset, factor) =
        if normal { (node.float("mean", 0.0), node.float("scale", 1.0)) } else { (low, node.float("high", 1.0) - low) };
    let mut next = || {
        offset
            + factor * if normal { (-2.0 * (1.0 - uniform()).ln()).sqrt() * (TAU * uniform()).cos() } else { uniform() }
    };
    let mut tensor = zeroed(node, TensorInfo::new(data_type, like.shape), limits)?;
    match data_type {
        DataType::F32 => tensor.as_mut_slice()?.fill_with(|| next() as f32),
        DataType::F64 => tensor.as_mut_slice()?.fill_with(next),
        DataType::F16 => tensor.as_mut_slice()?.fill_with(|| f16::from_f64(next())),
        other => return unimplemented(format_args!("random {other}")),
    }
    Ok(vec![tensor])
}
