"""Each command's flags. They live in a registry of their own, and this module imports nothing heavy."""

from collections.abc import Callable

from absl import flags
from absl.flags import FlagValues

from trustjax.models.registry import DEFAULT_MODEL, MODELS


def _text(values: FlagValues, **helps: str) -> None:
    for name, help in helps.items():
        flags.DEFINE_string(name, None, help, flag_values=values)


def _lists(values: FlagValues, **helps: str) -> None:
    for name, help in helps.items():
        flags.DEFINE_list(name, None, help, flag_values=values)


def _reading(values: FlagValues) -> None:
    _lists(
        values,
        ratings_columns="The user, item, rating and optional time columns, as names or numbers from 1.",
        trust_columns="The truster, trustee and optional weight and time columns, as names or numbers from 1.",
        scale="The lowest and highest possible rating, such as 1,5. By default, as seen.",
        unrated="Rating values that mean 'met but not rated', such as 0.",
    )
    _text(values, time_format="The form of ambiguous times, such as %d/%m/%Y.")
    flags.DEFINE_bool("undirected", False, "Each link also holds in reverse.", flag_values=values)
    flags.DEFINE_string("encoding", "utf-8", "The encoding of text files.", flag_values=values)


def data(values: FlagValues) -> None:
    """The flags that name data and a seed."""
    _text(
        values,
        ratings="A file of user, item and rating.",
        trust="A file of truster, trustee and optional weight.",
        dataset="In place of files: filmtrust, epinions, ciao or synthetic (the default).",
    )
    _reading(values)
    flags.DEFINE_integer("seed", 0, "Seeds every random choice.", lower_bound=0, upper_bound=2**31, flag_values=values)
    flags.DEFINE_enum(
        "device", None, ["cpu", "gpu", "tpu"], "Where to train. By default, the best there is.", flag_values=values
    )


def _fitting(values: FlagValues) -> None:
    data(values)
    flags.DEFINE_integer(
        "devices", 1, "How many devices of each process share the data.", lower_bound=1, flag_values=values
    )
    flags.DEFINE_bool("quiet", False, "Show no progress.", flag_values=values)


def _table(values: FlagValues) -> None:
    _text(values, output="A file for the result, in place of standard output.")
    formats = ["csv", "jsonl", "parquet", "copy"]
    flags.DEFINE_enum(
        "format", None, formats, "By default, from --output. copy is CSV with ids untouched.", flag_values=values
    )


def _serving(values: FlagValues) -> None:
    _text(
        values,
        model_file="A model that `trustjax train` saved.",
        ratings="New ratings to take in without retraining (trustblend only).",
        trust="New links to take in without retraining (trustblend only).",
    )
    _lists(values, pairs_columns="The user and item columns of a file of pairs.")
    _reading(values)
    _table(values)


def _train(values: FlagValues) -> None:
    _fitting(values)
    _text(
        values,
        model=f"One of {', '.join(MODELS)}. By default, {DEFAULT_MODEL}. Add --help to see its hyperparameters.",
        hparams_from="A saved model whose hyperparameters to reuse, with no search.",
        output="Where to save the model.",
        checkpoint_dir="A folder from which the same command goes on after a kill.",
        coordinator="HOST:PORT of process 0, to train on several hosts.",
    )
    flags.DEFINE_multi_string("hparams", [], "Such as rank=10,hops=2 or preset=paper_epinions.", flag_values=values)
    flags.DEFINE_multi_string(
        "search", [], "A grid to try on validation ratings, such as rank=5/10,penalty=0.3/1.", flag_values=values
    )
    flags.DEFINE_integer("processes", 1, "How many processes train together.", lower_bound=1, flag_values=values)
    flags.DEFINE_integer(
        "process_id", 0, "Which of them this is. Process 0 writes the output.", lower_bound=0, flag_values=values
    )


def _predict(values: FlagValues) -> None:
    _serving(values)
    _text(values, pairs="A file of user and item. Later columns are ignored.")


def _recommend(values: FlagValues) -> None:
    _serving(values)
    _text(
        values,
        users="A file with one user a line. With neither this nor --user, all users.",
        items="A file with one candidate item a line. By default, all items.",
        exclude="A file of (user, item) pairs never to recommend.",
    )
    flags.DEFINE_multi_string("user", [], "A user's id.", flag_values=values)
    flags.DEFINE_integer("top", 10, "The most items in a list.", lower_bound=1, flag_values=values)
    flags.DEFINE_bool("explain", False, "Name the trustees and own items behind each score.", flag_values=values)


def _evaluate(values: FlagValues) -> None:
    _fitting(values)
    _table(values)
    _text(
        values, test="A file of test ratings, in place of folds.", report="A folder for an HTML report and its tables."
    )
    _lists(values, outside="Other programs' predictions for the same folds, as LABEL=FILE.")
    flags.DEFINE_list("models", DEFAULT_MODEL, f"Any of {', '.join(MODELS)}. bias is always added.", flag_values=values)
    flags.DEFINE_multi_string(
        "hparams", [], "Such as sotpsvd.rank=5, or rank=5 for all that have it.", flag_values=values
    )
    flags.DEFINE_integer("folds", 5, "The number of random folds.", lower_bound=2, flag_values=values)
    flags.DEFINE_enum("split", "folds", ["folds", "time"], "time tests on the newest fifth.", flag_values=values)
    flags.DEFINE_integer("seeds", 1, "How many seeds to repeat each fit with.", lower_bound=1, flag_values=values)
    flags.DEFINE_integer("top", 10, "The length of the scored lists; 0 scores none.", lower_bound=0, flag_values=values)
    flags.DEFINE_integer("list_users", 10_000, "The most lists to score in a fold.", lower_bound=1, flag_values=values)
    flags.DEFINE_string("baseline", "bias", "The model that intervals compare against.", flag_values=values)
    flags.DEFINE_bool(
        "trust_check", False, "Compare the real graph with a rewired one and with none.", flag_values=values
    )


COMMANDS: dict[str, tuple[str, Callable[[FlagValues], None]]] = {
    "train": ("Fit a model, print a summary and save it.", _train),
    "predict": ("Predict ratings for pairs of user and item.", _predict),
    "recommend": ("List the best unrated items for users.", _recommend),
    "evaluate": ("Score models on held-out ratings.", _evaluate),
}
