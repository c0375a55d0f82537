//! Pools over regions. The host computes them, since the number of cells that they read follows from the regions' sizes.

use std::ops::Range;

use armnn_plugin_api::{DataType, TensorInfo};

use super::data::{floats, from_reals, input, zeroed};
use super::{Operator, Result, choices, invalid, options, unimplemented};
use crate::Tensor;
use crate::model::Call;

/// The most samples along one axis of one bin. More would mean a region that is far larger than any
/// image.
const MAX_SAMPLES: f32 = 4096.0;
/// Roughly the most cells of bins that are listed at once.
const MAX_HELD_CELLS: usize = 1 << 22;
/// The channels that are pooled side by side.
const LANES: usize = 16;

type Pixel = [f32; LANES];

choices! {
    pub(super) enum Pooling: Text {
        Average = "avg",
        Max = "max",
    }

    pub(super) enum Coordinates: Text {
        Centred = "half_pixel",
        Corner = "output_half_pixel",
    }
}

options! {
    pub(super) struct RoiAlign {
        mode: Pooling = Pooling::Average,
        output_height: usize = 1,
        output_width: usize = 1,
        sampling_ratio: usize = 0,
        spatial_scale: f32 = 1.0,
        #[opsets = 16..]
        coordinate_transformation_mode: Coordinates = Coordinates::Centred,
    }

    pub(super) struct MaxRoiPool {
        pooled_shape: Vec<usize>,
        spatial_scale: f32 = 1.0,
    }
}

/// Along one axis, the cells that a bin reads.
struct Bin {
    /// Each with its weight.
    cells: Vec<(usize, f32)>,
    samples: usize,
    /// Whether some samples lie outside the image.
    leaves_image: bool,
}

/// Up to [`LANES`] channels of one image.
struct Planes<'a> {
    values: &'a [f32],
    area: usize,
    /// The same values by pixel, or nothing if too few are read for that to pay.
    pixels: &'a [Pixel],
}

impl Planes<'_> {
    #[inline]
    fn pixel(&self, cell: usize) -> Pixel {
        self.pixels
            .get(cell)
            .copied()
            .unwrap_or_else(|| self.gathered(cell))
    }

    #[inline]
    fn gathered(&self, cell: usize) -> Pixel {
        std::array::from_fn(|lane| {
            self.values
                .get(lane * self.area + cell)
                .copied()
                .unwrap_or(0.0)
        })
    }
}

/// A region's image, and the bins along its height and its width.
struct Region<B> {
    item: usize,
    down: Vec<B>,
    across: Vec<B>,
    /// The pixels that all its bins read.
    reads: usize,
}

