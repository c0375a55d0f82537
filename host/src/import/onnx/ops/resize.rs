//! Resize, in every mode. Each axis is a table of taps; where those are our own operator's, that is used.

use armnn_plugin_api::integer::ResizeAxis;
use armnn_plugin_api::ops::{ReduceFunction, ResizeMethod};
use armnn_plugin_api::{DataType, Op, Shape, TensorId, TensorInfo};

use super::{Result, Site, calc, invalid, unimplemented};

/// Places are computed in f32, which cannot tell more cells apart.
const MAX_CELLS: f64 = (1 << 24) as f64;
/// The most cells that an output reads along an axis, without antialiasing.
const PLAIN_TAPS: usize = 4;

struct Axis {
    input: usize,
    output: usize,
    scale: f64,
    /// The part of the input to resize, from 0 to 1.
    region: [f64; 2],
}

/// The cells that one output reads, with their weights; or none, if it lies outside.
type Taps = Vec<(usize, f64)>;

pub(super) fn resize(site: &mut Site<'_, '_>) -> Result {
    let mut x = site.input(0)?;
    let axes = read_axes(site, x)?;
    let dims: Vec<_> = axes.iter().map(|axis| axis.output).collect();
    site.limits().check_tensor(&site.node.name, &TensorInfo::new(site.type_of(x), Shape::new(&dims)?))?;
    let tables = axes.iter().map(|axis| axis.table(site)).collect::<Result<Vec<_>>>()?;
    let is_identity =
        |axis: usize| axes[axis].input == axes[axis].output && agree(&tables[axis], |position| vec![(position, 1.0)]);
    if axes.len() == 4 && site.type_of(x).is_float() && site.shape(x).element_count() > 0 && is_identity(0) {
        for first in [2, 1].into_iter().filter(|first| is_identity(5 - 2 * first)) {
            if let Some(op) = as_operator(&axes[first..first + 2], &tables[first..first + 2]) {
                return Ok(if first == 2 {
                    site.channels_first(x, |graph, x| graph.add(op, [x]))
                } else {
                    site.add(op, [x])
                }?);
            }
        }
    }
    let own = site.type_of(x);
    if site.node.text("mode", "nearest") != "nearest" && !own.is_float() {
        x = site.cast(x, DataType::F32)?;
    }
    for axis in (0..axes.len()).filter(|&axis| !is_identity(axis)) {
        x = apply(site, x, axis, &tables[axis])?;
    }
    Ok(site.cast(x, own)?)
}

fn read_axes(site: &mut Site<'_, '_>, x: TensorId) -> Result<Vec<Axis>> {
    let (shape, node) = (site.shape(x), site.node);
    let listed = site.listed_axes(node.ints("axes"), shape.rank())?;
    let crops = node.text("coordinate_transformation_mode", "") == "tf_crop_and_resize";
    let mut numbers =
        |index: usize| site.given(index).map(|_| site.data(index).map(|data| data.view().to_f64())).transpose();
    let (region, scales, sizes) = match node.attribute("scales") {
        Some(scales) => (None, Some(scales.floats.iter().map(|&scale| scale.into()).collect()), None),
        None if node.opset < 11 => (None, numbers(1)?, None),
        None => (if crops { numbers(1)? } else { None }, numbers(2)?, numbers(3)?),
    };
    let fits = region.as_ref().is_none_or(|region| region.len() == 2 * listed.len());
    let Some(targets) = sizes.as_ref().or(scales.as_ref()).filter(|targets| fits && targets.len() == listed.len())
    else {
        return invalid(format!("it needs a scale or a size for each of {} axes", listed.len()));
    };
    let ratios = listed.iter().zip(targets).map(|(&axis, size)| size / shape[axis] as f64);
    let common = match node.text("keep_aspect_ratio_policy", "stretch") {
        "not_larger" => ratios.reduce(f64::min),
        "not_smaller" => ratios.reduce(f64::max),
        _ => None,
    };
    let mut axes: Vec<_> =
        shape.iter().map(|&size| Axis { input: size, output: size, scale: 1.0, region: [0.0, 1.0] }).collect();
    for (at, &axis) in listed.iter().enumerate() {
        let (size, region) =
            (shape[axis] as f64, region.as_ref().map_or([0.0, 1.0], |region| [region[at], region[listed.len() + at]]));
        let (output, scale) = match (sizes.is_some(), common) {
            (true, Some(scale)) => ((scale * size + 0.5).floor(), scale),
            (true, None) => (targets[at], targets[at] / size),
            (false, _) => (f64::from(targets[at] as f32 * size as f32).floor(), targets[at]),
        };
        if !(0.0..=MAX_CELLS).contains(&output)
            || (output > 0.0 && !(scale > 0.0 && size > 0.0 && output / scale <= MAX_CELLS))
        {
            return invalid(format!("axis {axis} cannot go from {size} cells to {output}"));
        }
        axes[axis] = Axis { input: shape[axis], output: output as usize, scale, region };
    }
    if axes.iter().any(|axis| axis.output as f64 > MAX_CELLS) {
        return unimplemented("an axis of this size");
    }
    Ok(axes)
}

