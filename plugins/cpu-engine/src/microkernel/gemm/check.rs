//! Checks a GEMM microkernel against a scalar loop, for every width of panel and every tail of
//! rows.

use bytemuck::{cast_slice, cast_slice_mut};

use super::{Epilogue, GEMV_PANEL_VECTORS, Gemm, Lhs, Operands, Prefetch, Residual, Rhs};
use crate::microkernel::check::{
    Elements, GUARD, bits, floats, numbers, requantization, requantized,
};
use crate::microkernel::requantize::RequantizeKernel;
use crate::parallel::{OffsetTable, OutputTile};

#[derive(Clone, Copy, Debug)]
struct Case {
    rows: usize,
    columns: usize,
    runs: usize,
    run_len: usize,
    /// Floats get a residual and a clamp, and integers a requantization.
    has_epilogue: bool,
}

pub(crate) fn gemm(gemm: &Gemm, requantize: &dyn RequantizeKernel) {
    let layout = gemm.layout();
    let mut widths: Vec<_> = (1..=layout.panel_vectors * layout.lanes).collect();
    if gemm.has_gemv_panels() {
        widths.extend([GEMV_PANEL_VECTORS * layout.lanes; 4]);
    }
    // Three runs of nine are the usual first layer, and 160 is enough for the saturating GEMM's
    // blocks.
    const SHAPES: [(usize, usize); 5] = [(1, 1), (3, 9), (1, 37), (2, 16), (1, 160)];
    // A longer run than this is several of the widening GEMM's K-blocks.
    const LONG_RUN: usize = 520;
    if layout.widened_from.is_some() {
        for (rows, spare_columns) in [(1, 0), (1, 1), (2, 0), (7, 1)] {
            Case {
                rows,
                columns: layout.panel_vectors * layout.lanes - spare_columns,
                runs: 2,
                run_len: LONG_RUN + 1,
                has_epilogue: rows == 7,
            }
            .check(gemm, requantize);
        }
    }
    if gemm.can_resume() {
        order_of_floats(gemm);
    }
    for (turn, columns) in widths.into_iter().enumerate() {
        for (index, rows) in [1, 2, 3, 5, 6, 7, 11, 13, 19, 33].into_iter().enumerate() {
            let (runs, run_len) = SHAPES[(turn + index) % SHAPES.len()];
            let run_len = run_len.next_multiple_of(layout.step);
            Case {
                rows,
                columns,
                runs,
                run_len,
                has_epilogue: (turn / 2 + index) % 2 == 0,
            }
            .check(gemm, requantize);
        }
    }
}

/// With floats that round, each sum must have the bits of fused multiply-adds in the order of K.
/// K-blocks and rescheduled loops rely on that.
fn order_of_floats(gemm: &Gemm) {
    const ROWS: usize = 11;
    let sevenths = |count: usize, salt: usize| -> Vec<f32> {
        let whole = numbers(count, -999, 999, salt);
        whole.into_iter().map(|x| x as f32 / 7.0).collect()
    };
    let layout = gemm.layout();
    for (vectors, k) in (1..=layout.panel_vectors).flat_map(|own| (1..=11).map(move |k| (own, k))) {
        let columns = vectors * layout.lanes;
        let inputs = sevenths(ROWS * k, 1);
        let weights = sevenths(k * columns, 2);
        let bias = sevenths(columns, 3);
        let rows = OffsetTable::new(k, 0..ROWS);
        let operands = Operands {
            lhs: Lhs::dense(cast_slice(&inputs), rows.all(), k),
            rhs: Rhs {
                weights: cast_slice(&weights),
                columns,
                bias: Some(cast_slice(&bias)),
            },
            epilogue: Epilogue::NONE,
            prefetch: Prefetch::NONE,
        };
        let mut output = vec![0u32; ROWS * columns];
        let output_rows = OffsetTable::new(columns, 0..ROWS);
        let mut tile = OutputTile::new(&mut output, columns);
        gemm.multiply(operands, &mut tile, output_rows.all());
        for (index, &actual) in output.iter().enumerate() {
            let row = &inputs[index / columns * k..][..k];
            let filter = weights[index % columns..].iter().step_by(columns);
            let expected = (row.iter().zip(filter))
                .fold(bias[index % columns], |sum, (x, &w)| x.mul_add(w, sum));
            assert_eq!(actual, expected.to_bits(), "{layout:?}, K {k}, at {index}");
        }
    }
}

