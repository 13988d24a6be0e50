//! The memory of a cache of counts.

cfg_select! {
    target_family = "wasm" => {
        /// WebAssembly has no pages to map.
        pub(crate) struct Pages(Vec<u64>);

        impl Pages {
            pub fn zeroed(bytes: usize, _is_all_used: bool) -> Self {
                Self(vec![0; bytes.div_ceil(size_of::<u64>())])
            }

            pub fn bytes(&mut self) -> &mut [u8] {
                bytemuck::cast_slice_mut(&mut self.0)
            }
        }
    }
    _ => {
        /// A page takes memory only once it is touched.
        pub(crate) struct Pages(memmap2::MmapMut);

        impl Pages {
            pub fn zeroed(bytes: usize, is_all_used: bool) -> Self {
                const HUGE_PAGE: usize = 2 << 20;
                let bytes = if is_all_used { bytes.next_multiple_of(HUGE_PAGE) } else { bytes };
                let mut mapped = memmap2::MmapMut::map_anon(bytes).expect("2 MB of memory");
                if is_all_used {
                    // One huge page, where it is granted, spares hundreds of page faults.
                    #[cfg(target_os = "linux")]
                    drop(mapped.advise(memmap2::Advice::HugePage));
                    // A page that is first read and then written faults twice.
                    mapped[0] = 0;
                }
                Self(mapped)
            }

            pub fn bytes(&mut self) -> &mut [u8] {
                &mut self.0
            }
        }
    }
}