impl Axis {
    /// Where in the input an output lies.
    fn place(&self, mode: &str, position: f64) -> Result<f64> {
        let ([start, end], last, output) = (self.region, self.input as f64 - 1.0, self.output as f64);
        let centred = (position + 0.5) / self.scale - 0.5;
        Ok(match mode {
            "asymmetric" => position / self.scale,
            "half_pixel" => centred,
            "half_pixel_symmetric" => centred + (self.input as f64 - output / self.scale) / 2.0,
            "tf_half_pixel_for_nn" => centred + 0.5,
            "pytorch_half_pixel" | "align_corners" if self.output == 1 => 0.0,
            "pytorch_half_pixel" => centred,
            "align_corners" => position * last / (output - 1.0),
            "tf_crop_and_resize" if self.output == 1 => (start + end) / 2.0 * last,
            "tf_crop_and_resize" => (start + position * (end - start) / (output - 1.0)) * last,
            other => return unimplemented(format_args!("the transformation `{other}`")),
        })
    }

    /// The taps of each output. It counts against the limit as a tensor would.
    fn table(&self, site: &Site<'_, '_>) -> Result<Vec<Taps>> {
        let most_taps = (PLAIN_TAPS as f64 / self.squeeze(site)) as usize;
        let row_bytes = most_taps.saturating_mul(size_of::<(usize, f64)>()).saturating_add(size_of::<Taps>());
        site.limits().check_tensor(&site.node.name, &TensorInfo::new(DataType::U8, [self.output, row_bytes]))?;
        (0..self.output).map(|position| self.taps(site, position)).collect()
    }

    /// What distances are multiplied by, so that shrinking with antialiasing reads more cells.
    fn squeeze(&self, site: &Site<'_, '_>) -> f64 {
        if site.node.flag("antialias") { self.scale.min(1.0) } else { 1.0 }
    }

    fn taps(&self, site: &Site<'_, '_>, position: usize) -> Result<Taps> {
        let (node, last) = (site.node, self.input as f64 - 1.0);
        if self.scale == 1.0 && self.region == [0.0, 1.0] {
            return Ok(vec![(position, 1.0)]);
        }
        let transformation =
            node.text("coordinate_transformation_mode", if node.opset < 11 { "asymmetric" } else { "half_pixel" });
        // In f32, as other runtimes have it, so that a tie there is one here.
        let place = f64::from(self.place(transformation, position as f64)? as f32);
        if transformation == "tf_crop_and_resize" && !(0.0..=last).contains(&place) {
            return Ok(Vec::new());
        }
        let (reach, a) = match (node.text("mode", "nearest"), node.float("cubic_coeff_a", -0.75)) {
            ("nearest", _) => {
                let older = if self.scale < 1.0 { "ceil" } else { "floor" };
                let cell = match node.text("nearest_mode", if node.opset < 11 { older } else { "round_prefer_floor" }) {
                    "round_prefer_floor" => (place - 0.5).ceil(),
                    "round_prefer_ceil" => (place + 0.5).floor(),
                    "floor" => place.floor(),
                    "ceil" => place.ceil(),
                    other => return unimplemented(format_args!("the rounding `{other}`")),
                };
                return Ok(vec![(cell.clamp(0.0, last) as usize, 1.0)]);
            }
            ("linear" | "bilinear", _) => (1.0, None),
            ("cubic", a) => (2.0, Some(a)),
            (other, _) => return unimplemented(format_args!("the mode `{other}`")),
        };
        let weight = |distance: f64| a.map_or((1.0 - distance).max(0.0), |a| cubic(distance, a));
        let squeeze = self.squeeze(site);
        let cells = (place - reach / squeeze).ceil() as i64..=(place + reach / squeeze).floor() as i64;
        let counted = cells.filter(|&cell| !node.flag("exclude_outside") || (0..self.input as i64).contains(&cell));
        let taps: Taps = counted
            .map(|cell| (cell.clamp(0, last as i64) as usize, weight((cell as f64 - place).abs() * squeeze)))
            .filter(|tap| tap.1 != 0.0)
            .collect();
        let total: f64 = taps.iter().map(|tap| tap.1).sum();
        Ok(taps.into_iter().map(|(cell, weight)| (cell, weight / total)).collect())
    }
}

