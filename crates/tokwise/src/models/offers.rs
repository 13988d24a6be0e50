//! What one host asks for each model. Its lines are found when the host is first needed, and parsed one by one.

use std::collections::BTreeMap;

use rust_decimal::Decimal;
use serde::Deserialize;

use super::Prices;
use super::names::{Key, have_other_owners, split_scope, without_variant};
use super::unread::{TESTED, Unread};

/// Sorted lines of `HOST[/REGION]`, the model's names and its terms, with a tab between two.
const LINES: &str = include_str!("../../data/offers.tsv");
/// The scope of a Bedrock model that any region may serve, which has no regional premium.
const EVERY_REGION: &str = "global";
/// The scope and the regions of the cloud for the US government, whose prices are like no other's.
const GOVERNMENT: &str = "us-gov";

#[derive(Debug)]
pub(super) struct Offers(Vec<Offer>);

#[derive(Debug)]
pub(super) struct Offer {
    region: Option<&'static str>,
    names: &'static str,
    terms: Unread<Terms>,
}

/// The fields are those of a [`Model`](super::Model).
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Terms {
    pub window: Option<u64>,
    pub input_limit: Option<u64>,
    pub cache_minimum: Option<u64>,
    pub prices: Vec<Prices>,
    pub price_factors: BTreeMap<String, Decimal>,
    pub off_peak: Vec<(u32, u32)>,
}

impl Offers {
    pub fn of(host: &str) -> Self {
        let offer = |line: &'static str| {
            let (place, rest) = line.split_once('\t')?;
            let region = place.strip_prefix(host).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
            let (names, terms) = rest.split_at(rest.find("\t{").expect(TESTED));
            Some(Offer { region: region.strip_prefix('/'), names, terms: Unread::new(terms) })
        };
        Self(LINES[first_line_from(host)..].lines().map_while(offer).collect())
    }

    /// Those that hold in a region, or with `None` where no region is stated.
    pub fn all(&self, region: Option<&str>) -> impl Iterator<Item = &Offer> {
        self.0.iter().filter(move |offer| offer.region.is_none() || offer.region == region)
    }

    /// A region in which this name has a price.
    pub fn region_with(&self, name: &str) -> Option<&'static str> {
        let key = Key::of(name);
        self.0
            .iter()
            .filter(|offer| offer.names().any(|own| key.distance(own).is_some()))
            .find_map(|offer| offer.region)
    }

    pub fn has_region(&self, region: &str) -> bool {
        self.0.iter().any(|offer| offer.region == Some(region))
    }

    pub fn named(&self, region: Option<&str>, name: &str) -> Option<&Offer> {
        // A region's lines come after the host's own, and replace them.
        self.all(region).filter(|offer| offer.names().any(|own| own == name)).last()
    }

    /// The offer whose name is another spelling of this one.
    pub fn nearest(&self, region: Option<&str>, name: &str) -> Option<&Offer> {
        let key = Key::of(name);
        let is_for_government = name.contains(GOVERNMENT);
        // In an ARN, and behind LiteLLM's region, what comes before the slash is no owner.
        let may_have_an_owner = !name.starts_with("arn:") && region.is_none_or(|region| !name.starts_with(region));
        let fit = |offer: &Offer, own: &'static str| {
            let distance = key.distance(own).filter(|_| without_variant(own).is_none())?;
            let is_in_government_region = offer.region.is_some_and(|region| region.starts_with(GOVERNMENT));
            let is_in_other_cloud = !is_in_government_region && own.contains(GOVERNMENT) != is_for_government;
            if is_in_other_cloud || may_have_an_owner && have_other_owners(name, own) {
                return None;
            }
            // Of two that fit alike, the region's comes first.
            Some(((scope_distance(name, own)?, distance, offer.region.is_none()), own))
        };
        let fits = self.all(region).flat_map(|offer| offer.names().filter_map(move |own| fit(offer, own)));
        let (_, nearest) = fits.min()?;
        self.named(region, nearest)
    }
}

impl Offer {
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.names.split('\t')
    }

    pub fn terms(&self) -> &Terms {
        self.terms.get()
    }
}

/// How well the regions of a listed Bedrock name fit those asked for. The premium depends on them, so a name
/// with a region never takes the price of one for every region, nor the reverse.
fn scope_distance(asked: &str, listed: &str) -> Option<u8> {
    let [asked, listed] = [asked, listed].map(|name| split_scope(name).0);
    let is_regional = |scope: &[&str]| matches!(scope, [regions, _] if *regions != EVERY_REGION);
    let is_global = |scope: &[&str]| scope.first() == Some(&EVERY_REGION);
    if asked == listed || asked.is_empty() && is_global(&listed) {
        Some(0)
    } else if is_regional(&asked) && is_global(&listed) || is_global(&asked) && is_regional(&listed) {
        None
    } else {
        Some(if is_regional(&asked) == is_regional(&listed) { 1 } else { 2 })
    }
}

/// The start of the first line that is not sorted before this host. Bisecting leaves most of the text unread.
fn first_line_from(host: &str) -> usize {
    let (mut start, mut end) = (0, LINES.len());
    while start < end {
        let middle = start.midpoint(end);
        let line = memchr::memrchr(b'\n', &LINES.as_bytes()[..middle]).map_or(0, |newline| newline + 1);
        if &LINES[line..] < host {
            start = line + LINES[line..].find('\n').expect(TESTED) + 1;
        } else {
            end = line;
        }
    }
    start
}
