//! Samples an image at places that a tensor gives.

use armnn_plugin_api::{DataType, Op, TensorId};

use super::products::spatial;
use super::{Result, Site, calc, invalid, unimplemented};

/// A cell along one axis for each place, and its weight.
type Tap = (TensorId, TensorId);

pub(super) fn grid_sample(site: &mut Site<'_, '_>) -> Result {
    let [x, grid] = site.inputs()?;
    let (size, last, data_type) = (spatial(site, x), site.rank(grid).saturating_sub(1), site.type_of(x));
    if !(1..=3).contains(&size.len()) || last != size.len() + 1 || site.shape(grid)[last] != size.len() {
        return invalid(format!("the grid {} does not suit the input {}", site.shape(grid), site.shape(x)));
    }
    // The grid lists the innermost axis first.
    let mut corners: Vec<(Vec<TensorId>, Option<TensorId>)> = vec![(Vec::new(), None)];
    for (places, &size) in site.split(grid, last, &vec![1; size.len()])?.into_iter().rev().zip(&size) {
        let taps = taps(site, places, size as f64)?;
        let mut extended = Vec::new();
        for ((cells, weight), &(cell, own)) in
            corners.iter().flat_map(|corner| taps.iter().map(move |tap| (corner, tap)))
        {
            extended.push((
                [cells, &[cell][..]].concat(),
                Some(if let &Some(weight) = weight { calc!(site, Mul(weight, own)) } else { own }),
            ));
        }
        corners = extended;
    }
    let (image, working) = (site.move_axis(x, 1, last)?, site.type_of(grid));
    let (image, mut sum) = (site.cast(image, working)?, site.scalar(working, 0.0)?);
    for (cells, weight) in corners {
        let addresses = site.concat(&cells, last)?;
        let values = site.add(Op::GatherNd { batch_dims: 1 }, [image, addresses])?;
        sum = calc!(site, Add(sum, Mul(values, { weight.unwrap_or(values) })));
    }
    Ok(site.move_axis(sum, last, 1).and_then(|result| site.cast(result, data_type))?)
}

fn taps(site: &mut Site<'_, '_>, normalized: TensorId, size: f64) -> Result<Vec<Tap>> {
    let (node, margin) = (site.node, if site.node.flag("align_corners") { 0.0 } else { 0.5 });
    let (padding, span) = (node.text("padding_mode", "zeros"), size - 1.0 + 2.0 * margin);
    let inside = |site: &mut Site<'_, '_>, place: TensorId| -> Result {
        Ok(match padding {
            "reflection" if span > 0.0 => {
                calc!(site, Sub({ span - margin }, Abs(Sub(FloorMod(Add(place, margin), { 2.0 * span }), span))))
            }
            "zeros" | "border" | "reflection" => place,
            other => return unimplemented(format_args!("the padding `{other}`")),
        })
    };
    let place = calc!(site, Sub(Mul(Add(normalized, 1.0), { span / 2.0 }), margin));
    let (floor, mode) = (calc!(site, Floor(place)), node.text("mode", "linear").trim_start_matches("bi"));
    let t = calc!(site, Sub(place, floor));
    let u = calc!(site, Sub(1.0, t));
    let taps = match mode {
        "nearest" => {
            let place = inside(site, place)?;
            vec![(calc!(site, Round(place)), site.number_like(place, 1.0)?)]
        }
        "linear" => vec![(floor, u), (calc!(site, Add(floor, 1.0)), t)],
        "cubic" => {
            let near = |site: &mut Site<'_, '_>, d| -> Result {
                Ok(calc!(site, Add(Mul(Mul(d, d), Sub(Mul(d, 1.25), 2.25)), 1.0)))
            };
            let far = |site: &mut Site<'_, '_>, d, other| -> Result {
                Ok(calc!(site, Mul(Mul(d, Mul(other, other)), { -0.75 })))
            };
            let weights = [far(site, t, u)?, near(site, t)?, near(site, u)?, far(site, u, t)?];
            (-1..)
                .zip(weights)
                .map(|(offset, weight)| Ok((calc!(site, Add(floor, { f64::from(offset) })), weight)))
                .collect::<Result<_>>()?
        }
        other => return unimplemented(format_args!("the mode `{other}`")),
    };
    let tap = |(cell, mut weight): Tap| {
        let cell = inside(site, cell)?;
        let bounded = site.clamp(cell, 0.0, size - 1.0)?;
        if padding == "zeros" {
            weight = calc!(site, Where(Equal(cell, bounded), weight, 0.0));
        }
        Ok((site.cast(bounded, DataType::I32)?, weight))
    };
    taps.into_iter().map(tap).collect()
}
