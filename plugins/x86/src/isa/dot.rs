//! The K loops of GEMMs. All broadcast 32 bits of a row, and multiply them into every vector of
//! filters.

use std::arch::x86_64::{__cpuid, _MM_HINT_T0, _mm_prefetch};
use std::marker::PhantomData;
use std::sync::LazyLock;

use armnn_cpu_engine::simd::{DepthwiseDot, Dot, LaneDot, Narrowing, Simd, Vector};
use bytemuck::Pod;

/// Instructions that multiply pairs of int16.
pub(super) trait Int16Pairs: Copy + Send + Sync + 'static {
    type Simd: Simd;

    fn simd(self) -> Self::Simd;
    fn enter<R>(self, work: impl FnOnce() -> R) -> R;
    fn add_pairs(self, sums: Lanes<Self>, a: Lanes<Self>, b: Lanes<Self>) -> Lanes<Self>;

    /// Does as [`Dot::accumulate`] and gives true, if it has a loop of its own for a tile of this
    /// shape.
    ///
    /// # Safety
    /// As for that.
    #[inline(always)]
    unsafe fn add_tile(
        self,
        _sums: &mut [Lanes<Self>],
        _rows: &[*const i16],
        _weights: *const i16,
        _len: usize,
    ) -> bool {
        false
    }

    /// Widens half a vector of int8.
    ///
    /// # Safety
    /// They must be valid to read.
    unsafe fn load_int8(self, from: *const i8) -> Lanes<Self>;

    /// As [`load_int8`](Self::load_int8), for uint8.
    unsafe fn load_uint8(self, from: *const u8) -> Lanes<Self>;

    /// Interleaves the int16 of two vectors, within each 128 bits.
    fn pair(self, a: Lanes<Self>, b: Lanes<Self>) -> [Lanes<Self>; 2];

    /// As [`DepthwiseDot::store`], for lanes in the order of [`pair`](Self::pair).
    unsafe fn store_paired<const MODE: u8>(
        self,
        to: *mut u8,
        count: usize,
        values: [Lanes<Self>; 2],
        narrowing: Narrowing,
    );
}

/// Instructions that multiply four bytes by four, exactly.
pub(super) trait ByteQuads: Int16Pairs {
    fn add_quads(
        self,
        sums: Lanes<Self>,
        unsigned: Lanes<Self>,
        signed: Lanes<Self>,
    ) -> Lanes<Self>;
}

type Lanes<P> = <<P as Int16Pairs>::Simd as Simd>::Vector;

/// How many bytes ahead AVX2's loops ask for their weights. A deep panel does not stay in L1.
pub(super) const WEIGHT_PREFETCH_BYTES: usize = 512;
/// The same for AVX-512's whole panels of floats, in steps.
const WEIGHT_PREFETCH_STEPS: usize = 4;

/// A single row's weights have probably left the core's caches if one panel of them has so many
/// bytes.
const MIN_STREAMED_PANEL: usize = 96 << 10;
const LINE: usize = 64;
const PAGE: usize = 4096;
/// The pages of a stream that are prefetched by turns.
const PAGES: usize = 4;

/// Whether the hardware prefetchers stop at the end of each page. Intel's do, and need software
/// prefetches. AMD's stream faster when they are left alone, and faster still with several streams.
pub(super) static PREFETCHERS_STOP_AT_PAGES: LazyLock<bool> =
    LazyLock::new(|| __cpuid(0).ebx.to_le_bytes() == *b"Genu");

