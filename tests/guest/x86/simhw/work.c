// SPDX-License-Identifier: GPL-2.0-only
/*
 * Work that a task declares, so that a test knows the counters' exact values.
 * README.md states the rules; keep the two in step.
 */
#include <linux/irqflags.h>
#include <linux/moduleparam.h>
#include <linux/spinlock.h>
#include <trace/events/task.h>

#include "simhw.h"

#define MAX_SCRIPT 128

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

/* --- Work for a program that declares none: it is added when a task takes a name. --- */

enum quantity { CYCLES, INSTRUCTIONS, BYTES, ONE_EVENT };
static const char *const quantities[] = {"cycles", "instructions", "bytes"};

static struct line {
	char name[TASK_COMM_LEN];
	enum quantity quantity;
	u64 config, count;
} script[MAX_SCRIPT];
static unsigned int nr_lines;
static DEFINE_SPINLOCK(script_lock);

static void on_rename(void *unused, struct task_struct *task, const char *name)
{
	const struct line *line;
	unsigned long flags;

	spin_lock_irqsave(&script_lock, flags);
	for (line = script; task == current && line < script + nr_lines; line++) {
		if (strcmp(line->name, name))
			continue;
		if (line->quantity == ONE_EVENT)
			simhw_pmu_add_count(line->config, line->count);
		else if (line->quantity == BYTES)
			simhw_rdt_add_work(line->count);
		else
			simhw_pmu_add_work(line->quantity == CYCLES ? line->count : 0,
					   line->quantity == INSTRUCTIONS ? line->count : 0);
	}
	spin_unlock_irqrestore(&script_lock, flags);
}

/* Takes "NAME cycles|instructions|bytes|CONFIG COUNT", or "clear". */
static int script_set(const char *text, const struct kernel_param *kp)
{
	bool clear = sysfs_streq(text, "clear");
	struct line line = {};
	unsigned long flags;
	char what[24];
	int known, err = 0;

	if (!clear) {
		if (sscanf(text, "%15s %23s %llu", line.name, what, &line.count) != 3)
			return -EINVAL;
		known = match_string(quantities, ARRAY_SIZE(quantities), what);
		if (known < 0 && kstrtou64(what, 0, &line.config))
			return -EINVAL;
		line.quantity = known < 0 ? ONE_EVENT : known;
	}

	spin_lock_irqsave(&script_lock, flags);
	if (clear)
		nr_lines = 0;
	else if (nr_lines < MAX_SCRIPT)
		script[nr_lines++] = line;
	else
		err = -ENOSPC;
	spin_unlock_irqrestore(&script_lock, flags);
	return err;
}
module_param_call(script, script_set, NULL, NULL, 0200);

static int __init simhw_work_init(void)
{
	return register_trace_task_rename(on_rename, NULL);
}
arch_initcall(simhw_work_init);
