//! Whole calls that succeed, in every dialect.

use remit_models::{
    Stop,
    facade::{Counted, Forward},
};
use remit_testkit::model::{Finish, Hold};

use crate::*;

#[tokio::test]
async fn a_task_thinks_calls_tools_and_answers_over_one_connection() {
    for &dialect in Dialect::ALL {
        let mock = MockModel::scripted([
            Turn::chunks(["Reading ", "\"two\" é\n"])
                .thinking("first\n\"thought\"")
                .and_call("Read", json!({ "file_path": "a" }))
                .and_call("Read", json!({ "file_path": "表" })),
            Turn::call("Read", json!({ "file_path": "c" })).thinking(""),
            Turn::text("Done."),
        ]);
        let (mut chat, mut total) = (Chat::with(&mock, dialect), Micros::ZERO);
        for stop in [Stop::ToolUse, Stop::ToolUse, Stop::End] {
            let completion = chat.step().await;
            let (usage, cost) = reported(completion.billed);
            assert_eq!((completion.stop, usage), (stop, mock.last().billed), "{dialect}");
            assert_eq!(completion.reply.native.is_some(), stop == Stop::ToolUse);
            total += cost;
            chat.answer(&completion, "contents");
        }
        let last = mock.last();
        assert_eq!((last.system.as_str(), last.turn, last.max_output), ("Be brief.", 2, Some(8_192)));
        assert_eq!(last.thinking, ["first\n\"thought\"", ""]);
        assert_eq!(last.assistant_texts, ["Reading \"two\" é\n", ""]);
        assert_eq!(last.calls[1], ("Read".to_owned(), json!({ "file_path": "表" })));
        assert_eq!((last.results.len(), last.last_results().len()), (3, 1));
        assert_eq!((total.0, mock.connections()), (mock.billed_micro_usd(), 1), "{dialect}");
    }
}

#[tokio::test]
async fn text_arrives_before_the_reply_ends_and_the_call_can_be_dropped() {
    for &dialect in Dialect::ALL {
        let mock = MockModel::scripted([Turn::chunks(["early", "late"]).held_after(1, &Hold::new())]);
        let (chat, (send, mut texts)) = (Chat::with(&mock, dialect), tokio::sync::mpsc::unbounded_channel());
        tokio::select! {
            _ = chat.models.call(&chat.conversation, 100, |text| send.send(text.to_owned()).unwrap()) => panic!(),
            text = texts.recv() => assert_eq!(text.unwrap(), "early"),
        }
    }
}

#[tokio::test]
async fn calls_run_side_by_side_on_any_thread() {
    let hold = Hold::new();
    let mock = MockModel::scripted([Turn::text("x").held(&hold)]);
    let chat = std::sync::Arc::new(Chat::with(&mock, Dialect::Anthropic));
    let mut calls = tokio::task::JoinSet::new();
    for chat in std::iter::repeat_n(chat, 8) {
        calls.spawn(async move {
            chat.models.prepare(&mut chat.conversation.model().clone()).await.unwrap();
            chat.attempt().await.unwrap().reply.text
        });
    }
    hold.wait_for(8).await;
    hold.release();
    assert_eq!(calls.join_all().await, ["x"; 8]);
}

#[tokio::test]
async fn a_cut_or_refused_reply_is_never_tool_use() {
    for &dialect in Dialect::ALL {
        for (finish, stop) in
            [(Finish::Length, Stop::Length), (Finish::Refusal, Stop::Refusal), (Finish::End, Stop::ToolUse)]
        {
            let completion = once(dialect, Turn::call("Read", json!({})).finish(finish)).await.unwrap();
            assert_eq!(completion.stop, stop, "{dialect}");
        }
        assert_eq!(once(dialect, Turn::text("x").finish(Finish::ToolUse)).await.unwrap().stop, Stop::End);
    }
}

#[tokio::test]
async fn empty_arguments_are_an_empty_object() {
    for &dialect in Dialect::ALL {
        let mock = MockModel::scripted([Turn::empty().and_raw_call("Read", ""), Turn::text("ok")]);
        let mut chat = Chat::with(&mock, dialect);
        let completion = chat.step().await;
        assert_eq!(completion.reply.calls[0].input().unwrap(), json!({}));
        chat.answer(&completion, "file_path is required");
        chat.step().await;
        assert_eq!(mock.last().calls[0].1, json!({}));
    }
}

