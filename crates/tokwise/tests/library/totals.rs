//! Pins the constants of every framing and image rule, through the totals of made-up requests.
//!
//! For each API, `totals/<api>.toml` holds requests and `totals/<api>.txt` their totals, with a column for one model of
//! each framing. `totals/families.*` do the same for the framings of other families and of hosts.
//!
//! The figures are tokwise's own, so they show that a count has changed, and not that it is right. After a change that
//! is meant, replace the table with the one that the failure prints.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokwise::{Api, Catalogue, Model, Report, Request, ShareKind, Tokwise, Usage};

#[test]
fn anthropic_requests_keep_their_totals() {
    check_requests(Api::Anthropic, "anthropic");
}

#[test]
fn chat_requests_keep_their_totals() {
    check_requests(Api::OpenAiChat, "openai");
}

#[test]
fn responses_requests_keep_their_totals() {
    check_requests(Api::OpenAiResponses, "openai");
}

#[test]
fn gemini_requests_keep_their_totals() {
    check_requests(Api::Gemini, "gemini");
}

#[test]
fn other_families_and_hosts_keep_their_totals() {
    check_file("families", None, |name, style| style == "template" || name.contains('@'));
}

#[test]
fn images_keep_their_tokens() {
    let tokwise = Tokwise::new();
    let tables = Tables::read("images.txt");
    tables.check(|model, row| {
        let (size, detail) = row.split_once(',').unwrap();
        let (width, height) = size.split_once('x').unwrap();
        let url = format!("data:image/png;base64,{}", png(width.parse().unwrap(), height.parse().unwrap()));
        // The rule follows the model and not the API, and this API can spell every detail.
        let image = json!({"type": "image_url", "image_url": {"url": url, "detail": detail}});
        let body = json!({"model": model, "messages": [{"role": "user", "content": [image]}]}).to_string();
        let gauge = tokwise.gauge(&Request::parse_as(body.as_bytes(), Api::OpenAiChat).unwrap()).unwrap();
        gauge.shares.iter().filter(|share| share.kind == ShareKind::Images).map(|share| share.tokens).sum()
    });
    for rule in built_in("image_rules").keys() {
        let is_covered = tables.models().any(|model| model.image_rule.as_ref() == Some(rule));
        assert!(is_covered, "totals/images.txt needs a column for a model with the image rule {rule}");
    }
}

/// The tests above read the built-in catalogue, so an edit of its source alone would pass them.
#[test]
fn the_built_in_constants_are_those_of_their_source() {
    // The published crate holds no scripts.
    let scripts = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts");
    if !scripts.exists() {
        return;
    }
    let files = std::fs::read_dir(scripts.join("catalogue")).unwrap().map(|entry| entry.unwrap().path());
    let sources: Vec<Value> = files
        .filter(|path| path.extension().is_some_and(|extension| extension == "toml"))
        .map(|path| toml::from_str(&std::fs::read_to_string(path).unwrap()).unwrap())
        .collect();
    for section in ["framings", "image_rules"] {
        let entries =
            &sources.iter().filter_map(|source| source[section].as_object().cloned()).flatten().collect::<Map<_, _>>();
        let built = built_in(section);
        for name in entries.keys().chain(built.keys()) {
            let stated = entries.contains_key(name).then(|| Value::Object(inherited(entries, name)));
            assert_eq!(stated.as_ref(), built.get(name), "{section}.{name} differs; run scripts/catalogue");
        }
    }
}

/// An entry's own fields over those of the entry that it is `like`.
fn inherited(entries: &Map<String, Value>, name: &str) -> Map<String, Value> {
    let mut own = entries[name].as_object().unwrap().clone();
    let mut whole = own.remove("like").map_or_else(Map::new, |like| inherited(entries, like.as_str().unwrap()));
    whole.extend(own);
    whole
}

/// Checks the totals of an API's requests, and that each request is counted in every framing of this style.
fn check_requests(api: Api, style: &str) {
    check_file(&api.to_string(), Some(api), |name, its_style| its_style == style && !name.contains('@'));
}

/// `must_cover` tells by a framing's name and style whether the file needs a column for it.
fn check_file(file: &str, api: Option<Api>, must_cover: impl Fn(&str, &str) -> bool) {
    let tokwise = Tokwise::new();
    let requests: Requests = toml::from_str(&read(&format!("{file}.toml"))).unwrap();
    let tables = Tables::read(&format!("{file}.txt"));
    tables.check(|model, row| requests.total(row, model, api, &tokwise));

    for table in &tables.tables {
        let rows: BTreeSet<&String> = table.rows.iter().map(|row| &row.name).collect();
        assert_eq!(rows, requests.cases.keys().collect(), "each table in totals/{file}.txt needs a row for each case");
    }
    for (name, framing) in built_in("framings") {
        let style = framing["style"].as_str().unwrap();
        assert!(["anthropic", "openai", "gemini", "template"].contains(&style), "no test covers the style of {name}");
        // No model takes the usual template as it is, and the families' totals pin its constants.
        let is_covered =
            name == "template" || !must_cover(&name, style) || tables.models().any(|model| model.framing == name);
        assert!(is_covered, "totals/{file}.txt needs a column for a model with the framing {name}");
    }
}

fn built_in(section: &str) -> Map<String, Value> {
    if section == "framings" {
        return serde_json::from_str(include_str!("../../data/framings.json")).unwrap();
    }
    let catalogue: Value = serde_json::from_str(include_str!("../../data/catalogue.json")).unwrap();
    catalogue[section].as_object().unwrap().clone()
}

