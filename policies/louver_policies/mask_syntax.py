"""How each mask is spelled. A mask that cannot be read stands in as `hidden`."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, get_args

from louver_policies import masks, quantities
from louver_policies.hierarchies import read_ancestors
from louver_policies.masks import HIDDEN, Mask
from louver_policies.nodes import Fields, Node
from louver_policies.reading import Unreadable

_PLAIN: dict[str, Mask] = {
    mask.kind: mask
    for mask in (
        *(masks.CLEAR, HIDDEN, masks.BLANK, masks.REDACT),
        *(masks.EMAIL, masks.TOKEN, masks.HASH, masks.VAULT, masks.SCRUB),
    )
}
_UNITS: tuple[Literal["year", "month", "day"], ...] = ("year", "month", "day")
_MOST_KEPT = 1_000_000


def read_mask(node: Node) -> Mask:
    before = len(node.findings.problems)
    mask = _with_argument(node) if isinstance(node.value, dict) else _plain(node)
    node.failed |= len(node.findings.problems) > before
    return HIDDEN if node.failed else mask


def _plain(node: Node) -> Mask:
    name = node.name("a mask")
    if name in _SPELLINGS:
        node.fail(f'the mask "{name}" needs an argument, as in {_SPELLINGS[name][0]}')
    return _PLAIN.get(node.one_of([*_PLAIN, *_SPELLINGS], "mask") or "", HIDDEN)


def _with_argument(node: Node) -> Mask:
    entries = node.entries()
    named = [name for name in entries if name in _SPELLINGS]
    if len(named) == 1:
        _, other_keys, read = _SPELLINGS[named[0]]
        return read(node.fields(named[0], *other_keys))
    if plain := next((name for name in entries if name in _PLAIN), None):
        node.fail(f'the mask "{plain}" takes no argument; write it without braces')
    elif named or not entries:
        node.fail("expected exactly one mask; to combine masks, give the column several tags")
    else:
        node.fields(*_SPELLINGS, "level", "then", "else")
        node.failed = node.failed or not set(entries) <= {"level", "then", "else"}
        node.fail('missing key "generalize" or "when"')
    return HIDDEN


def _constant(fields: Fields) -> Mask:
    return masks.Constant(fields["constant"].text("a value (for NULL, use blank)"))


def _truncate(fields: Fields) -> Mask:
    return masks.Truncate(fields["truncate"].one_of(_UNITS, "period") or "year")


def _keep(end: Literal["first", "last"]) -> Callable[[Fields], Mask]:
    key = f"keep_{end}"
    return lambda fields: masks.Keep(end, quantities.whole(fields[key], key, 0, _MOST_KEPT))


def _generalize(fields: Fields) -> Mask:
    node, level = fields["generalize"], quantities.whole(fields.get("level", "1"), "level")
    name = node.name("the path of a CSV file")
    if node.failed:
        return HIDDEN
    path = node.folder / name
    node.findings.reading.note(path)
    try:
        return masks.Generalize(str(path.resolve()), level, read_ancestors(path, level))
    except Unreadable as error:
        node.fail(f"the hierarchy {name} {error}")
        return HIDDEN


def _noise(fields: Fields) -> Mask:
    node = fields["noise"]
    text = node.name("an amount, such as 5 or 10%")
    amount = quantities.positive(node.beside(text.removesuffix("%").strip(), node.failed), "noise")
    return masks.Noise(amount / 100, True) if text.endswith("%") else masks.Noise(amount, False)


def _random(fields: Fields) -> Mask:
    ends = [quantities.number(item, "each end of random") for item in fields["random"].items()]
    if len(ends) == 2 and ends[0] <= ends[1]:
        return masks.Random(*ends)
    fields["random"].fail("random takes the lowest and then the highest value, as in [1, 100]")
    return HIDDEN


def _when(fields: Fields) -> Mask:
    branches = []
    for node in fields["then"], fields["else"]:
        branches.append(read_mask(node))
        if branches[-1] == HIDDEN:
            node.fail("a column cannot be hidden in some rows only; use blank")
    return masks.When(fields["when"].name("a condition in SQL"), *branches)


def _fake(fields: Fields) -> Mask:
    kinds: tuple[masks.FakeKind, ...] = get_args(masks.FakeKind)
    return masks.Fake(fields["fake"].one_of(kinds, "kind of fake") or "name")


# Each mask's name, with an example, its other keys, and how it is read.
_SPELLINGS: dict[str, tuple[str, tuple[str, ...], Callable[[Fields], Mask]]] = {
    "constant": ("{constant: n/a}", (), _constant),
    "keep_first": ("{keep_first: 3}", (), _keep("first")),
    "keep_last": ("{keep_last: 4}", (), _keep("last")),
    "bucket": ("{bucket: 10}", (), lambda f: masks.Bucket(quantities.positive(f["bucket"], "bucket"))),
    "truncate": ("{truncate: year}", (), _truncate),
    "generalize": ("{generalize: file.csv, level: 1}", ("level",), _generalize),
    "noise": ("{noise: 10%}", (), _noise),
    "random": ("{random: [1, 100]}", (), _random),
    "fake": ("{fake: name}", (), _fake),
    "when": ("{when: SQL, then: clear, else: redact}", ("then", "else"), _when),
    "sql": ('{sql: "left(value, 1)"}', (), lambda f: masks.Sql(f["sql"].name("an expression in SQL"))),
}


def spell(mask: Mask) -> str:
    """The mask as a policy writes it."""
    match mask:
        case masks.Plain(kind):
            return kind
        case masks.Constant(text):
            return f"{{constant: {text}}}"
        case masks.Keep(end, count):
            return f"{{keep_{end}: {count}}}"
        case masks.Bucket(width):
            return f"{{bucket: {width:f}}}"
        case masks.Truncate(unit):
            return f"{{truncate: {unit}}}"
        case masks.Generalize(file, level):
            return f"{{generalize: {Path(file).name}, level: {level}}}"
        case masks.Noise(amount, relative):
            return f"{{noise: {amount.scaleb(2):f}%}}" if relative else f"{{noise: {amount:f}}}"
        case masks.Random(low, high):
            return f"{{random: [{low:f}, {high:f}]}}"
        case masks.Fake(fake):
            return f"{{fake: {fake}}}"
        case masks.When(condition, then, otherwise):
            return f"{{when: {condition}, then: {spell(then)}, else: {spell(otherwise)}}}"
        case masks.Sql(expression):
            return f"{{sql: {expression}}}"
