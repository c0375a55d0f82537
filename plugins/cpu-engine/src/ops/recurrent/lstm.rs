//! The LSTM: one GEMM for all the inputs of a sequence, and then one of the whole batch's hidden
//! state for each step.

use std::sync::Arc;

use armnn_plugin_api::integer::{GateInputs, LstmRule};
use armnn_plugin_api::ops::lstm::{CELL, Gate, HIDDEN, INPUT, PORTS, PROJECTION, PROJECTION_BIAS};
use armnn_plugin_api::ops::{Hybrid, LstmActivation};
use armnn_plugin_api::sdk::{Call, Error, Result, Workload};
use armnn_plugin_api::{Constant, DataType, NodeRef, Op};
use bytemuck::{cast_slice, cast_slice_mut};

use super::matrix::Matrix;
use crate::microkernel::convert::ConvertKernel;
use crate::ops::Context;
use crate::ops::quantize_rows::quantize_row;
use crate::parallel::{Scratch, ScratchSize};
use crate::plan::no_kernel;
use crate::simd::scalar::{clamp, map};
use crate::simd::{Simd, math, row_sums};

/// Keeps the divisor of a layer normalization above zero.
const EPSILON: f32 = 1e-8;

pub(crate) fn check_lstm(node: NodeRef<'_>) -> Result<()> {
    let &Op::Lstm {
        activation, hybrid, ..
    } = node.op()
    else {
        return Err(no_kernel(node));
    };
    let types = [INPUT, Gate::Forget.weights()].map(|port| node.input(port).data_type());
    if !matches!(
        (types, hybrid),
        ([DataType::F32, DataType::F32] | [DataType::I8, _], _)
            | (_, Hybrid::Symmetric | Hybrid::Asymmetric)
    ) || (hybrid != Hybrid::Off && types[0] != DataType::F32)
    {
        return Err(no_kernel(node));
    }
    if activation != LstmActivation::Tanh {
        return Err(Error::unsupported("the activation is not Tanh"));
    }
    if (CELL + 1..PORTS)
        .any(|port| node.optional_input(port).is_some() && node.constant(port).is_none())
    {
        return Err(Error::unsupported("the weights are not constant"));
    }
    Ok(())
}

/// Its step reads the node's first three inputs.
pub(crate) fn lstm<S: Simd>(
    simd: S,
    context: &Context<'_>,
    node: NodeRef<'_>,
) -> Result<Box<dyn Workload>> {
    let &Op::Lstm {
        time_major,
        cell_clip,
        projection_clip,
        hybrid,
        hidden_zero_point,
        ..
    } = node.op()
    else {
        return Err(no_kernel(node));
    };
    let shape = node.input(INPUT).shape;
    let (batch, steps) = if time_major {
        (shape[1], shape[0])
    } else {
        (shape[0], shape[1])
    };
    let matrix = |port: usize, rows| {
        node.constant(port)
            .map(|data| Matrix::new(context, node.input(port), data, rows))
            .transpose()
    };
    let reals = |port: usize| match node.constant(port).map(|data| (data, node.input(port))) {
        Some((data, info)) if info.data_type() == DataType::F32 => data.as_slice().to_vec(),
        Some((data, info)) if info.data_type() == DataType::I8 => {
            let (scale, _) = info.element.per_tensor().unwrap_or((1.0, 0));
            data.as_slice::<i8>()
                .iter()
                .map(|&weight| f32::from(weight) * scale)
                .collect()
        }
        _ => Vec::new(),
    };
    let vector = |port: Option<usize>| WeightVector {
        reals: port.map(reals).unwrap_or_default(),
        stored: port.and_then(|port| node.constant(port).cloned()),
    };
    let gate = |gate: Gate| -> Result<_> {
        let matrices = matrix(gate.weights(), batch * steps)?.zip(matrix(gate.recurrent(), batch)?);
        let [peephole, norm, bias] =
            [gate.peephole(), Some(gate.norm()), Some(gate.bias())].map(vector);
        Ok(matrices.map(|(input, recurrent)| GateWeights {
            input,
            recurrent,
            peephole,
            norm,
            bias,
        }))
    };
    let limit = |clip: f32| {
        if clip > 0.0 {
            [-clip, clip]
        } else {
            [f32::NEG_INFINITY, f32::INFINITY]
        }
    };
    let zero_point = |port: usize| node.input(port).element.zero_point() as i16;
    Ok(Box::new(Lstm {
        simd,
        convert: context.config.kernels.convert.clone(),
        gates: [
            gate(Gate::Input)?,
            gate(Gate::Forget)?,
            gate(Gate::Cell)?,
            gate(Gate::Output)?,
        ],
        projection: matrix(PROJECTION, 1)?,
        projection_bias: vector(Some(PROJECTION_BIAS)),
        batch,
        steps,
        input_size: shape[2],
        units: node.input(CELL).shape[1],
        hidden_size: node.input(HIDDEN).shape[1],
        time_major,
        cell_bounds: limit(cell_clip),
        projection_bounds: limit(projection_clip),
        hybrid,
        rule: LstmRule::new(node),
        input_zero: zero_point(INPUT),
        hidden_zero: zero_point(HIDDEN),
        unprojected_zero: hidden_zero_point as i16,
    }))
}

