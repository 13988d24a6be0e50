//! The tables that the build script wrote. They lie in the binary, unless a WebAssembly host supplies the large ones.

use crate::Encoding;

/// A file of the build script, aligned so that no entry straddles two cache lines.
macro_rules! table {
    ($($name:expr),+) => {{
        #[repr(C, align(64))]
        struct Aligned<Bytes: ?Sized>(Bytes);
        static TABLE: &Aligned<[u8]> = &Aligned(*include_bytes!(concat!(env!("OUT_DIR"), "/", $($name),+)));
        &TABLE.0
    }};
}

/// Declares the static for the tokenizer of this name, which `$new` makes from its [`Tables`].
macro_rules! vocabulary {
    ($static:ident: $type:ty = $name:literal, $new:path) => {
        cfg_select! {
            all(target_family = "wasm", feature = "supplied-vocabularies") => {
                pub(crate) static $static: std::sync::LazyLock<$type> =
                    std::sync::LazyLock::new(|| $new(Tables::supplied($name).expect("`is_loaded` was asked first")));
            }
            _ => {
                pub(crate) static $static: $type = $new(Tables(table!($name, ".tables")));
            }
        }
    };
}

/// Views a table as `COUNT` entries of `WIDTH` bytes, so that masked indices need no bounds check.
pub(crate) const fn entries<const WIDTH: usize, const COUNT: usize>(table: &[u8]) -> &[[u8; WIDTH]; COUNT] {
    table.as_chunks().0.first_chunk().expect("the build script wrote the whole table")
}

/// The large tables of one tokenizer, end to end.
#[derive(Clone, Copy)]
pub(crate) struct Tables<'a>(pub &'a [u8]);

impl<'a> Tables<'a> {
    /// Takes the next table off the front.
    pub const fn take<const WIDTH: usize, const COUNT: usize>(&mut self) -> &'a [[u8; WIDTH]; COUNT] {
        let (table, rest) = self.0.split_at(WIDTH * COUNT);
        self.0 = rest;
        entries(table)
    }

    /// The last table, whose size may vary.
    pub const fn rest(self) -> &'a [u8] {
        self.0
    }
}

cfg_select! {
    all(target_family = "wasm", feature = "supplied-vocabularies") => {
        thread_local! {
            static SUPPLIED: std::cell::RefCell<Vec<(Encoding, Tables<'static>)>> = Default::default();
        }

        impl Tables<'static> {
            pub fn supplied(name: &str) -> Option<Self> {
                let is_wanted = |(encoding, _): &&(Encoding, Self)| encoding.name() == name;
                SUPPLIED.with_borrow(|supplied| supplied.iter().find(is_wanted).map(|(_, tables)| *tables))
            }
        }

        impl Encoding {
            /// Whether it can count. One that cannot would panic.
            #[doc(hidden)]
            pub fn is_loaded(self) -> bool {
                self == Self::Chars || Tables::supplied(self.name()).is_some()
            }

            /// Takes the file `NAME.compact` that the build script of this very release wrote.
            #[doc(hidden)]
            pub fn supply(self, compact: &[u8]) {
                if !self.is_loaded() {
                    let tables = crate::compact::expand(compact);
                    SUPPLIED.with_borrow_mut(|supplied| supplied.push((self, Tables(tables.leak()))));
                }
            }
        }
    }
    _ => {
        impl Encoding {
            /// Always true, since the vocabularies are in the binary.
            #[doc(hidden)]
            pub fn is_loaded(self) -> bool {
                true
            }

            /// Does nothing, for the same reason.
            #[doc(hidden)]
            pub fn supply(self, _: &[u8]) {}
        }
    }
}