/// Fills `[regions, channels, bins..]` from images of `area` cells, with what `pool` makes of each bin.
fn pool_regions<B>(
    images: &[f32],
    [channels, area]: [usize; 2],
    regions: &[Region<B>],
    output: &mut [f32],
    pool: impl Fn(&Planes<'_>, &B, &B) -> Pixel,
) {
    if output.is_empty() {
        return;
    }
    let bins = output.len() / regions.len() / channels;
    let mut order = Vec::from_iter(0..regions.len());
    order.sort_by_key(|&number| regions[number].item);
    let mut pixels = Vec::new();
    for numbers in order.chunk_by(|&a, &b| regions[a].item == regions[b].item) {
        let image = &images[regions[numbers[0]].item * channels * area..][..channels * area];
        let reads = numbers
            .iter()
            .map(|&number| regions[number].reads)
            .fold(0, usize::saturating_add);
        for (block, values) in image.chunks(LANES * area).enumerate() {
            let mut planes = Planes {
                values,
                area,
                pixels: &[],
            };
            pixels.clear();
            if reads > area {
                pixels.extend((0..area).map(|cell| planes.gathered(cell)));
            }
            planes.pixels = &pixels;
            for &number in numbers {
                let Region { down, across, .. } = &regions[number];
                let first = (number * channels + block * LANES) * bins;
                let results = &mut output[first..][..values.len() / area * bins];
                let pairs = down
                    .iter()
                    .flat_map(|rows| across.iter().map(move |columns| (rows, columns)));
                for (bin, (rows, columns)) in pairs.enumerate() {
                    let pooled = pool(&planes, rows, columns);
                    for (lane, value) in pooled.into_iter().enumerate() {
                        if let Some(result) = results.get_mut(lane * bins + bin) {
                            *result = value;
                        }
                    }
                }
            }
        }
    }
}

/// A tensor of floats in another type.
fn converted(
    node: &Operator,
    pooled: Tensor,
    data_type: DataType,
    call: &Call<'_>,
) -> Result<Tensor> {
    if data_type == DataType::F32 {
        return Ok(pooled);
    }
    let values = pooled.as_slice::<f32>()?;
    let info = TensorInfo::new(data_type, pooled.info().shape);
    from_reals(node, info, call, |index| values[index].into())
}

/// Keeps the greater in each lane, and passes over NaN.
#[inline]
fn raise(best: &mut Pixel, values: Pixel) {
    for (best, value) in best.iter_mut().zip(values) {
        *best = if value > *best { value } else { *best };
    }
}

/// The maximum of some pixels, where NaN counts only if there is nothing else.
#[inline]
fn maximum(visit: impl Fn(&mut dyn FnMut(Pixel))) -> Pixel {
    let mut best = [f32::NEG_INFINITY; LANES];
    visit(&mut |values| raise(&mut best, values));
    if best.contains(&f32::NEG_INFINITY) {
        best = [f32::NAN; LANES];
        visit(&mut |values| {
            (best.iter_mut().zip(values)).for_each(|(best, value)| *best = best.max(value))
        });
    }
    best
}

pub(super) fn align(node: &Operator, options: &RoiAlign, call: &Call<'_>) -> Result<Vec<Tensor>> {
    let x = input(call, 0)?;
    let regions = floats(input(call, 1)?);
    let items = input(call, 2)?.as_slice::<i64>()?;
    let &[batch, channels, height @ (1..), width @ (1..)] = &*x.info().shape else {
        return invalid("its input must be images");
    };
    if regions.len() != 4 * items.len() || items.iter().any(|&item| item as usize >= batch) {
        return invalid("each region must have four coordinates, and an index in the batch");
    }
    let dims = [
        items.len(),
        channels,
        options.output_height,
        options.output_width,
    ];
    let mut output = zeroed(node, TensorInfo::new(DataType::F32, dims), call)?;
    if !output.bytes().is_empty() {
        let most_cells = 2 * height.max(width).max(options.sampling_ratio);
        let group = (MAX_HELD_CELLS / most_cells / (dims[2] + dims[3]).max(1)).max(1);
        let images = floats(x);
        let results = output
            .as_mut_slice::<f32>()?
            .chunks_mut((group * channels * dims[2] * dims[3]).max(1));
        let groups = regions.as_chunks().0.chunks(group).zip(items.chunks(group));
        for ((corners, items), results) in groups.zip(results) {
            let region = |(&[left, top, right, bottom], &item): (&[f32; 4], &i64)| {
                let down = options.bins(node, [top, bottom], dims[2], height, call)?;
                let across = options.bins(node, [left, right], dims[3], width, call)?;
                let cells = |bins: &[Bin]| bins.iter().map(|bin| bin.cells.len()).sum::<usize>();
                let reads = cells(&down).saturating_mul(cells(&across));
                Ok(Region {
                    item: item as usize,
                    down,
                    across,
                    reads,
                })
            };
            let regions = corners
                .iter()
                .zip(items)
                .map(region)
                .collect::<Result<Vec<_>>>()?;
            pool_regions(
                &images,
                [channels, height * width],
                &regions,
                results,
                |planes, rows, columns| options.pool(planes, width, rows, columns),
            );
        }
    }
    Ok(vec![converted(node, output, x.info().data_type(), call)?])
}

/// Each region is an index in the batch, and its left, top, right and bottom cells. A bin outside the image gives zero.
pub(super) fn max_pool(
    node: &Operator,
    options: &MaxRoiPool,
    call: &Call<'_>,
) -> Result<Vec<Tensor>> {
    let x = input(call, 0)?;
    let regions = input(call, 1)?;
    let (&[batch, channels, height @ (1..), width @ (1..)], &[count, 5], &[rows, columns]) = (
        &*x.info().shape,
        &*regions.info().shape,
        &options.pooled_shape[..],
    ) else {
        return invalid("it needs images, five numbers for each region, and two in `pooled_shape`");
    };
    let regions = floats(regions);
    let regions = regions.as_chunks::<5>().0;
    if regions
        .iter()
        .any(|region| !(0.0..batch as f32).contains(&region[0]))
    {
        return invalid("each region must start with an index in the batch");
    }
    let cells = |ends: [f32; 2], bin: usize, bins: usize, size: usize| {
        let [first, last] = ends.map(|end| (end * options.spatial_scale).round());
        let bin_size = (last - first + 1.0).max(1.0) / bins as f32;
        let start = first + (bin as f32 * bin_size).floor();
        let end = first + ((bin + 1) as f32 * bin_size).ceil();
        start as usize..size.min(end as usize)
    };
    let info = TensorInfo::new(DataType::F32, [count, channels, rows, columns]);
    let mut output = zeroed(node, info, call)?;
    let region = |&[item, left, top, right, bottom]: &[f32; 5]| {
        let down: Vec<_> = (0..rows)
            .map(|bin| cells([top, bottom], bin, rows, height))
            .collect();
        let across: Vec<_> = (0..columns)
            .map(|bin| cells([left, right], bin, columns, width))
            .collect();
        let total = |bins: &[Range<usize>]| bins.iter().map(Range::len).sum::<usize>();
        let reads = total(&down).saturating_mul(total(&across));
        Region {
            item: item as usize,
            down,
            across,
            reads,
        }
    };
    let pool = |planes: &Planes<'_>, rows: &Range<usize>, columns: &Range<usize>| {
        if rows.is_empty() || columns.is_empty() {
            return [0.0; LANES];
        }
        let mut best = [f32::NEG_INFINITY; LANES];
        for start in rows.clone().map(|row| row * width) {
            let pixels = planes
                .pixels
                .get(start + columns.start..start + columns.end);
            (pixels.unwrap_or_default().iter()).for_each(|&pixel| raise(&mut best, pixel));
        }
        if best
            .iter()
            .fold(true, |all, &value| all & (value > f32::NEG_INFINITY))
        {
            return best;
        }
        // The pixels are not at hand, or a lane has only NaN or minus infinity.
        maximum(|take| {
            for row in rows.clone() {
                (columns.clone()).for_each(|column| take(planes.pixel(row * width + column)));
            }
        })
    };
    let results = output.as_mut_slice::<f32>()?;
    if !results.is_empty() {
        let regions: Vec<_> = regions.iter().map(region).collect();
        pool_regions(
            &floats(x),
            [channels, height * width],
            &regions,
            results,
            pool,
        );
    }
    Ok(vec![converted(node, output, x.info().data_type(), call)?])
}

