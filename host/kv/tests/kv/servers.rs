//! Valkey's own concerns: logins, TLS, limits, crashes and moving slots.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{self, Command};
use std::thread;
use std::time::{Duration, Instant};

use tensormill_testing::valkey::{Valkey, certificates};

use super::*;

fn open(url: &str) -> Result<Store> {
    Store::open(url, &Host::new())
}

fn blobs(sizes: &[usize]) -> Column {
    Column::Cells(sizes.iter().map(|&size| Cell::bytes(&vec![size as u8; size])).collect())
}

/// Puts enough cells that each node of a cluster all but surely has some.
fn fill(store: &Store) -> (Vec<u64>, Column) {
    let indexes = Vec::from_iter(0..8000);
    let column = scalars(&indexes);
    put(store, &indexes, &[("x", &column)]).unwrap();
    (indexes, column)
}

#[test]
fn a_bad_url_is_refused_without_its_password() {
    for (url, expected) in [
        ("redsi://:s3cret@127.0.0.1", "a store's URL is written"),
        ("redis:/:s3cret@127.0.0.1", "a store's URL is written"),
        ("redis://:s3cret@127.0.0.1:port", "a store's URL is written"),
        ("redis://localhost:1/s3cret@127.0.0.1", "a store's URL is written"),
        ("redis://localhost:1?s3cret@127.0.0.1", "a store's URL is written"),
        ("redis://:s3cret@127.0.0.1?socket_timeot=1", "did you mean 'socket_timeout'?"),
        ("redis://:s3cret@127.0.0.1?socket_timeout=0", "a number of seconds, not '0'"),
        ("redis://:s3cret@127.0.0.1?ssl_ca_certs=ca.pem", "ssl_ca_certs needs rediss://"),
        ("rediss://:s3cret@127.0.0.1?ssl_ca_certs=absent.pem", "absent.pem: No such file"),
    ] {
        let message = open(url).map(drop).unwrap_err().to_string();
        assert!(message.contains(expected) && !message.contains("s3cret"), "{message}");
    }
}

#[test]
#[ignore = "needs TENSORMILL_VALKEY"]
fn passwords_users_and_databases() {
    let folder = tempfile::tempdir().unwrap();
    let server = Valkey::start(folder.path(), "--requirepass p@ss/word");
    let at =
        |login: &str, rest: &str| open(&format!("redis://{login}127.0.0.1:{}{rest}", server.port));
    assert_fails(at("", ""), "it needs a password");
    let refusal = at(":wrong@", "").map(drop).unwrap_err().to_string();
    assert_eq!(refusal, format!("{}: it does not accept this user and password", server.url()));

    fill(&at(":p%40ss%2Fword@", "/3").unwrap());
    assert_eq!(server.ask("ACL SETUSER ana on >pw ~tensormill:* +@all -@dangerous -@admin"), "OK");
    assert_eq!(at("ana:pw@", "").unwrap().indexes().unwrap(), [0; 0]);
    let store = at("ana:pw@", "/3").unwrap();
    put(&store, &[0], &[("large", &blobs(&[2 << 20]))]).unwrap();
    assert_eq!(store.clear(None, None).unwrap(), 8001);
}

#[test]
#[ignore = "needs TENSORMILL_VALKEY"]
fn tls_verifies_both_ends_on_a_server_and_on_a_cluster() {
    let folder = tempfile::tempdir().unwrap();
    let (tls, files) = (certificates(folder.path()), folder.path().display());
    let server = Valkey::start(folder.path(), &format!("{tls} --requirepass pw"));
    let nodes =
        Valkey::cluster(folder.path(), &format!("{tls} --requirepass pw --tls-cluster yes"));
    let trust = format!("ssl_ca_certs={files}/ca.pem");
    let identity = format!("ssl_certfile={files}/cert.pem&ssl_keyfile={files}/key.pem");
    for port in [server.tls_port, nodes[0].tls_port] {
        let with = |options: &str| open(&format!("rediss://:pw@127.0.0.1:{port}?{options}"));
        let store = with(&format!("{trust}&{identity}")).unwrap();
        let (indexes, column) = fill(&store);
        assert_eq!(get(&store, &indexes, "x"), column);
        assert_fails(with(&identity), "certificate");
        assert_fails(with(&trust), "the connection failed");
    }
}

