//! Seeded properties of stream decoding. `REMIT_SEED` picks other streams, and `REMIT_FUZZ` multiplies their number.

use fastrand::Rng;
use remit_models::{Decoder, Retry, sse::Events};
use serde_json::Value;

use crate::*;

const WORDS: &[&str] = &["a", " ", "é", "表", "🦀", "\n\n", "\r", "\"", "\\", "\0", "}", "{", "data: ", "[DONE]"];
const NOISE: &[&[u8]] = &[b"\n", b"\r", b"\r\n", b"\n\n", b"data:", b":", b"\"", b"\xff", b"\xef\xbb\xbf", b"9", b"}"];

fn setting(name: &str) -> u64 {
    std::env::var(name).map_or(1, |number| number.parse().unwrap())
}

/// A reply, and the stream in which the mock sent it.
struct Sample {
    model: ModelSpec,
    text: String,
    inputs: Vec<Value>,
    stream: String,
}

async fn sample(dialect: Dialect, random: &mut Rng) -> Sample {
    let words = |random: &mut Rng| (0..random.u32(1..6)).map(|_| *random.choice(WORDS).unwrap()).collect::<String>();
    let chunks: Vec<_> = (0..random.u32(1..5)).map(|_| words(random)).collect();
    let inputs: Vec<_> = (0..random.u32(..3)).map(|_| json!({ "file_path": words(random) })).collect();
    let turn = inputs.iter().fold(Turn::chunks(&chunks), |turn, input| turn.and_call("Read", input.clone()));
    let mock = MockModel::scripted([if random.bool() { turn.thinking(words(random)) } else { turn }]);
    let chat = Chat::with(&mock, dialect);
    chat.attempt().await.unwrap();
    let path = ["messages", "responses", "chat/completions"][dialect as usize];
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let again = client.post(format!("{}/v1/{path}", mock.url())).header("anthropic-version", "2023-06-01");
    let stream = again.json(&mock.last().json()).send().await.unwrap().text().await.unwrap();
    Sample { model: chat.conversation.model().clone(), text: chunks.concat(), inputs, stream }
}

async fn for_samples(mut check: impl AsyncFnMut(&Sample, &mut Rng)) {
    let mut random = Rng::with_seed(setting("REMIT_SEED"));
    for _ in 0..4 * setting("REMIT_FUZZ") {
        for &dialect in Dialect::ALL {
            check(&sample(dialect, &mut random).await, &mut random).await;
        }
    }
}

/// Reads as a call does, and returns the text that was passed on with the outcome.
fn decode(
    model: &ModelSpec,
    mut bytes: &[u8],
    mut size: impl FnMut() -> usize,
) -> (String, Result<Completion, Failure>) {
    let (mut events, mut decoder, mut shown) = (Events::default(), Decoder::new(model), String::new());
    while !bytes.is_empty() && !decoder.has_ended() {
        events.feed(bytes.split_off(..size().min(bytes.len())).unwrap()).unwrap();
        while let Some(event) = events.next_event().filter(|_| !decoder.has_ended()) {
            if let Err(failure) = decoder.event(&event.data(), &mut |text| shown.push_str(text)) {
                return (shown, Err(failure));
            }
        }
    }
    (shown, decoder.finish())
}

impl Sample {
    #[track_caller]
    fn assert_is(&self, completion: &Completion) {
        let inputs: Vec<_> = completion.reply.calls.iter().map(|call| call.input().unwrap()).collect();
        assert_eq!((&completion.reply.text, &inputs), (&self.text, &self.inputs), "{}", self.stream);
    }
}

