//! A Hugging Face `tokenizer.json`, with the chat template that turns a request into its prompt.

use std::sync::OnceLock;

use minijinja::value::{Kwargs, Value};
use minijinja::{Environment, ErrorKind, context};

use crate::conversation::{Message, Role, ToolKind, texts};
use crate::count::concatenated;
use crate::json::{Document, Json, Kind, Style, Text, reread};
use crate::{Conversation, Error, Result, Tokenizer};

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// The `tokenizers` crate needs over a hundred times a text's size in memory.
const LONGEST_TEXT: usize = 16 << 20;

/// The tokenizer of an open model. With its chat template, a request to that model is counted exactly,
/// unless it ends in an answer or holds a message of several texts. Servers differ on those.
pub struct OpenModel {
    name: String,
    /// Takes text that spells a special token for plain text.
    plain: tokenizers::Tokenizer,
    /// Reads the special tokens that a template writes.
    special: OnceLock<tokenizers::Tokenizer>,
    template: Option<Environment<'static>>,
}

impl OpenModel {
    /// Reads the bytes of a `tokenizer.json`.
    ///
    /// # Errors
    /// If they are no tokenizer that Hugging Face's `tokenizers` can read.
    pub fn new(name: impl Into<String>, tokenizer_json: &[u8]) -> Result<Self> {
        let name = name.into();
        let load = || -> Result<_, Failure> {
            let mut plain = tokenizers::Tokenizer::from_bytes(Document::parse(tokenizer_json)?.root().raw())?;
            plain.with_truncation(None)?.with_padding(None);
            plain.set_encode_special_tokens(true);
            Ok(plain)
        };
        match load() {
            Ok(plain) => Ok(Self { name, plain, special: OnceLock::new(), template: None }),
            Err(cause) => Err(Error::Tokenizer { name, cause: cause.to_string() }),
        }
    }

