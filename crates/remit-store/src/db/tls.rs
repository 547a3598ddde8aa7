//! TLS to PostgreSQL. It is on unless the server is on this machine or the URL turns it off, and it always verifies.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use remit_core::{Error, Result, error::Doing};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres::{
    Socket,
    tls::{ChannelBinding, MakeTlsConnect, TlsConnect, TlsStream},
};
use tokio_rustls::{
    TlsConnector, client,
    rustls::{
        ClientConfig, RootCertStore,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, ServerName, pem::PemObject},
    },
};

/// None where TLS is off.
#[derive(Clone)]
pub(crate) struct Tls(pub(super) Option<TlsConnector>);

impl Tls {
    /// Trusts the authorities in the PEM file `roots`, or the system's.
    pub(super) fn verifying(roots: Option<&str>) -> Result<Self> {
        let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().doing("setting up TLS")?;
        let builder = match roots.filter(|roots| *roots != "system") {
            Some(path) => {
                let refuse = |problem: String| Error::invalid("database", format!("sslrootcert {path}: {problem}"));
                let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
                let mut trusted = RootCertStore::empty();
                if trusted.add_parsable_certificates(read.map_err(|cause| refuse(cause.to_string()))?).0 == 0 {
                    return Err(refuse("it holds no PEM certificate".to_owned()));
                }
                builder.with_root_certificates(trusted)
            }
            None => builder.with_platform_verifier().map_err(|cause| Error::invalid("database", cause))?,
        };
        Ok(Self(Some(Arc::new(builder.with_no_client_auth()).into())))
    }
}

pub(crate) struct Handshake(Tls, String);

impl MakeTlsConnect<Socket> for Tls {
    type Stream = Stream;
    type TlsConnect = Handshake;
    type Error = io::Error;

    fn make_tls_connect(&mut self, host: &str) -> io::Result<Handshake> {
        Ok(Handshake(self.clone(), host.to_owned()))
    }
}

impl TlsConnect<Socket> for Handshake {
    type Stream = Stream;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Stream>>;

    fn connect(self, socket: Socket) -> Self::Future {
        Box::pin(async move {
            let Self(Tls(connector), host) = self;
            let host = ServerName::try_from(host).map_err(io::Error::other)?;
            connector.ok_or(io::ErrorKind::Unsupported)?.connect(host, socket).await.map(Stream)
        })
    }
}

pub(crate) struct Stream(client::TlsStream<Socket>);

impl TlsStream for Stream {
    fn channel_binding(&self) -> ChannelBinding {
        ChannelBinding::none()
    }
}

impl AsyncRead for Stream {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, into: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, into)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
