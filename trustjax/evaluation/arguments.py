"""The forms in which `evaluate` takes its arguments, and what is wrong with others."""

import inspect
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trustjax.data.dataset import Dataset
from trustjax.data.splits import Split, k_folds
from trustjax.errors import require, require_choice, require_count
from trustjax.fitting import fit
from trustjax.recipes.config import Config
from trustjax.registry import as_config
from trustjax.serving.model import Model

type Contender = Config | Model
type Models = Contender | str | Sequence[Contender | str] | Mapping[str, Contender | str]
type Splits = Dataset | Split | Sequence[Split]


def labelled(models: Models, task: str | None) -> dict[str, Contender]:
    """Configs and fitted models by label, which is the model's name unless given.

    A config that cannot learn the task keeps its own, so that it can stand beside those that can.
    """
    given = list(models.values()) if isinstance(models, Mapping) else several(models)
    found = [each if isinstance(each, Model) else as_config(each) for each in given]
    labels = list(models) if isinstance(models, Mapping) else [each.name for each in found]
    require(all(isinstance(label, str) and label for label in labels), "each model's label must be text")
    require(len(set(labels)) == len(labels), "a model is named twice; label each in a dict")
    contenders = dict(zip(labels, found, strict=True))
    if task is None:
        return contenders
    require_choice("task", task, ("ratings", "lists", "both"))
    configs = of_type(contenders, Config)
    able = {label: config.replace(task=task) for label, config in configs.items() if task in config.tasks}
    require(able or not configs, f"none of the models learns {task}")
    return contenders | able


def of_type(contenders: Mapping[str, Contender], kind: type) -> dict[str, Any]:
    """The configs, or the fitted models."""
    return {label: each for label, each in contenders.items() if isinstance(each, kind)}


def as_splits(splits: Splits, seed: int, repeats: bool) -> list[Split]:
    """A list of splits, which have their repeats if those are to count."""
    found = k_folds(splits, seed=seed, repeats=repeats) if isinstance(splits, Dataset) else several(splits)
    require(
        all(isinstance(each, Split) and all(isinstance(side, Dataset) for side in [*each][:2]) for each in found),
        "splits must be data, or come from a function such as trustjax.k_folds or trustjax.given_split",
    )
    require(found, "there is no split to evaluate on")
    require(
        not repeats or all(split.train.repeats for split in found),
        "repeats are to count, and this split was made without them; split the data with --repeats",
    )
    return found


def lengths(top: int | Sequence[int]) -> tuple[int, ...]:
    """The distinct list lengths that one number or several name. 0 names none."""
    for each in several(top) or [top]:
        require_count("top", each, 0)
    return tuple(int(each) for each in dict.fromkeys(several(top)) if each)


def diversities(diversity: float | Sequence[float]) -> tuple[float, ...]:
    """The distinct values that one number or several name."""
    values = several(diversity)
    fits = values and all(isinstance(each, numbers.Real) and 0 <= float(each) <= 1 for each in values)
    require(fits, "--diversity takes values from 0 to 1")
    return tuple(dict.fromkeys(map(float, values)))


def check_options(options: Mapping[str, Any]) -> None:
    """Fails before any fit if `fit` lacks one of these arguments."""
    known = [name for name, each in inspect.signature(fit).parameters.items() if each.kind == each.KEYWORD_ONLY]
    for name in options:
        require(name in known, f"neither evaluate nor fit has the argument {name!r}")


def several(value: Any) -> list[Any]:
    """One value or several, as a list."""
    is_several = isinstance(value, Sequence) and not isinstance(value, str)
    return list(value) if is_several or (isinstance(value, np.ndarray) and value.ndim) else [value]
