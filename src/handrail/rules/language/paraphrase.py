"""Reading a line that is not in the grammar's own words. It needs no table, and guesses nothing."""

from __future__ import annotations

import dataclasses
import re
import unicodedata
from collections.abc import Callable, Iterator

from handrail.errors import RuleError
from handrail.rules.language import wording
from handrail.rules.language.grammar import parse
from handrail.rules.language.printer import standard_form
from handrail.rules.language.syntax import Statement

MAX_CHARACTERS = 400  # longer lines are written by programs, and would slow the patterns down
_QUOTED = (
    r"""`(?:[^`]|``)+`|"(?:[^"]|"")*"|(?<!\w)'(?:[^']|'')*'|“[^”]*”|‘[^’]*’|(?P<comment>#.*)"""
)
_USUALLY = r"^prefer(?: that)?\b|\b(?:usually|typically|generally|normally|tends? to)\b,?"
_IF = r"(?:if|whenever|when|where|for|given that|given|provided that|provided)"
_UNSUPPORTED = {
    r"\blinear(?:ly)?\b|\bexponential|\bquadratic|\blogarithmic": (
        "a formula's form. Say 'increases with', 'is concave in' or 'is convex in'; or give the "
        "formula after 'is about'"
    ),
    r"\binteract": "an interaction. The network learns those; 'if' limits a rule to a region",
    r"\bmonoton(?:e|ic) (?:in|with)\b": "a trend with no direction. Say which way it goes",
    r"\b(?:odds|twice|double[sd]?|halve[sd]|times|hazard ratio)\b": (
        "a ratio between two rows' answers. A trend gives its direction, and 'by at most' its size"
    ),
    r"\b(?:average|mean|overall|rate|total)\b": (
        "an average over rows, other than 'has parity across'. Bound each row's answer instead"
    ),
}


def masked(text: str) -> tuple[str, Callable[[str], str]]:
    """The text without its comment and with a token for each quoted part; and the way back."""
    parts: list[str] = []

    def token(found: re.Match[str]) -> str:
        parts.append(found[0])
        return "" if found["comment"] else f"⟦{len(parts) - 1}⟧"

    plain = " ".join(re.sub(_QUOTED, token, text.replace("⟦", "?")).replace("’", "'").split())
    return plain, lambda each: re.sub(r"⟦(\d+)⟧", lambda found: parts[int(found[1])], each)


def read_line(text: str) -> list[Statement]:
    """The rules of one line. A sentence of the grammar is never read in another way."""
    try:
        return [parse(text)]
    except RuleError as error:
        refusal = error
    text = unicodedata.normalize("NFC", text.strip())
    if len(text) > MAX_CHARACTERS or "⟦" in text:
        raise refusal
    plain, unmasked = masked(text)
    for sentences in _readings(plain):
        try:
            statements = [parse(unmasked(sentence)) for sentence in sentences]
        except RuleError:
            continue
        if len(statements) == 1:
            return [dataclasses.replace(statements[0], text=text)]
        return [dataclasses.replace(each, text=standard_form(each)) for each in statements]
    for pattern, idea in _UNSUPPORTED.items():
        if re.search(pattern, plain, re.I):
            raise RuleError(f"Cannot use the rule {text!r}: there is no rule for {idea}.")
    raise refusal


def _readings(text: str) -> Iterator[list[str]]:
    text, *weight = re.split(r"(?= with weight [\d.])", text.rstrip(".; "), maxsplit=1, flags=re.I)
    text = re.sub(r"^case (when .*) end$", r"\1", text, flags=re.I)
    text, hedges = re.subn(_USUALLY, "", text, flags=re.I)
    for condition, demand in _splits(wording.with_probabilities(" ".join(text.split()))):
        if "P(" in demand:  # elsewhere, 80% might be 0.8 or 80
            demand = wording.with_fractions(demand)
        start = "prefer " * bool(hedges) + (condition and f"if {wording.as_test(condition)} then ")
        for demands in wording.as_demands(demand):
            yield [start + each + "".join(weight) for each in demands]


def _splits(text: str) -> Iterator[tuple[str, str]]:
    """Each way to divide it into a condition, which may be empty, and a demand."""
    if found := re.fullmatch(r"(.*P\([^()|]*?) ?(?:\||given) ?([^()|]*)(\).*)", text):
        yield found[2], found[1] + found[3]
    elif found := re.match(rf"(?:{_IF}|at)\b ?", text, re.I):
        rest = text[found.end() :]
        for divider in (r",? then\b", r"[,:]|=>|->", r"(?<=\)) "):
            for each in re.finditer(divider, rest, re.I):
                yield rest[: each.start()].strip(), rest[each.end() :].strip()
    else:
        yield "", text
        for each in re.finditer(r"=>|->|→|⇒| implies ", text):
            yield text[: each.start()].strip(), text[each.end() :].strip()
        for each in re.finditer(rf",? (?:{_IF}|at(?= \w+ [=\d])|(unless)) ", text, re.I):
            condition = text[each.end() :]
            yield f"not ({condition})" if each[1] else condition, text[: each.start()]
