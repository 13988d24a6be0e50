//! Builds a [`Tokwise`] from the user's files: their catalogue, and any `tokenizer.json`.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};

use anyhow::{Context, Result};
use etcetera::BaseStrategy;
use tokwise::{Catalogue, Encoding, Host, OpenModel, Tokenizer, Tokwise};

use crate::cache_folder::CacheFolder;
use crate::{files, output};

#[derive(clap::Args, Clone, Default)]
pub struct CatalogueFile {
    /// A TOML file of models that adds to the built-in catalogue [default: tokwise/models.toml in your config folder]
    #[arg(long, value_name = "FILE", env = "TOKWISE_MODELS", help_heading = "Models")]
    pub models: Option<PathBuf>,
}

#[derive(clap::Args, Clone, Default)]
pub struct Counting {
    /// In place of the model's: chars, o200k_base, cl100k_base, claude-3, claude-4.7, gemini, or a tokenizer.json
    #[arg(long, value_name = "NAME_OR_PATH", value_parser = name_or_path, help_heading = "Models")]
    pub tokenizer: Option<String>,
    #[command(flatten)]
    pub catalogue: CatalogueFile,
}

#[derive(clap::Args)]
pub struct HostName {
    /// Who serves the model, such as bedrock, vertex/us-east5 or openrouter; `tokwise models --hosts` lists them
    #[arg(long)]
    host: Option<String>,
}

impl HostName {
    /// Warns, once, of a name that the catalogue lacks.
    pub fn get(&self) -> Option<&str> {
        static WARNING: Once = Once::new();
        let name = self.host.as_deref()?;
        if Host::named(name).is_none() {
            WARNING.call_once(|| output::warn(format!(
                "--host: the catalogue has no host {name:?}, so any price is that of the model's maker; `tokwise models --hosts` lists them"
            )));
        }
        Some(name)
    }
}

impl CatalogueFile {
    pub fn load(&self) -> Result<Tokwise> {
        let usual = || {
            Some(etcetera::choose_base_strategy().ok()?.config_dir().join("tokwise/models.toml"))
                .filter(|path| path.exists())
        };
        let Some(path) = self.models.clone().or_else(usual) else { return Ok(Tokwise::new()) };
        let text = String::from_utf8(files::read(&path)?).with_context(|| files::name(&path))?;
        let catalogue = Catalogue::built_in().with_overrides(&text).with_context(|| files::name(&path))?;
        // A tokenizer's path in that file is relative to the file.
        let folder = path.parent().map(Path::to_owned).unwrap_or_default();
        Ok(Tokwise::new().with_catalogue(catalogue).with_loader(move |name| load_tokenizer(name, &folder)))
    }
}

impl Counting {
    pub fn load(&self) -> Result<Tokwise> {
        let tokwise = self.catalogue.load()?;
        Ok(match self.chosen()? {
            Some(tokenizer) => tokwise.with_tokenizer(tokenizer),
            None => tokwise,
        })
    }

    /// The tokenizer for plain text, and whether its counts are estimates.
    pub fn for_text(&self, model: Option<&str>) -> Result<(Arc<dyn Tokenizer>, bool)> {
        let Some(name) = model else {
            let tokenizer = self.chosen()?.unwrap_or_else(|| Arc::new(Encoding::O200kBase));
            let is_estimate = !tokenizer.is_exact();
            return Ok((tokenizer, is_estimate));
        };
        let tokwise = self.load()?;
        let (tokenizer, is_estimate) = tokwise.tokenizer_for(&tokwise.catalogue().resolve(Some(name), None))?;
        if tokwise.catalogue().find(name).is_none() && self.tokenizer.is_none() {
            output::warn(format!("the catalogue has no tokenizer for {name}; estimating with {}", tokenizer.name()));
        }
        Ok((tokenizer, is_estimate))
    }

    fn chosen(&self) -> tokwise::Result<Option<Arc<dyn Tokenizer>>> {
        self.tokenizer.as_deref().map(|name| load_tokenizer(name, Path::new(""))).transpose()
    }
}

/// A misspelled name is a wrong call; a file that is missing or broken is unusable input.
pub fn name_or_path(text: &str) -> Result<String, String> {
    match text.parse::<Encoding>() {
        Err(unknown) if !text.contains(['/', '\\']) && !text.ends_with(".json") && !Path::new(text).exists() => {
            Err(unknown.to_string())
        }
        _ => Ok(text.to_owned()),
    }
}

pub fn load_tokenizer(name: &str, folder: &Path) -> tokwise::Result<Arc<dyn Tokenizer>> {
    if let Ok(encoding) = name.parse::<Encoding>() {
        return Ok(Arc::new(encoding));
    }
    let mut path = folder.join(name);
    if !path.exists() {
        name_or_path(name).map_err(|unknown| tokwise::Error::tokenizer(name, unknown))?;
    }
    if path.is_dir() {
        path.push("tokenizer.json");
    }
    let read = || -> Result<_> {
        let jinja =
            files::read_optional(&path.with_file_name("chat_template.jinja"))?.map(String::from_utf8).transpose();
        Ok((
            files::read(&path)?,
            files::read_optional(&path.with_file_name("tokenizer_config.json"))?,
            jinja.context("chat_template.jinja")?,
        ))
    };
    let (tokenizer, config, jinja) = read().map_err(|error| tokwise::Error::tokenizer(name, error.root_cause()))?;
    Ok(Arc::new(
        OpenModel::with_store(name, &tokenizer, &CacheFolder)?.with_template(config.as_deref(), jinja.as_deref())?,
    ))
}

/// Prices change at midnight UTC.
pub fn today() -> jiff::civil::Date {
    tokwise::cache::day_of_prices(jiff::Timestamp::now())
}
