"""Which numbers pass for ratings, if no scale is declared."""

import numpy as np
import pytest
from reading_samples import CLEAN, LINKS, RATINGS, lines, rated

from trustjax import InputError, ReadOptions, load_data, load_test


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("stray", [[7], [10], [35], [99, 10], [999], [-1], [-99], [1e9], [99] * 60])
@pytest.mark.parametrize("whole", [True, False])
def test_a_stray_rating_is_named_unless_a_scale_is_declared(saved, stray, whole, seed):
    values = np.random.default_rng(seed).uniform(1, 5, 3000).round(0 if whole else 3)
    values[700 : 700 + len(stray)] = stray if whole else np.multiply(stray, 1.2)
    path = saved(lines("{},{},{}", rated(values)))
    for load in (load_data, load_test):
        with pytest.raises(InputError, match=r"line 701: the rating .* lies far from the others"):
            load(path)
    assert len(load_data(path, options=ReadOptions(scale=(-200, 2e9)))) == 3000
    assert len(load_data(path, options=ReadOptions(unrated=values[700 : 700 + len(stray)]))) == 3000 - len(stray)


SCALES = {
    "skewed up": lambda rng: np.append(np.rint(100 * rng.beta(12, 1, 3000)), [0, 5]),
    "skewed down": lambda rng: np.append(np.rint(100 * rng.beta(0.6, 9, 3000)), 100),
    "skewed down from 1": lambda rng: np.ceil(100 * rng.beta(0.8, 4, 3000)),
    "in tens": lambda rng: rng.choice([0, 20, 60, 80, 100], 3000, p=[0.001, 0.001, 0.098, 0.3, 0.6]),
    "continuous": lambda rng: rng.normal(0, 1, 3000),
    "jokes": lambda rng: rng.uniform(-10, 10, 3000),
    "shares": lambda rng: rng.beta(1, 20, 3000),
    "a rare lowest level": lambda rng: np.append(rng.integers(1, 6, 3000), 0),
    "a rare lowest level, apart": lambda rng: np.append(rng.integers(4, 6, 3000), 1),
    "a rare highest level": lambda rng: np.append(rng.integers(1, 4, 3000), 5),
    "a rare dislike": lambda rng: np.append(np.ones(3000), [-1] * 20),
    "a rare -1 beside 0": lambda rng: np.append(rng.integers(0, 4, 3000), -1),
    "nearly all 5": lambda rng: np.append(np.full(3000, 5), [1, 2, 3, 4]),
    "nearly all 0": lambda rng: np.append(np.zeros(3000), [1] * 10),
    "thumbs": lambda rng: rng.choice([-1, 1], 3000),
    "thumbs with a middle": lambda rng: rng.choice([-1, 0, 1], 3000),
    "from -2 to 2 without 0": lambda rng: rng.choice([-2, -1, 1, 2], 3000),
    "falling from 0": lambda rng: rng.choice(5, 3000, p=[0.7, 0.12, 0.08, 0.06, 0.04]),
    "much 0, and every level used": lambda rng: rng.choice(6, 3000, p=[0.4, 0.12, 0.12, 0.12, 0.12, 0.12]),
    "up to 1000": lambda rng: rng.integers(0, 1001, 3000),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", SCALES)
def test_unusual_scales_are_ratings(name, seed):
    values = SCALES[name](np.random.default_rng(seed))
    assert load_data(rated(values)).scale == (values.min(), values.max())


@pytest.mark.parametrize(
    "values",
    [
        np.ceil(np.random.default_rng(0).lognormal(5, 1.5, 2000)),
        np.random.default_rng(0).lognormal(1, 2, 2000).round(1),
        np.minimum(np.random.default_rng(0).zipf(2, 2000), 60),
        np.random.default_rng(0).geometric(0.35, 2000),
        [13883, 11690, 3, 150, 27, 400],
        np.ones(6),
    ],
)
def test_counts_given_as_ratings_are_refused(values):
    with pytest.raises(InputError, match="interactions"):
        load_data(rated(values))
    assert len(load_data(rated(values), options=ReadOptions(scale=(0, 1e9)))) == len(values)


@pytest.mark.parametrize(
    "text",
    [
        lines("{},{}"),
        lines("{},{},170000000{n}"),
        "user,item,plays\n" + CLEAN,
        "user,item,rating\n" + lines("{},{},170000000{n}"),
    ],
)
def test_an_event_log_given_as_ratings_is_refused(saved, text):
    with pytest.raises(InputError, match="interactions"):
        load_data(saved(text))


def test_a_declared_scale_does_not_hide_swapped_files():
    with pytest.raises(InputError, match="swapped"):
        load_data(LINKS, RATINGS, ReadOptions(scale=(1, 5)))


@pytest.mark.parametrize("share", [0.002, 0.2, 0.6])
def test_minus_one_among_positive_ratings_is_named(share):
    rng = np.random.default_rng(0)
    values = np.where(np.arange(2000) < 2000 * share, -1, rng.integers(1, 11, 2000))
    with pytest.raises(InputError, match=r"row 1: the rating '-1'.*unrated.*scale"):
        load_data(rated(values))
    assert load_data(rated(values), options=ReadOptions(unrated=[-1])).scale == (1, 10)
    assert len(load_data(rated(values), options=ReadOptions(scale=(-1, 10)))) == 2000


@pytest.mark.parametrize(
    "shares", [[34, 1, 5, 15, 25, 20], [62, 0, 0, 3, 15, 20], [50, 0, 0, 0, 1, 4, 3, 7, 15, 9, 11]]
)
def test_a_common_zero_with_hardly_any_ones_is_named(shares):
    values = np.repeat(np.arange(len(shares)), 10 * np.array(shares))
    with pytest.raises(InputError, match=r"the rating '0', on \d+ rows.*unrated=0.*scale=0,"):
        load_data(rated(values))
    assert len(load_data(rated(values), options=ReadOptions(unrated=[0]))) == np.count_nonzero(values)
