-- Integers
:int4 + :int4
:int2 - :int2
:int2 + 1
:int8 * :int4
:int4 / :int4
:int8 / :int2
:int4 % :int4
mod(:int8, :int8)
- :int4
+ :int2
abs(:int8)
:int4 & :int8, :small | 5
:int2 # :int2
(~ :int4)
:int4 << :small
:int2 << :small
:int8 << :int4
:int8 >> :int4
:int2 >> :small
gcd(:int4, :int4)
lcm(:int4, :int4)
lcm(:int8, :int8)
factorial(:small)

-- Floats
:float8 + :float8
:float4 - :float4
:float8 * :float8
:float4 * :float8
:float8 / :float8
:float4 / :float4
:float8 ^ :float8
- :float8, @ t0.v, sign(t0.v)
ceil(:float8), floor(t0.v), round(t0.v), trunc(t0.v)
sqrt(:float8)
~ cbrt(:float8)
exp(:float8)
ln(:float8)
log(:float8)
degrees(:float8)
radians(:float8), pi()
sin(:float8), cos(t0.v), tan(t0.v)
cot(:float8)
asin(:float8), acos(t0.v)
atanh(:float8)
acosh(:float8)
atan(:float8), sinh(t0.v), cosh(t0.v), tanh(t0.v), asinh(t0.v)
atan2(:float8, :float8)
~ sind(:float8), cosd(t0.v), tand(t0.v), atand(t0.v)
~ asind(:float8), acosd(t0.v), atan2d(t0.v, 1), cotd(45)
width_bucket(:float8, 0, 4, :small)
width_bucket(:small, array[-1, 2, 3])
:float8 < :float8, t0.v = t1.v
:float4 = :float8
select random() < 1, length(gen_random_uuid()::text)

-- Numerics of a fixed scale
:decimal + :fraction, t0.v - t1.v, t0.v * t1.v, t0.v < t1.v
:decimal * :decimal * (1 - :fraction)
:wide * :wide
:wide + :int8, t0.v > t1.v
:decimal * :int8
:decimal / :decimal
:int4 / :fraction
:wide / :wide
:decimal % :fraction
:wide % :decimal
- :fraction, abs(t0.v), ceil(t0.v), floor(t0.v), round(t0.v), trunc(t0.v), sign(t0.v)
round(:decimal, 1), round(t0.v, 4), round(t0.v, -2), trunc(t0.v, 1), trunc(t0.v, -1), round(t0.v, 25)
round(:decimal, :small)
round(:decimal / 3, 2), t0.v * 1.5e-3, t0.v * 0.0000000000000000001
:wide not in (-3.000000000000, 1e30, 0.1234567891), t0.v in (0, 99.999)
:decimal = :numeric, t0.v < t1.v
:decimal in (0.5, 1, 2.50), t0.v = 'NaN', t0.v < 'NaN', t0.v >= '-Infinity', t0.v > 0.0500000000000000000001, 1e50 > t0.v
99999999999999999999999999999999999999 > :fraction, t0.v * 1e30 > 0.000000000000000001
coalesce(:decimal, 0), case when t0.v > 1 then t0.v else 0.5 end, greatest(t0.v, 1.000), nullif(t0.v, 1)

-- Numerics of any scale
:numeric + :numeric, t0.v - t1.v, t0.v * t1.v
:numeric / :numeric
:numeric % :numeric
div(:decimal, :fraction), div(7, 2)
:numeric < :numeric, t0.v = t1.v, t0.v is distinct from t1.v, nullif(t0.v, t1.v), least(t0.v, t1.v)
:numeric in (1, 2.50, 0), - t0.v, abs(t0.v)
ceil(:finite), ceiling(t0.v), floor(t0.v), round(t0.v), sign(t0.v), round(t0.v, 2), trunc(t0.v, 1)
trunc(:numeric, :small)
scale(:numeric), min_scale(t0.v), trim_scale(t0.v)
sqrt(:numeric)
exp(:numeric)
ln(:numeric)
log(:numeric)
log(:numeric, :numeric)
power(:numeric, :numeric)
:decimal ^ :small
gcd(:numeric, :decimal), lcm(t0.v, t1.v)
width_bucket(:numeric, :decimal, 3, 4)

