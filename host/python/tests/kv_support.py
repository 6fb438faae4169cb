"""Real Valkey servers on loopback."""

import contextlib
import signal
import socket
import subprocess
import time

import redis

from support import from_environment

SLOTS = 16384


def wait_until(condition):
    deadline = time.monotonic() + 60
    while True:
        with contextlib.suppress(redis.ConnectionError):
            if condition():
                return
        assert time.monotonic() < deadline
        time.sleep(0.005)


def free_ports(count):
    with contextlib.ExitStack() as stack:
        bound = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in bound]


class Node:
    """A server that can be killed, and started again on its own ports and files."""

    def __init__(self, folder, port, settings):
        self.port, self.folder = port, folder / str(port)
        self.folder.mkdir()
        self.command = [from_environment("TENSORMILL_VALKEY") / "valkey-server", "--save", ""]
        self.command += f"--bind 127.0.0.1 --port {port} {settings}".split()
        self.client = redis.Redis("127.0.0.1", port, retry=None)
        self.url = f"redis://127.0.0.1:{port}"

    def start(self):
        self.process = subprocess.Popen(self.command, cwd=self.folder, stdout=subprocess.DEVNULL)
        wait_until(self.client.ping)

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextlib.contextmanager
def running(folder, primaries=1, replicas=0, settings=""):
    """A server, or the nodes of a cluster. The primaries come first, and then their replicas."""
    count = primaries + replicas
    ports, nodes = free_ports(2 * count), []
    with contextlib.ExitStack() as stack:
        for port, bus in zip(ports[:count], ports[count:], strict=True):
            cluster = f"--cluster-enabled yes --cluster-port {bus}" if count > 1 else ""
            nodes.append(Node(folder, port, f"{cluster} {settings}"))
            nodes[-1].start()
            stack.callback(nodes[-1].kill)
        if count > 1:
            join([node.client for node in nodes], primaries, ports[0], ports[count])
        yield nodes


@contextlib.contextmanager
def valkey(folder, nodes=1):
    """The URL of a server, or with several nodes of a cluster, and a client of each node."""
    with running(folder, nodes) as started:
        yield started[0].url, [node.client for node in started]


def join(clients, primaries, first_port, first_bus):
    for at, client in enumerate(clients):
        client.execute_command("CLUSTER", "SET-CONFIG-EPOCH", at + 1)
        if at < primaries:
            first, stop = (SLOTS * end // primaries for end in (at, at + 1))
            client.execute_command("CLUSTER", "ADDSLOTSRANGE", first, stop - 1)
    for client in clients[1:]:
        client.execute_command("CLUSTER", "MEET", "127.0.0.1", first_port, first_bus)
    wait_until(lambda: all(client.cluster("INFO")["cluster_state"] == "ok" for client in clients))
    for primary, replica in zip(clients, clients[primaries:], strict=False):
        replica.execute_command("CLUSTER", "REPLICATE", primary.execute_command("CLUSTER", "MYID"))
        wait_until(lambda primary=primary: "'state': 'online'" in str(primary.info("replication")))

    def knows_all(client):
        return (
            client.execute_command("CLUSTER", "NODES").count(b"slave") == len(clients) - primaries
        )

    wait_until(lambda: all(map(knows_all, clients)))


@contextlib.contextmanager
def crashing(folder, kind):
    """A store's location, and a function that kills the primary with the keys of a pattern.

    After a `restart` the server is back with its own files. After a `failover` it stays dead.
    After a `stall` it wakes up once its replica has taken over, still believing itself the primary.
    """
    if kind == "file":
        yield folder / "store", lambda _: True
    elif kind == "restart":
        with running(folder, settings="--appendonly yes --appendfsync always") as (node,):

            def restart(_):
                node.kill()
                time.sleep(0.3)
                node.start()
                return True

            yield node.url, restart
    else:
        settings = "--cluster-node-timeout 1000 --repl-diskless-sync-delay 0"
        with running(folder, 3, 3, settings) as nodes:

            def fail_over(pattern):
                primary = next(node for node in nodes[:3] if node.client.keys(pattern))
                if kind == "failover":
                    primary.kill()
                    return True
                replica = nodes[3 + nodes.index(primary)].client
                primary.process.send_signal(signal.SIGSTOP)
                wait_until(lambda: replica.info("replication")["role"] == "master")
                primary.process.send_signal(signal.SIGCONT)
                return True

            # A replica's address, which is still there afterwards.
            yield nodes[3].url, fail_over
