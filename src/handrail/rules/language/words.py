"""The grammar's terminals: each phrase of the rule language, with its synonyms.

A space in a pattern stands for any spacing, and case does not count. Where two phrases could start
at one place, the earlier in this file wins.
"""

from __future__ import annotations

_MODAL = "(must|should|shall|will|has to|have to|needs to|ought to)"
_BE = "(be|lie|stay|remain)"
_HEDGE = "(usually|typically|generally|normally|probably|tends? to)"
_NOT = (
    r"((is|are|does|do|must|should|shall|will|can)\s*(not|never)|may never|never|"
    "(is|are|does|do|must|should|wo|ca)n['’]t)"
)
_RISE = "(increas(es?|ing)|ris(es?|ing)|grows?|climbs?|(go(es)? )?up)"
_FALL = "(decreas(es?|ing)|fall(s|ing)?|drops?|declines?|(go(es)? )?down)"
_WITH = r"(with respect to|as a function of|with|in(?!\s*[\[(]))"
_LEVELS_OFF = "(saturates?|levels? off|plateaus?|flattens?( out| off)?)"
_SLOWING = "(but )?(with diminishing returns|at a decreasing rate)"
_STEADILY = "({0} monotonically|monoton(e|ic) {1}|non-?{2}) " + _WITH + "|an? {1} function of"
_FOR = "(for|when|if|with|in|among)"
_MORE, _LESS = "(more|greater|higher|larger|bigger)", "(less|fewer|lower|smaller)"
_DO_NOT, _GIVE = "(do not|don['’]?t|never)", "(predict|give|recommend|prescribe|choose)"
_EFFECT = "(effect|influence|impact|bearing)"
_FLOOR = "bounded below by|floored at|has a (floor|minimum|lower bound) of"
_CEILING = "bounded above by|capped at|has an? (ceiling|cap|maximum|upper bound) of"
_GO = "((go(es)?|rises?|falls?|drops?) )?"

# A phrase that could also be a column's name, or a label, is one unless an operand follows it.
_JOINS = (
    "(and|or|then|if|when|unless|with|within|by|at|than|is|in|not in|has|must|should|"
    "increases|decreases|saturates|ignores)"
)
_OPERAND = rf"""(?=\s*([-−]?[\d.]*\d|[(\["'“‘`])|\s+(?!{_JOINS}\b)\w)"""
# In `x > 1 and never == 1`, the word is a column. After `is never`, a sign is the predicate.
_PREDICATE = (
    r"""(?=\s+(?!(and|or|then|if|when|unless|than|with|by|is|in|not)\b)[\w"'“‘`]|"""
    r"""((?<=\bis)|(?<=\bare)|(?<=\sbe)|(?<=\snot)|(?<=n['’]t)|(?<=\bis\snever)|(?<=\bis\salways)|"""
    r"""(?<=\slie))(\s*[-−<>=!≤≥≠(\[.]|\s+(in|not)\b))"""
)
_ENDS = r"(?=\s*($|[,.;:)#])|\s+(and|or|but|then|if|when|unless|with weight)\b)"

