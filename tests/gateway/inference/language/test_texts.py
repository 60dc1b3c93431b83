"""Covering and restoring, with patterns and a made-up finder in place of the model."""

import asyncio
import json
import random
import re
import threading
from hashlib import blake2b

import pytest

from louver.inference.language import scanning, shield
from louver.inference.language.restoring import Canaries, Flow, Restorer
from louver.inference.language.scanning import Scanner
from louver.inference.language.shield import Rules, Shield


def finding(pattern, kind="name"):
    """Finds the first group of `pattern`."""
    return lambda texts: [[(*match.span(1), kind) for match in re.finditer(pattern, text)] for text in texts]


def shield_of(*finders, scanner=None, actions=None):
    scanner = scanner or Scanner(int)
    scoped = tuple((scanner.scope(number), find) for number, find in enumerate(finders))
    return Shield(scanner, Rules("it", actions or {}, "placeholder", 60, scoped, blake2b(key=b"k")))


def covered(texts, *finders, **more):
    return [
        re.sub(r"\[(\w+)_\d{8}]", r"\1", text)
        for text in asyncio.run(shield_of(*finders, **more).cover(texts))
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("René and Renés, not Renéa or aRené", "NAME and Renés, not Renéa or aRené"),
        ("请联系René先生", "请联系NAME先生"),
        ('{"a":"x\\nRen\\u00e9"}', '{"a":"x\\nNAME"}'),
        ("Greta Lindqvists order", "NAMEs order"),
    ],
)
def test_a_value_found_once_is_hidden_throughout(text, expected):
    find = finding(r"I am (René|Greta Lindqvist)")
    assert covered([text, "I am René. I am Greta Lindqvist"], find) == [expected, "I am NAME. I am NAME"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{ "pin" : "123456", "size": "7654321" }', '{ "pin" : "NAME", "size": "7654321" }'),
        ('{"pin": [123456.0, 12]}', '{"pin": ["NAME", 12]}'),
        ('["{\\"pin\\": 123456}"]', '["{\\"pin\\": \\"NAME\\"}"]'),
        ('["\\ud83d\\ude00 \\ud83d pin: 12\\u00334 \\\\"]', '["\\ud83d\\ude00 \\ud83d pin: NAME \\\\"]'),
        ('{"cut short": "\\tpin: 1234', '{"cut short": "\\tpin: NAME'),
    ],
)
def test_json_within_a_text_is_read_under_its_keys_and_stays_as_written(text, expected):
    assert covered([text], finding(r"\bpin: (\d+)")) == [expected]


def test_a_second_finder_joins_in_and_clear_hides_nothing_from_it():
    finders = finding(r"(Greta L)"), finding(r"(Lindqvist)", "customer name"), finding(r"(.+)", "place")
    assert covered(["Greta Lindqvist", "a Lindqvist"], *finders, actions={"place": "clear"}) == [
        "NAME VALUE",
        "a VALUE",
    ]


def test_a_long_text_is_read_whole_across_its_windows():
    text = "".join(f"{'. ' * 20}<{'x' * (n % 900)}>" for n in range(1000))
    assert covered([text], finding(r"(<x*>)")) == [f"{'. ' * 20}NAME" * 1000]


def test_values_that_hash_alike_get_different_placeholders(monkeypatch):
    monkeypatch.setattr(shield, "DIGITS", 2)
    one = shield_of(finding(r"(v\d+)"))
    placeholders = asyncio.run(one.cover([f"v{n}" for n in range(60)]))
    assert [one.values[placeholder[1:-1]] for placeholder in placeholders] == [f"v{n}" for n in range(60)]


def test_what_is_remembered_is_bounded_and_holds_no_text(monkeypatch):
    monkeypatch.setattr(scanning, "_GENERATION", 50)
    scanned = []
    scanner, find = Scanner(scanned.append), finding(r"(Greta)")
    for turn in range(20):
        covered(["Greta's history", *(f"Greta {turn} {n}" for n in range(10))], find, scanner=scanner)
    assert len(scanner._recent) + len(scanner._older) <= 50
    assert "Greta" not in repr(vars(scanner))
    before = sum(scanned)
    covered(["Greta's history"], find, scanner=scanner)
    assert sum(scanned) == before


def test_a_cancelled_scan_stops_after_its_batch():
    batches, began, go = [], threading.Event(), threading.Event()

    def find(texts):
        batches.append(texts)
        began.set()
        go.wait(30)
        return [[] for _ in texts]

    async def cancel():
        task = asyncio.create_task(
            shield_of(find, scanner=scanner).cover([f"{n} " * 5000 for n in range(50)])
        )
        await asyncio.to_thread(began.wait, 30)
        task.cancel()
        await asyncio.wait([task])
        go.set()

    scanner = Scanner(int)
    asyncio.run(cancel())
    scanner._threads.shutdown()
    assert len(batches) == 1


VALUES = {
    "NAME_12345678": 'Greta "G" \\ Lindqvist',
    "FIRST_NAME_87654321": "Omar\n",
    "CARD_00000042": "4111111111111111",
}
PARTS = [
    *VALUES,
    *("[NAME_12345678]", "[NAME_12345678", "[[CARD_00000042]]", "["),
    *(
        "NAME_1234",
        "NAME_99999999",
        "12345678",
        "N",
        "_",
        "so",
        "é🎉",
        "12",
        '"',
        "\\",
        "\n",
        "Purple-Otter",
        "purple-",
    ),
    *("5555 5555 5555 4444", "4111-1111-1111-1111", "SSN 536-22-8471", "ghp_" + "aB3dE6gH9" * 4),
    "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSj\n-----END PRIVATE KEY-----",
]


def test_a_placeholder_that_markdown_escaped_is_restored():
    said, flow = r"Hi [FIRST\_NAME\_87654321], CARD\_00000042 a\_b", Flow(Restorer(VALUES, [], None))
    assert "".join(map(flow.feed, said)) + flow.feed("", last=True) == "Hi Omar\n, 4111111111111111 a\\_b"


@pytest.mark.parametrize("as_json", [False, True])
def test_however_a_reply_is_split_it_comes_out_the_same(as_json):
    chance = random.Random(3)
    for _ in range(150):
        said = "a " + "".join(
            part + chance.choice([" and ", ", then ", "; "]) for part in chance.choices(PARTS, k=6)
        )
        text = json.dumps({"a": said}) if as_json else said
        restorer = Restorer(VALUES, ["4111 1111 1111 1111"], Canaries(["purple-otter"]))
        cuts = sorted(chance.choices(range(len(text)), k=chance.choice([2, 20, 400])))
        flow = Flow(restorer)
        pieces = [
            flow.feed(text[start:end]) for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)
        ]
        whole = restorer.whole(text)
        assert "".join(pieces) + flow.feed("", last=True) == whole
        assert not re.search("5555|536|aB3|MIIE|Otter|NAME_12345678|NAME_87654321", whole)
        assert not as_json or json.loads(whole) == {"a": restorer.whole(said)}
