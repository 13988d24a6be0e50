//! The WebAssembly half of the npm package. `js/src` turns what users hold into bytes and JSON, and the JSON that comes
//! back into typed objects. Moments are milliseconds since 1970.
#![allow(missing_docs, reason = "js/src documents what users call")]

mod convert;
mod engine;
mod live;
mod reports;

use tokwise::Encoding;
use wasm_bindgen::prelude::*;

/// Takes the file `NAME.compact` of a built-in tokenizer.
#[wasm_bindgen]
pub fn supply(name: &str, compact: &[u8]) {
    if let Ok(encoding) = name.parse::<Encoding>() {
        encoding.supply(compact);
    }
}

#[wasm_bindgen(js_name = isHost)]
pub fn is_host(name: &str) -> bool {
    tokwise::Host::named(name).is_some()
}
