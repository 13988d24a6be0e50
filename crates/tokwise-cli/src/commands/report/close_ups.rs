//! Packs what the page shows of each conversation. Packed, thousands of them fit a file that can be mailed, and the
//! browser unpacks only those that are looked at.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::write::GzEncoder;
use jiff::tz::TimeZone;
use rayon::prelude::*;
use serde::Serialize;
use tokwise_audit::{Conversation, Detail, MakeUp};

use crate::commands::audit::close_up::CloseUp;
use crate::commands::audit::tables::ShortIds;

/// So many conversations are packed together.
pub const PACK: usize = 25;

#[derive(Serialize)]
struct Packed<'a> {
    #[serde(flatten)]
    close_up: CloseUp,
    parent: &'a Option<String>,
    chart: Chart<'a>,
}

/// The window over time. Requests are numbered from 1.
#[derive(Serialize)]
struct Chart<'a> {
    /// The requests that were sampled, and for each the tokens of every layer.
    requests: Vec<u64>,
    layers: Vec<&'a [u64]>,
    window: Option<u64>,
    misses: Vec<u64>,
    compactions: Vec<u64>,
}

/// Each pack is a list in JSON, in gzip, in Base64.
pub fn packs(conversations: &[Conversation], ids: &ShortIds, zone: &TimeZone) -> Result<Vec<String>> {
    let mut children: HashMap<&str, Vec<&Conversation>> = HashMap::new();
    for conversation in conversations {
        conversation.parent.iter().for_each(|parent| children.entry(parent).or_default().push(conversation));
    }
    let pack = |some: &[Conversation]| -> Result<String> {
        let packed: Vec<Option<Packed>> = some.iter().map(|each| packed(each, &children, ids, zone)).collect();
        let mut packer = GzEncoder::new(Vec::new(), flate2::Compression::default());
        std::io::Write::write_all(&mut packer, &serde_json::to_vec(&packed)?)?;
        Ok(BASE64_STANDARD.encode(packer.finish()?))
    };
    conversations.par_chunks(PACK).map(pack).collect()
}

fn packed<'a>(
    conversation: &'a Conversation,
    children: &HashMap<&str, Vec<&Conversation>>,
    ids: &ShortIds,
    zone: &TimeZone,
) -> Option<Packed<'a>> {
    let detail = conversation.detail.as_ref()?;
    let close_up = CloseUp::of(conversation, detail, &descendants(&conversation.id, children), ids, zone);
    Some(Packed { close_up, parent: &conversation.parent, chart: chart(conversation, detail) })
}

fn descendants<'c>(id: &'c str, children: &HashMap<&str, Vec<&'c Conversation>>) -> Vec<&'c Conversation> {
    let mut found = Vec::new();
    let mut seen = HashSet::from([id]);
    let mut waiting = vec![id];
    while let Some(parent) = waiting.pop() {
        for &child in children.get(parent).into_iter().flatten().filter(|child| child.id != id) {
            found.push(child);
            waiting.extend(seen.insert(&child.id).then_some(&*child.id));
        }
    }
    found.sort_by_key(|child| std::cmp::Reverse(child.totals.cost_usd));
    found
}

fn chart<'a>(conversation: &Conversation, detail: &'a Detail) -> Chart<'a> {
    let numbered = (1..).zip(&conversation.points);
    Chart {
        requests: detail.make_up.iter().map(|sample| sample.request).collect(),
        layers: detail.make_up.iter().map(|MakeUp { tokens, .. }| &tokens[..]).collect(),
        window: conversation.window,
        misses: detail.misses.iter().map(|miss| miss.request).collect(),
        compactions: numbered.filter(|(_, point)| point.is_compacted).map(|(number, _)| number).collect(),
    }
}
