"""A server on loopback that is a plain web server and the Hugging Face hub at once.

`/files/PATH` is a file below its folder. Each folder there is also the hub's dataset `me/FOLDER`.
"""

import base64
import hashlib
import json
import re
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit

PAGE = 1000


@dataclass
class Request:
    method: str
    path: str
    headers: dict[str, str]
    sent: int = 0
    """The bytes of the reply's body."""


Fault = int | tuple[int, dict[str, str]] | str | None
"""A status, with headers or not, or `cut`, `stall`, `drop` or `page`."""


class Server(ThreadingHTTPServer):
    daemon_threads, request_queue_size = True, 256

    def __init__(self, root: Path, delay: float = 0.0) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.root, self.delay, self.url = root, delay, f"http://127.0.0.1:{self.server_port}"
        self.requests: list[Request] = []
        self.fault: Callable[[Request], Fault] = lambda _: None
        self.authorization: str | None = None
        self.absent = 404
        self.page = PAGE
        self.storage = self.url
        """Where the hub sends requests for files."""
        self.revisions: dict[str, str] = {}
        """The folder that a revision stands for, in the place of the dataset's own."""
        self.closed = threading.Event()
        self._trees: dict[Path, list[dict[str, Any]]] = {}
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.closed.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, address)

    def demand(self, user: str, password: str) -> None:
        self.authorization = f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"

    def tree(self, folder: Path) -> list[dict[str, Any]]:
        if folder not in self._trees:
            self._trees[folder] = [
                {
                    "type": "directory" if it.is_dir() else "file",
                    "oid": hashlib.sha1(tag_of(it).encode()).hexdigest(),
                    "size": 0 if it.is_dir() else it.stat().st_size,
                    "path": it.relative_to(folder).as_posix(),
                }
                for it in sorted(folder.rglob("*"))
            ]
        return self._trees[folder]


def tag_of(file: Path) -> str:
    status = file.stat()
    return f'"{status.st_ino:x}-{status.st_mtime_ns:x}-{status.st_size:x}"'


def commit_of(folder: str) -> str:
    return hashlib.sha1(folder.encode()).hexdigest()


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    server: Server

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        server, url = self.server, urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        self._request = Request(self.command, unquote(url.path), headers)
        server.requests.append(self._request)
        time.sleep(server.delay)
        self._fault = fault = server.fault(self._request)
        if fault in ("stall", "drop"):
            server.closed.wait(60 if fault == "stall" else 0)
            self.close_connection = True
        elif fault == "page":
            self.reply(200, b"<p>Log in</p>", {"Content-Type": "text/html"})
        elif isinstance(fault, int | tuple):
            status, more = (fault, {}) if isinstance(fault, int) else fault
            # As S3 does, it repeats what it was sent.
            self.reply(status, json.dumps(headers).encode(), more)
        elif server.authorization not in (None, headers.get("authorization")):
            self.reply(401)
        elif url.path.startswith("/files/"):
            self.send_file(server.root / unquote(url.path).removeprefix("/files/"))
        else:
            self.as_hub([unquote(it) for it in url.path.split("/")[1:]], parse_qs(url.query))

    do_HEAD = do_GET

    def reply(self, status: int, body: bytes = b"", headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in ({"Content-Length": str(len(body))} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self._fault == "cut":
            body, self.close_connection = body[: len(body) // 2], True
        if self.command != "HEAD":
            self._request.sent = len(body)
            self.wfile.write(body)

    def send_file(self, file: Path) -> None:
        if not file.is_file():
            return self.reply(self.server.absent)
        size, modified = file.stat().st_size, self.date_time_string(file.stat().st_mtime)
        headers = {"ETag": tag_of(file), "Last-Modified": modified}
        if self.command == "HEAD":
            return self.reply(200, b"", headers | {"Content-Length": str(size)})
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        first, last = (int(wanted[1]), min(int(wanted[2]), size - 1)) if wanted else (0, size - 1)
        with file.open("rb") as opened:
            opened.seek(first)
            body = opened.read(last + 1 - first)
        part = {"Content-Range": f"bytes {first}-{last}/{size}"} if wanted else {}
        self.reply(206 if wanted else 200, body, headers | part)

    def as_hub(self, parts: list[str], query: dict[str, list[str]]) -> None:
        server = self.server
        _, _, name, verb, revision, *rest = parts[parts[0] == "api" :]
        folders = {"main": name} | server.revisions
        folders |= {commit_of(it.name): it.name for it in server.root.iterdir()}
        if not (server.root / name).is_dir():
            return self.reply(404, headers={"X-Error-Code": "RepoNotFound"})
        if revision not in folders:
            return self.reply(404, headers={"X-Error-Code": "RevisionNotFound"})
        folder, path = folders[revision], "/".join(rest)
        if verb == "revision":
            return self.reply(200, json.dumps({"sha": commit_of(folder)}).encode())
        if verb == "resolve":
            target = f"{server.storage}/files/{quote(f'{folder}/{path}')}?signature=1"
            return self.reply(302, headers={"Location": target})
        if not (server.root / folder / path).is_dir():
            return self.reply(404, headers={"X-Error-Code": "EntryNotFound"})
        prefix, start = f"{path}/" if path else "", int(query.get("cursor", ["0"])[0])
        entries = [it for it in server.tree(server.root / folder) if it["path"].startswith(prefix)]
        if query["recursive"] != ["true"]:
            entries = [it for it in entries if "/" not in it["path"].removeprefix(prefix)]
        end = start + server.page
        later = f"{server.url}{self.path.split('&cursor')[0]}&cursor={end}"
        link = {"Link": f'<{later}>; rel="next"'} if end < len(entries) else {}
        self.reply(200, json.dumps(entries[start:end]).encode(), link)
