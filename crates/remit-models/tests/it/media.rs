//! Images and PDFs.

use std::io::Write;

use base64::{Engine, prelude::BASE64_STANDARD};
use remit_core::transcript::Part;

use crate::*;

/// The claimed type is wrong on purpose: the content decides.
fn file(bytes: &[u8]) -> Part {
    Part::Media { name: "a \"file\"".into(), media_type: "image/jpeg".into(), data: BASE64_STANDARD.encode(bytes) }
}

pub fn png(width: u32, height: u32) -> Part {
    file(
        &[b"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR".as_slice(), &width.to_be_bytes(), &height.to_be_bytes(), &[0; 300]]
            .concat(),
    )
}

/// One page in the open and the rest in a compressed object stream.
fn pdf(pages: usize) -> Part {
    let start = b"%PDF-1.5\n<< /Type /Pages >> << /Type /Page >> << /Type/ObjStm /Filter/FlateDecode >>\nstream\r\n";
    let mut encoder = flate2::write::ZlibEncoder::new(start.to_vec(), flate2::Compression::fast());
    encoder.write_all("<</Type/Page/Parent 1 0 R>>".repeat(pages - 1).as_bytes()).unwrap();
    file(&[encoder.finish().unwrap(), b"\nendstream\n%%EOF".to_vec()].concat())
}

#[tokio::test]
async fn files_from_the_user_and_from_tools_reach_the_model() {
    for &dialect in Dialect::ALL {
        let mock = MockModel::scripted([Turn::call("Read", json!({})).and_call("Read", json!({})), Turn::text("ok")]);
        let mut chat = Chat::with(&mock, dialect);
        chat.conversation.push(&Entry::User { parts: vec![pdf(1), png(9, 9)] });
        for (call, part) in chat.step().await.reply.calls.iter().zip([png(9, 9), pdf(2)]) {
            chat.conversation.push(&result(&call.provider_id, Output { parts: vec![part], is_error: false }));
        }
        chat.step().await;
        assert_eq!(mock.last().media, ["application/pdf", "image/png", "image/png", "application/pdf"], "{dialect}");
    }
}

#[tokio::test]
async fn a_file_that_would_be_refused_is_explained_in_its_place() {
    let damaged = Part::Media { name: "x".into(), media_type: "image/png".into(), data: "\"}".into() };
    for (setting, part, reason) in [
        ("images = false", png(9, 9), "cannot see images"),
        ("pdfs = false", pdf(1), "cannot read PDFs"),
        ("", png(1_200, 9_000), "1200 by 9000 pixels"),
        ("", pdf(500), "500 pages"),
        ("", file(b"just some text in a file"), "is not a PNG"),
        ("", damaged, "damaged"),
    ] {
        let mock = MockModel::scripted([Turn::text("ok")]);
        let mut chat = Chat::on(load(&(mock.toml(Dialect::OpenaiChat) + setting), &[]).unwrap(), MODEL);
        chat.conversation.push(&Entry::User { parts: vec![part] });
        chat.step().await;
        assert!(mock.last().media.is_empty() && mock.last().mentions(reason), "{:?}", mock.last().user_texts);
    }
}

#[test]
fn a_file_is_quoted_by_what_it_shows_and_not_by_its_size() {
    let tokens = |part| {
        let mut conversation = Conversation::new(&ModelSpec::free("p/m", Dialect::Anthropic, 200_000, 100), "", &[]);
        conversation.push(&Entry::User { parts: vec![part] });
        conversation.quote().input_tokens / 1_000
    };
    let large = [b"GIF89a\x09\0\x09\0".as_slice(), &vec![0; 500_000]].concat();
    assert_eq!([tokens(png(9, 9)), tokens(file(&large)), tokens(pdf(3))], [16, 16, 36]);
    assert_eq!(tokens(file(b"%PDF-1.7 with no page that can be found")), 200);
}

#[tokio::test]
async fn a_file_is_shown_up_to_each_limit_and_no_further() {
    let padded = |start: &[u8], bytes: usize| file(&[start, &vec![0; bytes - start.len()]].concat());
    let image = |bytes| padded(b"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR\0\0\0\x09\0\0\0\x09", bytes);
    let cases: [(_, _, &dyn Fn(usize) -> Part, _, _); _] = [
        (Dialect::OpenaiChat, 1_000_000, &|side| png(9, side as u32), 8_000, "8000 a side"),
        (Dialect::OpenaiChat, 1_000_000, &pdf, 100, "the limit is 100"),
        (Dialect::OpenaiChat, 50 * 2_300, &pdf, 50, "the limit is 50"),
        (Dialect::OpenaiChat, 1_000_000, &image, 15 << 20, "over 15 MB"),
        (Dialect::OpenaiChat, 1_000_000, &|bytes| padded(b"%PDF-1.5 /Type /Page ", bytes), 15 << 20, "over 15 MB"),
        (Dialect::Anthropic, 1_000_000, &image, 15 << 18, "over 3.75 MB"),
    ];
    for (dialect, context, part, limit, reason) in cases {
        for size in [limit, limit + 1] {
            let options = remit_testkit::model::Options { context, ..Default::default() };
            let mock = MockModel::start_with(options, |_| Turn::text("ok"));
            let mut chat = Chat::with(&mock, dialect);
            chat.conversation.push(&Entry::User { parts: vec![part(size)] });
            chat.step().await;
            assert_eq!([mock.last().media.is_empty(), mock.last().mentions(reason)], [size > limit; 2], "{reason}");
        }
    }
}
