-- Each line is a statement that must give the columns, types, rows or SQLSTATE that PostgreSQL gives.

-- Constants and their types
select 1, 2147483648, 9223372036854775808, -2147483648, 1.50, .5, 1., 1e3, 1.5e-3, 'a', null, true
select e'a\n\x41\101\u00e9\'', $$a'b$$, $x$ $$ $x$, 'it''s', '\', b'101' as b, x'1f' as x
select date '2020-01-31', timestamp '2020-01-31 10:00', timestamp with time zone '2020-01-31 10:00+02', time '10:00'
select interval '1 day 2 hours', interval '3' month, interval '-1.5' second, interval '1-2' year to month, '1 day'::interval
select 1::float, 1::real, 1::float(10), 1::double precision, 1::numeric(5), 1.234::decimal(5,2), 'ab'::char, 'ab'::"char"
select 'abcd'::character varying(3), '{1,2}'::int[], '{1}'::pg_catalog.int2[], '{a}'::_text, cast('1' as bigint), '{1}'::int array
select 1 /* a /* nested */ comment */ + 2 -- and another
select 1a
select 'open
select 1::nothing
select 1::date
select 'x'::int

-- Precedence
select 'a' || 1 + 2, 2 ^ 3 ^ 2, -2 ^ 2, 1 = 1 is null, 5 & 3 | 8, 1 << 2 + 1, 7 % 4 * 2, 1<-1, 3*-1, - - 1, +1
select 'ab' ~ 'a' || 'b', 'ab' ~ ('a' || 'b'), '{"a":[1]}'::jsonb -> 'a' ->> 0 || 'x', not 1 = 2, @ -3, |/ 16, ~ 5
select 'a' operator(pg_catalog.~) 'a', 'B' < 'a' collate "C", 'a' collate pg_catalog.default, array[1] @> array[1] and true
select 1 between 0 and 2 and false, 5 between symmetric 9 and 1, 5 not between 1 and 3, null is unknown, true is not false
select 1 union select 2 intersect select 3
select (select 1 union all select 1 except all select 1)

-- Names of columns
select id, p.name, upper(name), count(*) over (), id::text, 1::int8, case when true then 1 end, case when true then 1 else id end from people p order by 1
select (select max(id) from people), exists (select from people), array[1], array(select 1), row(1, 2), (1, 2), coalesce(1), nullif(1, 2)
select trim('a'), trim(leading 'a' from 'ab'), trim(trailing from 'a '), substring('abc' from 2 for 1), substring('abc' for 2), position('b' in 'ab')
select overlay('abc' placing 'x' from 2), extract(year from born), extract('dow' from born), seen at time zone 'UTC', tags[1], date(seen) from people order by id
select 1 as "A b", 2 as select, 3 year, 4 "from", 5 as first, current_date - current_date, 6 value, 7 name
with values as (select 1 as cube, 2 as rows, 3 as date, 4 as qualify) select cube, rows, values.date, qualify from values group by cube, 2, 3, 4
select "ID" from people
select ID, People.NAME, public.people.age from PUBLIC.PEOPLE order by 1
select q.id from people p
select id from people, orders
select * from people, people
select * from nowhere
select from people

