"""Locating, downloading and pinning the files of an embedding model."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar

lazy from huggingface_hub import hf_hub_download, try_to_load_from_cache

_SUPPORTED_MODEL_TYPES = ("dinov2", "dinov2_with_registers")
_CONFIG_FILENAME = "config.json"
_WEIGHTS_FILENAME = "model.safetensors"


class ModelUnavailableError(Exception):
    """The model cannot be fetched or loaded. The message gives the remedy."""


@dataclass(frozen=True, slots=True)
class ModelIdentity:
    """A pinned model. Embeddings are comparable only if their identities are equal."""

    ID_KEYS: ClassVar[Mapping[str, str]] = frozendict(
        name="name", revision="revision", dimensions="dimensions"
    )

    name: str
    revision: str
    """The commit on the Hugging Face Hub or, for a local directory, the weights' SHA-256."""
    dimensions: int


def resolve_model(name: str) -> ModelIdentity:
    """Pin a model, given its name on the Hugging Face Hub or the absolute path of its directory.

    Downloads the model unless it is cached.
    """
    _, identity = _locate_model(name, revision=None)
    return identity


def fetch_model_directory(identity: ModelIdentity) -> Path:
    """Return the directory with exactly the pinned model, downloading it unless it is cached."""
    directory, current_identity = _locate_model(identity.name, identity.revision)
    if current_identity != identity:
        raise ModelUnavailableError(
            f"The model in {directory} has changed since the collection was indexed. "
            f"Restore revision {identity.revision}, or turn `semantic` off and on again."
        )
    return directory


def _locate_model(name: str, revision: str | None) -> tuple[Path, ModelIdentity]:
    if not all(find_spec(package) for package in ("torch", "transformers")):
        raise ModelUnavailableError(
            "Semantic search, and classifiers trained with it, require the `semantic` extra. "
            "With the pip of Pictrace's environment (in a clone, .venv/bin/pip), run "
            "pip install 'pictrace[semantic]', and restart Pictrace."
        )
    try:
        if Path(name).is_absolute():
            directory = Path(name)
            with (directory / _WEIGHTS_FILENAME).open("rb") as weights_file:
                revision = hashlib.file_digest(weights_file, "sha256").hexdigest()
        else:
            directory = _fetch_snapshot(name, revision)
            revision = directory.name
        config = json.loads((directory / _CONFIG_FILENAME).read_bytes())
    except Exception as error:  # The Hub's client also raises the errors of its HTTP library.
        raise ModelUnavailableError(
            f"The model {name} could not be fetched. Check its name and the connection to the "
            f"Hugging Face Hub, or give a directory that contains its {_CONFIG_FILENAME} and "
            f"{_WEIGHTS_FILENAME}. Cause: {error}"
        ) from error
    if (model_type := config.get("model_type")) not in _SUPPORTED_MODEL_TYPES:
        raise ModelUnavailableError(
            f"{name} is not a DINOv2 model: its model_type is {model_type!r}. "
            "Use a model such as facebook/dinov2-small."
        )
    return directory, ModelIdentity(name, revision, config["hidden_size"])


def _fetch_snapshot(name: str, revision: str | None) -> Path:
    """Return the model's directory in the Hub cache, which is named after its commit."""
    commit = _fetch_file(name, _CONFIG_FILENAME, revision).parent.name
    return _fetch_file(name, _WEIGHTS_FILENAME, commit).parent


def _fetch_file(name: str, filename: str, revision: str | None) -> Path:
    """Return the file's path in the Hub cache. Uses the network only on a cache miss."""
    cached_path = try_to_load_from_cache(name, filename, revision=revision)
    if isinstance(cached_path, str):
        return Path(cached_path)
    return Path(hf_hub_download(name, filename, revision=revision))
