"""Dates, times and durations as people write them, in days. Dates count from 1970-01-01 in UTC."""

import re

import numpy as np
import polars as pl

from mlpcls.data.reading.columns import Format
from mlpcls.data.reading.numbers import DAY
from mlpcls.errors import InputError

DATE_LIKE = re.compile(
    r"\d{1,4}[-/.年년 ]\s?\w{1,9}([-/.月월 ,]|$)|[^\W\d]{3,9}\.?,?[ -]\w*\s?\d|\d{8}T|\d\d?(:\d\d|\s?[AaPp][Mm])"
)
CLOCK = r"(?i)(?:^|[T\s]+)(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?\s*([ap]m)?\s*(?:Z|UTC|([-+])(\d\d):?(\d\d)?)?$"
UNAMBIGUOUS_DATES = ("%Y %m %d", "%d %B %Y", "%B %d %Y", "%d %B %y", "%B %Y", "%Y %m")
DAY_FIRST = ("%d %m %Y", "%d %m %y")
MONTH_FIRST = ("%m %d %Y", "%m %d %y")
CLOCKS = (" %H:%M:%S%.f", "", " %H:%M", " %I:%M %p", " %I:%M:%S %p")
ISO_CLOCKS = (*CLOCKS[:3], "T%H:%M:%S%.f", "T%H:%M:%S%.fZ")
# What is rewritten, in this order, to leave a date and a clock that `plain_days` knows.
REWRITES = {
    r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+": "",
    r"(?i)(\d)(st|nd|rd|th)\b( of)?": "$1",
    r"(?i)\bsept\b": "Sep",
    r"(?i)([ap])\.\s?m\.?": "${1}m",
    r"(?i),?\s+at\s+|[년월일]": " ",
    r"(?i)(^|\s)(\d\d?)\s?([ap]m)\b": "$1$2:00 $3",
    r"(:\d\d),(\d)": "$1.$2",
    r"^(\p{L}+\s+\d+) (\d+:[\d:]+(?: \S+)?) (\d{4})$": "$1 $3 $2",  # Jan 5 15:04:05 UTC 2023
    r"\s*(\[[\w/+-]+\]|\([\w ]+\)|\b[A-Z][a-z]+/[A-Z][\w/]+)$": "",  # such as Europe/Paris
    r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)": "$1-$2-$3 $4:$5:$6",
    r"^(\p{L}{3,9})\.?[ -](\d\d?),?[ -](\d\d)\b($|\s)": "$2 $1 $3$4",
}
ZONE = (
    r"(?i)^(?<local>.*?\d:\d\d(?:\.\d+)?(?:\s*[ap]m)?)\s*"
    r"(?<name>[a-z]{1,4}t|z|utc|msk)?\s*(?:(?<sign>[-+])(?<hours>\d\d?):?(?<minutes>\d\d)?)?(?:\s[a-z]{3,4})?$"
)
ZONE_NAME = r"\d:\d\d.*([A-Z]{3}|[A-Za-z][Tt]\b|[a-z]/[A-Z]| Time)"
ZONES = {
    0: "Z UTC GMT WET", 1: "WEST BST CET", 2: "CEST EET", 3: "EEST MSK", 5.5: "IST", 8: "SGT HKT", 9: "JST KST",
    10: "AEST", 11: "AEDT", 12: "NZST", 13: "NZDT", -4: "EDT", -5: "EST CDT", -6: "CST MDT", -7: "MST PDT", -8: "PST",
}  # fmt: skip
ZONE_HOURS = {name: float(hours) for hours, names in ZONES.items() for name in names.split()}
IN_DIGITS = (
    r"^(\d{4})(\d\d)(\d\d)(?:[ T_]?(\d\d):?(\d\d)?:?(\d\d)?)?(?:\.0+)?$"  # 20210104, or with a time
)
EXCEL_1970 = 25_569  # the day number that Excel gives to 1970-01-01
AMOUNT = r"\d+(?:\.\d+)?"
DURATION = (
    rf"(?i)^(?<sign>-)?P?(?:(?<days>{AMOUNT})\s?(?:days?|d),?\s?\+?)?T?"
    rf"(?:(?<hours>{AMOUNT})\s?(?:hours?|hrs?|h),?\s?)?"
    rf"(?:(?<minutes>{AMOUNT})\s?(?:minutes?|mins?|m),?\s?)?"
    rf"(?:(?<seconds>{AMOUNT})\s?(?:seconds?|secs?|s))?"
    r"(?:(?<first>\d+):(?<second>[0-5]\d(?:\.\d+)?)(?::(?<third>[0-5]\d(?:\.\d+)?))?)?$"
)
ISO_PERIOD = re.compile(
    rf"(?i)(?<![^-])P(?:{AMOUNT}[YMWD])+(?=T|$)"
)  # an M before the T is a month
PERIOD_DAYS = {"Y": 365.25, "M": 365.25 / 12, "W": 7, "D": 1}
# 12:30, 1h 5m or PT5M, and not a lone 5 m, which is a number with a unit.
DURATION_LIKE = re.compile(
    r"-?(\d+:\d\d[\d:.,]*$|\d+\s?(d|h|m)[a-z]*,?\s?\+?\d|PT?\d[\d.YWDTHMS]*[YWDHMS]$)",
    re.IGNORECASE,
)
TWO_DIGIT_YEAR = (
    r"^(?:\d\d?[-/. ]\s?(?:\d\d?|\p{L}+\.?)[-/. ]\s?|\p{L}+\.?[ -]\d\d?,?[ -])(\d\d)(?:$|[\s,T])"
)


