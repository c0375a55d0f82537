//! Convolutions and matrix multiplications in one form: filters that slide over NHWC images.
//!
//! A matrix multiplication is a 1x1 convolution of an image that is one pixel wide.

use std::ops::Range;

use armnn_plugin_api::ops::{Bounds, Hybrid, Rounding, Window};
use armnn_plugin_api::sdk::{Error, Result};
use armnn_plugin_api::{Constant, DataType, NodeRef, Op, Shape, TensorInfo};

use super::{WeightView, no_kernel};

/// Past this many elements in a padded image, the padding is absurd, and packing it would exhaust
/// memory.
const MAX_PADDED_ELEMENTS: usize = 1 << 32;
/// A transposed convolution has a subconvolution for each phase of its strides.
const MAX_SUBCONVS: usize = 1 << 12;
/// A depthwise convolution buffers whole rows, so a longer signal stays a column.
const MAX_SIGNAL_AS_ROW: usize = 1 << 14;

/// How a filter slides along one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Axis {
    pub(crate) input: usize,
    pub(crate) output: usize,
    pub(crate) taps: usize,
    pub(crate) stride: usize,
    pub(crate) dilation: usize,
    /// The cell that the first tap of the first output reads. It is negative if that is padding.
    pub(crate) origin: isize,
}

impl Axis {
    /// Each output reads just its own cell.
    pub(crate) fn pointwise(size: usize) -> Self {
        Self {
            input: size,
            output: size,
            taps: 1,
            stride: 1,
            dilation: 1,
            origin: 0,
        }
    }

    fn new(window: &Window, input: usize, output: usize) -> Self {
        let Window {
            size: taps,
            stride,
            dilation,
            pad_before,
            ..
        } = *window;
        Self {
            input,
            output,
            taps,
            stride,
            dilation,
            origin: -(pad_before as isize),
        }
    }

    /// The cells that so many successive outputs read, from the first to the last.
    pub(crate) fn span(&self, outputs: usize) -> usize {
        (outputs - 1) * self.stride + self.taps.saturating_sub(1) * self.dilation + 1
    }

    /// The cells of the input that some outputs read, without padding.
    pub(crate) fn inputs_of(&self, outputs: &Range<usize>) -> Range<usize> {
        let first = self.origin + (outputs.start * self.stride) as isize;
        let inside = |cell: isize| cell.clamp(0, self.input as isize) as usize;
        inside(first)..inside(first + self.span(outputs.len()) as isize)
    }

    /// The cell that a tap of an output reads, unless that is padding.
    pub(crate) fn input_of(&self, output: usize, tap: usize) -> Option<usize> {
        Some((output * self.stride + tap * self.dilation).wrapping_add_signed(self.origin))
            .filter(|&cell| cell < self.input)
    }

    pub(crate) fn reads_padding(&self) -> bool {
        self.origin < 0 || self.origin as usize + self.span(self.output) > self.input
    }
}

/// How a filter slides over an image.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Geometry {
    pub(crate) y: Axis,
    pub(crate) x: Axis,
}

impl Geometry {
    fn column(pixels: usize) -> Self {
        Self {
            y: Axis::pointwise(pixels),
            x: Axis::pointwise(1),
        }
    }

    pub(crate) fn both(&self, test: impl Fn(&Axis) -> bool) -> bool {
        test(&self.y) && test(&self.x)
    }

    /// Whether each output pixel reads just its own input pixel.
    pub(crate) fn is_pointwise(&self) -> bool {
        self.both(|axis| *axis == Axis::pointwise(axis.input))
    }

    pub(crate) fn output_pixels(&self) -> usize {
        self.y.output * self.x.output
    }
}

/// One sliding of filters. A transposed convolution has several, which fill in each other's gaps.
#[derive(Clone, Debug)]
pub(crate) struct Subconv {
    pub(crate) geometry: Geometry,
    pub(crate) weights: WeightView,
    pub(crate) output: OutputPixels,
}

