//! Finds the hub: by its private socket on the same machine, or else over TLS at one of its addresses.

use std::io;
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

#[derive(Clone, PartialEq)]
enum Route {
    Local,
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
            _ => self.connect_locally().await,
        };
        self.refused = connection.as_ref().is_err_and(|error| {
            matches!(error.kind(), io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound)
        });
        connection
    }

    async fn connect_locally(&self) -> io::Result<Connection> {
        Connection::local(UnixStream::connect(&self.options.socket).await?)
    }

    async fn find_route(&mut self, launcher: &mut LauncherPipe) -> io::Result<Connection> {
        if let Ok(connection) = self.connect_locally().await {
            self.route = Some(Route::Local);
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
                connect(&address, port, tls).await.map(|connection| (address, connection))
            });
        }
        let mut failures = Vec::new();
        while let Some(attempt) = attempts.join_next().await {
            match attempt? {
                Ok((address, connection)) => {
                    self.route = Some(Route::Address(address));
                    return Ok(connection);
                }
                Err(error) => failures.push(error.to_string()),
            }
        }
        failures.sort();
        Err(io::Error::other(failures.join(", ")))
    }
}
