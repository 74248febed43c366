"""AlexNet, with the state-dict keys of torchvision's."""

from torch import Tensor, nn

from mmfoundation.cnn._backbone import load_or_draw

__all__ = ["AlexNet"]

# Channels in and out, kernel size, stride, padding, and whether a pooling follows.
_CONVOLUTIONS = [
    (3, 64, 11, 4, 2, True),
    (64, 192, 5, 1, 2, True),
    (192, 384, 3, 1, 1, False),
    (384, 256, 3, 1, 1, False),
    (256, 256, 3, 1, 1, True),
]


class AlexNet(nn.Module):
    """Returns a map of 256 channels or, if `num_classes` is positive, the logits of 224 by 224 images."""

    def __init__(self, num_classes: int = -1) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.features = nn.Sequential()
        for channels_in, channels_out, size, stride, padding, pooled in _CONVOLUTIONS:
            self.features.extend([nn.Conv2d(channels_in, channels_out, size, stride, padding), nn.ReLU(True)])
            if pooled:
                self.features.append(nn.MaxPool2d(3, stride=2))
        if num_classes > 0:
            self.classifier = nn.Sequential()
            for width in (256 * 6 * 6, 4096):
                self.classifier.extend([nn.Dropout(), nn.Linear(width, 4096), nn.ReLU(True)])
            self.classifier.append(nn.Linear(4096, num_classes))

    def init_weights(self, pretrained: str | None = None) -> None:
        """Load a checkpoint. Without one, torch's initial weights stay."""
        if pretrained is not None:
            load_or_draw(self, pretrained)

    def forward(self, x: Tensor) -> Tensor:
        features = self.features(x)
        return self.classifier(features.flatten(1)) if self.num_classes > 0 else features
