//! The gauge for people.

use anyhow::Result;
use jiff::SignedDuration;
use rust_decimal::Decimal;
use tokwise::prune::Options;
use tokwise::{Encoding, Gauge, Model, Request, Share, ShareKind, Tokwise, grouped};

use crate::output::{BOLD, DIM, RED, YELLOW, bar, counted, dollars, duration, plain, styled, table};
use tokwise::results::Priced;

const LARGEST_SHARES: usize = 8;

pub fn render(priced: &Priced, request: &Request, tokwise: &Tokwise) -> Result<String> {
    let gauge = &priced.gauge;
    let model = tokwise.model_of(request);
    let mark = if gauge.is_estimate { "~" } else { "" };
    // A chat template gives only the total, which is shared out among the parts.
    let part_mark = if gauge.tokenizer.parse::<Encoding>().is_ok() { mark } else { "~" };
    let mut lines = vec![format!(
        "{} {}",
        styled(BOLD, plain(gauge.model.as_deref().unwrap_or("no model named"))),
        styled(
            DIM,
            plain(gauge.host.as_ref().map_or(request.api().to_string(), |host| format!("{} on {host}", request.api())))
        )
    )];
    lines.push(gauge.fill().map(|fill| bar(fill, 30) + " ").unwrap_or_default() + &styled(BOLD, plain(gauge.label())));
    lines.push(styled(DIM, plain(basis(gauge, &model, tokwise))));
    lines.extend([String::new(), shares(gauge, part_mark), String::new()]);

    let mut fact = |name: &str, text: String| lines.push(format!("{}{text}", styled(DIM, format!("{name:<13}"))));
    if gauge.tool_tokens > 0 {
        let [all, turn] = [gauge.tool_tokens, gauge.turn_tool_tokens].map(grouped);
        fact("Tool traffic", format!("{part_mark}{all} tokens, {part_mark}{turn} of them since the last user turn"));
    }
    let catalogue = tokwise.catalogue();
    fact(
        "Input price",
        match priced.input_cost_usd {
            Some(cost) => format!("{mark}{} uncached, at the list prices of {}", dollars(Some(cost)), catalogue.date()),
            None if model.host.is_none() && gauge.model.is_some() => {
                "unknown; --host names who serves the model".into()
            }
            None => "unknown".into(),
        },
    );
    if let Some(text) = with_cache(priced) {
        fact("With cache", text);
    }
    if gauge.window.is_none() {
        fact(
            "Window",
            format!(
                "unknown; state it with --window{}",
                if gauge.model.is_none() { ", or name the model with --model" } else { "" }
            ),
        );
    }
    if let Some(text) = reserved_output(gauge) {
        fact("Output", text);
    }
    if gauge.images > 0 {
        let limit = gauge.image_limit.map(|limit| format!(" of at most {}", grouped(limit))).unwrap_or_default();
        let text = format!("{}{limit}, {} not counted", grouped(gauge.images), grouped(gauge.uncounted_images));
        fact("Images", if gauge.too_many_images { styled(RED, text + ": too many") } else { text });
    }
    fact(
        "Not counted",
        if gauge.uncounted.is_empty() { "nothing".into() } else { styled(YELLOW, plain(gauge.uncounted.join(", "))) },
    );
    if gauge.tool_tokens > 0 {
        let plan = tokwise.prune(request, &Options::threshold(), None)?.plan;
        fact(
            "Prunable",
            match plan.indices().len() {
                0 => format!("nothing: {}", plan.reason()),
                results => format!(
                    "{mark}{} tokens in {}; see `tokwise prune --dry-run`",
                    grouped(plan.reclaimed_tokens()?),
                    counted(results, "old result")
                ),
            },
        );
    }
    Ok(lines.join("\n"))
}

/// `None` where the cache makes no difference to the price.
fn with_cache(priced: &Priced) -> Option<String> {
    let price = priced.price;
    let expected = dollars(price.expected_usd);
    if let Some((read, seconds)) = price.cache_read_tokens.zip(price.warm_seconds) {
        let lifetime = duration(SignedDuration::from_secs(seconds as i64));
        let cold = dollars(price.cold_usd);
        let read = grouped(read);
        return price.expected_usd.map(|_| {
            format!("~{expected} while {read} tokens are warm, for {lifetime} from the last request; then ~{cold}")
        });
    }
    let hint = if price.cache_read_tokens.is_none() { "; --previous tells what is there already" } else { "" };
    (price.expected_usd > priced.input_cost_usd)
        .then(|| format!("~{expected}, since it writes ~{} tokens there{hint}", grouped(price.cache_write_tokens)))
}

