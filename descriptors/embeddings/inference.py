"""Loading an embedding model with torch and running it on an image."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
lazy import torch
lazy import transformers

from descriptors.embeddings.model_files import (
    ModelIdentity,
    ModelUnavailableError,
    fetch_model_directory,
)
from descriptors.vectors import Vector

_MODEL_INPUT_SIDE = 140
# All DINOv2 models were trained with ImageNet's channel statistics.
_CHANNEL_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
_CHANNEL_STD = np.array([0.229, 0.224, 0.225], np.float32) * 255


def compute_embedding(rgb: NDArray[np.uint8], identity: ModelIdentity) -> Vector:
    """Embed (H, W, 3) RGB of any size. Returns (identity.dimensions,), unit length.

    The model's own pipeline takes the class token of a 224 px center crop. We resize the whole
    image to 140 px and add the mean patch token, which ranks as well at 40% of the cost.
    """
    model = _load_model(identity)
    input_size = (_MODEL_INPUT_SIDE, _MODEL_INPUT_SIDE)
    resized = np.asarray(Image.fromarray(rgb).resize(input_size, Image.Resampling.BICUBIC))
    pixels = torch.from_numpy((resized - _CHANNEL_MEAN) / _CHANNEL_STD).permute(2, 0, 1)
    with torch.inference_mode():
        tokens = model(pixels[None].to(model.device, model.dtype)).last_hidden_state[0]
    tokens = tokens.float().cpu().numpy()
    patch_count = (_MODEL_INPUT_SIDE // model.config.patch_size) ** 2
    class_token = _normalize_vector(tokens[0])
    mean_patch_token = _normalize_vector(tokens[-patch_count:].mean(axis=0))
    return _normalize_vector(class_token + mean_patch_token)


def _normalize_vector(vector: Vector) -> Vector:
    return vector / np.linalg.norm(vector)


@lru_cache(maxsize=2)
def _load_model(identity: ModelIdentity) -> Any:
    directory = fetch_model_directory(identity)
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    cpu_features = torch.cpu.get_capabilities()
    # bfloat16 is over twice as fast on a CPU that supports it, and slower where it is emulated.
    has_bfloat16 = cpu_features.get("avx512_bf16") or cpu_features.get("amx_bf16")
    dtype = torch.bfloat16 if accelerator is None and has_bfloat16 else torch.float32
    transformers.logging.disable_progress_bar()
    try:
        model = transformers.AutoModel.from_pretrained(
            directory, use_safetensors=True, trust_remote_code=False, dtype=dtype
        )
    except Exception as error:  # transformers, safetensors and torch each raise their own types.
        raise ModelUnavailableError(
            f"The model in {directory} cannot be loaded. Delete it and fetch it again. "
            f"Cause: {error}"
        ) from error
    return model.to(accelerator or "cpu").eval()
