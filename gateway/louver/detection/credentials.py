"""Keys, tokens and passwords: by their issuers' prefixes, by armour, or by what they are assigned to."""

import re
from collections.abc import Iterator
from typing import Final

from louver.detection.rules import Rule
from louver.detection.spans import Span

# What a key begins with, and the least that follows it.
PREFIXES: Final = {
    **dict.fromkeys(("sk-", "gsk_", "xai-", "hf_", "r8_", "pplx-"), 20),
    **dict.fromkeys(("sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_", "sq0atp-", "sq0csp-"), 10),
    **dict.fromkeys(("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "npm_", "pypi-"), 20),
    **dict.fromkeys(("xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxs-", "xapp-"), 10),
    **dict.fromkeys(("AKIA", "ASIA", "AIza", "ya29.", "GOCSPX-", "SG.", "hvs.", "AGE-SECRET-KEY-"), 16),
    **dict.fromkeys(("shpat_", "shpss_", "dop_v1_", "dckr_pat_", "lin_api_", "eyJ"), 24),
}
_KEY: Final = "|".join(
    re.escape(prefix).replace("_", r"\x5f") + rf"[\w-]{{{least // 2}}}([\w-]|\.[\w-]){{{least // 2},}}=*"
    for prefix, least in PREFIXES.items()
)
ARMOUR: Final = r"-----BEGIN_[A-Z\d_]{0,20}PRIVATE_KEY(_BLOCK)?-----"
# Lines of base64 and headers, perhaps quoted or escaped. A key that is cut short is still a key.
ARMOURED: Final = r"""([\s"',>]|\\[nr]|(Proc-Type|DEK-Info|Version|Comment):[^\n\\\x00]{0,80}|[\w+/=]|\\/)*"""
_LABEL: Final = r"""(?i)(pass(word|wd|phrase|code)|pwd|secret|token
    |(api|access|secret|private|account|auth)[_\x5f-]?key)"""


def _key(text: bytes, start: int, end: int) -> Iterator[Span]:
    """Words joined by dashes (sk-learn-compatible-estimators) have neither digits nor capitals."""
    body = text[start + 3 : end]
    if not body.islower() or re.search(rb"\d|[a-z]{20}", body):
        yield Span(start, end, "credential")


def _armoured(text: bytes, start: int, end: int) -> Iterator[Span]:
    yield Span(start, start + len(text[start:end].rstrip(b" \t\r\n\"',>")), "credential")


def _assigned(text: bytes, start: int, end: int) -> Iterator[Span]:
    """A literal that a person chose or a machine drew, not a variable, a type or a call."""
    match = re.compile(rb"""(?:[:=]>?|\s(?:is|was):?\s)\s*(["'`]?)(.*)""", re.I).search(text, start, end)
    if not match:
        return
    quoted, value = match[1], match[2].rstrip(b"\"'`") if match[1] else match[2].rstrip(b".,;)")
    drawn = re.search(rb"\d", value) and re.search(rb"[A-Za-z]", value)
    code = re.match(rb"[$<{%*]|env:|[\w.]+[(\[]|[A-Za-z_]+\.[A-Za-z_.]+\d?$|[A-Z_]+$", value)
    label = text[start : match.start(2)]
    if label.lower().startswith((b"pass", b"pwd")):
        secret = len(value) >= 4 and (quoted or label.isupper() or re.search(rb"[\d!@#$%^&*]", value))
    else:
        secret = len(value) >= 12 and (drawn or (quoted and b"secret" in label.lower() and b" " not in value))
    if secret and not code:
        yield Span(match.start(2), match.start(2) + len(value), "credential")


def _in_url(text: bytes, start: int, end: int) -> Iterator[Span]:
    first = text.index(b":", start + 3) + 1
    if text[first] not in b"$<{%*":
        yield Span(first, end - 1, "credential")


def _in_header(text: bytes, start: int, end: int) -> Iterator[Span]:
    first = text.rindex(b" ", start, end) + 1
    if re.search(rb"[\d=]|[a-z][A-Z].*[a-z][A-Z].*[a-z][A-Z]", text[first : min(end, first + 64)]):
        yield Span(first, end, "credential")


def _last_digits(text: bytes, start: int, end: int) -> Iterator[Span]:
    yield Span(start + len(text[start:end].rstrip(b"0123456789")), end, "credential")


EVIDENT: Final = (
    Rule(rf"\b({_KEY})", _key),
    Rule(rf"{ARMOUR}{ARMOURED}(-----END_[A-Z\d_]{{0,40}}-----)?", _armoured),
)
LABELLED: Final = (
    Rule(
        rf"""{_LABEL}["']?(_?_?[:=]>?|_(is|was):?_)_?_?
            ("[^"\n\x00]{{1,200}}"|'[^'\n\x00]{{1,200}}'|`?[^\s"'`\x00]+)""",
        _assigned,
    ),
    Rule(r"""\b(PIN|(?i:cv[vc]2?|my_pin|(pin|security)_code))("?_?[:=]|_is)?_"?\d{3,8}\b""", _last_digits),
    Rule(r"://[^\s:/@\x00]{0,64}:[^\s/\x00]{1,128}@", _in_url),
    Rule(r"\b([Bb]earer|Basic)_[\w+/=~-]{12}([\w+/=~-]|\.[\w-])*", _in_header),
)
