//! The operators. Each is declared once, below; its id, encoding and documentation derive from that declaration.
//!
//! These rules hold for all of them:
//!
//! - Shapes are fixed. Whatever decides a shape is an attribute, and weights are ordinary inputs.
//! - Images are channels-last, and padding is explicit.
//! - Broadcasting follows NumPy, so the inputs of one node can differ in rank.
//! - `f16` and `bf16` are storage types: a node computes in `f32` and rounds its result once.
//!   A backend may leave out the rounding of a result that only its own arithmetic reads.
//! - Plain integers wrap. Quantized results saturate, and have the bits that `docs/integer-rules.md` specifies and
//!   [`integer`](crate::integer) computes.
//! - A `clamp` attribute bounds the result after all else, and keeps NaN. Its bounds are in order, and may be infinite.
//! - A window's `size`, `stride` and `dilation` are 1 or more, and its padding is 0 or more.
//! - Operators that only move data need their inputs and output to have one element type.
//! - An index out of range, or an integer division by zero, fails the run.
//!
//! A released operator never gains an attribute or a port. New behaviour is a new enum value or a new operator, which
//! older plugins decline.

mod attributes;
mod declare;
mod encoding;
pub mod lstm;

use std::fmt;

pub use attributes::*;
pub use declare::{EncodedOp, Port, Presence, Signature, UnknownOp};
pub(crate) use encoding::Attribute;
pub use encoding::AttributeValue;

use crate::Shape;