/// # Safety
/// As for [`Dot::accumulate`]. `load` reads a vector's worth of weights.
#[inline(always)]
pub(super) unsafe fn broadcast_loop<D: Dot, const ROWS: usize, const VECTORS: usize>(
    dot: D,
    sums: &mut [[Vector<D>; VECTORS]; ROWS],
    rows: [*const D::Input; ROWS],
    (weights, len): (*const D::Weight, usize),
    load: impl Fn(*const D::Weight) -> Vector<D>,
    multiply_add: impl Fn(Vector<D>, Vector<D>, Vector<D>) -> Vector<D>,
) {
    let simd = dot.simd();
    let steps = len / D::GROUP;
    let mut step = 0;
    let vector_at = |step: usize, vector: usize| {
        weights.wrapping_add((step * VECTORS + vector) * D::GROUP * D::Simd::LANES)
    };
    macro_rules! take_step {
        () => {
            let mut weights = [simd.splat(0); VECTORS];
            for (vector, weights) in weights.iter_mut().enumerate() {
                *weights = load(vector_at(step, vector));
            }
            for (sums, row) in sums.iter_mut().zip(rows) {
                // SAFETY: a group of inputs is 32 bits, and the row has `len` inputs.
                let inputs = simd.splat(unsafe { row.cast::<u32>().add(step).read_unaligned() });
                for (sum, weights) in sums.iter_mut().zip(weights) {
                    *sum = multiply_add(*sum, inputs, weights);
                }
            }
            step += 1;
        };
    }
    if D::Simd::REGISTERS == 16 && VECTORS == 2 && ROWS > 1 {
        // These steps are so short that a core which issues four instructions a cycle would be held
        // up by the loop's own.
        while step + 1 < steps {
            for next in [step, step + 1] {
                // SAFETY: it is only a hint.
                unsafe {
                    _mm_prefetch::<_MM_HINT_T0>(
                        vector_at(next, 0)
                            .wrapping_byte_add(WEIGHT_PREFETCH_BYTES)
                            .cast(),
                    )
                };
            }
            take_step!();
            take_step!();
        }
    }
    let step_bytes = VECTORS * D::GROUP * D::Simd::LANES * size_of::<D::Weight>();
    if ROWS == 1
        && VECTORS >= 4
        && steps * step_bytes >= MIN_STREAMED_PANEL
        && *PREFETCHERS_STOP_AT_PAGES
    {
        while step < steps {
            fetch_across_pages(vector_at(step, 0).cast(), step_bytes);
            take_step!();
        }
    }
    while step < steps {
        for vector in
            (0..VECTORS).filter(|_| ROWS > 1 && VECTORS == 4 && size_of::<D::Input>() == 4)
        {
            // SAFETY: it is only a hint.
            unsafe {
                _mm_prefetch::<_MM_HINT_T0>(vector_at(step + WEIGHT_PREFETCH_STEPS, vector).cast())
            };
        }
        take_step!();
    }
}

