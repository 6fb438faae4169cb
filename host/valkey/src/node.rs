//! A connection to one server.

use std::mem;
use std::time::{Duration, Instant};

use redis::{
    Client, Cmd, Connection, ConnectionAddr, ErrorKind, FromRedisValue, RedisError, RedisResult,
    RetryMethod, Value, cmd, from_redis_value,
};

use crate::address::Address;

/// How often a command is sent while signals keep interrupting its reply.
const MOST_TRIES: u32 = 16;
/// How long a count of replicas is trusted, and how long one `WAIT` lasts.
const REPLICA_INTERVAL: Duration = Duration::from_millis(500);

/// A node's host and port.
pub type Place = (String, u16);

/// Drop it after a failure, since replies that were left unread would pass for later ones.
pub struct Node {
    connection: Connection,
    timeout: Duration,
    /// How many replicas were online, and when.
    replicas: Option<(usize, Instant)>,
    /// Whether the last count found no replica on a node that has had one.
    is_deserted: bool,
}

impl Node {
    pub fn connect(address: &Address, place: &Place) -> RedisResult<Self> {
        let mut target = address.info.addr().clone();
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } =
            &mut target
        {
            (*host, *port) = place.clone();
        }
        let promptly = address.info.tcp_settings().clone().set_nodelay(true);
        let info = address.info.clone().set_addr(target).set_tcp_settings(promptly);
        let client = match address.certificates.clone() {
            Some(certificates) => {
                provide_cryptography();
                Client::build_with_tls(info, certificates)?
            }
            None => Client::open(info)?,
        };
        let connection = client.get_connection_with_timeout(address.timeout)?;
        connection.set_read_timeout(Some(address.timeout))?;
        connection.set_write_timeout(Some(address.timeout))?;
        Ok(Self { connection, timeout: address.timeout, replicas: None, is_deserted: false })
    }

    pub fn ask<T: FromRedisValue>(&mut self, command: &Cmd) -> RedisResult<T> {
        self.send(&[command])?;
        parse(self.receive(&[command])?.pop().unwrap_or(Value::Nil))
    }

    pub fn send(&mut self, commands: &[&Cmd]) -> RedisResult<()> {
        let mut packed = Vec::new();
        commands.iter().for_each(|command| command.write_packed_command(&mut packed));
        self.connection.send_packed_command(&packed)
    }

    /// The replies to commands that were sent. The client drops the reply that it awaits when a
    /// signal arrives, so that command is sent again.
    pub fn receive(&mut self, commands: &[&Cmd]) -> RedisResult<Vec<Value>> {
        let is_interruption = |error: &RedisError| {
            matches!(error.retry_method(), RetryMethod::RetryImmediately) && !error.is_timeout()
        };
        let mut replies = vec![Value::Nil; commands.len()];
        let mut unanswered = Vec::from_iter(0..commands.len());
        for tries in 1.. {
            for at in mem::take(&mut unanswered) {
                match self.connection.recv_response() {
                    Err(error) if is_interruption(&error) && tries < MOST_TRIES => {
                        unanswered.push(at);
                    }
                    reply => replies[at] = reply?,
                }
            }
            if unanswered.is_empty() {
                break;
            }
            self.send(&Vec::from_iter(unanswered.iter().map(|&at| commands[at])))?;
        }
        Ok(replies)
    }

    /// Waits until every replica has this connection's writes, so that a failover keeps them.
    /// Returns how many replicas there are.
    pub fn replicate(&mut self) -> RedisResult<usize> {
        let (start, wait) = (Instant::now(), REPLICA_INTERVAL.min(self.timeout / 2));
        while let replicas @ 1.. = self.count_replicas()? {
            let millis = wait.as_millis().max(1) as u64;
            match self.ask::<usize>(cmd("WAIT").arg(replicas).arg(millis)) {
                Ok(confirmed) if confirmed >= replicas => return Ok(replicas),
                Ok(_) => {}
                // Only a replica refuses a well-formed `WAIT` in this way.
                Err(error) if error.code() == Some("ERR") => return Err(replaced()),
                Err(error) => return Err(error),
            }
            if start.elapsed() > self.timeout {
                return Err((ErrorKind::Client, "a replica has not confirmed a write").into());
            }
            self.replicas = None;
        }
        Ok(0)
    }

    /// Tells, once for each count, whether the node has had replicas and has none now.
    pub fn take_deserted(&mut self) -> bool {
        mem::take(&mut self.is_deserted)
    }

    fn count_replicas(&mut self) -> RedisResult<usize> {
        if let Some((count, _)) = self.replicas.filter(|it| it.1.elapsed() < REPLICA_INTERVAL) {
            return Ok(count);
        }
        let count = match self.ask::<String>(cmd("INFO").arg("replication")) {
            Ok(report) if report.contains("role:slave") => return Err(replaced()),
            Ok(report) => {
                let count = report.matches("state=online").count();
                self.is_deserted = count == 0 && report.contains("repl_backlog_active:1");
                count
            }
            // A user who may not ask for that sees only the replicas that answer promptly.
            Err(error) if matches!(error.code(), Some("NOPERM" | "ERR")) => {
                let earlier = self.replicas.map_or(0, |(count, _)| count);
                match self.ask(cmd("WAIT").arg(earlier + 1).arg(20)) {
                    Err(error) if matches!(error.code(), Some("NOPERM" | "ERR")) => 0,
                    count => count?,
                }
            }
            Err(error) => return Err(error),
        };
        self.replicas = Some((count, Instant::now()));
        Ok(count)
    }
}

/// A write has reached a node that is no longer the primary, so it must be sent again.
pub fn replaced() -> RedisError {
    std::io::Error::other("a replica has taken over from the server").into()
}

pub fn parse<T: FromRedisValue>(reply: Value) -> RedisResult<T> {
    Ok(from_redis_value(reply.extract_error()?)?)
}

/// The client takes the process's provider. An application that has chosen one keeps it.
fn provide_cryptography() {
    #[allow(deprecated, reason = "the alternative adds minutes of C to every build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
