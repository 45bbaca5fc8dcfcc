"""Tells from a column's name whether it holds ids or periods."""

from __future__ import annotations

import re
from collections.abc import Hashable

_ID_WORDS = frozenset({"id", "uid", "uuid", "guid"})
# These mean an id only after the name of an entity, as in "account_no".
_NUMBER_WORDS = frozenset({"key", "no", "nr", "nbr", "num", "number", "code", "ref"})
_ENTITY_WORDS = frozenset(
    {
        *("account", "acct", "borrower", "client", "company", "contract", "cust", "customer"),
        *("device", "driver", "employee", "farm", "firm", "hospital", "household", "item", "loan"),
        *("machine", "member", "merchant", "order", "participant", "patient", "person", "player"),
        *("policy", "product", "school", "seller", "sensor", "shop", "sku", "station", "store"),
        *("student", "subject", "subscriber", "supplier", "user", "vendor"),
    }
)
# With one of these, a column holds a quantity that was made from ids, as "orders_per_user_id" does.
_COUNTING_WORDS = frozenset(
    {"cnt", "count", "distinct", "freq", "len", "length", "mean", "n", "nunique", "per", "sum"}
)
_PERIOD_WORDS = frozenset(
    {"day", "month", "period", "quarter", "snapshot", "time", "wave", "week", "year"}
)


def is_id_name(label: Hashable) -> bool:
    """Return whether the name says that the column is an id, as "MGR_ID" and "account_no" do."""
    words = _words(label)
    if not words or not _COUNTING_WORDS.isdisjoint(words):
        return False
    if words[0] in _ID_WORDS or words[-1] in _ID_WORDS:
        return True
    if words[-1].endswith("id") and words[-1].removesuffix("id") in _ENTITY_WORDS:
        return True
    return len(words) == 2 and words[0] in _ENTITY_WORDS and words[1] in _NUMBER_WORDS


def is_entity_name(label: Hashable) -> bool:
    """Return whether the name is that of an entity, such as "customer". It may still be a count."""
    return "".join(_words(label)).removesuffix("name") in _ENTITY_WORDS


def is_period_name(label: Hashable) -> bool:
    """Return whether a column of whole numbers with this name may number periods."""
    return not _PERIOD_WORDS.isdisjoint(_words(label))


def is_birth_name(label: Hashable) -> bool:
    """Return whether a date with this name is a birthday, which does not order the rows."""
    return any(word.startswith(("birth", "born", "dob")) for word in _words(label))


def _words(label: Hashable) -> list[str]:
    """Split "customerID" and "customer_id" alike."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", str(label))]
