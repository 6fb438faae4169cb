//! Who may read what the viewer's server has.
//!
//! Every path starts with a secret. A cookie would not do, since browsers send it to all ports.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;

pub struct Access {
    pub token: String,
    /// Leads this user's browser to the token. It is for places that others can read: the command
    /// line that starts the browser, and a saved notebook.
    pub ticket: String,
    server: SocketAddr,
    is_ticket_used: AtomicBool,
}

fn new_secret() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| anyhow::anyhow!("no random bytes: {error}"))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

/// Takes equally long wherever the two differ.
fn is_same(given: &str, secret: &str) -> bool {
    let differences = given.bytes().zip(secret.bytes()).fold(0, |all, (a, b)| all | (a ^ b));
    given.len() == secret.len() && differences == 0
}

impl Access {
    pub fn new(server: SocketAddr) -> Result<Self> {
        Ok(Self {
            token: new_secret()?,
            ticket: new_secret()?,
            server,
            is_ticket_used: false.into(),
        })
    }

    pub fn url(&self, secret: &str) -> String {
        format!("http://{}/{secret}/", self.server)
    }

    pub fn is_token(&self, given: &str) -> bool {
        is_same(given, &self.token)
    }

    /// Where the system does not say whose a connection is, the ticket works once.
    pub fn redeem(&self, given: &str, client: SocketAddr) -> bool {
        is_same(given, &self.ticket)
            && is_own(client, self.server)
                .unwrap_or_else(|| !self.is_ticket_used.swap(true, Ordering::Relaxed))
    }
}

/// Whether the client's end of a connection belongs to the same user as the server's, or to root.
fn is_own(client: SocketAddr, server: SocketAddr) -> Option<bool> {
    let tables = ["tcp", "tcp6"].map(|name| std::fs::read_to_string(format!("/proc/net/{name}")));
    are_of_one_user(&String::from_iter(tables.into_iter().flatten()), client.port(), server.port())
}

fn are_of_one_user(sockets: &str, client: u16, server: u16) -> Option<bool> {
    const ESTABLISHED: &str = "01";
    const LISTENING: &str = "0A";
    let end = |port: u16| format!("{:08X}:{port:04X}", u32::from_ne_bytes([127, 0, 0, 1]));
    let owner = |local: &str, remote: &str, state: &str| {
        let mut rows = sockets.lines().map(|row| Vec::from_iter(row.split_whitespace()));
        rows.find_map(|row| match row[..] {
            [_, from, to, is, _, _, _, user, ..] => {
                (from.ends_with(local) && to.ends_with(remote) && is == state).then_some(user)
            }
            _ => None,
        })
    };
    let own = owner(&end(server), "", LISTENING)?;
    // A client that has half closed its end is listed as root's, so no other state counts.
    Some(owner(&end(client), &end(server), ESTABLISHED).is_some_and(|it| it == own || it == "0"))
}

#[cfg(all(test, target_endian = "little"))]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_is_for_the_user_who_listens() {
        let sockets = "\
            0: 0100007F:1F40 00000000:0000 0A 0:0 0:0 0 1000 0 1
            1: 0100007F:0001 0100007F:1F40 01 0:0 0:0 0 1000 0 2
            2: 0100007F:0002 0100007F:1F40 01 0:0 0:0 0 1001 0 3
            3: 0100007F:0003 0100007F:1F40 05 0:0 0:0 0 0 0 0";
        let answers = [1, 2, 3, 4].map(|client| are_of_one_user(sockets, client, 8000));
        assert_eq!(answers, [true, false, false, false].map(Some));
        assert_eq!(are_of_one_user("", 1, 8000), None);
    }
}
