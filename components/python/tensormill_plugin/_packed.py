"""A `Transform` behind the interface `packed-transform`. It runs only in the sandbox."""

import dataclasses
import inspect
import json
import math
from collections.abc import Callable, Sequence
from importlib import import_module
from itertools import accumulate, pairwise
from types import ModuleType, SimpleNamespace
from typing import Any, Self

from ._tensor import Tensor
from ._transform import Batch, Description, Field, Refusal, Schema, Statistics, Transform

# componentize-py generates these as it builds the plugin.
types: Any = import_module("wit_world.imports.types")
packed: Any = import_module("wit_world.exports.packed_transform")

LAYOUTS = {
    "dense": types.Layout_Dense(),
    "ragged": types.Layout_Ragged(0),
    "text": types.Layout_Bytes(),
}
SCALARS = {int: int, float: int | float, str: str, bool: bool}


def implementation(module: ModuleType) -> SimpleNamespace:
    """The interface's items for the one transform that a module defines."""
    classes = [it for it in vars(module).values() if inspect.isclass(it)]
    own = {it for it in classes if issubclass(it, Transform) and not it.__subclasses__()}
    if len(own) != 1:
        raise TypeError(f"{module.__name__} must have one subclass of Transform, not {len(own)}")
    Transformer.kind = own.pop()
    return SimpleNamespace(describe=describe, Transformer=Transformer)


def describe(config: str, fields: list[Any], files: list[Any]) -> Any:
    it = _configured(config).describe(_schema(fields, files))
    request = json.dumps({"quantiles": list(it.quantiles)})
    return types.Description(
        scope=types.Scope[it.scope.upper()],
        random=bool(it.random),
        invertible=bool(it.invertible),
        reads=[field.name for field in _reads(it)],
        writes=[_lowered(field) for field in _writes(it)],
        drops=[field.name for field in it.drops],
        statistics=[types.Request(field.name, request) for field in it.fits],
    )


class Transformer:
    kind: type[Transform]

    def __init__(self, transform: Transform, schema: Schema, statistics: list[Any]) -> None:
        self.transform, it = transform, transform.describe(schema)
        fitted = zip(it.fits, statistics, strict=True)
        transform.prepare(schema, {field.name: _statistics(own) for field, own in fitted})
        given = {**schema, **schema.texts, **schema.ragged}
        self.reads, self.writes = [given[field.name] for field in _reads(it)], _writes(it)
        replaced = {field.name for field in (*self.writes, *it.drops)}
        self.restored = [field for field in self.reads if field.name in replaced]
        self.kept = [field for field in self.reads if field.name not in replaced]
        self.after = self.writes + self.kept

    @classmethod
    def create(cls, config: str, fields: list[Any], files: list[Any], fitted: list[Any]) -> Self:
        return cls(_configured(config), _schema(fields, files), fitted)

    def forward(self, rows: int, only: int | None, given: list[Any], keys: Any) -> list[Any]:
        reads, writes = self._in_call(self.reads, only), self._in_call(self.writes, only)
        batch = _unpacked(reads, rows, given, Batch(seeds=keys))
        self._run(self.transform.forward, rows, batch)
        return [_packed(field, rows, batch) for field in writes]

    def inverse(self, rows: int, only: int | None, given: list[Any]) -> list[Any]:
        batch = _unpacked(self._in_call(self.after, only), rows, given, Batch())
        self._run(self.transform.inverse, rows, batch)
        return [_packed(field, rows, batch) for field in self._in_call(self.restored, only)]

    def _in_call(self, fields: list[Field], only: int | None) -> list[Field]:
        if only is None:
            return fields
        name = self.reads[only].name
        return [dataclasses.replace(it, steps=None) for it in fields if it.name == name]

    def _run(self, method: Callable[[Batch], object], rows: int, batch: Batch) -> None:
        """Refuses each change that would not leave the sandbox."""
        kept = [it for it in self.kept if it.name in _holding(it.layout, batch)]
        before = [_packed(it, rows, batch) for it in kept]
        if (result := method(batch)) is not None and result is not batch:
            raise TypeError("a transform changes its batch in place, and returns nothing")
        declared = {(field.name, field.layout) for field in self.reads + self.writes}
        for layout in LAYOUTS:
            for name in _holding(layout, batch):
                if (name, layout) not in declared:
                    raise Refusal(f"`describe` does not write it as a {layout} field", name)
        for it, cells in zip(kept, before, strict=True):
            if it.name in _holding(it.layout, batch) and _packed(it, rows, batch) != cells:
                raise Refusal("it was changed, but `describe` only reads it", it.name)


