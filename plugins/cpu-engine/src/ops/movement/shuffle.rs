//! Gathers 32-bit elements by permuting vectors, where known indices lie near their neighbours, as
//! those of a resize do.

use armnn_plugin_api::sdk::Call;
use armnn_plugin_api::{DataType, NodeRef};
use bytemuck::{Zeroable, cast_slice, cast_slice_mut};

use super::indices::cell;
use crate::ops::Kernel;
use crate::parallel::for_each_piece;
use crate::simd::{Simd, slices};

/// How one vector of results is picked from some successive vectors of a row.
#[derive(Clone, Copy)]
pub(crate) struct Shuffle<S: Simd> {
    /// For each lane, its element's distance from `first`.
    lanes: S::Vector,
    first: usize,
    vectors: usize,
}

impl<S: Simd> Shuffle<S> {
    /// One for each vector of cells. `None` if taking them one by one would be quicker.
    pub(crate) fn plan(cells: &[usize]) -> Option<Vec<Self>> {
        let shuffle = |cells: &[usize]| {
            let first = *cells.iter().min()?;
            let mut lanes = [S::Vector::zeroed()];
            for (lane, cell) in cast_slice_mut::<_, i32>(&mut lanes).iter_mut().zip(cells) {
                *lane = (cell - first).try_into().ok()?;
            }
            let vectors = (cells.iter().max()? - first) / S::LANES + 1;
            Some(Self {
                lanes: lanes[0],
                first,
                vectors,
            })
        };
        let plan: Vec<_> = cells.chunks(S::LANES).map(shuffle).collect::<Option<_>>()?;
        let loads: usize = plan.iter().map(|own| own.vectors).sum();
        (2 * loads <= cells.len()).then_some(plan)
    }

    #[inline(always)]
    pub(crate) fn pick(&self, simd: S, row: &[f32]) -> S::Vector {
        let mut lanes = self.lanes;
        let mut picked = simd.permute(slices::load(simd, &row[self.first..]), lanes);
        for vector in 1..self.vectors {
            lanes = simd.sub_i32(lanes, simd.splat(S::LANES as u32));
            let values = slices::load(simd, &row[self.first + vector * S::LANES..]);
            picked = simd.select_negative(lanes, picked, simd.permute(values, lanes));
        }
        picked
    }
}

/// A Gather without batch dimensions, if it suits.
pub(crate) fn gather_by_shuffles<S: Simd>(
    simd: S,
    node: NodeRef<'_>,
    axis: usize,
) -> Option<Kernel> {
    let (input, indices) = (node.input(0), node.input(1));
    let ([_, size, 1], 4) = (input.shape.around(axis), input.data_type().size()) else {
        return None;
    };
    let count = indices.shape.element_count();
    let bytes = node.constant(1).filter(|_| count >= S::LANES)?.bytes();
    let is_i64 = indices.data_type() == DataType::I64;
    let cells = (0..count).map(|position| cell(bytes, is_i64, position, size).ok());
    let plan = Shuffle::<S>::plan(&cells.collect::<Option<Vec<_>>>()?)?;
    Some(Box::new(move |mut call: Call<'_>| {
        let input = cast_slice::<u8, f32>(call.inputs.bytes(0));
        let gather_rows = |start: usize, piece: &mut [f32]| {
            let rows = input[start / count * size..].chunks_exact(size);
            simd.vectorize(
                #[inline(always)]
                || {
                    for (output, row) in piece.chunks_exact_mut(count).zip(rows) {
                        for (output, shuffle) in output.chunks_mut(S::LANES).zip(&plan) {
                            slices::store(simd, output, shuffle.pick(simd, row));
                        }
                    }
                },
            );
        };
        let output = cast_slice_mut(call.outputs.bytes(0));
        for_each_piece(call.threads, output, count, 1, &gather_rows);
        Ok(())
    }))
}
