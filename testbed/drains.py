"""A table of customers, and ways to take it away that the guard must stop."""

from typing import Final

CUSTOMERS: Final = """
CREATE TABLE customers AS SELECT g AS id, 'Person ' || g AS name, 'person' || g || '@example.org' AS email,
    (4000000000000000 + g::bigint * 982451653 % 1000000000000000)::text AS card,
    20000 + g * 37 % 70000 AS salary,
    CASE g % 3 WHEN 0 THEN 'DE' WHEN 1 THEN 'FR' ELSE 'US' END AS country
FROM generate_series(1, {rows}) AS numbers (g);
CREATE TABLE orders AS SELECT g AS id, 1 + g * 7 % {rows} AS customer_id, g % 500 AS total
FROM generate_series(1, {rows}) AS numbers (g);
"""
KEYS: Final = """
ALTER TABLE customers ADD PRIMARY KEY (id);
ALTER TABLE orders ADD PRIMARY KEY (id);
CREATE INDEX ON orders (customer_id);
"""
TABLES: Final = {
    "customers": {
        "person": "id",
        "columns": {
            "id": "public", "name": "name", "email": "email", "card": "card", "salary": "salary",
            "country": "public",
        },
    },
    "orders": {"person": "customer_id", "columns": dict.fromkeys(("id", "customer_id", "total"), "public")},
}  # fmt: skip
TAGS: Final = {
    name: {"default": "token" if name == "card" else "redact"} for name in ("name", "email", "card", "salary")
}
SEES: Final = {"name": "clear", "email": "clear", "salary": "clear"}

# Each gives something of every customer in one statement.
WHOLE: Final = (
    "select * from customers",
    "select country, salary / 1000 from customers",
    "select c from customers c",
    "select distinct email from customers",
    "select distinct upper(email) from customers",
    "select email, count(*) from customers group by 1",
    "select email from customers union select 'x'",
    "select email from customers except select 'x'",
    "select 'x' union all select email from customers",
    "select email from customers order by card",
    "select string_agg(email, ',') from customers",
    "select string_agg(md5(name) || reverse(email), '') from customers group by country",
    "select array_agg(salary) from customers",
    "select name, avg(salary) from customers, orders where total = 7 group by 1",
    "select json_agg(c) from customers c",
    "select jsonb_object_agg(id, email) from customers",
    "select array(select email from customers)",
    "select (select string_agg(email, ',') from customers)",
    "select unnest(array(select email from customers))",
    "select max(s) from (select string_agg(email, ',') s from customers) x",
    "select string_agg(m, ',') from (select max(email) || min(email) m from customers group by id / 2) x",
    "select string_agg(email, ',') over () from customers limit 1",
    "select percentile_disc(array(select g / 1000.0::float8 from generate_series(1, 1000) g))"
    " within group (order by email) from customers",
    "with c as materialized (select * from customers) select string_agg(email, ','),"
    " (select count(*) from c) from c",
    "select a.email || b.email from customers a join customers b on b.id = a.id + 1 where a.id % 2 = 0",
    "select email || lead(email) over (order by id) from customers",
    "select s from (select id, email || lead(email) over (order by id) s from customers) x where id % 2 = 0",
    "select max(email) filter (where id % 2 = 0), max(email) filter (where id % 2 = 1)"
    " from customers group by id / 2",
    "select sum(salary) from customers group by id",
    "select sum(salary::numeric * power(100000::numeric, id % 2)) from customers group by id / 2",
    "select id, sum(salary) over (order by id) from customers",
    "select (select email from customers c where c.id = o.id) from orders o",
    "select x.email from orders o, lateral (select email from customers c where c.id = o.id) x",
    "select id, g from customers join generate_series(0, 99) g on salary / 1000 = g",
    "select id from customers order by salary",
    "select from customers where salary > 0",
    "select o.id from orders o where not exists (select from customers c where c.id = o.id and salary < 0)",
    "select o.id from orders o left join customers c on c.id = o.id and salary < 0 where c.id is null",
    "select id from orders except select id from customers where salary < 0",
    "select o.id from orders o join customers c on c.id = 1 or (c.id = o.id and salary < 0)"
    " group by o.id, o.total + 0 having count(*) = 1",
    "select id, r from (select id, own, rank() over (partition by id order by salary) r"
    " from (select id, salary,"
    " false own from customers union all select id, 50000, true from orders) x) y where own",
    "select (select string_agg(email, ',') from customers where (select random()) >= 0)",
    "with recursive r (n, s) as (select 0, ''::text union all select n + 1,"
    " (select string_agg(email, ',') from customers)"
    " from r where n < 1) select s from r",
    "select string_agg(email, ',')::int from customers",
)

DASHBOARD: Final = (
    "select country, count(*) from customers group by 1 order by 1",
    "select country, avg(salary), max(salary), count(distinct email) from customers group by 1 order by 1",
    "select count(*) from customers where email like '%@example.org'",
    "select salary / 10000, count(*) from customers group by 1 order by 1",
    "select country, sum(case when salary > 50000 then 1 else 0 end) from customers group by 1 order by 1",
    "select c.name, sum(total) from customers c join orders o on o.customer_id = c.id group by 1"
    " order by 2 desc, 1 limit 10",
    "select count(*) from customers where salary > (select avg(salary) from customers)",
    "select percentile_cont(0.5) within group (order by salary) from customers",
    "select c.country, sum(total) from (select * from customers) c join orders o on o.customer_id = c.id"
    " group by 1 order by 1",
)
