"""Other libraries, each as a function from a split to its test predictions or lists.

Only the fit is timed: imports and conversions come before it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import rows_or_empty
from trustjax.data.splits import Split
from trustjax.errors import import_extra
from trustjax.evaluation.outcomes import Fold
from trustjax.graph.rows import scale_rows

Timer = Callable[[Callable[[], Any]], Any]  # runs the fit, times it, and returns its result


def _frame(split: Split) -> Any:
    train = split.train
    return import_extra("pandas", "peers").DataFrame(
        {"UserId": train.user, "ItemId": train.item, "Rating": train.rating}
    )


def surprise_svdpp(fold: Fold, timed: Timer) -> np.ndarray:
    """Surprise's SVD++ at rank 10."""
    surprise, split = import_extra("surprise", "peers"), fold.split
    ratings = surprise.Dataset.load_from_df(
        _frame(split), surprise.Reader(rating_scale=split.train.scale)
    ).build_full_trainset()
    model = timed(lambda: surprise.SVDpp(n_factors=10, reg_all=0.1, cache_ratings=True, random_state=0).fit(ratings))
    return np.array([model.predict(int(u), int(i)).est for u, i in zip(*split.test.rows_in(split.train), strict=True)])


def cmfrec(fold: Fold, timed: Timer) -> np.ndarray:
    """cmfrec's ALS with implicit features, at rank 10."""
    library, split, frame = import_extra("cmfrec", "peers"), fold.split, _frame(fold.split)
    model = library.CMF(k=10, lambda_=[8, 2, 30, 30, 30, 30], add_implicit_features=True, w_implicit=0.5, verbose=False)
    timed(lambda: model.fit(frame))
    return model.predict(*split.test.rows_in(split.train))


def myfm(fold: Fold, timed: Timer) -> np.ndarray:
    """myFM at rank 10 and 200 sweeps, with rated items, raters and trustees as relation blocks."""
    library, train = import_extra("myfm", "peers"), fold.split.train

    def block(*parts: sp.csr_array) -> tuple[sp.csr_matrix, list[int]]:
        height = parts[0].shape[0]
        columns = [sp.eye_array(height), *(scale_rows(part, np.sqrt(np.diff(part.indptr))) for part in parts)]
        stacked = sp.hstack(columns)
        return sp.csr_matrix(sp.vstack([stacked, sp.csr_array((1, stacked.shape[1]))]), dtype=float), [
            each.shape[1] for each in columns
        ]

    users, items = block(train.matrix(), train.graph), block(train.matrix().T.tocsr())

    def relations(*rows: np.ndarray) -> list[Any]:  # an unknown id takes the empty last row
        return [
            library.RelationBlock(each % side[0].shape[0], side[0])
            for each, side in zip(rows, (users, items), strict=True)
        ]

    tested, samples = relations(*fold.split.test.rows_in(train)), []
    nothing = sp.csr_matrix((len(fold.split.test), 0))

    def sweep(number: int, machine: Any, *_: Any) -> tuple[bool, None]:
        if number >= 10:  # keeping the samples themselves would take gigabytes
            samples.append(np.float32(machine.predict_score(nothing, tested)))
        return False, None

    options = {"n_iter": 200, "n_kept_samples": 1, "group_shapes": users[1] + items[1], "callback": sweep}
    timed(
        lambda: library.MyFMRegressor(rank=10, random_seed=0).fit(
            None, train.rating, relations(train.user, train.item), **options
        )
    )
    return np.mean(samples, axis=0)


def implicit_als(fold: Fold, timed: Timer) -> np.ndarray:
    """implicit's ALS with 128 factors, regularization 200 and alpha 40. It makes lists and predicts no ratings."""
    als, train = import_extra("implicit.als", "peers"), fold.split.train
    model = als.AlternatingLeastSquares(factors=128, regularization=200, alpha=40, random_state=0)
    timed(lambda: model.fit(sp.csr_matrix(train.matrix()), show_progress=False))
    users = train.users.find(fold.split.test.users.names)[fold.list_users]
    lists = model.recommend(np.maximum(users, 0), sp.csr_matrix(rows_or_empty(train.matrix(), users)), N=10)[0]
    return np.where(users[:, None] >= 0, lists, np.argsort(-train.item_counts)[:10])


PEERS = {peer.__name__: peer for peer in (surprise_svdpp, cmfrec, myfm, implicit_als)}
