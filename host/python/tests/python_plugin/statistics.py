"""Statistics that keep every value, which is short and exact."""

import json
import math
import pickle
import statistics

from tensormill_plugin import Tensor
from wit_world.imports.types import Quantile, Summary


def quantile(values, level):
    place, share = divmod(level * (len(values) - 1), 1)
    return values[int(place)] * (1 - share) + values[math.ceil(place + share)] * share


class Accumulator:
    @classmethod
    def create(cls, config, field):
        self = cls()
        self.levels, self.shape, self.cells = (
            json.loads(config).get("quantiles", []),
            field.shape,
            [],
        )
        return self

    def update(self, block, mask):
        values = Tensor.from_bytes(block.data, block.shape, block.dtype.name.lower()).values
        self.cells += [x if mask is None or mask[at] else None for at, x in enumerate(values)]

    def take_partial(self):
        cells, self.cells = self.cells, []
        return pickle.dumps(cells)

    def merge(self, partial):
        self.cells += pickle.loads(partial)

    def end_pass(self):
        width = math.prod(self.shape)
        columns = [self.cells[at::width] for at in range(width)]
        used = [sorted(x for x in it if x is not None and math.isfinite(x)) for it in columns]
        masked = [it.count(None) for it in columns]
        spoilt = [len(a) - len(b) - c for a, b, c in zip(columns, used, masked, strict=True)]
        measures = [
            [float(of(it)) for it in used] for of in (statistics.fmean, statistics.pstdev, min, max)
        ]
        quantiles = [Quantile(level, [quantile(it, level) for it in used]) for level in self.levels]
        return Summary(self.shape, [len(it) for it in used], spoilt, masked, *measures, quantiles)
