//! What an image of a given size costs. No rule enlarges an image, and each keeps its aspect ratio.

use serde::Deserialize;

use crate::image::Detail;

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub(crate) enum ImageRule {
    /// Claude: 28-pixel patches, at the largest size within both limits.
    Fitted {
        side: u64,
        tokens: u64,
        frame: u64,
    },
    /// OpenAI's older models: 512-pixel tiles.
    Tiles {
        base: u64,
        tile: u64,
    },
    /// OpenAI's newer models: 32-pixel patches, times a factor.
    Patches {
        factor: f64,
        frame: u64,
        low: Option<Limit>,
        high: Limit,
        original: Option<Limit>,
        #[serde(default)]
        auto_is_original: bool,
    },
    /// Gemini 2.0: the whole image, and crops of a large one.
    Crops {
        tile: u64,
    },
    Flat {
        tokens: u64,
    },
    /// Gemini 3: the grid of the image's shape that fits a budget.
    Budget {
        low: u64,
        medium: u64,
        high: u64,
        ultra_high: u64,
    },
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub(crate) struct Limit {
    side: u64,
    patches: Option<u64>,
}

impl ImageRule {
    /// The tokens of the image and its framing.
    pub fn tokens(&self, (width, height): (u32, u32), detail: Detail) -> u64 {
        let (long, short) = (u64::from(width.max(height)), u64::from(width.min(height)));
        match *self {
            Self::Fitted { side, tokens, frame } => frame + fitted(long, short, side, tokens),
            Self::Tiles { base, .. } if detail == Detail::Low => base,
            Self::Tiles { base, tile } => {
                let (long, short) = shrunk(long, short, 2048, long);
                let (long, short) = shrunk(long, short, 768, short);
                base + tile * squares(long, short, 512)
            }
            Self::Patches { factor, frame, low, high, original, auto_is_original } => {
                let limit = match detail {
                    Detail::Low => low,
                    Detail::Original => original,
                    Detail::Auto if auto_is_original => original,
                    _ => None,
                };
                // The factor is a short decimal, and must not round a whole product up.
                frame + (patches(long, short, limit.unwrap_or(high)) as f64 * factor - 1e-6).ceil() as u64
            }
            Self::Crops { tile } if long <= 384 => tile,
            Self::Crops { tile } => tile * (1 + squares(long, short, (short * 2 / 3).clamp(256, 768))),
            Self::Flat { tokens } => tokens,
            Self::Budget { low, medium, high, ultra_high } => {
                let budget = match detail {
                    Detail::Low => low,
                    Detail::Medium => medium,
                    Detail::Auto | Detail::High => high,
                    Detail::Original => ultra_high,
                };
                ((budget * long / short).isqrt() * (budget * short / long).isqrt().max(1)).min(budget)
            }
        }
    }
}

fn squares(long: u64, short: u64, side: u64) -> u64 {
    long.div_ceil(side) * short.div_ceil(side)
}

/// Scales both sides so that `measured` is at most `limit`.
fn shrunk(long: u64, short: u64, limit: u64, measured: u64) -> (u64, u64) {
    if measured <= limit { (long, short) } else { (long * limit / measured, (short * limit / measured).max(1)) }
}

fn fitted(long: u64, short: u64, side: u64, budget: u64) -> u64 {
    let at = |new_long: u64| {
        let new_short = (new_long as f64 * short as f64 / long as f64).round_ties_even() as u64;
        squares(new_long, new_short.max(1), 28)
    };
    (1..=long.min(side / 28 * 28)).rev().map(at).find(|&tokens| tokens <= budget).unwrap_or(1)
}

fn patches(long: u64, short: u64, limit: Limit) -> u64 {
    let (long, short) = shrunk(long, short, limit.side, long);
    let Some(budget) = limit.patches.filter(|&budget| squares(long, short, 32) > budget) else {
        return squares(long, short, 32);
    };
    let sides = [long as f64, short as f64];
    let scale = (1024.0 * budget as f64 / (sides[0] * sides[1])).sqrt();
    let [a, b] = sides.map(|side| side * scale / 32.0).map(|across| (across + 1e-9).floor().max(1.0) / across);
    let [long, short] = sides.map(|side| ((side * scale * a.min(b) + 1e-6) as u64).max(1));
    squares(long, short, 32)
}

#[cfg(test)]
mod tests {
    use crate::Catalogue;
    use crate::image::Detail::{Auto, High, Low};

    #[test]
    fn the_vendors_examples_hold() {
        // The last figure is what the vendor documents, then the framing that the recordings add.
        let cases = [
            ("claude-sonnet-4-6", (1000, 1000), Auto, 1296 + 3),
            ("claude-sonnet-4-6", (1920, 1080), Auto, 1560 + 3),
            ("claude-sonnet-4-6", (2000, 1500), Auto, 1564 + 3),
            ("claude-sonnet-4-6", (3840, 2160), Auto, 1560 + 3),
            ("claude-opus-4-7", (1000, 1000), Auto, 1296 + 3),
            ("claude-opus-4-7", (1080, 1920), Auto, 2691 + 3),
            ("claude-opus-4-7", (2000, 1500), Auto, 3888 + 3),
            ("claude-opus-4-7", (3840, 2160), Auto, 4784 + 3),
            ("gpt-6-astra", (1024, 1024), High, 1229 + 1),
            ("gpt-6-astra", (2048, 2048), High, 3000 + 1),
            ("gpt-6-astra", (4096, 512), High, 2458 + 1),
            ("gpt-4o", (1024, 1024), High, 765),
            ("gpt-4o", (2048, 4096), High, 1105),
            ("gpt-4o", (4096, 8192), Low, 85),
            ("gemini-2.0-flash", (384, 384), Auto, 258),
            ("gemini-2.0-flash", (960, 540), Auto, 6 * 258 + 258),
            ("gemini-3.5-flash", (100, 100), Auto, 1089),
            ("gemini-3.5-flash", (u32::MAX, 1), Low, 280),
        ];
        let catalogue = Catalogue::built_in();
        for (model, size, detail, want) in cases {
            let rule = catalogue.image_rule(catalogue.find(model).unwrap()).unwrap();
            assert_eq!(rule.tokens(size, detail), want, "{model} {size:?}");
        }
    }
}
