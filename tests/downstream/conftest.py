import pytest


@pytest.fixture(scope="session", autouse=True)
def in_a_scratch_folder(tmp_path_factory):
    """The repos write into the working folder: mmpose, for one, a log named INFO."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("work"))
        yield
