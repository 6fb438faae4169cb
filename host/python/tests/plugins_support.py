"""Plugins that misbehave, and datasets with tasks."""

import json
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
CLIP = ROOT / "components/built/clip.wasm"
PACKED = ROOT / "tests/plugins/built/misbehaving-packed.wasm"


def _number(value):
    """As LEB128."""
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + _number(value // 128)


def _section(kind, body):
    return bytes([kind]) + _number(len(body)) + body


def compile_bomb(size=20_000):
    """`clip`, beside a function whose every local lives through every one of its nested loops."""
    uses = b"".join(b"\x20" + _number(local) + b"\x1a" for local in range(size))
    body = b"\x01" + _number(size) + b"\x7f" + b"\x03\x40" * size + uses
    body += b"\x20\x00\x0d\x00\x0b" * size + b"\x0b"
    module = b"\0asm\x01\0\0\0" + _section(1, b"\x01\x60\0\0") + _section(3, b"\x01\0")
    module += _section(10, b"\x01" + _number(len(body)) + body)
    return CLIP.read_bytes() + _section(1, module)


def with_tasks(root, tasks):
    """A LeRobot dataset with an episode for each task."""
    # Here, since the tests in Rust use this module without the package.
    from robots_support import episodes, write_lerobot

    listing = write_lerobot(root, episodes(len(tasks))) / "meta/episodes.jsonl"
    lines = zip(map(json.loads, listing.read_text().splitlines()), tasks, strict=True)
    listing.write_text("".join(json.dumps(it | {"tasks": [task]}) + "\n" for it, task in lines))
    return root
