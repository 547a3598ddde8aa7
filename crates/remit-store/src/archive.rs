//! A backup's file: labelled pieces, then a hash of them all.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Read, Seek, Take, Write},
    path::{Path, PathBuf},
};

use remit_core::{Code, Error, Result, error::Doing};
use serde::{Serialize, de::DeserializeOwned};
use tempfile::NamedTempFile;

const MAGIC: &[u8; 15] = b"remit backup 1\n";
const HASH: u64 = blake3::OUT_LEN as u64;

/// It has mode 0600, and takes its name only once it is whole.
pub struct ArchiveWriter {
    file: BufWriter<NamedTempFile>,
    hasher: blake3::Hasher,
    path: PathBuf,
}

impl Write for ArchiveWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).inspect(|written| _ = self.hasher.update(&bytes[..*written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn refuse(path: &Path, problem: impl std::fmt::Display) -> Error {
    Error::new(Code::InvalidInput, format!("{}: {problem}", path.display()))
}

impl ArchiveWriter {
    pub fn create(path: &Path) -> Result<Self> {
        if path.symlink_metadata().is_ok() {
            return Err(refuse(path, "it already exists. Name a new file for the backup"));
        }
        let file = BufWriter::new(NamedTempFile::new_in(folder_of(path)).map_err(|cause| refuse(path, cause.kind()))?);
        let mut archive = Self { file, hasher: blake3::Hasher::new(), path: path.to_owned() };
        archive.write_all(MAGIC).doing("writing the backup").map(|()| archive)
    }

    pub fn put(&mut self, label: &impl Serialize, size: u64, body: &mut dyn Read) -> io::Result<()> {
        let label = postcard::to_vec(label).map_err(io::Error::other)?;
        for part in [&(label.len() as u64).to_le_bytes()[..], &label, &size.to_le_bytes()] {
            self.write_all(part)?;
        }
        if io::copy(&mut body.take(size), self)? == size { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    /// Ends a run of pieces whose labels are of one type.
    pub fn end_section(&mut self) -> Result<()> {
        self.write_all(&0_u64.to_le_bytes()).doing("writing the backup")
    }

    /// Returns its size.
    pub fn finish(mut self) -> Result<u64> {
        let finish = || {
            self.file.write_all(self.hasher.finalize().as_bytes())?;
            let file = self.file.into_inner()?;
            file.as_file().sync_all()?;
            let size = file.persist_noclobber(&self.path)?.metadata()?.len();
            File::open(folder_of(&self.path))?.sync_all().map(|()| size)
        };
        finish().doing("writing the backup")
    }
}

/// What is left of the current piece's body.
pub struct ArchiveReader(Take<BufReader<File>>);

impl ArchiveReader {
    /// Reads the file once through, so that nothing is ever restored from a damaged one.
    pub fn open(path: &Path) -> Result<Self> {
        let check = || {
            let (mut file, mut magic, mut hash) =
                (BufReader::new(File::open(path)?), [0; MAGIC.len()], [0; HASH as usize]);
            let length = file.get_ref().metadata()?.len();
            if file.read_exact(&mut magic).is_err() || magic != *MAGIC {
                return Err(io::Error::other("it is not a Remit backup"));
            }
            file.rewind()?;
            let found = blake3::Hasher::new().update_reader((&mut file).take(length.saturating_sub(HASH)))?.finalize();
            if file.read_exact(&mut hash).is_err() || found != hash {
                return Err(io::Error::other("it is damaged or cut short"));
            }
            file.seek(io::SeekFrom::Start(MAGIC.len() as u64)).map(|_| file)
        };
        check().map(|file| Self(file.take(0))).map_err(|cause| refuse(path, cause))
    }

    /// The next piece of this section. Its body is then read from `self`.
    pub fn piece<L: DeserializeOwned>(&mut self) -> io::Result<Option<L>> {
        io::copy(&mut self.0, &mut io::sink())?;
        if self.next_part()? == 0 {
            return Ok(None);
        }
        let label = postcard::from_bytes(&self.body()?).map_err(io::Error::other)?;
        self.next_part().map(|_| Some(label))
    }

    pub fn body(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_to_end(&mut bytes).map(|_| bytes)
    }

    fn next_part(&mut self) -> io::Result<u64> {
        let mut size = [0; 8];
        self.0.get_mut().read_exact(&mut size)?;
        self.0.set_limit(u64::from_le_bytes(size));
        Ok(self.0.limit())
    }
}

impl Read for ArchiveReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0.read(into)
    }
}
