import logging

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

from mmfoundation.cnn import Conv2dRFSearchOp
from mmfoundation.runner import CheckpointHook, EpochBasedRunner, OptimizerHook, RFSearchHook

SEARCH = dict(step=0, max_step=9, search_interval=1, exp_rate=0.5, init_alphas=0.002, mmin=1, mmax=24)
SEARCH |= dict(num_branches=2, skip_layer=["stem"])


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.stem, self.wide, self.point = nn.Conv2d(1, 2, 3), nn.Conv2d(2, 2, 3, 1, 4, 4), nn.Conv2d(2, 1, 1)

    def train_step(self, batch, optimizer):
        return dict(loss=(self.point(self.wide(self.stem(batch))) - 1).square().mean())


def search(folder, resume=None):
    model, hook = Net(), RFSearchHook(config=dict(search=SEARCH), verbose=False)
    hook.init_model(model)
    optimizer, logger = torch.optim.SGD(model.parameters(), 0.01), logging.Logger("quiet", logging.ERROR)
    runner = EpochBasedRunner(model, optimizer=optimizer, work_dir=str(folder), logger=logger, max_epochs=4)
    for each in (OptimizerHook(), CheckpointHook(interval=1), hook):
        runner.register_hook(each)
    if resume:
        runner.resume(resume)
    images = torch.randn(2, 1, 20, 20, generator=torch.Generator().manual_seed(0))
    runner.run([torch.utils.data.DataLoader(images)], [("train", 1)])
    return model


def test_branches_mix_by_their_weights_and_settle_on_the_mean():
    conv, x = nn.Conv2d(2, 3, (3, 1), dilation=(4, 1)), torch.randn(1, 2, 15, 9)
    layer = Conv2dRFSearchOp(conv, SEARCH, verbose=False)
    layer.branch_weights.data = torch.tensor([1.0, -3.0])
    near, far = (F.conv2d(x, conv.weight, conv.bias, 1, (rate, 0), (rate, 1)) for rate in (2, 6))
    assert_close(layer(x), 0.25 * near + 0.75 * far)
    layer.estimate_rates()
    assert (conv.dilation, conv.padding) == ((5, 1), (5, 0))
    assert_close(layer(x), conv(x))


def test_a_search_resumes_exactly_and_its_result_can_be_fixed(tmp_path):
    found = search(tmp_path / "whole")
    assert (type(found.stem), type(found.point)) == (nn.Conv2d, nn.Conv2d)
    assert found.wide.op_layer.dilation != (4, 4)
    resumed = search(tmp_path / "resumed", tmp_path / "whole/epoch_2.pth")
    assert_close(resumed.state_dict(), found.state_dict(), rtol=0, atol=0)

    fixed, file = Net(), tmp_path / "resumed/local_search_config_step4.json"
    RFSearchHook("fixed_single_branch", dict(search=SEARCH), file).init_model(fixed)
    assert fixed.wide.dilation == fixed.wide.padding == found.wide.op_layer.dilation
    with pytest.raises(KeyError, match=r"no dilation for module\.wide"):
        RFSearchHook("fixed_multi_branch", dict(search=SEARCH)).init_model(Net())
