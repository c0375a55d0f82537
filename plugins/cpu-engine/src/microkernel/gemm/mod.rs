//! GEMM microkernels, and [`Gemm`], the checked entry point to all of them.
//!
//! One call multiplies any number of rows by one packed panel of weights. A row is a list of *runs*
//! of equal length, at the same offsets in every row. So a convolution needs no im2col: a row is an
//! output pixel, and a run is one row of its window.
//!
//! | Microkernel | For |
//! |---|---|
//! | [`dense`] | The usual case: tiles of 6 rows, with a lane for each filter |
//! | [`paired_lanes`] | So few filters that wide vectors would be part empty |
//! | [`along_k`] | Up to four filters of floats |
//! | [`multi_stream`] | One row, by weights that come from memory |
//! | [`widening`] | Weights that stay f16 or bf16 |
//! | [`saturating`] | int8 on x86 without VNNI |
//! | [`rescheduled`] | Dense tiles on cores that need a K loop of their own |

mod along_k;
pub(super) mod check;
mod dense;
mod kernel;
mod multi_stream;
mod paired_lanes;
mod prefetch;
mod prepared;
mod rescheduled;
mod saturating;
mod store;
mod widening;

use std::ptr::null;
use std::sync::Arc;

pub(crate) use along_k::{ALONG_K_MAX_FILTERS, AlongK};
pub use kernel::{
    EpilogueArgs, GemmArgs, GemmKernel, GemmLayout, LhsArgs, PackedLhsKernel, RequantizationArgs,
};
pub(crate) use multi_stream::MultiStream;
use multi_stream::STREAM_VECTORS;
pub(crate) use paired_lanes::PairedLanes;
pub use prefetch::Prefetch;
pub(crate) use prepared::{GemvPanel, PreparedGemv};
pub(crate) use saturating::{Centred, SATURATING_MAX_K, Saturating};
pub(crate) use widening::Widening;

use super::requantize::Requantization;
use crate::parallel::{Offsets, OutputTile};
use crate::simd::mode;

/// The rows of a full tile, which BLIS calls MR.
pub(crate) const TILE_ROWS: usize = 6;
/// The vectors of a panel for a single row, which needs that many independent sums to keep the
/// multipliers busy.
pub(crate) const GEMV_PANEL_VECTORS: usize = 8;
/// A bias of zeros for the widest panel.
pub(crate) static ZERO_BIAS: [u32; 16 * GEMV_PANEL_VECTORS] = [0; 16 * GEMV_PANEL_VECTORS];

/// The left-hand matrix: rows of inputs, in the microkernel's type. Offsets count inputs.
#[derive(Clone, Copy)]
pub(crate) struct Lhs<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) rows: Offsets<'a>,
    /// Where each run starts in its row.
    pub(crate) runs: Offsets<'a>,
    pub(crate) run_len: usize,
}

impl<'a> Lhs<'a> {
    /// Rows that are each one run of `k` inputs.
    pub(crate) fn dense(bytes: &'a [u8], rows: Offsets<'a>, k: usize) -> Self {
        Self {
            bytes,
            rows,
            runs: Offsets::first_row(1),
            run_len: k,
        }
    }
}

/// The right-hand matrix: one packed panel.
#[derive(Clone, Copy)]
pub(crate) struct Rhs<'a> {
    pub(crate) weights: &'a [u8],
    /// The filters of the panel, without its padding.
    pub(crate) columns: usize,
    /// What each filter's sums start from, padded as the panel is. With `None`, float sums go on
    /// from what the output holds.
    pub(crate) bias: Option<&'a [u32]>,
}

/// What is added to float sums before they are clamped.
#[derive(Clone, Copy)]
pub(crate) enum Residual<'a> {
    None,
    /// Laid out as the output tile is.
    Tensor(&'a [f32]),
    /// What the output holds.
    Output,
}

/// What happens to a tile of sums while it is still in registers.
#[derive(Clone, Copy)]
pub(crate) struct Epilogue<'a> {
    pub(crate) residual: Residual<'a>,
    /// The least and the greatest float.
    pub(crate) clamp: [f32; 2],
    /// Turns integer sums into bytes. Without it they are stored as they are, in whole vectors.
    pub(crate) requantization: Option<&'a Requantization>,
}

impl Epilogue<'_> {
    pub(crate) const NONE: Self = Self::clamp([f32::NEG_INFINITY, f32::INFINITY]);

    pub(crate) const fn clamp(clamp: [f32; 2]) -> Self {
        Self {
            residual: Residual::None,
            clamp,
            requantization: None,
        }
    }
}

/// All that one call reads.
#[derive(Clone, Copy)]
pub(crate) struct Operands<'a> {
    pub(crate) lhs: Lhs<'a>,
    pub(crate) rhs: Rhs<'a>,
    pub(crate) epilogue: Epilogue<'a>,
    pub(crate) prefetch: Prefetch,
}

