//! Where PostgreSQL is, and dialling it.

use std::{
    error::Error as _,
    net::IpAddr,
    sync::Mutex,
    time::{Duration, Instant},
};

use remit_core::{Error, Result};
use tokio_postgres::{
    Client, Config, Connection, Socket,
    config::{ChannelBinding, Host, SslMode},
};

use super::tls::{Stream, Tls};

const DIAL_TIME: Duration = Duration::from_secs(5);
/// For this long a failure to connect answers for everyone, so that waiting requests do not each wait out their own.
const FAILURE_KEPT: Duration = Duration::from_millis(250);

pub(crate) struct Server {
    config: Config,
    tls: Tls,
    failed: Mutex<Option<(Instant, Error)>>,
}

impl Server {
    pub(super) fn new(url: &str) -> Result<Self> {
        let (base, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
        let (ours, rest): (Vec<_>, Vec<_>) =
            query.split('&').partition(|pair| pair.starts_with("sslmode=") || pair.starts_with("sslrootcert="));
        let setting = |name: &str| {
            let mut pairs = ours.iter().flat_map(|pair| url::form_urlencoded::parse(pair.as_bytes()));
            pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
        };
        let parsed = format!("{base}?{}", rest.join("&")).parse();
        let mut config: Config = parsed.map_err(|cause| Error::invalid("database", describe(&cause)))?;
        let roots = setting("sslrootcert");
        let encrypts = match setting("sslmode").map(|mode| mode.to_ascii_lowercase()).as_deref() {
            None => roots.is_some() || !is_local(&config),
            Some("disable") => false,
            Some("require" | "verify-ca" | "verify-full") => true,
            Some(other) => {
                let problem = format!("sslmode must be verify-full or disable, not {other:?}: Remit never falls back");
                return Err(Error::invalid("database", problem));
            }
        };
        if config.get_channel_binding() == ChannelBinding::Require {
            let problem = "channel_binding=require is not supported. Leave it out: the certificate is verified instead";
            return Err(Error::invalid("database", problem));
        }
        config.ssl_mode(if encrypts { SslMode::Require } else { SslMode::Disable });
        let tls = if encrypts { Tls::verifying(roots.as_deref())? } else { Tls(None) };
        Ok(Self { config, tls, failed: Mutex::default() })
    }

    pub(crate) async fn dial(&self) -> Result<(Client, Connection<Socket, Stream>)> {
        let failed = || self.failed.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if let Some((_, error)) = failed().as_ref().filter(|(at, _)| at.elapsed() < FAILURE_KEPT) {
            return Err(error.clone());
        }
        let dialled = tokio::time::timeout(DIAL_TIME, self.config.connect(self.tls.clone())).await;
        let dialled = dialled.map_err(|_| silent()).and_then(|dialled| dialled.map_err(refused));
        dialled.inspect_err(|error| *failed() = Some((Instant::now(), error.clone())))
    }
}

fn is_local(config: &Config) -> bool {
    let local = |host: &Host| match host {
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback()),
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(local) && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

fn refused(cause: tokio_postgres::Error) -> Error {
    let cause = describe(&cause);
    let advice = if cause.contains("TLS") {
        ". Add sslrootcert=FILE to the URL to trust a private authority, or sslmode=disable to go without TLS"
    } else {
        ""
    };
    Error::unavailable(format!("PostgreSQL is not available: {cause}{advice}"))
}

pub(super) fn describe(cause: &tokio_postgres::Error) -> String {
    cause.source().map_or_else(|| cause.to_string(), |source| format!("{cause}: {source}"))
}

pub(crate) fn silent() -> Error {
    Error::unavailable("PostgreSQL did not answer in time")
}
