"""Uploading a file of labels: it is kept, previewed with any choices, and then learned."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator
from dataclasses import replace

from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.responses import Response

from demur.commands.label import give_file, read_labels
from demur.core.decisions import Outcome
from demur.errors import InputError, StorageError, number_of
from demur.monitoring.summaries import LabelResults
from demur.monitoring.wording import OUTCOMES
from demur.runtime.swap_check import SwappedLabels
from demur.service.endpoints import Call
from demur.service.limits import MAX_FORM, MAX_UPLOAD, Refusal
from demur.service.pages.rendering import Page, go_to, label_names, page, sentence
from demur.service.uploads import FileContents, Upload, UploadOptions, dry_run

_KEPT = 4  # Files that wait in memory to be learned.
_RECORDED = Outcome.LEARNED, Outcome.CORRECTED, Outcome.EXPIRED, Outcome.NOT_ASKED
_MEANINGS = OUTCOMES | {"conflicting": "already had another label, which stands"}
_ENCODINGS = {
    "cp1252": "Western (Windows-1252)",
    "cp1250": "Central European (Windows-1250)",
    "cp1251": "Cyrillic (Windows-1251)",
    "cp1253": "Greek (Windows-1253)",
    "cp1254": "Turkish (Windows-1254)",
    "cp1255": "Hebrew (Windows-1255)",
    "cp1256": "Arabic (Windows-1256)",
    "cp1257": "Baltic (Windows-1257)",
    "cp1258": "Vietnamese (Windows-1258)",
    "windows-874": "Thai (Windows-874)",
    "shift_jis": "Japanese (Shift JIS)",
    "euc-kr": "Korean (EUC-KR)",
    "gb18030": "Simplified Chinese (GB 18030)",
    "big5": "Traditional Chinese (Big5)",
    "macintosh": "Western (Mac)",
    "utf-16le": "Unicode (UTF-16)",
}
_SWAPPED = (
    "These labels contradict nearly all of the model's sure answers, so they are probably swapped."
)

_previewing = asyncio.Lock()  # Each preview holds a copy of the state.


async def show(call: Call) -> Response:
    """Ask for a file."""
    return page(call, "upload")


async def receive(call: Call) -> Response:
    """Keep a file, and go on to its preview."""
    uploads, ticket = call.service.uploads, secrets.token_hex(8)
    uploads[ticket] = await _file_in(call)
    for old in list(uploads)[:-_KEPT]:
        del uploads[old]
    return go_to("preview", ticket=ticket)


async def preview(call: Call) -> Response:
    """Show what a file holds and what learning it would do, with the choices that change that."""
    service, chosen, contents = call.service, call.parameters(UploadOptions), FileContents()
    upload, results, is_swapped, problem = _kept(call, chosen), None, False, None
    try:
        with upload.on_disk() as path:
            asked = await service.searcher.run(lambda reader: contents.read(reader, path, chosen))
            async with _previewing:
                results, is_swapped = await dry_run(service.path, asked)
    except StorageError:
        raise
    except InputError as error:
        problem = sentence(error)
    labels, keyed = await service.reader.run(lambda x: (label_names(x), x.header.key_column))
    return page(
        call,
        "preview",
        name=upload.name,
        chosen=chosen,
        contents=contents,
        warnings=[*contents.warnings, _SWAPPED] if is_swapped else contents.warnings,
        problem=problem,
        results=results,
        recorded=results and _recorded(results),
        meanings=_MEANINGS,
        labels=labels,
        encodings=_ENCODINGS,
        keyed=keyed,
    )


async def learn(call: Call) -> Response:
    """Learn a file as it was previewed. One that got a warning must be confirmed."""
    service, chosen, contents = call.service, call.parameters(UploadOptions), FileContents()
    upload, is_confirmed = _kept(call, chosen), "confirmed" in call.form
    with upload.on_disk() as path:
        asked = await service.searcher.run(lambda reader: contents.read(reader, path, chosen))
        if contents.warnings and not is_confirmed:
            raise Refusal(409, f"{contents.warnings[0]} Reload the preview to confirm it")
        asked = replace(asked, force=is_confirmed)
        source = f"{upload.name}, {contents.sheet}" if contents.sheets[1:] else upload.name
        file = await service.searcher.run(lambda reader: read_labels(reader, asked))
        try:
            results = await service.writer.change(lambda runtime: give_file(runtime, file, source))
        except SwappedLabels:
            raise Refusal(409, f"{_SWAPPED} Reload the preview to confirm them") from None
    total = sum(results.outcomes.values())
    recorded = _recorded(results)
    verb = "was" if recorded == 1 else "were"
    notice = f"{recorded:,} of the {number_of(total, 'label')} in {source} {verb} recorded."
    if contents.sheet in contents.sheets[:-1]:
        sheet = contents.sheets[contents.sheets.index(contents.sheet) + 1]
        return go_to(
            "preview", f"{notice} Here is the next sheet.", ticket=chosen.ticket, sheet=sheet
        )
    if not contents.sheets[1:]:
        service.uploads.pop(chosen.ticket, None)
    return go_to("batches", notice)


def _kept(call: Call, chosen: UploadOptions) -> Upload:
    if (upload := call.service.uploads.get(chosen.ticket)) is None:
        raise Refusal(409, "that file has been learned already, or was uploaded too long ago")
    return upload


def _recorded(results: LabelResults) -> int:
    return sum(results.outcomes[outcome] for outcome in _RECORDED)


async def _file_in(call: Call) -> Upload:
    async def body() -> AsyncIterator[bytes]:
        yield call.body

    try:
        form = await MultiPartParser(call.request.headers, body(), max_files=1).parse()  # type: ignore[arg-type]
    except (MultiPartException, KeyError, ValueError):
        raise Refusal(400, "the body is not a form with one file") from None
    try:
        if not isinstance(file := form.get("file"), UploadFile) or not file.filename:
            raise Refusal(422, "choose a file of ids and labels")
        name = re.sub(r"[^\w. ()-]", "_", re.split(r"[/\\]", file.filename)[-1])[-60:].lstrip(".-")
        return Upload(name or "labels", await file.read())
    finally:
        await form.close()


ENDPOINTS = [
    Page("GET", "/upload", show),
    Page("POST", "/upload", receive, max_body=MAX_UPLOAD + MAX_FORM),
    Page("GET", "/preview", preview),
    Page("POST", "/learn", learn),
]
