// SPDX-License-Identifier: MIT
#include "cli/runs.h"

const struct command profile_command = {
    .name = "profile",
    .summary = "which code is responsible: flame graphs, pprof, comparisons",
    .help =
        "Examples:\n"
        "  sudo cgperf profile record -o nginx.svg service-nginx\n"
        "  sudo cgperf profile show --from 10m --until 5m service-nginx\n"
        "  sudo cgperf profile run branch service-nginx -- ./load-test\n"
        "  sudo cgperf profile compare main branch\n"
        "\nSee also \"cgperf profile COMMAND --help\" and cgperf-profile(1).\n",
    .subcommands =
        (const struct command *const[]){
            &record_command, &show_command, &start_command, &stop_command,
            &run_command, &analyze_command, &compare_command, &upload_command,
            NULL},
};
