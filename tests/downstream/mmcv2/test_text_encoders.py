"""The text encoders of Grounding DINO and GLIP, which were written for transformers 4, on a tiny BERT."""

import pytest
import torch
import transformers
from mmdet.models import BertModel
from mmdet.models.utils import BertEncoderLayer
from torch.testing import assert_close

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", "red", "cup", "blue", "spoon"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert")
    (folder / "vocab.txt").write_text("\n".join(WORDS))
    sizes = dict(hidden_size=16, intermediate_size=16, num_hidden_layers=2, num_attention_heads=2)
    config = transformers.BertConfig(vocab_size=len(WORDS), initializer_range=0.5, **sizes)
    torch.manual_seed(0)
    transformers.BertModel(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def bert(folder):
    return transformers.BertModel.from_pretrained(folder)


def encode_alone(bert, text):
    return bert(torch.tensor([[WORDS.index(word) for word in text.split()]])).last_hidden_state[0]


def test_grounding_dino_reads_each_phrase_apart(bert, folder):
    stops = ["[CLS]", "[SEP]", "."]
    encoder = BertModel(folder, pad_to_max=False, use_sub_sentence_represent=True, special_tokens_list=stops)
    (features,) = encoder.eval()(["red cup. blue spoon."])["embedded"]
    assert_close(features[1:4], encode_alone(bert, "red cup ."))
    assert_close(features[4:7], encode_alone(bert, "blue spoon ."))


def test_glip_ignores_the_padding(bert, folder):
    (features,) = BertModel(folder, max_tokens=8).eval()(["red cup"])["embedded"]
    assert_close(features[:4], encode_alone(bert, "[CLS] red cup [SEP]"))

    layer = BertEncoderLayer(transformers.BertConfig.from_pretrained(folder)).eval()
    layer.load_state_dict(bert.encoder.layer[0].state_dict())
    hidden, masks = torch.randn(1, 8, 16), (torch.arange(8) < 4)[None]
    fused = layer(dict(visual=None, lang=dict(hidden=hidden, masks=masks)))["lang"]["hidden"]
    assert_close(fused[:, :4], bert.encoder.layer[0](hidden[:, :4]))
