# Each query gives PostgreSQL's rows, or its SQLSTATE, on every store that writes it. The letters name
# the stores that must write it: SQLite, MySQL, Trino. Rows are compared in order where it ends in one.

# Reading each type
smt select id, i, big, small, n, wide, f, t, v, b, d, ts, tz, tm, bytes, u::text from things
smt select 1, -2147483648, 9223372036854775807, -9223372036854775808, 1.50, -0.001, 1e3, 0.1::float8, '1e308'::float8, true, null, 'a''b\c', 'é😀 '
smt select date '0001-01-01', timestamp '2020-02-29 23:59:59.000001', timestamptz '2020-01-01 01:00+02', time '01:02', '\x00ff'::bytea, ''::bytea
smt select null::int, null::numeric(5,2), null::float8, null::text, null::date, null::timestamp, null::bool, null::bytea, null::time
-mt select r, r::float8, r > 1, f::real, '1.1'::real from things where abs(f) between 1e-30 and 1e30
-mt select min(r)::float8, max(r)::float8, avg(r) from things

# Integers
smt select id, i::bigint + 1, i::bigint * -3, small + i / 2, i / 2, i % 3, -7 / 2, -7 % 2, big / 7, big % -7, big % -1, abs(i::bigint), -small::int from things
smt select i + 1 from things
smt select i - 1 from things
smt select i * 2 from things
smt select -i from things
smt select abs(i) from things
smt select i / -1 from things
smt select big + 1 from things
smt select big * big from things
smt select -big from things
smt select big / -1 from things
smt select small + small from things
smt select big::int from things
smt select i::smallint from things
smt select 1 / (id - 3) from things
smt select 1 % (id - 3) from things
smt select id, case when id <> 3 then 10 / (id - 3) end, 1 / nullif(id - 3, 0), nullif(id, id) / 0 from things
smt select id, b::int, i::bool, i::text, big::text, i::numeric, big::numeric, big::float8, small::bigint from things

# Exact numbers
smt select id, n + 1, n - 0.005, n * n, n * -1.5, n % 3, n % 0.7, -n, abs(n), wide + n, big::numeric * 10 + 0.5 from things
smt select id, round(n), round(n, 1), round(n, 4), trunc(n), trunc(n, 1), floor(n), ceil(n), n::int, n::float8, n::text, n::numeric(12, 1), i::numeric(12, 2) from things
smt select n::numeric(4, 2) from things
smt select wide::int from things
smt select id, n / 3, i / 7.0, big / 7.0, 1 / nullif(n, 0), n / 0.001, wide / 3 from things
smt select 1 / n from things
smt select 1 % n from things
smt select round(1 / n, 2) from things
smt select id, round(n / 3, 2), floor(n / 7), round(100 * (n / 7), 1), (n / 3)::numeric(12, 3), (n / 3)::int, n / 3 > 1 from things
smt select id, case when b then n else 0 end, coalesce(n, 0), coalesce(n, 1.234) + 1, case when b then 1.5 else i end * n, nullif(n, 0) from things
smt select id, n = 0, n > 1.5, n in (0, 2.5, 12.50), n < wide, n = i, wide >= 1e15, n < 'NaN', n > '-Infinity', n is distinct from 2.5, greatest(n, 1.00), least(n, wide::numeric(30, 2)) from things
smt select id from things where n % 1 = 0
smt select n % 1, count(*) from things group by 1
--- select n / 3 * 3, n / 3 + n / 3 = n * 2 / 3 from things
--- select big::numeric * big * big * big, wide * wide * wide from things
--- select greatest(n, 0), coalesce(n / 3, 0), round(n, -1) from things
--- select distinct coalesce(n, 0) from things where n <> 0 or n is null

