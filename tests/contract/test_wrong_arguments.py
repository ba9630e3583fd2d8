"""A wrong argument to a public function is an `InputError`, never a traceback from deep inside."""

import contextlib
import inspect

import numpy as np
import pytest

import trustjax
from trustjax import losses, pretraining, studies

DATA = trustjax.synthetic_data(users=30, items=20, ratings=200, links=90, communities=2, catalogue=True)
SPLIT, BIAS, ROWS = trustjax.random_split(DATA), trustjax.Bias().at_start(), [("a", "x", 1), ("b", "x", 3)]
USERS, ITEMS = (np.ones((rows, 2)) for rows in DATA.shape)
RATER, RANKER = trustjax.from_vectors(DATA, USERS, ITEMS, rating_map=(3, 1)), trustjax.from_vectors(DATA, USERS, ITEMS)
OF_DATA = "k_folds random_split time_split last_split item_split item_splits user_split user_splits audit".split()

# Each function with arguments that work. Every argument in turn is then replaced by wrong ones.
CALLS = [
    *((getattr(trustjax, name), DATA) for name in OF_DATA),
    (trustjax.load_data, ROWS),
    (trustjax.load_test, ROWS),
    (trustjax.load_dataset, "synthetic"),
    (trustjax.synthetic_data,),
    (trustjax.ReadOptions,),
    (trustjax.write_table, RANKER.recommend("u1"), "table.csv"),
    (trustjax.time_splits, DATA, 2),
    (trustjax.given_split, SPLIT.train, SPLIT.test),
    (trustjax.fit, BIAS, DATA),
    (trustjax.from_vectors, DATA, USERS, ITEMS),
    (trustjax.evaluate, [BIAS], SPLIT),
    (trustjax.standing, DATA.graph),
    (trustjax.propagate_trust, DATA.graph, 2),
    (trustjax.trust_degrees, DATA.graph, USERS),
    (trustjax.trust_cliques, DATA.graph, 2),
    (trustjax.tuned, 1, [2], "help"),
    (trustjax.SoTPSVD.create,),
    (trustjax.BiasedMF().problem, DATA),
    (studies.Plan,),
    (losses.make_batch, DATA),
    (losses.init_params, losses.make_batch(DATA), 2),
    (pretraining.pretrain, DATA, 2, "random"),
    (RATER.predict_table, "u1", "i1"),
    (RANKER.recommend, "u1"),
    (RANKER.similar, "i1"),
    (RANKER.follow, "u1"),
    (RANKER.embeddings,),
    (RANKER.with_activity, ROWS),
    (RANKER.forget, "u1"),
    (RANKER.save, "model"),
]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0].__name__)
def test_a_wrong_argument_is_an_input_error(call, tmp_path, monkeypatch):
    function, *arguments = call
    parameters = inspect.signature(function).parameters
    right = dict(zip(parameters, arguments, strict=False))
    monkeypatch.chdir(tmp_path)
    function(**right)
    for name, parameter in parameters.items():
        if parameter.kind is not parameter.VAR_KEYWORD and not isinstance(parameter.default, bool):
            for wrong in (f"{name}.csv", None, 2.5, -7, DATA):
                with contextlib.suppress(trustjax.InputError):  # some of these are right for some arguments
                    function(**right | {name: wrong})
    for name, value in right.items():
        if isinstance(value, trustjax.Dataset):
            with pytest.raises(trustjax.InputError, match="must come from"):
                function(**right | {name: "ratings.csv"})
