"""Real Valkey servers on loopback."""

import contextlib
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


@contextlib.contextmanager
def valkey(folder, nodes=1):
    """The URL of a server, or with several nodes of a cluster, and a client of each node."""
    program, ports = from_environment("TENSORMILL_VALKEY") / "valkey-server", free_ports(2 * nodes)
    clients = [redis.Redis("127.0.0.1", port, retry=None) for port in ports[:nodes]]
    with contextlib.ExitStack() as stack:
        for port, bus in zip(ports[:nodes], ports[nodes:], strict=True):
            command = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
            if nodes > 1:
                command += f"--cluster-enabled yes --cluster-port {bus}".split()
                command += ["--cluster-config-file", f"{port}.conf"]
            server = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
            stack.enter_context(server)
            stack.callback(server.kill)
        for client in clients:
            wait_until(client.ping)
        if nodes > 1:
            join(clients, ports[0], ports[nodes])
        yield f"redis://127.0.0.1:{ports[0]}", clients


def join(clients, first_port, first_bus):
    for at, client in enumerate(clients):
        first, stop = (SLOTS * end // len(clients) for end in (at, at + 1))
        client.execute_command("CLUSTER", "SET-CONFIG-EPOCH", at + 1)
        client.execute_command("CLUSTER", "ADDSLOTSRANGE", first, stop - 1)
        client.execute_command("CLUSTER", "MEET", "127.0.0.1", first_port, first_bus)
    wait_until(lambda: all(client.cluster("INFO")["cluster_state"] == "ok" for client in clients))