# Floats
smt select id, f + 1, f - 0.1, f / 3, abs(f), floor(f / 7), trunc(f) + 0, sqrt(abs(f)), f::text from things
smt select id, (f + 1) * 2 - f / 4, round(f) + 0, ceil(f) + 0, f::int, f::bigint, floor(f) / 3 from things where abs(f) < 1e9
smt select x::text, (-x)::text from (values (1e15::float8), (123456789012345.6), (1.5e-5), (1e-4), (1.2345678901234567e-7), (1.2345678901234568e17), (1234567890123456.8), (1e100), (100), (0.00012345678901234567)) v(x)
smt select f * f from things
smt select f / 1e-10 from things
smt select (f * 1e10) * 0 + 1 from things
smt select 1 / (f * 1e10) from things where f <> 0
smt select 1 / f from things
smt select f::bigint from things
smt select (big::float8 / 4)::int from things
smt select sqrt(f) from things
smt select ln(f) from things where f <= 0
smt select exp(f) from things where f > 1
smt select exp(-f) from things where f > 1
smt select power(f, 0.5) from things where f < 0
smt select power(f, 2) from things
smt select ln(1::float8), exp(0::float8), power(2::float8, 10), log(100::float8)
smt select id, f = 2.5, f > 1, f <= i, f in (2.5, 0), f < 'NaN', f = 'NaN', f < 'Infinity', f > '-Infinity', greatest(f, 1), least(f, i, 3) from things
smt select sum(x) from (values (1e308::float8), (1e308)) v(x)
--t select a, b, a = b, a <> b, a < b, a <= b, a > b, a >= b, a > 1, 1 < a, a <= 1, a is distinct from b, greatest(a, b), least(a, b), a + b, a * b, a::text from (values ('NaN'::float8), ('Infinity'), (1), (null)) x(a), (values ('NaN'::float8), ('-Infinity'), (1), (null)) y(b)
--t select 'NaN'::float8 / (f - f), power(f - f + 1, 'NaN'), power(f - f - 1, 'Infinity'), power(f - f + 1, null) from things
--t select min(a), max(a), sum(a), count(distinct a) from (values ('NaN'::float8), ('NaN'), (1), (null)) x(a)
--t select a from (values ('NaN'::float8), ('Infinity'), (1), (null)) x(a) order by a desc

# Text
smt select id, t = 'ab', t = 'AB', t < 'ab', t > v, t = v, t in ('ab', 'é'), t is distinct from 'ab', t = any('{ab,NULL}'), t <> all('{ab,AB}'), t = any('{}'), t < any('{B,a}') from things
smt select id from things where t = 'ab'
smt select id from things where v in ('ab', 'e', '😀') or t = 'a\b%'
smt select id from things where not (v = 'ab')
smt select t from things order by t
smt select v from things order by v desc nulls last
smt select distinct t from things order by 1
smt select v, count(*) from things group by v
smt select count(distinct t), min(t), max(t), min(v), max(v) from things
smt select min(0.5::float8), count(distinct 'a'::text), count(distinct c), count(distinct null::int), count(1) filter (where b) from (select b, 7 as c from things) x
smt select b, count(*), count(distinct v), count(distinct small) from things where v = 'ab' and small = 1 group by b
smt select a.id, b.id from things a join things b on a.t = b.v
smt select id from things where v in (select v from things where id < 3)
smt select id from things where t not in (select v from things where v is not null and id < 3)
smt select id, (select count(*) from things b where b.v = a.v) from things a
smt select t from things union select v from things
smt select id, t like 'a%', t like '_b', t like 'A_', t like 'a\\b\%', t not like '%b', t like '%!%', t like '%*%', t like '[a]%', t like '\a_', t ilike 'Ab%', t like '_', t like 'ab ' from things
smt select id, length(t), upper(t), lower(t), btrim(t), ltrim(t), rtrim(t), reverse(t), md5(t), t || v, t || id, concat(t, id, n, d), t::varchar(1) from things
smt select id, left(t, 1), right(t, 2), right(t, 9), substr(t, 2), substring(t from 2 for 1), strpos(t, 'b'), position('B' in t), replace(t, 'b', 'X'), replace('a', 'b', t), starts_with(t, 'a'), split_part(t, 'b', 1), split_part(t, 'b', 2), split_part(t, 'b', 3), repeat('*', length(t) - 2) from things
--- select left(t, -1), right(t, -1), substr(t, 0, 2), replace(t, '', 'x'), split_part(t, 'b', -1) from things
--- select t like 'a\' from things where t like 'ab%'
--- select t::int from things
smt select id, b::text, d::text, ts::text, tz::text, tm::text, d::text < '2020' from things
smt select id, bytes = '\x00', bytes < '\x61' from things
smt select count(*) from (select repeat('a', 1000) || p || p || p || p || p || t as x from things, (select repeat('é', 1000) || repeat('é', 1000) as p) q group by 1) g

