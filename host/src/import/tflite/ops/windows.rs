//! StableHLO's padding and its reductions over windows, and the built-in operators that are parts of those.

use armnn_plugin_api::ops::{BinaryFunction, PadMode, ReduceFunction, Window};
use armnn_plugin_api::{DataType, Op, TensorId};

use super::super::options::{StablehloPad, StablehloReduceWindow, WindowFunction};
use super::stablehlo::{Region, for_type, stored_input};
use super::{Result, Site};
use crate::model::LowerError;

/// A list with one entry for each axis of the first input. An empty list means `default` for every
/// axis.
fn per_axis<T: Copy>(site: &Site<'_, '_>, name: &str, list: &[T], default: T) -> Result<Vec<T>> {
    let rank = site.shape(site.input(0)?).rank();
    match list.len() {
        0 => Ok(vec![default; rank]),
        count if count == rank => Ok(list.to_vec()),
        count => Err(LowerError::Invalid(format!(
            "`{name}` has {count} entries for {rank} axes"
        ))),
    }
}

/// Moves the cells of each axis `steps[axis]` apart, with `value` between them.
fn spread(
    site: &mut Site<'_, '_>,
    mut tensor: TensorId,
    steps: &[usize],
    value: TensorId,
) -> Result {
    if steps.contains(&0) {
        return Err(LowerError::Invalid("a dilation is zero".into()));
    }
    // Each axis gets one more cell, from which its gaps are gathered.
    let shape = site.shape(tensor);
    let has_gaps = |axis: &usize| steps[*axis] > 1 && shape[*axis] > 1;
    let pads: Vec<_> = (0..shape.rank())
        .map(|axis| [0, has_gaps(&axis).into()])
        .collect();
    tensor = site.pad(tensor, PadMode::Constant, &pads, Some(value))?;
    for axis in (0..shape.rank()).rev().filter(has_gaps) {
        let (size, gap) = (shape[axis], steps[axis] - 1);
        let cells = site.positions(DataType::I64, size, 2)?;
        let spare = site.scalar(DataType::I64, size as f64)?;
        let cells = site.pad(cells, PadMode::Constant, &[[0, 0], [0, gap]], Some(spare))?;
        let cells = site.reshape_open(cells, &[-1])?;
        let count = site.shape(cells)[0] - gap;
        let cells = site.narrow(cells, 0, 0, count)?;
        tensor = site.add(
            Op::Gather {
                axis,
                batch_dims: 0,
            },
            [tensor, cells],
        )?;
    }
    Ok(tensor)
}

/// Adds `[before, after]` cells along each axis. A negative number removes cells.
fn pad_edges(
    site: &mut Site<'_, '_>,
    input: TensorId,
    edges: &[[i64; 2]],
    value: TensorId,
) -> Result {
    let added: Vec<_> = edges
        .iter()
        .map(|pair| pair.map(|count| count.max(0) as usize))
        .collect();
    let mut tensor = site.pad(input, PadMode::Constant, &added, Some(value))?;
    for (axis, pair) in edges.iter().enumerate() {
        let [before, after] = pair.map(|count| count.min(0).unsigned_abs() as usize);
        let size = site.shape(tensor)[axis]
            .saturating_sub(before)
            .saturating_sub(after);
        tensor = site.narrow(tensor, axis, if size == 0 { 0 } else { before }, size)?;
    }
    Ok(tensor)
}

pub(super) fn dilate(site: &mut Site<'_, '_>) -> Result {
    let input = stored_input(site, 0)?;
    let steps = site.sizes(1)?;
    let steps = per_axis(site, "dilations", &steps, 1)?;
    let value = stored_input(site, 2)?;
    spread(site, input, &steps, value)
}

pub(super) fn pad(site: &mut Site<'_, '_>, options: &StablehloPad) -> Result {
    let input = stored_input(site, 0)?;
    let value = stored_input(site, 1)?;
    let gaps = per_axis(site, "interior_padding", &options.interior_padding, 0)?;
    let before = per_axis(site, "edge_padding_low", &options.edge_padding_low, 0)?;
    let after = per_axis(site, "edge_padding_high", &options.edge_padding_high, 0)?;
    let steps: Vec<_> = gaps.iter().map(|gap| gap + 1).collect();
    let edges: Vec<_> = before.into_iter().zip(after).map(Into::into).collect();
    let dilated = spread(site, input, &steps, value)?;
    pad_edges(site, dilated, &edges, value)
}

