"""A check that both generations' environments share."""

from mmfoundation.compat import repairs
from mmfoundation.compat.repairs.engine import apply_repairs
from mmfoundation.compat.repairs.reach import repairs_for


def check_repairs(packages):
    """Each of these packages' own repairs matches, and every repaired file compiles and needs no more."""
    folders = {folder.name: folder for folder in repairs.installed_folders()}
    for folder in map(folders.__getitem__, packages):
        assert repairs.misses(folder) == []
        files = list(repairs.repaired_files(folder))
        assert files
        for file in files:
            compile(file.after, file.path, "exec")
            assert not apply_repairs(file.after.decode(), repairs_for(folder / file.path)).counts
