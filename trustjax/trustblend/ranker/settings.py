"""The constants that shape candidates and features."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Settings:
    """Saved with a ranker, so that a change of default cannot alter what its network is fed.

    The defaults were chosen on validation parts of the data in `experiments/ranker.py`.

    Attributes:
        walks: Which of `features.WALKS` are computed. The data decides which can say anything.
        candidates: The items that the network scores for a user.
        from_filter, from_chart: How many of them the spectral filter and the general list propose. Walks do the rest.
        searched: The filter's candidates come from this many items, those with the longest vectors.
        alike, linked: The neighbours kept among users who share items, and in each group found through links.
        budget: The most edges that a step crosses to choose candidates, or neighbours through links.
        wide_budget: The same to choose users alike, and to compute features, where sampling costs more accuracy.
        hub_power: A walk through an item or a user with n edges carries (n + 1) to the minus this power.
        damping: What is added to a neighbour's number of items or links before dividing by its root.
        disliked: A rating is a full dislike up to the first of these shares of its scale, and none from the second.
            From 1 to 5 stars, 1 and 2 are dislikes, and 3 is a third of one.
        dislike_weight: The most that a dislike counts as a sign of interest, where any other pair counts 1.
        smoothing: What is added to the total weight of users alike, trustees and users nearby in the first score,
            so that a group with little weight says little.
        popularity: The weight of popularity in the first score.
        bands: The filter is also read over this many leading components.
        history: The most own items that a candidate is compared with.
        half_lives: Of decayed popularity, as shares of all pairs, shortest first. There are none without times.
        recent: The half-life of an event as a sign of present interest, as a share of all pairs.
    """

    walks: tuple[str, ...] = ("alike", "closest", "rare", "trustees", "trusters", "nearby")
    candidates: int = 128
    from_filter: int = 64
    from_chart: int = 8
    searched: int = 4096
    alike: int = 200
    linked: int = 64
    budget: int = 10_000
    wide_budget: int = 40_000
    hub_power: float = 0.7
    damping: float = 5.0
    disliked: tuple[float, ...] = (0.3, 0.6)
    dislike_weight: float = 0.75
    smoothing: tuple[float, ...] = (0.01, 1.0, 0.01)
    popularity: float = 1e-3
    bands: tuple[int, ...] = (8, 24, 56, 120)
    history: int = 64
    half_lives: tuple[float, ...] = ()
    recent: float = 0.05

    def __post_init__(self) -> None:
        sizes = self.candidates, self.from_filter, self.from_chart, self.searched, self.alike, self.linked, self.history
        positive = self.budget, self.wide_budget, self.damping, self.dislike_weight, self.popularity, self.recent
        if not all(0 < size <= 2**16 for size in (*sizes, *self.bands)):
            raise ValueError("the ranker's sizes are out of range")
        lengths = len(self.smoothing), len(self.disliked)
        if min(*positive, *self.smoothing, *self.half_lives) <= 0 or lengths != (3, 2):
            raise ValueError("the ranker's constants are out of range")
