//! Gathers, and other operators that select elements by index.

use armnn_plugin_api::{DataType, Op, Shape, TensorId};

use super::{Result, Site, calc, options};

options! {
    pub(super) struct Along {
        axis: i64 = 0,
    }

    pub(super) struct GatherNd {
        #[opsets = 12..]
        batch_dims: usize = 0,
    }

    pub(super) struct OneHot {
        axis: i64 = -1,
    }

    pub(super) struct ReverseSequence {
        batch_axis: i64 = 1,
        time_axis: i64 = 0,
    }

    pub(super) struct Trilu {
        upper: bool = true,
    }
}

pub(super) fn gather(site: &mut Site<'_, '_>, options: &Along) -> Result {
    let x = site.input(0)?;
    let indices = site.indices(1)?;
    let axis = site.axis_of(x, options.axis)?;
    Ok(site.add(
        Op::Gather {
            axis,
            batch_dims: 0,
        },
        [x, indices],
    )?)
}

pub(super) fn gather_nd(site: &mut Site<'_, '_>, &GatherNd { batch_dims }: &GatherNd) -> Result {
    let x = site.input(0)?;
    let indices = site.indices(1)?;
    Ok(site.add(Op::GatherNd { batch_dims }, [x, indices])?)
}

/// The full coordinates that each element of `indices` addresses: its own position, with its value
/// as the coordinate along `axis`.
pub(super) fn addresses(site: &mut Site<'_, '_>, indices: TensorId, axis: usize) -> Result {
    let shape = site.shape(indices);
    let indices = site.cast(indices, DataType::I64)?;
    let own = site.coordinates(&shape)?;
    let axes = site.positions(DataType::I64, shape.rank(), 1)?;
    Ok(calc!(
        site,
        Where(
            Equal(axes, { axis as f64 }),
            { site.unsqueeze(indices, shape.rank())? },
            own
        )
    ))
}

/// As [`addresses`], but as one offset in a flattened tensor of `shape`. `None` if there is nothing
/// to address, if a position of `indices` lies outside that tensor, or if the axis is too long to list.
pub(super) fn offsets(
    site: &mut Site<'_, '_>,
    shape: Shape,
    indices: TensorId,
    axis: usize,
) -> Result<Option<TensorId>> {
    const SHORT_AXIS: usize = 1 << 20;
    let own = site.shape(indices);
    let fits = own.rank() == shape.rank()
        && (0..own.rank()).all(|other| other == axis || own[other] <= shape[other]);
    if !fits
        || own.element_count() == 0
        || shape[axis] > own.element_count().max(SHORT_AXIS)
        || !(1..=i32::MAX as usize).contains(&shape.element_count())
    {
        return Ok(None);
    }
    let strides = shape.strides();
    let steps = |site: &mut Site<'_, '_>, along: usize, count: usize, rank: usize| -> Result {
        Ok(calc!(
            site,
            Mul({ site.positions(DataType::I32, count, rank)? }, {
                strides[along] as f64
            })
        ))
    };
    // A gather checks each index, and counts a negative one from the end.
    let table = steps(site, axis, shape[axis], 1)?;
    let offsets = site.add(
        Op::Gather {
            axis: 0,
            batch_dims: 0,
        },
        [table, indices],
    )?;
    let mut starts = site.scalar(DataType::I32, 0.0)?;
    for other in (0..own.rank()).filter(|&other| other != axis && own[other] > 1) {
        starts = calc!(
            site,
            Add(starts, {
                steps(site, other, own[other], own.rank() - other)?
            })
        );
    }
    Ok(Some(calc!(site, Add(offsets, starts))))
}

/// NumPy's `take_along_axis`: each index selects along `axis`, and its own position gives the other
/// coordinates.
pub(super) fn take_along(
    site: &mut Site<'_, '_>,
    x: TensorId,
    indices: TensorId,
    axis: usize,
) -> Result {
    let own = site.shape(x);
    if axis + 1 == own.rank()
        && site
            .shape(indices)
            .split_last()
            .is_some_and(|(_, rows)| *rows == own[..axis])
    {
        return Ok(site.add(
            Op::Gather {
                axis,
                batch_dims: axis,
            },
            [x, indices],
        )?);
    }
    if let Some(offsets) = offsets(site, own, indices, axis)? {
        let flat = site.reshape(x, &[own.element_count()])?;
        return Ok(site.add(
            Op::Gather {
                axis: 0,
                batch_dims: 0,
            },
            [flat, offsets],
        )?);
    }
    let addresses = addresses(site, indices, axis)?;
    Ok(site.add(Op::GatherNd { batch_dims: 0 }, [x, addresses])?)
}

pub(super) fn gather_elements(site: &mut Site<'_, '_>, options: &Along) -> Result {
    let x = site.input(0)?;
    let indices = site.indices(1)?;
    take_along(site, x, indices, site.axis_of(x, options.axis)?)
}

pub(super) fn one_hot(site: &mut Site<'_, '_>, options: &OneHot) -> Result {
    let [indices, _, values] = site.inputs()?;
    let depth = site
        .data(1)?
        .view()
        .to_f64()
        .first()
        .map_or(0.0, |depth| depth.trunc());
    let axis = site.axis(options.axis, site.rank(indices) + 1)?;
    let mut indices = site.cast(indices, DataType::I64)?;
    if site.node.opset >= 11 {
        indices = calc!(
            site,
            Where(Less(indices, 0.0), Add(indices, depth), indices)
        );
    }
    // Each index is compared `depth` times, which takes half as long in 32 bits.
    if (0.0..=i32::MAX.into()).contains(&depth) {
        indices = site.clamp(indices, -1.0, depth)?;
        indices = site.cast(indices, DataType::I32)?;
    }
    let values = site.split(values, 0, &[1, 1])?;
    Ok(site.one_hot(indices, depth as usize, axis, [values[0], values[1]])?)
}

pub(super) fn reverse_sequence(site: &mut Site<'_, '_>, options: &ReverseSequence) -> Result {
    let x = site.input(0)?;
    let lengths = site.indices(1)?;
    let batch = site.axis_of(x, options.batch_axis)?;
    let time = site.axis_of(x, options.time_axis)?;
    Ok(site.reverse_sequences(x, lengths, batch, time)?)
}

/// `column - row`, for each element of a matrix of this size.
pub(super) fn diagonals(site: &mut Site<'_, '_>, rows: usize, columns: usize) -> Result {
    Ok(calc!(
        site,
        Sub({ site.positions(DataType::I64, columns, 1)? }, {
            site.positions(DataType::I64, rows, 2)?
        })
    ))
}

pub(super) fn triangle(site: &mut Site<'_, '_>, options: &Trilu) -> Result {
    let x = site.input(0)?;
    let shape = site.shape(x);
    let rows = site.axis_of(x, -2)?;
    let first = match site.given(1) {
        Some(offset) => site.reshape(offset, &[])?,
        None => site.scalar(DataType::I64, 0.0)?,
    };
    let diagonals = diagonals(site, shape[rows], shape[rows + 1])?;
    let kept = if options.upper {
        calc!(site, GreaterOrEqual(diagonals, first))
    } else {
        calc!(site, LessOrEqual(diagonals, first))
    };
    site.choose(kept, x, 0.0)
}
