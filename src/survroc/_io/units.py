"""The units of time that can be converted into one another."""

from fractions import Fraction

# A year is 365.25 days and a month a twelfth of it, as is usual in survival analysis.
DAYS_IN = {
    "hours": Fraction(1, 24),
    "days": Fraction(1),
    "weeks": Fraction(7),
    "months": Fraction(1461, 48),
    "years": Fraction(1461, 4),
}


def known_unit(word: str) -> str | None:
    """The unit that a word or its start stands for: "years" for y, yr, Year or years."""
    word = word.strip().lower()
    word = {"hr": "h", "wk": "w", "yr": "y"}.get(word.rstrip("s"), word)
    return next((unit for unit in DAYS_IN if word and unit.startswith(word)), None)
