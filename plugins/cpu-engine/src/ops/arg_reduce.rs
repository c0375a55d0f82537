//! The place of the first extreme value along an axis.

use std::hint::select_unpredictable;
use std::sync::Arc;

use armnn_plugin_api::ops::Extreme;
use armnn_plugin_api::sdk::Call;
use armnn_plugin_api::{DataType, Element, NodeRef};
use bytemuck::{cast_slice, cast_slice_mut};

use super::Kernel;
use super::elementwise::with_type;
use super::target::{Baseline, Target};
use crate::config::Config;
use crate::microkernel::convert::ConvertKernel;
use crate::microkernel::transpose::Pitched;
use crate::parallel::for_each_piece;
use crate::simd::Simd;

/// The values of a row that are compared at once.
const LANES: usize = 16;
/// The outputs that are found at once.
const BLOCK: usize = 256;
/// In a shorter row, joining the lanes would take most of the time.
const LONG_ROW: usize = 64;
/// Short rows of 32-bit values are transposed into columns, so many at a time.
const TRANSPOSED_ROWS: usize = 64;

/// An input seen as `[outer, size, inner]`, of which the middle axis is searched.
#[derive(Clone, Copy)]
struct Search {
    size: usize,
    inner: usize,
    is_i64: bool,
}

pub(crate) fn arg_reduce<S: Simd>(
    simd: S,
    config: &Config,
    node: NodeRef<'_>,
    function: Extreme,
    axis: usize,
) -> Option<Kernel> {
    let [_, size, inner] = node.input(0).shape.around(axis);
    u32::try_from(size).ok()?;
    let is_i64 = node.output(0).data_type() == DataType::I64;
    let data_type = match node.input(0).data_type() {
        DataType::Bool => DataType::U8,
        other => other,
    };
    let is_max = match function {
        Extreme::Max => true,
        Extreme::Min => false,
        _ => return None,
    };
    if data_type.size() == 1 && inner == 1 && (16..=256).contains(&size) {
        let sign = if data_type == DataType::I8 { 0x80 } else { 0 };
        return Some(least_key(
            simd,
            size,
            is_i64,
            if is_max { !sign } else { sign },
        ));
    }
    let search = Search {
        size,
        inner,
        is_i64,
    };
    let convert = config.kernels.convert.clone();
    macro_rules! on {
        ($target:expr, $types:tt) => {
            with_type!(data_type, T in $types => Some(match is_max {
                true => search.kernel($target, convert.clone(), |a: T, b| a > b),
                false => search.kernel($target, convert.clone(), |a: T, b| a < b),
            }))
        };
    }
    on!(simd, [f32, i8, u8, i32, i64]).or_else(|| on!(Baseline, [i16, f64]))
}

/// For short rows of bytes, as a segmentation has. A key is a byte, flipped so that the best is
/// least, above its place.
fn least_key<S: Simd>(simd: S, size: usize, is_i64: bool, flip: u8) -> Kernel {
    let width = if is_i64 { 8 } else { 4 };
    Box::new(move |mut call: Call<'_>| {
        let input = call.inputs.bytes(0);
        for_each_piece(
            call.threads,
            call.outputs.bytes(0),
            width,
            2,
            &|start, piece| {
                simd.vectorize(
                    #[inline(always)]
                    move || {
                        for (to, row) in piece
                            .chunks_exact_mut(width)
                            .zip(input[start / width * size..].chunks_exact(size))
                        {
                            let mut least = u16::MAX;
                            for first in
                                (0..size.div_ceil(16)).map(|block| (16 * block).min(size - 16))
                            {
                                let keys = row[first..][..16]
                                    .iter()
                                    .zip(0..16u16)
                                    .map(|(&x, lane)| u16::from(x ^ flip) << 8 | lane);
                                least = least.min(keys.fold(u16::MAX, u16::min) + first as u16);
                            }
                            super::movement::copy_bytes(&u64::from(least as u8).to_le_bytes(), to);
                        }
                    },
                );
            },
        );
        Ok(())
    })
}

