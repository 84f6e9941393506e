"""Event files as TensorBoard itself reads them."""

from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray


def scalars(folder):
    """For each tag, its steps and values."""
    return read(EventAccumulator(str(folder), tensor_size_guidance={"scalars": 0}))


def read(reader):
    reader.Reload()
    tags = reader.PluginTagToContent("scalars")
    return {tag: [(each.step, make_ndarray(each.tensor_proto).item()) for each in reader.Tensors(tag)] for tag in tags}
