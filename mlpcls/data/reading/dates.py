"""Dates and times as people write them, read as days since 1970-01-01 in UTC."""

import re

import numpy as np
import polars as pl

from mlpcls.data.reading.columns import Format
from mlpcls.data.reading.units import SECONDS_PER_DAY
from mlpcls.errors import InputError

MICROSECONDS_PER_DAY = SECONDS_PER_DAY * 1e6
EXCEL_1970 = 25_569  # the day number that Excel gives to 1970-01-01
MIN_EXCEL_FIT = 0.5  # the fraction of day numbers that must fit training's range to be Excel's
MIN_DAYS = -350_000  # about the year 1000: polars takes the 20 of 05/01/20 for the year 20
# Where all hundred two-digit years occur, they run from 1931 to 2030.
FIRST_TWO_DIGIT_YEAR = 31
MAX_LAST_YEAR = 2039  # the last of a column's two-digit years is put in the century up to here

# How a date or a time starts.
DATE_LIKE = re.compile(
    r"\d{1,4}[-/.年년 ]\s?\w{1,9}([-/.月월 ,]|$)"  # 2021-01-04, 4 Jan 2021
    r"|[^\W\d]{3,9}\.?,?[ -]\w*\s?\d"  # Jan 4, Monday, 4 January
    r"|\d{8}T"  # 20210104T1530
    r"|\d\d?(:\d\d|\s?[AaPp][Mm])"  # 15:30, 3 pm
)
# 20210104, alone or with a time.
IN_DIGITS = r"^(\d{4})(\d\d)(\d\d)(?:[ T_]?(\d\d):?(\d\d)?:?(\d\d)?)?(?:\.0+)?$"
EXCEL_DAY_NUMBER = r"^[0-9]{4,5}([.,][0-9]+)?$"
TWO_DIGIT_YEAR = (
    r"^(?:\d\d?[-/. ]\s?(?:\d\d?|\p{L}+\.?)[-/. ]\s?|\p{L}+\.?[ -]\d\d?,?[ -])(\d\d)(?:$|[\s,T])"
)
TIME_OF_DAY = (
    r"(?i)(?:^|[T\s]+)(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:\.\d+)?))?"
    r"\s*(?<am_pm>[ap]m)?"
    r"\s*(?:Z|UTC|(?<zone_sign>[-+])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?$"
)
DECIMAL_COMMA_IN_SECONDS = r"(:\d\d),(\d)"

# Patterns for strptime
UNAMBIGUOUS_DATES = ("%Y %m %d", "%d %B %Y", "%B %d %Y", "%d %B %y", "%B %Y", "%Y %m")
DAY_FIRST_DATES = ("%d %m %Y", "%d %m %y")
MONTH_FIRST_DATES = ("%m %d %Y", "%m %d %y")
TIMES_24_HOUR = (" %H:%M:%S%.f", "", " %H:%M")
TIMES_12_HOUR = (" %I:%M %p", " %I:%M:%S %p")
TIMES_ISO = ("T%H:%M:%S%.f", "T%H:%M:%S%.fZ")

# What is rewritten, in this order, to leave a date and a time that `plain_days` knows.
REWRITES = {
    r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+": "",
    r"(?i)(\d)(st|nd|rd|th)\b( of)?": "$1",
    r"(?i)\bsept\b": "Sep",
    r"(?i)([ap])\.\s?m\.?": "${1}m",
    r"(?i),?\s+at\s+|[년월일]": " ",
    r"(?i)(^|\s)(\d\d?)\s?([ap]m)\b": "$1$2:00 $3",  # 3 pm
    DECIMAL_COMMA_IN_SECONDS: "$1.$2",
    r"^(\p{L}+\s+\d+) (\d+:[\d:]+(?: \S+)?) (\d{4})$": "$1 $3 $2",  # Jan 5 15:04:05 UTC 2023
    r"\s*(\[[\w/+-]+\]|\([\w ]+\)|\b[A-Z][a-z]+/[A-Z][\w/]+)$": "",  # such as Europe/Paris
    r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)": "$1-$2-$3 $4:$5:$6",  # 20210104T153000
    r"^(\p{L}{3,9})\.?[ -](\d\d?),?[ -](\d\d)\b($|\s)": "$2 $1 $3$4",  # Jan 5, 23
}