/// An optional vector of weights, for floats and for integers.
struct WeightVector {
    reals: Vec<f32>,
    stored: Option<Constant>,
}

impl WeightVector {
    fn stored<T: armnn_plugin_api::Element>(&self) -> &[T] {
        self.stored.as_ref().map_or(&[], Constant::as_slice)
    }
}

struct GateWeights {
    input: Matrix,
    recurrent: Matrix,
    peephole: WeightVector,
    norm: WeightVector,
    bias: WeightVector,
}

struct Lstm<S> {
    simd: S,
    convert: Arc<dyn ConvertKernel>,
    gates: [Option<GateWeights>; 4],
    projection: Option<Matrix>,
    projection_bias: WeightVector,
    batch: usize,
    steps: usize,
    input_size: usize,
    units: usize,
    hidden_size: usize,
    time_major: bool,
    cell_bounds: [f32; 2],
    projection_bounds: [f32; 2],
    hybrid: Hybrid,
    rule: Option<LstmRule>,
    /// The zero points of integers.
    input_zero: i16,
    hidden_zero: i16,
    unprojected_zero: i16,
}

/// Rows that a matrix is to multiply: floats, or centred integers with a scale for each row if they
/// stand for floats.
struct Operand<'a> {
    bytes: &'a [u8],
    rows: usize,
    scales: &'a [f32],
}

/// Scratch to make an [`Operand`] in.
struct OperandScratch<'a> {
    words: &'a mut [i16],
    scales: &'a mut [f32],
}

/// In 32-bit values.
struct ScratchLengths {
    /// For each gate, at every step.
    input_sums: usize,
    /// For each gate, at one step.
    step_sums: usize,
    projection_sums: usize,
    words: usize,
    scales: usize,
    spare: usize,
}

impl<S: Simd> Lstm<S> {
    fn scratch_lengths(&self) -> ScratchLengths {
        let rows = self.batch * self.steps;
        let widest = self.units.max(self.hidden_size);
        ScratchLengths {
            input_sums: 4 * rows * Matrix::pitch(widest),
            step_sums: 4 * self.batch * Matrix::pitch(self.units),
            projection_sums: Matrix::pitch(self.hidden_size),
            words: (rows * self.input_size).max(self.batch * widest) + Matrix::SLACK,
            scales: rows.max(1),
            spare: 4 * self.units,
        }
    }

