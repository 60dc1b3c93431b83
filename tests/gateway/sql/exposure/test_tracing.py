"""Marks change no answer. Here every clear column counts as tagged, so that each generated query has them."""

import pytest

from louver.sql.exposure import uses
from testbed.oracle.comparison import trial


@pytest.mark.parametrize("kind", ["postgres", "duckdb", "sqlite"])
def test_traced_queries_give_what_the_masked_copy_gives(servers, monkeypatch, kind):
    monkeypatch.setattr(uses, "is_public", lambda column: False)
    with trial(servers(kind), servers("postgres")) as shop:
        assert [str(difference) for difference in shop.differences(range(1000, 1060))] == []
