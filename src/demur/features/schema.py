"""What the default classifier's encoder has learned of the columns, and the rules that use it."""

from collections.abc import Iterable
from typing import Any

from demur.features.cells import name_key
from demur.features.embedded import Embedded
from demur.features.encoder import Column
from demur.features.profiling import Profile
from demur.features.roles import KINDS, usual_role
from demur.features.slots import Slots

_MAX_DESCRIBED = 4096  # An open vocabulary of keys must not grow the state without end.
# A column gets a category slot once short cells outnumber long ones by this. Free text never does.
_CATEGORY_LEAD = 8

Tally = dict[str, int]  # How many cells of each kind a column has had.
Plan = dict[Any, tuple[str, str | None]]  # For each name, in order of key: its key and role.


class Schema:
    """Columns go by their `name_key`."""

    def __init__(self, roles: dict[str, str], embedded: Embedded) -> None:
        self.roles = dict.fromkeys(embedded.keys, "text") | roles
        self.embedded = embedded
        self.slots = Slots()
        self.profile = Profile(self.roles)
        self.rows = 0
        self.plain_rows = 0  # Rows with a number in every slot, which the tallies leave out.
        self.text_columns: set[str] = set()
        self._tallies: dict[str, tuple[str, Tally]] = {}

    def plan(self, names: Iterable[Any]) -> Plan:
        ordered = sorted(((name_key(name), name) for name in names), key=lambda pair: pair[0])
        return {name: (key, self.roles.get(key)) for key, name in ordered}

    def tally(self, name: Any) -> Tally:
        key = name_key(name)
        if key not in self._tallies:
            if len(self._tallies) >= _MAX_DESCRIBED and (key, "number") not in self.slots.places:
                return dict.fromkeys(KINDS, 0)
            self._tallies[key] = str(name).strip(), dict.fromkeys(KINDS, 0)
        return self._tallies[key][1]

    def add_slot(self, name: Any, part: str, size: int) -> bool:
        """Gives whether there was room."""
        added = self.slots.add(name, part, size)
        if added and part == "number":
            self.tally(name)["number"] -= self.plain_rows
        return added

    def has_ngrams(self, key: str, is_text: bool) -> bool:
        """Whether a cell of text or a category gives n-grams. Text makes the later ones do so."""
        if key in self.roles:
            return self.roles[key] == "text"
        if is_text and key in self._tallies and not self.profile.frozen:
            self.text_columns.add(key)
        return is_text or key in self.text_columns

    def is_categorical(self, key: str, lead: Any) -> Any:
        """`lead` is by how many its categories outnumber its texts, for one row or for many."""
        if key in self.roles:
            return self.roles[key] == "category"
        earned = (lead >= _CATEGORY_LEAD) & (key in self._tallies)
        return earned | ((key, "category") in self.slots.places)

    def is_numeric(self, key: str, lead: Any) -> Any:
        """The same for its numbers. One among many texts, such as a bare "645", earns no slot."""
        return (lead >= 0) | ((key, "number") in self.slots.places)

    def is_sparse(self, key: str) -> bool:
        placed = (key, "number") in self.slots.places
        return not (placed and (self.profile.rows_left or key in self.profile.dense))

    def columns(self) -> list[Column]:
        columns = []
        for key, (name, kinds) in self._tallies.items():
            plain = self.plain_rows * ((key, "number") in self.slots.places)
            usual = usual_role(kinds | {"number": kinds["number"] + plain})
            role = "id" if key in self.profile.ids else self.roles.get(key, usual)
            columns.append(Column(name, "ignored" if role == "ignore" else role, kinds["missing"]))
        return columns

    def snapshot(self) -> dict[str, Any]:
        return {
            "slots": self.slots.snapshot(),
            "profile": self.profile.snapshot(),
            "tallies": [[name, dict(kinds)] for name, kinds in self._tallies.values()],
            "rows": self.rows,
            "plain_rows": self.plain_rows,
            "embedding": self.embedded.saved,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        """Also takes what 0.1.0 saved."""
        self._tallies = {name_key(n): (n, dict(kinds)) for n, kinds in snapshot["tallies"]}
        self.text_columns = {key for key, (_, kinds) in self._tallies.items() if kinds["text"]}
        self.plain_rows = snapshot["plain_rows"]
        if "probation" in snapshot:
            self.slots = Slots([[name, "number", 1] for name in snapshot["names"]])
            self.profile.restore_format1(snapshot["probation"])
            counts = (sum(kinds.values()) for _, kinds in self._tallies.values())
            self.rows = self.plain_rows + max(counts, default=0)
        else:
            self.slots = Slots(snapshot["slots"])
            self.profile.restore(snapshot["profile"])
            self.rows, self.embedded.saved = snapshot["rows"], snapshot["embedding"]