#[tokio::test]
async fn broken_calls_are_not_repaired_and_the_next_request_is_valid() {
    for &dialect in Dialect::ALL {
        let cut = r#"{"file_path": "/work"#;
        let broken =
            Turn::empty().and_raw_call("Read", cut).and_raw_call("files.read é\"", "[1]").and_raw_call("", "{}");
        let mock = MockModel::scripted([broken.thinking("hm"), Turn::text("ok")]);
        let mut chat = Chat::with(&mock, dialect);
        let completion = chat.step().await;
        let calls = &completion.reply.calls;
        assert_eq!(
            (completion.stop, calls[0].arguments.as_str(), calls[1].name.as_str()),
            (Stop::ToolUse, cut, "files.read é\"")
        );
        assert!(calls[0].input().is_err());
        chat.answer(&completion, "The arguments are not JSON.");
        chat.step().await;
        assert_eq!(mock.last().calls[0].1, json!({ "invalid_arguments": cut }));
        assert_eq!(mock.last().last_results().len(), 3);
    }
}

#[tokio::test]
async fn missing_repeated_and_invalid_ids_are_replaced() {
    for &dialect in Dialect::ALL {
        let ids = ["same", "same", "", "functions.Read:0", "call00001"];
        let mock = MockModel::start(move |_| {
            ids.iter().fold(Turn::empty(), |turn, id| turn.and_call("Read", json!({})).with_id(id))
        });
        let (mut chat, mut seen) = (Chat::with(&mock, dialect), std::collections::HashSet::new());
        for _ in 0..3 {
            let completion = chat.step().await;
            seen.extend(completion.reply.calls.iter().map(|call| call.provider_id.clone()));
            chat.answer(&completion, "x");
        }
        assert!(seen.len() == 15 && seen.contains("same"), "{seen:?}");
    }
}

#[tokio::test]
async fn each_kind_of_token_has_its_rate_and_the_window_scales_them() {
    let usage = Usage {
        input_tokens: 100,
        output_tokens: 10,
        cache_read_tokens: 1_000,
        cache_write_tokens: 200,
        ..Usage::default()
    };
    for &dialect in Dialect::ALL {
        for (window, cost) in [(Window::Asap, 1_500), (Window::Standard, 1_125), (Window::Flex, 750)] {
            let mock = MockModel::scripted([Turn::text("x").full_usage(usage)]);
            let models = load(&mock.toml(dialect), &[]).unwrap();
            let model = models.resolve(MODEL, window, now()).unwrap();
            let completion = Chat::new(models, &model, "Go.").attempt().await.unwrap();
            assert_eq!(reported(completion.billed), (usage, Micros(cost)), "{dialect} {window}");
            assert_eq!(mock.billed_micro_usd(), cost);
        }
    }
    let long = Usage { cache_write_long_tokens: 50, ..usage };
    for dialect in [Dialect::Anthropic, Dialect::OpenaiResponses] {
        let completion = once(dialect, Turn::text("x").full_usage(long)).await.unwrap();
        assert_eq!(reported(completion.billed), (long, Micros(1_800)), "{dialect}");
    }
}

#[tokio::test]
async fn a_reply_without_usage_is_of_unknown_cost() {
    for &dialect in Dialect::ALL {
        for turn in [Turn::text("x").without_usage(), Turn::text("x").usage(0, 0)] {
            assert_eq!(once(dialect, turn).await.unwrap().billed, Billed::Unknown);
        }
    }
}

#[tokio::test]
async fn anthropic_is_asked_to_cache_the_system_prompt_and_the_last_two_turns() {
    let mock = MockModel::start(|_| Turn::call("Read", json!({})));
    let mut chat = Chat::with(&mock, Dialect::Anthropic);
    for _ in 0..4 {
        let completion = chat.step().await;
        chat.answer(&completion, "x");
    }
    let body = mock.last().json();
    let marked = |block: &serde_json::Value| block["cache_control"] == json!({ "type": "ephemeral" });
    let messages: Vec<_> = (0..7).filter(|&at| marked(&body["messages"][at]["content"][0])).collect();
    assert_eq!((marked(&body["system"][0]), messages), (true, vec![4, 6]));
}

