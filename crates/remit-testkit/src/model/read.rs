//! Reads a request in any dialect into one shape, refusing what is malformed in that dialect.

use remit_core::model::Dialect;
use serde_json::Value;

pub type Checked<T = ()> = Result<T, String>;

#[derive(Default)]
pub struct Prompt<'a> {
    pub model: &'a str,
    pub system: Vec<&'a str>,
    pub tools: Vec<Tool<'a>>,
    /// Neighbours of one role are joined, except for Chat's assistant messages.
    pub messages: Vec<Message<'a>>,
    pub max_output: Option<u64>,
    pub service_tier: Option<&'a str>,
    /// For each block's cache mark, in order, whether it lasts an hour.
    pub cache_marks: Vec<bool>,
}

pub struct Tool<'a> {
    pub name: &'a str,
    pub schema: &'a Value,
    pub definition: String,
}

pub struct Message<'a> {
    pub role: Role,
    pub blocks: Vec<Block<'a>>,
}

#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Role {
    User,
    Assistant,
}

#[derive(Hash)]
pub enum Block<'a> {
    Text(&'a str),
    Media(&'a str),
    Thinking { text: &'a str, signature: &'a str },
    Call { id: &'a str, name: &'a str, input: Value },
    Result { id: &'a str, text: String, is_error: bool },
}

impl Block<'_> {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Text(text) | Self::Thinking { text, .. } => text.len(),
            Self::Media(_) => 0,
            Self::Call { name, input, .. } => name.len() + input.to_string().len(),
            Self::Result { text, .. } => text.len(),
        }
    }
}

pub fn ensure(holds: bool, otherwise: &str) -> Checked {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}

fn string<'a>(object: &'a Value, field: &str) -> Checked<&'a str> {
    object[field].as_str().ok_or_else(|| format!("{field}: a string is required"))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn cache_mark(holder: &Value) -> Option<bool> {
    holder.get("cache_control").map(|mark| mark["ttl"] == "1h")
}

fn data_url(url: &str) -> Checked<Block<'_>> {
    let media_type = url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
    Ok(Block::Media(media_type.ok_or("a base64 data URL is required")?.0))
}

/// Chat templates parse the arguments of earlier calls.
fn call<'a>(id: &'a str, function: &'a Value) -> Checked<Block<'a>> {
    let input = serde_json::from_str(string(function, "arguments")?).map_err(|cause| format!("arguments: {cause}"))?;
    Ok(Block::Call { id, name: string(function, "name")?, input })
}

impl<'a> Prompt<'a> {
    /// Fills in as much as comes before the first mistake.
    pub fn read(&mut self, dialect: Dialect, body: &'a Value) -> Checked {
        self.model = string(body, "model")?;
        self.service_tier = body["service_tier"].as_str();
        for tool in list(&body["tools"]) {
            let described = if dialect == Dialect::OpenaiChat { &tool["function"] } else { tool };
            let schema = &described[if dialect == Dialect::Anthropic { "input_schema" } else { "parameters" }];
            let name = string(described, "name").or_else(|_| string(described, "type"))?;
            self.cache_marks.extend(cache_mark(tool));
            self.tools.push(Tool { name, schema, definition: format!("{name}{}{schema}", described["description"]) });
        }
        match dialect {
            Dialect::Anthropic => self.anthropic(body),
            Dialect::OpenaiResponses => self.responses(body),
            Dialect::OpenaiChat => self.chat(body),
        }
    }

    fn add(&mut self, role: Role, blocks: Vec<Block<'a>>) {
        match self.messages.last_mut().filter(|last| last.role == role) {
            Some(last) => last.blocks.extend(blocks),
            None => self.messages.push(Message { role, blocks }),
        }
    }

    fn say(&mut self, role: &str, blocks: Vec<Block<'a>>) -> Checked {
        match role {
            "user" => self.add(Role::User, blocks),
            "assistant" => self.add(Role::Assistant, blocks),
            "system" | "developer" => {
                let texts = blocks
                    .into_iter()
                    .filter_map(|block| if let Block::Text(text) = block { Some(text) } else { None });
                self.system.extend(texts);
            }
            _ => return Err(format!("unknown role {role}")),
        }
        Ok(())
    }

