//! Keeps the tables of each `tokenizer.json` in `tokwise/tokenizers`, in the user's cache folder.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use etcetera::BaseStrategy;
use tokwise::TableStore;

use crate::files;

/// Each has up to 4 MB.
const MOST_FILES: usize = 16;

pub struct CacheFolder;

impl TableStore for CacheFolder {
    fn load(&self, name: &str) -> Option<Vec<u8>> {
        files::read(&path().ok()?.join(name)).ok()
    }

    fn save(&self, name: &str, bytes: &[u8]) {
        let save = || -> Result<()> {
            let folder = path()?;
            fs::create_dir_all(&folder)?;
            files::write_atomically(&folder.join(name), bytes)?;
            remove_oldest(&folder)
        };
        drop(save());
    }
}

fn path() -> Result<PathBuf> {
    Ok(etcetera::choose_base_strategy()?.cache_dir().join("tokwise").join("tokenizers"))
}

fn remove_oldest(folder: &Path) -> Result<()> {
    let mut newest_first: Vec<_> = folder.read_dir()?.flatten().collect();
    newest_first.sort_by_cached_key(|entry| Reverse(entry.metadata().and_then(|file| file.modified()).ok()));
    Ok(newest_first.iter().skip(MOST_FILES).try_for_each(|entry| fs::remove_file(entry.path()))?)
}
