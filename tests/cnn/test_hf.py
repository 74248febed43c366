import pytest
import torch
import torch.nn.functional as F
import transformers
from torch import nn
from torch.testing import assert_close

from mmfoundation.checkpoint import save_checkpoint
from mmfoundation.cnn import MODELS, hf
from mmfoundation.runner import build_optimizer

SMALL = dict(hidden_size=16, num_hidden_layers=3, num_attention_heads=2)
DECODERS = {
    "gpt2": {},
    "gptj": dict(rotary_dim=4),
    "gpt_neox": dict(intermediate_size=8),
    "opt": dict(ffn_dim=8, word_embed_proj_dim=16),
    "llama": dict(intermediate_size=8),
}


def language_model(family, **options):
    config = transformers.AutoConfig.for_model(family, **SMALL, **DECODERS[family], **options)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


@pytest.mark.parametrize("family", DECODERS)
def test_parts_are_those_that_make_the_logits(family):
    model, ids, outputs = language_model(family), torch.tensor([[3, 4, 5]]), []
    for block in hf.hf_get_decoder_blocks(model):
        block.register_forward_hook(lambda _, __, out: outputs.append(out[0] if type(out) is tuple else out))
    logits = model(ids).logits
    assert len(outputs) == hf.hf_get_num_hidden_layers(model.config) == 3
    head = hf.hf_get_lm_head(model)
    assert_close(head(hf.hf_get_decoder_final_norm(model)(outputs[-1])), logits)
    assert_close(head(hf.hf_get_decoder(model)(ids).last_hidden_state), logits)


@pytest.mark.parametrize("family", DECODERS)
def test_parts_of_a_wrapped_model_on_the_meta_device(family):
    with torch.device("meta"):
        model = nn.DataParallel(language_model(family))
    assert hf.hf_get_hidden_size(model) == hf.hf_get_hidden_size(model.module.config) == 16
    assert len(hf.hf_get_decoder_blocks(hf.hf_get_decoder(model))) == hf.hf_get_num_hidden_layers(model) == 3
    assert hf.hf_get_decoder_final_norm(model).weight.is_meta
    assert hf.hf_get_lm_head(model).in_features == 16


def test_missing_parts():
    model = language_model("opt", do_layer_norm_before=False)
    assert hf.hf_get_decoder_final_norm(model) is None
    with pytest.raises(ValueError, match="OPTModel has no language-model head"):
        hf.hf_get_lm_head(model.model)
    with pytest.raises(ValueError, match="the blocks of Linear"):
        hf.hf_get_decoder_blocks(nn.Linear(1, 1))


def published(folder, family="dinov2"):
    config = transformers.AutoConfig.for_model(
        family, **SMALL, image_size=8, patch_size=4, intermediate_size=8
    )
    model = transformers.AutoModel.from_config(config).eval()
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.3)
    model.save_pretrained(folder)
    return model


def backbone(name, **options):
    return MODELS.build(dict(type="HFBackbone", name=str(name), **options))


@pytest.mark.parametrize(("family", "extra"), dict(vit=1, deit=2, dinov2=1, dinov2_with_registers=5).items())
def test_maps_are_the_models_patch_tokens(tmp_path, family, extra):
    model, images = published(tmp_path, family), torch.randn(2, 3, 11, 8)
    options = {} if "dino" in family else {"interpolate_pos_encoding": True}
    expected = model(F.pad(images, (0, 0, 0, 1)), output_hidden_states=True, **options)
    last, first = backbone(tmp_path), backbone(tmp_path, out_indices=[0], final_norm=False)
    last.init_weights()
    assert_close(last(images).permute(0, 2, 3, 1), expected.last_hidden_state[:, extra:].view(2, 3, 2, 16))
    assert_close(first(images)[0].flatten(2).mT, expected.hidden_states[1][:, extra:])
    assert len(first.blocks) == 1


@pytest.mark.parametrize(
    ("frozen", "training"),
    [(0, "embeddings blocks.0 blocks.1 blocks.2 norm"), (2, "blocks.2 norm"), (3, "")],
)
def test_exactly_the_unfrozen_parts_get_gradients(tmp_path, frozen, training):
    published(tmp_path)
    model = backbone(tmp_path, frozen_blocks=frozen, with_cp=True).train()
    model(torch.randn(1, 3, 8, 8, requires_grad=True)).sum().backward()
    for name, parameter in model.named_parameters():
        assert (
            parameter.requires_grad
            == (parameter.grad is not None)
            == name.startswith(tuple(training.split()))
        )
    assert [block.training for block in model.blocks] == [index >= frozen for index in range(3)]


def test_own_checkpoint_and_bad_settings(tmp_path):
    published(tmp_path)
    source, target = backbone(tmp_path), backbone(tmp_path, load_weights=False)
    assert not torch.equal(target.norm.weight, source.norm.weight)
    save_checkpoint(source, tmp_path / "a.pth")
    target.init_weights(str(tmp_path / "a.pth"))
    assert_close(target.state_dict(), source.state_dict())
    assert backbone(tmp_path, hub_options=dict(hidden_dropout_prob=0.25)).embeddings.dropout.p == 0.25
    for option, value in [("out_indices", 3), ("out_indices", []), ("frozen_blocks", 4)]:
        with pytest.raises(ValueError, match=option):
            backbone(tmp_path, **{option: value})
    transformers.GPT2Config().save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="is a gpt2 model"):
        backbone(tmp_path)


def test_learning_rates_decay_towards_the_input(tmp_path):
    def optimizer_of(model, **rules):
        constructor = "LayerwiseDecayOptimizerConstructor"
        return build_optimizer(model, dict(type="SGD", lr=16, constructor=constructor, paramwise_cfg=rules))

    published(tmp_path)
    model = nn.ModuleDict({"backbone": backbone(tmp_path), "head": nn.Linear(1, 1)})
    groups = optimizer_of(
        model, layer_decay_rate=0.5, custom_keys={"cls_token": dict(lr_mult=3)}
    ).param_groups
    rates = dict(zip(dict(model.named_parameters()), (group["lr"] for group in groups), strict=True))
    expected = {"cls_token": 3, "embeddings": 1, "blocks.0": 2, "blocks.1": 4, "blocks.2": 8, "": 16}
    assert rates == {name: next(lr for part, lr in expected.items() if part in name) for name in rates}
    with pytest.raises(ValueError, match="layer_decay_rate"):
        optimizer_of(model, layer_decay_rate=75)
    with pytest.raises(ValueError, match="layers_by_depth"):
        optimizer_of(model["head"], layer_decay_rate=0.5)
