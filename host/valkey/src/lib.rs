//! A Valkey server or cluster that may restart, move its slots or fail over during a call.
//!
//! A command whose reply is lost is sent again, so every command must be safe to repeat.
//!
//! The client library's own cluster connection is not used. It cannot send `WAIT` on the connection
//! that made a write, and it keeps asking a dead primary after a failover.

mod address;
mod node;
mod slots;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{slice, thread};

pub use redis::{Cmd, cmd};
use redis::{ErrorKind, FromRedisValue, RedisError, RedisResult, Value};
use tensormill_core::{Error, Observer, Result};
use tensormill_process::Pool;

pub use address::{Address, is_url};
use node::{Node, Place, parse, replaced};
use slots::Slots;

/// Every key starts with this. The 1 is the format's version.
pub const PREFIX: &str = "tensormill:1";
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// What a server says while it starts, runs a long script, moves a slot or changes its role.
const PASSING: [&str; 9] = [
    "ASK",
    "BUSY",
    "CLUSTERDOWN",
    "LOADING",
    "MASTERDOWN",
    "MOVED",
    "READONLY",
    "TRYAGAIN",
    "UNBLOCKED",
];

type Nodes = HashMap<Place, Node>;

/// A server, or the cluster that it is a node of. Threads and forks may share it.
pub struct Server {
    address: Address,
    observer: Arc<dyn Observer>,
    is_cluster: bool,
    slots: Mutex<Arc<Slots>>,
    idle: Pool<Nodes>,
    is_down: AtomicBool,
}

/// Commands on their way to their nodes.
struct Call<'a> {
    commands: &'a [Cmd],
    replies: Vec<Option<Value>>,
    /// Where to ask once for a key that is being moved.
    detours: HashMap<usize, Place>,
    is_write: bool,
}

impl Server {
    /// Fails at once if there is no server. `observer` may stop a later wait for it.
    pub fn connect(address: Address, observer: Arc<dyn Observer>) -> Result<Self> {
        let greet = || {
            let mut node = Node::connect(&address, &address.place)?;
            let facts: HashMap<String, Value> = node.ask(cmd("HELLO").arg(2))?;
            let is_cluster = facts.get("mode") == Some(&Value::BulkString(b"cluster".into()));
            // Without the slots, the first command is redirected, and they are read then.
            let slots = is_cluster.then(|| Slots::read(&mut node, &address.place).ok()).flatten();
            Ok((node, is_cluster, slots.unwrap_or_default()))
        };
        let (node, is_cluster, slots) = greet().map_err(|error| explain(&address, &error))?;
        let idle = Pool::new(Nodes::from([(address.place.clone(), node)]));
        let (slots, is_down) = (Arc::new(slots).into(), false.into());
        Ok(Self { address, observer, is_cluster, slots, idle, is_down })
    }

    /// The address without its password and options.
    pub fn name(&self) -> &str {
        &self.address.name
    }

    /// How long a call waits for a reply, or for a server to come back.
    pub fn timeout(&self) -> Duration {
        self.address.timeout
    }

    /// Whether the last call gave up waiting, so that tidying up would only wait again.
    pub fn is_down(&self) -> bool {
        self.is_down.load(Relaxed)
    }

    /// Sleeps between two tries, unless the observer has asked to stop.
    pub fn pause(&self, pause: Duration) -> Result<()> {
        tensormill_process::go_on(&*self.observer)?;
        thread::sleep(pause);
        Ok(())
    }

