//! An image, of which only the size matters.

use base64::Engine;

use crate::json::{Text, chain};

/// An image in a conversation or a draft.
#[derive(Clone, Copy, Debug)]
pub struct Image<'a> {
    source: Source<'a>,
    pub(crate) detail: Detail,
}

#[derive(Clone, Copy, Debug)]
enum Source<'a> {
    Size(Option<(u32, u32)>),
    /// Base64, perhaps as a `data:` URL.
    Inline(Text<'a>),
    /// A URL or a file's id.
    Elsewhere(Text<'a>),
}

/// The resolution that the request asks for. The numbers enter stored hashes, so they never change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Detail {
    #[default]
    Auto = 0,
    Low = 1,
    Medium = 2,
    High = 3,
    Original = 4,
}

impl Detail {
    /// Reads OpenAI's `detail` and Gemini's `mediaResolution`.
    pub fn named(name: &str) -> Self {
        match name.to_ascii_lowercase().trim_start_matches("media_resolution_") {
            "low" => Self::Low,
            "medium" => Self::Medium,
            "high" => Self::High,
            "original" | "ultra_high" => Self::Original,
            _ => Self::Auto,
        }
    }
}

impl<'a> Image<'a> {
    /// An image of this width and height in pixels.
    pub fn sized(width: u32, height: u32) -> Self {
        Self { source: Source::Size(Some((width, height))), detail: Detail::Auto }
    }

    /// An image whose size is not known. It is reported as uncounted.
    pub fn unknown() -> Self {
        Self { source: Source::Size(None), detail: Detail::Auto }
    }

    /// An image file, sized from its header. `None` if it is no PNG, JPEG, GIF, WebP, HEIF or BMP file.
    pub fn from_file(bytes: &[u8]) -> Option<Self> {
        size_in(bytes).map(|(width, height)| Self::sized(width, height))
    }

    pub(crate) fn inline(data: Text<'a>, detail: Detail) -> Self {
        Self { source: Source::Inline(data), detail }
    }

    pub(crate) fn at(url: Text<'a>, detail: Detail) -> Self {
        let is_inline = url.spelling().starts_with("data:");
        Self { source: if is_inline { Source::Inline(url) } else { Source::Elsewhere(url) }, detail }
    }

    /// Its width and height, where they are known.
    #[doc(hidden)]
    pub fn size(&self) -> Option<(u32, u32)> {
        match self.source {
            Source::Size(size) => size.filter(|&(width, height)| width > 0 && height > 0),
            // A JPEG's size can lie behind a long run of metadata.
            Source::Inline(data) => {
                [1 << 10, 1 << 17, 1 << 22].into_iter().find_map(|head| inline_size(data.head(head)))
            }
            Source::Elsewhere(_) => None,
        }
    }

    pub(crate) fn fingerprint(&self) -> u64 {
        let source = match self.source {
            Source::Size(size) => size.map_or(0, |(width, height)| u64::from(width) << 32 | u64::from(height)),
            Source::Inline(text) | Source::Elsewhere(text) => text.fingerprint(),
        };
        chain(source, self.detail as u64)
    }
}

fn inline_size(head: Text) -> Option<(u32, u32)> {
    let head = head.decode();
    let data = head.split_once(',').map_or(&*head, |(_, data)| data);
    size_in(&decode_base64(data)?)
}

/// Takes either alphabet and line breaks, and drops an incomplete group at the end.
pub(crate) fn decode_base64(text: &str) -> Option<Vec<u8>> {
    let standard = |byte| match byte {
        b'-' => b'+',
        b'_' => b'/',
        other => other,
    };
    let mut digits: Vec<u8> = text.bytes().filter(|byte| !byte.is_ascii_whitespace()).map(standard).collect();
    digits.truncate(digits.len() / 4 * 4);
    base64::prelude::BASE64_STANDARD.decode(digits).ok()
}

fn size_in(bytes: &[u8]) -> Option<(u32, u32)> {
    let size = imagesize::blob_size(bytes).ok()?;
    Some((size.width.try_into().ok()?, size.height.try_into().ok()?)).filter(|&(width, height)| width > 0 && height > 0)
}
