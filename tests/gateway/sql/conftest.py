"""A small shop in PostgreSQL, whose rows outside DE and whose real cards must never show."""

import psycopg
import pytest

SCHEMA = """
create table people (id int primary key, name text, email varchar(60), card varchar(19), age int, city text,
    country text, ssn text);
insert into people
select n, 'Name ' || n, 'user' || n || '@example.org', (4000000000000000 + n::int8 * 7919 % 3001 * 1000003)::text,
    20 + n % 50, case when n % 2 = 0 then 'Bonn' else 'Secretville' end, case when n % 2 = 0 then 'DE' else 'FR' end,
    'ssn-' || (n * 31 % 3001)
from generate_series(1, 3000) n;
update people set card = null where id = 4;
create index on people (card);
create index on people (ssn, id);
create table orders (id int primary key, person int, card text, total numeric(8, 2));
insert into orders select n, p.id, p.card, n % 90 from generate_series(1, 6000) n join people p on p.id = n % 3000 + 1;
create index on orders (person);
create view cities as select id, city, length(ssn)::text::int as size from people where country = 'DE';
create view spending as select card, sum(total) as total from orders group by card;
create materialized view cards as select card from people order by card;
"""
POLICY = """
version: 1
sources:
  shop:
    url: {url}
    finish_rows: 4000
    tables:
      people:
        person: id
        columns: {{id: public, name: name, email: email, card: card, age: age, city: public, country: public}}
      orders:
        person: person
        columns: {{id: public, person: public, card: card, total: public}}
      cities:
        columns: {{id: public, city: public, size: public}}
      spending:
        columns: {{card: card, total: public}}
      cards:
        columns: {{card: card}}
tags:
  name: {{default: redact}}
  email: {{default: email}}
  card: {{default: token}}
  age: {{default: {{bucket: 10}}}}
roles:
  support: {{reads: [shop.people, shop.orders], rows: {{shop.people: "country = :country"}}}}
  everyone: {{reads: [shop.*], looks_up: [card], reveals: [card]}}
  odd:
    reads: [shop.people]
    sees: {{name: {{sql: "(value::int)::text"}}}}
    rows: {{shop.people: "ssn <> 'ssn-0'"}}
users:
  ana: {{roles: [support], attributes: {{country: DE}}}}
  bo: {{roles: [support], attributes: {{country: FR}}}}
  cy: {{roles: [support]}}
  di: {{roles: [everyone, odd]}}
"""


class Shop:
    def __init__(self, url, direct, embedded):
        self.url, self.direct, self.embedded = url, direct, embedded
        self.policy = POLICY.format(url=url)
        self.ana, self.di = embedded.session("ana"), embedded.session("di")

    def real(self, sql):
        return [row[0] for row in self.direct.execute(sql)]


@pytest.fixture(scope="module")
def shop(postgres, gateways):
    url = postgres.database(SCHEMA)
    with psycopg.connect(url, autocommit=True) as direct:
        direct.execute("vacuum analyze")
        # So that DISTINCT sorts, as it does on large tables.
        direct.execute(f"alter database {direct.info.dbname} set enable_hashagg = off")
        yield Shop(url, direct, gateways(POLICY.format(url=url)))
