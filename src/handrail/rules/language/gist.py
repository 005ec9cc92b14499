"""The last guess at a refused line: the shape that its key words point to, for the target."""

from __future__ import annotations

import re

_UP = (
    r"(?:increas|ris(?!k)|rais|grow|climb|boost|gain|strengthen)\w*|up|upwards?|higher|more|"
    r"greater|larger|bigger|longer|older|stronger|riskier|positive(?:ly)?|adding|adds?|extra"
)
_DOWN = (
    r"(?:decreas|fall|reduc|drop|declin|lower|shrink|weaken|protect)\w*|down|downwards?|less|"
    r"fewer|smaller|shorter|younger|weaker|safer|negative(?:ly)?|inverse(?:ly)?"
)
_NEGATION = r"not|never|cannot|no|non|\w+n't"
# With any of these, key words alone would give a rule that says more, or something else.
_SUBTLE = (
    r"\d\S*|if|unless|only|except|until|among|first|before|after|than|faster|slower|slowly|quickly|"
    r"better|worse|ratio|per|linear\w*|exponential\w*|odds|twice|interact\w*|average|mean|variance|"
    r"spread|noise|uncertain\w*|scatter|necessarily|slope"
)
_NO_EFFECT = (
    r"no (?:effect|influence|impact|bearing|role)|irrelevant|blind|invariant|"
    r"(?:not|never|\w+n't) (?:be )?(?:matter|affect|influence|depend|use|chang)\w*"
)
_SHAPES = {
    r"saturat\w*|levels? (?:off|out)|plateau\w*|diminish\w*|flatten\w*|tapers?": "saturates with",
    r"concave": "is concave in",
    r"convex": "is convex in",
    r"inverted[- ]u|hump|unimodal|optimum|sweet spot|peaks?": "has one peak in",
    r"u[- ]shaped?|bathtub": "has one dip in",
}


def _count(words: str, text: str) -> int:
    return len(re.findall(rf"\b(?:{words})\b", text))


def gist(text: str, subject: str, columns: dict[str, str]) -> str | None:
    """`text` is in lower case. `columns` has each input's name as it is there, and in a rule."""
    named = []
    for key in sorted(columns, key=len, reverse=True):
        implied = "|(?=older|younger)" * (key == "age")
        text, found = re.subn(rf"\b(?:{re.escape(key)}s?\b{implied})", "", text)
        named += [columns[key]] * bool(found)
    if len(named) != 1 or _count(_SUBTLE, text) or re.search(r"[<>=/]", text):
        return None
    ups, downs, negations = (_count(words, text) for words in (_UP, _DOWN, _NEGATION))
    if _count(_NO_EFFECT, text):
        return None if ups or downs else f"do not use {named[0]}"
    for words, shape in _SHAPES.items():
        if _count(words, text):
            return None if downs or negations else f"{subject} {shape} {named[0]}"
    if ups + downs not in (1, 2) or negations > 1 or _count("then|but|and|or", text):
        return None
    rises = (downs + negations) % 2 == 0
    return f"{subject} {'increases' if rises else 'decreases'} with {named[0]}"