/// Where a subconvolution's pixels lie among those of an output image.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OutputPixels {
    pub(crate) first: usize,
    pub(crate) row_step: usize,
    pub(crate) column_step: usize,
}

impl Subconv {
    /// It writes every pixel of the output.
    fn whole(geometry: Geometry, weights: WeightView) -> Self {
        Self {
            geometry,
            weights,
            output: OutputPixels {
                first: 0,
                row_step: geometry.x.output,
                column_step: 1,
            },
        }
    }

    /// The successive taps whose inputs lie together, and so make one run of a GEMM's row.
    pub(crate) fn taps_per_run(&self) -> usize {
        // The rows of a signal are single pixels, so its taps lie together along y.
        let Geometry { y, x } = self.geometry;
        let along = if x == Axis::pointwise(1) { y } else { x };
        if along.dilation == 1 && self.weights.groups == 1 {
            along.taps.max(1)
        } else {
            1
        }
    }
}

/// What one image of the output is made from. Only a batched MatMul has several sets of weights.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct BatchItem {
    pub(crate) image: usize,
    pub(crate) weight_set: usize,
}

impl BatchItem {
    pub(crate) const fn image(image: usize) -> Self {
        Self {
            image,
            weight_set: 0,
        }
    }
}

/// The elements that a convolution's kernel is given.
#[derive(Clone, Copy)]
pub(crate) struct InputType {
    pub(crate) data_type: DataType,
    pub(crate) zero_point: i16,
}

impl InputType {
    /// What stands for zero once these are packed as elements of `size` bytes. Only bytes keep a
    /// zero point, which moves by 128 if their sign changes.
    pub(crate) fn packed_zero(self, size: usize, is_unsigned: bool) -> i16 {
        match (size, self.data_type == DataType::U8, is_unsigned) {
            (1, false, true) => self.zero_point + 128,
            (1, true, false) => self.zero_point - 128,
            (1, ..) => self.zero_point,
            _ => 0,
        }
    }
}

/// Whether the operator is described by a [`ConvProblem`].
pub(crate) fn is_conv(op: &Op) -> bool {
    use Op::*;
    matches!(
        op,
        Conv { .. }
            | DepthwiseConv { .. }
            | TransposeConv { .. }
            | FullyConnected { .. }
            | MatMul { .. }
    )
}

/// A convolution of any kind, a fully connected layer, or a matrix multiplication.
#[derive(Clone)]
pub(crate) struct ConvProblem<'a> {
    pub(crate) node: NodeRef<'a>,
    pub(crate) batch: Vec<BatchItem>,
    pub(crate) weight_sets: usize,
    /// Of the input.
    pub(crate) channels: usize,
    pub(crate) subconvs: Vec<Subconv>,
    /// The channels of the tensor that it writes, which exceed its filters if that is a
    /// concatenation.
    pub(crate) output_channels: usize,
    /// The first of those that is its own.
    pub(crate) first_output_channel: usize,
    pub(crate) rounding: Rounding,
    pub(crate) hybrid: Hybrid,
    pub(crate) clamp: Bounds,
}