/// Keys' cubic kernel.
fn cubic(distance: f64, a: f64) -> f64 {
    match distance {
        ..=1.0 => ((a + 2.0) * distance - (a + 3.0)) * distance * distance + 1.0,
        ..2.0 => a * (((distance - 5.0) * distance + 8.0) * distance - 4.0),
        _ => 0.0,
    }
}

/// Whether each output gives each cell the same weight either way.
fn agree(table: &[Taps], other: impl Fn(usize) -> Taps) -> bool {
    let weight = |taps: &Taps, cell: usize| taps.iter().filter(|tap| tap.0 == cell).map(|tap| tap.1).sum::<f64>();
    let same = |own: &Taps, other: Taps| {
        own.iter().chain(&other).all(|&(cell, _)| (weight(own, cell) - weight(&other, cell)).abs() < 2e-5)
    };
    table.iter().enumerate().all(|(position, taps)| taps.len() <= PLAIN_TAPS && same(taps, other(position)))
}

fn as_operator(axes: &[Axis], tables: &[Vec<Taps>]) -> Option<Op> {
    let methods = [ResizeMethod::Nearest, ResizeMethod::Bilinear].into_iter();
    let mut choices = methods.flat_map(|method| [(method, false, false), (method, false, true), (method, true, false)]);
    let (method, align_corners, half_pixel) = choices.find(|&(method, align_corners, half_pixel)| {
        axes.iter().zip(tables).all(|(&Axis { input, output, .. }, table)| {
            let axis = ResizeAxis { input, output, align_corners, half_pixel };
            agree(table, |position| match (method, axis.between(position)) {
                (ResizeMethod::Nearest, _) => vec![(axis.nearest(position), 1.0)],
                (_, between) => between.cells.into_iter().zip(between.weights.map(f64::from)).collect(),
            })
        })
    })?;
    Some(Op::Resize { method, height: axes[0].output, width: axes[1].output, align_corners, half_pixel })
}

fn apply(site: &mut Site<'_, '_>, x: TensorId, axis: usize, table: &[Taps]) -> Result {
    let (width, rank, data_type) = (table.iter().map(Vec::len).fold(1, usize::max), site.rank(x), site.type_of(x));
    let padded = table.iter().flat_map(|taps| {
        (0..width).map(move |tap| taps.get(tap).copied().unwrap_or((taps.first().map_or(0, |first| first.0), 0.0)))
    });
    let (cells, weights): (Vec<_>, Vec<_>) = padded.map(|(cell, weight)| (cell as i64, weight)).unzip();
    let cells = site.values([table.len(), width], &cells)?;
    let mut taken = site.add(Op::Gather { axis, batch_dims: 0 }, [x, cells])?;
    if width > 1 {
        let weights = site.values([weights.len()], &weights).and_then(|weights| site.cast(weights, data_type))?;
        let terms = calc!(
            site,
            Mul(taken, { site.reshape(weights, &[vec![table.len(), width], vec![1; rank - axis - 1]].concat())? })
        );
        taken = site.reduce(ReduceFunction::Sum, terms, &[axis + 1])?;
    }
    let result = site.squeeze(taken, &[axis + 1])?;
    if table.iter().all(|taps| !taps.is_empty()) {
        return Ok(result);
    }
    let counts = site.values([table.len()], &table.iter().map(|taps| taps.len() as i64).collect::<Vec<_>>())?;
    Ok(calc!(
        site,
        Where(Greater({ site.along(counts, axis, rank)? }, 0.0), result, {
            site.node.float("extrapolation_value", 0.0)
        })
    ))
}
