-- Queries of the shapes that Metabase, DBeaver, Superset and Grafana send when they connect and sync.

-- Metabase: tables
select n.nspname, c.relname, case c.relkind when 'r' then 'TABLE' when 'v' then 'VIEW' else null end as "type",
  d.description, stat.relname
from pg_catalog.pg_class c join pg_catalog.pg_namespace n on c.relnamespace = n.oid
  left join pg_catalog.pg_description d on c.oid = d.objoid and d.objsubid = 0 and d.classoid = 'pg_class'::regclass
  left join pg_stat_user_tables stat on n.nspname = stat.schemaname and c.relname = stat.relname
where n.nspname !~ '^pg_' and n.nspname <> 'information_schema' and c.relkind in ('r', 'p', 'v', 'f', 'm')
order by "type", 1, 2;

-- Metabase: what may be read
with readable as (
  select t.schemaname, t.objectname,
    pg_catalog.has_any_column_privilege(current_user, '"' || replace(t.schemaname, '"', '""') || '"."' || t.objectname || '"', 'select') as "select"
  from (select schemaname, tablename as objectname from pg_catalog.pg_tables
    union select schemaname, viewname from pg_catalog.pg_views
    union select schemaname, matviewname from pg_catalog.pg_matviews) t
  where t.schemaname !~ '^pg_' and t.schemaname <> 'information_schema'
    and pg_catalog.has_schema_privilege(current_user, t.schemaname, 'usage'))
select * from readable order by 1, 2;

-- Metabase: fields
select c.table_schema, c.table_name, c.ordinal_position - 1 as place, c.column_name,
  case when c.udt_schema in ('public', 'pg_catalog') then format('%s', c.udt_name) end, keyed.column_name is not null,
  col_description(cast(cast(format('%I.%I', cast(c.table_schema as text), cast(c.table_name as text)) as regclass) as oid), c.ordinal_position),
  (column_default is null or lower(column_default) = 'null') and is_nullable = 'NO' and not is_identity <> 'NO'
from information_schema.columns c left join (
    select tc.table_schema, tc.table_name, kc.column_name
    from information_schema.table_constraints tc join information_schema.key_column_usage kc using (constraint_name, table_schema, table_name)
    where tc.constraint_type = 'PRIMARY KEY') keyed using (table_schema, table_name, column_name)
where c.table_schema !~ '^information_schema|pg_'
union all
select 'x', pc.relname, pa.attnum - 1, pa.attname, null, false, null, false
from pg_class pc join pg_attribute pa on pa.attrelid = pc.oid where pc.relkind = 'm'
order by table_schema, table_name, place;

-- Metabase: foreign keys
select c.conrelid::regclass::text, here.attname, c.confrelid::regclass::text, there.attname
from pg_constraint c join pg_attribute here on c.conrelid = here.attrelid join pg_attribute there on c.confrelid = there.attrelid
where c.contype = 'f'::char and here.attnum = any(c.conkey) and there.attnum = any(c.confkey);

-- Metabase: the first column of each index
select trim(both '"' from pg_catalog.pg_get_indexdef(listed.indexrelid, listed.place, false)), listed.indexrelid::regclass
from (select i.indexrelid, (information_schema._pg_expandarray(i.indkey)).n as place from pg_index i
  join pg_class c on c.oid = i.indrelid join pg_namespace n on n.oid = c.relnamespace
  where n.nspname in ('public', 'sales') and pg_get_expr(i.indpred, i.indrelid) is null) listed
where listed.place = 1 order by 1, listed.indexrelid::regclass::text;

-- Metabase: enums
select nspname, typname from pg_type t join pg_namespace n on n.oid = t.typnamespace
where t.oid in (select distinct enumtypid from pg_enum e);

-- Metabase: a probe
select true as "_" from "public"."people" where 1 <> 1 limit 0;

-- Grafana: version and extensions
select current_setting('server_version_num')::int / 10000, (select extversion from pg_extension where extname = 'timescaledb');

-- Grafana: tables, qualified where they are not on the path
select case when quote_ident(table_schema) in (
    select case when trim(s[i]) = '"$user"' then user else trim(s[i]) end
    from generate_series(array_lower(string_to_array(current_setting('search_path'), ','), 1),
      array_upper(string_to_array(current_setting('search_path'), ','), 1)) as i,
      string_to_array(current_setting('search_path'), ',') s)
  then quote_ident(table_name) else quote_ident(table_schema) || '.' || quote_ident(table_name) end as "table"
from information_schema.tables where quote_ident(table_schema) not in ('information_schema', 'pg_catalog') order by 1;

-- Grafana: columns
select quote_ident(column_name) as "column", data_type as "type" from information_schema.columns
where case when array_length(parse_ident('public.things'), 1) = 2
  then quote_ident(table_schema) = (parse_ident('public.things'))[1] and quote_ident(table_name) = (parse_ident('public.things'))[2]
  else false end
order by ordinal_position;

-- Superset: schemas, and other tables
select nspname from pg_namespace where nspname not like 'pg_%'
union all select c.relname from pg_class c where c.relkind = 'f' order by 1;

-- Superset: databases, and the backend that runs a query
select count(*), pg_backend_pid() > 0, version() like 'PostgreSQL 15.%' from pg_database where datistemplate = false and datname = current_database();

