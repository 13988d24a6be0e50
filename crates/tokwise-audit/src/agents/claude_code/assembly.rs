//! Puts answers together. Claude Code writes one line for each block of an answer, each with the whole usage.
//!
//! Copies of an answer keep its id, but a relay may give all of its answers one. So an answer's key is its id with its
//! time, and the id within its session or with its request's is only an alias.

use rustc_hash::FxHashMap;
use tokwise::Usage;
use tokwise::json::{Json, chain};
use xxhash_rust::xxh3::xxh3_64;

use super::Line;
use crate::agents::fields::second;
use crate::builder::{Builder, size};
use crate::figures::{Damaged, Figures};
use crate::misses::MissCause;
use crate::thread::{Alias, Purpose, Request};

/// The user asks for the larger window with this ending on a model's name.
const LARGE_WINDOW_ENDING: &str = "[1m]";
const LARGE_WINDOW: u32 = 1_000_000;
/// A provider's own ids are no shorter. A relay's constant one mostly is.
const SHORTEST_UNIQUE_ID: usize = 20;
/// Text takes three or four bytes a token. An output that would mean more than this is not the answer's true one.
const MOST_BYTES_A_TOKEN: u64 = 6;
/// An answer that states why it stopped has mostly its final usage, so there the doubt begins later.
const MOST_BYTES_A_TOKEN_WHEN_STOPPED: u64 = 16;

/// The answers of one thread.
#[derive(Default)]
pub(super) struct Answers {
    /// The one whose lines are being read.
    open: Option<OpenAnswer>,
    /// A hash of the id of the last one that was booked.
    last_id: u64,
    /// The time of each one that was booked, by a hash of its id and its input.
    times: FxHashMap<u64, u64>,
}

#[derive(Default)]
struct OpenAnswer {
    identity: Identity,
    /// A hash of the usage as its latest line spells it.
    spelling: u64,
    draft: Request,
    reported: Reported,
    bytes: u64,
    progress: Progress,
    /// A line of the user's has come since its last.
    is_interrupted: bool,
}

/// Hashes of what a line says about whose answer it is.
#[derive(Clone, Copy, Default)]
struct Identity {
    id: u64,
    request: Option<u64>,
    session: u64,
    time: u64,
    /// The id has the looks of a provider's own.
    seems_unique: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    /// No line has said why it stopped. In many versions none ever does.
    #[default]
    Streaming,
    /// More of its lines can follow the results of its first calls.
    Calling,
    Finished,
}

#[derive(Default)]
struct Reported {
    figures: Figures,
    passes: Vec<Usage>,
    /// The host that the answer shows, if any.
    host: String,
}

impl Answers {
    /// Reads one line of an answer, and books the answer before it if this is another.
    pub fn read(&mut self, line: &Line, is_new: bool, builder: &mut Builder) {
        let message = line.message;
        let [id, usage, stop_reason] = message.pick(["id", "usage", "stop_reason"]);
        let identity = Identity::of(line, id);
        if !is_new && !identity.seems_unique {
            return;
        }
        // Most lines repeat the usage of the line before, which then need not be read again.
        let parts = [usage, stop_reason, line.request].map(|part| xxh3_64(part.raw().as_bytes()));
        let spelling = parts.into_iter().fold(identity.id, chain);
        let is_repeated = self.open.as_ref().is_some_and(|open| open.spelling == spelling);
        let read = || Reported::of(message).inspect_err(|Damaged| builder.note_damage()).unwrap_or_default();
        let reported = (!is_repeated).then(read);
        if self.open.as_ref().zip(reported.as_ref()).is_some_and(|(open, next)| !open.goes_on_with(identity, next)) {
            self.book_open(builder);
        }

        let answer = self.open.get_or_insert_with(|| {
            builder.use_model(&message.get("model").word(), reported.as_ref().map_or("", |reported| &reported.host));
            builder.watch(MissCause::SettingsChanged, line.whole.get("effort"));
            let window = line.whole.get("requestedModel").word().ends_with(LARGE_WINDOW_ENDING).then_some(LARGE_WINDOW);
            let draft = Request { window, ..builder.draft(identity.id, second(line.timestamp)) };
            OpenAnswer { identity, draft, ..OpenAnswer::default() }
        });
        // The output grows from line to line.
        if let Some(reported) = reported.filter(|new| new.figures.output >= answer.reported.figures.output) {
            answer.reported = reported;
        }
        answer.spelling = spelling;
        answer.is_interrupted = false;
        answer.progress = answer.progress.max(match &*stop_reason.word() {
            "" => Progress::Streaming,
            "tool_use" => Progress::Calling,
            _ => Progress::Finished,
        });
        if let Some(reason) = message.get("diagnostics").get("cache_miss_reason").get("type").str() {
            answer.draft.diagnosis = MissCause::diagnosed(&reason);
        }
        for block in message.get("content").one_or_many().filter(|_| is_new) {
            builder.answer_block(block);
            let bytes = block.get("input").some().map_or_else(|| size(block.get("text")), |input| input.raw().len());
            answer.bytes += bytes as u64;
        }
    }

