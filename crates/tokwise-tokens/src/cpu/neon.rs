use std::arch::aarch64::*;
use std::arch::asm;

use super::{Cpu, Window};

/// Exists only where the processor has NEON, as every 64-bit ARM for applications does.
#[derive(Clone, Copy, Debug)]
pub struct Neon(());

impl Neon {
    pub(super) fn detect() -> Option<Self> {
        (cfg!(target_endian = "little") && std::arch::is_aarch64_feature_detected!("neon")).then_some(Self(()))
    }
}

impl Cpu for Neon {
    #[inline(always)]
    fn between(self, window: &Window, first: u8, last: u8) -> u64 {
        // SAFETY: `self` proves NEON, and the load reads the window's 64 bytes.
        unsafe { between(vld4q_u8(window.as_ptr()), first, last) }
    }
}

/// NEON has no instruction that gathers one bit of each byte. So the bytes are dealt out to four vectors in turn, and
/// the results are shifted into one another, until each byte has those of four neighbours.
#[inline]
#[target_feature(enable = "neon")]
fn between(uint8x16x4_t(a, b, c, d): uint8x16x4_t, first: u8, last: u8) -> u64 {
    let test = |bytes| vcleq_u8(vsubq_u8(bytes, vdupq_n_u8(first)), vdupq_n_u8(last - first));
    let fours = vsriq_n_u8::<2>(vsriq_n_u8::<1>(test(d), test(c)), vsriq_n_u8::<1>(test(b), test(a)));
    let in_both_halves = vsriq_n_u8::<4>(fours, fours);
    vget_lane_u64::<0>(vreinterpret_u64_u8(vshrn_n_u16::<4>(vreinterpretq_u16_u8(in_both_halves))))
}

#[inline(always)]
pub(super) fn prefetch<T>(value: &T) {
    // SAFETY: every 64-bit ARM processor has this instruction, and it changes nothing that a program can see.
    unsafe { asm!("prfm pldl1keep, [{}]", in(reg) value, options(readonly, nostack, preserves_flags)) }
}