TIME_AND_ZONE = (
    r"(?i)^(?<local>.*?\d:\d\d(?:\.\d+)?(?:\s*[ap]m)?)\s*"
    r"(?<name>[a-z]{1,4}t|z|utc|msk)?\s*"
    r"(?:(?<sign>[-+])(?<hours>\d\d?):?(?<minutes>\d\d)?)?(?:\s[a-z]{3,4})?$"
)
ANY_ZONE_NAME = r"\d:\d\d.*([A-Z]{3}|[A-Za-z][Tt]\b|[a-z]/[A-Z]| Time)"
ZONES_BY_HOURS = {
    0: "Z UTC GMT WET", 1: "WEST BST CET", 2: "CEST EET", 3: "EEST MSK", 5.5: "IST",
    8: "SGT HKT", 9: "JST KST", 10: "AEST", 11: "AEDT", 12: "NZST", 13: "NZDT",
    -4: "EDT", -5: "EST CDT", -6: "CST MDT", -7: "MST PDT", -8: "PST",
}  # fmt: skip
ZONE_HOURS = {
    name: float(hours) for hours, names in ZONES_BY_HOURS.items() for name in names.split()
}


def read(cells: pl.Series, fmt: Format) -> np.ndarray:
    """Return the cells as days since 1970, with NaN for what is no date or time.

    A cell without a time zone is taken to be in the column's usual one.
    """
    days, zone_hours = _read_common_forms(cells, fmt.dayfirst)
    unread = np.flatnonzero(np.isnan(days) & (cells != "").to_numpy())
    if len(unread):
        # The other forms are slow to read, so each distinct cell is read once.
        unread_cells = cells.gather(unread)
        distinct = unread_cells.unique()
        codes = unread_cells.cast(pl.Enum(distinct)).to_physical().to_numpy()
        distinct_days, distinct_zone_hours = _read_other_forms(distinct, fmt)
        days[unread] = distinct_days[codes]
        zone_hours[unread] = distinct_zone_hours[codes]
    if not fmt.has_zones:  # training knew only local times
        return days
    return days - np.where(np.isnan(zone_hours), fmt.zone_hours, zone_hours) / 24