# Logic
smt select id, b and i > 0, b or i > 0, not b, b is true, b is false, b is not true, b is null, b = (i > 0), b > false, case when b then 'x' when not b then 'y' end, i between 0 and 7, i in (7, null), coalesce(i, small, 0), nullif(i, 7), greatest(i, small, 0), least(i, small) from things
smt select b, count(*) from things where b or not b group by b order by b

# Dates and times
smt select id, d < '2020-02-29', d = ts, ts >= d, ts < '2020-02-29 12:00', tz > '2020-01-01 00:00+05', tz = ts, d < 'infinity', ts > '0044-03-15 BC', d <= date '2020-03-31' - interval '1 month', tm > '12:00' from things
smt select id from things where d >= '2020-02-29' and ts < timestamp '2021-01-01' + interval '1 day' and tz > '2000-01-01'
smt select id from things where d = timestamp '2020-02-29 00:00:01' or d < timestamp '2020-01-31 00:00:01'
smt select id, d + 1, 30 + d, d - 365, d - date '2000-01-01', d + interval '1 month', ts - interval '1 year 1 day 01:00:00.5', tz + interval '36 hours', d::timestamp, ts::date, tz::date, tz::timestamp, d::timestamptz, tz at time zone 'UTC' from things
smt select id, extract(year from d), extract(quarter from d), extract(month from ts), extract(day from tz), extract(hour from ts), extract(minute from ts), extract(dow from ts), extract(doy from d), date_part('year', d) from things
smt select id, date_trunc('year', ts), date_trunc('month', d), date_trunc('day', tz, 'UTC'), date_trunc('hour', ts), date_trunc('minute', ts), date_trunc('second', ts) from things
smt select id, to_char(ts, 'YYYY-MM'), to_char(d, 'DD/MM/YYYY HH24:MI:SS') from things
--t select id, tz at time zone 'America/New_York', extract(hour from tz at time zone 'Asia/Kolkata') from things
smt select x, (case when x ~ '^[+-]?[0-9]{1,18}$' then x end)::bigint from (values ('+5'), ('-007'), (e'5\n'), ('1e3'), (''), ('1234567890123456789')) v(x)
-mt select id, date_trunc('week', ts), date_trunc('quarter', ts), extract(week from d), extract(isodow from d) from things
--- select tz at time zone 'Asia/Tokyo', ts - ts, ts + interval '1 microsecond', extract(second from ts) from things
smt select now() > '2024-01-01', now() = transaction_timestamp(), current_date = now()::date, localtimestamp - interval '1 day' < current_date
smt select min(d), max(ts), min(tz), max(tm), count(distinct d) from things

# Aggregates
smt select count(*), count(i), sum(i), sum(small), sum(big), sum(n), sum(wide), avg(i), avg(big), avg(n), min(n), max(n), min(wide), max(big), bool_and(b), bool_or(b) from things
smt select count(*), sum(i), sum(big), sum(n), avg(n), sum(f), avg(f), min(n), bool_and(b), coalesce(sum(n), 0), string_agg(t, ',') from things where id < 0
smt select sum(abs(big / 2) * 2) from things where big > 0
smt select sum(f), avg(f), min(f), max(f) from things where f in (2.5, -0.5, 0, 3.5)
-mt select var_pop(f), var_samp(f), stddev_pop(f) from things where f in (2.5, 3.5)
smt select count(*) filter (where b), sum(n) filter (where i > 0), avg(i) filter (where not b), sum(distinct small), avg(distinct n), count(distinct n) from things
smt select b, sum(case when i > 0 then n else 0 end), sum(case when i > 0 then n else 0 end) / count(*), round(avg(n), 2) from things group by b order by avg(n)
smt select id / 3, (id / 3) * 2, sum(n), avg(n) from things group by id / 3 having count(*) > 1 and id / 3 < 9 order by sum(n) desc
smt select extract(year from d), sum(case when b then n * 2 else 0 end) / sum(id) from things group by 1 order by 1
smt select 1 from things having count(*) > 1
smt select 'a', 7, count(*) from things group by 1, 2 order by 2
smt select 7, count(*) from things where id < 0 group by 1
smt select string_agg(t, ',') from things where t = ''
-mt select b, string_agg(t, '; ' order by t desc), string_agg(v, '' order by i, id) from things group by b
--t select b, small, grouping(b, small), count(*), sum(n) from things group by rollup (b, small)
smt select id from things where n > (select avg(n) from things where n < 100)
smt select id from things a where n < (select 0.2 * avg(n) from things b where b.b = a.b)

