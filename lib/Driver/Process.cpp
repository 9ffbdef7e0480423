#include "onnx-to-hip/Driver/Process.h"

#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/Signals.h"

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fcntl.h>
#include <unistd.h>

namespace onnx_to_hip {
namespace {

/// It must not allocate.
[[noreturn]] void exitWithError(void *subject, const char *reason, bool /*wantsCrashReport*/) {
  std::fprintf(stderr, "%s: error: %s\n", static_cast<const char *>(subject), reason);
  llvm::sys::RunInterruptHandlers(); // Removes temporary files.
  std::_Exit(EXIT_FAILURE);
}

[[noreturn]] void exitOutOfMemory(void *subject, const char * /*reason*/, bool wantsCrashReport) {
  exitWithError(subject, "out of memory", wantsCrashReport);
}

/// Merely ignoring them would not last, because LLVM installs handlers.
void blockWriteSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  sigaddset(&signals, SIGXFSZ);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
}

/// Otherwise a file could get the number of a closed stream, and with it the messages.
void occupyClosedStreams() {
  int file = 0;
  do file = open("/dev/null", O_RDONLY);
  while (file >= 0 && file <= STDERR_FILENO);
  if (file >= 0) close(file);
}

} // namespace

void failWithoutCrashing(const char *subject) {
  llvm::install_fatal_error_handler(exitWithError, const_cast<char *>(subject));
  llvm::install_bad_alloc_error_handler(exitOutOfMemory, const_cast<char *>(subject));
  llvm::install_out_of_memory_new_handler();
  blockWriteSignals();
  occupyClosedStreams();
}

} // namespace onnx_to_hip