    /// A string, or a list of the parts that the dialect knows.
    fn content(&mut self, dialect: Dialect, content: &'a Value) -> Checked<Vec<Block<'a>>> {
        let mut blocks = Vec::from_iter(content.as_str().map(Block::Text));
        for part in list(content) {
            self.cache_marks.extend(cache_mark(part));
            blocks.push(match (dialect, string(part, "type")?) {
                (Dialect::Anthropic | Dialect::OpenaiChat, "text")
                | (Dialect::OpenaiResponses, "input_text" | "output_text") => Block::Text(string(part, "text")?),
                (Dialect::Anthropic, kind @ ("image" | "document")) => {
                    let media_type = string(&part["source"], "media_type")?;
                    ensure(media_type.starts_with("image/") == (kind == "image"), "wrong media_type for the block")?;
                    Block::Media(media_type)
                }
                (Dialect::Anthropic, "thinking") => {
                    Block::Thinking { text: string(part, "thinking")?, signature: string(part, "signature")? }
                }
                (Dialect::Anthropic, "tool_use") => {
                    Block::Call { id: string(part, "id")?, name: string(part, "name")?, input: part["input"].clone() }
                }
                (Dialect::Anthropic, "tool_result") => {
                    let id = string(part, "tool_use_id")?;
                    blocks.extend(self.result(dialect, id, &part["content"], part["is_error"] == true)?);
                    continue;
                }
                (Dialect::OpenaiResponses, "input_image") => data_url(string(part, "image_url")?)?,
                (Dialect::OpenaiResponses, "input_file") => {
                    string(part, "filename").and(data_url(string(part, "file_data")?))?
                }
                (Dialect::OpenaiChat, "image_url") => data_url(string(&part["image_url"], "url")?)?,
                (Dialect::OpenaiChat, "file") => data_url(string(&part["file"], "file_data")?)?,
                (_, kind) => return Err(format!("unknown content type {kind}")),
            });
        }
        let blank = blocks.iter().any(|block| matches!(block, Block::Text(text) if text.trim().is_empty()));
        ensure(dialect != Dialect::Anthropic || !blank, "text content blocks must contain non-whitespace text")?;
        Ok(blocks)
    }

    /// A result, followed by its media.
    fn result(&mut self, dialect: Dialect, id: &'a str, content: &'a Value, is_error: bool) -> Checked<Vec<Block<'a>>> {
        let (mut texts, mut media) = (Vec::new(), Vec::new());
        for block in if content == "" { Vec::new() } else { self.content(dialect, content)? } {
            match block {
                Block::Text(text) => texts.push(text),
                Block::Media(_) if dialect != Dialect::OpenaiChat => media.push(block),
                _ => return Err("a tool result cannot hold this content".into()),
            }
        }
        ensure(!is_error || texts.len() + media.len() > 0, "content cannot be empty if is_error is true")?;
        media.insert(0, Block::Result { id, text: texts.join("\n"), is_error });
        Ok(media)
    }

    fn anthropic(&mut self, body: &'a Value) -> Checked {
        self.max_output = Some(body["max_tokens"].as_u64().ok_or("max_tokens: Field required")?);
        let system = self.content(Dialect::Anthropic, &body["system"])?;
        self.say("system", system)?;
        for message in list(&body["messages"]) {
            let blocks = self.content(Dialect::Anthropic, &message["content"])?;
            ensure(!blocks.is_empty(), "all messages must have non-empty content")?;
            let follows_user = self.messages.last().is_some_and(|last| last.role == Role::User);
            let has_result = blocks.iter().any(|block| matches!(block, Block::Result { .. }));
            ensure(!(follows_user && has_result), "tool_result blocks must be in the message after their tool_use")?;
            self.say(string(message, "role")?, blocks)?;
        }
        let budget = body["thinking"]["budget_tokens"].as_u64();
        let fits = budget.is_none_or(|budget| budget >= 1024 && Some(budget) < self.max_output);
        ensure(fits, "thinking.budget_tokens must be at least 1024, and less than max_tokens")?;
        // The request's own mark goes on the last block.
        let last = list(&body["messages"]).last().and_then(|message| cache_mark(list(&message["content"]).last()?));
        self.cache_marks.extend(cache_mark(body).filter(|own| Some(*own) != last));
        let agrees = cache_mark(body).zip(last).is_none_or(|(own, last)| own == last);
        let longest_first = self.cache_marks.is_sorted_by(|earlier, later| earlier >= later);
        ensure(agrees && longest_first, "cache_control: a ttl is longer than an earlier one, or differs on one block")?;
        ensure(self.cache_marks.len() <= 4, "a maximum of 4 blocks with cache_control may be provided")
    }