-- Casts between numbers
:int8::int4
:int4::int2
:int8::float4, t0.v::float8, t0.v::numeric, t0.v::text
:int4::numeric(5, 1)
:int4::bool, t0.v::oid, t0.v::oid::int8
:bool::int4, t0.v::int4::bool, t0.v::text, 'a'::"char"::int4
:float8::int4
:float4::int2
:float8::int8
:float8::float4
:float4::float8, t0.v::numeric, t0.v::text
:float8::numeric, t0.v::text
nullif(:float8, 'NaN')::numeric(10, 2)
:decimal::int4
:decimal::numeric(5, 1)
:fraction::text, t0.v::numeric(3, 2), t0.v::float4, t0.v::numeric
:wide::float8, t0.v::int8
:finite::int4
:numeric::int8
:numeric::float8
nullif(:numeric, 'NaN')::numeric(6, 1)
:numeric::numeric(60, 30)

-- Casts from text
:number_text::int2
:number_text::int4
:number_text::int8
nullif(:number_text, '0x1F')::float8
nullif(:number_text, '0x1F')::float4
:number_text::numeric
nullif(:number_text, 'nan')::numeric(5, 2)
:number_text::bool
:moment_text::date
:moment_text::timestamp
:time_text::time
:interval_text::interval
:array_text::text[]
:array_text::int[]
:other_text::uuid
:other_text::bytea
:other_text::json
:other_text::jsonb
:other_text::mood

-- Casts of dates and times [Europe/Berlin]
:moment_text::timestamptz
:date::text, t0.v::timestamp
:timestamp::text, t0.v::date, t0.v::time, t0.v::timestamp(0), t0.v::timestamp(1)
:timestamp::timestamptz
:timestamptz::text, t0.v::date, t0.v::time, t0.v::timestamp, t0.v::date::timestamptz
:endless::text, t0.v::date, t0.v::time, t0.v::timestamptz::text, isfinite(t0.v), t0.v + '1 day'
:time::text, t0.v::interval, t0.v::time(0)
:interval::text, t0.v::time, t0.v::interval(0), isfinite(t0.v)
select timestamptz '1800-01-01', timestamptz '1800-01-01'::text, date '4713-01-01 BC', timestamp '290000-01-01', date 'infinity'

-- Other casts
:text::varchar(2), t0.v::char(3), t0.v::name, t0.v::bpchar, repeat(t0.v, 40)::name
:bpchar::text, t0.v::varchar(9), t0.v::char(6), t0.v::char(2), t0.v || '|', concat(t0.v, '|'), length(t0.v), octet_length(t0.v)
:bytea::text, :uuid::text, :mood::text
:inet::text, t0.v = t0.v, concat(t0.v)
:ints::text[], t0.v::int8[], t0.v::numeric(5, 1)[], t0.v::text, t0.v::float8[]
:numerics::int[]
:json::jsonb, t0.v::text, t0.v::jsonb::json
:jsonb::int4
:jsonb::bool
:jsonb::float8

