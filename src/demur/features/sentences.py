"""Sentence embeddings from a model in the ONNX format, on Hugging Face or in a folder."""

import json
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
from xxhash import xxh3_128

from demur.core.extras import require_extra
from demur.errors import InputError
from demur.features.cells import Vector

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
# In order of choice. The quantised one is a quarter of the size, and quicker.
_GRAPHS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TOKENIZER, _POOLING = "tokenizer.json", "1_Pooling/config.json"
_MAX_TOKENS = 256  # What sentence models are commonly trained on. Time grows with its square.
_MAX_CHARACTERS = 16 * _MAX_TOKENS


class SentenceModel:
    def __init__(self, name: str) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        folder = _folder(name)
        graph, vocabulary, pooling = _graph(folder), folder / _TOKENIZER, folder / _POOLING
        if graph is None or not vocabulary.is_file():
            raise FileNotFoundError("it needs tokenizer.json, and model.onnx or onnx/model.onnx")
        modes = json.loads(pooling.read_bytes()) if pooling.is_file() else {}
        self._first_token = bool(modes.get("pooling_mode_cls_token"))
        digest = xxh3_128(graph.read_bytes())
        digest.update(vocabulary.read_bytes() + b"first" * self._first_token)
        self.digest = digest.hexdigest()

        tokenizer = Tokenizer.from_file(str(vocabulary))
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=_MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # So that sums do not depend on the number of cores.
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._inputs = [given.name for given in self._session.get_inputs()]
        self.size = len(self.embed("a"))

    def embed(self, text: str) -> Vector:
        """A vector of length 1.

        One text at a time: in a batch, padding and the quantiser's scale depend on the others.
        """
        ids = np.array([self._tokenizer.encode(text[:_MAX_CHARACTERS]).ids or [0]], np.int64)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        inputs = {name: known.get(name, np.zeros_like(ids)) for name in self._inputs}
        vector = self._session.run(None, inputs)[0][0].astype(np.float64)
        if vector.ndim == 2:
            vector = vector[0] if self._first_token else vector.mean(axis=0)
        return vector / (np.sqrt(np.square(vector).sum()) or 1.0)


@lru_cache(maxsize=4)
def load(name: str) -> SentenceModel:
    """All learners in a process share a model."""
    for module in ("onnxruntime", "tokenizers", "huggingface_hub"):
        require_extra(module, "embed")
    try:
        return SentenceModel(name)
    except Exception as error:  # The libraries raise many classes, with no common base.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot load the embedding model {name!r}: {cause}") from None


def _folder(name: str) -> Path:
    path = Path(name).expanduser()
    if path.is_dir():
        return path
    if name.startswith(".") or path.is_absolute() or path.exists():
        raise FileNotFoundError("there is no such folder")
    import huggingface_hub as hub

    # A cached model is used as it is: no request is made, and a new upload changes nothing.
    cached = hub.try_to_load_from_cache(name, _TOKENIZER)
    if isinstance(cached, str) and _graph(Path(cached).parent):
        return Path(cached).parent
    try:
        folder = Path(hub.hf_hub_download(name, _TOKENIZER)).parent
    except (hub.errors.EntryNotFoundError, hub.errors.HfHubHTTPError):
        raise FileNotFoundError("it is no folder, and Hugging Face did not serve it") from None
    for file in (_POOLING, *_GRAPHS):
        with suppress(hub.errors.EntryNotFoundError):
            hub.hf_hub_download(name, file)
        if _graph(folder):
            break
    return folder


def _graph(folder: Path) -> Path | None:
    return next((folder / file for file in _GRAPHS if (folder / file).is_file()), None)
