//! What a node on another machine needs to reach the hub. It travels on the launcher's standard input.

use std::io;

use omr_protocol::frame;
use ring::rand::SystemRandom;
use serde::{Deserialize, Serialize};

/// Has no `Debug`, so that it cannot slip into a log.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ticket {
    pub secret: [u8; 32],
    /// Names and addresses of the host, the likeliest first.
    pub addresses: Vec<String>,
    pub port: u16,
}

pub fn random<T: ring::rand::RandomlyConstructable>() -> io::Result<T> {
    let random = ring::rand::generate(&SystemRandom::new());
    Ok(random.map_err(|_| io::Error::other("the kernel gives no random numbers"))?.expose())
}

impl Ticket {
    pub fn to_line(&self) -> String {
        format!("ticket {}\n", hex::encode(frame::encode(self)))
    }

    pub fn from_line(line: &str) -> Option<Self> {
        frame::decode(&hex::decode(line.strip_prefix("ticket ")?.trim()).ok()?).ok()
    }
}
