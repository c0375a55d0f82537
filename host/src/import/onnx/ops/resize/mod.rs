//! Resize, in every mode. Each axis becomes a table of taps. If the tables match what our `Resize`
//! operator computes, that operator is used.

mod taps;

use armnn_plugin_api::integer::ResizeAxis;
use armnn_plugin_api::ops::{ReduceFunction, ResizeMethod};
use armnn_plugin_api::{DataType, Op, Shape, TensorId, TensorInfo};
use taps::{Axis, PLAIN_TAPS, Taps};

use super::{Result, Site, calc, choices, invalid, options, unimplemented};

/// Coordinates are computed in f32, which cannot distinguish more cells than this.
const MAX_CELLS: f64 = (1 << 24) as f64;
/// An input with fewer channels, as a photo has, gains nothing from having them last. Each is resized
/// as an image of its own.
const MIN_INTERLEAVED: usize = 8;

choices! {
    pub(super) enum Interpolation: Text {
        Nearest = "nearest",
        Linear = "linear" | "bilinear",
        Cubic = "cubic",
    }

    pub(super) enum Coordinates: Text {
        Asymmetric = "asymmetric",
        HalfPixel = "half_pixel",
        HalfPixelSymmetric = "half_pixel_symmetric",
        HalfPixelForNearest = "tf_half_pixel_for_nn",
        PytorchHalfPixel = "pytorch_half_pixel",
        AlignCorners = "align_corners",
        Crop = "tf_crop_and_resize",
    }

    pub(super) enum Nearest: Text {
        TiesDown = "round_prefer_floor",
        TiesUp = "round_prefer_ceil",
        Floor = "floor",
        Ceil = "ceil",
    }

    pub(super) enum AspectPolicy: Text {
        Stretch = "stretch",
        NotLarger = "not_larger",
        NotSmaller = "not_smaller",
    }
}

options! {
    pub(super) struct Resize {
        mode: Interpolation = Interpolation::Nearest,
        #[name = "coordinate_transformation_mode"]
        #[opsets = 11..]
        coordinates: Coordinates = Coordinates::HalfPixel,
        #[opsets = 11..]
        nearest_mode: Option<Nearest> = Some(Nearest::TiesDown),
        #[opsets = 11..]
        cubic_coeff_a: f64 = -0.75,
        #[opsets = 11..]
        exclude_outside: bool = false,
        #[opsets = 11..]
        extrapolation_value: f64 = 0.0,
        #[opsets = 18..]
        antialias: bool = false,
        #[opsets = 18..]
        axes: Option<Vec<i64>>,
        #[opsets = 18..]
        keep_aspect_ratio_policy: AspectPolicy = AspectPolicy::Stretch,
    }

    /// The older name of `Resize`. It was retired before `Resize` gained its further attributes.
    pub(super) struct Upsample {
        resize: Resize,
        #[opsets = 7..9]
        scales: Option<Vec<f64>>,
        #[opsets = ..7]
        height_scale: Option<f64>,
        #[opsets = ..7]
        width_scale: Option<f64>,
    }
}

/// The size to resize to.
struct Target {
    /// A size for each axis if `are_sizes`, or else a scale.
    numbers: Vec<f64>,
    are_sizes: bool,
    /// All the starts, and then all the ends.
    region: Option<Vec<f64>>,
}

fn numbers(site: &mut Site<'_, '_>, index: usize) -> Result<Option<Vec<f64>>> {
    site.given(index)
        .map(|_| site.data(index).map(|data| data.view().to_f64()))
        .transpose()
}

pub(super) fn upsample(site: &mut Site<'_, '_>, options: &Upsample) -> Result {
    let of_image = options
        .height_scale
        .zip(options.width_scale)
        .map(|(down, across)| vec![1.0, 1.0, down, across]);
    let scales = options.scales.clone().or(of_image).or(numbers(site, 1)?);
    before_opset_11(site, &options.resize, scales)
}

fn before_opset_11(site: &mut Site<'_, '_>, options: &Resize, scales: Option<Vec<f64>>) -> Result {
    let options = Resize {
        coordinates: Coordinates::Asymmetric,
        nearest_mode: None,
        ..options.clone()
    };
    lower(
        site,
        &options,
        &Target {
            numbers: scales.unwrap_or_default(),
            are_sizes: false,
            region: None,
        },
    )
}

pub(super) fn resize(site: &mut Site<'_, '_>, options: &Resize) -> Result {
    if site.node.opset < 11 {
        let scales = numbers(site, 1)?;
        return before_opset_11(site, options, scales);
    }
    let region = if options.coordinates == Coordinates::Crop {
        numbers(site, 1)?
    } else {
        None
    };
    let target = match numbers(site, 3)? {
        Some(sizes) => Target {
            numbers: sizes,
            are_sizes: true,
            region,
        },
        None => Target {
            numbers: numbers(site, 2)?.unwrap_or_default(),
            are_sizes: false,
            region,
        },
    };
    lower(site, options, &target)
}

