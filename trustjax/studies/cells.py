"""Finished fits on disk, so that an interrupted study goes on and studies share their work."""

import functools
import hashlib
import importlib.metadata
import json
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from trustjax.data.splits import Split
from trustjax.evaluation.outcomes import Outcome
from trustjax.files import make_folder, replacing
from trustjax.recipes.config import Config

_PACKAGE = Path(__file__).parent.parent
_NO_EFFECT_ON_FITS = ("cli", "studies")
_ARRAYS = ("prediction", "covered", "lists")


@functools.cache
def versions() -> dict[str, str]:
    """The versions of the libraries behind a result, and a digest of our own source."""
    sources = (path for path in sorted(_PACKAGE.rglob("*.py")) if path.parent.name not in _NO_EFFECT_ON_FITS)
    libraries = ("trustjax", "jax", "jaxlib", "optax", "flax", "numpy", "scipy", "numba", "scikit-learn")
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return {
        "python": sys.version.split()[0],
        **{name: importlib.metadata.version(name) for name in libraries},
        "source": digest,
    }


def cached_outcome(
    folder: Path, config: Config, split: Split, task: str, seed: int, compute: Callable[[], Outcome]
) -> Outcome:
    """`compute()`, or what it gave before for the same data, settings, seed and code.

    A model from outside the package is always fitted anew, since its code could depend on anything.
    """
    if not type(config).__module__.startswith("trustjax."):
        return compute()
    identity = repr((config, split.train.fingerprint, split.test.fingerprint, task, seed, versions()))
    path = folder / f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.npz"
    if not path.exists():
        outcome = compute()
        facts = {name: getattr(outcome, name) for name in ("fit_seconds", "hparams", "metric", "phases")}
        arrays = {name: array for name in _ARRAYS if (array := getattr(outcome, name)) is not None}
        make_folder(folder, private=True)
        with replacing(path, private=True) as file:
            np.savez(file, facts=json.dumps(facts), **arrays)
    with np.load(path) as saved:
        arrays = {name: saved[name] for name in _ARRAYS if name in saved}
        return Outcome(**arrays, seed=seed, **json.loads(saved["facts"].item()))
