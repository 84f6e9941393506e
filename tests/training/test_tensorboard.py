"""TensorBoard's own reader, on the event files of `train`."""

from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from gemma_keras.training.tensorboard_log import TensorBoardLog
from tests import event_files


def test_an_open_board_follows_a_run_and_forgets_the_steps_that_a_kill_lost(tmp_path):
    reader, first = EventAccumulator(str(tmp_path)), TensorBoardLog(str(tmp_path), 0)
    files = set()
    for step in (1, 2, 3):
        first.on_update({"step": step, "loss": step})
        first.flush()
        files |= {path.stat().st_ino for path in tmp_path.iterdir()}
        assert event_files.read(reader)["loss"][-1] == (step, step)
    assert len(files) == 1

    resumed = TensorBoardLog(str(tmp_path), 1)
    resumed.on_update({"step": 2, "loss": 0.5})
    resumed.close()
    assert event_files.read(reader)["loss"] == [(1, 1), (2, 0.5)]


def test_a_folder_that_cannot_be_written_does_not_stop_training(tmp_path, caplog):
    (tmp_path / "taken").write_text("mine")
    TensorBoardLog(str(tmp_path / "taken"), 0).close()
    assert "training goes on" in caplog.text
    assert (tmp_path / "taken").read_text() == "mine"
