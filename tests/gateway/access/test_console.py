"""The console, in Chromium and over plain HTTP."""

import csv
import io
import re
import shutil
from datetime import UTC, datetime

import pytest
from playwright.sync_api import sync_playwright

from louver.guard.ladder import Ladder
from louver.state import searching
from louver.state.standings import Alert
from testbed.gateway import Served

ODD = "=<img src=x onerror=alert(1)>"
ROOT = {"Authorization": "Bearer key-of-root"}
PAGES = ["", "/try", "/budgets", "/alerts", "/audit"]
DOWNLOADS = ["/matrix.csv", "/budgets.csv", "/alerts.csv", "/audit.csv"]


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("install chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


@pytest.fixture
def page(browser, live):
    """Signed in as an administrator. No page may break its own CSP, or ask another host for anything."""
    with browser.new_context(base_url=live.served.url) as context:
        page, amiss = context.new_page(), []
        page.set_default_timeout(120_000)
        page.on("console", lambda line: "Content Security Policy" in line.text and amiss.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(live.served.url) or amiss.append(sent.url))
        page.goto("/console")
        page.get_by_label("API key").fill("key-of-root")
        press(page, "Sign in")
        yield page
        assert amiss == []


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).first.click()
    assert page.locator("img, script").count() == 0


def table(page, selector="table"):
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.innerText.trim()))"
    return page.locator(f"{selector} tbody tr").evaluate_all(cells)


def download(page, name="Download CSV"):
    with page.expect_download() as started:
        page.get_by_role("link", name=name).click()
    return list(csv.reader(io.StringIO(started.value.path().read_text())))


def test_the_matrix_says_who_sees_what(live, page):
    live.use(live.policy + f'  "{ODD}": {{reads: [shop.people], sees: {{name: hidden}}}}\n')
    page.get_by_label("Source, table or column").fill("PEOPLE.name")
    press(page, "Filter")
    assert page.locator("thead th").nth(2).inner_text().startswith(ODD)
    assert table(page) == [
        ["shop.people"],
        ["name", "name", "hidden", "clear", "redact statistics only", "redact some rows"],
    ]
    assert download(page) == [
        ["source", "table", "column", "tags", f"'{ODD}", "auditor", "researcher", "support"],
        [
            "shop",
            "people",
            "name",
            "name",
            "hidden",
            "clear",
            "redact (statistics only)",
            "redact (some rows)",
        ],
    ]


def test_trying_a_role_shows_its_sql_and_only_the_viewers_own_rows(live, page):
    def attempt(role, sql):
        page.get_by_label("SQL").fill(sql)
        page.get_by_label("As role").select_option(role)
        press(page, "Try it")

    page.goto("/console/try")
    attempt("auditor", f"select name, country, '</textarea>{ODD}' from people where id < 3")
    assert "In the store: SELECT" in page.inner_text("#plan")
    assert "XXXX" not in page.inner_text("#plan")
    assert table(page) == [["XXXX", "FR", f"</textarea>{ODD}"]]
    assert "Name 1" not in page.content()
    seen = [(r["user"], r["role"], r["door"]) for r in live.records()[-2:]]
    assert seen == [("root", "auditor", "console"), ("root", "support", "console")]
    attempt("support", "select name from people")
    assert all(part in page.inner_text("#plan") for part in ("rows: country = :country", "'XXXX'"))
    assert len(table(page)) == 100
    attempt("researcher", "select name from people")
    assert "statistics only" in page.inner_text("[role=alert]")
    charges = len(list(live.state().ledger.charges()))
    attempt("researcher", "select count(*) from people")
    assert len(list(live.state().ledger.charges())) == charges
    press(page, "Spend one query")
    assert (len(list(live.state().ledger.charges())), len(table(page))) == (charges + 1, 1)


