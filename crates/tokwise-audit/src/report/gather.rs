//! Adds up threads into an audit.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use rust_decimal::Decimal;
use tokwise::Tokwise;
use tokwise::prune::Kind;

use super::*;
use crate::explain::{self, Priced, float};
use crate::habits::Habits;
use crate::history::History;
use crate::replay::{Recording, Remedied, Replayed};
use crate::thread::{Figures, Thread};
use crate::{By, Options};

const DEAREST: usize = 10;
/// A change below this share is rounding.
const NOTICEABLE: f64 = 0.000_5;

#[derive(Default)]
pub(crate) struct Gathered {
    rows: BTreeMap<String, Totals>,
    causes: BTreeMap<(CauseKind, String), Sum>,
    dearest: Vec<DearResult>,
    remedies: BTreeMap<RemedyKind, Change>,
    /// Whether some replayed thread's cache can be kept warm, also on a prefix-bound model, also under a login.
    can_be_kept_warm: bool,
    needs_the_provider_to_clear: bool,
    is_subscriber: bool,
    reported: Option<Decimal>,
    replayed: Option<Decimal>,
    conversations: Vec<Conversation>,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    count: u64,
    tokens: u64,
    dollars: Option<Decimal>,
}

#[derive(Clone, Copy, Default)]
struct Change {
    untouched: Decimal,
    changed: Decimal,
    conversations: u64,
    dearer_conversations: u64,
    prefix_bound_conversations: u64,
    calls: u64,
    needy_calls: u64,
}

/// Estimates are added as decimals, so that the order of the threads does not show in the sums.
fn dollars(amount: f64) -> Decimal {
    Decimal::new((amount * 1e6).round() as i64, 6)
}

fn either<T: std::ops::Add<Output = T>>(a: Option<T>, b: Option<T>) -> Option<T> {
    a.into_iter().chain(b).reduce(|a, b| a + b)
}

fn stated(name: &str) -> Option<String> {
    Some(name.to_owned()).filter(|name| !name.is_empty())
}

impl Sum {
    fn add(&mut self, other: Self) {
        *self = Self {
            count: self.count + other.count,
            tokens: self.tokens + other.tokens,
            dollars: either(self.dollars, other.dollars),
        };
    }
}

impl Change {
    fn add(&mut self, other: Self) {
        self.untouched += other.untouched;
        self.changed += other.changed;
        self.conversations += other.conversations;
        self.dearer_conversations += other.dearer_conversations;
        self.prefix_bound_conversations += other.prefix_bound_conversations;
        self.calls += other.calls;
        self.needy_calls += other.needy_calls;
    }
}

impl Totals {
    fn of(figures: Figures, cost_usd: Option<Decimal>) -> Self {
        let input_tokens = figures.input.into();
        let output_tokens = figures.output.into();
        let is_unpriced = cost_usd.is_none();
        Self {
            requests: 1,
            input_tokens,
            cache_read_tokens: figures.read.into(),
            cache_write_tokens: figures.written.map(Into::into),
            output_tokens,
            cost_usd,
            unpriced_requests: is_unpriced.into(),
            unpriced_tokens: if is_unpriced { input_tokens + output_tokens } else { 0 },
        }
    }

    fn add(&mut self, other: &Self) {
        self.requests += other.requests;
        self.input_tokens += other.input_tokens;
        self.cache_read_tokens += other.cache_read_tokens;
        self.cache_write_tokens = either(self.cache_write_tokens, other.cache_write_tokens);
        self.output_tokens += other.output_tokens;
        self.cost_usd = either(self.cost_usd, other.cost_usd);
        self.unpriced_requests += other.unpriced_requests;
        self.unpriced_tokens += other.unpriced_tokens;
    }
}

impl Gathered {
    pub fn add(&mut self, thread: &Thread, habits: Option<&Habits>, tokwise: &Tokwise, options: &Options) {
        if !thread.requests.iter().any(|request| request.counts) {
            return;
        }
        let history = History::of(thread, tokwise.catalogue());
        let priced = explain::price(thread, &history, tokwise.catalogue());
        self.add_requests(thread, &priced, options);
        self.add_parts(thread, &history, &priced);
        let recording = Recording { thread, history: &history, priced: &priced, habits, tokwise };
        if let Some(replayed) = recording.replay() {
            self.can_be_kept_warm |= habits.is_some();
            self.needs_the_provider_to_clear |= habits.is_some_and(|habits| habits.has_bound_model);
            self.is_subscriber |= habits.is_some_and(|habits| habits.is_subscriber);
            self.add_remedies(replayed);
        }
    }

