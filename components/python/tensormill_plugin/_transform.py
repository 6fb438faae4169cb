"""The transform role: one step of a recipe."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Literal

from ._elements import DType
from ._tensor import Tensor


class Refusal(Exception):
    """Turns a configuration or an input down. Any other exception counts as a defect."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


@dataclass(frozen=True)
class Field:
    """What a field holds. In a batch, a dense one has the shape `[samples, steps, *shape]`."""

    name: str
    dtype: DType = "float32"
    shape: Sequence[int] = ()
    """The shape of one frame. A ragged field's starts with the longest that a sample may be."""
    steps: int | None = None
    """The frames in one sample. Without it there is one, and no time axis."""
    anchor: int | None = 0
    """Which of those frames is at offset 0, if one is."""
    layout: Literal["dense", "ragged", "text"] = "dense"


class Schema(dict[str, Field]):
    """The dense fields that reach a step, by name. The others are in `texts` and `ragged`."""

    def __init__(self, fields: Iterable[Field] = (), files: Mapping[str, bytes] = {}) -> None:
        self.texts, self.ragged = _Fields("text"), _Fields("ragged")
        for it in fields:
            {"dense": self, "text": self.texts, "ragged": self.ragged}[it.layout][it.name] = it
        self.files = _Files(files)
        """The bytes of each file that the configuration names as `key = { file = "PATH" }`."""

    def __missing__(self, name: str) -> Field:
        raise Refusal(f"no such dense field; choose from {', '.join(self)}", name)


class _Fields(dict[str, Field]):
    def __init__(self, layout: str) -> None:
        self._layout = layout

    def __missing__(self, name: str) -> Field:
        raise Refusal(f"no such {self._layout} field reaches the step", name)


class _Files(dict[str, bytes]):
    def __missing__(self, key: str) -> bytes:
        raise Refusal(f'it needs a file: set {key} = {{ file = "PATH" }}')


@dataclass(frozen=True, kw_only=True)
class Description:
    """What a step does to a batch."""

    reads: Sequence[Field] = ()
    """The fields that it is given."""
    writes: Sequence[Field] = ()
    """The fields that it adds or replaces."""
    updates: Sequence[Field] = ()
    """The fields that it reads, and writes back with the same type and shape."""
    drops: Sequence[Field] = ()
    """The fields that leave the batch after it."""
    fits: Sequence[Field] = ()
    """The fields whose statistics `prepare` gets."""
    quantiles: Sequence[float] = ()
    """The levels that those statistics include."""
    scope: Literal["frame", "sample", "batch"] = "sample"
    """What one result depends on. A frame step gets one field at a time, as `[frames, *shape]`."""
    random: bool = False
    """Whether it uses `Batch.rngs`."""
    invertible: bool = False

    def __post_init__(self) -> None:
        if self.scope not in ("frame", "sample", "batch"):
            raise ValueError(f"the scope is 'frame', 'sample' or 'batch', not {self.scope!r}")
        for fields in self.reads, self.writes, self.updates, self.drops, self.fits:
            if not isinstance(fields, Sequence) or any(not isinstance(it, Field) for it in fields):
                raise TypeError(f"give a list of fields, such as [schema[NAME]], not {fields!r}")


@dataclass(frozen=True)
class Statistics:
    """A field's statistics over the training episodes, in float64, for each column."""

    mean: Tensor
    std: Tensor
    min: Tensor
    max: Tensor
    quantiles: Mapping[float, Tensor] = field(default_factory=dict)


class Batch(dict[str, Tensor]):
    """The dense fields that a step reads, by name. The others are in `texts` and `ragged`."""

    def __init__(
        self,
        tensors: Mapping[str, Tensor] = {},
        *,
        texts: Mapping[str, list[str]] = {},
        ragged: Mapping[str, list[Tensor]] = {},
        seeds: Sequence[int] | None = None,
    ) -> None:
        super().__init__(tensors)
        self.texts, self.ragged = dict(texts), dict(ragged)
        self._rngs = None if seeds is None else [Random(seed) for seed in seeds]

    def rngs(self) -> list[Random]:
        """A generator for each sample. It depends on the seed, epoch, sample and step alone."""
        if self._rngs is None:
            raise RuntimeError("only `forward` has generators, if the description says random=True")
        return self._rngs

    def __setitem__(self, name: str, tensor: Tensor) -> None:
        if not isinstance(tensor, Tensor):
            raise TypeError(
                f"batch[{name!r}] takes a Tensor; lists go into batch.texts or batch.ragged"
            )
        super().__setitem__(name, tensor)

    def __missing__(self, name: str) -> Tensor:
        raise KeyError(f"{name!r} is not among this call's dense fields, which are {list(self)}")


class Transform:
    """A step of a recipe. A subclass is made with the step's configuration as its arguments.

    It must keep no state between calls, since the host spreads them over several instances.
    """

    def describe(self, schema: Schema) -> Description:
        """Checks the configuration against the fields at hand, and says what is done to them."""
        raise NotImplementedError("a transform needs the method `describe`")

    def prepare(self, schema: Schema, statistics: Mapping[str, Statistics]) -> None:
        """Receives the statistics that the description asked for, before any batch."""

    def forward(self, batch: Batch) -> None:
        """Changes, replaces or adds the fields that the description writes."""
        raise NotImplementedError("a transform needs the method `forward`")

    def inverse(self, batch: Batch) -> None:
        """Undoes `forward`. It is called only if the description says `invertible`."""
        raise NotImplementedError("it is described as invertible, but has no `inverse`")
