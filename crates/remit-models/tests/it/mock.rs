//! The other tests lean on the mock's refusals, so each is shown to happen.

use remit_models::Decoder;
use serde_json::Value;

use crate::*;

async fn post(mock: &MockModel, dialect: Dialect, body: &Value) -> reqwest::Response {
    let path = ["messages", "responses", "chat/completions"][dialect as usize];
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let request = client.post(format!("{}/v1/{path}", mock.url())).header("anthropic-version", "2023-06-01");
    request.json(body).send().await.unwrap()
}

#[tokio::test]
async fn the_mock_refuses_what_vendors_refuse_and_answers_without_a_stream() {
    for &dialect in Dialect::ALL {
        let mock = MockModel::start(|request| {
            Turn::text("said").thinking(format!("thought{}", request.turn)).and_call("Read", json!({ "n": 1 }))
        });
        let mut chat = Chat::with(&mock, dialect);
        for _ in 0..3 {
            let completion = chat.step().await;
            chat.answer(&completion, "output");
        }
        let mut valid = mock.last().json();
        valid["stream"] = json!(false);
        let mut decoder = Decoder::new(chat.conversation.model());
        decoder.whole(&post(&mock, dialect, &valid).await.bytes().await.unwrap(), &mut |_| {}).unwrap();
        let Completion { reply, billed, .. } = decoder.finish().unwrap();
        assert_eq!((reply.text.as_str(), reply.calls[0].input().unwrap()), ("said", json!({ "n": 1 })));
        assert_eq!(reported(billed).0, mock.last().billed);

        let edited = |from: &str, to: &str| serde_json::from_str(&valid.to_string().replace(from, to)).unwrap();
        let without = |list: &str, at: usize| {
            let mut body = valid.clone();
            body.pointer_mut(list).unwrap().as_array_mut().unwrap().remove(at);
            body
        };
        let (list, first_result) = [("/messages", 2), ("/input", 4), ("/messages", 3)][dialect as usize];
        let mut cases = vec![
            (edited("thought0", "other"), "signature"),
            (edited("\"Read\"", "\"files.read\""), "tool name"),
            (edited("call_1_0", "call_0_0"), "unique"),
            (without(list, first_result), "no result"),
        ];
        if dialect == Dialect::Anthropic {
            cases[3].1 = "signature";
            let with = |field: &str, value: Value| {
                let mut body = valid.clone();
                body[field] = value;
                body
            };
            cases.extend([
                (with("cache_control", json!({ "type": "ephemeral", "ttl": "1h" })), "ttl"),
                (with("thinking", json!({ "type": "enabled", "budget_tokens": 8_192 })), "budget_tokens"),
                (edited("Be brief.", "Be long."), "signature"),
                (edited("\"output\"", "\"trimmed\""), "signature"),
                (without("/messages/1/content", 0), "signature"),
                (without(list, 4), "end with a user"),
                (edited("Go.", " "), "non-whitespace"),
            ]);
        }
        for (body, reason) in cases {
            assert_eq!(post(&mock, dialect, &body).await.status(), 400, "{dialect}: {reason}");
            assert!(mock.refusals().pop().unwrap().contains(reason), "{dialect}: {:?}", mock.refusals());
        }
    }
}
