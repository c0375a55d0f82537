//! The microkernels of one instruction set.
//!
//! They are generic over the vector traits, and reach the rest of the engine as trait objects. So
//! planning, packing and convolutions are compiled once for all instruction sets.

use std::sync::Arc;

use crate::microkernel::attention::AttentionKernel;
use crate::microkernel::blocks::BlockKernel;
use crate::microkernel::check;
use crate::microkernel::convert::ConvertKernel;
use crate::microkernel::depthwise::{BufferedKernel, SlidingKernel, SlidingWindow};
use crate::microkernel::gemm::{
    AlongK, Centred, Gemm, MultiStream, PackedLhsKernel, PairedLanes, Saturating, Widening,
};
use crate::microkernel::narrow_groups::NarrowGroupsKernel;
use crate::microkernel::requantize::RequantizeKernel;
use crate::microkernel::store_sums::StoreSumsKernel;
use crate::microkernel::winograd::WinogradKernel;
use crate::simd::{
    BlockDot, ChannelScale, DepthwiseDot, Dot, Half, LaneDot, LookUp, PairedDot, SaturatingDot,
    Simd,
};

/// What an instruction set offers. `plan::select` chooses among these.
pub struct KernelTable {
    /// [`Simd::LANES`].
    pub(crate) lanes: usize,
    /// The channels that a buffered depthwise convolution takes at once: a GEMM's whole panel.
    pub(crate) slice_channels: usize,
    /// [`Simd::supports_fast_modes`].
    pub(crate) supports_fast_modes: fn(ChannelScale) -> bool,

    pub(crate) gemm_f32: Gemm,
    /// f32 inputs by 16-bit floats: one for each [`Half`].
    pub(crate) widening: [Gemm; 2],
    /// int16 inputs by int16 weights. Every integer type can be widened to these.
    pub(crate) gemm_i16: Gemm,
    /// int16 inputs by int8 weights, for GEMMs that wait on memory rather than on arithmetic.
    pub(crate) gemm_i16_i8: Gemm,
    /// 8-bit inputs by int8 weights, where the instruction set has an exact product of bytes.
    pub(crate) gemm_i8: Option<Gemm>,
    /// The same where that product saturates: one for uint8 inputs and one for int8.
    pub(crate) saturating: Vec<Gemm>,
    /// The saturating GEMM for inputs that cluster around a value that only a run shows.
    pub(crate) saturating_centred: Option<Gemm>,
    /// For few filters. Each of these and the next two stands in for the GEMM of the same types.
    pub(crate) paired_lanes: Vec<Gemm>,
    /// For a single row and large weights.
    pub(crate) multi_stream: Vec<Gemm>,
    /// For large GEMMs, on a matrix unit such as SME2's.
    pub(crate) matrix_units: Vec<Gemm>,
    /// For at most four filters of floats.
    pub(crate) along_k: Option<Gemm>,
    pub(crate) blocks: Option<BlockKernels>,

    pub(crate) buffered_f32: Arc<dyn BufferedKernel>,
    pub(crate) buffered_i16: Arc<dyn BufferedKernel>,
    pub(crate) sliding_f32: Arc<dyn SlidingKernel>,
    pub(crate) sliding_i16: Arc<dyn SlidingKernel>,
    pub(crate) sliding_i8: Option<Arc<dyn SlidingKernel>>,

    pub(crate) attention: Arc<dyn AttentionKernel>,
    pub(crate) narrow_groups: Arc<dyn NarrowGroupsKernel>,
    pub(crate) winograd: Arc<dyn WinogradKernel>,
    pub(crate) requantize: Arc<dyn RequantizeKernel>,
    pub(crate) store_sums: Arc<dyn StoreSumsKernel>,
    pub(crate) convert: Arc<dyn ConvertKernel>,
    pub(crate) look_up: Arc<dyn LookUp>,
}

/// For block-quantized weights.
#[derive(Clone)]
pub(crate) struct BlockKernels {
    pub(crate) kernel: Arc<dyn BlockKernel>,
    /// It multiplies dequantized panels.
    pub(crate) float_gemm: Gemm,
}

