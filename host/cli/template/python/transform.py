"""A step of a recipe. The sandbox has Python's standard library, but no NumPy."""

from dataclasses import dataclass

from tensormill_plugin import Batch, Description, Schema, Transform


@dataclass
class Scale(Transform):
    """The attributes are the step's `config` in a recipe."""

    field: str = "action"
    factor: float = 2.0

    def describe(self, schema: Schema) -> Description:
        return Description(updates=[schema[self.field]], invertible=True)

    def forward(self, batch: Batch) -> None:
        batch[self.field] *= self.factor

    def inverse(self, batch: Batch) -> None:
        batch[self.field] /= self.factor
