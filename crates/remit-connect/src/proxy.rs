//! A sandbox's only way out: an HTTP proxy over any byte stream.

use std::{convert::Infallible, net::SocketAddr, sync::Arc, time::Duration};

use futures_util::{FutureExt, StreamExt, TryFutureExt, future::BoxFuture, stream::FuturesUnordered};
use http::{HeaderMap, Method, Request, Response, Uri, header};
use hyper::{body::Incoming, client::conn::http1::SendRequest, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use reqwest::Body;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    sync::{Mutex, OwnedSemaphorePermit, Semaphore},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    Failure, Http,
    address::parse_host,
    answer::{Answer, refusal},
    http::CONNECT_TIME,
    registry::{self, Registry},
};

const MAX_CONNECTIONS: usize = 256;
const IDLE_TIME: Duration = Duration::from_secs(120);
/// The head start of each address over the next, as RFC 8305 advises.
const STAGGER: Duration = Duration::from_millis(250);

/// Where a program in the sandbox wants to go.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// A name in lower case with no final dot, or an address in its usual spelling.
    pub host: String,
    pub port: u16,
}

/// Decides and records what leaves a sandbox. A refusal's text goes to the program that asked.
pub trait Keeper: Send + Sync + 'static {
    /// The addresses to dial for one connection. The proxy looks up no name itself, since a look-up leaves too.
    fn admit(&self, target: &Target) -> impl Future<Output = Result<Vec<SocketAddr>, Failure>> + Send;

    /// The registry for one request, which is the `first` of its connection or a later one.
    fn registry(&self, name: &str, first: bool) -> impl Future<Output = Result<Registry, Failure>> + Send;
}

/// Dropping it cuts every connection.
pub struct Proxy<K> {
    keeper: Arc<K>,
    http: Http,
    room: Arc<Semaphore>,
    closed: DropGuard,
}

/// One connection from the sandbox.
struct Visit<K> {
    keeper: Arc<K>,
    http: Http,
    closed: CancellationToken,
    /// Plain HTTP requests to one target share one admitted connection.
    upstream: Mutex<Option<(Target, SendRequest<Incoming>)>>,
    registry: Mutex<Option<String>>,
    _room: OwnedSemaphorePermit,
}

impl<K: Keeper> Proxy<K> {
    pub fn new(keeper: Arc<K>, http: Http) -> Self {
        let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        Self { keeper, http, room, closed: CancellationToken::new().drop_guard() }
    }

    /// Serves one connection, in the background.
    pub fn open(&self, mut stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) {
        let closed = self.closed.token().clone();
        let Ok(_room) = self.room.clone().try_acquire_owned() else {
            let full = format!("HTTP/1.1 503 Remit allows {MAX_CONNECTIONS} connections at once\r\n\r\n");
            tokio::spawn(closed.run_until_cancelled_owned(async move { stream.write_all(full.as_bytes()).await }));
            return;
        };
        let (keeper, http) = (self.keeper.clone(), self.http.clone());
        let visit = Arc::new(Visit { keeper, http, closed, upstream: None.into(), registry: None.into(), _room });
        visit.spawn(visit.clone().serve(stream, None));
    }
}

