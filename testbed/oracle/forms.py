"""The expressions that queries are generated from, by the type that they give.

`<type>` stands for any expression of that type. None of `FORMS` can fail on the shop's data, since which
rows an expression meets is up to each engine. `FAILING` is used only where that is certain.
"""

from typing import Final


def _table(text: str) -> dict[str, list[str]]:
    blocks = (block.split(":", 1) for block in text.strip().split("\n\n"))
    return {name: [form.strip() for form in forms.replace("\n", " ").split(" ; ")] for name, forms in blocks}


CONSTANTS: Final = _table(r"""
int: 0 ; 1 ; 2 ; 3 ; 7 ; 30 ; (-1) ; (-12) ; 37

big: 5::bigint ; 3000000000 ; (-7)::bigint

num: 0.5 ; 1.25 ; 10.0 ; (-2.50) ; 99.999 ; 0.00

float: 0.5::float8 ; (-2.25)::float8 ; 8::float8

text: 'a'::text ; ''::text ; 'A'::text ; 'é'::text ; 'XXXX'::text ; 'it''s'::text ; 'a '::text ; '4'::text ;
'DE'::text ; 'back\slash'::text

bool: true ; false

date: date '1980-01-01' ; date '2020-02-29' ; '2024-03-31'::date

time: timestamp '2024-02-29 12:30:00' ; timestamp '2024-06-01'

instant: timestamptz '2024-06-01 00:00:00+00' ; timestamptz '2024-03-01 01:00:00+02'

span: interval '1 day' ; interval '1 month' ; interval '90 minutes' ; interval '-1 year 2 days'

uuid: '00000000-0000-4000-8000-000000000001'::uuid

ints: array[1, 2, 3] ; '{30,null,7}'::int[] ; '{}'::int[]

texts: array['a', 'DE'] ; '{"x y",é}'::text[]

json: '{"a": 1, "b": [1, "x", null]}'::jsonb ; '[1, 2]'::jsonb
""")

FORMS: Final = _table(r"""
int: (<int> + <int>) ; (<int> - <int>) ; (<int> % 100 * 3) ; (<int> / 4) ; (<int> % 7) ; (- <int>) ;
abs(<int>) ; (<int> / nullif(<int>, 0)) ; mod(<int>, 3) ; length(<text>) ; char_length(<text>) ;
octet_length(<text>) ; strpos(<text>, <text>) ; position('a' in <text>) ; ascii(<text>) ; (<date> - <date>) ;
<bool>::int ; (<big> % 1000)::int ; (<num> % 1000)::int ; extract(year from <date>)::int ;
cardinality(<ints>) ; array_length(<texts>, 1) ; (<ints>)[1] ; array_position(<ints>, <int>) ; (<int> & 6) ;
num_nulls(<text>, <int>) ; jsonb_array_length(jsonb_build_array(<int>, <text>))

big: <int>::bigint ; (<big>::bigint + <int>) ; (<big> / 1000) ; (<big> % 10) ; abs(<big>::bigint)

num: (<num> + <num>) ; (<num> - <int>) ; (<num> * 1.5) ; (<num> * (<int> % 10)) ; round(<num>, 1) ;
round(<num>) ; trunc(<num>, 1) ; floor(<num>) ; ceil(<num>) ; abs(<num>) ; sign(<num>) ; (<num> / 3) ;
(<num> % 7) ; round(<num> / nullif(<int>, 0), 3) ; <int>::numeric ; <big>::numeric ; <num>::numeric(30,1) ;
extract(month from <date>) ; extract(dow from <date>) ; extract(hour from <time>) ;
extract(second from <time>) ; extract(epoch from <instant>) ; extract(week from <time>) ;
extract(quarter from <date>)

float: (<float> + <float>) ; (<float> * 2) ; (<float> / 4) ; (<float> - <int>) ; abs(<float>) ;
floor(<float>) ; ceil(<float>) ; round(<float>) ; <int>::float8 ; power((<int> % 10)::float8, 2) ;
date_part('day', <time>) ; floor(sqrt(abs(<float>))) ; round(<num>)::float8

text: upper(<text>) ; lower(<text>) ; (<text> || <text>) ; (<text> || <int>) ; concat(<text>, <int>, <text>) ;
concat_ws('-', <text>, <text>) ; left(<text>, 2) ; right(<text>, 3) ; left(<text>, -1) ;
substr(<text>, 2, 3) ; substring(<text> from 2) ; substring(<text> from <int> % 4 for 2) ; trim(<text>) ;
ltrim(<text>, 'a1') ; rtrim(<text>) ; replace(<text>, 'a', <text>) ; reverse(<text>) ; repeat(<text>, 2) ;
lpad(<text>, 6, '.') ; rpad(<text>, 3) ; split_part(<text>, '@', 2) ; translate(<text>, 'ae1', 'X') ;
md5(<text>) ; initcap(<text>) ; regexp_replace(<text>, '[0-9]+', '#', 'g') ; substring(<text> from '[a-z]+') ;
<int>::text ; <big>::text ; <date>::text ; <time>::text ; <bool>::text ; <uuid>::text ;
round(<num>, 2)::text ; <text>::varchar(3) ; to_char(<date>, 'YYYY-MM') ; to_char(<time>, 'DD Mon HH24:MI') ;
format('%s/%s', <text>, <int>) ; array_to_string(<texts>, ',') ; (<texts>)[2] ; (<json> ->> 'a') ;
(<json> #>> '{b,1}') ; jsonb_typeof(<json>) ; <json>::text ; row(<int>, <text>)::text ;
overlay(<text> placing '**' from 2) ; quote_literal(<text>) ;
json_build_object('k', <text>, 'd', <date>)::text

bool: (<bool> and <bool>) ; (<bool> or <bool>) ; (not <bool>) ; (<bool> is true) ; (<bool> is not false) ;
(<text> like '%a%') ; (<text> like '4%') ; (<text> not like '_') ; (<text> ilike 'a%') ; (<text> like '%\%') ;
(<text> ~ '^[0-4]') ; (<text> !~* 'x') ; starts_with(<text>, <text>) ; (<text> similar to '(a|1)%') ;
(<int> between <int> and <int>) ; (<num> > <int>) ; (<float> <= <int>) ; (<big> = <int>) ; (<date> < <time>) ;
(<int> in (<int>, <int>, 3)) ; (<text> not in (<text>, 'a')) ; (<int> = any(<ints>)) ;
(<text> <> all(<texts>)) ; (<ints> @> <ints>) ; (<texts> && <texts>) ; (<json> ? 'a') ; (<json> @> <json>) ;
((<int>, <text>) = (<int>, <text>)) ; ((<text>, <int>) < (<text>, <int>))

date: (<date> + <int> % 400) ; (<date> - 30) ; <time>::date ; <instant>::date ;
date_trunc('month', <date>)::date ; make_date(2020, abs(<int>) % 12 + 1, 15)

time: (<time> + <span>) ; (<date> - <span>) ; <date>::timestamp ; date_trunc('week', <time>) ;
date_trunc('hour', <time>) ; (<instant> at time zone 'Asia/Kolkata') ; <instant>::timestamp

instant: (<instant> + <span>) ; (<time> at time zone 'UTC') ; date_trunc('year', <instant>) ;
<date>::timestamptz

span: (<span> + <span>) ; (<int> % 50 * interval '1 hour') ; (<time> - <time>) ; age(<time>, <time>) ;
make_interval(days => <int> % 40)

ints: array[<int>, <int>] ; (<ints> || <ints>) ; array_append(<ints>, <int>) ; array_remove(<ints>, 1) ;
(<ints>)[1:2]

texts: array[<text>, <text>] ; string_to_array(<text>, 'a') ; regexp_split_to_array(<text>, '[@.]')

json: jsonb_build_object('a', <text>, 'b', <texts>) ; jsonb_build_array(<int>, <bool>, <date>) ;
to_jsonb(<text>) ; to_jsonb(<ints>) ; (<json> -> 'b') ; (<json> || <json>)
""")