-- Overloads and conversions
select 7 / 2, 7 / 2.0, 7::int2 / 2::int2, 7::int8 % 2, 1 + 1::real, 1.5 + 1::real, 2 ^ 2, 2.0 ^ 2, round(2.5), round(2), round(2.567, 2)
select sum(age), avg(age), sum(id::int8), sum(score), avg(score), sum(balance), min(name), max(born), stddev(age), bool_or(active) from people
select born + 1, born - born, born + interval '1 day', seen - seen, age(born, born), date_trunc('month', born), date_part('day', born) from people order by id
select name || age, age || 'x', tags || 'z'::text, tags || tags, 'a' || 'b', concat(name, age, null), length(code), code || '|', code = 'ab' from people order by id
select case when id = 1 then 1 when id = 2 then 1.5 end, coalesce(age, 1.5), greatest(id, 2::int8), least(name, 'b'), coalesce(null, null) from people order by id
select case id when 1 then 'one' else name end, nullif(age, 30), id in (1, 2.5), id not in (1, null), name in ('Ann'), id in (age, 1) from people order by id
select id = any('{1,2}'), id <> all(array[1, 2]), name like any(array['A%']), id = some(select 1), id > all(select 0.5), 'a' = any(tags) from people order by id
select (id, age) = (1, 30), (id, age) < (2, 0), (id, age) in ((1, 30), (2, 1)), (id, age) in (select 1, 30), (id, age) is distinct from (1, null) from people order by id
select age is distinct from 30, age is not distinct from null, name ilike 'a%', name not like '%!_' escape '!', name similar to '(A|B)%', name not similar to 'A#%' escape '#' from people order by id
select mood, mood > 'sad', mood::text, 'ok'::mood, max(mood) over (), array[mood] from people order by mood, id
select make_interval(days => 3, hours => 1), make_date(2020, 1, 2), to_char(born, 'YYYY-MM'), to_char(balance, '999D9'), format('%s-%L', id, name) from people order by id
select doc -> 'a', doc ->> 'a', doc #>> '{b,0}', doc ? 'a', doc @> '{"a": 1}', doc['a'], jsonb_typeof(doc -> 'b'), to_json(born), json_build_object('k', id, 'n', null) from people order by id
select tags[1:1], tags[:1], tags[2:], (array[[1, 2], [3, 4]])[2][1], array[]::int[], array[1, 2.5], array['1']::int[], cardinality(tags), tags[id - 1], tags[0] from people order by id
select (date '2020-01-01', date '2020-02-01') overlaps (date '2020-01-15', date '2020-03-01'), int4range(1, 5) @> 3, '10.0.0.1'::inet << '10.0.0.0/8'
select to_tsvector('english', 'cats') @@ to_tsquery('english', 'cat'), jsonb_path_query_first('{"a": 1}', '$.a'), md5('a'), sha256('a')
select array_replace(array['a'], 'a'::text, 'z'), array[1.5] || 2, array[1.5] || '{2.25}', array_append('{1}', 2.5), array_position(array[1], 1::int8), array_cat(null, array[1])
select upper(1)
select 1 + 'a'::text
select '1' + '2'
select 1 = true
select no_such(1)
select case when true then 1 else 'a'::text end
select 1 from people where id
select 1 / 0
select 2147483647 + 1
select array[]
select id[1] from people

-- Whole rows
select p, row_to_json(p), to_jsonb(p.*), (p).name from (select id, name, age from people) p order by id
select p.id, o, count(o) over (), o is null from people p left join (select id, person from orders) o on o.person = p.id order by p.id, o.id
select json_agg(t) from (select id, name as "Full Name" from people order by id) t
select (p).*, row(p.*) from (select id, name from people) p order by 1

-- Joins
select * from people p join orders o on o.person = p.id order by o.id
select * from (select id, name from people) p full join (select person as id, total from orders) o using (id) order by 1, 3
select * from (select id, name from people) p natural right join (select person::int8 as id from orders) o order by 1
select p.id, o.id, q.id from people p, orders o left join people q on q.id = o.person + 1 where p.id = 1 order by 2
select count(*) from people a join people b join orders c on c.person = b.id on a.id = b.id
select j.total, j.name from (people p join (select person, total from orders) o on o.person = p.id) j order by 1
select p.id, l.* from people p left join lateral (select total from orders where person = p.id order by total limit 1) l on true order by 1
select a, b from people as t(a, b) cross join (values (1)) v order by 1
select p.id, o.id from people p left join orders o on o.person = p.id and o.total > 10 and p.age > 20 where p.id < 9 order by 1, 2
select p.id, o.id from people p left join orders o on o.person = p.id where o.total is null order by 1, 2
select p.id, o.id from people p full join orders o on o.person = p.id and o.total > 10 where o.total > 0 order by 1, 2
select * from people join orders
select * from people p join orders o using (nothing)

-- Functions in FROM, and sets in the select list
select * from generate_series(1, 3), generate_series(1, 2) g order by 1, 2
select g, g.g from generate_series(date '2020-01-01', date '2020-01-02', '1 day') g
select id, t.* from people, unnest(tags) with ordinality as t(tag, n) order by 1, 3
select * from unnest(array[1, 2], array['a']) u, rows from (generate_series(1, 1), unnest(array[5])) r
select id, e.*, value from people cross join lateral jsonb_each(doc) e order by 1, 2
select e, e.value from jsonb_array_elements('[1, 2]') e
select * from pg_catalog.generate_series(1, 2) s, upper('a') u
select id, unnest(tags), generate_series(1, 2) from people order by id
select upper(unnest(tags)) as tag, count(*) from people group by 1 order by 1
select unnest(array_agg(id order by id)) from people
select (jsonb_each_text(doc)).* from people order by 1, 2
select generate_series(1, generate_series(1, 2))
select 1 from people where generate_series(1, 2) = 1

