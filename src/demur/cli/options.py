"""Groups of flags, and the keywords that they stand for. A flag left out is None."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from demur.commands.settings import flag
from demur.errors import InputError

_TARGETS = Parameter(group=Group("Targets and feedback", sort_key=1))
_LEARNER = Parameter(group=Group("Learner", sort_key=2))
_LABEL = Parameter(allow_leading_hyphen=True)  # A label may be -1.
_CLOCK = Parameter(group=Group("Time and late labels", sort_key=1.5))
_WORKERS = Group("Workers", sort_key=4)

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
    Parameter(group=_WORKERS, help="Work on the Dask cluster whose scheduler has this address."),
]


@Parameter(name="*")
@dataclass(kw_only=True)
class Targets:
    max_error: Annotated[list[str] | None, _TARGETS, _LABEL] = None
    """RATE limits the error among answers (default: 0.05), and LABEL=RATE among answers of that
    label. Repeatable."""
    max_miss: Annotated[list[str] | None, _TARGETS, _LABEL] = None
    """RATE limits the share of each label's rows answered as something else (default: 0.25, with up
    to ten labels), LABEL=RATE that of one label, and none lifts it. Repeatable."""
    review_budget: Annotated[str | None, _TARGETS] = None
    """A hard cap on reviews and audits, as in 150/day or 2%, in place of the default targets."""
    cost: Annotated[list[str] | None, _TARGETS, _LABEL] = None
    """LABEL=C is the cost of answering a row of that label as something else. Default: 1."""
    label_noise: Annotated[str | None, _TARGETS] = None
    """The share of labels that are wrong, to aim the target at the true ones."""
    feedback: Annotated[Literal["all", "reviewed", "answered"] | None, _TARGETS] = None
    """Which rows' labels the model gets: all (default), abstentions and audits, or answers."""
    audit: Annotated[str | None, _TARGETS] = None
    """The share of answers that are checked under `reviewed`. Default: 0.05."""
    labels: Annotated[list[str] | None, _TARGETS, _LABEL] = None
    """The labels' names, as in ham,spam, for a model that must answer before it sees them."""
    max_pending: Annotated[int | None, _TARGETS] = None
    """The most rows that may await a label. Default: 1,000,000."""
    review_delay: Annotated[str | None, _CLOCK] = None
    """In a backtest, reviewed rows get their label after this duration or count of rows."""
    time_format: Annotated[str | None, _CLOCK] = None
    """dmy, mdy, seconds, spreadsheet or a pattern such as %Y%m%d, where times leave it in doubt."""

    def options(self) -> dict[str, Any]:
        """Keywords for the learner."""
        options = given(self)
        for name in options.keys() & {"audit", "label_noise", "epsilon"}:
            options[name] = share(flag(name), options[name])
        for name in ("max_error", "max_miss", "cost", "labels"):
            if any(item.startswith("--") for item in getattr(self, name) or ()):
                raise InputError(f"{flag(name)} lacks its value")
        if self.max_error:
            options["max_error"] = _rates("--max-error", self.max_error)
        if self.max_miss:
            lifted = _is_none(*self.max_miss)
            options["max_miss"] = None if lifted else _rates("--max-miss", self.max_miss)
        if self.review_budget and _is_none(self.review_budget):
            options["review_budget"] = None
        if self.cost:
            options["cost"] = None if _is_none(*self.cost) else _costs(self.cost)
        return options


