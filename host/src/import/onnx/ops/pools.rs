//! Pools.

use armnn_plugin_api::ops::{Bounds, Extreme, PadMode, PoolFunction, ReduceFunction, ScatterFunction, Window};
use armnn_plugin_api::{DataType, Op, TensorId};

use super::products::{at_least_two, from_image, spatial, to_image, windows};
use super::{Result, Site, calc};
use crate::graph::SliceItem;

pub(super) fn pool(site: &mut Site<'_, '_>, function: PoolFunction) -> Result<Vec<TensorId>> {
    let (x, node) = (site.input(0)?, site.node);
    let size = spatial(site, x);
    let window = windows(site, &site.counts("kernel_shape", size.len(), 0)?, &size)?;
    let (count_padding, ceil) =
        (node.flag("count_include_pad"), node.flag("ceil_mode") && !node.text("auto_pad", "").starts_with("SAME"));
    let apply = |site: &mut Site<'_, '_>, x, function, count_padding| {
        let (image, window) = (to_image(site, x)?, at_least_two(window.clone(), Window::new(1)));
        let pooled = site.add(Op::Pool { function, window, count_padding, ceil, clamp: Bounds::NONE }, [image])?;
        from_image(site, pooled, size.len())
    };
    if function == PoolFunction::L2 {
        // The root of a sum, in which cells outside count as zero.
        let (power, taps) = (node.int("p", 2) as f64, window.iter().map(|axis| axis.size as f64).product::<f64>());
        let powers = calc!(site, Pow(Abs(x), power));
        let pooled = apply(site, powers, PoolFunction::Max, false)?;
        let taken = patches(site, powers, &window, &spatial(site, pooled), 0.0)?;
        let (mean, dims) = (site.reduce(ReduceFunction::Mean, taken, &[0])?, site.shape(pooled));
        let mean = site.reshape(mean, &dims)?;
        return Ok(vec![calc!(site, Pow(Mul(mean, taps), { 1.0 / power }))]);
    }
    let pooled = apply(site, x, function, count_padding)?;
    Ok(vec![pooled, if node.wants(1) { winners(site, x, &window, pooled)? } else { pooled }])
}

/// For each tap, along a new first axis, the cells that it reads. Those outside are `outside`.
fn patches(site: &mut Site<'_, '_>, x: TensorId, window: &[Window], size: &[usize], outside: f64) -> Result {
    const MAX_TAPS: usize = 1 << 16;
    let taps = window.iter().fold(1usize, |count, axis| count.saturating_mul(axis.size));
    if taps > MAX_TAPS {
        return super::unimplemented(format_args!("this with more than {MAX_TAPS} taps"));
    }
    let pads: Vec<_> = [[0; 2]; 2]
        .into_iter()
        .chain(window.iter().map(|axis| [axis.pad_before, axis.pad_after + axis.stride]))
        .collect();
    let value = site.number_like(x, outside)?;
    let padded = site.pad(x, PadMode::Constant, &pads, Some(value))?;
    let patch = |mut tap: usize| {
        let mut items = vec![SliceItem::ALL; 2 + window.len()];
        for ((item, axis), &size) in items[2..].iter_mut().zip(window).zip(size).rev() {
            let start = tap % axis.size * axis.dilation;
            let [start, end, step] = [start, start + size * axis.stride, axis.stride].map(|cell| cell as i64);
            (*item, tap) = (SliceItem::Range { start: Some(start), end: Some(end), step }, tap / axis.size);
        }
        site.strided_slice(padded, &items)
    };
    let all = (0..taps).map(patch).collect::<std::result::Result<Vec<_>, _>>()?;
    Ok(site.stack(&all, 0)?)
}

/// Where in the whole input each greatest value is.
fn winners(site: &mut Site<'_, '_>, x: TensorId, window: &[Window], pooled: TensorId) -> Result {
    let (shape, size) = (site.shape(x), spatial(site, pooled));
    let order: Vec<_> = if site.node.flag("storage_order") {
        [0, 1].into_iter().chain((2..shape.rank()).rev()).collect()
    } else {
        (0..shape.rank()).collect()
    };
    let numbers = site.positions(DataType::I64, shape.element_count(), 1)?;
    let numbers =
        site.rearrange(numbers, &order.iter().map(|&axis| shape[axis]).collect::<Vec<_>>(), &order, &shape)?;
    let (values, places) =
        (patches(site, x, window, &size, f64::NEG_INFINITY)?, patches(site, numbers, window, &size, -1.0)?);
    let (wins, dims) = (calc!(site, And(Equal(values, pooled), GreaterOrEqual(places, 0.0))), site.shape(pooled));
    let first = site.add_as(Op::ArgReduce { function: Extreme::Max, axis: 0 }, [wins], DataType::I64)?;
    let found = super::indexing::take_along(site, places, first, 0)?;
    Ok(site.reshape(found, &dims)?)
}

/// A sum is that of `GlobalLpPool`.
pub(super) fn global(site: &mut Site<'_, '_>, function: ReduceFunction) -> Result {
    let (x, power) = (site.input(0)?, site.node.int("p", 2) as f64);
    let axes: Vec<_> = (2..site.rank(x)).collect();
    if function != ReduceFunction::Sum {
        return Ok(site.reduce(function, x, &axes)?);
    }
    let powers = calc!(site, Pow(Abs(x), power));
    Ok(calc!(site, Pow({ site.reduce(function, powers, &axes)? }, { 1.0 / power })))
}

/// The indices count through the whole output, as those of `MaxPool` do through its input.
pub(super) fn unpool(site: &mut Site<'_, '_>) -> Result {
    let (x, indices) = (site.input(0)?, site.indices(1)?);
    let (size, element) = (spatial(site, x), site.info(x).element.clone());
    let window = windows(site, &site.counts("kernel_shape", size.len(), 0)?, &size)?;
    let grown = size.iter().zip(window).map(|(size, axis)| {
        (size.saturating_sub(1).saturating_mul(axis.stride).saturating_add(axis.size))
            .saturating_sub(axis.pad_before + axis.pad_after)
    });
    let dims = if site.given(2).is_some() {
        site.sizes(2)?
    } else {
        site.shape(x)[..2].iter().copied().chain(grown).collect()
    };
    let zeros = site.filled(element, 0.0, &dims)?;
    let inputs =
        [site.reshape_open(zeros, &[-1])?, site.reshape_open(indices, &[-1, 1])?, site.reshape_open(x, &[-1])?];
    let result = site.add(Op::ScatterNd { function: ScatterFunction::Update }, inputs)?;
    Ok(site.reshape(result, &dims)?)
}
