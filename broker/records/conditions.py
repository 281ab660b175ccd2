"""The language of conditions, such as `mag < 19.5 and (p_Ia > 0.8 or class in (TDE, SLSN))`.

Text is parsed into a tree, and never run as code. An unknown value meets no test but `is null`, with or
without `not`. The parser moves each `not` into the tests, so the tree means the same in NumPy and in SQL.
"""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias, cast

from msgspec import Struct
from msgspec.structs import replace

from broker.core.sources import JD_OF_MJD_ZERO
from broker.errors import InputError, unknown

MAX_CHARACTERS, MAX_TESTS, MAX_NESTING = 20_000, 200, 16
SHARE = (0.0, 1.0)

Operator: TypeAlias = Literal["<", "<=", ">", ">=", "==", "!="]


class Comparison(Struct, frozen=True):
    """Text is only ever compared with == and !=, exactly."""

    field: str
    operator: Operator
    value: float | str


class Membership(Struct, frozen=True):
    field: str
    values: tuple[float | str, ...]  # at least one
    negated: bool = False


class NullTest(Struct, frozen=True):
    field: str
    negated: bool = False


class AllOf(Struct, frozen=True):
    parts: tuple["Condition", ...]


class AnyOf(Struct, frozen=True):
    parts: tuple["Condition", ...]


Condition: TypeAlias = Comparison | Membership | NullTest | AllOf | AnyOf


class Term(NamedTuple):
    """What a condition may say of a field."""

    is_number: bool
    is_share: bool = False  # so that `p_Ia > 80` is refused
    words: Sequence[str] = ()  # the only values of a text, if they are known
    is_mjd: bool = False  # so that a JD is refused


Vocabulary: TypeAlias = Mapping[str, Term]

_OPPOSITES: dict[str, Operator] = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_MIRRORED = str.maketrans("<>", "><")
_SPELLINGS = {
    "=": "==", "<>": "!=", "≠": "!=", "=<": "<=", "≤": "<=", "=>": ">=", "≥": ">=", "!": "not",
    "[": "(", "{": "(", "]": ")", "}": ")", "&": "and", "&&": "and", "|": "or", "||": "or",
    "none": "null", "nan": "null",
}  # fmt: skip
_KEYWORDS = ("and", "or", "not", "in", "is", "between", "null", "none", "nan")
# Editors and chats make quotation marks curly.
_SINGLE, _DOUBLE = "'`\N{LEFT SINGLE QUOTATION MARK}\N{RIGHT SINGLE QUOTATION MARK}", '"“”„'
_TOKEN = re.compile(
    rf"""(?P<quoted>"[^"]*"|'[^']*'|[{_DOUBLE}][^{_DOUBLE}]*[{_DOUBLE}]|[{_SINGLE}][^{_SINGLE}]*[{_SINGLE}])"""
    rf"|(?P<sign><>|=[<>]|[<>=!]=?|&&?|\|\|?|[][{{}}(),≤≥≠{_SINGLE}{_DOUBLE}])"
    r"|(?P<bare>[^][{}\s<>=!(),≤≥≠&|]+)"
)
_MINUS = re.compile("^[-\N{MINUS SIGN}\N{EN DASH}] ?")
_OTHER_NAMES = {"color": "colour", "g-r": "colour", "g - r": "colour"}
_NO_ARITHMETIC = (
    "a test compares one field with a value; there are no sums, functions or patterns. "
    "Join tests, as in 'gal_lat < -10 or gal_lat > 10', or list values, as in 'class in (Ia, II)'"
)
_SHOWN = 80


def parse_conditions(where: str | Iterable[str], vocabulary: Vocabulary) -> Condition:
    """The tree that is true where every one of the texts is. Raises InputError with the cause."""
    texts = texts_of(where)
    if not texts:
        raise InputError("`where` needs at least one condition.")
    if sum(map(len, texts)) > MAX_CHARACTERS:
        raise InputError(
            f"The conditions are longer than {MAX_CHARACTERS:,} characters. "
            "Match a long list of objects as a catalogue."
        )
    condition = _joined(AllOf, [_Parser(text, vocabulary).whole() for text in _rejoined(texts)])
    if len(tests_of(condition)) > MAX_TESTS:
        raise InputError(f"The conditions have more than {MAX_TESTS} tests. Use `in` for a list of values.")
    return condition


