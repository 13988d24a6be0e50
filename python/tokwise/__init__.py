"""Gauge, prune and price requests to language models. What nobody knows is None, never 0.

>>> gauge([{"role": "user", "content": "Hello there"}], model="gpt-4o").label
'9 / 128,000 tokens (0%)'
"""

from tokwise import _native, savings
from tokwise._arguments import ArgumentError
from tokwise._catalogue import Catalogue, Model, Prices, Rates, catalogue, find_model
from tokwise._edits import Pruner, fit, plan, prune
from tokwise._gauge import History, gauge, try_gauge
from tokwise._native import (
    PLACEHOLDER,
    BudgetError,
    DoesNotFitError,
    InputError,
    StateError,
    TokenizerError,
    TokwiseError,
)
from tokwise._results import (
    CacheMiss,
    Cleared,
    Count,
    Fitted,
    Gauge,
    Outcome,
    Plan,
    Price,
    Pruned,
    Share,
    Unavailable,
    Usage,
)
from tokwise._text import count, cut, split
from tokwise._transport import Transport, async_http_client, http_client
from tokwise._usage import Report, usage
from tokwise._watcher import Sent, Watcher

__version__ = _native.VERSION
__all__ = [
    "PLACEHOLDER",
    "ArgumentError",
    "BudgetError",
    "CacheMiss",
    "Catalogue",
    "Cleared",
    "Count",
    "DoesNotFitError",
    "Fitted",
    "Gauge",
    "History",
    "InputError",
    "Model",
    "Outcome",
    "Plan",
    "Price",
    "Prices",
    "Pruned",
    "Pruner",
    "Rates",
    "Report",
    "Sent",
    "Share",
    "StateError",
    "TokenizerError",
    "TokwiseError",
    "Transport",
    "Unavailable",
    "Usage",
    "Watcher",
    "async_http_client",
    "catalogue",
    "count",
    "cut",
    "find_model",
    "fit",
    "gauge",
    "http_client",
    "plan",
    "prune",
    "savings",
    "split",
    "try_gauge",
    "usage",
]
