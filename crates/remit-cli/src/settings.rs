//! Where the data and the configuration are.

use std::{
    env, fs,
    io::Read,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use remit_core::{Code, Error, secret::Secret};
use remit_runtime::Config;
use toml::de::DeTable;

/// Policies, receipts and the configuration are all far smaller.
const MAX_FILE: u64 = 256 << 20;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Settings {
    /// The data folder [default: ~/.local/share/remit]
    #[arg(long, global = true, value_name = "DIR", env = "REMIT_DATA")]
    pub data: Option<PathBuf>,
    /// The configuration [default: remit.toml in the data folder]
    #[arg(long, global = true, value_name = "FILE", env = "REMIT_CONFIG")]
    pub config: Option<PathBuf>,
    /// A postgres:// URL, in place of SQLite in the data folder
    #[arg(long, global = true, value_name = "URL", env = "REMIT_DATABASE", hide_env_values = true)]
    pub database: Option<String>,
    /// Print JSON for scripts, in place of tables
    #[arg(long, global = true)]
    pub json: bool,
}

impl Settings {
    pub fn data(&self) -> Result<PathBuf> {
        let shared =
            variable("XDG_DATA_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".local/share")));
        self.data
            .clone()
            .or(shared.map(|folder| folder.join("remit")))
            .context("there is no home folder; pass --data DIR")
    }

    pub fn made_data(&self) -> Result<PathBuf> {
        let data = self.data()?;
        let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(&data);
        made.with_context(|| format!("cannot make {}; choose another folder with --data", data.display()))?;
        Ok(data)
    }

    /// A `remit.toml` in the current folder is never read unasked, since a repository could send the keys anywhere.
    fn config_file(&self) -> Result<Option<PathBuf>> {
        Ok(self.config.clone().or(Some(self.data()?.join("remit.toml")).filter(|path| path.exists())))
    }

    /// Adds the file and line to an error about a setting that could be read but cannot be used.
    pub fn place(&self, error: anyhow::Error) -> anyhow::Error {
        let place = || {
            let (field, path) = (error.downcast_ref::<Error>()?.details.get("field")?, self.config_file().ok()??);
            let text = read_text(&path).ok()?;
            let at = offset_of(DeTable::parse(&text).ok()?.get_ref(), field.as_str()?)?;
            Some(format!("{}, line {}", path.display(), text[..at].matches('\n').count() + 1))
        };
        match place() {
            Some(place) => error.context(place),
            None => error,
        }
    }

    pub fn config(&self) -> Result<Config> {
        let mut config = match self.config_file()? {
            Some(path) => parse(&read_text(&path)?).with_context(|| path.display().to_string())?,
            None => Config::default(),
        };
        config.database = self.database.clone().or(config.database);
        config.blobs.url = variable("REMIT_BLOBS").or(config.blobs.url);
        config.sealing_key_file = variable("REMIT_SEALING_KEY_FILE").map(PathBuf::from).or(config.sealing_key_file);
        [config.sealing_key, config.owner_token, config.admin_token] =
            ["REMIT_SEALING_KEY", "REMIT_OWNER_TOKEN", "REMIT_ADMIN_TOKEN"]
                .map(|name| variable(name).as_deref().map(Secret::new));
        Ok(config)
    }
}

/// Where the last key that the file has of a field such as `models."a/b".context` stands.
fn offset_of(table: &DeTable, field: &str) -> Option<usize> {
    table.iter().find_map(|(key, value)| {
        let name: &str = key.get_ref();
        let rest = field.strip_prefix(name).or_else(|| field.strip_prefix(&format!("{name:?}")))?;
        let inner = || offset_of(value.get_ref().as_table()?, rest.strip_prefix('.')?);
        (rest.is_empty() || rest.starts_with(['.', '['])).then(|| inner().unwrap_or(key.span().start))
    })
}

pub fn parse(toml: &str) -> Result<Config, Error> {
    toml::from_str(toml).map_err(|cause| Error::new(Code::InvalidInput, cause.to_string().trim_end()))
}

/// An environment variable that is set to something.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// A file that the user has named.
pub fn read_text(path: &Path) -> Result<String, Error> {
    let mut text = String::new();
    let refuse = |problem: String| Error::new(Code::InvalidInput, format!("cannot read {}: {problem}", path.display()));
    let length = fs::File::open(path).and_then(|file| file.take(MAX_FILE + 1).read_to_string(&mut text));
    if length.map_err(|cause| refuse(cause.to_string()))? as u64 > MAX_FILE {
        return Err(refuse(format!("it is larger than {} MiB", MAX_FILE >> 20)));
    }
    Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))
}
