"""What a column's name says about whether its values will recur in new data.

The rows can't tell a patient, who won't be seen again, from a store, which will. This is the only
question about dependent rows that names answer, and only whole words count.
"""

import re

from mlpcls.data.identifiers import IDENTIFIER_NAME

NEW_ENTITIES = frozenset(
    {"patient", "subject", "participant", "person", "individual", "respondent", "household"}
    | {"customer", "client", "user", "member", "student", "employee", "family"}
    | {"author", "writer", "poster", "speaker", "session", "recording", "video"}
)
RECURRING_ENTITIES = frozenset(
    {"store", "shop", "branch", "merchant", "product", "item", "sku", "category", "type"}
    | {"city", "region", "country", "zip", "zipcode", "postcode", "postal"}
)
ID_WORDS = frozenset({"id", "no", "nr", "nbr", "num", "number", "code", "key", "name"})
# New rows have later times than those in the table, but the same dates of birth.
TIME_WORDS = frozenset(
    {"time", "timestamp", "date", "datetime", "year", "yr", "month", "week", "day", "step", "t"}
)
BIRTH_WORDS = frozenset({"birth", "birthday", "birthdate", "born", "dob"})

WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def names_id(name: str) -> bool:
    """Whether this is the name of an id, such as `patient` or `visit_id`."""
    return names_new_entity(name) or bool(IDENTIFIER_NAME.search(name))


def names_new_entity(name: str) -> bool:
    """Whether this names something like a patient. New data is usually about other ones.

    A bare `id` names what the table is about, and so counts too.
    """
    return _subject(name) in NEW_ENTITIES or _words(name) == ["id"]


def names_recurring_entity(name: str) -> bool:
    """Whether this names something like a store. New data is usually about the same ones."""
    return _subject(name) in RECURRING_ENTITIES


def names_time(name: str) -> bool:
    """Whether this names a time, such as `year` or `order_date`."""
    return not TIME_WORDS.isdisjoint(_words(name))


def names_birth(name: str) -> bool:
    """Whether this names a date of birth."""
    return not BIRTH_WORDS.isdisjoint(_words(name))


def _subject(name: str) -> str:
    """Return the word that says what a column holds.

    That is "patient" in `PatientID` and `patientid`, and "city" in `patient_city`.
    """
    words = [word for word in _words(name) if word not in ID_WORDS]
    if not words:
        return ""
    return words[-1].removesuffix("id")


def _words(name: str) -> list[str]:
    """Split a name at its spaces, punctuation, digits and capitals."""
    return [word.lower() for word in WORD.findall(name)]
