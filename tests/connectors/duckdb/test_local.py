import asyncio

import pytest

from louver_connectors.batches import from_texts
from louver_connectors.duckdb import functions
from louver_connectors.duckdb.local import LocalEngine
from louver_connectors.store import Layout, LocalRows, QueryFailed
from louver_connectors.types import INT8, NUMERIC, TEXT
from testbed.differential import cursor_answer


@pytest.fixture
def answers(tmp_path):
    """Runs queries side by side, each given as its SQL, its tables, its one type and perhaps its `ask`."""
    engine = LocalEngine(tmp_path, connections=2)

    async def gathered(queries):
        cursors = (
            engine.execute(sql, tables, Layout((type,)), 60, *ask) for sql, tables, type, *ask in queries
        )
        return await asyncio.gather(*map(cursor_answer, cursors))

    with asyncio.Runner() as runner:
        yield lambda *queries: runner.run(gathered(queries))
        runner.run(engine.close())


def rows(type, *values):
    return {"t": LocalRows([type], [from_texts([[value]], Layout((type,))) for value in values])}


def test_each_query_sees_only_its_own_rows(answers):
    own = [("select c0 from t", rows(TEXT, str(n)), TEXT) for n in range(8)]
    assert answers(*own) == [[(str(n),)] for n in range(8)]
    assert answers(("select error(c0) from t", rows(TEXT, "x"), TEXT))[0].startswith("22023")
    assert {answer[:5] for answer in answers(*[("select c0 from t", {}, TEXT)] * 4)} == {"42P01"}


def test_a_numeric_of_any_size_keeps_its_text(answers):
    values = ["1" * 60 + ".50", "0." + "0" * 50 + "1", "NaN", None]
    assert answers(("select c0 from t", rows(NUMERIC, *values), NUMERIC)) == [[(value,) for value in values]]


def test_tables_may_have_no_rows_or_no_columns(answers):
    bare = {"t": LocalRows([], [from_texts([[], []], Layout(()))])}
    count = "select count(*) from t, t u"
    assert answers((count, rows(TEXT), INT8), (count, bare, INT8)) == [[("0",)], [("4",)]]


def test_ask_answers_its_own_query_and_no_later_one(answers):
    def refuse(name, args):
        raise QueryFailed("42704", f"no {name} {args}")

    sql = "select louver([getvariable('ask'), 'name', NULL])"
    assert answers((sql, {}, TEXT, lambda name, _: name), (sql, {}, TEXT, refuse)) == [
        [("name",)],
        "42704 no name [None]",
    ]
    assert isinstance(answers((sql, {}, TEXT))[0], str)


def test_python_functions_give_up_where_a_cancel_could_not_reach_them(answers, monkeypatch):
    monkeypatch.setattr(functions, "MAX_SECONDS", 0)
    sql = "select louver(['factorial', (range + 2000)::text]) from range(2000)"
    assert answers((sql, {}, TEXT)) == ["54000 a function takes too long on each row"]
