"""When a saved position may be resumed."""

import pytest

from lastword.config import load_pipeline
from lastword.engine.state_folder import StateFolder
from lastword.errors import CannotRun


@pytest.fixture
def resume(target, tmp_path):
    """A job has read topics a and b, and left a checkpoint."""
    pipeline, said = load_pipeline(target.pipeline_file([])), []
    target.apply([])
    with StateFolder(tmp_path / "state") as state:
        assert state.resume_point(pipeline, {"a": "1", "b": "2"}, said.append) is None
        (state.checkpoints / "job/chk-7").mkdir(parents=True)
        (state.checkpoints / "job/chk-7/_metadata").touch()
        yield lambda topics, chosen=None: (state.resume_point(pipeline, topics, said.append, chosen), "".join(said))


def test_an_added_topic_resumes(resume):
    point, said = resume({"a": "1", "b": "2", "c": "3"})
    assert point.endswith("/chk-7") and not said


@pytest.mark.parametrize(("topics", "why"), [({"a": "1"}, "no longer read"), ({"a": "1", "b": "9"}, "made anew")])
def test_other_changes_start_again_and_refuse_a_chosen_savepoint(resume, topics, why):
    with pytest.raises(CannotRun, match=why):
        resume(topics, "file:///savepoint")
    point, said = resume(topics)
    assert point is None and why in said
    assert resume(topics, "file:///later")[0] == "file:///later"