# Each pattern, with what has to follow it.
PHRASES: dict[str, tuple[str, str]] = {
    "PREFER": (
        rf"prefer( that{_OPERAND})?|(usually|typically|generally|normally)(\s*,|{_OPERAND})",
        "",
    ),
    "_WEIGHT": ("with weight", r"(?=\s+[\d.])"),
    "THEN_RISES": (rf"(,\s*)?(and |but )?then {_RISE}", _ENDS),
    "THEN_FALLS": (rf"(,\s*)?(and |but )?then {_FALL}", _ENDS),
    "THEN_LEVELS_OFF": (rf"(,\s*)?(((and|but)( then)?|then) {_LEVELS_OFF}|{_SLOWING})", _ENDS),
    "_THEN": (r"(,\s*)?then", ""),
    "_IF": ("if|(whenever|when|where|for)" + _OPERAND, ""),
    "_ONLY_IF": (r"(,\s*)?only (if|when|where|for)", ""),
    "_WHEN": (r"(,\s*)?(if|whenever|when|where|for|provided that)", ""),
    "_UNLESS": (r"(,\s*)?(unless|except (if|when|where|for))", ""),
    "_IMPLIES": ("=>|->|→|⇒|implies|:", ""),
    "_BY_AT_MOST": (r"(,\s*)?(but )?by (at most|no more than)", ""),
    "OR_MORE": ("or (more|above|over|higher|greater)", _ENDS),
    "OR_LESS": ("or (less|fewer|below|under|lower)", _ENDS),
    "AND": (r"(,\s*)?(and|but)|&&?|∧", ""),
    "OR": (r"(,\s*)?or|\|\|?", ""),
    "AT_LEAST": (f"at least|{_MORE} than or equal to|no {_LESS} than|{_FLOOR}", _OPERAND),
    "AT_MOST": (
        f"at most|{_LESS} than or equal to|no {_MORE} than|{_CEILING}|up to|until",
        _OPERAND,
    ),
    "ABOVE": (f"(strictly )?{_MORE} than|{_GO}(above|over|beyond)|exceeds?|after", _OPERAND),
    "BELOW": (f"(strictly )?{_LESS} than|{_GO}(below|under)|before", _OPERAND),
    "EQUALS": ("equal to|equals?|exactly", _OPERAND),
    "STRICTLY_BETWEEN": ("strictly between", ""),
    "BETWEEN": ("(bounded )?between|ranges from|from", _OPERAND),
    "NON_NEGATIVE": (r"non-?\s*negative", ""),
    "_DO_NOT_USE": (f"{_DO_NOT} use|(ignore|exclude){_OPERAND}", ""),
    "FORBID": (f"{_DO_NOT} {_GIVE}|avoid|no", _OPERAND),
    "REQUIRE": (f"(always )?{_GIVE}", _OPERAND),
    "_FORBIDDEN": ("contraindicated|forbidden|impossible|ruled out", _ENDS),
    "_IGNORES": (f"ignores|ignore{_OPERAND}|independent of|unaffected by|invariant to", ""),
    "_DEPENDS_ON": (
        "depends? on|(affected|influenced) by|(vary|varies|changes?) with|uses?",
        _OPERAND,
    ),
    "_NO_EFFECT_ON": (
        f"(has|have) no {_EFFECT} on|irrelevant (to|for)|makes? no difference to",
        "",
    ),
    "_NO_EFFECT": (f"(has|have) no {_EFFECT}|irrelevant|ignored|makes? no difference", _ENDS),
    "_AFFECTS": (f"affects?|influences?|have any? {_EFFECT} on|make any difference to", _OPERAND),
    "_MATTERS": ("matter|used", _ENDS),
    "RISES_STEADILY": (_STEADILY.format(_RISE, "increasing", "decreasing"), ""),
    "FALLS_STEADILY": (_STEADILY.format(_FALL, "decreasing", "increasing"), ""),
    "RISES_WITH": (f"{_RISE} {_WITH}", ""),
    "FALLS_WITH": (f"{_FALL} {_WITH}", ""),
    "RISES_AS": (f"({_RISE}|((becomes|gets) )?more likely) (as|when)", ""),
    "FALLS_AS": (f"({_FALL}|((becomes|gets) )?less likely) (as|when)", ""),
    "RAISES": ("raises?|increases?", _OPERAND),
    "LOWERS": ("lowers|reduces?|decreases?", _OPERAND),
    "RISES": (_RISE, ""),
    "FALLS": (_FALL, ""),
    "_SATURATES_WITH": (f"{_LEVELS_OFF} {_WITH}|(has|shows) diminishing returns (with|in|to)", ""),
    "CONVEX_IN": (f"convex {_WITH}|a convex function of", ""),
    "CONCAVE_IN": (f"concave {_WITH}|a concave function of", ""),
    "PEAK_IN": (f"(has (one|a|a single) peak|peaks|(hump|inverted[- ]u)[- ]shaped) {_WITH}", ""),
    "DIP_IN": (f"(has (one|a|a single) dip|u[- ]shaped) {_WITH}", ""),
    "PEAKS_AT": ("(peaks|highest) at", ""),
    "DIPS_AT": ("(dips|lowest) at", ""),
    "HIGHER_FOR": (f"(higher|greater|larger|more likely) {_FOR}", _OPERAND),
    "LOWER_FOR": (f"(lower|smaller|less likely) {_FOR}", _OPERAND),
    "_THAN": (f"than( {_FOR}{_OPERAND})?", ""),
    "MORE": (f"(the )?(more likely( to be)?|{_MORE}|longer|increasing)", _OPERAND),
    "LESS": (f"(the )?(less likely( to be)?|{_LESS}|shorter|decreasing)", _OPERAND),
    "_COUNTS_AS": (f"counts as|(is|{_MODAL} be) treated as", ""),
    "_MEANS": ("(means?|gives|leads? to)( an?(?= ))?", ""),
    "_TREAT": ("treat", "(?= (a )?(missing|blank))"),
    "_AS": ("as", _OPERAND),
    "_A_MISSING": ("(a )?(missing|blank)", _OPERAND),
    "_MISSING": ("missing", ""),
    "_ADDITIVE_IN": ("additive in", ""),
    "_ADDITIVE": ("additive", ""),
    "_ABOUT": (f"about|(around|roughly|approximately){_OPERAND}", ""),
    "_HAS_PARITY_ACROSS": ("has parity across", ""),
    "_ORDERED": (r"ordered( as|\s*:)?", _OPERAND),
    "_PROPORTIONAL_TO": ("proportional to", ""),
    "_WITHIN": (r"within|±|\+\/-|plus or minus|give or take", ""),
    "USUALLY": (f"((is|are|{_MODAL}) )?{_HEDGE}( {_BE}| is)?", _PREDICATE),
    "ONLY": ("(can|may|must|should) only be", ""),
    "NEVER": (f"{_NOT}( ever)?( {_BE})?", _PREDICATE),
    "SURELY": (
        f"(is|are|{_MODAL}( always)? {_BE}|{_MODAL})( always| monotonically)?|"
        r"(always|monotonically|lies)(?= \w)",
        _PREDICATE,
    ),
    "NOT": ("not|!(?!=)|¬", ""),
    "_IN": (r"in|one of|%in%", r"(?=\s*c?[\[(])"),
    "_HALF": ("half of", ""),
    "_OF": ("of", ""),
    "_TO": ("to", ""),
    "_AT": ("at", ""),
    "_CHANCE": (r"(pr|prob|p)\s*\(", ""),
    "_CHANCE_OF": ("(the )?(probability|prob|chance|risk|likelihood) of( being)?", _OPERAND),
    "_THE_PREDICTION": ("the prediction", ""),
    "_THE": ("the", _OPERAND),
}