# Order and limits
smt select id from things order by n, id
smt select id from things order by wide desc, id
smt select id from things order by i nulls first, id
smt select id from things order by f desc nulls last, id limit 5 offset 1
smt select id from things order by b, ts desc, id offset 2
smt select id from things order by id limit 0
smt select id from things order by id desc limit null
smt select * from (select id, t from things order by n desc, id) s limit 3
smt select * from (select id from things order by id desc limit 4) s where id <> 7 limit 9
smt select distinct b, id / 4 from things order by 2 desc, 1 limit 3
--t select small from things order by small fetch first 3 rows with ties
--- select id from things limit -1
--- select distinct on (b) b, id from things order by b, id
--- select string_agg(t, ',') from (select t from things order by t desc) s

# Joins, subqueries and sets
smt select a.id, b.id from things a left join things b on a.small = b.id and b.b
smt select a.id, b.id, c.x from things a right join things b on a.id = b.id + 5 cross join (values (1), (2)) c(x)
smt select c.id from things a join things b on false right join things c on b.id = c.id
--t select a.id, b.id from things a full join things b on a.id = b.id + 5
smt select a.id, c.id from things a left join (things b join things c on b.id = c.id + 1) on a.id = b.id order by c.id, a.id
smt select id, exists (select from things b where b.small = a.id), id in (select small from things), id not in (select small from things) from things a
smt select id from things where id in (select id from things order by n desc, id limit 2)
smt select (select id from things)
smt select id, (select t from things b where b.id = a.id + 1) from things a
smt select (select id from things where id < 0), (select max(n) from things)
sm- select id from things where (id, t) in (select id, v from things)
--- select id, n > all (select n from things where id < 3), n = any (select i from things) from things
--- select a.id, x from things a, lateral (select a.id + 1 as x) l
--- select id, (select x from (select b.id as x from things b where b.id > a.id order by 1 limit 1) s) from things a
smt select id from things intersect select small from things
smt select t from things except select v from things
smt (select id from things order by id limit 2) union all (select small from things order by id desc limit 2) union select 99 order by 1
--t select small from things intersect all select small from things where id > 1
--t select b from things except all select true
smt with a as (select id, n from things) select x.id, y.n from a x join a y on x.id = y.id + 1
smt select * from (with a as (select id from things) select id from a union all select id + 1 from a) s
s-- with recursive r(x) as (select 1 union all select x + 1 from r where x < 5) select x from r
smt select * from (values (1, 'a', 1.50), (2, 'a ', 22.25), (null, null, null)) v(a, b, c)
smt select 1 where false

# Windows
smt select id, row_number() over w, count(*) over w, sum(i) over w, max(n) over w, min(id) over w from things window w as (partition by b order by t desc, id)
smt select id, count(*) over w, sum(big) over w, max(t) over w from things window w as (partition by v)
s-t select id, row_number() over (order by n desc, id), rank() over (partition by b order by small), dense_rank() over (order by t), count(*) over (), sum(i) over (partition by b), max(n) over (partition by t), sum(big) over (order by id), min(t) over (partition by b) from things
s-t select id, min(t) over (order by small) from things
smt select id, lag(t) over (order by id), lead(n, 2) over (order by id), ntile(3) over (order by id), row_number() over (order by id) - 5 from things
-mt select id, sum(n) over (partition by b), avg(n) over (partition by b), sum(id::float8) over (partition by b) from things
s-t select id, lag(i, 1, 0) over (order by id), first_value(t) over (order by id), last_value(t) over (order by id), nth_value(t, 2) over (order by id), percent_rank() over (order by small), cume_dist() over (order by small) from things
s-t select id, sum(id) over (order by id rows between 1 preceding and 1 following), count(*) over (order by small groups 1 preceding), min(id) over (order by id rows between 2 following and 3 following) from things
s-t select row_number() over () from things
smt select b, rank() over (order by count(*) desc, b), sum(count(*)) over (order by count(*) desc, b) from things group by b
--- select id, sum(id) over (order by small range 1 preceding), count(*) over (order by id rows unbounded preceding exclude current row) from things
