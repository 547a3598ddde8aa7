//! Streams as particular servers write them.

use remit_models::{Decoder, Retry, Stop};
use serde_json::Value;

use crate::*;

fn stream(events: impl IntoIterator<Item = Value>) -> Turn {
    Turn::raw(events.into_iter().map(|event| format!(": comment\r\n\r\ndata: {event}\r\n\r\n")).collect::<String>())
}

fn anthropic(start: Value, delta: Value, usage: Value) -> [Value; 4] {
    [
        json!({ "type": "message_start", "message": { "content": [], "usage": start } }),
        json!({ "type": "an_event_of_the_future" }),
        json!({ "type": "message_delta", "delta": delta, "usage": usage }),
        json!({ "type": "message_stop" }),
    ]
}

fn delta(delta: Value) -> Value {
    json!({ "choices": [{ "delta": delta }] })
}

fn finish(reason: &str, usage: Value) -> Value {
    json!({ "choices": [{ "delta": {}, "finish_reason": reason }], "usage": usage })
}

fn decode(model: &ModelSpec, events: impl IntoIterator<Item = Value>) -> Result<Completion, Failure> {
    let mut decoder = Decoder::new(model);
    events.into_iter().try_for_each(|event| decoder.event(event.to_string().as_bytes(), &mut |_| {}))?;
    decoder.finish()
}

#[tokio::test]
async fn field_by_field_the_last_count_present_wins() {
    let start = json!({ "input_tokens": 10, "cache_read_input_tokens": 900, "output_tokens": 1 });
    for (last, input_tokens) in [
        (json!({ "input_tokens": 10, "cache_read_input_tokens": 900, "output_tokens": 40 }), 10),
        (json!({ "input_tokens": null, "output_tokens": 40 }), 10),
        (json!({ "input_tokens": 7, "output_tokens": 40 }), 7),
    ] {
        let turn = stream(anthropic(start.clone(), json!({ "stop_reason": "end_turn" }), last));
        let (usage, _) = reported(once(Dialect::Anthropic, turn).await.unwrap().billed);
        assert_eq!(usage, Usage { input_tokens, cache_read_tokens: 900, output_tokens: 40, ..Usage::default() });
    }
    let unreported = stream(anthropic(start, json!({ "stop_reason": "end_turn" }), Value::Null));
    assert_eq!(once(Dialect::Anthropic, unreported).await.unwrap().billed, Billed::Unknown);
}

