"""From a config and data to a fitted model: validate, choose, then learn from everything."""

import contextlib
import dataclasses
import sys
from collections.abc import Sequence
from typing import Any

from trustjax.data.dataset import Dataset, require_data
from trustjax.data.splits import Split, given_split
from trustjax.errors import require
from trustjax.files import PathLike, check_writable
from trustjax.graph.auditing import notes_on_floods
from trustjax.graph.defence import Defence, defend
from trustjax.graph.floods import Rules, find_floods, standing_in
from trustjax.recipes.config import Config
from trustjax.recipes.tasks import TASKS
from trustjax.recipes.tuning import Grid, tune
from trustjax.registry import as_config
from trustjax.serving.fitted import Fitted, counted
from trustjax.serving.model import Model
from trustjax.serving.storage import VERSION
from trustjax.training.checkpoints import Checkpoints
from trustjax.training.run import Run


def fit(
    config: Config | str,
    data: Dataset,
    *,
    task: str | None = None,
    validation: Dataset | None = None,
    ignore_time: bool = False,
    repeats: bool = False,
    public_activity: bool = False,
    anchors: Any = None,
    grid: Grid | None = None,
    seed: int = 0,
    progress: bool = False,
    devices: Sequence[Any] | None = None,
    checkpoint_dir: PathLike | None = None,
    output: PathLike | None = None,
) -> Model:
    """Fits a model. Open hyperparameters are chosen on a validation part of `data`; the model then learns from all.

    If the data has times, that part is the newest, so that the model is ready for what comes next.

    Args:
        config: A config such as `SoTPSVD(rank=10)`, or a model's name.
        data: The events and links.
        task: `ratings` or `lists`: what is learned and tuned. By default, ratings where model and data have them.
        validation: Pairs to choose on, from `load_test`, in place of a part of `data`. They are never trained on.
        ignore_time: Whether to fit as if nothing had a time.
        repeats: Whether lists may hold items that the user already has.
        public_activity: Whether who has what is no secret, so that an item with few users may connect people.
        anchors: The ids of users known to be real. They turn the defence against fake accounts on.
        grid: Values to try for some hyperparameters, in every combination, in place of the built-in search.
            `Model.trials` holds the results.
        seed: On a CPU, the same seed gives the same model.
        progress: Whether to show phases and progress bars on standard error.
        devices: JAX devices that share the work, such as `jax.devices()`.
        checkpoint_dir: A folder from which the same call goes on after a kill. Success empties it.
        output: Where to save the model. It is saved before the checkpoints are cleared.
    """
    config = as_config(config)
    config = config.replace(task=task) if task else config
    config = config if anchors is None else config.replace(defend=True)
    given, data = data, usable_data(config, data)
    data = dataclasses.replace(data, repeats=True) if repeats else data
    data = dataclasses.replace(data, fewest_users=1) if public_activity else data
    data = data.without_times() if ignore_time else data
    if validation is not None:
        require(isinstance(validation, Dataset), "validation must come from trustjax.load_test")
        data = given_split(data, validation).train
    config = config.for_data(data)
    require(
        validation is None or config.task != "ratings" or validation.has_ratings, "the validation data has no ratings"
    )
    are_devices = isinstance(devices, Sequence) and all(hasattr(each, "process_index") for each in devices)
    require(devices is None or are_devices, "devices must be a list of JAX's, such as jax.devices()")
    if output is not None:
        check_writable(output)
    run = Run(seed, progress, validation=validation, notes=_notes_on_time(data, validation) + _notes_on_items(data))
    whole, defence = data, _defence(config, data if config.defend else given, anchors, run)  # `given` has any links
    data = counted(whole, defence)

    def identity() -> str:
        digests = " ".join(each.fingerprint for each in (data, validation) if each is not None)
        return f"trustjax {VERSION}\n{config}\ngrid {grid or {}}\nseed {seed}\ndata {digests}\n"

    if devices is not None and len(devices) > 1:
        from trustjax.devices import make_mesh, require_agreement

        run = dataclasses.replace(run, mesh=make_mesh(devices))
        require_agreement(run.mesh, identity())
    if checkpoint_dir is not None:
        run = dataclasses.replace(run, checkpoints=Checkpoints(checkpoint_dir, identity()))

    if "jax" in sys.modules:  # else nothing is compiled yet, and this model may not need it
        from trustjax.compiling import make_room

        make_room()
    with _on_device(devices):
        config, trials = tune(config, data, grid or {}, run)
        scorer = config.learn(data, run)
    if validation is not None and not run.scores:
        scored = TASKS[config.task_for(data)]
        run.scores[scored.metric] = scored.score(scorer, Split(data, validation))
    curve = trials[0].curve if trials else None
    fitted = Fitted(whole, scorer, defence)
    model = Model(config.name, config.hparams, fitted, run.scores, curve, trials, run.seconds, run.notes)
    if output is not None:
        with run.phase("saving"):
            model.save(output)
    if run.checkpoints:
        run.checkpoints.clear()
    return model


def usable_data(config: Config, data: Dataset) -> Dataset:
    """The data that a model may see. One that ignores trust keeps no links in its file."""
    require_data(data)
    require(len(data), "there are no ratings or interactions to learn from")
    config.task_for(data)
    require(
        data.trust is not None or not config.needs_trust,
        f"{config.name} needs a trust file; give --trust, or choose a model such as trustblend or svdpp",
    )
    if data.user_attributes is not None and not config.reads_attributes:
        data = dataclasses.replace(data, user_attributes=None)
    return data if config.needs_trust or config.reads_trust or config.defend else data.with_trust(None)


def _defence(config: Config, data: Dataset, anchors: Any, run: Run) -> Defence | None:
    """Every fit with links looks for floods and says what it found, but sets nothing aside unless asked to."""
    floods = None
    if data.links is not None or anchors is not None:
        with run.phase("audit"):
            if (levels := standing_in(data, anchors)) is not None:
                floods = find_floods(data, levels, Rules())
                run.notes.extend(notes_on_floods(data, floods))
    if not config.defend:
        return None
    if floods is None:
        run.notes.append("defence: stood down, as too few links vouch for anyone; name real users with --anchors")
        return None
    with run.phase("defence"):
        defence = defend(data, floods)
    run.notes.append(defence.summary(data))
    return defence


def _notes_on_time(data: Dataset, validation: Dataset | None) -> list[str]:
    if not data.timed:
        return []
    notes = [
        "times: prepared for what comes after the data" + (", by validating on its newest part" * (validation is None))
    ]
    if data.links is not None and data.links.time is None:
        notes.append("links have no dates, so they could not be cut at the time of the validation")
    return notes


def _notes_on_items(data: Dataset) -> list[str]:
    notes = []
    if (share := data.item_counts[~data.connects].sum() / len(data)) > 0.5:
        notes.append(
            f"privacy: {share:.0%} of the pairs are on items with fewer than {data.fewest_users} users, which connect "
            "nobody; if who has what is no secret, give --public_activity"
        )
    if data.repeats and not data.timed:
        notes.append(
            "repeats: without times there is nothing to learn them from, so own items are only allowed in lists"
        )
    return notes


def _on_device(devices: Sequence[Any] | None) -> contextlib.AbstractContextManager[Any]:
    """Work that is not shared runs on this process's first device."""
    if not devices:
        return contextlib.nullcontext()
    import jax

    return jax.default_device(next(device for device in devices if device.process_index == jax.process_index()))