/// A GEMM microkernel behind a safe interface.
#[derive(Clone)]
pub(crate) struct Gemm {
    kernel: Arc<dyn GemmKernel>,
    /// The same microkernel, if it needs its rows packed.
    lhs_packer: Option<Arc<dyn PackedLhsKernel>>,
    layout: GemmLayout,
}

/// `value` rounded up to a power of two, without the division that `next_multiple_of` would need.
#[inline(always)]
fn round_up(value: usize, power_of_two: usize) -> usize {
    value.saturating_add(power_of_two - 1) & !(power_of_two - 1)
}

impl Gemm {
    pub(crate) fn new(kernel: impl GemmKernel + 'static) -> Self {
        Self::from_parts(Arc::new(kernel), None)
    }

    pub(crate) fn with_packed_lhs(kernel: impl PackedLhsKernel + 'static) -> Self {
        let kernel = Arc::new(kernel);
        Self::from_parts(kernel.clone(), Some(kernel))
    }

    fn from_parts(
        kernel: Arc<dyn GemmKernel>,
        lhs_packer: Option<Arc<dyn PackedLhsKernel>>,
    ) -> Self {
        let layout = kernel.layout();
        let counts = [layout.lanes, layout.group, layout.step, layout.vector_lanes];
        assert!(counts.into_iter().all(usize::is_power_of_two));
        Self {
            kernel,
            lhs_packer,
            layout,
        }
    }

    pub(crate) fn layout(&self) -> GemmLayout {
        self.layout
    }

    /// Whether its rows must go through [`pack_lhs`](Self::pack_lhs) first.
    pub(crate) fn packs_lhs(&self) -> bool {
        self.lhs_packer.is_some()
    }

    /// Whether it can go on from float sums that an earlier call stored, with the same bits.
    pub(crate) fn can_resume(&self) -> bool {
        self.layout.is_plain_float() && !self.layout.is_multi_stream && !self.packs_lhs()
    }

    /// Whether it takes panels of [`GEMV_PANEL_VECTORS`]. The microkernels for few filters do not.
    fn has_gemv_panels(&self) -> bool {
        !self.packs_lhs() && self.layout.lanes == self.layout.vector_lanes
    }

    /// The rows that it multiplies at once.
    pub(crate) fn tile_rows(&self) -> usize {
        self.lhs_packer
            .as_ref()
            .map_or(TILE_ROWS, |packer| packer.tile_rows())
    }

