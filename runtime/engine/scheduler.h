/* Decides whose tokens a step computes.
 *
 * Sequences run in the order in which they came. If the cache is full, the youngest gives its room
 * back and waits at the head of the queue. The oldest always fits, so every sequence ends. */
#ifndef RUNTIME_ENGINE_SCHEDULER_H
#define RUNTIME_ENGINE_SCHEDULER_H

#include "answer.h"

/* One list in that order: first the running answers, and then the waiting ones. */
typedef struct rt_scheduler {
  rt_answer *oldest, *youngest;
  int64_t running, waiting, preemptions;
} rt_scheduler;

void rt_queue_answer(rt_scheduler *scheduler, rt_answer *answer);
void rt_remove_answer(rt_scheduler *scheduler, rt_answer *answer);
/* NULL if it is gone. */
rt_answer *rt_find_answer(const rt_scheduler *scheduler, int64_t number);

/* Fills the machinery's pass, and reserves its room. */
void rt_schedule(rt_scheduler *scheduler, rt_machinery *own);

#endif
