"""A thousand real clients at once, each with its own role and settings, over twenty connections to the store."""

import asyncio
import resource

import asyncpg
import psycopg

from testbed.gateway import Served, write_policy

CLIENTS = 1000
POLICY = """
version: 1
sources:
  shop:
    url: {url}
    connections: 20
    tables:
      people: {{person: id, columns: {{id: public, name: name, country: public, seen: public}}}}
tags: {{name: {{default: redact}}}}
roles:
  masked: {{reads: [shop.*], rows: {{shop.people: "country = :country"}}}}
  clear: {{reads: [shop.*], rows: {{shop.people: "country = :country"}}, sees: {{name: clear}}}}
users:
  DE: {{roles: [masked, clear], attributes: {{country: DE}}, api_key: DE-0123456789abcdefghijklmnop}}
  FR: {{roles: [masked, clear], attributes: {{country: FR}}, api_key: FR-0123456789abcdefghijklmnop}}
"""
PEOPLE = """CREATE TABLE people AS SELECT *, '2020-01-01 12:00Z'::timestamptz AS seen
    FROM (VALUES (1, 'Greta', 'DE'), (2, 'Odile', 'FR')) AS v (id, name, country)"""
NAMES = {"DE": "Greta", "FR": "Odile"}
HOURS = {"UTC": 12, "Asia/Tokyo": 21, "America/Lima": 7}


async def client(gateway, number, logging_in, everyone):
    user, zone = list(NAMES)[number % 2], list(HOURS)[number % 3]
    async with logging_in:
        connection = await asyncpg.connect(gateway.dsn(user, f"{user}-0123456789abcdefghijklmnop", "shop"))
    await connection.execute(f"SET TimeZone = '{zone}'")
    await everyone.wait()
    sql = "SELECT name, extract(hour FROM seen)::int, $1::int FROM people"
    for role in ("clear", "masked") if number % 5 else ("masked", "clear"):
        await connection.execute(f"SET ROLE {role}")
        name = NAMES[user] if role == "clear" else "XXXX"
        assert list(map(tuple, await connection.fetch(sql, number))) == [(name, HOURS[zone], number)]
    await connection.close()


def test_nothing_is_carried_from_one_client_to_the_next(postgres, tmp_path):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 2 * CLIENTS)), hard))
    url = postgres.database(PEOPLE)

    async def crowd():
        logging_in, everyone = asyncio.Semaphore(20), asyncio.Barrier(CLIENTS)
        await asyncio.gather(*(client(gateway, number, logging_in, everyone) for number in range(CLIENTS)))

    with Served(write_policy(tmp_path, POLICY.format(url=url))) as gateway, psycopg.connect(url) as store:
        asyncio.run(crowd())
        ours = "datname = current_database() AND application_name = 'louver'"
        (opened,) = store.execute(f"SELECT count(*) FROM pg_stat_activity WHERE {ours}").fetchone()
    # One more is the catalog's.
    assert 2 < opened <= 21
