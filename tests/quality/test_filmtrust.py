"""Every rating model's accuracy on FilmTrust."""

from conftest import needs_public_data, rmse

import trustjax
from trustjax.registry import MODELS, config_class


@needs_public_data
def test_accuracy_on_filmtrust():
    split = trustjax.k_folds(trustjax.load_dataset("filmtrust"))[0]
    scores = {
        name: rmse(trustjax.fit(name, split.train), split.test)
        for name in MODELS
        if "ratings" in config_class(name).tasks
    }
    assert max(scores.values()) < split.test.rating.std()
    assert max(scores[name] for name in ("trustsvd", "sotpsvd", "dlmf")) < scores["bias"] - 0.008
    assert scores["trustblend"] < scores["bias"] - 0.02
