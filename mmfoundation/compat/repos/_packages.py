"""What we know about packages that are no repos."""

__all__ = ["ELSEWHERE", "IN_PLACE_OF", "LEFT_OUT", "OPENCV", "PROVIDERS"]

OPENCV = [
    f"opencv-{contrib}python{headless}" for contrib in ("", "contrib-") for headless in ("", "-headless")
]

#: Distributions that are never installed, with the reason.
LEFT_OUT = {
    **dict.fromkeys(["mmcv", "mmcv-full", "mmcv-lite"], "mmfoundation takes its place"),
    **dict.fromkeys(OPENCV, "it would overwrite the OpenCV that mmfoundation came with"),
    **dict.fromkeys(["apex", "multiscaledeformableattention"], "mmfoundation has a stand-in for it"),
    **dict.fromkeys(["argparse", "dataclasses", "pathlib", "typing"], "it is a part of Python"),
    "chumpy": "it does not build, and the repos never import it",
}

#: Distributions that no longer install, and the ones that serve instead.
IN_PLACE_OF = {"mmpycocotools": "pycocotools", "mmlvis": "lvis", "sklearn": "scikit-learn"}

_SAME_NAME = """
    accelerate av cloudpickle colorama debugpy decord descartes diffusers e2cnn easydict einops fairscale
    fire ftfy future fvcore gdown h5py icecream imagecorruptions imageio imgaug imutils iopath ipdb joblib
    kornia lap lmdb loguru lpips lvis mat4py matplotlib motmetrics munkres natsort nltk numba numexpr
    omegaconf onnx onnxruntime openpyxl pandas peft plotly plyfile prettytable psutil ptflops pudb pyclipper
    pycocoevalcap pycocotools pyparsing pyquaternion pytest rapidfuzz rasterio regex requests rich scipy
    seaborn sentencepiece shapely six smplx supervision tabulate tensorboard termcolor terminaltables thop
    tifffile timm tokenizers torchinfo torchmetrics torchprofile torchsummary transformers trimesh wandb
    xformers xtcocotools yacs
"""
#: By the name that is imported, the requirement that provides it. Nothing else is ever installed for an
#: import, since anyone may have put a package of that name on PyPI.
PROVIDERS = {
    **{name: name for name in _SAME_NAME.split()},
    "Cython": "cython",
    "IPython": "ipython",
    "albumentations": "albumentations==1.3.1",  # Later ones ignore arguments that the repos' configs give.
    "attr": "attrs",
    "attrs": "attrs",
    "cityscapesscripts": "cityscapesscripts",
    "importlib_metadata": "importlib-metadata",
    "json_tricks": "json-tricks",
    "nuscenes": "nuscenes-devkit",
    "open_clip": "open-clip-torch",
    "pywt": "pywavelets",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "tensorboardX": "tensorboardx",
}

_FROM_SOURCE = "pip install --no-build-isolation"
#: What to do for packages that must be compiled, or that are not on PyPI. `install` only says so.
ELSEWHERE = {
    "clip": "pip install git+https://github.com/openai/CLIP",
    "detectron2": f"{_FROM_SOURCE} git+https://github.com/facebookresearch/detectron2",
    "flash_attn": f"{_FROM_SOURCE} flash-attn, on a machine with nvcc",
    "mamba_ssm": f"{_FROM_SOURCE} mamba-ssm, on a machine with nvcc",
}
