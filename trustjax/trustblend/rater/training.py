"""Training the rating model."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special

from trustjax.data.arrays import pair_keys
from trustjax.data.dataset import Dataset
from trustjax.sparse import Array
from trustjax.threads import one_blas_thread
from trustjax.training.run import Run
from trustjax.trustblend.network import Network
from trustjax.trustblend.rater.examples import Fitter
from trustjax.trustblend.rater.scorer import Rater
from trustjax.trustblend.training import Examples, learn_network

_FEWEST_EXAMPLES = 500  # with fewer, validation could not tell a gain from luck


def learn_rater(
    data: Dataset, run: Run, *, rank: int, sweeps: int | None, folds: int, epochs: int
) -> tuple[Rater, dict[str, float]]:
    """The rating model, and its RMSE on `run.validation` or else on examples that its network did not learn from."""
    with run.phase("first factors"), one_blas_thread():
        fitter = Fitter(data, run, rank=rank, sweeps=sweeps or default_sweeps(data), folds=folds)
    with run.phase("describing each rating from the others"), one_blas_thread():
        examples = fitter.examples(run, few=not epochs)
    given = None if run.validation is None else run.validation.rated
    with run.phase("rating network"):
        validation = fitter.examples_of(given) if given else None
        network, held_out = learn_correction(examples, validation, fitter, epochs, run)
    real = held_out.take(~held_out.targets.hidden)
    ratings = given.rating if given else real.targets.shares @ fitter.levels.values
    errors = probabilities(network, real) @ fitter.levels.values - ratings
    return Rater(fitter.describer, network), {"rmse": float(np.sqrt(np.mean(errors**2)))} if len(errors) else {}


def default_sweeps(data: Dataset) -> int:
    """Late sweeps gain little, and are worth their time only where a sweep is cheap."""
    return int(np.clip(4_000_000 // len(data.rated), 12, 40))


def learn_correction(
    examples: Examples, validation: Examples | None, fitter: Fitter, epochs: int, run: Run
) -> tuple[Network, Examples]:
    """The network that corrects the examples' logits, and the examples that it was stopped on."""
    if validation is None:
        examples, validation = _hold_out(examples, by_user=fitter.timed, seed=run.seed)
    count, levels = len(examples.logits), fitter.levels
    if count < _FEWEST_EXAMPLES or not epochs:
        return Network.zero(len(levels.values)), validation
    if fitter.timed:  # each rating is there twice, and a user's examples from one cut-off are much alike
        epochs = math.ceil(epochs / 3)
    network = learn_network(
        level_loss,
        examples._replace(targets=examples.targets.shares),
        validation._replace(targets=validation.targets.shares),
        run,
        epochs=epochs,
        batch_size=min(512, count // 8),
        learning_rate=0.003,
        weight_decay=round(float(np.clip(0.3 * (450_000 / count) ** 0.75, 0.3, 5)), 1),  # few examples need more
        constants=levels.standardise(levels.values),
    )
    return network, validation


def _hold_out(examples: Examples, *, by_user: bool, seed: int) -> tuple[Examples, Examples]:
    """Nine tenths of the examples and the rest. All examples of one pair, or of one user, stay together.

    A user's examples from one cut-off share their features, so learning that user by heart would look like a gain.
    """
    targets = examples.targets
    keys, groups = np.unique(targets.user if by_user else pair_keys(targets.user, targets.item), return_inverse=True)
    held_out = (np.random.default_rng(seed).permutation(len(keys)) % 10 == 0)[groups]
    return examples.take(np.flatnonzero(~held_out)), examples.take(np.flatnonzero(held_out))


def level_loss(logits: jax.Array, shares: Array, levels: Array) -> jax.Array:
    """Cross-entropy with the target level, plus the squared error of the mean on the standardised `levels`."""
    logs = jax.nn.log_softmax(logits)
    miss = jnp.sum((jnp.exp(logs) - shares) * levels, axis=1)
    return jnp.mean(miss**2 - jnp.sum(shares * logs, axis=1))


def probabilities(network: Network, examples: Examples) -> np.ndarray:
    """[examples, levels] after the network's correction."""
    return scipy.special.softmax((examples.logits + network(examples.features)).astype(np.float64), axis=1)