    fn add_remedies(&mut self, replayed: Replayed) {
        let untouched = dollars(replayed.untouched);
        self.reported = either(self.reported, Some(dollars(replayed.reported)));
        self.replayed = either(self.replayed, Some(untouched));
        for Remedied { kind, bill, calls, needy_calls } in replayed.remedies {
            let is_dearer = bill > replayed.untouched * (1.0 + NOTICEABLE);
            let is_bound = replayed.is_prefix_bound && kind.edits_the_history();
            self.remedies.entry(kind).or_default().add(Change {
                untouched,
                changed: dollars(bill),
                conversations: 1,
                dearer_conversations: is_dearer.into(),
                prefix_bound_conversations: is_bound.into(),
                calls,
                needy_calls,
            });
        }
    }

    fn add_requests(&mut self, thread: &Thread, priced: &[Priced], options: &Options) {
        let zone = options.zone.clone().unwrap_or(TimeZone::UTC);
        let mut output = Sum::default();
        let mut conversation = Conversation {
            id: thread.id.clone(),
            agent: thread.agent,
            project: stated(&thread.project),
            model: None,
            window: None,
            started: None,
            totals: Totals::default(),
            points: Vec::new(),
        };
        let mut last_model = "";
        for (request, priced) in thread.requests.iter().zip(priced).filter(|(request, _)| request.counts) {
            let totals = Totals::of(request.figures, priced.cost);
            let at = request.at.and_then(|at| Timestamp::from_second(at).ok());
            last_model = priced.model.map_or(&thread.names[usize::from(request.model)], |model| &model.name);
            if let Some(by) = options.by {
                let day = || at.map(|at| zone.to_datetime(at).date().to_string()).unwrap_or_default();
                let key = match by {
                    By::Day => day(),
                    By::Month => day().chars().take("2026-12".len()).collect(),
                    By::Model => last_model.into(),
                    By::Project => thread.project.clone(),
                    By::Conversation => thread.id.clone(),
                };
                self.rows.entry(key).or_default().add(&totals);
            }
            if let Some(miss) = priced.miss {
                self.cause(CauseKind::CacheMiss, miss.cause.name()).add(Sum {
                    count: 1,
                    tokens: miss.tokens,
                    dollars: miss.cost_usd,
                });
            }
            output.add(Sum {
                count: 1,
                tokens: totals.output_tokens,
                dollars: priced.cost.map(|cost| cost - dollars(priced.input_cost)),
            });
            conversation.totals.add(&totals);
            conversation.started = conversation.started.or(at);
            conversation.window = priced.model.and_then(tokwise::Model::max_input);
            conversation.points.push(Point {
                input_tokens: request.figures.input,
                is_miss: priced.miss.is_some(),
                is_compacted: priced.is_compacted,
            });
        }
        self.cause(CauseKind::Output, "").add(output);
        self.conversations.push(Conversation { model: stated(last_model), ..conversation });
    }

    fn cause(&mut self, kind: CauseKind, name: &str) -> &mut Sum {
        self.causes.entry((kind, name.into())).or_default()
    }

    fn add_parts(&mut self, thread: &Thread, history: &History, priced: &[Priced]) {
        let burdens = explain::burdens(thread, history, priced);
        let mut sums = BTreeMap::<_, Sum>::new();
        let mut results = Vec::new();
        for (part, burden) in history.parts.iter().zip(burdens).filter(|(_, burden)| burden.times_sent > 0) {
            let kind = if part.kind == Kind::Preamble {
                CauseKind::Preamble
            } else if part.kind == Kind::Result {
                CauseKind::Results
            } else {
                CauseKind::Messages
            };
            let sum = Sum {
                count: 1,
                tokens: part.tokens * burden.times_sent,
                dollars: burden.is_priced.then(|| dollars(burden.dollars)),
            };
            sums.entry((kind, part.tool)).or_default().add(sum);
            results.extend((kind == CauseKind::Results).then_some((part, burden, sum)));
        }
        sums.into_iter().for_each(|((kind, tool), sum)| self.cause(kind, &thread.names[usize::from(tool)]).add(sum));
        results.sort_by(|a, b| b.1.dollars.total_cmp(&a.1.dollars).then(b.2.tokens.cmp(&a.2.tokens)));
        self.keep_dearest(results.iter().take(DEAREST).map(|(part, burden, sum)| DearResult {
            conversation: thread.id.clone(),
            tool: stated(&thread.names[usize::from(part.tool)]),
            tokens: part.tokens,
            times_sent: burden.times_sent,
            cost_usd: sum.dollars,
        }));
    }

    fn keep_dearest(&mut self, more: impl IntoIterator<Item = DearResult>) {
        self.dearest.extend(more);
        self.dearest.sort_by_key(|result| Reverse((result.cost_usd, result.tokens * result.times_sent)));
        self.dearest.truncate(DEAREST);
    }