impl<'a> ConvProblem<'a> {
    /// It fails with the reason if the engine declines the node.
    pub(crate) fn new(node: NodeRef<'a>) -> Result<Self> {
        let (rounding, hybrid, clamp) = match *node.op() {
            Op::Conv {
                rounding,
                hybrid,
                clamp,
                ..
            }
            | Op::DepthwiseConv {
                rounding,
                hybrid,
                clamp,
                ..
            }
            | Op::TransposeConv {
                rounding,
                hybrid,
                clamp,
                ..
            }
            | Op::FullyConnected {
                rounding,
                hybrid,
                clamp,
            } => (rounding, hybrid, clamp),
            Op::MatMul { rounding, .. } => (rounding, Hybrid::Off, Bounds::NONE),
            _ => return Err(no_kernel(node)),
        };
        check_operands(node, hybrid)?;
        let input = node.input(0).shape;
        let weights = node.input(1).shape;
        let output = node.output(0).shape;
        let is_transposed = matches!(
            node.op(),
            Op::MatMul {
                transpose_a: true,
                ..
            }
        );
        let channels = input[input.rank() - 1 - usize::from(is_transposed)];
        let filters = output[output.rank() - 1];

        let batch = match node.op() {
            Op::MatMul { .. } if weights.element_count() > channels * filters => {
                broadcast_batch(input, weights, output)
            }
            Op::MatMul { .. } | Op::FullyConnected { .. } => vec![BatchItem::image(0)],
            _ => (0..input[0]).map(BatchItem::image).collect(),
        };
        let matrix = |weights| {
            vec![Subconv::whole(
                Geometry::column(output.element_count() / filters / batch.len()),
                weights,
            )]
        };
        let subconvs = match *node.op() {
            Op::Conv {
                ref window, groups, ..
            } => vec![convolution(two_axes(window)?, input, output, groups)],
            Op::DepthwiseConv { ref window, .. } => {
                vec![depthwise(two_axes(window)?, input, output)]
            }
            Op::TransposeConv {
                ref window, groups, ..
            } => transposed(two_axes(window)?, input, output, groups)?,
            Op::MatMul {
                transpose_b: false, ..
            } => matrix(WeightView {
                filter_stride: 1,
                depth_stride: filters,
                ..WeightView::matrix(filters, channels)
            }),
            _ => matrix(WeightView::matrix(filters, channels)),
        };
        let padded_elements = |&Subconv {
                                   geometry: Geometry { y, x },
                                   ..
                               }: &Subconv| {
            channels
                .saturating_mul(y.span(y.output))
                .saturating_mul(x.span(x.output))
        };
        if subconvs
            .iter()
            .any(|subconv| padded_elements(subconv) > MAX_PADDED_ELEMENTS)
        {
            return Err(Error::unsupported("its padded input is too large"));
        }
        let weight_sets = batch
            .iter()
            .map(|item| item.weight_set + 1)
            .max()
            .unwrap_or(1);
        Ok(Self {
            node,
            batch,
            weight_sets,
            channels,
            subconvs,
            output_channels: filters,
            first_output_channel: 0,
            rounding,
            hybrid,
            clamp,
        })
    }

    /// Where every pixel reads only itself, the whole batch is one matrix, which can be cut
    /// anywhere. This gives it that shape, and leaves other problems as they are.
    pub(crate) fn flattened(mut self) -> Self {
        let is_in_order = (0..)
            .zip(&self.batch)
            .all(|(image, item)| *item == BatchItem::image(image));
        if let [subconv] = &mut self.subconvs[..]
            && subconv.geometry.is_pointwise()
            && is_in_order
        {
            subconv.geometry =
                Geometry::column(self.batch.len() * subconv.geometry.output_pixels());
            subconv.output = OutputPixels {
                first: subconv.output.first,
                row_step: 1,
                column_step: 1,
            };
            self.batch.truncate(1);
        }
        self
    }

    pub(crate) fn is_float(&self) -> bool {
        self.node.input(0).data_type() == DataType::F32 && self.hybrid == Hybrid::Off
    }

    pub(crate) fn is_depthwise(&self) -> bool {
        matches!(self.node.op(), Op::DepthwiseConv { .. })
    }

    /// Whether sums may need 64 bits: the input is int16, and the output is rescaled. A plain int32
    /// output wraps.
    pub(crate) fn has_wide_sums(&self) -> bool {
        self.has_int16_input() && self.node.output(0).element != DataType::I32.into()
    }

    pub(crate) fn has_int16_input(&self) -> bool {
        self.node.input(0).data_type() == DataType::I16
    }

    pub(crate) fn filters(&self) -> usize {
        self.node.output(0).shape.last().copied().unwrap_or(1)
    }

    /// The pixels of one image of the output.
    pub(crate) fn image_pixels(&self) -> usize {
        self.node.output(0).shape.element_count() / self.filters() / self.batch.len()
    }

