"""`acts_for`: one login, and everything else is the end user's."""

import psycopg
import pytest

COUNTRIES = "select distinct country from people"


def test_filters_and_the_record_follow_the_end_user(live):
    app = live.connect("app")
    with pytest.raises(psycopg.errors.UndefinedTable):
        app.execute(COUNTRIES)
    for user, country in [("ana", "DE"), ("ben", "FR")] * 2:
        app.execute(f"set louver.user = '{user}'")
        for prepare in False, False, True, True:
            assert app.execute(COUNTRIES, prepare=prepare).fetchall() == [(country,)]
        assert live.rows(COUNTRIES, "key-of-app", Louver_User=user) == [[country]]
        last = [(r["user"], r["login"], r["door"]) for r in live.records()[-2:]]
        assert last == [(user, "app", "sql"), (user, "app", "http")]
    assert app.execute("select session_user, current_setting('louver.user')").fetchall() == [("app", "ben")]


@pytest.mark.parametrize(
    "undo", ["reset louver.user", "reset all", "discard all", "set louver.user = default"]
)
def test_a_pool_gets_its_connection_back_as_nobodys(live, undo):
    app = live.connect("app")
    app.execute("select set_config('louver.user', %s, false)", ["ana"])
    app.execute("set role support")
    assert app.execute(COUNTRIES).fetchall() == [("DE",)]
    app.execute(undo)
    with pytest.raises(psycopg.errors.UndefinedTable):
        app.execute(COUNTRIES)


def test_the_end_user_is_a_setting_of_the_transaction(live):
    app = live.connect("app", options="-c louver.user=ana")
    for statement, ending in ("set local", "commit"), ("set", "rollback"):
        app.execute(f"begin; {statement} louver.user = ben")
        assert app.execute(COUNTRIES).fetchall() == [("FR",)]
        app.execute(ending)
        assert app.execute(COUNTRIES).fetchall() == [("DE",)]


def test_a_connection_that_cannot_go_back_to_its_user_ends(live):
    app = live.connect("app", options="-c louver.user=ana")
    app.execute("begin; set local louver.user = ben")
    live.edit("ana: {", "ana: {until: 2020-01-01, ")
    for statement in "commit", COUNTRIES:
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            app.execute(statement)
    assert app.closed


def test_one_end_user_cannot_fetch_the_rows_of_another(live):
    app = live.connect("app", options="-c louver.user=ana")
    app.execute("declare c cursor with hold for select id from people; fetch 1 c; set louver.user = ben")
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="another user"):
        app.execute("fetch 1 c")


@pytest.mark.parametrize(
    ("login", "user"), [("app", "cy"), ("app", "nobody"), ("app", "ANA"), ("ana", "ben")]
)
def test_only_holders_of_the_listed_roles_are_acted_for(live, login, user):
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="may not act for this user"):
        live.connect(login).execute(f"set louver.user = '{user}'")
    assert live.post(COUNTRIES, f"key-of-{login}", Louver_User=user).status_code == 403


def test_the_end_users_other_roles_stay_out_of_reach(live):
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        live.connect("app").execute("set louver.user = ana; set role auditor")
    assert live.post(COUNTRIES, "key-of-app", Louver_User="ana", Louver_Role="auditor").status_code == 403
    assert live.post(COUNTRIES, "key-of-app", Louver_User="").status_code == 403
    assert (
        live.http.get(
            "/console", headers={"Authorization": "Bearer key-of-app", "Louver-User": "root"}
        ).status_code
        == 403
    )


def test_budgets_and_limits_are_the_end_users(live):
    users = "users:\n  ida: {roles: [researcher], api_key: ida}\n  joe: {roles: [researcher]}\n"
    live.use(
        live.policy.replace("users:\n", users).replace(
            "researcher: {", "researcher: {limits: {requests: 2/day}, "
        )
    )
    count = "select count(*) from people"
    assert live.post(count, "key-of-app", Louver_User="ida").json()["privacy"]["queries_left"] == 9
    assert live.post(count, "ida").json()["privacy"]["queries_left"] == 8
    assert live.post(count, "key-of-app", Louver_User="ida").status_code == 429
    assert live.post(count, "key-of-app", Louver_User="joe").json()["privacy"]["queries_left"] == 9


@pytest.mark.parametrize(
    "edit", [("acts_for: [support, ", "acts_for: ["), ("ana: {", "ana: {until: 2020-01-01, ")]
)
def test_acting_ends_with_the_right_to(live, edit):
    app = live.connect("app", options="-c louver.user=ana")
    live.edit(*edit)
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        app.execute(COUNTRIES)
