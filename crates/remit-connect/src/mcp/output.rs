//! An MCP result as the model sees it.

use base64::{Engine, engine::general_purpose::STANDARD};
use remit_core::{
    secret::Secret,
    transcript::{Output, Part, clip, media_type},
};
use rmcp::model::{CallToolResponse, ContentBlock, ResourceContents};

use super::scrub;

const MAX_TEXT_BYTES: usize = 128 << 10;
const MAX_IMAGES: usize = 8;
/// In base64: the most that model APIs take.
const MAX_IMAGE_BYTES: usize = 5_000_000;

pub(super) fn convert(response: CallToolResponse, token: Option<&Secret>) -> Output {
    let CallToolResponse::Complete(result) = response else {
        return Output::error("The server did not finish the call: it wants input or polling that Remit cannot give.");
    };
    let (mut lines, mut images) = (Vec::new(), Vec::new());
    let has_text = result.content.iter().any(|block| matches!(block, ContentBlock::Text(_)));
    lines.extend(result.structured_content.filter(|_| !has_text).map(|value| value.to_string()));
    for block in result.content {
        let (name, data) = match block {
            ContentBlock::Image(image) => ("image".to_owned(), image.data),
            ContentBlock::Resource(embedded) => match embedded.resource {
                ResourceContents::BlobResourceContents { uri, blob, .. } => (uri, blob),
                ResourceContents::TextResourceContents { uri, text, .. } => {
                    lines.push(format!("[{uri}]\n{text}"));
                    continue;
                }
                _ => ("a resource".to_owned(), String::new()),
            },
            ContentBlock::Text(text) => {
                lines.push(text.text);
                continue;
            }
            ContentBlock::ResourceLink(link) => {
                lines.push(format!("[link to {}: {}]", link.name, link.uri));
                continue;
            }
            _ => ("audio or other content".to_owned(), String::new()),
        };
        let name = clip(&scrub(token, &name), 200);
        match image_type(&data).filter(|_| images.len() < MAX_IMAGES) {
            Some(media_type) => images.push(Part::Media { name, media_type: media_type.to_owned(), data }),
            None => lines.push(format!(
                "[left out: {name}; only {MAX_IMAGES} PNG, JPEG, GIF or WebP images of up to 5 MB can be shown]"
            )),
        }
    }
    let text = clip(&scrub(token, &lines.join("\n")), MAX_TEXT_BYTES);
    let text = if text.trim().is_empty() && images.is_empty() { "(no output)".to_owned() } else { text };
    let text = Some(text).filter(|text| !text.trim().is_empty()).map(Part::text);
    Output { parts: text.into_iter().chain(images).collect(), is_error: result.is_error.unwrap_or(false) }
}

/// Read from the bytes, since a model API refuses the whole transcript over one mislabelled image.
fn image_type(data: &str) -> Option<&'static str> {
    let bytes = STANDARD.decode(Some(data).filter(|data| data.len() <= MAX_IMAGE_BYTES)?).ok()?;
    media_type(&bytes).filter(|kind| kind.starts_with("image/"))
}
