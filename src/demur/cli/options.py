"""The groups of flags that several commands share, and their conversion to keywords.

The flags for learners' options are derived from `demur.learners.config`. A flag left out is None.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, make_dataclass
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from demur.commands.settings import Asking, flag
from demur.errors import InputError, whole_number
from demur.learners import flags
from demur.learners.config import CONFIGS, OPTIONS
from demur.learners.fields import Names
from demur.learners.flags import comma_separated, pairs, share

_GROUPS = {group: Group(group.value, sort_key=place) for place, group in enumerate(flags.Group)}
_READING = Group("Reading the file", sort_key=len(_GROUPS))
_WORKERS = Group("Workers", sort_key=len(_GROUPS) + 1)
_ASKING = Group("An automatic reviewer", sort_key=len(_GROUPS) + 2)
_FLAGS = {name: option.flag for name, option in OPTIONS.items() if option.flag}

File = Annotated[str, Parameter(allow_leading_hyphen=True)]
Na = Annotated[
    Literal["label", "blank"] | None,
    Parameter(help="What NA means among labels that are words. The state remembers it."),
]
Jobs = Annotated[
    int | None, Parameter(group=_WORKERS, help="Work in this many local processes. Default: 1.")
]
Scheduler = Annotated[
    str | None,
    Parameter(
        group=_WORKERS,
        help="Work on the Dask cluster whose scheduler has this address. It needs the extra dask, "
        "the same demur on every worker, and processors of one kind, which round alike.",
    ),
]


def _flags_for(names: Iterable[str]) -> Any:
    """A dataclass with a field for each of these options, from which Cyclopts makes flags."""
    fields = []
    for name in names:
        parameter = Parameter(
            name=flag(name),
            group=_GROUPS[_FLAGS[name].group],
            help=_help(name),
            allow_leading_hyphen=_takes_labels(name),  # A label may be -1.
        )
        fields.append((name, Annotated[_FLAGS[name].parser.type | None, parameter], None))
    return make_dataclass("OptionFlags", fields, kw_only=True)


def _help(name: str) -> str:
    """An option's help. Unless the default learner takes it, each text names its learners."""
    learners_by_text = defaultdict(list)
    for learner, config_class in CONFIGS.items():
        if (option := config_class.declared().get(name)) and option.flag:
            text = option.flag.help or option.help
            if learner == "default":
                return text
            learners_by_text[text].append(learner)
    return " ".join(f"{', '.join(names)}: {text}" for text, names in learners_by_text.items())


def _takes_labels(name: str) -> bool:
    return OPTIONS[name].names in (Names.LABEL, Names.LABEL_LIST, Names.LABEL_PAIRS)


def _parsed_options(values: dict[str, Any]) -> dict[str, Any]:
    """The learner's options among the flags that were given, converted from their text."""
    options = {}
    for name, value in values.items():
        if name in _FLAGS:
            # A flag that allows a leading hyphen takes the next flag if its own value is missing.
            items = value if isinstance(value, list) else [value]
            if _takes_labels(name) and any(item.startswith("--") for item in items):
                raise InputError(f"{flag(name)} lacks its value")
            options[name] = _FLAGS[name].parser.convert(flag(name), value)
    if "labels" in values:
        from demur.commands import label_lists

        if label_lists.names_a_file(values["labels"]):
            options["labels"] = label_lists.read_labels(values["labels"][0])
    return options


_AllOptions: Any = _flags_for(_FLAGS)
_ChangeableOptions: Any = _flags_for(name for name in _FLAGS if OPTIONS[name].changeable)


@dataclass(kw_only=True)
class _LearnerChoice:
    """A base class of its own, so that `--learner` comes first in its group."""

    learner: Annotated[
        str | None,
        Parameter(group=_GROUPS[flags.Group.LEARNER], help=f"One of {', '.join(CONFIGS)}."),
    ] = None


