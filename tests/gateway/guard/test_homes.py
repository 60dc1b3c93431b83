"""A client that opens a new connection for each request, and so meets every worker in turn."""

from contextlib import closing

import numpy as np

from louver.guard.models.classifiers import ClassifierWatch
from louver.inference.classifiers.hardening import margins_of
from testbed.classifying import Callers, scoring
from testbed.gateway import Served, write_policy
from testbed.networks import Network
from testbed.streams import ATTACKS, Client
from testbed.upstream import Upstream

POLICY = """
models: {credit: {api: open-inference, url: env:URL}}
roles: {app: {models: [credit]}}
users: {eve: {roles: [app], api_key: key-eve}}
"""
MODEL = Network([(np.random.default_rng(0).normal(size=(6, 2)), np.zeros(2))])


def search_until_alarm(workers):
    """The rows of a boundary search, up to the first alarm of detectors that take turns."""
    random = np.random.default_rng(0)
    stream = ATTACKS["boundary search"](Client(random.normal(size=(500, 6)), random))
    watches, rows = [ClassifierWatch() for _ in range(workers)], [next(stream)]
    while len(rows) < 200:
        scores, watch = MODEL.scores(rows[-1][None]), watches[len(rows) % workers]
        if watch.observe("credit", "eve", rows[-1][None], scores.argmax(1), margins_of(scores), False):
            break
        rows.append(stream.send(scores.argmax()))
    return rows


def test_a_search_over_several_workers_is_flagged_as_soon_as_by_one(tmp_path):
    rows = search_until_alarm(workers=1)
    assert len(search_until_alarm(workers=3)) > 2 * len(rows)

    def flagged_after(rows):
        for row in rows:
            with closing(Callers(gateway)) as door:
                assert door.infer("eve", "credit", row[None])[0] == 200
        return [event["detector"] for event in door.audit() if event["kind"] == "guard"]

    with Upstream() as upstream:
        upstream.handler = scoring(upstream, {"credit": MODEL})
        env = {"URL": upstream.url.removesuffix("/v1")}
        with Served(write_policy(tmp_path, POLICY), "--workers", "3", env=env) as gateway:
            assert flagged_after(rows[:-1]) == []
            assert flagged_after(rows[-1:]) == ["boundary_search"]
