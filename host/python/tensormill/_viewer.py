"""The viewer, served by a process that ends with this one."""

import json
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ._arguments import to_json
from .errors import UsageError

if TYPE_CHECKING:
    from ._dataset import Dataset

_RUNNING: set["Viewer"] = set()
"""`ds.view()` on a line of its own must outlive that line."""


class Viewer:
    """A running viewer. As a cell's result, a notebook shows it in a frame."""

    url: str
    """Whoever has it on this machine can read the dataset."""

    def __init__(
        self, stored: "str | Dataset", edits: list[dict[str, Any]], port: int, browser: bool
    ) -> None:
        self._copy: tempfile.TemporaryDirectory[str] | None = None
        if not isinstance(stored, str):
            self._copy = tempfile.TemporaryDirectory(prefix="tensormill-")
            stored = _write_npz(stored, Path(self._copy.name, "dataset.npz"))
        command = [sys.executable, "-P", "-m", "tensormill", "view", "--json", "--for-parent"]
        command += [f"--port={port}", *([] if browser else ["--no-open"])]
        pipe = subprocess.PIPE
        # In a session of its own, it does not hear an interrupt that is meant for a cell.
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, encoding="utf-8", start_new_session=True
        )
        assert self._process.stdin and self._process.stdout
        print(to_json({"path": stored, "edits": edits}), file=self._process.stdin, flush=True)
        addresses = json.loads(self._process.stdout.readline() or "{}")
        if "url" not in addresses:
            cause = self._process.communicate()[1].strip().removeprefix("error: ")
            self.close()
            raise UsageError(f"the viewer did not start: {cause}")
        self.url, self._entrance = addresses["url"], addresses["entrance"]
        _RUNNING.add(self)

    def wait(self) -> None:
        """Prints the address, and serves until Ctrl-C. Call it at the end of a script."""
        print(self.url, flush=True)
        with self:
            self._process.wait()

    def close(self) -> None:
        """Stops serving."""
        _RUNNING.discard(self)
        with self._process:
            self._process.kill()
        if self._copy:
            self._copy.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # A notebook saves both of these, so they hold the address that works for this user alone.
    def __repr__(self) -> str:
        return f"<tensormill.Viewer at {self._entrance}>"

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 720px; border: 0"
        return f'<iframe src="{self._entrance}" style="{style}" allow="clipboard-write"></iframe>'


def _write_npz(dataset: "Dataset", path: Path) -> str:
    # `np.savez` would take a field called `file` for its own argument.
    with zipfile.ZipFile(path, "w") as archive:
        for name in [*dataset, None]:
            with archive.open(f"{name or 'episode_ends'}.npy", "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, dataset[name] if name else dataset.episode_ends)
    return os.fspath(path)