def texts_of(where: str | Iterable[str] | None) -> tuple[str, ...]:
    """What a caller has given as `where`."""
    texts = () if where is None else tuple(where) if isinstance(where, Collection | Iterator) else (where,)
    if not all(isinstance(text, str) for text in texts):
        raise InputError("`where` is a text such as 'mag < 19.5', or a list of them.")
    return (where,) if isinstance(where, str) else cast(tuple[str, ...], texts)


def field_named(name: str, fields: Collection[str]) -> str | None:
    """In any letter case, or by another usual name."""
    return _in_any_case(name, fields) or _in_any_case(_OTHER_NAMES.get(name.lower(), name), fields)


def tests_of(condition: Condition) -> list[Comparison | Membership | NullTest]:
    """The leaves of a tree."""
    if isinstance(condition, AllOf | AnyOf):
        return [test for part in condition.parts for test in tests_of(part)]
    return [condition]


class _Token(NamedTuple):
    kind: str  # "quoted", "bare", "end", or the sign or keyword itself
    text: str


def _tokens(text: str) -> list[_Token]:
    """Bare words in a row are one token, as in `known_type == SN Ia`."""
    tokens: list[_Token] = []
    for match in _TOKEN.finditer(text):
        word = match[0]
        if match.lastgroup == "quoted":
            tokens.append(_Token("quoted", word[1:-1]))
        elif match.lastgroup == "sign" or word.lower() in _KEYWORDS:
            tokens.append(_Token(_SPELLINGS.get(word.lower(), word.lower()), word))
        elif tokens and tokens[-1].kind == "bare":
            tokens[-1] = _Token("bare", f"{tokens[-1].text} {word}")
        else:
            tokens.append(_Token("bare", word))
    return tokens


def _rejoined(texts: Sequence[str]) -> list[str]:
    """YAML cuts `[class in (Ia, II)]` at the comma."""
    whole: list[list[str]] = []
    depth = 0
    for text in texts:
        if depth <= 0:
            whole.append([])
        whole[-1].append(text)
        depth += sum((token.kind == "(") - (token.kind == ")") for token in _tokens(text))
    return [", ".join(parts) for parts in whole]


def _joined(kind: type[AllOf] | type[AnyOf], parts: list[Condition]) -> Condition:
    return kind(tuple(parts)) if len(parts) > 1 else parts[0]


def _negated(condition: Condition) -> Condition:
    if isinstance(condition, AllOf | AnyOf):
        return (AnyOf if isinstance(condition, AllOf) else AllOf)(tuple(map(_negated, condition.parts)))
    if isinstance(condition, Comparison):
        return replace(condition, operator=_OPPOSITES[condition.operator])
    return replace(condition, negated=not condition.negated)


def _number(text: str) -> float | None:
    try:
        number = float(_MINUS.sub("-", text))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _in_any_case(word: str, known: Collection[str]) -> str | None:
    """The known word that is meant, if only one can be."""
    alike = [word] if word in known else [each for each in known if each.lower() == word.lower()]
    return alike[0] if len(alike) == 1 else None


def _cut(text: str) -> str:
    return text if len(text) <= _SHOWN else text[:_SHOWN] + "..."