impl<K: Keeper> Visit<K> {
    fn spawn(&self, work: impl Future<Output: Send> + Send + 'static) {
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(work));
    }

    /// `inside` is the registry whose tunnel this stream is.
    fn serve(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        inside: Option<String>,
    ) -> BoxFuture<'static, ()> {
        let service = service_fn(move |request| {
            let answer = self.clone().answer(request, inside.clone());
            answer.unwrap_or_else(|failure| refusal(&failure)).map(Ok::<_, Infallible>)
        });
        let mut server = http1::Builder::new();
        server.timer(TokioTimer::new()).header_read_timeout(IDLE_TIME).half_close(true);
        server.serve_connection(TokioIo::new(stream), service).with_upgrades().map(drop).boxed()
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>, inside: Option<String>) -> Answer {
        let is_tunnel = request.method() == Method::CONNECT;
        let name = match inside {
            Some(name) => name,
            None => {
                let target = target(request.uri(), is_tunnel)?;
                match registry::name_in(&target.host).map(str::to_owned) {
                    None if is_tunnel => return self.tunnel(&target, request).await,
                    None => return self.forward(target, request).await,
                    Some(name) if !is_tunnel => name,
                    // Some package managers tunnel even plain HTTP.
                    Some(name) => {
                        let visit = self.clone();
                        let upgrade = hyper::upgrade::on(request);
                        self.spawn(upgrade.and_then(|inner| visit.serve(TokioIo::new(inner), Some(name)).map(Ok)));
                        return Ok(Response::default());
                    }
                }
            }
        };
        let first = self.registry.lock().await.as_ref() != Some(&name);
        let registry = self.keeper.registry(&name, first).await?;
        *self.registry.lock().await = Some(name);
        registry.fetch(&self.http, &request.into_parts().0).await
    }

    async fn tunnel(self: Arc<Self>, target: &Target, request: Request<Incoming>) -> Answer {
        let mut outer = self.dial(target).await?;
        let visit = self.clone();
        self.spawn(async move {
            let mut inner = TokioIo::new(hyper::upgrade::on(request).await.ok()?);
            let copied = tokio::io::copy_bidirectional_with_sizes(&mut inner, &mut outer, 64 << 10, 64 << 10).await;
            // The tunnel keeps its place among the connections until it ends.
            drop(visit);
            copied.ok()
        });
        Ok(Response::default())
    }

    async fn forward(&self, target: Target, mut request: Request<Incoming>) -> Answer {
        let broken = |cause: hyper::Error| Failure::Unknown(format!("{} broke off: {cause}", target.host));
        let mut upstream = self.upstream.lock().await;
        let mut kept = upstream.take().filter(|(to, _)| *to == target).map(|(_, sender)| sender);
        if let Some(sender) = &mut kept
            && sender.ready().await.is_err()
        {
            kept = None;
        }
        let mut sender = match kept {
            Some(sender) => sender,
            None => {
                let stream = TokioIo::new(self.dial(&target).await?);
                let (sender, connection) = hyper::client::conn::http1::handshake(stream).await.map_err(broken)?;
                self.spawn(connection);
                sender
            }
        };
        // The host that was judged is the host that the server is asked for.
        let host = if target.port == 80 { target.host.clone() } else { format!("{}:{}", target.host, target.port) };
        strip_hop_headers(request.headers_mut());
        request.headers_mut().insert(header::HOST, host.try_into().expect("a parsed host is plain text"));
        *request.uri_mut() = request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
        let mut response = sender.send_request(request).await.map_err(broken)?;
        strip_hop_headers(response.headers_mut());
        *upstream = Some((target, sender));
        Ok(response.map(Body::wrap))
    }

    async fn dial(&self, target: &Target) -> Result<TcpStream, Failure> {
        let addresses = self.keeper.admit(target).await?;
        let attempt = async |(address, turn): (SocketAddr, u32)| {
            if turn > 0 {
                tokio::time::sleep(STAGGER * turn).await;
            }
            let stream = tokio::time::timeout(CONNECT_TIME, TcpStream::connect(address)).await??;
            stream.set_nodelay(true).map(|()| stream)
        };
        let mut attempts: FuturesUnordered<_> = addresses.into_iter().zip(0..16).map(attempt).collect();
        let mut cause = String::new();
        while let Some(result) = attempts.next().await {
            match result {
                Ok(stream) => return Ok(stream),
                Err(error) => cause = error.to_string(),
            }
        }
        Err(Failure::NotSent(format!("could not reach {}: {cause}", target.host)))
    }
}

fn target(uri: &Uri, is_tunnel: bool) -> Result<Target, Failure> {
    let host = uri.host().filter(|host| host.len() <= 254).and_then(|host| parse_host(host).ok());
    let port = match uri.scheme_str() {
        None if is_tunnel => uri.port_u16(),
        Some("http") if !is_tunnel => Some(uri.port_u16().unwrap_or(80)),
        _ => None,
    };
    let target = host.zip(port).map(|(host, port)| Target { host: host.to_string(), port });
    target.ok_or_else(|| Failure::Refused("this proxy takes CONNECT host:port, or a whole http:// URL".to_owned()))
}

fn strip_hop_headers(headers: &mut HeaderMap) {
    for name in ["connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "upgrade"] {
        headers.remove(name);
    }
}