#[tokio::test]
async fn a_configured_cache_lifetime_and_thinking_budget_fit_every_request() {
    let mock = MockModel::start(|_| Turn::call("Read", json!({})));
    let fields = "request.cache_control = { type = 'ephemeral', ttl = '1h' }\n\
                  request.thinking = { type = 'enabled', budget_tokens = 5000 }";
    let mut chat = Chat::on(load(&(mock.toml(Dialect::Anthropic) + fields), &[]).unwrap(), MODEL);
    let first = chat.step().await;
    chat.answer(&first, "x");
    let model = chat.conversation.model();
    let body = json!({ "messages": [{ "role": "user", "content": "Go." }] }).to_string();
    let passed_on = Forward::read(model, model.dialect, (body.as_bytes(), ""), &[], &Counted::default()).unwrap();
    for (limit, budget) in [(8_192, json!(5_000)), (2_048, json!(2_047)), (256, json!(null))] {
        chat.models.call(&chat.conversation, limit, |_| {}).await.unwrap();
        assert_eq!(mock.last().json()["system"][0]["cache_control"]["ttl"], "1h");
        assert_eq!(mock.last().json()["thinking"]["budget_tokens"], budget);
        assert!(chat.models.forward(model, &passed_on, limit, |_| {}, |_| {}).await.is_ok(), "{:?}", mock.refusals());
        assert_eq!(mock.last().json()["thinking"]["budget_tokens"], budget);
    }
}

#[tokio::test]
async fn the_reserve_covers_the_longest_prompt_that_the_vendor_would_take() {
    let mock = MockModel::start(|_| Turn::text("x"));
    let env = [("ANTHROPIC_API_KEY", "dummy"), ("ANTHROPIC_BASE_URL", &mock.url())];
    let models = load("models.'anthropic/claude-sonnet-4-5'.context = 50000", &env).unwrap();
    let model = spec(&models, "anthropic/claude-sonnet-4-5");
    let request = |text: &str| {
        let body = json!({ "messages": [{ "role": "user", "content": text }] }).to_string();
        let sent = (body.as_bytes(), "context-1m-2025-08-07,effort-2025-11-24");
        Forward::read(&model, model.dialect, sent, &[], &Counted::default()).unwrap()
    };
    let long = "x".repeat(300_000);
    let mut conversation = Conversation::new(&model, "", &[]);
    conversation.push(&Entry::user(&long));
    assert_eq!([conversation.quote().input_tokens, request(&long).quote.input_tokens], [200_000; 2]);
    assert!(models.forward(&model, &request("Go."), 100, |_| {}, |_| {}).await.is_ok());
    assert_eq!(mock.last().headers["anthropic-beta"], "effort-2025-11-24");
}

#[tokio::test]
async fn a_vendors_variables_are_enough_to_call_its_models() {
    let options = remit_testkit::model::Options { key: Some("dummy".into()), ..Default::default() };
    let mock = MockModel::start_with(options, |_| Turn::text("hi").usage(1_000, 100));
    let (url, v1) = (mock.url(), mock.url() + "/v1/");
    let env = [
        ("ANTHROPIC_API_KEY", " dummy\r\n"),
        ("ANTHROPIC_BASE_URL", &url),
        ("OPENAI_API_KEY", "dummy"),
        ("OPENAI_BASE_URL", &v1),
    ];
    for (slug, dialect) in
        [("anthropic/claude-sonnet-5-5", Dialect::Anthropic), ("openai/gpt-6.2-sol", Dialect::OpenaiResponses)]
    {
        let completion = Chat::on(load("", &env).unwrap(), slug).step().await;
        assert_eq!((reported(completion.billed).1, mock.last().dialect), (Micros(3_000), dialect));
    }
    let body = mock.last().json();
    assert_eq!(
        [&body["model"], &body["service_tier"], &body["store"]],
        [&json!("gpt-6.2-sol"), &json!("default"), &json!(false)]
    );

    let as_chat = load("providers.openai.dialect = 'openai-chat'", &env).unwrap();
    Chat::on(as_chat, "openai/gpt-4.1").step().await;
    assert_eq!(mock.last().json()["max_completion_tokens"], 16_384);
}

#[tokio::test]
async fn llama_cpp_gets_a_new_connection_for_each_call_and_a_full_reply_counts_as_cut() {
    let mock = MockModel::scripted([Turn::text("x").whole_limit().header("server", "llama.cpp")]);
    let chat = Chat::with(&mock, Dialect::OpenaiResponses);
    for _ in 0..3 {
        assert_eq!(chat.attempt().await.unwrap().stop, Stop::Length);
    }
    assert_eq!(mock.connections(), 3);
}
