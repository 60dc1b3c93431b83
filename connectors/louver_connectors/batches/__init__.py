"""The two forms that rows travel in, each a `Batch`: Arrow columns, and PostgreSQL's own bytes."""

from louver_connectors.batches.arrow import ArrowBatch
from louver_connectors.batches.relayed import RelayedBatch, from_texts, relayed_if_few

__all__ = ["ArrowBatch", "RelayedBatch", "from_texts", "relayed_if_few"]
