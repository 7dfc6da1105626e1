import pytest
from hub import V1, Hub, gate

POLICY = "artifacts: libops.so\ngrowth: {registers: 8, local: 0}\n"


@pytest.fixture
def hub(tmp_path):
    """A project whose main has one commit, which has saved its snapshot."""
    hub = Hub(tmp_path)
    hub.commit("main", V1 | {"cudagate.yml": POLICY})
    assert gate(hub.push()).status == 0
    yield hub
    hub.close()