fn windows(
    site: &Site<'_, '_>,
    sizes: &[usize],
    strides: &[usize],
    dilations: &[usize],
) -> Result<Vec<Window>> {
    if [sizes, strides, dilations].concat().contains(&0) {
        return Err(LowerError::Invalid(
            "a window's size, stride or dilation is zero".into(),
        ));
    }
    let sizes = per_axis(site, "window_dimensions", sizes, 1)?;
    let strides = per_axis(site, "window_strides", strides, 1)?;
    let dilations = per_axis(site, "window_dilations", dilations, 1)?;
    let window = |axis: usize| Window {
        stride: strides[axis],
        dilation: dilations[axis],
        ..Window::new(sizes[axis])
    };
    Ok((0..sizes.len()).map(window).collect())
}

pub(super) fn reduce_window(site: &mut Site<'_, '_>, function: WindowFunction) -> Result {
    let function = match function {
        WindowFunction::Unset => {
            return Err(LowerError::Invalid("it has no `reduce_function`".into()));
        }
        WindowFunction::Add => BinaryFunction::Add,
        WindowFunction::Mul => BinaryFunction::Mul,
        WindowFunction::Minimum => BinaryFunction::Min,
        WindowFunction::Maximum => BinaryFunction::Max,
        WindowFunction::All => BinaryFunction::And,
        WindowFunction::Any => BinaryFunction::Or,
    };
    let lists = [site.sizes(2)?, site.sizes(3)?, site.sizes(4)?];
    let windows = windows(site, &lists[0], &lists[1], &lists[2])?;
    let input = stored_input(site, 0)?;
    reduce(site, input, &windows, function)
}

pub(super) fn padded_reduce_window(
    site: &mut Site<'_, '_>,
    options: &StablehloReduceWindow,
) -> Result {
    let Some(Region::Combine(function)) = site.operator.region else {
        return Err(Region::unsupported());
    };
    let windows = windows(
        site,
        &options.window_dimensions,
        &options.window_strides,
        &options.window_dilations,
    )?;
    let (edges, []) = options.padding.as_chunks() else {
        return Err(LowerError::Invalid("`padding` must hold pairs".into()));
    };
    let edges = per_axis(site, "padding", edges, [0, 0])?;
    let steps = per_axis(site, "base_dilations", &options.base_dilations, 1)?;
    let input = stored_input(site, 0)?;
    let initial = stored_input(site, 1)?;
    let dilated = spread(site, input, &steps, initial)?;
    let padded = pad_edges(site, dilated, &edges, initial)?;
    reduce(site, padded, &windows, function)
}

/// Reduces along one axis at a time, and then combines the result with the initial value, which is input 1.
fn reduce(
    site: &mut Site<'_, '_>,
    input: TensorId,
    windows: &[Window],
    function: BinaryFunction,
) -> Result {
    let data_type = site.info(input).data_type();
    let function = for_type(function, data_type);
    let reduction = match (function, data_type) {
        (BinaryFunction::Add, _) => ReduceFunction::Sum,
        (BinaryFunction::Mul, _) => ReduceFunction::Product,
        (BinaryFunction::Min, _) | (BinaryFunction::And, DataType::Bool) => ReduceFunction::Min,
        (BinaryFunction::Max, _) | (BinaryFunction::Or, DataType::Bool) => ReduceFunction::Max,
        _ => {
            return Err(LowerError::Unsupported(format!(
                "{function:?} over windows of {data_type} is not implemented"
            )));
        }
    };
    let initial = stored_input(site, 1)?;
    let initial = site.reshape(initial, &[])?;
    site.widened(input, |site, mut tensor| {
        for (axis, window) in windows
            .iter()
            .enumerate()
            .filter(|(_, window)| **window != Window::new(1))
        {
            let room = site.shape(tensor)[axis].checked_sub(window.extent());
            let starts = site.positions(
                DataType::I64,
                room.map_or(0, |room| room / window.stride + 1),
                2,
            )?;
            let starts = site.binary_scalar(BinaryFunction::Mul, starts, window.stride as f64)?;
            let taps = site.positions(DataType::I64, window.size, 1)?;
            let taps = site.binary_scalar(BinaryFunction::Mul, taps, window.dilation as f64)?;
            let cells = site.binary(BinaryFunction::Add, starts, taps)?;
            let gathered = site.add(
                Op::Gather {
                    axis,
                    batch_dims: 0,
                },
                [tensor, cells],
            )?;
            let reduced = site.reduce(reduction, gathered, &[axis + 1])?;
            tensor = site.squeeze(reduced, &[axis + 1])?;
        }
        let element = site.info(tensor).element.clone();
        let initial = site.cast(initial, element)?;
        Ok(site.binary(function, tensor, initial)?)
    })
}
