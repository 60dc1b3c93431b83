import pytest

from louver_policies.model import Filter

SHOP = {
    "customers": "person: id",
    "orders": "person: customer_id",
    "tickets": "person: customer_id",
    "lines": "person: {via: order_id, table: orders, key: id}",
    "returns": "person: {via: line_id, table: lines, key: id}",
    "products": "person: none",
    "report": "",
}
KINDS = {
    "customers": "people: {customer: id}",
    "staff": "people: {staff: id}",
    "sales": "people: {customer: customer_id, staff: staff_id}",
    "lines": "people: {customer: {via: sale_id, table: sales, key: id}}",
    "shifts": "people: {staff: staff_id}",
}
UNNAMED = {"patients": "person: mrn", "visits": "person: mrn", "bills": "person: mrn"}
OF_DE = "customer_id in customers.id[de]"


def policy(tables, reads, rows, role="reads: [s.{}]"):
    listed = ", ".join(f"{name}: {{columns: {{id: public}}, {people}}}" for name, people in tables.items())
    return f"""
        sources: {{s: {{url: s.duckdb, tables: {{{listed}}}}}, other: {{url: o, tables: {{{listed}}}}}}}
        budgets: {{b: {{epsilon: 1}}}}
        roles:
          r:
            {role.replace("{}", reads)}
            rows: {{{", ".join(f"s.{table}: {sql}" for table, sql in rows.items())}}}
    """


def described(filters):
    return " & ".join(
        f.sql if isinstance(f, Filter) else f"{f.column} in {f.table}.{f.key}[{described(f.filters)}]"
        for f in filters
    )


@pytest.mark.parametrize(
    ("tables", "rows", "table", "expected"),
    [
        (SHOP, {"customers": "de"}, "customers", "de"),
        (SHOP, {"customers": "de"}, "orders", OF_DE),
        (SHOP, {"customers": "de"}, "returns", f"line_id in lines.id[order_id in orders.id[{OF_DE}]]"),
        (SHOP, {"customers": "de"}, "products", ""),
        (SHOP, {"customers": "de", "report": "all"}, "report", ""),
        (SHOP, {"customers": "de", "orders": "all"}, "orders", ""),
        (SHOP, {"customers": "de", "orders": "big"}, "orders", "big"),
        (SHOP, {"customers": "de", "orders": "big"}, "tickets", OF_DE),
        (SHOP, {"customers": "de", "orders": "big"}, "lines", f"order_id in orders.id[big & {OF_DE}]"),
        (SHOP, {"customers": "de", "orders": "all"}, "lines", f"order_id in orders.id[{OF_DE}]"),
        (SHOP, {"orders": "big"}, "lines", "order_id in orders.id[big]"),
        (SHOP, {"customers": "all", "products": "new"}, "lines", ""),
        (SHOP, {"customers": "all"}, "report", ""),
        (
            SHOP | {"customers": "person: CustomerId"},
            {"customers": "de"},
            "orders",
            OF_DE.replace(".id", ".CustomerId"),
        ),
        (
            SHOP | {"vips": "person: id"},
            {"customers": "de", "vips": "gold"},
            "orders",
            f"{OF_DE} & customer_id in vips.id[gold]",
        ),
        (
            SHOP | {"crm": "person: ref"},
            {"customers": "all", "crm": "de"},
            "orders",
            "customer_id in crm.ref[de]",
        ),
        (UNNAMED, {"patients": "mine"}, "bills", "mrn in patients.mrn[mine]"),
        (
            UNNAMED,
            {"patients": "mine", "visits": "new"},
            "bills",
            "mrn in patients.mrn[mine] & mrn in visits.mrn[new]",
        ),
        (KINDS, {"customers": "de"}, "sales", OF_DE),
        (KINDS, {"customers": "de", "staff": "me"}, "sales", f"{OF_DE} & staff_id in staff.id[me]"),
        (KINDS, {"customers": "de", "staff": "me"}, "lines", f"sale_id in sales.id[{OF_DE}]"),
    ],
)
def test_filters_pass_through_people(policy_of, tables, rows, table, expected):
    for listed in tables, dict(reversed(tables.items())):
        grant = policy_of(policy(listed, table, rows)).roles["r"].tables["s"][table]
        assert described(grant.filters) == expected


@pytest.mark.parametrize(
    ("tables", "rows", "table"),
    [
        (SHOP, {"customers": "de"}, "report"),
        (SHOP, {"orders": "big"}, "customers"),
        (SHOP, {"orders": "big"}, "tickets"),
        (SHOP, {"lines": "many"}, "orders"),
        (SHOP, {"products": "new"}, "customers"),
        (SHOP, {"products": "new", "orders": "all"}, "customers"),
        (UNNAMED | {"wards": ""}, {"wards": "mine", "visits": "all"}, "patients"),
        (KINDS, {"customers": "de"}, "shifts"),
        (KINDS | {"customers": "person: id"}, {"customers": "de", "staff": "all"}, "sales"),
    ],
)
def test_a_table_that_no_filter_covers_fails(problems_of, tables, rows, table):
    [problem] = problems_of(policy(tables, table, rows))
    assert problem.startswith(f"louver.yaml:7: role r filters rows in s, but no filter covers s.{table};")


def test_statistics_are_filtered_alike(policy_of, problems_of):
    role = "statistics: {of: [s.{}], budget: b}"
    counted = policy_of(policy(SHOP, "*", {"customers": "de"}, role)).roles["r"].statistics["s"]
    assert described(counted["orders"].filters) == OF_DE
    assert (
        "no filter covers s.customers" in problems_of(policy(SHOP, "customers", {"orders": "big"}, role))[0]
    )


def test_a_filter_stays_in_its_source(policy_of):
    tables = policy_of(policy(SHOP, "*", {"customers": "de"}, "reads: [other.{}]")).roles["r"].tables
    assert {grant.filters for grant in tables["other"].values()} == {()}


@pytest.mark.parametrize(
    ("rows", "table", "warned"),
    [
        ({"customers": "de"}, "orders", []),
        ({"customers": "de", "orders": "all"}, "orders", []),
        ({"customers": "de", "orders": "big"}, "orders", ["inherits none from customers"]),
        ({"customers": "all", "orders": "big"}, "tickets", ["s.tickets shows every row"]),
    ],
)
def test_a_filter_that_is_not_inherited_is_pointed_out(policy_of, rows, table, warned):
    warnings = policy_of(policy(SHOP, table, rows)).warnings
    assert all(text in warning.message for text, warning in zip(warned, warnings, strict=True))


def test_two_lists_of_people_under_one_kind_are_pointed_out(policy_of):
    tables = {"customer": "person: customer_id", "invoice": "person: customer_id"}
    assert policy_of(policy(tables, "*", {})).warnings == ()
    [warning] = policy_of(policy(tables | {"employee": "person: employee_id"}, "*", {})).warnings
    assert "equal identifiers in customer and employee are one person" in warning.message
