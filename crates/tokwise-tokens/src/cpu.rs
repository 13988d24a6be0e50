//! Vector instructions, chosen at run time. All of the crate's `unsafe` is here.
#![allow(unsafe_code)]

use crate::engine::{self, Scheme};

/// Which of 64 bytes are of each kind, one bit a byte.
pub(crate) struct ByteMasks {
    pub upper: u64,
    pub lower: u64,
    pub digit: u64,
    pub space: u64,
    /// Tab to carriage return.
    pub control_space: u64,
    pub newline: u64,
    pub slash: u64,
    pub apostrophe: u64,
    pub non_ascii: u64,
    pub continuation: u64,
}

#[cfg(any(target_arch = "x86_64", all(target_arch = "wasm32", target_feature = "simd128")))]
impl ByteMasks {
    /// A processor gives the mask of the bytes that equal one value, and of those from one value to another.
    #[inline(always)]
    fn of(equal: impl Fn(u8) -> u64, between: impl Fn(u8, u8) -> u64, non_ascii: u64) -> Self {
        Self {
            upper: between(b'A', b'Z'),
            lower: between(b'a', b'z'),
            digit: between(b'0', b'9'),
            space: equal(b' '),
            control_space: between(b'\t', b'\r'),
            newline: equal(b'\n') | equal(b'\r'),
            slash: equal(b'/'),
            apostrophe: equal(b'\''),
            non_ascii,
            continuation: between(0x80, 0xBF),
        }
    }
}

/// Proof of what the processor can do.
pub(crate) trait Cpu: Copy {
    /// Runs `work`, which is inlined, with this processor's instructions.
    fn enable<T>(self, work: impl FnOnce() -> T) -> T;

    /// `None` where there are no vector instructions to do it with.
    fn classify(self, window: &[u8; 64]) -> Option<ByteMasks>;
}

#[derive(Clone, Copy)]
#[cfg_attr(target_feature = "simd128", expect(dead_code))]
pub(crate) struct Scalar;

impl Cpu for Scalar {
    fn enable<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    fn classify(self, _: &[u8; 64]) -> Option<ByteMasks> {
        None
    }
}

pub(crate) fn count_on_best(scheme: &impl Scheme, text: &str) -> u64 {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = x86::Avx2::detect() {
        return engine::count_on(avx2, scheme, text);
    }
    cfg_select! {
        all(target_arch = "wasm32", target_feature = "simd128") => engine::count_on(wasm::Simd128, scheme, text),
        _ => engine::count_on(Scalar, scheme, text),
    }
}

/// Starts to fetch `value` into the processor's cache.
#[inline(always)]
pub(crate) fn prefetch<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch reads nothing.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(std::ptr::from_ref(value).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}

#[cfg(target_arch = "x86_64")]
pub(crate) mod x86 {
    use std::arch::x86_64::*;

    use super::{ByteMasks, Cpu};

    /// Exists only where the processor has AVX2 and the bit instructions that came with it.
    #[derive(Clone, Copy)]
    pub struct Avx2(());

    impl Avx2 {
        pub fn detect() -> Option<Self> {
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
        fn classify(self, window: &[u8; 64]) -> Option<ByteMasks> {
            // SAFETY: `self` proves AVX2, and any 64 bytes are two valid vectors.
            Some(unsafe { classify(std::mem::transmute::<[u8; 64], [__m256i; 2]>(*window)) })
        }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn classify([low, high]: [__m256i; 2]) -> ByteMasks {
        let splat = |byte: u8| _mm256_set1_epi8(byte as i8);
        let bits = |a, b| u64::from(_mm256_movemask_epi8(a) as u32) | u64::from(_mm256_movemask_epi8(b) as u32) << 32;
        let equal = |byte: u8| bits(_mm256_cmpeq_epi8(low, splat(byte)), _mm256_cmpeq_epi8(high, splat(byte)));
        // The comparison is signed, so the range is first moved to the bottom of the signed bytes.
        let between = |first: u8, last: u8| {
            let (shift, limit) = (splat(0x80u8.wrapping_sub(first)), splat(0x81 + (last - first)));
            let test = |bytes| _mm256_cmpgt_epi8(limit, _mm256_add_epi8(bytes, shift));
            bits(test(low), test(high))
        };
        ByteMasks::of(equal, between, bits(low, high))
    }
}

/// WebAssembly has no choice at run time: a module either uses these instructions or does not.
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
mod wasm {
    use std::arch::wasm32::*;

    use super::{ByteMasks, Cpu};

    #[derive(Clone, Copy)]
    pub struct Simd128;

    impl Cpu for Simd128 {
        fn enable<T>(self, work: impl FnOnce() -> T) -> T {
            work()
        }

        #[inline(always)]
        fn classify(self, window: &[u8; 64]) -> Option<ByteMasks> {
            // SAFETY: any 64 bytes are four valid vectors.
            let vectors = unsafe { std::mem::transmute::<[u8; 64], [v128; 4]>(*window) };
            let equal = |byte: u8| bits(vectors, |bytes| u8x16_eq(bytes, u8x16_splat(byte)));
            let between = |first: u8, last: u8| {
                bits(vectors, |bytes| u8x16_le(u8x16_sub(bytes, u8x16_splat(first)), u8x16_splat(last - first)))
            };
            Some(ByteMasks::of(equal, between, bits(vectors, |bytes| bytes)))
        }
    }

    /// The highest bit of each byte that `test` gives.
    #[inline(always)]
    fn bits(vectors: [v128; 4], test: impl Fn(v128) -> v128) -> u64 {
        vectors.into_iter().rfold(0, |bits, bytes| bits << 16 | u64::from(u8x16_bitmask(test(bytes))))
    }
}
