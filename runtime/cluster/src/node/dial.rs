//! Finds the hub: by its private socket on the same machine, or else over TLS at one of its addresses, or
//! else through the launcher's tunnel.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustls::pki_types::ServerName;
use tokio::net::{TcpStream, UnixStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;

use super::Options;
use super::launcher::LauncherPipe;
use crate::ticket::{Ticket, random};
use crate::wire::{self, Connection, Greeting, HANDSHAKE_TIMEOUT, Role};
use crate::{tls, within};

/// The addresses are tried in parallel, each this much later than the one before.
const STAGGER: Duration = Duration::from_millis(100);
/// How long a route that works waits for a better one.
const PREFERENCE: Duration = Duration::from_millis(500);

#[derive(Clone, PartialEq)]
enum Route {
    Socket(PathBuf),
    Address(String),
}

pub struct Dialer<'a> {
    options: &'a Options,
    ticket: Option<(Ticket, TlsConnector)>,
    /// The route that has reached the hub, once one has.
    route: Option<Route>,
    refused: bool,
}

async fn connect(address: &str, port: u16, tls: TlsConnector) -> io::Result<Connection> {
    let opened = within(HANDSHAKE_TIMEOUT, async {
        let socket = TcpStream::connect((address, port)).await?;
        socket.set_nodelay(true)?;
        let name = ServerName::from(socket.peer_addr()?.ip());
        Ok(Connection::Remote(Box::new(tls.connect(name, socket).await?.into())))
    });
    opened.await.map_err(|error| io::Error::new(error.kind(), format!("{address}, port {port}: {error}")))
}

async fn connect_to_socket(path: &Path) -> io::Result<Connection> {
    let opened = UnixStream::connect(path).await.and_then(Connection::local);
    opened.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
}

impl<'a> Dialer<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self { options, ticket: None, route: None, refused: false }
    }

    /// Whether the last attempt found nothing listening on a route that had worked before.
    pub fn is_hub_gone(&self) -> bool {
        self.refused
    }

    pub async fn open_session(&mut self, launcher: &mut LauncherPipe) -> io::Result<[Connection; 3]> {
        let (session, origin) = (u64::from_le_bytes(random()?), self.options.origin.clone());
        let mut open = async |role| {
            let mut connection = self.dial(launcher).await?;
            wire::send(connection.stream(), &Greeting { session, role }).await.map(|()| connection)
        };
        let control = open(Role::Control(origin)).await?;
        Ok([control, open(Role::Orders).await?, open(Role::Memory).await?])
    }

    async fn dial(&mut self, launcher: &mut LauncherPipe) -> io::Result<Connection> {
        let Some(route) = &self.route else { return self.find_route(launcher).await };
        let connection = match (route, &self.ticket) {
            (Route::Address(address), Some((ticket, tls))) => {
                connect(address, ticket.port, tls.clone()).await
            }
            (Route::Socket(path), _) => connect_to_socket(path).await,
            (Route::Address(_), None) => Err(io::ErrorKind::NotConnected.into()),
        };
        self.refused = connection.as_ref().is_err_and(|error| {
            matches!(error.kind(), io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound)
        });
        connection
    }

    async fn find_route(&mut self, launcher: &mut LauncherPipe) -> io::Result<Connection> {
        if let Ok(connection) = connect_to_socket(&self.options.socket).await {
            self.route = Some(Route::Socket(self.options.socket.clone()));
            return Ok(connection);
        }
        let (ticket, tls) = match &mut self.ticket {
            Some(known) => known,
            unknown => {
                let ticket = within(self.options.timeouts.node, launcher.ticket()).await?;
                let tls = tls::ends(&ticket.secret)?.1;
                unknown.insert((ticket, tls))
            }
        };
        let mut attempts = JoinSet::new();
        for (rank, address) in (0..).zip(ticket.addresses.clone()) {
            let (port, tls) = (ticket.port, tls.clone());
            attempts.spawn(async move {
                tokio::time::sleep(STAGGER * rank).await;
                (
                    rank,
                    connect(&address, port, tls)
                        .await
                        .map(|connection| (Route::Address(address), connection)),
                )
            });
        }
        if let Some(tunnel) = self.options.tunnel.clone() {
            let rank = ticket.addresses.len() as u32;
            attempts.spawn(async move {
                tokio::time::sleep(STAGGER * rank).await;
                (rank, connect_to_socket(&tunnel).await.map(|connection| (Route::Socket(tunnel), connection)))
            });
        }
        let (route, connection) = best_of(attempts).await?;
        self.route = Some(route);
        Ok(connection)
    }
}

/// The success of the lowest rank, waiting for a lower one only for as long as [`PREFERENCE`].
async fn best_of<T: 'static>(mut attempts: JoinSet<(u32, io::Result<T>)>) -> io::Result<T> {
    let mut pending = BTreeSet::from_iter(0..attempts.len() as u32);
    let (mut successes, mut failures, mut patience) = (BTreeMap::new(), Vec::new(), Duration::MAX);
    while let Ok(Some(attempt)) = tokio::time::timeout(patience, attempts.join_next()).await {
        let (rank, outcome) = attempt?;
        pending.remove(&rank);
        match outcome {
            Ok(success) => drop(successes.insert(rank, success)),
            Err(error) => failures.push(error.to_string()),
        }
        match successes.keys().next() {
            Some(best) if pending.range(..best).next().is_none() => break,
            Some(_) => patience = PREFERENCE,
            None => {}
        }
    }
    failures.sort();
    successes.into_values().next().ok_or_else(|| io::Error::other(failures.join(", ")))
}
