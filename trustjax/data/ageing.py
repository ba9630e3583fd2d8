"""Weights that fall with age. A half-life is a share of the time that the data spans, so the unit does not matter."""

import dataclasses

import numpy as np

from trustjax.data.dataset import Dataset

_LIGHTEST = 1e-6  # an old link is still a link


def decay(data: Dataset, time: np.ndarray, half_life: float) -> np.ndarray:
    """1 at the time of the newest event, and half as much for each `half_life` before it."""
    return np.maximum(0.5 ** (data.clock.elapsed(time) / half_life), _LIGHTEST)


def pair_weights(data: Dataset, half_life: float) -> np.ndarray | None:
    """Each pair's `decay`, scaled to a mean of 1 so that penalties keep their meaning. None if all are equal."""
    if half_life == np.inf or data.time is None or not data.timed:
        return None
    weights = decay(data, data.time, half_life)
    return weights / weights.mean()


def with_aged_links(data: Dataset, half_life: float) -> Dataset:
    """The data with each dated link's weight multiplied by its `decay`."""
    if half_life == np.inf or not data.timed or data.links is None or data.links.time is None:
        return data
    weight = data.links.weight * np.nan_to_num(decay(data, data.links.time, half_life), nan=1)
    return dataclasses.replace(data, links=dataclasses.replace(data.links, weight=weight.astype(np.float32)))
