//! Convolutions and matrix products. ONNX has channels first, so each is wrapped in transposes.

use armnn_plugin_api::ops::{Bounds, Hybrid, Rounding, Window};
use armnn_plugin_api::{ElementType, Op, TensorId};

use super::{Result, Site, calc, invalid, unimplemented};
use crate::graph::same_padding;

const ROUNDING: Rounding = Rounding::F32Even;

/// The windows that the attributes give for these taps, over an input of `size` cells.
pub(super) fn windows(site: &Site<'_, '_>, taps: &[usize], size: &[usize]) -> Result<Vec<Window>> {
    let axes = size.len();
    if taps.len() != axes {
        return invalid(format!("its window has {} axes, and its input {axes}", taps.len()));
    } else if !(1..=3).contains(&axes) {
        return unimplemented(format_args!("a window of {axes} axes"));
    }
    let (strides, dilations, pads) =
        (site.counts("strides", axes, 1)?, site.counts("dilations", axes, 1)?, site.counts("pads", 2 * axes, 0)?);
    let window = |axis: usize| {
        let plain = Window { stride: strides[axis], dilation: dilations[axis], ..Window::new(taps[axis]) };
        let same = same_padding(plain, size[axis]);
        Ok(match site.node.text("auto_pad", "NOTSET") {
            "NOTSET" | "" => Window { pad_before: pads[axis], pad_after: pads[axes + axis], ..plain },
            "VALID" => plain,
            "SAME_UPPER" => same,
            "SAME_LOWER" => Window { pad_before: same.pad_after, pad_after: same.pad_before, ..plain },
            other => return invalid(format!("`auto_pad` is `{other}`")),
        })
    };
    (0..axes).map(window).collect()
}

/// The dimensions after the first two.
pub(super) fn spatial(site: &Site<'_, '_>, tensor: TensorId) -> Vec<usize> {
    site.shape(tensor).get(2..).unwrap_or_default().to_vec()
}

/// Moves the channels last. One spatial axis becomes an image of one column, which can be cut into bands of rows.
pub(super) fn to_image(site: &mut Site<'_, '_>, tensor: TensorId) -> Result {
    let rank = site.rank(tensor);
    let moved = site.move_axis(tensor, 1, rank.saturating_sub(1))?;
    Ok(if rank == 3 { site.unsqueeze(moved, 2)? } else { moved })
}

/// The inverse of [`to_image`], for a tensor with this many spatial axes.
pub(super) fn from_image(site: &mut Site<'_, '_>, image: TensorId, axes: usize) -> Result {
    let image = if axes == 1 { site.squeeze(image, &[2])? } else { image };
    Ok(site.move_axis(image, axes + 1, 1)?)
}

/// With an entry for the axis that [`to_image`] adds.
pub(super) fn at_least_two<T>(mut list: Vec<T>, second: T) -> Vec<T> {
    list.extend((list.len() == 1).then_some(second));
    list
}

pub(super) fn conv(site: &mut Site<'_, '_>) -> Result {
    let ([x, weights], bias) = (site.inputs()?, site.given(2));
    let output = site.info(x).element.clone();
    convolve(site, x, weights, bias, output)
}

pub(super) fn convolve(
    site: &mut Site<'_, '_>,
    x: TensorId,
    weights: TensorId,
    bias: Option<TensorId>,
    output: ElementType,
) -> Result {
    let (size, groups) = (spatial(site, x), site.count("group", 1)?);
    let window = at_least_two(windows(site, &spatial(site, weights), &size)?, Window::new(1));
    let is_depthwise = groups > 1 && groups == site.shape(x)[1] && site.shape(weights)[1] == 1 && size.len() < 3;
    let (image, mut weights) = (to_image(site, x)?, to_image(site, weights)?);
    let (rounding, hybrid, clamp) = (ROUNDING, Hybrid::Off, Bounds::NONE);
    let op = if is_depthwise {
        weights = site.transpose(weights, &[3, 1, 2, 0])?;
        Op::DepthwiseConv { window, rounding, hybrid, clamp }
    } else {
        Op::Conv { window, groups, rounding, hybrid, clamp }
    };
    let result = site.add_as(op, [Some(image), Some(weights), bias], output)?;
    from_image(site, result, size.len())
}

