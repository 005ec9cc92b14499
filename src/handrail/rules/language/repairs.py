"""Guesses at what a refused line meant. They are only ever offered, never applied."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Iterator

from handrail.rules.language import wording
from handrail.rules.language.gist import gist
from handrail.rules.language.grammar import KEYWORDS
from handrail.rules.language.logic import FUNCTIONS
from handrail.rules.language.paraphrase import MAX_CHARACTERS, masked
from handrail.rules.language.printer import label_text, name_text
from handrail.rules.language.shorthand import affirmative
from handrail.tables.columns import Column
from handrail.tables.labels import Label
from handrail.tables.schema import Schema

_CLOSE = 0.75  # difflib's ratio
_MAX_LABELS = 2000
_VOCABULARY = {keyword.lstrip("_").lower() for keyword in KEYWORDS} | {
    *FUNCTIONS,
    *"""a above always an as be below between but by can cannot convex decrease decreasing depend
    do does drops exceed exceeds falls for from greater grows higher increase increasing independent
    least less levels lower missing more most must negative never no non of off on over p peaks
    positive probability rises shaped should than the true false under unless up use usually when
    where down goes""".split(),
}
_RISKS = r"\b(?:risk|probability|chance|prob|pd|p)\b(?! ?\(| of\b| that\b)"
_HARMS = r"default|mortality|death|dying"
_BOONS = r"surviv|repay|approv|recover|creditworth"  # the opposite of a risk
_OUTPUT = r"(?:the )?(?:(?:model's )?(?:predictions?|output|outcome|response|target)|y_?hat)"
_SLOPE = r"[d∂] ?\(?(P\([^()]*\)|\w+)\)? ?/ ?[d∂] ?\(?(\w+)\)?"
_BEND = r"[d∂](?:\^?2|²) ?\(?(\w+)\)? ?/ ?[d∂] ?\(?(\w+?)\)?(?:\^?2|²)"
_PLAINER = {
    rf"^{_BEND} ?(?:<=?|≤) ?0$": r"\1 is concave in \2",
    rf"^{_BEND} ?(?:>=?|≥) ?0$": r"\1 is convex in \2",
    rf"^{_SLOPE} ?(?:>=?|≥) ?0$": r"\1 increases with \2",
    rf"^{_SLOPE} ?(?:<=?|≤) ?0$": r"\1 decreases with \2",
    r"\b(?:is\.na|isnan|isnull|isna|missing)\(([^()]+)\)": r"\1 is missing",
    r"\b(?:is )?positively (?:correlated|associated|related) (?:with|to)\b": "increases with",
    r"\b(?:is )?(?:negatively|inversely) (?:correlated|associated|related|proportional) "
    r"(?:with|to)\b": "decreases with",
    r"=>(?= ?[-\d.])": ">=",
    r"\bis (not )?(?:None|unknown|absent)\b": r"is \1missing",
    r"\bin ?\(([-\d.]+), ?([-\d.]+)\)": r"is between \1 and \2",
    r"(P\([^()]*\)) ?(?:==?|is) ?(?=[\d.])": r"\1 is about ",
}


def repairs(text: str, schema: Schema) -> Iterator[tuple[str, list[str]]]:
    """Ever bolder corrections of a line, each with what it found misspelt."""
    if len(text) > MAX_CHARACTERS:
        return
    misspelt: list[str] = []
    columns = [schema.target, *(column for column in schema.columns if column.kind != "unused")]
    names = {_key(column.name): column.name for column in columns}
    texts = [each for c in columns for each in c.categories if isinstance(each, str)]
    labels = {_key(label): label for label in texts[:_MAX_LABELS]}
    written = text
    steps = (
        lambda text: _with_phrases_quoted(text, names, labels),
        _with_plain_verbs,
        lambda text: _with_plain_numbers(text, columns),
        lambda text: _with_subject(text, schema.target, names),
        lambda text: _respelt(text, names, labels, misspelt),
        lambda text: _without_units(text, names),
        _with_plain_verbs,  # again, now that the words are spelt right
        _with_tolerance,
        lambda text: _with_then(text, schema.target),
    )
    for step in steps:
        if (repaired := step(text)) != text:
            yield (text := repaired), misspelt
    inputs = {_key(column.name): name_text(column.name) for column in columns[1:]}
    if (subject := _subject_of(written, schema.target)) and (
        guess := gist(_key(written), subject, inputs)
    ):
        yield guess, []


def _key(text: str) -> str:
    return re.sub(r"[\s_.-]+", " ", text.casefold()).strip()


def _nearest(word: str, known: Collection[str]) -> str | None:
    return next(iter(difflib.get_close_matches(_key(word), known, 1, _CLOSE)), None)


def _with_phrases_quoted(text: str, names: dict[str, str], labels: dict[str, str]) -> str:
    """Names and labels that have spaces or signs, the longest first."""
    spelt = {key: label_text(label) for key, label in labels.items()}
    spelt |= {key: name_text(name) for key, name in names.items()}
    for key in sorted(spelt, key=len, reverse=True):
        if key and not key.isalnum() and key[0].isalpha() and key.split()[0] in text.casefold():
            plain, unmasked = masked(text)
            pattern = r"[\s_.-]".join(map(re.escape, key.split()))
            parts = re.split(rf"(?<!\w){pattern}(?!\w)", plain, flags=re.I)
            text = spelt[key].join(map(unmasked, parts))
    return text


def _with_plain_numbers(text: str, columns: list[Column]) -> str:
    plain, unmasked = masked(text)
    plain = re.sub(r"[$£€](?=\d)|(?<=\d)[,_](?=\d{3}\b)", "", plain)
    plain = re.sub(r"\b(\d+),(\d{1,2})\b(?![^[(]*[])])", r"\1.\2", plain)
    plain = re.sub(r"\b([\d.]+\d|\d)k\b", r"\1e3", plain)

    def percent(found: re.Match[str]) -> str:
        """A share, unless the column before it runs to larger numbers."""
        before = unmasked(plain[: found.start()])
        column = max(columns, key=lambda each: before.rfind(each.name))
        is_share = column.high <= 2 or column.categories or column.name not in before
        return wording.with_fractions(found[0]) if is_share else found[1]

    return unmasked(re.sub(r"(\d+\.?\d*|\.\d+) ?%(?!in%)", percent, plain))


def _chance(target: Column, label: Label) -> str:
    return f"P({name_text(target.name)} == {label_text(label)})"


def _feared(target: Column) -> Label | None:
    """Of two classes, the one that `risk` speaks of."""
    bad = (label for label in target.categories if _key(str(label)) in ("bad", "default", "dead"))
    return next(bad, affirmative(target)) if len(target.categories) == 2 else None


def _subject_of(text: str, target: Column) -> str | None:
    """What a loose sentence is about, unless it may be about the opposite."""
    if not target.categories:
        return name_text(target.name)
    words = _key(re.sub(r"\W", " ", text))
    named = [each for each in target.categories if _key(str(each)) in words.split()]
    if not named and not re.search(
        rf"{_RISKS}|{_HARMS}|risk|{re.escape(_key(target.name))}", words
    ):
        return None
    label = named[0] if len(named) == 1 else _feared(target)
    return None if label is None or re.search(_BOONS, words) else _chance(target, label)


def _with_then(text: str, target: Column) -> str:
    start = rf"^((?:if|when) (?:(?!\bthen\b).)+?) (P\(|{re.escape(name_text(target.name))}\b)"
    return text if " then " in text else re.sub(start, r"\1 then \2", text, flags=re.I)


def _with_subject(text: str, target: Column, names: dict[str, str]) -> str:
    """`risk`, or the target's bare name, where the probability of a class is meant."""
    plain, unmasked = masked(text)
    if not target.categories:
        name = re.escape(target.name)
        plain = re.sub(rf"\b(?:predicted {name}|{_OUTPUT})\b", "⟪", plain, flags=re.I)
        return unmasked(plain).replace("⟪", name_text(target.name))
    if (label := _feared(target)) is None or re.search(_BOONS, plain, re.I):
        return text
    unknown = rf"(?:(?:risk|probability|chance|odds) of |P\()(?P<event>{wording.WORD})\)?"
    bare = (
        rf"(?<![(\w]){re.escape(target.name)}(?= (?:increas|decreas|ris|fall|saturat|has |is con))"
    )

    def replaced(found: re.Match[str]) -> str:
        word = _key(unmasked(found["event"] or found[0]))
        is_known = word in names or word in (_key(str(each)) for each in target.categories)
        is_test = re.match(r" ?[=!|]| in\b", plain[found.end() :]) and found["event"]
        return found[0] if is_test or (is_known and word != _key(target.name)) else "⟪"

    subjects = rf"{unknown}|(?:(?:{_HARMS}|credit) )?{_RISKS}|\bmortality\b|{bare}"
    return unmasked(re.sub(subjects, replaced, plain, flags=re.I)).replace(
        "⟪", _chance(target, label)
    )


