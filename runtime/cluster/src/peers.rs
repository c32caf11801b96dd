//! Connections between workers: a Unix socket on one machine, and TLS between machines.
//!
//! **Invariant.** A connection is handed on only once the other end has proved to be a worker of the same program, and to
//! be the one that was meant. An address such as a container bridge's may lead to another worker on each node.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self as unix, UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use omr_protocol::hub::WorkerId;
use omr_protocol::peers::{Contact, Meeting};
use rustix::net::sockopt::{Timeout, set_socket_timeout, socket_peercred};
use rustls::{ClientConfig, ClientConnection, ServerConfig, ServerConnection, StreamOwned};

use crate::networks::addresses_by_speed;
use crate::ticket::random;
use crate::tls;
use crate::wire::HANDSHAKE_TIMEOUT;

/// For each address. Nodes of one cluster answer far sooner, and the host can relay.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// Each has a thread, so strangers must not open any number.
const MOST_HANDSHAKES: usize = 256;
const STACK_BYTES: usize = 512 << 10;

pub trait Duplex: Read + Write + Send {}
impl<T: Read + Write + Send> Duplex for T {}

pub struct Endpoint {
    meeting: Meeting,
    server: Arc<ServerConfig>,
    client: Arc<ClientConfig>,
    handshakes: AtomicUsize,
}

fn limit(socket: impl AsFd, patience: Option<Duration>) -> io::Result<()> {
    set_socket_timeout(&socket, Timeout::Recv, patience)?;
    Ok(set_socket_timeout(&socket, Timeout::Send, patience)?)
}

fn of_same_user(socket: UnixStream) -> io::Result<UnixStream> {
    let is_same = socket_peercred(&socket)?.uid == rustix::process::geteuid();
    if is_same { Ok(socket) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().name("omr-peer".into()).stack_size(STACK_BYTES).spawn(work).map(drop)
}

/// The dialling end names the worker that it wants, and the other repeats the name if that is its own.
fn ask_for(stream: &mut dyn Duplex, id: WorkerId) -> io::Result<()> {
    stream.write_all(&id.to_le_bytes())?;
    stream.flush()?;
    expect_name(stream, id)
}

fn expect_name(stream: &mut dyn Duplex, id: WorkerId) -> io::Result<()> {
    let mut name = [0; size_of::<WorkerId>()];
    stream.read_exact(&mut name)?;
    if name == id.to_le_bytes() { Ok(()) } else { Err(io::ErrorKind::AddrNotAvailable.into()) }
}

impl Endpoint {
    /// Starts to listen. `serve` gets each connection, on a thread of its own.
    pub fn open(meeting: Meeting, serve: fn(Box<dyn Duplex>)) -> io::Result<(&'static Self, Contact)> {
        let (acceptor, connector) = tls::ends(&meeting.secret)?;
        let (server, client) = (Arc::clone(acceptor.config()), Arc::clone(connector.config()));
        let endpoint: &Self = Box::leak(Box::new(Self { meeting, server, client, handshakes: 0.into() }));

        let socket = format!("omr-{}", hex::encode(random::<[u8; 16]>()?));
        let local = UnixListener::bind_addr(&unix::SocketAddr::from_abstract_name(&socket)?)?;
        spawn(move || {
            for socket in local.incoming().map_while(Result::ok).flat_map(of_same_user) {
                endpoint.admit(socket, serve, |socket| Ok(Box::new(socket)));
            }
        })?;
        let mut addresses = Vec::new();
        let bind =
            |port| TcpListener::bind(("::", port)).or_else(|_| TcpListener::bind(("0.0.0.0", port))).ok();
        if let Some(port) = endpoint.meeting.ports.clone().and_then(|mut ports| ports.find_map(bind)) {
            let number = port.local_addr()?.port();
            let own = addresses_by_speed().into_iter().map(|(address, _)| address);
            addresses.extend(own.filter(|own| !own.is_loopback()).map(|own| SocketAddr::new(own, number)));
            spawn(move || {
                for socket in port.incoming().map_while(Result::ok) {
                    endpoint.admit(socket, serve, |socket| {
                        socket.set_nodelay(true)?;
                        let tls =
                            ServerConnection::new(Arc::clone(&endpoint.server)).map_err(io::Error::other)?;
                        Ok(Box::new(StreamOwned::new(tls, socket)))
                    });
                }
            })?;
        }
        Ok((endpoint, Contact { socket, addresses }))
    }

    fn admit<S: AsFd + Send + 'static>(
        &'static self,
        socket: S,
        serve: fn(Box<dyn Duplex>),
        secure: impl FnOnce(S) -> io::Result<Box<dyn Duplex>> + Send + 'static,
    ) {
        let greet = move || -> io::Result<Box<dyn Duplex>> {
            let raw = socket.as_fd().try_clone_to_owned()?;
            limit(&raw, Some(HANDSHAKE_TIMEOUT))?;
            let mut stream = secure(socket)?;
            expect_name(&mut *stream, self.meeting.id)?;
            stream.write_all(&self.meeting.id.to_le_bytes())?;
            stream.flush()?;
            limit(&raw, None).map(|()| stream)
        };
        let work = move || {
            let greeted = greet();
            self.handshakes.fetch_sub(1, Relaxed);
            greeted.into_iter().for_each(serve);
        };
        if self.handshakes.fetch_add(1, Relaxed) >= MOST_HANDSHAKES || spawn(work).is_err() {
            self.handshakes.fetch_sub(1, Relaxed);
        }
    }

    pub fn meeting(&self) -> &Meeting {
        &self.meeting
    }

    pub fn connect(&self, id: WorkerId, contact: &Contact) -> Option<Box<dyn Duplex>> {
        let local = || -> io::Result<Box<dyn Duplex>> {
            let address = unix::SocketAddr::from_abstract_name(&contact.socket)?;
            let mut socket = of_same_user(UnixStream::connect_addr(&address)?)?;
            limit(&socket, Some(self.meeting.patience))?;
            ask_for(&mut socket, id).map(|()| Box::new(socket) as _)
        };
        let remote = |address: &SocketAddr| -> io::Result<Box<dyn Duplex>> {
            let socket = TcpStream::connect_timeout(address, CONNECT_TIMEOUT)?;
            socket.set_nodelay(true)?;
            limit(&socket, Some(HANDSHAKE_TIMEOUT))?;
            let tls = ClientConnection::new(Arc::clone(&self.client), address.ip().into());
            let mut stream = StreamOwned::new(tls.map_err(io::Error::other)?, socket);
            ask_for(&mut stream, id)?;
            limit(&stream.sock, Some(self.meeting.patience)).map(|()| Box::new(stream) as _)
        };
        local().ok().or_else(|| contact.addresses.iter().find_map(|address| remote(address).ok()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(id: WorkerId) -> (&'static Endpoint, Contact) {
        let meeting = Meeting { id, secret: [7; 32], ports: None, patience: HANDSHAKE_TIMEOUT };
        Endpoint::open(meeting, |mut stream| stream.write_all(b"served").unwrap()).unwrap()
    }

    #[test]
    fn only_the_worker_that_was_meant_answers() {
        let ((first, _), (_, contact)) = (open(1), open(2));
        let mut answer = String::new();
        first.connect(2, &contact).unwrap().read_to_string(&mut answer).unwrap();
        assert_eq!(answer, "served");
        assert!(first.connect(3, &contact).is_none());
    }
}
