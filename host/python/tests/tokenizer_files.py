"""Real tokenizers, from the Hugging Face hub."""

from functools import cache

# It reads HF_ENDPOINT as it is imported, which must be before a test points that elsewhere.
from huggingface_hub import hf_hub_download


@cache
def tokenizer_of(model):
    return hf_hub_download(model, "tokenizer.json")
