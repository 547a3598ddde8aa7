//! Whether a model can be shown a file, and how many tokens it can become.

use std::io::Read;

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::ZlibDecoder;
use imagesize::ImageType;
use memchr::memmem;
use remit_core::model::{Dialect, ModelSpec};

/// Vendors scale an image down to a budget of their own. Qwen's is the largest.
const IMAGE_TOKENS: u64 = 16_400;
/// This model is charged for tiles at 33 times the usual count.
const GPT_4O_MINI_IMAGE_TOKENS: u64 = 48_200;
const USUAL_IMAGE_TOKENS: u64 = 1_600;
/// A page is sent as a picture and as text. This allows for the largest picture and for very small print.
const PAGE_TOKENS: u64 = 12_000;
const USUAL_PAGE_TOKENS: u64 = 2_300;
const MAX_PAGES: u64 = 100;
const MAX_SIDE: usize = 8_000;
/// In base64, as the vendors measure them.
const MAX_ANTHROPIC_IMAGE: usize = 5 << 20;
const MAX_FILE: usize = 20 << 20;
/// How much of a PDF is inflated to count its pages.
const MAX_INFLATED: u64 = 32 << 20;

/// A file that the model accepts. Its `data` is valid base64, so it needs no escaping in JSON.
pub struct Media<'a> {
    pub name: &'a str,
    /// By its content, since a vendor refuses a file that is not what it claims.
    pub media_type: &'static str,
    pub data: &'a str,
    pub most_tokens: u64,
    pub usual_tokens: u64,
}

impl<'a> Media<'a> {
    /// The error is the reason, for the model to read in place of the file.
    pub fn check(model: &ModelSpec, name: &'a str, data: &'a str) -> Result<Self, String> {
        if data.len() > MAX_FILE {
            return Err(format!("it is over {} MB", (MAX_FILE / 4 * 3) >> 20));
        }
        let bytes = BASE64_STANDARD.decode(data).map_err(|_| "it is damaged")?;
        let (media_type, most_tokens, usual_tokens) = match imagesize::image_type(&bytes) {
            Ok(ImageType::Png) => image(model, "image/png", &bytes)?,
            Ok(ImageType::Jpeg) => image(model, "image/jpeg", &bytes)?,
            Ok(ImageType::Gif) => image(model, "image/gif", &bytes)?,
            Ok(ImageType::Webp) => image(model, "image/webp", &bytes)?,
            _ if bytes.starts_with(b"%PDF-") => pdf(model, &bytes)?,
            _ => return Err("it is not a PNG, JPEG, GIF, WebP or PDF file".into()),
        };
        Ok(Self { name, media_type, data, most_tokens, usual_tokens })
    }

    pub fn is_pdf(&self) -> bool {
        self.media_type == "application/pdf"
    }

    /// A `data:` URL as a JSON string.
    pub fn url(&self) -> String {
        format!("\"data:{};base64,{}\"", self.media_type, self.data)
    }
}

fn image(model: &ModelSpec, media_type: &'static str, bytes: &[u8]) -> Result<(&'static str, u64, u64), String> {
    if !model.images {
        return Err("this model cannot see images".into());
    }
    let size = imagesize::blob_size(bytes).map_err(|_| "it is damaged")?;
    if size.width.max(size.height) > MAX_SIDE {
        return Err(format!("it is {} by {} pixels, and the limit is {MAX_SIDE} a side", size.width, size.height));
    }
    if model.dialect == Dialect::Anthropic && bytes.len().div_ceil(3) * 4 > MAX_ANTHROPIC_IMAGE {
        return Err("it is over 3.75 MB".into());
    }
    let most = if model.slug.contains("gpt-4o-mini") { GPT_4O_MINI_IMAGE_TOKENS } else { IMAGE_TOKENS };
    Ok((media_type, most, USUAL_IMAGE_TOKENS))
}

fn pdf(model: &ModelSpec, bytes: &[u8]) -> Result<(&'static str, u64, u64), String> {
    if !model.pdfs {
        return Err("this model cannot read PDFs".into());
    }
    let most_pages = MAX_PAGES.min(u64::from(model.context) / USUAL_PAGE_TOKENS);
    match pages(bytes) {
        // Where the pages cannot be counted, only the context bounds the cost.
        0 => Ok(("application/pdf", model.context.into(), USUAL_PAGE_TOKENS)),
        pages if pages > most_pages => Err(format!("it has {pages} pages, and the limit is {most_pages}")),
        pages => Ok(("application/pdf", pages * PAGE_TOKENS, pages * USUAL_PAGE_TOKENS)),
    }
}

/// Counts page objects, in the file and in its compressed object streams.
fn pages(pdf: &[u8]) -> u64 {
    let count = |bytes: &[u8]| {
        let types = memmem::find_iter(bytes, "/Type").map(|at| bytes[at + "/Type".len()..].trim_ascii_start());
        types.filter_map(|name| name.strip_prefix(b"/Page")?.first()).filter(|c| !c.is_ascii_alphanumeric()).count()
    };
    let (mut rest, mut inflated) = (pdf, Vec::new());
    while let Some(at) = memmem::find(rest, b"/ObjStm")
        && let Some(gap) = memmem::find(&rest[at..], b"stream")
    {
        rest = rest[at + gap + "stream".len()..].trim_ascii_start();
        let room = MAX_INFLATED - inflated.len() as u64;
        if room == 0 || ZlibDecoder::new(rest).take(room).read_to_end(&mut inflated).is_err() {
            return 0;
        }
    }
    (count(pdf) + count(&inflated)) as u64
}
