//! Vector instructions, chosen at run time. All of the crate's `unsafe` is in this folder.
//!
//! Written by hand for a processor are only a comparison of 64 bytes, a list of set bits, and a prefetch. All other
//! code is plain Rust, which [`with_cpu`] compiles once for each processor.
#![allow(unsafe_code)]

#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
mod wasm;
#[cfg(target_arch = "x86_64")]
mod x86;

/// The bytes that are compared at once. In a mask, bit `n` stands for byte `n`.
pub(crate) type Window = [u8; 64];

/// Proof of what the processor can do.
pub(crate) trait Cpu: Copy {
    /// Without them, a mask takes longer than a look at each character.
    const HAS_VECTORS: bool = true;

    /// Runs `work`, which is inlined, with this processor's instructions.
    #[inline(always)]
    fn enable<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    /// The mask of the bytes from `first` to `last`.
    fn between(self, window: &Window, first: u8, last: u8) -> u64;

    #[inline(always)]
    fn equal(self, window: &Window, byte: u8) -> u64 {
        self.between(window, byte, byte)
    }

    /// Writes `base` plus the position of each set bit to the start of `out`, and anything after those.
    #[inline(always)]
    fn write_positions(self, mask: u64, base: u32, out: &mut [u32; 64]) {
        let mut written = 0;
        for (byte, offset) in mask.to_le_bytes().into_iter().zip((0..).step_by(8)) {
            let positions = POSITIONS[usize::from(byte)].map(|position| base + offset + position);
            out[written..][..8].copy_from_slice(&positions);
            written += byte.count_ones() as usize;
        }
    }
}

/// For each byte, the positions of its set bits.
static POSITIONS: [[u32; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut byte = 0;
    while byte < 256 {
        let (mut bits, mut found) = (byte as u32, 0);
        while bits != 0 {
            table[byte][found] = bits.trailing_zeros();
            bits &= bits - 1;
            found += 1;
        }
        byte += 1;
    }
    table
};

/// Any processor.
#[derive(Clone, Copy, Debug)]
pub struct Scalar;

impl Cpu for Scalar {
    const HAS_VECTORS: bool = false;

    #[inline(always)]
    fn between(self, window: &Window, first: u8, last: u8) -> u64 {
        // The product gathers the lowest bits of eight bytes in its highest byte.
        const GATHER: u64 = 0x0102_0408_1020_4080;
        let flags: Window = std::array::from_fn(|at| u8::from(window[at].wrapping_sub(first) <= last - first));
        let groups = flags.as_chunks().0.iter();
        groups.rfold(0, |mask, &group| mask << 8 | u64::from_le_bytes(group).wrapping_mul(GATHER) >> 56)
    }
}

/// A set of instructions that this processor has.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Processor {
    #[cfg(target_arch = "x86_64")]
    Avx512(x86::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(neon::Neon),
    #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
    Simd128(wasm::Simd128),
    Scalar(Scalar),
}

impl Processor {
    /// All that can be used here, the fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let found = [
            #[cfg(target_arch = "x86_64")]
            x86::Avx512::detect().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            x86::Avx2::detect().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            neon::Neon::detect().map(Self::Neon),
            #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
            Some(Self::Simd128(wasm::Simd128)),
            Some(Self::Scalar(Scalar)),
        ];
        found.into_iter().flatten()
    }

    pub(crate) fn best() -> Self {
        Self::available().next().expect("the scalar path is always there")
    }
}

/// Evaluates `$work` with the instructions of a [`Processor`]. What it calls must be `#[inline(always)]` to get them.
#[rustfmt::skip]
macro_rules! with_cpu {
    ($processor:expr, |$cpu:ident| $work:expr) => {
        match $processor {
            #[cfg(target_arch = "x86_64")]
            Processor::Avx512($cpu) => $cpu.enable(#[inline(always)] || $work),
            #[cfg(target_arch = "x86_64")]
            Processor::Avx2($cpu) => $cpu.enable(#[inline(always)] || $work),
            #[cfg(target_arch = "aarch64")]
            Processor::Neon($cpu) => $cpu.enable(#[inline(always)] || $work),
            #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
            Processor::Simd128($cpu) => $cpu.enable(#[inline(always)] || $work),
            Processor::Scalar($cpu) => $cpu.enable(#[inline(always)] || $work),
        }
    };
}
pub(crate) use with_cpu;

/// Starts to fetch `value` into the processor's cache.
#[inline(always)]
pub(crate) fn prefetch<T>(value: &T) {
    cfg_select! {
        target_arch = "x86_64" => { x86::prefetch(value) }
        target_arch = "aarch64" => { neon::prefetch(value) }
        _ => { let _ = value; }
    }
}

/// The positions of the set bits, lowest first.
#[inline(always)]
pub(crate) fn set_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| mask.trailing_zeros() as usize % 64);
        mask &= mask.wrapping_sub(1);
        lowest
    })
}
