import pytest

from louver.errors import Fault
from louver.masks.keyed import KeyedMask
from louver.masks.keyring import Keyring
from louver_connectors.types import SqlType
from louver_policies.masks import CLEAR, EMAIL, REDACT, SCRUB, TOKEN
from louver_policies.problems import PolicyError
from louver_policies.ranking import within
from testbed.stores import Table

COLUMNS = {"id": "integer", "note": "text", "brief": "varchar(12)"}
NOTES = [
    (1, "Greta Lindqvist rang from +44 20 7946 0958 about a refund", "ab@c.de okay"),
    (2, "😀 card 4111 1111 1111 1111", "Mr Ng"),
    (3, "nothing personal", ""),
    (4, None, None),
    *((id, f"write to user{id}@example.org", "fine") for id in range(5, 205)),
]
POLICY = """
version: 1
sources:
  desk:
    url: {url}
    tables:
      notes: {{person: none, columns: {{id: {id}, note: prose, brief: prose}}}}
tags: {{prose: {{default: scrub}}}}
roles:
  agent: {{reads: [desk.*]}}
  mixed: {{reads: [desk.*], sees: {{prose: {{when: id = 1, then: scrub, else: redact}}}}}}
users:
  ana: {{roles: [agent, mixed]}}
"""


@pytest.fixture(scope="module", params=["postgres", "duckdb"])
def url(request, servers):
    return servers(request.param).load([Table("notes", COLUMNS, NOTES)])


@pytest.fixture(scope="module")
def desk(url, gateways):
    return gateways(POLICY.format(url=url, id="public"))


def test_personal_data_gives_way_to_its_kind(desk):
    session = desk.session("ana")
    rows = [tuple(row) for row in session.rows("select note, brief from notes order by id")]
    assert rows[:4] == [
        ("[name] rang from [phone] about a refund", "[email] okay"),
        ("😀 card [card]", "Mr [name]"),
        ("nothing personal", ""),
        (None, None),
    ]
    assert set(rows[4:]) == {("write to [email]", "fine")}
    assert tuple(session.rows("select note, brief from notes where id = 1")[0]) == rows[0]


@pytest.mark.parametrize(
    ("sql", "count"),
    [
        ("select count(*) from notes where note like '%Greta%'", 0),
        ("select count(*) from notes where note = 'write to user7@example.org'", 0),
        ("select count(*) from notes where note = 'write to [email]'", 200),
        ("select count(distinct note) from notes", 4),
    ],
)
def test_a_query_sees_only_the_scrubbed_text(desk, sql, count):
    assert int(desk.session("ana").rows(sql)[0][0]) == count


def test_the_result_is_cut_to_the_columns_length(state):
    function = Keyring(state).function(KeyedMask(SCRUB, "prose", SqlType("varchar", 12)))
    assert function.one("Mr Ng is out") == "Mr [name] is"


def test_it_is_a_branch_of_when(desk):
    rows = desk.session("ana", "mixed").rows("select note from notes where id < 3 order by id")
    assert [row[0] for row in rows] == ["[name] rang from [phone] about a refund", "XXXX"]


def test_with_no_model_the_check_and_the_query_fail(url, gateways, tmp_path):
    desk = gateways(POLICY.format(url=url, id="public") + f"detection: {{ner: {tmp_path}}}\n")
    with pytest.raises(Fault, match=r"has no config\.json"):
        desk.runner.run(desk.gateway.check())
    assert "has no config.json" in desk.session("ana").outcome("select note from notes").message


def test_it_fits_only_text(url, gateways):
    with pytest.raises(PolicyError, match="scrub needs text, not integer"):
        desk = gateways(POLICY.format(url=url, id="prose"))
        desk.runner.run(desk.gateway.check())


def test_it_ranks_as_a_partial_mask():
    assert within(REDACT, SCRUB) and within(TOKEN, SCRUB) and within(SCRUB, CLEAR)
    assert not any(within(SCRUB, ceiling) for ceiling in (REDACT, TOKEN, EMAIL))
