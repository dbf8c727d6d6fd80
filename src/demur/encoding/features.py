"""The default classifier's encoder: what each cell gives follows from its own value.

A row at a time and a column at a time are separate paths, which give the same bits.
"""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from functools import lru_cache, partial
from itertools import pairwise
from math import nan
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from demur.core.contract import Floats, Rows
from demur.encoding import lists
from demur.encoding.cells import Cell, as_text, name_key, parse
from demur.encoding.dicts import flattened, plain_numbers, spelled_once
from demur.encoding.embedded import Embedded
from demur.encoding.encoder import Column, Encoded
from demur.encoding.frames import SPARSE, dicts_of
from demur.encoding.packing import Tokens, merged, packed, spread
from demur.encoding.profiling import Profile
from demur.encoding.roles import KINDS, UNUSED, checked_roles, kind_of, parse_as, usual_role
from demur.encoding.slots import PARTS, Slots
from demur.encoding.texts import Texts
from demur.encoding.timestamps import Time
from demur.encoding.tokens import terms, token, tokenize
from demur.encoding.vectors import Parsed, distinct, parse_column, parse_distinct, simplified
from demur.errors import InputError

_MAX_DESCRIBED = 4096  # An open vocabulary of keys must not grow the state without end.
_PIECE_CELLS = _PIECE_BYTES = 1 << 17  # Few enough to stay in the processor's cache.
_FEW_ROWS = 16  # Up to here, a row at a time is quicker.
# A column gets a category slot once short cells outnumber long ones by this. Free text never does.
_CATEGORY_LEAD = 8
_CATEGORY, _TEXT = KINDS.index("category"), KINDS.index("text")

Tally = dict[str, int]  # How many cells of each kind a column has had.


class _Given(NamedTuple):
    """What one column gives some rows."""

    values: dict[str, Floats]  # By part, with NaN where it gives none.
    tokens: list[Tokens]
    texts: Texts | None


