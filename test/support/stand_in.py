"""The GPU back ends' host code over a stand-in for HIP, which only logs what is launched."""

BACKEND = "amd-hollow"


class StandIn:
    def __init__(self, tools, folder):
        self._log = folder / "launches"
        self.env = {
            "ONNX_TO_HIP_HIP_LIBRARY": str(tools.bin / "../test/runtime/model/libhollow-hip.so"),
            "ONNX_TO_HIP_KERNEL": "",
            "STAND_IN_ARCHITECTURE": "gfx1201",
            "STAND_IN_LOG": str(self._log),
        }

    def take_launches(self):
        """Those since the last call."""
        launches = self._log.read_text().split()
        self._log.unlink()
        return launches
