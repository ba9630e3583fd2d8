"""Other libraries, each as a function from a fold to its predictions or lists.

Only the fit is timed: imports and conversions come before it, and predictions after.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from measuring import Stopwatch
from threadpoolctl import threadpool_limits

from trustjax.data.arrays import scale_rows
from trustjax.data.dataset import Dataset
from trustjax.data.ids import UNKNOWN
from trustjax.errors import import_extra
from trustjax.evaluation.folds import Fold
from trustjax.evaluation.outcomes import Outcome


def _frame(train: Dataset) -> Any:
    columns = {"UserId": train.user, "ItemId": train.item, "Rating": train.rating}
    return import_extra("pandas", "peers").DataFrame(columns)


def _predicted(fold: Fold, ratings: Any, seconds: float) -> Outcome:
    return Outcome(np.clip(ratings, *fold.split.train.scale), np.ones(len(ratings), bool), fit_seconds=seconds)


def surprise_svdpp(fold: Fold, top: int) -> Outcome:
    """Surprise's SVD++ at rank 10."""
    surprise, train = import_extra("surprise", "peers"), fold.split.train.rated
    ratings = surprise.Dataset.load_from_df(_frame(train), surprise.Reader(rating_scale=train.scale))
    ratings = ratings.build_full_trainset()
    with Stopwatch() as fit:
        model = surprise.SVDpp(n_factors=10, reg_all=0.1, cache_ratings=True, random_state=0).fit(ratings)
    pairs = zip(*fold.rated.rows_in(train), strict=True)
    return _predicted(fold, [model.predict(int(user), int(item)).est for user, item in pairs], fit.seconds)


def cmfrec(fold: Fold, top: int) -> Outcome:
    """cmfrec's ALS with implicit features, at rank 10."""
    library, train = import_extra("cmfrec", "peers"), fold.split.train.rated
    model = library.CMF(k=10, lambda_=[8, 2, 30, 30, 30, 30], add_implicit_features=True, w_implicit=0.5, verbose=False)
    frame = _frame(train)
    with Stopwatch() as fit:
        model.fit(frame)
    return _predicted(fold, model.predict(*fold.rated.rows_in(train)), fit.seconds)


def myfm(fold: Fold, top: int) -> Outcome:
    """myFM at rank 10 and 200 sweeps, with rated items, raters and trustees as relation blocks."""
    library, train = import_extra("myfm", "peers"), fold.split.train.rated

    def block(*parts: sp.csr_array) -> tuple[sp.csr_matrix, list[int]]:
        height = parts[0].shape[0]
        columns = [sp.eye_array(height), *(scale_rows(part, np.sqrt(np.diff(part.indptr))) for part in parts)]
        stacked = sp.hstack(columns)
        stacked = sp.vstack([stacked, sp.csr_array((1, stacked.shape[1]))])
        return sp.csr_matrix(stacked, dtype=float), [each.shape[1] for each in columns]

    users, items = block(train.matrix(), train.graph), block(train.matrix().T.tocsr())

    def relations(*rows: np.ndarray) -> list[Any]:  # an unknown id takes the empty last row
        return [
            library.RelationBlock(each % side[0].shape[0], side[0])
            for each, side in zip(rows, (users, items), strict=True)
        ]

    trained, tested = relations(train.user, train.item), relations(*fold.rated.rows_in(train))
    nothing, samples, predicting = sp.csr_matrix((len(fold.rated), 0)), [], Stopwatch()

    def sweep(number: int, machine: Any, *_: Any) -> tuple[bool, None]:
        if number >= 10:  # keeping the samples themselves would take gigabytes
            with predicting:
                samples.append(np.float32(machine.predict_score(nothing, tested)))
        return False, None

    options = {"n_iter": 200, "n_kept_samples": 1, "group_shapes": users[1] + items[1], "callback": sweep}
    with Stopwatch() as fit:
        library.MyFMRegressor(rank=10, random_seed=0).fit(None, train.rating, trained, **options)
    return _predicted(fold, np.mean(samples, axis=0), fit.seconds - predicting.seconds)


def implicit_als(fold: Fold, top: int, regularization: float = 200, alpha: float = 40) -> Outcome:
    """implicit's ALS with 128 factors and 15 iterations. A user without items gets the most popular ones."""
    als, train = import_extra("implicit.als", "peers"), fold.split.train
    matrix = sp.csr_matrix(train.matrix())
    with threadpool_limits(1, "blas"), Stopwatch() as fit:  # as implicit advises: it has threads of its own
        model = als.AlternatingLeastSquares(128, regularization, alpha, random_state=0)
        model.fit(matrix, show_progress=False)
    if not len(fold.list_users):
        return Outcome(fit_seconds=fit.seconds)
    users = np.where(fold.list_rows == UNKNOWN, 0, fold.list_rows)
    lists = model.recommend(users, sp.csr_matrix(fold.seen, dtype=np.float32), N=top)[0]
    lists = np.where(fold.lists.activity[:, None] > 0, lists, np.argsort(-train.item_counts, kind="stable")[:top])
    return Outcome(lists=lists, fit_seconds=fit.seconds)


PEERS: dict[str, Callable[..., Outcome]] = {
    "surprise_svdpp": surprise_svdpp,
    "cmfrec": cmfrec,
    "myfm": myfm,
    "implicit_als": implicit_als,
}
LIST_PEERS = ("implicit_als",)