pub(super) fn conv_transpose(site: &mut Site<'_, '_>) -> Result {
    let ([x, weights], bias, groups) = (site.inputs()?, site.given(2), site.count("group", 1)?.max(1));
    let (input, taps, shape) = (spatial(site, x), spatial(site, weights), site.shape(weights));
    let (mut window, axes) = (windows(site, &taps, &input)?, input.len());
    let (extra, mode) = (site.counts("output_padding", axes, 0)?, site.node.text("auto_pad", "NOTSET"));
    let wanted = site.node.ints("output_shape").and_then(|dims| dims.get(dims.len().checked_sub(axes)?..));
    let mut size = Vec::new();
    for (axis, window) in window.iter_mut().enumerate() {
        let whole = input[axis]
            .saturating_sub(1)
            .saturating_mul(window.stride)
            .saturating_add(window.extent())
            .saturating_add(extra[axis]);
        let own = wanted
            .map(|dims| dims[axis].max(0) as usize)
            .or(mode.starts_with("SAME").then(|| input[axis].saturating_mul(window.stride)));
        size.push(own.unwrap_or(whole.saturating_sub(window.pad_before + window.pad_after)));
        if let Some(cropped) = own.map(|own| whole.saturating_sub(own)) {
            window.pad_before = if mode == "SAME_UPPER" { cropped / 2 } else { cropped - cropped / 2 };
        }
        window.pad_after = 0;
    }
    // From `[channels, filters / groups, taps..]` to `[filters, channels / groups, taps..]`.
    let (depth, tap_count) = (shape[0] / groups, taps.iter().product());
    let swapped = [&[groups.saturating_mul(shape[1]), depth], &taps[..]].concat();
    let weights = if groups == 1 {
        site.move_axis(weights, 0, 1)
    } else {
        site.rearrange(weights, &[groups, depth, shape[1], tap_count], &[0, 2, 1, 3], &swapped)
    }?;
    let (image, weights) = (to_image(site, x)?, to_image(site, weights)?);
    let (window, size) = (at_least_two(window, Window::new(1)), at_least_two(size, 1));
    let op = Op::TransposeConv { window, size, groups, rounding: ROUNDING, hybrid: Hybrid::Off, clamp: Bounds::NONE };
    let result = site.add(op, [Some(image), Some(weights), bias])?;
    from_image(site, result, axes)
}

pub(super) fn product(site: &mut Site<'_, '_>, [a, b]: [TensorId; 2], [transpose_a, transpose_b]: [bool; 2]) -> Result {
    Ok(site.add(Op::MatMul { transpose_a, transpose_b, rounding: ROUNDING }, [a, b])?)
}

pub(super) fn gemm(site: &mut Site<'_, '_>) -> Result {
    let (inputs, node) = (site.inputs()?, site.node);
    let scaled = |site: &mut Site<'_, '_>, x, name| {
        Ok::<_, crate::model::LowerError>(if node.float(name, 1.0) == 1.0 {
            x
        } else {
            calc!(site, Mul(x, { node.float(name, 1.0) }))
        })
    };
    let result = product(site, inputs, [node.flag("transA"), node.flag("transB")])?;
    let result = scaled(site, result, "alpha")?;
    let Some(offset) = site.given(2).filter(|_| node.float("beta", 1.0) != 0.0) else { return Ok(result) };
    Ok(calc!(site, Add(result, { scaled(site, offset, "beta")? })))
}

pub(super) fn matmul(site: &mut Site<'_, '_>) -> Result {
    let inputs = site.inputs()?;
    with_vectors(site, inputs, |site, matrices| product(site, matrices, [false; 2]))
}

/// Gives `multiply` a vector as a row on the left, or a column on the right, and drops that axis from its result.
pub(super) fn with_vectors(
    site: &mut Site<'_, '_>,
    [a, b]: [TensorId; 2],
    multiply: impl FnOnce(&mut Site<'_, '_>, [TensorId; 2]) -> Result,
) -> Result {
    let is_vector = [a, b].map(|input| site.rank(input) == 1);
    let matrices =
        [if is_vector[0] { site.unsqueeze(a, 0)? } else { a }, if is_vector[1] { site.unsqueeze(b, 1)? } else { b }];
    let result = multiply(site, matrices)?;
    let added: Vec<_> =
        (site.rank(result) - 2..).zip(is_vector).filter_map(|(axis, added)| added.then_some(axis)).collect();
    Ok(site.squeeze(result, &added)?)
}
