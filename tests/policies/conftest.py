import pytest

from louver_policies.problems import PolicyError


@pytest.fixture
def problems_of(policy_of, tmp_path):
    """A function from YAML that must not load to its problems, as `file:line: message`."""

    def problems(text):
        with pytest.raises(PolicyError) as raised:
            policy_of(text)
        return str(raised.value).replace(f"{tmp_path}/", "").splitlines()

    return problems
