"""Sentence embeddings from a model in the ONNX format, on Hugging Face or in a folder.

Pooling and the default prompt follow the model's Sentence Transformers files (Reimers and Gurevych,
"Sentence-BERT", EMNLP 2019). A model that asks for a step which is not implemented is refused.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_128

from demur.core.extras import require_extra
from demur.errors import InputError
from demur.features.cells import Vector

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
# In order of choice. The quantised one is a quarter of the size, and quicker.
_GRAPHS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_POOLING, _PROMPTS = "1_Pooling/config.json", "config_sentence_transformers.json"
_MODULES = "modules.json"
_MAX_TOKENS = 256  # What sentence models are commonly trained on. Time grows with its square.
_MAX_CHARACTERS = 16 * _MAX_TOKENS

_POOLERS: dict[str, Callable[[Vector], Vector]] = {
    "mean": lambda tokens: tokens.mean(axis=0),
    "cls": lambda tokens: tokens[0],
    "lasttoken": lambda tokens: tokens[-1],
    "max": lambda tokens: tokens.max(axis=0),
}
_SAME_DIRECTION = {"mean_sqrt_len": "mean"}  # Vectors are normalised, so their scale is lost.


class SentenceModel:
    """A loaded model, which turns a text into a vector.

    `revision` is a commit on Hugging Face. With `legacy`, it reads the files as 0.2.0 did, which
    knew no prompt and pooled by the mean or the first token. Its states learned those vectors.
    """

    def __init__(self, name: str, revision: str | None = None, legacy: bool = False) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        folder, self.revision = _located(name, revision)
        graph, vocabulary = _graph(folder), folder / _TOKENIZER
        if graph is None or not vocabulary.is_file():
            raise FileNotFoundError("it needs tokenizer.json, and model.onnx or onnx/model.onnx")
        tokenizer = Tokenizer.from_file(str(vocabulary))
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=_MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # So that sums do not depend on the number of cores.
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._inputs = [given.name for given in self._session.get_inputs()]

        self._legacy, self._prompt = legacy, "" if legacy else _default_prompt(folder)
        if legacy:
            first = _config(folder, _POOLING).get("pooling_mode_cls_token")
            self._pooling = "cls" if first else "mean"
        elif self._output("a").ndim == 2:
            self._pooling = _pooling(folder, self._prompt)
        else:
            self._pooling = "mean"  # Unused: the graph pools by itself.
        self.size = len(self.embed("a"))

        # Saved states hold this digest, so the spellings of these two modes must stay.
        mode = {"mean": "", "cls": "first"}.get(self._pooling, self._pooling)
        digest = xxh3_128(graph.read_bytes())
        digest.update(vocabulary.read_bytes() + (mode + self._prompt).encode())
        self.digest = digest.hexdigest()

    def embed(self, text: str) -> Vector:
        """The text's embedding, of length 1."""
        output = self._output(text)
        vector = _POOLERS[self._pooling](output) if output.ndim == 2 else output
        return vector / (np.sqrt(np.square(vector).sum()) or 1.0)

    def _output(self, text: str) -> Vector:
        """One text at a time: in a batch, padding and the quantiser's scale depend on the rest."""
        tokens = self._tokenizer.encode(self._prompt + text[:_MAX_CHARACTERS]).ids
        ids = np.array([tokens or [0]], np.int64)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        if not self._legacy:
            known["position_ids"] = np.arange(ids.size, dtype=np.int64)[None]
        inputs = {name: known.get(name, np.zeros_like(ids)) for name in self._inputs}
        return self._session.run(None, inputs)[0][0].astype(np.float64)


@lru_cache(maxsize=4)
def load(name: str, revision: str | None = None, legacy: bool = False) -> SentenceModel:
    """A `SentenceModel`, which all learners in the process share."""
    for module in ("onnxruntime", "tokenizers", "huggingface_hub"):
        require_extra(module, "embed")
    try:
        return SentenceModel(name, revision, legacy)
    except Exception as error:  # The libraries raise many classes, with no common base.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot load the embedding model {name!r}: {cause}") from None


def _pooling(folder: Path, prompt: str) -> str:
    """The key in `_POOLERS` that a model asks for, in either of the two ways to write it."""
    for module in _config(folder, _MODULES):
        if (step := module["type"].rpartition(".")[2]) not in (
            "Transformer",
            "Pooling",
            "Normalize",
        ):
            raise ValueError(f"it has a {step} module that its ONNX graph leaves out")
    config = _config(folder, _POOLING)
    if prompt and not config.get("include_prompt", True):
        raise ValueError("it leaves its prompt out of the pooling, which is not supported")
    flags = [key for key, is_on in config.items() if key.startswith("pooling_mode_") and is_on]
    asked = config.get("pooling_mode") or [flag.removeprefix("pooling_mode_") for flag in flags]
    modes = [asked] if isinstance(asked, str) else asked or ["mean"]
    mode = " and ".join(each.removesuffix("_tokens").removesuffix("_token") for each in modes)
    if (mode := _SAME_DIRECTION.get(mode, mode)) not in _POOLERS:
        raise ValueError(
            f"its pooling is {mode}, and only one of {', '.join(_POOLERS)} is supported"
        )
    return mode


def _default_prompt(folder: Path) -> str:
    config = _config(folder, _PROMPTS)
    if (name := config.get("default_prompt_name")) is None:
        return ""
    if name not in config.get("prompts", {}):
        raise ValueError(f"{_PROMPTS} lacks its default prompt {name!r}")
    return config["prompts"][name]


def _config(folder: Path, file: str) -> Any:
    return json.loads((folder / file).read_bytes()) if (folder / file).is_file() else {}


def _located(name: str, revision: str | None) -> tuple[Path, str | None]:
    """A model's folder, and its commit if it is from Hugging Face.

    Files in the cache are used as they are, so a new upload changes nothing.
    """
    path = Path(name).expanduser()
    if path.is_dir():
        return path, None
    if name.startswith(".") or path.is_absolute() or path.exists():
        raise FileNotFoundError("there is no such folder")
    import huggingface_hub as hub

    tokenizer = hub.try_to_load_from_cache(name, _TOKENIZER, revision=revision)
    if not isinstance(tokenizer, str):
        try:
            tokenizer = hub.hf_hub_download(name, _TOKENIZER, revision=revision)
        except (hub.errors.EntryNotFoundError, hub.errors.HfHubHTTPError):
            wanted = f"its revision {revision}" if revision else "it"
            raise FileNotFoundError(
                f"it is no folder, and Hugging Face did not serve {wanted}"
            ) from None
    folder = Path(tokenizer).parent  # The cache names it after the commit.

    def fetch(file: str) -> None:
        if hub.try_to_load_from_cache(name, file, revision=folder.name) is None:
            with suppress(hub.errors.EntryNotFoundError):
                hub.hf_hub_download(name, file, revision=folder.name)

    if name != DEFAULT_MODEL:  # It has none of these.
        for file in (_MODULES, _POOLING, _PROMPTS):
            fetch(file)
    for file in _GRAPHS:
        if _graph(folder) is None:
            fetch(file)
    return folder, folder.name


def _graph(folder: Path) -> Path | None:
    return next((folder / file for file in _GRAPHS if (folder / file).is_file()), None)