impl Search {
    fn kernel<T: Element>(
        self,
        target: impl Target,
        convert: Arc<dyn ConvertKernel>,
        better: impl Fn(T, T) -> bool + Copy + Send + Sync + 'static,
    ) -> Kernel {
        let Self {
            size,
            inner,
            is_i64,
        } = self;
        let width = if is_i64 { 8 } else { 4 };
        Box::new(move |mut call: Call<'_>| {
            let input = call.inputs.get::<T>(0);
            let fill = |start: usize, mut piece: &mut [u8]| {
                let mut first = start / width;
                let mut places = [0; BLOCK];
                while !piece.is_empty() {
                    let transposes = inner == 1
                        && size < LONG_ROW
                        && size_of::<T>() == 4
                        && piece.len() >= LANES * width;
                    let most = match inner {
                        1 if transposes => TRANSPOSED_ROWS,
                        1 => BLOCK,
                        _ => BLOCK.min(inner - first % inner),
                    };
                    let places = &mut places[..most.min(piece.len() / width)];
                    let mut values = &input[first / inner * size * inner + first % inner..];
                    let mut pitch = inner;
                    let mut columns;
                    if transposes {
                        columns = [T::zeroed(); LONG_ROW * TRANSPOSED_ROWS];
                        convert.transpose(
                            Pitched {
                                values: cast_slice(values),
                                pitch: size,
                            },
                            Pitched {
                                values: cast_slice_mut(&mut columns),
                                pitch: TRANSPOSED_ROWS,
                            },
                            places.len(),
                            size,
                        );
                        (values, pitch) = (&columns, TRANSPOSED_ROWS);
                    }
                    target.run(
                        #[inline(always)]
                        || {
                            if pitch > 1 {
                                return Self {
                                    inner: pitch,
                                    ..self
                                }
                                .in_columns(values, better, places);
                            }
                            for (place, row) in places.iter_mut().zip(values.chunks_exact(size)) {
                                *place = in_row(row, better) as u32;
                            }
                        },
                    );
                    let output;
                    (output, piece) = piece.split_at_mut(places.len() * width);
                    if is_i64 {
                        let pairs = cast_slice_mut::<u8, u64>(output).iter_mut().zip(&*places);
                        pairs.for_each(|(to, &place)| *to = place.into());
                    } else {
                        cast_slice_mut(output).copy_from_slice(places);
                    }
                    first += places.len();
                }
            };
            let cost = size.div_ceil(4 * width);
            for_each_piece(
                call.threads,
                call.outputs.bytes(0),
                LANES * width,
                cost,
                &fill,
            );
            Ok(())
        })
    }

    /// With a lane for each of some neighbouring columns.
    #[inline(always)]
    fn in_columns<T: Element>(
        self,
        values: &[T],
        better: impl Fn(T, T) -> bool,
        places: &mut [u32],
    ) {
        let best = &mut [T::zeroed(); BLOCK][..places.len()];
        best.copy_from_slice(&values[..places.len()]);
        places.fill(0);
        for cell in 1..self.size {
            let leaders = best.iter_mut().zip(places.iter_mut());
            for ((best, place), &value) in leaders.zip(&values[cell * self.inner..]) {
                let wins = better(value, *best);
                *place = (*place).max(cell as u32 * u32::from(wins));
                *best = select_unpredictable(wins, value, *best);
            }
        }
    }
}

/// Finds the best value, and then its first place. A NaN wins only if it comes first.
#[inline(always)]
fn in_row<T: Element>(row: &[T], better: impl Fn(T, T) -> bool) -> usize {
    let choose = |best: T, value: T| if better(value, best) { value } else { best };
    let Some(last) = row.last_chunk::<LANES>().filter(|_| row.len() >= LONG_ROW) else {
        let (mut place, mut best) = (0, row[0]);
        for (cell, &value) in row.iter().enumerate().skip(1) {
            place = select_unpredictable(better(value, best), cell, place);
            best = choose(best, value);
        }
        return place;
    };
    // The last block overlaps the one before.
    let blocks = row.as_chunks::<LANES>().0;
    let mut best = [row[0]; LANES];
    for lane in 0..LANES {
        best[lane] = choose(best[lane], last[lane]);
    }
    for block in blocks {
        for lane in 0..LANES {
            best[lane] = choose(best[lane], block[lane]);
        }
    }
    for half in [8, 4, 2, 1] {
        for lane in 0..half {
            best[lane] = choose(best[lane], best[lane + half]);
        }
    }
    let first_match = |block: &[T; LANES], start: usize| {
        let mut least = u32::MAX;
        for (lane, &value) in (0..).zip(block) {
            least = least.min(if value == best[0] {
                start as u32 + lane
            } else {
                u32::MAX
            });
        }
        least
    };
    let mut place = first_match(last, row.len() - LANES);
    for (number, block) in blocks.iter().enumerate() {
        let own = first_match(block, number * LANES);
        place = place.min(own);
        if place as usize <= (number + 1) * LANES {
            break;
        }
    }
    if place == u32::MAX { 0 } else { place as usize }
}
