"""What an operator costs, from profiles, with a 90% interval."""

from ._calls import OpInvokeInfo, TensorSpec
from ._price import Cost, ModelPrice, PricedCall
from ._results import (
    Explanation,
    Measured,
    QueryResult,
    QuerySource,
    ShapeMatchInfo,
    SubKernelShapeInfo,
)
from ._source import Source, validate
from ._source import open as open
from ._stack import DataSourcePerformanceModel, Stack
from ._table import Estimates, Table

# Not `open`, which would hide the built-in.
__all__ = [
    "Cost",
    "DataSourcePerformanceModel",
    "Estimates",
    "Explanation",
    "Measured",
    "ModelPrice",
    "OpInvokeInfo",
    "PricedCall",
    "QueryResult",
    "QuerySource",
    "ShapeMatchInfo",
    "Source",
    "Stack",
    "SubKernelShapeInfo",
    "Table",
    "TensorSpec",
    "validate",
]