def _read_common_forms(cells: pl.Series, dayfirst: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return local days and zone offsets for the forms that polars reads, ten times as fast."""
    slashed = "%d/%m/%Y" if dayfirst else "%m/%d/%Y"
    dotted = slashed.replace("/", ".")
    patterns = ["%Y-%m-%d" + time for time in TIMES_24_HOUR + TIMES_ISO]
    patterns += [slashed + time for time in TIMES_24_HOUR + TIMES_12_HOUR]
    patterns += [dotted + time for time in TIMES_24_HOUR]

    days = np.full(len(cells), np.nan)
    is_filled = (cells != "").to_numpy()
    for pattern in patterns:
        unread = np.flatnonzero(np.isnan(days) & is_filled)
        if not len(unread):
            break
        moments = cells.gather(unread).str.strptime(
            pl.Datetime("us"), pattern, strict=False, cache=False
        )
        days[unread] = moments.to_physical().to_numpy() / MICROSECONDS_PER_DAY
        days[days <= MIN_DAYS] = np.nan
    zone_hours = np.where(cells.str.ends_with("Z"), 0, np.nan)
    return days, zone_hours


def _read_other_forms(cells: pl.Series, fmt: Format) -> tuple[np.ndarray, np.ndarray]:
    """Return local days and zone offsets for dates with words, zones, short years or no marks."""
    local, zone_hours = split_zones(cells)
    days = plain_days(_with_four_digit_years(local, fmt.first_year), fmt.dayfirst)
    if fmt.rules.refuses_unknown_time_zones:
        names_zone = cells.str.contains(ANY_ZONE_NAME).to_numpy()
        has_unknown_zone = np.isfinite(days) & np.isnan(zone_hours) & names_zone
        if has_unknown_zone.any():
            example = cells.filter(has_unknown_zone).min()
            raise InputError(
                f"column {cells.name!r}: the time zone in {example!r} is unknown. "
                "Write it as an offset, like +05:30."
            )
    if fmt.rules.reads_dates_in_digits:
        days = np.where(np.isnan(days), _read_digits(cells, fmt), days)
    return days, zone_hours


def _read_digits(cells: pl.Series, fmt: Format) -> np.ndarray:
    """Read dates such as 20210104, and Excel's day numbers if they fit training's range."""
    fields = cells.str.extract_groups(IN_DIGITS).struct.unnest()
    digits = fields.select(pl.concat_str(pl.all().fill_null("00"))).to_series()
    moments = digits.str.to_datetime("%Y%m%d%H%M%S", time_unit="us", strict=False)
    days = moments.to_physical().to_numpy() / MICROSECONDS_PER_DAY

    day_numbers = cells.str.extract(EXCEL_DAY_NUMBER, 0).str.replace(",", ".")
    excel_days = day_numbers.cast(pl.Float64).to_numpy() - EXCEL_1970
    if fmt.fraction_in_range(excel_days[np.isfinite(excel_days)]) >= MIN_EXCEL_FIT:
        return np.fmin(days, excel_days)
    return days


def split_zones(cells: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """Return the cells in a plain spelling without their zones, and each zone's offset.

    An offset is in hours east of UTC, and NaN where the cell has no known zone.
    """
    rewritten = pl.first().str.normalize("NFKC")
    for pattern, replacement in REWRITES.items():
        rewritten = rewritten.str.replace_all(pattern, replacement)
    plain = cells.to_frame().select(rewritten).to_series()

    minutes = pl.col("minutes").cast(pl.Float64).fill_null(0)
    offset = pl.col("hours").cast(pl.Float64) + minutes / 60
    written_offset = pl.when(pl.col("sign") == "-").then(-offset).otherwise(offset)
    zone_name = pl.col("name").str.to_uppercase()
    named_offset = zone_name.replace_strict(ZONE_HOURS, default=None, return_dtype=pl.Float64)

    fields = plain.str.extract_groups(TIME_AND_ZONE).struct.unnest()
    local, zone_hours = fields.select(
        pl.col("local").fill_null(plain), zone=written_offset.fill_null(named_offset)
    )
    return local, zone_hours.to_numpy()


def two_digit_years(cells: pl.Series) -> pl.Series:
    """Return each date's year if it has two digits, and null otherwise."""
    return cells.str.extract(TWO_DIGIT_YEAR).cast(pl.Int64, strict=False)


def _with_four_digit_years(cells: pl.Series, first_year: int) -> pl.Series:
    """Write out two-digit years, within the hundred years from `first_year`."""
    years = first_year + (two_digit_years(cells) - first_year) % 100
    around = cells.str.extract_groups(r"^(?<before>\w+\W+\w+\W+)\d\d(?<after>.*)$").struct.unnest()
    return (around["before"] + years.cast(pl.String) + around["after"]).fill_null(cells)


def first_year_for(years: np.ndarray) -> int:
    """Return the first of the hundred years in which these two-digit years lie closest together.

    Three quarters of the spare years come after them, since new data is usually later.
    """
    seen = np.unique(years)
    seen = seen[np.argsort((seen - FIRST_TWO_DIGIT_YEAR) % 100)]
    n_unused_before = (seen - np.roll(seen, 1) - 1) % 100
    first = int(seen[n_unused_before.argmax()])
    n_spare = int(n_unused_before.max())
    last = first + 99 - n_spare
    century = 100 * ((MAX_LAST_YEAR - last) // 100)
    return century + first - n_spare // 4


def plain_days(cells: pl.Series, dayfirst: bool) -> np.ndarray:
    """Read a date in digits or with a month's name, a time, or both, as days since 1970.

    Stored models depend on the exact results.
    """
    time = cells.str.extract_groups(TIME_OF_DAY).struct.unnest()
    date = cells.str.replace(TIME_OF_DAY, "")
    date = date.str.replace_all(r"[-/.,\s年月日]+", " ").str.strip_chars()
    is_time_only = (date == "") & time["hour"].is_not_null()
    days = np.where(is_time_only.to_numpy(), 0.0, np.nan)

    ordered_dates = DAY_FIRST_DATES if dayfirst else MONTH_FIRST_DATES
    for pattern in UNAMBIGUOUS_DATES + ordered_dates:
        # Polars would take "20" for the year 20, so the number of digits is checked first.
        rows = np.flatnonzero(date.str.contains(_as_regex(pattern)).to_numpy())
        parsed = date.gather(rows).str.to_date(pattern, strict=False)
        days[rows] = parsed.cast(pl.Float64).to_numpy()
    return days + _hours_in_utc(time) / 24


def _as_regex(date_pattern: str) -> str:
    """Turn a pattern for strptime, such as "%d %B %Y", into a regular expression."""
    regex = date_pattern.replace("%Y", r"\d{4}").replace("%B", r"\p{L}+")
    regex = re.sub(r"%[dmy]", r"\\d\\d?", regex)
    return f"^{regex}$"


def _hours_in_utc(time: pl.DataFrame) -> np.ndarray:
    """Return hours from midnight in UTC, given the groups of TIME_OF_DAY. No time gives 0."""

    def number(group: str) -> np.ndarray:
        return time[group].cast(pl.Float64, strict=False).fill_null(0).to_numpy()

    am_pm = time["am_pm"].str.to_lowercase().fill_null("").to_numpy()
    hour = number("hour")
    hour = np.where(am_pm == "", hour, hour % 12 + np.where(am_pm == "pm", 12, 0))
    zone_sign = np.where(time["zone_sign"].fill_null("").to_numpy() == "-", -1, 1)
    zone_hours = (number("zone_hour") + number("zone_minute") / 60) * zone_sign
    return hour - zone_hours + number("minute") / 60 + number("second") / 3600