-- Text
:text || :part, t0.v < t1.v, strpos(t0.v, t1.v), starts_with(t0.v, t1.v), t0.v ^@ t1.v
:text || 1.50 || true || date '2020-01-31'
length(:text), octet_length(t0.v), bit_length(t0.v), lower(t0.v), upper(t0.v), ascii(t0.v), md5(t0.v), reverse(t0.v)
initcap(:text), normalize(t0.v), quote_ident(t0.v), quote_literal(t0.v), quote_nullable(t0.v), quote_literal(1.5), quote_nullable(2)
chr(:int4)
trim(:text), ltrim(t0.v), rtrim(t0.v), btrim(t0.v, :part), ltrim(t0.v, t1.v), rtrim(t0.v, t1.v)
left(:text, :int4), right(t0.v, nullif(t1.v, -2147483648))
lpad(:text, :small), rpad(t0.v, t1.v), repeat(t0.v, t1.v)
lpad(:text, :small, :part), rpad(t0.v, t1.v, t2.v)
repeat('ab', 2147483647)
replace(:text, :part, :part), translate(t0.v, t1.v, t2.v)
substr(:text, :int4)
substring(:text from :small for :small)
substr(:text, :int4, :int4)
overlay(:text placing 'XY' from :small)
overlay(:text placing 'XY' from :small for :small)
split_part(:text, :part, :small)
string_to_array(:text, :part), string_to_array(t0.v, t1.v, 'a')
to_hex(:int4), to_hex(:int8)
concat(:part, :bool, 1.50), concat_ws(t0.v, t1.v, 2, null, 0.5::float8)
format('%s %L %5s|%-3s|%% %1$s', :text, :bool, 1.5, null)
format('%I %*s', :text, :small, 'x')
format(:like, 1)
:bpchar = :bpchar, t0.v < t1.v, t0.v like 'a%', t0.v in ('a', 'abcd ')
:text < :text collate "C", greatest(t0.v, t1.v)
:mood < :mood, greatest(t0.v, t1.v), enum_range(t0.v, t1.v), enum_range(t0.v), enum_first(t0.v), enum_last(t0.v)
:uuid < :uuid, num_nulls(t0.v, t1.v), num_nonnulls(t0.v, 1)

-- Bytes
:bytea || :bytea, t0.v < t1.v, position(t1.v in t0.v), btrim(t0.v, t1.v)
length(:bytea), bit_length(t0.v), md5(t0.v), sha256(t0.v), bit_count(t0.v), encode(t0.v, 'hex'), encode(t0.v, 'base64'), encode(t0.v, 'escape')
substr(:bytea, :small), substr(t0.v, t1.v, :small)
get_byte(:bytea, :small), get_bit(t0.v, t1.v), set_byte(t0.v, t1.v, 300)
convert_from(:bytea, 'UTF8')
convert_to(:text, 'LATIN1')
decode(:other_text, 'escape')
decode('YWJj', 'base64'), decode('00Ff', 'hex')

-- Patterns
:text like :like, t0.v not ilike t1.v
:text like 'a%', t0.v ilike '%É%', t0.v like '_', t0.v not like '%\%_', t0.v like '%_b%_', t0.v like null
:text like :like escape 'b'
:text similar to :like
:text similar to '(a|H)%[b-x]', substring(t0.v, '%#"l+#"o%', '#')
! :text ~ :regex
! :text !~* :regex
regexp_like(:text, '^l', 'n'), regexp_like(t0.v, 'A B', 'ix'), regexp_like(t0.v, 'a')
substring(:text from :regex)
regexp_match(:text, :regex)
regexp_replace(:text, :regex, '<\1\&\\>')
regexp_replace(:text, :regex, '-', 'gi')
regexp_replace(:text, '\D', '', 'g'), regexp_replace(t0.v, '\s+', '_', 'g'), regexp_replace(t0.v, '[^a-z]', '-'), regexp_replace(t0.v, 'l', 'L', 'g')
regexp_replace(:text, '\w', '-', :small, :small)
regexp_split_to_array(:text, :regex)
regexp_count(:text, :regex)
regexp_instr(:text, '(l)(.)', :small, 1, 1, '', :small)
regexp_substr(:text, '\w+', :small, :small)