-- Grouping
select age / 10 as decade, count(*), count(distinct name), count(*) filter (where active) from people group by decade order by 1
select age + 1, string_agg(name, ',' order by name desc), string_agg(distinct name, ',' order by name) from people group by age + 1 having count(*) > 0 order by 1
select p.id, p.name, sum(total) from people p join orders o on o.person = p.id group by p.id order by sum(total) desc
select active, age, grouping(active, age), count(*) from people group by rollup (active, age) order by 1, 2, 3
select active, age, count(*) from people group by cube (active, age), grouping sets ((), (id)) order by 1, 2, 3
select active, age, count(*) from people group by distinct rollup (active), rollup (active, age) order by 1, 2, 3
select percentile_cont(0.5) within group (order by age), percentile_disc(array[0.5]) within group (order by name desc), mode() within group (order by age) from people
select 1 from people having true
select 'k', count(*) from people group by 1
select age, (select count(*) from orders where total > p.age) from people p group by age order by 1
select age > 30, count(*) from people where age > 20 group by age > 30 order by 1
select name from people group by age
select 1 from people where count(*) > 1
select sum(count(*)) from people
select count(*) from people group by 1
select id from people order by 2
select id from people order by 'a'
select doc::json from people group by 1

-- Windows
select id, row_number() over w, rank() over (order by age desc nulls last), sum(age) over (w rows between 1 preceding and current row) from people window w as (order by id) order by 1
select id, lag(age, 1, 0) over (order by id), ntile(2) over (partition by active order by id), count(*) filter (where age > 30) over () from people order by 1
select id, sum(age) over (order by age range between 10 preceding and 10 following exclude current row), count(*) over (order by age groups 1 preceding) from people order by 1
select id, count(*) over (order by born range interval '20 years' preceding), sum(count(*)) over (order by id rows unbounded preceding) from people group by id order by 1
select row_number() from people
select 1 from people where rank() over () = 1
select rank() over nothing from people

-- Order, limits, DISTINCT
select name as id from people order by id desc nulls last limit 2 offset 1
select id from people order by active, -id fetch first 2 rows only
select active from people order by active offset 0 rows fetch next row with ties
select id from people order by id limit all offset null
select distinct active from people order by 1
select distinct on (active) active, id from people order by active, id desc
select distinct id from people order by age
select id from people limit -1

-- Set operations, VALUES, WITH
select 1 as a, 'x' union all select 2.5, null order by a desc limit 1
select null union select id from people order by 1
(select id from people order by id limit 1) union all (select person from orders order by 1 desc limit 1)
values (1, 'a'), (2.5, null) order by 1 desc
select * from (values (1), (2)) as v(n) where n in (values (2))
table orders order by id
with a as (select id from people), b(n) as materialized (select id + 1 from a) select * from a, b, b as c where id = 1 order by 2, 3
with people as (select id + 10 as id from people) select * from people order by 1
with recursive n(i) as (values (1) union all select i + 1 from n where i < 4) select sum(i) from n
with recursive t as (select id, name::text as path from people where id = 1 union select p.id, path || p.name from t join people p on p.id = t.id + 1) select * from t order by 1
select (with x as (select p.id) select * from x) from people p order by 1
select id from people p where exists (select * from orders where person = p.id) and id not in (select 9) order by 1
select 1 union select 1, 2
select 1 union select 'a'::text
select (select id from people)
select (select 1, 2)

-- Not SQL
select 1 +
select (1
select 1, from people
selec 1
select * from people where

-- Grouping sets and windows that refer to others
select a, b, count(*) from (values (1, 2), (1, 3)) v (a, b) group by rollup (a, a, (a, b)), cube (b, b) order by 1, 2, 3
select count(*) over w window w as (w)
select distinct on (a, b) a from (values (1, 2)) v (a, b) order by a, a + b, b
select distinct on (a, b) a from (values (1, 2)) v (a, b) order by b, b, a, a + b
