//! Where agents connect: a private socket, and a TCP port that opens only when a node needs one.

use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use omr_protocol::hub::Setup;
use tokio::net::{TcpListener, TcpSocket, UnixListener};
use tokio::sync::OnceCell;
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;

use super::sessions::Sessions;
use crate::networks::own_addresses;
use crate::ticket::{Ticket, random};
use crate::wire::{self, Connection, HANDSHAKE_TIMEOUT};
use crate::{tls, within};

/// Beyond this many handshakes the oldest is dropped, so that stalled connections cannot keep nodes out.
const MOST_HANDSHAKES: usize = 1024;
/// The pause after a failed `accept`, which would fail again at once if descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub struct Listener {
    sessions: Arc<Sessions>,
    ticket: OnceCell<Ticket>,
}

fn admit(
    sessions: &Arc<Sessions>,
    opening: impl Future<Output = io::Result<Connection>> + Send + 'static,
) -> JoinHandle<io::Result<()>> {
    let sessions = Arc::clone(sessions);
    tokio::spawn(within(HANDSHAKE_TIMEOUT, async move {
        let mut connection = opening.await?;
        let greeting = wire::receive(connection.stream()).await?;
        sessions.add(greeting, connection);
        Ok(())
    }))
}

impl Listener {
    pub fn open(socket: &Path, sessions: Arc<Sessions>) -> io::Result<Self> {
        let (listener, admitting) = (UnixListener::bind(socket)?, Arc::clone(&sessions));
        tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((socket, _)) => drop(admit(&admitting, async { Connection::local(socket) })),
                    Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
                }
            }
        });
        Ok(Self { sessions, ticket: OnceCell::new() })
    }

    pub async fn ticket(&self, setup: &Setup) -> io::Result<&Ticket> {
        self.ticket
            .get_or_try_init(async || {
                let (listener, secret) = (listen(setup)?, random()?);
                let local = listener.local_addr()?;
                tokio::spawn(accept_remote(listener, tls::ends(&secret)?.0, Arc::clone(&self.sessions)));
                let addresses = setup.address.clone().map_or_else(own_addresses, |address| vec![address]);
                Ok(Ticket { secret, addresses, port: local.port() })
            })
            .await
    }
}

async fn accept_remote(listener: TcpListener, tls: TlsAcceptor, sessions: Arc<Sessions>) {
    let mut handshakes = VecDeque::<JoinHandle<_>>::new();
    loop {
        let accepted = listener.accept().await;
        handshakes.retain(|handshake| !handshake.is_finished());
        if accepted.is_err() || handshakes.len() >= MOST_HANDSHAKES {
            handshakes.pop_front().inspect(JoinHandle::abort);
        }
        let Ok((socket, _)) = accepted else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let tls = tls.clone();
        handshakes.push_back(admit(&sessions, async move {
            socket.set_nodelay(true)?;
            Ok(Connection::Remote(Box::new(tls.accept(socket).await?.into())))
        }));
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    if address.is_ipv6() {
        rustix::net::sockopt::set_ipv6_v6only(&socket, false)?;
    }
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(MOST_HANDSHAKES as u32)
}

/// An address that is not this machine's is taken for one that forwards here, so all interfaces listen.
fn listen(setup: &Setup) -> io::Result<TcpListener> {
    let named = setup.address.as_deref().and_then(|name| (name, 0).to_socket_addrs().ok());
    let interface = (named.into_iter().flatten().map(|address| address.ip()))
        .chain([Ipv6Addr::UNSPECIFIED.into()])
        .find(|&address| std::net::UdpSocket::bind((address, 0)).is_ok())
        .unwrap_or(IpAddr::V4(Ipv4Addr::UNSPECIFIED));
    let mut last = io::ErrorKind::AddrInUse.into();
    for port in setup.ports.clone().unwrap_or(0..=0) {
        match bind((interface, port).into()) {
            Ok(listener) => return Ok(listener),
            Err(error) => last = error,
        }
    }
    Err(io::Error::other(format!("no port can be opened for the nodes: {last}; set OMR_PORTS to free ones")))
}