def _respelt(text: str, names: dict[str, str], labels: dict[str, str], misspelt: list[str]) -> str:
    plain, unmasked = masked(text)

    def respelt(found: re.Match[str]) -> str:
        written = unmasked(found[0])
        word, is_bare = written.strip("`\"'“”‘’"), written == found[0]
        is_value = bool(re.search(r"[=<>] ?$", plain[: found.start()]))
        if is_bare and _key(word) in _VOCABULARY and not (is_value and _key(word) in labels):
            return written
        spelt = {key: name_text(name) for key, name in names.items()}
        quoted = {key: label_text(label) for key, label in labels.items()}
        spelt = quoted | spelt if is_bare or written[0] == "`" else spelt | quoted
        spelt = {each: each for each in _VOCABULARY if is_bare and len(each) > 3} | spelt
        if (key := _key(word) if _key(word) in spelt else _nearest(word, spelt)) is None:
            return written
        if key != _key(word):
            misspelt.append(f"{word!r} looks like a misspelling of {spelt[key].strip('`')}.")
        return spelt[key]

    return re.sub(rf"(?<![\w.]){wording.WORD}(?<!\.)", respelt, plain)


def _without_units(text: str, names: dict[str, str]) -> str:
    plain, unmasked = masked(text)

    def kept(found: re.Match[str]) -> str:
        return found[0] if _key(found[1]) in (*names, *_VOCABULARY) else ""

    unit = r"(?<=\d) ?(?!e[-+]?\d)([^\W\d]+)(?:/\w+(?:\^\d)?| old\b)?"
    return unmasked(re.sub(unit + r"(?= |,|$)", kept, plain))


def _with_plain_verbs(text: str) -> str:
    plain, unmasked = masked(text)
    for pattern, replacement in _PLAINER.items():
        plain = re.sub(pattern, replacement, plain)
    return unmasked(plain)


def _with_tolerance(text: str) -> str:
    if found := re.search(r"(?:about|around|roughly|approximately|≈) ?(-?\d*\.?\d+)$", text):
        return text if "P(" in text else f"{text} within {abs(float(found[1])) / 10 or 1:.2g}"
    return f"{text} within 0.05" if re.search(r"has parity across \S+$", text) else text
