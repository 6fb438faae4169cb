"""The timing for `tensormill perf measure`, which sends calls as JSON and reads the last line."""

import json
import signal
import sys
from collections.abc import Iterator
from typing import Any

from ..errors import Error
from ._calls import OpInvokeInfo, from_json
from ._source import Source


def _with_progress(calls: list[OpInvokeInfo]) -> Iterator[OpInvokeInfo]:
    for done, call in enumerate(calls):
        if sys.stderr.isatty():
            print(f"Measuring {done + 1} of {len(calls)}", end="\r", file=sys.stderr, flush=True)
        yield call


def report(path: str, device: str | None = None) -> dict[str, Any]:
    calls = list(map(from_json, json.load(sys.stdin)))
    try:
        outcomes = Source(path, writable=True).measure(_with_progress(calls), device=device)
    except (Error, ImportError) as error:
        return {"Err": str(error)}
    results = [{"latency_us": it.latency_us, "reason": it.reason} for it in outcomes]
    return {"Ok": {"device": outcomes[0].device if outcomes else "this machine", "calls": results}}


if __name__ == "__main__":
    # Each measurement is on the disk as soon as it is taken.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    print(json.dumps(report(*sys.argv[1:])))