    /// The bytes of an element of the output.
    pub(crate) fn output_size(&self) -> usize {
        self.node.output(0).data_type().size()
    }

    pub(crate) fn weight_info(&self) -> &'a TensorInfo {
        self.node.input(1)
    }

    /// The weights, if they can be packed beforehand.
    pub(crate) fn constant_weights(&self) -> Option<&'a Constant> {
        self.node.constant(1).filter(|_| self.weight_sets == 1)
    }

    /// A hybrid convolution's input has been quantized to int16 by then.
    pub(crate) fn input_type(&self) -> InputType {
        let element = &self.node.input(0).element;
        match self.hybrid {
            Hybrid::Off => InputType {
                data_type: element.data_type,
                zero_point: element.zero_point() as i16,
            },
            _ => InputType {
                data_type: DataType::I16,
                zero_point: 0,
            },
        }
    }

    /// The parts of a hybrid convolution's input that each have a scale of their own.
    pub(crate) fn hybrid_rows(&self) -> usize {
        let shape = self.node.input(0).shape;
        if matches!(self.node.op(), Op::FullyConnected { .. }) {
            shape.around(shape.rank() - 1)[0]
        } else {
            shape[0]
        }
    }
}

fn check_operands(node: NodeRef<'_>, hybrid: Hybrid) -> Result<()> {
    use DataType::*;
    let input = node.input(0);
    let weights = node.input(1);
    let output = node.output(0);
    let is_quantized = input.quantization().is_some();
    let has_kernel = match (input.data_type(), weights.data_type(), output.data_type()) {
        (F32, F32 | F16 | Bf16, F32) => true,
        (F32, I8 | U8, F32) => hybrid != Hybrid::Off || node.constant(1).is_some(),
        (I8 | U8, I8 | U8, I8 | U8 | I16 | I32) => is_quantized,
        (I16, I8 | U8, I8 | U8 | I16 | I32) => is_quantized && input.element.zero_point() == 0,
        _ => false,
    };
    if !has_kernel || !matches!(hybrid, Hybrid::Off | Hybrid::Symmetric | Hybrid::Asymmetric) {
        return Err(no_kernel(node));
    }
    if node.optional_input(2).is_some() && node.constant(2).is_none() {
        return Err(Error::unsupported("the bias is not constant"));
    }
    let is_depthwise = matches!(node.op(), Op::DepthwiseConv { .. });
    if (is_depthwise || matches!(node.op(), Op::TransposeConv { .. })) && node.constant(1).is_none()
    {
        return Err(Error::unsupported("the weights are not constant"));
    }
    if is_depthwise && input.data_type() == I16 && weights.shape[1] * weights.shape[2] > 256 {
        return Err(Error::unsupported("an int16 window has more than 256 taps"));
    }
    Ok(())
}

fn two_axes(window: &[Window]) -> Result<&[Window; 2]> {
    window
        .try_into()
        .map_err(|_| Error::unsupported("it has three spatial axes"))
}

/// For each matrix of the output, which matrix of each operand it takes.
pub(crate) fn broadcast_batch(input: Shape, weights: Shape, output: Shape) -> Vec<BatchItem> {
    let batch_axes = |shape: Shape| Shape::new(&shape[..shape.rank() - 2]).unwrap_or_default();
    let whole = batch_axes(output);
    let item_strides = whole.strides();
    let [image_strides, set_strides] =
        [input, weights].map(|shape| batch_axes(shape).broadcast_strides(&whole));
    let index = |item: usize, strides: &Shape| {
        (0..whole.rank())
            .map(|axis| item / item_strides[axis] % whole[axis] * strides[axis])
            .sum()
    };
    (0..whole.element_count())
        .map(|item| BatchItem {
            image: index(item, &image_strides),
            weight_set: index(item, &set_strides),
        })
        .collect()
}