@Parameter(name="*")
@dataclass(kw_only=True)
class Learning(Targets):
    time: Annotated[str | None, _CLOCK] = None
    """The column of the rows' times, which gives durations such as 7d their meaning."""
    assume: Annotated[str | None, _CLOCK, _LABEL] = None
    """The label of a row that still has none once --after has passed: silence means good."""
    after: Annotated[str | None, _CLOCK] = None
    """That duration, such as 30d."""
    weight: Annotated[str | None, _TARGETS] = None
    """The column that scales the cost of a mistake on each row, such as its amount."""

    learner: Annotated[str | None, _LEARNER] = None
    """default, score, vote, abstain-boost, drift, drift-epochs or drift-erm."""
    score: Annotated[str | None, _LEARNER] = None
    """Abstain around your own model: the column of its scores, on any scale."""
    scores: Annotated[str | None, _LEARNER] = None
    """The same with one column a label, as in 'p_*', where the star stands for the label."""
    positive: Annotated[str | None, _LEARNER, _LABEL] = None
    """The label that high scores stand for, or that an interval or box holds (default: 1)."""
    role: Annotated[list[str] | None, _LEARNER] = None
    """COLUMN=ROLE overrides how a column is read: number, category, text, time, id or ignore."""
    embed: Annotated[list[str] | None, _LEARNER] = None
    """Also give the model this column's sentence embeddings. Needs the extra embed. Repeatable."""
    embed_model: Annotated[str | None, _LEARNER] = None
    """A Hugging Face name or a folder with an ONNX model. Default: Xenova/all-MiniLM-L6-v2."""
    no_guard: Annotated[bool, _LEARNER] = False
    """Turn off the guard against injected rows."""
    no_trees: Annotated[bool, _LEARNER] = False
    """Leave out the boosted trees: several times faster, and less accurate on most tables."""
    hypotheses: Annotated[str | None, _LEARNER, Parameter(name="--class")] = None
    """vote: halfspaces (default) or boxes. abstain-boost: thresholds (default), intervals, boxes or
    halfspaces. drift-erm: thresholds (default) or halfplanes."""
    epsilon: Annotated[str | None, _LEARNER] = None
    """vote: the highest risk at which it answers, up to 0.5. Default: 0.1."""
    update: Annotated[str | None, _LEARNER] = None
    """abstain-boost: always (default), or restricted for experts who learn only from mistakes."""
    window: Annotated[int | None, _LEARNER] = None
    """abstain-boost: the window that trades mistakes against abstentions. drift-erm: the rows
    that are fitted."""
    horizon: Annotated[int | None, _LEARNER] = None
    """abstain-boost: the number of rows to come, if known."""
    drift_rate: Annotated[float | None, _LEARNER] = None
    """drift-epochs, drift-erm: how far the stream's law moves from row to row."""
    margin: Annotated[float | None, _LEARNER] = None
    """drift-epochs: the least distance from a scaled row to the boundary."""
    noise: Annotated[float | None, _LEARNER] = None
    """drift-epochs, drift-erm: the highest probability that a label is wrong."""
    preset: Annotated[str | None, _LEARNER] = None
    """drift-epochs: practical (default), theorem or realizable."""
    iterates: Annotated[int | None, _LEARNER] = None
    """drift-epochs: how many iterates an epoch chooses among."""
    unit_rows: Annotated[bool | None, _LEARNER] = None
    """drift, drift-epochs, drift-erm: take rows of norm at most 1 as they are."""

    def options(self) -> dict[str, Any]:
        options = super().options()
        options.pop("learner", None)
        if options.pop("no_guard"):
            options["guard"] = False
        if options.pop("no_trees"):
            options["trees"] = False
        if roles := options.pop("role", None):
            options["roles"] = pairs("--role", "COLUMN=ROLE, as in zip=category", roles, last=True)
        return options


@Parameter(name="*")
@dataclass(kw_only=True)
class Changes(Targets):
    add_column: list[str] | None = None
    """Learn from this column too. Repeatable."""
    drop_column: list[str] | None = None
    """Stop using and storing this column. Repeatable."""
    rename_label: Annotated[list[str] | None, _LABEL] = None
    """OLD=NEW renames a label, or merges it into NEW if that is one already. Repeatable."""
    keep: str | None = None
    """Keep the cells of this many latest rows (default: 1000000), or for a duration such as 90d."""

    def options(self) -> dict[str, Any]:
        options = super().options()
        for name in options.keys() & {"add_column", "drop_column"}:
            options[f"{name}s"] = options.pop(name)
        if names := options.pop("rename_label", None):
            options["rename_labels"] = pairs("--rename-label", "OLD=NEW", names)
        return options


@Parameter(name="*", group=Group("Reading the file", sort_key=3))
@dataclass(kw_only=True)
class Reading:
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
    """A spreadsheet's sheet, by name or number."""


def given(flags: Targets | Reading | None) -> dict[str, Any]:
    values = {} if flags is None else asdict(flags)
    for listed in ("labels", "names"):
        if values.get(listed):
            values[listed] = [name.strip() for name in ",".join(values[listed]).split(",")]
    return {name: value for name, value in values.items() if value is not None}


def pairs(flag: str, form: str, items: list[str], last: bool = False) -> dict[str, str]:
    """From NAME=VALUE, cut at the first = or else the `last`."""
    found: dict[str, str] = {}
    for item in items:
        name, equals, value = item.rpartition("=") if last else item.partition("=")
        if not equals:
            raise InputError(f"{flag} takes {form}")
        if found.setdefault(name, value) != value:
            raise InputError(f"{flag} is given twice for {name!r}")
    return found


def _pairs(flag: str, items: list[str]) -> dict[str | None, str]:
    """From NAME=VALUE, or from a bare VALUE, whose name is None."""
    pairs: dict[str | None, str] = {}
    for item in items:
        name, equals, value = item.rpartition("=")
        if pairs.setdefault(name if equals else None, value) != value:
            raise InputError(f"{flag} is given twice{f' for {name!r}' if equals else ''}")
    return pairs


def _is_none(*items: str) -> bool:
    return {item.strip().lower() for item in items} == {"none"}


def _rates(flag: str, items: list[str]) -> float | dict[str | None, float]:
    rates = {name: share(flag, text) for name, text in _pairs(flag, items).items()}
    return rates[None] if rates.keys() == {None} else rates


def _costs(items: list[str]) -> dict[str, float]:
    form = "LABEL=NUMBER, as in fraud=20"
    costs = pairs("--cost", form, items, last=True)
    try:
        return {label: float(text) for label, text in costs.items()}
    except ValueError:
        raise InputError(f"--cost takes {form}, not {' '.join(items)!r}") from None


def share(flag: str, text: str) -> float:
    try:
        # Dividing a float would make 1.1% differ from 0.011, and so contradict a saved state.
        return float(text[:-1].strip() + "e-2" if text.endswith("%") else text)
    except ValueError:
        raise InputError(f"{flag} takes a rate such as 0.05 or 5%, not {text!r}") from None
