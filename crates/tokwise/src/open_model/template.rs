//! The chat template of an open model, which turns a request into its prompt.

use minijinja::value::{Kwargs, Value};
use minijinja::{Environment, ErrorKind, context};

use super::Failure;
use crate::Conversation;
use crate::conversation::{Message, Role, ToolKind, texts};
use crate::count::concatenated;
use crate::json::{Document, Json, Kind, Style, Text, reread};

pub(super) struct Template(Environment<'static>);

impl Template {
    /// `None` if neither holds a template.
    pub fn new(tokenizer_config: Option<&[u8]>, jinja: Option<&str>) -> Result<Option<Self>, Failure> {
        let config = Document::parse(tokenizer_config.unwrap_or(b"{}"))
            .map_err(|error| format!("tokenizer_config.json: {error}"))?;
        let listed = config.root().get("chat_template");
        let default =
            listed.items().find(|each| each.get("name").is("default")).map_or(listed, |each| each.get("template"));
        let Some(source) = jinja.map(Into::into).or(default.str()) else { return Ok(None) };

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
        environment.add_template_owned("chat", source).map_err(|error| format!("the chat template: {error}"))?;
        Ok(Some(Self(environment)))
    }

    pub fn render(&self, conversation: &Conversation, messages: usize) -> Result<String, Failure> {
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
        Ok(self.0.get_template("chat")?.render(context! { messages, tools, add_generation_prompt => true, ..object(conversation.settings.template_arguments) })?)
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
