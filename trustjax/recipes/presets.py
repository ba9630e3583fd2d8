"""What every preset has in common."""

import math
from collections.abc import Mapping
from typing import Any

Presets = Mapping[str, Mapping[str, Any]]


def printed(**values: Any) -> dict[str, Any]:
    """A paper's values, trained as the papers do: on all ratings alike, until the loss settles, even if it overfits."""
    return {"stopping": "settled", "half_life": math.inf, **values}
