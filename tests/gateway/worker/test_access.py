"""An encrypted job's reply leaves only if its caller may still have it."""

import json
from contextlib import closing

import pytest

from louver import Refusal
from louver.pipeline import Gateway
from louver.pipeline.workers import Workers
from louver_policies.loading import load_policy
from testbed.embedded import Embedded
from testbed.gateway import write_policy


def policy(roles=("analyst",), workers=("cloud",)):
    return json.dumps(
        {
            "version": 1,
            "workers": {"cloud": {"url": "http://127.0.0.1:8500", "api_key": "a-key-that-is-never-sent"}},
            "roles": {"analyst": {"workers": workers}, "other": {}},
            "users": {"ana": {"roles": roles}},
        }
    )


@pytest.mark.parametrize(
    ("later", "kept"), [(policy(), True), (policy(roles=["other"]), False), (policy(workers=[]), False)]
)
def test_a_policy_that_changes_during_a_job_decides_on_its_reply(tmp_path, monkeypatch, later, kept):
    async def body():
        return b""

    async def forward(*_):
        Gateway(load_policy(write_policy(tmp_path, later)), gateway.state, gateway).take_over()
        return b"reply"

    def run(job):
        return embedded.runner.run(gateway.workers.run(caller, None, "cloud", job, "pay", body))

    monkeypatch.setattr(Workers, "_forward", forward)
    with closing(Embedded(tmp_path, policy())) as embedded:
        gateway = embedded.gateway
        caller = gateway.identity.caller("ana", None, None)
        assert run("upload") == b"reply"
        if kept:
            assert run("query") == b"reply"
        else:
            with pytest.raises(Refusal):
                run("query")
