// SPDX-License-Identifier: MIT
#include "plugin/dispatcher.h"

struct dispatcher dispatcher_of_collectd(void) {
  return (struct dispatcher){
      fc_chain_get_by_name(global_option_get("PreCacheChain")),
      fc_chain_get_by_name(global_option_get("PostCacheChain"))};
}

static void filter_and_write(const struct dispatcher *dispatcher,
                             const data_set_t *type, value_list_t *list) {
  memccpy(list->host, hostname_g, '\0', sizeof(list->host) - 1);
  escape_slashes(list->host, sizeof(list->host));
  if (dispatcher->pre_cache &&
      fc_process_chain(type, list, dispatcher->pre_cache) == FC_TARGET_STOP)
    return;
  uc_update(type, list);
  if (dispatcher->post_cache)
    fc_process_chain(type, list, dispatcher->post_cache);
  else
    fc_default_action(type, list);
}

void dispatcher_write(const struct dispatcher *dispatcher, value_list_t list,
                      double number) {
  const data_set_t *type = plugin_get_ds(list.type);
  bool filtered = dispatcher->pre_cache || dispatcher->post_cache;
  value_t value = {.gauge = number};

  /*
   * A filter may free the values and put others in their place, as Java's do.
   */
  list.values = filtered ? malloc(sizeof(value)) : &value;
  list.values_len = 1;
  if (list.values && type && type->ds_num == 1) {
    list.values[0] = value;
    filter_and_write(dispatcher, type, &list);
  } else {
    /* collectd will say what is wrong with its types.db, or its memory. */
    value_list_t queued = list;

    queued.values = &value;
    plugin_dispatch_values(&queued);
  }
  meta_data_destroy(list.meta);
  if (filtered)
    free(list.values);
}