impl RoiAlign {
    /// Pools one bin. A sample outside the image counts as zero. The maximum is taken over the
    /// weighted cells, and not over the interpolated samples.
    #[inline]
    fn pool(&self, planes: &Planes<'_>, width: usize, rows: &Bin, columns: &Bin) -> Pixel {
        let terms = |take: &mut dyn FnMut(Pixel)| {
            for &(row, a) in &rows.cells {
                for &(column, b) in &columns.cells {
                    let mut pixel = planes.pixel(row * width + column);
                    pixel.iter_mut().for_each(|value| *value *= a * b);
                    take(pixel);
                }
            }
        };
        let samples = rows.samples * columns.samples;
        if self.mode == Pooling::Max {
            return maximum(|take| {
                terms(take);
                if rows.leaves_image || columns.leaves_image || samples == 0 {
                    take([0.0; LANES]);
                }
            });
        }
        let mut sums = [0.0; LANES];
        for &(row, a) in &rows.cells {
            for &(column, b) in &columns.cells {
                let values = planes.pixel(row * width + column);
                (sums.iter_mut().zip(values)).for_each(|(sum, value)| *sum += a * b * value);
            }
        }
        sums.map(|sum| sum / samples.max(1) as f32)
    }

    /// Each of `count` bins between two ends, along an axis of `size` cells.
    fn bins(
        &self,
        node: &Operator,
        ends: [f32; 2],
        count: usize,
        size: usize,
        call: &Call<'_>,
    ) -> Result<Vec<Bin>> {
        let is_centred =
            node.opset >= 16 && self.coordinate_transformation_mode == Coordinates::Centred;
        let [start, end] =
            ends.map(|end| end * self.spatial_scale - if is_centred { 0.5 } else { 0.0 });
        let bin = if is_centred {
            end - start
        } else {
            (end - start).max(1.0)
        } / count as f32;
        let samples = if self.sampling_ratio > 0 {
            self.sampling_ratio as f32
        } else {
            bin.ceil()
        };
        if samples > MAX_SAMPLES {
            return unimplemented(format_args!(
                "a bin with more than {MAX_SAMPLES} samples along an axis"
            ));
        }
        let table = TensorInfo::new(
            DataType::U8,
            [count, samples as usize + 1, size_of::<Bin>()],
        );
        call.limits.check_tensor(&node.name, &table)?;
        let sample = |number: usize, index: usize| {
            let place = start + number as f32 * bin + (index as f32 + 0.5) * bin / samples;
            let nearest = place.max(0.0).min((size - 1) as f32);
            let cell = (nearest as usize).min(size - 1);
            let cells = [
                (cell, 1.0 - nearest.fract()),
                ((cell + 1).min(size - 1), nearest.fract()),
            ];
            (-1.0..=size as f32).contains(&place).then_some(cells)
        };
        let bin = |number: usize| {
            let samples = samples as usize;
            let inside = (0..samples).filter_map(|index| sample(number, index));
            let mut cells: Vec<_> = inside.flatten().collect();
            let leaves_image = cells.len() < 2 * samples;
            // Neighbouring samples share cells, which a mean need read only once.
            if self.mode == Pooling::Average {
                cells.sort_by_key(|&(cell, _)| cell);
                cells.dedup_by(|next, kept| {
                    kept.1 += if next.0 == kept.0 { next.1 } else { 0.0 };
                    next.0 == kept.0
                });
            }
            Bin {
                cells,
                samples,
                leaves_image,
            }
        };
        Ok((0..count).map(bin).collect())
    }
}
