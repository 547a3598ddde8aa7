//! Any transcript makes a valid request, and its quote is never too low.

use remit_core::transcript::{Native, Part, Reply, ToolCall};
use remit_testkit::model::Finish;

use crate::*;

#[tokio::test]
async fn any_order_of_entries_is_valid_and_within_its_quote() {
    let texts = ["", " \n", "plain", "\"\\\u{0}\u{2028}表", "[", &"long ".repeat(300)].map(str::to_owned);
    for seed in 0..45 {
        let (dialect, mut random) = (Dialect::ALL[seed as usize % 3], fastrand::Rng::with_seed(seed));
        let scripted = texts.clone();
        let mock = MockModel::start(move |request| {
            let mut random = fastrand::Rng::with_seed(seed * 100 + request.turn as u64);
            let mut turn = Turn::text(random.choice(&scripted).unwrap());
            for _ in 0..random.usize(..3) {
                turn = turn.and_raw_call(
                    "Read",
                    random.choice(["{}", "", "{\"a\":\"\\ud800\"}", "{\"a\": 1.0}", "{"]).unwrap(),
                );
            }
            let turn = if random.bool() { turn.thinking("why ".repeat(random.usize(..200))) } else { turn };
            if random.bool() { turn.finish(Finish::Length).whole_limit() } else { turn }
        });
        let models = load(&mock.toml(dialect), &[]).unwrap();
        let conversation =
            Conversation::new(&spec(&models, MODEL), random.choice(&texts).unwrap(), &tools()[..random.usize(..2)]);
        let mut chat = Chat { models, conversation };
        for n in 0..16 {
            let part = [Part::text(random.choice(&texts).unwrap()), media::png(9, 9)][random.usize(..2)].clone();
            let output = Output { parts: vec![part; random.usize(..3)], is_error: random.bool() };
            match random.usize(..5) {
                0 => chat.conversation.push(&Entry::User { parts: output.parts }),
                1 => chat.conversation.push(&result("no_such_call", output)),
                2 => {
                    let call = ToolCall {
                        id: None,
                        provider_id: format!("old{n}"),
                        name: "Gone".into(),
                        arguments: "{}".into(),
                    };
                    let json = r#"{"output_tokens":1,"pieces":[{"kept":{"type":"foreign"}}]}"#.to_owned();
                    let native = Some(Native { dialect: Dialect::ALL[(seed as usize + 1) % 3], json });
                    chat.conversation.push(&Entry::Assistant(Reply {
                        text: String::new(),
                        calls: vec![call; random.usize(..2)],
                        native,
                    }));
                }
                _ => {
                    let calls = chat.step().await.reply.calls;
                    for call in &calls[..random.usize(..=calls.len())] {
                        chat.conversation.push(&result(&call.provider_id, output.clone()));
                    }
                }
            }
        }
        chat.step().await;
    }
}

#[test]
fn a_quote_is_the_last_count_plus_the_bytes_since_at_the_dearest_rate() {
    let models = load("", &[]).unwrap();
    let mut conversation = Conversation::new(&spec(&models, "anthropic/claude-haiku-5-5"), "Be brief.", &tools());
    conversation.push(&Entry::user("Go."));
    conversation.reported(90_000);
    conversation.push(&Entry::user("x".repeat(7_000)));
    let quote = conversation.quote();
    assert!((97_000..97_300).contains(&quote.input_tokens), "{quote:?}");
    assert!((92_000..92_100).contains(&conversation.estimated_tokens()));
    // A cache write at $0.125, in a region that costs a tenth more.
    assert_eq!(quote.input_cost, Micros(137_500).for_units(quote.input_tokens, 1_000_000));
    assert_eq!((quote.output_rate, quote.max_output), (Micros(550_000), 16_384));

    conversation.push(&Entry::user("x".repeat(7_000)));
    assert_eq!(conversation.quote().output_rate, Micros(2_750_000), "the prompt may be over 100,000 tokens");
}

#[test]
fn long_cache_writes_are_quoted_only_when_a_request_asks_for_them() {
    let input_cost = |toml: &str| {
        let model = spec(&load(toml, &[]).unwrap(), "openai/gpt-6.1-terra");
        remit_models::meter::quote(&model, 1_000, 100).input_cost
    };
    assert_eq!(input_cost(""), Micros(1_250));
    assert_eq!(input_cost("models.'openai/gpt-6.1-terra'.request.prompt_cache_options.ttl = '12h'"), Micros(2_500));
}

#[test]
fn a_small_context_lowers_the_output_limit() {
    let mut conversation = Conversation::new(&ModelSpec::free("p/m", Dialect::OpenaiChat, 8_192, 8_192), "", &[]);
    conversation.reported(6_000);
    let quote = conversation.quote();
    assert!((2_000..=2_192).contains(&quote.max_output), "{quote:?}");
    assert_eq!(quote.reserve(quote.max_output).amount, Micros::ZERO);
}

#[tokio::test]
async fn a_schema_with_alternatives_at_its_top_is_offered_as_a_plain_object() {
    let branch = |name: &str| json!({ "properties": { name: { "type": "string" } }, "required": [name] });
    let mut tool = Tool::new("files.read", Effect::Read, "", json!({ "oneOf": [branch("id"), branch("url")] }));
    tool.alias = Some("files_read".into());
    let mock = MockModel::scripted([Turn::text("ok")]);
    let models = load(&mock.toml(Dialect::Anthropic), &[]).unwrap();
    let conversation = Conversation::new(&spec(&models, MODEL), "", &[tool]);
    Chat { models, conversation }.step().await;
    let properties = json!({ "id": { "type": "string" }, "url": { "type": "string" } });
    assert_eq!(mock.last().json()["tools"][0]["input_schema"], json!({ "type": "object", "properties": properties }));
    assert!(mock.last().offers("files_read"));
}
