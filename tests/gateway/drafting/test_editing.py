import pytest
import yaml

from louver.drafting.editing import Document, Entry, lines

NEW = {
    ("t", "a", "columns"): [Entry("x", "public"), Entry("y", "unsure", "why")],
    ("t",): [Entry("b", [Entry("columns", [Entry("z", "name", "why")])])],
    ("tags",): [Entry("unsure", "{default: hidden}")],
}
LAYOUTS = [
    "t:\n  a:\n    columns:\n      id: public  # mine\n      # old: name\n\n# End\ntags:\n  n: {}\n",
    "t:\n    a:\n        columns:\n            id: public",
    "t:\r\n  a:\r\n    columns: {id: public}  # mine\r\n    person: id\r\ntags:\r\n",
    "t:\n  a:\n    columns: {\n      id: public  # mine\n    }\n",
    "t:\n  a:\n    columns: {\n      id: public,  # mine\n    }\ntags: {}\n...\n",
    "t: {a: {columns: {id: public, }}}",
    '{"t": {"a": {"columns": {"id": ["é😀", "b"]}}}}',
    "t:\n  a:\n    columns:\n      id:\n        - a\n        - b\n",
    "t:\n  a:\n    columns:\n      id: >\n        text\ntags:  # none yet\n",
    "t:\n  a:\n    columns:\n    rows: {a: b}\n",
]


@pytest.mark.parametrize("text", LAYOUTS)
def test_entries_join_any_layout_and_every_character_stays(text):
    edited = Document(text, "f").with_entries(NEW)
    expected = yaml.safe_load(text)
    table = expected["t"]["a"]
    table["columns"] = (table["columns"] or {}) | {"x": "public", "y": "unsure"}
    expected["t"]["b"] = {"columns": {"z": "name"}}
    expected["tags"] = (expected.get("tags") or {}) | {"unsure": {"default": "hidden"}}
    assert yaml.safe_load(edited) == expected
    remaining = iter(edited)
    assert all(character in remaining for character in text)
    assert edited.count("# why") == 2
    assert edited.count("\r\n") in (0, edited.count("\n"))


@pytest.mark.parametrize(
    "text",
    [
        "t: {a: {columns: &c {id: x}}}",
        "c: &c {}\nt: {a: {columns: *c}}",
        "c: &c {columns: {}}\nt: {a: {<<: *c}}",
    ],
)
def test_what_an_anchor_shares_is_not_added_to(text):
    assert not Document(text, "f").takes(("t", "a", "columns"))


@pytest.mark.parametrize(
    "name", ["no", "007", "a: b # c", 'q"\\U0041', "a\nb: clear", "😀\x85\u2028", "~", "*x"]
)
def test_any_name_stays_one_key(name):
    assert yaml.safe_load("\n".join(lines([Entry(name, "v")]))) == {name: "v"}