fn read(file: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/library/totals/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// The bodies stay text, since the order of their keys can change a count.
#[derive(Deserialize)]
struct Requests {
    parts: BTreeMap<String, String>,
    cases: BTreeMap<String, Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    body: String,
    previous: Option<Exchange>,
    #[serde(default)]
    draft: String,
}

/// An earlier request and its response, whose report anchors the count.
#[derive(Deserialize)]
struct Exchange {
    body: String,
    response: String,
}

impl Requests {
    fn total(&self, name: &str, model: &str, api: Option<Api>, tokwise: &Tokwise) -> u64 {
        let case = self.cases.get(name).unwrap_or_else(|| panic!("no case is named {name}"));
        let report = case.previous.as_ref().map(|previous| {
            let usage = Usage::parse(self.expanded(&previous.response).as_bytes()).unwrap().unwrap();
            Report::on_sending(&parsed(&self.expanded(&previous.body), api, model)).with_usage(&usage)
        });
        let history = tokwise.measure(&parsed(&self.expanded(&case.body), api, model), report.as_ref()).unwrap();
        let gauge = history.with_draft(&case.draft, &[]).unwrap();
        assert_eq!(gauge.stale, None, "the report of {name} must anchor its count");
        gauge.tokens
    }

    /// Fills in `${part}`, `${image}`, `${sealed CHARACTERS}` and `${chunks BYTES...}`.
    fn expanded(&self, text: &str) -> String {
        let Some((before, rest)) = text.split_once("${") else { return text.to_owned() };
        let (inside, after) = rest.split_once('}').unwrap();
        let filling = match inside.split(' ').collect::<Vec<_>>()[..] {
            ["image"] => png(200, 100),
            ["sealed", characters] => "A".repeat(characters.parse().unwrap()),
            ["chunks", ref sizes @ ..] => signature(sizes.iter().map(|size| size.parse().unwrap())),
            _ => self.expanded(self.parts.get(inside).unwrap_or_else(|| panic!("no part is named {inside}"))),
        };
        format!("{before}{filling}{}", self.expanded(after))
    }
}

fn parsed<'a>(body: &'a str, api: Option<Api>, column: &'a str) -> Request<'a> {
    let mut request = Request::parse_as(body.as_bytes(), api).unwrap_or_else(|error| panic!("{error} in {body}"));
    let (model, host) = model_and_host(column);
    request.set_model(model);
    if let Some(host) = host {
        request.set_host(host);
    }
    request
}

/// A column is headed `MODEL` or `MODEL@HOST`.
fn model_and_host(column: &str) -> (&str, Option<&str>) {
    column.split_once('@').map_or((column, None), |(model, host)| (model, Some(host)))
}

/// The start of a PNG file in base64, which is enough to tell its size.
fn png(width: u32, height: u32) -> String {
    BASE64_STANDARD
        .encode([&b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"[..], &width.to_be_bytes(), &height.to_be_bytes()].concat())
}

/// A thought signature of Gemini: protobuf fields of these sizes, in base64.
fn signature(sizes: impl Iterator<Item = usize>) -> String {
    let mut bytes = Vec::new();
    for size in sizes {
        bytes.push(0x0A);
        let mut rest = size;
        while rest >= 0x80 {
            bytes.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        bytes.push(rest as u8);
        bytes.resize(bytes.len() + size, 0);
    }
    BASE64_STANDARD.encode(bytes)
}

/// The tables of one file, which blank lines keep apart.
struct Tables {
    file: String,
    tables: Vec<Table>,
}

struct Table {
    comments: Vec<String>,
    models: Vec<String>,
    rows: Vec<Row>,
}

struct Row {
    name: String,
    totals: Vec<u64>,
}

impl Tables {
    fn read(file: &str) -> Self {
        let text = read(file).replace('\r', "");
        Self { file: file.to_owned(), tables: text.trim_end().split("\n\n").map(Table::parse).collect() }
    }

    fn models(&self) -> impl Iterator<Item = Model> {
        let names = self.tables.iter().flat_map(|table| &table.models);
        names
            .map(|column| model_and_host(column))
            .map(|(name, host)| Catalogue::built_in().resolve_on(host, Some(name), None).into_owned())
    }

    /// Compares each figure with what `total` gives for its model and row.
    fn check(&self, total: impl Fn(&str, &str) -> u64) {
        let mut changes = String::new();
        let mut now = String::new();
        for table in &self.tables {
            let name_width = table.rows.iter().map(|row| row.name.len()).max().unwrap();
            now.extend(table.comments.iter().map(|comment| format!("{comment}\n")));
            now += &format!("{:name_width$}  {}\n", "", table.models.join("  "));
            for Row { name, totals } in &table.rows {
                now += &format!("{name:name_width$}");
                for (column, model) in table.models.iter().enumerate() {
                    let got = total(model, name);
                    now += &format!("  {got:0$}", model.len());
                    match totals.get(column) {
                        Some(&want) if want == got => {}
                        Some(want) => changes += &format!("{model}, {name}: was {want}, is {got}\n"),
                        None => changes += &format!("{model}, {name}: is new\n"),
                    }
                }
                now.push('\n');
            }
            now.push('\n');
        }
        assert!(changes.is_empty(), "{changes}\nIf that is meant, totals/{} is now:\n\n{now}", self.file);
    }
}

impl Table {
    fn parse(text: &str) -> Self {
        let (comments, lines): (Vec<&str>, Vec<&str>) = text.lines().partition(|line| line.starts_with('#'));
        let row = |line: &&str| {
            let mut words = line.split_whitespace();
            let name = words.next().unwrap().to_owned();
            Row { name, totals: words.map(|total| total.parse().unwrap()).collect() }
        };
        Self {
            comments: comments.into_iter().map(Into::into).collect(),
            models: lines[0].split_whitespace().map(Into::into).collect(),
            rows: lines[1..].iter().map(row).collect(),
        }
    }
}