    /// Adds the chat template: the text of `chat_template.jinja`, or else the one in `tokenizer_config.json`.
    /// With neither, counts of requests stay estimates.
    ///
    /// # Errors
    /// If the configuration is not JSON, or the template does not compile.
    pub fn with_template(mut self, tokenizer_config: Option<&[u8]>, jinja: Option<&str>) -> Result<Self> {
        let failed = |cause: String| Error::Tokenizer { name: self.name.clone(), cause };
        let config = Document::parse(tokenizer_config.unwrap_or(b"{}"))
            .map_err(|error| failed(format!("tokenizer_config.json: {error}")))?;
        let listed = config.root().get("chat_template");
        let default =
            listed.items().find(|each| each.get("name").is("default")).map_or(listed, |each| each.get("template"));
        let Some(source) = jinja.map(Into::into).or(default.str()) else { return Ok(self) };

        let mut environment = Environment::new();
        environment.set_trim_blocks(true);
        environment.set_lstrip_blocks(true);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_filter("tojson", to_json);
        environment.add_function("raise_exception", |message: String| {
            Err::<(), _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        // The library has no clock, and one date takes as many tokens as another.
        environment.add_function("strftime_now", |format: &str| {
            jiff::fmt::strtime::format(format, crate::Catalogue::built_in().date()).unwrap_or_default()
        });
        for (key, token) in config.root().members().filter(|(key, _)| key.spelling().ends_with("_token")) {
            if let Some(token) = token.get("content").or(token).str() {
                environment.add_global(key.decode().into_owned(), token.into_owned());
            }
        }
        // These two tags only mark text for training.
        let trimmed = [("", ""), ("-", ""), ("", "-"), ("-", "-")];
        let tags =
            trimmed.iter().flat_map(|&(left, right)| ["generation", "endgeneration"].map(|tag| (left, tag, right)));
        let source = tags.fold(source.into_owned(), |source, (left, tag, right)| {
            source.replace(&format!("{{%{left} {tag} {right}%}}"), &format!("{{#{left} {right}#}}"))
        });
        environment
            .add_template_owned("chat", source)
            .map_err(|error| failed(format!("the chat template: {error}")))?;
        self.template = Some(environment);
        Ok(self)
    }

    fn render(environment: &Environment, conversation: &Conversation, messages: usize) -> Result<String, Failure> {
        let history = conversation.system.iter().chain(&conversation.messages[..messages]);
        // A template has one place for tools, so those that the history adds go there too.
        let defined = conversation.tools.iter().chain(history.clone().flat_map(Message::added_tools));
        let messages: Vec<Value> = history.flat_map(chat_messages).collect();
        let tools = defined.filter(|tool| tool.kind == ToolKind::Function).map(|tool| {
            let own = reread(tool.raw, |json| json.get("function").exists().then(|| value(json)));
            own.unwrap_or_else(|| {
                let (name, description) = (tool.name.decode(), tool.description.decode());
                context! { type => "function", function => context! { name, description, parameters => reread(tool.schema, value) } }
            })
        });
        let tools = Some(tools.collect::<Vec<_>>()).filter(|tools| !tools.is_empty());
        Ok(environment.get_template("chat")?.render(context! { messages, tools, add_generation_prompt => true, ..object(conversation.settings.template_arguments) })?)
    }
}

fn count_with(tokenizer: &tokenizers::Tokenizer, text: &str) -> Result<u64, Failure> {
    if text.len() > LONGEST_TEXT {
        return Err("a text is longer than the limit of 16 MiB for a tokenizer.json".into());
    }
    Ok(tokenizer.encode_fast(text, false)?.len() as u64)
}

impl Tokenizer for OpenModel {
    fn name(&self) -> &str {
        &self.name
    }

    fn count(&self, text: &str) -> Result<u64, Failure> {
        count_with(&self.plain, text)
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn count_prompt(&self, conversation: &Conversation, messages: usize) -> Option<Result<u64, Failure>> {
        let prompt = Self::render(self.template.as_ref()?, conversation, messages);
        let special = self.special.get_or_init(|| {
            let mut special = self.plain.clone();
            special.set_encode_special_tokens(false);
            special
        });
        Some(
            prompt
                .map_err(|error| format!("the chat template: {error}").into())
                .and_then(|prompt| count_with(special, &prompt)),
        )
    }
}

/// A message as templates expect it: OpenAI's chat format, with the arguments of calls parsed.
fn chat_messages(message: &Message) -> Vec<Value> {
    let joined = |texts: Vec<Text>| concatenated(&texts).into_owned();
    let results = message.results().map(|result| {
        context! { role => "tool", tool_call_id => result.id.map(Text::decode), content => joined(result.texts().collect()) }
    });
    let calls = message.calls().map(|call| {
        let function = context! { name => call.name.decode(), arguments => reread(&call.arguments.decode(), value) };
        context! { id => call.id.map(Text::decode), type => "function", function }
    });
    let role = match message.role {
        Role::System => "system",
        Role::Assistant => "assistant",
        Role::User | Role::Tool => "user",
    };
    let (content, tool_calls) = (joined(texts(&message.parts).collect()), calls.collect::<Vec<_>>());
    let own = match tool_calls.is_empty() {
        true => texts(&message.parts).next().map(|_| context! { role, content }),
        false => Some(context! { role, content, tool_calls }),
    };
    results.chain(own).map(|built| minijinja::value::merge_maps([object(message.raw), built])).collect()
}

fn object(raw: &str) -> Value {
    reread(raw, |json| {
        if json.kind() == Kind::Object {
            value(json)
        } else {
            context! {}
        }
    })
}

fn value(json: Json) -> Value {
    match json.kind() {
        Kind::Null => ().into(),
        Kind::Bool => json.is_true().into(),
        Kind::Number => {
            json.raw().parse::<i64>().map_or_else(|_| json.raw().parse::<f64>().unwrap_or_default().into(), Into::into)
        }
        Kind::String => json.word().into(),
        Kind::Array => json.items().map(value).collect(),
        Kind::Object => json.members().map(|(key, member)| (key.decode().into_owned(), value(member))).collect(),
    }
}

/// `tojson` as Hugging Face defines it, which is Python's `json.dumps`.
fn to_json(value: Value, options: Kwargs) -> Result<String, minijinja::Error> {
    let indent: Option<usize> = options.get("indent")?;
    let compact = serde_json::to_string(&value)
        .map_err(|error| minijinja::Error::new(ErrorKind::BadSerialization, error.to_string()))?;
    let style = Style {
        indented: indent.is_some(),
        ascii: options.get::<Option<bool>>("ensure_ascii")?.unwrap_or(false),
        ..Style::SPACED
    };
    let text = reread(&compact, |json| style.write(json));
    let reindented = text.lines().map(|line| {
        " ".repeat((line.len() - line.trim_start().len()) / 2 * indent.unwrap_or(0).min(16)) + line.trim_start()
    });
    Ok(reindented.collect::<Vec<_>>().join("\n"))
}
