//! Pools.

use armnn_plugin_api::ops::{
    Bounds, Extreme, PadMode, PoolFunction, ReduceFunction, ScatterFunction, Window,
};
use armnn_plugin_api::{DataType, Op, TensorId};

use super::window::{AutoPad, WindowOptions, at_least_two, from_image, spatial, to_image};
use super::{Result, Site, calc, invalid, options, unimplemented};
use crate::graph::SliceItem;

options! {
    pub(super) struct AveragePool {
        window: WindowOptions,
        #[opsets = 19..]
        dilations: Vec<usize> = Vec::new(),
        #[opsets = 10..]
        ceil_mode: bool = false,
        #[opsets = 7..]
        count_include_pad: bool = false,
    }

    pub(super) struct MaxPool {
        window: WindowOptions,
        #[opsets = 10..]
        dilations: Vec<usize> = Vec::new(),
        #[opsets = 10..]
        ceil_mode: bool = false,
        /// Whether indices count through the spatial axes with the first one fastest.
        #[name = "storage_order"]
        #[opsets = 8..]
        column_major: bool = false,
    }

    pub(super) struct Power {
        #[opsets = 2..]
        p: usize = 2,
        #[name = "p"]
        #[opsets = ..2]
        real_p: Option<f64>,
    }

    pub(super) struct LpPool {
        window: WindowOptions,
        #[opsets = 18..]
        dilations: Vec<usize> = Vec::new(),
        #[opsets = 18..]
        ceil_mode: bool = false,
        power: Power,
    }

    pub(super) struct MaxUnpool {
        kernel_shape: Vec<usize>,
        pads: Vec<usize> = Vec::new(),
        strides: Vec<usize> = Vec::new(),
    }
}

/// Where a pool's windows lie on its input.
struct Placement {
    window: Vec<Window>,
    ceil: bool,
}

impl Placement {
    fn new(
        site: &Site<'_, '_>,
        options: &WindowOptions,
        dilations: &[usize],
        ceil_mode: bool,
    ) -> Result<Self> {
        let size = spatial(site, site.input(0)?);
        let window = options.windows(&options.kernel_shape, dilations, &size)?;
        Ok(Self {
            window,
            ceil: ceil_mode && !options.auto_pad.is_same(),
        })
    }

    fn pool(
        &self,
        site: &mut Site<'_, '_>,
        x: TensorId,
        function: PoolFunction,
        count_padding: bool,
    ) -> Result {
        let image = to_image(site, x)?;
        let window = at_least_two(self.window.clone(), Window::new(1));
        let op = Op::Pool {
            function,
            window,
            count_padding,
            ceil: self.ceil,
            clamp: Bounds::NONE,
        };
        let pooled = site.add(op, [image])?;
        from_image(site, pooled, self.window.len())
    }
}

pub(super) fn average(site: &mut Site<'_, '_>, options: &AveragePool) -> Result {
    let placement = Placement::new(site, &options.window, &options.dilations, options.ceil_mode)?;
    placement.pool(
        site,
        site.input(0)?,
        PoolFunction::Average,
        options.count_include_pad,
    )
}

pub(super) fn max(site: &mut Site<'_, '_>, options: &MaxPool) -> Result<Vec<TensorId>> {
    let x = site.input(0)?;
    let placement = Placement::new(site, &options.window, &options.dilations, options.ceil_mode)?;
    let pooled = placement.pool(site, x, PoolFunction::Max, false)?;
    if !site.node.wants(1) {
        return Ok(vec![pooled; 2]);
    }
    Ok(vec![
        pooled,
        winners(site, x, &placement.window, pooled, options.column_major)?,
    ])
}

impl Power {
    /// The norm of `x`, with `sum` adding up the powers.
    fn norm(
        &self,
        site: &mut Site<'_, '_>,
        sum: impl FnOnce(&mut Site<'_, '_>, TensorId) -> Result,
    ) -> Result {
        let power = self.real_p.unwrap_or(self.p as f64);
        if power <= 0.0 {
            return invalid(format!("`p` is {power}"));
        }
        let x = site.input(0)?;
        if power == 2.0 {
            let squares = calc!(site, Mul(x, x));
            return Ok(calc!(site, Sqrt({ sum(site, squares)? })));
        }
        let magnitudes = calc!(site, Abs(x));
        if power == 1.0 {
            return sum(site, magnitudes);
        }
        let powers = calc!(site, Pow(magnitudes, power));
        Ok(calc!(site, Pow({ sum(site, powers)? }, { 1.0 / power })))
    }
}

/// Cells outside the input count as zero.
pub(super) fn lp(site: &mut Site<'_, '_>, options: &LpPool) -> Result {
    let mut placement =
        Placement::new(site, &options.window, &options.dilations, options.ceil_mode)?;
    if placement.ceil {
        // A mean would not count the cells past the padding, so they become padding. This pool is
        // only for its shape.
        let x = site.input(0)?;
        let pooled = placement.pool(site, x, PoolFunction::Max, false)?;
        let sizes = spatial(site, x).into_iter().zip(spatial(site, pooled));
        for (axis, (input, output)) in placement.window.iter_mut().zip(sizes) {
            let reach = (output - 1) * axis.stride + axis.extent();
            axis.pad_after = reach.saturating_sub(axis.pad_before + input);
        }
        placement.ceil = false;
    }
    let taps: f64 = placement
        .window
        .iter()
        .map(|axis| axis.size as f64)
        .product();
    options.power.norm(site, |site, powers| {
        let means = placement.pool(site, powers, PoolFunction::Average, true)?;
        Ok(calc!(site, Mul(means, taps)))
    })
}

