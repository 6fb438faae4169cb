//! A connection to one server or to a cluster.

use std::collections::HashMap;
use std::time::Duration;
use std::{mem, slice};

use redis::cluster::{ClusterClient, ClusterConnection, cluster_pipe};
use redis::{
    Client, Cmd, Connection, ErrorKind, FromRedisValue, RedisError, RedisResult, RetryMethod,
    Value, cmd, from_redis_value,
};

use super::address::Address;

/// With the client's backoff, this many retries last some seconds: enough for a moved slot, not for
/// a dead node.
const CLUSTER_RETRIES: u32 = 4;
/// The commands in one pipeline to a cluster.
const CLUSTER_ROUND: u32 = 32;
/// How often a command is sent to one server while signals keep interrupting its reply.
const MOST_TRIES: u32 = 16;

pub enum Link {
    Server(Box<Connection>),
    /// A connection to a cluster, and the time to wait for a reply.
    Cluster(Box<ClusterConnection>, Duration),
    /// A server's connection after a failure. Replies that were left unread would pass for later
    /// ones.
    Closed,
}

impl Link {
    /// Asks the server whether it is part of a cluster, and if so connects to all of that.
    pub fn connect(Address { info, certificates, timeout, .. }: &Address) -> RedisResult<Self> {
        let client = match certificates.clone() {
            Some(certificates) => {
                provide_cryptography();
                Client::build_with_tls(info.clone(), certificates)?
            }
            None => Client::open(info.clone())?,
        };
        let mut server = client.get_connection_with_timeout(*timeout)?;
        server.set_read_timeout(Some(*timeout))?;
        server.set_write_timeout(Some(*timeout))?;
        let facts: HashMap<String, Value> = cmd("HELLO").arg(2).query(&mut server)?;
        if facts.get("mode") != Some(&Value::BulkString(b"cluster".into())) {
            return Ok(Self::Server(server.into()));
        }
        let mut builder = ClusterClient::builder([info.clone()]).retries(CLUSTER_RETRIES);
        if let Some(certificates) = certificates {
            builder = builder.certs(certificates.clone());
        }
        let client = builder.connection_timeout(*timeout).response_timeout(*timeout).build()?;
        let cluster = client.get_connection()?;
        cluster.set_read_timeout(Some(*timeout))?;
        cluster.set_write_timeout(Some(*timeout))?;
        Ok(Self::Cluster(cluster.into(), *timeout))
    }

    /// The command must be safe to repeat.
    pub fn ask<T: FromRedisValue>(&mut self, command: &Cmd) -> RedisResult<T> {
        match self {
            Self::Cluster(cluster, _) => command.query(&mut **cluster),
            _ => parse(self.ask_server(slice::from_ref(command))?.pop().unwrap_or(Value::Nil)),
        }
    }

    /// Sends many commands before it reads a reply. Each must be safe to repeat.
    pub fn ask_all<T: FromRedisValue>(
        &mut self,
        commands: impl IntoIterator<Item = Cmd>,
    ) -> RedisResult<Vec<T>> {
        let replies = match self {
            Self::Cluster(cluster, timeout) => ask_cluster(cluster, *timeout, commands)?,
            _ => self.ask_server(&Vec::from_iter(commands))?,
        };
        replies.into_iter().map(parse).collect()
    }

    fn ask_server(&mut self, commands: &[Cmd]) -> RedisResult<Vec<Value>> {
        let Self::Server(server) = self else {
            return Err((ErrorKind::Io, "it was closed after an earlier failure").into());
        };
        exchange(server, commands).inspect_err(|_| *self = Self::Closed)
    }
}

fn parse<T: FromRedisValue>(reply: Value) -> RedisResult<T> {
    Ok(from_redis_value(reply.extract_error()?)?)
}

/// Unlike the client's own pipeline, this does not wait out a timeout for every command. And the
/// client drops the reply that it awaits when a signal arrives, so that command is sent again.
fn exchange(server: &mut Connection, commands: &[Cmd]) -> RedisResult<Vec<Value>> {
    let is_interruption = |error: &RedisError| {
        matches!(error.retry_method(), RetryMethod::RetryImmediately) && !error.is_timeout()
    };
    let mut replies = vec![Value::Nil; commands.len()];
    let (mut unanswered, mut tries) = (Vec::from_iter(0..commands.len()), 0);
    while !unanswered.is_empty() {
        let mut packed = Vec::new();
        unanswered.iter().for_each(|&at| commands[at].write_packed_command(&mut packed));
        server.send_packed_command(&packed)?;
        tries += 1;
        for at in mem::take(&mut unanswered) {
            match server.recv_response() {
                Err(error) if is_interruption(&error) && tries < MOST_TRIES => unanswered.push(at),
                reply => replies[at] = reply?,
            }
        }
    }
    Ok(replies)
}

fn ask_cluster(
    cluster: &mut ClusterConnection,
    timeout: Duration,
    commands: impl IntoIterator<Item = Cmd>,
) -> RedisResult<Vec<Value>> {
    let (mut commands, mut replies) = (commands.into_iter().peekable(), Vec::new());
    while commands.peek().is_some() {
        let mut pipeline = cluster_pipe();
        let round = commands.by_ref().take(CLUSTER_ROUND as usize);
        round.fold(&mut pipeline, |it, command| it.add_command(command));
        // A pipeline waits for each reply of a silent node in turn, so they share the timeout.
        cluster.set_read_timeout(Some(timeout / CLUSTER_ROUND))?;
        let outcome: RedisResult<Vec<Value>> = pipeline.query(cluster);
        cluster.set_read_timeout(Some(timeout))?;
        replies.extend(match outcome {
            // Only single commands follow a slot that has moved, or outlast a signal or a slow node.
            Err(error) if !error.is_connection_dropped() => {
                let alone = |command: &Cmd| command.query(&mut *cluster);
                pipeline.cmd_iter().map(alone).collect::<RedisResult<_>>()?
            }
            outcome => outcome?,
        });
    }
    Ok(replies)
}

/// The client takes the process's provider. An application that has chosen one keeps it.
fn provide_cryptography() {
    #[allow(deprecated, reason = "the alternative adds minutes of C to every build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
