#include "pool.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* The next job usually follows within microseconds, far sooner than a sleeping thread wakes. */
enum { YIELDS_BEFORE_SLEEP = 200 };

struct rt_pool {
  pthread_mutex_t lock;
  pthread_cond_t job_posted, job_finished;
  /* All are written under the lock. The atomic ones are also polled without it. */
  rt_pool_work *work;
  void *argument;
  atomic_int free_seats, busy_helpers;
  atomic_bool stopping;
  int32_t helper_count;
  pthread_t helpers[];
};

static void *help(void *argument) {
  rt_pool *pool = argument;
  fesetenv(FE_DFL_ENV);
  for (;;) {
    for (int i = 0; i < YIELDS_BEFORE_SLEEP && pool->free_seats == 0 && !pool->stopping; i++)
      sched_yield();
    pthread_mutex_lock(&pool->lock);
    while (pool->free_seats == 0 && !pool->stopping)
      pthread_cond_wait(&pool->job_posted, &pool->lock);
    if (pool->stopping) {
      pthread_mutex_unlock(&pool->lock);
      return NULL;
    }
    const int32_t seat = pool->free_seats--;
    pool->busy_helpers++;
    pthread_mutex_unlock(&pool->lock);

    pool->work(pool->argument, seat);

    pthread_mutex_lock(&pool->lock);
    if (--pool->busy_helpers == 0) pthread_cond_signal(&pool->job_finished);
    pthread_mutex_unlock(&pool->lock);
  }
}

/* Results must not depend on which thread takes a task, whatever rounding the caller has set. */
static void work_as_helpers_do(rt_pool_work *work, void *argument) {
  fenv_t callers;
  fegetenv(&callers);
  fesetenv(FE_DFL_ENV);
  work(argument, 0);
  fesetenv(&callers);
}

void rt_pool_run(rt_pool *pool, int32_t seats, rt_pool_work *work, void *argument) {
  if (seats <= 1) {
    work_as_helpers_do(work, argument);
    return;
  }
  pthread_mutex_lock(&pool->lock);
  pool->work = work;
  pool->argument = argument;
  pool->free_seats = seats - 1;
  pthread_mutex_unlock(&pool->lock);
  pthread_cond_broadcast(&pool->job_posted);

  work_as_helpers_do(work, argument);

  /* Every task is claimed, so a helper that has not arrived yet is not waited for. */
  pthread_mutex_lock(&pool->lock);
  pool->free_seats = 0;
  pthread_mutex_unlock(&pool->lock);
  for (int i = 0; i < YIELDS_BEFORE_SLEEP && pool->busy_helpers > 0; i++) sched_yield();
  pthread_mutex_lock(&pool->lock);
  while (pool->busy_helpers > 0) pthread_cond_wait(&pool->job_finished, &pool->lock);
  pthread_mutex_unlock(&pool->lock);
}

/* Returns an errno value. Helpers block all signals, which belong to the application's threads. */
static int start_helpers(rt_pool *pool, int32_t count) {
  sigset_t all, previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  int failure = 0;
  while (pool->helper_count < count && !failure) {
    failure = pthread_create(&pool->helpers[pool->helper_count], NULL, help, pool);
    pool->helper_count += !failure;
  }
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  return failure;
}

rt_status rt_pool_create(int32_t threads, rt_error *error, rt_pool **pool) {
  rt_pool *created = calloc(1, sizeof *created + (size_t)threads * sizeof(pthread_t));
  if (!created) return rt_out_of_host_memory(error);
  pthread_mutex_init(&created->lock, NULL);
  pthread_cond_init(&created->job_posted, NULL);
  pthread_cond_init(&created->job_finished, NULL);
  const int failure = start_helpers(created, threads - 1);
  if (failure) {
    rt_pool_destroy(created);
    return rt_fail(error, RT_OUT_OF_MEMORY, "cannot start %d threads: %s", threads,
                   strerror(failure));
  }
  *pool = created;
  return RT_OK;
}

void rt_pool_destroy(rt_pool *pool) {
  pthread_mutex_lock(&pool->lock);
  pool->stopping = true;
  pthread_mutex_unlock(&pool->lock);
  pthread_cond_broadcast(&pool->job_posted);
  for (int32_t i = 0; i < pool->helper_count; i++) pthread_join(pool->helpers[i], NULL);
  pthread_cond_destroy(&pool->job_finished);
  pthread_cond_destroy(&pool->job_posted);
  pthread_mutex_destroy(&pool->lock);
  free(pool);
}
