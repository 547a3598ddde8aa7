//! Sealing. The sealing key opens the keyring, the keyring opens each task's key, and that opens the task's content.

use std::{fs, io::Write, path::Path};

use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305,
    aead::{Aead, Payload},
};
use remit_core::{Error, Result, digest::Digest, error::Doing};
use serde::{Serialize, de::DeserializeOwned};

use crate::db::json;

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

/// The secret in the file at `path`, which is first made from `make`, with mode 0600, if there is none.
pub fn secret_file(path: &Path, make: impl FnOnce() -> String) -> Result<String> {
    let create = || {
        let folder = path.parent().unwrap_or(path);
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        writeln!(file, "{}", make())?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(path) {
            Err(failed) if !path.exists() => Err(failed.error),
            _ => fs::File::open(folder)?.sync_all(),
        }
    };
    if !path.exists() {
        create().doing(format_args!("writing {}", path.display()))?;
    }
    Ok(fs::read_to_string(path).doing(format_args!("reading {}", path.display()))?.trim().to_owned())
}

#[derive(Clone)]
pub(crate) struct Cipher(XChaCha20Poly1305);

impl Cipher {
    pub(crate) fn new(key: [u8; 32]) -> Self {
        Self(XChaCha20Poly1305::new(&key.into()))
    }

    /// `place` says where the bytes are kept, so that they cannot be moved to another row and still open.
    pub(crate) fn seal(&self, place: &str, plain: &[u8]) -> Vec<u8> {
        let nonce: [u8; 24] = random();
        let sealed = self.0.encrypt(&nonce.into(), Payload { msg: plain, aad: place.as_bytes() });
        [&nonce[..], &sealed.expect("the message fits in memory")].concat()
    }

    pub(crate) fn open(&self, place: &str, sealed: &[u8]) -> Result<Vec<u8>> {
        let open = |(nonce, msg): (&[u8; 24], _)| {
            self.0.decrypt(&(*nonce).into(), Payload { msg, aad: place.as_bytes() }).ok()
        };
        sealed
            .split_first_chunk()
            .and_then(open)
            .ok_or_else(|| Error::internal(format!("{place} is damaged: it does not unseal")))
    }

    pub(crate) fn seal_json(&self, place: &str, document: &impl Serialize) -> Vec<u8> {
        self.seal(place, json(document).as_bytes())
    }

    pub(crate) fn open_json<T: DeserializeOwned>(&self, place: &str, sealed: &[u8]) -> Result<T> {
        serde_json::from_slice(&self.open(place, sealed)?).doing(format_args!("reading {place}"))
    }
}

/// The installation's keys, one for each purpose.
pub struct Keys {
    pub(crate) cipher: Cipher,
    /// The Ed25519 secret that signs receipts.
    pub signing: [u8; 32],
    tagging: [u8; 32],
}

impl Keys {
    /// `root` is what the keyring holds.
    pub(crate) fn new(root: &[u8]) -> Self {
        let derive = |purpose| blake3::derive_key(purpose, root);
        Self {
            cipher: Cipher::new(derive("remit sealing")),
            signing: derive("remit signing"),
            tagging: derive("remit tags"),
        }
    }

    /// A key for content that belongs to no one task.
    pub fn derive(&self, purpose: &str, bytes: &[u8]) -> TaskKey {
        TaskKey::new(self.tag(purpose, bytes).0)
    }

    /// A digest that only this installation can make.
    pub fn tag(&self, purpose: &str, bytes: &[u8]) -> Digest {
        Digest::keyed(&Digest::keyed(&self.tagging, purpose.as_bytes()).0, bytes)
    }
}

/// One task's key. Destroying it erases the task's content wherever it is kept, and makes its digests meaningless.
#[derive(Clone)]
pub struct TaskKey {
    pub(crate) secret: [u8; 32],
    pub(crate) cipher: Cipher,
    digesting: [u8; 32],
}

impl TaskKey {
    pub fn generate() -> Self {
        Self::new(random())
    }

    pub(crate) fn new(secret: [u8; 32]) -> Self {
        let derive = |purpose| blake3::derive_key(purpose, &secret);
        Self { secret, cipher: Cipher::new(derive("remit content")), digesting: derive("remit digests") }
    }

    pub fn digest(&self, bytes: impl AsRef<[u8]>) -> Digest {
        Digest::keyed(&self.digesting, bytes.as_ref())
    }
}
