"""Configures lit. CTest passes the build folder and LLVM's tool folder as parameters."""

import os
from pathlib import Path

import lit.formats

params = lit_config.params
build = Path(params["build"]).resolve()
config.name = "onnx-to-hip"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = str(build / "lit")
config.environment["PATH"] = os.pathsep.join(
    [str(build / "bin"), params["llvm_tools"], os.environ["PATH"]]
)

# `%{edit} SCRIPT | %{refused} MESSAGE` spoils the test's own valid IR with sed, and expects that
# hip-opt then fails with the message.
config.substitutions.append(("%{edit}", "grep -v '^//' %s | sed -E"))
config.substitutions.append(("%{refused}", "not hip-opt 2>&1 | grep -F --"))
config.recursiveExpansionLimit = 4
