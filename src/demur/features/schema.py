"""The schema that the default classifier's encoder infers, and the rules that depend on it."""

from collections.abc import Iterable, Mapping
from typing import Any

from demur.features.cell_features import KINDS, inferred_role
from demur.features.cells import name_key
from demur.features.dicts import is_within, parents
from demur.features.embedded import Embedded
from demur.features.encoder import Column
from demur.features.lists import ListStats
from demur.features.profiling import Profile
from demur.features.roles import UNUSED
from demur.features.slots import Slots
from demur.features.zones import Zone

_MAX_COUNTED = 4096  # Columns. An open vocabulary of keys must not grow the state without end.
# A column gets a category slot once short cells outnumber long ones by this. Free text never does.
_CATEGORY_MARGIN = 8

KindCounts = dict[str, int]
"""How many cells of each of `KINDS` a column has had."""
Plan = dict[Any, tuple[str, str | None]]
"""The key and the role of each of a row's names, in order of key."""


class Schema:
    """What is known of the columns so far. Each is identified by its key, the `name_key`."""

    def __init__(self, roles: dict[str, str], embedded: Embedded) -> None:
        self.roles = dict.fromkeys(embedded.keys, "text") | roles
        self.embedded = embedded
        self.zone: Zone | None = None  # That of time features. The state's clock saves it.
        # With a clock, the histories look for ids that occur in two columns.
        self.shares_hashes = "time" in self.roles.values()
        self.slots = Slots()
        self.profile = Profile(self.roles)
        self.lists: dict[str, ListStats] = {}
        self.rows = 0
        self.plain_rows = 0  # Rows with a number in every slot, which the counts leave out.
        # The columns in which even a short cell gives n-grams.
        self.text_columns = {key for key, role in self.roles.items() if role == "text"}
        self._unused = {key for key, role in roles.items() if role in UNUSED}
        self._counts: dict[str, tuple[str, KindCounts]] = {}  # With each column's first spelling.

    def role(self, key: str) -> str | None:
        """The role that the user gave a column. All within an unused object is ignored."""
        if self._unused and key not in self._unused and is_within(key, self._unused):
            return "ignore"
        return self.roles.get(key)

    def plan(self, names: Iterable[Any]) -> Plan:
        """The order in which to encode these columns, which their own order must not affect."""
        ordered = sorted(names, key=name_key)
        return {name: (name_key(name), self.role(name_key(name))) for name in ordered}

    def counts(self, name: Any) -> KindCounts:
        """A column's counts, for the caller to add to."""
        key = name_key(name)
        if key not in self._counts:
            if len(self._counts) >= _MAX_COUNTED and (key, "number") not in self.slots.places:
                return dict.fromkeys(KINDS, 0)
            self._counts[key] = str(name).strip(), dict.fromkeys(KINDS, 0)
        return self._counts[key][1]

    def fills_slot(self, key: str, part: str, counts: Mapping[str, Any]) -> Any:
        """Whether a cell's value of this part goes into a slot, new or old.

        `counts` include the cell. They are integers, or arrays of running counts for many rows.
        """
        if key in self.roles:
            return part != "category" or self.roles[key] == "category"
        if (key, part) in self.slots.places:
            return True
        if part == "category":
            return (counts["category"] - counts["text"] >= _CATEGORY_MARGIN) & (key in self._counts)
        # One number among many texts, such as a message that reads "645", earns no slot.
        return part != "number" or counts["number"] >= counts["text"]

    def add_slot(self, name: Any, part: str, size: int) -> bool:
        """Give a column a slot for one part. Returns whether there was room."""
        added = self.slots.add(name, part, size)
        if added and part == "number":
            self.counts(name)["number"] -= self.plain_rows
        return added

    def meet_text(self, key: str) -> bool:
        """Whether free text gives n-grams in this column. If so, its later cells all will."""
        if key in self.roles:
            return self.roles[key] == "text"
        if key in self._counts and not self.profile.frozen:
            self.text_columns.add(key)
        return True

    def is_sparse(self, key: str) -> bool:
        """Whether a column's numbers are also tokens, since it is often empty or has no slot."""
        placed = (key, "number") in self.slots.places
        return not (placed and (self.profile.rows_left or key in self.profile.dense))

    def columns(self) -> list[Column]:
        """A summary of each column, in order of appearance."""
        columns = []
        objects = {parent for key in self._counts for parent in parents(key)}
        for key, (name, kinds) in self._counts.items():
            plain = self.plain_rows if (key, "number") in self.slots.places else 0
            inferred = inferred_role(kinds | {"number": kinds["number"] + plain})
            if inferred == "empty" and key in objects:  # An object that was null in some rows.
                continue
            role = self.role(key) or ("id" if key in self.profile.ids else inferred)
            columns.append(Column(name, "ignored" if role == "ignore" else role, kinds["missing"]))
        return columns

    def forget(self, names: Iterable[str]) -> None:
        """Drop all that names these columns. Their slots keep their places, and stay empty."""
        keys = {*map(name_key, names)}
        self.slots = self.slots.anonymised(keys)
        self.profile.forget(keys)
        self._counts = {key: found for key, found in self._counts.items() if key not in keys}
        self.lists = {key: stats for key, stats in self.lists.items() if key not in keys}
        self.lists = self._vector_stats() | self.lists

    def snapshot(self) -> dict[str, Any]:
        """Everything that `restore` needs, as plain JSON values. It holds no cell."""
        return {
            "slots": self.slots.snapshot(),
            "profile": self.profile.snapshot(),
            "tallies": [[name, dict(kinds)] for name, kinds in self._counts.values()],
            "lists": {key: list(self.lists[key]) for key in sorted(self.lists)},
            "rows": self.rows,
            "plain_rows": self.plain_rows,
            "shares_hashes": self.shares_hashes,
            "embedding": self.embedded.saved,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        """Continue from a snapshot of any release. The roles may have changed since."""
        self._counts = {name_key(n): (n, dict(kinds)) for n, kinds in snapshot["tallies"]}
        had_text = {key: "text" for key, (_, kinds) in self._counts.items() if kinds["text"]}
        self.text_columns = {key for key, role in (had_text | self.roles).items() if role == "text"}
        self.plain_rows = snapshot["plain_rows"]
        self.shares_hashes = snapshot.get("shares_hashes", False)  # 0.2.0 did not.
        if "probation" in snapshot:  # Saved by 0.1.0.
            self.slots = Slots([[name, "number", 1] for name in snapshot["names"]])
            self.profile.restore_format1(snapshot["probation"])
            counts = (sum(kinds.values()) for _, kinds in self._counts.values())
            self.rows = self.plain_rows + max(counts, default=0)
        else:
            self.slots = Slots(snapshot["slots"])
            self.profile.restore(snapshot["profile"])
            self.rows, self.embedded.saved = snapshot["rows"], snapshot["embedding"]
        saved = snapshot.get("lists", {})  # 0.2.0 kept only the vectors' slots.
        self.lists = self._vector_stats() | {key: ListStats(*s) for key, s in saved.items()}

    def _vector_stats(self) -> dict[str, ListStats]:
        return {key: ListStats(width, width) for key, width in self.slots.vector_widths.items()}
