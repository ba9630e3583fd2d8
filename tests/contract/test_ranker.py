"""trustblend's lists: their quality on planted data, pages, reasons, devices, and signals of one's own."""

import concurrent.futures
import dataclasses
import tracemalloc

import jax
import numpy as np
import pyarrow as pa
import pytest
from conftest import fit_lists, is_clear_gain, links, listed, ndcg, triples

import trustjax
from trustjax.data.events import GOAL, Events, Links
from trustjax.data.ids import TEXT, Ids
from trustjax.data.loading import with_attributes
from trustjax.data.readers import AttributeRows
from trustjax.serving import answers
from trustjax.trustblend.ranker import index as index_module
from trustjax.trustblend.ranker import vectors

GROUPS = 5
SIZES = {"users": 500, "items": 400, "ratings": 12_000, "links": 4000, "communities": GROUPS, "tail": 0.6}


def share_of_group(items, group):
    return np.mean([int(item[1:]) % GROUPS == group for item in items])


@pytest.fixture(scope="module")
def split():
    return trustjax.random_split(trustjax.synthetic_data(**SIZES).without_times())


@pytest.fixture(scope="module")
def model(split):
    return fit_lists(split.train)


def test_each_stage_beats_the_one_before(model, split):
    first_score, popular = fit_lists(split.train, epochs=0), trustjax.fit("popular", split.train)
    scores = [ndcg(each, split.test) for each in (model, first_score, popular)]
    assert scores[0].mean() > 1.02 * scores[1].mean() and is_clear_gain(*scores[1:])
    assert model.validation["ndcg"] > 0.5 * scores[0].mean()


@pytest.mark.parametrize("user", ["u1", "u7", "someone new"])
def test_a_list_does_not_depend_on_how_much_is_asked_for(model, user):
    whole = model.recommend(user, 10_000)
    items, own = whole["item"].to_pylist(), {item for name, item, _ in triples(model.data) if name == user}
    assert sorted([*items, *own]) == sorted(model.items.names.to_pylist())
    assert (np.diff(whole["score"]) <= 0).all()
    assert all(model.recommend(user, top).equals(whole[:top]) for top in (1, 10, 200))
    for start in (10, 120, 250):
        assert listed(model, user, 20, exclude=[(user, item) for item in items[:start]]) == items[start : start + 20]


def test_a_list_is_the_same_alone_among_others_and_in_threads(model):
    users = model.users.names.to_pylist()[:150]
    together = model.recommend(users, 5)["score"].to_numpy()
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        alone = pa.concat_tables(pool.map(lambda user: model.recommend(user, 5), users))
    np.testing.assert_allclose(alone["score"], together, rtol=1e-4)


def test_threads_that_ask_first_build_the_index_once(split, monkeypatch):
    model, built = fit_lists(split.train, epochs=0), []
    model = dataclasses.replace(model, fitted=model.fitted.merged(split.test))
    build = index_module.Index.general.build
    monkeypatch.setattr(index_module.Index.general, "build", lambda index: built.append(model.follow()) or build(index))
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda user: listed(model, f"u{user}"), range(8)))
    assert len(built) == 1