    pub fn merge(mut self, other: Self) -> Self {
        other.rows.into_iter().for_each(|(key, totals)| self.rows.entry(key).or_default().add(&totals));
        other.causes.into_iter().for_each(|(key, sum)| self.causes.entry(key).or_default().add(sum));
        other.remedies.into_iter().for_each(|(kind, change)| self.remedies.entry(kind).or_default().add(change));
        self.keep_dearest(other.dearest);
        self.can_be_kept_warm |= other.can_be_kept_warm;
        self.needs_the_provider_to_clear |= other.needs_the_provider_to_clear;
        self.is_subscriber |= other.is_subscriber;
        self.reported = either(self.reported, other.reported);
        self.replayed = either(self.replayed, other.replayed);
        self.conversations.extend(other.conversations);
        self
    }

    pub fn finish(mut self, prices_of: Date) -> Audit {
        let mut totals = Totals::default();
        self.conversations.iter().for_each(|conversation| totals.add(&conversation.totals));
        totals.cost_usd = totals.cost_usd.map(|cost| cost.normalize());
        self.conversations
            .sort_by_key(|conversation| Reverse((conversation.totals.cost_usd, conversation.totals.input_tokens)));
        let mut servers: BTreeMap<_, Sum> = BTreeMap::new();
        for ((kind, tool), sum) in &self.causes {
            if let Some((server, _)) = tool.strip_prefix("mcp__").and_then(|rest| rest.split_once("__")) {
                servers.entry((*kind, server.to_owned())).or_default().add(*sum);
            }
        }
        self.remedies.retain(|kind, _| match kind {
            RemedyKind::WarmCache | RemedyKind::WarmCacheAndAuto => self.can_be_kept_warm,
            RemedyKind::WarmCacheAndProviderClearing => self.needs_the_provider_to_clear,
            RemedyKind::Auto | RemedyKind::Threshold | RemedyKind::LongCache | RemedyKind::ShortCache => true,
        });
        let mut remedies: Vec<Remedy> = self.remedies.into_iter().map(|(kind, change)| remedy(kind, change)).collect();
        // Among equals the simplest comes first, as the kinds do.
        remedies.sort_by_key(|remedy| remedy.change_usd);
        Audit {
            totals,
            skipped_lines: 0,
            unread_files: Vec::new(),
            prices_of,
            rows: self.rows.into_iter().map(|(key, totals)| Row { key: stated(&key), totals }).collect(),
            causes: dearest_first(self.causes),
            mcp_servers: dearest_first(servers),
            dearest_results: self.dearest,
            remedies,
            is_subscriber: self.is_subscriber,
            reported_input_usd: self.reported,
            replayed_input_usd: self.replayed,
            conversations: self.conversations,
        }
    }
}

fn dearest_first(sums: BTreeMap<(CauseKind, String), Sum>) -> Vec<Cause> {
    let cause = |((kind, name), sum): ((CauseKind, String), Sum)| Cause {
        kind,
        name: stated(&name),
        count: sum.count,
        tokens: sum.tokens,
        cost_usd: sum.dollars,
    };
    let mut causes: Vec<Cause> = sums.into_iter().map(cause).filter(|cause| cause.tokens > 0).collect();
    causes.sort_by_key(|cause| Reverse((cause.cost_usd, cause.tokens)));
    causes
}

fn remedy(kind: RemedyKind, change: Change) -> Remedy {
    let command = match kind {
        RemedyKind::Auto => "tokwise run --policy auto -- AGENT",
        RemedyKind::Threshold => "tokwise run --policy threshold -- AGENT",
        RemedyKind::LongCache => "tokwise run --cache-ttl 1h -- AGENT",
        RemedyKind::ShortCache => "tokwise run --cache-ttl 5m -- AGENT",
        RemedyKind::WarmCache => "tokwise run --cache auto -- AGENT",
        RemedyKind::WarmCacheAndAuto => "tokwise run --cache auto --policy auto -- AGENT",
        RemedyKind::WarmCacheAndProviderClearing => {
            "tokwise run --cache auto --policy auto --provider-clearing -- AGENT"
        }
    };
    let change_usd = change.changed - change.untouched;
    let change_percent = (10_000.0 * float(change_usd.checked_div(change.untouched))).round() / 100.0;
    let needy_percent = (kind.prunes() && change.calls > 0)
        .then(|| (10_000.0 * change.needy_calls as f64 / change.calls as f64).round() / 100.0);
    Remedy {
        kind,
        command,
        change_usd,
        change_percent,
        conversations: change.conversations,
        dearer_conversations: change.dearer_conversations,
        prefix_bound_conversations: change.prefix_bound_conversations,
        calls: change.calls,
        needy_calls: change.needy_calls,
        needy_percent,
    }
}