fn lower(site: &mut Site<'_, '_>, options: &Resize, target: &Target) -> Result {
    let x = site.input(0)?;
    let axes = read_axes(site, options, target)?;
    let dims: Vec<_> = axes.iter().map(|axis| axis.output).collect();
    site.limits().check_tensor(
        &site.node.name,
        &TensorInfo::new(site.type_of(x), Shape::new(&dims)?),
    )?;
    let tables = axes
        .iter()
        .map(|axis| axis.table(site, options))
        .collect::<Result<Vec<_>>>()?;
    let is_identity = |axis: usize| {
        axes[axis].input == axes[axis].output
            && agree(&tables[axis], |position| vec![(position, 1.0)])
    };
    if axes.len() == 4
        && site.type_of(x).is_float()
        && site.shape(x).element_count() > 0
        && is_identity(0)
    {
        if let Some(op) = as_operator(&axes[2..], &tables[2..]).filter(|_| is_identity(1)) {
            if dims[1] >= MIN_INTERLEAVED || site.producer(x).is_some() {
                return Ok(site.channels_first(x, |graph, x| graph.add(op, [x]))?);
            }
            let planes = site.reshape(x, &[dims[0] * dims[1], axes[2].input, axes[3].input, 1])?;
            let resized = site.add(op, [planes])?;
            return Ok(site.reshape(resized, &dims)?);
        }
        if let Some(op) = as_operator(&axes[1..3], &tables[1..3]).filter(|_| is_identity(3)) {
            return Ok(site.add(op, [x])?);
        }
    }
    let changed: Vec<_> = tables
        .iter()
        .enumerate()
        .filter(|&(axis, _)| !is_identity(axis))
        .collect();
    interpolate(site, options, x, &changed)
}

/// Resizes one axis after another, from the last. Integers are rounded as ONNX Runtime does it: to the nearest after
/// each axis with antialiasing, and towards zero for plain linear interpolation.
fn interpolate(
    site: &mut Site<'_, '_>,
    options: &Resize,
    input: TensorId,
    tables: &[(usize, &Vec<Taps>)],
) -> Result {
    let own = site.type_of(input);
    let is_exact = options.mode == Interpolation::Nearest || tables.is_empty();
    let working = match own {
        _ if is_exact || own == DataType::F64 => own,
        _ if own.is_integer() && own.size() > 1 => DataType::F64,
        _ => DataType::F32,
    };
    let rounds = own.is_integer() && !is_exact;
    let mut x = input;
    for &(axis, table) in tables.iter().rev() {
        x = site.cast(x, working)?;
        x = apply(site, x, axis, table, options.extrapolation_value)?;
        if rounds && options.antialias {
            x = calc!(site, Add(x, Mul(Sign(x), 0.5)));
            x = site.cast(x, own)?;
        }
    }
    if rounds && !options.antialias {
        // The weights may sum to slightly under 1, and truncation would then lower a flat region by
        // a whole step.
        let margin = if working == DataType::F32 {
            1e-6
        } else {
            1e-14
        };
        x = match options.mode {
            Interpolation::Linear => calc!(site, Mul(x, { 1.0 + margin })),
            _ => calc!(site, Round(x)),
        };
    }
    Ok(site.cast(x, own)?)
}

fn read_axes(site: &Site<'_, '_>, options: &Resize, target: &Target) -> Result<Vec<Axis>> {
    let shape = site.shape(site.input(0)?);
    let listed = site.listed_axes(options.axes.as_deref(), shape.rank())?;
    let count = listed.len();
    if target.numbers.len() != count
        || target
            .region
            .as_ref()
            .is_some_and(|region| region.len() != 2 * count)
    {
        return invalid(format!(
            "it needs a scale or a size for each of {count} axes"
        ));
    }
    let ratios = listed
        .iter()
        .zip(&target.numbers)
        .map(|(&axis, size)| size / shape[axis] as f64);
    let common_scale = match options.keep_aspect_ratio_policy {
        AspectPolicy::NotLarger => ratios.reduce(f64::min),
        AspectPolicy::NotSmaller => ratios.reduce(f64::max),
        AspectPolicy::Stretch => None,
    };
    let mut axes: Vec<_> = shape
        .iter()
        .map(|&size| Axis {
            input: size,
            output: size,
            scale: 1.0,
            region: [0.0, 1.0],
        })
        .collect();
    for (at, &axis) in listed.iter().enumerate() {
        let size = shape[axis] as f64;
        let number = target.numbers[at];
        let (output, scale) = match (target.are_sizes, common_scale) {
            (true, Some(scale)) => ((scale * size + 0.5).floor(), scale),
            (true, None) => (number, number / size),
            (false, _) => (f64::from(number as f32 * size as f32).floor(), number),
        };
        if !(0.0..=MAX_CELLS).contains(&output)
            || (output > 0.0 && !(scale > 0.0 && size > 0.0 && output / scale <= MAX_CELLS))
        {
            return invalid(format!(
                "axis {axis} cannot go from {size} cells to {output}"
            ));
        }
        let region = target
            .region
            .as_ref()
            .map_or([0.0, 1.0], |region| [region[at], region[count + at]]);
        axes[axis] = Axis {
            input: shape[axis],
            output: output as usize,
            scale,
            region,
        };
    }
    if axes.iter().any(|axis| axis.output as f64 > MAX_CELLS) {
        return unimplemented("an axis of this size");
    }
    Ok(axes)
}

