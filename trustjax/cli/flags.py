"""Each command's flags. They live in a registry of their own, and this module imports nothing heavy."""

from collections.abc import Callable
from typing import NamedTuple

from absl import flags
from absl.flags import FlagValues

from trustjax.registry import DEFAULT_MODEL, MODELS


def _text(values: FlagValues, **helps: str) -> None:
    for name, help in helps.items():
        flags.DEFINE_string(name, None, help, flag_values=values)


def _lists(values: FlagValues, **helps: str) -> None:
    for name, help in helps.items():
        flags.DEFINE_list(name, None, help, flag_values=values)


def _switches(values: FlagValues, **helps: str) -> None:
    for name, help in helps.items():
        flags.DEFINE_bool(name, False, help, flag_values=values)


def _repeated(values: FlagValues, **helps: str) -> None:
    for name, help in helps.items():
        flags.DEFINE_multi_string(name, [], f"{help} It may be repeated.", flag_values=values)


def _count(values: FlagValues, name: str, default: int, help: str) -> None:
    flags.DEFINE_integer(name, default, help, lower_bound=1, flag_values=values)


def _choice(values: FlagValues, name: str, choices: str, help: str, default: str | None = None) -> None:
    flags.DEFINE_enum(name, default, choices.split(), help, flag_values=values)


def _files(values: FlagValues, prefix: str = "A file of") -> None:
    _text(
        values,
        ratings=f"{prefix} ratings: user, item, rating and optional time.",
        interactions=f"{prefix} clicks, plays or purchases: user, item, and optional count and time.",
        trust=f"{prefix} links: truster, trustee, and optional weight and time.",
        distrust=f"{prefix} blocks, or other links that count as negative.",
        item_attributes=f"{prefix} items: an id, and any categories, numbers, dates, text or vectors.",
        user_attributes=f"{prefix} users, likewise.",
    )
    _lists(
        values,
        ratings_columns="The user, item, rating and optional time columns, as names or numbers from 1.",
        interactions_columns="The user, item, and optional count and time columns. Leave one empty to skip it.",
        trust_columns="The truster, trustee and optional weight and time columns, as names or numbers from 1.",
        scale="The lowest and highest possible rating, such as 1,5. By default, as seen.",
        unrated="Rating values that mean 'met but not rated', such as 0.",
    )
    _text(
        values,
        event_column="The column of --interactions that holds the kind of event, if its name does not say so.",
        event_kinds="What its values mean, such as buy=goal,view=interest,skip=dislike,*=ignore.",
        attribute_kinds="How to read columns of attributes, such as blurb=text,zip=category,url=ignore.",
        time_format="The form of ambiguous times, such as %d/%m/%Y.",
        skip_rows="How many lines to skip at the top of a file, such as 2, or trust=2 for one file of several.",
        sheet="The sheet of a workbook to read, such as Orders, or ratings=Stars,trust=Friends.",
    )
    _switches(
        values,
        undirected="Each link also holds in reverse.",
        skip_bad_rows="Leave out and count faulty rows, such as those of guests without an id.",
    )
    flags.DEFINE_string("encoding", "utf-8", "The encoding of text files.", flag_values=values)


def _device(values: FlagValues, help: str) -> None:
    _choice(values, "device", "cpu gpu tpu", f"{help} By default, the best there is.")


def _files_or_dataset(values: FlagValues) -> None:
    _files(values)
    _text(
        values, dataset="In place of files: filmtrust, epinions, ciao, synthetic_interactions or synthetic (default)."
    )


def data(values: FlagValues) -> None:
    """The flags that name data and a seed."""
    _files_or_dataset(values)
    flags.DEFINE_integer("seed", 0, "Seeds every random choice.", lower_bound=0, upper_bound=2**31, flag_values=values)
    _device(values, "Where to train.")


def _fitting(values: FlagValues) -> None:
    data(values)
    _choice(values, "task", "ratings lists both", "What is learned and tuned. By default, as model and data allow.")
    _text(
        values,
        validation="A file of pairs to tune and stop on, in place of a drawn part. Never trained on.",
        anchors="A file of users known to be real, one a line. It turns the defence against fake accounts on.",
    )
    _choice(values, "held_out", "ratings interactions", "What --validation or --test holds, if the data has both.")
    _count(values, "devices", 1, "How many devices of each process share the data.")
    _switches(
        values,
        ignore_time="Learn as if nothing had a time.",
        repeats="Lists may hold items that the user already has.",
        public_activity="Who has what is no secret, so items with few users may connect people.",
        quiet="Show no progress.",
    )


def _table(values: FlagValues) -> None:
    _text(values, output="A file for the result, in place of standard output.")
    _choice(values, "format", "csv jsonl parquet copy", "By default, from --output. copy is CSV with ids untouched.")


def _saved_model(values: FlagValues) -> None:
    _text(values, model_file="A model that `trustjax train` saved.")
    _files(values, "Taken in without retraining, a file of new")


def _serving(values: FlagValues) -> None:
    _saved_model(values)
    _table(values)


def _asking(values: FlagValues, kind: str) -> None:
    _serving(values)
    flags.DEFINE_multi_string(kind, [], "An id. Repeat the flag for several.", flag_values=values)
    _text(values, **{f"{kind}s": f"A file with one {kind} a line. With neither this nor --{kind}, all {kind}s."})
    _count(values, "top", 10, "The most entries in a list.")


def _pairs(values: FlagValues, **helps: str) -> None:
    _text(values, **helps)
    _lists(values, pairs_columns="The user and item columns of a file of pairs.")


