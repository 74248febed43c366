"""The API reference finds packages by itself, and fails on a docstring that does not parse."""

import api_reference
import pytest


@pytest.mark.parametrize(("name", "docstring"), [("sound", "Uses `a`."), ("broken", "Uses `a.")])
def test_a_new_package_is_found_and_checked(tmp_path, monkeypatch, capsys, name, docstring):
    for folder in ("", "new", "_private"):
        (tmp_path / name / folder).mkdir()
        source = f'__all__ = ["shown"]\ndef shown(a):\n    "{docstring}"\ndef hidden(): ...\n'
        (tmp_path / name / folder / "__init__.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)

    status = api_reference.build(name, tmp_path / "site")

    assert bool(status) == (name == "broken") == (f"{name}.new.shown" in capsys.readouterr().err)
    [page] = (tmp_path / "site").glob(f"{name}.*.html")
    assert f'id="{name}.new.shown"' in page.read_text(encoding="utf-8")
    assert "new.hidden" not in page.read_text(encoding="utf-8")