/// Whether each output gives each cell the same weight either way.
fn agree(table: &[Taps], other: impl Fn(usize) -> Taps) -> bool {
    let weight = |taps: &Taps, cell: usize| {
        taps.iter()
            .filter(|tap| tap.0 == cell)
            .map(|tap| tap.1)
            .sum::<f64>()
    };
    let same = |own: &Taps, other: Taps| {
        own.iter()
            .chain(&other)
            .all(|&(cell, _)| (weight(own, cell) - weight(&other, cell)).abs() < 2e-5)
    };
    table
        .iter()
        .enumerate()
        .all(|(position, taps)| taps.len() <= PLAIN_TAPS && same(taps, other(position)))
}

fn as_operator(axes: &[Axis], tables: &[Vec<Taps>]) -> Option<Op> {
    let methods = [ResizeMethod::Nearest, ResizeMethod::Bilinear].into_iter();
    let mut choices = methods.flat_map(|method| {
        [
            (method, false, false),
            (method, false, true),
            (method, true, false),
        ]
    });
    let (method, align_corners, half_pixel) =
        choices.find(|&(method, align_corners, half_pixel)| {
            axes.iter()
                .zip(tables)
                .all(|(&Axis { input, output, .. }, table)| {
                    let axis = ResizeAxis {
                        input,
                        output,
                        align_corners,
                        half_pixel,
                    };
                    agree(table, |position| match (method, axis.between(position)) {
                        (ResizeMethod::Nearest, _) => vec![(axis.nearest(position), 1.0)],
                        (_, between) => between
                            .cells
                            .into_iter()
                            .zip(between.weights.map(f64::from))
                            .collect(),
                    })
                })
        })?;
    Some(Op::Resize {
        method,
        height: axes[0].output,
        width: axes[1].output,
        align_corners,
        half_pixel,
    })
}

/// Resizes one axis. An output without taps is `outside`.
fn apply(
    site: &mut Site<'_, '_>,
    x: TensorId,
    axis: usize,
    table: &[Taps],
    outside: f64,
) -> Result {
    let width = table.iter().map(Vec::len).fold(1, usize::max);
    let rank = site.rank(x);
    // A short row is padded by splitting its first tap into several. Padding with a weight of zero
    // would turn an infinity into NaN.
    let padded = table.iter().flat_map(|taps| {
        let (&(cell, weight), others) = taps.split_first().unwrap_or((&(0, 0.0), &[]));
        let repeats = width - others.len();
        std::iter::repeat_n((cell, weight / repeats as f64), repeats).chain(others.iter().copied())
    });
    let (cells, weights): (Vec<_>, Vec<_>) =
        padded.map(|(cell, weight)| (cell as i64, weight)).unzip();
    // With the taps outermost, whole rows are summed.
    let cells = site.values([width, table.len()], &by_tap(&cells, width))?;
    let mut taken = site.add(
        Op::Gather {
            axis,
            batch_dims: 0,
        },
        [x, cells],
    )?;
    if width > 1 {
        let weights = site.values([weights.len()], &by_tap(&weights, width))?;
        let weights = site.cast_like(weights, x)?;
        let weights = site.reshape(
            weights,
            &[vec![width, table.len()], vec![1; rank - axis - 1]].concat(),
        )?;
        let terms = calc!(site, Mul(taken, weights));
        taken = site.reduce(ReduceFunction::Sum, terms, &[axis])?;
    }
    let result = site.squeeze(taken, &[axis])?;
    if table.iter().all(|taps| !taps.is_empty()) {
        return Ok(result);
    }
    let counts = site.values(
        [table.len()],
        &table
            .iter()
            .map(|taps| taps.len() as i64)
            .collect::<Vec<_>>(),
    )?;
    Ok(calc!(
        site,
        Where(
            Greater({ site.along(counts, axis, rank)? }, 0.0),
            result,
            outside
        )
    ))
}

/// Transposes rows of `width` taps.
fn by_tap<T: Copy>(rows: &[T], width: usize) -> Vec<T> {
    let column = |tap: usize| rows.chunks(width).map(move |row| row[tap]);
    (0..width).flat_map(column).collect()
}
