#include "pool.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "threads.h"

/* The next job usually follows within microseconds, far sooner than a sleeping thread wakes. The
 * yields last about a millisecond, in which a GPU gets from one layer's experts to the next's. */
enum { SPINS_BEFORE_YIELD = 1000, YIELDS_BEFORE_SLEEP = 4000 };

/* Where threads wait for a condition on the pool's atomics. Only sleepers cost a lock. */
typedef struct waiting_room {
  atomic_int sleepers;
  pthread_cond_t changed;
} waiting_room;

struct rt_pool {
  pthread_mutex_t lock;
  waiting_room for_job, for_helpers;
  rt_pool_work *work; /* These two are written while no seat is free or taken. */
  void *argument;
  atomic_int free_seats, busy_helpers;
  atomic_bool stopping;
  pid_t process;
  int32_t helper_count;
  pthread_t helpers[];
};

static void spin(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
}

static void await(rt_pool *pool, waiting_room *room, bool (*holds)(const rt_pool *pool)) {
  for (int i = 0; i < SPINS_BEFORE_YIELD + YIELDS_BEFORE_SLEEP; i++) {
    if (holds(pool)) return;
    if (i < SPINS_BEFORE_YIELD)
      spin();
    else
      sched_yield();
  }
  pthread_mutex_lock(&pool->lock);
  room->sleepers++;
  while (!holds(pool)) pthread_cond_wait(&room->changed, &pool->lock);
  room->sleepers--;
  pthread_mutex_unlock(&pool->lock);
}

static void wake(rt_pool *pool, waiting_room *room) {
  if (room->sleepers == 0) return;
  /* Whoever counts as a sleeper is truly asleep once the lock is free. */
  pthread_mutex_lock(&pool->lock);
  pthread_mutex_unlock(&pool->lock);
  pthread_cond_broadcast(&room->changed);
}

static bool needs_help(const rt_pool *pool) { return pool->free_seats > 0 || pool->stopping; }
static bool helpers_are_idle(const rt_pool *pool) { return pool->busy_helpers == 0; }

/* 0 if none is left. */
static int32_t take_seat(rt_pool *pool) {
  int seat = pool->free_seats;
  while (seat > 0 && !atomic_compare_exchange_weak(&pool->free_seats, &seat, seat - 1)) spin();
  return seat;
}

static void *help(void *argument) {
  rt_pool *pool = argument;
  fesetenv(FE_DFL_ENV);
  for (;;) {
    await(pool, &pool->for_job, needs_help);
    if (pool->stopping) return NULL;
    pool->busy_helpers++; /* First, so that the caller cannot miss one that has a seat. */
    const int32_t seat = take_seat(pool);
    if (seat) pool->work(pool->argument, seat);
    if (--pool->busy_helpers == 0) wake(pool, &pool->for_helpers);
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
  pool->work = work;
  pool->argument = argument;
  pool->free_seats = seats - 1;
  wake(pool, &pool->for_job);

  work_as_helpers_do(work, argument);

  /* Every task is claimed, so a helper that has not arrived yet is not waited for. */
  pool->free_seats = 0;
  await(pool, &pool->for_helpers, helpers_are_idle);
}

int32_t rt_usable_cores(void) {
  cpu_set_t allowed;
  const long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                         ? CPU_COUNT(&allowed)
                         : sysconf(_SC_NPROCESSORS_ONLN);
  return cores < 1 ? 1 : (int32_t)cores;
}

/* Returns an errno value. */
static int start_helpers(rt_pool *pool, int32_t count) {
  int failure = 0;
  while (pool->helper_count < count && !failure) {
    failure = rt_start_thread(&pool->helpers[pool->helper_count], help, pool);
    pool->helper_count += !failure;
  }
  return failure;
}

rt_status rt_pool_create(int32_t threads, rt_error *error, rt_pool **pool) {
  rt_pool *created = calloc(1, sizeof *created + (size_t)threads * sizeof(pthread_t));
  if (!created) return rt_out_of_host_memory(error);
  created->process = getpid();
  pthread_mutex_init(&created->lock, NULL);
  pthread_cond_init(&created->for_job.changed, NULL);
  pthread_cond_init(&created->for_helpers.changed, NULL);
  const int failure = start_helpers(created, threads - 1);
  if (failure) {
    rt_pool_destroy(created);
    return rt_fail(error, RT_OUT_OF_MEMORY, "cannot start %d threads: %s", threads,
                   strerror(failure));
  }
  *pool = created;
  return RT_OK;
}

static void stop_helpers(rt_pool *pool) {
  pool->stopping = true;
  wake(pool, &pool->for_job);
  for (int32_t i = 0; i < pool->helper_count; i++) pthread_join(pool->helpers[i], NULL);
  pthread_cond_destroy(&pool->for_helpers.changed);
  pthread_cond_destroy(&pool->for_job.changed);
  pthread_mutex_destroy(&pool->lock);
}

/* A forked child has none of the helpers, and would wait for them forever. */
void rt_pool_destroy(rt_pool *pool) {
  if (pool->process == getpid()) stop_helpers(pool);
  free(pool);
}
