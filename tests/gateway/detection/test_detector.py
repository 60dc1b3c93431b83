import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from louver.detection import NO_MODEL, Detector
from louver.detection.plain import Plain
from louver.errors import Refusal
from louver_policies.kinds import KINDS
from testbed import pii

LINES = Path(__file__).with_name("cases.txt").read_text("utf-8").split("\n")
CASES = [line.replace("↵", "\n") for line in LINES if line and not line.startswith("#")]
TEXTS = [re.sub(r"⟦\w+:|⟧", "", case) for case in CASES]
DETECTOR = Detector()


def marked(text, detector=DETECTOR):
    for start, end, kind in reversed(detector.find(text)):
        text = f"{text[:start]}⟦{kind}:{text[start:end]}⟧{text[end:]}"
    return text


@pytest.mark.parametrize(("text", "case"), list(zip(TEXTS, CASES, strict=True)), ids=range(len(CASES)))
def test_what_is_marked_is_found_and_nothing_else(text, case):
    assert marked(text) == case


def test_the_cases_cover_every_kind():
    assert set(re.findall(r"⟦(\w+):", "".join(CASES))) == set(KINDS)


def test_a_text_gives_the_same_alone_among_others_and_on_any_thread():
    with ThreadPoolExecutor(4) as threads:
        alone = list(threads.map(DETECTOR.find, TEXTS))
    assert DETECTOR.find_many(TEXTS) == alone
    assert DETECTOR.find_many(["my SSN is", "536221234", "4111 1111", "1111 1111", "Mr", "Table"]) == [[]] * 6
    assert DETECTOR.find_many([]) == []


@pytest.mark.parametrize("hidden", ["\u200b", "\u200d", "\u00ad", "\u2060", "\ufeff", "\u0301"])
@pytest.mark.parametrize(
    ("kind", "value"),
    [("card", "4111111111111111"), ("email", "ann@example.org"), ("name", "Greta Lindqvist"), ("iban", "NL91ABNA0417164300")],
)  # fmt: skip
def test_invisible_characters_hide_nothing(kind, value, hidden):
    typed = hidden.join(value)
    assert marked(f"😀 e\u0301 \ud83d see {typed}!") == f"😀 e\u0301 \ud83d see ⟦{kind}:{typed}⟧!"


@pytest.mark.parametrize("space", ["\u00a0", "\u202f", "\u2009", "\u3000"])
@pytest.mark.parametrize(
    "case", ["⟦card:4111 1111 1111 1111⟧", "⟦phone:+44 20 7946 0958⟧", "⟦name:omar haddad⟧"]
)
def test_any_space_is_a_space(case, space):
    case = case.replace(" ", space)
    assert marked(re.sub(r"⟦\w+:|⟧", "", case)) == case


def test_a_names_last_accent_goes_with_it():
    assert marked("ask Rene\u0301e Dupre\u0301.") == "ask ⟦name:Rene\u0301e Dupre\u0301⟧."


@settings(derandomize=True, deadline=None)
@given(st.text("aß\u0301\u200bé😀ﬃ\uff14 한"), st.data())
def test_any_plain_character_leads_back_to_the_one_that_was_typed(typed, data):
    origins = [index for index, character in enumerate(typed) for _ in Plain(character).text]
    if origins:
        at = data.draw(st.integers(0, len(origins) - 1))
        start, end = Plain(typed).source(at, at + 1)
        assert start == origins[at]
        assert typed[start + 1 : end] == re.match("\u0301*", typed[start + 1 :])[0]


FRAGMENTS = sorted(
    {piece for text in TEXTS for piece in re.findall(r"\w+|\W", text)} | {"\0", "\ud800", "\r\n"}
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.sampled_from(FRAGMENTS) | st.sampled_from(" ,.:\n"), max_size=30).map("".join))
def test_spans_are_sorted_disjoint_and_within_any_text(text):
    edges = [0, *(edge for span in DETECTOR.find(text) for edge in span[:2]), len(text)]
    assert edges == sorted(edges)
    assert all(start < end for start, end in zip(edges[1:-1:2], edges[2::2], strict=True))


def test_a_policys_own_kinds_are_patterns_or_terms():
    kinds = {
        "ticket": r"T-\d{4}",
        "site": r"Büro-\d",
        "project": ["Blue Heron", "C++ rewrite", "朱雀"],
        "any": "x*",
    }
    detector = Detector(kinds, ner=NO_MODEL)
    assert marked(
        "😀 T-\uff11234 at Büro-7: BLUE\u00a0 héron, c++ Rewrite, 计划朱雀, blue herons", detector
    ) == (
        "😀 ⟦ticket:T-\uff11234⟧ at ⟦site:Büro-7⟧: ⟦project:BLUE\u00a0 héron⟧, ⟦project:c++ Rewrite⟧, 计划⟦project:朱雀⟧, blue herons"
    )


def test_a_pattern_that_re2_lacks_is_refused_by_name():
    with pytest.raises(Refusal, match='kind "twice" is not valid RE2'):
        Detector({"twice": r"(a)\1"})


def test_an_allowed_term_passes_but_not_what_merely_holds_it():
    detector = Detector(allow=["Morgan Stanley", "help@acme.example", "acme"])
    text = (
        "MORGAN STANLEY hired Morgan Lee; mail help@acme.example, not ann@acme.example or myhelp@acme.example"
    )
    assert marked(text, detector) == (
        "MORGAN STANLEY hired ⟦name:Morgan Lee⟧; mail help@acme.example, not ⟦email:ann@acme.example⟧ or ⟦email:myhelp@acme.example⟧"
    )


def test_with_no_model_asked_for_patterns_alone_run():
    assert marked("Greta at g@example.org", Detector(ner=NO_MODEL)) == "Greta at ⟦email:g@example.org⟧"


@pytest.mark.data
def test_the_held_out_half_meets_its_targets(data_dir):
    texts = pii.half(data_dir, held_out=True)
    found = DETECTOR.find_many([each.text for each in texts])
    assert pii.recall(texts, found) >= 0.92
    assert pii.precision(texts, found) >= 0.94
    assert pii.addresses(texts, found) >= 0.7
    assert pii.recall(texts, DETECTOR.find_many([pii.lowered(each.text) for each in texts])) >= 0.75
