"""A small detector-like job with every part that a GPU changes. torchrun runs it as a script."""

import sys

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, DistributedSampler
from toy_job import QUIET

from mmfoundation.cnn import ConvModule
from mmfoundation.ops import roi_align
from mmfoundation.parallel import DataContainer, MMDistributedDataParallel, collate
from mmfoundation.runner import (
    DistSamplerSeedHook,
    EpochBasedRunner,
    Fp16OptimizerHook,
    auto_fp16,
    init_dist,
    set_random_seed,
)

ON_GPU = torch.cuda.is_available()
HALF = torch.float16 if ON_GPU else torch.bfloat16


def sample(index):
    """An image that is bright or dark inside its box."""
    image, label = torch.zeros(3, 16, 16), index % 2
    image[:, 4:12, 2 + index % 3 : 10] = 2 * label - 1
    box, labels = torch.tensor([[2.0, 4, 10, 12]]), torch.tensor([label])
    return dict(img=DataContainer(image, stack=True), boxes=DataContainer(box), labels=DataContainer(labels))


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = ConvModule(
            3, 16, 3, padding=1, conv_cfg=dict(type="DCNv2"), norm_cfg=dict(type="MMSyncBN")
        )
        self.head = nn.Linear(16, 2)
        self.fp16_enabled, self.seen = False, set()

    @auto_fp16(apply_to=("img",))
    def forward(self, img, boxes, labels):
        rois = torch.cat([F.pad(each, (1, 0), value=index) for index, each in enumerate(boxes)])
        logits = self.head(roi_align(self.conv(img), rois, 2).mean((2, 3)))
        self.seen.add(f"{logits.device.type} {logits.dtype}")
        return F.cross_entropy(logits.float(), torch.cat(labels))

    def train_step(self, batch, optimizer):
        loss = self(**batch)
        return dict(loss=loss, log_vars=dict(loss=loss.item()), num_samples=len(batch["boxes"]))


def train(folder, resume=None):
    set_random_seed(1 if resume else 0)
    model = Classifier().to("cuda" if ON_GPU else "cpu")
    wrapped = MMDistributedDataParallel(model, device_ids=[torch.cuda.current_device()] if ON_GPU else None)
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    runner = EpochBasedRunner(wrapped, optimizer=optimizer, work_dir=folder, logger=QUIET, max_epochs=3)
    precision = Fp16OptimizerHook(loss_scale=dict(init_scale=128.0, growth_interval=5), dtype=HALF)
    runner.register_training_hooks(dict(policy="step", step=[2]), precision, dict(interval=1))
    runner.register_hook(DistSamplerSeedHook())
    if resume:
        runner.resume(resume)
    samples = [*map(sample, range(16 * runner.world_size))]
    loader = DataLoader(
        samples, 4, sampler=DistributedSampler(samples), collate_fn=lambda batch: collate(batch, 4)
    )
    runner.run([loader], [("train", 1)])
    weights = {name: tensor.cpu() for name, tensor in model.state_dict().items()}
    return dict(weights=weights, loss=runner.outputs["log_vars"]["loss"], seen=sorted(model.seen))


if __name__ == "__main__":
    init_dist("pytorch", backend="nccl")
    folder = sys.argv[1]
    unbroken = train(f"{folder}/unbroken")
    torch.distributed.barrier()
    resumed = train(f"{folder}/resumed", resume=f"{folder}/unbroken/epoch_1.pth")
    if torch.distributed.get_rank() == 0:
        torch.save([torch.distributed.get_backend()[:4], unbroken, resumed], f"{folder}/outcome.pt")
    torch.distributed.destroy_process_group()
