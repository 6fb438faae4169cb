"""Write Tensormill plugins in Python. `tensormill plugin new` copies this package into a plugin.

It needs nothing but the standard library, so the same code runs in the sandbox and under pytest.
"""

from ._elements import DType
from ._tensor import Tensor
from ._transform import Batch, Description, Field, Refusal, Schema, Statistics, Transform

__all__ = [
    "Batch",
    "DType",
    "Description",
    "Field",
    "Refusal",
    "Schema",
    "Statistics",
    "Tensor",
    "Transform",
]
