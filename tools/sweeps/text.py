"""A small BERT with random weights, for the text models to load in place of the published one."""

import atexit
import functools
import shutil
import string
import tempfile
from pathlib import Path

import torch

_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.punctuation, "person"]


@functools.cache
def small_bert() -> str:
    """Its folder. It has the width of BERT-base, which the models' other layers count on."""
    import transformers

    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    Path(folder, "vocab.txt").write_text("\n".join(_TOKENS))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = transformers.BertModel(transformers.BertConfig(vocab_size=len(_TOKENS), num_hidden_layers=1))
    model.save_pretrained(folder)
    return folder
