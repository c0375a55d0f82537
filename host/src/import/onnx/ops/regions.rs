//! `RoiAlign`. The host computes it, since the number of its samples follows from the sizes of the regions.

use armnn_plugin_api::{DataType, TensorInfo};

use super::data::{Inputs, input, zeroed};
use super::{Operator, Result, invalid};
use crate::{Limits, Tensor};

/// Along one axis of one bin. Far more would mean a region that is absurdly larger than any image.
const MAX_SAMPLES: f32 = 4096.0;

/// The two cells around a place, each with its weight.
type Sample = [(usize, f32); 2];

pub(super) fn align(node: &Operator, inputs: Inputs<'_, '_>, limits: &Limits) -> Result<Vec<Tensor>> {
    let (x, regions, items) =
        (input(inputs, 0)?, input(inputs, 1)?.as_slice::<f32>()?, input(inputs, 2)?.as_slice::<i64>()?);
    let &[batch, channels, height @ (1..), width @ (1..)] = &*x.info().shape else {
        return invalid("its input must be images");
    };
    if regions.len() != 4 * items.len() || items.iter().any(|&item| item as usize >= batch) {
        return invalid("each region must have four coordinates, and an index in the batch");
    }
    let [rows, columns] = ["output_height", "output_width"].map(|name| node.int(name, 1).max(1) as usize);
    let mut output = zeroed(node, TensorInfo::new(DataType::F32, [items.len(), channels, rows, columns]), limits)?;
    let (x, mut results, is_max) =
        (x.as_slice::<f32>()?, output.as_mut_slice::<f32>()?.iter_mut(), node.text("mode", "avg") == "max");
    for (&[left, top, right, bottom], &item) in regions.as_chunks().0.iter().zip(items).filter(|_| channels > 0) {
        let down = bins(node, [top, bottom], rows, height, limits)?;
        let across = bins(node, [left, right], columns, width, limits)?;
        for plane in x.chunks(height * width).skip(item as usize * channels).take(channels) {
            let pairs = down.iter().flat_map(|rows| across.iter().map(move |columns| (rows, columns)));
            for ((rows, columns), result) in pairs.zip(&mut results) {
                let terms = rows.as_flattened().iter().flat_map(|&(row, a)| {
                    columns.as_flattened().iter().map(move |&(column, b)| a * b * plane[row * width + column])
                });
                *result = match is_max {
                    true => terms.reduce(f32::max).unwrap_or(0.0),
                    false => terms.sum::<f32>() / (rows.len() * columns.len()).max(1) as f32,
                };
            }
        }
    }
    Ok(vec![output])
}

/// The samples of each of `count` bins between two ends, along an axis of `size` cells.
fn bins(node: &Operator, ends: [f32; 2], count: usize, size: usize, limits: &Limits) -> Result<Vec<Vec<Sample>>> {
    let is_centred = node.opset >= 16 && node.text("coordinate_transformation_mode", "half_pixel") == "half_pixel";
    let [start, end] =
        ends.map(|end| end * node.float("spatial_scale", 1.0) as f32 - if is_centred { 0.5 } else { 0.0 });
    let bin = if is_centred { end - start } else { (end - start).max(1.0) } / count as f32;
    let samples =
        Some(node.int("sampling_ratio", 0) as f32).filter(|&ratio| ratio > 0.0).unwrap_or(bin.ceil()).min(MAX_SAMPLES);
    limits
        .check_tensor(&node.name, &TensorInfo::new(DataType::U8, [count, samples as usize + 1, size_of::<Sample>()]))?;
    let sample = |number: usize, index: usize| {
        let place = start + number as f32 * bin + (index as f32 + 0.5) * bin / samples;
        let (inside, place) = (f32::from((-1.0..=size as f32).contains(&place)), place.max(0.0).min((size - 1) as f32));
        let cell = (place as usize).min(size - 1);
        [(cell, inside * (1.0 - place.fract())), ((cell + 1).min(size - 1), inside * place.fract())]
    };
    Ok((0..count).map(|number| (0..samples as usize).map(|index| sample(number, index)).collect()).collect())
}
