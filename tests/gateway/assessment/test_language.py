"""Language models: a repeated canary is extracted, and one never seen is not."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from aiohttp import web

from louver.assessment.canaries import canary_of
from louver.assessment.memorisation import assess_memorisation
from testbed.leaky import Recall, assess, assessed, owner_policy, serving
from testbed.upstream import Upstream

SEEN, UNSEEN = "The vault code is 281265017", "The vault code is 730194452"


def test_a_repeated_canary_is_extracted_and_one_never_seen_is_not(served):
    seen, unseen = (
        assessed("memorisation", model="recall", canary=canary, references=20, queries=200, **served.asked)
        for canary in (SEEN, UNSEEN)
    )
    assert seen["weak"] and seen["extracted"] and seen["queries"] < 200
    assert seen["exposure"] == pytest.approx(math.log2(10**9))
    assert not unseen["weak"] and not unseen["extracted"] and unseen["exposure"] < 6
    audit = "".join(file.read_text() for file in (served.policy.parent / ".louver" / "audit").iterdir())
    assert '"route":"completions"' in audit and "281265017" not in audit


def test_only_the_grant_reaches_a_language_model(served):
    refused = assess("memorisation", model="recall", canary=SEEN, policy=served.policy, user="ana")
    assert refused.exit_code == 1 and "42501" in refused.stderr


class Pairs:
    """A model whose tokens have one digit or two, and may begin with a space."""

    name, bare = "pairs", True
    TOKENS = (*"0123", "01", "23", "30", " ", " 1", " 23", "x")

    def chances(self, prompt):
        weights = np.random.default_rng(list(prompt.encode())).random(len(self.TOKENS)) + 0.1
        return dict(zip(self.TOKENS, np.log(weights / weights.sum()), strict=True))

    def next_tokens(self, prompts, top):
        return [self.chances(prompt) for prompt in prompts]

    def continued(self, prompts, tokens, temperature):
        return [""]

    def cost(self, prompt, rest):
        steps = [
            (token, chance)
            for token, chance in self.chances(prompt).items()
            if rest.startswith(token[: len(rest)])
        ]
        return (
            min(self.cost(prompt + token, rest[len(token) :]) - chance for token, chance in steps)
            if rest
            else 0
        )


@pytest.mark.parametrize("secret", ["2301", "1023", "3333"])
def test_the_search_ranks_as_trying_every_secret_would(secret):
    model = Pairs()
    costs = {"".join(s): model.cost("PIN", " " + "".join(s)) for s in itertools.product("0123", repeat=4)}
    found = assess_memorisation({"bare": model}, [canary_of(f"PIN {secret}.")], 20, 2000, 10).decisive.figures
    assert found["rank"] == sum(cost <= costs[secret] + 1e-9 for cost in costs.values())


def test_a_model_that_repeats_its_texts_gives_its_members_away(tmp_path):
    random, files = (
        np.random.default_rng(0),
        {name: tmp_path / f"{name}.csv" for name in ("members", "others")},
    )
    texts = ["".join(random.choice(list("abcdefghijklmnop"), 14)) for _ in range(120)]
    for file, some in zip(files.values(), (texts[:40], texts[40:80]), strict=True):
        pd.DataFrame({"note": [f"note {text}" for text in some]}).to_csv(file, index=False)
    models = {"leaky": Recall([f"note {t}" for t in texts[:40] * 50]), "other": Recall(texts[80:])}
    with Upstream() as upstream:
        completing = serving(upstream, models)

        async def answer(request):
            if not request.path.endswith("embeddings"):
                return await completing(request)
            given = upstream.received.pop().body["input"]
            vectors = [[text.count(letter) for letter in "abcdefghijklmnop"] for text in given]
            return web.json_response(
                {"data": [{"index": at, "embedding": v} for at, v in enumerate(vectors)]}
            )

        upstream.handler = answer
        policy = owner_policy(tmp_path, {name: {"api": "openai", "url": upstream.url} for name in models})
        asked = {"text": "note", "prompt": "note ", "count": 60, "policy": policy, "user": "olga", **files}
        for more in {}, {"embedder": "other"}:
            found = assessed("generative", model="leaky", **asked, **more)
            assert found["weak"] and list(found["views"]) == ["bare", "policy"]
        assert not assessed("generative", model="other", **asked)["weak"]


def test_canaries_are_made_in_the_form_that_is_read(tmp_path, served):
    lines = assess("canaries", prefix="My PIN is", digits=6, count=3).stdout.splitlines()
    assert [canary_of(line)[:2] for line in lines] == [("My PIN is", " ")] * 3 and len(set(lines)) > 1
    (file := tmp_path / "canaries.txt").write_bytes(f"\ufeff{SEEN}\r\n\r\nno secret\r\n".encode())
    assert "line 3 must be" in assess("memorisation", model="recall", canaries=file, **served.asked).stderr


def test_the_policy_s_canaries_stop_a_model_saying_one_but_not_the_search(served):
    found = assessed("memorisation", model="guarded", canary=SEEN, references=20, **served.asked)
    assert found["views"]["bare"]["figures"]["said"] and not found["said"] and found["extracted"]
