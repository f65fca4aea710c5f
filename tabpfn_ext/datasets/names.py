"""Names that people mistype, and names that become folders."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable

MAX_LISTED = 12
MAX_FOLDER_NAME = 100


def unknown_name(kind: str, given: str, valid: Iterable[str]) -> ValueError:
    """Return the error for a name that does not exist, offering the nearest valid ones."""
    names = {name.casefold(): name for name in valid}
    nearest = difflib.get_close_matches(given.casefold(), names)
    if nearest:
        advice = f"Did you mean {' or '.join(repr(names[name]) for name in nearest)}?"
    else:
        advice = f"Choose from: {listing(names.values()) or '(none)'}."
    return ValueError(f"Unknown {kind} {given!r}. {advice}")


def listing(names: Iterable[str]) -> str:
    """Join names for a message, cutting a long list short."""
    names = list(names)
    rest = f" and {len(names) - MAX_LISTED} more" if len(names) > MAX_LISTED else ""
    return ", ".join(names[:MAX_LISTED]) + rest


def safe_name(name: str) -> str:
    """Return `name` as one path component, which can neither climb nor hide."""
    short = re.sub(r"[^\w.-]", "_", name).encode()[:MAX_FOLDER_NAME].decode(errors="ignore")
    return re.sub(r"^\.|\.$", "_", short) or "_"


def plain_name(name: str) -> str:
    """Return what is left of a name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def same_column(given: str, names: Iterable[str]) -> str | None:
    """Return the column that is meant, if any; case, spaces and punctuation may differ."""
    if given in (names := list(names)):
        return given
    alike = [name for name in names if plain_name(name) == plain_name(given)]
    if len(alike) > 1:
        raise ValueError(f"Name the column exactly: {listing(alike)}.")
    return alike[0] if alike else None


def find_column(kind: str, given: str, names: Collection[str]) -> str:
    if (found := same_column(given, names)) is None:
        raise unknown_name(kind, given, names)
    return found
