//! Counting, the gauge, pruning, fitting, usage and the catalogue.

use std::sync::Arc;

use rust_decimal::Decimal;
use tokwise::bindings::{Reading, Settings, read_state};
use tokwise::cache::day_of_prices;
use tokwise::results::{Listing, Priced, PruneReport, Served, UsageLine};
use tokwise::{Catalogue, Encoding, Error, Image, Tokenizer, Tokwise, UsageReading, fit, pieces};
use wasm_bindgen::prelude::*;

use crate::convert::{Failure, Result, argument, hint, moment, to_json};
use crate::reports;

#[wasm_bindgen]
extern "C" {
    /// A user's tokenizer. It throws its failure as a string.
    pub type Counter;

    #[wasm_bindgen(method, catch)]
    fn count(this: &Counter, text: &str) -> std::result::Result<f64, JsValue>;
}

struct Custom {
    name: String,
    counter: Counter,
}

impl Tokenizer for Custom {
    fn name(&self) -> &str {
        &self.name
    }

    fn count(&self, text: &str) -> std::result::Result<u64, Box<dyn std::error::Error + Send + Sync>> {
        Ok(self.counter.count(text).map_err(|thrown| thrown.as_string().unwrap_or_default())? as u64)
    }
}

#[wasm_bindgen]
pub struct Engine {
    pub(crate) tokwise: Tokwise,
    /// JavaScript writes a text here, which spares a copy and is several times as fast as passing a string.
    text: Vec<u8>,
}

/// A body that was pruned or fitted.
#[wasm_bindgen(getter_with_clone)]
pub struct Edited {
    pub body: Vec<u8>,
    pub report: String,
    pub state: Option<String>,
}

#[wasm_bindgen]
impl Engine {
    /// With a `counter`, `tokenizer` is only its name. `models` is a catalogue in TOML.
    #[wasm_bindgen(constructor)]
    pub fn new(tokenizer: Option<String>, counter: Option<Counter>, models: Option<String>) -> Result<Self> {
        let mut tokwise = Tokwise::new();
        if let Some(models) = models {
            tokwise = tokwise.with_catalogue(Catalogue::built_in().with_overrides(&models)?);
        }
        if let Some(name) = tokenizer {
            tokwise = tokwise.with_tokenizer(match counter {
                Some(counter) => Arc::new(Custom { name, counter }),
                None => {
                    let unknown = |error| Failure::Argument(format!("tokenizer: {error}"));
                    Arc::new(name.parse::<Encoding>().map_err(unknown)?)
                }
            });
        }
        Ok(Self { tokwise, text: Vec::new() })
    }

    /// Fails as counting would, and counts nothing.
    #[wasm_bindgen(js_name = checkTokenizer)]
    pub fn check_tokenizer(&self, model: Option<String>, host: Option<String>) -> Result<()> {
        match model {
            Some(name) => {
                let model = self.tokwise.catalogue().resolve_on(host.as_deref(), Some(&name), None);
                self.tokwise.tokenizer_for(&model)?;
                self.tokwise.tokenizer_for_text(Some(&name))?
            }
            None => self.tokwise.tokenizer_for_text(None)?,
        };
        Ok(())
    }

    /// The address of room for a text of this many bytes.
    pub fn reserve(&mut self, bytes: usize) -> usize {
        if self.text.len() < bytes {
            self.text = vec![0; bytes];
        }
        self.text.as_mut_ptr().expose_provenance()
    }

    /// Counts the text that was written to that room.
    pub fn count(&self, bytes: usize, model: Option<String>) -> Result<String> {
        let (tokenizer, is_estimate) = self.tokwise.tokenizer_for_text(model.as_deref())?;
        let failed = |cause: &dyn std::fmt::Display| Error::tokenizer(tokenizer.name(), cause);
        let text = simdutf8::basic::from_utf8(&self.text[..bytes]).map_err(|cause| failed(&cause))?;
        let tokens = tokenizer.count(text).map_err(|cause| failed(&cause))?;
        Ok(to_json(&(tokens, tokenizer.name(), is_estimate)))
    }

    pub fn cut(&self, text: &str, max_tokens: f64, keeps_end: bool, model: Option<String>) -> Result<String> {
        let (tokenizer, _) = self.tokwise.tokenizer_for_text(model.as_deref())?;
        let cut = if keeps_end { pieces::end } else { pieces::start };
        Ok(cut(text, max_tokens as u64, &*tokenizer)?.text.into())
    }