def read(cells: pl.Series, fmt: Format) -> np.ndarray:
    """NaN where a cell is no date or time. A cell without a zone is taken to be in the column's usual one."""
    days, zone_hours = _parse_common_formats(cells, fmt.dayfirst)
    remaining = np.flatnonzero(np.isnan(days) & (cells != "").to_numpy())
    if len(remaining):
        distinct = cells.gather(remaining).unique()
        codes = cells.gather(remaining).cast(pl.Enum(distinct)).to_physical().to_numpy()
        local, zones = split_zones(distinct)
        parsed = plain_days(_with_century(local, fmt.first_year), fmt.dayfirst)
        if fmt.version > 2:
            has_unknown_zone = (
                np.isfinite(parsed) & np.isnan(zones) & distinct.str.contains(ZONE_NAME).to_numpy()
            )
            if has_unknown_zone.any():
                raise InputError(
                    f"column {cells.name!r}: the time zone in {distinct.filter(has_unknown_zone).min()!r} is unknown. "
                    "Write it as an offset, like +05:30."
                )
            parsed = np.where(np.isnan(parsed), _numeric_dates(distinct, fmt), parsed)
        days[remaining], zone_hours[remaining] = parsed[codes], zones[codes]
    if not fmt.has_zones:  # training knew only the time on the clock
        return days
    return days - np.where(np.isnan(zone_hours), fmt.zone_hours, zone_hours) / 24


def _numeric_dates(cells: pl.Series, fmt: Format) -> np.ndarray:
    """20210104 and 20210104153000, and Excel's day numbers where most of them fit training's range."""
    parts = cells.str.extract_groups(IN_DIGITS).struct.unnest()
    digits = parts.select(pl.concat_str(pl.all().fill_null("00"))).to_series()
    days = digits.str.to_datetime(
        "%Y%m%d%H%M%S", time_unit="us", strict=False
    ).to_physical().to_numpy() / (DAY * 1e6)
    excel = (
        cells.str.extract(r"^[0-9]{4,5}([.,][0-9]+)?$", 0)
        .str.replace(",", ".")
        .cast(pl.Float64)
        .to_numpy()
    )
    excel = excel - EXCEL_1970
    return np.fmin(days, excel) if fmt.fraction_in_range(excel[np.isfinite(excel)]) >= 0.5 else days


def _parse_common_formats(cells: pl.Series, dayfirst: bool) -> tuple[np.ndarray, np.ndarray]:
    """Days on the clock and zones, for the spellings that polars reads by itself, which is ten times as fast."""
    slashed = "%d/%m/%Y" if dayfirst else "%m/%d/%Y"
    patterns = ["%Y-%m-%d" + clock for clock in ISO_CLOCKS] + [slashed + clock for clock in CLOCKS]
    days, is_filled = np.full(len(cells), np.nan), (cells != "").to_numpy()
    for pattern in patterns + [slashed.replace("/", ".") + clock for clock in CLOCKS[:3]]:
        if len(rows := np.flatnonzero(np.isnan(days) & is_filled)):
            moments = cells.gather(rows).str.strptime(
                pl.Datetime("us"), pattern, strict=False, cache=False
            )
            days[rows] = moments.to_physical().to_numpy() / (DAY * 1e6)
            days[days <= -350_000] = np.nan  # the parser takes the 20 of 05/01/20 for the year 20
    return days, np.where(cells.str.ends_with("Z"), 0, np.nan)