@Parameter(name="*")
@dataclass(kw_only=True)
class LearnerFlags(_AllOptions, _LearnerChoice):
    """The flags of `run` and `serve` that choose a learner and its options."""

    def settings(self) -> dict[str, Any]:
        """Keywords for `Settings`. The seed stands apart, since attacks use it with any learner."""
        options = _parsed_options(given(self))
        return {"learner": self.learner, "seed": options.pop("seed", None), "options": options}


@Parameter(name="*")
@dataclass(kw_only=True)
class ChangeFlags(_ChangeableOptions):
    """The flags of `set`."""

    add_column: list[str] | None = None
    """Learn from this column too. Repeatable."""
    drop_column: list[str] | None = None
    """Stop using and storing this column. Earlier rows keep their cells. Repeatable."""
    rename_label: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None
    """OLD=NEW renames a label, or merges it into NEW if that is one already, which cannot be
    undone. Later files may still say OLD. Repeatable."""
    keep: str | None = None
    """Keep the cells of this many latest rows (default: 1000000), or for a duration such as 90d."""

    def changes(self) -> dict[str, Any]:
        """Keywords for `Model.set`."""
        renamed = self.rename_label and pairs("--rename-label", "OLD=NEW", self.rename_label)
        others = {
            "add_columns": self.add_column,
            "drop_columns": self.drop_column,
            "rename_labels": renamed,
            "keep": self.keep,
        }
        return _parsed_options(given(self)) | _without_none(others)


@Parameter(name="*", group=_READING)
@dataclass(kw_only=True)
class ReadingFlags:
    """The flags that say how to read a file."""

    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    """Whether the first row names the columns. Without, they are column1, column2 and so on."""
    names: list[str] | None = None
    """Names for the columns, as in label,text."""
    format: str | None = None
    """csv, tsv, jsonl, parquet, arrow, xlsx, arff or libsvm, if name and content do not tell."""
    encoding: str | None = None
    """Needed unless the file is UTF-8 or starts with a byte-order mark, as in cp1252."""
    delimiter: str | None = None
    """Needed for any but a comma, semicolon, tab or bar."""
    decimal: str | None = None
    """The decimal mark, . or , where the numbers leave it in doubt."""
    sheet: str | None = None
    """A spreadsheet's sheet, by name or number. Default: the first that has the label column."""

    def __post_init__(self) -> None:
        self.names = self.names and comma_separated(self.names)


@Parameter(name="*", group=_ASKING)
@dataclass(kw_only=True)
class AskFlags:
    """The flags of `run` and `serve` that have a language model review rows."""

    ask: str | None = None
    """Send abstentions and audits to the OpenAI-compatible chat endpoint with this base URL, and
    learn its labels. Any key is read from DEMUR_ASK_KEY. Needs the extra ask."""
    ask_model: str | None = None
    """The name of the endpoint's model, which is also the reviewer's name in the record."""
    ask_concurrency: int | None = None
    """The most requests at a time. Default: 8."""
    ask_timeout: float | None = None
    """The seconds to wait for a reply before trying again. Default: 60."""
    ask_check: str | None = None
    """The share of its labels that people check on the review page. Default: 0."""

    def asking(self) -> Asking | None:
        """The checked values, or None if none of the flags was given."""
        if not (values := _without_none(asdict(self))):
            return None
        if not (self.ask and self.ask_model):
            raise InputError("an automatic reviewer needs both --ask URL and --ask-model NAME")
        concurrency = whole_number("--ask-concurrency", values.get("ask_concurrency", 8), 1, 256)
        timeout, check = values.get("ask_timeout", 60), share("--ask-check", self.ask_check or "0")
        if not 0 < timeout <= 3600:
            raise InputError(f"--ask-timeout takes up to 3600 seconds, not {timeout:g}")
        if not 0 <= check <= 1:
            raise InputError(f"--ask-check takes a share from 0 to 1, not {self.ask_check}")
        return Asking(self.ask, self.ask_model, concurrency, timeout, check)


def given(group: LearnerFlags | ChangeFlags | ReadingFlags | None) -> dict[str, Any]:
    """The value of each flag in the group that was given."""
    return {} if group is None else _without_none(asdict(group))


def _without_none(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
