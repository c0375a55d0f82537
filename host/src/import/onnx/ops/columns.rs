//! `Col2Im` and `DeformConv`, which work on the im2col matrix: one column for each position of a
//! window.

use armnn_plugin_api::ops::{Interpolation, PadMode, ScatterFunction, Window};
use armnn_plugin_api::{Op, TensorId};

use super::products::product;
use super::sampling::sample;
use super::window::{AutoPad, WindowOptions, spatial};
use super::{Result, Site, calc, invalid, options};

options! {
    pub(super) struct Geometry {
        dilations: Vec<usize> = Vec::new(),
        pads: Vec<usize> = Vec::new(),
        strides: Vec<usize> = Vec::new(),
    }

    pub(super) struct DeformConv {
        geometry: Geometry,
        kernel_shape: Vec<usize> = Vec::new(),
        group: usize = 1,
        offset_group: usize = 1,
    }
}

/// A window, and its places on a padded image.
struct Columns {
    window: Vec<Window>,
    padded: Vec<usize>,
    /// The number of places along each axis.
    counts: Vec<usize>,
}

impl Columns {
    fn new(
        geometry: &Geometry,
        kernel_shape: &[usize],
        taps: &[usize],
        size: &[usize],
    ) -> Result<Self> {
        let Geometry {
            dilations,
            pads,
            strides,
        } = geometry.clone();
        let options = WindowOptions {
            auto_pad: AutoPad::Explicit,
            kernel_shape: kernel_shape.to_vec(),
            pads,
            strides,
        };
        let window = options.windows(taps, &dilations, size)?;
        let mut padded = Vec::new();
        let mut counts = Vec::new();
        for (axis, &cells) in window.iter().zip(size) {
            let whole = cells.saturating_add(axis.pad_before + axis.pad_after);
            if [axis.size, axis.stride, axis.dilation].contains(&0) || axis.extent() > whole {
                return invalid(format!(
                    "its window of {taps:?} taps has no place on an image of {size:?} cells"
                ));
            }
            padded.push(whole);
            counts.push((whole - axis.extent()) / axis.stride + 1);
        }
        Ok(Self {
            window,
            padded,
            counts,
        })
    }

    /// One number of each axis, as an int64 vector.
    fn per_axis(&self, site: &mut Site<'_, '_>, number: fn(&Window) -> usize) -> Result {
        let numbers: Vec<_> = self.window.iter().map(|axis| number(axis) as i64).collect();
        Ok(site.values([numbers.len()], &numbers)?)
    }

    /// The coordinates in the padded image that each tap reads at each place, as `[taps, places, axes]`.
    fn cells(&self, site: &mut Site<'_, '_>) -> Result {
        let axes = self.window.len() as i64;
        let taps =
            site.coordinates(&self.window.iter().map(|axis| axis.size).collect::<Vec<_>>())?;
        let taps = site.reshape_open(taps, &[-1, 1, axes])?;
        let places = site.coordinates(&self.counts)?;
        let places = site.reshape_open(places, &[-1, axes])?;
        let dilations = self.per_axis(site, |axis| axis.dilation)?;
        let strides = self.per_axis(site, |axis| axis.stride)?;
        Ok(calc!(site, Add(Mul(taps, dilations), Mul(places, strides))))
    }
}

