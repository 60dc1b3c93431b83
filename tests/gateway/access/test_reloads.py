import asyncio
import gc
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import asyncpg
import psycopg
import pytest

from louver.pipeline import Gateway, reloading
from louver.pipeline.reloading.watching import is_open_for_writing, stops_short
from louver.state import State
from louver_policies.loading import load_policy
from louver_policies.reading import Reading
from testbed.gateway import write_policy

MASKED, CLEAR = "sees: {name: redact, city: redact}", "sees: {name: clear, city: clear}"
PERSON = "select name, city from people where id = 2"
COUNTRIES = "select distinct country from people order by 1"
FILTER = '    rows: {shop.people: "country = :country"}\n'


def test_a_reload_reaches_open_connections_and_prepared_statements(live):
    ana = live.connect("ana")

    def seen():
        prepared = "select name, city from people where id = %s"
        answers = {ana.execute(PERSON, prepare=False).fetchone() for _ in range(3)}
        answers |= {ana.execute(prepared, [2], prepare=True).fetchone() for _ in range(3)}
        return answers | {tuple(live.rows(PERSON)[0])}

    assert seen() == {("XXXX", "XXXX")}
    version = live.edit(MASKED, CLEAR)["version"]
    assert seen() == {("Name 2", "City 2")}
    live.use(live.policy)
    assert seen() == {("XXXX", "XXXX")}
    live.edit(MASKED, "sees: {name: hidden}")
    with pytest.raises(psycopg.errors.UndefinedColumn):
        seen()
    assert any(r["kind"] == "policy reloaded" and r["version"] == version for r in live.records())


def test_a_cursor_goes_on_only_while_its_tables_look_the_same(live):
    live.edit(MASKED, CLEAR)
    ana = live.connect("ana")
    ana.execute("declare names cursor with hold for select name from people order by id")
    ana.execute("declare goods cursor with hold for select id from goods order by id")
    assert ana.execute("fetch 1 names").fetchall() == [("Name 2",)]
    live.use(live.policy.replace(MASKED, CLEAR).replace("key-of-cy", "another-key"))
    assert ana.execute("fetch 1 names").fetchall() == [("Name 4",)]
    live.use(live.policy)
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="policy has changed"):
        ana.execute("fetch 1 names")
    assert ana.execute("fetch 1 goods").fetchall() == [(1,)]


def test_a_suspended_portal_gives_no_more_rows_of_the_old_policy(live):
    async def read():
        ana = await asyncpg.connect(live.served.dsn("ana", "key-of-ana", "shop"))
        await ana.execute("begin")
        portal = await ana.cursor("select name from people order by id")
        assert [tuple(row) for row in await portal.fetch(1)] == [("Name 2",)]
        live.use(live.policy)
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            await portal.fetch(1)
        await ana.close()

    live.edit(MASKED, CLEAR)
    asyncio.run(read())


def test_a_hundred_reloads_under_load_drop_nothing_and_mix_nothing(live):
    """Each policy shows one column and one country, so any mixture of the two has an answer of its own."""
    first = live.policy.replace(MASKED, "sees: {name: clear}")
    second = live.policy.replace(MASKED, "sees: {city: clear}").replace("country: DE", "country: FR")
    invalid = [first.replace("reads:", "raeds:"), second.replace("city: city", "town: city"), first[:200]]
    sql, done = "select name, city from people where id in (1, 2)", threading.Event()
    live.use(first)

    def ask(way):
        ana, seen = live.connect("ana"), set()
        while not done.wait(0.015):
            rows = live.rows(sql) if way == "http" else ana.execute(sql, prepare=way).fetchall()
            seen.add(tuple(map(tuple, rows)))
        return seen

    with ThreadPoolExecutor(3) as pool:
        asking = [pool.submit(ask, way) for way in ("http", True, False)]
        try:
            for turn in range(50):
                policy, answer = (first, ["Name 2", "XXXX"]) if turn % 2 else (second, ["XXXX", "City 1"])
                live.use(policy)
                live.use(invalid[turn % 3], "policy not reloaded")
                assert live.rows(sql) == [answer]
        finally:
            done.set()
    for seen in asking:
        assert seen.result() == {(("Name 2", "XXXX"),), (("XXXX", "City 1"),)}