-- DBeaver: the session
select current_schema(), session_user = current_user or true, (select setting from pg_catalog.pg_settings where name = 'standard_conforming_strings');

-- DBeaver: key words
select string_agg(word, ',' order by word) from pg_catalog.pg_get_keywords() where word <> all ('{a,abs,zone}'::text[]) and catcode = 'R';

-- DBeaver: types
select t.typname, t.typlen, t.typbyval, t.typtype, t.typcategory, t.typalign, t.typstorage, t.typinput, t.typreceive::text, t.typcollation,
  c.relkind, format_type(nullif(t.typbasetype, 0), t.typtypmod), format_type(t.oid, null), format_type(t.oid, -1), et.oid::regtype
from pg_catalog.pg_type t left outer join pg_catalog.pg_type et on et.oid = t.typelem and t.typlen = -1
  left outer join pg_catalog.pg_class c on c.oid = t.typrelid
where t.typname ~ '^_?(bool|bpchar|bit|int[248]|float[48]|numeric|time.*|interval|uuid|jsonb?|mood|money|inet|daterange)$' and t.typnamespace in (11, 2200)
order by 1;

-- DBeaver: tables
select c.relname, c.relkind, c.relnatts, c.relhasindex, pg_catalog.pg_get_expr(c.relpartbound, c.oid), pg_catalog.pg_get_partkeydef(c.oid)
from pg_catalog.pg_class c where c.relnamespace = 'public'::regnamespace and c.relkind not in ('i', 'I', 'c') order by 1;

-- DBeaver: columns
select c.relname, a.attname, a.attnum, a.attlen, a.atttypmod, a.attnotnull, a.attidentity, pg_catalog.pg_get_expr(ad.adbin, ad.adrelid, true), dep.objid
from pg_catalog.pg_attribute a inner join pg_catalog.pg_class c on (a.attrelid = c.oid)
  left outer join pg_catalog.pg_attrdef ad on (a.attrelid = ad.adrelid and a.attnum = ad.adnum)
  left outer join pg_depend dep on dep.refobjid = a.attrelid and dep.deptype = 'i' and dep.refobjsubid = a.attnum and dep.classid = dep.refclassid
where not a.attisdropped and a.attnum > 0 and c.oid in ('things'::regclass, 'people'::regclass) order by 1, 3;

-- DBeaver: indexes
select c.relname, i.indkey as keys, i.indoption, i.indkey[0], i.indkey[1], array_lower(i.indkey, 1), array_upper(i.indkey, 1), i.indkey::text,
  array(select generate_subscripts(i.indkey, 1)), 2 = any(i.indkey), (i.indkey::int2[])[0:0], pg_get_indexdef(i.indexrelid), i.indisunique
from pg_catalog.pg_index i inner join pg_catalog.pg_class c on c.oid = i.indexrelid
where c.relnamespace::regnamespace::text in ('public', 'sales') order by 1;

-- DBeaver: constraints
select c.conname, c.contype, c.conkey, c.confkey, c.confupdtype, pg_get_constraintdef(c.oid), c.confrelid::regclass, 'on ' || c.conrelid::regclass,
  case when c.contype = 'f' then c.conindid::regclass end, case when c.contype = 'c' then "substring"(pg_get_constraintdef(c.oid), 7) end
from pg_catalog.pg_constraint c where c.connamespace in (select oid from pg_namespace where nspname in ('public', 'sales')) order by 1;

-- DBeaver: the rest of its tree
select (select count(*) from pg_catalog.pg_event_trigger), (select count(*) from pg_catalog.pg_proc p where p.pronamespace = 2200),
  (select count(*) from pg_catalog.pg_inherits), (select count(*) from pg_foreign_server), (select amname from pg_am where oid = 403),
  (select spcname from pg_tablespace order by oid limit 1), pg_catalog.pg_encoding_to_char(6), pg_size_pretty(123456789::bigint);

-- Any tool: columns
select table_name, column_name, is_nullable, data_type, character_maximum_length, character_octet_length, numeric_precision,
  numeric_precision_radix, numeric_scale, datetime_precision, udt_schema, udt_name, dtd_identifier, is_generated
from information_schema.columns where table_schema in ('public', 'sales') order by 1, ordinal_position;

-- Any tool: references
select r.constraint_name, r.unique_constraint_name, k.column_name, k.position_in_unique_constraint, u.table_name, u.column_name
from information_schema.referential_constraints r join information_schema.key_column_usage k using (constraint_name)
  join information_schema.constraint_column_usage u using (constraint_name);

-- Any tool: names
select to_regclass('doctors'), to_regclass('PEOPLE'), to_regclass('sales."Targets"'), to_regtype('character varying(3)[]'), to_regtype('diagnosis'),
  'mood'::regtype::text, 'pg_class'::regclass::oid, 23::regtype, pg_typeof(1.5), (select pg_typeof(sum(id))::text from people);

-- Any tool: names in arrays, rows and JSON
select array_agg(oid::regclass order by relname), json_agg(oid::regclass order by relname), row('people'::regclass),
  format('%s', 'people'::regclass), (select row_to_json(t) from (select typinput from pg_type where typname = 'int4') t)
from pg_class where oid = any('{people,orders}'::regclass[]) and oid = any(array['orders', 'people'::text]::regclass[]);
