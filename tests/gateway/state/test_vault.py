import random
import secrets
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from louver.errors import Refusal
from louver.state import State


def among(count):
    return lambda values: [str(secrets.randbelow(count)) for _ in values]


def stored(state):
    return b"".join(file.read_bytes() for file in state.path.glob("state.db*"))


def test_a_value_keeps_its_token_and_tags_are_apart(state):
    first, empty, again = state.vault.tokens("email", ["zoë", "", "zoë"], among(10**12))
    assert first == again != empty
    assert state.vault.tokens("name", ["zoë"], among(10**12)) != [first]
    with State.open(state.place) as other:
        assert other.vault.find("email", ["zoë", "new"]) == {"zoë": first}
        assert other.vault.reveal("email", [first, empty, "none"]) == {first: "zoë", empty: ""}
        assert other.vault.reveal("name", [first]) == {}


def test_writers_that_race_in_a_crowded_domain_agree(state):
    values = [f"value {number}" for number in range(1200)]

    def tokenize(seed):
        mine = random.Random(seed).sample(values, len(values))
        with State.open(state.place) as own:
            batches = [mine[start : start + 600] for start in (0, 600)]
            tokens = [token for batch in batches for token in own.vault.tokens("id", batch, among(2000))]
        return dict(zip(mine, tokens, strict=True))

    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(tokenize, range(3))
    assert others == [first, first]
    assert len(set(first.values())) == len(values)


def test_a_full_domain_is_refused_and_adds_nothing(state):
    with pytest.raises(Refusal, match="run out of tokens for the tag id"):
        state.vault.tokens("id", ["a", "b", "c"], among(2))
    assert state.vault.find("id", ["a", "b", "c"]) == {}


def test_an_erased_token_is_never_given_again(state):
    [token] = state.vault.tokens("id", ["a"], among(2))
    assert (state.vault.erase("id", [token]), state.vault.erase("id", [token])) == (1, 0)
    assert state.vault.reveal("id", [token]) == {}
    assert state.vault.tokens("id", ["a"], among(2)) != [token]
    with pytest.raises(Refusal, match="run out"):
        state.vault.tokens("id", ["b"], among(2))


@pytest.mark.sqlite
def test_erasing_leaves_nothing_in_the_database_or_its_log(state):
    values = [f"person-{number}@example.org" for number in range(2000)]
    tokens = state.vault.tokens("email", values, among(10**12))
    with closing(sqlite3.connect(state.path / "state.db")) as database:
        traces = {token: rest for token, *rest in database.execute("SELECT token, digest, sealed FROM vault")}
    erased = [trace for token in tokens[::10] for trace in traces[token]]
    before = stored(state)
    assert all(trace in before for trace in erased)
    assert b"@example.org" not in before
    with State.open(state.place) as other:
        other.vault.erase("email", tokens[::10])
    after = stored(state)
    assert not any(trace in after for trace in erased)
    assert len(state.vault.reveal("email", tokens)) == 1800