pub(super) fn columns_to_image(site: &mut Site<'_, '_>, geometry: &Geometry) -> Result {
    let x = site.input(0)?;
    let size = site.sizes(1)?;
    let columns = Columns::new(geometry, &[], &site.sizes(2)?, &size)?;
    let cells = columns.cells(site)?;
    let taps = site.shape(cells)[0];
    let places = site.shape(cells)[1];
    let (batch, channels) = match *site.shape(x) {
        [batch, rows, own] if own == places && rows.is_multiple_of(taps) => (batch, rows / taps),
        _ => {
            return invalid(format!(
                "{} is not {places} columns for a window of {taps} taps",
                site.shape(x)
            ));
        }
    };
    let planes = batch * channels;
    let updates = site.rearrange(
        x,
        &[planes, taps, places],
        &[1, 2, 0],
        &[taps, places, planes],
    )?;
    let data_type = site.type_of(x);
    let zeros = site.filled(data_type, 0.0, &[&columns.padded[..], &[planes]].concat())?;
    let mut image = site.add(
        Op::ScatterNd {
            function: ScatterFunction::Add,
        },
        [zeros, cells, updates],
    )?;
    for (axis, window) in columns.window.iter().enumerate() {
        image = site.narrow(image, axis, window.pad_before, size[axis])?;
    }
    let image = site.move_axis(image, size.len(), 0)?;
    Ok(site.reshape(image, &[&[batch, channels], &size[..]].concat())?)
}

/// Samples each tap's value at its own offset, and multiplies those columns by the weights.
pub(super) fn deformable_conv(site: &mut Site<'_, '_>, options: &DeformConv) -> Result {
    let [x, weights, offsets] = site.inputs()?;
    let size = spatial(site, x);
    let columns = Columns::new(
        &options.geometry,
        &options.kernel_shape,
        &spatial(site, weights),
        &size,
    )?;
    let batch = site.shape(x)[0];
    let channels = site.shape(x)[1];
    let filters = site.shape(weights)[0];
    let &DeformConv {
        group: groups,
        offset_group: offset_groups,
        ..
    } = options;
    let divides = |divisor: usize, count: usize| divisor > 0 && count.is_multiple_of(divisor);
    if !divides(offset_groups, channels)
        || !divides(groups, filters)
        || groups * site.shape(weights)[1] != channels
    {
        return invalid(format!(
            "its groups do not suit {channels} channels and the weights {}",
            site.shape(weights)
        ));
    }
    let cells = calc!(
        site,
        Sub({ columns.cells(site)? }, {
            columns.per_axis(site, |axis| axis.pad_before)?
        })
    );
    let taps = site.shape(cells)[0];
    let places = site.shape(cells)[1];
    let images = batch.saturating_mul(offset_groups);
    // Each group of offsets samples its own group of channels.
    let by_tap = |site: &mut Site<'_, '_>, input: TensorId, depth: usize| {
        let expected = [
            &[batch, offset_groups.saturating_mul(taps * depth)],
            &columns.counts[..],
        ]
        .concat();
        if *site.shape(input) != expected {
            return invalid(format!(
                "its offsets or mask must be {expected:?}, but are {}",
                site.shape(input)
            ));
        }
        Ok(site.rearrange(
            input,
            &[images, taps, depth, places],
            &[0, 1, 3, 2],
            &[images, taps, places, depth],
        )?)
    };
    let points = calc!(
        site,
        Add({ by_tap(site, offsets, size.len())? }, {
            site.cast_like(cells, offsets)?
        })
    );
    let points = site.reverse(points, &[3])?;
    let image = site.reshape(
        x,
        &[&[images, channels / offset_groups], &size[..]].concat(),
    )?;
    let image = site.move_axis(image, 1, size.len() + 1)?;
    let mut samples = sample(
        site,
        [image, points],
        Interpolation::Linear,
        PadMode::Constant,
    )?;
    if let Some(mask) = site.given(4) {
        samples = calc!(site, Mul(samples, { by_tap(site, mask, 1)? }));
    }

    let depth = channels / groups * taps;
    let samples = site.move_axis(samples, 3, 1)?;
    let samples = site.reshape(samples, &[batch, groups, depth, places])?;
    let weights = site.reshape(weights, &[groups, filters / groups, depth])?;
    let result = product(site, [weights, samples], [false; 2])?;
    let result = site.reshape(result, &[&[batch, filters], &columns.counts[..]].concat())?;
    let Some(bias) = site.given(3) else {
        return Ok(result);
    };
    Ok(calc!(
        site,
        Add(result, { site.along(bias, 1, size.len() + 2)? })
    ))
}
