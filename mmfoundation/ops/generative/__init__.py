"""The resampling and the activations of StyleGAN and its relatives."""

__all__: list[str] = []