#[test]
#[ignore = "needs TENSORMILL_VALKEY"]
fn a_servers_limits_refuse_a_whole_put() {
    let folder = tempfile::tempdir().unwrap();
    let server = Valkey::start(folder.path(), "--proto-max-bulk-len 2mb --maxmemory 16mb");
    let (store, most) = (open(&server.url()).unwrap(), (2 << 20) - 8);
    put(&store, &[0, 1], &[("x", &blobs(&[1, most]))]).unwrap();
    let outcome = put(&store, &[0, 2], &[("x", &blobs(&[2, most + 1]))]);
    assert_fails(
        outcome,
        "cell '2@x' takes 2,097,153 bytes, and the server's proto-max-bulk-len is 2,097,152",
    );

    let keys = server.ask("DBSIZE");
    let outcome = put(&store, &Vec::from_iter(0..40), &[("x", &blobs(&[1 << 20; 40]))]);
    assert_fails(outcome, "it has reached its maxmemory");
    assert_eq!((store.indexes().unwrap(), server.ask("DBSIZE")), (vec![0, 1], keys));
    assert_eq!(get(&store, &[0, 1], "x"), blobs(&[1, most]));
    server.ask("CONFIG SET maxmemory 1");
    assert_eq!((store.clear(Some(&[0]), None).unwrap(), store.clear(None, None).unwrap()), (1, 1));
}

#[test]
#[ignore = "needs TENSORMILL_VALKEY"]
fn a_put_that_fills_the_server_as_it_commits_frees_its_cells() {
    let folder = tempfile::tempdir().unwrap();
    let server = Valkey::start(folder.path(), "--maxmemory 4mb");
    let store = open(&server.url()).unwrap();
    // The first that is refused has room for its cells, but not for the script's list of them.
    let refusal = (1..100).find_map(|step| {
        store.clear(None, None).unwrap();
        let indexes = Vec::from_iter(0..step * 8000);
        put(&store, &indexes, &[("x", &scalars(&indexes))]).err()
    });
    assert_fails(refusal.map_or(Ok(()), Err), "it has reached its maxmemory");
    assert_eq!(server.ask("KEYS tensormill:1:cells:*"), "");
}

#[test]
#[ignore = "needs TENSORMILL_VALKEY"]
fn replaced_cells_are_freed_and_foreign_bytes_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let server = Valkey::start(folder.path(), "");
    let store = open(&server.url()).unwrap();
    let write = || store.put(&[4], [("x", rows(&[&[1, 2]]).view())]).unwrap();
    let (_, keys, meta) = (write(), server.ask("DBSIZE"), write());
    assert_eq!(server.ask("DBSIZE"), keys);
    assert_eq!(server.ask("HLEN tensormill:1:{partition:default}:bundles"), "1");
    assert_eq!(server.ask("HGET tensormill:1:{partition:default}:schema x"), "int64[*]");

    let bundle = meta.columns["x"].backend[0].as_ref().unwrap();
    let shorten = "redis.call('HSET',KEYS[1],'4@x',redis.call('HGET',KEYS[1],'4@x'):sub(1,-2))";
    server.ask(&format!("EVAL {shorten} 1 {bundle}"));
    assert_fails(
        store.get(&[4], None),
        "'4@x' of partition 'default' cannot be read: 15 bytes do not make int64 [2]",
    );
}

#[test]
#[ignore = "needs TENSORMILL_VALKEY"]
fn a_restarted_server_gives_whole_cells_or_names_the_missing() {
    let folder = tempfile::tempdir().unwrap();
    for is_durable in [true, false] {
        let settings = if is_durable { "--appendonly yes --appendfsync always" } else { "" };
        let mut server = Valkey::start(folder.path(), settings);
        let store = open(&format!("{}?socket_timeout=2", server.url())).unwrap();
        let (indexes, column) = fill(&store);
        server.restart();
        match is_durable {
            true => assert_eq!(get(&store, &indexes, "x"), column),
            false => assert_fails(store.get(&[3], Some(&["x"])), "lacks '3@x'"),
        }
        server.kill();
        assert_fails(store.get(&indexes, None), "the connection failed");
        server.restart();
        fill(&store);
    }
}

#[test]
#[ignore = "needs TENSORMILL_VALKEY"]
fn a_silent_server_is_given_up_on() {
    let folder = tempfile::tempdir().unwrap();
    let server = Valkey::start(folder.path(), "");
    let store = open(&format!("{}?socket_timeout=1", server.url())).unwrap();
    server.ask("CLIENT PAUSE 60000");
    assert_fails(store.schema(), "it has not answered for 1s");
}