#[tokio::test]
async fn any_framing_and_chunking_gives_the_reply_that_was_sent() {
    for_samples(async |sample, random| {
        let billed = decode(&sample.model, sample.stream.as_bytes(), || usize::MAX).1.unwrap().billed;
        for _ in 0..20 {
            let end = *random.choice(&["\n", "\r", "\r\n"]).unwrap();
            let frame = |line: &str| match random.u32(..6) {
                0 => format!(": comment{end}{line}{end}"),
                1 => format!("{}{end}", line.replacen("data: ", "data:", 1)),
                2 => format!("{}{end}", line.replacen("data: {", &format!("data: {{{end}id: 1{end}data: "), 1)),
                _ => format!("{line}{end}"),
            };
            let (stream, most): (String, _) = (sample.stream.lines().map(frame).collect(), random.usize(1..200));
            let (shown, outcome) = decode(&sample.model, stream.as_bytes(), || random.usize(..=most));
            let completion = outcome.unwrap();
            sample.assert_is(&completion);
            assert_eq!((&shown, completion.billed), (&sample.text, billed), "{stream}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_stream_cut_anywhere_is_never_half_a_reply_or_a_smaller_bill() {
    for_samples(async |sample, random| {
        let bytes = sample.stream.as_bytes();
        let whole = decode(&sample.model, bytes, || usize::MAX).1.unwrap().billed;
        let line_ends = memchr::memchr_iter(b'\n', bytes).map(|at| at + 1);
        for end in line_ends.chain((0..20).map(|_| random.usize(..bytes.len()))) {
            let (shown, outcome) = decode(&sample.model, &bytes[..end], || usize::MAX);
            outcome.iter().for_each(|completion| sample.assert_is(completion));
            let billed = outcome.map_or_else(|failure| failure.billed, |completion| completion.billed);
            assert!(sample.text.starts_with(&shown) && [whole, Billed::Unknown].contains(&billed), "{end}: {billed:?}");
        }
    })
    .await;
}

#[tokio::test]
async fn damaged_bytes_have_one_outcome_however_they_arrive() {
    for_samples(async |sample, random| {
        for _ in 0..60 {
            let mut bytes = sample.stream.clone().into_bytes();
            for _ in 0..random.u32(1..4) {
                let at = random.usize(..bytes.len());
                let lost = at..bytes.len().min(at + random.usize(..3).pow(5));
                bytes.splice(lost, random.choice(NOISE).unwrap().iter().copied());
            }
            let at_once = format!("{:?}", decode(&sample.model, &bytes, || usize::MAX));
            let in_pieces = format!("{:?}", decode(&sample.model, &bytes, || random.usize(..40)));
            assert_eq!(at_once, in_pieces, "{}", bytes.escape_ascii());
        }
    })
    .await;
}

/// Replaces one value, at any depth.
fn spoil(value: &mut Value, random: &mut Rng) {
    let mut inner: Vec<_> = match value {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    if !inner.is_empty() && random.u32(..8) > 0 {
        return spoil(inner.swap_remove(random.usize(..inner.len())), random);
    }
    let odd = match value {
        Value::Number(_) => json!([0, 1, 2, u64::MAX, i64::MAX, -1, 1e300, null]),
        Value::String(_) => json!(["", "\"", "{", "[1]", "text", "tool_use", "message", "error", "length", null]),
        _ => json!([null, {}, [], [{}], "", [value, value]]),
    };
    *value = random.choice(odd.as_array().unwrap()).unwrap().clone();
}

#[tokio::test]
async fn whatever_is_taken_for_a_reply_has_a_sound_bill_and_can_be_sent_back() {
    let (mock, mut taken) = (MockModel::start(|_| Turn::text("ok")), 0);
    for_samples(async |sample, random| {
        let data = sample.stream.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok());
        let (sound, mut chat): (Vec<Value>, _) = (data.collect(), Chat::with(&mock, sample.model.dialect));
        for _ in 0..40 {
            let mut events = sound.clone();
            for _ in 0..random.u32(1..4) {
                let [a, b] = [(); 2].map(|()| random.usize(..events.len()));
                match random.u32(..8) {
                    0 if events.len() > 1 => drop(events.remove(a)),
                    1 => events.insert(b, events[a].clone()),
                    2 => events.swap(a, b),
                    _ => spoil(&mut events[a], random),
                }
            }
            let stream: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
            let Ok(completion) = decode(&sample.model, stream.as_bytes(), || usize::MAX).1 else { continue };
            chat.conversation = Conversation::new(&sample.model, "Be brief.", &tools());
            if let Billed::Reported { usage, cost } = completion.billed {
                assert!((1..=Micros::MAX.0).contains(&cost.0) && usage.total() > 0, "{cost:?}: {stream}");
                chat.conversation.reported(usage.prompt());
            }
            chat.conversation.push(&Entry::user("Go."));
            chat.conversation.push(&Entry::Assistant(completion.reply.clone()));
            chat.answer(&completion, "output");
            // The mock rightly refuses a spoiled signature or id.
            let (sent, _) = (mock.count(), chat.attempt().await);
            assert!(mock.count() > sent && serde_json::from_slice::<Value>(&mock.last().body).is_ok(), "{stream}");
            taken += 1;
        }
    })
    .await;
    assert!(taken > 100, "only {taken} were taken");
}

#[test]
fn a_reply_of_too_many_parts_is_refused_even_in_one_event() {
    let many = |part: fn(usize) -> Value| (0..1_025).map(part).collect::<Vec<_>>();
    let calls = many(|index| json!({ "index": index }));
    let items = many(|_| json!({ "type": "function_call" }));
    for (dialect, event) in [
        (Dialect::OpenaiChat, json!({ "choices": [{ "delta": { "tool_calls": calls } }] })),
        (Dialect::OpenaiResponses, json!({ "type": "response.completed", "response": { "output": items } })),
        (
            Dialect::Anthropic,
            json!({ "type": "message_start", "message": { "content": many(|_| json!({ "type": "text" })) } }),
        ),
    ] {
        let stream = format!("data: {event}\n\n");
        let failure =
            decode(&ModelSpec::free("p/m", dialect, 1_000, 100), stream.as_bytes(), || usize::MAX).1.unwrap_err();
        assert!(failure.retry == Retry::Never && failure.message.contains("1024 parts"), "{failure:?}");
    }
}
