"""SoTPSVD: trust spreads along links, and TrustSVD is fitted on the larger graph."""

import dataclasses
import math
from collections.abc import Collection
from typing import Any, ClassVar

import scipy.sparse as sp

from trustjax.baselines.ratings.svd import TrustSVD, unit_length_rows
from trustjax.data.dataset import Dataset
from trustjax.graph.propagation import propagate_trust
from trustjax.recipes.hyperparameters import Presets, setting, tuned
from trustjax.training.run import Run


@dataclasses.dataclass(frozen=True, kw_only=True)
class SoTPSVD(TrustSVD):
    """TrustSVD on the propagated trust graph."""

    name: ClassVar[str] = "sotpsvd"
    structural: ClassVar[Collection[str]] = (*TrustSVD.structural, "attenuation", "indirect_weight")
    presets: ClassVar[Presets] = {
        name: {**preset, "normalise": False, "signed": False} for name, preset in TrustSVD.presets.items()
    }

    indirect_weight: float | None = tuned(
        0.3,
        (0.03, 1.0, 3.0),
        "the weight of indirect trustees in a user's vector, where the direct ones have 1",
        lists=(0.3, (1.0, 3.0)),
        when=lambda config: config.normalise and config.hops > 1,
        always=True,
    )
    hops: int = setting(2, "l, how many links trust travels", low=1, high=6)
    attenuation: float = setting(0.9, "p, the share of trust that survives a hop", low=1e-9, high=1)
    keep: int = setting(20, "how many indirect trustees each user keeps")
    normalise: bool = setting(True, "split trust among a user's links, and weight Eq. 4's sum by degree")
    signed: bool = setting(True, "count distrust against a user, one step far, and let no trust through to them")

    def graphs(self, data: Dataset, run: Run) -> dict[str, sp.csr_array]:
        distrust = data.distrust if self.signed else None
        options: dict[str, Any] = {"attenuation": self.attenuation, "keep": self.keep, "normalise": self.normalise}
        with run.phase("trust propagation"):
            direct, trust = (propagate_trust(data.graph, hops, distrust=distrust, **options) for hops in (1, self.hops))
        if self.normalise:
            influence = unit_length_rows(direct) + (self.indirect_weight or 0) * unit_length_rows(trust - direct)
        else:
            influence = unit_length_rows(trust.sign() if self.half_life == math.inf else trust)
        return super().graphs(data, run) | {"trust": trust, "influence": influence}
