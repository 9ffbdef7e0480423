/* Calls HIP's handlers on one thread, in the order in which their signals came to hold. */
#include <pthread.h>
#include <stdlib.h>

#include "mock.h"

typedef struct watch {
  hsa_signal_t signal;
  hsa_signal_condition_t condition;
  hsa_signal_value_t wanted, found;
  hsa_amd_signal_handler handler;
  void *argument;
  struct watch *next;
} watch;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static watch *waiting, *due; /* The first that is due stays listed while it runs. */

static void append(watch **list, watch *own) {
  while (*list) list = &(*list)->next;
  own->next = NULL;
  *list = own;
}

/* At each change, since HIP may reuse a signal before a thread could see that it held. */
void check_watches(void) {
  pthread_mutex_lock(&lock);
  for (watch **link = &waiting; *link;) {
    watch *own = *link;
    own->found = hsa_signal_load_relaxed(own->signal);
    if (holds(own->condition, own->found, own->wanted)) {
      *link = own->next;
      append(&due, own);
      pthread_cond_broadcast(&changed);
    } else {
      link = &own->next;
    }
  }
  pthread_mutex_unlock(&lock);
}

static void *call_handlers(void *unused) {
  for (;;) {
    pthread_mutex_lock(&lock);
    while (!due) pthread_cond_wait(&changed, &lock);
    watch *own = due;
    pthread_mutex_unlock(&lock);
    if (own->handler(own->found, own->argument))
      hsa_amd_signal_async_handler(own->signal, own->condition, own->wanted, own->handler,
                                   own->argument);
    pthread_mutex_lock(&lock);
    due = own->next;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    free(own);
  }
  return NULL;
}

/* HIP tears itself down at exit without waiting for them. */
static void await_handlers(void) {
  pthread_mutex_lock(&lock);
  while (due) pthread_cond_wait(&changed, &lock);
  pthread_mutex_unlock(&lock);
}

static void start(void) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, call_handlers, NULL) != 0 || atexit(await_handlers) != 0)
    give_up("cannot start the handlers' thread");
}

hsa_status_t hsa_amd_signal_async_handler(hsa_signal_t signal, hsa_signal_condition_t condition,
                                          hsa_signal_value_t wanted, hsa_amd_signal_handler handler,
                                          void *argument) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, start);
  watch *own = must_allocate(sizeof *own);
  *own = (watch){signal, condition, wanted, .handler = handler, .argument = argument};
  pthread_mutex_lock(&lock);
  append(&waiting, own);
  pthread_mutex_unlock(&lock);
  check_watches();
  return HSA_STATUS_SUCCESS;
}