    /// The time of the answer whose lines are being read.
    pub fn open_second(&self) -> Option<i64> {
        self.open.as_ref()?.draft.at
    }

    /// A line of the user's has come.
    pub fn interrupt(&mut self) {
        self.open.iter_mut().for_each(|answer| answer.is_interrupted = true);
    }

    pub fn book_open(&mut self, builder: &mut Builder) {
        let Some(answer) = self.open.take() else { return };
        let is_output_a_stub = answer.is_output_a_stub();
        let OpenAnswer { mut identity, draft, reported: Reported { figures, passes, host }, .. } = answer;
        if figures.tokens() > 0 {
            // An id that comes back after another is no constant one, so this is the same answer written again.
            let first_time = *self.times.entry(chain(identity.id, figures.input.unwrap_or(0))).or_insert(identity.time);
            if std::mem::replace(&mut self.last_id, identity.id) != identity.id {
                identity.time = first_time;
            }
        }
        for (number, pass) in (1..).zip(passes) {
            let model = builder.place_of_model(pass.model.as_deref().unwrap_or_default(), &host);
            let Ok(figures) = Figures::of(pass).inspect_err(|Damaged| builder.note_damage()) else { continue };
            let key = Identity { id: chain(identity.id, number), ..identity }.register(&figures, builder);
            builder.aside(Purpose::Pass, Request { key, model, ..draft.clone() }, Ok(figures));
        }
        let key = identity.register(&figures, builder);
        builder.request(Request { key, ..draft }, Ok(Figures { is_output_a_stub, ..figures }));
    }
}

impl Identity {
    fn of(line: &Line, id: Json) -> Self {
        let id = id.or(line.request).or(line.id).or(line.whole);
        let is_from_anthropic = line.request.exists() && id.raw().starts_with("\"msg_");
        let hash = |value: Json| xxh3_64(value.raw().as_bytes());
        Self {
            id: id.fingerprint(),
            request: line.request.some().map(hash),
            session: hash(line.session),
            time: hash(line.timestamp),
            seems_unique: is_from_anthropic || id.raw().len() >= SHORTEST_UNIQUE_ID,
        }
    }

    /// Notes the aliases of a request with these figures, and returns its key.
    fn register(self, figures: &Figures, builder: &mut Builder) -> u64 {
        let with_input = chain(self.id, figures.input.unwrap_or(0));
        let key = chain(with_input, self.time);
        // A side question or a line of progress repeats an answer within its session, at times with other figures.
        let in_session = chain(if self.seems_unique { self.id } else { with_input }, self.session);
        let anywhere = match self.request {
            Some(request) => Some(chain(with_input, request)),
            None => self.seems_unique.then(|| figures.key_after(self.id)),
        };
        let aliases = anywhere.into_iter().chain([in_session]).filter(|_| figures.tokens() > 0);
        builder.thread.aliases.extend(aliases.map(|alias| Alias { key, alias }));
        key
    }
}

impl OpenAnswer {
    /// Whether a line with another usage than the last is still of this answer.
    fn goes_on_with(&self, line: Identity, next: &Reported) -> bool {
        if line.id != self.identity.id {
            return false;
        }
        let is_same_request = line.seems_unique && line.request.is_some() && line.request == self.identity.request;
        let may_be_same_request = is_same_request || !self.is_interrupted;
        let input = self.reported.figures.input;
        if input.is_none() || input == next.figures.input {
            // A finished answer is followed by one with the same input only where the user asks the same again.
            may_be_same_request || self.progress < Progress::Finished
        } else {
            // The input grows only while the stream runs, by passes that its last event lists.
            let gains_passes = self.reported.passes.is_empty() && !next.passes.is_empty();
            may_be_same_request && (self.progress == Progress::Streaming || gains_passes)
        }
    }

    /// Many versions keep only the usage of the stream's first event, whose output is mostly 1.
    fn is_output_a_stub(&self) -> bool {
        let Some(output) = self.reported.figures.output else { return false };
        if self.progress == Progress::Streaming {
            output == 1 || output < self.bytes / MOST_BYTES_A_TOKEN
        } else {
            output < self.bytes / MOST_BYTES_A_TOKEN_WHEN_STOPPED
        }
    }
}

impl Reported {
    fn of(message: Json) -> Result<Self, Damaged> {
        let mut usage = Usage::of_answer(message).map_err(|_| Damaged)?;
        let host = usage.as_mut().and_then(|usage| usage.host.take()).unwrap_or_default();
        let passes = usage.as_mut().map(Usage::split_off_passes).unwrap_or_default();
        Ok(Self { figures: figures(usage, message)?, passes, host })
    }
}

/// Some relays state no input at all, which the library takes for no usage.
pub(super) fn figures(usage: Option<Usage>, answer: Json) -> Result<Figures, Damaged> {
    usage.map_or_else(|| Figures::only_output(answer.get("usage").get("output_tokens")), Figures::of)
}
