-- The awkward values of differential.py. `:int4` takes each of those in `int4s`, and NULL.
create type mood as enum ('sad', 'ok', 'happy');

create function awkward(name text, type text, variadic texts text[]) returns void language plpgsql as $$
begin
    execute format('create table %I (id int, v %s)', name || 's', type);
    execute format('insert into %I select n, t::%s from unnest($1 || null::text) with ordinality u (t, n)', name || 's', type)
        using texts;
end $$;

select
    awkward('bool', 'bool', 't', 'f'),
    awkward('int2', 'int2', '0', '1', '-1', '7', '32767', '-32768'),
    awkward('int4', 'int4', '0', '1', '-1', '-7', '12', '65', '46341', '2147483647', '-2147483648'),
    awkward('int8', 'int8', '0', '2', '-1', '1234567', '9007199254740993', '9223372036854775807', '-9223372036854775808'),
    awkward('small', 'int4', '-9', '-2', '-1', '0', '1', '2', '3', '9'),
    awkward('float4', 'float4', '0', '1.1', '-2.5', '1e6', '123456.7', '3e38', '1e-30', 'NaN', '-Infinity'),
    awkward('float8', 'float8', '0', '-0', '1', '0.1', '0.5', '-2.5', '3.5', '1.005', '30', '1e15', '2147483647.5', '1e23',
        '1e308', '1e-300', '0.00001234', 'NaN', 'Infinity', '-Infinity'),
    awkward('decimal', 'numeric(12,2)', '0', '1', '0.05', '-0.5', '2.5', '-7.25', '1234.56', '9999999999.99'),
    awkward('fraction', 'numeric(4,4)', '0', '0.5', '-0.0001', '0.9999'),
    awkward('wide', 'numeric(38,10)', '0', '-3', '0.1234567891', '123456789012.3456789012'),
    awkward('numeric', 'numeric', '0', '0.00', '1', '1.0', '-1', '2.5', '-0.5', '3', '10', '0.000001', '-1234.5678', '0.95',
        '123456789012345678901234567890123456789012.5', '0.333333333333333333333333333333', 'NaN', 'Infinity', '-Infinity'),
    awkward('finite', 'numeric', '0', '1.0', '2.5', '-0.5', '-1234.5678', '0.499999999999999999999999999999', '12345678901234567890.5'),
    awkward('text', 'text', '', ' ', 'a', 'A', 'ab', 'Hello, wOrld 1x', ' a b ', 'é', 'Straße', E'e\u0301😀', 'a\b%_', 'it''s "q"',
        E'two\nlines\t\x1f', 'null', 'a,b,,c'),
    awkward('part', 'text', '', 'a', ',', 'l', 'ab ', 'é'),
    awkward('bpchar', 'char(4)', '', 'a', 'a b', 'abcd', E'a\t'),
    awkward('like', 'text', '', '%', 'a%', '_', '%_b%_', 'A_', 'a\\b\%\_', '%.%', 'É', '%l%l%d%'),
    awkward('regex', 'text', '', 'a', '^.$', 'a|ab', '(l+)(o)?', '\w+', '\s*', '[^a-z]', '\d|\D\y', '[[:upper:]]\S', 'l.*?o', 'o.l',
        '(a)|(b)', '[\\%]', '(?i)HELLO', 'x{2,1}', '(', '*a', '\q', '\u00e9', '***=b%'),
    awkward('number_text', 'text', '1', ' -12 ', '+7', '007', '1.5', '.5', '5.', '1e2', '1E-2', '0x1F', '1_0', '', 'abc', '1 2', '-0', '99999',
        '2147483648', '99999999999999999999', '1e400', '1e-400', 'nan', '-inf', 'Infinity', 't', 'YES', 'of', 'o', '1.005', '٣'),
    awkward('moment_text', 'text', '2020-01-31', '2020-1-5', '2020-02-30', '2020/01/31', '1/2/2020', '13/1/2020', '1/2/03', '20200131',
        '2020-01-31 10:20', '2020-01-31T10:20:30.1234567Z', '2020-01-31 10:20:30+05:30', '2020-01-31 10:20 -0800',
        '2020-03-29 02:30', '2020-10-25 02:30', '2020-01-31 24:00', '2020-01-31 25:00', '2020-01-31 10:20 PM', '2020-07-01 12:00 CET',
        '2020-07-01 12:00 America/New_York', '2020-07-01 12:00 UTC+3', '2020-07-01 12:00 No/Where', '2020-01-31 10:00+16',
        'Jan 5, 2020', '5 January 2020 3:04 am', '05-Jan-2020', 'Sun Jan 5 10:20:30 2020', '0044-03-15 BC', '12345-06-07',
        '20200131T102030', '2020.031', 'J2451187', 'epoch', '-infinity', '10:20', '10:20:60', 'allballs', '2020', '2020-01', '', 'soon',
        '0000-01-01'),
    awkward('time_text', 'text', '10:20', '1:2:3.1234567', '24:00', '24:01', '10:20:60', '12:05 am', '3:04 PM', '102030', '10:20+02',
        '2020-01-31 10:20', '2020-01-31', 'allballs', '10', ''),
    awkward('interval_text', 'text', '1 day', '1 year 2 mons', '-1 day +2 hours', '1.5 months', '1.55 years', '2.5 weeks', '90', '1 2:03:04.5',
        '-1:30', '1:30.5', '1-2', '-1-2 3 4:05:06', '@ 1 min ago', '3 d 4h', 'P1Y2M3DT4H5M6.5S', 'P2W', 'PT-36H', 'P0001-02-03T04:05:06',
        '1 decade 1 century 5 ms 7 us', '1 day 1 day', '1 fortnight', '', 'day', '1:60', '9999999999 days', '1 quarter'),
    awkward('array_text', 'text', '{}', '{a}', ' { a , "b c" , NULL , "NULL", d e } ', '{a\,b,"q\"r"}', '{{1,2},{3,4}}', '{{1},{2,3}}',
        '{1,{2}}', '[0:1]={a,b}', '[0:2]={a,b}', '{a,}', '{a', 'a', '{a}b', '{""}', '{"a"b}', ''),
    awkward('other_text', 'text', 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11', '{a0eebc999c0b4ef8bb6d6bb9bd380a11}', 'a0ee', '\x00 FF', '\xf',
        'a\\b\001', 'a\b', 'ok', '{"b": 1.50, "a": [1e2, null], "b": "\u00e9"}', '{a}', 'NaN', '"\u0000"', '01', ' true ', 'YWJj'),
    awkward('date', 'date', '2020-02-29', '2021-01-03', '2000-01-01', '1999-12-31', '1969-07-20', '0001-01-01', '0044-03-15 BC',
        '12345-06-07'),
    awkward('endless', 'timestamp', 'infinity', '-infinity', '2020-01-31'),
    awkward('time', 'time', '00:00', '10:20:30.5', '23:59:59.999999'),
    awkward('timestamp', 'timestamp', '2020-01-31 00:00', '2020-02-29 23:59:59.999999', '2020-03-29 02:30', '2020-10-25 02:30',
        '2000-01-01 12:00', '1969-12-31 23:59:59.25', '1500-06-15 01:02:03', '0044-03-15 12:00 BC'),
    awkward('timestamptz', 'timestamptz', '2020-01-31 23:30Z', '2020-03-28 01:30Z', '2020-10-24 00:30Z', '2020-10-25 00:30:01.5Z',
        '2020-10-25 01:30Z', '1969-12-31 23:59:59.25Z', '2100-07-01 00:00Z'),
    awkward('interval', 'interval', '0', '1 day', '24 hours', '1 mon', '30 days', '-1 year -2 mons', '1 mon -1 day 02:03:04.5',
        '-3 days 100:00:00', '15 min', '-00:00:01.000001', '1234 years 5 mons'),
    awkward('field', 'text', 'year', 'Months', 'quarter', 'week', 'day', 'hour', 'min', 'second', 'milliseconds', 'us', 'decade',
        'century', 'millennium', 'epoch', 'dow', 'isodow', 'doy', 'isoyear', 'timezone', 'timezone_hour', 'timezone_minute', 'eon'),
    awkward('unit', 'text', 'year', 'Months', 'quarter', 'week', 'day', 'hour', 'min', 'second', 'milliseconds', 'us', 'decade',
        'century', 'millennium', 'eon'),
    awkward('zone', 'text', 'UTC', 'europe/berlin', 'Asia/Kolkata', 'EST', 'CET', 'UTC+3', '-05:30', 'Nowhere'),
    awkward('bytea', 'bytea', '', 'a', '\x00ff5c', 'abc'),
    awkward('uuid', 'uuid', '00000000-0000-0000-0000-000000000001', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'),
    awkward('mood', 'mood', 'happy', 'ok', 'sad'),
    awkward('inet', 'inet', '10.0.0.1', '10.0.0.0/8', '::1'),
    awkward('ints', 'int4[]', '{}', '{1}', '{1,2,3}', '{12,NULL,1,1}', '{-7,10}', '[0:1]={1,2}', '{{1,2},{3,4}}'),
    awkward('words', 'text[]', '{}', '{a}', '{a,b}', '{"a b",NULL,"",A,"q\"\\"}', '{"null",é}'),
    awkward('numerics', 'numeric[]', '{1}', '{1.0}', '{10,2.50}', '{9}'),
    awkward('path', 'text[]', '{}', '{a}', '{a,0}', '{b,c}', '{-1}', '{9}', '{1,a}', '{NULL}'),
    awkward('json', 'json', 'null', ' 1.50 ', '"a\n\u00e9"', 'true', '[]', '{}', '[1, "a",null, [2] ]', '[0,{"a":null}]',
        '{"b": {"c" : 1e2}, "a": [1,  2], "a":[3, null], "":null}'),
    awkward('jsonb', 'jsonb', 'null', '1', '1.0', '-2.5', '10', '"a"', 'true', 'false', '[]', '{}', '[1]', '[1, "a", null, [2]]', '[0, {"a": null}]',
        '{"a": [1]}', '{"b": {"c": 1e2}, "a": [1, 2], "aa": null}');

create table sales (
    id int, shop text, item char(5), mood mood, day date, count int2, price numeric(8,2), rate numeric, weight float8, took interval
);
insert into sales values
    (1, 'north', 'nut', 'ok', '2020-01-01', 3, 1.50, 1.0, 0.5, '1 hour'),
    (2, 'north', 'nut', 'happy', '2020-01-02', 3, 2.25, 1.0, 1.5, '1 day'),
    (3, 'north', 'bolt', 'sad', '2020-01-02', -2, 10.00, 10, 2.25, '1 mon 5 min'),
    (4, 'South', 'bolt', 'sad', '2020-02-29', 7, null, -2.125, 8, null),
    (5, 'South', null, null, null, null, 0.05, 9.5, null, '-2 hours'),
    (6, 'é a', 'a "b', 'happy', '2021-01-01', 1, 99.99, 0.333333333333333333333333333333, -1, '0'),
    (7, null, 'nut', 'ok', '2020-01-01', 2, 1.50, null, 0.5, '1 hour'),
    (8, 'empty', null, null, null, null, null, null, null, null);