    pub(crate) fn is_same_kernel(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.kernel, &other.kernel)
    }

    /// See [`PackedLhsKernel::for_weights`].
    pub(crate) fn for_weights(&self, panels: &[&[u8]], row_bytes: usize) -> Self {
        match self
            .lhs_packer
            .as_ref()
            .and_then(|packer| packer.for_weights(panels, row_bytes))
        {
            Some(fitted) => Self::from_parts(fitted.clone(), Some(fitted)),
            None => self.clone(),
        }
    }

    /// The scratch that [`pack_lhs`](Self::pack_lhs) needs for so many rows of `k` inputs.
    pub(crate) fn packed_lhs_bytes(&self, rows: usize, k: usize) -> usize {
        let row_bytes = k.saturating_mul(self.layout.input_size);
        self.lhs_packer
            .as_ref()
            .map_or(0, |packer| packer.packed_bytes(rows, row_bytes))
    }

    /// The rows as this microkernel reads them. Packed rows can only be multiplied all together.
    pub(crate) fn pack_lhs<'a>(&self, lhs: Lhs<'a>, scratch: &'a mut [u8]) -> Lhs<'a> {
        let Some(packer) = &self.lhs_packer else {
            return lhs;
        };
        self.check_packed(lhs, scratch);
        self.check_in_place(lhs);
        assert!(lhs.rows.len() > 0 && lhs.runs.len() > 0);
        let args = LhsArgs {
            input: lhs.bytes.as_ptr(),
            input_offsets: lhs.rows.as_slice(),
            runs: lhs.runs.as_slice(),
            run_len: lhs.run_len,
        };
        // SAFETY: the three checks above are those that `pack_lhs` asks for.
        unsafe { packer.pack_lhs(&args, scratch.as_mut_ptr()) };
        Lhs {
            bytes: scratch,
            ..lhs
        }
    }

    /// As [`pack_lhs`](Self::pack_lhs), where `scratch` still holds what that made of these rows.
    pub(crate) fn packed_lhs<'a>(&self, lhs: Lhs<'a>, scratch: &'a [u8]) -> Lhs<'a> {
        if self.packs_lhs() {
            Lhs {
                bytes: scratch,
                ..lhs
            }
        } else {
            lhs
        }
    }

    #[inline(always)]
    fn check_in_place(&self, lhs: Lhs<'_>) {
        let GemmLayout {
            input_size, step, ..
        } = self.layout;
        let end = lhs
            .rows
            .bound()
            .saturating_add(lhs.runs.bound())
            .saturating_add(lhs.run_len);
        let is_there = lhs.runs.len() == 0 || end.saturating_mul(input_size) <= lhs.bytes.len();
        let is_aligned =
            lhs.bytes.as_ptr().addr() & (input_size - 1) == 0 && lhs.run_len & (step - 1) == 0;
        assert!(is_there && is_aligned, "a GEMM would read past its inputs");
    }

    fn check_packed(&self, lhs: Lhs<'_>, packed: &[u8]) {
        let bytes =
            self.packed_lhs_bytes(lhs.rows.len(), lhs.runs.len().saturating_mul(lhs.run_len));
        let is_aligned =
            packed.as_ptr().addr() & 3 == 0 && lhs.run_len & (self.layout.step - 1) == 0;
        assert!(
            bytes <= packed.len() && is_aligned,
            "a GEMM would read past its packed inputs"
        );
    }

    /// Multiplies each row by the panel, and writes the results at the same one of `output_rows`.
    #[inline(always)]
    pub(crate) fn multiply(
        &self,
        operands: Operands<'_>,
        output: &mut OutputTile<'_>,
        output_rows: Offsets<'_>,
    ) {
        let args = self.checked_args(operands, output, output_rows);
        // SAFETY: `checked_args` gives valid arguments, and all that they point to is still
        // borrowed.
        unsafe { self.kernel.multiply(&args) }
    }

    /// Checks each condition in the description of [`GemmArgs`].
    #[inline(always)]
    fn checked_args<'a>(
        &self,
        operands: Operands<'a>,
        output: &mut OutputTile<'_>,
        output_rows: Offsets<'a>,
    ) -> GemmArgs<'a> {
        let Operands {
            lhs,
            rhs,
            epilogue,
            prefetch,
        } = operands;
        let layout = &self.layout;
        assert!(output_rows.len() == lhs.rows.len());
        if self.packs_lhs() {
            self.check_packed(lhs, lhs.bytes)
        } else {
            self.check_in_place(lhs)
        }

        let is_gemv_panel =
            rhs.columns == GEMV_PANEL_VECTORS * layout.lanes && self.has_gemv_panels();
        assert!(is_gemv_panel || (1..=layout.panel_vectors * layout.lanes).contains(&rhs.columns));
        let width = round_up(rhs.columns, layout.lanes);
        let padded_k = lhs
            .runs
            .len()
            .saturating_mul(round_up(lhs.run_len, layout.group));
        let has_weights = padded_k.saturating_mul(width * layout.weight_size) <= rhs.weights.len()
            && rhs.weights.as_ptr().addr() & (layout.weight_size - 1) == 0;
        let has_bias = rhs
            .bias
            .map_or_else(|| self.can_resume(), |bias| width <= bias.len());
        assert!(has_weights && has_bias, "a GEMM would read past its panel");

        let requantization = epilogue.requantization.filter(|_| !layout.is_float());
        let output = match requantization {
            Some(_) => output.checked_rows(output_rows, rhs.columns, 1),
            None if layout.is_float() => output.checked_rows(output_rows, rhs.columns, 4),
            None => output.checked_rows(output_rows, round_up(rhs.columns, layout.vector_lanes), 4),
        };
        let residual = match epilogue.residual {
            Residual::None => null(),
            Residual::Tensor(values) => values[..output_rows.bound() + rhs.columns].as_ptr().cast(),
            Residual::Output => output.cast_const().cast(),
        };
        let requantization = requantization.map(|own| {
            let vectors =
                round_up(width, layout.vector_lanes) >> layout.vector_lanes.trailing_zeros();
            assert!(own.mode != mode::AWAY || lhs.rows.len() == 1);
            RequantizationArgs {
                scalers: own.scalers[..vectors * layout.scaler_size].as_ptr(),
                is_uniform: own.is_uniform,
                mode: own.mode,
                narrowing: own.narrowing,
            }
        });
        GemmArgs {
            input: lhs.bytes.as_ptr(),
            input_offsets: lhs.rows.as_slice(),
            runs: lhs.runs.as_slice(),
            run_len: lhs.run_len,
            weights: rhs.weights.as_ptr(),
            prefetch,
            columns: rhs.columns,
            bias: rhs.bias.map_or(null(), <[u32]>::as_ptr),
            output: output.cast(),
            output_offsets: output_rows.as_slice(),
            epilogue: EpilogueArgs {
                residual,
                clamp: epilogue.clamp,
                requantization,
            },
        }
    }
}
