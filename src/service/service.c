// SPDX-License-Identifier: MIT
#include "service/service.h"

#include "service/complaints.h"
#include "service/control.h"
#include "service/desk.h"
#include "service/server.h"

#include <sys/eventfd.h>
#include <unistd.h>

#define MIN_TIME_BETWEEN_HTTP_STARTS NS_PER_SECOND
#define END_PATIENCE (2 * NS_PER_SECOND)

enum { POLL_ORDERS, POLL_CONTROL };

struct service {
  const struct profile_settings *settings;
  on_recorded_t *on_recorded;
  struct host host;
  struct registry registry;
  struct saved saved;
  struct keeper *keeper;
  struct desk desk; /* it has the recorder */
  struct warnings *warnings;

  int control; /* negative if we do not have that socket */
  struct server server;
  bool listens;
  uint64_t http_started;
  struct complaints complaints;
};

int service_new(const struct profile_settings *settings,
                on_recorded_t *on_recorded, struct service **ret,
                struct error *error) {
  struct service *service = calloc(1, sizeof(*service));

  if (!service)
    return fail_errno(error, -ENOMEM);
  service->settings = settings;
  service->on_recorded = on_recorded;
  service->control = service->host.root = -1;
  service->complaints = (struct complaints)COMPLAINTS_INITIALIZER;
  service->desk.stop = eventfd(0, EFD_CLOEXEC);
  pthread_mutex_init(&service->desk.lock, NULL);
  registry_init(&service->registry);
  saved_init(&service->saved, settings->directory);

  int status = service->desk.stop < 0
                   ? fail_errno(error, -errno)
                   : host_open(&service->host, settings->host_root, error);
  if (status < 0) {
    service_free(service);
    return status;
  }
  *ret = service;
  return 0;
}

/* An order may be stuck, as in the smaps of a process on a dead mount. */
static bool wait_for_orders(const struct desk *desk) {
  uint64_t deadline = clock_now() + END_PATIENCE;

  while (desk->orders && clock_now() < deadline)
    poll(NULL, 0, 5);
  return !desk->orders;
}

void service_free(struct service *service) {
  if (!service)
    return;
  service_socket_close(&service->host, service->control);
  if (service->listens)
    server_close(&service->server);
  eventfd_write(service->desk.stop, 1);
  recorder_stop(service->desk.recorder);
  warnings_free(service->warnings);
  if (service->keeper)
    keeper_wait(service->keeper);

  bool is_idle = wait_for_orders(&service->desk);
  saved_done(&service->saved);
  if (!is_idle)
    return;
  recorder_free(service->desk.recorder);
  keeper_free(service->keeper);
  registry_done(&service->registry);
  host_close(&service->host);
  if (service->desk.stop >= 0)
    close(service->desk.stop);
  free(service);
}

int service_start(struct service *service, struct error *error) {
  const struct profile_settings *settings = service->settings;
  struct desk *desk = &service->desk;
  struct recorder_setup setup = {
      .host = &service->host,
      .registry = &service->registry,
      .sampling = {.max_memory = settings->max_memory_mib * MIB,
                   .debuginfod = settings->debuginfod,
                   .max_slowdown = settings->max_slowdown,
                   .ignored_cpus =
                       settings->ignores_cpus ? settings->ignored_cpus : NULL},
      .self = settings->self};
  int status = 0;

  desk->settings = settings;
  desk->saved = &service->saved;
  desk->setup = setup;
  if (settings->continuous) {
    status = keeper_new(settings, &service->keeper, error);
    setup.keeper = service->keeper;
    setup.sampling.is_continuous = true;
    setup.sampling.frequency = settings->continuous_frequency;
    service->control = service_socket_open(&service->host);
  }
  if (status == 0)
    status = recorder_new(&setup, &desk->recorder, error);
  if (status == 0 && settings->on_notification &&
      !(service->warnings = warnings_new(settings, &desk->setup, desk->recorder,
                                         desk->stop, service->on_recorded)))
    status = fail_errno(error, -ENOMEM);
  return status;
}

int service_listen(struct service *service, struct error *error) {
  const struct address *address = &service->settings->address;
  bool has_tls = *service->settings->cert_file;

  if (!address->size)
    return 0;

  int status = server_open(&service->server, service->settings, error);
  if (status == 0)
    status = server_start_helper(&service->server, error);
  if (status < 0) {
    server_close(&service->server);
    return fail_in(error, status, "cannot serve profiles on %s", address->text);
  }
  service->listens = true;
  log_message(LOG_INFO, "serving profiles at %s://%s/debug/pprof/",
              has_tls ? "https" : "http", address->text);
  if (!has_tls && !address_is_loopback(address))
    log_message(
        LOG_WARNING,
        "on %s the token and the profiles cross the network in the clear; "
        "set CertFile and KeyFile",
        address->text);
  return 0;
}

void service_take(struct service *service, const struct message *message) {
  const char *target;

  if (message->type == MESSAGE_WARNING) {
    if (service->warnings && (target = message_text(message, &(size_t){0})))
      warnings_record(service->warnings, target);
  } else if (registry_take(&service->registry, message) < 0) {
    log_message(LOG_WARNING, "no memory for the list of targets");
  } else if (message->type == MESSAGE_TARGETS && service->desk.recorder) {
    recorder_follow_targets(service->desk.recorder);
  }
}

void service_pollfds(const struct service *service,
                     struct pollfd ret[SERVICE_POLLFDS]) {
  ret[POLL_ORDERS] = (struct pollfd){
      .fd = service->listens ? service->server.orders : -1, .events = POLLIN};
  ret[POLL_CONTROL] = (struct pollfd){.fd = service->control, .events = POLLIN};
}

static void take_http_order(struct service *service) {
  int connection = -1;

  if (packet_receive(service->server.orders, &(char){0}, 1, &connection) < 0) {
    server_stop_helper(&service->server);
    if (complaints_allow(&service->complaints, -EPIPE, NULL))
      log_message(LOG_WARNING,
                  "the HTTP helper has ended, and is started again");
  } else if (connection >= 0) {
    desk_serve(&service->desk, connection);
  }
}

static void restart_http(struct service *service) {
  struct error error;

  if (clock_now() - service->http_started < MIN_TIME_BETWEEN_HTTP_STARTS)
    return;
  service->http_started = clock_now();

  int status = server_start_helper(&service->server, &error);
  if (status < 0 && complaints_allow(&service->complaints, status, error.text))
    log_message(LOG_ERR, "%s", error.text);
}

void service_work(struct service *service,
                  const struct pollfd fds[SERVICE_POLLFDS]) {
  int connection;

  if (fds[POLL_ORDERS].revents)
    take_http_order(service);
  if (service->listens && !service->server.helper.pid)
    restart_http(service);
  if (fds[POLL_CONTROL].revents &&
      (connection = accept4(service->control, NULL, NULL, SOCK_CLOEXEC)) >= 0)
    desk_serve(&service->desk, connection);
}