def _holding(layout: str, batch: Batch) -> Any:
    return {"dense": batch, "text": batch.texts, "ragged": batch.ragged}[layout]


def _configured(config: str) -> Transform:
    options, signature = json.loads(config), inspect.signature(Transformer.kind)
    try:
        signature.bind(**options)
    except TypeError as error:
        raise Refusal(f"bad configuration: {error}") from None
    for key, value in options.items():
        wanted = getattr(signature.parameters.get(key), "annotation", None)
        for kind, accepted in SCALARS.items():
            if wanted in (kind, kind.__name__) and not isinstance(value, accepted):
                raise Refusal(f"bad configuration: `{key}` is {value!r}, and not a {kind.__name__}")
    return Transformer.kind(**options)


def _reads(it: Description) -> list[Field]:
    return [*it.reads, *it.updates]


def _writes(it: Description) -> list[Field]:
    return [*it.writes, *it.updates]


def _schema(fields: list[Any], files: list[Any]) -> Schema:
    def lifted(it: Any) -> Field:
        layout: Any = next(name for name, own in LAYOUTS.items() if own == it.layout)
        return Field(it.name, it.dtype.name.lower(), tuple(it.shape), it.steps, it.anchor, layout)

    return Schema(map(lifted, fields), {file.key: file.contents for file in files})


def _lowered(it: Field) -> Any:
    dtype = types.Dtype["UINT8" if it.layout == "text" else it.dtype.upper()]
    return types.Field(it.name, dtype, LAYOUTS[it.layout], list(it.shape), it.steps, it.anchor)


def _statistics(it: Any) -> Statistics:
    def tensor(values: Sequence[float]) -> Tensor:
        return Tensor(values, it.shape, "float64")

    quantiles = {quantile.level: tensor(quantile.values) for quantile in it.quantiles}
    return Statistics(tensor(it.mean), tensor(it.std), tensor(it.min), tensor(it.max), quantiles)


def _batch_shape(field: Field, rows: int) -> tuple[int, ...]:
    return (rows, *([] if field.steps is None else [field.steps]), *field.shape)


def _unpacked(fields: list[Field], rows: int, given: list[Any], batch: Batch) -> Batch:
    for field, cells in zip(fields, given, strict=True):
        name, data, dtype = field.name, cells.data, field.dtype
        if field.layout == "dense":
            batch[name] = Tensor.from_bytes(data, _batch_shape(field, rows), dtype)
            continue
        spans = list(pairwise(accumulate(cells.lengths, initial=0)))
        if field.layout == "text":
            batch.texts[name] = [data[start:stop].decode() for start, stop in spans]
            continue
        rest, size = field.shape[1:], len(data) // max(sum(cells.lengths), 1)
        batch.ragged[name] = [
            Tensor.from_bytes(data[start * size : stop * size], (stop - start, *rest), dtype)
            for start, stop in spans
        ]
    return batch


def _packed(field: Field, rows: int, batch: Batch) -> Any:
    """The host sees only bytes, so it could not tell a wrong type or shape of the right size."""
    fields = _holding(field.layout, batch)
    if field.name not in fields:
        raise Refusal(
            f"it is declared, but not among the batch's {field.layout} fields", field.name
        )
    value = fields[field.name]
    if field.layout == "dense":
        return packed.Cells(_bytes(field, value, _batch_shape(field, rows)), None)
    if isinstance(value, str) or len(value) != rows:
        raise Refusal(f"it must be a list with an item for each of {rows} samples", field.name)
    if field.layout == "text":
        texts = [str.encode(text) for text in value]
        return packed.Cells(b"".join(texts), [len(text) for text in texts])
    data = [_bytes(field, row, (len(row), *field.shape[1:])) for row in value if len(row)]
    return packed.Cells(b"".join(data), [len(row) for row in value])


def _bytes(field: Field, tensor: object, shape: tuple[int, ...]) -> bytes:
    if not isinstance(tensor, Tensor):
        raise Refusal(f"it became a {type(tensor).__name__}; make it a Tensor", field.name)
    if (tensor.dtype, tensor.shape, len(tensor.values)) != (field.dtype, shape, math.prod(shape)):
        found, declared = f"{tensor.dtype} {list(tensor.shape)}", f"{field.dtype} {list(shape)}"
        raise Refusal(f"it became {found}, and was declared as {declared}", field.name)
    return tensor.to_bytes()
