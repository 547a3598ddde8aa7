//! Against a real model on llama-server, which `scripts/full/llama.sh` starts.

use remit_models::{Retry, Stop};

use crate::*;

fn chat(dialect: Dialect, text: &str) -> Chat {
    let url = std::env::var("REMIT_TEST_LLAMA").expect("run scripts/full/llama.sh");
    let toml = format!(
        "[providers.llama]\ndialect = '{dialect}'\nbase_url = '{url}/v1'\n\
         [models.'llama/tiny']\ncontext = 8192\nmax_output = 64\nusd_per_mtok = {{ input = '1', output = '5' }}"
    );
    let models = load(&toml, &[]).unwrap();
    let model = spec(&models, "llama/tiny");
    Chat::new(models, &model, text)
}

#[tokio::test]
#[ignore = "make test-full"]
async fn full_llama_calls_a_tool_and_answers_in_each_dialect() {
    for &dialect in Dialect::ALL {
        let mut chat = chat(dialect, "Read safe.txt and tell me the code.");
        let first = chat.step().await;
        assert_eq!((first.stop, first.reply.calls.len()), (Stop::ToolUse, 1), "{dialect}: {first:?}");
        assert_eq!(first.reply.calls[0].input().unwrap(), json!({ "file_path": "safe.txt" }));
        chat.answer(&first, "1\tcode 4711");
        let second = chat.step().await;
        assert!(second.stop == Stop::End && second.reply.text.contains("4711"), "{dialect}: {second:?}");
        let (usage, cost) = reported(second.billed);
        assert!(usage.prompt() > reported(first.billed).0.prompt() && usage.output_tokens > 0 && cost.0 > 0);
    }
}

#[tokio::test]
#[ignore = "make test-full"]
async fn full_llama_keeps_to_the_output_limit_and_says_when_the_context_is_full() {
    for &dialect in Dialect::ALL {
        let short = chat(dialect, "Read safe.txt and tell me the code.");
        let cut = short.models.call(&short.conversation, 16, |_| {}).await.unwrap();
        assert_eq!((cut.stop, reported(cut.billed).0.output_tokens), (Stop::Length, 16), "{dialect}: {cut:?}");
        let failure = chat(dialect, &"7 ".repeat(9_000)).attempt().await.unwrap_err();
        assert_eq!((failure.billed, failure.retry), (Billed::Nothing, Retry::ContextFull), "{dialect}: {failure}");
    }
}
