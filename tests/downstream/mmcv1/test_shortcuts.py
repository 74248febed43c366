"""The toolboxes under MMFOUNDATION_FAST=1, beside their own code."""

import shortcut_outcomes
from installed_repos import check_shortcuts


def test_each_shortcut_finds_its_place():
    check_shortcuts(["mmdet", "mmpose"])


def test_the_shortcuts_change_no_result(tmp_path):
    shortcut_outcomes.compare(tmp_path)
