use std::arch::wasm32::*;

use super::{Cpu, Window};

/// WebAssembly has no choice at run time: a module either uses these instructions or does not.
#[derive(Clone, Copy, Debug)]
pub struct Simd128;

impl Cpu for Simd128 {
    #[inline(always)]
    fn between(self, window: &Window, first: u8, last: u8) -> u64 {
        // SAFETY: any 64 bytes are four valid vectors.
        let vectors = unsafe { std::mem::transmute::<Window, [v128; 4]>(*window) };
        let test = |bytes| u8x16_le(u8x16_sub(bytes, u8x16_splat(first)), u8x16_splat(last - first));
        vectors.into_iter().rfold(0, |mask, bytes| mask << 16 | u64::from(u8x16_bitmask(test(bytes))))
    }
}
