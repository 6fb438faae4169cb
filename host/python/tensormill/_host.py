"""The settings that components run under."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from . import _native
from ._arguments import PathLike, instance, whole_number
from ._native import Plugin


@dataclass(frozen=True, kw_only=True)
class Host:
    """Plugins, limits and threads. Of these, only the plugins can change a result."""

    threads: int | None = None
    """How many may read and prefetch: by default the cores, up to 8. With 1, none is started."""
    prefetch_bytes: int | None = None
    """How much those threads may have ready before they wait."""
    memory_bytes: int | None = None
    """For a loader's fields and waiting batches: by default a third of all. Larger fields stream."""
    frame_cache: PathLike | None = None
    """A folder that keeps decoded frames for later epochs, other ranks and later runs."""
    frame_cache_bytes: int | None = None
    """The most that it may hold: by default 100 GB."""
    strict: bool = False
    """Whether to raise a `DataError` in place of each `DataWarning`."""
    limits: Mapping[str, float | str] = field(default_factory=dict)
    """Changes to the limits on plugins, such as `{"time": "30s", "memory": "4GB"}`."""
    plugins: Sequence[Plugin] = ()
    """Plugins that recipes may use by their names."""
    components: Mapping[str, Plugin] = field(default_factory=dict)
    """Replacements for built-ins, such as `{"sampler": plugin}`."""

    def __post_init__(self) -> None:
        instance("limits", self.limits, Mapping, 'a mapping such as {"time": "30s"}')
        instance("components", self.components, Mapping, 'a mapping such as {"sampler": plugin}')
        for plugin in (*self.plugins, *self.components.values()):
            instance("a plugin", plugin, Plugin, "a tensormill.Plugin")
        if self.frame_cache is not None:
            instance("frame_cache", self.frame_cache, str | os.PathLike, "a folder's path")
            # Absolute, so that a worker that starts elsewhere finds the same.
            folder = os.path.abspath(os.path.expanduser(self.frame_cache))
            object.__setattr__(self, "frame_cache", folder)
        native_host(self)

    def _adapted(self, native: _native.Host) -> _native.Host:
        return native


def native_host(host: Host | None, more_plugins: Iterable[Plugin] = ()) -> _native.Host:
    host = Host() if host is None else host
    instance("host", host, Host, "a tensormill.Host")

    def size(name: str, value: int | None) -> int | None:
        return None if value is None else whole_number(name, value)

    native = _native.Host(
        None if host.threads is None else whole_number("threads", host.threads, least=1),
        (size("prefetch_bytes", host.prefetch_bytes), size("memory_bytes", host.memory_bytes)),
        (host.frame_cache, size("frame_cache_bytes", host.frame_cache_bytes)),
        bool(host.strict),
        {name: str(value) for name, value in host.limits.items()},
        [*host.plugins, *more_plugins],
        dict(host.components),
    )
    return host._adapted(native)
