//! Real Valkey servers on loopback, from the folder that `TENSORMILL_VALKEY` names.
//!
//! A test that starts one is marked `#[ignore = "needs TENSORMILL_VALKEY"]`.

use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

const PATIENCE: Duration = Duration::from_secs(60);
const SLOTS: usize = 16_384;

/// A server that ends when this is dropped.
pub struct Valkey {
    /// The port for plain connections.
    pub port: u16,
    /// The port for TLS, if it has [`certificates`].
    pub tls_port: u16,
    bus_port: u16,
    folder: PathBuf,
    settings: Vec<String>,
    process: Option<Child>,
}

fn tool(name: &str) -> Command {
    let folder = env::var_os("TENSORMILL_VALKEY").expect("TENSORMILL_VALKEY is not set");
    Command::new(Path::new(&folder).join(name))
}

fn wait_until(what: &str, mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

impl Valkey {
    /// Starts one with its files under `folder`. `settings` are its arguments, without spaces.
    pub fn start(folder: &Path, settings: &str) -> Self {
        // Another program may take a port between its choice and its use.
        let attempt = |_| {
            let listeners =
                [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").expect("a free port"));
            let [port, tls_port, bus_port] =
                listeners.map(|listener| listener.local_addr().expect("it is bound").port());
            let settings = settings.split_whitespace().map(String::from).collect();
            let folder = folder.join(port.to_string());
            let mut server = Self { port, tls_port, bus_port, folder, settings, process: None };
            server.launch().then_some(server)
        };
        (0..5).find_map(attempt).expect("valkey-server does not start")
    }

    /// Starts three that share the slots of a cluster.
    pub fn cluster(folder: &Path, settings: &str) -> [Self; 3] {
        let nodes =
            [(); 3].map(|()| Self::start(folder, &format!("--cluster-enabled yes {settings}")));
        for (at, node) in nodes.iter().enumerate() {
            node.ask(&format!("CLUSTER SET-CONFIG-EPOCH {}", at + 1));
            node.ask(&format!(
                "CLUSTER ADDSLOTSRANGE {} {}",
                at * SLOTS / 3,
                (at + 1) * SLOTS / 3 - 1
            ));
        }
        for (node, other) in nodes.iter().zip(nodes.iter().cycle().skip(1)) {
            let port = if other.has("--tls-cluster") { other.tls_port } else { other.port };
            node.ask(&format!("CLUSTER MEET 127.0.0.1 {port} {}", other.bus_port));
        }
        nodes.iter().for_each(Self::wait_for_cluster);
        nodes
    }

    /// Its address, without a password.
    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// What `valkey-cli` prints for a command, whose arguments hold no spaces.
    pub fn ask(&self, command: &str) -> String {
        let mut client = tool("valkey-cli");
        client.args(["-h", "127.0.0.1", "-p", &self.port.to_string()]);
        if let Some(at) = self.settings.iter().position(|setting| setting == "--requirepass") {
            client.args(["--no-auth-warning", "-a", &self.settings[at + 1]]);
        }
        let output = client.args(command.split_whitespace()).output().expect("valkey-cli starts");
        String::from_utf8_lossy(&output.stdout).trim().into()
    }

    /// Ends it at once, as a crash would.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill().and_then(|()| process.wait());
        }
    }

    /// Kills it, and starts it again with the same ports and files.
    pub fn restart(&mut self) {
        self.kill();
        wait_until("a restart", || self.launch());
        if self.has("--cluster-enabled") {
            self.wait_for_cluster();
        }
    }

    fn has(&self, setting: &str) -> bool {
        self.settings.iter().any(|given| given == setting)
    }

    fn wait_for_cluster(&self) {
        wait_until("the cluster", || self.ask("CLUSTER INFO").contains("cluster_state:ok"));
    }

    /// Whether it has come up.
    fn launch(&mut self) -> bool {
        fs::create_dir_all(&self.folder).expect("the folder is writable");
        let tls_port = if self.has("--tls-cert-file") { self.tls_port } else { 0 };
        let ports =
            format!("--port {} --tls-port {tls_port} --cluster-port {}", self.port, self.bus_port);
        let mut server = tool("valkey-server");
        server
            .args(["--bind", "127.0.0.1", "--save", ""])
            .args(ports.split(' '))
            .args(&self.settings);
        let process = server.current_dir(&self.folder).stdout(Stdio::null()).spawn();
        let mut process = process.expect("valkey-server starts");
        let (own_id, mut has_ended) = (format!("process_id:{}\r", process.id()), false);
        wait_until("a server", || {
            has_ended = !matches!(process.try_wait(), Ok(None));
            let is_up = |info: String| info.contains(&own_id) && info.contains("\nloading:0");
            has_ended
                || TcpStream::connect(("127.0.0.1", self.port)).is_ok() && is_up(self.ask("INFO"))
        });
        self.process = Some(process);
        !has_ended
    }
}

impl Drop for Valkey {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Makes `ca.pem`, and `cert.pem` with `key.pem` for 127.0.0.1, in a folder. Returns the settings of
/// a server that uses them, and asks the same of its clients.
pub fn certificates(folder: &Path) -> String {
    let request = "req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
    for arguments in [
        "-subj /CN=authority -keyout ca-key.pem -out ca.pem",
        "-subj /CN=peer -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca-key.pem \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ] {
        let mut openssl = tool("openssl");
        openssl.args(request.split(' ')).args(arguments.split_whitespace()).current_dir(folder);
        let output = openssl.output().expect("openssl starts");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    // A server's own folder lies in this one.
    "--tls-cert-file ../cert.pem --tls-key-file ../key.pem --tls-ca-cert-file ../ca.pem".into()
}
