"""Checks that both generations' environments share."""

from mmfoundation.compat import repairs, repos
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


def check_shortcuts(packages):
    """Each of these packages' shortcuts finds its place in the release that is installed."""
    folders = {folder.name: folder for folder in repairs.installed_folders()}
    for folder in map(folders.__getitem__, packages):
        shortcuts = repos.release_at(folder).repo.shortcuts
        assert shortcuts
        for own in shortcuts:
            assert apply_repairs((folder / own.files).read_text(encoding="utf-8"), [own.repair]).counts, (
                own.files
            )
