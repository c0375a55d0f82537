//! Normalizations.

use armnn_plugin_api::ops::ReduceFunction::{Mean, Sum};
use armnn_plugin_api::{DataType, Op, TensorId};

use super::{Result, Site, calc, invalid, unimplemented};

fn epsilon(site: &Site<'_, '_>) -> f64 {
    site.node.float("epsilon", 1e-5)
}

/// Statistics are taken in f32 at least.
fn widened(site: &mut Site<'_, '_>, x: TensorId) -> Result {
    Ok(if site.type_of(x) == DataType::F64 { x } else { site.cast(x, DataType::F32)? })
}

/// The mean, the centred values and the variance.
fn moments(site: &mut Site<'_, '_>, x: TensorId, axes: &[usize]) -> Result<[TensorId; 3]> {
    let mean = site.reduce(Mean, x, axes)?;
    let centred = calc!(site, Sub(x, mean));
    let squares = calc!(site, Mul(centred, centred));
    Ok([mean, centred, site.reduce(Mean, squares, axes)?])
}

/// An input with a value for each channel, in the type of `x` and broadcasting against it.
fn per_channel(site: &mut Site<'_, '_>, index: usize, x: TensorId) -> Result {
    let (vector, data_type, rank) = (site.input(index)?, site.type_of(x), site.rank(x));
    let vector = site.cast(vector, data_type)?;
    if site.rank(vector) > 1 { Ok(vector) } else { site.along(vector, 1, rank) }
}

fn scaled(site: &mut Site<'_, '_>, x: TensorId) -> Result {
    Ok(calc!(site, Add(Mul(x, { per_channel(site, 1, x)? }), { per_channel(site, 2, x)? })))
}

pub(super) fn batch(site: &mut Site<'_, '_>) -> Result<Vec<TensorId>> {
    let (x, epsilon) = (site.input(0)?, epsilon(site) as f32);
    let [scale, bias, mean, variance] =
        [per_channel(site, 1, x)?, per_channel(site, 2, x)?, per_channel(site, 3, x)?, per_channel(site, 4, x)?];
    if !site.node.flag("training_mode") {
        let result = site.batch_norm(x, [mean, variance, scale, bias], epsilon)?;
        return if site.node.wanted.iter().skip(1).any(|&wanted| wanted) {
            unimplemented("training before opset 14")
        } else {
            Ok(vec![result; 5])
        };
    }
    let axes: Vec<_> = (0..site.rank(x)).filter(|&axis| axis != 1).collect();
    let ([own_mean, _, own_variance], momentum) = (moments(site, x, &axes)?, site.node.float("momentum", 0.9));
    let mut results = vec![site.batch_norm(x, [own_mean, own_variance, scale, bias], epsilon)?];
    for (running, own) in [(mean, own_mean), (variance, own_variance)] {
        let next = calc!(site, Add(Mul(running, momentum), Mul(own, { 1.0 - momentum })));
        results.push(site.reshape_open(next, &[-1])?);
    }
    Ok(results)
}

pub(super) fn instance(site: &mut Site<'_, '_>) -> Result {
    let ([x, scale, bias], epsilon) = (site.inputs()?, epsilon(site) as f32);
    Ok(site.channels_first(x, |graph, x| graph.instance_norm(x, [scale, bias], epsilon))?)
}

/// Normalizes each of `rows` equal parts.
fn by_rows(site: &mut Site<'_, '_>, x: TensorId, rows: &[usize]) -> Result {
    let (shape, epsilon) = (site.shape(x), epsilon(site) as f32);
    let parts = site.reshape(x, &[rows, &[shape.element_count() / rows.iter().product::<usize>().max(1)]].concat())?;
    let normalized = site.add(Op::LayerNorm { epsilon }, [parts])?;
    Ok(site.reshape(normalized, &shape)?)
}

