import subprocess
import sys

import pytest

import mmfoundation
from mmfoundation import config, fileio, image, registry, utils, video, visualization


def test_configs_and_registries_need_no_heavy_library():
    script = """
import sys
from mmfoundation import Config, Registry, load, is_str, __version__
Config.fromstring("a = 1", ".py")
print(*{"torch", "cv2", "yapf", "numpy"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []


@pytest.mark.parametrize("package", [config, fileio, image, registry, utils, video, visualization])
def test_the_top_level_shares_each_name(package):
    for name in package.__all__:
        assert getattr(mmfoundation, name) is getattr(package, name)
    assert set(package.__all__) <= set(dir(mmfoundation))


def test_a_subpackage_is_an_attribute():
    script = "import mmfoundation; print(mmfoundation.fileio.__name__)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "mmfoundation.fileio"


def test_utils_has_the_names_that_mmcv_keeps_there():
    from mmfoundation.utils import Config, Registry

    assert (Config, Registry) == (config.Config, registry.Registry)
    assert "DictAction" in dir(utils)


@pytest.mark.parametrize("module", [mmfoundation, utils])
def test_an_unknown_name_is_an_attribute_error(module):
    with pytest.raises(AttributeError, match="nothing"):
        _ = module.nothing