declare::operators! {
    /// Applies a function to each element. Quantized tensors use [`Table`](Op::Table) instead.
    1 => Unary(input) -> (output) {
        /// The function.
        function: UnaryFunction,
    }

    /// Combines two tensors of one data type element by element, with broadcasting.
    ///
    /// Quantized tensors each have their own scale, and take `Add`, `Sub`, `Mul`, `Div`, `SquaredDifference` and
    /// `Prelu`; with one element type throughout, they also take `Max` and `Min`.
    2 => Binary(a, b) -> (output) {
        /// The function.
        function: BinaryFunction,
        /// How quantized values are rescaled.
        rounding: Rounding,
        /// Bounds on the result.
        clamp: Bounds,
    }

    /// Compares the stored values of two tensors of one element type, with broadcasting, and gives bools.
    3 => Compare(a, b) -> (output) {
        /// The relation.
        function: Comparison,
    }

    /// Takes `a` where the bool `condition` is true and `b` elsewhere, with broadcasting.
    4 => Select(condition, a, b) -> (output)

    /// Limits each stored value, and keeps NaN.
    5 => Clamp(input) -> (output) {
        /// The limits.
        bounds: Bounds,
    }

    /// Looks up each 8-bit or 16-bit integer in a table that has an entry for every value, in
    /// increasing order.
    ///
    /// The output has the table's element type. The host turns every function of one quantized
    /// tensor into a table.
    6 => Table(input, table) -> (output)

    /// Converts stored values to the output's data type, and ignores quantization.
    ///
    /// A float becomes an integer by truncating and saturating, and NaN becomes 0. Integers wrap.
    /// As a bool, any value but zero is true.
    7 => Cast(input) -> (output)

    /// Turns floats into the output's quantized type: divides by the scale in f32, rounds, adds the
    /// zero point, and saturates. NaN gives the zero point.
    8 => Quantize(input) -> (output) {
        /// How to round.
        ties: Ties,
    }

    /// Turns a quantized tensor into floats.
    9 => Dequantize(input) -> (output)

    /// Turns one per-tensor quantized type into another.
    10 => Requantize(input) -> (output) {
        /// How values are rescaled.
        rounding: Rounding,
    }

    /// Convolves `[batch, spatial.., channels]` with weights
    /// `[filters, taps.., channels / groups]`, over two or three spatial axes. Padding reads as
    /// real zero, and the bias is `[filters]`. Neither the weights nor the bias need be constant.
    ///
    /// The output is `[batch, spatial.., filters]`. Along each spatial axis, the window's `size` is the number of taps,
    /// and the output has `(input + pad_before + pad_after - (size - 1) * dilation - 1) / stride + 1` cells.
    ///
    /// A quantized input has one scale. Its weights have 8 bits, and may be quantized per filter. Its bias is int32, or
    /// for a 16-bit input may be int64, and is added to the sum of products before rescaling. Sums of 8-bit products
    /// wrap at 32 bits. An unquantized int32 output receives the sum without rescaling.
    20 => Conv(input, weights, [bias]) -> (output) {
        /// One for each spatial axis.
        window: Vec<Window>,
        /// Channels and filters are split into this many independent groups.
        groups: usize,
        /// How quantized sums are rescaled.
        rounding: Rounding,
        /// How a float input is multiplied by int8 weights.
        hybrid: Hybrid,
        /// Bounds on the result.
        clamp: Bounds,
    }

    /// Convolves each channel of `[batch, height, width, channels]` alone, with weights
    /// `[1, vertical taps, horizontal taps, filters]`. The filters are a multiple of the channels, and filter `f` reads
    /// channel `f / (filters / channels)`. Otherwise as [`Conv`](Op::Conv).
    21 => DepthwiseConv(input, weights, [bias]) -> (output) {
        /// One for the height and one for the width.
        window: Vec<Window>,
        /// How quantized sums are rescaled.
        rounding: Rounding,
        /// How a float input is multiplied by int8 weights.
        hybrid: Hybrid,
        /// Bounds on the result.
        clamp: Bounds,
    }

    /// The transpose of [`Conv`](Op::Conv), with weights in the same layout: along each axis, tap `t` of input cell
    /// `i` adds to output cell `i * stride + t * dilation - pad_before`, if there is one.
    22 => TransposeConv(input, weights, [bias]) -> (output) {
        /// One for each spatial axis. `pad_after` is zero, since `size` says where the output ends.
        window: Vec<Window>,
        /// The output's spatial dimensions.
        size: Vec<usize>,
        /// Channels and filters are split into this many independent groups.
        groups: usize,
        /// How quantized sums are rescaled.
        rounding: Rounding,
        /// How a float input is multiplied by int8 weights.
        hybrid: Hybrid,
        /// Bounds on the result.
        clamp: Bounds,
    }

    /// Multiplies `[.., depth]` by weights `[units, depth]` to give `[.., units]`. Otherwise as [`Conv`](Op::Conv).
    23 => FullyConnected(input, weights, [bias]) -> (output) {
        /// How quantized sums are rescaled.
        rounding: Rounding,
        /// How a float input is multiplied by int8 weights.
        hybrid: Hybrid,
        /// Bounds on the result.
        clamp: Bounds,
    }

    /// Multiplies matrices `[.., m, k]` by `[.., k, n]`, broadcasting the leading dimensions.
    /// Quantized inputs give a quantized output, or else an unquantized int32 output that receives
    /// the sum without rescaling.
    24 => MatMul(a, b) -> (output) {
        /// Whether `a` is `[.., k, m]`.
        transpose_a: bool,
        /// Whether `b` is `[.., n, k]`.
        transpose_b: bool,
        /// How quantized sums are rescaled.
        rounding: Rounding,
    }

    /// Pools each channel of `[batch, spatial.., channels]`, over two or three spatial axes.
    25 => Pool(input) -> (output) {
        /// The function of each window.
        function: PoolFunction,
        /// One for each spatial axis.
        window: Vec<Window>,
        /// Whether padding counts as real zeros in a mean. Cells past the padding never count.
        count_padding: bool,
        /// Whether to keep a last window that overhangs the padding, provided that it starts before the input ends.
        ceil: bool,
        /// Bounds on the result.
        clamp: Bounds,
    }

    /// Resamples `[batch, height, width, channels]`. Output cell `i` reads at `i * input size / output size`.
    26 => Resize(input) -> (output) {
        /// How to interpolate.
        method: ResizeMethod,
        /// The output's height.
        height: usize,
        /// The output's width.
        width: usize,
        /// Whether the ratio is `(input size - 1) / (output size - 1)`, so that the corners
        /// coincide. `Nearest` then rounds instead of flooring.
        align_corners: bool,
        /// Whether coordinates are those of the centres of cells.
        half_pixel: bool,
    }

    /// Interpolates the floats `[batch, spatial.., channels]`, over one to three spatial axes, to give
    /// `[batch, points, channels]`.
    ///
    /// `places` is `[batch, points, axes]`, of the input's type. It lists the innermost axis first, and cell `i` lies at
    /// `i`. A point sums each combination of one cell along each axis, times the product of their weights.
    ///
    /// With `Constant` padding, a cell outside adds nothing, and a place that is not finite is outside. Other modes
    /// extend the input without end, and read the first cell where they cannot tell which to read.
    27 => Sample(input, places) -> (output) {
        /// How to interpolate.
        method: Interpolation,
        /// What lies outside the input: any mode but `Wrap`.
        padding: PadMode,
    }

    /// Reduces along some axes, which stay as dimensions of size 1.
    30 => Reduce(input) -> (output) {
        /// How elements combine.
        function: ReduceFunction,
        /// The axes, in increasing order.
        axes: Vec<usize>,
    }

    /// Gives the index, as int32 or int64, of the first extreme value along an axis, which stays with size 1.
    31 => ArgReduce(input) -> (output) {
        /// Which extreme to find.
        function: Extreme,
        /// The axis.
        axis: usize,
    }

    /// Gives running sums along an axis.
    32 => CumulativeSum(input) -> (output) {
        /// The axis.
        axis: usize,
        /// Whether each sum leaves out its own element.
        exclusive: bool,
        /// Whether sums run from the end.
        reverse: bool,
    }

    /// Gives the `k` most extreme values along the last axis in order, and their int32 indices. Of equal values, the
    /// earlier comes first.
    33 => TopK(input) -> (values, indices) {
        /// Which extreme comes first.
        function: Extreme,
        /// How many to keep.
        k: usize,
    }

    /// `exp(beta * x) / sum(exp(beta * x))` along an axis.
    ///
    /// 8-bit tensors use fixed-point arithmetic. int16 tensors interpolate in the two tables, which
    /// are absent for every other type.
    34 => Softmax(input, [exp_table], [reciprocal_table]) -> (output) {
        /// The axis.
        axis: usize,
        /// The factor on the input, above zero.
        beta: f32,
    }

    /// The logarithm of [`Softmax`](Op::Softmax).
    35 => LogSoftmax(input) -> (output) {
        /// The axis.
        axis: usize,
        /// The factor on the input, above zero.
        beta: f32,
    }

    /// `(x - mean) / sqrt(variance + epsilon) * scale + bias` along the last axis. `scale` and
    /// `bias` are vectors of that axis's size.
    36 => LayerNorm(input, [scale], [bias]) -> (output) {
        /// Keeps the divisor above zero.
        epsilon: f32,
    }

    /// `x / max(sqrt(sum(x^2)), epsilon)` along the last axis.
    37 => L2Normalize(input) -> (output) {
        /// The least divisor.
        epsilon: f32,
    }

    /// `x / (bias + alpha * sum(x^2))^beta`, for floats, with the sum over a window around each
    /// element.
    ///
    /// Along each axis the window covers `before` earlier cells and `after` later ones, clipped to
    /// the tensor. So it can normalize across channels, within each channel, or both.
    38 => LocalResponseNorm(input) -> (output) {
        /// The window's extent before the element, along each axis.
        before: Vec<usize>,
        /// The window's extent after the element, along each axis.
        after: Vec<usize>,
        /// Added to the weighted sum.
        bias: f32,
        /// The weight of the sum, which is not divided by the size of the window.
        alpha: f32,
        /// The exponent.
        beta: f32,
    }

    /// `x / sqrt(mean(x^2) + epsilon) * scale` along the last axis. `scale` is a vector of that
    /// axis's size.
    39 => RmsNorm(input, [scale]) -> (output) {
        /// Keeps the divisor above zero.
        epsilon: f32,
    }

    /// Gives the same elements another shape.
    40 => Reshape(input) -> (output) {
        /// The output's shape.
        shape: Shape,
    }

    /// Reorders the axes: the output's axis `i` is the input's axis `permutation[i]`.
    41 => Transpose(input) -> (output) {
        /// Each axis once.
        permutation: Vec<usize>,
    }

    /// Along each axis, output cell `i` is input cell `start + i * step`.
    42 => Slice(input) -> (output) {
        /// The first cell along each axis.
        starts: Vec<usize>,
        /// The step along each axis. A negative one reverses.
        steps: Vec<i64>,
        /// The output's shape.
        shape: Shape,
    }

    /// Joins tensors along an axis.
    43 => Concat([inputs..]) -> (output) {
        /// The axis.
        axis: usize,
    }

    /// Adds cells around a tensor. In `Constant` mode they hold the one element of `value`, or else real zero.
    44 => Pad(input, [value]) -> (output) {
        /// What fills the new cells.
        mode: PadMode,
        /// Cells added before each axis.
        before: Vec<usize>,
        /// Cells added after each axis.
        after: Vec<usize>,
    }

    /// Repeats a tensor by the rule of broadcasting.
    45 => Broadcast(input) -> (output) {
        /// The output's shape.
        shape: Shape,
    }

    /// Takes slices along an axis, at int32 or int64 indices. A negative index counts from the end.
    ///
    /// The output's shape is `input[..axis] + indices[batch_dims..] + input[axis + 1..]`.
    46 => Gather(input, indices) -> (output) {
        /// The axis.
        axis: usize,
        /// The leading dimensions that `input` and `indices` share.
        batch_dims: usize,
    }

    /// Takes the slices that each row of `indices`, `[.., depth]`, addresses. A negative index counts from the end.
    ///
    /// The output's shape is `indices[..-1] + input[batch_dims + depth..]`.
    47 => GatherNd(input, indices) -> (output) {
        /// The leading dimensions that `input` and `indices` share.
        batch_dims: usize,
    }

    /// Copies `input`, then applies each slice of `updates` in order where [`GatherNd`](Op::GatherNd) would read it.
    48 => ScatterNd(input, indices, updates) -> (output) {
        /// How an update is applied.
        function: ScatterFunction,
    }

    /// The discrete Fourier transform along the `length` axis of `[.., length, 1]` (real) or
    /// `[.., length, 2]` (real and imaginary parts). The output is `[.., length, 2]`.
    60 => Fourier(input) -> (output) {
        /// Whether to transform back, dividing by the length.
        inverse: bool,
    }

    /// Runs a long short-term memory over `[batch, time, depth]`, from the state `hidden`, `[batch, size]`, and `cell`,
    /// `[batch, units]`. It gives each step's hidden state as `[batch, time, size]`, and the state after the last.
    /// [`lstm`] numbers the ports.
    ///
    /// Each gate has weights `[units, depth]` and recurrent weights `[units, size]`. Its peephole, norm and bias are
    /// `[units]`. With `g` for `activation`, one step is:
    ///
    /// ```text
    /// gate(c) = normalize(weights . x + recurrent . hidden + peephole * c) * norm + bias
    /// f = sigmoid(forget_gate(cell));  i = sigmoid(input_gate(cell)), or 1 - f if there is no input gate
    /// cell = clip(f * cell + i * g(cell_gate))
    /// hidden = clip(projection . (sigmoid(output_gate(cell)) * g(cell)) + projection_bias)
    /// ```
    ///
    /// Absent terms drop out. `normalize` comes with the norms, which all gates have or none: it gives the units mean 0
    /// and variance 1. Without a projection, `[size, units]`, `size` is `units` and `hidden` is not clipped.
    ///
    /// A float input takes float weights, or int8 matrices and peepholes as `hybrid` says. An int8 input takes int8
    /// matrices and hidden state, int16 peepholes and norms, int32 biases, an int16 cell whose scale is a power of two,
    /// and `Tanh`. It follows [`LstmRule`](crate::integer::LstmRule).
    70 => Lstm(
        input, hidden, cell,
        [input_weights], forget_weights, cell_weights, output_weights,
        [input_recurrent], forget_recurrent, cell_recurrent, output_recurrent,
        [input_peephole], [forget_peephole], [output_peephole],
        [input_bias], [forget_bias], [cell_bias], [output_bias],
        [projection], [projection_bias],
        [input_norm], [forget_norm], [cell_norm], [output_norm]
    ) -> (output, last_hidden, last_cell) {
        /// Whether the input and the output have time before the batch.
        time_major: bool,
        /// The function of the cell gate and of the cell.
        activation: LstmActivation,
        /// The greatest real magnitude of the cell, or 0 for no limit.
        cell_clip: f32,
        /// The greatest real magnitude of the projection, or 0 for no limit.
        projection_clip: f32,
        /// How a float input is multiplied by int8 weights.
        hybrid: Hybrid,
        /// For an int8 input with norms, the scales of the input, forget, cell and output gates before they are
        /// normalized. Otherwise empty.
        gate_scales: Vec<f32>,
        /// For an int8 input, the scale of the hidden state before the projection. Otherwise 0.
        hidden_scale: f32,
        /// The zero point that goes with `hidden_scale`.
        hidden_zero_point: i32,
    }

    /// One step of the older uint8 LSTM, after a [`FullyConnected`](Op::FullyConnected) has computed its gates.
    ///
    /// `gates` is `[.., 4 * units]`, in the order input, cell, forget, output, and is int16 with scale `2^-12`. The cells
    /// are `[.., units]`, in int16 with scale `2^-11`. `hidden` has their shape, in uint8 with scale `2^-7` and zero
    /// point 128. It follows [`basic_lstm_cell`](crate::integer::basic_lstm_cell).
    71 => BasicLstmCell(gates, cell) -> (hidden, next_cell)

    /// Runs a gated recurrent unit over the floats `[time, batch, depth]`, from the state `hidden`, `[batch, units]`. It
    /// gives each step's state as `[time, batch, units]`.
    ///
    /// `weights` is `[3 * units, depth]`, `recurrent` is `[3 * units, units]`, and the biases are `[3 * units]`. Each has
    /// the gates `z`, `r` and `n` in that order. With `W(x)` and `R(h)` for a gate's products with their biases, a step is:
    ///
    /// ```text
    /// z = sigmoid(Wz(x) + Rz(hidden));  r = sigmoid(Wr(x) + Rr(hidden))
    /// n = tanh(Wn(x) + Rn(r * hidden)), or tanh(Wn(x) + r * Rn(hidden)) with `reset_after`
    /// hidden = n + z * (hidden - n)
    /// ```
    72 => Gru(input, hidden, weights, recurrent, bias, recurrent_bias) -> (output) {
        /// Whether the reset gate applies after the recurrent product, as in PyTorch.
        reset_after: bool,
    }

    /// Decodes the boxes of a single-shot detector, and keeps the best of those that overlap. All tensors are f32.
    ///
    /// `encodings` is `[1, boxes, 4 or more]` and `anchors` is `[boxes, 4]`, both as `y, x, height, width`. A box has its
    /// centre at `y / scale_y * anchor_height + anchor_y` and the height `exp(height / scale_height) * anchor_height`,
    /// and likewise across. `scores` is `[1, boxes, classes]`, or has one more column, first, that is skipped.
    ///
    /// Suppression takes the boxes that score at least `score_threshold`, best first, and drops each whose intersection
    /// over union with one that was kept is above `iou_threshold`. Of equal scores, the earlier class and box come first.
    ///
    /// With `n = max_detections * classes_per_detection`, the outputs are `[1, n, 4]` as `top, left, bottom, right`,
    /// `[1, n]`, `[1, n]` and `[1]`. Unused rows are zero.
    80 => DetectionPostProcess(encodings, scores, anchors) -> (boxes, classes, confidences, count) {
        /// The number of classes, without the background.
        classes: usize,
        /// The most detections to give.
        max_detections: usize,
        /// Whether to suppress within each class separately, and then keep the best boxes of all
        /// classes. Otherwise suppression runs once, on each box's best score.
        per_class: bool,
        /// With `per_class`, the most detections of one class.
        detections_per_class: usize,
        /// Without `per_class`, how many of its best classes each detection reports, one in each
        /// row.
        classes_per_detection: usize,
        /// The least score of a detection.
        score_threshold: f32,
        /// The greatest overlap of two detections, above 0 and at most 1.
        iou_threshold: f32,
        /// The divisors of an encoding's `y`, `x`, `height` and `width`.
        scales: Vec<f32>,
    }

    /// Scaled dot-product attention, over new keys and those of a cache. All its floats have one
    /// type.
    ///
    /// `query` is `[batch, queries, heads, size]`, `key` is `[batch, keys, groups, size]`, and
    /// `value` is `[batch, keys, groups, value_size]`. Head `h` reads group `h / (heads / groups)`.
    /// The output is `[batch, queries, heads, value_size]`.
    ///
    /// `past_key` and `past_value` come together, as `[batch, groups, capacity, size]` and
    /// `[batch, groups, capacity, value_size]`. The int32 `past_lengths`, `[batch]`, says how many
    /// of their rows are in use, and is the capacity if absent. A length outside the capacity fails
    /// the run. The rows in use have the first positions. New key `i` and query `i` both have the
    /// position `past_length + i`.
    ///
    /// `mask` is `[batch, heads, queries, columns]`, where each of the first three may be 1. The
    /// key at position `p` has column `p`. A key is hidden from a query if it is outside the
    /// window, if it has no column, or if its mask is false or minus infinity. Neither a hidden key
    /// nor its value is read. For the others:
    ///
    /// ```text
    /// score = scale * query . key;  with a softcap, score = softcap * tanh(score / softcap)
    /// output = softmax(score + float mask) . value
    /// ```
    ///
    /// `sinks`, `[heads]`, gives each softmax one more score, whose value is zero. A query that
    /// sees no key gives zeros.
    90 => Attention(
        query, key, value, [mask], [past_key], [past_value], [past_lengths], [sinks]
    ) -> (output) {
        /// The factor on each dot product.
        scale: f32,
        /// The greatest magnitude of a score before the mask, or 0 for no limit.
        softcap: f32,
        /// How many positions before its own a query sees, or -1 for all.
        before: i32,
        /// How many positions after its own a query sees, or -1 for all. Causal attention has 0.
        after: i32,
    }

    /// Rotates pairs of elements in each head of the floats `[batch, tokens, heads, size]`.
    ///
    /// `cos` and `sin` are `[batch, tokens, pairs]`, where the batch may be 1. A pair `(a, b)`
    /// becomes `(a * cos - b * sin, b * cos + a * sin)`. Elements from `2 * pairs` on are copied.
    91 => RotaryEmbedding(input, cos, sin) -> (output) {
        /// Whether pair `i` is the elements `2 * i` and `2 * i + 1`, and not `i` and `i + pairs`.
        interleaved: bool,
    }

    /// Multiplies the floats `[.., depth]` by block-quantized weights to give `[.., units]`.
    ///
    /// `weights` is uint8 `[units, blocks, bytes]`. A block holds `bytes * 8 / bits` codes, a
    /// multiple of 16, and of two codes in a byte the earlier has the low bits. Only the last block
    /// may reach past the depth. A weight is `(code - zero_point) * scale`, where `scales` and the
    /// uint8 `zero_points` are `[units, blocks]`. Absent zero points are `2^(bits - 1)`. The scales
    /// and the bias, `[units]`, have the input's type.
    92 => BlockFullyConnected(input, weights, scales, [zero_points], [bias]) -> (output) {
        /// The width of a code: 4 or 8.
        bits: i32,
        /// Whether each block of the input is first rounded to int8, by
        /// [`InputBlock`](crate::integer::InputBlock). A block's products are then summed exactly,
        /// and the sum is multiplied by the two scales.
        quantize_input: bool,
    }

    /// Takes rows of a block-quantized table, at int32 or int64 indices, as floats of the scales'
    /// type. A negative index counts from the end.
    ///
    /// `table`, `scales` and `zero_points` are as the weights of
    /// [`BlockFullyConnected`](Op::BlockFullyConnected). The output's shape is that of the
    /// indices, and then the codes in all the blocks of a row.
    93 => BlockGather(table, indices, scales, [zero_points]) -> (output) {
        /// The width of a code: 4 or 8.
        bits: i32,
    }

    /// An operator that a model file names and only a third party's backend knows. Its outputs are as declared.
    100 => Custom([inputs..]) -> ([outputs..]) {
        /// The name in the model file.
        name: String,
        /// Its options, as the model file stores them.
        options: Vec<u8>,
    }
}

