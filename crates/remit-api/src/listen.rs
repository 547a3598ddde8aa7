//! Serving a router, with a deadline on everything that waits for a client.

use std::{
    io::{self, IoSlice},
    net::SocketAddr,
    pin::{Pin, pin},
    sync::{Arc, Weak},
    task::{Context, Poll, ready},
    time::Duration,
};

use axum::{
    Router,
    body::{Body, HttpBody},
    extract::{ConnectInfo, Request, connect_info::Connected},
    middleware::{self, Next},
    response::Response,
    serve::{IncomingStream, Listener},
};
use futures_util::{StreamExt, stream};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpStream},
    time::{Instant, Sleep, sleep, timeout_at},
};

/// Longer than proxies and clients keep an idle connection, so that they close it first.
const PATIENCE: Duration = Duration::from_secs(120);
/// A body earns one more second for each this many bytes.
const LEAST_RATE: f64 = (16 << 10) as f64;

pub async fn serve(
    listener: TcpListener,
    router: Router,
    stop: impl Future<Output = ()> + Send + 'static,
) -> io::Result<()> {
    let service = router.layer(middleware::from_fn(answer)).into_make_service_with_connect_info::<Turn>();
    axum::serve(Clients(listener), service).with_graceful_shutdown(stop).await
}

/// While this is upgraded, the client is waiting for the server, and its own time does not run.
#[derive(Clone)]
struct Turn(Weak<()>);

impl Connected<IncomingStream<'_, Clients>> for Turn {
    fn connect_info(stream: IncomingStream<'_, Clients>) -> Self {
        Self(Arc::downgrade(&stream.io().turn))
    }
}

async fn answer(ConnectInfo(turn): ConnectInfo<Turn>, request: Request, next: Next) -> Response {
    let _ours = turn.0.upgrade();
    next.run(request.map(paced)).await
}

fn paced(body: Body) -> Body {
    if body.is_end_stream() {
        return body;
    }
    let start = (body.into_data_stream(), Instant::now() + PATIENCE);
    Body::from_stream(stream::try_unfold(start, async |(mut pieces, deadline)| {
        let Some(piece) = timeout_at(deadline, pieces.next()).await? else { return io::Result::Ok(None) };
        let piece = piece.map_err(io::Error::other)?;
        let earned = Duration::from_secs_f64(piece.len() as f64 / LEAST_RATE);
        Ok(Some((piece, (pieces, (deadline + earned).min(Instant::now() + PATIENCE)))))
    }))
}

struct Clients(TcpListener);

impl Listener for Clients {
    type Io = Client;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Client, SocketAddr) {
        let (stream, address) = Listener::accept(&mut self.0).await;
        let _ = stream.set_nodelay(true);
        (Client { stream, turn: Arc::default(), deadline: Box::pin(sleep(PATIENCE)) }, address)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

/// Only what the client takes puts off its deadline. So one that is idle, sends its headers a byte at a time or reads
/// nothing is closed, and a quiet stream lives by its keep-alives.
struct Client {
    stream: TcpStream,
    turn: Arc<()>,
    deadline: Pin<Box<Sleep>>,
}

impl Client {
    fn put_off(&mut self) {
        self.deadline.as_mut().reset(Instant::now() + PATIENCE);
    }

    fn wait<T>(&mut self, context: &mut Context) -> Poll<io::Result<T>> {
        loop {
            ready!(self.deadline.as_mut().poll(context));
            if Arc::strong_count(&self.turn) == 1 {
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
            self.put_off();
        }
    }
}

impl AsyncRead for Client {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, into: &mut ReadBuf) -> Poll<io::Result<()>> {
        let read = pin!(&mut self.stream).poll_read(context, into);
        if read.is_pending() { self.wait(context) } else { read }
    }
}

impl AsyncWrite for Client {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let written = pin!(&mut self.stream).poll_write_vectored(context, slices);
        if written.is_pending() {
            return self.wait(context);
        }
        self.put_off();
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        pin!(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        pin!(&mut self.stream).poll_shutdown(context)
    }
}
