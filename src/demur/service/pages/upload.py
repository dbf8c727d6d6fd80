"""A file of labels: first what `demur label --dry-run` makes of it, and then the real thing."""

import asyncio
import json
import os
import re
import secrets
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.responses import Response

from demur.commands.label import LabelOptions, label_from_file
from demur.errors import InputError
from demur.monitoring.summaries import LabelResults
from demur.monitoring.wording import OUTCOMES
from demur.runtime.runtime import Runtime
from demur.service.endpoints import Call
from demur.service.limits import MAX_FORM, MAX_UPLOAD, Refusal
from demur.service.pages.rendering import Page, page, sentence

_KEPT = 4  # Previewed files that wait in memory to be learned.
_COLUMNS, _SWITCHES = ("id", "label", "key", "label_time"), ("correct", "force")

_previewing = asyncio.Lock()  # Each preview holds a copy of the state.


class Upload(NamedTuple):
    """An uploaded file of labels, with how to read it."""

    asked: LabelOptions
    """Its `source` is the file's name."""
    content: bytes

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        with TemporaryDirectory() as folder:
            (path := Path(folder, self.asked.source)).write_bytes(self.content)
            try:
                yield path
            except InputError as error:
                raise type(error)(str(error).replace(folder + os.sep, "")) from None


async def show(call: Call) -> Response:
    """Show the form for a file of labels."""
    return _page(call)


async def preview(call: Call) -> Response:
    """Show what a file of labels would do."""
    upload, uploads = await _received(call), call.service.uploads
    try:
        async with _previewing:
            summary = await _dry_run(upload, call.service.path)
    except InputError as error:
        return _page(call, 422, asked=upload.asked, problem=sentence(error))
    uploads[ticket := secrets.token_hex(8)] = upload
    for old in list(uploads)[:-_KEPT]:
        del uploads[old]
    return _page(call, asked=upload.asked, summary=summary, ticket=ticket)


async def learn(call: Call) -> Response:
    """Apply a file of labels that has been previewed."""
    if (upload := call.service.uploads.pop(call.form.get("ticket", ""), None)) is None:
        raise Refusal(409, "that file has been learned already, or its preview is too old")

    def work(runtime: Runtime) -> LabelResults:
        with upload.on_disk() as path:
            return label_from_file(runtime, replace(upload.asked, source=str(path)))

    return _page(call, asked=upload.asked, summary=await call.service.writer.run(work))


def _page(call: Call, status: int = 200, **context: Any) -> Response:
    blank = {"asked": LabelOptions(""), "summary": None, "ticket": None, "problem": None}
    return page(call, "upload", status, meanings=OUTCOMES, **blank | context)


async def _received(call: Call) -> Upload:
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
        texts = {
            part: re.sub("\0", "", str(form.get(part, ""))).strip() or None for part in _COLUMNS
        }
        options: dict[str, Any] = texts | {switch: switch in form for switch in _SWITCHES}
        return Upload(LabelOptions(name or "labels", **options), await file.read())
    finally:
        await form.close()


async def _dry_run(upload: Upload, state: str) -> dict[str, Any]:
    """In a process of its own, since it copies the state and learns the whole file."""
    asked, pipe = upload.asked, asyncio.subprocess.PIPE
    flags = [f"--{p.replace('_', '-')}={getattr(asked, p)}" for p in _COLUMNS if getattr(asked, p)]
    flags += [f"--{switch}" for switch in _SWITCHES if getattr(asked, switch)]
    with upload.on_disk() as path:
        command = (
            "label",
            str(path),
            "--state",
            os.path.abspath(state),
            "--dry-run",
            "--json",
            *flags,
        )
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", "demur", *command, stdout=pipe, stderr=pipe
        )
        out, error = await process.communicate()
        if process.returncode:
            message = error.decode(errors="replace").partition("demur: ")[2]
            raise InputError(message or "the preview failed. Try `demur label --dry-run`")
    return json.loads(out)


ENDPOINTS = [
    Page("GET", "/upload", show),
    Page("POST", "/upload", preview, max_body=MAX_UPLOAD + MAX_FORM),
    Page("POST", "/learn", learn),
]
