//! The sealing key, which opens the keyring and is never stored beside it.
//!
//! It is a list, the newest first, so that replicas can learn a new key before the keyring is sealed under it.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use remit_core::{Error, Result, digest::Digest, error::Doing, secret::Secret};

use crate::{keys::Cipher, random, secret_file};

const KEYRING: &str = "the keyring";
pub(crate) const KEY_FILE: &str = "sealing.key";

#[derive(Clone)]
pub(crate) enum SealingKey {
    /// In the data folder, and made there if the database is new.
    Own(PathBuf),
    File(PathBuf),
    Given(Secret),
}

impl SealingKey {
    fn name(&self) -> String {
        match self {
            Self::Own(path) | Self::File(path) => path.display().to_string(),
            Self::Given(_) => "REMIT_SEALING_KEY".to_owned(),
        }
    }

    fn text(&self) -> Result<String> {
        match self {
            Self::Given(text) => Ok(text.expose().to_owned()),
            Self::Own(path) if !path.exists() => Err(self.refuse("is missing, and the database holds sealed data")),
            Self::Own(path) | Self::File(path) => fs::read_to_string(path)
                .map_err(|cause| Error::conflict(format!("cannot read the sealing key {}: {cause}", self.name()))),
        }
    }

    fn keys(&self) -> Result<Vec<[u8; 32]>> {
        let text = self.text()?;
        let words = text.split(|c: char| c.is_whitespace() || ",\u{feff}".contains(c)).filter(|word| !word.is_empty());
        let keys: Option<Vec<_>> = words.map(|word| hex::FromHex::from_hex(word).ok()).collect();
        keys.filter(|keys| !keys.is_empty()).ok_or_else(|| {
            Error::conflict(format!("{} must hold 64 hex digits, as `openssl rand -hex 32` prints", self.name()))
        })
    }

    fn refuse(&self, problem: &str) -> Error {
        let advice = "Copy in the sealing.key that the data was first opened with, or give it as REMIT_SEALING_KEY";
        Error::conflict(format!("{} {problem}. {advice}", self.name()))
    }

    pub(crate) fn new_keyring(&self) -> Result<Vec<u8>> {
        if let Self::Own(path) = self {
            secret_file(path, || hex::encode(random::<32>()))?;
        }
        self.seal(&random::<32>())
    }

    pub(crate) fn seal(&self, root: &[u8]) -> Result<Vec<u8>> {
        Ok(Cipher::new(self.keys()?[0]).seal(KEYRING, root))
    }

    /// The keyring's secret, and the key that opened it.
    pub(crate) fn open(&self, keyring: &[u8]) -> Result<(Vec<u8>, [u8; 32])> {
        let opened =
            self.keys()?.into_iter().find_map(|key| Some((Cipher::new(key).open(KEYRING, keyring).ok()?, key)));
        opened.ok_or_else(|| self.refuse("does not open this database"))
    }

    /// The keyring sealed under the newest key, and that key. With `alone`, no other machine needs the key, so one
    /// in the data folder is made anew.
    pub(crate) fn reseal(&self, keyring: &[u8], alone: bool) -> Result<(Vec<u8>, [u8; 32])> {
        let (root, old) = self.open(keyring)?;
        let mut new = self.keys()?[0];
        match self {
            _ if new != old => {}
            Self::Own(path) if alone => {
                new = random();
                replace(path, &[new, old])?;
            }
            _ => {
                let advice = format!("put one before the old key in {}, on every replica, and ask again", self.name());
                return Err(Error::conflict(format!("there is no new key to change to: {advice}")));
            }
        }
        Ok((Cipher::new(new).seal(KEYRING, &root), new))
    }

    /// Drops the keys after the one that opens the keyring, if the file is Remit's to write.
    pub(crate) fn retire(&self, keyring: &[u8]) -> Result<()> {
        match self {
            Self::Own(path) => replace(path, &[self.open(keyring)?.1]),
            _ => Ok(()),
        }
    }
}

/// Tells keys apart, and says nothing of them.
pub(crate) fn fingerprint(key: &[u8; 32]) -> String {
    Digest::sha256(hex::encode(key)).to_string()
}

fn replace(path: &Path, keys: &[[u8; 32]]) -> Result<()> {
    let write = || {
        let folder = path.parent().unwrap_or(path);
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        keys.iter().try_for_each(|key| writeln!(file, "{}", hex::encode(key)))?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        fs::File::open(folder)?.sync_all()
    };
    write().doing(format_args!("writing {}", path.display()))
}
