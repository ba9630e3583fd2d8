"""What all models' settings have in common."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from trustjax.data.dataset import Dataset
from trustjax.data.splits import Split
from trustjax.errors import require, require_choice
from trustjax.recipes import hyperparameters
from trustjax.recipes.hyperparameters import search_space, setting
from trustjax.recipes.tasks import TASKS, Task
from trustjax.serving.scorer import Scorer
from trustjax.training.run import Run
from trustjax.training.search import Validator


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """A model's hyperparameters. Those left as None are chosen on validation data.

    A subclass declares its fields with `setting` and `tuned`, and defines `learn`.
    """

    name: ClassVar[str]
    tasks: ClassVar[tuple[str, ...]] = ("ratings",)  # what it can learn, the default first
    needs_trust: ClassVar[bool] = False
    reads_trust: ClassVar[bool] = False  # uses links if there are any
    reads_attributes: ClassVar[bool] = False  # others keep a catalogue for filters, and no users' attributes
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

    task: str | None = setting(
        None, "what is learned; by default ratings if there are any", kind=str, choices=("ratings", "lists", "both")
    )
    trials: int | None = setting(
        None, "settings that tuning may try; by default 30, fewer on large data", kind=int, low=1
    )
    defend: bool = setting(False, "bound what accounts that no real user trusts can do together")

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if field.metadata:
                object.__setattr__(self, field.name, hyperparameters.checked(field, getattr(self, field.name)))
        if self.task is not None:
            require(self.task in self.tasks, f"{self.name} learns {self.tasks[0]}, so its task cannot be {self.task}")

    def learn(self, data: Dataset, run: Run) -> Scorer:
        """Fits all of `data`. The task is set, and no hyperparameter is open any more."""
        raise NotImplementedError

    @classmethod
    def create(cls, preset: str | None = None, **hparams: Any) -> Self:
        """A config from a preset and further hyperparameters, which may be given as text."""
        for name in hparams:
            require_choice(f"{cls.name} hyperparameter", name, [field.name for field in dataclasses.fields(cls)])
        if preset is not None:
            require(cls.presets, f"{cls.name} has no presets")
            require_choice(f"{cls.name} preset", preset, cls.presets)
        return cls(**{**(cls.presets[preset] if preset else {}), **hparams})

    @classmethod
    def describe(cls) -> dict[str, str]:
        """A line on each hyperparameter, and on the presets."""
        used = [field for field in dataclasses.fields(cls) if field.metadata.get("task") in (None, *cls.tasks)]
        lines = {field.name: hyperparameters.describe(field) for field in used}
        return lines | (
            {"preset": f"the settings that a paper prints ({', '.join(cls.presets)})"} if cls.presets else {}
        )

    def replace(self, **hparams: Any) -> Self:
        """A copy with some hyperparameters changed."""
        return self.create(**{**self.hparams, **hparams})

    @property
    def hparams(self) -> dict[str, Any]:
        """All hyperparameters by name."""
        return dataclasses.asdict(self)

    def task_for(self, data: Dataset) -> str:
        """The task as given, or else the model's first that the data allows."""
        possible = [task for task in self.tasks if task == "lists" or data.has_ratings]
        require(possible, f"{self.name} needs ratings; for interactions, choose a model such as trustblend or spectral")
        require(self.task in (None, *possible), f"the task {self.task} needs ratings, and the data has none")
        return self.task or possible[0]

    def for_data(self, data: Dataset) -> Self:
        """A copy with its task set, and with what only times could tune fixed if the data has none."""
        config = self.replace(task=self.task_for(data))
        fixed = [field for field in config.open_fields() if field.metadata.get("needs_times") and not data.timed]
        return config.replace(**{field.name: search_space(field, config.task)[0] for field in fixed})._with_defaults()

    @property
    def aim(self) -> Task:
        """The task that tunes and stops this model."""
        return TASKS[self.task or self.tasks[0]]

    def open_fields(self) -> list[dataclasses.Field[Any]]:
        """The hyperparameters that are still to be tuned, in the order in which they are searched."""
        return [field for field in self._unset() if "grid" in field.metadata]

    def at_start(self) -> Self:
        """A copy with every open hyperparameter at the value where its search begins."""
        task = self.task or self.tasks[0]
        return self.replace(
            **{field.name: search_space(field, task)[0] for field in self.open_fields()}
        )._with_defaults()

    def _unset(self) -> list[dataclasses.Field[Any]]:
        used = [
            field
            for field in dataclasses.fields(self)
            if field.metadata.get("task") in (None, self.task or self.tasks[0])
        ]
        return [field for field in used if getattr(self, field.name) is None]

    def _with_defaults(self) -> Self:
        task = self.task or self.tasks[0]
        return self.replace(
            **{field.name: field.metadata[task] for field in self._unset() if "ratings" in field.metadata}
        )

    @property
    def needs_validation(self) -> bool:
        """Whether anything is left to choose on validation data."""
        return bool(self.open_fields())

    def budget(self, data: Dataset) -> int:
        """How many settings the search may try. All models get the same number."""
        return self.trials or min(30, max(8, 3_000_000 // len(data)))

    def tolerance(self, split: Split) -> float:
        """The share of the validation score that a change of settings must gain."""
        return self.aim.noise(split)

    def validator(self, split: Split, run: Run) -> Validator:
        """A function that scores settings on `split`."""

        def score(settings: dict[str, Any]) -> float:
            return self.aim.score(self.replace(**settings).at_start().learn(split.train, run), split)

        return lambda settings: [self.aim.trial(each, score(each)) for each in settings]
