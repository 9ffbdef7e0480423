"""A folder in which a test compiles one model, or is refused."""

from reference import TOLERANCE, worst_row_error
from toolchain import save_inputs


class Workspace:
    """Compiles and runs model.onnx in one folder."""

    def __init__(self, tools, folder):
        self.tools, self.folder = tools, folder
        self.source, self.output = folder / "model.onnx", folder / "model.so"

    def save(self, model):
        self.source.write_bytes(model.SerializeToString())

    def compile(self, *flags, status=0):
        return self.tools.call("onnx-to-hip", self.source, "-o", self.output, *flags, status=status)

    def refusal(self, *flags):
        before = sorted(self.folder.iterdir())
        message = self.compile(*flags, status=1).stderr
        assert sorted(self.folder.iterdir()) == before
        return message

    def check(self, feeds, expected):
        for name, got in self.tools.outputs(self.output, feeds, expected, "cpu").items():
            assert worst_row_error(got, expected[name]) < TOLERANCE, name

    def failed_run(self, feeds):
        inputs = save_inputs(self.folder, feeds)
        return self.tools.call("hip-run", self.output, "--backend", "cpu", *inputs, status=1).stderr

    def check_layer(self, layer, rng):
        feeds = layer.feeds(rng, 3)
        self.check(feeds, {"y": layer.expected(feeds)})