fn geometry([y, x]: &[Window; 2], input: Shape, output: Shape) -> Geometry {
    Geometry {
        y: Axis::new(y, input[1], output[1]),
        x: Axis::new(x, input[2], output[2]),
    }
}

/// The weights are `[filters, height, width, depth]`.
fn convolution(window: &[Window; 2], input: Shape, output: Shape, groups: usize) -> Subconv {
    let depth = input[3] / groups;
    let taps = window[0].size * window[1].size;
    let weights = WeightView {
        filters: output[3],
        groups,
        filter_stride: taps * depth,
        taps: (0..taps).map(|tap| tap * depth).collect(),
        depth,
        depth_stride: 1,
    };
    Subconv::whole(geometry(window, input, output), weights)
}

/// The weights are `[1, height, width, filters]`.
fn depthwise(window: &[Window; 2], input: Shape, output: Shape) -> Subconv {
    let filters = output[3];
    let taps = (0..window[0].size * window[1].size)
        .map(|tap| tap * filters)
        .collect();
    let mut geometry = geometry(window, input, output);
    // The microkernels' tiles lie along a row. A signal that is a column has the same elements as
    // one that is a row.
    if geometry.x == Axis::pointwise(1) && input[1] <= MAX_SIGNAL_AS_ROW {
        std::mem::swap(&mut geometry.y, &mut geometry.x);
    }
    Subconv::whole(
        geometry,
        WeightView {
            filters,
            groups: input[3],
            filter_stride: 1,
            taps,
            depth: 1,
            depth_stride: 1,
        },
    )
}

/// Outputs that are a whole number of strides apart take the same taps, so each such set is a plain
/// convolution.
fn transposed(
    [y, x]: &[Window; 2],
    input: Shape,
    output: Shape,
    groups: usize,
) -> Result<Vec<Subconv>> {
    let y_phases = y.stride.min(output[1]);
    let x_phases = x.stride.min(output[2]);
    if y_phases * x_phases > MAX_SUBCONVS {
        return Err(Error::unsupported("its strides are too large"));
    }
    let depth = input[3] / groups;
    let subconv = |top: usize, left: usize| {
        let rows = Phase::new(y, top, input[1], output[1]);
        let columns = Phase::new(x, left, input[2], output[2]);
        let taps = rows.taps.iter().flat_map(|row| {
            columns
                .taps
                .iter()
                .map(move |column| (row * x.size + column) * depth)
        });
        Subconv {
            geometry: Geometry {
                y: rows.axis,
                x: columns.axis,
            },
            weights: WeightView {
                filters: output[3],
                groups,
                filter_stride: y.size * x.size * depth,
                taps: taps.collect(),
                depth,
                depth_stride: 1,
            },
            output: OutputPixels {
                first: top * output[2] + left,
                row_step: y.stride * output[2],
                column_step: x.stride,
            },
        }
    };
    Ok((0..y_phases * x_phases)
        .map(|phase| subconv(phase / x_phases, phase % x_phases))
        .collect())
}

/// Along one axis of a transposed convolution, every `stride`-th output.
struct Phase {
    axis: Axis,
    /// Those of the window that reach these outputs, in the order of their inputs.
    taps: Vec<usize>,
}

impl Phase {
    fn new(window: &Window, first_output: usize, input: usize, output: usize) -> Self {
        let Window {
            size,
            stride,
            dilation,
            pad_before,
            ..
        } = *window;
        let distance =
            |tap: usize| (first_output + pad_before) as isize - (tap * dilation) as isize;
        let taps: Vec<_> = (0..size)
            .rev()
            .filter(|&tap| distance(tap) % stride as isize == 0)
            .collect();
        let cell = |index: usize| taps.get(index).map(|&tap| distance(tap) / stride as isize);
        let origin = cell(0).unwrap_or(0);
        let axis = Axis {
            input,
            output: (output - first_output).div_ceil(stride),
            taps: taps.len(),
            stride: 1,
            dilation: cell(1).map_or(1, |second| (second - origin) as usize),
            origin,
        };
        Self { axis, taps }
    }
}