    fn operand<'a>(
        &self,
        values: &'a [u8],
        rows: usize,
        zero_point: i16,
        operand_scratch: &'a mut OperandScratch<'_>,
    ) -> Operand<'a> {
        let scales =
            &mut operand_scratch.scales[..if self.hybrid == Hybrid::Off { 0 } else { rows }];
        if self.rule.is_some() {
            self.convert.widen(
                values,
                true,
                zero_point,
                &mut operand_scratch.words[..values.len()],
            );
        } else if self.hybrid == Hybrid::Off {
            return Operand {
                bytes: values,
                rows,
                scales,
            };
        }
        let depth = values.len() / 4 / rows;
        for (row, scale) in scales.iter_mut().enumerate() {
            let range = row * depth..(row + 1) * depth;
            *scale = quantize_row(
                self.simd,
                self.hybrid,
                &cast_slice(values)[range.clone()],
                &mut operand_scratch.words[range],
            );
        }
        Operand {
            bytes: cast_slice(operand_scratch.words),
            rows,
            scales,
        }
    }

    fn float_step(
        &self,
        from_input: [&[u32]; 4],
        sums: [&mut [u32]; 4],
        cell: &mut [f32],
        unprojected: &mut [f32],
    ) {
        let mut gates = sums.map(|sums| &mut cast_slice_mut::<u32, f32>(sums)[..cell.len()]);
        self.simd.vectorize(
            #[inline(always)]
            || {
                for gate in Gate::ALL {
                    let [input_gate, forget_gate, candidate, _] = &gates;
                    if gate == Gate::Output {
                        let coupled = self.gates[Gate::Input as usize].is_none();
                        for (cell, ((&input_gate, &forget_gate), &new)) in cell
                            .iter_mut()
                            .zip(input_gate.iter().zip(&**forget_gate).zip(&**candidate))
                        {
                            *cell = clamp(
                                forget_gate * *cell
                                    + new
                                        * if coupled {
                                            1.0 - forget_gate
                                        } else {
                                            input_gate
                                        },
                                self.cell_bounds,
                            );
                        }
                    }
                    let (Some(weights), values) =
                        (&self.gates[gate as usize], &mut *gates[gate as usize])
                    else {
                        continue;
                    };
                    update(
                        values,
                        cast_slice(from_input[gate as usize]),
                        |value, term: f32| value + term,
                    );
                    for ((value, weight), cell) in
                        values.iter_mut().zip(&weights.peephole.reals).zip(&*cell)
                    {
                        *value += weight * cell;
                    }
                    if !weights.norm.reals.is_empty() {
                        row_sums::normalize(self.simd, values, EPSILON);
                        update(values, &weights.norm.reals, |value, weight| value * weight);
                    }
                    update(values, &weights.bias.reals, |value, bias| value + bias);
                    if gate == Gate::Cell {
                        map(values, math::tanh)
                    } else {
                        map(values, math::sigmoid)
                    }
                }
                for ((unprojected, &gate), &cell) in unprojected
                    .iter_mut()
                    .zip(&*gates[Gate::Output as usize])
                    .zip(&*cell)
                {
                    *unprojected = gate * math::tanh(cell);
                }
            },
        );
    }

    fn gate_inputs<'a>(
        &'a self,
        gate: usize,
        from_input: &'a [u32],
        from_hidden: &'a [u32],
    ) -> GateInputs<'a> {
        self.gates[gate]
            .as_ref()
            .map_or_else(GateInputs::default, |weights| GateInputs {
                from_input: cast_slice(&from_input[..self.units]),
                from_hidden: cast_slice(&from_hidden[..self.units]),
                peephole: weights.peephole.stored(),
                norm: weights.norm.stored(),
                bias: weights.bias.stored(),
            })
    }

    /// Makes the next hidden state of `unprojected`.
    fn project(
        &self,
        unprojected: &[u8],
        hidden: &mut [u8],
        sums: &mut [u32],
        operand_scratch: &mut OperandScratch<'_>,
    ) {
        let Some(matrix) = &self.projection else {
            return hidden.copy_from_slice(unprojected);
        };
        multiply(
            matrix,
            &self.operand(unprojected, 1, self.unprojected_zero, operand_scratch),
            sums,
        );
        if let Some(rule) = &self.rule {
            let bias = self
                .projection_bias
                .stored::<i32>()
                .iter()
                .chain(std::iter::repeat(&0));
            for ((to, &sum), &bias) in hidden.iter_mut().zip(&*sums).zip(bias) {
                *to = rule.project((sum as i32).wrapping_add(bias)) as u8;
            }
            return;
        }
        update(
            cast_slice_mut(sums),
            &self.projection_bias.reals,
            |sum, bias| sum + bias,
        );
        update(cast_slice_mut(hidden), cast_slice(sums), |_, sum| {
            clamp(sum, self.projection_bounds)
        });
    }
}

