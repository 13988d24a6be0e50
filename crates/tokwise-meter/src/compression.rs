use std::io::{self, Read};

/// Reads a body that has this `Content-Encoding`.
pub(crate) fn decoder<'a>(encoding: &str, bytes: &'a [u8]) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match &*encoding.trim().to_ascii_lowercase() {
        "gzip" | "x-gzip" => Box::new(flate2::read::MultiGzDecoder::new(bytes)),
        "deflate" => Box::new(flate2::read::ZlibDecoder::new(bytes)),
        "br" => Box::new(brotli_decompressor::Decompressor::new(bytes, 1 << 14)),
        "zstd" => Box::new(zstd::Decoder::with_buffer(bytes)?),
        _ => return Err(io::Error::other("its content encoding is not known")),
    })
}

pub(crate) fn is_plain(encoding: &str) -> bool {
    encoding.is_empty() || encoding.eq_ignore_ascii_case("identity")
}