-- Arithmetic of dates and times [Europe/Berlin]
:date + :small, t1.v + t0.v, t0.v - t1.v
:date - :date, t0.v < t1.v
:date + :interval, t1.v + t0.v, t0.v - t1.v
:date + :time, t1.v + t0.v
:date < :timestamp, t0.v = :timestamptz
:timestamp + :interval, t1.v + t0.v, t0.v - t1.v
:timestamp - :timestamp, age(t0.v, t1.v)
:timestamptz + :interval
:timestamptz - :interval
:timestamptz - :timestamptz, age(t0.v, '2020-06-30')
:interval + :timestamptz
:endless - :endless
:endless::date - :endless::date
:time + :interval, t0.v - t1.v, t0.v - :time
:interval + :interval, t0.v - t1.v, t0.v < t1.v, t0.v = t1.v, - t0.v
:interval * :fraction, 2.5 * t0.v
:interval / :small
justify_days(:interval), justify_hours(t0.v), justify_interval(t0.v)
make_interval(:small, 2, days => :small, secs => 1.5)
make_date(:small, :small, 29)
make_time(:small, 5, 6.5)
make_timestamp(2020, :small, 2, 3, 4, 5.5), make_timestamptz(2020, t0.v, 2, 3, 4, 5), make_timestamptz(2020, t0.v, 2, 3, 4, 5, 'Asia/Tokyo')
! :timestamptz at time zone :zone
! (:timestamp + interval '0') at time zone :zone
:timestamptz at time zone interval '5:30', :timestamp at time zone interval '-1 hour'
to_timestamp(:float8)
date_bin(:interval, :timestamp, '2001-01-01 00:05')
date_bin('15 min', :timestamptz, '2001-01-01')
(:time, :time) overlaps (:time, :time)
(:date, :interval) overlaps (date '2020-01-01', date '2020-03-01')
select now() - clock_timestamp() < '1 min', current_date = now()::date, localtimestamp::date = current_date, localtime is null, age(current_date)

-- Fields of dates and times [Asia/Kolkata]
extract(year from :date), extract(epoch from t0.v), extract(dow from t0.v), extract(julian from t0.v), extract(century from t0.v)
extract(second from :timestamp), extract(milliseconds from t0.v), extract(epoch from t0.v), extract(week from t0.v)
extract(epoch from :interval), extract(second from t0.v), extract(day from t0.v)
! extract(hour from :date)
extract(month from :endless), extract(epoch from t0.v), date_part('year', t0.v), date_trunc('month', t0.v), date_trunc('century', t0.v)
! date_part(:field, :date)
! date_part(:field, :timestamp)
! date_part(:field, :timestamptz)
! date_part(:field, :time)
! date_part(:field, :interval)
! date_trunc(:unit, :timestamp)
! date_trunc(:unit, :interval)

-- Truncation across a change of clocks [Europe/Berlin]
! date_trunc(:unit, :timestamptz)
! date_trunc('day', :timestamptz, :zone), date_trunc('month', t0.v, 'UTC')