/// For each tap, along a new first axis, the cells that it reads. Those outside are `outside`.
fn patches(
    site: &mut Site<'_, '_>,
    x: TensorId,
    window: &[Window],
    size: &[usize],
    outside: f64,
) -> Result {
    const MAX_TAPS: usize = 1 << 16;
    let taps = window
        .iter()
        .fold(1usize, |count, axis| count.saturating_mul(axis.size));
    if taps > MAX_TAPS {
        return unimplemented(format_args!("this with more than {MAX_TAPS} taps"));
    }
    let pads: Vec<_> = [[0; 2]; 2]
        .into_iter()
        .chain(
            window
                .iter()
                .map(|axis| [axis.pad_before, axis.pad_after + axis.stride]),
        )
        .collect();
    let value = site.number_like(x, outside)?;
    let padded = site.pad(x, PadMode::Constant, &pads, Some(value))?;
    let patch = |mut tap: usize| {
        let mut items = vec![SliceItem::ALL; 2 + window.len()];
        for ((item, axis), &size) in items[2..].iter_mut().zip(window).zip(size).rev() {
            let start = tap % axis.size * axis.dilation;
            let end = start + size * axis.stride;
            *item = SliceItem::Range {
                start: Some(start as i64),
                end: Some(end as i64),
                step: axis.stride as i64,
            };
            tap /= axis.size;
        }
        site.strided_slice(padded, &items)
    };
    let all = (0..taps)
        .map(patch)
        .collect::<std::result::Result<Vec<_>, _>>()?;
    Ok(site.stack(&all, 0)?)
}

/// The index of each window's maximum, in the flattened input.
fn winners(
    site: &mut Site<'_, '_>,
    x: TensorId,
    window: &[Window],
    pooled: TensorId,
    column_major: bool,
) -> Result {
    let shape = site.shape(x);
    let size = spatial(site, pooled);
    let mut order = Vec::from_iter(0..shape.rank());
    if column_major {
        order[2..].reverse();
    }
    let is_small = i32::try_from(shape.element_count()).is_ok();
    let data_type = if is_small {
        DataType::I32
    } else {
        DataType::I64
    };
    let numbers = site.positions(data_type, shape.element_count(), 1)?;
    let numbers = site.rearrange(
        numbers,
        &order.iter().map(|&axis| shape[axis]).collect::<Vec<_>>(),
        &order,
        &shape,
    )?;
    let values = patches(site, x, window, &size, f64::NEG_INFINITY)?;
    let places = patches(site, numbers, window, &size, -1.0)?;
    // A NaN is its window's maximum, although it does not equal itself.
    let wins = calc!(
        site,
        And(
            Or(Equal(values, pooled), NotEqual(values, values)),
            GreaterOrEqual(places, 0.0)
        )
    );
    let first = site.add_as(
        Op::ArgReduce {
            function: Extreme::Max,
            axis: 0,
        },
        [wins],
        DataType::I64,
    )?;
    let found = super::indexing::take_along(site, places, first, 0)?;
    let found = site.squeeze(found, &[0])?;
    Ok(site.cast(found, DataType::I64)?)
}

fn reduce_spatial(site: &mut Site<'_, '_>, x: TensorId, function: ReduceFunction) -> Result {
    let axes = Vec::from_iter(2..site.rank(x));
    Ok(site.reduce(function, x, &axes)?)
}

pub(super) fn global(site: &mut Site<'_, '_>, function: ReduceFunction) -> Result {
    reduce_spatial(site, site.input(0)?, function)
}

pub(super) fn global_lp(site: &mut Site<'_, '_>, options: &Power) -> Result {
    options.norm(site, |site, powers| {
        reduce_spatial(site, powers, ReduceFunction::Sum)
    })
}

/// The indices count through the whole output, as those of `MaxPool` do through its input.
pub(super) fn unpool(site: &mut Site<'_, '_>, options: &MaxUnpool) -> Result {
    let x = site.input(0)?;
    let indices = site.indices(1)?;
    let size = spatial(site, x);
    let MaxUnpool {
        kernel_shape,
        pads,
        strides,
    } = options.clone();
    let window = WindowOptions {
        auto_pad: AutoPad::Explicit,
        kernel_shape,
        pads,
        strides,
    };
    let window = window.windows(&options.kernel_shape, &[], &size)?;
    let grown = size.iter().zip(window).map(|(size, axis)| {
        (size
            .saturating_sub(1)
            .saturating_mul(axis.stride)
            .saturating_add(axis.size))
        .saturating_sub(axis.pad_before + axis.pad_after)
    });
    let dims = if site.given(2).is_some() {
        site.sizes(2)?
    } else {
        site.shape(x)[..2].iter().copied().chain(grown).collect()
    };
    let data_type = site.type_of(x);
    let zeros = site.filled(data_type, 0.0, &dims)?;
    let inputs = [
        site.reshape_open(zeros, &[-1])?,
        site.reshape_open(indices, &[-1, 1])?,
        site.reshape_open(x, &[-1])?,
    ];
    let result = site.add(
        Op::ScatterNd {
            function: ScatterFunction::Update,
        },
        inputs,
    )?;
    Ok(site.reshape(result, &dims)?)
}
