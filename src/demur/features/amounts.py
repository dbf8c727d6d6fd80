"""Numbers as programs, people and accountants write them, including amounts of money."""

import re

MAX_LENGTH = 64  # Characters. Longer text is a number only in a program's notation.

_ISO_4217 = """
    aed afn ang aoa ars aud awg azn bbd bdt bgn bhd bif bmd bnd brl bsd btn bwp byn bzd cad cdf chf
    clp cny cop crc cve czk djf dkk dop dzd egp ern etb eur fjd fkp gbp ghs gip gmd gnf gtq gyd hkd
    hnl hrk htg huf idr ils inr iqd irr isk jmd jod jpy kes khr kmf kpw krw kwd kyd kzt lak lbp lkr
    lrd lsl lyd mdl mga mkd mmk mnt mru mur mvr mwk mxn myr mzn nad ngn nio nok npr nzd omr pab pgk
    pkr pln pyg qar ron rsd rub rwf sar sbd scr sdg sek sgd shp sle srd ssp stn syp szl thb tjs tmt
    tnd ttd twd tzs uah ugx usd uyu uzs ves vnd vuv wst xaf xcd xof xpf yer zar zmw zwg
"""
_ABBREVIATIONS = "kr zł kč rs rp fr sfr lei tl rmb руб грн лв"
# These also mean other things, as in "top 10" or "php 8", so they need an amount with cents.
_ALSO_WORDS = "all amd bam bob cup gel kgs mad mop pen php sos top try rm"
_SYMBOLS = "$£¥฿₠-₿円元원"

_NAMES = frozenset(f"{_ISO_4217} {_ABBREVIATIONS}".split())
_WORDS = frozenset(_ALSO_WORDS.split())
_SYMBOL = rf"[a-z]{{0,3}}[{_SYMBOLS}]"  # Such as $, R$ or HK$.
CURRENCY = rf"(?:{_SYMBOL}|(?:{'|'.join(sorted(_NAMES | _WORDS))})\.?)"
"""A pattern for a currency's symbol or name in lower case, for Python and for Arrow."""

_MARKER = rf"{_SYMBOL}|[^\W\d_]{{2,3}}\.?"
_MONEY = re.compile(
    rf"(?P<outer>[-+(]?) ?(?P<first>(?:[a-z]{{3}} )?{_SYMBOL}|{_MARKER})?(?P<gap> ?)"
    r"(?P<inner>[-+(]?) ?(?P<digits>\d(?:[\d.,' ’]*\d)?) ?"
    rf"(?P<close>[-)]?) ?(?P<last>{_MARKER})? ?(?P<end>[-)]?)"
)
_CENTS = re.compile(r"[.,]\d\d$")
_NUMBER = re.compile(
    r"(?P<before>[-+(]?[$£€¥₹]? ?-?)(?P<digits>[.,]?\d[\d.,' ’]*?)(?P<exponent>e[-+]?\d+)?"
    r" ?(?P<unit>[$£€¥₹%]?)(?P<after>[-)]?)"
)
# Tried in order, so "1,234" is a thousand and more. Readers mark the columns where it is not.
_NOTATIONS = [
    (re.compile(pattern), str.maketrans(decimal, ".", grouping))
    for pattern, decimal, grouping in [
        (r"(\d*|[1-9]\d{0,2}((,\d\d)*,\d{3}|([,' ’]\d{3})+))(\.\d*)?", ".", ",' ’"),
        (r"(\d*|[1-9]\d{0,2}([.' ’]\d{3})+),\d+", ",", ".' ’"),
        (r"[1-9]\d{0,2}(\.\d{3}){2}", ",", "."),  # With one more group it could be an IP address.
    ]
]


def parse_number(text: str) -> float | None:
    """The number that folded text spells, such as "1.234,5", "(12)", "50%" or "$12"."""
    if text[0].isalpha() or ":" in text:
        return None
    text = text.replace("−", "-")
    try:
        return None if "_" in text else float(text)
    except ValueError:
        found = _NUMBER.fullmatch(text) if len(text) <= MAX_LENGTH else None
    if found is None or ("(" in found["before"]) != (found["after"] == ")"):
        return None
    for notation, to_plain in _NOTATIONS:
        if notation.fullmatch(found["digits"]):
            number = float(found["digits"].translate(to_plain) + (found["exponent"] or ""))
            number = number / 100 if found["unit"] == "%" else number
            return -number if "-" in found["before"] or found["after"] else number
    return None


def parse_money(text: str) -> float | None:
    """The amount in folded text that names a currency, such as "r$ 12,50" or "12.50 usd"."""
    found = _MONEY.fullmatch(text.replace("−", "-")) if len(text) <= MAX_LENGTH else None
    if found is None or not (markers := f"{found['first'] or ''} {found['last'] or ''}".split()):
        return None
    has_cents = _CENTS.search(found["digits"]) is not None
    for marker in markers:
        name = marker.removesuffix(".")
        is_symbol = re.fullmatch(_SYMBOL, marker) is not None
        # "INR1042" and "CAD-17" are likelier to be references than amounts.
        is_prefix = marker == found["first"] and marker == name and not found["gap"]
        if not (is_symbol or name in _NAMES or name in _WORDS):
            return None
        if not (is_symbol or has_cents) and (is_prefix or name in _WORDS):
            return None
    return parse_number("".join(found.group("outer", "inner", "digits", "close", "end")))