/// Opset 18 has a scale for each group, and later ones for each channel.
pub(super) fn group(site: &mut Site<'_, '_>) -> Result {
    let ([x, scale], groups) = (site.inputs()?, site.count("num_groups", 0)?);
    let (shape, count) = (site.shape(x), site.shape(scale).element_count());
    if shape.rank() < 2 || groups == 0 || !shape[1].is_multiple_of(groups) {
        return invalid(format!("{shape} has no {groups} groups of channels"));
    }
    let normalized = by_rows(site, x, &[shape[0], groups])?;
    let parts = if count == shape[1] {
        normalized
    } else {
        site.reshape_open(normalized, &[shape[0] as i64, groups as i64, -1])?
    };
    let result = scaled(site, parts)?;
    Ok(site.reshape(result, &shape)?)
}

pub(super) fn layer(site: &mut Site<'_, '_>) -> Result<Vec<TensorId>> {
    let [x, scale] = site.inputs()?;
    let (shape, axis) = (site.shape(x), site.axis_of(x, "axis", -1)?);
    let mut result = calc!(site, Mul({ by_rows(site, x, &shape[..axis])? }, scale));
    if let Some(bias) = site.given(2) {
        result = calc!(site, Add(result, bias));
    }
    let stash = site.type_named("stash_type", DataType::F32)?;
    let wide = site.cast(x, stash)?;
    let [mean, _, variance] = moments(site, wide, &(axis..shape.rank()).collect::<Vec<_>>())?;
    Ok(vec![result, mean, calc!(site, Rsqrt(Add(variance, { epsilon(site) })))])
}

pub(super) fn root_mean_square(site: &mut Site<'_, '_>) -> Result {
    let [x, scale] = site.inputs()?;
    let (axes, wide, data_type) =
        ((site.axis_of(x, "axis", -1)?..site.rank(x)).collect::<Vec<_>>(), widened(site, x)?, site.type_of(scale));
    let squares = calc!(site, Mul(wide, wide));
    let normalized = calc!(site, Mul(wide, Rsqrt(Add({ site.reduce(Mean, squares, &axes)? }, { epsilon(site) }))));
    Ok(calc!(site, Mul({ site.cast(normalized, data_type)? }, scale)))
}

pub(super) fn mean_variance(site: &mut Site<'_, '_>) -> Result {
    let x = site.input(0)?;
    let axes = site.axes(site.node.ints("axes").unwrap_or(&[0, 2, 3]), site.rank(x))?;
    let [_, centred, variance] = moments(site, x, &axes)?;
    Ok(calc!(site, Div(centred, Add(Sqrt(variance), 1e-9))))
}

pub(super) fn lp(site: &mut Site<'_, '_>) -> Result {
    let (x, power) = (site.input(0)?, site.node.int("p", 2));
    let (axis, terms) =
        (site.axis_of(x, "axis", -1)?, if power == 1 { calc!(site, Abs(x)) } else { calc!(site, Mul(x, x)) });
    let sum = site.reduce(Sum, terms, &[axis])?;
    let norm = match power {
        1 => sum,
        2 => calc!(site, Sqrt(sum)),
        _ => return invalid(format!("`p` is {power}")),
    };
    Ok(calc!(site, Where(Equal(norm, 0.0), 0.0, Div(x, norm))))
}

pub(super) fn local_response(site: &mut Site<'_, '_>) -> Result {
    let (x, size, node) = (site.input(0)?, site.count("size", 0)?.max(1), site.node);
    let [before, after] = [(size - 1) / 2, size / 2]
        .map(|reach| (1..=site.rank(x)).map(|axis| if axis == site.rank(x) { reach } else { 0 }).collect());
    let [bias, alpha, beta] =
        [node.float("bias", 1.0), node.float("alpha", 1e-4) / size as f64, node.float("beta", 0.75)]
            .map(|value| value as f32);
    Ok(site.channels_first(x, |graph, x| graph.add(Op::LocalResponseNorm { before, after, bias, alpha, beta }, [x]))?)
}
