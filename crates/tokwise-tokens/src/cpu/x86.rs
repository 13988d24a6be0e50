use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::transmute;

use super::{Cpu, Window};

/// Exists only where the processor has AVX2 and the bit instructions that came with it.
#[derive(Clone, Copy, Debug)]
pub struct Avx2(());

impl Avx2 {
    pub(super) fn detect() -> Option<Self> {
        let found = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("popcnt");
        found.then_some(Self(()))
    }
}

impl Cpu for Avx2 {
    fn enable<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
        fn enabled<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` proves these features.
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn between(self, window: &Window, first: u8, last: u8) -> u64 {
        // SAFETY: `self` proves AVX2, and any 64 bytes are two valid vectors.
        opaque(unsafe {
            let [low, high] = transmute::<Window, [__m256i; 2]>(*window);
            u64::from(half_between(low, first, last)) | u64::from(half_between(high, first, last)) << 32
        })
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn half_between(bytes: __m256i, first: u8, last: u8) -> u32 {
    let splat = |byte: u8| _mm256_set1_epi8(byte as i8);
    let found = if first == last {
        _mm256_cmpeq_epi8(bytes, splat(first))
    } else {
        // The comparison is signed, so the range is first moved to the bottom of the signed bytes.
        let moved = _mm256_add_epi8(bytes, splat(0x80u8.wrapping_sub(first)));
        _mm256_cmpgt_epi8(splat(0x81u8.wrapping_add(last - first)), moved)
    };
    _mm256_movemask_epi8(found) as u32
}

/// Exists only where the processor has AVX-512 with VBMI2: from Ice Lake and Zen 4 on. Earlier ones lower their clock
/// for 512-bit instructions.
#[derive(Clone, Copy, Debug)]
pub struct Avx512(());

impl Avx512 {
    pub(super) fn detect() -> Option<Self> {
        let found = Avx2::detect().is_some()
            && is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512vbmi2");
        found.then_some(Self(()))
    }
}

impl Cpu for Avx512 {
    fn enable<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vbmi2,avx2,bmi1,bmi2,lzcnt,popcnt")]
        fn enabled<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` proves these features.
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn between(self, window: &Window, first: u8, last: u8) -> u64 {
        // SAFETY: `self` proves AVX-512, and any 64 bytes are a valid vector.
        opaque(unsafe {
            let moved = _mm512_sub_epi8(transmute::<Window, __m512i>(*window), _mm512_set1_epi8(first as i8));
            _mm512_cmple_epu8_mask(moved, _mm512_set1_epi8((last - first) as i8))
        })
    }

    #[inline(always)]
    fn write_positions(self, mask: u64, base: u32, out: &mut [u32; 64]) {
        let every: Window = std::array::from_fn(|position| position as u8);
        // SAFETY: `self` proves VBMI2, and a vector is 64 bytes.
        let chosen: Window =
            unsafe { transmute(_mm512_maskz_compress_epi8(mask, transmute::<Window, __m512i>(every))) };
        for (out, position) in out.iter_mut().zip(chosen) {
            *out = base + u32::from(position);
        }
    }
}

/// Hides that a mask came from a vector. The compiler would otherwise work on it as 64 separate flags.
#[inline(always)]
fn opaque(mut mask: u64) -> u64 {
    // SAFETY: there is no instruction in it.
    unsafe { asm!("/* {} */", inout(reg) mask, options(pure, nomem, nostack, preserves_flags)) };
    mask
}

#[inline(always)]
pub(super) fn prefetch<T>(value: &T) {
    // SAFETY: every x86-64 processor has SSE, and a prefetch reads nothing.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(value).cast()) }
}