def test_one_list_takes_no_memory_that_grows_with_the_data():
    def peak(size):
        """Everyone has item 0 and trusts user 0, who has every item."""
        ids, rows, hub = Ids(pa.array(np.arange(size)).cast(TEXT)), np.arange(size), np.zeros(size, int)
        events = Events.of(np.r_[rows, hub, rows], np.r_[hub, rows, rows // 2], GOAL, count=1)
        catalogue = AttributeRows(ids.names, "item", (), {"genre": ("category", pa.array(rows % 9).cast(TEXT))})
        data = with_attributes(trustjax.Dataset(ids, ids, events, Links.of(rows, hub)), catalogue, None)
        model = fit_lists(data, epochs=0)
        model.recommend(7, 200)
        tracemalloc.start()
        model.recommend(7, 200)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(200_000) < 1.5 * peak(10_000)


def fit_to_fans(source, column, own, other):
    """Each user has twelve items of their own group, with the value `own`, and three of another, with `other`."""
    rng, rows = np.random.default_rng(0), []
    for user in range(400):
        for group, size, value in (user % GROUPS, 12, own), ((user + rng.integers(1, GROUPS)) % GROUPS, 3, other):
            rows += [(f"u{user}", f"i{group + GROUPS * item}", value) for item in rng.choice(40, size, replace=False)]
    table = dict(zip(("user", "item", column), zip(*rows, strict=True), strict=True))
    return fit_lists(trustjax.load_data(**{source: table}))


def test_low_ratings_count():
    fitted = fit_to_fans("ratings", "rating", 5, 1)
    loves, hates = (
        listed(fitted.with_activity([("new", f"i{1 + GROUPS * item}", rating) for item in range(5)]), "new")
        for rating in (5, 1)
    )
    assert share_of_group(loves, 1) > share_of_group(hates, 1) + 0.25


def test_counts_inform_lists():
    fitted = fit_to_fans("interactions", "count", 20, 1)
    items = [f"i{group + GROUPS * item}" for group in (1, 2) for item in range(4)]
    for counts, group in ([20] * 4 + [1] * 4, 1), ([1] * 4 + [20] * 4, 2):
        newcomer = fitted.with_activity(interactions={"user": ["new"] * 8, "item": items, "count": counts})
        assert share_of_group(listed(newcomer, "new"), group) > 0.7


def test_trust_alone_gives_a_personal_list(model):
    joined = model.with_activity(trust=[(f"fan{group}", f"u{group + 5 * at}") for group in (1, 2) for at in range(8)])
    assert all(share_of_group(listed(joined, f"fan{group}"), group) >= 0.5 for group in (1, 2))


def test_added_users_score_as_if_retrained(model, split):
    rows, trust, scores = triples(split.train), links(split.train), []
    for quarter in range(4):  # one alone is too noisy to show a loss of a tenth
        late = set(split.train.users.names.to_pylist()[quarter::4])
        early = fit_lists(
            trustjax.load_data(
                [row for row in rows if row[0] not in late], [link for link in trust if not late & set(link)]
            )
        )
        added = early.with_activity(
            [row for row in rows if row[0] in late], [link for link in trust if late & set(link)]
        )
        theirs = trustjax.load_test([row for row in triples(split.test) if row[0] in late])
        scores.append([ndcg(each, theirs).mean() for each in (early, added, model)])
    before, after, retrained = np.mean(scores, axis=0)
    assert after > 0.9 * retrained > before


def test_lists_from_devices_equal_those_from_numpy(model, monkeypatch):
    expected, kinds, product = model.recommend(top=20), set(), vectors.product
    monkeypatch.setattr(answers, "accelerators", lambda scores: jax.devices()[:1] * 2)
    monkeypatch.setattr(vectors, "product", lambda left, right: kinds.add(type(right)) or product(left, right))
    found = model.recommend(top=20)
    assert kinds and all(issubclass(kind, jax.Array) for kind in kinds)
    assert np.mean(np.array(found["item"]) == np.array(expected["item"])) > 0.995  # rounding can tip a near tie
    assert np.quantile(np.abs(np.array(found["score"]) / np.array(expected["score"]) - 1), 0.99) < 1e-4


def test_similar_items_begin_a_longer_list_of_them(model):
    assert model.similar("i3", 5).equals(model.similar("i3", 300)[:5])


def test_reasons_are_true_and_do_not_change_with_top(model):
    liked = {(user, item) for user, item, rating in triples(model.data) if rating >= 4}
    trusted, tried = {link[:2] for link in links(model.data)}, [0, 0]
    for user in "u1", "u2", "u4", "u5", "u6", "u8":
        rows = model.recommend(user, 3, explain=True).to_pylist()
        assert model.recommend(user, 12, explain=True).to_pylist()[:3] == rows
        for row in rows:
            item, people, own = row["item"], row["because_trusts"], row["because_rated"]
            assert all((user, person) in trusted and (person, item) in liked for person in people)
            assert all((user, each) in liked for each in own)
            without = [model.with_activity(trust=[(user, person, 0)]) for person in people]
            without += [model.with_activity([(user, each, None)]) for each in own]
            for each in without:
                scores = each.recommend(user, 400).to_pydict()
                assert scores["score"][scores["item"].index(item)] < row["score"]
            tried = np.add(tried, [len(people), len(own)])
    assert min(tried) >= 3


def test_the_general_list_has_no_reasons(model):
    rows = model.recommend("someone new", explain=True).to_pylist()
    assert not any(row["because_trusts"] or row["because_rated"] for row in rows)


# Other signals


@dataclasses.dataclass(frozen=True)
class SameGroup:
    """Whether the numbers in the user's and the item's ids are of one community."""

    of_users: np.ndarray
    of_items: np.ndarray
    proposals: int = 40

    @classmethod
    def fit(cls, index, run):
        names = index.data.users.names.to_pylist(), index.data.items.names.to_pylist()
        return cls(*(np.array([int(name[1:]) % GROUPS for name in each]) for each in names))

    def read(self, query):
        return self.of_users[query.rows]

    def propose(self, query, groups, count):
        return np.array([np.flatnonzero(self.of_items == group)[:count] for group in groups])

    def features(self, query, groups, items):
        return {"same_group": self.of_items[items] == groups[:, None]}


def with_signals(*more):
    class Blend(trustjax.TrustBlend):
        def signals(self):
            return [super().signals()[0], *more]

    return Blend(task="lists")


@pytest.mark.parametrize("signal", [SameGroup, trustjax.FromModel(trustjax.IALS(rank=8))], ids=["own", "a model"])
def test_another_signal_is_learned_from_and_saved(signal, split, tmp_path):
    plain, fitted = (trustjax.fit(with_signals(*more), split.train) for more in ([], [signal]))
    assert is_clear_gain(*(ndcg(each, split.test) for each in (fitted, plain)))
    assert not {item for user, item, _ in triples(split.train) if user == "u1"} & set(listed(fitted, "u1", 100))
    fitted.save(tmp_path / "model")
    loaded = trustjax.load(tmp_path / "model", signals=[SameGroup])
    assert loaded.recommend().equals(fitted.recommend())
    assert listed(loaded.with_activity([("u1", "i3", 5)]).merged(), "u1")
    if signal is SameGroup:
        with pytest.raises(trustjax.InputError, match=r"signals=\[SameGroup\]"):
            trustjax.load(tmp_path / "model")