impl KernelTable {
    /// The microkernels that follow from the three inner loops that every instruction set has.
    pub fn new<F: LaneDot<Input = f32, Weight = f32>>(
        f32_by_f32: F,
        i16_by_i16: impl DepthwiseDot<2, Input = i16, Weight = i16>,
        i16_by_i8: impl Dot<Input = i16, Weight = i8>,
    ) -> Self {
        let sliding = (SlidingWindow::<_, 1>(f32_by_f32), SlidingWindow(i16_by_i16));
        Self::with_own_depthwise(f32_by_f32, i16_by_i16, i16_by_i8, sliding)
    }

    /// As [`new`](Self::new), for an instruction set that brings its own microkernels for 3x3 and
    /// 5x5 depthwise convolutions: one for floats, and one for bytes by int16 weights.
    pub fn with_own_depthwise<F: LaneDot<Input = f32, Weight = f32>>(
        f32_by_f32: F,
        i16_by_i16: impl LaneDot<Input = i16, Weight = i16>,
        i16_by_i8: impl Dot<Input = i16, Weight = i8>,
        (sliding_f32, sliding_i16): (impl SlidingKernel, impl SlidingKernel),
    ) -> Self {
        let simd = f32_by_f32.simd();
        Self {
            lanes: F::Simd::LANES,
            slice_channels: F::Simd::LANES * F::Simd::PANEL,
            supports_fast_modes: F::Simd::supports_fast_modes,
            gemm_f32: Gemm::new(f32_by_f32),
            widening: Half::ALL.map(|weights| {
                Gemm::new(Widening {
                    dot: f32_by_f32,
                    weights,
                })
            }),
            gemm_i16: Gemm::new(i16_by_i16),
            gemm_i16_i8: Gemm::new(i16_by_i8),
            gemm_i8: None,
            saturating: Vec::new(),
            saturating_centred: None,
            paired_lanes: Vec::new(),
            multi_stream: Vec::new(),
            matrix_units: Vec::new(),
            along_k: None,
            blocks: None,
            buffered_f32: Arc::new(f32_by_f32),
            buffered_i16: Arc::new(i16_by_i16),
            sliding_f32: Arc::new(sliding_f32),
            sliding_i16: Arc::new(sliding_i16),
            sliding_i8: None,
            attention: Arc::new(simd),
            narrow_groups: Arc::new(simd),
            winograd: Arc::new(simd),
            requantize: Arc::new(simd),
            store_sums: Arc::new(simd),
            convert: Arc::new(simd),
            look_up: Arc::new(simd),
        }
    }

    /// Adds the GEMM of 8-bit inputs, `u8` or `i8`, by int8 weights.
    pub fn with_int8_gemm(self, dot: impl Dot<Weight = i8>) -> Self {
        Self {
            gemm_i8: Some(Gemm::new(dot)),
            ..self
        }
    }

    /// Adds the sliding-window depthwise convolution of those types.
    pub fn with_int8_depthwise(self, dot: impl DepthwiseDot<4, Weight = i8>) -> Self {
        self.with_own_int8_depthwise(SlidingWindow(dot))
    }

    /// The same, with a microkernel of the instruction set's own.
    pub fn with_own_int8_depthwise(self, kernel: impl SlidingKernel) -> Self {
        Self {
            sliding_i8: Some(Arc::new(kernel)),
            ..self
        }
    }

    /// Adds exact int8 GEMMs that are built on products that saturate.
    pub fn with_saturating_gemms<U, I>(self, unsigned: U, signed: I) -> Self
    where
        U: SaturatingDot<Input = u8>,
        I: SaturatingDot<Input = i8>,
    {
        Self {
            saturating: vec![
                Gemm::with_packed_lhs(Saturating::new(unsigned)),
                Gemm::with_packed_lhs(Saturating::new(signed)),
            ],
            saturating_centred: Some(Gemm::with_packed_lhs(Centred(Saturating::new(signed)))),
            ..self
        }
    }

    /// Adds a GEMM that gives each filter two lanes, for one pair of types.
    pub fn with_paired_lanes<D: PairedDot>(mut self, dot: D) -> Self {
        self.paired_lanes.push(Gemm::new(PairedLanes(dot)));
        self
    }