    pub fn split(&self, text: &str, max_tokens: f64, overlap: f64, model: Option<String>) -> Result<Vec<String>> {
        let (tokenizer, _) = self.tokwise.tokenizer_for_text(model.as_deref())?;
        let pieces = pieces::split(text, max_tokens as u64, overlap as u64, &*tokenizer)?;
        Ok(pieces.into_iter().map(|piece| piece.text.into()).collect())
    }

    pub fn measure(
        &self,
        body: &[u8],
        reading: &str,
        report: Option<String>,
        window: Option<f64>,
        image_limit: Option<f64>,
    ) -> Result<Measurement> {
        let report = report.as_deref().map(reports::read).transpose()?;
        let mut history = self.tokwise.measure(&*argument::<Reading>(reading)?.parse(body)?, report.as_ref())?;
        if let Some(window) = window {
            history = history.with_window(window as u64);
        }
        if let Some(limit) = image_limit {
            history = history.with_image_limit(limit as u64);
        }
        Ok(Measurement(history))
    }

    pub fn prune(&self, body: &[u8], reading: &str, settings: &str, state: Option<String>, at: f64) -> Result<Edited> {
        let mut state = state.as_deref().map(read_state).transpose()?;
        let mut options = argument::<Settings>(settings)?.into_options();
        options.at = moment(at)?;
        let request = argument::<Reading>(reading)?.parse(body)?;
        let pruned = self.tokwise.prune(&request, &options, state.as_mut())?;
        let report = PruneReport::new(&self.tokwise, &request, &pruned)?.with_hint(hint(pruned.plan.reason()));
        Ok(Edited { body: pruned.body.into(), report: to_json(&report), state: state.map(|state| state.to_json()) })
    }

    pub fn fit(&self, body: &[u8], reading: &str, max_tokens: f64, keep_tools: Vec<String>, at: f64) -> Result<Edited> {
        let mut options = fit::Options::new(max_tokens as u64);
        options.keep_tools = keep_tools;
        options.at = Some(moment(at)?);
        let request = argument::<Reading>(reading)?.parse(body)?;
        let fitted = self.tokwise.fit(&request, &options)?;
        Ok(Edited { report: to_json(&fitted), body: fitted.body.into(), state: None })
    }

    pub fn usage(&self, response: &[u8], model: Option<String>, host: Option<String>, at: f64) -> Result<String> {
        let served = Served { model: model.as_deref(), host: host.as_deref() };
        let day = day_of_prices(moment(at)?);
        Ok(to_json(&UsageLine::new(UsageReading::of(response)?, served, self.tokwise.catalogue(), day)))
    }

    #[wasm_bindgen(js_name = findModel)]
    pub fn find_model(&self, name: &str, host: Option<String>) -> String {
        to_json(&self.tokwise.catalogue().find_on(host.as_deref(), name))
    }

    pub fn catalogue(&self, host: Option<String>) -> String {
        to_json(&Listing::of(self.tokwise.catalogue(), host.as_deref()))
    }
}

#[wasm_bindgen]
pub struct Measurement(tokwise::Measurement);

#[wasm_bindgen]
impl Measurement {
    /// `sizes` has a width and a height for each image. They are 0 where nobody knows them.
    #[wasm_bindgen(js_name = withDraft)]
    pub fn with_draft(&self, text: &str, sizes: &[u32], at: f64) -> Result<String> {
        let images: Vec<Image> =
            sizes.as_chunks().0.iter().map(|&[width, height]| Image::sized(width, height)).collect();
        Ok(to_json(&Priced::new(self.0.with_draft(text, &images)?, &self.0, None, moment(at)?)))
    }
}

/// The exact sum of amounts that this module wrote.
#[wasm_bindgen(js_name = sumOfDollars)]
pub fn sum_of_dollars(amounts: Vec<String>) -> Option<String> {
    let sum = amounts.iter().try_fold(Decimal::ZERO, |sum, amount| sum.checked_add(amount.parse().ok()?))?;
    Some(sum.normalize().to_string())
}

/// The width and the height of an image file, or two zeros.
#[wasm_bindgen(js_name = imageSize)]
pub fn image_size(file: &[u8]) -> Vec<u32> {
    Image::from_file(file).and_then(|image| image.size()).map_or(vec![0, 0], |(width, height)| vec![width, height])
}
