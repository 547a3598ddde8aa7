//! `[models]`, under the built-in loop and through the facade.

use remit_testkit::{
    model::{Dialect, MockModel, Usage},
    world::World,
};
use serde_json::{Value, json};

use super::{PNG, own_harness};
use crate::{
    REMIT,
    support::{done, each, text},
    world,
};

#[test]
fn a_models_rates_limit_and_request_hold_under_each_harness() {
    let world = world(|request| {
        let input_tokens = if request.mentions("very long") { 3_000 } else { 1 };
        let (cache_read_tokens, cache_write_tokens, cache_write_long_tokens) = (10, 100, 1_000);
        done().full_usage(Usage {
            input_tokens,
            output_tokens: 5,
            cache_read_tokens,
            cache_write_tokens,
            cache_write_long_tokens,
        })
    });
    world.configure(
        "[models.'mock/own']
        context = 100000
        max_output = 777
        request = { temperature = 0.25 }
        usd_per_mtok = { input = 1, output = 2, cache_read = 3, cache_write = 5, cache_write_long = 7 }
        windows.flex = { rate = 2, request = { service_tier = 'flex' } }
        [[models.'mock/own'.tiers]]
        above = 2000
        usd_per_mtok = { input = 11, output = 13, cache_read = 17, cache_write = 19, cache_write_long = 23 }",
    );
    let server = world.serve();
    let (short, long) =
        (1 + 5 * 2 + 10 * 3 + 100 * 5 + 1_000 * 7, 3_000 * 11 + 5 * 13 + 10 * 17 + 100 * 19 + 1_000 * 23);
    for harness in [json!("builtin"), own_harness()] {
        let agent = server.agent(json!({"model": "mock/own", "harness": harness}));
        for (words, window, cost) in [("brief", "asap", short), ("very long", "flex", 2 * long)] {
            let task = server.wait(&server.send(&agent, json!({"text": words, "window": window})), "done");
            let sent = world.mock.last();
            assert_eq!((&task["spent_micro_usd"], sent.max_output), (&json!(cost), Some(777)));
            assert_eq!((&sent.json()["temperature"], sent.service_tier.is_some()), (&json!(0.25), window == "flex"));
        }
    }
}

#[test]
fn a_harness_cannot_show_a_model_what_it_is_declared_not_to_take() {
    const PDF: &str = "JVBERi0xLjQKMSAwIG9iaiA8PCAvVHlwZSAvUGFnZSA+PiBlbmRvYmoKJSVFT0YK";
    let (image, file) = (format!("data:image/png;base64,{PNG}"), format!("data:application/pdf;base64,{PDF}"));
    let block = |kind, media_type, data| {
        json!({
            "type": kind, "source": {"type": "base64", "media_type": media_type, "data": data},
        })
    };
    for (dialect, path, list, parts) in [
        (
            Dialect::Anthropic,
            "v1/messages",
            "messages",
            [block("image", "image/png", PNG), block("document", "application/pdf", PDF)],
        ),
        (
            Dialect::OpenaiResponses,
            "v1/responses",
            "input",
            [
                json!({"type": "input_image", "image_url": image}),
                json!({"type": "input_file", "filename": "a.pdf", "file_data": file}),
            ],
        ),
        (
            Dialect::OpenaiChat,
            "v1/chat/completions",
            "messages",
            [
                json!({"type": "image_url", "image_url": {"url": image}}),
                json!({"type": "file", "file": {"filename": "a.pdf", "file_data": file}}),
            ],
        ),
    ] {
        let world = World::new(REMIT, MockModel::scripted([done()]), dialect);
        let model = |without| {
            format!(
                "[models.'mock/{without}']\ncontext = 100000\nmax_output = 99\n{without} = false\n\
                 usd_per_mtok = {{ input = 1, output = 1 }}\n"
            )
        };
        world.configure(&(model("images") + &model("pdfs")));
        let server = world.serve();
        let harness = json!({"command": ["python3", "-c", include_str!("../../data/plane.py")]});
        let requests = json!({"threads": 1, "requests": [[path, {list: [{"role": "user", "content": parts}]}]]});
        for (without, kept, note) in
            [("images", "application/pdf", "cannot see images"), ("pdfs", "image/png", "cannot read PDFs")]
        {
            let task = server.send(
                &server.agent(json!({"model": format!("mock/{without}"), "harness": harness})),
                requests.to_string(),
            );
            let answers: Vec<Value> = serde_json::from_str(text(&server.wait(&task, "done")["result"])).unwrap();
            assert_eq!(each(&answers, "status"), [200], "{answers:?}");
            assert!(
                world.mock.last().media == [kept] && world.mock.last().mentions(note),
                "{dialect} without {without}"
            );
        }
    }
}
