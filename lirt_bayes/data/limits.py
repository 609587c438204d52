"""The largest inputs that the package takes."""

from pathlib import Path

from lirt_bayes.errors import InputError

LIMITS = {
    "bytes": 1_000_000_000,
    "columns": 20_000,
    "categories": 101,
    "items": 2_000,
    "raters": 50_000,
    "occasions": 100,
    "counted responses": 50_000_000,
    "item parameters by NUTS": 3_000,
    "numbers in its guide": 500_000_000,
    "parameters by MML": 6_500,
}


def require_within(kind: str, count: int, where: str, remedy: str) -> None:
    if count > LIMITS[kind]:
        raise InputError(f"{where} has {count:,} {kind}; the limit is {LIMITS[kind]:,}. {remedy}")


def require_size(path: Path, size: int) -> None:
    require_within("bytes", size, str(path), "Keep only the columns that the model needs.")
