"""`demur reconsider`: decide a state's waiting rows again."""

from typing import Any

import pyarrow as pa

from demur import io
from demur.commands.settings import check_output
from demur.runtime.opening import changing


def reconsider(path: str, out: str | None) -> dict[str, Any]:
    """Answer the waiting rows that can now be answered, and count them.

    `out` gets those rows, and then the others in the order in which to review them.
    """
    if out:
        check_output("--out", out, path)
    with changing(path) as runtime, runtime.transaction():
        done = runtime.reconsider()
        rows = runtime.reader().rows_at([*done.answered, *done.ranks])
        if out:
            columns = {
                "id": pa.array([row.id for row in rows], pa.string()),
                "answer": pa.array(
                    [None if row.reason else row.guess for row in rows], pa.string()
                ),
                "audit": pa.array([bool(row.audit) for row in rows], pa.bool_()),
                "priority": pa.array([done.ranks.get(row.event) for row in rows], pa.float64()),
            }
            if runtime.header.key_column:
                columns["key"] = pa.array([row.key for row in rows], pa.string())
            with io.write_decisions(out) as writer:
                writer.write(pa.table(columns))
    audits = sum(row.audit for row in rows)
    return {"answered": len(done.answered), "audits": audits, "waiting": len(done.ranks)}
