"""The functions of text that statistics allow. None can fail, run long, or grow its input without limit."""

from typing import Final

from msgspec.structs import replace

from louver.sql.tree import Call, Constant, Expr
from louver.sql.walk import text_of
from louver.statistics.expressions import arithmetic as maths
from louver.statistics.expressions.arithmetic import Safe, unknown
from louver.statistics.expressions.casts import cast
from louver.statistics.terms import holds, only, unsupported
from louver_connectors.types import BOOL, INT4, STRINGS, TEXT, SqlType

_LONGEST_TEXT: Final = 4096
# Functions of text whose result is no longer than a few times their input, with the least value of
# each integer argument.
_ON_TEXT: Final[dict[str, tuple[int, ...]]] = {
    **dict.fromkeys(("lower", "upper", "initcap", "btrim", "ltrim", "rtrim", "reverse", "md5"), ()),
    **dict.fromkeys(("length", "char_length", "character_length", "strpos", "position", "starts_with"), ()),
    **dict.fromkeys(("substring", "substr"), (-(2**29), 0)),
    **dict.fromkeys(("left", "right"), (-(2**29),)),
    "split_part": (1,),
}
LIKE: Final = frozenset({"~~", "!~~", "~~*", "!~~*"})
# Matching takes time that grows as a power of the number of these in a pattern.
_MOST_WILDCARDS: Final = 6


def on_text(node: Call, args: list[Safe]) -> Safe | None:
    """None if the function is not allowed, or not with these arguments."""
    name, exprs = node.name, [arg.expr for arg in args]
    texts = [expr for expr in exprs if expr.type.name in STRINGS]
    counts = [arg for arg, given in zip(args, node.args, strict=True) if given.type.name == "int4"]
    if name in _ON_TEXT and len(texts) + len(counts) == len(args) and bool(counts) == bool(_ON_TEXT[name]):
        limited = (maths.within(n, least, 2**29) for n, least in zip(counts, _ON_TEXT[name], strict=False))
        exprs[len(texts) :] = (maths.as_integer(count, INT4).expr for count in limited)
    elif name in LIKE and len(texts) == 2:
        pattern = text_of(exprs[1]) or ""
        if not isinstance(exprs[1], Constant) or pattern.count("%") > _MOST_WILDCARDS:
            raise unsupported("this LIKE", f"Use a constant pattern with at most {_MOST_WILDCARDS} of %.")
        if (len(pattern) - len(pattern.rstrip("\\"))) % 2:
            return Safe(Constant(BOOL, None))
    elif name in ("||", "concat", "concat_ws") and node.type.name == "text" and len(args) <= 16:
        given = zip(args, node.args, strict=True)
        exprs = [_short(_printed(arg, source.type, padded=name != "||")) for arg, source in given]
    elif name == "replace" and isinstance(exprs[2], Constant) and len(exprs[2].text or "") <= 32:
        exprs[0] = _short(exprs[0])
    elif not _is_harmless(name, *exprs):
        return None
    return unknown(replace(node, args=tuple(exprs)))


def _is_harmless(name: str, value: Expr | None = None, *others: Expr) -> bool:
    """Whether a function can neither fail nor take long, as all its arguments but the first are constants."""
    if value is None or not all(isinstance(other, Constant) for other in others):
        return False
    if name in ("lpad", "rpad"):
        length, *fill = map(text_of, others)
        return all(fill) and int(length or -1) in range(_LONGEST_TEXT + 1)
    return name == "translate" or (name in ("->", "->>") and value.type.name == "jsonb")


def _printed(value: Safe, type: SqlType, padded: bool) -> Expr:
    text = cast(value, type, TEXT).expr
    if padded and type.name == "bpchar" and type.size:
        return Call(TEXT, "rpad", (text, Constant(INT4, str(type.size))))
    return text


def _short(text: Expr) -> Expr:
    """NULL for text so long that joining it could pass a store's limit."""
    if (text.type.size or len(text_of(text) or "") or _LONGEST_TEXT + 1) <= _LONGEST_TEXT:
        return text
    return only(holds("<=", Call(INT4, "length", (text,)), Constant(INT4, str(_LONGEST_TEXT))), text)