# Digits that are joined by commas might be one number or several.
_THOUSANDS = r"(,\d{3})+"
SYMBOLS = {
    "DATE": r"\d{4}-\d\d?-\d\d?(?![\w.]*\w)",
    "GROUPED": (
        rf"(?<!\d,)\d{{1,3}}{_THOUSANDS}(,\d\d?{_THOUSANDS})*(?!,?\d)|\d+,0\d|"
        r"(?<=,\s)\d+,\d|\d+,\d+,\s"
    ),
    "NUMBER": r"([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?(?!\w|\.\d)",
    "_PERCENT": r"%|percent\b",
    "COMPARATOR": "<=|>=|==|!=|<>|<|>|=|≤|≥|≠",
    "POWER": r"\*\*|\^",
    "TIMES": r"[*\/×]",  # noqa: RUF001
    "PLUS": "[-+−]",
    "COMMA": ",",
    "_ROUND_LIST": r"c(?=\()",
    "STRING": r""""([^"\n]|"")*"|'([^'\n]|'')*'|“[^”\n]*”|‘[^’\n]*’""",
    "QUOTED_NAME": r"`([^`\n]|``)+`",
    "NAME": r"[^\W\d](\w|\.(?!\s*(#|$)))*",
    "_STOP": "[.;]",
}


def terminals() -> str:
    """All of them in Lark's notation. A phrase ends where a word does."""
    ends_a_word = r"((?<!\w)|(?!\w|\.\w))"
    patterns = {
        name: f"({words}){ends_a_word}{following}".replace("[- ]", r"[-\s]").replace(" ", r"\s+")
        for name, (words, following) in PHRASES.items()
    } | SYMBOLS
    return "\n".join(
        f"{name}.{len(patterns) - place}: /{pattern}/i"
        for place, (name, pattern) in enumerate(patterns.items())
    )
