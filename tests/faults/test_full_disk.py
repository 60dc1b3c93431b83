"""A disk that is really full, where a write may still fit in a file's last block, or be cut off half-way."""

import json
from collections import Counter

from testbed.faults import COUNT, ONE_ROW, ask, fetch, key_of, shop_policy, small_disk, until
from testbed.gateway import Served

QUERIES = 1000


def test_only_what_is_charged_and_recorded_leaves_and_all_is_served_once_there_is_room(shop, tmp_path):
    answers = Counter()

    def statuses():
        asked = {"clerk": ONE_ROW, "researcher": COUNT}
        found = {role: ask(gateway, sql, role=role)[0] for role, sql in asked.items()}
        answers.update(role for role, status in found.items() if status == 200)
        assert set(found.values()) <= {200, 503}
        return set(found.values())

    env = {"SHOP": shop, "LOUVER_STATE": str(tmp_path / "disk" / "state")}
    with small_disk(tmp_path / "disk") as fill, Served(shop_policy(tmp_path, QUERIES), env=env) as gateway:
        assert statuses() == {200}
        filler = fill()
        until(lambda: statuses() == {503})
        assert fetch(gateway, "/readyz")[0] == 503
        assert gateway.run("keys", "rotate").returncode == 1
        filler.unlink()
        until(lambda: statuses() == {200})

        [budget] = json.loads(fetch(gateway, "/v1/budget", key=key_of("ana"))[1])["budgets"]
        assert answers["researcher"] <= QUERIES - budget["queries_left"]
        records = map(json.loads, gateway.run("audit", "show").stdout.splitlines())
        assert answers <= Counter(record.get("role") for record in records if "error" not in record)
        assert gateway.run("keys", "rotate").returncode == 0
        assert "intact" in gateway.run("audit", "verify").stdout
        assert "Traceback" not in gateway.log()