def test_a_policy_that_does_not_fit_its_store_is_reported_and_not_served(live):
    line = live.use(
        live.policy.replace(MASKED, CLEAR).replace("city: city", "town: city"), "policy not reloaded"
    )
    assert "louver.yaml:7" in line["problems"][0]
    assert 'no column "town"' in line["problems"][0]
    assert live.rows(PERSON) == [["XXXX", "XXXX"]]
    assert "louver_policy_stale 1.0" in live.http.get("/metrics").text
    live.use(live.policy.replace("env:SHOP", "absent.duckdb"), "policy not reloaded")
    assert live.rows(PERSON) == [["XXXX", "XXXX"]]
    live.use(live.policy)
    assert "louver_policy_stale 0.0" in live.http.get("/metrics").text


def test_no_reload_gives_back_a_budget_or_a_limit(live):
    def limited(amount):
        more = f"  hasty: {{reads: [shop.goods], limits: {{requests: {amount}/day}}}}\n"
        users = "users:\n  hal: {roles: [hasty], api_key: hal}\n  rex: {roles: [researcher], api_key: rex}\n"
        live.use(live.policy.replace("users:\n", users) + more)

    limited(2)
    assert live.post("select count(*) from people", "rex").json()["privacy"]["queries_left"] == 9
    assert [live.post("select 1", "hal").status_code for _ in range(3)] == [200, 200, 429]
    live.use(live.policy)
    limited(2)
    assert live.post("select 1", "hal").status_code == 429
    assert live.post("select count(*) from people", "rex").json()["privacy"]["queries_left"] == 8


def test_a_store_that_is_down_holds_up_no_removal_and_lets_no_change_of_its_own_pass(tmp_path, monkeypatch):
    (store := tmp_path / "files").mkdir()
    (store / "goods.csv").write_text("id,name\n1,tea\n")
    text = "sources: {files: {url: files, tables: {goods: {person: none, columns: {id: public}}}}}\n"
    text += "roles: {plain: {reads: files.*}}\n"
    path = write_policy(tmp_path, text + "users: {ana: {roles: plain}}")
    monkeypatch.setattr(reloading, "RETRY_SECONDS", 0.05)

    async def until(condition):
        async with asyncio.timeout(60):
            while not condition():  # noqa: ASYNC110
                await asyncio.sleep(0.02)

    async def serve(gateway, reloader):
        running = asyncio.create_task(reloader.run())
        store.rename(tmp_path / "away")
        write_policy(tmp_path, text)
        reloader.ask()
        await until(lambda: not gateway.latest.policy.users)
        second = weakref.ref(gateway.latest.policy)
        write_policy(tmp_path, text.replace("id: public", "id: public, name: public"))
        reloader.ask()
        await until(lambda: b"louver_policy_stale 1" in gateway.metrics.text())
        assert gateway.latest.policy is second()
        (tmp_path / "away").rename(store)
        await until(lambda: gateway.latest.policy is not second())
        third = weakref.ref(gateway.latest.policy)
        reloader.ask()
        # It is freed without the cycle collector, which a large policy is kept from.
        await until(lambda: third() is None)
        running.cancel()
        await gateway.close()

    with State.create(tmp_path / "state") as state:
        gateway = Gateway(load_policy(path, reading := Reading()), state)
        gc.disable()
        try:
            asyncio.run(serve(gateway, reloading.Reloader(gateway, path, reading)))
        finally:
            gc.enable()