impl Op {
    /// A [`Binary`](Op::Binary) without a clamp.
    pub const fn binary(function: BinaryFunction) -> Self {
        Self::Binary {
            function,
            rounding: Rounding::Double,
            clamp: Bounds::NONE,
        }
    }

    /// The `clamp` attribute, for operators that have one.
    pub fn clamp_mut(&mut self) -> Option<&mut Bounds> {
        match self {
            Self::Binary { clamp, .. }
            | Self::Conv { clamp, .. }
            | Self::DepthwiseConv { clamp, .. }
            | Self::TransposeConv { clamp, .. }
            | Self::FullyConnected { clamp, .. }
            | Self::Pool { clamp, .. } => Some(clamp),
            _ => None,
        }
    }
}

/// The operator's name and, where an attribute picks one of a family, that too: `Conv`, `Binary.Add`.
impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let member: &dyn fmt::Debug = match self {
            Self::Unary { function } => function,
            Self::Binary { function, .. } => function,
            Self::Compare { function } => function,
            Self::Pool { function, .. } => function,
            Self::Resize { method, .. } => method,
            Self::Reduce { function, .. } => function,
            Self::ArgReduce { function, .. } => function,
            Self::Custom { name, .. } => name,
            _ => return f.write_str(self.signature().name),
        };
        write!(f, "{}.{member:?}", self.signature().name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn conv() -> Op {
        Op::Conv {
            window: vec![
                Window {
                    size: 3,
                    stride: 2,
                    dilation: 4,
                    pad_before: 5,
                    pad_after: 6,
                },
                Window::new(1),
            ],
            groups: 7,
            rounding: Rounding::Narrow,
            hybrid: Hybrid::Off,
            clamp: Bounds {
                min: 0.0,
                max: f64::INFINITY,
            },
        }
    }

    #[test]
    fn operators_survive_encoding() {
        let custom = Op::Custom {
            name: "Größe".into(),
            options: vec![0, 255],
        };
        let slice = Op::Slice {
            starts: vec![4],
            steps: vec![-2],
            shape: [3].into(),
        };
        for op in [
            conv(),
            custom,
            slice,
            Op::Cast,
            Op::Softmax { axis: 1, beta: 0.1 },
        ] {
            assert_eq!(op.encode().id, op.signature().id);
            assert_eq!(Op::decode(&op.encode()), Ok(op));
        }
    }

    #[test]
    fn anything_from_a_newer_version_is_refused() {
        assert_eq!(
            Op::decode(&EncodedOp {
                id: 9999,
                attributes: vec![]
            }),
            Err(UnknownOp::Operator(9999))
        );

        let mut extra = conv().encode();
        extra.attributes.push(AttributeValue::Ints(vec![1]));
        assert_eq!(Op::decode(&extra), Err(UnknownOp::Attributes("Conv")));

        let mut new_value = conv().encode();
        new_value.attributes[2] = AttributeValue::Ints(vec![99]);
        assert_eq!(
            Op::decode(&new_value),
            Err(UnknownOp::Value {
                operator: "Conv",
                attribute: "rounding"
            })
        );
    }
}