@pytest.mark.parametrize(
    "sql", ["analyze select name from people", "(analyze) select name from people", "select 1; table people"]
)
def test_no_text_makes_the_tried_role_read(live, sql):
    text = live.http.post("/console/try", data={"role": "auditor", "sql": sql}, headers=ROOT).text
    assert ("Refused for auditor" in text, "Name 1" in text) == (True, False)


def test_a_plan_does_not_turn_a_token_back(live, tmp_path):
    """DuckDB is given its values inside the SQL, and a token's real value so that an index can serve."""
    (tmp_path / "people.csv").write_text("id,city\n1,Ulm an der Donau\n")
    table = "{person: id, columns: {id: public, city: city}}"
    live.use(
        f"sources: {{files: {{url: '{tmp_path}', tables: {{people: {table}}}}}}}\n"
        "tags: {city: {default: token}}\nroles: {plain: {reads: files.*}}\n"
        "users: {root: {roles: plain, administrator: true, api_key: key-of-root}}"
    )
    [[token]] = live.rows("select city from people", "key-of-root")
    for condition in f"= '{token}'", f"in ('{token}', 'x')":
        asked = {"role": "plain", "sql": f"select id from people where city {condition}"}
        text = live.http.post("/console/try", data=asked, headers=ROOT).text
        assert ("In the store" in text, "1 row." in text, "Donau" in text) == (True, True, False)


def test_budgets_are_drawn_over_time(live, page):
    live.use(live.policy.replace("users:\n", f'users:\n  "{ODD}": {{roles: researcher, api_key: odd}}\n'))
    privacy = [live.post("select count(*) from people", "odd").json()["privacy"] for _ in range(7)][-1]
    page.goto("/console/budgets")
    assert table(page)[0] == [ODD, "", f"{privacy['epsilon_used']:.3f}", "3"]
    points = page.locator("polyline").first.get_attribute("points").split()
    heights = [float(point.partition(",")[2]) for point in points]
    assert heights == sorted(heights, reverse=True)
    assert (heights[0], heights[-1]) == (100, pytest.approx(100 - privacy["epsilon_used"] / 0.03, abs=0.1))
    assert [row[1] for row in download(page, "Download all charges")].count(f"'{ODD}") == 7


def test_a_blocked_user_is_unblocked_by_the_button(live, page):
    Ladder(live.state()).block("user dee", 600, ODD, "an operator")
    live.use(
        live.policy.replace("users:\n", "users:\n  dee: {roles: plain, api_key: dee}\n")
        + "  plain: {reads: shop.*}"
    )
    while live.post("select 1", "dee").status_code == 200:
        pass
    page.goto("/console/alerts")
    assert table(page, "#standings")[0][:2] == ["user dee", "block"]
    assert table(page, "#alerts")[0][-1].endswith(ODD)
    press(page, "Unblock")
    assert table(page, "#alerts")[0][-1] == "unblocked by root"
    assert download(page)[1][1:] == ["user dee", "", "operator", "unblock", "unblocked by root"]
    assert any(live.post("select 1", "dee").status_code == 200 for _ in range(5000))
    assert live.http.post("/console/unblock", data={"subject": "user root"}, headers=ROOT).status_code == 403


def test_each_alert_is_on_one_page_and_all_are_counted(live):
    standings = live.state().standings
    total, now = standings.count_alerts() + 120, datetime.now(UTC).timestamp()
    for n in range(120):
        standings.add_alert(Alert(now - 3600 - n, "user dee", "", "volume", "observe", f"evidence {n}."))
    pages = [live.http.get(f"/console/alerts?page={n}", headers=ROOT).text for n in (1, 2, 3)]
    assert re.findall(r"evidence (\d+)\.", "".join(pages)) == list(map(str, range(120)))
    assert f"51 to 100 of {total}" in pages[1] and "page=3" in pages[1] and "page=4" not in pages[2]