    /// Runs a command on the node of its first key.
    pub fn ask<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        Ok(self.run(slice::from_ref(command), false)?.remove(0))
    }

    /// Runs commands in one round trip to each node, and in no fixed order.
    pub fn ask_all<T: FromRedisValue>(&self, commands: &[Cmd]) -> Result<Vec<T>> {
        self.run(commands, false)
    }

    /// Like [`ask`](Self::ask), and waits until the node's replicas have what it wrote.
    pub fn write<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        Ok(self.run(slice::from_ref(command), true)?.remove(0))
    }

    /// Like [`ask_all`](Self::ask_all), and waits until the replicas have what they wrote.
    pub fn write_all<T: FromRedisValue>(&self, commands: &[Cmd]) -> Result<Vec<T>> {
        self.run(commands, true)
    }

    fn run<T: FromRedisValue>(&self, commands: &[Cmd], is_write: bool) -> Result<Vec<T>> {
        let replies = vec![None; commands.len()];
        let mut call = Call { commands, replies, detours: HashMap::new(), is_write };
        let mut nodes = self.idle.take().unwrap_or_default();
        let (mut since, mut pause) = (None, Duration::ZERO);
        while let Err(error) = self.attempt(&mut nodes, &mut call) {
            let is_passing = error.is_io_error()
                || error.is_connection_dropped()
                || error.code().is_some_and(|code| PASSING.contains(&code));
            let has_moved = is_passing && self.is_cluster && self.read_slots(&mut nodes);
            let has_waited = since.get_or_insert_with(Instant::now).elapsed() > self.timeout();
            // A silent node has had its time already, unless another has taken its place.
            if !is_passing || has_waited || error.is_timeout() && !has_moved {
                self.is_down.store(true, Relaxed);
                return Err(explain(&self.address, &error));
            }
            self.pause(pause)?;
            pause = LONGEST_PAUSE.min(pause * 2 + Duration::from_millis(1));
        }
        self.is_down.store(false, Relaxed);
        self.idle.give_back(nodes);
        let replies = call.replies.into_iter().flatten().map(parse);
        replies.collect::<RedisResult<_>>().map_err(|error| explain(&self.address, &error))
    }

    /// Sends the commands that have no reply yet, to all their nodes before it reads from any.
    fn attempt(&self, nodes: &mut Nodes, call: &mut Call<'_>) -> RedisResult<()> {
        let (slots, asking) = (self.slots().clone(), cmd("ASKING"));
        let mut shares = BTreeMap::<Place, (Vec<Option<usize>>, Vec<&Cmd>)>::new();
        for (at, command) in call.commands.iter().enumerate() {
            if call.replies[at].is_some() {
                continue;
            }
            let detour = call.detours.remove(&at);
            let place = detour.as_ref().or(slots.owner(command)).unwrap_or(&self.address.place);
            let share = shares.entry(place.clone()).or_default();
            share.extend(detour.map(|_| (None, &asking)).into_iter().chain([(Some(at), command)]));
        }
        let sent = Vec::from_iter(shares.iter().map(|(place, (_, commands))| {
            let mut node = self.take_node(nodes, place)?;
            node.send(commands).map(|()| node)
        }));
        let mut outcome = Ok(());
        for ((place, (positions, commands)), node) in shares.into_iter().zip(sent) {
            let answered = node.and_then(|mut node| {
                let replies = node.receive(&commands)?;
                // The slots name no replica that came later, or that had yet to get any data.
                if call.is_write
                    && (node.replicate()? < slots.replicas.get(&place).map_or(0, Vec::len)
                        || node.take_deserted() && self.is_cluster)
                {
                    self.check_primary(nodes, &mut node, &place)?;
                }
                call.take(&place, &positions, replies).map(|()| nodes.insert(place, node))
            });
            outcome = outcome.and(answered.map(drop));
        }
        outcome
    }

    /// A primary that lacks a replica may have been replaced by it while it hung, and not know yet.
    /// What it has just written would then be lost.
    fn check_primary(
        &self,
        nodes: &mut Nodes,
        primary: &mut Node,
        place: &Place,
    ) -> RedisResult<()> {
        let own = Slots::read(primary, place)?;
        let Some(replicas) = own.replicas.get(place) else { return Err(replaced()) };
        let mut is_replaced_for = |witness: &Place| {
            let mut node = self.take_node(nodes, witness).ok()?;
            let theirs = Slots::read(&mut node, witness).ok()?;
            nodes.insert(witness.clone(), node);
            Some(!theirs.replicas.contains_key(place))
        };
        // Its replicas are the first to know. If it names none, another primary has to tell.
        let is_replaced = match replicas.is_empty() {
            false => replicas.iter().any(|replica| is_replaced_for(replica) == Some(true)),
            true => {
                own.replicas.keys().filter(|it| *it != place).find_map(is_replaced_for)
                    == Some(true)
            }
        };
        if is_replaced {
            return Err(replaced());
        }
        *self.slots() = own.into();
        Ok(())
    }

    /// Tells whether they have changed. The nodes that are connected are asked first.
    fn read_slots(&self, nodes: &mut Nodes) -> bool {
        let known = self.slots().clone();
        let mut places = Vec::from_iter(known.nodes.iter().chain([&self.address.place]));
        places.sort_by_key(|place| !nodes.contains_key(place));
        let found = places.into_iter().find_map(|place| {
            let mut node = self.take_node(nodes, place).ok()?;
            let slots = Slots::read(&mut node, place).ok().filter(|it| !it.nodes.is_empty())?;
            nodes.insert(place.clone(), node);
            Some(slots)
        });
        found.filter(|found| *found != *known).map(|found| *self.slots() = found.into()).is_some()
    }

    fn take_node(&self, nodes: &mut Nodes, place: &Place) -> RedisResult<Node> {
        nodes.remove(place).map_or_else(|| Node::connect(&self.address, place), Ok)
    }

    fn slots(&self) -> MutexGuard<'_, Arc<Slots>> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Call<'_> {
    /// Keeps a node's replies, but for those that say to try again.
    fn take(
        &mut self,
        (own_host, _): &Place,
        positions: &[Option<usize>],
        replies: Vec<Value>,
    ) -> RedisResult<()> {
        let mut outcome = Ok(());
        for (at, reply) in positions.iter().zip(replies).filter_map(|(at, it)| Some(((*at)?, it))) {
            match reply {
                Value::ServerError(error) if PASSING.contains(&error.code()) => {
                    let error = RedisError::from(error);
                    let target = error.redirect_node().filter(|_| error.code() == Some("ASK"));
                    self.detours.extend(target.and_then(|(target, _)| {
                        let (host, port) = target.rsplit_once(':')?;
                        let host = if host.is_empty() { own_host } else { host };
                        Some((at, (host.into(), port.parse().ok()?)))
                    }));
                    outcome = Err(error);
                }
                reply => self.replies[at] = Some(reply),
            }
        }
        outcome
    }
}

fn explain(Address { name, timeout, .. }: &Address, error: &RedisError) -> Error {
    // Redis 6 wraps a script's error in another.
    let is_full = error.detail().is_some_and(|detail| detail.contains("-OOM "));
    let cause = match error.code() {
        Some("NOAUTH") => "it needs a password, in the URL or in TENSORMILL_KV_PASSWORD".into(),
        code if is_full || code == Some("OOM") => {
            "it has reached its maxmemory, so nothing was stored".into()
        }
        // A server's own words about a login may quote the password.
        _ if error.kind() == ErrorKind::AuthenticationFailed => {
            "it does not accept this user and password".into()
        }
        _ if error.is_timeout() => format!("it has not answered for {timeout:?}"),
        _ if error.is_io_error() => format!("the connection failed: {error}"),
        _ => error.to_string(),
    };
    Error::file(name, cause)
}

/// A name that nothing else has, on any machine.
pub fn unique_id() -> String {
    format!("{:032x}", tensormill_process::unique())
}