-- Formats [Europe/Berlin]
to_char(:timestamp, 'YYYY-MM-DD HH24:MI:SS'), to_char(t0.v, 'YYYY-MM'), to_char(t0.v, ''), to_char(:endless, 'YYYY')
to_char(:timestamp, 'FMDay, FMDDth Month YY "at" HH12:MI am MS US FF2 Dy MON mon BC Y,YYY')
to_char(:timestamp, 'IYYY-IW-ID IDDD DDD D W WW Q CC J RM SSSS FMMM/FMHH24 a.m. TZ')
to_char(:timestamptz, 'YYYY-MM-DD"T"HH24:MI:SSOF TZ TZH:TZM'), to_char(t0.v, 'DD.MM.YYYY HH24')
to_char(:interval, 'YYYY MM DD HH24:MI:SS.MS HH12')
to_char(:interval, 'Day')
to_char(:decimal, '999.9'), to_char(t0.v, 'FM9,999.99'), to_char(t0.v, '0000'), to_char(t0.v, 'FM990.00'), to_char(t0.v, '9G999D99')
to_char(:decimal, 'S999.99'), to_char(t0.v, '999.99S'), to_char(t0.v, '999MI'), to_char(t0.v, '9999PR'), to_char(t0.v, 'SG999'), to_char(t0.v, 'PL99')
to_char(:decimal, 'FM$999,999.00'), to_char(t0.v, 'L99.9"%"'), to_char(t0.v, '.99'), to_char(t0.v, 'FM9.90'), to_char(t0.v, '90.9')
to_char(:int4, '999th'), to_char(t0.v, 'FM000'), to_char(t0.v, 'RN'), to_char(t0.v, 'FMrn'), to_char(t0.v, '9,999,999,999')
to_char(nullif(nullif(nullif(:float8, 'NaN'), 'Infinity'), '-Infinity'), '9990.99')
to_char(1.1::float4, '9.99999999')
to_number('12,454.8-', '99G999D9S'), to_number('-1.55', 'S9.9'), to_number('$1,234', 'L9,999'), to_number(' 42', '999')
to_number('x', '9')
to_date('05 Dec 2000', 'DD Mon YYYY'), to_date('20200131', 'YYYYMMDD'), to_date('1/2/99', 'MM/DD/YY'), to_date('2020-060', 'YYYY-DDD')
to_date('2020', 'YYYY-MM'), to_date('march 5, 2021', 'Month DD, YYYY'), to_date('2020-53-5', 'IYYY-IW-ID'), to_date('44 BC', 'YYYY BC')
to_date('2020-02-30', 'YYYY-MM-DD')
to_date('x', 'YYYY')
to_timestamp('2020-07-01 03:04:05.6 pm', 'YYYY-MM-DD HH12:MI:SS.MS am'), to_timestamp('2020-07-01T10:00 -05:30', 'YYYY-MM-DD"T"HH24:MI TZH:TZM')

-- Arrays
array[:text, 'x'], array[t0.v::char(2)]
array[:float8], array[:bool, null], array[:date]
array[:ints, :ints]
(:ints)[:small], (t0.v)[2][1], (t0.v)[t1.v:2], (t0.v)[2:]
(:words)[1], cardinality(t0.v), array_to_string(t0.v, '-'), array_to_string(t0.v, '', '*')
array_length(:ints, :small), array_lower(t0.v, t1.v), array_upper(t0.v, t1.v), array_ndims(t0.v), array_dims(t0.v), cardinality(t0.v)
:ints || :ints
:ints || :small, t1.v || t0.v, array_append(t0.v, t1.v)
array_prepend(:part, :words), array_cat(t1.v, '{z}')
array_position(:ints, :small), array_positions(t0.v, t1.v), array_position(t0.v, t1.v, 4)
array_remove(:ints, :small)
array_replace(:words, :part, 'z')
array_remove(:words, :part)
trim_array(:ints, :small)
array_fill(:part, array[2, :small]), array_fill(1, array[2], array[5])
:ints @> :ints, t0.v <@ t1.v, t0.v && t1.v, t0.v = t1.v
:words < :words, greatest(t0.v, t1.v)
:numerics = :numerics, t0.v < t1.v, t0.v @> t1.v
:small = any(:ints), t0.v <> all(t1.v), t0.v < any(t1.v), t0.v >= all(t1.v)
:numeric = any(:numerics), t0.v = any('{1.00,3}'), t0.v <> all(array[1, 2.5])
:text like any(array['a%', null]), t0.v = any('{}'), t0.v = any('{a,NULL}')

-- Records
row(:text, :decimal, array[1, 2], row(true, t0.v))
select s, row_to_json(s), to_jsonb(s), s::text, s is null, s is not null from sales s
select r, (r).price, row_to_json(r), r is not null, r = r from (select s r from sales s) q
select b, row_to_json(b), b is null from sales a left join sales b on a.id = b.id + 6
select row(rate, mood) from sales order by 1