def test_the_audit_log_is_searched(live, page):
    live.use(live.policy.replace("users:\n", f'users:\n  "{ODD}": {{roles: support, api_key: odd}}\n'))
    live.post("select id from goods where id = 12345", "key-of-app", Louver_User=ODD)
    live.post("select id from absent", "odd")
    page.goto("/console/audit")
    page.get_by_label("User or login").fill(ODD)
    page.get_by_label("Words").fill("SUPPORT")
    press(page, "Search")
    assert [(row[2], row[7]) for row in table(page)] == [(ODD, "42P01"), (f"{ODD} by app", "")]
    assert "12345" not in page.inner_text("table")
    page.get_by_label("Errors only").check()
    press(page, "Search")
    assert [(row[2], row[8]) for row in download(page)] == [("user", "error"), (f"'{ODD}", "42P01")]
    page.get_by_label("To", exact=True).fill("2020-01-01")
    press(page, "Search")
    assert "No record matches" in page.inner_text("main")


def test_a_search_merges_chains_newest_first_across_blocks(state, monkeypatch):
    monkeypatch.setattr(searching, "_BLOCK", 64)
    with type(state).open(state.place) as other:
        for number in range(60):
            (state, other)[number % 2].audit.write({"n": number, "text": 'a "É' * number * (number % 3)})
    found = searching.search(state.path / "audit", ['A "É'], datetime(2000, 1, 1, tzinfo=UTC))
    assert [event["n"] for _, event in found] == [number for number in range(59, 0, -1) if number % 3]


def test_only_administrators_get_in(live):
    for path in PAGES + DOWNLOADS:
        for headers, status in ({}, 401), ({"Authorization": "Bearer key-of-ana"}, 403), (ROOT, 200):
            response = live.http.get(f"/console{path}", headers=headers)
            assert response.status_code == status
            assert response.headers["Content-Security-Policy"].startswith("default-src 'none'")
            assert status == 200 or "people" not in response.text
    for secret, status in ("key-of-ana", 403), ("wrong", 401):
        response = live.http.post("/console/sign-in", data={"secret": secret})
        assert (response.status_code, response.cookies, secret in response.text) == (status, {}, False)


def sign_in(live, secret="key-of-root"):
    cookie = live.http.post("/console/sign-in", data={"secret": secret}).headers["Set-Cookie"]
    live.http.cookies.clear()
    assert all(flag in cookie for flag in ("HttpOnly", "SameSite=Strict", "Path=/console"))
    headers = {"Cookie": cookie.partition(";")[0]}
    return headers, re.search(r'name="token" value="(\w+)"', live.http.get("/console", headers=headers).text)[
        1
    ]


def test_a_form_needs_its_own_sessions_token_and_origin(live):
    (cookie, token), (_, other) = sign_in(live), sign_in(live)

    def status(token, **headers):
        return live.http.post(
            "/console/sign-out", data={"token": token}, headers=cookie | headers
        ).status_code

    elsewhere = {"Origin": "https://elsewhere.test"}
    assert {status(""), status("é"), status(other), status(token, **elsewhere)} == {403}
    assert status(token, **{"Sec-Fetch-Site": "same-site"}) == 403
    assert (
        live.http.post("/console/sign-in", data={"secret": "key-of-root"}, headers=elsewhere).status_code
        == 403
    )
    assert [status(token), status(token)] == [303, 401]


def test_a_session_holds_in_every_process_and_ends_with_its_right(live, tmp_path):
    record, key = live.state().api_keys.issue("root")
    (by_key, _), (by_policy, _) = sign_in(live, key), sign_in(live)
    (tmp_path / "louver.yaml").write_text("users: {root: {administrator: true}}")
    (tmp_path / ".louver").symlink_to(live.served.state)
    with Served(tmp_path / "louver.yaml") as other:
        assert {
            live.http.get(f"{other.url}/console{path}", headers=by_key).status_code for path in PAGES
        } == {200}
    live.state().api_keys.revoke(record.id)
    assert [live.http.get("/console", headers=one).status_code for one in (by_key, by_policy)] == [401, 200]
    live.edit("administrator: true, ", "")
    assert live.http.get("/console", headers=by_policy).status_code == 403