impl Case {
    fn check(self, gemm: &Gemm, requantize: &dyn RequantizeKernel) {
        let Self {
            rows,
            columns,
            runs,
            run_len,
            has_epilogue,
        } = self;
        let layout = gemm.layout();
        let k = runs * run_len;
        let is_float = layout.is_float();

        // Rows overlap, as windows do, and runs have gaps between them.
        let row_offsets = OffsetTable::new(3, 0..rows);
        let run_offsets = OffsetTable::new(run_len + 2, 0..runs);
        let (min, max) = match (layout.input_size, layout.unsigned_input) {
            (4, _) => (-3, 3),
            (_, true) => (0, 255),
            _ => (-128, 127),
        };
        let mut inputs = numbers(
            row_offsets.all().bound() + run_offsets.all().bound() + run_len,
            min,
            max,
            rows,
        );
        if !is_float && rows % 2 == 1 {
            // Mostly small inputs, as the saturating GEMM hopes for.
            inputs
                .iter_mut()
                .enumerate()
                .filter(|(index, _)| index % 23 != 0)
                .for_each(|(_, input)| *input /= 32);
        }
        let max_weight = if is_float { 3 } else { 127 };
        let weights = numbers(columns * k, -max_weight, max_weight, columns);
        let width = columns.next_multiple_of(layout.lanes);
        let bias = numbers(width, -50, 50, 1);
        let sum = |row: usize, column: usize| {
            let input = |at: usize| inputs[3 * row + at / run_len * (run_len + 2) + at % run_len];
            bias[column]
                + (0..k)
                    .map(|at| input(at) * weights[column * k + at])
                    .sum::<i32>()
        };

        let packed = self.pack(gemm, &weights);
        let gemm = gemm.for_weights(&[packed.bytes()], packed.bytes().len() / width);
        let elements = Elements::new(&inputs, layout.input_size);
        let mut scratch = vec![0u32; gemm.packed_lhs_bytes(rows, k).div_ceil(4)];
        let lhs = Lhs {
            bytes: elements.bytes(),
            rows: row_offsets.all(),
            runs: run_offsets.all(),
            run_len,
        };
        let lhs = gemm.pack_lhs(lhs, cast_slice_mut(&mut scratch));

        // Raw integer sums are stored in whole vectors.
        let written = if is_float || has_epilogue {
            columns
        } else {
            columns.next_multiple_of(layout.vector_lanes)
        };
        let pitch = written + 1;
        let size = if has_epilogue && !is_float { 1 } else { 4 };
        let residual = numbers(rows * pitch, -9, 9, 2);
        let scales = requantization(requantize, 0..width.next_multiple_of(layout.vector_lanes));
        let residual_floats = floats(&residual);
        let epilogue = Epilogue {
            residual: Residual::Tensor(&residual_floats),
            clamp: [-60.0, 70.0],
            requantization: Some(&scales),
        };
        let bias_bits: Vec<_> = bias.iter().map(|&bias| bits(bias, is_float)).collect();
        let operands = Operands {
            lhs,
            rhs: Rhs {
                weights: packed.bytes(),
                columns,
                bias: Some(&bias_bits),
            },
            epilogue: if has_epilogue {
                epilogue
            } else {
                Epilogue::NONE
            },
            prefetch: if rows > 6 {
                Prefetch::input(packed.bytes())
            } else {
                Prefetch::NONE
            },
        };
        let mut output = vec![u32::from_ne_bytes([GUARD; 4]); rows * pitch];
        let mut tile = OutputTile::of_bytes(cast_slice_mut(&mut output), size, pitch);
        gemm.multiply(
            operands,
            &mut tile.columns(0..written),
            OffsetTable::new(pitch, 0..rows).all(),
        );

        for (index, actual) in cast_slice::<u32, u8>(&output)
            .chunks(size)
            .take(rows * pitch)
            .enumerate()
        {
            let row = index / pitch;
            let column = index % pitch;
            let expected = match (is_float, has_epilogue) {
                _ if column == written => [GUARD; 4],
                _ if column >= columns => continue,
                (true, true) => {
                    bits((sum(row, column) + residual[index]).clamp(-60, 70), true).to_ne_bytes()
                }
                (false, true) => [requantized(sum(row, column), column); 4],
                (_, false) => bits(sum(row, column), is_float).to_ne_bytes(),
            };
            assert_eq!(
                actual,
                &expected[..size],
                "{layout:?}, {self:?}, at {row}, {column}"
            );
        }
    }

    /// Lays out `[columns, k]` as the layout describes: by stream, run, group, filter, and place in
    /// the group.
    fn pack(self, gemm: &Gemm, weights: &[i32]) -> Elements {
        let Self {
            columns,
            runs,
            run_len,
            ..
        } = self;
        let layout = gemm.layout();
        let width = columns.next_multiple_of(layout.lanes);
        let is_cut = layout.is_multi_stream && width == GEMV_PANEL_VECTORS * layout.lanes;
        let stream_width = if is_cut { layout.stream_width() } else { width };
        let mut packed = Vec::new();
        for (first_filter, run) in (0..width)
            .step_by(stream_width)
            .flat_map(|first| (0..runs).map(move |run| (first, run)))
        {
            for first in (0..run_len).step_by(layout.group) {
                for filter in first_filter..first_filter + stream_width {
                    let weight = |at: usize| match filter < columns && at < run_len {
                        true => {
                            weights[(filter * runs + run) * run_len + at]
                                + i32::from(layout.weight_offset)
                        }
                        false => 0,
                    };
                    packed.extend((first..first + layout.group).map(weight));
                }
            }
        }
        if let Some(half) = layout.widened_from {
            (packed.iter_mut()).for_each(|weight| *weight = half.nearest(*weight as f32).into());
        }
        Elements::new(&packed, layout.weight_size)
    }
}
