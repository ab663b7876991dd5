"""Kimi Delta Attention for speculative decoding: a pool of states, and four ways to keep it."""

from ._config import Config
from ._pool import PADDING_SLOT, Pool, Round
from .reference import recurrence

__all__ = ["PADDING_SLOT", "Config", "Pool", "Round", "recurrence"]
