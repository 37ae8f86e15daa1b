// SPDX-License-Identifier: GPL-2.0-only
/*
 * Work that a task declares, so that a test knows the counters' exact values.
 * README.md states the rules; keep the two in step.
 */
#include <linux/irqflags.h>
#include <linux/moduleparam.h>

#include "simhw.h"

static bool declared; /* running moves no counter; only the work knob does */
module_param(declared, bool, 0444);

bool simhw_counts_time(void)
{
	return !declared;
}

/* Takes "CYCLES INSTRUCTIONS BYTES". It runs in the task that writes them. */
static int work_set(const char *text, const struct kernel_param *kp)
{
	u64 cycles, instructions, bytes;
	unsigned long flags;

	if (sscanf(text, "%llu %llu %llu", &cycles, &instructions, &bytes) != 3)
		return -EINVAL;
	local_irq_save(flags);
	simhw_pmu_add_work(cycles, instructions);
	simhw_rdt_add_work(bytes);
	local_irq_restore(flags);
	return 0;
}
module_param_call(work, work_set, NULL, NULL, 0200);