impl<S: Simd> Workload for Lstm<S> {
    fn scratch_bytes(&self) -> usize {
        let ScratchLengths {
            input_sums,
            step_sums,
            projection_sums,
            words,
            scales,
            spare,
        } = self.scratch_lengths();
        [input_sums, step_sums, projection_sums, words, scales, spare]
            .into_iter()
            .fold(ScratchSize::default(), ScratchSize::with::<u32>)
            .for_threads(1)
    }

    fn run(&self, mut call: Call<'_>) -> Result<()> {
        let Self {
            batch,
            steps,
            units,
            ..
        } = *self;
        let [output, hiddens, cells] = call.outputs.split();
        let mut scratch = Scratch::new(call.scratch);
        let lengths = self.scratch_lengths();
        let from_inputs = scratch.take::<u32>(lengths.input_sums);
        let sums = scratch.take::<u32>(lengths.step_sums);
        let projection_sums = scratch.take::<u32>(lengths.projection_sums);
        let operand_scratch = &mut OperandScratch {
            words: scratch.take(2 * lengths.words),
            scales: scratch.take(lengths.scales),
        };
        let spare = scratch.take::<u32>(lengths.spare);
        hiddens.copy_from_slice(call.inputs.bytes(HIDDEN));
        cells.copy_from_slice(call.inputs.bytes(CELL));
        if steps == 0 {
            return Ok(());
        }
        let per_gate = from_inputs.len() / 4;
        let per_step = sums.len() / 4;
        let inputs = self.operand(
            call.inputs.bytes(INPUT),
            batch * steps,
            self.input_zero,
            operand_scratch,
        );
        for (weights, sums) in self.gates.iter().zip(from_inputs.chunks_mut(per_gate)) {
            weights
                .iter()
                .for_each(|weights| multiply(&weights.input, &inputs, sums));
        }

        let hidden_bytes = hiddens.len() / batch;
        let cell_bytes = cells.len() / batch;
        let (unprojected, spare) = spare.split_at_mut(units);
        let pitch = Matrix::pitch(units);
        for step in 0..steps {
            let state = self.operand(hiddens, batch, self.hidden_zero, operand_scratch);
            for (weights, sums) in self.gates.iter().zip(sums.chunks_mut(per_step)) {
                weights
                    .iter()
                    .for_each(|weights| multiply(&weights.recurrent, &state, sums));
            }
            let items = hiddens
                .chunks_mut(hidden_bytes)
                .zip(cells.chunks_mut(cell_bytes));
            for (item, (hidden, cell)) in items.enumerate() {
                let row = if self.time_major {
                    step * batch + item
                } else {
                    item * steps + step
                };
                let mut parts = sums
                    .chunks_mut(per_step)
                    .map(|all| &mut all[item * pitch..]);
                let gates: [_; 4] = std::array::from_fn(|_| parts.next().unwrap_or_default());
                let from_input =
                    [0, 1, 2, 3].map(|gate| &from_inputs[gate * per_gate + row * pitch..]);
                let unprojected = if let Some(rule) = &self.rule {
                    let gates = [0, 1, 2, 3]
                        .map(|gate| self.gate_inputs(gate, from_input[gate], gates[gate]));
                    rule.step(
                        &gates,
                        cast_slice_mut(cell),
                        &mut cast_slice_mut(unprojected)[..units],
                        cast_slice_mut(spare),
                    );
                    &cast_slice(unprojected)[..units]
                } else {
                    self.float_step(
                        from_input,
                        gates,
                        cast_slice_mut(cell),
                        cast_slice_mut(unprojected),
                    );
                    cast_slice(unprojected)
                };
                self.project(unprojected, hidden, projection_sums, operand_scratch);
                output[row * hidden_bytes..][..hidden_bytes].copy_from_slice(hidden);
            }
        }
        Ok(())
    }
}

fn multiply(matrix: &Matrix, operand: &Operand<'_>, sums: &mut [u32]) {
    matrix.multiply(operand.bytes, operand.rows, operand.scales, sums);
}

#[inline(always)]
fn update<T: Copy>(values: &mut [f32], others: &[T], function: impl Fn(f32, T) -> f32) {
    for (value, &other) in values.iter_mut().zip(others) {
        *value = function(*value, other);
    }
}
