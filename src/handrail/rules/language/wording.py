"""Ordinary ways to say a comparison or a shape, each rewritten in the grammar's words.

The text that comes here has its quoted parts masked, and single spaces.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from decimal import Decimal

from handrail.rules.language.logic import OPPOSITE

WORD = r"(?:[^\W\d][\w.]*|⟦\d+⟧)"
_NUMBER = r"-?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_TERM = rf"(?:P\([^()]*\)|{WORD}(?:\([^()]*\))?|\([^()]*\)|{_NUMBER})"
_SUM = rf"{_TERM}(?: ?(?:\*\*|[-+*/]) ?{_TERM})*"
_SIGN = r"(?:<=|>=|==|!=|<|>)"
_MODAL = r"(?:must|should|shall|will|has to|needs to|ought to|can only)"
_NEVER = (
    r"(?:(?:must|should|shall|will|can|may|does|is) ?(?:not|never)|"
    r"(?:mustn|shouldn|won|can|doesn|isn)'t|never|not)"
)

_SYMBOLS = {
    r"\^": "**",
    r"×": "*",  # noqa: RUF001
    r"≤|=<": "<=",
    r"≥": ">=",
    r"≠|<>": "!=",
    r"&&?|∧": " and ",
    r"\|\|?|\u2228": " or ",
    rf"∈ ?\[({_NUMBER}), ?({_NUMBER})\]": r" is between \1 and \2",
    r"%in%|∈": " in ",
    r"\bin +c\(": "in (",
    r"\{([^{}]*)\}": r"[\1]",
    r"!(?!=)|¬": "not ",
    r"\bln\(": "log(",
    rf"\b(?:is\.na|isnan|isnull|isna)\(({WORD})\)": r"\1 is missing",
    r"\.(?:isna|isnull)\(\)": " is missing",
    r"\.(?:notna|notnull)\(\)": " is not missing",
    r"\bis (not )?(?:null|na|nan|blank|empty)\b": r"is \1missing",
    r"(?<!\bis)(?<!\bnot) ((?:not )?missing)\b": r" is \1",
}
_COMPARISONS = {
    r"(?:greater|more|higher) than or equal to|at least|no (?:less|lower|smaller) than|"
    r"bounded below by": ">=",
    r"(?:less|lower|smaller) than or equal to|at most|no (?:more|greater|higher|larger) than|"
    r"capped at|bounded above by": "<=",
    r"(?:greater|more|higher|larger) than|(?:goes |go |rises? )?above|over|exceeds?": ">",
    r"(?:less|lower|smaller|fewer) than|(?:goes |go |falls? |drops? )?below|under": "<",
    r"has an? (?:floor|minimum|lower bound) of": ">=",
    r"has an? (?:ceiling|cap|maximum|upper bound) of": "<=",
    r"equal to|equals?|exactly": "==",
}
_RISE = r"(?:increas(?:es?|ing)|ris(?:es?|ing)|grow(?:s|ing)?|climbs?|go(?:es)? up|gets? higher)"
_FALL = r"(?:decreas(?:es?|ing)|fall(?:s|ing)?|drops?|declin(?:es?|ing)|go(?:es)? down|gets? lower)"
_MORE = r"(?:higher|more|greater|larger|increasing|increased|rising)"
_LESS = r"(?:lower|less|fewer|smaller|decreasing|decreased|falling)"
_LEVELS_OFF = (
    r"(?:saturates|levels off|plateaus|flattens(?: out| off)?|(?:has|shows) diminishing returns)"
)
_WITH = r"(?:with respect to|as a function of|with|in|over)"


def _rewritten(text: str, rewrites: dict[str, str]) -> str:
    for pattern, replacement in rewrites.items():
        text = " ".join(re.sub(pattern, replacement, text, flags=re.I).split())
    return text


def _match(pattern: str, text: str) -> re.Match[str] | None:
    return re.fullmatch(pattern, text, re.I)


def with_probabilities(text: str) -> str:
    """Each way to write a probability as P(...)."""
    event = rf"{WORD}(?: ?==? ?(?:{WORD}|{_NUMBER}))?"
    words = r"\b(?:the )?(?:probability|chance|risk|likelihood) (?:of being|of|that)"
    rewrites = {
        r"\b(?:pr|prob|p) ?\(": "P(",
        r"\b(?:pr|prob|p)\[([^][]*)\]": r"P(\1)",
        rf"{words} ({event})": r"P(\1)",
    }
    return _rewritten(text, rewrites)


def with_fractions(text: str) -> str:
    """30% as 0.3."""
    percent = r"(\d+\.?\d*|\.\d+) ?(?:%|percent\b)"
    return re.sub(percent, lambda found: f"{Decimal(found[1]) / 100:f}", text)


def as_test(text: str) -> str:
    """A condition, or a bound on the target."""
    text = _rewritten(
        text,
        _SYMBOLS
        | {
            rf"\b{_NEVER}(?: ever)?(?: be)?\b(?! missing)(?! in\b)": "not",
            rf"\b(?:{_MODAL}|is|always) (?:always )?(?:be|lie|stay)s?\b|\b(?:lies|stays)\b": "is",
            rf"\b{_MODAL}\b|\bis always\b": "is",
            r"\bthe ": "",
            r"\b(?:is )?non-? ?negative\b": ">= 0",
            r"\b(?:is )?non-? ?positive\b": "<= 0",
            r"\bis strictly\b": "is",
            r"\bzero\b": "0",
            rf"\b(?:is )?({_NUMBER}) or (?:more|above|over|higher)\b(?! than)": r">= \1",
            rf"\b(?:is )?({_NUMBER}) or (?:less|fewer|below|under|lower)\b(?! than)": r"<= \1",
        }
        | {rf"\b(?:{words})\b": sign for words, sign in _COMPARISONS.items()},
    )
    text = _rewritten(text, {r"\b(is|not) ([+]?positive|negative)$": r"\1 \2 0"})
    text = _rewritten(text, {r"\bpositive 0$": "> 0", r"\bnegative 0$": "< 0"})
    text = re.sub(rf"\bnot ({_SIGN})", lambda found: OPPOSITE[found[1]], text, flags=re.I)
    ends = rf"(?:between|ranges from|from|in range) ({_SUM}) (?:and|to) ({_SUM})(?: inclusive)?"
    return _rewritten(
        text,
        {
            rf"({_SUM}) not {ends}": r"(\1 < \2 or \1 > \3)",
            rf"({_SUM}) (?:is )?(?:bounded )?{ends}": r"\2 <= \1 <= \3",
            rf"\bis ({_SIGN}|=)": r"\1",
            rf"({_SUM}) ({_SIGN} ?{_SUM}) (?:and|but) ({_SIGN})": r"\1 \2 and \1 \3",
            r"\b(?:is )?(not )?(?:one of|in) (?=[([])": r"\1in ",
            rf"\bis ({_NUMBER}(?: or {_NUMBER})+)(?= and |$)": r"in [\1]",
            rf"\bis (?!(?:not|missing)\b)({WORD}(?:,? (?:or )?{WORD})*?)(?= and |$)": r"in [\1]",
            r"(?<=[\w⟧]),? or (?=[^[]*\])": ", ",
            rf"\bis (?!(?:not|missing)\b)({WORD})(?= or |\))": r"in [\1]",
            rf"\bis ({_NUMBER})": r"== \1",
            rf"^(?!not )({WORD}) ({_NUMBER})$": r"\1 == \2",
            rf"(?<=[\w⟧])(?<!\band)(?<!\bor)(?<!\bis) "
            rf"not (?!in\b)({WORD}|{_NUMBER})": r" not in [\1]",
        },
    )


def _columns(listed: str) -> list[str]:
    listed = _rewritten(listed, {rf"\bratio of ({_TERM}) to ({_TERM})": r"\1 / \2"})
    listed = _rewritten(listed, {rf"({_TERM} ?/ ?{_TERM}) ratio\b": r"\1", r"^both ": ""})
    return re.split(r"(?:,? (?:and|or|nor) |, ?)(?:with |in )?(?![^(]*\))", listed, flags=re.I)


def _marked(text: str) -> str:
    """With each verb of a trend as an arrow."""
    adverb = r"(?:always|strictly|weakly|monotonically|monotonic|monotone|steadily)"
    return _rewritten(
        text,
        {
            rf"\b{adverb} | {adverb}\b|\bthe ": " ",
            r"\bis an? (.+) function of\b": r"is \1 in",
            rf"\b(with|for) {_MORE}\b": r"with",
            rf"\b(with|for) {_LESS}\b": r"with ↓",
            rf"(?!^)\b(?:{_NEVER} |(?:is )?non-? ?){_FALL}\b": "↑",
            rf"(?!^)\b(?:{_NEVER} |(?:is )?non-? ?){_RISE}\b": "↓",
            rf"(?!^)\b(?:{_MODAL} (?:be )?|is )?{_RISE}\b": "↑",
            rf"(?!^)\b(?:{_MODAL} (?:be )?|is )?{_FALL}\b": "↓",
            rf"\b{_MODAL} be\b": "is",
        },
    )


def _trend(subject: str, falls: bool, column: str) -> str:
    return f"{subject} {'decreases' if falls else 'increases'} with {column}"


def _trends(text: str) -> list[str] | None:
    tail = rf"(?: (up to|until|below|above|beyond|after) ({_NUMBER}))?"
    slope = rf"(?:,?(?: but)? by (?:at most|no more than) ({_NUMBER})(?: per unit)?)?"
    if found := _match(rf"({_TERM}) ([↑↓]) (?:as|when|if) ({_SUM}) ([↑↓])", text):
        return [_trend(found[1], found[2] != found[4], found[3])]
    if found := _match(
        rf"({_TERM}) ↑ {_WITH} ({WORD}),? (?:and|but)(?: then)? {_LEVELS_OFF}", text
    ):
        return [f"{found[1]} saturates with {found[2]}"]
    if found := _match(rf"({_TERM}) ([↑↓]) {_WITH} (↓ )?([^↑↓]+?){tail}{slope}", text):
        subject, arrow, is_reversed, listed, side, limit, steepest = found.groups()
        sign = "<=" if side and side.lower() in ("up to", "until", "below") else ">="
        return [
            f"if {column} {sign} {limit} then " * bool(side)
            + _trend(subject, (arrow == "↓") != bool(is_reversed), column)
            + f" by at most {steepest}" * bool(steepest)
            for column in _columns(listed)
        ]
    cause, link = (
        rf"(?:({_LESS})|{_MORE}) ({_SUM})(?: is)?",
        r"(?:,| means| gives| leads to| implies)?",
    )
    if found := _match(rf"{cause}{link} (?:an? )?(?:({_LESS})|{_MORE}) ({_TERM})(?: is)?", text):
        return [_trend(found[4], bool(found[1]) != bool(found[3]), found[2])]
    if found := _match(rf"{cause} (?:(↓|reduces|lowers)|↑|raises) ({_TERM})", text):
        return [_trend(found[4], bool(found[1]) != bool(found[3]), found[2])]
    return None


def _shapes(text: str) -> list[str] | None:
    if found := _match(rf"({_TERM}) {_LEVELS_OFF} (?:{_WITH}|to) (.+)", text):
        return [f"{found[1]} saturates with {column}" for column in _columns(found[2])]
    if found := _match(rf"({_TERM}) is (concave|convex) {_WITH} (.+)", text):
        return [f"{found[1]} is {found[2]} in {column}" for column in _columns(found[3])]
    peak, dip = r"peaks|is highest|has (?:a|its) maximum", r"dips|is lowest|has (?:a|its) minimum"
    if found := _match(
        rf"({_TERM}) (?:({peak})|{dip}) at ({WORD})(?: ?==? ?| of | )({_NUMBER})", text
    ):
        return [f"{found[1]} has one {'peak' if found[2] else 'dip'} in {found[3]} at {found[4]}"]
    peak = r"peaks|is unimodal|is (?:hump|bell|inverted[- ]u)[- ]shaped|has (?:a|one|a single) peak"
    dip = r"is u[- ]shaped|has (?:a|one|a single) dip"
    at = rf"(?:,?(?: with (?:a |its )?(?(2)(?:peak|maximum)|(?:dip|minimum)))? at ({_NUMBER}))?"
    if found := _match(rf"({_TERM}) (?:({peak})|{dip}) {_WITH} ({WORD}){at}", text):
        place = f" at {found[4]}" if found[4] else ""
        return [f"{found[1]} has one {'peak' if found[2] else 'dip'} in {found[3]}{place}"]
    return None


def _others(text: str) -> list[str] | None:
    unused = rf"(?:(?:do not|don't|never) use|ignore|exclude) (.+)|(.+) {_NEVER} (?:be used|matter)"
    if found := _match(unused, text):
        return [f"do not use {column}" for column in _columns(found[1] or found[2])]
    ignores = rf"ignores|{_MODAL} ignore|{_NEVER} (?:depends? on|uses?)|is independent of"
    if found := _match(rf"({_TERM}) (?:{ignores}) (.+)", text):
        return [f"{found[1]} ignores {column}" for column in _columns(found[2])]
    no_effect = rf"(?:has|{_MODAL} have) no effect on|{_NEVER} (?:affects?|influences?)"
    if found := _match(rf"({WORD}) (?:{no_effect}) ({_TERM})", text):
        return [f"{found[2]} ignores {found[1]}"]
    if found := _match(rf"({WORD}) is ordered(?: as|:)? (.+)", text):
        return [f"{found[1]} is ordered {found[2].replace(',', ' <')}"]
    about = r"(?:is (?:about|around|roughly|approximately|approx\.?|near)|≈|~=)"
    if found := _match(rf"({_TERM}) ?{about} ?(.+)", text):
        within = r",? ?(?:\+/?-|±|plus or minus|give or take) ?"
        return [f"{found[1]} is about {_rewritten(found[2], {within: ' within '})}"]
    return None


def _one_demand(text: str) -> list[str] | None:
    return _trends(text) or _shapes(text) or _others(text)


def as_demands(text: str) -> Iterator[list[str]]:
    """Each reading of what follows 'then', as one or more sentences."""
    marked = _marked(_rewritten(text, {r"\^": "**"}))
    both = rf"({_TERM}) (?:([↑↓]) and (?:is )?(concave|convex)|is (concave|convex) and ([↑↓]))"
    if found := _match(rf"{both} {_WITH} ({WORD})", marked):
        subject, arrow, shape = found[1], found[2] or found[5], found[3] or found[4]
        yield [_trend(subject, arrow == "↓", found[6]), f"{subject} is {shape} in {found[6]}"]
    if demands := _one_demand(marked):
        yield demands
    first, *rest = re.split(rf"(?:,? (?:and|but)|,) (?=[↑↓]|is |has |{_LEVELS_OFF})", marked)
    if rest and (subject_found := re.match(_TERM, first)):
        clauses = [first, *(f"{subject_found[0]} {clause}" for clause in rest)]
        each = [_one_demand(clause) or [as_test(clause)] for clause in clauses]
        yield [demand for demands in each for demand in demands]
    yield [as_test(text)]
    yield [text]
