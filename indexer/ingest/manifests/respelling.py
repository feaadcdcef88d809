"""Recognizes the conversions that a spreadsheet applies to a cell that the user did not edit."""

import re
from decimal import Decimal

_MAX_LENGTH = 40
_NUMBER = re.compile(
    r"(?P<prefix>[$€£¥]?)\s?(?P<mantissa>[-+]?[0-9.,'\u2019\s]*[0-9])\.?"
    r"(?P<exponent>[eE][-+]?[0-9]{1,3})?\s?(?P<suffix>[%$€£¥]?)"
)
_GROUPED_BY = {
    mark: re.compile(rf"[-+]?[1-9][0-9]{{0,2}}(\{mark}[0-9]{{3}})+(\{other}[0-9]+)?")
    for mark, other in (",.", ".,")
}
_DECIMAL = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+")
_MIN_ROUNDED_DIGITS = 9  # The General format prints at most 11 characters.
_TIME = re.compile(r"(?:^|[\sT])([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:\.[0-9]+)?)?\s?([AP]M)?$")
_DATE_TOKEN = re.compile(r"[0-9]+|[^\W\d_]+")
# English names, and the abbreviations in German, French, Spanish and Italian.
_MONTHS = (
    "jan|january|jän|janv|ene|gen",
    "feb|february|févr",
    "mar|march|mär|mrz|mars",
    "apr|april|avr|abr",
    "may|mai|mag",
    "jun|june|juin|giu",
    "jul|july|juil|lug",
    "aug|august|août|ago",
    "sep|sept|september|set",
    "oct|october|okt|ott",
    "nov|november",
    "dec|december|dez|déc|dic",
)
_BOOLEANS = {
    "true": ("true", "wahr", "vrai", "verdadero", "vero"),
    "false": ("false", "falsch", "faux", "falso"),
}


def is_convertible(text: str) -> bool:
    """Return whether a spreadsheet may read `text` as a number, a date, a time or a boolean."""
    return len(text) <= _MAX_LENGTH and bool(
        text.lower() in _BOOLEANS or _NUMBER.fullmatch(text) or _parse_timestamp(text)
    )


def is_respelling(original: str, saved: str) -> bool:
    """Return whether opening and saving a file can turn the cell `original` into `saved`."""
    if original == saved:
        return True
    if max(len(original), len(saved)) > _MAX_LENGTH:
        return False
    return (
        saved.lower() in _BOOLEANS.get(original.lower(), ())
        or _is_same_number(original, saved)
        or _is_same_timestamp(original, saved)
    )


def _is_same_number(original: str, saved: str) -> bool:
    before, after = _NUMBER.fullmatch(original), _NUMBER.fullmatch(saved)
    if not (before and after) or re.match(r"[-+]?0[0-9]", saved):
        return False
    if _get_currency(before) != _get_currency(after):
        return False
    is_formatted = any(after.group("prefix", "exponent", "suffix"))
    for new in _parse_numbers(after):
        _, digits, exponent = new.as_tuple()
        is_rounded = after["exponent"] or len(digits) >= _MIN_ROUNDED_DIGITS
        for old in _parse_numbers(before):
            decimal_count = max(0, -int(old.as_tuple().exponent))
            if not is_formatted and -int(exponent) > decimal_count:
                continue  # Only the user appends zeros, as in 1987.1 to 1987.10.
            if new in (old, _truncate_digits(old)):
                return True
            if is_rounded and 2 * abs(new - old) <= Decimal(1).scaleb(int(exponent)):
                return True
    return False


def _get_currency(match: re.Match[str]) -> str:
    return match["prefix"] + match["suffix"].removeprefix("%")


def _parse_numbers(match: re.Match[str]) -> list[Decimal]:
    """Return each reading of a number, since 1,234 has one for each decimal mark."""
    mantissa = re.sub(r"['\u2019\s]", "", match["mantissa"])
    readings = [mantissa] if _DECIMAL.fullmatch(mantissa) else []
    for mark, regex in _GROUPED_BY.items():
        # 1.250 is a decimal by default, so changing it to 1250 is an edit.
        if regex.fullmatch(mantissa) and (mark == "," or not readings):
            readings.append(mantissa.replace(mark, ""))
    scale = -2 if match["suffix"] == "%" else 0
    exponent = match["exponent"] or ""
    return [Decimal(reading.replace(",", ".") + exponent).scaleb(scale) for reading in readings]


def _truncate_digits(number: Decimal) -> Decimal:
    """Excel replaces the digits after the 15th with zeros."""
    sign, digits, exponent = number.as_tuple()
    return Decimal((sign, digits[:15] + (0,) * (len(digits) - 15), int(exponent)))


def _is_same_timestamp(original: str, saved: str) -> bool:
    before, after = _parse_timestamp(original), _parse_timestamp(saved)
    if not (before and after):
        return False
    (old_date, old_time), (new_date, new_time) = before, after
    if new_time not in (old_time, old_time - old_time % 60):
        return False
    if len(new_date) == 2 and not re.search(r"[^\W\d]", saved):
        return False  # A date of two components is saved with the name of its month.
    if _get_layout(original) == _get_layout(saved):
        # Within one layout, another order is an edit.
        return old_date == new_date
    if max(old_date, default=0) >= 100 and max(new_date, default=0) >= 100:
        return sorted(old_date) == sorted(new_date)
    return sorted(part % 100 for part in old_date) == sorted(part % 100 for part in new_date)


def _parse_timestamp(text: str) -> tuple[list[int], int] | None:
    """Return the date's components in the order written, and the seconds since midnight."""
    seconds = 0
    if time := _TIME.search(text):
        hour = int(time[1]) % 12 + 12 * (time[4] == "PM") if time[4] else int(time[1])
        seconds = 3600 * hour + 60 * int(time[2]) + int(time[3] or 0)
        text = text[: time.start()]
    if _DATE_TOKEN.sub("", text).strip("-/., "):
        return None
    components = [_parse_date_component(token) for token in _DATE_TOKEN.findall(text)]
    date = [component for component in components if component is not None]
    if len(date) < len(components) or not (len(date) in (2, 3) or (time and not date)):
        return None
    return date, seconds


def _parse_date_component(token: str) -> int | None:
    if token.isdecimal():
        return int(token) if len(token) <= 4 else None
    months = (month for month, names in enumerate(_MONTHS, 1) if token.lower() in names.split("|"))
    return next(months, None)


def _get_layout(text: str) -> str:
    return re.sub(r"[0-9]{1,2}", "9", re.sub(r"[^\W\d]+", "a", text))
