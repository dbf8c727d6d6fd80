"""Every learner's options, each declared once.

A field here becomes a parameter of the public class, its entry in `help()`, a flag of `demur run`
and `demur serve`, and, if it is changeable, a setting of `set`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Annotated, Any, Literal

from demur.errors import InputError
from demur.learners import checks, flags
from demur.learners.checks import optional
from demur.learners.fields import Config, Names, Option
from demur.learners.flags import Flag, Group, Parser, or_none

DEFAULT_ERROR = 0.05
DEFAULT_AUDIT = 0.05
MAX_SEED = 2**63 - 1

Rates = Mapping[Any, float] | Iterable[Sequence[Any]]
"""A number for each of some labels, as a mapping or as pairs."""

# Options that several kinds of learner share.

Seed = Annotated[
    int | None,
    Option(
        "Fixes every random choice. Without it the seed is 0, except that a state file draws its "
        "audits from a secret seed. Anyone who knows the seed can predict the audits.",
        Flag(Group.LEARNER, flags.INTEGER),
        optional(checks.whole(0, MAX_SEED)),
    ),
]
LabelNames = Annotated[
    Iterable[Any] | None,
    Option(
        "The labels' names, for a model that must answer before it has seen them all, as under "
        'feedback "answered".',
        Flag(
            Group.TARGETS,
            flags.NAMES,
            "The labels' names, as in ham,spam, for a model that must answer before it sees them.",
        ),
        optional(checks.label_list),
        changeable=True,
        names=Names.LABEL_LIST,
    ),
]
MaxPending = Annotated[
    int | None,
    Option(
        "The most rows that may await a label, beyond which the oldest expire. By default there "
        "is no limit.",
        Flag(Group.TARGETS, flags.LIMIT, "The most rows that may await a label. Default: none."),
        optional(checks.whole(1, 2**52)),
        changeable=True,
    ),
]
UnitRows = Annotated[
    bool,
    Option(
        "Take rows as they are, with no scaling or intercept, and refuse any of norm over 1.",
        Flag(Group.LEARNER, flags.SWITCH),
        checks.boolean,
    ),
]
DriftRate = Annotated[
    float,
    Option(
        "The most that the stream's distribution moves from row to row, in total variation.",
        Flag(Group.LEARNER, flags.NUMBER),
        checks.as_float,
    ),
]


@dataclass(eq=False, repr=False)
class _MaxError(Config):
    """The one option of `SelectiveConfig` that may also be given by position."""

    max_error: Annotated[
        float | Rates | None,
        Option(
            "The share of answers that may be wrong: under 0.5, and by default 0.05. A mapping "
            "from labels to rates also limits the error among the answers of each, and its key "
            "None sets the overall target.",
            Flag(
                Group.TARGETS,
                flags.RATES,
                "RATE limits the error among answers (default: 0.05), and LABEL=RATE among "
                "answers of that label. A rate is under 0.5, and may be written as 5%. Repeatable.",
            ),
            optional(checks.rates),
            changeable=True,
            names=Names.LABEL_PAIRS,
        ),
    ] = None


@dataclass(eq=False, repr=False, kw_only=True)
class SelectiveConfig(_MaxError):
    """The options of every learner that abstains to hold targets."""

    max_miss: Annotated[
        float | Rates | Literal["auto"] | None,
        Option(
            "The share of each label's rows that may be answered as something else: one rate, a "
            "mapping from labels to rates (its key None stands for all others), or None for no "
            'limit. "auto" is 0.25, except under a budget, `label_noise` or feedback "answered", '
            "or if more than ten labels recur before the first answer. Once in force, it never "
            "lapses by itself.",
            Flag(
                Group.TARGETS,
                or_none(flags.RATES),
                "RATE limits the share of each label's rows answered as something else (default: "
                "0.25, with up to ten labels), LABEL=RATE that of one label, and none lifts it. "
                "Repeatable.",
            ),
            optional(checks.rates_or_auto),
            changeable=True,
            names=Names.LABEL_PAIRS,
        ),
    ] = "auto"
    review_budget: Annotated[
        str | None,
        Option(
            "A hard cap on reviews and audits, such as 150/day (or hour, or week) or 2%, spent on "
            "the rows of the highest priority. It replaces the default targets, and overrules any "
            "that are given. A period's unused reviews are lost, and under a share at most 60 "
            "carry over. Days begin at midnight, and weeks on Monday.",
            Flag(Group.TARGETS, or_none(flags.TEXT)),
            optional(checks.review_budget),
            changeable=True,
        ),
    ] = None
    cost: Annotated[
        Rates | None,
        Option(
            "For each label named, the cost of answering one of its rows as something else. "
            "Others cost 1. The guess is then the label of the least expected loss.",
            Flag(
                Group.TARGETS,
                or_none(flags.COSTS),
                "LABEL=C is the cost of answering a row of that label as something else. "
                "Default: 1.",
            ),
            optional(checks.costs),
            changeable=True,
            names=Names.LABEL_PAIRS,
        ),
    ] = None
    weight: Annotated[
        str | None,
        Option(
            "The column that scales the cost of a mistake on each row, such as its amount. A "
            "negative amount weighs its size, and a blank one the mean of the first 1,000.",
            Flag(Group.TARGETS),
            names=Names.COLUMN,
        ),
    ] = None
    time: Annotated[
        str | None,
        Option(
            "The column of the rows' times, which gives durations such as 7d their meaning. Their "
            "units are s, m, h, d and w.",
            Flag(Group.CLOCK),
            names=Names.COLUMN,
        ),
    ] = None
    time_format: Annotated[
        str | None,
        Option(
            "dmy, mdy, seconds, spreadsheet or a pattern such as %Y%m%d, where times leave it in "
            "doubt.",
            Flag(Group.CLOCK),
            changeable=True,
        ),
    ] = None
    timezone: Annotated[
        str | None,
        Option(
            "The time zone in which hours, weekdays and a budget's days are counted, such as "
            "Europe/Paris or +05:30. By default it is the offset of the first times, or else UTC. "
            "An offset knows nothing of daylight saving.",
            Flag(Group.CLOCK),
            changeable=True,
        ),
    ] = None
    assume: Annotated[
        Any,
        Option(
            "The label of a row that still has none once `after` has passed.",
            Flag(
                Group.CLOCK,
                help="The label of a row that still has none once --after has passed: silence "
                "means good.",
            ),
            names=Names.LABEL,
        ),
    ] = None
    after: Annotated[str | None, Option("That duration, such as 30d.", Flag(Group.CLOCK))] = None
    blocking: Annotated[
        Any,
        Option(
            "The labels, such as a decline, on which acting stops the outcome from being seen. "
            'Silence never labels such rows, and a random share of them is audited. "auto" is '
            "every label but the assumed one, under `assume`. None is for answers that change "
            "nothing.",
            Flag(
                Group.CLOCK,
                or_none(flags.NAMES),
                "Labels, such as a decline, on which acting stops the outcome from being seen, or "
                "none. Default: under --assume, every other label.",
            ),
            optional(checks.labels_or_auto),
            changeable=True,
            names=Names.LABEL_LIST,
        ),
    ] = "auto"
    review_delay: Annotated[
        int | str | None,
        Option(
            "In a backtest, reviewed rows get their label after this duration or count of rows.",
            Flag(Group.CLOCK),
            changeable=True,
        ),
    ] = None
    label_noise: Annotated[
        float,
        Option(
            "The rate at which labels are wrong at random. The targets then aim at the true "
            "labels. Declaring more noise than there is loosens them. It cannot go with a limit on "
            "misses.",
            Flag(Group.TARGETS, flags.RATE),
            checks.label_noise,
            changeable=True,
        ),
    ] = 0.0
    feedback: Annotated[
        str,
        Option(
            "Which rows get labels: all (the default), reviewed (abstentions and audits) or "
            "answered.",
            Flag(Group.TARGETS, Parser(Literal["all", "reviewed", "answered"])),
            checks.one_of("all", "reviewed", "answered"),
            changeable=True,
        ),
    ] = "all"
    audit: Annotated[
        float | None,
        Option(
            "The share of answers that a person checks: of all under feedback `reviewed`, and of "
            "the blocking ones. Default: 0.05, or what a budget has room for.",
            Flag(Group.TARGETS, flags.RATE),
            optional(checks.audit_rate),
            changeable=True,
        ),
    ] = None
    labels: Annotated[
        Iterable[Any] | Mapping[Any, str | None] | None,
        Option(
            "The labels, or a mapping from each to its description. Any other label is then "
            "refused. With `embed`, they give a guess from the first row.",
            Flag(
                Group.TARGETS,
                flags.NAMES,
                "The labels, as in ham,spam, or a file of them with their descriptions. Any other "
                "is then refused.",
            ),
            optional(checks.label_list),
            changeable=True,
            names=Names.LABEL_LIST,
        ),
    ] = None
    label_descriptions: Annotated[
        Any,
        Option(
            "What the labels mean. A mapping given as `labels` sets it.",
            check=optional(checks.descriptions),
            changeable=True,
            names=Names.LABEL_PAIRS,
        ),
    ] = None
    removed_labels: Annotated[
        Any,
        Option(
            "The labels that `set` has taken off the list, which are never answered.",
            check=optional(checks.label_list),
            names=Names.LABEL_LIST,
            hidden=True,
        ),
    ] = None
    seed: Seed = None
    audit_seed: Annotated[
        int | None,
        Option(
            "Replaces `seed` in drawing audits, so that an attacker cannot predict them.",
            check=optional(checks.whole(0, 2**128 - 1)),
            hidden=True,
        ),
    ] = None
    max_pending: MaxPending = None

    def __post_init__(self) -> None:
        blocks = self.assume is not None if self.blocking == "auto" else self.blocking is not None
        if self.audit is not None and self.feedback in ("all", "answered") and not blocks:
            raise InputError("audit applies only to feedback 'reviewed', or to blocking labels")
        if isinstance(self.labels, Mapping):
            self.label_descriptions = {x: text for x, text in self.labels.items() if text} or None
        super().__post_init__()
        if self.feedback == "reviewed" and self.audit is None:
            self.audit = DEFAULT_AUDIT
        if self.max_error is None and not self.review_budget:
            self.max_error = DEFAULT_ERROR
        if self.label_noise and self.max_miss not in ("auto", None, []):
            raise InputError("max_miss cannot be combined with label_noise")


@dataclass(eq=False, repr=False, kw_only=True)
class ClassifierConfig(SelectiveConfig):
    """The options of `Classifier`."""

    guard: Annotated[
        bool,
        Option(
            "Whether to abstain on rows that look injected, and to keep them from teaching the "
            "model.",
            Flag(
                Group.LEARNER,
                flags.NEGATED_SWITCH,
                "Turn off the guard against injected rows.",
                "no-guard",
            ),
            checks.as_bool,
        ),
    ] = True
    trees: Annotated[
        bool,
        Option(
            "Whether boosted trees are among the experts. Without them it is several times faster.",
            Flag(
                Group.LEARNER,
                flags.NEGATED_SWITCH,
                "Leave out the boosted trees: several times faster, and less accurate on most "
                "tables.",
                "no-trees",
            ),
            checks.as_bool,
        ),
    ] = True
    roles: Annotated[
        Mapping[str, str] | None,
        Option(
            "Overrides of how columns are read: number, category, text, time, id or ignore.",
            Flag(
                Group.LEARNER,
                flags.ROLES,
                "COLUMN=ROLE overrides how a column is read: number, category, text, time, id or "
                "ignore. Repeatable.",
                "role",
            ),
            checks.column_mapping,
            changeable=True,
            names=Names.COLUMN_ROLES,
        ),
    ] = None
    embed: Annotated[
        Iterable[str] | str | None,
        Option(
            "Text columns to read with a sentence model too. It needs the extra `embed`.",
            Flag(
                Group.LEARNER,
                flags.REPEATED,
                "Also give the model this column's sentence embeddings. Needs the extra embed. "
                "Repeatable.",
            ),
            checks.column_list,
            names=Names.COLUMN_LIST,
        ),
    ] = None
    embed_model: Annotated[
        str | PathLike[str] | None,
        Option(
            "The sentence model: a Hugging Face name, or a folder with tokenizer.json and "
            "model.onnx or model_quantized.onnx, which may be in onnx/. It is pooled and prompted "
            "as its Sentence Transformers files ask, or refused. A state keeps to the revision "
            "that it learned with. Default: Xenova/all-MiniLM-L6-v2, which is for English.",
            Flag(Group.LEARNER),
        ),
    ] = None

    def __post_init__(self) -> None:
        from demur.features.embedded import model_option

        super().__post_init__()
        self.embed_model = model_option(self.embed_model, bool(self.embed))


@dataclass(eq=False, repr=False)
class _ScoreColumn(Config):
    """The option of `ScoredConfig` that is given by position before `max_error`."""

    score: Annotated[
        str | None,
        Option(
            "The column of your own model's scores between two labels, on any scale. The labels "
            "teach where to cut it. A row without a score is not answered.",
            Flag(Group.LEARNER),
            names=Names.COLUMN,
        ),
    ] = None


@dataclass(eq=False, repr=False, kw_only=True)
class ScoredConfig(SelectiveConfig, _ScoreColumn):
    """The options of `Scored`."""

    scores: Annotated[
        str | None,
        Option(
            "In its place, a pattern such as `p_*` for one column a label, where the star stands "
            "for the label. They may hold probabilities, percentages or votes. From the first "
            "negative one on, they are read as logits.",
            Flag(Group.LEARNER),
        ),
    ] = None
    positive: Annotated[
        Any,
        Option(
            "The label that a high score stands for. Without it, the labels teach that too.",
            Flag(Group.LEARNER),
            names=Names.LABEL,
        ),
    ] = None

    def __post_init__(self) -> None:
        if (self.score is None) == (self.scores is None):
            raise InputError("the score learner needs --score or else --scores (score=, scores=)")
        if self.scores is not None and self.positive is not None:
            raise InputError("positive applies only to a single column of scores")
        super().__post_init__()


@dataclass(eq=False, repr=False)
class VoteConfig(Config):
    """The options of `Vote`."""

    hypotheses: Annotated[
        str,
        Option(
            "halfspaces (the default) or boxes, on up to 100 columns of numbers.",
            Flag(Group.LEARNER, name="class"),
        ),
    ] = "halfspaces"
    epsilon: Annotated[
        float,
        Option(
            "The highest risk at which it answers, by default 0.1. At 0.5 it never abstains once "
            "it has both labels.",
            Flag(Group.LEARNER, flags.RATE),
            checks.as_float,
        ),
    ] = 0.1
    positive: Annotated[
        Any,
        Option("The label inside a box, by default 1.", Flag(Group.LEARNER), names=Names.LABEL),
    ] = None
    labels: LabelNames = None
    seed: Seed = None
    max_pending: MaxPending = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.positive is None and self.hypotheses == "boxes":
            self.positive = "1"


@dataclass(eq=False, repr=False)
class AbstainBoostConfig(Config):
    """The options of `AbstainBoost`."""

    hypotheses: Annotated[
        str,
        Option(
            "thresholds (the default) or intervals on one column, or boxes or halfspaces.",
            Flag(Group.LEARNER, name="class"),
        ),
    ] = "thresholds"
    positive: Annotated[
        Any,
        Option(
            "The label inside an interval or box, by default 1. With any class it must be one of "
            "the two labels.",
            Flag(Group.LEARNER),
            names=Names.LABEL,
        ),
    ] = "1"
    window: Annotated[
        int | None,
        Option(
            "The rows in a window. Longer ones make fewer mistakes and abstain more. By default "
            "it is the square root of the horizon, and without one it grows as rows arrive.",
            Flag(Group.LEARNER, flags.INTEGER),
            checks.as_int,
        ),
    ] = None
    horizon: Annotated[
        int | None,
        Option(
            "The number of rows to come, if it is known. There may be more.",
            Flag(Group.LEARNER, flags.INTEGER),
            checks.as_int,
        ),
    ] = None
    feedback: Annotated[
        str,
        Option(
            "all, or answered if labels come only for answered rows.",
            Flag(Group.TARGETS),
            checks.one_of("all", "answered"),
        ),
    ] = "all"
    labels: LabelNames = None
    seed: Seed = None
    update: Annotated[
        str,
        Option(
            "always (the default), or restricted for experts that learn only from their own "
            "mistakes. For thresholds and intervals, that bounds the abstentions against adaptive "
            "adversaries too.",
            Flag(Group.LEARNER),
        ),
    ] = "always"


@dataclass(eq=False, repr=False)
class DriftPoolConfig(Config):
    """The options of `DriftPool`."""

    max_pending: MaxPending = None
    unit_rows: UnitRows = False


@dataclass(eq=False, repr=False)
class DriftEpochsConfig(Config):
    """The options of `DriftEpochs`."""

    drift_rate: DriftRate = 1e-4
    margin: Annotated[
        float,
        Option(
            "The least distance from a row, once it has norm 1, to the true boundary.",
            Flag(Group.LEARNER, flags.NUMBER),
            checks.as_float,
        ),
    ] = 0.1
    noise: Annotated[
        float | None,
        Option(
            "The highest probability that a label is wrong. By default it is searched for.",
            Flag(Group.LEARNER, flags.NUMBER),
            checks.as_float,
        ),
    ] = None
    preset: Annotated[
        str,
        Option(
            "practical (our constants, and the default), theorem (those of Theorem 1.1) or "
            "realizable (those of Theorem 3.2).",
            Flag(Group.LEARNER),
        ),
    ] = "practical"
    iterates: Annotated[
        int | None,
        Option(
            "How many iterates an epoch chooses among. By default 32 if practical, and else all.",
            Flag(Group.LEARNER, flags.INTEGER),
            checks.as_int,
        ),
    ] = None
    max_pending: MaxPending = None
    unit_rows: UnitRows = False


@dataclass(eq=False, repr=False)
class DriftERMConfig(Config):
    """The options of `DriftERM`."""

    hypotheses: Annotated[
        Any,
        Option(
            "thresholds (on one column), halfplanes (on two columns, through the origin), or a "
            "finite class: a list of hypotheses, each a list of the labels that it gives the "
            "points 0, 1, 2 and so on. The one column is then the point.",
            Flag(Group.LEARNER, help="thresholds (the default) or halfplanes.", name="class"),
            checks.named_or_finite_class,
        ),
    ] = "thresholds"
    drift_rate: DriftRate = 1e-4
    noise: Annotated[
        float,
        Option(
            "The highest probability that a label is wrong, by default 0.2.",
            Flag(Group.LEARNER, flags.NUMBER),
            checks.as_float,
        ),
    ] = 0.2
    window: Annotated[
        int | None,
        Option(
            "How many rows are fitted. By default Theorem 2.1 gives it, from the drift and noise.",
            Flag(Group.LEARNER, flags.INTEGER),
            optional(checks.whole(1)),
        ),
    ] = None
    refit_every: Annotated[
        int | None,
        Option(
            "The labelled rows between fits. By default an eighth of the window.",
            Flag(Group.LEARNER, flags.INTEGER),
            optional(checks.whole(1)),
        ),
    ] = None
    max_pending: MaxPending = None
    unit_rows: UnitRows = False


CONFIGS: dict[str, type[Config]] = {
    "default": ClassifierConfig,
    "score": ScoredConfig,
    "vote": VoteConfig,
    "abstain-boost": AbstainBoostConfig,
    "drift": DriftPoolConfig,
    "drift-epochs": DriftEpochsConfig,
    "drift-erm": DriftERMConfig,
}
"""The configuration of each learner that the command line offers, by the learner's name."""

OPTIONS: dict[str, Option] = {
    name: next(config.declared()[name] for config in CONFIGS.values() if name in config.declared())
    for owner in CONFIGS.values()
    for name in owner.declared()
}
"""Every option by its name, as the first of those learners to have it declares it."""
