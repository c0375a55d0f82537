//! Checks that the processor has AVX-512 with VNNI and AVX-VNNI, and that it gives known answers.

use std::arch::x86_64::*;
use std::array::from_fn;
use std::mem::transmute;

fn main() {
    assert!(is_x86_feature_detected!("avx512f"));
    assert!(is_x86_feature_detected!("avx512bw"));
    assert!(is_x86_feature_detected!("avx512dq"));
    assert!(is_x86_feature_detected!("avx512vl"));
    assert!(is_x86_feature_detected!("avx512vnni"));
    assert!(is_x86_feature_detected!("avxvnni"));
    // SAFETY: the features were detected above.
    unsafe { check_instructions() };
    println!("AVX-512 F, BW, DQ, VL and VNNI give the known answers");
}

/// Hides a value from the compiler, which would otherwise work the answers out itself.
fn vector<T: Copy, const LANES: usize>(lanes: [T; LANES]) -> __m512i {
    assert_eq!(size_of_val(&lanes), size_of::<__m512i>());
    // SAFETY: the sizes are equal, and any bits make a vector.
    std::hint::black_box(unsafe { std::mem::transmute_copy(&lanes) })
}

#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")]
fn check_instructions() {
    let ramp: [i32; 16] = from_fn(|lane| lane as i32);
    let dot = _mm512_dpbusd_epi32(vector(ramp), vector([255u8; 64]), vector([-128i8; 64]));

    let bytes = std::hint::black_box([7i8; 37]);
    let mask = std::hint::black_box((1 << bytes.len()) - 1);
    // SAFETY: the mask covers exactly the array.
    let loaded = unsafe { _mm512_maskz_loadu_epi8(mask, bytes.as_ptr()) };

    let product = _mm512_mul_epi32(vector([i32::MIN; 16]), vector(ramp));
    let narrowed = _mm512_cvtsepi32_epi8(vector(ramp.map(|lane| (lane - 8) * 20)));

    // (1 + e)(1 - e) - 1 is -e² when fused, and 0 when the product is rounded first.
    let splat = |value: f32| _mm512_castsi512_ps(vector([value; 16]));
    let e = f32::EPSILON;
    let fused = _mm512_fmadd_ps(splat(1.0 + e), splat(1.0 - e), splat(-1.0));

    let mut edge = 1u16;
    // SAFETY: it only shifts a register. The compiler would turn the intrinsics into something else.
    unsafe {
        std::arch::asm!("kshiftlw {0}, {0}, 15", "kshiftrw {0}, {0}, 15", inout(kreg) edge, options(pure, nomem));
    }
    assert_eq!(edge, 1);

    // SAFETY: each vector becomes an array of plain numbers of the same size.
    unsafe {
        assert_eq!(
            transmute::<_, [i32; 16]>(dot),
            ramp.map(|lane| lane - 4 * 255 * 128)
        );
        assert_eq!(
            transmute::<_, [i8; 64]>(loaded),
            from_fn(|i| if i < 37 { 7 } else { 0 })
        );
        assert_eq!(
            transmute::<_, [i64; 8]>(product),
            from_fn(|i| -(i as i64) << 32)
        );
        assert_eq!(
            transmute::<_, [i8; 16]>(narrowed),
            [
                -128, -128, -120, -100, -80, -60, -40, -20, 0, 20, 40, 60, 80, 100, 120, 127
            ]
        );
        assert_eq!(transmute::<_, [f32; 16]>(fused), [-e * e; 16]);
    }
}