def split_zones(cells: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The cells in a plain spelling without their zones, and each zone's hours east of UTC, or NaN."""
    text = pl.first().str.normalize("NFKC")
    for pattern, replacement in REWRITES.items():
        text = text.str.replace_all(pattern, replacement)
    plain = cells.to_frame().select(text).to_series()
    offset = pl.col("hours").cast(pl.Float64) + pl.col("minutes").cast(pl.Float64).fill_null(0) / 60
    signed = pl.when(pl.col("sign") == "-").then(-offset).otherwise(offset)
    named = (
        pl.col("name")
        .str.to_uppercase()
        .replace_strict(ZONE_HOURS, default=None, return_dtype=pl.Float64)
    )
    parts = plain.str.extract_groups(ZONE).struct.unnest()
    local, hours = parts.select(pl.col("local").fill_null(plain), zone=signed.fill_null(named))
    return local, hours.to_numpy()


def two_digit_years(cells: pl.Series) -> pl.Series:
    return cells.str.extract(TWO_DIGIT_YEAR).cast(pl.Int64, strict=False)


def _with_century(cells: pl.Series, first_year: int) -> pl.Series:
    years = two_digit_years(cells)
    full = first_year + (years - first_year) % 100
    parts = cells.str.extract_groups(r"^(\w+\W+\w+\W+)\d\d(.*)$").struct.unnest()
    return (parts["1"] + full.cast(pl.String) + parts["2"]).fill_null(cells)


def first_year_for(years: np.ndarray) -> int:
    """The start of the century that keeps two-digit years together, with most of its room after them."""
    seen = np.unique(years)
    seen = seen[
        np.argsort((seen - 31) % 100)
    ]  # so that where every year occurs, they run from 1931 to 2030
    empty_before = (seen - np.roll(seen, 1) - 1) % 100
    first = int(seen[empty_before.argmax()])
    room = int(empty_before.max())
    last = first + 99 - room
    century = 100 * ((2039 - last) // 100)  # puts the last year between 1940 and 2039
    return century + first - room // 4


def plain_days(cells: pl.Series, dayfirst: bool) -> np.ndarray:
    """A date in digits or with a month's name, and a clock. Stored models depend on the exact results."""
    parts = cells.str.extract_groups(CLOCK).struct.unnest()
    hour, minute, second, zone_hour, zone_minute = (
        parts[name].cast(pl.Float64, strict=False).fill_null(0).to_numpy() for name in "12367"
    )
    half = parts["4"].str.to_lowercase().fill_null("").to_numpy()
    hour = np.where(half == "", hour, hour % 12 + np.where(half == "pm", 12, 0))
    zone = (zone_hour + zone_minute / 60) * np.where(
        parts["5"].fill_null("").to_numpy() == "-", -1, 1
    )

    date = cells.str.replace(CLOCK, "").str.replace_all(r"[-/.,\s年月日]+", " ").str.strip_chars()
    result = np.where(((date == "") & parts["1"].is_not_null()).to_numpy(), 0.0, np.nan)
    for pattern in (*UNAMBIGUOUS_DATES, *(DAY_FIRST if dayfirst else MONTH_FIRST)):
        # The parser would take "20" for the year 20, so each pattern's shape is checked first.
        shape = re.sub(
            r"%[dmy]", r"\\d\\d?", pattern.replace("%Y", r"\d{4}").replace("%B", r"\p{L}+")
        )
        rows = np.flatnonzero(date.str.contains(f"^{shape}$").to_numpy())
        result[rows] = (
            date.gather(rows).str.to_date(pattern, strict=False).cast(pl.Float64).to_numpy()
        )
    return result + (hour - zone + minute / 60 + second / 3600) / 24


def read_durations(cells: pl.Series, fmt: Format) -> np.ndarray:
    """NaN where a cell is no duration. Times of day are durations too, from midnight."""
    text = cells.str.replace(r"(?i)h(\d\d)$", "h${1}m").str.replace(r"(:\d\d),(\d)", "$1.$2")
    if fmt.version > 2 and text.str.contains("^-?[Pp]").any():  # before, P1M was a minute
        text = text.map_elements(lambda cell: ISO_PERIOD.sub(_as_days, cell), pl.String)
    parts = text.str.extract_groups(DURATION).struct.unnest()
    amounts = parts.drop("sign").cast(pl.Float64, strict=False).to_numpy()
    days, hours, minutes, seconds, first, second, third = np.nan_to_num(amounts).T
    has_days, *_, has_clock, _, has_third = ~np.isnan(amounts).T
    starts_with_hours = has_third | has_days | (fmt.clock == "hours")
    clock = np.where(starts_with_hours, first * 3600 + second * 60 + third, first * 60 + second)
    sign = np.where(parts["sign"].is_null().to_numpy(), 1, -1)
    # Python writes an hour ago as -1 day, 23:00:00.
    rest = np.where(has_days & has_clock, 1, sign) * (hours * 3600 + minutes * 60 + seconds + clock)
    values = np.where(np.isnan(amounts).all(axis=1), np.nan, sign * days + rest / DAY)

    remaining = np.flatnonzero(np.isnan(values) & (cells != "").to_numpy())
    if len(remaining) and fmt.kind == "date":  # such as 3:30 PM
        times = read(cells.gather(remaining), fmt)
        values[remaining] = np.where(np.abs(times) < 1, times, np.nan)
    return values


def _as_days(period: re.Match[str]) -> str:
    """P1Y2W as P379.25D."""
    amounts = re.findall(rf"({AMOUNT})(\D)", period[0].upper())
    return f"P{sum(float(amount) * PERIOD_DAYS[unit] for amount, unit in amounts):f}D"
