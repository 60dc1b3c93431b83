import pytest
from scramp import ScramMechanism

from louver.errors import Refusal
from louver.state import State
from louver.state.api_keys import SCRAM_ITERATIONS, Verifier


def test_a_user_has_several_keys_until_one_is_revoked(state):
    (first, first_key), (second, second_key) = state.api_keys.issue("ana"), state.api_keys.issue("ana")
    assert (state.api_keys.find(first_key), state.api_keys.find(second_key)) == (first, second)
    with State.open(state.place) as other:
        other.api_keys.revoke(first.id)
    assert (state.api_keys.find(first_key), state.api_keys.find(second_key)) == (None, second)
    assert state.api_keys.verifiers("ana") == [(second, state.api_keys.verifier("ana", second_key))]
    assert {key.id: bool(key.revoked) for key in state.api_keys.issued()} == {
        first.id: True,
        second.id: False,
    }


def test_verifiers_are_those_of_scram(state):
    record, key = state.api_keys.issue("ana")
    salt = state.api_keys.salt("ana")
    _, stored, server, _ = ScramMechanism().make_auth_info(key, iteration_count=SCRAM_ITERATIONS, salt=salt)
    assert state.api_keys.verifiers("ana") == [(record, Verifier(stored, server))]
    assert salt != state.api_keys.salt("ben")


@pytest.mark.sqlite
def test_no_key_is_stored(state):
    record, key = state.api_keys.issue("ana")
    stored = b"".join(file.read_bytes() for file in state.path.glob("state.db*"))
    assert record.id.encode() in stored
    assert key.removeprefix(record.id).encode() not in stored


@pytest.mark.parametrize("key", ["", "lvr1_", "\udcff", "a\0b"])
def test_other_text_is_nobodys_key(state, key):
    state.api_keys.issue("ana")
    assert state.api_keys.find(key) is None


def test_revoking_by_a_whole_key_does_not_echo_it(state):
    _, key = state.api_keys.issue("ana")
    with pytest.raises(Refusal, match="no API key has this id") as error:
        state.api_keys.revoke(key)
    assert key not in error.value.message
