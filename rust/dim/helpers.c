// SPDX-License-Identifier: GPL-2.0

#include <linux/netdevice.h>

#include "helpers.h"

struct dim_irq_moder **dimlib_irq_moder(struct net_device *dev)
{
	return &dev->irq_moder;
}

void dimlib_init_work(struct work_struct *work, work_func_t func)
{
	INIT_WORK(work, func);
}

void dimlib_schedule_work(struct work_struct *work)
{
	schedule_work(work);
}

void dimlib_free_profiles(struct dim_cq_moder *profiles)
{
	kfree_rcu(profiles, rcu);
}
