"""What an operator costs, from profiles, with a 90% interval."""

from .calls import OpInvokeInfo, TensorSpec
from .results import Explanation, QueryResult, QuerySource, ShapeMatchInfo, SubKernelShapeInfo
from .source import Source, validate
from .source import open as open
from .stack import DataSourcePerformanceModel, Stack
from .table import Estimates, Table

# Not `open`, which would hide the built-in.
__all__ = [
    "DataSourcePerformanceModel",
    "Estimates",
    "Explanation",
    "OpInvokeInfo",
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