-- JSON
to_json(:text), to_jsonb(t0.v)
to_json(:float8), to_json(:numeric), to_json(:bool)
to_json(:timestamp), to_json(:timestamptz), to_json(:date)
to_json(:interval), to_json(:bytea), to_json(:bpchar)
array_to_json(:ints), to_jsonb(:words), to_json(array[row(1, 'a')])
json_build_object(:part, :json, 1, array[1.0], true, null), json_build_array(t0.v, t1.v), json_build_array(), json_build_object()
jsonb_build_object('b', :json, 'a', 1), jsonb_build_array(t0.v, 1.0)
json_build_object('a')
json_object(:words), jsonb_object(t0.v)
json_object(:words, :words), jsonb_object(t0.v, t1.v)
:json -> :part, t0.v ->> t1.v, json_extract_path(t0.v, t1.v, '0'), json_extract_path_text(t0.v, 'b', 'c')
:json -> :small, t0.v ->> t1.v
:jsonb -> :small, t0.v ->> t1.v, t0.v -> 'a', t0.v ->> 'b'
:json #> nullif(:path, '{}'), t0.v #>> '{b}'
:jsonb #> :path, t0.v #>> t1.v
json_typeof(:json), json_strip_nulls(t0.v)
jsonb_typeof(:jsonb), jsonb_strip_nulls(t0.v), jsonb_pretty(t0.v)
json_array_length(:json)
jsonb_array_length(:jsonb)
:jsonb = :jsonb, t0.v < t1.v, t0.v @> t1.v, t0.v <@ t1.v, t0.v || t1.v
:jsonb ? :part, t0.v ?| :words, t0.v ?& t2.v
:jsonb - :part
:jsonb - :small
:jsonb - :words
:jsonb #- :path
jsonb_set(:jsonb, :path, '5'), jsonb_set(t0.v, t1.v, '5', false)
jsonb_insert(:jsonb, :path, '5'), jsonb_insert(t0.v, t1.v, '5', true)

-- Functions that return rows [Europe/Berlin]
select * from generate_series(5, 1, -2) with ordinality
select id, g from sales, generate_series(1, count) g
select generate_series(1, 3, count - 3) from sales
select * from generate_series(timestamp '2020-01-31', '2020-05-01', '1 month')
select * from generate_series(timestamptz '2020-03-28', '2020-03-30', '1 day')
select * from generate_series(1, 2.2, 0.5)
select generate_series(1, 2), generate_series(1::int8, 3), unnest(array['a'])
select id, u.* from intss, unnest(v) with ordinality u
select id, unnest(v), generate_subscripts(v, 1) from wordss
select id, u from intss left join lateral unnest(v) u on u > 1
select id, regexp_matches(v, '(\w)(\w)', 'g'), regexp_split_to_table(v, '\s'), string_to_table(v, ',') from texts
select id, e.* from jsons, json_each(v) e where json_typeof(v) = 'object' and id = 9
select e.*, k from jsonb_each_text('{"a": "x y", "b": null}') e, json_object_keys('{"q": 1}') k
select json_array_elements('[1, {"a" : 2}]'), jsonb_array_elements_text('["a", null, 1.0]')
select jsonb_array_elements('{}')
select * from unnest(array[row(1, 'a')::text])

