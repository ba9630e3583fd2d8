"""A model's hyperparameters, as plain values."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Self

from trustjax.data.dataset import Dataset, require_data
from trustjax.data.splits import Split
from trustjax.errors import require, require_choice
from trustjax.recipes.hyperparameters import Hyperparameter, Presets, hyperparameters_of, setting
from trustjax.recipes.tasks import TASKS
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
    presets: ClassVar[Presets] = {}
    least_gain: ClassVar[float | None] = None  # the share of the score that tuning asks for; by default, the noise

    task: str | None = setting(
        None, "what is learned; by default ratings if there are any", kind=str, choices=("ratings", "lists", "both")
    )
    trials: int | None = setting(
        None, "settings that tuning may try; by default 30, fewer on large data", kind=int, low=1
    )
    defend: bool = setting(False, "bound what accounts that no real user trusts can do together")

    def __post_init__(self) -> None:
        require(hasattr(self, "name"), f"{type(self).__name__} needs a name, such as name = 'mine'")
        undecorated = any(isinstance(each, dataclasses.Field) for each in vars(type(self)).values())
        require(not undecorated, f"{type(self).__name__} needs @dataclasses.dataclass(frozen=True, kw_only=True)")
        for name, declared in hyperparameters_of(self).items():
            value = declared.checked(name, getattr(self, name))
            object.__setattr__(self, name, getattr(type(self), name) if value is None else value)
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
        declared = hyperparameters_of(cls)
        lines = {field.name: f"[{field.default}]" for field in dataclasses.fields(cls) if field.name not in declared}
        lines |= {name: each.describe() for name, each in declared.items() if each.task in (None, *cls.tasks)}
        if cls.presets:
            lines["preset"] = f"the settings that a paper prints ({', '.join(cls.presets)})"
        return lines

    def replace(self, **hparams: Any) -> Self:
        """A copy with some hyperparameters changed."""
        return self.create(**{**self.hparams, **hparams})

    @property
    def hparams(self) -> dict[str, Any]:
        """All hyperparameters by name."""
        return dataclasses.asdict(self)

    def task_for(self, data: Dataset) -> str:
        """The task as given, or else the model's first that the data allows."""
        require_data(data)
        possible = [task for task in self.tasks if task == "lists" or data.has_ratings]
        require(possible, f"{self.name} needs ratings; for interactions, choose a model such as trustblend or spectral")
        require(self.task in (None, *possible), f"the task {self.task} needs ratings, and the data has none")
        return self.task or possible[0]

    def open_hyperparameters(self) -> dict[str, Hyperparameter]:
        """Those that this config uses and has no value for yet, each with its task's default and grid."""
        task = self.task or self.tasks[0]
        return {
            name: each.for_task(task)
            for name, each in hyperparameters_of(self).items()
            if getattr(self, name) is None and each.task in (None, task) and each.when(self)
        }

    def for_data(self, data: Dataset) -> Self:
        """A copy with its task set, in which only what this data can tune is still open."""
        config = self.replace(task=self.task_for(data))
        return config._with_defaults(lambda each: each.grid is None or not each.needs(data))

    def at_start(self) -> Self:
        """A copy with every open hyperparameter at the value where its search begins."""
        return self._with_defaults(lambda each: True)

    def _with_defaults(self, chosen: Callable[[Hyperparameter], bool]) -> Self:
        return self.replace(
            **{name: each.default for name, each in self.open_hyperparameters().items() if chosen(each)}
        )

    # What the tuner asks of a model

    def budget(self, data: Dataset) -> int:
        """How many settings a search may try, unless `trials` is given."""
        return min(30, max(8, 3_000_000 // len(data)))

    def tuned_first(self) -> "Config | None":
        """A cheaper model that shares some hyperparameters. It chooses their values before this one is tuned."""
        return None

    def validator(self, split: Split, run: Run) -> Validator:
        """A function that scores settings on `split`."""
        task = TASKS[self.task_for(split.train)]

        def score(settings: dict[str, Any]) -> float:
            return task.score(self.replace(**settings).at_start().learn(split.train, run), split)

        return lambda settings: [task.trial(each, score(each)) for each in settings]
