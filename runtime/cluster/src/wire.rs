//! The connections between a node and the hub. Each worker has a session of three.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use omr_protocol::frame;
use omr_protocol::frame::{HEADER_BYTES, Header};
use omr_protocol::hub::Claim;
use omr_protocol::worker::HEARTBEAT;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_rustls::TlsStream;

const MOST_MESSAGE_BYTES: usize = 1024;
const RELAY_BYTES: usize = 128 << 10;
/// The time allowed for a connection's TLS handshake and its greeting.
pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

/// The first message on each connection.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Greeting {
    /// Random, and the same on the session's three connections.
    pub session: u64,
    pub role: Role,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Role {
    Control(Origin),
    Orders,
    Memory,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub node: String,
    /// The hub's number for the attempt that started this agent, by which it turns away agents that it has given up.
    pub launch: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ToHub {
    Claim(Claim),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ToNode {
    Answer(u64),
    /// The agent must end, and not reconnect.
    Dismissed,
}

pub enum Connection {
    Local(UnixStream),
    Remote(Box<TlsStream<TcpStream>>),
}

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

impl Connection {
    /// Accepts only a peer of the same user. The folder's mode keeps others out too, but the folder could be replaced.
    pub fn local(socket: UnixStream) -> io::Result<Self> {
        if socket.peer_cred()?.uid() == rustix::process::geteuid().as_raw() {
            Ok(Self::Local(socket))
        } else {
            Err(io::ErrorKind::PermissionDenied.into())
        }
    }

    pub fn stream(&mut self) -> &mut dyn Stream {
        match self {
            Self::Local(socket) => socket,
            Self::Remote(tls) => tls,
        }
    }

    /// Returns a blocking socket with the connection's unencrypted bytes, and a future that relays them while it is
    /// polled. The future ends when a remote peer hangs up. For a local connection it does nothing and never ends.
    pub fn into_plain(self) -> io::Result<(OwnedFd, impl Future<Output = ()> + Send)> {
        let (plain, relayed) = match self {
            Self::Local(socket) => (socket, None),
            Self::Remote(tls) => UnixStream::pair().map(|(plain, inner)| (plain, Some((tls, inner))))?,
        };
        let plain = plain.into_std()?;
        plain.set_nonblocking(false)?;
        Ok((plain.into(), async {
            match relayed {
                Some((tls, inner)) => relay(tls, inner).await,
                None => std::future::pending().await,
            }
        }))
    }
}

/// Copies bytes both ways. It goes on reading the network after a write fails, so that a worker's last reports get
/// through.
async fn relay(network: impl Stream, mut local: UnixStream) {
    let ((mut from_network, mut to_network), (mut from_local, mut to_local)) =
        (tokio::io::split(network), local.split());
    let outward = async {
        let mut bytes = vec![0; RELAY_BYTES];
        while let Ok(count @ 1..) = from_local.read(&mut bytes).await
            && to_network.write_all(&bytes[..count]).await.is_ok()
            && to_network.flush().await.is_ok()
        {}
        let _ = to_network.shutdown().await;
        std::future::pending().await
    };
    let inward = async {
        let mut bytes = vec![0; RELAY_BYTES];
        while let Ok(count @ 1..) = from_network.read(&mut bytes).await {
            let _ = to_local.write_all(&bytes[..count]).await;
        }
    };
    tokio::select! { () = outward => {}, () = inward => {} }
}

pub async fn send(
    stream: &mut (impl AsyncWrite + Unpin + ?Sized),
    message: &impl Serialize,
) -> io::Result<()> {
    stream.write_all(&frame::encode(message)).await?;
    stream.flush().await
}

/// Reads nothing beyond the message, since the stream may be handed on.
pub async fn receive<T: DeserializeOwned>(stream: &mut (impl AsyncRead + Unpin + ?Sized)) -> io::Result<T> {
    let mut header = [0; HEADER_BYTES];
    stream.read_exact(&mut header).await?;
    let header = Header::parse(&header, MOST_MESSAGE_BYTES)?;
    let mut body = vec![0; header.length];
    stream.read_exact(&mut body).await?;
    header.decode(&body)
}

/// Exchanges messages, with an empty one at each heartbeat, until `outbox` closes or the peer is lost.
pub async fn exchange_messages<Out: Serialize, In: DeserializeOwned>(
    stream: &mut dyn Stream,
    patience: Duration,
    outbox: &mut UnboundedReceiver<Out>,
    mut handle: impl FnMut(In),
) -> io::Result<()> {
    let (mut reader, mut writer) = tokio::io::split(stream);
    let speak = async {
        loop {
            match tokio::time::timeout(HEARTBEAT, outbox.recv()).await {
                Ok(None) => return Ok(()),
                next => send(&mut writer, &next.unwrap_or(None)).await?,
            }
        }
    };
    let listen = async {
        loop {
            if let Some(message) = crate::within(patience, receive(&mut reader)).await? {
                handle(message);
            }
        }
    };
    tokio::select! { biased; lost = listen => lost, done = speak => done }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::ticket::Ticket;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 4096, ..Default::default() })]

        /// The noise gets a right checksum, so that it reaches the decoders.
        #[test]
        fn whatever_noise_decodes_to_survives_a_round_trip(noise: [u8; 32], small in prop::array::uniform32(0..4u8)) {
            for frame in [frame::encode(&noise), frame::encode(&small), frame::encode(&(noise, small))] {
                if let Ok(greeting) = frame::decode::<Greeting>(&frame) {
                    prop_assert_eq!(frame::decode::<Greeting>(&frame::encode(&greeting)).unwrap(), greeting);
                }
                if let Ok(message) = frame::decode::<Option<ToHub>>(&frame) {
                    prop_assert_eq!(frame::decode::<Option<ToHub>>(&frame::encode(&message)).unwrap(), message);
                }
                if let Some(ticket) = Ticket::from_line(&format!("ticket {}", hex::encode(&frame))) {
                    prop_assert_eq!(Ticket::from_line(&ticket.to_line()).unwrap().addresses, ticket.addresses);
                }
            }
        }
    }

    #[tokio::test]
    async fn an_oversized_greeting_is_refused_before_its_body() {
        let origin = Origin { node: "n".repeat(MOST_MESSAGE_BYTES), launch: 0 };
        let frame = frame::encode(&Greeting { session: 0, role: Role::Control(origin) });
        let error = receive::<Greeting>(&mut &frame[..HEADER_BYTES]).await.unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::InvalidData);
    }
}