-- Aggregates
select shop, count(*), count(price), count(distinct rate), sum(count), sum(id::int8), sum(price), sum(rate), sum(weight), sum(took) from sales group by 1
select shop, avg(count), avg(price), avg(rate), avg(weight), avg(took), sum(distinct rate), avg(distinct count) from sales group by 1
select min(shop), max(item), min(mood), max(day), min(rate), max(rate), max(took), min(array[count]), sum(price) filter (where id > 2) from sales
select sum(v), avg(v), min(v), max(v) from numerics where id < 15
select sum(v), max(v) from numerics
select sum(v), avg(v), variance(v), stddev_pop(v) from int8s
select sum(case when id > 2 then price else 0 end) / sum(price), round(avg(price), 1) from sales
select count(*), sum(price), sum(rate), avg(count), array_agg(id), json_agg(id), string_agg(shop, ','), stddev(count) from sales where false
select shop, stddev(count), var_pop(price), stddev_pop(rate), variance(distinct count), var_samp(price) from sales group by 1
~ select shop, stddev(weight), var_pop(weight), corr(weight, id), covar_pop(weight, id), covar_samp(weight, id) from sales group by 1
~ select shop, regr_slope(weight, id), regr_intercept(weight, id), regr_r2(weight, id), regr_r2(1, id), regr_count(weight, id), regr_avgx(weight, id),
    regr_avgy(weight, id), regr_sxx(weight, id), regr_sxy(weight, id), regr_syy(weight, id) from sales group by 1
select variance(v), avg(v), sum(v), max(v) from float8s where id > 15
select bool_and(id > 1), bool_or(count > 5), every(true), bit_and(count), bit_or(id), bit_xor(id) from sales
select array_agg(item order by id desc), array_agg(distinct rate), array_agg(distinct mood order by mood desc), array_agg(array[id, count] order by id) from sales
select string_agg(shop, ', ' order by id), string_agg(distinct shop, null), string_agg(shop, id::text order by id), string_agg(shop::bytea, '\x00' order by id) from sales
select json_agg(price order by id), json_agg(s order by id), jsonb_agg(shop order by id), json_object_agg(id, day order by id), jsonb_object_agg(id, rate) from sales s
select json_object_agg(shop, 1) from sales
select shop, percentile_cont(0.3) within group (order by weight), percentile_disc(0.5) within group (order by rate desc), mode() within group (order by count),
    percentile_cont(0.25) within group (order by took) from sales group by 1
select percentile_cont(array[0, null, 0.5, 1]) within group (order by price desc), percentile_disc(array[0, 0.9]) within group (order by mood) from sales
select percentile_cont(1.5) within group (order by id) from sales

-- Grouping
select rate, item, count(*) from sales group by rate, item having rate > 0 or item = 'bolt'
select count(*), max(trim_scale(v)) from numerics group by v
select id % 2, (id % 2) * 1.5, sqrt(id % 2), sum(price) from sales group by id % 2 order by 1
select shop, rate, grouping(shop, rate), count(*) from sales group by cube (shop, rate)
select lower(shop), mood, grouping(mood), sum(count) from sales group by rollup (lower(shop), mood)
select 'a', 1 from sales group by 1, 2
select 1 from sales having true
select shop, (select count(*) from sales b where b.shop = a.shop), rank() over (order by sum(rate)) from sales a group by shop
select distinct rate, item from sales order by rate desc, item
select distinct on (shop) shop, id from sales order by shop, rate desc, id
select count(*) from (select distinct v from jsonbs) q

-- Windows
select id, row_number() over w, rank() over (order by rate), dense_rank() over (order by mood), percent_rank() over w, cume_dist() over w, ntile(3) over w
    from sales window w as (order by id)
select id, lag(price) over w, lead(rate, 2, 0) over w, lag(id, -1) over w, lag(id, count) over w, first_value(item) over w, last_value(day) over w,
    nth_value(shop, 2) over w from sales window w as (partition by shop order by id)
select nth_value(id, 0) over () from sales
select ntile(0) over () from sales
select id, sum(price) over w, avg(count) over w, sum(rate) over w, max(rate) over w, array_agg(id) over w, count(*) filter (where id > 2) over w,
    stddev(price) over w, string_agg(shop, '') over w from sales window w as (order by id rows between 1 preceding and 1 following)