class _Parser:
    """Recursive descent. `not` binds tighter than `and`, and `and` tighter than `or`."""

    def __init__(self, text: str, vocabulary: Vocabulary) -> None:
        self._text, self._vocabulary = text, vocabulary
        self._ahead = [_Token("end", ""), *reversed(_tokens(text))]

    def whole(self) -> Condition:
        condition = self._any(0)
        self._need("`and`, `or` or the end", "end")
        return condition

    def _any(self, depth: int) -> Condition:
        parts = [self._all(depth)]
        while self._take("or"):
            parts.append(self._all(depth))
        return _joined(AnyOf, parts)

    def _all(self, depth: int) -> Condition:
        parts = [self._one(depth)]
        while self._take("and"):
            parts.append(self._one(depth))
        return _joined(AllOf, parts)

    def _one(self, depth: int) -> Condition:
        if depth > MAX_NESTING:
            raise self._error(f"brackets and `not` are nested more than {MAX_NESTING} deep")
        if self._take("not"):
            return _negated(self._one(depth + 1))
        if self._take("("):
            condition = self._any(depth + 1)
            self._need("a closing bracket", ")")
            return condition
        if self._ahead[-1].text == "|":
            raise self._error(_NO_ARITHMETIC)
        first = self._need("a field, as in 'p_Ia > 0.8',", "bare", "quoted").text
        return self._test(self._field(first)) if _number(first) is None else self._range(first)

    def _test(self, field: str) -> Condition:
        if self._take("is"):
            negated = bool(self._take("not"))
            if not self._take("null"):
                raise self._error("`is` goes only with `null`. Compare with a value by == or !=")
            return NullTest(field, negated)
        if self._take("not"):
            if self._ahead[-1].kind not in ("in", "between"):
                self._need("`in` or `between`")
            return _negated(self._test(field))
        if self._take("in"):
            return Membership(field, self._list(field))
        if self._take("between"):
            low = self._comparison(field, ">=", self._word())
            self._need("`and`", "and")
            return AllOf((low, self._comparison(field, "<=", self._word())))
        operator = self._operator()
        if operator in ("==", "!=") and self._take("null"):
            return NullTest(field, operator == "!=")
        return self._comparison(field, operator, self._word())

    def _range(self, bound: str) -> Condition:
        """`19 > mag`, or `-5 < phase_days < 0`."""
        operator, field = self._operator().translate(_MIRRORED), self._field(self._word("a field"))
        parts = [self._comparison(field, operator, bound)]
        if self._ahead[-1].kind in _OPPOSITES:
            parts.append(self._comparison(field, self._operator(), self._word()))
        return _joined(AllOf, parts)

    def _list(self, field: str) -> tuple[float | str, ...]:
        self._need("a list in brackets, such as (Ia, II),", "(")
        values = [self._value(field, self._word())]
        while self._take(",") and self._ahead[-1].kind != ")":
            values.append(self._value(field, self._word()))
        self._need("a comma or a closing bracket", ")")
        return tuple(values)

    def _comparison(self, field: str, operator: str, text: str) -> Condition:
        if operator not in ("==", "!=") and not self._vocabulary[field].is_number:
            raise self._error(f"{field} is text, which can only be compared with == or !=, or `in`")
        return Comparison(field, cast(Operator, operator), self._value(field, text))

    def _field(self, name: str) -> str:
        if field := field_named(name, self._vocabulary):
            return field
        first, *rest = re.split(r"\s|[+*/]", name)
        is_value = any(name in term.words for term in self._vocabulary.values())
        is_formula = self._ahead[-1].kind == "(" or (
            self._ahead[-1].kind != "end" and rest and first in self._vocabulary
        )
        if is_formula or (is_value and self._ahead[-1].kind not in _OPPOSITES):
            raise self._error(_NO_ARITHMETIC)
        raise unknown("field", _cut(name), self._vocabulary)

    def _value(self, field: str, text: str) -> float | str:
        term = self._vocabulary[field]
        if not term.is_number:
            if not text or not text.isprintable():
                raise self._error("a text is empty or has a control character. `is null` finds unknown ones")
            if not (word := _in_any_case(text, term.words or [text])):
                raise unknown(field, _cut(text), term.words)
            return word
        if (number := _number(text)) is None:
            if text in self._vocabulary:
                raise self._error(_NO_ARITHMETIC)
            hint = ". Is an `and` missing?" if self._ahead[-1].kind in _OPPOSITES else ""
            raise self._error(f"{_cut(text)!r} is not a number{hint}")
        if term.is_mjd and number > JD_OF_MJD_ZERO:
            raise self._error(f"{field} is an MJD, and that JD is the MJD {number - JD_OF_MJD_ZERO:.10g}")
        if term.is_share and not SHARE[0] <= number <= SHARE[1]:
            raise self._error(f"{field} runs from 0 to 1")
        return number

    def _operator(self) -> str:
        return self._need("one of <, <=, >, >=, ==, !=, `in` and `is null`", *_OPPOSITES).kind

    def _word(self, what: str = "a value") -> str:
        return self._need(what, "bare", "quoted").text

    def _take(self, *kinds: str) -> _Token | None:
        return self._ahead.pop() if self._ahead[-1].kind in kinds else None

    def _need(self, what: str, *kinds: str) -> _Token:
        if token := self._take(*kinds):
            return token
        found = self._ahead[-1]
        place = "at the end" if found.kind == "end" else f"in place of {_cut(found.text)!r}"
        raise self._error(f"{what} is needed {place}")

    def _error(self, cause: str) -> InputError:
        return InputError(f"In {_cut(self._text)!r}, {cause}{'.' * (cause[-1] != '?')}")
