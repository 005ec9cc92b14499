"""Corrections of a refused line. They are only ever offered, never applied.

Each changes how a name, a number or a sign is written. None drops a column, a number or a negation,
and the corrected line has to get through the grammar like any other.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Iterator

from handrail.rules.language.logic import FUNCTIONS
from handrail.rules.language.printer import label_text, name_text
from handrail.rules.language.shorthand import affirmative
from handrail.rules.language.words import PHRASES
from handrail.tables.columns import Column
from handrail.tables.labels import Label
from handrail.tables.schema import Schema

_MAX_CHARACTERS, _MAX_LABELS = 400, 2000  # beyond these, searching would take too long
_CLOSE = 0.8  # difflib's ratio
_QUOTED = r"""(`(?:[^`]|``)+`|"(?:[^"]|"")*"|(?<!\w)'(?:[^']|'')*'|“[^”]*”|‘[^’]*’|#.*)"""
_WORD = r"(?<![\w.])[^\W\d][\w.]*(?<!\.)"
_NUMBER = r"-?\d*\.?\d+"
KEYWORDS = {
    *re.findall(r"(?<!\\)\b[a-z]+", " ".join(words for words, _ in PHRASES.values())),
    *"""increase increases increasing decrease decreases decreasing rises falls goes exceeds depends
    saturates levels affects ignores true false positive negative zero null blank cannot""".split(),
    *FUNCTIONS,
}
_HARMS = r"bad|default(?:ed)?|dead|died|death|mortality"
_UNITS = (
    r"(?:[kcm]|(?<= ))m(?:\^?[23²³])?|[km]?g|m?l|[kmg]pa|kn|°?c|°f|sqm|usd|eur|gbp|"
    r"dollars|euros|pounds|degrees|points|(?:year|yr|month|week|day|hour)s?(?: old)?"
)
_NOTATION = {
    r"[$£€](?=\d)|(?<=\d)[,_](?=\d{3}\b)": "",
    r"\b(\d+),(\d\d?)\b(?![^[(]*[])])": r"\1.\2",
    r"(?<=\d) ?(?:k|thousand)\b": "e3",
    r"(?<=\d) ?million\b": "e6",
    r"=>(?= ?[-\d.])": ">=",
    r"=<": "<=",
    r"(?<!is )\b(never|always)(?= ?[<>=]| in\b)": r"is \1",
    rf"\b(?:is |be )?in ?\(({_NUMBER}), ?({_NUMBER})\)": r"between \1 and \2",
    rf"(?:∈|\bin (?:the )?range) ?[(\[]?({_NUMBER})(?:, ?| to |-)({_NUMBER})[])]?": (
        r"between \1 and \2"
    ),
    rf"\b(is|be|between) ({_NUMBER})%? ?(?:[-\u2013]|to) ?({_NUMBER})%": r"\1 between \2% and \3%",
    rf"\b(is|be|between) ({_NUMBER}) ?(?:[-\u2013]|to) ?({_NUMBER})": r"\1 between \2 and \3",
    r"\bbetween between\b": "between",
    r"\b(?:can|may) only be (.*?)(?=\b(?:if|when)\b)": r"is \1only ",
    r"^case (?=when )| end$|^an? (?=\w+ \w)": "",
    r"(?<=\d) x (?=\w)": " * ",
    r"\b(?:is )?positively (?:correlated|associated|related) (?:with|to)\b": "increases with",
    r"\b(?:is )?(?:negatively|inversely) (?:correlated|associated|related) (?:with|to)\b": (
        "decreases with"
    ),
    r"^[d∂] ?\(?(\w+)\)? ?/ ?[d∂] ?\(?(\w+)\)? ?(?:>=?|≥) ?0$": r"\1 increases with \2",
    r"^[d∂] ?\(?(\w+)\)? ?/ ?[d∂] ?\(?(\w+)\)? ?(?:<=?|≤) ?0$": r"\1 decreases with \2",
    r"^(.*P\([^()|]*?) ?(?:\||given) ?([^()|]*)(\).*)": r"if \2 then \1\3",
    r"(?<=with )both ": "",
    r"\b(increasing|decreasing) and (concave|convex) in (\w+)": r"\1 in \3 and is \2 in \3",
    r"^(?:the )?effect of (\w+) (?:plateaus|levels off)$": r"prediction saturates with \1",
    r"^if (\w+) is (?:missing|blank),? (?:then )?(?:use|assume|treat (?:it )?as|\1 ==?) ": (
        r"missing \1 counts as "
    ),
    r"\bratio of (\w+) to (\w+)": r"\1 / \2",
    r"(P\([^()]*\)) ?(?:==?|is) ?(?=[\d.])": r"\1 is about ",
}


def repairs(text: str, schema: Schema) -> Iterator[tuple[str, list[str]]]:
    """The line with ever more corrections, each time with what the user should check."""
    if len(text) > _MAX_CHARACTERS:
        return
    notes: list[str] = []
    columns = [schema.target, *(column for column in schema.columns if column.kind != "unused")]
    labels = [each for c in columns for each in c.categories if isinstance(each, str)]
    known = {_key(label): label_text(label) for label in labels[:_MAX_LABELS]}
    known |= {_key(column.name): name_text(column.name) for column in columns}
    steps: list[Callable[[str], str]] = [
        lambda text: _with_phrases_quoted(text, known),
        _in_plain_notation,
        lambda text: _without_percentages(text, columns, notes),
        lambda text: _with_target_named(text, schema.target, known),
        lambda text: _without_units(text, known, notes),
        lambda text: _respelt(text, known, notes),
        lambda text: _with_then(text, schema.target),
    ]
    for step in steps:
        if (repaired := step(text)) != text:
            yield (text := repaired), notes


def mentioned(text: str, columns: list[Column]) -> list[Column]:
    """The columns that a line names, or whose labels it names."""
    words = " " + _key(re.sub(r"\W", " ", text[:_MAX_CHARACTERS])) + " "

    def is_there(word: object) -> bool:
        return " " + _key(re.sub(r"\W", " ", str(word))) + " " in words

    named = [column for column in columns if is_there(column.name)]
    return named or [c for c in columns if any(map(is_there, c.categories[:_MAX_LABELS]))]


def harmful_class(target: Column) -> Label | None:
    """Of two classes, the one that `risk` speaks of, if its name or the target's shows that."""
    harms = (each for each in target.categories if re.fullmatch(_HARMS, str(each), re.I))
    by_name = affirmative(target) if re.fullmatch(_HARMS, target.name, re.I) else None
    return next(harms, by_name) if len(target.categories) == 2 else None


def _key(text: str) -> str:
    return re.sub(r"[\s_.-]+", " ", text.casefold()).strip()


def _replaced(pattern: str, by: str | Callable[[re.Match[str]], str], text: str) -> str:
    """`re.sub`, outside quotes and comments."""
    parts = re.split(_QUOTED, text)
    parts[::2] = (re.sub(pattern, by, part, flags=re.I) for part in parts[::2])
    return "".join(parts)


def _with_phrases_quoted(text: str, known: dict[str, str]) -> str:
    """Names and labels that have spaces or signs, the longest first."""
    for key in sorted(known, key=len, reverse=True):
        if key[:1].isalpha() and not key.isalnum() and key.split()[0] in text.casefold():
            pattern = r"[\s_.-]".join(map(re.escape, key.split()))
            text = _replaced(rf"(?<!\w){pattern}(?!\w)", known[key].replace("\\", r"\\"), text)
    return text


def _in_plain_notation(text: str) -> str:
    for pattern, replacement in _NOTATION.items():
        text = _replaced(pattern, replacement, text)
    return text


def _without_percentages(text: str, columns: list[Column], notes: list[str]) -> str:
    """A share, unless the column before it runs to larger numbers."""

    def plain(found: re.Match[str]) -> str:
        before = found.string[: found.start()].casefold()
        column = max(columns, key=lambda each: before.rfind(each.name.casefold()))
        is_probability = column.categories or column.name.casefold() not in before
        if is_probability or re.search(
            r"\b(?:p\(|then|by|within)", before.rpartition(column.name.casefold())[2]
        ):
            return found[0]
        number = found[1] if column.high > 2 else f"{float(found[1]) / 100:.12g}"
        notes.append(f"{found[0]} may mean {number}, since {column.name!r} spans {column.summary}.")
        return number

    return _replaced(r"(\d*\.?\d+) ?%(?!in%)", plain, text)


def _with_target_named(text: str, target: Column, known: dict[str, str]) -> str:
    """In the place of `prediction`; or of `risk`, if one of two classes is plainly the harm."""
    name = name_text(target.name).replace("\\", r"\\")
    meanings = {r"(?:predictions?|output|outcome|decision|target|model)": name}
    if (harm := harmful_class(target)) is not None:
        chance = f"P({name} == {label_text(harm)})"
        risk = "(?:risk|probability|chance|likelihood|prob|pd)"
        meanings = {
            rf"(?:{risk} of (?:{_HARMS})|(?:{_HARMS}) {risk}|p\((?:{_HARMS})\))": chance,
            rf"(?:{risk}(?! of\b| ?\()|mortality)": chance,
        } | meanings
    for words, meaning in meanings.items():
        if not any(re.fullmatch(words, key) for key in known):
            text = _replaced(rf"(?<!\w)(?:the )?(?:predicted )?{words}(?!\w)", meaning, text)
    return _replaced(r"\bpredicted ", "", text)


def _without_units(text: str, known: dict[str, str], notes: list[str]) -> str:
    def dropped(found: re.Match[str]) -> str:
        if _key(found[0]) in known:
            return found[0]
        notes.append(
            f"A number is in its column's own unit. Check that this is {found[0].strip()}."
        )
        return ""

    return _replaced(rf"(?<=\d) ?(?:{_UNITS})(?:/\w+)?(?!\w)", dropped, text)


def _respelt(text: str, known: dict[str, str], notes: list[str]) -> str:
    def respelt(written: str, words: dict[str, str]) -> str:
        word = _key(written.strip("`\"'“”‘’"))
        # With more at its start, a word may be the opposite: "unlikely", "female".
        near = (w for w in difflib.get_close_matches(word, words, 1, _CLOSE) if w[:2] == word[:2])
        if word in words or (found := next(near, None)) is None:
            return written
        notes.append(f"{written!r} looks like a misspelling of {words[found].strip('`')}.")
        return words[found]

    words = {each: each for each in KEYWORDS} | known
    parts = re.split(_QUOTED, _replaced(_WORD, lambda found: respelt(found[0], words), text))
    parts[1::2] = (respelt(part, known) for part in parts[1::2])
    return "".join(parts)


def _with_then(text: str, target: Column) -> str:
    demand = rf"P\(|avoid |never |do not |don'?t |{re.escape(name_text(target.name))}(?!\w)"
    start = rf"^((?:if|when) .+?) ({demand})"
    return text if " then " in text.casefold() else re.sub(start, r"\1 then \2", text, flags=re.I)
