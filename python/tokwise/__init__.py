"""Gauge, prune and price requests to language models. What nobody knows is None, never 0.

>>> gauge([{"role": "user", "content": "Hello there"}], model="gpt-4o").label
'9 / 128,000 tokens (0%)'
"""

from tokwise import _native, savings
from tokwise._functions import History, Pruner, Report, count, gauge, prune, usage
from tokwise._native import InputError, StateError, TokenizerError, TokwiseError
from tokwise._results import CacheMiss, Cleared, Count, Gauge, Outcome, Pruned, Share, Usage
from tokwise._transport import Transport, async_http_client, http_client
from tokwise._watcher import Sent, Watcher

__version__ = _native.VERSION
__all__ = [
    "CacheMiss",
    "Cleared",
    "Count",
    "Gauge",
    "History",
    "InputError",
    "Outcome",
    "Pruned",
    "Pruner",
    "Report",
    "Sent",
    "Share",
    "StateError",
    "TokenizerError",
    "TokwiseError",
    "Transport",
    "Usage",
    "Watcher",
    "async_http_client",
    "count",
    "gauge",
    "http_client",
    "prune",
    "savings",
    "usage",
]
