#include "onnx-to-hip/Driver/Process.h"

#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/Signals.h"

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fcntl.h>
#include <pthread.h>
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

/// MLIR's parser recurses without a limit. Any other fault ends the process as it would have.
void refuseStackOverflow(const char *subject) {
  static std::array<char, 1 << 16> spareStack;
  static const char *name = subject;
  static void *stackEnd = nullptr;
  size_t bytes = 0;
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return;
  pthread_attr_getstack(&attributes, &stackEnd, &bytes);
  pthread_attr_destroy(&attributes);
  const stack_t spare{spareStack.data(), 0, spareStack.size()};
  struct sigaction action = {};
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND;
  action.sa_sigaction = [](int, siginfo_t *fault, void *) {
    if (std::abs(reinterpret_cast<intptr_t>(fault->si_addr) -
                 reinterpret_cast<intptr_t>(stackEnd)) < 1 << 20)
      exitWithError(const_cast<char *>(name),
                    "the number of nested levels exhausts the stack; expected at most 100", false);
  };
  if (sigaltstack(&spare, nullptr) == 0) sigaction(SIGSEGV, &action, nullptr);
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
  refuseStackOverflow(subject);
  blockWriteSignals();
  occupyClosedStreams();
}

} // namespace onnx_to_hip
