import re

import pytest


def as_if_by_the_gateway(output):
    """A plain PostgreSQL knows owners, sizes, privileges and comments that the gateway does not show."""
    output = re.sub(r"\d+ (bytes|kB)|standard public schema|\S+=U\S*\s*\+?", "", output)
    return re.sub(r"postgres|pg_database_owner", "louver", output)


def cells(output):
    rows = [[cell.strip() for cell in line.split("|")] for line in output.splitlines()]
    return [row for row in rows if "".join(row).strip("-+")]


@pytest.mark.parametrize(
    "command",
    [
        r"\d",
        r"\d+",
        r"\dt",
        r"\dt+ sales.*",
        r"\dv",
        r"\di",
        r"\dm",
        r"\ds",
        r"\dn",
        r"\df",
        r"\dT",
        r"\dD",
        r"\dD+",
        r"\dd",
        r"\dft",
        r"\dP+",
        r"\dp people",
        r"\d people",
        r"\d orders",
        r"\d+ things",
        r"\d big_orders",
        r"\d events",
        r"\d people_pkey",
        r'\d sales."Targets"',
        r"\d doctors",
        r"\dT+ mood",
        r"\copy people to stdout with csv header",
        r"\copy (select * from things order by id) to stdout",
    ],
)
def test_psql_shows_what_it_would_show_of_the_masked_copy(shop, psql, command):
    assert cells(psql(shop.dsn, command)) == cells(as_if_by_the_gateway(psql(shop.copy, command)))


def test_nothing_hidden_is_listed(shop, either, psql):
    commands = (r"\d+ people", r"\dt *.*", r"\di+", r"\dn+", r"\dT+", r"\l+", r"\du+", r"\dx", r"\dconfig")
    output = psql(either, *commands, r"\d+ public.*")
    assert 'Table "public.people"' in output and "ERROR" not in output
    assert [word for word in (*shop.hidden, "bob", "boss") if word in output] == []


DESCRIBING = """d da dA dAc dAf dAo dAp db dc dC dconfig dd ddp dD dE des det deu dew df dfa dfn dfp dft dfw dF dFd
    dFp dFt dg di dl dL dm dn do dO dp dP dPi dPn dPt drds dRp dRs ds dt dT du dv dx dX dy l"""


def test_every_command_that_describes_is_answered(shop, psql):
    output = psql(shop.dsn, *(f"\\{name}+" for name in DESCRIBING.split()), "\\z")
    assert "ERROR" not in output and "invalid command" not in output and "List of languages" in output
    assert [word for word in shop.hidden if word in output] == []


def test_databases_and_roles(shop, psql):
    assert cells(psql(shop.dsn, r"\l"))[2][:3] == ["shop", "louver", "UTF8"]
    assert [row[0] for row in cells(psql(shop.dsn, r"\du"))[2:]] == ["ana", "louver", "support"]


def test_a_private_answer_comes_with_its_margins(shop, psql):
    output = psql(shop.dsn, "set role researcher", "set louver.spend = 2", "select count(*) as n from orders")
    assert re.search(r"NOTICE: .*95% margins: n ±[\d.,]+ Spent 2; \d+ queries left", output)
    assert "research" in psql(shop.dsn, "set role researcher", "show louver.budget")