def test_every_file_of_the_policy_is_watched(live):
    more = live.path.with_name("more")
    role = "roles: {town: {reads: [shop.*], sees: {city: {generalize: ../towns.csv, level: 1}}}}\n"
    dee = "users: {dee: {roles: [town], api_key: dee}}\n"
    live.outcome(lambda: live.replace(role + dee, more / "new.yaml"), "policy not reloaded")
    towns = live.path.with_name("towns.csv")
    for region in "North", "South":
        live.outcome(lambda: live.replace(f"City 2,{region},*\nCity 3,East,*\n", towns))  # noqa: B023
        assert live.rows("select city from people where id = 2", "dee") == [[region]]
    live.outcome((more / "new.yaml").unlink)
    assert live.post("select 1", "dee").status_code == 401


def test_a_swapped_link_is_a_change(live):
    """As Kubernetes updates a ConfigMap: the file is a link through `..data`, which is replaced."""
    folder = live.path.parent

    def publish(version, text):
        (folder / version).mkdir()
        (folder / version / "louver.yaml").write_text(text)
        (folder / "..next").symlink_to(version)
        (folder / "..next").replace(folder / "..data")

    publish("..1", live.policy.replace(MASKED, CLEAR))
    (folder / "link").symlink_to("..data/louver.yaml")
    live.outcome(lambda: (folder / "link").replace(live.path))
    assert live.rows(PERSON) == [["Name 2", "City 2"]]
    live.outcome(lambda: publish("..2", live.policy))
    assert live.rows(PERSON) == [["XXXX", "XXXX"]]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who has a file open")
def test_a_file_that_is_still_being_written_is_not_served_even_on_sighup(live):
    text = live.policy.replace(MASKED, CLEAR)
    with live.path.open("w") as file:
        assert is_open_for_writing(live.path)
        line = live.outcome(
            lambda: (file.write(text.removesuffix(FILTER)), file.flush(), live.hang_up()),
            "policy not reloaded yet",
        )
        assert "open for writing" in line["cause"]
        assert live.rows(COUNTRIES) == [["DE"]]
        live.outcome(lambda: (file.write(FILTER), file.close()))
    assert (live.rows(COUNTRIES), live.rows(PERSON)) == ([["DE"]], [["Name 2", "City 2"]])


def test_a_file_that_has_lost_its_end_waits_for_sighup(live):
    cut = live.policy.removesuffix(FILTER)
    line = live.outcome(lambda: live.path.write_text(cut), "policy not reloaded yet")
    while "lost its end" not in line["cause"]:
        time.sleep(0.05)
        line = live.events()[-1]
    assert live.rows(COUNTRIES) == [["DE"]]
    live.outcome(live.hang_up)
    assert live.rows(COUNTRIES) == [["DE"], ["FR"]]


def test_a_lost_end_that_only_takes_away_is_served(live):
    dee = live.path.with_name("more") / "dee.yaml"
    users = "users:\n  dee: {roles: [auditor], api_key: dee}\n"
    live.outcome(
        lambda: (live.replace(users + "  eve: {roles: [auditor], api_key: eve}\n", dee), live.hang_up())
    )
    assert live.post("select 1", "eve").status_code == 200
    live.outcome(lambda: dee.write_text(users))
    assert live.post("select 1", "eve").status_code == 401


@pytest.mark.parametrize(
    ("after", "short"),
    [
        ("a: 1\nb: 2\n", True),
        ("a: 1\nb: 2\nc: 3", True),
        ("a: 9\n", True),
        ("", True),
        ("a: 1\nb: 2\nc: 40\n", False),
        ("a: 1\nc: 30\n", False),
        ("a: 1\r\nb: 2\r\nc: 30\r\nd: 4", False),
        ("a: 1\nb: 2\nc: 30", False),
    ],
)
def test_what_stops_short(after, short):
    assert stops_short("a: 1\nb: 2\nc: 30\n\n# the end\n", after) == short
