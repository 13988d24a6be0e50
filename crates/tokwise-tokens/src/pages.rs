//! The memory of a cache of counts.

cfg_select! {
    target_family = "wasm" => {
        /// WebAssembly has no pages to map.
        pub(crate) struct Pages(Vec<u128>);

        impl Pages {
            pub fn zeroed(entries: usize) -> Self {
                Self(vec![0; entries])
            }
        }
    }
    _ => {
        pub(crate) struct Pages(memmap2::MmapMut);

        impl Pages {
            pub fn zeroed(entries: usize) -> Self {
                let mapped = memmap2::MmapMut::map_anon(entries * size_of::<u128>()).expect("2 MB of memory");
                // Look-ups land all over the table. One huge page, where it is granted, spares them the translation.
                #[cfg(target_os = "linux")]
                drop(mapped.advise(memmap2::Advice::HugePage));
                let mut pages = Self(mapped);
                // A page that is first read and then written faults twice.
                pages.entries_mut().iter_mut().step_by(256).for_each(|entry| *entry = 0);
                pages
            }
        }
    }
}

impl Pages {
    #[inline(always)]
    pub fn entries(&self) -> &[u128] {
        bytemuck::cast_slice(&self.0)
    }

    #[inline(always)]
    pub fn entries_mut(&mut self) -> &mut [u128] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}
