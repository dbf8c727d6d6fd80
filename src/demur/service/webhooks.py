"""Webhooks for verdicts and alerts, signed as Standard Webhooks (standardwebhooks.com) describes.

The leader sends one message at a time, and goes on only once it is accepted. How far it has got is
kept in the state, so a restart or a failover may repeat messages, but loses and reorders none.
"""

import asyncio
import base64
import hmac
import logging
import os
import random
import time
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import msgspec

from demur.errors import InputError
from demur.monitoring.summaries import Alert
from demur.runtime.reader import iso
from demur.service.documents import Document
from demur.service.feed import verdicts_after
from demur.service.parts import Service

FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 300.0  # Seconds before a message is sent again.

_SECRET = "DEMUR_WEBHOOK_SECRET"
_SHORTEST_SECRET = 24  # Bytes.
_PROGRESS = "webhooks"  # A document: the last `event`, the `open` alerts, and an `outbox` of them.
_PAGE = 100  # Verdicts between two records of progress.
_POLL_SECONDS, _TIMEOUT_SECONDS = 0.5, 15

_log = logging.getLogger("demur")


class Receiver:
    """The address that the operator gave, with the secret that signs what is sent there."""

    def __init__(self, url: str) -> None:
        try:
            is_valid = urlsplit(url).scheme in ("http", "https") and urlsplit(url).hostname
        except ValueError:
            is_valid = False
        if not is_valid:
            raise InputError("--webhook takes an address that starts with https:// or http://")
        try:
            text = os.environ.get(_SECRET, "").strip().removeprefix("whsec_")
            self._key = base64.b64decode(text, validate=True)
        except ValueError:
            self._key = b""
        if len(self._key) < _SHORTEST_SECRET:
            raise InputError(
                f"--webhook needs {_SECRET}: whsec_ and then at least {_SHORTEST_SECRET} random "
                "bytes in base64"
            )
        self.url = url

    def headers(self, id: str, body: bytes) -> dict[str, str]:
        """The headers for one try at sending a message."""
        now = str(int(time.time()))
        signature = hmac.digest(self._key, f"{id}.{now}.".encode() + body, "sha256")
        return {
            "content-type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": now,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }


class _NotAccepted(Exception):
    """A message was not accepted. The text says why, without the address, which may be secret."""


class Webhooks:
    """Sends a service's verdicts and alerts to a receiver, while this server leads."""

    def __init__(self, service: Service, receiver: Receiver) -> None:
        self._service, self._receiver = service, receiver
        self._pause = FIRST_PAUSE

    async def run(self) -> None:
        """Send until cancelled."""
        timeout = aiohttp.ClientTimeout(total=_TIMEOUT_SECONDS)
        async with aiohttp.ClientSession(timeout=timeout) as self._client:
            while True:
                try:
                    if not (self._service.writer.is_leading and await self._send_some()):
                        await asyncio.sleep(_POLL_SECONDS)
                except Exception as error:
                    is_fault = not isinstance(error, _NotAccepted | InputError)
                    cause = type(error).__name__ if is_fault else str(error)
                    _log.warning("a webhook failed: %s", cause, exc_info=is_fault)
                    await asyncio.sleep(self._pause * random.uniform(0.5, 1))
                    self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    async def _send_some(self) -> bool:
        """Gives whether there may be more to send."""
        progress, read = await self._service.documents.get(_PROGRESS), self._service.reader.run
        if "event" not in progress:  # A new receiver is not sent the whole past.
            progress = await self._save(event=await read(lambda reader: reader.header.event))
        outbox = await self._with_new_alerts(progress)
        for sent, message in enumerate(outbox, 1):
            await self._send(**message)
            await self._save(outbox=outbox[sent:])
        after = await read(lambda reader: reader.cursors.of_event(progress["event"]))
        verdicts, cursor = await verdicts_after(self._service, after, _PAGE), after
        try:
            for verdict in verdicts:
                await self._send(
                    f"verdict_{verdict.cursor}", f"verdict.{verdict.kind}", verdict.at, verdict
                )
                cursor = verdict.cursor
        finally:
            if cursor != after:
                await self._save(event=await read(lambda reader: reader.cursors.event_of(cursor)))
        return bool(verdicts)

    async def _with_new_alerts(self, progress: Document) -> list[dict[str, Any]]:
        """The outbox, with a message for each kind of alert that has begun or ended."""
        outbox, before = progress.get("outbox", []), progress.get("open", [])
        if (found := self._service.alerts.found) is None:
            return outbox
        now, kinds = time.time(), sorted({alert.kind for alert in found})
        for kind in sorted({*kinds} ^ {*before}):
            alerts: list[Alert] = [alert for alert in found if alert.kind == kind]
            outbox.append(
                {
                    "id": f"alert_{kind}_{int(now * 1e6)}",
                    "type": "alert.raised" if alerts else "alert.cleared",
                    "timestamp": iso(now),
                    "data": {"kind": kind, "alerts": msgspec.to_builtins(alerts)},
                }
            )
        if kinds != before:
            await self._save(open=kinds, outbox=outbox)
        return outbox

    async def _send(self, id: str, type: str, timestamp: str, data: Any) -> None:
        if not self._service.writer.is_leading:
            raise _NotAccepted("this server no longer leads")
        body = msgspec.json.encode({"type": type, "timestamp": timestamp, "data": data})
        url, headers = self._receiver.url, self._receiver.headers(id, body)
        try:
            # A redirect would lead to an address that the operator did not give.
            async with self._client.post(
                url, data=body, headers=headers, allow_redirects=False
            ) as reply:
                status = reply.status
        except (aiohttp.ClientError, TimeoutError) as error:
            raise _NotAccepted(error.__class__.__name__) from None
        if not 200 <= status < 300:
            raise _NotAccepted(f"status {status}")
        self._pause = FIRST_PAUSE

    async def _save(self, **changes: Any) -> Document:
        return await self._service.documents.update(_PROGRESS, lambda old: old | changes)
