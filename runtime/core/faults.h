/* Bad values that only the device sees: it records the first, and the host reports it at a wait. */
#ifndef RUNTIME_CORE_FAULTS_H
#define RUNTIME_CORE_FAULTS_H

#include "base/error.h"
#include "buffer.h"
#include "tables/op_jobs.h"

/* Starts zeroed. */
typedef struct rt_faults {
  rt_buffer record; /* An rt_fault. Once a caller's graph has it, any wait may follow a replay. */
  bool armed;       /* A job that can fault was enqueued since the record was last read. */
  bool unreported;
  rt_error found;
} rt_faults;

/* Gives the record for a job that is about to be enqueued. A dry run only allocates it. */
rt_status rt_arm_fault(rt_context *context, rt_fault **record);

/* Call when such jobs are enqueued again, by replaying a graph. */
void rt_rearm_fault(rt_context *context);

/* Waits for the stream, and fails with the first fault since the last such wait. */
rt_status rt_wait(rt_context *context);

/* The same, after work that gave this status. Work that failed halfway keeps its message, and is
 * still waited for: the caller may free its memory next, so no copy may be left in flight. */
rt_status rt_wait_after(rt_context *context, rt_status enqueued);

/* Call before the operators' names go away. The next wait still reports a fault. */
void rt_save_fault(rt_context *context);

#endif
