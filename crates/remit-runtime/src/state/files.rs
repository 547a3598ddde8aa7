//! Files that people send, and how a model sees them.

use base64::prelude::*;
use remit_core::{
    Error, Result,
    task::{File, decode_files},
    transcript::{Part, media_type},
};
use remit_store::Attachment;

/// Where each sandbox of the task finds them. It is outside the workspace, so they are no part of the diff.
pub(crate) const FOLDER: &str = "/tmp/files";
const MAX_INLINE_TEXT: usize = 64 << 10;
/// Vendors refuse an image whose base64 is past 5 MB.
pub(crate) const MAX_IMAGE: usize = 3_750_000;

pub(crate) fn attachments(files: &[File]) -> Result<Vec<Attachment>> {
    let attach = |(name, bytes): (String, Vec<u8>)| {
        if media_type(&bytes).is_some_and(|kind| kind.starts_with("image/")) && bytes.len() > MAX_IMAGE {
            return Err(Error::invalid(
                "files",
                format!("the image {name:?} has {} bytes; models take up to {MAX_IMAGE}", bytes.len()),
            ));
        }
        Ok(Attachment { name, base64: BASE64_STANDARD.encode(bytes) })
    };
    decode_files(files)?.into_iter().map(attach).collect()
}

/// Without a sandbox, a file that the model cannot be shown would be accepted and never seen.
pub(crate) fn check_usable(files: &[Attachment], has_sandbox: bool) -> Result<()> {
    match files.iter().find(|file| !has_sandbox && shown(file).is_none()) {
        Some(file) => {
            let problem = format!(
                "{:?} is not an image, a PDF or text of up to 64 KiB, and the agent has no sandbox to read it in",
                file.name
            );
            Err(Error::invalid("files", problem))
        }
        None => Ok(()),
    }
}

pub(crate) fn bytes(file: &Attachment) -> Vec<u8> {
    BASE64_STANDARD.decode(&file.base64).unwrap_or_default()
}

pub(crate) fn parts(files: &[Attachment]) -> Vec<Part> {
    let describe = |file: &Attachment| {
        let heading = format!("The user attached {:?}. With a sandbox, you have it in {FOLDER}.", file.name);
        [Part::text(heading)].into_iter().chain(shown(file))
    };
    files.iter().flat_map(describe).collect()
}

fn shown(file: &Attachment) -> Option<Part> {
    let bytes = bytes(file);
    match media_type(&bytes) {
        Some(kind) => {
            Some(Part::Media { name: file.name.clone(), media_type: kind.to_owned(), data: file.base64.clone() })
        }
        None => String::from_utf8(bytes)
            .ok()
            .filter(|text| text.len() <= MAX_INLINE_TEXT)
            .map(|text| Part::text(format!("It holds:\n{text}"))),
    }
}
