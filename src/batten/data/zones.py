"""Times with a zone are counted in UTC and those without one as they read, so the two must never meet."""

from collections.abc import Mapping

from batten.errors import BattenError


def refuse_mixed_zones(kinds: Mapping[str, str]) -> None:
    """Refuse times with a zone beside times without one. Each key says where its kind was found."""
    where = {kind: place for place, kind in kinds.items()}
    if "date" in where and "instant" in where:
        raise BattenError(
            f"There is a time zone in {where['instant']} and none in {where['date']}, so the times cannot be "
            "compared. Give the zone with `tz_localize`, or in text by an offset such as +01:00."
        )


def require_same_zoning(name: str, fitted: str, given: str) -> None:
    """Refuse new times of the kind `given` for a column that was of the kind `fitted`."""
    refuse_mixed_zones({f"the model's `{name}`": fitted, f"the new `{name}`": given})