    /// Adds a GEMM of one row that reads its weights as several streams, for one pair of types.
    /// The dot must keep its sums in order, and have steps of whole groups.
    pub fn with_multi_stream<D: Dot>(mut self, dot: D) -> Self {
        self.multi_stream.push(Gemm::new(MultiStream(dot)));
        self
    }

    /// Adds the float GEMM that is vectorized along K. It needs eight lanes or more.
    pub fn with_along_k<S: Simd>(self, simd: S) -> Self {
        Self {
            along_k: Some(Gemm::new(AlongK(simd))),
            ..self
        }
    }

    /// Adds the microkernels for block-quantized weights. The float GEMM must not have been
    /// [replaced](Self::with_f32_gemm) yet.
    pub fn with_blocks(self, dot: impl BlockDot) -> Self {
        assert!(self.gemm_f32.layout().is_plain_float());
        let blocks = Some(BlockKernels {
            kernel: Arc::new(dot),
            float_gemm: self.gemm_f32.clone(),
        });
        Self { blocks, ..self }
    }

    /// Adds a matrix unit for one pair of types.
    pub fn with_matrix_unit(mut self, unit: impl PackedLhsKernel + 'static) -> Self {
        self.matrix_units.push(Gemm::with_packed_lhs(unit));
        self
    }

    /// Replaces the float GEMM.
    pub fn with_f32_gemm(self, dot: impl Dot<Input = f32>) -> Self {
        Self {
            gemm_f32: Gemm::new(dot),
            ..self
        }
    }

    /// Gives the GEMM of floats or of bytes a second K loop, which each call takes if `suits_core`
    /// gives true. It must have the same layout as the first, and add in the same order.
    pub fn with_rescheduled_gemm<D: Dot>(
        mut self,
        dot: D,
        suits_core: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Self {
        let gemm = match &mut self.gemm_i8 {
            Some(bytes) if size_of::<D::Input>() == 1 => bytes,
            _ => &mut self.gemm_f32,
        };
        *gemm = gemm.rescheduled(dot, suits_core);
        self
    }

    /// Replaces the look-up of bytes in a table.
    pub fn with_look_up(self, look_up: impl LookUp + 'static) -> Self {
        Self {
            look_up: Arc::new(look_up),
            ..self
        }
    }

    /// Whether some GEMM takes uint8 inputs without converting them.
    pub(crate) fn prefers_unsigned_inputs(&self) -> bool {
        self.gemm_i8
            .iter()
            .chain(&self.saturating)
            .any(|gemm| gemm.layout().unsigned_input)
    }

    /// Compares every microkernel with a scalar loop, and panics if one differs.
    pub(crate) fn check(&self) {
        let optional = [&self.gemm_i8, &self.saturating_centred, &self.along_k];
        let listed = [
            &self.saturating,
            &self.paired_lanes,
            &self.multi_stream,
            &self.matrix_units,
        ];
        let gemms = [&self.gemm_f32, &self.gemm_i16, &self.gemm_i16_i8].into_iter();
        for gemm in gemms
            .chain(&self.widening)
            .chain(optional.into_iter().flatten())
            .chain(listed.into_iter().flatten())
        {
            check::gemm(gemm, &*self.requantize);
        }
        for kernel in [&self.buffered_f32, &self.buffered_i16] {
            check::buffered_depthwise(&**kernel);
        }
        for kernel in [&self.sliding_f32, &self.sliding_i16]
            .into_iter()
            .chain(&self.sliding_i8)
        {
            check::sliding_depthwise(&**kernel, &*self.requantize, self.supports_fast_modes);
        }
        check::attention(&*self.attention, self.lanes);
        if let Some(blocks) = &self.blocks {
            check::blocks(&*blocks.kernel, self.lanes);
        }
        check::narrow_groups(&*self.narrow_groups, self.lanes);
        check::winograd(&*self.winograd, self.lanes);
        check::requantize(&*self.requantize, self.lanes);
        check::store_sums(&*self.store_sums);
        check::convert(&*self.convert);
        for half in Half::ALL {
            check::halves(&*self.convert, half);
        }
        check::look_up(&*self.look_up);
    }
}
