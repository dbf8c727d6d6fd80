"""The pages' scripts. Their address changes with their content, so browsers can cache them."""

import hashlib
from importlib.resources import files

from starlette.responses import Response

from demur.service.endpoints import Call, Endpoint
from demur.service.limits import Refusal

_FILES = files("demur.service").joinpath("static").iterdir()
_SCRIPTS = {file.name: file.read_bytes() for file in _FILES if file.name.endswith(".js")}
_VERSION = hashlib.sha256(b"".join(sorted(_SCRIPTS.values()))).hexdigest()[:12]

FOLDER = f"static/{_VERSION}"


async def script(call: Call) -> Response:
    """One of the scripts."""
    if (content := _SCRIPTS.get(call.request.path_params["name"])) is None:
        raise Refusal(404, "the service has no such script")
    headers = {"cache-control": "max-age=31536000, immutable"}
    return Response(content, headers=headers, media_type="text/javascript")


ENDPOINTS = [Endpoint("GET", "/static/{version}/{name}", script, "anyone")]
