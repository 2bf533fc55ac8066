// SPDX-License-Identifier: GPL-2.0

/*
 * Measures a call of rdma_dim() in ticks of the time stamp counter, which are instructions under
 * `scripts/lab run --accel icount`.
 */

#include <linux/dim.h>
#include <linux/module.h>
#include <linux/timex.h>

#define CALLS 100000
/* Stands for the polling between two calls, so that a window is long enough to be judged. */
#define PAUSE 200

static unsigned long millis;
module_param(millis, ulong, 0444);
MODULE_PARM_DESC(millis, "The result, in thousandths of a tick");

static void ignore(struct work_struct *work)
{
}

static noinline void nothing(struct dim *dim, u64 completions)
{
	barrier();
}

static noinline cycles_t run(struct dim *dim, void (*step)(struct dim *, u64))
{
	cycles_t start;

	OPTIMIZER_HIDE_VAR(step);
	guard(irqsave)();
	start = get_cycles();
	for (int call = 0; call < CALLS; call++) {
		for (int i = 0; i < PAUSE; i++)
			barrier();
		/* The load steps up and down, so that the profile does too. */
		step(dim, 1 + call / 1024 % 16);
		dim->state *= dim->state != DIM_APPLY_NEW_PROFILE;
	}
	return get_cycles() - start;
}

static int __init dim_cost_init(void)
{
	static struct dim dim = { .tune_state = DIM_GOING_RIGHT };
	cycles_t overhead;

	INIT_WORK(&dim.work, ignore);
	overhead = run(&dim, nothing);
	millis = (run(&dim, rdma_dim) - overhead) * 1000 / CALLS;
	cancel_work_sync(&dim.work);
	return 0;
}

static void __exit dim_cost_exit(void)
{
}

module_init(dim_cost_init);
module_exit(dim_cost_exit);
MODULE_DESCRIPTION("The cost of a call of rdma_dim()");
MODULE_LICENSE("GPL");
