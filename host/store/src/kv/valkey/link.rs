//! A connection to one server or to a cluster.

use std::collections::HashMap;

use redis::cluster::{ClusterClient, ClusterConnection, cluster_pipe};
use redis::{Client, Cmd, Connection, FromRedisValue, RedisResult, Value, cmd, from_redis_value};

use super::address::Address;

/// With the client's backoff, these last some seconds: enough for a moved slot, not for a dead node.
const CLUSTER_RETRIES: u32 = 4;

pub enum Link {
    Server(Box<Connection>),
    Cluster(Box<ClusterConnection>),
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
        Ok(Self::Cluster(cluster.into()))
    }

    pub fn ask<T: FromRedisValue>(&mut self, command: &Cmd) -> RedisResult<T> {
        match self {
            Self::Server(server) => command.query(&mut **server),
            Self::Cluster(cluster) => command.query(&mut **cluster),
        }
    }

    /// Sends all commands before it reads a reply. Each must be safe to repeat.
    pub fn ask_all<T: FromRedisValue>(
        &mut self,
        commands: impl IntoIterator<Item = Cmd>,
    ) -> RedisResult<Vec<T>> {
        let mut commands = commands.into_iter().peekable();
        if commands.peek().is_none() {
            return Ok(Vec::new());
        }
        let replies: Vec<Value> = match self {
            Self::Server(server) => {
                let mut pipeline = redis::pipe();
                commands.fold(&mut pipeline, |it, command| it.add_command(command));
                pipeline.ignore_errors().query(&mut **server)?
            }
            Self::Cluster(cluster) => {
                let mut pipeline = cluster_pipe();
                commands.fold(&mut pipeline, |it, command| it.add_command(command));
                match pipeline.query(cluster) {
                    // Only single commands follow a slot that has moved.
                    Err(error) if !error.is_io_error() => {
                        let alone = |command: &Cmd| command.query(&mut **cluster);
                        pipeline.cmd_iter().map(alone).collect::<RedisResult<_>>()?
                    }
                    replies => replies?,
                }
            }
        };
        replies.into_iter().map(|reply| Ok(from_redis_value(reply.extract_error()?)?)).collect()
    }
}

/// The client takes the process's provider. An application that has chosen one keeps it.
fn provide_cryptography() {
    #[allow(deprecated, reason = "the alternative adds minutes of C to every build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
