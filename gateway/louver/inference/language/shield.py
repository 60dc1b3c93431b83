"""Applies a model's `prompts` rules to the texts of one call.

A placeholder is a kind and eight digits, such as [NAME_40172958]. Small models copy it exactly with its
brackets, and respell it without them. The digits are a keyed hash of the user and the value, so they are
the same in every turn and on every gateway with this state. Only this call's own table turns them back.
"""

import asyncio
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import count
from typing import Final

from louver.errors import CANCELED, FORBIDDEN, Fault, Refusal
from louver.inference.language.overlaps import disjoint
from louver.inference.language.readings import Finding, escaped, unescaped
from louver.inference.language.repeats import Repeats
from louver.inference.language.scanning import Findings, FindMany, Scanner, scanned
from louver.inference.offloading import LARGE, aside
from louver_policies.model import Action

DIGITS: Final = 8

# What a text or a finding costs beyond its length, in bytes that would take as long.
_TEXT_COST: Final = 100
_FINDING_COST: Final = 400


@dataclass(frozen=True, slots=True)
class Rules:
    """One user's rules for one model. Each finder comes with the scope that remembers its findings."""

    whose: str
    actions: Mapping[str, Action]
    default: Action
    timeout: float
    finders: tuple[tuple[blake2b, FindMany], ...]
    placeholder_key: blake2b


def redacted(kind: str) -> str:
    return f"REDACTED_{_word(kind)}"


class Shield:
    """`values` maps each placeholder, without its brackets, to its value. `found` counts values by kind."""

    __slots__ = ("_kinds", "_rules", "_scanner", "_stand_ins", "found", "values")

    def __init__(self, scanner: Scanner, rules: Rules) -> None:
        self.values: dict[str, str] = {}
        self.found: dict[str, int] = {}
        self._scanner = scanner
        self._rules = rules
        self._kinds: dict[str, str] = {}
        self._stand_ins: dict[str, str] = {}

    async def cover(
        self, texts: list[str], contexts: Sequence[str] | None = None, kinds: Sequence[Collection[str]] = ()
    ) -> list[str]:
        """`texts` as the model may see them. Each of `contexts` is the key or column that a text is under,
        and each of `kinds` what the whole of a text is already known to be.

        Raises a `Refusal` for a kind that is refused, and a `Fault` if detection fails or takes too long.
        """
        keys = [""] * len(texts) if contexts is None else contexts
        size = sum(map(len, texts)) + _TEXT_COST * len(texts)
        found: dict[int, Findings] = {
            at: tuple(Finding(0, len(texts[at]), kind, 0, False) for kind in sorted(known))
            for at, known in enumerate(kinds)
            if known and texts[at]
        }
        for scope, find in self._rules.finders:
            more, new = await aside(size, self._scanner.recall, scope, texts, keys)
            if new:
                try:
                    async with asyncio.timeout(self._rules.timeout):
                        more |= await self._scanner.scan(find, texts, keys, new)
                except TimeoutError:
                    raise Fault(CANCELED, "the scan for personal data did not finish in time") from None
            found = _joined(found, more) if found else more
        if not (found or self._kinds):
            return texts
        size += _FINDING_COST * sum(map(len, found.values()))
        covered, suspects, repeats = await aside(size, self._replace_found, texts, found)
        if suspects:
            size = LARGE // 2000 * sum(len(texts[at]) for at in suspects)
            await aside(size, self._replace_repeats, texts, found, covered, suspects, repeats)
        return covered

    def _replace_found(
        self, texts: list[str], found: dict[int, Findings]
    ) -> tuple[list[str], list[int], Repeats]:
        covered = texts.copy()
        for position in sorted(found):
            covered[position] = self._replaced(texts[position], found[position])
        repeats = Repeats(self._kinds)
        return covered, repeats.suspects(covered), repeats

    def _replace_repeats(
        self,
        texts: list[str],
        found: dict[int, Findings],
        covered: list[str],
        suspects: list[int],
        repeats: Repeats,
    ) -> None:
        for position, again in scanned(repeats.find_many, [(at, texts[at], "") for at in suspects]):
            if position is not None and again:
                covered[position] = self._replaced(
                    texts[position], sorted({*found.get(position, ()), *again})
                )

    def _replaced(self, text: str, findings: Iterable[Finding]) -> str:
        pieces: list[str] = []
        done = 0
        for start, end, kind, depth, number in self._hidden(text, findings):
            value = text[start:end]
            if "\\" in value:
                for _ in range(depth):
                    value = unescaped(value)[0]
            stand_in = self._stand_ins.get(value) or self._stand_in(value, kind)
            if number:
                stand_in = f'"{stand_in}"'
                for _ in range(depth):
                    stand_in = escaped(stand_in)
            pieces += text[done:start], stand_in
            done = end
        pieces.append(text[done:])
        return "".join(pieces)

    def _hidden(self, text: str, findings: Iterable[Finding]) -> list[Finding]:
        """Those that are not `clear`, made disjoint."""
        actions, default = self._rules.actions, self._rules.default
        hidden: list[Finding] = []
        for finding in findings:
            action = actions.get(finding.kind, default)
            if action == "refuse":
                self.found[finding.kind] = 1
                whose = self._rules.whose
                raise Refusal(
                    FORBIDDEN, f'the text holds a value of kind "{finding.kind}", which {whose} refuses'
                )
            if action != "clear":
                hidden.append(finding)
        return disjoint(text, hidden, lambda kind: actions.get(kind, default) == "redact")

    def _stand_in(self, value: str, kind: str) -> str:
        self._kinds[value] = kind
        self.found[kind] = self.found.get(kind, 0) + 1
        if self._rules.actions.get(kind, self._rules.default) == "redact":
            stand_in = redacted(kind)
        else:
            # Of two values that hash alike, the one that is met later takes its next hash.
            for attempt in count():
                hasher = self._rules.placeholder_key.copy()
                hasher.update(f"{attempt} {value}".encode(errors="surrogatepass"))
                stand_in = f"{_word(kind)}_{int.from_bytes(hasher.digest()) % 10**DIGITS:0{DIGITS}}"
                if self.values.setdefault(stand_in, value) == value:
                    break
            stand_in = f"[{stand_in}]"
        self._stand_ins[value] = stand_in
        return stand_in


def _joined(one: dict[int, Findings], other: dict[int, Findings]) -> dict[int, Findings]:
    return one | {at: tuple(sorted({*one.get(at, ()), *findings})) for at, findings in other.items()}


def _word(kind: str) -> str:
    """A kind may be a tag, whose name may be anything."""
    return kind.upper() if kind.isascii() and kind.isidentifier() else "VALUE"
