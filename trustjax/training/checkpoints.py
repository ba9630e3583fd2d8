"""Checkpoints for long fits, on Orbax.

A fit is a fixed sequence of pieces of work, some nested in others. Each piece has a folder named after its
position, so a second attempt finds what the first one finished.
"""

import contextlib
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trustjax.errors import import_extra, require
from trustjax.files import PathLike, make_folder, write_text

_STAMP = "trustjax-fit.txt"


class Slot:
    """The latest checkpoint of one piece of work."""

    def __init__(self, orbax: Any, manager: Any) -> None:
        self._orbax, self._manager = orbax, manager

    def restore(self) -> list[np.ndarray] | None:
        """The arrays last saved, if any."""
        if (step := self._manager.latest_step()) is None:
            return None
        saved = self._manager.restore(step, args=self._orbax.args.StandardRestore())
        return [np.asarray(saved[str(at)]) for at in range(len(saved))]

    def save(self, step: int, arrays: Sequence[Any]) -> None:
        """Replaces the checkpoint, atomically."""
        tree = {str(at): np.asarray(array) for at, array in enumerate(arrays)}
        self._manager.save(step, args=self._orbax.args.StandardSave(tree))


class Checkpoints:
    """A folder that belongs to one fit, which `identity` describes in full."""

    def __init__(self, folder: PathLike, identity: str) -> None:
        self._orbax = import_extra("orbax.checkpoint", "checkpoint")
        self._folder = make_folder(folder, private=True).resolve()
        self._position = [0]
        stamp = self._folder / _STAMP
        if not stamp.exists():
            require(not self._slot_folders(), f"{folder} holds checkpoints of an unknown fit; name another folder")
            write_text(stamp, identity, private=True)
        require(
            stamp.read_text("utf-8") == identity,
            f"{folder} holds a checkpoint from other data or settings; delete it or name another folder",
        )

    @contextlib.contextmanager
    def next_slot(self) -> Iterator[Slot]:
        """The slot of the next piece of work."""
        self._position[-1] += 1
        folder = make_folder(self._folder / f"piece-{'-'.join(map(str, self._position))}", private=True)
        options = self._orbax.CheckpointManagerOptions(
            max_to_keep=1, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        self._position.append(0)
        with self._orbax.CheckpointManager(folder, options=options) as manager:
            yield Slot(self._orbax, manager)
        self._position.pop()

    def _slot_folders(self) -> list[Path]:
        return [path for path in self._folder.iterdir() if re.fullmatch(r"piece(-\d+)+", path.name)]

    def clear(self) -> None:
        """Removes what the fit wrote, and nothing else."""
        import jax.experimental.multihost_utils

        jax.experimental.multihost_utils.sync_global_devices("fit finished")
        if jax.process_index() == 0:
            # Each goes under a name that no work has, or a kill could leave half a checkpoint to be restored.
            for path in sorted(self._slot_folders()):
                shutil.rmtree(path.rename(self._folder / "piece-0"))
            (self._folder / _STAMP).unlink()