    fn responses(&mut self, body: &'a Value) -> Checked {
        self.max_output = body["max_output_tokens"].as_u64();
        ensure(self.max_output.is_none_or(|limit| limit >= 16), "max_output_tokens: expected a value >= 16")?;
        self.system.extend(body["instructions"].as_str());
        body["input"].as_str().into_iter().for_each(|text| self.add(Role::User, vec![Block::Text(text)]));
        for item in list(&body["input"]) {
            let (role, blocks) = match item["type"].as_str().unwrap_or("message") {
                "message" => {
                    let role = string(item, "role")?;
                    let wrong = if role == "assistant" { "input_text" } else { "output_text" };
                    ensure(
                        list(&item["content"]).iter().all(|part| part["type"] != wrong),
                        "wrong text type for role",
                    )?;
                    (role, self.content(Dialect::OpenaiResponses, &item["content"])?)
                }
                "function_call" => ("assistant", vec![call(string(item, "call_id")?, item)?]),
                "custom_tool_call" => {
                    let input = serde_json::json!({ "input": string(item, "input")? });
                    (
                        "assistant",
                        vec![Block::Call { id: string(item, "call_id")?, name: string(item, "name")?, input }],
                    )
                }
                "function_call_output" | "custom_tool_call_output" => {
                    ("user", self.result(Dialect::OpenaiResponses, string(item, "call_id")?, &item["output"], false)?)
                }
                "reasoning" => {
                    let text = string(&item["summary"][0], "text")?;
                    ("assistant", vec![Block::Thinking { text, signature: string(item, "encrypted_content")? }])
                }
                kind => return Err(format!("unknown item type {kind}")),
            };
            self.say(role, blocks)?;
        }
        Ok(())
    }

    fn chat(&mut self, body: &'a Value) -> Checked {
        let (old, new) = (body["max_tokens"].as_u64(), body["max_completion_tokens"].as_u64());
        ensure(old.and(new).is_none(), "max_tokens and max_completion_tokens cannot both be set")?;
        self.max_output = old.or(new);
        for message in list(&body["messages"]) {
            match string(message, "role")? {
                "tool" => {
                    let id = string(message, "tool_call_id")?;
                    let result = self.result(Dialect::OpenaiChat, id, &message["content"], false)?;
                    self.add(Role::User, result);
                }
                "assistant" => {
                    let mut blocks = Vec::new();
                    for detail in list(&message["reasoning_details"]) {
                        blocks.push(Block::Thinking {
                            text: string(detail, "text")?,
                            signature: string(detail, "signature")?,
                        });
                    }
                    blocks.extend(self.content(Dialect::OpenaiChat, &message["content"])?);
                    ensure(message["tool_calls"] != Value::Array(Vec::new()), "tool_calls: empty array")?;
                    for made in list(&message["tool_calls"]) {
                        blocks.push(call(string(made, "id")?, &made["function"])?);
                    }
                    self.messages.push(Message { role: Role::Assistant, blocks });
                }
                role => {
                    let blocks = self.content(Dialect::OpenaiChat, &message["content"])?;
                    self.say(role, blocks)?;
                }
            }
        }
        Ok(())
    }
}
