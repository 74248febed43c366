import pytest
import torch


@pytest.fixture(autouse=True)
def _one_thread():
    """As in the child processes, whose bits these tests compare: sums depend on the number of threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
