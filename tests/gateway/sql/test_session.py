"""What a session records and counts."""

import pytest

from louver.errors import Fault, Refusal


def records(shop):
    return [record.event for record in shop.embedded.gateway.state.history.records()]


def test_an_answer_is_recorded_without_its_constants(shop):
    shop.ana.rows("select id from people where city = 'Bonn' and id = 2 -- for Greta")
    assert records(shop)[-1] == {
        "kind": "query", "user": "ana", "role": "support", "source": "shop", "door": "cli", "rows": 1,
        "sql": "select id from people where city = ? and id = ?",
    }  # fmt: skip


def test_a_refusal_is_recorded_without_what_may_be_a_value(shop):
    shop.ana.outcome('select id from people where email = "greta@example.org" or ssn = upper(Greta)')
    assert records(shop)[-1]["error"] == "42703"
    assert records(shop)[-1]["sql"] == "select id from people where email = ? or ssn = upper(?)"


def test_a_long_answer_s_last_record_has_all_its_rows(shop):
    assert len(shop.di.rows("select repeat('x', 500) from orders")) == 6000
    first, last = records(shop)[-2:]
    assert first["rows"] < last["rows"] == 6000
    assert last["continued"]


def test_no_row_leaves_if_it_cannot_be_recorded(shop, monkeypatch):
    def fail(event):
        raise Fault("58030", "the audit log cannot be written")

    monkeypatch.setattr(shop.embedded.gateway.state.audit, "write", fail)
    assert shop.ana.outcome("select id from people")[1:3] == ((), "58030")


def test_a_bug_is_recorded_and_its_text_is_not_shown(shop, monkeypatch):
    monkeypatch.setattr("louver.sql.templates.parse", lambda *_: int("4111 1111"))
    outcome = shop.ana.outcome("select 'not seen before'")
    assert outcome.sqlstate == records(shop)[-1]["error"] == "XX000"
    assert "4111" not in outcome.message


def test_a_prepared_statement_follows_a_change_of_role(shop):
    asker = shop.embedded.session("di")
    session, run = asker.session, asker.runner.run
    prepared = run(session.prepare("select id from orders where id = $1"))
    session.set_role("odd")
    with pytest.raises(Refusal, match='relation "orders" does not exist'):
        run(session.run(prepared, ["1"]))
    with pytest.raises(Refusal):
        session.set_role("support")


def test_metrics_count_outcomes_and_name_no_user(shop):
    shop.ana.rows("select 1")
    shop.ana.outcome("select ssn from people")
    text = shop.embedded.gateway.metrics.text().decode()
    assert 'louver_queries_total{door="cli",outcome="refused",source="shop"} 0' not in text
    assert 'louver_source_up{source="shop"} 1.0' in text
    assert '"ana"' not in text