/// Called for each piece of a stream, this fetches the next four pages by turns. The processor's
/// own prefetchers work within a page, so they then have more lines on their way from memory.
#[inline(always)]
fn fetch_across_pages(piece: *const u8, bytes: usize) {
    let offset = piece.addr() % (PAGES * PAGE);
    let first = piece.wrapping_add(PAGES * PAGE - offset + offset / PAGES);
    for line in 0..bytes.div_ceil(PAGES * LINE) {
        for page in 0..PAGES {
            // SAFETY: it is only a hint.
            unsafe {
                _mm_prefetch::<_MM_HINT_T0>(first.wrapping_add(page * PAGE + line * LINE).cast())
            };
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct FloatDot<S>(pub(super) S);

// SAFETY: `accumulate` reads `len` inputs of each row, and `len` weights of each filter.
unsafe impl<S: Simd> Dot for FloatDot<S> {
    type Simd = S;
    type Input = f32;
    type Weight = f32;
    const GROUP: usize = 1;

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }

    #[inline(always)]
    fn needs_stream_prefetches(self) -> bool {
        *PREFETCHERS_STOP_AT_PAGES
    }

    /// As [`fetch_across_pages`], for a single line.
    #[inline(always)]
    fn prefetch_stream(self, address: *const u8) {
        let offset = address.addr() % (PAGES * PAGE);
        let line = offset / LINE;
        let ahead = PAGES * PAGE - offset + line % PAGES * PAGE + line / PAGES * LINE;
        // SAFETY: it is only a hint.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address.wrapping_add(ahead).cast()) };
    }

    #[inline(always)]
    unsafe fn accumulate<const ROWS: usize, const VECTORS: usize>(
        self,
        sums: &mut [[S::Vector; VECTORS]; ROWS],
        rows: [*const f32; ROWS],
        weights: *const f32,
        len: usize,
    ) {
        // SAFETY: the rows and the weights are valid for `len` inputs, and the loop reads no
        // further.
        unsafe {
            let load = |from: *const Self::Weight| from.cast::<S::Vector>().read_unaligned();
            broadcast_loop(
                self,
                sums,
                rows,
                (weights, len),
                load,
                #[inline(always)]
                |sum, a, b| self.lane_dot(sum, a, b),
            );
        }
    }
}

impl<S: Simd> LaneDot for FloatDot<S> {
    #[inline(always)]
    fn lane_dot(self, sums: S::Vector, inputs: S::Vector, weights: S::Vector) -> S::Vector {
        self.0.mul_add_f32(inputs, weights, sums)
    }
}

/// int16 inputs by weights of type `W`: `i16` or `i8`.
#[derive(Clone, Copy)]
pub(super) struct Int16Dot<P, W>(P, PhantomData<W>);

impl<P, W> Int16Dot<P, W> {
    pub(super) fn new(instructions: P) -> Self {
        Self(instructions, PhantomData)
    }
}

// SAFETY: `accumulate` reads `len` inputs of each row, and `len` weights of each filter.
unsafe impl<P: Int16Pairs, W: Pod + Send + Sync> Dot for Int16Dot<P, W> {
    type Simd = P::Simd;
    type Input = i16;
    type Weight = W;
    const GROUP: usize = 2;

    #[inline(always)]
    fn simd(self) -> P::Simd {
        self.0.simd()
    }

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        self.0.enter(work)
    }

    #[inline(always)]
    unsafe fn accumulate<const ROWS: usize, const VECTORS: usize>(
        self,
        sums: &mut [[Lanes<P>; VECTORS]; ROWS],
        rows: [*const i16; ROWS],
        weights: *const W,
        len: usize,
    ) {
        // SAFETY: the rows and the weights are valid for `len` inputs, and the loop reads no
        // further.
        unsafe {
            if size_of::<W>() == 2
                && self
                    .0
                    .add_tile(sums.as_flattened_mut(), &rows, weights.cast(), len)
            {
                return;
            }
            broadcast_loop(
                self,
                sums,
                rows,
                (weights, len),
                #[inline(always)]
                |from| {
                    if size_of::<W>() == 1 {
                        self.0.load_int8(from.cast())
                    } else {
                        from.cast::<Lanes<P>>().read_unaligned()
                    }
                },
                #[inline(always)]
                |sum, a, b| self.0.add_pairs(sum, a, b),
            );
        }
    }
}

impl<P: Int16Pairs> LaneDot for Int16Dot<P, i16> {
    #[inline(always)]
    fn lane_dot(self, sums: Lanes<P>, inputs: Lanes<P>, weights: Lanes<P>) -> Lanes<P> {
        self.0.add_pairs(sums, inputs, weights)
    }
}

impl<P: Int16Pairs> DepthwiseDot<2> for Int16Dot<P, i16> {
    fn channel(vector: usize, lane: usize) -> usize {
        lane / 4 * 8 + vector * 4 + lane % 4
    }

    #[inline(always)]
    unsafe fn load<const SIGNED: bool>(self, from: *const u8) -> Lanes<P> {
        // SAFETY: both read half a vector, which is the slice that is valid.
        unsafe {
            if SIGNED {
                self.0.load_int8(from.cast())
            } else {
                self.0.load_uint8(from)
            }
        }
    }

    #[inline(always)]
    fn interleave(self, [a, b]: [Lanes<P>; 2]) -> [Lanes<P>; 2] {
        self.0.pair(a, b)
    }

    #[inline(always)]
    unsafe fn store<const MODE: u8>(
        self,
        to: *mut u8,
        count: usize,
        values: [Lanes<P>; 2],
        narrowing: Narrowing,
    ) {
        // SAFETY: `to` is valid for `count` bytes, and no more are stored.
        unsafe { self.0.store_paired::<MODE>(to, count, values, narrowing) }
    }
}

/// uint8 inputs by int8 weights.
#[derive(Clone, Copy)]
pub(super) struct VnniDot<Q>(pub(super) Q);

// SAFETY: `accumulate` reads `len` inputs of each row, and `len` weights of each filter.
unsafe impl<Q: ByteQuads> Dot for VnniDot<Q> {
    type Simd = Q::Simd;
    type Input = u8;
    type Weight = i8;
    const GROUP: usize = 4;

    #[inline(always)]
    fn simd(self) -> Q::Simd {
        self.0.simd()
    }

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        self.0.enter(work)
    }

    #[inline(always)]
    unsafe fn accumulate<const ROWS: usize, const VECTORS: usize>(
        self,
        sums: &mut [[Vector<Self>; VECTORS]; ROWS],
        rows: [*const u8; ROWS],
        weights: *const i8,
        len: usize,
    ) {
        // SAFETY: the rows and the weights are valid for `len` inputs, and the loop reads no
        // further.
        unsafe {
            let load = |from: *const Self::Weight| from.cast::<Vector<Self>>().read_unaligned();
            broadcast_loop(
                self,
                sums,
                rows,
                (weights, len),
                load,
                #[inline(always)]
                |sum, a, b| self.0.add_quads(sum, a, b),
            );
        }
    }
}

impl<Q: ByteQuads> LaneDot for VnniDot<Q> {
    #[inline(always)]
    fn lane_dot(
        self,
        sums: Vector<Self>,
        inputs: Vector<Self>,
        weights: Vector<Self>,
    ) -> Vector<Self> {
        self.0.add_quads(sums, inputs, weights)
    }
}
