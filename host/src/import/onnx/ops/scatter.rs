//! Scatters.

use armnn_plugin_api::ops::ScatterFunction;
use armnn_plugin_api::{DataType, Op, TensorId};

use super::indexing::{Along, addresses, offsets};
use super::{Result, Site, calc, choices, invalid, options};

choices! {
    pub(super) enum Reduction: Text {
        None = "none",
        Add = "add",
        Mul = "mul",
        Max = "max",
        Min = "min",
        Mean = "mean",
    }

    pub(super) enum WriteMode: Text {
        Linear = "linear",
        Circular = "circular",
    }
}

options! {
    pub(super) struct ScatterNd {
        #[opsets = 16..]
        reduction: Reduction = Reduction::None,
    }

    pub(super) struct ScatterElements {
        along: Along,
        update: ScatterNd,
    }

    pub(super) struct TensorScatter {
        axis: i64 = -2,
        mode: WriteMode = WriteMode::Linear,
    }
}

/// The older name of `ScatterElements`.
pub(super) fn scatter(site: &mut Site<'_, '_>, options: &Along) -> Result {
    update_elements(site, options, Reduction::None)
}

pub(super) fn elements(site: &mut Site<'_, '_>, options: &ScatterElements) -> Result {
    update_elements(site, &options.along, options.update.reduction)
}

pub(super) fn slices(site: &mut Site<'_, '_>, options: &ScatterNd) -> Result {
    let [x, _, updates] = site.inputs()?;
    let places = site.indices(1)?;
    update(site, [x, places, updates], options.reduction)
}

/// Writes each item's rows into a cache, from the row that input 2 gives for the item.
pub(super) fn into_cache(site: &mut Site<'_, '_>, options: &TensorScatter) -> Result {
    let [cache, rows] = site.inputs()?;
    let axis = site.axis_of(cache, options.axis)?;
    let capacity = site.shape(cache)[axis];
    let shape = site.shape(rows);
    if axis == 0 || shape.get(axis).is_none_or(|&length| length > capacity) {
        return invalid(format!(
            "{shape} cannot be written along axis {axis} of the cache {}",
            site.shape(cache)
        ));
    }
    let mut places = site.positions(DataType::I64, shape[axis], 1)?;
    if let Some(starts) = site.given(2) {
        places = calc!(site, Add(places, { site.along(starts, 0, axis + 1)? }));
    }
    if options.mode == WriteMode::Circular {
        places = calc!(site, FloorMod(places, { capacity as f64 }));
    }
    let places = site.broadcast(places, &shape[..=axis])?;
    let places = addresses(site, places, axis)?;
    Ok(site.add(
        Op::ScatterNd {
            function: ScatterFunction::Update,
        },
        [cache, places, rows],
    )?)
}

fn update_elements(site: &mut Site<'_, '_>, options: &Along, reduction: Reduction) -> Result {
    let [x, _, updates] = site.inputs()?;
    let shape = site.shape(x);
    let axis = site.axis_of(x, options.axis)?;
    let indices = site.indices(1)?;
    let Some(offsets) = offsets(site, shape, indices, axis)? else {
        let places = addresses(site, indices, axis)?;
        return update(site, [x, places, updates], reduction);
    };
    let flat = site.reshape(x, &[shape.element_count()])?;
    let places = site.unsqueeze(offsets, shape.rank())?;
    let result = update(site, [flat, places, updates], reduction)?;
    Ok(site.reshape(result, &shape)?)
}

fn update(
    site: &mut Site<'_, '_>,
    [x, places, updates]: [TensorId; 3],
    reduction: Reduction,
) -> Result {
    let function = match reduction {
        Reduction::None => ScatterFunction::Update,
        Reduction::Add => ScatterFunction::Add,
        Reduction::Mul => ScatterFunction::Mul,
        Reduction::Max => ScatterFunction::Max,
        Reduction::Min => ScatterFunction::Min,
        Reduction::Mean => return mean(site, x, places, updates),
    };
    if !matches!(reduction, Reduction::Add | Reduction::Mul) {
        return Ok(site.add(Op::ScatterNd { function }, [x, places, updates])?);
    }
    // Many updates can accumulate in one element, so f16 and bf16 are widened.
    let inputs = [site.widen(x)?, places, site.widen(updates)?];
    let result = site.add(Op::ScatterNd { function }, inputs)?;
    site.cast_like(result, x)
}

/// The mean of each element and its updates, rounded down for integers. Each term is divided by their number before it
/// is summed, since their sum may overflow where their mean does not.
fn mean(site: &mut Site<'_, '_>, input: TensorId, places: TensorId, updates: TensorId) -> Result {
    let own = site.type_of(input);
    let working = match own {
        DataType::U64 => own,
        _ if own.is_float() => DataType::F64,
        _ => DataType::I64,
    };
    let sum = |site: &mut Site<'_, '_>, x, updates| {
        site.add(
            Op::ScatterNd {
                function: ScatterFunction::Add,
            },
            [x, places, updates],
        )
    };
    let x = site.cast(input, working)?;
    let updates = site.cast(updates, working)?;
    let [x_ones, update_ones] = [x, updates]
        .map(|tensor| site.shape(tensor))
        .map(|dims| site.filled(working, 1.0, &dims));
    let counts = sum(site, x_ones?, update_ones?)?;
    let update_counts = site.add(Op::GatherNd { batch_dims: 0 }, [counts, places])?;
    let mean = if own.is_float() {
        let shares = [
            calc!(site, Div(x, counts)),
            calc!(site, Div(updates, update_counts)),
        ];
        sum(site, shares[0], shares[1])?
    } else {
        let quotients = [
            calc!(site, FloorDiv(x, counts)),
            calc!(site, FloorDiv(updates, update_counts)),
        ];
        let remainders = [
            calc!(site, FloorMod(x, counts)),
            calc!(site, FloorMod(updates, update_counts)),
        ];
        let quotient = sum(site, quotients[0], quotients[1])?;
        let remainder = sum(site, remainders[0], remainders[1])?;
        calc!(site, Add(quotient, Div(remainder, counts)))
    };
    site.cast_like(mean, input)
}
