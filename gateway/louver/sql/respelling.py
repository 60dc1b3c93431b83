"""Turns lexemes into tokens that sqlglot parses without losing anything.

sqlglot reads many dialects into one tree, so it renames functions, shifts subscripts, gives some
operators another dialect's precedence and takes words for keywords that PostgreSQL does not. It
cannot be subclassed once compiled, so those things are hidden from it behind names that no user can
type, and it is left the grammar that all of SQL shares:

    upper(a)      FUNCTION+upper(a)           a -> b      a || OPERATOR+-> || b
    a[1]          a[SUBSCRIPT, 1]             date 'x'    'x'::TYPE+0
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from sqlglot.dialects.postgres import Postgres
from sqlglot.tokenizer_core import Token, TokenType

from louver.errors import TOO_DEEP, UNSUPPORTED, Refusal
from louver.sql.lexing import Lexeme, syntax_error

MAX_NESTING = 100
# sqlglot tries both readings of each JOIN that still waits for its ON.
MAX_OPEN_JOINS = 10

FUNCTION, OPERATOR, PREFIX, TYPE, ATTRIBUTE, SUBSCRIPT = "\0f", "\0o", "\0p", "\0t", "\0a", "\0s"

RESERVED = frozenset(
    """all analyse analyze and any array as asc asymmetric both case cast check collate column constraint
    create cross default deferrable desc distinct do else end except false fetch for foreign from full
    grant group having ilike in initially inner intersect into is isnull join lateral leading left like
    limit natural not notnull null offset on only or order outer overlaps placing primary references
    returning right select similar some symmetric table tablesample then to trailing true union unique
    using variadic when where window with""".split()  # noqa: SIM905
)
# Keywords only in some places; sqlglot reads them as names in the others.
_SOFT = frozenset(
    """at between cube current escape exclude filter first following groups last materialized next no
    nulls ordinality others over preceding range recursive rollup row rows ties unbounded unknown values
    within zone""".split()  # noqa: SIM905
)
_PAIRS = frozenset({"group by", "order by", "partition by", "grouping sets", "similar to"})
# Calls with keywords between their arguments, which sqlglot reads well.
_SPECIAL_CALLS = frozenset({"cast", "extract", "overlay", "position", "substring", "trim"})
_CALLED_KEYWORDS = frozenset({"array", "left", "right", "row"})
_WITHOUT_PARENTHESES = frozenset(
    """current_catalog current_date current_role current_schema current_time current_timestamp
    current_user localtime localtimestamp session_user user""".split()  # noqa: SIM905
)
_ENDS_A_VALUE = frozenset({"end", "null", "true", "false", "isnull", "notnull"})
_SIGNS = {
    "=": TokenType.EQ, "<>": TokenType.NEQ, "!=": TokenType.NEQ, "<": TokenType.LT, "<=": TokenType.LTE,
    ">": TokenType.GT, ">=": TokenType.GTE, "+": TokenType.PLUS, "-": TokenType.DASH, "*": TokenType.STAR,
    "/": TokenType.SLASH, "%": TokenType.MOD, "^": TokenType.CARET, "=>": TokenType.FARROW,
    ":=": TokenType.FARROW, ",": TokenType.COMMA, ".": TokenType.DOT, ":": TokenType.COLON,
    "(": TokenType.L_PAREN, ")": TokenType.R_PAREN, "[": TokenType.L_BRACKET, "]": TokenType.R_BRACKET,
}  # fmt: skip
_TYPE_WORDS = {
    "double": ("precision",), "character": ("varying",), "char": ("varying",), "bit": ("varying",),
}  # fmt: skip
_GOES_ON_A_TYPE = frozenset({"(", ".", "precision", "varying", "with", "without"})
_UNITS = ("year", "month", "day", "hour", "minute", "second")
_KEYWORDS = Postgres.Tokenizer.KEYWORDS


class TypeName(NamedTuple):
    """A type as it was spelled. The words of an unquoted name are joined by spaces."""

    schema: str | None
    name: str
    quoted: bool
    modifiers: tuple[int, ...]
    array: bool


@dataclass
class _Level:
    """An open parenthesis, bracket or CASE."""

    opener: str
    open_joins: int = 0


@dataclass
class Respelling:
    """The number after TYPE is a position in `types`. With `attributes`, `:name` is a user's attribute."""

    sql: str
    lexemes: list[Lexeme]
    attributes: bool = False
    tokens: list[Token] = field(default_factory=list)
    types: list[TypeName] = field(default_factory=list)
    _at: int = 0
    _levels: list[_Level] = field(default_factory=lambda: [_Level("")])
    _prefixes: int = 0
    _words: list[str] = field(default_factory=list)

    def run(self) -> None:
        # The padding serves for looking past either end.
        syntax = ("word", "mark", "operator")
        self._words = [text if kind in syntax else "" for kind, text, _, _ in self.lexemes] + [""] * 4
        while (lexeme := self.lexemes[self._at]).kind != "end":
            self._at += 1
            self._prefixes = self._prefixes + 1 if lexeme.text in ("not", "-", "+") else 0
            if len(self._levels) + self._prefixes > MAX_NESTING:
                raise Refusal(TOO_DEEP, f"the statement is nested more than {MAX_NESTING} deep")
            match lexeme.kind:
                case "word" | "quoted":
                    self._name(lexeme)
                case "mark":
                    self._mark(lexeme)
                case "operator":
                    self._operator(lexeme)
                case "number":
                    self._emit(TokenType.NUMBER, lexeme.text, lexeme)
                case "string":
                    self._emit(TokenType.STRING, lexeme.text, lexeme)
                case "bits":
                    self._typed(lexeme.text[0] + lexeme.text[2:-1], TypeName(None, "bit", True, (), False))
                case "parameter":
                    self._emit(TokenType.PARAMETER, "$", lexeme)
                    self._emit(TokenType.NUMBER, lexeme.text[1:])
        if len(self._levels) > 1 or self._levels[0].open_joins:
            raise self.error(lexeme)

    def error(self, lexeme: Lexeme) -> Refusal:
        return syntax_error(self.sql, lexeme)

    def _emit(self, kind: TokenType, text: str, lexeme: Lexeme | None = None) -> None:
        """Only a token that stands for exactly its lexeme has a position."""
        start, end = (lexeme.start, lexeme.end) if lexeme else (-1, -1)
        self.tokens.append(Token(kind, text, self._at, 0, start, end))

    def _syntax(self, offset: int = 0) -> str:
        """The keyword or sign at `offset` from the next lexeme; nothing for a name or constant."""
        return self._words[self._at + offset]

    def _take(self, *texts: str) -> bool:
        found = all(self._syntax(offset) == text for offset, text in enumerate(texts))
        self._at += found * len(texts)
        return found

    def _follows_value(self) -> bool:
        if not self.tokens:
            return False
        before, text = self.lexemes[self._at - 2], self._syntax(-2)
        if before.kind == "word":
            keyword = text in RESERVED or text in ("between", "by")
            return not keyword or text in _ENDS_A_VALUE or self._syntax(-3) == "."
        return not text or text in (")", "]")

    def _name(self, lexeme: Lexeme) -> None:
        word, before, after = self._words[self._at - 1], self._words[self._at - 2], self._words[self._at]
        if before == "." or (before == "as" and word not in ("materialized", "not")):
            word = ""
        if word in ("values", "cube", "rollup") and after != "(":
            word = ""
        if word == "tablesample":
            raise Refusal(UNSUPPORTED, "TABLESAMPLE is not supported", "For rows, try WHERE random() < 0.01.")
        if before == "(" and self._syntax(-3) == "extract" and after == "from":
            self._emit(TokenType.STRING, lexeme.text)
        elif f"{word} {after}" in _PAIRS:
            self._at += 1
            self._emit(_KEYWORDS[f"{word} {after}".upper()], f"{word} {after}")
        elif after == "(" and self._is_call(word, before):
            self._call(lexeme, word)
        elif word in RESERVED or word in _SOFT or (before, word) == ("at", "time"):
            self._keyword(lexeme, before)
        elif word in _WITHOUT_PARENTHESES:
            self._emit(TokenType.IDENTIFIER, FUNCTION + word)
            self._emit(TokenType.L_PAREN, "(")
            self._emit(TokenType.R_PAREN, ")")
        elif not self._typed_constant():
            self._emit(TokenType.IDENTIFIER, lexeme.text, lexeme)

    def _is_call(self, word: str, before: str) -> bool:
        if word in ("any", "some", "all"):
            operator = self.tokens and self.tokens[-1].token_type == TokenType.DPIPE
            return bool(operator) or self.lexemes[self._at - 2].kind == "operator" or before.endswith("like")
        return word in _CALLED_KEYWORDS or not (word in RESERVED or word in _SOFT)

    def _call(self, lexeme: Lexeme, word: str) -> None:
        if word in _SPECIAL_CALLS:
            self._emit(TokenType.VAR, word)
        elif word == "operator" and self._take("(", "pg_catalog", "."):
            self._infix(self._syntax())
            self._at += self.lexemes[self._at].kind == "operator"
            if not self._take(")"):
                raise self.error(self.lexemes[self._at])
        elif not self._typed_constant():
            self._emit(TokenType.IDENTIFIER, FUNCTION + lexeme.text)

    def _keyword(self, lexeme: Lexeme, before: str) -> None:
        word, level = lexeme.text, self._levels[-1]
        self._emit(TokenType.VAR if word == "time" else _KEYWORDS.get(word.upper(), TokenType.VAR), word)
        if word == "as" and level.opener == "cast":
            self._type()
        elif word == "case":
            self._levels.append(_Level(word))
        elif word == "end":
            self._close(lexeme, "case")
        elif word == "join" and not {"cross", "natural"} & {before, self._syntax(-3), self._syntax(-4)}:
            level.open_joins += 1
            if sum(level.open_joins for level in self._levels) > MAX_OPEN_JOINS:
                raise Refusal(TOO_DEEP, f"more than {MAX_OPEN_JOINS} joins are waiting for their ON")
        elif word in ("on", "using") and before != "distinct":
            if not level.open_joins:
                raise self.error(lexeme)
            level.open_joins -= 1

    def _close(self, lexeme: Lexeme, *openers: str) -> None:
        level = self._levels.pop()
        if level.opener not in openers or level.open_joins:
            raise self.error(lexeme)

    def _mark(self, lexeme: Lexeme) -> None:
        text = lexeme.text
        if text == "::":
            self._emit(TokenType.DCOLON, text)
            return self._type()
        if (
            text == ":"
            and self.attributes
            and not self._follows_value()
            and self.lexemes[self._at].kind == "word"
        ):
            name = self.lexemes[self._at]
            self._at += 1
            return self._emit(TokenType.IDENTIFIER, ATTRIBUTE + self.sql[name.start : name.end])
        listed = text == "," and (self._syntax() in (")", "]", ",", "from") or not self._follows_value())
        if text == ";" or (listed and self._syntax(-2) not in ("*", "asc", "desc")):
            raise self.error(lexeme if text == ";" else self.lexemes[self._at])
        subscript = text == "[" and self._follows_value()
        self._emit(_SIGNS[text], text)
        if text in ("(", "["):
            self._levels.append(_Level("cast" if (self._syntax(-2), text) == ("cast", "(") else text))
        elif text in (")", "]"):
            self._close(lexeme, *(("(", "cast") if text == ")" else ("[",)))
        if subscript:
            self._emit(TokenType.IDENTIFIER, SUBSCRIPT)
            self._emit(TokenType.COMMA, ",")
        return None

    def _operator(self, lexeme: Lexeme) -> None:
        if lexeme.text in _SIGNS:
            self._emit(_SIGNS[lexeme.text], lexeme.text)
        elif self._follows_value():
            self._infix(lexeme.text)
        else:
            self._emit(TokenType.IDENTIFIER, PREFIX + lexeme.text)
            self._emit(TokenType.DPIPE, "||")

    def _infix(self, operator: str) -> None:
        """In PostgreSQL every operator that the standard does not name binds as `||` does."""
        self._emit(TokenType.DPIPE, "||")
        self._emit(TokenType.IDENTIFIER, OPERATOR + operator)
        self._emit(TokenType.DPIPE, "||")

    def _type(self) -> None:
        name = self._type_name()
        if name is None:
            raise self.error(self.lexemes[self._at])
        self._emit_type(name)

    def _emit_type(self, name: TypeName) -> None:
        self._emit(TokenType.IDENTIFIER, f"{TYPE}{len(self.types)}")
        self.types.append(name)

    def _type_name(self) -> TypeName | None:
        schema, first = None, self.lexemes[self._at]
        if first.kind in ("word", "quoted") and self._syntax(1) == ".":
            self._at += 2
            schema, first = first.text, self.lexemes[self._at]
        if first.kind not in ("word", "quoted"):
            return None
        self._at += 1
        name, quoted = first.text, first.kind == "quoted" or schema is not None
        if name in _TYPE_WORDS and self._take(*_TYPE_WORDS[name]):
            name = " ".join((name, *_TYPE_WORDS[name]))
        modifiers: list[int] = []
        while self._take("," if modifiers else "("):
            sign = -1 if self._take("-") else 1
            number = self.lexemes[self._at]
            if number.kind != "number" or not number.text.isdigit() or len(number.text) > 9:
                return None
            self._at += 1
            modifiers.append(sign * int(number.text))
        if modifiers and not self._take(")"):
            return None
        if name in ("time", "timestamp") and not self._take("without", "time", "zone"):
            name += "tz" * self._take("with", "time", "zone")
        if name == "interval" and self._syntax() in _UNITS and self._syntax(-2) in ("::", "as"):
            raise Refusal(
                UNSUPPORTED, "a cast to an interval with fields is not supported", "Use date_trunc."
            )
        array = self._take("array")
        while self._take("["):
            self._at += self.lexemes[self._at].kind == "number"
            if not (array := self._take("]")):
                return None
        return TypeName(schema, name, quoted, tuple(modifiers), array)

    def _typed_constant(self) -> bool:
        """Reads `date '2020-01-31'` and its kin, if that is what the last lexeme began."""
        resume = self._at
        if self.lexemes[resume].kind != "string" and self._syntax() not in _GOES_ON_A_TYPE:
            return False
        if self._syntax() == "." and self._syntax(-1) != "pg_catalog":
            return False
        self._at -= 1
        name = self._type_name()
        value = self.lexemes[self._at]
        if name is None or value.kind != "string" or name.array:
            self._at = resume
            return False
        self._at += 1
        if name.name == "interval" and self._syntax() in _UNITS:
            self._typed(self._with_unit(value.text), name)
        else:
            self._typed(value.text, name, value)
        return True

    def _with_unit(self, text: str) -> str:
        unit = self._syntax()
        if self._take("year", "to", "month") if "-" in text[1:] else self._take("day", "to", "second"):
            return text
        self._at += 1
        digits = text.strip().lstrip("+-").replace(".", "", int(unit == "second"))
        if not digits.isdigit() or self._syntax() == "to":
            hint = "Put the units inside the quotes, as in interval '1 day 2 hours'."
            raise Refusal(UNSUPPORTED, "this form of interval constant is not supported", hint)
        return f"{text} {unit}"

    def _typed(self, text: str, name: TypeName, lexeme: Lexeme | None = None) -> None:
        self._emit(TokenType.STRING, text, lexeme)
        self._emit(TokenType.DCOLON, "::")
        self._emit_type(name)
