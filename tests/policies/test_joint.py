import pytest

from louver.joint.credentials import make_certificate
from louver_policies.problems import PolicyError

POLICY = """
version: 1
sources:
  stays:
    url: data
    joint:
      party: north
      key: north.key
      parties:
        west: {address: "[::1]:8500", certificate: west.pem, user: guest}
        north: {address: north.example.org:8500, certificate: north.pem}
        south: {address: 10.0.0.7:8501, certificate: south.pem, user: guest}
roles: {nobody: {}}
users: {guest: {roles: [nobody]}}
"""


@pytest.fixture(autouse=True)
def certificates(tmp_path):
    for name in "north", "south", "west":
        key, certificate = make_certificate(name, 1)
        (tmp_path / f"{name}.key").write_bytes(key)
        (tmp_path / f"{name}.pem").write_bytes(
            b"\xef\xbb\xbfsubject=...\r\n" + certificate.replace(b"\n", b"\r\n")
        )


def test_the_defaults_are_the_cautious_ones(policy_of):
    joint = policy_of(POLICY).sources["stays"].joint
    assert [party.address for party in joint.parties.values()] == [
        ("north.example.org", 8500),
        ("10.0.0.7", 8501),
        ("::1", 8500),
    ]
    assert (joint.listen, joint.overlap, joint.jobs, joint.sums) == (
        ("north.example.org", 8500),
        3,
        {"statistics", "train"},
        {},
    )


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("        west:", "#", "has 3 to 32 parties"),
        ("party: north", "party: nort", 'did you mean "north"'),
        ("west.pem", "south.pem", "west and south have the same certificate"),
        ("west.pem", "west.key", "west.key holds no PEM certificate"),
        ("west.pem", "east.pem", "east.pem cannot be read"),
        ("west.pem, user: guest", "west.pem", 'missing key "user"'),
        ("north.pem}", "north.pem, user: guest}", "north is this gateway"),
        ("10.0.0.7:8501", "10.0.0.7", "an address is HOST:PORT"),
        ("key: north.key", "key: north.key\n      people: apart", "expected one of: separate, shared"),
    ],
)
def test_a_mistake_is_named(policy_of, old, new, told):
    with pytest.raises(PolicyError, match=told):
        policy_of(POLICY.replace(old, new))