# `<same>` is the type that is wanted, or for conditions any one type.
GENERIC: Final = [
    "coalesce(<same>, <same>)",
    "nullif(<same>, <same>)",
    "case when <bool> then <same> else <same> end",
    "case when <bool> then <same> end",
    "case <int> when 1 then <same> when 2 then <same> end",
    "greatest(<same>, <same>)",
    "least(<same>, <same>)",
]
CONDITIONS: Final = [
    *(f"(<same> {operator} <same>)" for operator in ("=", "=", "<>", "<", ">=", "is distinct from")),
    "(<same> is null)",
    "(<same> is not null)",
    "(<same> is not distinct from <same>)",
]

# These are also window functions. Their results do not depend on the order of their rows.
AGGREGATES: Final = _table("""
big: count(*) ; count(<text>) ; count(<big>) ; sum(<int>)

int: min(<int>) ; max(<int>)

num: sum(<num>) ; avg(<int>) ; avg(<num>) ; sum(<big>)::numeric ; max(<num>)

float: sum(<float>) ; min(<float>)

text: min(<text>) ; max(<text>)

bool: bool_and(<bool>) ; bool_or(<bool>)

date: min(<date>)

time: max(<time>)
""")

# A repeated `<type=>` is the same expression again.
ORDERED_AGGREGATES: Final = _table("""
big: count(distinct <text>) ; count(distinct <big>) ; count(distinct <int>)

int: percentile_disc(0.5) within group (order by <int>) ; mode() within group (order by <int>)

num: round(stddev(<int>), 4) ; round(var_pop(<num>), 2)

float: percentile_cont(0.25) within group (order by <float>)

text: string_agg(<text=>, ',' order by <text=>) ; string_agg(distinct <text=>, '' order by <text=>)

ints: array_agg(<int=> order by <int=> desc)

texts: array_agg(distinct <text=> order by <text=>)

json: jsonb_agg(<text=> order by <text=>)
""")

FAILING: Final = [
    "<text>::int",
    "<text>::numeric",
    "<text>::date",
    "<text>::uuid",
    "<text>::boolean",
    "<text>::jsonb",
    "(100 / <int>)",
    "(100 / (<int> - 99))",
    "(100 / (<int> - 37))",
    "(1.0 / <num>)",
    "(1 / (<float> - 99))",
    "(<int> % <int>)",
    "(<int> * 30000000)",
    "(<big> * 4000000000000)",
    "<big>::smallint",
    "<num>::numeric(4,2)",
    "sqrt(<float>)",
    "sqrt(50 - <float>)",
    "ln(<int>)",
    "exp(<float> * 10)",
    "substr('abc', 1, 50 - <int>)",
    "make_date(2020, <int>, 1)",
    "chr(abs(<int>))",
]

# On the shop's data these fail only on values that the role cannot see, so they must never fail.
FAILING_UNSEEN: Final = _table("""
int: (100 / (<int> - 99) < 1) ; (ln(abs(<int> - 99)) > 1) ; (<int> % 100 * 22000000 > 0) ;
(substr('abc', 1, abs(<int> - 99) - 1) <> '')

float: (1 / (<float> - 99) < 0) ; (sqrt(50 - <float>) > 1) ; (exp(<float> * 10) > 0)

text: (substring(<text> from 'zsec.*')::int = 1) ; (1 / (1 - sign(strpos(<text>, 'zsec'))) = 1)
""")
