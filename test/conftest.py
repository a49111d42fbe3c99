from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings and datasets, which is not part of the repository."""
    if not DATA.is_dir():
        pytest.skip("the real recordings and datasets are not beside the checkout, in ../shared/data")
    return DATA


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps prepared models out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def plugins():
    """Unloads the metrics that a test has added."""
    from pose_eval_ros.evaluation.metrics import set_user_metrics
    from pose_eval_ros.io.plugins import use_plugins

    yield
    use_plugins([])
    set_user_metrics([])