/// `None` unless the output that is asked for leaves less room than the window shown.
fn reduced_room(gauge: &Gauge) -> Option<u64> {
    gauge.room.filter(|_| gauge.room < gauge.window)
}

fn reserved_output(gauge: &Gauge) -> Option<String> {
    let room = reduced_room(gauge)?;
    let asked = grouped(gauge.reserved_output_tokens);
    let text = format!("{asked} tokens asked for, which leaves room for {} of input", grouped(room));
    Some(if gauge.tokens > room { styled(RED, text + ": the provider will refuse this request") } else { text })
}

fn basis(gauge: &Gauge, model: &Model, tokwise: &Tokwise) -> String {
    let error = match tokwise.catalogue().accuracy(model).filter(|_| model.tokenizer == gauge.tokenizer) {
        Some(measured) => {
            let p95 = measured.p95_error_percent;
            let bound = if p95 > 0.0 { format!(", 95 % within {p95} %") } else { String::new() };
            format!(
                "exact on {} % of {} recorded text requests{bound}",
                measured.exact_percent,
                grouped(measured.requests)
            )
        }
        None if tokwise.catalogue().has_fitted_template(model) => {
            format!("in the fitted template {}; docs/families.md has its error", model.framing)
        }
        None => "its error for this model is not measured".into(),
    };
    let local = if gauge.is_estimate {
        format!("estimated with {} ({error})", gauge.tokenizer)
    } else {
        format!("counted with {}", gauge.tokenizer)
    };
    match gauge.stale {
        Some(stale) => format!("{local}; the earlier report went unused, since {stale}"),
        None if gauge.history_is_reported => format!("reported by the provider; what came since is {local}"),
        None => local,
    }
}

fn shares(gauge: &Gauge, mark: &str) -> String {
    let name = |share: &Share| {
        if share.kind == ShareKind::Results {
            format!("{} of {}", share.kind, share.tool.as_deref().unwrap_or("unnamed tools"))
        } else {
            share.kind.to_string()
        }
    };
    let (largest, rest) = gauge.shares.split_at(gauge.shares.len().min(LARGEST_SHARES));
    let others =
        (!rest.is_empty()).then(|| (counted(rest.len(), "smaller part"), rest.iter().map(|share| share.tokens).sum()));
    let local: u64 = gauge.shares.iter().map(|share| share.tokens).sum();
    let hidden = gauge
        .history_tokens
        .checked_sub(local)
        .filter(|&tokens| tokens > 0)
        .map(|tokens| ("only in the provider's report".into(), tokens));
    let parts = largest.iter().map(|share| (name(share), share.tokens)).chain(others).chain(hidden);
    table(&["Part", ">Tokens"], parts.map(|(name, tokens)| vec![name, format!("{mark}{}", grouped(tokens))]))
}

#[derive(Default)]
pub struct Total {
    requests: u64,
    tokens: u64,
    cost: Decimal,
    unpriced: u64,
    incomplete: u64,
    is_estimate: bool,
}

impl Total {
    pub fn add(&mut self, priced: &Priced) {
        self.requests += 1;
        self.tokens += priced.gauge.tokens;
        self.cost += priced.input_cost_usd.unwrap_or_default();
        self.unpriced += u64::from(priced.input_cost_usd.is_none());
        self.incomplete += u64::from(!priced.gauge.uncounted.is_empty());
        self.is_estimate |= priced.gauge.is_estimate;
    }
}

pub fn row(id: Option<String>, priced: &Priced) -> Vec<String> {
    let gauge = &priced.gauge;
    let is_crowded_out = reduced_room(gauge).is_some_and(|room| gauge.tokens > room);
    vec![
        id.unwrap_or_default(),
        gauge.model.clone().unwrap_or_default(),
        dollars(priced.input_cost_usd),
        gauge.label() + if is_crowded_out { ", no room for the output asked for" } else { "" },
    ]
}

pub fn batch(rows: Vec<Vec<String>>, total: &Total, failures: usize) -> String {
    if total.requests == 0 {
        return "No line could be used.".into();
    }
    let mark = if total.is_estimate { "~" } else { "" };
    let mut summary = format!("{}: {mark}{} tokens", counted(total.requests, "request"), grouped(total.tokens));
    if total.unpriced < total.requests {
        summary += &format!(", {mark}{} of input at batch prices", dollars(Some(total.cost)));
    }
    let caveats = [
        (total.unpriced, "without a price"),
        (total.incomplete, "with content that is not counted"),
        (failures as u64, "more could not be used"),
    ];
    summary.extend(
        caveats.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("; {} {what}", grouped(*count))),
    );
    format!("{}\n\n{}", table(&["Id", "Model", ">Input price", "Size"], rows), styled(BOLD, summary))
}