def _train(values: FlagValues) -> None:
    _fitting(values)
    _text(
        values,
        model=f"One of {', '.join(MODELS)}, or your own as module:Class. By default, {DEFAULT_MODEL}. "
        "Add --help to see its hyperparameters.",
        hparams_from="A saved model whose hyperparameters to reuse, with no search.",
        output="Where to save the model.",
        checkpoint_dir="A folder from which the same command goes on after a kill.",
        coordinator="HOST:PORT of process 0, to train on several hosts.",
    )
    flags.DEFINE_multi_string("hparams", [], "Such as rank=10,hops=2 or preset=paper_epinions.", flag_values=values)
    flags.DEFINE_multi_string(
        "search", [], "A grid to try on validation data, such as rank=5/10,penalty=0.3/1.", flag_values=values
    )
    _count(values, "processes", 1, "How many processes train together.")
    flags.DEFINE_integer(
        "process_id", 0, "Which of them this is. Process 0 writes the output.", lower_bound=0, flag_values=values
    )


def _predict(values: FlagValues) -> None:
    _serving(values)
    _pairs(values, pairs="A file of user and item. Later columns are ignored.")


def _only(values: FlagValues) -> None:
    _repeated(values, only="Only items with this attribute, such as city=Phoenix or 'price<20'.")


def _at_most(values: FlagValues) -> None:
    _repeated(values, at_most="A cap on a list's entries that share a value, such as author=2.")


def _recommend(values: FlagValues) -> None:
    _asking(values, "user")
    _text(values, items="A file with one candidate item a line. By default, all items.")
    _pairs(values, exclude="A file of (user, item) pairs never to recommend.")
    _only(values)
    _choice(values, "shelf", "trustees new again", "Only what trustees liked, new items, or the user's own.")
    _repeated(values, interests="An attribute value that is to be present in the list, such as genre=jazz.")
    flags.DEFINE_float(
        "diversity", 0, "From 0 to 1, how much an item loses by being like one above it.", flag_values=values
    )
    _at_most(values)
    _switches(values, explain="Name the trustees and own items behind each score.")
    _device(values, "Where a factor model scores many users.")


def _similar(values: FlagValues) -> None:
    _asking(values, "item")
    _only(values)
    _device(values, "Where a factor model compares many items.")


def _embeddings(values: FlagValues) -> None:
    _serving(values)
    _choice(values, "of", "users items", "Whose vectors to write.", default="users")


def _update(values: FlagValues) -> None:
    _saved_model(values)
    _text(
        values,
        forget="A file with one user a line, whose ids, events, links and vectors leave the model.",
        forget_items="A file with one item a line, which leave the model with their events.",
        output="Where to save the model. It may be the --model_file.",
    )


def _evaluate(values: FlagValues) -> None:
    _fitting(values)
    _table(values)
    flags.DEFINE_list(
        "models",
        DEFAULT_MODEL,
        f"Any of {', '.join(MODELS)}, or module:Class. A baseline is added.",
        flag_values=values,
    )
    flags.DEFINE_multi_string(
        "hparams", [], "Such as sotpsvd.rank=5, or rank=5 for all that have it.", flag_values=values
    )
    _choice(
        values,
        "split",
        "folds time last items users",
        "What is held out: random pairs, the newest events, each user's last event, whole items or whole users.",
        default="folds",
    )
    _count(values, "folds", 5, "The number of folds. With another --split, 1 unless given.")
    _text(
        values,
        test="A file of test ratings or interactions, in place of folds.",
        baseline="Prints intervals against this model.",
        report="A folder for an HTML report and its tables.",
    )
    _lists(
        values,
        model_files="Saved models to score on --test, as LABEL=FILE. They need no training data.",
        outside="Other programs' predictions or lists for the same folds, as LABEL=FILE.",
    )
    _count(values, "seeds", 1, "How many seeds to repeat each fit with.")
    flags.DEFINE_list("top", "10", "The lengths of the scored lists, such as 10,20; 0 scores none.", flag_values=values)
    _count(values, "list_users", 10_000, "The most lists to score in a fold.")
    _choice(values, "by", "activity links", "Group the users by their number of items or of links.")
    flags.DEFINE_list("diversity", "0", "As for recommend. Several values give a curve.", flag_values=values)
    _at_most(values)
    _switches(
        values,
        trust_check="Compare the real graph with a rewired one and with none.",
        fail_if_worse="Exit with status 3 if a model is clearly behind --baseline.",
    )


def _audit(values: FlagValues) -> None:
    _files_or_dataset(values)
    _text(values, anchors="A file of users known to be real, one a line. By default, the most trusted are taken to be.")
    _table(values)


class Command(NamedTuple):
    """What a command does, its flags, and the module of this package that has a function of its name."""

    summary: str
    define: Callable[[FlagValues], None]
    module: str


COMMANDS = {
    "train": Command("Fit a model, print a summary and save it.", _train, "training"),
    "evaluate": Command("Score models on held-out ratings or interactions.", _evaluate, "evaluating"),
    "predict": Command("Predict ratings for pairs of user and item.", _predict, "serving"),
    "recommend": Command("List the best new items for users.", _recommend, "serving"),
    "similar": Command("List the items most like others.", _similar, "serving"),
    "follow": Command("List people whom users are likely to trust.", lambda values: _asking(values, "user"), "serving"),
    "embeddings": Command("Write the users' or the items' vectors.", _embeddings, "serving"),
    "update": Command("Save a model with new activity, or without some users or items.", _update, "serving"),
    "audit": Command("List accounts that nobody vouches for and that act together.", _audit, "auditing"),
}
