"""Servers on loopback, and an environment in which no client knows of any other."""

import contextlib
import functools
import http.server
import os
import socket
import subprocess
import threading
import time

import tensormill
from support import from_environment

KEY, SECRET = "tensormill-tests", "not-a-real-secret"
_FOREIGN = ("AWS_", "GOOGLE_", "GCE_", "HF_", "HUGGING", "STORAGE_EMULATOR", "XDG_CACHE")


def isolate(monkeypatch, folder):
    for name in os.environ:
        if name.startswith(_FOREIGN) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    nowhere = "http://127.0.0.1:1"
    own = {"HOME": folder, "TENSORMILL_DATA_CACHE": folder / "cache", "TENSORMILL_RETRY_SECONDS": 3}
    own |= dict.fromkeys(["HF_ENDPOINT", "AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST"], nowhere)
    for name, value in own.items():
        monkeypatch.setenv(name, str(value))


@contextlib.contextmanager
def s3_server(root, *, signed=True):
    """rclone, with each folder below `root` as a bucket."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--addr", f"127.0.0.1:{port}", "--config", "", "--dir-cache-time", "0s", "--quiet"]
    options += ["--auth-key", f"{KEY},{SECRET}"] * signed
    command = [from_environment("TENSORMILL_RCLONE"), "serve", "s3", *options, root]
    with subprocess.Popen(command, env={"HOME": str(root)}) as server:
        try:
            while socket.socket().connect_ex(("127.0.0.1", port)):
                assert server.poll() is None
                time.sleep(0.02)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


@contextlib.contextmanager
def pythons_server(root):
    """It lists folders as pages, and knows no ranges."""

    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 256

    with Server(("127.0.0.1", 0), functools.partial(Quiet, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def digest_of(place, **options):
    """That of an epoch with every field, and the task."""
    dataset = place if isinstance(place, tensormill.Dataset) else tensormill.open(place)
    windows = dict.fromkeys([*dataset, *["task"] * any(dataset.tasks)], 0)
    return tensormill.digest(tensormill.Loader(dataset, **{"windows": windows} | options))