#[tokio::test]
async fn calls_are_told_apart_whatever_their_indexes() {
    let call = |index: Value, id: Value, name: Value, arguments: Value| {
        delta(
            json!({ "tool_calls": [{ "index": index, "id": id, "function": { "name": name, "arguments": arguments } }] }),
        )
    };
    let start = |index: Value, id: &str, arguments: &str| call(index, json!(id), json!("Read"), json!(arguments));
    let more = |index: Value, arguments: &str| call(index, Value::Null, Value::Null, json!(arguments));
    let (zero, one, none) = (|| json!(0), || json!(1), || Value::Null);
    let (a, b) = (r#"{"n":1}"#, r#"{"n":2}"#);
    for events in [
        vec![start(zero(), "a", a), start(zero(), "b", b)],
        vec![start(zero(), "a", ""), more(zero(), a), start(zero(), "b", "{\"n\""), more(zero(), ":2}")],
        vec![start(zero(), "a", "{\"n\""), start(one(), "b", "{\"n\""), more(zero(), ":1}"), more(one(), ":2}")],
        vec![start(none(), "", a), start(none(), "", b)],
        vec![start(zero(), "a", "{\"n\""), start(zero(), "a", ":1}"), start(one(), "a", b)],
        vec![call(zero(), json!("a"), json!("Read"), json!({ "n": 1 })), start(one(), "b", b)],
    ] {
        let turn = stream(events.iter().cloned().chain([finish("tool_calls", Value::Null)]));
        let calls = once(Dialect::OpenaiChat, turn).await.unwrap().reply.calls;
        let made: Vec<_> = calls.iter().map(|call| (call.name.as_str(), call.arguments.as_str())).collect();
        assert_eq!(made, [("Read", a), ("Read", b)], "{events:?}");
        assert_ne!(calls[0].provider_id, calls[1].provider_id);
    }
}

#[tokio::test]
async fn gemini_gets_its_signatures_back_and_is_billed_for_thinking() {
    let extra = json!({ "google": { "thought_signature": "abc" } });
    let call = json!({ "id": "a", "function": { "name": "Read", "arguments": "{}" }, "extra_content": extra });
    let usage = json!({ "prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 400 });
    let first = stream([delta(json!({ "tool_calls": [call] })), finish("stop", usage)]);
    let mock = MockModel::scripted([first, Turn::call("Read", json!({})), Turn::text("ok")]);
    let toml = format!("providers.google.base_url = '{}/v1'", mock.url());
    let mut chat = Chat::on(load(&toml, &[("GEMINI_API_KEY", "dummy")]).unwrap(), "google/gemini-4-hydrogen");
    let completion = chat.step().await;
    assert_eq!((completion.stop, reported(completion.billed).0.output_tokens), (Stop::ToolUse, 300));
    assert!(chat.conversation.quote().input_tokens > 400, "hidden reasoning is replayed");
    chat.step().await;
    chat.step().await;
    let messages = &mock.last().json()["messages"];
    assert_eq!(messages[2]["tool_calls"][0]["extra_content"], extra);
    assert!(messages[4]["tool_calls"][0]["extra_content"]["google"]["thought_signature"].is_string());
}

#[tokio::test]
async fn what_only_the_vendor_understands_goes_back_in_its_place() {
    let redacted = json!({ "type": "redacted_thinking", "data": "opaque" });
    let text = |text| json!({ "type": "text", "text": text });
    let content = json!([text("one "), redacted, text("two"), { "type": "tool_use", "id": "a", "name": "Read", "input": { "n": 1 } }]);
    let reasoning = json!({ "type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque" });
    let said = json!([{ "type": "output_text", "text": "hi", "annotations": [] }]);
    let message =
        json!({ "type": "message", "role": "assistant", "id": "msg_1", "phase": "commentary", "content": said });
    let chat = json!({ "role": "assistant", "content": "hi", "reasoning_content": "because" });
    for (dialect, body, expected) in [
        (
            Dialect::Anthropic,
            json!({ "content": content, "stop_reason": "tool_use" }),
            vec![("/messages/1/content", &content)],
        ),
        (
            Dialect::OpenaiResponses,
            json!({ "status": "completed", "output": [reasoning, message] }),
            vec![("/input/1", &reasoning), ("/input/2", &message)],
        ),
        (
            Dialect::OpenaiChat,
            json!({ "choices": [{ "message": chat, "finish_reason": "stop" }] }),
            vec![("/messages/2", &chat)],
        ),
    ] {
        let mock = MockModel::scripted([Turn::raw(body.to_string()).header("content-type", "application/json")]);
        let mut chat = Chat::with(&mock, dialect);
        chat.step().await;
        chat.attempt().await.unwrap_err();
        for (pointer, value) in expected {
            assert_eq!(mock.last().json().pointer(pointer), Some(value));
        }
    }
}

#[test]
fn the_bill_follows_how_the_call_was_served() {
    let models = load("", &[]).unwrap();
    let cost = |model: &ModelSpec, events: &[Value]| reported(decode(model, events.to_vec()).unwrap().billed).1.0;
    let (sonnet, haiku) = (spec(&models, "anthropic/claude-sonnet-5-5"), spec(&models, "anthropic/claude-haiku-5-5"));
    let end = |start| anthropic(start, json!({ "stop_reason": "end_turn" }), json!({ "output_tokens": 100 }));
    assert_eq!(cost(&sonnet, &end(json!({ "input_tokens": 1_000, "inference_geo": "global" }))), 3_000);
    assert_eq!(cost(&sonnet, &end(json!({ "input_tokens": 1_000, "inference_geo": "us" }))), 3_300);
    assert_eq!(cost(&haiku, &end(json!({ "input_tokens": 100_000 }))), 10_050);
    assert_eq!(cost(&haiku, &end(json!({ "input_tokens": 100_000, "cache_read_input_tokens": 20 }))), 50_251);
    assert_eq!(cost(&sonnet, &end(json!({ "input_tokens": u64::MAX }))), Micros::MAX.0);
    for (category, expected) in [("cyber", 0), ("bio", 2_000), ("a_category_of_the_future", 2_000)] {
        let stop = json!({ "stop_reason": "refusal", "stop_details": { "category": category } });
        assert_eq!(
            cost(&sonnet, &anthropic(json!({ "input_tokens": 1_000 }), stop, json!({ "output_tokens": 0 }))),
            expected
        );
    }

    let flex = models.resolve("openai/gpt-6.1-terra", Window::Flex, now()).unwrap();
    for (tier, expected) in [("flex", 750), ("default", 1_500)] {
        let usage = json!({ "input_tokens": 1_000, "output_tokens": 100 });
        let response = json!({ "status": "completed", "service_tier": tier, "usage": usage });
        assert_eq!(cost(&flex, &[json!({ "type": "response.completed", "response": response })]), expected);
    }

    let charged = [finish("stop", json!({ "prompt_tokens": 1_000, "completion_tokens": 100, "cost": 0.002_1 }))];
    assert_eq!(cost(&spec(&models, "openrouter/anthropic/claude-sonnet-5.5"), &charged), 2_100);
    assert_eq!(cost(&spec(&models, "google/gemini-4-hydrogen"), &charged), 2_250);
}

#[test]
fn a_faster_tier_is_charged_only_if_it_was_served() {
    let toml = "models.'openai/gpt-6.1-terra'.windows.asap = { rate = 2, request.service_tier = 'fast' }\n\
                models.'anthropic/claude-opus-5-5'.windows.asap = { rate = 2, request.speed = 'fast' }";
    let models = load(toml, &[]).unwrap();
    let cost = |slug, events: &[Value]| reported(decode(&spec(&models, slug), events.to_vec()).unwrap().billed).1.0;
    for (tier, speed, times) in [("priority", "fast", 2), ("default", "standard", 1)] {
        let usage = json!({ "input_tokens": 1_000, "output_tokens": 100, "speed": speed });
        let response = json!({ "status": "completed", "service_tier": tier, "usage": usage });
        let completed = json!({ "type": "response.completed", "response": response });
        assert_eq!(cost("openai/gpt-6.1-terra", &[completed]), 1_500 * times);
        let events = anthropic(usage, json!({ "stop_reason": "end_turn" }), json!({ "output_tokens": 100 }));
        assert_eq!(cost("anthropic/claude-opus-5-5", &events), 6_000 * times);
    }
}

#[test]
fn openrouters_fee_is_added_to_what_the_users_own_key_paid() {
    let model = spec(&load("", &[]).unwrap(), "openrouter/anthropic/claude-sonnet-5.5");
    // A thousand tokens written to the cache and a hundred of output, which is the worst case.
    let reserve = remit_models::meter::quote(&model, 1_000, 100).reserve(100).amount;
    for (is_byok, cost, upstream, expected) in [
        (true, 0.000_175, json!(0.003_5), 3_675),
        (true, 0.0, json!(0.003_4), 3_400),
        (true, 0.000_175, Value::Null, 3_500),
        (false, 0.003_4, json!(0.003_4), 3_400),
    ] {
        let usage = json!({ "prompt_tokens": 1_000, "prompt_tokens_details": { "cache_write_tokens": 1_000 },
            "completion_tokens": 100, "cost": cost, "is_byok": is_byok,
            "cost_details": { "upstream_inference_cost": upstream } });
        let (_, charged) = reported(decode(&model, [finish("stop", usage)]).unwrap().billed);
        assert!(charged.0 == expected && charged <= reserve, "{charged} of {reserve}");
    }
}

#[test]
fn an_error_in_a_stream_is_free_only_before_any_work() {
    let fails = |dialect, events: &[Value]| {
        let failure = decode(&ModelSpec::free("p/m", dialect, 1_000, 100), events.to_vec()).unwrap_err();
        (failure.billed, failure.retry)
    };
    let again = Retry::After(None);
    let overloaded = json!({ "type": "error", "error": { "type": "overloaded_error", "message": "Overloaded" } });
    assert_eq!(fails(Dialect::Anthropic, &[overloaded]), (Billed::Nothing, again));

    let created = json!({ "type": "response.created", "response": { "status": "in_progress" } });
    let thinking = json!({ "type": "response.output_item.added", "item": { "type": "reasoning" } });
    let failed =
        |code| json!({ "type": "response.failed", "response": { "status": "failed", "error": { "code": code } } });
    let responses = Dialect::OpenaiResponses;
    assert_eq!(
        fails(responses, &[created.clone(), failed("context_length_exceeded")]),
        (Billed::Nothing, Retry::ContextFull)
    );
    let lasting = "invalid_prompt bio_policy misalignment_policy_violation data_residency_mismatch image_parse_error";
    for code in lasting.split(' ') {
        assert_eq!(fails(responses, &[created.clone(), failed(code)]), (Billed::Nothing, Retry::Never), "{code}");
    }
    assert_eq!(fails(responses, &[created, thinking, failed("server_error")]), (Billed::Unknown, again));

    let broke = json!({ "error": { "code": 502, "message": "gone" }, "choices": [{ "finish_reason": "error" }] });
    assert_eq!(fails(Dialect::OpenaiChat, &[delta(json!({ "content": "x" })), broke]), (Billed::Unknown, again));
}