class Features:
    """Numbers, categories, times and vectors get slots, while slots last.

    Categories, words and hours are also tokens. Once a column has held free text, its cells give
    n-grams too. A number in a sparse column is also a token, weighted by its value: its slot alone
    could not tell {"free": 1} from a row without that key, which is read as the column's mean.
    """

    def __init__(
        self,
        roles: Mapping[str, str] | None = None,
        embed: Iterable[str] | str | None = None,
        embed_model: str | None = None,
        all_slots: bool = False,
    ) -> None:
        self._all = all_slots
        # Columns go by their `name_key`.
        self._roles = checked_roles(roles)
        self._embedded = Embedded(embed, embed_model, self._roles)
        self._roles = dict.fromkeys(self._embedded.keys, "text") | self._roles
        self._slots = Slots()
        self._profile = Profile(self._roles)
        self._tallies: dict[str, tuple[str, Tally]] = {}
        self._text_columns: set[str] = set()
        self._rows = 0
        self.recent = pa.table({})
        # For each name in the latest row, in order of key: its key and role.
        self._plan: dict[Any, tuple[str, str | None]] = {}
        self._plan_tallies: dict[Any, Tally] = {}
        self._plain_keys: list[Any] | None = None  # Of rows that only fill every slot.
        self._plain_rows = 0  # How many such rows the tallies leave out.

    @property
    def names(self) -> list[str]:
        return self._slots.names

    @property
    def kinds(self) -> list[str]:
        """For each slot: number, category (the hash of its value), time or embedding."""
        return self._slots.kinds

    def encode_row(self, row: Mapping[Any, Any]) -> Encoded:
        if self._plain_keys and (numbers := plain_numbers(row, self._plain_keys)):
            self._plain_rows += 1
            self._rows += 1
            return numbers, [], []
        self._embedded.check()
        row = flattened(row)
        return self._encode_cells(*self._parse_row(row, dict(self._slots.lengths), self._rows))

    def encode(self, table: pa.Table) -> Iterator[Rows]:
        """A table with a row that is refused changes nothing."""
        table = simplified(table, lists=True)
        keys = [name_key(name) for name in table.column_names]
        ragged = SPARSE in table.column_names or len(set(keys)) < len(keys)
        start = len(table) if ragged or len(table) <= _FEW_ROWS else self._profile.rows_left
        self.recent = table[-500:]
        self._check(table, by_row=start >= len(table))
        yield from packed(map(self.encode_row, dicts_of(table[:start])))
        length = max(2048, _PIECE_CELLS // (1 + max(len(keys), len(self.names))))
        if text := max((c.nbytes for c in table.columns if c.type == pa.string()), default=0):
            length = min(length, max(_FEW_ROWS, _PIECE_BYTES * len(table) // text))
        for offset in range(start, len(table), length):
            yield from self._encode_columns(table[offset : offset + length])

    def frozen(self) -> "Features":
        copy = deepcopy(self)
        copy._profile.frozen = True
        return copy

    def columns(self) -> list[Column]:
        columns = []
        for key, (name, kinds) in self._tallies.items():
            plain = self._plain_rows * ((key, "number") in self._slots.places)
            usual = usual_role(kinds | {"number": kinds["number"] + plain})
            role = "id" if key in self._profile.ids else self._roles.get(key, usual)
            columns.append(Column(name, "ignored" if role == "ignore" else role, kinds["missing"]))
        return columns

    def terms(self, row: Mapping[Any, Any]) -> dict[int, tuple[str, str]]:
        """The column and the word or category behind each token that a row's text gives."""
        found = {}
        for name, value in flattened(row).items():
            key, role = name_key(name), self._roles.get(name_key(name))
            if role not in UNUSED and key not in self._profile.ids:
                cell = parse_as(role, value)
                for term in terms(role, cell) if isinstance(cell, str) else ():
                    found[token(key, term)] = str(name).strip(), term
        return found

    def snapshot(self) -> dict[str, Any]:
        return {
            "slots": self._slots.snapshot(),
            "profile": self._profile.snapshot(),
            "tallies": [[name, dict(kinds)] for name, kinds in self._tallies.values()],
            "rows": self._rows,
            "plain_rows": self._plain_rows,
            "embedding": self._embedded.saved,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        """Also takes what 0.1.0 saved."""
        self._tallies = {name_key(n): (n, dict(kinds)) for n, kinds in snapshot["tallies"]}
        self._text_columns = {key for key, (_, kinds) in self._tallies.items() if kinds["text"]}
        self._plan, self._plain_keys, self._plain_rows = {}, None, snapshot["plain_rows"]
        if "probation" in snapshot:
            self._slots = Slots([[name, "number", 1] for name in snapshot["names"]])
            self._profile.restore_format1(snapshot["probation"])
            counts = (sum(kinds.values()) for _, kinds in self._tallies.values())
            self._rows = self._plain_rows + max(counts, default=0)
        else:
            self._slots = Slots(snapshot["slots"])
            self._profile.restore(snapshot["profile"])
            self._rows, self._embedded.saved = snapshot["rows"], snapshot["embedding"]

    def _check(self, table: pa.Table, by_row: bool) -> None:
        """Refuse now whatever would be refused later."""
        self._embedded.check()
        if not by_row:
            used = [n for n in table.column_names if self._roles.get(name_key(n)) not in UNUSED]
            table = table.select([name for name in used if lists.may_be_refused(table[name])])
        lengths = dict(self._slots.lengths)
        if table.num_columns and len(table) > 1:
            for index, row in enumerate(dicts_of(table)):
                self._parse_row(row, lengths, self._rows + index)

    def _parse_row(
        self, row: Mapping[Any, Any], lengths: dict[str, int], index: int
    ) -> tuple[Mapping[Any, Any], list[Cell]]:
        """The row and its cells, in the order of the plan. This changes nothing that lasts."""
        if row.keys() != self._plan.keys():
            row = spelled_once(row)
            self._make_plan(row)
        cells = []
        for name, (_, role) in self._plan.items():
            try:
                cell = None if role in UNUSED else parse_as(role, row[name])
                cells.append(
                    lists.read(name, role, cell, lengths) if type(cell) is np.ndarray else cell
                )
            except InputError as error:
                raise InputError(f"row {index + 1:,}, column {name!r}: {error}") from None
        return row, cells

    def _encode_cells(self, row: Mapping[Any, Any], cells: list[Cell]) -> Encoded:
        profile, places = self._profile, self._slots.places
        numbers = [nan] * len(self.names)
        tokens: list[int] = []
        weights: list[float] = []
        texts: list[Texts] = []
        placed, tallies = 0, self._planned_tallies(row)
        for (name, (key, role)), cell in zip(self._plan.items(), cells, strict=True):
            tally = tallies[name]
            if role in UNUSED:
                continue
            if key in profile.ids:
                profile.check_id(key, row[name])
                continue
            if profile.rows_left:
                profile.observe(key, row[name], cell)
            if type(cell) is float:
                tally["number"] += 1
                placed += self._place(numbers, name, "number", cell)
                if cell and self._is_sparse(key):
                    tokens.append(token(key, ""))
                    weights.append(_squashed(cell))
                continue
            kind = kind_of(cell)
            tally[kind] += 1
            if type(cell) is np.ndarray:
                self._place(numbers, name, "vector", cell.tolist())
            elif type(cell) is str and self._has_ngrams(key, kind == "text"):
                texts.append(Texts(key, [cell]))
                _, found, given = texts[-1].words()
                tokens += found.tolist()
                weights += given.tolist()
            else:
                hashes, weight = _tokens(key, role, cell)
                tokens += hashes
                weights += [weight] * len(hashes)
            if type(cell) is Time:
                self._place(numbers, name, "hour", cell.hour)
                self._place(numbers, name, "weekday", cell.weekday)
            elif type(cell) is str:
                if self._is_categorical(key, tally["category"] - tally["text"]):
                    self._place(numbers, name, "category", token(key, cell))
                if key in self._embedded.keys:
                    self._place(numbers, name, "embedding", self._embed(row[name]).tolist())
        self._rows += 1
        if profile.rows_left:
            profile.end_row()
        elif placed == len(row) == len(numbers) and not self._plain_keys:
            dense = not any(self._is_sparse(key) for key, _ in places)
            ordered = sorted(row, key=lambda name: places[name_key(name), "number"])
            self._plain_keys = ordered if dense else None
        if not texts:
            return numbers, tokens, weights
        some = np.array([0, len(tokens)]), np.array(tokens, "u4"), np.array(weights, "f4")
        for text in texts:
            some = text.with_ngrams(some)
        return numbers, some[1].tolist(), some[2].tolist()

    def _place(self, numbers: list[float], name: Any, part: str, value: Any) -> bool:
        """Put a value in its slot, if it has one or can get one."""
        if value is None:
            return False
        slot = self._plan[name][0], part
        if slot not in self._slots.places:
            if not self._add_slot(name, part, np.size(value)):
                return False
            numbers += [nan] * np.size(value)
        numbers[self._slots.places[slot]] = value if type(value) is list else float(value)
        return True

    def _encode_columns(self, table: pa.Table) -> Iterator[Rows]:
        self._make_plan(table.column_names)
        self._planned_tallies(table.column_names)
        columns = {name: self._encode_column(name, table[name]) for name in self._plan}
        values = {
            (self._plan[name][0], part): (name, given)
            for name, column in columns.items()
            for part, given in column.values.items()
        }
        arrivals = []
        for (key, part), (_, given) in values.items():
            if (key, part) not in self._slots.places:
                filled = np.flatnonzero(~np.isnan(given.reshape(len(table), -1)).all(axis=1))
                arrivals += [(int(row), key, PARTS.index(part)) for row in filled[:1]]
        widths = {0: len(self.names)}  # The width of the rows from each row on.
        for row, key, index in sorted(arrivals):
            name, given = values[key, PARTS[index]]
            if self._add_slot(name, PARTS[index], given[0].size):
                widths[row] = len(self.names)

        numbers = np.empty((len(table), len(self.names)))
        for slot, place in self._slots.places.items():
            numbers[:, place] = values[slot][1] if slot in values else nan
        some = merged(len(table), [part for column in columns.values() for part in column.tokens])
        for column in columns.values():
            some = column.texts.with_ngrams(some) if column.texts else some
        starts, tokens, weights = some
        self._rows += len(table)
        for start, stop in pairwise([*widths, len(table)]):
            kept = slice(starts[start], starts[stop])
            piece = np.ascontiguousarray(numbers[start:stop, : widths[start]])
            yield Rows(piece, starts[start : stop + 1] - starts[start], tokens[kept], weights[kept])

    def _encode_column(self, name: str, cells: pa.ChunkedArray) -> _Given:
        (key, role), tally = self._plan[name], self._tally(name)
        if role in UNUSED:
            return _Given({}, [], None)
        column = self._parsed_column(name, cells)
        given = _Given({"number": column.numbers}, [], None)
        present = ~np.isnan(column.numbers)
        tally["number"] += int(np.count_nonzero(present))
        if self._is_sparse(key) and len(rows := np.flatnonzero(present & (column.numbers != 0))):
            tokens = np.full(len(rows), token(key, ""), np.uint32)
            weights = _squashed(column.numbers[rows])
            given.tokens.append(Tokens(rows, np.ones_like(rows), tokens, weights))
        if not len(column.rows):
            return given

        kinds = np.array([KINDS.index(kind_of(cell)) for cell in column.others])[column.codes]
        types = set(map(type, column.others))
        if np.ndarray in types:
            given.values["vector"] = lists.stacked(column)
        if Time in types:
            for part in Time._fields:
                found = [getattr(cell, part, None) for cell in column.others]
                given.values[part] = _by_row(column, found)
        if str in types:
            given.values["category"] = self._categories(key, column, kinds, tally)
            if key in self._embedded.keys:
                values, codes = distinct(cells)
                given.values["embedding"] = np.array([*map(self._embed, values)])[codes]
        for kind, count in zip(KINDS, np.bincount(kinds).tolist(), strict=False):
            tally[kind] += count
        return given._replace(texts=self._column_tokens(key, column, kinds, given.tokens))

    def _parsed_column(self, name: str, column: pa.ChunkedArray) -> Parsed:
        """The cells that pass as ids are in neither `numbers` nor `rows`."""
        key, role = self._plan[name]
        skipped = self._profile.check_ids(key, column) if key in self._profile.ids else 0
        if role in ("category", "text", "time"):
            return parse_distinct(column, partial(parse_as, role))
        parsed = lists.read_column(name, role, parse_column(column[skipped:]), self._slots.lengths)
        if role == "number":
            kept: list[Cell] = [
                cell if type(cell) is np.ndarray else None for cell in parsed.others
            ]
            return parsed._replace(others=kept)
        if skipped:
            numbers = np.concatenate([np.full(skipped, nan), parsed.numbers])
            return parsed._replace(numbers=numbers, rows=parsed.rows + skipped)
        return parsed

    def _categories(self, key: str, column: Parsed, kinds: Any, tally: Tally) -> Floats:
        """The hash of each value, from the row at which the column has a slot for them."""
        shorts, longs = kinds == _CATEGORY, kinds == _TEXT
        leads = tally["category"] - tally["text"] + np.cumsum(shorts) - np.cumsum(longs)
        rows = column.rows[(shorts | longs) & self._is_categorical(key, leads)]
        if not len(rows):
            return np.full(len(column.numbers), nan)
        hashes = _by_row(column, [token(key, c) if type(c) is str else None for c in column.others])
        hashes[: rows[0]] = nan
        return hashes

    def _column_tokens(
        self, key: str, column: Parsed, kinds: Any, parts: list[Tokens]
    ) -> Texts | None:
        """Add to `parts` the tokens of the cells that are not numbers. Gives those with n-grams."""
        role, free = self._roles.get(key), kinds == _TEXT
        if self._has_ngrams(key, False):
            free |= kinds == _CATEGORY
        elif not (free.any() and self._has_ngrams(key, True)):
            free[:] = False
        elif key in self._text_columns:
            free |= (kinds == _CATEGORY) & np.logical_or.accumulate(free)
        if not free.all():
            used, codes = np.unique(column.codes[~free], return_inverse=True)
            found = [_tokens(key, role, column.others[code]) for code in used.tolist()]
            parts.append(spread(column.rows[~free], codes, found))
        if not free.any():
            return None
        cells = np.full(len(column.numbers), "", object)
        cells[column.rows[free]] = np.fromiter(column.others, object)[column.codes[free]]
        texts = Texts(key, cells.tolist())
        starts, tokens, weights = texts.words()
        parts.append(Tokens(np.arange(len(cells)), np.diff(starts), tokens, weights))
        return texts

    def _make_plan(self, names: Iterable[Any]) -> None:
        ordered = sorted(((name_key(name), name) for name in names), key=lambda pair: pair[0])
        self._plan = {name: (key, self._roles.get(key)) for key, name in ordered}
        self._plain_keys, self._plan_tallies = None, {}

    def _planned_tallies(self, names: Iterable[Any]) -> dict[Any, Tally]:
        """New columns are listed in the order of `names`."""
        self._plan_tallies = self._plan_tallies or {name: self._tally(name) for name in names}
        return self._plan_tallies

    def _has_ngrams(self, key: str, is_text: bool) -> bool:
        """Whether a cell of text or a category gives n-grams. Text makes the later ones do so."""
        if not self._all or key in self._roles:
            return self._all and self._roles[key] == "text"
        if is_text and key in self._tallies and not self._profile.frozen:
            self._text_columns.add(key)
        return is_text or key in self._text_columns

    def _is_categorical(self, key: str, lead: Any) -> Any:
        if key in self._roles:
            return self._roles[key] == "category"
        earned = (lead >= _CATEGORY_LEAD) & (key in self._tallies)
        return earned | ((key, "category") in self._slots.places)

    def _is_sparse(self, key: str) -> bool:
        profile = self._profile
        placed = (key, "number") in self._slots.places
        return not (placed and (profile.rows_left or key in profile.dense))

    def _embed(self, value: Any) -> Floats:
        return self._embedded.vector(None if parse(value) is None else as_text(value))

    def _add_slot(self, name: Any, part: str, size: int) -> bool:
        if not self._all and part in ("category", "hour", "weekday"):
            return False
        if not self._slots.add(name, part, size):
            return False
        if part == "number":
            self._tally(name)["number"] -= self._plain_rows
        self._plain_keys = None
        return True

    def _tally(self, name: Any) -> Tally:
        key = name_key(name)
        if key not in self._tallies:
            if len(self._tallies) >= _MAX_DESCRIBED and (key, "number") not in self._slots.places:
                return dict.fromkeys(KINDS, 0)
            self._tallies[key] = str(name).strip(), dict.fromkeys(KINDS, 0)
        return self._tallies[key][1]


def _by_row(column: Parsed, values: list[Any]) -> Floats:
    """From a value or None for each distinct cell."""
    numbers = np.full(len(column.numbers), nan)
    numbers[column.rows] = np.array(values, np.float64)[column.codes]
    return numbers


def _squashed(number: Any) -> Any:
    """Between -2 and 2, with 1 left as it is. Arithmetic only, so arrays round as floats do."""
    return 2 * number / (1 + abs(number))


def _tokens(key: str, role: str | None, cell: Cell) -> tuple[list[int], float]:
    """The tokens of a cell that is not a number and has no n-grams, and the weight of each."""
    if type(cell) is str:
        return _category_tokens(key, role, cell)
    hour = cell.hour if type(cell) is Time else None
    return [] if hour is None else [token(key, f"{hour}:00")], 1.0


_category_tokens = lru_cache(maxsize=1 << 15)(tokenize)