select id, count(*) over (order by day range '1 day' preceding), sum(id) over (order by price desc range between 1.5 preceding and 0.75 following),
    sum(id) over (order by count groups between 1 preceding and current row exclude ties), count(*) over (partition by rate) from sales

-- Queries
select v from numerics order by v desc, id
select v from jsonbs order by v, id
select v from intervals order by v nulls first, id
select id from sales order by 'a'::text, id limit 2 offset 1
select id from sales order by id limit null offset (select 6)
select id from sales limit -1
select id from sales offset 1 - 2
select count(*) from (select from sales limit 9223372036854775807) q
select count from sales order by count fetch first 4 rows with ties
select rate from sales union select price from sales where id > 3
select rate from sales intersect all select 1.0 from sales where id < 3 except select 7
select item from sales except all select 'nut'::char(9) order by 1
select count from sales intersect select id from sales
values (1, 1.5, 'a'), (2, 2, null)
select id, price in (select rate from sales where id < 4), rate > all (select price from sales where id < 3), (id, count) in (select 3, null::int),
    (id, count) not in (select 1, 3), shop like any (select 'n%'), mood < any (select mood from sales) from sales
select (select id from sales)
select id, array(select b.shop from sales b where b.id < a.id order by b.rate desc, b.id limit 3), exists (select from sales b where b.id > a.id) from sales a
select array(select distinct mood from sales order by 1), array(select id from sales where false)
select a.id, b.id from sales a full join sales b on a.rate = b.price
select a.id, l.* from sales a left join lateral (select b.id from sales b where b.id > a.id order by b.id limit 1) l on true
with recursive r (n, x, t) as (select 1, 1.5, 'a' union all select n + 1, x * 10.5, t || n from r where n < 20) select * from r
with recursive r (n) as (select 1.0 union select n + 100 from r where n < 500) select * from r
with recursive r (n) as (select 1 union all select n + 1 from r) select * from r limit 3
with a as materialized (select id from sales) select count(*) from a, a b where a.id < b.id
select case when count <> 3 then 6 / (count - 3) end, coalesce(id, 1 / (id - id)) from sales
select id, array(select unnest(v)), array(select generate_series(0, id)), (select string_agg(u::text, ',') from unnest(v) u) from intss
select mode() within group (order by 0), mode() within group (order by rate), string_agg('x', ',' order by 'a'::text) from sales
select count(*) from sales where (id * 2000000000) is not null
select x from (select id * 2000000000 as x from sales) s where x is null
select id, row_number() over (order by sqrt(weight + 1) / 2, id) from sales
select id, (id, count) not in (select b.count, b.id from sales b where b.shop = a.shop), (id, 3) in (select b.id, b.count from sales b where b.shop = a.shop) from sales a
select distinct shop, 'a'::text c2 from sales order by c2, 1
select sum(id / 7.0), sum(1e-9 * id / -3), sum(id * 9999 / 9999.0), sum(100000 / (id * 0.0001)), round(sum(rate) / -7, 3) from sales
:json ->> 'a', t0.v ->> 'b', t0.v ->> 'zz', json_build_object('k', :text, 'n', -1, 'z', 1e30, 'm', 1.50) ->> 'k'
'{"a": -0, "b": 18446744073709551616, "c": true}'::json ->> 'a', '{"b": 18446744073709551616}'::json ->> 'b'
select shop, sum(coalesce(price, 0) * count + 1), avg(case when id > 4 then 0.125 when id > 2 then id else price end), sum(case when id > 9 then price else 0 end) from sales group by 1
select distinct 'A'::text, jsonb_agg(shop order by shop) from sales
select distinct on ('a'::text) 1, count(*) over (partition by 'b'::text) from sales
select sum(id) over (order by id rows -1 preceding) from sales
select count(id * 2000000000) from sales
date '5874897-01-01' < now(), date '5874897-01-01' > timestamp '2020-01-01', :endless > now(), t0.v::date = timestamptz 'infinity'