#[test]
#[ignore = "needs TENSORMILL_VALKEY"]
fn a_server_that_falls_silent_within_a_get_is_waited_for_once() {
    let folder = tempfile::tempdir().unwrap();
    let server = Valkey::start(folder.path(), "");
    let (indexes, _) = fill(&open(&server.url()).unwrap());

    // A relay that passes commands on until one asks for cells.
    let relay = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("redis://{}?socket_timeout=1", relay.local_addr().unwrap());
    let far = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    thread::spawn(move || {
        let (near, mut buffer) = (relay.accept().unwrap().0, [0; 4096]);
        let (mut from, mut to) = (far.try_clone().unwrap(), near.try_clone().unwrap());
        thread::spawn(move || io::copy(&mut from, &mut to));
        while let Ok(len @ 1..) = (&near).read(&mut buffer)
            && !buffer[..len].windows(7).any(|bytes| bytes == b":cells:")
        {
            (&far).write_all(&buffer[..len]).unwrap();
        }
        io::copy(&mut &near, &mut io::sink())
    });
    let (store, start) = (open(&url).unwrap(), Instant::now());
    assert_fails(store.get(&indexes, None), "it has not answered for 1s");
    // There are 32 commands under way.
    assert!(start.elapsed() < Duration::from_secs(25));
}

#[test]
#[ignore = "needs TENSORMILL_VALKEY"]
fn a_call_outlasts_a_signal() {
    tensormill_testing::alone("servers::a_call_outlasts_a_signal", "true", || {
        let folder = tempfile::tempdir().unwrap();
        let server = Valkey::start(folder.path(), "");
        let store = open(&server.url()).unwrap();
        let (indexes, column) = fill(&store);
        server.ask("CLIENT PAUSE 2000");
        // As by Ctrl-Z and `fg`, which need no handler to end a wait.
        let script = format!("sleep 0.5; kill -STOP {0}; sleep 0.2; kill -CONT {0}", process::id());
        let mut signaller = Command::new("sh").args(["-c", &script]).spawn().unwrap();
        assert_eq!(get(&store, &indexes, "x"), column);
        assert!(signaller.wait().unwrap().success());
    });
}

#[test]
#[ignore = "needs TENSORMILL_VALKEY"]
fn a_slow_node_gets_the_whole_timeout() {
    let folder = tempfile::tempdir().unwrap();
    let nodes = Valkey::cluster(folder.path(), "");
    let store = open(&format!("{}?socket_timeout=8", nodes[0].url())).unwrap();
    let (indexes, column) = fill(&store);
    let without_index = nodes.iter().find(|node| node.ask("KEYS *:index").is_empty());
    without_index.unwrap().ask("CLIENT PAUSE 2000");
    for _ in 0..2 {
        assert_eq!(get(&store, &indexes, "x"), column);
    }
}

#[test]
#[ignore = "needs TENSORMILL_VALKEY"]
fn a_cluster_spreads_a_partition_follows_its_slots_and_reports_a_lost_node() {
    let folder = tempfile::tempdir().unwrap();
    let mut nodes = Valkey::cluster(folder.path(), "");
    let store = open(&format!("{}?socket_timeout=2", nodes[0].url())).unwrap();
    let (indexes, column) = fill(&store);
    let bundles = nodes.each_ref().map(|node| node.ask("KEYS tensormill:1:cells:*"));
    assert!(bundles.iter().all(|keys| !keys.is_empty()));

    // Of the two nodes without the index, one gives a slot to the other and then crashes.
    let home = nodes.iter().position(|node| !node.ask("KEYS *:index").is_empty()).unwrap();
    let [from, to] = [(home + 1) % 3, (home + 2) % 3];
    let moved = bundles[from].lines().next().unwrap();
    let slot = nodes[from].ask(&format!("CLUSTER KEYSLOT {moved}"));
    let [from_id, to_id] = [from, to].map(|at| nodes[at].ask("CLUSTER MYID"));
    assert_eq!(nodes[to].ask(&format!("CLUSTER SETSLOT {slot} IMPORTING {from_id}")), "OK");
    assert_eq!(nodes[from].ask(&format!("CLUSTER SETSLOT {slot} MIGRATING {to_id}")), "OK");
    for key in nodes[from].ask(&format!("CLUSTER GETKEYSINSLOT {slot} 100")).lines() {
        assert_eq!(
            nodes[from].ask(&format!("MIGRATE 127.0.0.1 {} {key} 0 60000", nodes[to].port)),
            "OK"
        );
    }
    assert_eq!(get(&store, &indexes, "x"), column);
    for at in [to, from, home] {
        assert_eq!(nodes[at].ask(&format!("CLUSTER SETSLOT {slot} NODE {to_id}")), "OK");
    }
    assert_eq!(get(&store, &indexes, "x"), column);

    nodes[from].kill();
    assert_fails(store.get(&indexes, None), "the connection failed");
    nodes[from].restart();
    assert_fails(store.get(&indexes, None), "the server has lost it, by eviction or in a restart");
    fill(&store);
    assert_eq!(get(&store, &indexes, "x"), column);
}
